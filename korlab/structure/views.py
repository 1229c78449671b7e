"""Views of a structure report."""

from collections import Counter
from hashlib import sha256
from typing import Any

from korlab.display import (
    Plot,
    Shown,
    interval,
    logarithmic,
    number,
    paragraphs,
    percent,
    plot,
    short,
    table,
)
from korlab.report import Report
from korlab.structure.results import Results, Stream

_TOO_FEW = "Too few sequences to hold any out."
_SHOWN_FILES = 40
_SHOWN_INPUTS = 8
_SHOWN_SPECIALS = 10


def _each(report: Report) -> list[tuple[str, Stream]]:
    return [(short(name), stream) for name, stream in Results.of(report).streams.items()]


def headline(report: Report) -> list[str]:
    """Return the answer as sentences."""
    results, sentences = Results.of(report), []
    for name, stream in results.streams.items():
        collapse = {True: "yes", False: "no", None: "too little to tell"}[stream.collapsed]
        distinct = percent(100 * stream.sequence_structure.sequence_uniqueness_ratio)
        sentence = (
            f"{name}: {stream.token_structure.token_count:,} tokens. Collapsed: {collapse}; the 8 "
            f"commonest ids are {percent(100 * stream.token_structure.top_8_mass)} of them."
        )
        if not results.shard and stream.sequence_structure.num_sequences > 1:
            sentence += f" Distinct sequences: {distinct}."
        if held := stream.held_out:
            per_byte = f" ({held.bits_per_byte:.3f} bits per byte)" if held.bits_per_byte else ""
            sentence += (
                f" An unseen token costs {held.cross_entropy_bits:.2f} bits given the one "
                f"before{per_byte}, and {held.unigram_cross_entropy_bits:.2f} bits without it."
            )
        sentences.append(sentence)
    return sentences


def shard(report: Report) -> Shown:
    """Return the documents of the checked shards, and some of them decoded."""
    check = Results.of(report).shard
    if not check:
        return paragraphs("No shard was checked. Give token_ids with tokenizer or eos_id for that.")
    decoded, lengths = check.decoded, check.lengths
    facts = {
        "shards": "all",
        "documents": check.documents,
        "copies of another": percent(check.duplicate_percent),
        "without an end token": check.missing_ends,
        "files": check.files,
        "files with no end token": len(check.files_without_end),
        "files read as packed": check.packed_files,
        "median length": lengths.median,
        "shortest": lengths.min,
        "longest": lengths.max,
        "largest id": check.largest_id,
        "ids beyond the vocabulary": check.vocab_size and check.ids_beyond_vocabulary,
        "sample that is valid text": decoded and percent(decoded.valid_percent),
        "sample that encodes back": decoded and percent(decoded.round_trip_percent),
    }
    known = {name: value for name, value in facts.items() if value is not None}
    commonest = Counter(check.special_tokens).most_common(_SHOWN_SPECIALS)
    specials = [{"token": name, "count": count} for name, count in commonest]
    more = len(check.special_tokens) - len(specials)
    label = f"Special tokens; {more:,} rarer ones occur too." if more else "Special tokens."
    split = f"Documents, split at the id {check.eos_id}. Lengths are in tokens."
    shown = table([known], split, sideways=True)
    shown += table(specials, label, empty="No special token occurs.")
    if decoded and decoded.samples:
        samples = [{"decoded": text} for text in decoded.samples]
        shown += table(samples, "Some of the sample, decoded. It should read like your text.")
    return shown


def files(report: Report) -> Shown:
    """Return the figures of each file. Of a large set, show those that deserve a look."""
    results = Results.of(report)
    if not results.shard or not results.files:
        return paragraphs("No file was judged.")
    judged = {name: f"warning: {cause}" for name, cause in results.shard.noted_files.items()}
    judged |= {name: f"fail: {cause}" for name, cause in results.shard.failed_files.items()}
    failed, label = results.shard.failed_files, "Each file. The last two figures are of a sample."

    def urgency(name: str) -> tuple[bool, bool, float]:
        round_trip = results.files[name].round_trip_percent
        return name not in failed, name not in judged, 100 if round_trip is None else round_trip

    names = sorted(results.files, key=lambda name: urgency(name)[:2])
    if len(names) > _SHOWN_FILES:
        label = (
            f"{_SHOWN_FILES} of {len(names):,} files: those that fail or have a warning, then "
            "those that encode back least. report.json has them all."
        )
        names = sorted(names, key=urgency)[:_SHOWN_FILES]
    rows = []
    for name in names:
        file = results.files[name]
        round_trip = file.round_trip_percent
        rows.append(
            {
                "file": name,
                "result": judged.get(name, "ok" if file.documents else "empty"),
                "tokens": file.tokens,
                "documents": file.documents,
                "encodes back": None if round_trip is None else percent(round_trip),
                "bytes per token": number(file.bytes_per_token, ".2f"),
            }
        )
    return table(rows, label)


def condensed(report: Report) -> Report:
    """Return the report with a set of many files as one input, whose hash is that of theirs."""
    corpora = report.inputs.corpora
    if len(corpora) <= _SHOWN_INPUTS or not report.results.get("files"):
        return report
    rows = sum(item.texts for item in corpora)
    whole = corpora[0].model_copy(
        update={
            "name": f"{len(corpora):,} files",
            "sha256": sha256("".join(item.sha256 for item in corpora).encode()).hexdigest(),
            "layout": "; ".join(sorted({item.layout or "" for item in corpora})),
            **dict.fromkeys(("texts", "used_texts", "records"), rows),
        }
    )
    inputs = report.inputs.model_copy(update={"corpora": [whole]})
    return report.model_copy(update={"inputs": inputs})


def tokens(report: Report) -> Shown:
    """Return the counts of tokens and of sequences."""
    of_tokens = [
        {
            "stream": name,
            "tokens": stream.token_structure.token_count,
            "entropy": stream.token_structure.unigram_entropy_bits,
            "given the last": stream.token_structure.conditional_entropy_bits,
            "distinct": stream.token_structure.unique_tokens,
            "top 8 share": stream.token_structure.top_8_mass,
            "repeat within 16": stream.token_structure.repeat_within_16,
        }
        for name, stream in _each(report)
    ]
    of_sequences = [
        {
            "stream": name,
            "sequences": stream.sequence_structure.num_sequences,
            "distinct": stream.sequence_structure.unique_sequences,
            "top share": stream.sequence_structure.top_sequence_mass,
        }
        for name, stream in _each(report)
    ]
    return table(of_tokens, "Tokens, from the whole input. Entropies are in bits.") + table(
        of_sequences, "Sequences. The top share belongs to the one with most copies."
    )


def shuffle(report: Report) -> Shown:
    """Return the sample's statistics before and after a shuffle."""
    rows = [
        {
            "stream": name,
            "order": order,
            "conditional entropy": measured.conditional_entropy_bits,
            "likeliest next token": measured.mean_next_token_peak_prob,
            "repeat within 16": measured.repeat_within_16,
        }
        for name, stream in _each(report)
        for order, measured in (
            ("original", stream.shuffle.original),
            ("shuffled", stream.shuffle.shuffled),
        )
    ]
    return table(rows, "A seeded sample, as it is and with all its tokens shuffled.")


def held_out(report: Report) -> Shown:
    """Return what unseen sequences cost."""
    scored = [(name, stream.held_out) for name, stream in _each(report) if stream.held_out]
    rows: list[dict[str, Any]] = []
    for name, held in scored:
        row: dict[str, Any] = {"stream": name}
        if held.bits_per_byte_interval and held.bits_per_byte_over_first_interval:
            extra = interval(held.bits_per_byte_over_first_interval, "+.3f")
            row["bits per byte"] = number(held.bits_per_byte, ".3f")
            row["95% interval"] = interval(held.bits_per_byte_interval, ".3f")
            row["over the first, paired"] = extra if rows else None
        row["bits per token, bigram"] = held.cross_entropy_bits
        rows.append(row | {"unigram": held.unigram_cross_entropy_bits})
    costs = [(held.bits_per_byte, name) for name, held in scored if held.bits_per_byte]
    best = f"{min(costs)[1]} costs the fewest bits per byte." if len(costs) > 1 else ""
    label = "The cost of held-out sequences under smoothed models; lower is more predictable."
    return table(rows, label, empty=_TOO_FEW) + paragraphs(best)


def vocabulary(report: Report) -> Shown:
    """Return how much of each vocabulary is used, and how evenly."""
    rows = [
        {
            "stream": name,
            "collapsed": stream.collapsed,
            "size": stream.vocabulary.vocab_size,
            "share used": stream.vocabulary.used_share,
            "Rényi efficiency of the size": stream.vocabulary.renyi_efficiency,
            "of the tokens used": stream.vocabulary.renyi_efficiency_of_used,
        }
        for name, stream in _each(report)
    ]
    sources = sorted({stream.vocabulary.vocab_size_source for _, stream in _each(report)})
    return table(rows, f"Vocabulary use. The size is from {', '.join(sources)}.")


def _label_axes(made: Plot, scaled: str, **settings: Any) -> None:
    """Make the `scaled` axes logarithmic, and name the axes and the streams."""
    logarithmic(made.axes, scaled)
    made.axes.set(**settings)
    made.axes.figure.legend(loc="outside upper center", ncols=3)


def rank_plot(report: Report) -> Plot:
    """Return frequency against rank."""
    label = "How often each token occurs, against its rank; both scales are logarithmic."
    with plot(label) as made:
        for name, stream in _each(report):
            curve = stream.vocabulary.rank_frequency
            made.axes.plot(curve.rank, curve.count, label=name)
        _label_axes(made, "xy", xlabel="rank", ylabel="occurrences")
    return made


def repeat_plot(report: Report) -> Plot:
    """Return repeat distances against the shuffle."""
    label = "Tokens by the distance to their last occurrence in the sequence. Dotted: shuffled."
    with plot(label) as made:
        for index, (name, stream) in enumerate(_each(report)):
            for order, style in (("original", "-o"), ("shuffled", ":")):
                shares = stream.shuffle.repeat_distances[order]
                made.axes.plot(
                    [2**k for k in range(len(shares))],
                    [100 * share for share in shares],
                    style,
                    color=f"C{index}",
                    markersize=3,
                    label=name if order == "original" else None,
                )
        _label_axes(made, "x", xlabel="distance (bins that double)", ylabel="tokens (%)")
    return made


def size_plot(report: Report) -> Plot | Shown:
    """Return the two estimates of entropy against the tokens that they saw."""
    if not any(stream.held_out for _, stream in _each(report)):
        return paragraphs(_TOO_FEW)
    label = (
        "Bits per token against sample size. Solid: held-out cost. "
        "Dashed: conditional entropy from counts. Dotted: the same, shuffled."
    )
    with plot(label, height=3.6) as made:
        for index, (name, stream) in enumerate(_each(report)):
            points = stream.held_out.by_sample_size if stream.held_out else []
            sizes, colour = [point.tokens for point in points], f"C{index}"
            costs = [point.cross_entropy_bits for point in points]
            made.axes.plot(sizes, costs, "-o", color=colour, markersize=3, label=name)
            made.axes.plot(sizes, [p.conditional_entropy_bits for p in points], "--", color=colour)
            shuffled = [point.shuffled_conditional_entropy_bits for point in points]
            made.axes.plot(sizes, shuffled, ":", color=colour)
        _label_axes(made, "x", xlabel="tokens counted", ylabel="bits per token", ylim=(0, None))
    return made
