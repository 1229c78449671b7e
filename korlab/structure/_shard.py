"""What a set of shards holds: documents, duplicates, special and impossible ids, decodable text."""

from collections.abc import Sequence

import numpy as np

from korlab.errors import InputError
from korlab.statistics import percentile
from korlab.structure._decoding import decode_sample
from korlab.structure._documents import Documents, Shard, Splitter
from korlab.structure._guards import MIN_SEQUENCES
from korlab.structure._sources import Source
from korlab.structure._summary import sampled_rows
from korlab.structure._tally import Tally
from korlab.structure._widths import read_too_narrow, read_too_wide
from korlab.structure.parameters import Parameters
from korlab.structure.results import Lengths, ShardCheck
from korlab.study import Runner
from korlab.tokenization import TokenBatch, Tokenizer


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


def check(
    sources: Sequence[Source],
    counted: Tally,
    blocks: TokenBatch,
    tokenizer: Tokenizer | None,
    eos_id: int,
    parameters: Parameters,
) -> tuple[ShardCheck, TokenBatch]:
    """Return the facts, and a sample: of different documents or, with too few, the `blocks`."""
    padding = {parameters.ignore_id, tokenizer.special_ids.get("pad") if tokenizer else None}
    left_out = tuple(index for index in padding if index is not None and index != eos_id)
    splitter = Splitter(eos_id, left_out, parameters.seed)
    shards = [splitter.shard(source) for source in sources]
    documents = Runner.of(parameters).run(shards, splitter, "splitting")
    if documents is None or not documents.sample.items:
        raise InputError("token_ids holds only end tokens and padding.")
    enough = len(documents.sample.items) >= MIN_SEQUENCES
    sample = sampled_rows(documents.sample) if enough else blocks
    vocab_size = tokenizer.vocab_size if tokenizer else parameters.vocab_size
    found = _describe(shards, documents, counted, tokenizer, eos_id, vocab_size)
    if tokenizer:
        found.decoded = decode_sample(tokenizer, sample, quote=parameters.include_examples)
    return found, sample


def _describe(
    shards: Sequence[Shard],
    documents: Documents,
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
    distinct = len(documents.copies.counts())
    # Where a start token opens each document, it shows the ends that are missing between them.
    bos_id = tokenizer.special_ids.get("bos", eos_id) if tokenizer else eos_id
    merged = max(0, by_id.get(bos_id, 0) - total) if bos_id != eos_id else 0
    heads = {shard.source.name: shard.source.head().ids[:10_000].copy() for shard in shards}
    return ShardCheck(
        files=len(shards),
        packed_files=sum(shard.packed for shard in shards),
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
        missing_ends=documents.unended + merged,
        files_without_end=[name for name, ends in documents.ends.items() if not ends],
        files_read_too_narrow=[name for name, head in heads.items() if read_too_narrow(head)],
        files_read_too_wide=[name for name, head in heads.items() if read_too_wide(head)],
        id_bits=8 * min(head.itemsize for head in heads.values()),
        special_tokens={specials[index]: count for index, count in by_id.items()},
        vocab_size=vocab_size,
        largest_id=ids[-1],
        ids_beyond_vocabulary=vocab_size and counts[ids >= vocab_size].sum(),
    )
