"""Links between an LLM's tokens and an encoder's, and labels carried along them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from korlab.alignment import _labels, _offsets, _tags
from korlab.alignment._events import Events, Flags
from korlab.alignment._labels import Span
from korlab.errors import InputError
from korlab.tokenization import TokenBatch, as_batch, boundaries_of, load_tokenizer, starts_of


@dataclass(frozen=True, eq=False)
class AlignmentBatch:
    """Many rows as flat arrays. `batch[i]` is an `Alignment`, which builds lists on demand.

    `ids` and `source_ids` are each a `TokenBatch`. `labels` and `offsets` follow `ids`;
    `source_labels`, `source_offsets` and the rows of `links` follow `source_ids`. Offsets count
    characters of the row's text, and `links` holds indices into the flat encoder ids.
    `entity_types` names the labels: type k has 2k + 1 and 2k + 2.
    """

    texts: list[str]
    ids: TokenBatch
    offsets: NDArray[np.int64]
    labels: NDArray[np.int64] | None
    source_ids: TokenBatch
    source_offsets: NDArray[np.int64]
    source_labels: NDArray[np.int64] | None
    links: TokenBatch
    _events: Flags
    entity_types: Sequence[str] = ()

    @property
    def counts(self) -> dict[str, int]:
        """Tokens on both sides, and what could not carry over."""
        return _counts(self._events, slice(None), len(self.ids.ids))

    def __len__(self) -> int:
        return len(self.texts)

    def __getitem__(self, row: int) -> "Alignment":
        return Alignment(self, range(len(self))[row])

    def __iter__(self) -> Iterator["Alignment"]:
        return (self[row] for row in range(len(self)))


def _counts(events: Flags, source: slice, encoder_tokens: int) -> dict[str, int]:
    sizes = {"source_tokens": len(events["entities"][source]), "encoder_tokens": encoder_tokens}
    return sizes | {name: int(np.count_nonzero(flags[source])) for name, flags in events.items()}


class Alignment:
    """One answer. Its `text` is as it was generated."""

    def __init__(self, batch: AlignmentBatch, row: int) -> None:
        self._batch, self.text = batch, batch.texts[row]
        self._own, self._source = batch.ids.span(row), batch.source_ids.span(row)
        self._id_array = batch.ids.ids[self._own]
        self._source_offsets = batch.source_offsets[self._source]

    @cached_property
    def ids(self) -> list[int]:
        """The encoder's ids, with no special tokens."""
        return self._id_array.tolist()

    @cached_property
    def labels(self) -> list[int] | None:
        """The label of each encoder token, if labels were given."""
        return None if self._batch.labels is None else self._label_array.tolist()

    @cached_property
    def source_to_encoder(self) -> list[list[int]]:
        """The indices of the encoder tokens that each source token overlaps."""
        return self._links.tolist()

    @cached_property
    def offsets(self) -> list[tuple[int, int]]:
        """Each encoder token's start and end in `text`."""
        return list(map(tuple, self._batch.offsets[self._own].tolist()))

    @cached_property
    def source_offsets(self) -> list[tuple[int, int]]:
        """Each source token's start and end in `text`."""
        return list(map(tuple, self._source_offsets.tolist()))

    @cached_property
    def spans(self) -> list[Span]:
        """The entities that the source labels mark."""
        if (labels := self._batch.source_labels) is None:
            return []
        spans = _labels.spans_of(self.text, self._source_offsets, labels[self._source])
        return [span.named(self._batch.entity_types) for span in spans]

    @property
    def counts(self) -> dict[str, int]:
        """Tokens on both sides, and what could not carry over."""
        return _counts(self._batch._events, self._source, len(self._id_array))

    @property
    def _label_array(self) -> NDArray[np.int64]:
        assert self._batch.labels is not None
        return self._batch.labels[self._own]

    @cached_property
    def _links(self) -> TokenBatch:
        links = self._batch.links.rows(self._source.start, self._source.stop)
        return TokenBatch(links.ids - self._own.start, links.boundaries)

    def __repr__(self) -> str:
        return f"<Alignment of {len(self._links)} source tokens to {len(self._id_array)}>"


class Aligner:
    """Aligns the ids that `source` generated with the tokens of `encoder`; both take specs.

    With an empty `source` there is no LLM: each character is a source token, and its id is its
    code point.
    """

    def __init__(self, source: Any, encoder: Any) -> None:
        self.source = None if source is None or source == "" else load_tokenizer(source)
        self.encoder = load_tokenizer(encoder)
        if self.source and not (self.source.byte_level or self.source.byte_fallback):
            raise InputError(
                f"{self.source.name} cannot be the source: its tokens do not spell the text. "
                "A source is a byte-level BPE, or SentencePiece with byte fallback."
            )

    def align(self, ids: Any, labels: Any = None, *, entity_types: Sequence[str] = ()) -> Alignment:
        """Align one answer, and return its `Alignment`: the encoder's ids, links and labels.

        The source is never encoded again, so ids need not be canonical. Labels are numbers, or
        tags such as `B-PER`, which are numbered in the order of `entity_types` or the alphabet.
        """
        batch = as_batch(ids)
        if len(batch) != 1:
            raise InputError("align takes one row of ids; for several, use align_batch.")
        if _labels.are_tags(labels):
            labels = [labels]
        elif labels is not None:
            labels = as_batch(labels, "labels")
        return self.align_batch(batch, labels, entity_types=entity_types)[0]

    def align_batch(
        self, ids: Any, labels: Any = None, *, entity_types: Sequence[str] = ()
    ) -> AlignmentBatch:
        """Align rows of ids, and of labels if given. Return them as an `AlignmentBatch`."""
        if isinstance(labels, list | tuple) and any(map(_labels.are_tags, labels)):
            rows = list(map(_tags.as_tags, labels))
            used = {tag.kind for tags in rows for tag in tags if tag and tag.kind}
            entity_types = _tags.types_in_order(used, entity_types)
            marks = {tag.mark for tags in rows for tag in tags if tag}
            labels = [_tags.numbered(_tags.read_dashes(tags, marks), entity_types) for tags in rows]
        source = _rows(ids, "ids")
        source_labels = None if labels is None else _labels.check(_rows(labels, "labels"), source)
        texts, source_spans = _offsets.decode(self.source, source)
        encoded, spans = self._encode(texts, source_spans)
        # A lone mark for a word's start spells nothing, so no label may land on it.
        lone = encoded.ids == self.encoder.id_of("Ġ" if self.encoder.byte_level else "▁")
        spans[lone, 1] = spans[lone, 0]

        sources = _offsets.overlaps(source_spans, spans)  # a row per encoder token
        links = _inverted(sources, len(source.ids))  # a row per source token
        events = Events("".join(texts), source_spans)
        projected, of_entities = None, events.no_entities()
        if source_labels is not None:
            of_source = _labels.entities(source_labels, source.boundaries)
            projected, of_encoder = _labels.project(source_labels, of_source, sources)
            of_entities = events.of_entities(of_source, of_encoder, spans, sources)
            del of_source, of_encoder
        del sources  # one row may hold millions of tokens

        flags = events.of_coverage(self.encoder, encoded.ids, links) | of_entities
        starts = starts_of(texts)[:-1, None]
        spans -= starts[encoded.row_numbers]
        source_spans -= starts[source.row_numbers]
        return AlignmentBatch(
            texts=texts,
            ids=TokenBatch(encoded.ids, encoded.boundaries),
            offsets=spans,
            labels=projected,
            source_ids=source,
            source_offsets=source_spans,
            source_labels=source_labels,
            links=links,
            _events=flags,
            entity_types=tuple(entity_types),
        )

    def _encode(
        self, texts: Sequence[str], source_spans: NDArray[np.int64]
    ) -> tuple[TokenBatch, NDArray[np.int64]]:
        return _offsets.encode(self.encoder, texts)


def _rows(values: Any, what: str) -> TokenBatch:
    empty = isinstance(values, list | tuple) and not values
    return TokenBatch.from_rows([]) if empty else as_batch(values, what)


def _inverted(links: TokenBatch, size: int) -> TokenBatch:
    """Return, for each of `size` numbers, the rows that hold it.

    >>> _inverted(TokenBatch.from_rows([[0, 1], [1]]), 3).tolist()
    [[0], [0, 1], []]
    """
    order = np.argsort(links.ids, kind="stable")
    return TokenBatch(
        links.row_numbers[order], boundaries_of(np.bincount(links.ids, minlength=size))
    )
