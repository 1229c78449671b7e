"""One inspection against the limits."""

from collections.abc import Iterator

from korlab.report import Verdict
from korlab.study import MIN_TEXTS
from korlab.vocabulary.parameters import Parameters
from korlab.vocabulary.results import Inspection


def judge(inspection: Inspection, distinct_texts: int, limits: Parameters) -> Verdict:
    """The limits on the corpus decide nothing without enough of it."""
    failures, breaks = list(_of_entries(inspection, limits)), inspection.prefix_break_percent
    on_corpus = (limits.max_prefix_break_percent, limits.max_unused_percent) != (None, None)
    enough = distinct_texts >= MIN_TEXTS and breaks is not None
    if enough:
        failures += _of_corpus(inspection, limits)
    warnings = []
    if breaks and breaks > 1:
        warnings.append(
            f"{breaks:.1f}% of word ends lie inside a token, so a prompt that stops there is one "
            "the model never saw. Serve it with token healing."
        )
    if failures:
        return Verdict(status="fail", reasons=failures, warnings=warnings)
    if on_corpus and not enough:
        reason = f"The limits on the corpus need {MIN_TEXTS} different texts of several words."
        return Verdict(status="undecided", reasons=[reason], warnings=warnings)
    reason = (
        f"Of {inspection.entries:,} entries, {inspection.unreachable:,} are unreachable, "
        f"{inspection.markup:,} hold markup and {inspection.boilerplate:,} look like boilerplate. "
        f"An emoji takes {inspection.tokens_per_emoji:.1f} tokens. All are within the limits."
    )
    return Verdict(status="pass", reasons=[reason], warnings=warnings)


def _of_entries(inspection: Inspection, limits: Parameters) -> Iterator[str]:
    def such_as(kind: str) -> str:
        return ", ".join(map(repr, inspection.examples[kind][:2]))

    if 100 * inspection.unreachable / inspection.entries > limits.max_unreachable_percent:
        yield (
            f"{inspection.unreachable:,} entries are not given by their own text, such as "
            f"{such_as('unreachable')}. Prune them."
        )
    if inspection.markup > limits.max_markup_tokens:
        yield (
            f"{inspection.markup:,} entries hold markup, such as {such_as('markup')}. Clean the "
            "training text, or train with a blocklist."
        )
    if inspection.boilerplate > limits.max_boilerplate_tokens:
        yield (
            f"{inspection.boilerplate:,} entries look like boilerplate, such as "
            f"{such_as('boilerplate')}. Train with template_tokens."
        )
    if inspection.tokens_per_emoji > limits.max_tokens_per_emoji:
        yield (
            f"A common emoji takes {inspection.tokens_per_emoji:.1f} tokens. Train with the "
            "alphabet emoji."
        )


def _of_corpus(inspection: Inspection, limits: Parameters) -> Iterator[str]:
    breaks, limit = inspection.prefix_break_percent or 0, limits.max_prefix_break_percent
    if limit is not None and breaks > limit:
        yield (
            f"{breaks:.1f}% of word ends lie inside a token, over the limit of {limit:g}%. Train "
            "with fewer multi-word tokens, or none."
        )
    unused, limit = 100 * inspection.unused / inspection.entries, limits.max_unused_percent
    if limit is not None and unused > limit:
        yield (
            f"The corpus never uses {unused:.1f}% of the entries, over the limit of {limit:g}%. "
            "Prune them, or inspect on more text."
        )
