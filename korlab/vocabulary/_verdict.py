"""One inspection against the limits."""

from collections.abc import Iterator

from korlab.report import Verdict
from korlab.statistics import MIN_TEXTS
from korlab.vocabulary.parameters import Parameters
from korlab.vocabulary.results import Inspection

_PASSED = (
    "Every limit is met. The rules find only some kinds of junk, so read the tokens in "
    "vocabulary.parquet before you pretrain."
)
_TOO_LITTLE = (
    f"Too little text: the limits on prompt breaks and unused tokens need {MIN_TEXTS} different "
    "texts of several words. Add text."
)


def judge(inspection: Inspection, distinct_texts: int, limits: Parameters) -> Verdict:
    """The limits on the corpus decide nothing without enough of it."""
    failures, breaks = list(_of_entries(inspection, limits)), inspection.prefix_break_percent
    limit = limits.max_prefix_break_percent
    enough = distinct_texts >= MIN_TEXTS and breaks is not None
    if enough:
        failures += _of_corpus(inspection, limits)
    if failures:
        verdict = Verdict(status="fail", reasons=failures)
    elif enough or (limit is None and limits.max_unused_percent is None):
        verdict = Verdict(status="pass", reasons=[_PASSED])
    else:
        verdict = Verdict(status="undecided", reasons=[_TOO_LITTLE])
    if breaks and breaks > 1 and (limit is None or breaks <= limit):  # over it, a reason says so
        verdict.warnings.append(
            f"{breaks:.1f}% of word ends lie inside a token, so a prompt that stops there has "
            "tokens that the model did not see in training. Serve the model with token healing, "
            "which takes the prompt's last token back and lets the model complete it."
        )
    return verdict


def _of_entries(inspection: Inspection, limits: Parameters) -> Iterator[str]:
    """Each reason opens with its cause, which tables show alone."""

    def such_as(kind: str) -> str:
        shown = ", ".join(map(repr, inspection.examples.get(kind, [])[:2]))
        return shown and f", such as {shown}"

    if 100 * inspection.unreachable / inspection.entries > limits.max_unreachable_percent:
        yield (
            f"Unreachable tokens: over {limits.max_unreachable_percent:g}% of the tokens encode to "
            f"other tokens when given as text{such_as('unreachable')}, so a model may "
            "never be trained on them. Prune them."
        )
    if inspection.markup > limits.max_markup_tokens:
        yield (
            f"Markup: more than {limits.max_markup_tokens:,} tokens hold leftovers of wiki or web "
            f"pages{such_as('markup')}. Clean the training text, or train with a "
            "blocklist."
        )
    if inspection.boilerplate > limits.max_boilerplate_tokens:
        yield (
            f"Boilerplate: more than {limits.max_boilerplate_tokens:,} tokens are long stock "
            f"phrases{such_as('boilerplate')}. Train with template_tokens."
        )
    if inspection.tokens_per_emoji > limits.max_tokens_per_emoji:
        yield (
            f"Costly emoji: a common emoji takes over {limits.max_tokens_per_emoji:g} tokens. "
            "Train with emoji among the alphabets."
        )


def _of_corpus(inspection: Inspection, limits: Parameters) -> Iterator[str]:
    breaks, limit = inspection.prefix_break_percent or 0, limits.max_prefix_break_percent
    if limit is not None and breaks > limit:
        yield (
            f"Prompt breaks: {breaks:.1f}% of word ends lie inside a token, over the limit of "
            f"{limit:g}%. Train with a lower multiword_percent."
        )
    unused, limit = 100 * inspection.unused / inspection.entries, limits.max_unused_percent
    if limit is not None and unused > limit:
        yield (
            f"Unused tokens: the corpus never uses {unused:.1f}% of the tokens, over the limit of "
            f"{limit:g}%. Prune them, or inspect on more text."
        )
