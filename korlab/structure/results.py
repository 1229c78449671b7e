"""What the structure study reports."""

from dataclasses import dataclass

from pydantic import Field, with_config

from korlab.shards import FileResults, ShardCheck
from korlab.study import Interval, Number, Part, Warnings


@with_config(use_attribute_docstrings=True)
@dataclass(frozen=True)
class TokenStructure:
    """What `token_structure` returns. With no pair of tokens, the pair and repeat fields are 0."""

    token_count: int
    """Tokens in all."""
    vocab_size: int
    """As given, or the largest id + 1."""
    unique_tokens: int
    """Different ids."""
    unique_token_ratio: float
    """Those over the tokens."""
    unigram_entropy_bits: float
    """The entropy of the token frequencies."""
    top_8_mass: float
    """The share of the 8 commonest ids."""
    repeat_within_4: float
    """Of the tokens that are not first in their sequence, the share whose id is in the last 4."""
    repeat_within_8: float
    """The same for 8."""
    repeat_within_16: float
    """The same for 16."""
    mean_repeat_distance: float
    """The mean distance to an id's last occurrence; 0 if nothing repeats."""
    median_repeat_distance: float
    """The median; of an even count, the mean of the middle two."""
    conditional_entropy_bits: float
    """From pair counts, the entropy of a token given the one before."""
    mean_next_token_peak_prob: float
    """From pair counts, the probability of the likeliest next token."""


@with_config(use_attribute_docstrings=True)
@dataclass(frozen=True)
class SequenceStructure:
    """What `sequence_structure` returns. `seq_len` is None for rows of different lengths."""

    num_sequences: int
    """Sequences in all."""
    seq_len: int | None
    """Their length, if all have the same."""
    unique_sequences: int
    """Different sequences."""
    sequence_uniqueness_ratio: float
    """Different sequences as a share of all."""
    top_sequence_mass: float
    """The share of the one with most copies."""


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
    shared_tokens: int = 0
    """For ids: tokens that it did not count, since they lie in a long run that is held out too."""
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
    """Of the whole input. A run compares rows by a 64-bit hash."""
    shuffle: Shuffle
    """A sample before and after shuffling."""
    held_out: HeldOut | None
    """The cost of held-out sequences; null under 10 sequences."""
    vocabulary: VocabularyUse
    """How much of the vocabulary is used."""
    unk_tokens: int | None = None
    """For text: the unknown tokens."""
    lossy: bool | None = None
    """For text: whether some of the sample does not decode back."""

    @property
    def collapsed(self) -> bool | None:
        """Whether 8 ids are over 90% of it. None if there is too little to tell."""
        tokens = self.token_structure
        if tokens.vocab_size < 64 or tokens.token_count < 1000:
            return None
        return tokens.top_8_mass > 0.9

    def describe_collapse(self, name: str) -> str:
        """Return what to say of a stream that has collapsed."""
        return (
            f"{name} has collapsed: 8 ids make up {self.token_structure.top_8_mass:.0%} of its "
            "tokens. Check the tokenizer or quantizer before you train on it."
        )


class Results(Part):
    """The structure study."""

    streams: dict[str, Stream]
    """By the name of the tokenizer or of the input."""
    shard: ShardCheck | None = None
    """With `tokenizer` or `eos_id`: what the verdict goes by."""
    files: dict[str, FileResults] = Field(default_factory=dict)
    """For `token_ids`: by each file's path from the folder that holds them all."""
    warnings: Warnings
    """What a reader should know."""
