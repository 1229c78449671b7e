"""What the structure study reports."""

from typing import Annotated

from pydantic import Field

from korlab.report import Kind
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


class Lengths(Part):
    """Tokens in a document, without its end token and padding."""

    min: int
    median: int
    p99: int
    max: int
    mean: float


class Decoded(Part):
    """Stretches of up to 128 ids between special tokens, from the start of sampled documents."""

    stretches: int
    """How many were decoded: 2,000 at most."""
    tokens: int
    """Their ids."""
    valid_percent: float
    """The share of those ids in stretches that give valid UTF-8, cut characters aside."""
    round_trip_percent: float
    """And in stretches whose text encodes to the same ids, a few at either end aside."""
    samples: Annotated[list[str], Kind.WORDING]
    """The text of the first few, if `include_examples` allows."""


class ShardCheck(Part):
    """All the files of `token_ids`, cut into documents. No document runs on into the next file."""

    files: int
    """Files read."""
    packed_files: int
    """Those whose documents run on from row to row. In the others, a row's end ends one too."""
    tokens: int
    """Their ids, less `ignore_id` and padding."""
    eos_id: int
    """The id that ends a document."""
    documents: int
    """Documents with at least one token."""
    distinct_documents: int
    """Different ones among them, compared by a 64-bit hash."""
    duplicate_percent: float
    """100 · (1 − distinct documents / documents)."""
    lengths: Lengths
    """Their lengths."""
    missing_ends: int
    """Unpacked rows that do not end with `eos_id`, and start tokens in excess of documents."""
    files_without_end: list[str]
    """Files in which `eos_id` never occurs."""
    files_read_too_narrow: list[str]
    """Files at whose start every second id is zero or nearly."""
    files_read_too_wide: list[str]
    """Files at whose start most ids are over a million."""
    id_bits: int
    """The narrowest type that a file stores its ids in."""
    special_tokens: dict[str, int]
    """How often each special token occurs, if it does."""
    vocab_size: int | None
    """The tokenizer's size or the parameter, whichever is smaller."""
    largest_id: int
    """The largest id that occurs."""
    ids_beyond_vocabulary: int | None
    """Tokens whose id is `vocab_size` or more."""
    decoded: Decoded | None = None
    """Null without `tokenizer`."""
    failed_files: dict[str, str] = Field(default_factory=dict)
    """Each file that fails, with its first cause."""
    noted_files: Annotated[dict[str, str], Kind.WORDING] = Field(default_factory=dict)
    """Each other file that is unlike the rest or doubtful, with the heading of its warning."""


class FileResults(Part):
    """One file of `token_ids`. Its sample is of up to 500 stretches, from anywhere in it."""

    tokens: int
    """Its ids, less `ignore_id` and padding."""
    documents: int | None = None
    """Its documents with at least one token; null without an end token to cut at."""
    round_trip_percent: Number = None
    """The share of its sample that encodes back to the same ids; null without `tokenizer`."""
    bytes_per_token: Number = None
    """The UTF-8 bytes of its decoded sample over the ids, special tokens aside."""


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
