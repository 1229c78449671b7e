"""Two costs beside the gate: decomposed input, and Korean against English."""

from collections.abc import Iterable, Sequence
from unicodedata import normalize

from korlab.compression.results import NfdCost, ParallelCost
from korlab.statistics import ratio
from korlab.tokenization import Tokenizer

_NFD_TEXTS = 200
_NFD_CHARACTERS = 200


def nfd_cost(tokenizer: Tokenizer, samples: Iterable[Sequence[str]]) -> NfdCost:
    """Count the beginnings of some texts of each domain, composed and decomposed."""
    texts = [text[:_NFD_CHARACTERS] for sample in samples for text in sample[:_NFD_TEXTS]]
    composed, decomposed = (
        tokenizer.encode(normalize(form, text) for text in texts).ids for form in ("NFC", "NFD")
    )
    return NfdCost(
        texts=len(texts),
        nfc_tokens=len(composed),
        nfd_tokens=len(decomposed),
        ratio=ratio(len(decomposed), len(composed)),
        nfc_unk_tokens=(composed == tokenizer.unknown_id).sum(),
        nfd_unk_tokens=(decomposed == tokenizer.unknown_id).sum(),
    )


def parallel_cost(tokenizer: Tokenizer, pairs: Iterable[tuple[str, str]]) -> ParallelCost:
    """Count the same interface messages in English and in Korean."""
    english, korean = map(tokenizer.count, zip(*pairs, strict=True))
    return ParallelCost(
        texts=len(english),
        english_tokens=english.sum(),
        korean_tokens=korean.sum(),
        ratio=ratio(korean.sum(), english.sum()),
    )
