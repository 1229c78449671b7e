"""What the serialization study reports."""

from typing import Annotated

from korlab.report import Kind
from korlab.study import Float32, Interval, Part


class Totals(Part):
    """All the requests."""

    requests: int
    """Requests or rows."""
    questions: int
    """Their questions."""
    chunks: int
    """The chunks of their documents (states)."""
    input_tokens: int
    """Each document once, plus the text of every question and option."""
    output_tokens: int
    """One per option."""
    truncated_states: int
    """Documents that have more chunks than `max_chunks`."""
    dropped_state_tokens: int
    """The tokens that those lose."""
    truncated_questions: int
    """Questions whose text, or one of whose options, was cut."""
    outside_head_tokens: int | None = None
    """Summed over questions, the document's tokens that are outside the question's excerpt."""
    shrunk_heads: int
    """Excerpts that were shortened to fit the model's positions."""


class Recall(Part):
    """For SQuAD input: whether the excerpt (the head) holds the answer's text, spaces aside."""

    questions: int
    """Questions with an answer."""
    percent: float
    """The share whose excerpt holds it."""
    interval: Interval
    """Its 95% interval, from resampling whole articles."""
    plain_head_percent: float
    """The same for an excerpt of the document's first tokens."""
    moved_by_an_option_percent: float | None = None
    """The share whose excerpt changes when their last option is removed."""


class Movement(Part):
    """The largest absolute change in any number of a last hidden state, under one layout."""

    max_change: Float32
    """In a marker, when the options are reordered."""
    removal_change: Float32
    """In a marker, when the last option is removed."""
    prefix_drift: Float32
    """In the prefix, against the model run on the prefix alone with its own positions and masks."""


class Proof(Part):
    """The test on the model."""

    questions: int
    """Questions that it was run on."""
    orders: int | None = None
    """Other orders that were tried, in all."""
    tolerance: float
    """The change from which order counts as swaying the model."""
    max_change: Float32
    """The largest change from reordering under the whole layout. It decides the verdict."""
    window: int | None
    """How far the model's local layers see, if it has any."""
    position_offset: int
    """The model's first position id."""
    layouts: dict[str, Movement]
    """The whole layout, each part removed in turn, and an ordinary prompt (`plain sequence`)."""


class Example(Part):
    position_ids: list[int]
    blocks: list[int]
    markers: list[int]
    pieces: Annotated[list[str] | None, Kind.WORDING]


class Results(Part):
    """The serialization study."""

    model: str
    """The encoder."""
    max_positions: int | None
    """The limit on positions that was applied."""
    totals: Totals
    """What was encoded, and what was cut."""
    answer_in_head: Recall | None
    """Null unless the input has answers."""
    proof: Proof | None
    """Null if the model was not run."""
    example: Example
    """The first question's `position_ids`, `blocks`, `markers` and `pieces`."""
