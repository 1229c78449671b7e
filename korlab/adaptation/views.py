"""Views of an adaptation report."""

from korlab.adaptation.results import Results
from korlab.display import (
    WITHHELD,
    Plot,
    Shown,
    fewer,
    interval,
    number,
    paragraphs,
    percent,
    plot,
    short,
    table,
)
from korlab.report import Report


def headline(report: Report) -> list[str]:
    """Return the answer as sentences."""
    return [
        f"On {domain}: {fewer(cost.tokens_saved_percent or 0)} tokens, and {cost.before:.3f} bits "
        f"per byte became {cost.after:.3f}."
        for domain, cost in Results.of(report).bits_per_byte.items()
        if cost.before is not None and cost.after is not None
    ]


def costs(report: Report) -> Shown:
    """Return what each domain saves in tokens, and what it pays in bits."""
    results = Results.of(report)
    rows = [
        {
            "domain": domain,
            "before": cost.before,
            "after": cost.after,
            "change": percent(cost.change_percent),
            "95% interval": interval(cost.interval),
            "tokens saved": percent(cost.tokens_saved_percent),
            "texts": cost.texts,
            "out of": cost.available_texts,
        }
        for domain, cost in results.bits_per_byte.items()
    ]
    of = "text" if results.kind == "generator" else "the masked words"
    return table(rows, f"Bits per byte of {of} under {short(results.model, 40)}. Lower is better.")


def rows(report: Report) -> Shown:
    """Return what changed in the model."""
    results = Results.of(report)
    matrix = results.rows
    facts = {
        "adapted from": short(results.model, 40),
        "tokens that keep their rows": matrix.shared,
        "new tokens": matrix.new,
        "dropped tokens": matrix.dropped,
        "new rows start as": results.init,
        "input and output share a table": matrix.tied_after,
        "parameters before": matrix.parameters_before,
        "parameters after": matrix.parameters_after,
        "saved as": matrix.dtype,
    }
    return table([facts], "The new model.", sideways=True)


def curve(report: Report) -> Plot | Shown:
    """Return each domain's distance from the base model, over the warm-up."""
    warm_up = Results.of(report).curve
    if not warm_up:
        return paragraphs("This run had no warm-up. Set steps for one.")
    label = "Bits per byte against the base model's, on the first 2 KiB of each domain."
    with plot(label, height=2.9 + 0.25 * len(warm_up.base)) as made:
        for domain, base in warm_up.base.items():
            points = [(p.step, bits) for p in warm_up.points if (bits := p.bits_per_byte[domain])]
            changes = [100 * (bits / (base or bits) - 1) for _, bits in points]
            made.axes.plot([step for step, _ in points], changes, "o-", label=short(domain))
        made.axes.axhline(0, color="black", linewidth=0.8)
        made.axes.set(xlabel="steps of warm-up", ylabel="worse than the base (%)")
        made.axes.figure.legend(loc="outside upper center")
    return made


def continuations(report: Report) -> Shown:
    """Return each prompt as both models continue it, and how fast."""
    results = Results.of(report)
    if results.kind == "encoder":
        return paragraphs("An encoder generates no text.")
    speeds = [
        {
            "prompt": key,
            "before": number(speed.before, ",.0f"),
            "after": number(speed.after, ",.0f"),
        }
        for key, speed in results.bytes_per_second.items()
    ]
    shown = table(speeds, "Bytes generated per second.")
    if results.continuations is None:
        return shown + WITHHELD
    for quoted in results.continuations.values():
        sides = [{"model": side, "goes on": getattr(quoted, side)} for side in ("before", "after")]
        shown += table(sides, f"After “{quoted.prompt}”")
    return shown
