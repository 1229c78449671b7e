"""One inspection against the limits."""

from collections.abc import Iterator

from korlab.errors import some
from korlab.report import Verdict
from korlab.study import MIN_TEXTS
from korlab.vocabulary.parameters import Parameters
from korlab.vocabulary.results import Inspection


def judge(found: Inspection, distinct_texts: int, limits: Parameters) -> Verdict:
    """The limits on the corpus decide nothing without enough of it."""
    failures, breaks = list(_of_entries(found, limits)), found.prefix_break_percent
    on_corpus = (limits.max_prefix_break_percent, limits.max_unused_percent) != (None, None)
    enough = distinct_texts >= MIN_TEXTS and breaks is not None
    if enough:
        failures += _of_corpus(found, limits)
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
        f"Of {found.entries:,} entries, {found.unreachable:,} are unreachable, {found.markup:,} "
        f"hold markup and {found.boilerplate:,} look like boilerplate. An emoji takes "
        f"{found.tokens_per_emoji:.1f} tokens. All are within the limits."
    )
    return Verdict(status="pass", reasons=[reason], warnings=warnings)


def _of_entries(found: Inspection, limits: Parameters) -> Iterator[str]:
    def such_as(kind: str) -> str:
        return some([repr(text) for text in found.examples[kind][:2]])

    if 100 * found.unreachable / found.entries > limits.max_unreachable_percent:
        yield (
            f"{found.unreachable:,} entries are not given by their own text, such as "
            f"{such_as('unreachable')}. Prune them."
        )
    if found.markup > limits.max_markup_tokens:
        yield (
            f"{found.markup:,} entries hold markup, such as {such_as('markup')}. Clean the "
            "training text, or train with a blocklist."
        )
    if found.boilerplate > limits.max_boilerplate_tokens:
        yield (
            f"{found.boilerplate:,} entries look like boilerplate, such as "
            f"{such_as('boilerplate')}. Train with template_tokens."
        )
    if found.tokens_per_emoji > limits.max_tokens_per_emoji:
        yield (
            f"A common emoji takes {found.tokens_per_emoji:.1f} tokens. Train with the alphabet "
            "emoji."
        )


def _of_corpus(found: Inspection, limits: Parameters) -> Iterator[str]:
    breaks, limit = found.prefix_break_percent or 0, limits.max_prefix_break_percent
    if limit is not None and breaks > limit:
        yield (
            f"{breaks:.1f}% of word ends lie inside a token, over the limit of {limit:g}%. Train "
            "with fewer multi-word tokens, or none."
        )
    unused, limit = 100 * found.unused / found.entries, limits.max_unused_percent
    if limit is not None and unused > limit:
        yield (
            f"The corpus never uses {unused:.1f}% of the entries, over the limit of {limit:g}%. "
            "Prune them, or inspect on more text."
        )
