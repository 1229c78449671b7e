"""Which shipped language profile fits the letters of a corpus."""

from collections import Counter

from korlab.audit._profiles import SHIPPED, load_profile
from korlab.corpora import Batch
from korlab.study import Reading
from korlab.unicode import letters_by_script

_STRAY_SHARE = 0.002  # foreign names add less, and a related language over ten times as much


def closest_language(reading: Reading) -> tuple[str, bool]:
    """Return the profile that has most of the corpus's letters, and whether it has enough.

    It does not if some domain uses letters of the same script that the profile lacks, as
    Belarusian uses ў: a tokenizer could merge those unnoticed.
    """
    domains = reading.scan(_letters, "finding the language").summaries.values()
    covered, fits = Counter[str](), dict.fromkeys(SHIPPED, True)
    for name in SHIPPED:
        profile = load_profile(name)
        for scripts in domains:
            letters = scripts.get(profile.script, Counter())
            covered[name] += sum(letters[c] * len(c.encode()) for c in profile.alphabet)
            # Hangul has no case. Its rare signs, such as ㆍ, are no other language's.
            strays = sum(letters[c] for c in letters.keys() - profile.alphabet if c.islower())
            fits[name] &= strays <= _STRAY_SHARE * letters.total()
    closest = max(SHIPPED, key=covered.__getitem__)
    return closest, fits[closest]


def _letters(batch: Batch) -> dict[str, Counter[str]]:
    return letters_by_script(" ".join(batch.texts).lower())
