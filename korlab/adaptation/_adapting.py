"""The adaptation study, step by step. One model is in memory at a time."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from korlab.adaptation import _checkpoints, _fitting, _scoring, _verdict
from korlab.adaptation._model import Model
from korlab.adaptation._scoring import AFTER, BEFORE, Generated
from korlab.adaptation._sequences import Sequences, Stream
from korlab.adaptation._swap import Swap, save_tokenizer, swap_for
from korlab.adaptation._texts import Material, read_material
from korlab.adaptation._warm_up import warm_up
from korlab.adaptation._windows import Exam, MaskedWords, NextToken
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
    trial = _Trial.of(model, swap, material, parameters)
    name, tied, size = model.name, model.tied, model.net.num_parameters()

    state = _checkpoints.fingerprint(model, inputs, parameters)
    with _checkpoints.kept_until_done(parameters.checkpoint_dir, state) as kept:
        before, said = _scoring.bits(model.net, trial.exams, BEFORE), trial.continued(model, BEFORE)
        model.retokenize(swap.old, swap.new, swap.matching, random=init == "random")
        curve = _learn(model, swap, material, trial, init, parameters, kept)
        model.save(folder / "model")
        del model
        model = Model(str(folder / "model"))  # what is measured is what a user will load
        after, says = _scoring.bits(model.net, trial.exams, AFTER), trial.continued(model, AFTER)

    if curve:
        curve.base = {d: _scoring.per_byte(exam, before[d]) for d, exam in trial.short.items()}
    costs = {
        domain: _verdict.cost(
            trial.exams[domain],
            (before[domain], after[domain]),
            texts,
            material.available[domain],
            (swap.old, swap.new),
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


@dataclass(frozen=True)
class _Trial:
    """What both models are given: exams by domain, and prompts."""

    swap: Swap
    exams: Mapping[str, Exam]
    prompts: Mapping[str, str]
    length: int

    @classmethod
    def of(cls, model: Model, swap: Swap, material: Material, parameters: Parameters) -> "_Trial":
        pair = swap.old, swap.new
        length = min(parameters.context_length, model.positions or parameters.context_length)
        examiner: NextToken | MaskedWords
        if model.generates:
            examiner = NextToken(pair, swap.separators, length)
            prompts = {str(number): text for number, text in enumerate(parameters.prompts, 1)} or {
                domain: found[0]
                for domain, texts in material.scored.items()
                if texts and (found := _PROMPT.search(max(texts[:10], key=len)))
            }
        elif parameters.prompts:
            raise InputError(f"{model.name} is an encoder, and continues no prompts.")
        else:
            examiner, prompts = MaskedWords(pair, length, parameters.seed), {}
        exams = {domain: examiner.exam(texts) for domain, texts in material.scored.items()}
        return cls(swap, exams, prompts, length)

    @property
    def short(self) -> dict[str, Exam]:
        """The part of each exam that the curve is measured on."""
        return {d: exam.head(_CURVE_BYTES) for d, exam in self.exams.items() if exam.stretches}

    def point(self, model: Model) -> dict[str, float]:
        found = _scoring.bits(model.net, self.short, AFTER)
        return {d: _scoring.per_byte(exam, found[d]) for d, exam in self.short.items()}

    def continued(self, model: Model, side: int) -> dict[str, Generated]:
        tokenizer, start = (self.swap.old, self.swap.new)[side], self.swap.separators[side]
        return {
            key: _scoring.continued(model.net, tokenizer, start, prompt, self.length)
            for key, prompt in self.prompts.items()
        }


def _method(model: Model, swap: Swap, parameters: Parameters) -> str:
    """Settle `init`, and refuse what cannot be done before any time is spent."""
    has_new_rows = bool(len(swap.matching.new_ids))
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
    length = min(parameters.sequence_length, model.positions or parameters.sequence_length)
    separator, seed = swap.separators[AFTER], parameters.seed
    stream = partial(Stream.of, swap.new, separator=separator, length=length, seed=seed)
    sequences = Sequences(
        tokenizer=swap.new,
        corpus=stream(material.corpus.training),
        replay=stream(material.replay.training) if material.replay.training else None,
        replay_share=parameters.replay_percent / 100,
        separator=separator,
        length=length,
        generates=model.generates,
        seed=seed,
    )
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
    for domain, found in results.bits_per_byte.items():
        if found.unreadable_before:
            yield (
                f"The base tokenizer loses {counted(found.unreadable_before, unit)} of {domain!r} "
                f"and the new one {found.unreadable_after:,}. Only what both read is scored."
            )
