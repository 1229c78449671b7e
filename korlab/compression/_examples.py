"""The texts that a report quotes: where the candidate does worst, and what it loses."""

import os
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

from korlab.compression._counting import EXAMPLES, EXCERPT, DomainTotals
from korlab.compression.results import Examples, LostText, WorstText
from korlab.tokenization import Tokenizer


def examples(tokenizers: Sequence[Tokenizer], totals: Mapping[str, DomainTotals]) -> Examples:
    candidate, *baselines = tokenizers
    worst = {}
    for index, baseline in enumerate(baselines):
        costliest: list[Any] = sorted(
            (*item, domain) for domain, own in totals.items() for item in own.worst[index].items
        )
        worst[baseline.name] = [
            WorstText(domain=domain, text=text, tokens=tokens, baseline_tokens=tokens + saved)
            for saved, _, text, tokens, domain in costliest[:EXAMPLES]
        ]
    lost = sorted((*item, domain) for domain, own in totals.items() for item in own.lost.items)
    return Examples(
        worst=worst, lost=[_loss(candidate, text, domain) for _, text, domain in lost[:EXAMPLES]]
    )


def _loss(candidate: Tokenizer, text: str, domain: str) -> LostText:
    """Return the text and what comes back, around the place where they part."""
    decoded = candidate.decode(candidate.encode([text])[0])
    forms = (text, unicodedata.normalize("NFC", text))
    same, text = max((len(os.path.commonprefix([form, decoded])), form) for form in forms)  # noqa: RUF071
    start = max(0, same - EXCERPT // 2)
    shown = slice(start, start + EXCERPT)
    return LostText(domain=domain, text=text[shown], decoded=decoded[shown])
