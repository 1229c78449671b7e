"""Writers of shards, from each format's own description."""

import json
import struct
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq


def flat(documents, dtype):
    """Ids too large for `dtype` wrap, as they do in a careless `astype`."""
    return np.fromiter(chain.from_iterable(documents), np.int64).astype(dtype)


def megatron(stem, documents, dtype, pieces=1):
    """With `pieces`, each document is that many sequences, as with --split-sentences."""
    lengths = np.array([len(p) for d in documents for p in np.array_split(d, pieces)], "<i4")
    offsets = (np.cumsum(lengths, dtype="<i8") - lengths) * np.dtype(dtype).itemsize
    starts = np.arange(len(documents) + 1, dtype="<i8") * pieces
    code = {"int32": 4, "uint16": 8}[dtype]
    header = b"MMIDIDX\0\0" + struct.pack("<QBQQ", 1, code, len(lengths), len(starts))
    tables = lengths.tobytes() + offsets.tobytes() + starts.tobytes()
    stem.with_suffix(".idx").write_bytes(header + tables)
    return nanogpt(stem, documents, dtype)


def llmc(stem, documents, dtype):
    ids, header = flat(documents, dtype), np.zeros(256, "<i4")
    header[:3] = [*((20240520, 1) if dtype == "uint16" else (20240801, 7)), len(ids)]
    stem.with_suffix(".bin").write_bytes(header.tobytes() + ids.tobytes())
    return stem.with_suffix(".bin")


def nanogpt(stem, documents, dtype):
    flat(documents, dtype).tofile(stem.with_suffix(".bin"))
    return stem.with_suffix(".bin")


def packed_npy(stem, documents, dtype):
    ids = flat(documents, dtype)
    np.save(stem.with_suffix(".npy"), ids[: len(ids) // 64 * 64].reshape(-1, 64))
    return stem.with_suffix(".npy")


def packed_parquet(stem, documents, dtype):
    ids = flat(documents, dtype)
    rows = [ids[at : at + 100] for at in range(0, len(ids), 100)]
    pq.write_table(pa.table({"input_ids": rows}), stem.with_suffix(".parquet"), row_group_size=20)
    return stem.with_suffix(".parquet")


def jsonl(stem, documents, dtype):
    rows = (json.dumps({"input_ids": flat([ids], dtype).tolist()}) for ids in documents)
    stem.with_suffix(".jsonl").write_text("\n".join(rows))
    return stem.with_suffix(".jsonl")


WRITERS = [megatron, llmc, nanogpt, packed_npy, packed_parquet, jsonl]


def dolma(stem, documents, dtype):
    flat(documents, dtype).tofile(stem.with_suffix(".npy"))
    return stem.with_suffix(".npy")


def datatrove(stem, documents, dtype):
    ids = flat(documents, dtype)
    ids.tofile(stem.with_suffix(".ds"))
    np.cumsum([len(ids) for ids in documents], dtype="<u8").tofile(stem.with_suffix(".ds.index"))
    stem.with_suffix(".ds.metadata").write_text(f"mine|{ids.itemsize}\n{len(ids)}\n1.0 kT")
    return stem.with_suffix(".ds")
