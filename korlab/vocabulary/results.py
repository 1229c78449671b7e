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
    """Those that lie inside a token."""
    hangul_cuts: int
    """Places where it cuts between two Hangul syllables, and syllables that it cuts up."""
    morpheme_boundary_percent: Number
    """Those at which MeCab-ko also ends a morpheme."""


class Coverage(Part):
    """One set of letters or syllables."""

    total: int
    """Its size."""
    with_token: int
    """Those that are a reachable token by themselves, without a space before them."""


class Inspection(Part):
    """One tokenizer. Counts are of its entries, special tokens aside."""

    vocab_size: int
    """The largest id + 1."""
    entries: int
    """Tokens that are not special."""
    by_script: dict[str, int]
    """By the script of their letters: also `mixed`, `no letters` and `partial`."""
    letters: dict[str, Coverage] = Field(default_factory=dict)
    """The Russian alphabet, the 2,350 Hangul syllables of KS X 1001, all 11,172, and for each
    Unicode script the letters and marks that the corpus holds, in NFC."""
    partial_character: int
    """Those that are not whole UTF-8."""
    multiword: int
    """Those with a space between two non-spaces. Training's stage `multiword` adds more tokens
    than this, since it also goes on to learn single words."""
    unreachable: int
    """Whole ones that their own text does not give."""
    letters_and_punctuation: int
    """Those in which a letter touches a punctuation mark."""
    markup: int
    """Those with wiki markup, a formula's placeholder, an HTML entity or emptied brackets."""
    boilerplate: int
    """Those of three or more words and 28 or more columns; Hangul and Han take two each."""
    unused: int
    """Those that the corpus never uses."""
    rare: int
    """Those that it uses in only one or two texts."""
    tokens_per_emoji: float
    """The mean over 30 common emoji. One that is lost counts as its bytes."""
    prefix_break_percent: Number
    """Of all word ends, those where the tokens so far are no prefix of the whole text's."""
    character_break_percent: Number = None
    """Of all places between two characters, those inside a token. A prompt that is cut anywhere,
    as in autocompletion, breaks this often."""
    morpheme_boundary_percent: Number
    """Of all cuts inside Korean words, those on a morpheme boundary."""
    domains: dict[str, InDomain]
    """The breaks at word ends and the morpheme boundaries, by domain."""
    cuts: Annotated[dict[str, list[str]], Kind.WORDING]
    """The tokens of some numbers, of indentation, of line breaks and of emoji."""
    examples: Annotated[dict[str, list[str]], Kind.WORDING]
    """Some entries of each kind, spread over the ids. They come from the vocabulary alone."""
    verdict: Verdict
    """This tokenizer against the limits."""


class Results(Part):
    """The vocabulary study."""

    tokenizer: str
    """The name of the tokenizer on trial."""
    tokenizers: dict[str, Inspection]
    """It and the alternatives, by name."""
