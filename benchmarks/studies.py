"""Structure, serialization and alignment, each against the plain way to do it."""

import json
import math
import tempfile
import tracemalloc
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import spacy_alignments
import tokenizers

import korlab
from benchmarks.measure import DATA, Row, fresh_study, seconds
from korlab.alignment import Aligner
from korlab.alignment._windows import tokenized
from korlab.labels import LabelledRows
from korlab.serialization import Serializer, SerializerConfig
from korlab.structure import token_structure

MBERT, XLMR = "google-bert/bert-base-multilingual-cased", "FacebookAI/xlm-roberta-base"


def _with_loops(ids: list[int], size: int) -> tuple[float, ...]:
    """The same work as Python loops over a dense table of pairs."""
    table = [[0] * size for _ in range(size)]
    for left, right in pairwise(ids):
        table[left][right] += 1
    conditional = peak = 0.0
    for row in table:
        total = sum(row)
        peak += max(row)
        for count in row:
            if count:
                conditional -= count * math.log2(count / total)
    last, distances = {}, []
    for at, token in enumerate(ids):
        if token in last:
            distances.append(at - last[token])
        last[token] = at
    within = [
        sum(ids[at] in ids[max(0, at - k) : at] for at in range(1, len(ids))) for k in (4, 8, 16)
    ]
    entropy = -sum(n / len(ids) * math.log2(n / len(ids)) for n in Counter(ids).values())
    return (
        conditional / (len(ids) - 1),
        peak,
        entropy,
        sorted(distances)[len(distances) // 2],
        *within,
    )


def structure() -> Iterator[Row]:
    generator = np.random.default_rng(0)
    zipf = generator.zipf(1.2, 200_000) % 4096
    assert math.isclose(
        _with_loops(zipf.tolist(), 4096)[0], token_structure(zipf).conditional_entropy_bits
    )
    loops, own = (
        seconds(lambda: _with_loops(zipf.tolist(), 4096), 2),
        seconds(lambda: token_structure(zipf), 9),
    )
    yield Row(
        "structure on the Zipf stream: times as fast as loops",
        loops / own,
        "≥ 100",
        f"{own * 1e3:.0f} ms against {loops:.1f} s",
    )

    keys = generator.integers(2**64, size=10**7, dtype=np.uint64)
    sort = seconds(lambda: np.sort(keys), 5)
    streams = {
        "Zipf": generator.zipf(1.2, 10**7) % 2**17,
        "uniform": generator.integers(2**17, size=10**7),
    }
    for name, ids in streams.items():
        own = seconds(lambda ids=ids: token_structure(ids, 2**17), 3)
        yield Row(
            f"structure on 10 million {name} ids: sorts",
            own / sort,
            "≤ 12",
            f"{own:.2f} against {sort:.2f} s",
        )
        tracemalloc.start()
        token_structure(ids, 2**17)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        yield Row(f"structure on 10 million {name} ids: bytes per token", peak / 10**7, "≤ 60")


def shards() -> Iterator[Row]:
    """Memory per document is the growth of the peak from one size to four times that."""
    generator, peaks = np.random.default_rng(0), {}
    with tempfile.TemporaryDirectory() as folder:
        for documents in (2_000_000, 8_000_000):
            ids = generator.integers(1, 256, (documents, 8), np.uint16)
            ids[:, -1] = 0
            path = f"{folder}/{documents}.npy"
            np.save(path, ids)
            peaks[documents] = fresh_study("structure", token_ids=path, eos_id=0)[1]
    growth = (peaks[8_000_000] - peaks[2_000_000]) * 2**20 / 6_000_000
    detail = "{:.0f} MiB for 2 million, {:.0f} for 8".format(*peaks.values())
    yield Row("checking a shard: bytes per distinct document and row", growth, "≤ 40", detail)


def serialization() -> Iterator[Row]:
    articles = json.loads((DATA / "xquad/xquad.ru.json").read_bytes())["data"]
    paragraphs = [paragraph for article in articles for paragraph in article["paragraphs"]]
    serializer = Serializer(MBERT, SerializerConfig(state_retrieval=True))
    sizes = np.cumsum(serializer.tokenizer.count(p["context"] for p in paragraphs))
    state = "\n".join(p["context"] for p in paragraphs[: np.searchsorted(sizes, 58_000) + 1])
    asked = [qa for paragraph in paragraphs for qa in paragraph["qas"]][:200]
    questions = {qa["id"]: {"type": "noul", "instructions": qa["question"]} for qa in asked}
    stock = tokenizers.Tokenizer.from_str(serializer.tokenizer.definition)
    once = seconds(lambda: stock.encode(state, add_special_tokens=False).ids, 5)
    own = seconds(lambda: serializer.encode_request(state, questions), 5)
    size = serializer.encode_state(state).tokens
    detail = f"{own * 1e3:.0f} against {once * 1e3:.0f} ms; {size:,} tokens"
    yield Row(
        "a state with 200 questions: times as long as tokenizing it", own / once, "≤ 2", detail
    )


def alignment() -> Iterator[Row]:
    qwen = korlab.load_tokenizer("qwen")
    given = LabelledRows(qwen, f"klue:{DATA / 'klue'}")
    rows = [row for batch in tokenized(qwen, given) for row in batch]
    ids, labels = [row.ids.tolist() for row in rows], [row.labels.tolist() for row in rows]
    for name in (XLMR, MBERT):
        yield from _align(Aligner(qwen, name), ids, labels)


def _align(aligner: Aligner, ids: list[list[int]], labels: list[list[int]]) -> Iterator[Row]:
    name, aligned = aligner.encoder.name.rpartition("/")[2], aligner.align_batch(ids, labels)
    stock = tokenizers.Tokenizer.from_str(aligner.encoder.definition)
    plain = seconds(
        lambda: [(row.ids, row.offsets) for row in stock.encode_batch(aligned.texts)], 5
    )
    own = seconds(lambda: aligner.align_batch(ids, labels), 5)
    yield Row(
        f"aligning to {name}: times as long as encoding",
        own / plain,
        "≤ 2",
        f"{own:.2f} against {plain:.2f} s",
    )

    total = covered = by_peer = 0
    for source, row in zip(ids, aligned, strict=True):
        strings = [aligner.source.token_bytes(i).decode(errors="replace") for i in source]
        pieces = [piece.removeprefix("##") for piece in aligner.encoder.spell(row.ids)]
        peer, _ = spacy_alignments.get_alignments(
            [s.strip() for s in strings], [p.strip() for p in pieces]
        )
        for string, ours, theirs in zip(strings, row.source_to_encoder, peer, strict=True):
            if string.strip():
                total, covered, by_peer = total + 1, covered + bool(ours), by_peer + bool(theirs)
    detail = f"spacy-alignments: {100 * by_peer / total:.2f}"
    yield Row(f"{name}: % of non-space tokens covered", 100 * covered / total, "≥ 100", detail)
