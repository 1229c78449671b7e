"""What a set of shards holds: documents, duplicates, special and impossible ids, decodable text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from korlab.errors import InputError
from korlab.statistics import percentile
from korlab.structure._decoding import FileSample, decode_file, decode_sample
from korlab.structure._documents import Documents, FileTotals, Splitter
from korlab.structure._guards import MIN_SEQUENCES
from korlab.structure._padding import Opening, Shard
from korlab.structure._sources import Source
from korlab.structure._summary import sampled_rows
from korlab.structure._tally import FileCopies, Tally
from korlab.structure.parameters import Parameters
from korlab.structure.results import Lengths, ShardCheck
from korlab.study import Runner
from korlab.tokenization import TokenBatch, Tokenizer


@dataclass(frozen=True)
class File:
    """What one file is judged by. `FileTotals` says what the counts are.

    It `is_cut` if it stops within a document, as the parts of one long stream do.
    """

    start: Opening
    packed: bool
    is_cut: bool
    tokens: int
    documents: int
    ends: int
    missing_ends: int
    doubled: int
    filling: int
    unknown: int
    beyond: int
    copies: float
    repeated: float
    longest: int
    largest_id: int
    sample: FileSample | None


def end_token(parameters: Parameters, tokenizer: Tokenizer | None, vocab_size: int | None) -> int:
    """Return the id that ends a document."""
    eos_id = parameters.eos_id
    if eos_id is None and tokenizer:
        eos_id = tokenizer.special_ids.get("eos")
    if eos_id is None:
        raise InputError(
            "The tokenizer names no end token. Set eos_id to the one between documents."
        )
    if vocab_size and eos_id >= vocab_size:
        raise InputError(f"eos_id is {eos_id}, beyond the vocabulary of {vocab_size:,}.")
    if eos_id == parameters.ignore_id:
        raise InputError("ignore_id is the end token, which would leave no documents. Unset it.")
    return eos_id


def open_shards(
    sources: Sequence[Source], tokenizer: Tokenizer | None, eos_id: int, parameters: Parameters
) -> list[Shard]:
    """Return the sources without `ignore_id` and the tokenizer's padding."""
    padding = {parameters.ignore_id, tokenizer.special_ids.get("pad") if tokenizer else None}
    left_out = tuple(index for index in padding if index is not None and index != eos_id)
    return [Shard.of(source, number, eos_id, left_out) for number, source in enumerate(sources)]


def check(
    shards: Sequence[Shard],
    counted: Tally,
    blocks: TokenBatch,
    tokenizer: Tokenizer | None,
    vocab_size: int | None,
    parameters: Parameters,
) -> tuple[ShardCheck, dict[str, File], TokenBatch]:
    """Return the facts of the set and of each file, and a sample.

    The sample is of different documents or, with too few, the `blocks`.
    """
    eos_id, roles = shards[0].eos_id, tokenizer.special_ids if tokenizer else {}
    watched = {
        name: roles[role]
        for name, role in (("starts", "bos"), ("unknown", "unk"))
        if roles.get(role, eos_id) != eos_id
    }
    decodes = tokenizer is not None
    splitter = Splitter(eos_id, len(shards), watched, vocab_size, decodes, parameters.seed)
    documents, totals = Runner.of(parameters).run(shards, splitter, "splitting")
    if documents is None or not (sampled := documents.sample.settled()).items:
        raise InputError("token_ids holds only end tokens and padding.")
    sample = sampled_rows(sampled) if len(sampled.items) >= MIN_SEQUENCES else blocks
    copies = documents.copies.by_file(splitter.file_bits, len(shards))
    files = {
        shard.name: _file(shard, totals.pop(shard.name, FileTotals()), copies, tokenizer)
        for shard in shards
    }
    facts = _describe(files, documents, copies.distinct, counted, tokenizer, eos_id, vocab_size)
    if tokenizer:
        facts.decoded = decode_sample(tokenizer, sample, quote=parameters.include_examples)
    return facts, files, sample


def _file(
    shard: Shard, totals: FileTotals, copies: FileCopies, tokenizer: Tokenizer | None
) -> File:
    counts, stretches = totals.counts, totals.stretches
    sample = None
    if tokenizer and stretches and stretches.items:
        sample = decode_file(tokenizer, sampled_rows(stretches))
    # A packed file may stop in the middle of a document.
    unended = 0 if shard.packed else counts["unclosed"]
    stops_midway = shard.packed and counts["ends"] > 0 and counts["unclosed"] > 0
    return File(
        start=shard.opening,
        packed=shard.packed,
        # If the end token opens each document, as in llm.c, the last one is never closed.
        is_cut=stops_midway and not shard.opening.starts_with_end,
        tokens=counts["tokens"],
        documents=counts["documents"],
        ends=counts["ends"],
        # Where a start token opens each document, it shows the ends that are missing between them.
        missing_ends=unended + max(0, counts["starts"] - counts["documents"]),
        doubled=counts["doubled"],
        filling=counts["filling"],
        unknown=counts["unknown"],
        beyond=counts["beyond"],
        copies=copies.copies[shard.number],
        repeated=copies.repeated[shard.number],
        longest=totals.longest,
        largest_id=totals.largest_id,
        sample=sample,
    )


def _describe(
    files: Mapping[str, File],
    documents: Documents,
    distinct: int,
    counted: Tally,
    tokenizer: Tokenizer | None,
    eos_id: int,
    vocab_size: int | None,
) -> ShardCheck:
    ids, counts = counted.tokens.settled()
    specials = {eos_id: f"id {eos_id}"} | dict(tokenizer.special_tokens if tokenizer else {})
    present = np.isin(ids, np.array(list(specials), np.uint64))
    by_id = dict(zip(ids[present].tolist(), counts[present].tolist(), strict=True))
    sizes, copies = documents.lengths.settled()
    histogram, total = dict(zip(sizes.tolist(), copies.tolist(), strict=True)), int(copies.sum())
    filled = {name: file for name, file in files.items() if file.tokens}
    return ShardCheck(
        files=len(files),
        packed_files=sum(file.packed for file in files.values()),
        tokens=counts.sum(),
        eos_id=eos_id,
        documents=total,
        distinct_documents=distinct,
        duplicate_percent=100 * (total - distinct) / total,
        lengths=Lengths(
            min=sizes[0],
            median=percentile(histogram, 0.5),
            p99=percentile(histogram, 0.99),
            max=sizes[-1],
            mean=(sizes * copies).sum() / total,
        ),
        missing_ends=sum(file.missing_ends for file in files.values()),
        files_without_end=[name for name, file in filled.items() if not file.ends],
        files_read_too_narrow=[name for name, file in files.items() if file.start.too_narrow],
        files_read_too_wide=[name for name, file in files.items() if file.start.too_wide],
        id_bits=min(file.start.id_bits for file in filled.values()),
        special_tokens={specials[index]: count for index, count in by_id.items()},
        vocab_size=vocab_size,
        largest_id=ids[-1],
        ids_beyond_vocabulary=vocab_size and counts[ids >= vocab_size].sum(),
    )
