"""The structure study, step by step."""

from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from korlab.corpora import FileSource, Source
from korlab.errors import InputError, some
from korlab.report import CorpusInput, Inputs, describe_records
from korlab.statistics import bucket_sums, paired_bootstrap
from korlab.structure import _guards, _shard
from korlab.structure._decoding import decode_sample
from korlab.structure._files import open_ids
from korlab.structure._measures import SequenceStructure, from_tally
from korlab.structure._padding import CheckedFile
from korlab.structure._reader import IdTotals, count_ids
from korlab.structure._sources import first_batch, is_raw
from korlab.structure._summary import sampled_rows, summarize_texts
from korlab.structure._tally import Tally
from korlab.structure._verdict import NAMED, judge
from korlab.structure._widths import read_too_wide
from korlab.structure.parameters import Parameters
from korlab.structure.results import FileResults, HeldOut, Results, Stream
from korlab.study import Findings, Reading, Runner, study
from korlab.tokenization import TokenBatch, load_tokenizer

Bits = NDArray[np.float64]


@study("structure", Parameters)
def run(parameters: Parameters, folder: Path | None) -> Findings:
    """Measure the streams of `tokenizers` on a corpus with its domains pooled, or `token_ids`.

    Takes the fields of `Parameters` by keyword, and returns a `korlab.Report`.
    """
    return (_of_ids if parameters.has_ids else _of_texts)(parameters)


def _of_ids(parameters: Parameters) -> Findings:
    tokenizer = load_tokenizer(parameters.tokenizer) if parameters.has_tokenizer else None
    # A model may have fewer embeddings than its tokenizer has tokens, or spare ones.
    limits = [parameters.vocab_size, tokenizer.vocab_size if tokenizer else None]
    known_size = min(filter(None, limits), default=None)
    checks = parameters.gives_verdict()
    if checks:  # before any file is opened, since a fault here is the likelier one
        eos_id, padding = _shard.end_and_padding(parameters, tokenizer, known_size)
    sources, passed_over = open_ids(parameters, known_size)
    shards = []
    if checks:
        shards = [CheckedFile.of(source, n, eos_id, padding) for n, source in enumerate(sources)]

    # A check counts the ids beyond the vocabulary. Without one, they are an error.
    limit = None if checks else known_size
    count = partial(count_ids, limit, parameters.ignore_id, parameters.seed)
    totals = Runner.of(parameters).run(shards or sources, count, "counting") or IdTotals()
    if not (totals.stream and totals.stream.tally and totals.sample):
        raise InputError("token_ids is empty: it holds no ids, padding aside.")
    counted, sequences = totals.stream.tally, totals.stream.sequences()
    totals.stream = None  # its hash of every row makes way for the check's hash of every document
    sample, shard, verdict = sampled_rows(totals.sample.settled()), None, None
    files = {source.label: FileResults(tokens=totals.tokens[source.label]) for source in sources}
    if checks:
        shard, checked, documents = _shard.check(shards, counted, tokenizer, known_size, parameters)
        if len(documents) >= _guards.MIN_SEQUENCES:  # a better sample than blocks of rows
            sample = documents
        if tokenizer:
            shard.decoded = decode_sample(tokenizer, sample, quote=parameters.quotes)
        for name, file in checked.items():
            files[name].documents = file.documents
            if file.sample:
                files[name].round_trip_percent = file.sample.round_trip_percent
                files[name].bytes_per_token = file.sample.bytes_per_token

    size, whence = int(counted.tokens.settled()[0][-1]) + 1, "the largest id + 1"
    if (stated := parameters.vocab_size or known_size or 0) >= size:
        size = stated
        whence = "the parameter vocab_size" if parameters.vocab_size else "the tokenizer"
    stream, _ = _finish(counted, sequences, sample, size, whence, parameters.seed, may_overlap=True)
    name = sources[0].label if len(sources) == 1 else "shards"
    warnings = [*_warnings({name: stream}, checks), *_file_warnings(sources, files, checks)]
    if passed_over:
        warnings.append(
            f"Not read, since they are not shards of token ids: {some(passed_over, NAMED)}."
        )
    if shard:
        whose = tokenizer.describe().label if tokenizer else ""
        verdict = judge(shard, checked, whose, parameters, warnings)
    inputs = Inputs(
        tokenizers=[tokenizer.describe()] if tokenizer else [],
        corpora=[_entry(file, totals.rows[file.label], parameters.token_ids) for file in sources],
    )
    results = Results(streams={name: stream}, shard=shard, files=files, warnings=warnings)
    return Findings(inputs, results, verdict)


def _entry(source: Source, rows: int, spec: Any) -> CorpusInput:
    """Return the report's account of one source of ids."""
    if not isinstance(source, FileSource):
        return describe_records(spec, [spec.ids, spec.boundaries], rows, rows, source.kind)
    named = spec if isinstance(spec, str) else source.label
    entry = describe_records(named, source.path, rows, rows, source.kind)
    return entry.model_copy(update={"name": source.label})


def _file_warnings(
    sources: list[Source], files: Mapping[str, FileResults], checked: bool
) -> Iterator[str]:
    if not checked:  # a check fails these files itself
        raw = filter(is_raw, sources)
        if wide := [file.label for file in raw if read_too_wide(first_batch(file).ids)]:
            yield (
                f"Most ids of {some(wide, NAMED)} are in the millions. Check dtype: it may be "
                "uint16."
            )
    if empty := [name for name, file in files.items() if not file.tokens or file.documents == 0]:
        yield f"Empty: there is no text in {some(empty, NAMED)}. Check the job that wrote them."


def _of_texts(parameters: Parameters) -> Findings:
    reading = Reading(parameters)
    tokenizers = reading.prepare(parameters.tokenizers)
    summarize = partial(summarize_texts, tokenizers, parameters.seed)
    scan = reading.scan(summarize, "counting")
    totals, blocks = scan.total()
    texts = [text for _, text in blocks.items]
    results, scored = Results(streams={}, warnings=scan.warnings(tokenizers)), []
    for tokenizer in tokenizers:
        name, sample = tokenizer.name, tokenizer.encode(texts)
        total = totals[name]
        if not total.tally or not len(sample.ids):
            raise InputError(f"{name} gives no tokens for this corpus.")
        stream, cost = _finish(
            total.tally,
            total.sequences(),
            sample,
            tokenizer.vocab_size,
            "the tokenizer",
            parameters.seed,
        )
        stream.unk_tokens = total.unknown
        results.streams[name] = stream
        if stream.held_out:
            scored.append((stream.held_out, cost))
        lossy = len(texts) - int(tokenizer.round_trips(texts, sample).sum())
        stream.lossy = lossy > 0
        if lossy:
            results.warnings.append(
                f"{name} loses text: {lossy:,} of {len(texts):,} sampled texts do not decode back. "
                "That makes its bits per byte too low, so do not rank it by them."
            )
    _add_bits_per_byte(scored, texts, parameters.seed)
    results.warnings += _warnings(results.streams, checked=False)
    return Findings(scan.inputs(tokenizers), results)


def _finish(
    counted: Tally,
    sequences: SequenceStructure,
    sample: TokenBatch,
    vocab_size: int,
    whence: str,
    seed: int,
    *,
    may_overlap: bool = False,
) -> tuple[Stream, Bits]:
    """Return a stream's results, and what each held-out sequence costs."""
    held_out, bits = _guards.held_out(sample, vocab_size, seed, may_overlap=may_overlap)
    stream = Stream(
        token_structure=from_tally(counted, vocab_size),
        sequence_structure=sequences,
        shuffle=_guards.shuffle(sample, vocab_size, seed),
        held_out=held_out,
        vocabulary=_guards.vocabulary_use(counted, vocab_size, whence),
    )
    return stream, bits


def _add_bits_per_byte(scored: list[tuple[HeldOut, Bits]], texts: list[str], seed: int) -> None:
    """Give each stream its bits per byte, and its paired difference from the first stream's."""
    sizes = np.array([len(texts[row].encode()) for row in _guards.test_rows(len(texts))])

    def interval(cost: Bits) -> tuple[float, float]:
        millibits = np.rint(1000 * cost).astype(np.int64)
        sums = bucket_sums(np.arange(len(sizes)), [millibits, sizes])
        return paired_bootstrap([sums], lambda t: t[..., 0] / t[..., 1] / 1000, seed=seed)

    for held, cost in scored:
        extra = cost - scored[0][1]
        held.test_bytes = total = int(sizes.sum())
        held.bits_per_byte = float(cost.sum() / total)
        held.bits_per_byte_interval = interval(cost)
        held.bits_per_byte_over_first = float(extra.sum() / total)
        held.bits_per_byte_over_first_interval = interval(extra)


def _warnings(streams: Mapping[str, Stream], checked: bool) -> Iterator[str]:
    """Copies are the input's, whatever tokenizes it. If shards are `checked`, that judges them."""
    # A tokenizer that loses text makes different texts equal, so the highest ratio is the true one.
    unique = max(stream.sequence_structure.sequence_uniqueness_ratio for stream in streams.values())
    if unique < 0.95 and not checked:
        yield (
            f"{1 - unique:.0%} of the input's texts or sequences are copies of another. "
            "Deduplicate it before you train on it."
        )
    for name, stream in streams.items():
        held = stream.held_out
        if not checked and held and held.shared_tokens > held.fit_tokens / 20:
            yield (
                f"{name} repeats long runs of ids, {held.shared_tokens:,} tokens of them in a "
                "sample. Look for documents that are copied in whole or in part."
            )
        if stream.collapsed:
            yield stream.describe_collapse(name)
