"""Corpora, their domains, and the shards and batches in which they are read."""

import hashlib
import json
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from korlab.corpora._datasets import is_table
from korlab.corpora._fields import Fields, lookup, values_at
from korlab.corpora._sources import Rows, Source
from korlab.corpora._streams import MAX_TEXT_CHARACTERS, OnRead
from korlab.errors import InputError

BATCH_CHARACTERS = 1_900_000  # just under what a tokenizer encodes at once
BATCH_TEXTS = 32_768
Form = Literal["NFC", "NFD", "NFKC", "NFKD"]


@dataclass
class Batch:
    """Some texts of one domain. `views` holds other forms of each, where the file has them."""

    domain: str
    texts: list[str] = field(default_factory=list)
    views: list[tuple[str, ...]] = field(default_factory=list)
    records: int = 0
    blank: int = 0
    not_nfc: int = 0
    utf8_bytes: int = 0
    _hashes: list[int] = field(default_factory=list)

    @cached_property
    def hashes(self) -> NDArray[np.uint64]:
        """A 64-bit hash of each text: the same in every process and release."""
        return np.array(self._hashes, np.uint64)

    def add(self, text: str, form: Form | None = None) -> None:
        if len(text) > MAX_TEXT_CHARACTERS:
            raise InputError(
                f"has a text of over {MAX_TEXT_CHARACTERS:,} characters, the limit; split it"
            )
        self.not_nfc += not unicodedata.is_normalized("NFC", text)
        text = unicodedata.normalize(form, text) if form else text
        try:
            data = text.encode()
        except UnicodeError:
            raise InputError("holds half of a surrogate pair, which is not text") from None
        self.texts.append(text)
        self._hashes.append(xxh3_64_intdigest(data))
        self.utf8_bytes += len(data)


@dataclass(frozen=True)
class Shard:
    """A piece of a corpus that one process reads. With no `domain`, a field gives it."""

    source: Source
    domain: str | None
    fields: Fields = field(default_factory=Fields)
    form: Form | None = None

    @property
    def size(self) -> int:
        return self.source.size

    def split(self, size: int, workers: int) -> list["Shard"]:
        """Return shards of about `size` bytes that hold the same texts."""
        return [replace(self, source=part) for part in self.source.split(size, workers)]

    def batches(self, on_read: OnRead | None = None) -> Iterator[Batch]:
        pending: dict[str, Batch] = {}
        characters = count = 0
        for number, record in self.source.records(on_read):
            try:
                texts = self.fields.texts(record)
                domain = self.domain or self._domain_of(record, texts)
                if domain is None:
                    continue
                batch = pending.get(domain) or pending.setdefault(domain, Batch(domain))
                batch.records += 1
                for text in texts:
                    if not text or text.isspace():
                        batch.blank += 1
                        continue
                    batch.add(text, self.form)
                    if self.fields.views:
                        batch.views.append(self._views_of(record))
                    characters += len(text)
            except InputError as error:
                raise self.located(number, error) from None
            count += len(texts)
            if characters >= BATCH_CHARACTERS or count >= BATCH_TEXTS:
                yield from pending.values()
                pending, characters, count = {}, 0, 0
        yield from pending.values()

    def located(self, number: int, error: InputError) -> InputError:
        """Return the fault of a record, with the place where that record stands."""
        return InputError(f"{self.source.locate(number)}, {error}.")

    def _domain_of(self, record: Mapping[str, Any], texts: list[str]) -> str | None:
        value = next(values_at(record, self.fields.domain or ""), None)
        if self.fields.labels and isinstance(value, int):  # `datasets` has −1 for no label
            value = self.fields.labels[value] if 0 <= value < len(self.fields.labels) else None
        if name := "" if value is None else str(value).strip():
            return name
        if any(text.strip() for text in texts):
            raise InputError(f"has no value in {self.fields.domain!r}; every text needs a domain")
        return None

    def _views_of(self, record: Mapping[str, Any]) -> tuple[str, ...]:
        views = [lookup(record, name) for name in self.fields.views]
        if not all(isinstance(view, str) for view in views):
            raise InputError(f"lacks text in one of {', '.join(self.fields.views)}")
        return tuple(unicodedata.normalize(self.form, v) if self.form else v for v in views)


@dataclass(frozen=True)
class Domain:
    """A named body of texts. Iterate it, as often as needed, for its texts."""

    name: str
    shards: tuple[Shard, ...] = field(repr=False)
    source: str
    sha256: str
    revision: str | None = None
    stopped_early: bool = False

    @classmethod
    def of(cls, name: str, texts: Sequence[str], source: str, revision: str | None = None) -> Self:
        """Return a domain of texts that are in memory."""
        shard = Shard(Rows.of(texts, source), name)
        return cls(name, (shard,), source, texts_sha256([shard]), revision)

    def batches(self) -> Iterator[list[str]]:
        """Yield the texts in lists of about two million characters."""
        for shard in self.shards:
            for batch in shard.batches():
                if batch.domain == self.name and batch.texts:
                    yield batch.texts

    def __iter__(self) -> Iterator[str]:
        return (text for batch in self.batches() for text in batch)


def texts_sha256(shards: Iterable[Shard]) -> str:
    """Return the hash of the shards' texts, each written as a line of JSON."""
    digest = hashlib.sha256()
    for batch in (batch for shard in shards for batch in shard.batches()):
        digest.update("".join(json.dumps(text) + "\n" for text in batch.texts).encode())
    return digest.hexdigest()


class Corpus(Mapping[str, Domain]):
    """Domains by name. Make one with `korlab.load_corpus` or `Corpus.from_texts`.

    `skipped` lists the files of a folder that were not read, and `unavailable` gives the
    reason for each domain of a standard corpus that is absent.
    """

    def __init__(
        self,
        domains: Iterable[Domain],
        skipped: Iterable[str] = (),
        unavailable: Mapping[str, str] | None = None,
    ) -> None:
        self._domains: dict[str, Domain] = {}
        for domain in domains:
            if other := self._domains.get(domain.name):
                raise InputError(
                    f"{other.source} and {domain.source} both give the domain {domain.name!r}. "
                    "Rename one, or pass a mapping of domain to spec."
                )
            self._domains[domain.name] = domain
        if not self._domains:
            raise InputError("The corpus is empty. Name at least one source of texts.")
        self.skipped = list(skipped)
        self.unavailable = dict(unavailable or {})

    @classmethod
    def from_texts(cls, texts: Iterable[str] | Mapping[str, Iterable[str]]) -> "Corpus":
        """Return a corpus of literal texts: one domain, `texts`, or a mapping of several.

        A DataFrame or a dataset gives its text column, as it does to `load_corpus`.

        >>> list(Corpus.from_texts({"chat": ["안녕", " "]})["chat"])
        ['안녕']
        """
        groups = texts if isinstance(texts, Mapping) else {"texts": texts}
        if any(isinstance(group, str) for group in groups.values()):
            raise InputError("Pass a list of texts, not one string.")
        from korlab.corpora._specs import load_corpus  # which builds on this module

        return load_corpus(
            {
                name: group if is_table(group) else Domain.of(str(name), list(group), "<texts>")
                for name, group in groups.items()
            }
        ).checked()

    def checked(self) -> Self:
        """Return the corpus if every domain has a text."""
        for domain in self.values():
            found_in_field = any(shard.domain is None for shard in domain.shards)
            if not found_in_field and next(domain.batches(), None) is None:
                roles = any(shard.fields.roles for shard in domain.shards)
                raise InputError(
                    f"The domain {domain.name!r} is empty: {domain.source} has no text"
                    + (" in the turns of those roles." if roles else " that is not blank.")
                )
        return self

    def normalized(self, form: Form) -> "Corpus":
        """Return the corpus read in a Unicode form."""
        made = {id(shard): replace(shard, form=form) for shard in self.shards}
        domains = [replace(d, shards=tuple(made[id(s)] for s in d.shards)) for d in self.values()]
        return Corpus(domains, self.skipped, self.unavailable)

    @property
    def shards(self) -> list[Shard]:
        """Every shard once, though several domains may share it."""
        return list({id(s): s for domain in self.values() for s in domain.shards}.values())

    def __getitem__(self, name: str) -> Domain:
        return self._domains[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._domains)

    def __len__(self) -> int:
        return len(self._domains)

    def __repr__(self) -> str:
        return f"<Corpus: {', '.join(self)}>"
