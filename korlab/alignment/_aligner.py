"""Links between an LLM's tokens and an encoder's, labels carried along them, and what is lost.

Tokens are linked by where they lie in the text as it was generated, counted in its characters.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from korlab.errors import InputError
from korlab.labels import (
    IGNORE,
    Span,
    are_tags,
    as_tags,
    checked_labels,
    nfc,
    numbered,
    types_in_order,
)
from korlab.statistics import run_starts
from korlab.tokenization import (
    TokenBatch,
    Tokenizer,
    as_batch,
    boundaries_of,
    load_tokenizer,
    ranges,
    starts_of,
)
from korlab.unicode import code_points, parts_of, table

Places = NDArray[np.int64]  # a start and an end in each row
Labels = NDArray[np.int64]  # for each token, its label or the number of its entity
Flags = dict[str, NDArray[np.bool_]]  # for each event, the source tokens at which it happens
Encoded = tuple[TokenBatch, Places]
_LONGEST = 200_000  # characters at once: with offsets, tokenizers takes some 600 bytes for each

# A character of UTF-8, or as much of one as a decoder replaces with a single U+FFFD.
_CHARACTER = re.compile(
    rb"[\xc2-\xdf][\x80-\xbf]"
    rb"|(?:\xe0[\xa0-\xbf]|\xed[\x80-\x9f]|[\xe1-\xec\xee\xef][\x80-\xbf])[\x80-\xbf]?"
    rb"|(?:\xf0[\x90-\xbf]|\xf4[\x80-\x8f]|[\xf1-\xf3][\x80-\xbf])[\x80-\xbf]{0,2}|.",
    re.DOTALL,
)


def decode(source: Tokenizer | None, batch: TokenBatch) -> tuple[list[str], Places]:
    """Return each row's text, and each token's span in all the texts joined.

    A token holds every character of which it has a byte. A special token holds none. With no
    source, the ids are the characters themselves.
    """
    if source is None:
        joined, cuts = batch.ids.astype("<u4").tobytes().decode("utf-32-le"), batch.boundaries
        return [joined[start:end] for start, end in pairwise(cuts)], _each(len(joined))
    ordinary = ~np.isin(batch.ids, list(source.special_tokens))
    buffer, cuts = source.join_bytes(batch.ids[ordinary])
    data = bytes(buffer)
    cuts = cuts[boundaries_of(ordinary)]
    starts_character = np.frombuffer(data, np.uint8) & 0xC0 != 0x80
    texts = []
    for start, end in pairwise(cuts[batch.boundaries].tolist()):
        try:
            texts.append(data[start:end].decode())
        except UnicodeError:
            texts.append(data[start:end].decode(errors="replace"))
            starts_character[[m.start() for m in _CHARACTER.finditer(data, start, end)]] = True
    begun = boundaries_of(starts_character)  # characters that begin before each byte
    ends = begun[cuts[1:]]
    starts = np.where(np.diff(cuts) > 0, begun[(cuts[:-1] + 1).clip(max=len(data))] - 1, ends)
    return texts, np.stack([starts, ends], axis=1)


def _each(size: int) -> Places:
    return np.arange(size)[:, None] + np.arange(2)


def encode(tokenizer: Tokenizer | None, texts: Sequence[str]) -> Encoded:
    """Encode the NFC form of each text. Return the ids, and their spans in the texts joined."""
    if tokenizer is None:
        ids = code_points("".join(texts)).astype(np.int32)
        return TokenBatch(ids, starts_of(texts)), _each(len(ids))
    by_text = [list(parts_of(text, _LONGEST)) for text in texts]
    parts = list(chain(*by_text))
    groups = [parts] if len(parts) == len(texts) else [[part] for part in parts]
    batch = TokenBatch.join([_encode_composed(tokenizer, group) for group in groups])
    spans = np.asarray(batch.offsets) + starts_of(parts)[batch.row_numbers, None]
    return TokenBatch(batch.ids, batch.boundaries[starts_of(by_text)]), spans


def _encode_composed(tokenizer: Tokenizer, texts: Sequence[str]) -> TokenBatch:
    """Encode the NFC form of each text, with offsets in the text itself."""
    composed = list(map(nfc, texts))
    batch = tokenizer.encode(composed, offsets=True)
    for row, text in enumerate(texts):
        if text != composed[row]:
            origins, spans = _origins(text), np.asarray(batch.offsets)[batch.span(row)]
            starts, ends = origins[spans[:, 0], 0], origins[spans[:, 1] - 1, 1]
            spans[:] = np.column_stack([starts, np.where(is_filled(spans), ends, starts)])
    return batch


def _origins(text: str) -> Places:
    """Return where in `text` each character of its NFC form comes from, and then its end.

    >>> _origins("a\\u1112\\u1161\\u11abb").tolist()
    [[0, 1], [1, 4], [4, 5], [5, 5]]
    """
    cuts = [0]
    for at in range(1, len(text)):
        if not unicodedata.combining(unicodedata.normalize("NFD", text[at])[0]):
            cluster = text[cuts[-1] : at]
            if nfc(cluster + text[at]) == nfc(cluster) + nfc(text[at]):
                cuts.append(at)
    spans: list[tuple[int, int]] = []
    for start, end in pairwise([*cuts, len(text)]):
        composed = nfc(text[start:end])
        if composed == text[start:end]:
            spans += pairwise(range(start, end + 1))
        else:
            spans += [(start, end)] * len(composed)
    return np.array([*spans, (len(text), len(text))])


def is_filled(spans: Places) -> NDArray[np.bool_]:
    return spans[:, 0] < spans[:, 1]


def visible_before(text: str) -> NDArray[np.int64]:
    """Return, for each place in a text, how many characters before it are not space.

    Indexed with spans, it gives them as they would be if the text had no spaces.

    >>> visible_before("a b").tolist()
    [0, 1, 1, 2]
    """
    return boundaries_of(~table("isspace")[code_points(text)])


def overlaps(ordered: Places, others: Places) -> TokenBatch:
    """Return, for each span of `others`, the spans of `ordered` that share a character with it.

    >>> overlaps(np.array([[0, 2], [2, 2], [2, 3]]), np.array([[1, 3], [1, 1]])).tolist()
    [[0, 2], []]
    """
    filled = np.flatnonzero(is_filled(ordered))
    first = np.searchsorted(ordered[filled, 1], others[:, 0], "right")
    counts = np.searchsorted(ordered[filled, 0], others[:, 1]) - first
    counts[~is_filled(others)] = 0
    return TokenBatch(filled[ranges(first, counts)], boundaries_of(counts))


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
