"""The vocabulary study, step by step."""

from collections import Counter
from collections.abc import Mapping
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from korlab.report import Verdict
from korlab.statistics import ratio
from korlab.study import Findings, Reading, merge_all, study
from korlab.tokenization import Tokenizer, tokenizer_files
from korlab.vocabulary._entries import KINDS, entries
from korlab.vocabulary._letters import coverage
from korlab.vocabulary._usage import Usage, measure
from korlab.vocabulary._verdict import judge
from korlab.vocabulary.parameters import Parameters
from korlab.vocabulary.results import InDomain, Inspection, Results

_EMOJI = "😂❤🤣👍😭🙏😘🥰😍😊🎉😁💕🥺😅🔥🙄😆🤗😉🎂🤔👏🙂😳😎👌💜😔💪"
_PROBES = {
    "numbers": "In 2024: 1234567, or 3.14159",
    "indentation": "if name:\n    for x in y:\n        pass\n\tend",
    "line breaks": "a\n\nb\r\nc\n\n\n\nd",
    "emoji": "😂 👍🙏 ❤️",
}
_EXAMPLES = 6


@study("vocabulary", Parameters)
def run(parameters: Parameters, folder: Path | None) -> Findings:
    """Inspect the tokens of `tokenizer` and of `alternatives`, and how a corpus uses them.

    Takes the fields of `Parameters` by keyword, and returns a `korlab.Report`. With
    `output_dir`, it also writes every token to `vocabulary.parquet`.
    """
    reading = Reading(parameters)
    others = [spec for spec in parameters.alternatives if spec != parameters.tokenizer]
    tokenizers = reading.prepare([parameters.tokenizer, *others])
    scan = reading.scan(partial(measure, tokenizers), "encoding")
    distinct = sum(census.distinct for census in scan.used.values())
    inspections, frames = {}, {}
    for tokenizer in tokenizers:
        name = tokenizer.name
        usages = {domain: summary[name] for domain, summary in scan.summaries.items()}
        inspections[name], frames[name] = _inspect(tokenizer, usages)
        _withhold_tokens(inspections[name], tokenizer, parameters)
        inspections[name].verdict = judge(inspections[name], distinct, parameters)
    if folder:
        table = pd.concat(frames, names=["tokenizer"]).reset_index("tokenizer")
        table.to_parquet(folder / "vocabulary.parquet", index=False)
    name = tokenizers[0].name
    verdict = inspections[name].verdict.model_copy(deep=True)
    own = [f"With {tokenizers[0].describe().label}, {note}" for note in verdict.warnings]
    verdict.warnings = own + scan.warnings(tokenizers)
    return Findings(
        scan.inputs(tokenizers), Results(tokenizer=name, tokenizers=inspections), verdict
    )


def _inspect(tokenizer: Tokenizer, usages: Mapping[str, Usage]) -> tuple[Inspection, pd.DataFrame]:
    frame, total = entries(tokenizer), merge_all(usages.values())
    frame["uses"], frame["texts"] = total.uses[frame["id"]], total.texts[frame["id"]]
    kinds = {kind: frame[kind] for kind in KINDS}
    kinds |= {"unused": frame["texts"] == 0, "rare": frame["texts"].between(1, 2)}
    overall = _in_domain(total)
    inspection = Inspection(
        vocab_size=tokenizer.vocab_size,
        entries=len(frame),
        by_script=dict(Counter(frame["script"]).most_common()),
        letters=coverage(frame, total.scripts),
        **{kind: chosen.sum() for kind, chosen in kinds.items()},
        tokens_per_emoji=_tokens_per_emoji(tokenizer),
        prefix_break_percent=overall.prefix_break_percent,
        character_break_percent=100 * ratio(total.character_breaks, total.character_ends),
        morpheme_boundary_percent=overall.morpheme_boundary_percent,
        domains={domain: _in_domain(usage) for domain, usage in usages.items()},
        cuts={name: tokenizer.pieces(text) for name, text in _PROBES.items()},
        examples={kind: _spread(frame["text"][chosen].tolist()) for kind, chosen in kinds.items()},
        verdict=Verdict(status="undecided"),
    )
    return inspection, frame


def _withhold_tokens(inspection: Inspection, tokenizer: Tokenizer, parameters: Parameters) -> None:
    """Drop the examples that are a user's words.

    Those are the tokens of a user's own tokenizer, and the ones that a user's corpus rarely uses.
    """
    is_own = tokenizer.source.startswith("<") or any(tokenizer_files(tokenizer))
    if is_own and not parameters.include_examples:
        inspection.examples = {}
    elif not parameters.quotes:
        del inspection.examples["rare"]


def _in_domain(usage: Usage) -> InDomain:
    return InDomain(
        word_ends=usage.word_ends,
        prefix_break_percent=100 * ratio(usage.breaks, usage.word_ends),
        hangul_cuts=usage.hangul_cuts,
        morpheme_boundary_percent=100 * ratio(usage.on_morphemes, usage.hangul_cuts),
    )


def _tokens_per_emoji(tokenizer: Tokenizer) -> float:
    """SentencePiece's lone mark for a word's start is not the emoji's cost."""
    emoji = list(_EMOJI)
    encoded = tokenizer.encode(emoji)
    lengths = [sum(tokenizer.token_bytes(i) != b" " for i in ids) for ids in encoded.tolist()]
    kept = [e in text for e, text in zip(emoji, tokenizer.decode_batch(encoded), strict=True)]
    return float(np.where(kept, lengths, [len(e.encode()) for e in emoji]).mean())


def _spread(texts: list[str]) -> list[str]:
    return texts[:: max(1, len(texts) // _EXAMPLES)][:_EXAMPLES]
