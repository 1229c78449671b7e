"""The audit, step by step."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from korlab.audit._draft import DRAFT, write_draft
from korlab.audit._identifiers import Identifiers
from korlab.audit._language import closest_language
from korlab.audit._look import Sight
from korlab.audit._profiles import load_profile
from korlab.audit._repair import Repair
from korlab.audit._summary import Auditor, Summary
from korlab.audit._terms import looks_like_a_list, read_terms
from korlab.audit._verdict import Evidence, Judge
from korlab.audit.parameters import Parameters
from korlab.audit.results import Audited, InDomain, Results
from korlab.report import Verdict
from korlab.statistics import percentile, ratio
from korlab.study import Findings, Reading, merge_all, study


@study("audit", Parameters)
def run(parameters: Parameters, folder: Path | None) -> Findings:
    """Audit a tokenizer on a corpus and on each of its domains, and say go or no-go.

    Takes the fields of `Parameters` by keyword, and returns a `korlab.Report`. With
    `output_dir`, it also writes `lost_characters.jsonl` and `draft_profile.yaml`.
    """
    reading, language, fits = Reading(parameters, views=True), parameters.language, True
    if language == "auto":
        language, fits = closest_language(reading)
    profile = load_profile(language)
    if limit := parameters.max_tokens_per_letter:
        profile = profile.model_copy(update={"max_tokens_per_letter": limit})
    terms = read_terms(parameters.terms, parameters.encoding)
    samples = (
        read_terms(parameters.samples, parameters.encoding) or profile.probes or [profile.letters]
    )
    # The default alternative may be the very tokenizer on trial.
    others = [spec for spec in parameters.alternatives if spec != parameters.tokenizer]
    tokenizers = reading.prepare([parameters.tokenizer, *others])
    auditor = Auditor(tokenizers, profile)

    scan = reading.scan(auditor, "auditing")
    by_domain, summary = scan.summaries, scan.total()
    evidence = Evidence(summary, scan, by_domain)
    telling = [name for name in by_domain if Evidence(by_domain[name], scan, [name]).enough]
    judge, on_trial = Judge(profile, parameters, evidence, telling, fits), tokenizers[0].name
    repair = Repair(auditor.sights[on_trial], summary, by_domain.values(), terms, parameters)

    audited = {}
    for name, sight in auditor.sights.items():
        own = audited[name] = _figures(sight, summary, terms, samples, parameters)
        own.domains = {d: _gated(part, name, parameters) for d, part in by_domain.items()}
        if not parameters.quotes:  # before the verdict, which quotes what is left
            _withhold_text(own)
        own.verdict = judge.verdict(sight, own, repair if name == on_trial else None)

    results = Results(
        tokenizer=on_trial,
        texts=evidence.texts,
        language=language if isinstance(language, str) and fits and evidence.in_script else None,
        script=profile.script,
        tested_pairs=[(hazard.text, hazard.other) for hazard in profile.dangers],
        script_letters=summary.script_letters,
        script_percent=evidence.script_percent,
        max_tokens_per_letter=profile.max_tokens_per_letter,
        recommended_max_length=audited[on_trial].recommended_max_length,
        char_len={
            "mean": summary.seen[on_trial].views["orig"].characters / evidence.texts,
            **{f"p{q}": percentile(summary.lengths, q / 100) for q in (50, 95, 99)},
            "max": max(summary.lengths),
        },
        mixed_script=summary.mixed.finish(profile, tokenizers, parameters.quotes),
        tokenizers=audited,
    )
    if folder:
        culprits = summary.seen[on_trial].loss.culprits()
        lines = "".join(f"{culprit.model_dump_json()}\n" for culprit in culprits)
        (folder / "lost_characters.jsonl").write_text(lines, encoding="utf-8")
        if Path(str(parameters.language)).name != DRAFT:  # a draft in use is the user's own
            write_draft(summary.scripts, folder)
    verdict = audited[on_trial].verdict.model_copy(deep=True)
    verdict.warnings += scan.warnings(tokenizers)
    if looks_like_a_list(parameters.terms, terms):
        verdict.warnings.append(
            "terms was tested as one term, though it holds a comma, semicolon or line break. "
            "For several, write [a, b] or give a file."
        )
    return Findings(scan.inputs(tokenizers), results, verdict)


def _figures(
    sight: Sight,
    summary: Summary,
    terms: Sequence[str],
    samples: Sequence[str],
    parameters: Parameters,
) -> Audited:
    """Return one tokenizer's figures on the pooled corpus, as yet unjudged."""
    name, model_limit = sight.tokenizer.name, sight.tokenizer.max_length
    seen = summary.seen[name]
    views = {form: totals.finish(parameters.margin) for form, totals in seen.views.items()}
    pooled = _gated(summary, name, parameters)
    identifiers = merge_all([seen.identifiers, Identifiers.of(sight, Counter(terms))])
    probes = sight.describe(samples)
    for probe in probes:
        probe.length += sight.specials
    return Audited(
        views=views,
        length_histogram={v: dict(sorted(n.histogram.items())) for v, n in seen.views.items()},
        recommended_max_length=max(view.p99_plus_margin for view in views.values()),
        truncated_percent=pooled.truncated_percent,
        over_model_limit_percent=model_limit and seen.views["orig"].percent_above(model_limit),
        tokens_per_letter=pooled.tokens_per_letter,
        loss=seen.loss.finish(),
        damaged_words=len(seen.lost_words.occurrences),
        lost_words=seen.lost_words.finish(),
        identifiers=identifiers.finish(sight, terms),
        collisions=sight.folding.finish(summary.letter_bytes, seen.merging),
        samples=probes,
        worst=sight.describe_worst(seen.worst),
        verdict=Verdict(status="undecided"),
    )


def _withhold_text(audited: Audited) -> None:
    """Empty every field that quotes the corpus or the terms."""
    names = audited.identifiers
    names.most_pieces = names.damaged = names.damaged_terms = None
    audited.lost_words = audited.worst = audited.collisions.words = None


def _gated(summary: Summary, name: str, parameters: Parameters) -> InDomain:
    """Return the figures of one tokenizer that have a limit, for a domain or for all."""
    seen = summary.seen[name]
    return InDomain(
        texts=summary.lengths.total(),
        lost_percent=seen.loss.percent,
        tokens_per_letter=ratio(seen.word_tokens, seen.word_letters),
        truncated_percent=seen.views["orig"].percent_above(parameters.max_length),
    )
