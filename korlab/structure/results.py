"""What the structure study reports."""

from korlab.structure._measures import SequenceStructure, TokenStructure
from korlab.study import Interval, Number, Part, Warnings


class Shuffle(Part):
    """A sample of different sequences, as it is and with all its tokens shuffled."""

    sequences: int
    """Sequences, or blocks of long ones, in the sample."""
    repeat_distances: dict[str, list[float]]
    """For both orders, the share of tokens that repeat at a distance in each bin that doubles."""
    original: TokenStructure
    """The sample as it is."""
    shuffled: TokenStructure
    """After the shuffle."""


class AtSize(Part):
    tokens: int
    conditional_entropy_bits: float
    shuffled_conditional_entropy_bits: float
    cross_entropy_bits: float


class HeldOut(Part):
    """A smoothed bigram model, fitted on 70% of the sample, tuned on 10% and scored on 20%."""

    fit_tokens: int
    """Tokens that it counted."""
    test_sequences: int
    """Sequences scored."""
    test_tokens: int
    """Their tokens."""
    unigram_cross_entropy_bits: float
    """Bits per token, not knowing the token before."""
    cross_entropy_bits: float
    """Bits per token, knowing it."""
    bits_per_byte: Number = None
    """For text: all those bits over the text's bytes."""
    by_sample_size: list[AtSize]
    """The cost and the count-based entropies, fitted on all the `tokens`, on half, and so on."""
    test_bytes: int | None = None
    """For text: the bytes scored."""
    bits_per_byte_interval: Interval | None = None
    """The 95% interval of `bits_per_byte`."""
    bits_per_byte_over_first: Number = None
    """This stream's less the first stream's."""
    bits_per_byte_over_first_interval: Interval | None = None
    """The paired 95% interval of that."""


class RankFrequency(Part):
    rank: list[int]
    count: list[int]


class VocabularyUse(Part):
    """How much of the vocabulary is used, and how evenly."""

    vocab_size: int
    """The size that shares are taken of."""
    vocab_size_source: str
    """Where that comes from."""
    used_share: float
    """The share of it that occurs."""
    effective_tokens: float
    """2 to the power of the entropy."""
    renyi_order: float
    """The order of the Rényi entropy, 2.5."""
    renyi_entropy_bits: float
    """An entropy that stresses the commonest tokens."""
    renyi_efficiency: Number
    """That over the logarithm of `vocab_size`."""
    renyi_efficiency_of_used: Number
    """That over the logarithm of the tokens used."""
    rank_frequency: RankFrequency
    """The `count` of the token at each of some `rank`."""


class Stream(Part):
    """One tokenizer's ids, or the given ones. No pair or repeat crosses a sequence's boundary."""

    token_structure: TokenStructure
    """Of the whole input."""
    sequence_structure: SequenceStructure
    """Of the whole input. A run compares rows by a 128-bit hash."""
    shuffle: Shuffle
    """The first guard."""
    held_out: HeldOut | None
    """The second guard; null under 10 sequences."""
    vocabulary: VocabularyUse
    """The third guard."""
    unk_tokens: int | None = None
    """For text: the unknown tokens."""

    @property
    def collapsed(self) -> bool | None:
        """Whether 8 ids are over 90% of it. None if there is too little to tell."""
        tokens = self.token_structure
        if tokens.vocab_size < 64 or tokens.token_count < 1000:
            return None
        return tokens.top_8_mass > 0.9


class Results(Part):
    """The structure study."""

    streams: dict[str, Stream]
    """By the name of the tokenizer or of the input."""
    warnings: Warnings
    """What a reader should know."""
