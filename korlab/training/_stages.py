"""The stages in which a vocabulary grows: from bytes, or from a base."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from korlab.errors import InputError
from korlab.learning import (
    ALPHABETS,
    Rules,
    Split,
    Vocabulary,
    built_from_bytes,
    common_characters,
    extend_vocabulary,
    learn,
    vocabulary_of,
)
from korlab.tokenization import (
    PHRASES,
    SPLITS,
    WORDS,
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
    size, split = parameters.vocab_size, SPLITS.get(parameters.split)
    # The tokenizer splits by `final`. If that lets tokens cross spaces, words are learned first.
    if split:
        final, finer = split.pattern, split.words
    elif parameters.split:
        final, finer = parameters.split, ""
    else:
        final, finer = PHRASES, WORDS
    empty = of_bytes(finer or final, parameters)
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
    if not finer and _joins_words(empty.base):
        for_words = replace(for_phrases, stage="words")
    words = learn(characters, texts, size - characters.size, for_words)
    starts = {"characters": empty.size, "words": characters.size}
    if not multiword and not (finer and parameters.split):
        return Grown(words, size, starts)
    first = replace(of_bytes(final, parameters), entries=words.cut(size - multiword).entries)
    phrases = learn(first, texts, size - first.size if multiword else 0, for_phrases)
    return Grown(phrases, size, starts | {"multiword": first.size}, words)


def _joins_words(tokenizer: Tokenizer) -> bool:
    return len(tokenizer.backend.engine.pre_tokenizer.pre_tokenize_str("a b")) < 2


def _with_characters(
    empty: Vocabulary, texts: Split, room: int, parameters: Parameters
) -> Vocabulary:
    common = common_characters(texts.training, parameters.alphabets)
    grown = empty.grown(built_from_bytes(common, room * 2 // 3))
    for name in parameters.alphabets:
        if grown.tokenizer().count(list(ALPHABETS[name])).max() > 1:
            raise InputError(f"vocab_size is too small for the alphabet {name}; raise it.")
    return grown


def from_base(base: Vocabulary, texts: Split, parameters: Parameters) -> Grown:
    """Add the characters that the base lacks, then continue its merges."""
    rules = Rules(
        "extending", parameters.blocklist, parameters.min_documents, parameters.template_length
    )
    only = parameters.characters_only
    grown, warnings = extend_vocabulary(
        base, texts, parameters.new_tokens, rules, characters_only=only
    )
    asked = grown.size if only else base.size + parameters.new_tokens
    return Grown(grown, asked, {"added": base.size}, warnings=warnings)
