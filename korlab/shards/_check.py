"""What a set of shards holds, and each of its files: the figures that the verdict goes by.

To tell whose ids they are, a sample is decoded and encoded again. A tokenizer gives one text one
cutting, out of the many that would spell it. Ids from anywhere else spell some text too, but hardly
ever in the cutting that this tokenizer would choose.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby, islice
from typing import TYPE_CHECKING, Annotated
from unicodedata import normalize

from fontTools.unicodedata import script
from pydantic import Field

from korlab.corpora import Source
from korlab.errors import InputError
from korlab.report import Kind
from korlab.shards._counts import Frequencies
from korlab.shards._documents import STRETCH_TOKENS, CheckedFile, FileCounts, Splitter
from korlab.shards._files import ShardOptions
from korlab.statistics import percentile
from korlab.study import Number, Part, Runner
from korlab.tokenization import TokenBatch, Tokenizer

if TYPE_CHECKING:
    from pandas import DataFrame

# The files share this many stretches to decode, within the bounds for one file.
_STRETCHES, _FEWEST, _MOST = 16_000, 16, 500
_STRETCHES_OF_THE_SET = 2000
_PER_DOCUMENT = 4
_EDGE = 8  # tokens at each end, which the text beyond the stretch may have shaped
_SHOWN, _EXCERPT = 5, 200


class DocumentLengths(Part):
    """Tokens in a document, without its end token and padding."""

    min: int
    median: int
    p99: int
    max: int
    mean: float


class Decoded(Part):
    """Stretches of up to 128 ids between special tokens, from the start of sampled documents."""

    stretches: int
    """How many were decoded: 2,000 at most."""
    tokens: int
    """Their ids."""
    valid_percent: float
    """The share of those ids in stretches that give valid UTF-8, cut characters aside."""
    round_trip_percent: float
    """And in stretches whose text encodes to the same ids, a few at either end aside."""
    samples: Annotated[list[str], Kind.WORDING]
    """The text of the first few, if `include_examples` allows."""


class ShardCheck(Part):
    """All the files of `token_ids`, cut into documents. No document runs on into the next file."""

    files: int
    """Files read."""
    packed_files: int
    """Those whose documents run on from row to row. In the others, a row's end ends one too."""
    tokens: int
    """Their ids, less `ignore_id` and padding."""
    eos_id: int
    """The id that ends a document."""
    documents: int
    """Documents with at least one token."""
    distinct_documents: int
    """Different ones among them, compared by a 64-bit hash."""
    duplicate_percent: float
    """100 · (1 − distinct documents / documents)."""
    lengths: DocumentLengths
    """Their lengths."""
    missing_ends: int
    """Unpacked rows that do not end with `eos_id`, and start tokens in excess of documents."""
    files_without_end: list[str]
    """Files in which `eos_id` never occurs."""
    files_read_too_narrow: list[str]
    """Files at whose start every second id is zero or nearly."""
    files_read_too_wide: list[str]
    """Files at whose start most ids are over a million."""
    id_bits: int
    """The narrowest type that a file stores its ids in."""
    special_tokens: dict[str, int]
    """How often each special token occurs, if it does."""
    vocab_size: int | None
    """The tokenizer's size or the parameter, whichever is smaller."""
    largest_id: int
    """The largest id that occurs."""
    ids_beyond_vocabulary: int | None
    """Tokens whose id is `vocab_size` or more."""
    decoded: Decoded | None = None
    """Null without `tokenizer`."""
    failed_files: dict[str, str] = Field(default_factory=dict)
    """Each file that fails, with its first cause."""
    noted_files: Annotated[dict[str, str], Kind.WORDING] = Field(default_factory=dict)
    """Each other file that is unlike the rest or doubtful, with the heading of its warning."""


class FileResults(Part):
    """One file of `token_ids`. Its sample is of up to 500 stretches, from anywhere in it."""

    tokens: int
    """Its ids, less `ignore_id` and padding."""
    documents: int | None = None
    """Its documents with at least one token; null without an end token to cut at."""
    round_trip_percent: Number = None
    """The share of its sample that encodes back to the same ids; null without `tokenizer`."""
    bytes_per_token: Number = None
    """The UTF-8 bytes of its decoded sample over the ids, special tokens aside."""


class Checker:
    """Measures files against a tokenizer, or against an end token alone."""

    def __init__(
        self, options: ShardOptions, tokenizer: Tokenizer | None, vocab_size: int | None
    ) -> None:
        roles = tokenizer.special_ids if tokenizer else {}
        eos_id = roles.get("eos") if options.eos_id is None else options.eos_id
        if eos_id is None:
            raise InputError(
                "The tokenizer names no end token. Set eos_id to the one between documents."
            )
        if vocab_size and eos_id >= vocab_size:
            raise InputError(f"eos_id is {eos_id}, beyond the vocabulary of {vocab_size:,}.")
        if eos_id == options.ignore_id:
            raise InputError(
                "ignore_id is the end token, which would leave no documents. Unset it."
            )
        self.tokenizer, self.vocab_size, self.seed = tokenizer, vocab_size, options.seed
        self.eos_id = eos_id
        # An id that is the end token too says nothing in its other role.
        self.roles = {role: index for role, index in roles.items() if index != eos_id}
        self.padding = {options.ignore_id, self.roles.get("pad")} - {None}

    def open(self, sources: Sequence[Source]) -> list[CheckedFile]:
        """Read the start of each file, to settle its padding and whether it is packed."""
        return [CheckedFile(file, n, self.eos_id, self.padding) for n, file in enumerate(sources)]

    def check(
        self, files: Sequence[CheckedFile], tokens: Frequencies, runner: Runner
    ) -> tuple[ShardCheck, DataFrame, TokenBatch]:
        """Return the set's figures, a table of each file's, and a sample of different documents.

        `tokens` counts the ids of the whole set. The table has a row for each file, by its name.
        Its columns are those of `CheckedFile.opening`, `FileCounts` and `Decoding`, its `copies`
        and `repeated` documents, and those of `_add_derived`.
        """
        import pandas as pd

        stretches = _stretches_each(len(files)) if self.tokenizer else 0
        file_bits = (len(files) - 1).bit_length()
        splitter = Splitter(self.roles, self.vocab_size, file_bits, stretches, self.seed)
        documents, parts = runner.run(files, splitter, "splitting")
        if not documents or not documents.beginnings.items:
            raise InputError("token_ids holds only end tokens and padding.")

        decodings = [Decoding()] * len(files)
        if self.tokenizer:
            suspects = []
            for number, sample in documents.stretches.items():
                rows = sample.rows()
                decodings[number] = decoding = _decode(self.tokenizer, rows)
                if len(rows) == stretches and decoding.missed > decoding.sampled / 20:
                    suspects.append(files[number])
            # Among many files each sample is small, so those that miss often get a larger one.
            if suspects and (more := _stretches_each(len(suspects))) > stretches:
                again, _ = runner.run(suspects, replace(splitter, stretches=more), "sampling")
                assert again
                for number, sample in again.stretches.items():
                    decodings[number] = _decode(self.tokenizer, sample.rows())

        names = [file.source.label for file in files]
        # On a cluster, a file without rows has no parts.
        counts = pd.DataFrame([*map(FileCounts, names), *parts]).groupby("name", sort=False)
        table = counts.sum()
        table[["largest_id", "longest"]] = counts[["largest_id", "longest"]].max()
        table = table.join(pd.DataFrame([file.opening for file in files], names))
        table = table.join(pd.DataFrame(decodings, names))
        table["copies"], table["repeated"] = documents.copies.by_file(file_bits, len(files))
        _add_derived(table)
        return self._describe(table, documents.lengths, tokens), table, documents.beginnings.rows()

    def _describe(self, files: DataFrame, lengths: Frequencies, tokens: Frequencies) -> ShardCheck:
        specials = self.tokenizer.special_tokens if self.tokenizer else {}
        specials = {self.eos_id: f"id {self.eos_id}"} | specials
        ids, counts = tokens.settled()
        sizes, documents = lengths.settled()
        histogram, total = dict(zip(sizes, documents, strict=True)), documents.sum()
        copies, filled = round(files.copies.sum()), files[files.tokens > 0]
        return ShardCheck(
            files=len(files),
            packed_files=files.packed.sum(),
            tokens=counts.sum(),
            eos_id=self.eos_id,
            documents=total,
            distinct_documents=total - copies,
            duplicate_percent=100 * copies / total,
            lengths=DocumentLengths(
                min=sizes[0],
                median=percentile(histogram, 0.5),
                p99=percentile(histogram, 0.99),
                max=sizes[-1],
                mean=sizes @ documents / total,
            ),
            missing_ends=files.missing_ends.sum(),
            files_without_end=list(filled.index[filled.ends == 0]),
            files_read_too_narrow=list(files.index[files.too_narrow]),
            files_read_too_wide=list(files.index[files.too_wide]),
            id_bits=filled.id_bits.min(),
            special_tokens={
                specials[i]: counts[ids == i].sum() for i in sorted(specials) if i in ids
            },
            vocab_size=self.vocab_size,
            largest_id=ids[-1],
            ids_beyond_vocabulary=self.vocab_size and files.beyond.sum(),
        )


def _add_derived(table: DataFrame) -> None:
    """Turn each file's counts into the figures that the rules and the report use."""
    table["doubled"] = table.doubled.clip(upper=table.documents)
    # A packed file may stop within a document. Start tokens show ends missing inside it.
    extra_starts = (table.starts - table.documents).clip(0)
    table["missing_ends"] = table.unclosed.mask(table.packed, 0) + extra_starts
    for fault in ("missed", "decomposed", "garbled"):  # in stretches, the independent draws
        table[fault] = table[fault] / table.sampled * table.stretches
    table["round_trip_percent"] = 100 - 100 * table.missed / table.stretches
    table["bytes_per_token"] = table.text_bytes / table.sampled


def _stretches_each(files: int) -> int:
    return min(max(_STRETCHES // files, _FEWEST), _MOST)


def decode_sample(tokenizer: Tokenizer, sample: TokenBatch, *, quote: bool) -> Decoded | None:
    """Judge the first stretches of a sample that is in random order."""
    decoding = _decode(tokenizer, sample)
    if not (tokens := decoding.sampled):
        return None
    return Decoded(
        stretches=decoding.stretches,
        tokens=tokens,
        valid_percent=100 * decoding.valid / tokens,
        round_trip_percent=100 * (tokens - decoding.missed) / tokens,
        samples=decoding.excerpts if quote else [],
    )


@dataclass
class Decoding:
    """What some `stretches` of ids show. `sampled` counts their ids, and so do the fields below."""

    excerpts: list[str] = field(default_factory=list)
    stretches: int = 0
    text_bytes: int = 0
    sampled: int = 0
    valid: int = 0  # in stretches that are valid text
    missed: int = 0  # in those that do not encode back
    decomposed: int = 0  # in those that NFC would shorten
    garbled: int = 0  # in mojibake


def _decode(tokenizer: Tokenizer, sample: TokenBatch) -> Decoding:
    stretches = list(islice(_stretches(tokenizer, sample), _STRETCHES_OF_THE_SET))
    size, free = tokenizer.vocab_size, tokenizer.free_ids
    known = [[i for i in ids if i < size and i not in free] for ids in stretches]
    texts = tokenizer.decode_batch(known)
    again = tokenizer.encode(texts).tolist()
    total = Decoding([text[:_EXCERPT] for text in texts[::_PER_DOCUMENT][:_SHOWN]], len(texts))
    for ids, kept, text, back in zip(stretches, known, texts, again, strict=True):
        total.text_bytes += len(text.encode())
        total.sampled += len(ids)
        # A stretch may begin or end inside a character. A text may also hold U+FFFD itself.
        if kept == ids and (back == ids or "\ufffd" not in text.strip("\ufffd")):
            total.valid += len(ids)
        if kept != ids or not _inside(ids, back):
            total.missed += len(ids)
        if len(normalize("NFC", text)) < len(text):
            total.decomposed += len(ids)
        if _is_garbled(text):
            total.garbled += len(ids)
    return total


def _stretches(tokenizer: Tokenizer, sample: TokenBatch) -> Iterator[list[int]]:
    """Yield runs of ids without special tokens, whose spellings would be encoded as text."""
    specials = tokenizer.special_tokens
    for row in sample:
        beginning = row[: _PER_DOCUMENT * STRETCH_TOKENS].tolist()
        for special, run in groupby(beginning, specials.__contains__):
            while not special and (ids := list(islice(run, STRETCH_TOKENS))):
                yield ids


def _inside(ids: list[int], back: list[int]) -> bool:
    """Whether `back` holds all of `ids` but for its edges."""
    edge = min(_EDGE, len(ids) // 4)
    middle = ids[edge : len(ids) - edge]
    return any(back[at : at + len(middle)] == middle for at in range(len(back) - len(middle) + 1))


def _is_garbled(text: str) -> bool:
    """Whether most of what is not ASCII shows that the text was read in the wrong encoding.

    That leaves U+FFFD, UTF-8 spelled as one-byte letters, or whole words of Latin-1's signs. Where
    the decoder skipped what it could not read, it leaves lone letters of many alphabets.

    >>> [_is_garbled(text) for text in ("РјРёСЂ", "мир", "cafÃ©", "café", "¾È³ç", "Ïðèâåò")]
    [True, False, True, False, True, True]
    """
    # A stretch may begin or end inside a character, which leaves up to three U+FFFD.
    text = re.sub(r"^\ufffd{1,3}|\ufffd$", "", text)
    lone = re.findall("(?<![\x80-\u07ff])[\u0100-\u07ff](?![\x80-\u07ff])", text)
    if len(set(map(script, lone))) > 2 and max(text) < "\u3000":
        return True
    plain = len(text.encode("ascii", "ignore"))
    mended = max(
        len(text.encode(codec, "ignore").decode("utf-8", "ignore").encode()) - plain
        for codec in ("latin-1", "cp1252", "cp1251")
    )
    signs = sum(len(run) for run in re.findall("[\xa1-\xff]{4,}", text) if len(set(run)) > 2)
    return 2 * (max(mended, signs) + text.count("\ufffd")) > len(text) - plain
