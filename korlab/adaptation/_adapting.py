"""The adaptation study, step by step. One model is in memory at a time."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from korlab.adaptation import _checkpoints, _fitting, _verdict
from korlab.adaptation._model import Model
from korlab.adaptation._replies import Writing
from korlab.adaptation._scoring import AFTER, BEFORE, Scorer
from korlab.adaptation._sequences import Sequences
from korlab.adaptation._swap import Swap, save_tokenizer, swap_for
from korlab.adaptation._texts import Material, read_material
from korlab.adaptation._trial import GIVEN, Trial
from korlab.adaptation._warm_up import warm_up
from korlab.adaptation.parameters import Parameters
from korlab.adaptation.results import Continuation, Curve, Point, Replies, Results, Rows, Speed
from korlab.errors import InputError
from korlab.learning import write_longest
from korlab.progress import say
from korlab.report import Inputs
from korlab.study import Findings, model_name


def adapt(parameters: Parameters, folder: Path) -> Findings:
    material = read_material(parameters)
    model = Model(parameters.model)
    swap = swap_for(model, material, parameters)
    init = _method(model, swap, parameters)
    warnings = [*material.warnings, *swap.warnings, *save_tokenizer(swap.new, model, folder)]
    if swap.longest and parameters.quotes:
        write_longest(swap.longest, folder)
    inputs = Inputs(tokenizers=[swap.new.describe(), swap.old.describe()], corpora=material.read)
    trial = Trial(model, swap, material, parameters)
    tied, size = model.tied, model.net.num_parameters()
    fits = init == "fitted" and len(swap.matching.new_ids) > 0
    say(trial.plan(model, parameters, fits))

    sizes = {key: weights.numel() for key, weights in model.net.state_dict().items()}
    base_hash, base_rows = _checkpoints.hash_of(model, sizes), len(model.inputs.weight)
    known_by = [
        base_hash,
        model.net.config.to_json_string(),
        [item.sha256 for item in inputs.tokenizers + inputs.corpora],
        len(material.scored),  # since the same file may be evaluate or replay
    ]
    kept = _checkpoints.folder_for(parameters, known_by, warnings)
    model.retokenize(swap, random=init == "random")
    curve = _learn(model, swap, material, trial, fits, parameters, kept)
    model.save(folder / "model")
    del model
    model = Model(str(folder / "model"))  # what is measured is what a user will load
    shared = swap.matching.sources[swap.matching.sources >= 0]
    rows = Rows(
        shared=len(shared),
        new=len(swap.matching.new_ids),
        dropped=swap.old.vocab_size - len(swap.old.free_ids) - len(set(shared.tolist())),
        table=len(model.inputs.weight),
        tied_before=tied,
        tied_after=model.tied,
        dtype=str(model.dtype).removeprefix("torch."),
        parameters_before=size,
        parameters_after=model.net.num_parameters(),
    )

    scorer = Scorer(model.net, base_rows)
    after, says = trial.take(scorer, AFTER)
    if _checkpoints.hash_of(model, sizes) != base_hash:  # else its old rows are the base
        del model, scorer
        model = Model(parameters.model)
        scorer = Scorer(model.net, base_rows)
    before, said = trial.take(scorer, BEFORE)

    if curve:
        curve.base = {d: exam.per_byte(before[d]) for d, exam in trial.short.items()}
    results = Results(
        model=model_name(parameters.model),
        kind="generator" if model.generates else "encoder",
        init=init,
        rows=rows,
        dropped_overlapping=material.dropped,
        bits_per_byte={
            domain: _verdict.cost_of(
                trial.exams[domain],
                (before[domain], after[domain]),
                texts,
                material.available[domain],
                trial.pair,
                parameters.seed,
            )
            for domain, texts in material.scored.items()
        },
        curve=curve,
        bytes_per_second={},
        continuations={} if parameters.quotes else None,
    )
    for domain in trial.prompts:
        _add_replies(results, trial, domain, said[domain], says[domain])
    warnings += _warnings(results, material)
    verdict = _verdict.judge(results, parameters.max_regression_percent, warnings)
    return Findings(inputs, results, verdict, spent=kept)


def _add_replies(results: Results, trial: Trial, domain: str, old: Writing, new: Writing) -> None:
    prompts = trial.prompts[domain]
    keys = [str(number + 1) for number in range(len(prompts))] if domain == GIVEN else [domain]
    speed = Speed(before=old.bytes_per_second, after=new.bytes_per_second)
    results.bytes_per_second |= dict.fromkeys(keys, speed)
    results.replies[domain] = replies = Replies(
        prompts=len(prompts),
        chat_template=trial.chat,
        room_bytes=trial.room,
        shares=_verdict.shares_of(prompts, old, new),
    )
    if results.continuations is not None:
        replies.examples = [
            Continuation(prompt=prompt, before=before, after=after)
            for prompt, before, after in zip(prompts, old.texts, new.texts, strict=True)
        ]
        results.continuations |= dict(zip(keys, replies.examples, strict=False))


def _method(model: Model, swap: Swap, parameters: Parameters) -> str:
    """Settle `init`, and refuse what cannot be done before any time is spent."""
    has_new_rows = len(swap.matching.new_ids) > 0
    if parameters.steps and not has_new_rows and not parameters.whole_model:
        raise InputError("The tokenizer has no new token to warm up. Set whole_model, or no steps.")
    obstacle = _fitting.obstacle(model) if parameters.init in ("auto", "fitted") else ""
    if parameters.init == "fitted" and obstacle:
        raise InputError(f"init fitted cannot be used, since {obstacle}. Set init to mean.")
    if parameters.init == "auto":
        # Fitting unties the embeddings, and vLLM loads a Gemma model only if they are tied.
        stays_tied = model.tied and "gemma" in model.settings.model_type
        return "fitted" if has_new_rows and not (obstacle or stays_tied) else "mean"
    return parameters.init


def _learn(
    model: Model,
    swap: Swap,
    material: Material,
    trial: Trial,
    fits: bool,
    parameters: Parameters,
    kept: Path,
) -> Curve | None:
    """Fit the new rows and warm them up, as far as either is asked for."""
    new_ids = swap.matching.new_ids
    if not (fits or parameters.steps):
        return None
    sequences = Sequences(model, swap, material, parameters)
    if fits:
        model.untie()
        fit = partial(_fitting.fit, model, sequences, new_ids, parameters.fit_tokens)
        _checkpoints.once(fit, model, new_ids, kept / "fitted.pt")
    if not parameters.steps:
        return None
    figures, resumed = warm_up(model, sequences, new_ids, parameters, kept, trial.point)
    # A checkpoint holds no names of domains, since a resumed run may call the same text otherwise.
    points = [
        Point(step=step, bits_per_byte=dict(zip(trial.short, bits, strict=True)))
        for step, bits in figures.items()
    ]
    return Curve(base={}, points=points, resumed_from=resumed)


def _warnings(results: Results, material: Material) -> Iterator[str]:
    rows = results.rows
    if rows.tied_before and not rows.tied_after:
        yield (
            f"Fitting untied the input and output embeddings: {rows.parameters_after:,} parameters "
            f"in place of {rows.parameters_before:,}. If they must stay tied, set init to mean."
        )
    if not material.evaluates:
        yield "Only the corpus was scored. Put the model's old languages in evaluate."
