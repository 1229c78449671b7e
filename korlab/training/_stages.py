"""The stages in which a vocabulary grows: from bytes, or from a base."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from unicodedata import category

import numpy as np
from numpy.typing import NDArray

from korlab.errors import InputError
from korlab.learning import (
    ALPHABETS,
    Entry,
    Rules,
    Split,
    Vocabulary,
    alphabets_for,
    built_from_bytes,
    character_counts,
    common_characters,
    extend_vocabulary,
    learn,
    vocabulary_of,
)
from korlab.tokenization import (
    SPLITS,
    NamedSplit,
    Tokenizer,
    byte_level_definition,
    spell,
)
from korlab.training.parameters import ROLES, Parameters


@dataclass(frozen=True)
class Grown:
    """A vocabulary, the size that was asked for, and the first id of each stage.

    `by_words` is as large and has no multi-word merges, if the vocabulary itself has some.
    """

    vocabulary: Vocabulary
    asked: int
    starts: dict[str, int]
    by_words: Vocabulary | None = None
    warnings: Sequence[str] = ()
    split: str | None = None
    alphabets: Sequence[str] = ()

    @property
    def stage_sizes(self) -> dict[str, int]:
        spans = pairwise([*self.starts.values(), self.vocabulary.size])
        return {name: end - start for name, (start, end) in zip(self.starts, spans, strict=True)}


def of_bytes(pattern: str, parameters: Parameters) -> Vocabulary:
    """Return the special tokens and the 256 bytes."""
    names = parameters.all_special_tokens
    vocab = {spell(bytes([byte])): len(names) + byte for byte in range(256)}
    specials = {name: index for index, name in enumerate(names)}
    definition = byte_level_definition(
        vocab, [], pattern=pattern, specials=specials, bos=ROLES["bos"]
    )
    config = {f"{role}_token": name for role, name in ROLES.items()}
    if parameters.chat_template:
        config["chat_template"] = parameters.template_text()
    files = {"tokenizer_config.json": json.dumps(config)}
    return vocabulary_of(Tokenizer("trained", definition, "<trained>", files=files))


def from_bytes(texts: Split, parameters: Parameters) -> Grown:
    """Learn whole characters, then parts of words, then merges that may cross spaces."""
    size, counts = parameters.vocab_size, character_counts(texts.training)
    name = parameters.split or _split_for(counts, parameters)
    split = SPLITS.get(name, NamedSplit(name, ""))
    # If the pattern lets tokens cross spaces, words are learned first, by a finer one.
    empty = of_bytes(split.words or split.pattern, parameters)
    multiword = int((size - empty.size) * parameters.multiword_percent / 100)
    room = size - multiword - empty.size
    asked = parameters.alphabets
    alphabets: Sequence[str] = alphabets_for(counts, room // 4) if asked is None else asked
    characters = empty.grown(_characters(counts, alphabets, room * 2 // 3))

    for_words = Rules("words", parameters.blocklist, parameters.min_documents)
    for_phrases = replace(for_words, template_tokens=parameters.template_length, multiword=True)
    joins_words = len(empty.base.backend.engine.pre_tokenizer.pre_tokenize_str("a b")) < 2
    words = learn(
        characters, texts, size - characters.size, for_phrases if joins_words else for_words
    )
    starts = {"characters": empty.size, "words": characters.size}
    grown = Grown(words, size, starts, split=name, alphabets=alphabets)
    if not split.words:
        return grown
    first = replace(
        of_bytes(split.pattern, parameters), entries=words.cut(size - multiword).entries
    )
    count = size - first.size if multiword else 0
    phrases = learn(first, texts, count, replace(for_phrases, stage="phrases"))
    return replace(
        grown, vocabulary=phrases, starts=starts | {"multiword": first.size}, by_words=words
    )


def _split_for(counts: NDArray[np.int64], parameters: Parameters) -> str:
    """Return a pre-tokenizer that llama.cpp and the fast engines run exactly.

    Llama 3's cuts a word at each combining mark, which would take Hindi or Thai apart.
    """
    if parameters.multiword_percent:
        return "superbpe"
    marks = sum(counts[code] for code in np.flatnonzero(counts) if category(chr(code))[0] == "M")
    return "qwen35" if marks > counts.sum() / 50 else "llama3"


def _characters(counts: NDArray[np.int64], alphabets: Sequence[str], budget: int) -> list[Entry]:
    """Return the merges of the alphabets and of as many common characters as fit."""
    letters = "".join(ALPHABETS[name] for name in alphabets)
    wanted = [*letters, *common_characters(counts)]
    fitting = {entry.token for entry in built_from_bytes(wanted, budget)}
    kept = {c for c in wanted if spell(c.encode()) in fitting}
    if not kept.issuperset(letters):
        raise InputError(
            f"vocab_size is too small for the alphabet {' and '.join(alphabets)}; raise it."
        )
    # The commonest come first, so that any first part of the vocabulary is a good one.
    return built_from_bytes(sorted(kept, key=lambda c: (-counts[ord(c)], c)), budget)


def from_base(base: Vocabulary, texts: Split, parameters: Parameters) -> Grown:
    """Add the characters that the base lacks, then continue its merges."""
    rules = Rules(
        "extending",
        parameters.blocklist,
        parameters.min_documents,
        parameters.template_length,
        multiword=parameters.multiword_percent > 0,
    )
    only, capped = parameters.characters_only, bool(parameters.first_changed("new_tokens"))
    grown, warnings = extend_vocabulary(
        base, texts, parameters.new_tokens, rules, characters_only=only, capped=capped
    )
    asked = grown.size if only else base.size + parameters.new_tokens
    return Grown(grown, asked, {"added": base.size}, warnings=warnings)
