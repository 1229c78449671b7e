"""A first language profile, drafted from the letters of a corpus."""

from collections import Counter
from math import log2
from pathlib import Path
from unicodedata import category

DRAFT = "draft_profile.yaml"


def write_draft(scripts: dict[str, Counter[str]], folder: Path) -> None:
    """Write a profile of the script that fills most bytes, if the corpus has any letters.

    The limit is `entropy of a letter / 6 bits * (1 - share of nonspacing marks)`. Six bits is what
    the limits of the shipped profiles come to, for an alphabet and for syllables alike.
    """
    sizes = {
        script: sum(count * len(c.encode()) for c, count in counts.items() if c.isalpha())
        for script, counts in scripts.items()
    }
    if not any(sizes.values()):
        return
    script = max(sorted(sizes), key=sizes.__getitem__)
    counts = scripts[script] + scripts.get("Inherited", Counter())
    total = counts.total()
    shares = {c: counts[c] / total for c in sorted(counts)}
    bits = sum(share * log2(1 / share) for share in shares.values())
    marks = sum(share for c, share in shares.items() if category(c) == "Mn")
    rare = max(shares.values()) / 1000
    letters = " ".join(c for c, share in shares.items() if c.isalpha() and share >= rare)
    text = f"""\
# A language profile, drafted from {total:,} letters and marks of the corpus.
# Check it, save it under a name of your own, and pass that file as `language`.
script: {script}

# The letters that must get different ids. Any 1,000 times rarer than the commonest is left out.
# Remove any from foreign words, and add any that your language has and the corpus lacks.
letters: {letters}

# A tokenizer that needs more tokens per letter spells words out, and fails.
# A letter of this corpus carries {bits:.2f} bits, and a token should carry at least 6.
# {marks:.0%} of the letters are marks, which a tokenizer can strip and so look shorter.
# So the limit is {bits:.2f} / 6 * {1 - marks:.2f}. A corpus of only a few lines sets it too low.
max_tokens_per_letter: {max(bits / 6 * (1 - marks), 0.01):.2f}

# Counts cannot tell the rest. Add words that must stay apart, and sentences to see as tokens:
# pairs:
#   - [one word, another]
# probes:
#   - a typical sentence
"""
    (folder / DRAFT).write_text(text, encoding="utf-8")
