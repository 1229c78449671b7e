"""From each domain's bits to its cost, and from the costs to the verdict."""

from collections.abc import Mapping, Sequence

import numpy as np

from korlab.adaptation._windows import Bits, Exam
from korlab.adaptation.results import Cost
from korlab.errors import counted, some
from korlab.report import Verdict
from korlab.statistics import bucket_sums, paired_bootstrap, ratio, reduction
from korlab.study import MIN_TEXTS
from korlab.tokenization import Tokenizer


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
    numbers = np.array([stretch.text for stretch in exam.stretches], np.uint64)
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


def judge(costs: Mapping[str, Cost], limit: float, unit: str, warnings: list[str]) -> Verdict:
    """A worse model fails, whatever it saves. A pass needs each whole interval under the limit."""
    failures, doubts = [], []
    for domain, cost in costs.items():
        high = cost.interval[1]
        if cost.newly_unreadable:
            failures.append(
                f"The new tokenizer loses {counted(cost.newly_unreadable, unit)} of {domain!r} "
                "that the base could read. Choose one that covers them."
            )
        if cost.before is not None and cost.after is None:
            failures.append(f"On {domain!r} the model gives no numbers. Lower learning_rate.")
        elif (cost.change_percent or 0) > limit:
            failures.append(
                f"On {domain!r} the model is {cost.change_percent:.1f}% worse, over the limit of "
                f"{limit:g}%: {cost.before:.3f} bits per byte became {cost.after:.3f}."
            )
        elif cost.texts < MIN_TEXTS:
            doubts.append(
                f"Only {counted(cost.texts, 'text')} of {domain!r} could be scored, and a pass "
                f"needs {MIN_TEXTS}. Add text, or raise holdout_percent."
            )
        elif high is None or high > limit:
            doubts.append(
                f"On {domain!r} the interval reaches over the limit of {limit:g}%. Score more "
                "text: raise scored_kib."
            )
    if failures:
        remedy = "More fit_tokens or steps help the new language, and more replay the old ones."
        return Verdict(status="fail", reasons=[*failures, remedy], warnings=warnings + doubts)
    if doubts:
        return Verdict(status="undecided", reasons=doubts, warnings=warnings)
    reason = (
        f"No domain is more than {limit:g}% worse. Tested: "
        f"{counted(sum(cost.texts for cost in costs.values()), 'text')} of {some(list(costs))}."
    )
    return Verdict(status="pass", reasons=[reason], warnings=warnings)
