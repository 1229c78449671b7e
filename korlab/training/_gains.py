"""What a new vocabulary saves on the texts that were held out, and examples of its tokens."""

from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from korlab.learning import Vocabulary, longest
from korlab.progress import progress
from korlab.statistics import bucket_sums, hashes_of, paired_bootstrap, reduction
from korlab.tokenization import TokenBatch, Tokenizer
from korlab.training._stages import Grown
from korlab.training.results import Examples, Gain, HeldOut, Merge, Size, Step

_CURVE_POINTS = 5


def gains(
    texts: Sequence[str], encoded: TokenBatch, others: Iterable[Tokenizer], seed: int
) -> HeldOut:
    """Return one domain's tokens, and the reduction against each of `others`."""
    data = [text.encode() for text in texts]
    hashes, size, against = hashes_of(data), sum(map(len, data)), {}
    for other in others:
        sums = bucket_sums(hashes, [encoded.lengths, other.count(texts)])
        against[other.name] = Gain(
            tokens=sums[:, 1].sum(),
            reduction_percent=float(reduction(sums.sum(axis=0))),
            interval=paired_bootstrap([sums], reduction, seed=seed),
        )
    tokens = len(encoded.ids)
    return HeldOut(
        texts=len(texts),
        utf8_bytes=size,
        tokens=tokens,
        bytes_per_token=size / tokens,
        against=against,
    )


def unseen_share(tokenizer: Tokenizer, used: NDArray[np.int32], first: int) -> float | None:
    """Return the share of the ordinary tokens from the id `first` on that are not in `used`."""
    ordinary = np.setdiff1d(np.arange(first, tokenizer.vocab_size), list(tokenizer.special_tokens))
    return float(1 - np.isin(ordinary, used).mean()) if len(used) and len(ordinary) else None


def curve(vocabulary: Vocabulary, held: Mapping[str, Sequence[str]], width: int) -> list[Size]:
    """Measure the vocabulary with all its new entries, with half of them, a quarter, and on."""
    counts = sorted({len(vocabulary.entries) >> step for step in range(_CURVE_POINTS)})
    sizes = {domain: sum(len(text.encode()) for text in texts) for domain, texts in held.items()}
    points, count_with = [], _counter(vocabulary, held)
    with progress("measuring", len(counts), " sizes") as bar:
        for count in counts:
            smaller = vocabulary.cut(vocabulary.base.vocab_size + count)
            tokens = count_with(smaller)
            points.append(
                Size(
                    vocab_size=smaller.size,
                    new_tokens=count,
                    embedding_parameters=smaller.size * width,
                    tokens=tokens,
                    bytes_per_token={domain: sizes[domain] / tokens[domain] for domain in held},
                )
            )
            bar.update()
    return points


def _counter(
    whole: Vocabulary, held: Mapping[str, Sequence[str]]
) -> Callable[[Vocabulary], dict[str, int]]:
    """Return a function that counts each domain's tokens under a first part of `whole`.

    Later merges only join what earlier ones left, so for a plain BPE one encoding serves every
    size: a token that is cut off counts as its parts do.
    """

    def by_encoding(smaller: Vocabulary) -> dict[str, int]:
        tokenizer = smaller.tokenizer().apart()  # or the fast engine of each size would stay loaded
        return {domain: int(tokenizer.count(texts).sum()) for domain, texts in held.items()}

    plain = whole.base.kind == "BPE" and not whole.data["model"].get("ignore_merges")
    if not plain or not all(entry.merge for entry in whole.entries):
        return by_encoding
    tokenizer, ids = whole.tokenizer(), whole.ids
    uses = {d: np.bincount(tokenizer.encode(held[d]).ids, minlength=whole.size) for d in held}

    def by_parts(smaller: Vocabulary) -> dict[str, int]:
        lengths = [1] * smaller.size
        for _, merge in whole.entries[len(smaller.entries) :]:
            lengths.append(sum(lengths[ids[part]] for part in merge or ()))
        return {domain: int(counts @ lengths) for domain, counts in uses.items()}

    return by_parts


def examples(grown: Grown, tokenizer: Tokenizer, text: str) -> Examples:
    """Return the longest tokens, `text` at a few points of the training, and the first merges."""
    vocabulary = grown.vocabulary
    first, added, ids = vocabulary.base.vocab_size, len(vocabulary.entries), vocabulary.ids
    sizes = sorted({first, *(first + (added >> step) for step in (4, 2, 1, 0))})
    return Examples(
        longest=longest(vocabulary, tokenizer),
        walk=[Step(vocab_size=n, pieces=vocabulary.cut(n).tokenizer().pieces(text)) for n in sizes],
        merges=[
            Merge(
                stage=stage,
                id=ids[token],
                parts=tokenizer.spell([ids[part] for part in merge or ()]),
                token=tokenizer.spell([ids[token]])[0],
            )
            for stage, start in grown.starts.items()
            for token, merge in vocabulary.entries[start - first :][:4]
        ],
    )
