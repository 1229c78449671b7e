"""Links between an LLM's tokens and an encoder's, labels carried along them, and what is lost."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from korlab.alignment._offsets import (
    Encoded,
    Places,
    decode,
    encode,
    is_filled,
    overlaps,
    visible_before,
)
from korlab.errors import InputError
from korlab.labels import IGNORE, Span, are_tags, as_tags, checked_labels, numbered, types_in_order
from korlab.statistics import run_starts
from korlab.tokenization import TokenBatch, as_batch, boundaries_of, load_tokenizer, starts_of

Labels = NDArray[np.int64]  # for each token, its label or the number of its entity
Flags = dict[str, NDArray[np.bool_]]  # for each event, the source tokens at which it happens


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
    offsets: Places
    labels: Labels | None
    source_ids: TokenBatch
    source_offsets: Places
    source_labels: Labels | None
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
        return Alignment(self, row)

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
        spans = spans_of(self.text, self._source_offsets, labels[self._source])
        return [span.named(self._batch.entity_types) for span in spans]

    @property
    def counts(self) -> dict[str, int]:
        """Tokens on both sides, and what could not carry over."""
        return _counts(self._batch._events, self._source, len(self._id_array))

    @property
    def _label_array(self) -> Labels:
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
        if are_tags(labels):
            labels = [labels]
        elif labels is not None:
            labels = as_batch(labels, "labels")
        return self.align_batch(batch, labels, entity_types=entity_types)[0]

    def align_batch(
        self, ids: Any, labels: Any = None, *, entity_types: Sequence[str] = ()
    ) -> AlignmentBatch:
        """Align rows of ids, and of labels if given. Return them as an `AlignmentBatch`."""
        if isinstance(labels, list | tuple) and any(map(are_tags, labels)):
            rows = list(map(as_tags, labels))
            tags = set().union(*rows)
            entity_types = types_in_order({tag.kind for tag in tags}, entity_types)
            marks = {tag.mark for tag in tags}
            labels = [numbered(row, entity_types, marks) for row in rows]
        source = _rows(ids, "ids")
        given = np.zeros(len(source.ids), np.int64)
        if labels is not None:
            given = checked_labels(_rows(labels, "labels"), source)
        texts, source_spans = decode(self.source, source)
        encoded, spans = self._encode(texts, source_spans)
        # A lone mark for a word's start spells nothing, so no label may land on it.
        lone = encoded.ids == self.encoder.id_of("Ġ" if self.encoder.byte_level else "▁")
        spans[lone, 1] = spans[lone, 0]

        text, sources = "".join(texts), overlaps(source_spans, spans)  # a row per encoder token
        visible, of_source = visible_before(text), _entities(given, source.boundaries)
        projected, of_encoder = project(given, of_source, sources)
        events = _entity_events(visible, of_source, source_spans, of_encoder, spans, sources)
        links = _inverted(sources, len(given))  # a row per source token
        del of_source, of_encoder, sources  # one row may hold millions of tokens
        events = self._unseen(text, source_spans, visible, encoded, links) | events

        starts = starts_of(texts)[:-1, None]
        spans -= starts[encoded.row_numbers]
        source_spans -= starts[source.row_numbers]
        return AlignmentBatch(
            texts=texts,
            ids=encoded,
            offsets=spans,
            labels=None if labels is None else projected,
            source_ids=source,
            source_offsets=source_spans,
            source_labels=None if labels is None else given,
            links=links,
            _events=events,
            entity_types=tuple(entity_types),
        )

    def _encode(self, texts: list[str], source_spans: Places) -> Encoded:
        return encode(self.encoder, texts)

    def _unseen(
        self, text: str, spans: Places, visible: Any, encoded: TokenBatch, links: TokenBatch
    ) -> Flags:
        """Flag the source tokens that the encoder does not see, by cause."""
        uncovered, special = links.lengths == 0, ~is_filled(spans)
        with_text = uncovered & is_filled(visible[spans])
        deleted = np.zeros_like(with_text)
        for token in np.flatnonzero(with_text):
            deleted[token] = not self.encoder.normalize(text[slice(*spans[token])]).strip()
        known = links.dropping(encoded.ids[links.ids] == self.encoder.unknown_id)
        return {
            "uncovered_special": special,
            "uncovered_space": uncovered & ~special & ~with_text,
            "uncovered_deleted": deleted,
            "uncovered_other": with_text & ~deleted,
            "unknown_only": ~uncovered & (known.lengths == 0),
        }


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


def _entities(labels: Labels, boundaries: Any) -> Labels:
    """Number each token's entity, or give −1. An I with nothing to continue opens one.

    >>> _entities(np.array([1, -100, 2, 0, 2, 1]), [0, 6]).tolist()
    [0, -1, 0, -1, 1, 2]
    """
    kept = np.flatnonzero(labels != IGNORE)
    own, rows = labels[kept], np.searchsorted(boundaries, kept, "right")
    opens = own > 0
    opens[1:] &= (own[1:] != (own[:-1] + 1) // 2 * 2) | (rows[1:] != rows[:-1])
    numbers = np.full(len(labels), -1)
    numbers[kept] = np.where(own > 0, np.cumsum(opens) - 1, -1)
    return numbers


def project(labels: Labels, entities: Labels, links: TokenBatch) -> tuple[Labels, Labels]:
    """Return the label and entity of each row of `links`, which lists the tokens it overlaps."""
    rows, linked = links.row_numbers, labels[links.ids]
    projected, taken = np.full(len(links), IGNORE), np.full(len(links), -1)
    projected[rows] = 0
    projected[rows[linked == IGNORE]] = IGNORE
    positive = np.flatnonzero(linked > 0)
    first = positive[run_starts(rows[positive])]  # a row takes the first entity that it overlaps
    inside = rows[first]
    taken[inside] = entities[links.ids[first]]
    projected[inside] = (linked[first] + 1) // 2 * 2
    projected[_first_tokens(taken)] -= 1
    return projected, taken


def _first_tokens(entities: Labels) -> NDArray[np.intp]:
    inside = np.flatnonzero(entities >= 0)
    return inside[np.unique(entities[inside], return_index=True)[1]]


def _extents(entities: Labels, spans: Places, count: int) -> Places:
    """Return the start and end of `count` entities. One with no characters is not filled."""
    edges = np.tile([spans.max(initial=0), 0], (count, 1))
    used = (entities >= 0) & is_filled(spans)
    np.minimum.at(edges[:, 0], entities[used], spans[used, 0])
    np.maximum.at(edges[:, 1], entities[used], spans[used, 1])
    return edges


def spans_of(text: str, offsets: Places, labels: Labels) -> list[Span]:
    """Return one row's entities in characters, without the space around them."""
    entities = _entities(labels, [0])
    kinds = (labels[_first_tokens(entities)] + 1) // 2 * 2 - 1
    spans = []
    for (start, end), kind in zip(_extents(entities, offsets, len(kinds)), kinds, strict=True):
        if inner := text[start:end].strip():
            start = text.index(inner, start)
            spans.append(Span(start, start + len(inner), kind))
    return spans


def _entity_events(
    visible: Any,
    of_source: Labels,
    source_spans: Places,
    of_encoder: Labels,
    spans: Places,
    sources: TokenBatch,
) -> Flags:
    """Flag each entity's first token. `of_source` and `of_encoder` give each token's entity."""
    firsts = _first_tokens(of_source)
    was = visible[_extents(of_source, source_spans, len(firsts))]
    now = _extents(of_encoder, spans, len(firsts))
    kept, now = is_filled(now), visible[now]
    # For each link: the entity of its source token, and the one that its encoder token took.
    offered, taken = of_source[sources.ids], of_encoder[sources.row_numbers]
    tokens = {
        "entities": firsts,
        "entities_widened": firsts[kept & ((now[:, 0] < was[:, 0]) | (now[:, 1] > was[:, 1]))],
        "entities_merged": firsts[offered[(offered >= 0) & (offered != taken)]],
        "entities_lost": np.delete(firsts, offered[offered >= 0]),
    }
    return {name: np.bincount(at, minlength=len(of_source)) > 0 for name, at in tokens.items()}
