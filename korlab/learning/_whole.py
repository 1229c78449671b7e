"""Extending a byte-level base by whole characters.

Left alone, BPE joins stray bytes, such as the last two of a Hangul syllable, and that token then
fires inside Khmer or Han text. So only learned tokens that are whole text are kept, and each is
built anew: first every character from its lead byte on, then the characters from the left.
"""

from collections.abc import Iterable, Iterator

from korlab.learning._vocabulary import Entry, Vocabulary
from korlab.tokenization import Tokenizer, is_whole, merged, ranks_of


def rebuilt(learned: Iterable[Entry], vocabulary: Vocabulary, base: Tokenizer) -> Iterator[Entry]:
    """Yield the merges that make each learned token that is whole text."""
    known, ranks = set(vocabulary.ids), ranks_of(vocabulary.merges)
    for token, _ in learned:
        if token in known or not is_whole(base.bytes_of(token)):
            continue
        steps: dict[str, tuple[str, str]] = {}
        pieces = merged(token, ranks)
        while len(pieces) > 1:
            inside = [at for at, p in enumerate(pieces) if base.bytes_of(p)[0] & 0xC0 == 0x80]
            at = inside[0] if inside else 1
            left, right = pieces[at - 1 : at + 1]
            if left + right in known or left + right in steps:
                break  # the base has that token, and reaches it in another way or not at all
            steps[left + right] = (left, right)
            ranks[left, right] = len(ranks)
            pieces = merged(token, ranks)
        else:
            known.update(steps)
            yield from map(Entry, steps, steps.values())
            continue
        for pair in steps.values():
            del ranks[pair]
