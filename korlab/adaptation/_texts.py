"""The texts of a run: those that the model learns from, and those that it is scored on."""

from dataclasses import dataclass

from korlab.adaptation.parameters import Parameters
from korlab.errors import InputError
from korlab.study import (
    LAYOUT,
    EvaluationText,
    HeldOut,
    Split,
    hold_out,
    is_given,
    merge_all,
    over_budget,
    reading_beside,
    split_corpus,
)


@dataclass(frozen=True)
class Material(HeldOut):
    """A held-out corpus, with all that is learned from it, and the text that is replayed."""

    corpus: Split
    replay: Split


def read_material(parameters: Parameters) -> Material:
    """No text that is scored is learned from, nor a copy of one."""
    percent, kib = parameters.holdout_percent, parameters.scored_kib
    texts = hold_out(parameters, percent, parameters.evaluate, kib=kib, distinct=True)
    replay = Split()
    if is_given(parameters.replay):
        scan = split_corpus(
            reading_beside(parameters.replay, parameters, LAYOUT),
            EvaluationText(texts.scored.values()),
            holdout_percent=0,
            weights={},
            seed=parameters.seed,
        )
        replay = scan.total()
        if not replay.training:
            raise InputError("Every text of replay is also scored. Give other text in replay.")
        for item in scan.inputs().corpora:
            item.name += " (replay)"
            texts.inputs.append(item)
        texts.warnings.extend([*scan.warnings(), *over_budget([replay])])
    return Material(**vars(texts), corpus=merge_all(texts.splits.values()), replay=replay)
