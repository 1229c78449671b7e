"""What the audit reports."""

from typing import Annotated

from pydantic import Field

from korlab.report import Kind, Verdict
from korlab.study import Number, Part


class View(Part):
    """Lengths in one form of the texts, with special tokens."""

    tokens_per_utt_mean: float
    """Mean tokens per text."""
    tokens_per_char: Number
    """Tokens over characters."""
    unk_count: int
    """Unknown tokens."""
    unk_rate: Number
    """Their share of all tokens."""
    seq_len_p50: int
    """The median length. A percentile is `sorted(values)[int(n * q)]`."""
    seq_len_p90: int
    """The 90th percentile."""
    seq_len_p95: int
    """The 95th percentile."""
    seq_len_p99: int
    """The 99th percentile."""
    seq_len_max: int
    """The longest."""
    above_96: int
    """Texts of over 96 tokens."""
    above_128: int
    """Texts of over 128 tokens."""
    p99_plus_margin: int
    """The 99th percentile plus `margin`."""


class Culprit(Part):
    character: str
    name: str
    cause: str
    count: int


class LostLetters(Part):
    """The letters and digits that the model cannot see."""

    letters: int
    """Letters and digits in the corpus. The marks that spell the script's words are letters."""
    lost_letters: int
    """Those hidden or dropped."""
    lost_percent: Number
    """Their share."""
    hidden_in_unknown: int
    """Those inside an unknown token."""
    dropped: int
    """Those that the normalizer or the vocabulary drops, or strips of a mark that spells."""
    hidden_without_unknown_character: int
    """Those hidden in a word of known characters, as in one that is too long for WordPiece."""
    distinct_characters: int
    """Different characters responsible."""
    characters: list[Culprit]
    """The 50 most often responsible, each with its `name`, `cause` and `count`. A file has all."""


class LostWord(Part):
    word: str
    count: int
    lost_letters: int


class Cut(Part):
    text: str
    tokens: list[str]
    length: int
    unknowns: int
    lost_letters: int


Cuts = Annotated[list[Cut] | None, Kind.WORDING]


class Names(Part):
    """The `terms`, and runs of three or more of `A-Za-z0-9_./-` that are not a lowercase word."""

    occurrences: int
    """How often they occur."""
    damaged_occurrences: int
    """How many of those lose a letter or digit."""
    lost_percent: Number
    """The share of their letters and digits that is lost."""
    most_pieces: Cuts
    """The 30 that are split into most tokens."""
    damaged: Cuts
    """Up to 200 that lose something."""
    terms: int
    """Terms tested."""
    damaged_term_count: int
    """Those that lose a letter or digit."""
    damaged_terms: Cuts
    """Each of them."""


class Collisions(Part):
    """What differs in the text and not in the ids."""

    letters: list[list[str]]
    """Groups of letters that get the same ids."""
    case_folding: bool
    """Whether capital and small letters do."""
    word_groups: int
    """Groups of the corpus's words in the script that do, by a merged letter or a dropped mark."""
    words_sampled: bool
    """Whether those come from a sample, as they do past 200,000 candidate words."""
    words: Annotated[list[list[str]] | None, Kind.WORDING]
    """The first 50 groups."""


class InDomain(Part):
    """The figures that have a limit in each domain, as well as in the whole corpus."""

    texts: int
    """Its texts."""
    lost_percent: Number
    """Letters and digits lost."""
    tokens_per_letter: Number
    """As for the whole corpus."""
    truncated_percent: float
    """Texts over `max_length`."""


class Audited(Part):
    """One tokenizer. Domains are pooled, except under `domains`."""

    views: dict[str, View]
    """By form: `orig`; `nofinal`, less trailing punctuation; `strip`, less all outside a word."""
    length_histogram: dict[str, dict[int, int]]
    """By form, the number of texts of each length."""
    recommended_max_length: int
    """The largest `p99_plus_margin` of the three forms."""
    truncated_percent: float
    """Texts over `max_length`."""
    over_model_limit_percent: Number = None
    """Texts longer than the model itself takes; null if its folder gives no limit."""
    tokens_per_letter: Number
    """Over the script's words, each encoded after a space. Words with an unknown are left out."""
    loss: LostLetters
    """What is lost in the corpus."""
    damaged_words: int | None = None
    """Different words that lose a letter or digit."""
    lost_words: Annotated[list[LostWord] | None, Kind.WORDING] = None
    """The 50 that lose most in all, each with its `count` and `lost_letters`."""
    domains: dict[str, InDomain] = Field(default_factory=dict)
    """By domain."""
    identifiers: Names
    """What happens to names."""
    collisions: Collisions
    """What merges."""
    samples: list[Cut]
    """The test strings, each with its `tokens`, `length`, `unknowns` and `lost_letters`."""
    worst: Cuts
    """The five texts that lose most letters, or else are split most finely."""
    verdict: Verdict
    """This tokenizer's own verdict."""


class MixedWord(Part):
    word: str
    count: int
    kind: str
    corrected: str | None
    tokens: dict[str, int]
    corrected_tokens: dict[str, int] | None


class MixedScript(Part):
    """Words in which Latin letters touch those of the audited script."""

    word_count: int
    """How often they occur."""
    unique_words: int
    """Different ones."""
    rows: int
    """Texts that hold one."""
    typo_count: int
    """Occurrences that are look-alike typos."""
    compound_count: int
    """The rest: names with a native ending, and the like."""
    typo_extra_tokens: dict[str, int]
    """By tokenizer, what the typos cost beyond their correct spelling."""
    words: Annotated[list[MixedWord] | None, Kind.WORDING]
    """The 30 commonest of each kind."""


class Results(Part):
    """The audit."""

    tokenizer: str
    """The name of the tokenizer that the verdict is about."""
    texts: int
    """Texts audited."""
    language: Annotated[str | None, Kind.WORDING] = None
    """The profile's name or file. Null if it was given as a mapping, or does not fit the corpus."""
    script: str
    """The language's script."""
    tested_pairs: Annotated[list[tuple[str, str]], Kind.WORDING] = Field(default_factory=list)
    """The two texts of each pair and hazard in the language's profile."""
    script_letters: int
    """Letters of that script in the corpus."""
    script_percent: Number = None
    """Their share of all letters, counted in UTF-8 bytes so that a syllable outweighs a letter."""
    max_tokens_per_letter: float
    """The limit that was applied."""
    recommended_max_length: int
    """That of the first tokenizer."""
    char_len: dict[str, int | float]
    """Characters per text: `mean`, `p50`, `p95`, `p99` and `max`."""
    mixed_script: MixedScript
    """Words that mix scripts."""
    tokenizers: dict[str, Audited]
    """By name."""
