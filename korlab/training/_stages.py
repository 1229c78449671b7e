"""The stages in which a vocabulary grows: from bytes, or from a base."""

from dataclasses import dataclass, replace
from itertools import pairwise

from korlab.errors import InputError
from korlab.tokenization import SPLITS
from korlab.training import _characters
from korlab.training._merges import Rules, learn
from korlab.training._texts import Split
from korlab.training._vocabulary import PHRASES, WORDS, Vocabulary
from korlab.training.parameters import Parameters


@dataclass(frozen=True)
class Grown:
    """A vocabulary, the size that was asked for, and the first id of each stage.

    `by_words` is as large and has no multi-word merges, if the vocabulary itself has some.
    """

    vocabulary: Vocabulary
    asked: int
    starts: dict[str, int]
    by_words: Vocabulary | None = None

    @property
    def stage_sizes(self) -> dict[str, int]:
        spans = pairwise([*self.starts.values(), self.vocabulary.size])
        return {name: end - start for name, (start, end) in zip(self.starts, spans, strict=True)}


def from_bytes(texts: Split, parameters: Parameters) -> Grown:
    """Learn whole characters, then parts of words, then merges that may cross spaces."""
    size, split = parameters.vocab_size, SPLITS.get(parameters.split)
    final = split.pattern if split else parameters.split or PHRASES
    finer = split.words if split else "" if parameters.split else WORDS
    empty = Vocabulary.of_bytes(finer or final, parameters)
    multiword = int((size - empty.size) * parameters.multiword_percent / 100) if finer else 0
    characters = _with_characters(empty, texts, size - multiword - empty.size, parameters)
    for_phrases = Rules(
        "phrases",
        parameters.blocklist,
        parameters.min_documents,
        parameters.template_length,
        by_sentence=bool(parameters.split),
    )
    for_words = Rules("words", parameters.blocklist)
    if not finer and not empty.base.encode_words(["a b"])[1][1:].any():  # the user's joins words
        for_words = replace(for_phrases, stage="words")
    words = learn(characters, texts, size - characters.size, for_words)
    starts = {"characters": empty.size, "words": characters.size}
    if not multiword and not (finer and parameters.split):
        return Grown(words, size, starts)
    first = replace(
        Vocabulary.of_bytes(final, parameters), entries=words.cut(size - multiword).entries
    )
    phrases = learn(first, texts, size - first.size if multiword else 0, for_phrases)
    return Grown(phrases, size, starts | {"multiword": first.size}, words)


def _with_characters(
    empty: Vocabulary, texts: Split, room: int, parameters: Parameters
) -> Vocabulary:
    common = _characters.common_characters(texts.training, parameters.alphabets)
    grown = empty.grown(_characters.from_bytes(common, room * 2 // 3))
    for name in parameters.alphabets:
        if grown.tokenizer().count(list(_characters.ALPHABETS[name])).max() > 1:
            raise InputError(f"vocab_size is too small for the alphabet {name}; raise it.")
    return grown


def from_base(base: Vocabulary, texts: Split, parameters: Parameters) -> Grown:
    """Continue the base's merges, after adding the characters that it spells in `<0xEA>` bytes."""
    start = base
    if base.base.byte_fallback:
        distinct = list(dict(zip(texts.contents, texts.training, strict=True)).values())
        missing = _characters.missing_from(base, distinct, parameters.min_documents)
        start = base.grown(missing[: parameters.new_tokens // 2])
    count = parameters.new_tokens - len(start.entries)
    rules = Rules(
        "extending",
        parameters.blocklist,
        parameters.min_documents,
        parameters.template_length,
        whole_characters=base.base.byte_level,
    )
    grown = learn(start, texts, count, rules)
    return Grown(grown, base.size + parameters.new_tokens, {"added": base.size})
