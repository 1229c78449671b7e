"""What the compression study reports."""

from collections.abc import Mapping
from typing import Annotated

from pydantic import Field

from korlab.errors import some
from korlab.report import Kind, Status
from korlab.statistics import MIN_TEXTS
from korlab.study import Interval, Number, Part, Timing


def too_little_text(small_domains: Mapping[str, int]) -> list[str]:
    """Return the sentence that names the domains with too few texts, if there are any."""
    if not small_domains:
        return []
    sizes = some([f"{domain!r} has only {count}" for domain, count in small_domains.items()])
    return [
        f"Too little text: a pass, or a lead in the ranking, needs {MIN_TEXTS} different texts in "
        f"each domain, and {sizes}. Copies and the texts of one group count once. Add text, or "
        "leave such a domain out."
    ]


class Metric(Part):
    """One tokenizer on one domain."""

    texts: int
    """Texts counted."""
    characters: int
    """Their Unicode code points."""
    utf8_bytes: int
    """Their bytes in UTF-8."""
    whitespace_units: int
    """Their words: runs of non-space characters."""
    tokens: int
    """Tokens, without special tokens or padding, except those of a chat template."""
    fertility: float
    """Tokens per word, as a ratio of those totals."""
    characters_per_token: Number
    """Characters over tokens."""
    bytes_per_token: Number
    """Bytes over tokens."""
    unk_tokens: int
    """The unknown tokens among them."""
    lossless_share: float
    """The share of texts that decode back, exactly or as their NFC form."""
    timed_texts: Annotated[int, Kind.TIMING]
    """Texts in a timed pass: all of them or, with `repeats` over 1, at most 1,000."""
    elapsed_s_median: Timing
    """The seconds of the counting pass, or the median of `repeats` passes from an empty cache."""
    throughput_mib_s: Timing
    """MiB of text per second in that pass."""


class Comparison(Part):
    """The candidate against one baseline."""

    reduction_percent: dict[str, Number]
    """By domain, 100 · (1 − candidate tokens / baseline tokens)."""
    macro_reduction_percent: Number
    """The mean over domains, each weighing the same."""
    interval: Interval
    """Its 95% interval."""
    weighted_reduction_percent: Number = None
    """100 · (1 − candidate's rate / baseline's rate), with the rates of `ranking`."""
    weighted_interval: Interval | None = None
    """Its 95% interval. It must pass and, without `weights`, so must `interval`."""
    status: Status
    """The outcome against this baseline. The verdict is the worst of these."""
    lossy: bool
    """Whether the baseline loses any of the texts."""


class Rank(Part):
    """One tokenizer on the traffic."""

    name: str
    """Its name."""
    tokens_per_1000: float
    """Its rate: the weighted mean of its domains' tokens per 1,000 units."""
    interval: Interval
    """The 95% interval of that."""
    lossy: bool
    """Whether it loses any of the texts, and so looks shorter than it is."""
    vocab_size: int
    """Its vocabulary size."""
    distinct_from_next: bool | None
    """Whether the paired interval of its lead over the next excludes 0; null for the last.
    It is false for all if there are `small_domains`."""
    cost: Number
    """With `prices`: what `volume` costs."""
    units_per_window: Number
    """With `context_length`: the units of this traffic that fill a window."""
    over_context_percent: Number
    """With `context_length`: the share of the traffic's texts that have more tokens."""


class LosslessCheck(Part):
    """How far the candidate was checked for losing text."""

    texts: int
    """Texts that were encoded and decoded."""
    lost_texts: int
    """Those that did not come back."""
    probes: int
    """Test strings of everyday text: emoji, rare syllables, runs of spaces, full-width letters."""
    lost_probes: list[str]
    """Those that did not come back. With `require_lossless`, any of them fails."""
    lost_exotic_probes: int
    """Lost test strings of control characters, lone marks and the like. They only warn."""


class Morphemes(Part):
    """One analyzer on one domain's timed texts."""

    texts: int
    """Texts analyzed."""
    whitespace_units: int
    """Their words."""
    morphemes: int
    """The morphemes found."""
    fertility: float
    """Morphemes per word."""


class NfdCost(Part):
    """The first 200 characters of up to 200 texts per domain, composed and decomposed."""

    texts: int
    """Texts counted."""
    nfc_tokens: int
    """Tokens in NFC."""
    nfd_tokens: int
    """Tokens in NFD."""
    ratio: Number
    """NFD tokens over NFC tokens."""
    nfc_unk_tokens: int
    """Unknown tokens in NFC."""
    nfd_unk_tokens: int
    """Unknown tokens in NFD."""


class ParallelCost(Part):
    """The same messages in `en-interface` and `ko-interface`."""

    texts: int
    """Messages counted."""
    english_tokens: int
    """Tokens in English."""
    korean_tokens: int
    """Tokens in Korean."""
    ratio: Number
    """Korean over English."""


class WorstText(Part):
    domain: str
    text: str
    tokens: int
    baseline_tokens: int


class LostText(Part):
    domain: str
    text: str
    decoded: str


class Examples(Part):
    worst: dict[str, list[WorstText]]
    lost: list[LostText]


class Results(Part):
    """The compression study."""

    candidate: str
    """The name of the tokenizer under test."""
    sample: dict[str, str]
    """By domain, how many texts were used, of how many."""
    metrics: dict[str, dict[str, Metric]]
    """By tokenizer, then by domain."""
    comparisons: dict[str, Comparison]
    """By baseline."""
    ranking: list[Rank] = Field(default_factory=list)
    """Every tokenizer, shortest first."""
    weights: dict[str, float] = Field(default_factory=dict)
    """Each domain's share of the traffic. Without `weights`, that of its full size."""
    volume: Number = None
    """The units that `cost` is for."""
    small_domains: dict[str, int] = {}  # noqa: RUF012
    """Domains of the traffic that have under 20 different texts or groups, with their number."""
    lossless: LosslessCheck | None = None
    """What the candidate was checked on."""
    morphemes: Annotated[dict[str, dict[str, Morphemes]], Kind.OPTIONAL]
    """By analyzer, OKT or MeCab-ko, then by domain. They do not affect the verdict."""
    nfd: dict[str, NfdCost]
    """By tokenizer."""
    parallel: dict[str, ParallelCost]
    """By tokenizer."""
    unavailable: Annotated[dict[str, str], Kind.WORDING]
    """Absent domains and analyzers, with the reason."""
    skipped_files: Annotated[list[str], Kind.WORDING]
    """Files of a folder that were not read."""
    examples: Annotated[Examples | None, Kind.WORDING]
    """The `worst` texts per baseline, and texts that the candidate `lost`."""
