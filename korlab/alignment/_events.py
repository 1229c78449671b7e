"""What could not carry over, flagged on the source token where it happens."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from korlab.alignment import _labels
from korlab.statistics import run_starts
from korlab.tokenization import TokenBatch, Tokenizer, boundaries_of
from korlab.unicode import code_points, table

Flags = dict[str, NDArray[np.bool_]]
ENTITY_EVENTS = ("entities", "entities_widened", "entities_merged", "entities_lost")


def visible_before(text: str) -> NDArray[np.int64]:
    """Return, for each place in a text, how many characters before it are not space.

    >>> visible_before("a b").tolist()
    [0, 1, 1, 2]
    """
    return boundaries_of(~table("isspace")[code_points(text)])


class Events:
    """The texts of a batch, joined, and the span of each source token in them."""

    def __init__(self, text: str, source_spans: NDArray[np.int64]) -> None:
        self.text, self.source_spans = text, source_spans
        self.visible = visible_before(text)

    def of_coverage(self, encoder: Tokenizer, ids: NDArray[Any], links: TokenBatch) -> Flags:
        """Flag the source tokens that the encoder does not see, by cause."""
        starts, ends = self.source_spans.T
        uncovered, special = links.lengths == 0, starts == ends
        with_text = uncovered & (self.visible[ends] > self.visible[starts])
        deleted = np.zeros_like(with_text)
        for token in np.flatnonzero(with_text):
            deleted[token] = not encoder.normalize(self.text[starts[token] : ends[token]]).strip()
        is_unknown = ids[links.ids] == encoder.unknown_id
        unknown_links = np.diff(boundaries_of(is_unknown)[links.boundaries])
        return {
            "uncovered_special": special,
            "uncovered_space": uncovered & ~special & ~with_text,
            "uncovered_deleted": deleted,
            "uncovered_other": with_text & ~deleted,
            "unknown_only": ~uncovered & (unknown_links == links.lengths),
        }

    def of_entities(
        self,
        of_source: NDArray[np.int64],
        of_encoder: NDArray[np.int64],
        encoder_spans: NDArray[np.int64],
        sources: TokenBatch,
    ) -> Flags:
        """Flag each entity's first token. The first two arguments give each token's entity."""
        inside = np.flatnonzero(of_source >= 0)
        firsts = inside[run_starts(of_source[inside])]
        was = _labels.extents(of_source, self.source_spans, len(firsts))
        now = _labels.extents(of_encoder, encoder_spans, len(firsts))
        kept = np.flatnonzero(now[:, 0] < now[:, 1])
        before, after = self.visible[was[kept]], self.visible[now[kept]]
        widened = kept[(after[:, 0] < before[:, 0]) | (after[:, 1] > before[:, 1])]

        # For each link: the entity of its source token, and the one that its encoder token took.
        offered, taken = of_source[sources.ids], of_encoder[sources.row_numbers]
        merged = offered[(offered >= 0) & (offered != taken)]
        lost = np.setdiff1d(np.arange(len(firsts)), offered)
        flags = self.no_entities()
        for name, entities in zip(
            ENTITY_EVENTS, (np.arange(len(firsts)), widened, merged, lost), strict=True
        ):
            flags[name][firsts[entities]] = True
        return flags

    def no_entities(self) -> Flags:
        return {name: np.zeros(len(self.source_spans), bool) for name in ENTITY_EVENTS}
