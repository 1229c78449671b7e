"""What a set of shards holds: documents, duplicates, special and impossible ids, decodable text."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from korlab.errors import InputError
from korlab.statistics import percentile
from korlab.structure._decoding import decode_file
from korlab.structure._documents import File, Splitter
from korlab.structure._padding import CheckedFile
from korlab.structure._summary import sampled_rows
from korlab.structure._tally import Frequencies, Tally
from korlab.structure.parameters import Parameters
from korlab.structure.results import Lengths, ShardCheck
from korlab.study import Runner
from korlab.tokenization import TokenBatch, Tokenizer


def end_and_padding(
    parameters: Parameters, tokenizer: Tokenizer | None, vocab_size: int | None
) -> tuple[int, set[int]]:
    """Return the id that ends a document, and the ids that only pad."""
    roles = tokenizer.special_ids if tokenizer else {}
    eos_id = roles.get("eos") if parameters.eos_id is None else parameters.eos_id
    if eos_id is None:
        raise InputError(
            "The tokenizer names no end token. Set eos_id to the one between documents."
        )
    if vocab_size and eos_id >= vocab_size:
        raise InputError(f"eos_id is {eos_id}, beyond the vocabulary of {vocab_size:,}.")
    if eos_id == parameters.ignore_id:
        raise InputError("ignore_id is the end token, which would leave no documents. Unset it.")
    padding = (parameters.ignore_id, roles.get("pad"))
    return eos_id, {index for index in padding if index is not None and index != eos_id}


def check(
    shards: Sequence[CheckedFile],
    counted: Tally,
    tokenizer: Tokenizer | None,
    vocab_size: int | None,
    parameters: Parameters,
) -> tuple[ShardCheck, dict[str, File], TokenBatch]:
    """Return the facts of the set and of each file, and a sample of different documents."""
    eos_id, roles = shards[0].eos_id, tokenizer.special_ids if tokenizer else {}
    # An id that is the end token too says nothing in its other role.
    others = {role: index for role, index in roles.items() if index != eos_id}
    splitter = Splitter(
        eos_id,
        files=len(shards),
        bos_id=others.get("bos", -1),
        unk_id=others.get("unk", -1),
        vocab_size=vocab_size,
        decodes=tokenizer is not None,
        seed=parameters.seed,
    )
    runner = Runner.of(parameters)
    documents, totals = runner.run(shards, splitter, "splitting")
    if documents is None or not documents.sample.settled().items:
        raise InputError("token_ids holds only end tokens and padding.")
    copies = documents.copies.by_file(splitter.file_bits, len(shards))
    files = {}
    for shard in shards:  # on a cluster, a file without rows has no parts, and so no totals
        name = shard.source.label
        file = files[name] = totals.get(name) or File(shard.opening, shard.packed)
        file.copies, file.repeated = copies.copies[shard.number], copies.repeated[shard.number]
    if tokenizer:
        _decode_files(shards, files, splitter, tokenizer, runner)
    facts = _describe(files, documents.lengths, copies.distinct, counted, tokenizer, splitter)
    return facts, files, sampled_rows(documents.sample.settled())


def _decode_files(
    shards: Sequence[CheckedFile],
    files: Mapping[str, File],
    splitter: Splitter,
    tokenizer: Tokenizer,
    runner: Runner,
) -> None:
    """Give each file its sample. Among many files that is small, so suspects get a larger one."""
    suspects = []
    for shard, file in zip(shards, files.values(), strict=True):
        file.sample = decode_file(tokenizer, file.stretches)
        holds_more = file.stretches and len(file.stretches.items) == splitter.sample_size
        file.stretches = None
        if holds_more and file.sample and file.sample.misses.percent > 5:
            suspects.append(shard)
    closer = replace(splitter, files=len(suspects))
    if suspects and closer.sample_size > splitter.sample_size:
        _, again = runner.run(suspects, closer, "sampling")
        for name, file in again.items():
            files[name].sample = decode_file(tokenizer, file.stretches)


def _describe(
    files: Mapping[str, File],
    lengths: Frequencies,
    distinct: int,
    counted: Tally,
    tokenizer: Tokenizer | None,
    splitter: Splitter,
) -> ShardCheck:
    eos_id, vocab_size = splitter.eos_id, splitter.vocab_size
    ids, counts = counted.tokens.settled()
    specials = {eos_id: f"id {eos_id}"} | dict(tokenizer.special_tokens if tokenizer else {})
    present = np.flatnonzero(np.isin(ids, np.array(list(specials), np.uint64)))
    sizes, copies = lengths.settled()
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
        special_tokens={specials[int(ids[at])]: counts[at] for at in present},
        vocab_size=vocab_size,
        largest_id=ids[-1],
        ids_beyond_vocabulary=vocab_size and counts[ids >= vocab_size].sum(),
    )
