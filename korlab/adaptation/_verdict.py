"""From each domain's bits to its cost, and from the costs to the verdict."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from korlab.adaptation._scoring import per_byte
from korlab.adaptation._windows import Exam
from korlab.adaptation.results import Cost
from korlab.errors import counted, some
from korlab.report import Verdict
from korlab.statistics import bucket_sums, paired_bootstrap, ratio, reduction
from korlab.study import MIN_TEXTS
from korlab.tokenization import Tokenizer


def cost(
    exam: Exam,
    bits: Sequence[NDArray[np.float64]],
    texts: Sequence[str],
    available: int,
    tokenizers: Sequence[Tokenizer],
    seed: int,
) -> Cost:
    """`bits` and `tokenizers` are the base's, then the new ones. Whole texts are resampled."""
    before, after = (per_byte(exam, found) for found in bits)
    numbers = np.array([stretch.text for stretch in exam.stretches], np.uint64)
    interval = (float("nan"), float("nan"))
    if np.isfinite([before, after]).all():
        microbits = [np.round(1e6 * found).astype(np.int64) for found in reversed(bits)]
        sums = bucket_sums(numbers, microbits)
        interval = paired_bootstrap([sums], lambda totals: -reduction(totals), seed=seed)
    tokens = [int(tokenizer.count(texts).sum()) for tokenizer in tokenizers]
    return Cost(
        before=before,
        after=after,
        change_percent=100 * (ratio(after, before) - 1),
        interval=interval,
        texts=len(np.unique(numbers)),
        available_texts=available,
        scored_bytes=sum(stretch.size for stretch in exam.stretches),
        tokens_before=tokens[0],
        tokens_after=tokens[1],
        tokens_saved_percent=100 * (1 - ratio(tokens[1], tokens[0])),
        unreadable_before=exam.counts["before"],
        unreadable_after=exam.counts["after"],
        newly_unreadable=exam.counts["newly"],
    )


def judge(costs: Mapping[str, Cost], limit: float, unit: str, warnings: list[str]) -> Verdict:
    """A worse model fails, whatever it saves. A pass needs each whole interval under the limit."""
    failures, doubts = [], []
    for domain, found in costs.items():
        high = found.interval[1]
        if found.newly_unreadable:
            failures.append(
                f"The new tokenizer loses {counted(found.newly_unreadable, unit)} of {domain!r} "
                "that the base could read. Choose one that covers them."
            )
        if found.before is not None and found.after is None:
            failures.append(f"On {domain!r} the model gives no numbers. Lower learning_rate.")
        elif (found.change_percent or 0) > limit:
            failures.append(
                f"On {domain!r} the model is {found.change_percent:.1f}% worse, over the limit of "
                f"{limit:g}%: {found.before:.3f} bits per byte became {found.after:.3f}."
            )
        elif found.texts < MIN_TEXTS:
            doubts.append(
                f"Only {counted(found.texts, 'text')} of {domain!r} could be scored, and a pass "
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
        f"{counted(sum(found.texts for found in costs.values()), 'text')} of {some(list(costs))}."
    )
    return Verdict(status="pass", reasons=[reason], warnings=warnings)
