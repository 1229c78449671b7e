"""Adding tokens to a base tokenizer: first the characters that it lacks, then joined tokens."""

import json
from dataclasses import replace
from pathlib import Path

from korlab.errors import counted
from korlab.learning._characters import lost_to_unknown, spelled_in_bytes
from korlab.learning._coding import Rules
from korlab.learning._merges import learn
from korlab.learning._texts import Split
from korlab.learning._vocabulary import Entry, Vocabulary
from korlab.tokenization import Tokenizer, portable_files, training_record

_LONGEST = 30


def extend_vocabulary(
    base: Vocabulary,
    texts: Split,
    count: int,
    rules: Rules,
    *,
    characters_only: bool,
    capped: bool,
) -> tuple[Vocabulary, list[str]]:
    """Add up to `count` entries. Every lost character comes first, a held-out text's too.

    Unless the count is `capped`, it grows to hold all of those. Return the grown vocabulary, and
    what a report should say about it.
    """
    characters: list[Entry] = []
    warnings = []
    if base.base.byte_fallback:
        distinct = list(dict(zip(texts.contents, texts.training, strict=True)).values())
        common = spelled_in_bytes(base, distinct, rules.min_documents)
        characters = common[: count if characters_only else count // 2]
    elif "unk" in base.base.special_ids and not base.base.byte_level:
        lost = lost_to_unknown(base, [*texts.training, *texts.held_out])
        for number, forms in enumerate(lost):  # a character gets all its forms, or none
            if capped and len(characters) + len(forms) > count:
                warnings.append(
                    f"The new tokenizer still loses {counted(len(lost) - number, 'character')} of "
                    f"the corpus. Raise new_tokens to {sum(map(len, lost)):,} or more."
                )
                break
            characters += forms
    grown = base.grown(characters)
    if not characters_only:
        rules = replace(rules, whole_characters=base.base.byte_level)
        grown = learn(grown, texts, count - len(characters), rules)
    return grown, warnings


def longest(vocabulary: Vocabulary, made: Tokenizer) -> list[str]:
    """Return the new tokens with the most characters, which are the likeliest to be private."""
    texts = (made.bytes_of(token).decode(errors="replace") for token, _ in vocabulary.entries)
    return sorted(texts, key=lambda text: (-len(text), text))[:_LONGEST]


def write_longest(tokens: list[str], folder: Path) -> None:
    """List them for review in a run's folder, outside the tokenizer's, which gets published."""
    listing = json.dumps(tokens, ensure_ascii=False, indent=0)
    (folder / "longest_tokens.json").write_text(f"{listing}\n", encoding="utf-8")


def files_beside(
    vocabulary: Vocabulary, made: Tokenizer, texts: Split, base: Tokenizer | None
) -> dict[str, str]:
    """Return the files that go beside the `tokenizer.json` of `made`."""
    files = portable_files(base) if base else dict(made.files)
    files |= training_record(made, texts.hashes, base)
    if base:
        pairs = zip(vocabulary.entries, vocabulary.base_pieces(), strict=True)
        rows = (
            {"id": index, "token": entry.token, "text": made.spell([index])[0], "base_ids": pieces}
            for index, (entry, pieces) in enumerate(pairs, base.vocab_size)
        )
        files["new_tokens.jsonl"] = "".join(json.dumps(r, ensure_ascii=False) + "\n" for r in rows)
    return files
