"""The audit, step by step."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from korlab.audit._identifiers import Identifiers, describe
from korlab.audit._profiles import load_profile
from korlab.audit._repair import Repair
from korlab.audit._summary import Auditor, Summary
from korlab.audit._terms import read_terms
from korlab.audit._verdict import Evidence, Judge
from korlab.audit.parameters import Parameters
from korlab.audit.results import Audited, InDomain, Results
from korlab.report import Verdict
from korlab.statistics import percentile, ratio
from korlab.study import Findings, Reading, Scan, merge_all, study
from korlab.tokenization import load_tokenizers


@study("audit", Parameters)
def run(parameters: Parameters, folder: Path | None) -> Findings:
    """Audit a tokenizer on a corpus and on each of its domains, and say go or no-go.

    Takes the fields of `Parameters` by keyword, and returns a `korlab.Report`. With
    `output_dir`, it also writes `lost_characters.jsonl`.
    """
    profile, reading = load_profile(parameters.language), Reading(parameters, views=True)
    if limit := parameters.max_tokens_per_letter:
        profile = profile.model_copy(update={"max_tokens_per_letter": limit})
    terms = read_terms(parameters.terms, parameters.encoding)
    samples = (
        read_terms(parameters.samples, parameters.encoding) or profile.probes or [profile.letters]
    )
    # The default alternative may be the very tokenizer on trial.
    others = [spec for spec in parameters.alternatives if spec != parameters.tokenizer]
    tokenizers = reading.prepare(load_tokenizers([parameters.tokenizer, *others]).values())
    auditor = Auditor(tokenizers, profile)

    scan = reading.scan(auditor, "auditing")
    by_domain, summary = scan.summaries, scan.total()
    domains = {t.name: _domains(by_domain, t.name, parameters.max_length) for t in tokenizers}
    telling = [d for d in by_domain if _evidence(by_domain[d], scan, [d]).enough]
    losses = [domain.seen[tokenizers[0].name].loss for domain in by_domain.values()]
    lasting_percent = max(100 * loss.lasting / (loss.letters or 1) for loss in losses)
    evidence = replace(_evidence(summary, scan, by_domain), telling=tuple(telling))

    repair = _repair(auditor, summary, terms, lasting_percent <= parameters.max_lost_percent)
    judge, audited = Judge(profile, parameters, evidence, tokenizers[0], repair), {}
    for tokenizer in tokenizers:
        found = _finish(auditor, tokenizer.name, summary, terms, samples, parameters)
        found.domains = domains[tokenizer.name]
        found.verdict = judge.verdict(tokenizer, found)
        audited[tokenizer.name] = found
    own, lengths = audited[tokenizers[0].name], summary.lengths
    results = Results(
        tokenizer=tokenizers[0].name,
        texts=lengths.total(),
        script=profile.script,
        tested_pairs=[(hazard.text, hazard.other) for hazard in profile.dangers],
        script_letters=summary.script_letters,
        script_percent=evidence.script_percent,
        max_tokens_per_letter=profile.max_tokens_per_letter,
        recommended_max_length=own.recommended_max_length,
        char_len={
            "mean": sum(length * count for length, count in lengths.items()) / lengths.total(),
            **{f"p{q}": percentile(lengths, q / 100) for q in (50, 95, 99)},
            "max": max(lengths),
        },
        mixed_script=summary.mixed.finish(profile, tokenizers, parameters.include_examples),
        tokenizers=audited,
    )
    if folder:
        culprits = summary.seen[tokenizers[0].name].loss.culprits()
        lines = "".join(f"{culprit.model_dump_json()}\n" for culprit in culprits)
        (folder / "lost_characters.jsonl").write_text(lines, encoding="utf-8")
    verdict = own.verdict.model_copy(deep=True)
    verdict.warnings += scan.warnings(tokenizers)
    return Findings(scan.inputs(tokenizers), results, verdict)


def _evidence(summary: Summary, scan: Scan[Summary], domains: Iterable[str]) -> Evidence:
    distinct = {key for domain in domains for key in scan.used[domain].sketch.hashes}
    share = 100 * summary.script_bytes / (summary.letter_bytes or 1)
    return Evidence(summary.lengths.total(), len(distinct), share)


def _repair(auditor: Auditor, summary: Summary, terms: Sequence[str], mends_corpus: bool) -> Repair:
    """Foresee what adding characters would do for the tokenizer on trial, which is the first."""
    name, sight = next(iter(auditor.sights.items()))
    seen, in_terms = summary.seen[name], sight.look(terms, sight.tokenizer.encode(terms)).loss()
    unknown = seen.loss.unknown_characters
    # A mended word is at worst a token for each letter and one for its start.
    tokens = seen.word_tokens + 2 * (summary.script_letters - seen.word_letters)
    return Repair(
        characters=len(set(sight.tokenizer.normalize("".join(unknown)))),
        mends_corpus=mends_corpus,
        mends_names=not (seen.identifiers.lasting or in_terms.lasting),
        terms_need_more=not in_terms.unknown_characters <= unknown,
        may_spell_out=tokens > auditor.profile.max_tokens_per_letter * summary.script_letters,
    )


def _domains(by_domain: Mapping[str, Summary], name: str, max_length: int) -> dict[str, InDomain]:
    return {
        domain: InDomain(
            texts=summary.lengths.total(),
            lost_percent=seen.loss.percent,
            tokens_per_letter=ratio(seen.word_tokens, seen.word_letters),
            truncated_percent=seen.views["orig"].percent_above(max_length),
        )
        for domain, summary in by_domain.items()
        if (seen := summary.seen[name])
    }


def _finish(
    auditor: Auditor,
    name: str,
    summary: Summary,
    terms: Sequence[str],
    samples: Sequence[str],
    parameters: Parameters,
) -> Audited:
    """Return one tokenizer's figures on the pooled corpus, as yet unjudged."""
    seen, sight, examples = summary.seen[name], auditor.sights[name], parameters.include_examples
    views = {view: lengths.finish(parameters.margin) for view, lengths in seen.views.items()}
    identifiers = merge_all([seen.identifiers, Identifiers.of(sight, Counter(terms))])
    probes, model_limit = describe(sight, samples), sight.tokenizer.max_length
    for probe in probes:
        probe.length += int(sight.tokenizer.count([""], add_special_tokens=True)[0])
    return Audited(
        views=views,
        length_histogram={v: dict(sorted(n.histogram.items())) for v, n in seen.views.items()},
        recommended_max_length=max(view.p99_plus_margin for view in views.values()),
        truncated_percent=seen.views["orig"].percent_above(parameters.max_length),
        over_model_limit_percent=model_limit and seen.views["orig"].percent_above(model_limit),
        tokens_per_letter=ratio(seen.word_tokens, seen.word_letters),
        loss=seen.loss.finish(),
        damaged_words=len(seen.lost_words.occurrences),
        lost_words=seen.lost_words.finish() if examples else None,
        identifiers=identifiers.finish(sight, terms, examples),
        collisions=auditor.foldings[name].finish(summary.letters, seen.merging, examples),
        samples=probes,
        worst=describe(sight, (text for _, text in seen.worst.items)) if examples else None,
        verdict=Verdict(status="undecided"),
    )
