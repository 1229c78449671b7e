"""Two costs beside the gate: decomposed input, and Korean against English."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence

from korlab.compression.results import NfdCost, ParallelCost
from korlab.corpora import interface_pairs
from korlab.statistics import ratio
from korlab.tokenization import Tokenizer

_NFD_TEXTS = 200
_NFD_CHARACTERS = 200


def nfd_cost(
    tokenizers: Iterable[Tokenizer], samples: Mapping[str, Sequence[str]]
) -> dict[str, NfdCost]:
    """Count the beginnings of some texts of each domain, composed and decomposed."""
    texts = [text[:_NFD_CHARACTERS] for sample in samples.values() for text in sample[:_NFD_TEXTS]]
    forms = [[unicodedata.normalize(form, text) for text in texts] for form in ("NFC", "NFD")]
    costs = {}
    for tokenizer in tokenizers:
        composed, decomposed = (tokenizer.encode(form).ids for form in forms)
        unknown = tokenizer.special_ids.get("unk", -1)
        costs[tokenizer.name] = NfdCost(
            texts=len(texts),
            nfc_tokens=len(composed),
            nfd_tokens=len(decomposed),
            ratio=ratio(len(decomposed), len(composed)),
            nfc_unk_tokens=(composed == unknown).sum(),
            nfd_unk_tokens=(decomposed == unknown).sum(),
        )
    return costs


def parallel_cost(tokenizers: Iterable[Tokenizer]) -> dict[str, ParallelCost]:
    """Count the same interface messages in English and in Korean."""
    english, korean = zip(*interface_pairs("ko"), strict=True)
    costs = {}
    for tokenizer in tokenizers:
        in_english, in_korean = int(tokenizer.count(english).sum()), tokenizer.count(korean).sum()
        costs[tokenizer.name] = ParallelCost(
            texts=len(english),
            english_tokens=in_english,
            korean_tokens=in_korean,
            ratio=ratio(in_korean, in_english),
        )
    return costs
