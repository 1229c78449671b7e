"""The structure study, step by step."""

from collections.abc import Iterator, Mapping
from functools import partial, reduce
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from korlab.errors import InputError
from korlab.report import Inputs, describe_records
from korlab.statistics import bucket_sums, paired_bootstrap
from korlab.structure import _guards
from korlab.structure._files import IdReader, open_ids
from korlab.structure._measures import from_copies, from_tally
from korlab.structure._summary import Totals, summarize_texts
from korlab.structure.parameters import Parameters
from korlab.structure.results import HeldOut, Results, Stream
from korlab.study import Findings, Reading, Runner, merge, study
from korlab.tokenization import TokenBatch, as_batch, load_tokenizers

Bits = NDArray[np.float64]


@study("structure", Parameters)
def run(parameters: Parameters, folder: Path | None) -> Findings:
    """Measure the streams of `tokenizers` on a corpus with its domains pooled, or `token_ids`.

    Takes the fields of `Parameters` by keyword, and returns a `korlab.Report`.
    """
    results, inputs = (_of_ids if parameters.has_ids else _of_texts)(parameters)
    for name, stream in results.streams.items():
        results.warnings += _warnings(name, stream)
    return Findings(inputs, results)


def _of_ids(parameters: Parameters) -> tuple[Results, Inputs]:
    source = open_ids(parameters.token_ids, parameters.dtype, parameters.encoding)
    reader = IdReader(parameters.vocab_size, parameters.ignore_id, parameters.seed)
    totals, blocks = Runner.of(parameters).run([source], reader, "counting") or (None, None)
    if totals is None or blocks is None or totals.tally is None:
        raise InputError("token_ids is empty: it holds no ids.")
    sample = as_batch([np.frombuffer(data, "<u8") for _, data in blocks.items])
    size = parameters.vocab_size or int(totals.tally.tokens.settled()[0][-1]) + 1
    whence = "the parameter vocab_size" if parameters.vocab_size else "the largest id + 1"
    stream, _ = _finish(totals, sample, size, whence, parameters.seed)
    rows, spec = stream.sequence_structure.num_sequences, parameters.token_ids
    content = Path(spec).expanduser() if isinstance(spec, str) else [spec.ids, spec.boundaries]
    entry = describe_records(spec, content, rows, rows, "token ids")
    return Results(streams={entry.name: stream}, warnings=[]), Inputs(corpora=[entry])


def _of_texts(parameters: Parameters) -> tuple[Results, Inputs]:
    reading = Reading(parameters)
    tokenizers = reading.prepare(load_tokenizers(parameters.tokenizers).values())
    summarize = partial(summarize_texts, tokenizers, parameters.seed)
    totals, blocks = reduce(merge, reading.scan(summarize, "counting").values())
    texts = [text for _, text in blocks.items]
    results, bits = Results(streams={}, warnings=reading.warnings()), {}
    for tokenizer in tokenizers:
        name, sample = tokenizer.name, tokenizer.encode(texts)
        if not len(sample.ids):
            raise InputError(f"{name} gives no tokens for this corpus.")
        sizes = (tokenizer.vocab_size, "the tokenizer", parameters.seed)
        results.streams[name], bits[name] = _finish(totals[name], sample, *sizes)
        results.streams[name].unk_tokens = totals[name].unknown
        if lossy := len(texts) - int(tokenizer.round_trips(texts, sample).sum()):
            results.warnings.append(
                f"{name} does not give back {lossy:,} of {len(texts):,} sampled texts. What it "
                "drops costs no bits, so its bits per byte are too low."
            )
    _add_bits_per_byte(results.streams, bits, texts, parameters.seed)
    return results, reading.inputs(tokenizers)


def _finish(
    totals: Totals, sample: TokenBatch, vocab_size: int, whence: str, seed: int
) -> tuple[Stream, Bits | None]:
    """Return a stream's results, and what each held-out sequence costs."""
    assert totals.tally is not None
    held_out, bits = _guards.held_out(sample, vocab_size, seed) or (None, None)
    stream = Stream(
        token_structure=from_tally(totals.tally, vocab_size),
        sequence_structure=from_copies(totals.copies.settled()[1], totals.lengths.settled()[0]),
        shuffle=_guards.shuffle(sample, vocab_size, seed),
        held_out=held_out,
        vocabulary=_guards.vocabulary_use(totals.tally, vocab_size, whence),
    )
    return stream, bits


def _add_bits_per_byte(
    streams: Mapping[str, Stream], bits: Mapping[str, Bits | None], texts: list[str], seed: int
) -> None:
    """Give each stream its bits per byte, and its paired difference from the first stream's."""
    sizes = np.array([len(texts[row].encode()) for row in _guards.test_rows(len(texts))])

    def interval(cost: Bits) -> tuple[float, float]:
        millibits = np.rint(1000 * cost).astype(np.int64)
        sums = bucket_sums(np.arange(len(sizes), dtype=np.uint64), [millibits, sizes])
        return paired_bootstrap([sums], lambda t: t[..., 0] / t[..., 1] / 1000, seed=seed)

    costs = {name: cost for name, cost in bits.items() if cost is not None}
    for name, cost in costs.items():
        held: HeldOut | None = streams[name].held_out
        assert held is not None
        extra = cost - next(iter(costs.values()))
        held.test_bytes = int(sizes.sum())
        held.bits_per_byte = float(cost.sum() / sizes.sum())
        held.bits_per_byte_interval = interval(cost)
        held.bits_per_byte_over_first = float(extra.sum() / sizes.sum())
        held.bits_per_byte_over_first_interval = interval(extra)


def _warnings(name: str, stream: Stream) -> Iterator[str]:
    tokens, held = stream.token_structure, stream.held_out
    if not held:
        yield f"{name} has too few different sequences or blocks to hold any out."
    elif held.cross_entropy_bits - tokens.conditional_entropy_bits > 1:
        yield (
            f"For {name}, the entropy from pair counts ({tokens.conditional_entropy_bits:.1f} "
            f"bits) is far below the held-out cost ({held.cross_entropy_bits:.1f}). "
            "Do not read it as predictability."
        )
    if (copies := 1 - stream.sequence_structure.sequence_uniqueness_ratio) > 0.05:
        yield f"{copies:.0%} of the sequences of {name} are copies of another."
    if stream.collapsed:
        yield f"The vocabulary of {name} has collapsed: 8 ids are {tokens.top_8_mass:.0%} of it."
