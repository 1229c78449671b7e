"""The adaptation study, step by step. One model is in memory at a time."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from korlab.adaptation import _checkpoints, _fitting, _scoring, _verdict
from korlab.adaptation._model import Model
from korlab.adaptation._scoring import AFTER, BEFORE, Generated
from korlab.adaptation._sequences import Sequences
from korlab.adaptation._swap import Swap, save_tokenizer, swap_for
from korlab.adaptation._texts import Material, read_material
from korlab.adaptation._warm_up import warm_up
from korlab.adaptation._windows import Bits, MaskedWords, NextToken
from korlab.adaptation.parameters import Parameters
from korlab.adaptation.results import Continuation, Curve, Results, Rows, Speed
from korlab.errors import InputError, counted
from korlab.report import Inputs
from korlab.study import Findings

_CURVE_BYTES = 2048
_PROMPT = re.compile(r".{1,30}(?<=\S)(?=\s)|.{1,30}")  # up to a word's end, if there is one


def adapt(parameters: Parameters, folder: Path) -> Findings:
    material = read_material(parameters)
    model = Model(parameters.model)
    swap = swap_for(model, material, parameters)
    init = _method(model, swap, parameters)
    warnings = [*material.warnings, *swap.warnings, *save_tokenizer(swap.new, model, folder)]
    inputs = Inputs(tokenizers=[swap.new.describe(), swap.old.describe()], corpora=material.read)
    trial = _Trial(model, swap, material, parameters)
    name, tied, size = model.name, model.tied, model.net.num_parameters()

    state = _checkpoints.fingerprint(model, inputs, parameters)
    with _checkpoints.kept_until_done(parameters.checkpoint_dir, state) as kept:
        before, said = trial.take(model, BEFORE)
        model.retokenize(swap.old, swap.new, swap.matching, random=init == "random")
        curve = _learn(model, swap, material, trial, init, parameters, kept)
        model.save(folder / "model")
        del model
        model = Model(str(folder / "model"))  # what is measured is what a user will load
        after, says = trial.take(model, AFTER)

    if curve:
        curve.base = {d: exam.per_byte(before[d]) for d, exam in trial.short.items()}
    costs = {
        domain: _verdict.cost_of(
            trial.exams[domain],
            (before[domain], after[domain]),
            texts,
            material.available[domain],
            trial.pair,
            parameters.seed,
        )
        for domain, texts in material.scored.items()
    }
    shared = swap.matching.sources[swap.matching.sources >= 0]
    quoted = {
        key: Continuation(prompt=prompt, before=said[key].text, after=says[key].text)
        for key, prompt in trial.prompts.items()
    }
    results = Results(
        model=name,
        kind="generator" if model.generates else "encoder",
        init=init,
        rows=Rows(
            shared=len(shared),
            new=len(swap.matching.new_ids),
            dropped=swap.old.vocab_size - len(swap.old.free_ids) - len(set(shared.tolist())),
            table=len(model.inputs.weight),
            tied_before=tied,
            tied_after=model.tied,
            dtype=str(model.dtype).removeprefix("torch."),
            parameters_before=size,
            parameters_after=model.net.num_parameters(),
        ),
        dropped_overlapping=material.dropped,
        bits_per_byte=costs,
        curve=curve,
        bytes_per_second={
            key: Speed(before=said[key].bytes_per_second, after=says[key].bytes_per_second)
            for key in said
        },
        continuations=quoted if parameters.include_examples else None,
    )
    unit = "text" if model.generates else "word"
    warnings += _warnings(results, material, unit)
    verdict = _verdict.judge(costs, parameters.max_regression_percent, unit, warnings)
    return Findings(inputs, results, verdict)


class _Trial:
    """What both models are given: `exams` by domain, and `prompts`."""

    def __init__(self, model: Model, swap: Swap, material: Material, parameters: Parameters):
        self.pair, self.starts = (swap.old, swap.new), swap.separators
        self.length = model.capped(parameters.context_length)
        self.prompts = {str(number): text for number, text in enumerate(parameters.prompts, 1)}
        examiner: NextToken | MaskedWords
        if model.generates:
            examiner = NextToken(self.pair, self.starts, self.length)
            self.prompts = self.prompts or {
                domain: opening[0]
                for domain, texts in material.scored.items()
                if texts and (opening := _PROMPT.search(max(texts[:10], key=len)))
            }
        elif self.prompts:
            raise InputError(f"{model.name} is an encoder, and continues no prompts.")
        else:
            examiner = MaskedWords(self.pair, self.length, parameters.seed)
        self.exams = {domain: examiner.exam(texts) for domain, texts in material.scored.items()}
        # The part of each exam that the curve is measured on.
        self.short = {d: e.head(_CURVE_BYTES) for d, e in self.exams.items() if e.stretches}

    def take(self, model: Model, side: int) -> tuple[dict[str, Bits], dict[str, Generated]]:
        """Return the bits that a model needs in each domain, and how it continues each prompt."""
        tokenizer, start = self.pair[side], self.starts[side]
        return _scoring.bits(model.net, self.exams, side), {
            key: _scoring.continued(model.net, tokenizer, start, prompt, self.length)
            for key, prompt in self.prompts.items()
        }

    def point(self, model: Model) -> dict[str, float]:
        """Return each domain's bits per byte, for the curve."""
        bits = _scoring.bits(model.net, self.short, AFTER)
        return {domain: exam.per_byte(bits[domain]) for domain, exam in self.short.items()}


def _method(model: Model, swap: Swap, parameters: Parameters) -> str:
    """Settle `init`, and refuse what cannot be done before any time is spent."""
    has_new_rows = len(swap.matching.new_ids) > 0
    if parameters.steps and not has_new_rows and not parameters.whole_model:
        raise InputError("The tokenizer has no new token to warm up. Set whole_model, or no steps.")
    obstacle = _fitting.obstacle(model) if parameters.init in ("auto", "fitted") else ""
    if parameters.init == "fitted" and obstacle:
        raise InputError(f"init fitted cannot be used, since {obstacle}. Set init to mean.")
    if parameters.init == "auto":
        return "fitted" if has_new_rows and not obstacle else "mean"
    return parameters.init


def _learn(
    model: Model,
    swap: Swap,
    material: Material,
    trial: _Trial,
    init: str,
    parameters: Parameters,
    kept: Path,
) -> Curve | None:
    """Fit the new rows and warm them up, as far as either is asked for."""
    new_ids = swap.matching.new_ids
    fitting = init == "fitted" and len(new_ids)
    if not (fitting or parameters.steps):
        return None
    sequences = Sequences(model, swap, material, parameters)
    if fitting:
        model.untie()
        fit = partial(_fitting.fit, model, sequences, new_ids, parameters.fit_tokens)
        _checkpoints.once(fit, model, new_ids, kept / "fitted.pt")
    if not parameters.steps:
        return None
    measure = partial(trial.point, model)
    points, resumed = warm_up(model, sequences, new_ids, parameters, kept, measure)
    return Curve(base={}, points=points, resumed_from=resumed)


def _warnings(results: Results, material: Material, unit: str) -> Iterator[str]:
    rows = results.rows
    if rows.tied_before and not rows.tied_after:
        yield (
            "The model's input and output shared one table, and fitting gave each its own: "
            f"{rows.parameters_after:,} parameters in place of {rows.parameters_before:,}. "
            "init mean keeps them tied."
        )
    if not material.evaluates:
        yield "Only the corpus was scored. Put the model's old languages in evaluate."
    for domain, cost in results.bits_per_byte.items():
        if cost.unreadable_before:
            yield (
                f"The base tokenizer loses {counted(cost.unreadable_before, unit)} of {domain!r} "
                f"and the new one {cost.unreadable_after:,}. Only what both read is scored."
            )
