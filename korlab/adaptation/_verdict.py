"""From each domain's bits and replies to its figures, and from those to the verdict."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from korlab.adaptation._replies import Writing, signs
from korlab.adaptation._trial import GIVEN
from korlab.adaptation._windows import Bits, Exam
from korlab.adaptation.results import Cost, Results, Share
from korlab.errors import counted, some
from korlab.report import Verdict
from korlab.statistics import MIN_TEXTS, bucket_sums, paired_bootstrap, ratio, reduction
from korlab.tokenization import Tokenizer

_MAX_WORSE_PERCENT = 20  # of the replies; 20 that are all as good as the base's can rule it out
_SIGNS = {
    "broken": "have broken characters",
    "loops": "loop",
    "leaves_script": "leave the prompt's script",
    "flawed": "have any of the three flaws",
    "stops": "stop by themselves",
}


def cost_of(
    exam: Exam,
    bits: Sequence[Bits],
    texts: Sequence[str],
    available: int,
    tokenizers: Sequence[Tokenizer],
    seed: int,
) -> Cost:
    """`bits` and `tokenizers` are the base's, then the new ones. Whole texts are resampled."""
    before, after = map(exam.per_byte, bits)
    numbers = np.array([stretch.text for stretch in exam.stretches])
    interval = (np.nan, np.nan)
    if np.isfinite([before, after]).all():
        microbits = [np.round(1e6 * side).astype(np.int64) for side in reversed(bits)]
        sums = bucket_sums(numbers, microbits)
        interval = paired_bootstrap([sums], lambda totals: -reduction(totals), seed=seed)
    old_tokens, new_tokens = (int(tokenizer.count(texts).sum()) for tokenizer in tokenizers)
    return Cost(
        before=before,
        after=after,
        change_percent=100 * (ratio(after, before) - 1),
        interval=interval,
        texts=len(np.unique(numbers)),
        available_texts=available,
        scored_bytes=exam.size,
        tokens_before=old_tokens,
        tokens_after=new_tokens,
        tokens_saved_percent=100 * (1 - ratio(new_tokens, old_tokens)),
        unreadable_before=exam.counts["before"],
        unreadable_after=exam.counts["after"],
        newly_unreadable=exam.counts["newly"],
    )


def shares_of(prompts: Sequence[str], old: Writing, new: Writing) -> dict[str, Share]:
    """Return how often each model shows each sign, and on how many prompts only one does."""
    before, after = (pd.DataFrame(map(signs, prompts, own.texts, own.stops)) for own in (old, new))
    change = after.astype(int) - before
    change["stops"] *= -1  # the one sign that is good
    return {
        sign: Share(
            before_percent=100 * before[sign].mean(),
            after_percent=100 * after[sign].mean(),
            worse=(change[sign] > 0).sum(),
            better=(change[sign] < 0).sum(),
        )
        for sign in change.columns
    }


def _is_clear(share: Share) -> bool:
    """McNemar's test: chance gives a lead of 2.5 standard deviations under once in 100 times."""
    return share.worse - share.better > 2.5 * (share.worse + share.better) ** 0.5


def _worse_at_most(share: Share, prompts: int) -> float:
    """Return the upper end of the 95% interval of (worse − better) / prompts, in percent.

    This is Bonett and Price's interval for paired shares, which adds one pair of each kind.

    >>> none = Share(before_percent=0, after_percent=0, worse=0, better=0)
    >>> round(_worse_at_most(none, 20)), round(_worse_at_most(none, 5))
    (13, 40)
    """
    worse, better = (share.worse + 1) / (prompts + 2), (share.better + 1) / (prompts + 2)
    error = ((worse + better - (worse - better) ** 2) / (prompts + 2)) ** 0.5
    return 100 * (worse - better + 1.96 * error)


def judge(results: Results, limit: float, warnings: list[str]) -> Verdict:
    """A worse model fails, whatever it saves. A pass needs each whole interval under the limit."""
    failures, doubts = [], []
    for domain, replies in results.replies.items():
        if changes := [
            f"{share.after_percent:.0f}% {_SIGNS[sign]} (the base: {share.before_percent:.0f}%)"
            for sign, share in replies.shares.items()
            if _is_clear(share)
        ]:
            failures.append(
                f"Writes worse on {domain!r}: of {replies.prompts:,} replies, {', '.join(changes)}."
            )
            continue
        shares = replies.shares.values()
        reach = max(_worse_at_most(share, replies.prompts) for share in shares)
        # A user's own prompts come on top of the domains', so being few is nothing against them.
        matters = domain != GIVEN or any(share.worse > share.better for share in shares)
        if reach > _MAX_WORSE_PERCENT and matters:
            doubts.append(
                f"Too few replies on {domain!r} to tell: with {counted(replies.prompts, 'prompt')}"
                f", up to {min(reach, 100):.0f}% of the replies may have got worse, and a pass "
                f"needs under {_MAX_WORSE_PERCENT}%. Raise replies, or add text or prompts."
            )
    unit = "text" if results.kind == "generator" else "word"
    for domain, cost in results.bits_per_byte.items():
        high = cost.interval[1]
        if cost.newly_unreadable:
            failures.insert(
                0,
                f"Loses text: the new tokenizer loses {counted(cost.newly_unreadable, unit)} of "
                f"{domain!r} that the base could read. Choose one that covers them.",
            )
        if cost.before is not None and cost.after is None:
            failures.append(f"No numbers on {domain!r}: the model gives NaN. Lower learning_rate.")
        elif (cost.change_percent or 0) > limit:
            failures.append(
                f"Predicts {domain!r} worse: {cost.change_percent:.1f}% more bits on "
                f"{cost.scored_bytes:,} bytes, and the limit is {limit:g}%."
            )
        elif cost.texts < MIN_TEXTS:
            doubts.append(
                f"Too little of {domain!r}: {cost.scored_bytes:,} bytes in {cost.texts:,} of the "
                f"{MIN_TEXTS} texts that a pass needs. Add text, or raise holdout_percent."
            )
        elif high is None or high > limit:
            doubts.append(
                f"Unsure on {domain!r}: on {cost.scored_bytes:,} bytes, the interval reaches over "
                f"the limit of {limit:g}%. Raise scored_kib."
            )
    if failures:
        remedy = "Next: more fit_tokens or steps help the new language, and replay the old ones."
        return Verdict(status="fail", reasons=[*failures, remedy], warnings=warnings + doubts)
    if doubts:
        return Verdict(status="undecided", reasons=doubts, warnings=warnings)
    sizes = [f"{cost.scored_bytes:,} bytes of {d}" for d, cost in results.bits_per_byte.items()]
    reasons = [f"No domain needs over {limit:g}% more bits. Scored: {some(sizes)}."]
    if prompts := sum(replies.prompts for replies in results.replies.values()):
        reasons.append(
            f"Its replies to {counted(prompts, 'prompt')} rule out that over "
            f"{_MAX_WORSE_PERCENT}% got worse in any domain."
        )
    elif results.kind == "generator":
        reasons.append("Not tested: what it writes. Set replies for that.")
    reasons.append("Next: test the model in the output folder on your own task.")
    return Verdict(status="pass", reasons=reasons, warnings=warnings)
