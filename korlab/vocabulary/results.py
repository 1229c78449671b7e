"""What the vocabulary study reports."""

from typing import Annotated

from pydantic import Field

from korlab.report import Kind, Verdict
from korlab.study import Number, Part


class InDomain(Part):
    """One tokenizer on one domain."""

    word_ends: int
    """Places where a word is followed by white space."""
    prefix_break_percent: Number
    """The share of word ends that lie inside a token."""
    hangul_cuts: int
    """Token boundaries between two Hangul syllables, plus syllables that are split into bytes."""
    morpheme_boundary_percent: Number
    """The share of those splits at which MeCab-ko also ends a morpheme."""


class Coverage(Part):
    """One set of letters or syllables."""

    total: int
    """How many the set has."""
    with_token: int
    """Those that are a reachable token by themselves, without a space before them."""


class Inspection(Part):
    """One tokenizer. Counts are of tokens in its vocabulary, without the special tokens."""

    vocab_size: int
    """The largest id + 1."""
    entries: int
    """Tokens that are not special."""
    by_script: dict[str, int]
    """Tokens by the script of their letters: also `mixed`, `no letters` and `partial`."""
    letters: dict[str, Coverage] = Field(default_factory=dict)
    """The Russian alphabet, the 2,350 Hangul syllables of KS X 1001, all 11,172, and for each
    Unicode script the letters and marks that the corpus holds, in NFC."""
    partial_character: int
    """Tokens that start or end in the middle of a character's UTF-8 bytes."""
    multiword: int
    """Tokens with a space between two non-spaces. Training's stage `multiword` adds more tokens
    than this, since it also goes on to learn single words."""
    unreachable: int
    """Tokens of whole characters whose own text encodes to other tokens."""
    letters_and_punctuation: int
    """Tokens in which a letter touches a punctuation mark."""
    markup: int
    """Tokens with wiki markup, a formula's placeholder, an HTML entity or emptied brackets."""
    boilerplate: int
    """Tokens of three or more words and 28 or more columns; Hangul and Han take two each."""
    unused: int
    """Tokens that the corpus never uses."""
    rare: int
    """Tokens that the corpus uses in only one or two texts."""
    tokens_per_emoji: float
    """The mean over 30 common emoji. One that is lost counts as its bytes."""
    prefix_break_percent: Number
    """The share of word ends where the tokens so far are not a prefix of the whole text's."""
    character_break_percent: Number = None
    """Of all places between two characters, those inside a token. A prompt that stops anywhere,
    as in autocompletion, breaks this often."""
    morpheme_boundary_percent: Number
    """Of all splits inside Korean words, those on a morpheme boundary."""
    domains: dict[str, InDomain]
    """The breaks at word ends and the morpheme boundaries, by domain."""
    cuts: Annotated[dict[str, list[str]], Kind.WORDING]
    """The tokens of some numbers, of indentation, of line breaks and of emoji."""
    examples: Annotated[dict[str, list[str]], Kind.WORDING]
    """Some tokens of each kind, spread over the ids. Those of your own tokenizer, and
    those that are `rare` in your own corpus, need `include_examples`."""
    verdict: Verdict
    """This tokenizer against the limits."""


class Results(Part):
    """The vocabulary study."""

    tokenizer: str
    """The name of the tokenizer under test."""
    tokenizers: dict[str, Inspection]
    """That tokenizer and the alternatives, by name."""
