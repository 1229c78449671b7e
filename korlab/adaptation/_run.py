"""The adaptation study, from its steps to its verdict. torch is imported only once it runs."""

import os
import tempfile
from itertools import chain
from pathlib import Path
from random import Random
from typing import TYPE_CHECKING

from korlab.adaptation.parameters import Parameters
from korlab.adaptation.results import GIVEN, Results, Rows, Share
from korlab.errors import InputError, counted, require, some
from korlab.progress import say
from korlab.report import Inputs, Verdict
from korlab.statistics import MIN_TEXTS
from korlab.study import (
    LAYOUT,
    EvaluationText,
    Findings,
    HeldOut,
    Split,
    hold_out,
    is_given,
    merge_all,
    model_name,
    over_budget,
    reading_beside,
    split_corpus,
    study,
)

if TYPE_CHECKING:
    from korlab.adaptation._model import ChangingModel, Model
    from korlab.adaptation._replies import Prompts
    from korlab.adaptation._scoring import Stretches, Window

_MAX_WORSE_PERCENT = 20  # of the replies; 20 that are all as good as the base's can rule it out
_MAX_REPEAT_PERCENT = 10  # more bits to repeat a text, of what the base needs for it unseen
_SIGNS = {
    "broken": "have broken characters",
    "loops": "loop",
    "leaves_script": "leave the prompt's script",
    "stops": "stop by themselves",
}


@study("adaptation", Parameters)
def run(parameters: Parameters, folder: Path | None) -> Findings:
    """Give a model another tokenizer, and measure what that costs it.

    Takes the fields of `Parameters` by keyword, and returns a `korlab.Report`. With
    `output_dir`, the model and its tokenizer are written to `model` in it.
    """
    for package in ("torch", "accelerate"):
        require(package, extra="torch", purpose="The adaptation study")
    if int(os.environ.get("WORLD_SIZE", 1)) > 1:
        raise InputError("Start one process, without torchrun. It uses every GPU that it sees.")
    import torch

    with tempfile.TemporaryDirectory() as scratch, torch.random.fork_rng():
        torch.manual_seed(parameters.seed)
        return _adapt(parameters, folder or Path(scratch))


def _adapt(parameters: Parameters, folder: Path) -> Findings:
    """One model is in memory at a time."""
    from korlab.adaptation._learning import Sequences, checkpoint_folder, fit, init_for, warm_up
    from korlab.adaptation._model import ChangingModel, Model
    from korlab.adaptation._replies import Prompts, openings
    from korlab.adaptation._scoring import (
        AFTER,
        BEFORE,
        Exam,
        MaskedWords,
        NextToken,
        Repeated,
        Scorer,
    )

    # Choose the tokenizer, and settle what both models are given.
    texts, replay = _read(parameters)
    base = ChangingModel(texts, parameters, folder)
    change, init = base.change, init_for(base, parameters)
    fits = init == "fitted" and change.new_ids.size > 0
    base.save_tokenizer(folder)
    warnings = texts.warnings + base.warnings
    inputs = Inputs(tokenizers=[change.new.describe(), change.old.describe()], corpora=texts.inputs)
    if parameters.prompts and not base.generates:
        raise InputError(f"{base.name} is an encoder, and continues no prompts.")
    asked = {domain: openings(own)[: parameters.replies] for domain, own in texts.scored.items()}
    prompts = Prompts(base, asked | {GIVEN: parameters.prompts}, parameters.reply_bytes)
    corpus = merge_all(texts.splits.values())
    replayed = _to_replay(base, corpus, replay, texts, parameters)
    setting = (
        base.tokenizers,
        base.separators,
        base.capped(parameters.context_length),
        parameters.seed,
    )
    exams: dict[str, Exam] = {}
    repeats: dict[str, Exam] = {}
    for domain, own in texts.scored.items():
        exams[domain] = (NextToken if base.generates else MaskedWords)(own, *setting)
        if base.generates:
            repeats[domain] = Repeated(own[: max(MIN_TEXTS, parameters.replies)], *setting)
    scored = [
        stretch for exam in (*exams.values(), *repeats.values()) for stretch in exam.stretches
    ]
    for_curve = {domain: exam.head() for domain, exam in exams.items() if exam.stretches}
    say(_plan(base, prompts, replayed, scored, parameters, fits))

    # Note what the base was, then change it, let it learn, and save it.
    tied, size = base.tied, base.net.num_parameters()
    sizes = {key: weights.numel() for key, weights in base.net.state_dict().items()}
    base_hash, base_rows = base.hash(sizes), len(base.embeddings)
    known_by = [
        base_hash,
        base.net.config.to_json_string(),
        [item.sha256 for item in inputs.tokenizers + inputs.corpora],
        len(exams),  # since the same file may be evaluate or replay
        replayed.texts,
    ]
    kept, curve = checkpoint_folder(parameters, known_by, warnings), None
    chats = _replies_to_learn(base, replayed, parameters, warnings)
    base.retokenize(random=init == "random")
    trained_on = ""
    if fits or parameters.steps:
        trained_on = f"{some(list(texts.splits))} ({counted(len(corpus.training), 'text')})"
        sequences = Sequences(base, corpus, replay, parameters)
        if fits:
            fit(base, sequences, parameters.fit_tokens, kept)
        if parameters.steps:
            sequences.chats = chats
            curve = warm_up(base, sequences, parameters, kept, for_curve)
    base.save(folder / "model", trained_on)
    del base

    # Measure the model as a user will load it, and then the base.
    model = Model(str(folder / "model"))
    rows = Rows(
        shared=len(change.sources) - len(change.new_ids),
        new=len(change.new_ids),
        dropped=change.removed,
        table=len(model.embeddings),
        tied_before=tied,
        tied_after=model.tied,
        dtype=str(model.stored.dtype).removeprefix("torch."),
        parameters_before=size,
        parameters_after=model.net.num_parameters(),
    )
    scorer = Scorer(model.net, base_rows)
    after, says = scorer.bits(scored, AFTER), prompts.ask(model.net, AFTER)
    if model.hash(sizes) != base_hash:  # else its old rows are the base
        del model, scorer
        model = Model(parameters.model)
        scorer = Scorer(model.net, base_rows)
    before, said = scorer.bits(scored, BEFORE), prompts.ask(model.net, BEFORE)
    if curve:
        curve.base = scorer.per_byte(for_curve, BEFORE)

    results = Results(
        model=model_name(parameters.model),
        kind="generator" if model.generates else "encoder",
        init=init,
        rows=rows,
        dropped_overlapping=texts.dropped + replay.dropped,
        bits_per_byte={d: exams[d].cost(before, after, texts.available[d]) for d in exams},
        repeating={d: repeats[d].cost(before, after, texts.available[d]) for d in repeats},
        curve=curve,
        bytes_per_second={},
        continuations={} if parameters.quotes else None,
    )
    for domain in prompts.texts:
        prompts.record(results, domain, said[domain], says[domain])
    if tied and not rows.tied_after:
        warnings.append(
            f"Fitting untied the input and output embeddings: {rows.parameters_after:,} parameters "
            f"in place of {size:,}. If they must stay tied, set init to mean."
        )
    if texts.scored.keys() <= texts.splits.keys():
        warnings.append("Only the corpus was scored. Put the model's old languages in evaluate.")
    verdict = judge(results, parameters.max_regression_percent, warnings)
    return Findings(inputs, results, verdict, spent=kept)


def _read(parameters: Parameters) -> tuple[HeldOut, Split]:
    """Return the corpus and the replay. No scored text is learned from, nor a copy of one."""
    percent, kib = parameters.holdout_percent, parameters.scored_kib
    texts = hold_out(parameters, percent, parameters.evaluate, kib=kib, distinct=True)
    if not is_given(parameters.replay):
        return texts, Split()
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
    return texts, replay


def _to_replay(
    model: "ChangingModel", corpus: Split, replay: Split, texts: HeldOut, parameters: Parameters
) -> "Prompts":
    """Return the prompts to which a chat model's own replies are learned from. None is judged."""
    from korlab.adaptation._replies import Prompts, openings

    sequences = parameters.steps * parameters.batch_size
    count = sequences // 2 if parameters.replay_replies is None else parameters.replay_replies
    count = min(count, sequences) if parameters.whole_model and model.chats else 0
    replays = round(count * parameters.replay_percent / 100) if replay.training else 0
    judged = {*openings(chain(*texts.scored.values())), *parameters.prompts}
    prompts = {}
    for name, part, own in (("corpus", corpus, count - replays), ("replay", replay, replays)):
        free = sorted(set(openings(part.training)) - judged) if own else []
        prompts[name] = Random(parameters.seed).sample(free, min(own, len(free)))
    return Prompts(model, prompts, parameters.sequence_length)


def _replies_to_learn(
    model: "ChangingModel", prompts: "Prompts", parameters: Parameters, warnings: list[str]
) -> dict[str, list["Window"]]:
    """Have the base reply. If few of its replies are of use, say so before the training starts."""
    chats = prompts.chats(model) if prompts.texts else {}
    notes = [
        f"Only {len(own)} of the base's {len(prompts.texts[part])} replies to prompts from {part} "
        "could be learned from. The others are flawed, or their prompts fill sequence_length."
        for part, own in chats.items()
        if 4 * len(own) < len(prompts.texts[part])
    ]
    wanted = model.chats if parameters.replay_replies is None else parameters.replay_replies
    if parameters.whole_model and wanted and not chats:
        notes.append(
            "The model learns from none of its own replies: a tokenizer has no chat template, or "
            "every training text opens as a scored one does."
        )
    for note in notes:
        say(note)
    warnings += notes
    return chats


def _plan(
    model: "Model",
    prompts: "Prompts",
    replayed: "Prompts",
    scored: "Stretches",
    parameters: Parameters,
    fits: bool,
) -> str:
    """Return the run's steps and roughly how long they take, by the tokens that each reads.

    Training on a token costs about four readings, and each byte of room in a reply three.
    """
    asked, replays = (sum(map(len, own.texts.values())) for own in (prompts, replayed))
    trained = parameters.steps * parameters.batch_size * parameters.sequence_length
    work = {
        f"have the base reply to {counted(replays, 'prompt')}": 2 * replayed.room * replays,
        f"fit the new rows on {parameters.fit_tokens:,} tokens": fits and parameters.fit_tokens,
        f"train for {counted(parameters.steps, 'step')}": 4 * trained,
        f"have both models reply to {counted(asked, 'prompt')}": 3 * prompts.room * asked,
        f"score {sum(stretch.size for stretch in scored):,} bytes": sum(
            max(len(window.ids) for window in stretch.windows) for stretch in scored
        ),
    }
    steps = ", then ".join(["change the model's tokenizer", *filter(work.get, work)])
    minutes = max(1, round(sum(work.values()) * model.seconds_per_token() / 60))
    return f"This run will {steps}. That takes roughly {counted(minutes, 'minute')}."


def judge(results: Results, limit: float, warnings: list[str]) -> Verdict:
    """A worse model fails, whatever it saves. A pass needs each whole interval under the limit."""
    failures, doubts = [], []
    for domain, replies in results.replies.items():
        shares = replies.shares.values()
        if any(map(_is_clear, shares)):
            changes = ", ".join(
                f"{share.after_percent:.0f}% {_SIGNS[sign]} (the base: {share.before_percent:.0f}%)"
                for sign, share in replies.shares.items()
                if sign in _SIGNS and _is_clear(share)  # the headline has the flawed ones
            )
            failures.append(
                f"Writes worse on {domain!r}: of {replies.prompts:,} replies, "
                f"{changes or 'more are flawed'}."
            )
            continue
        reach = max(_worse_at_most(share, replies.prompts) for share in shares)
        # A user's own prompts come on top of the domains', so being few is nothing against them.
        matters = domain != GIVEN or any(share.worse > share.better for share in shares)
        if reach > _MAX_WORSE_PERCENT and matters:
            doubts.append(
                f"Too few replies on {domain!r} to tell: with {counted(replies.prompts, 'prompt')}"
                f", up to {min(reach, 100):.0f}% of the replies may have got worse, and a pass "
                f"needs under {_MAX_WORSE_PERCENT}%. Raise replies, or add text or prompts."
            )
    for domain, cost in results.repeating.items():
        if not cost.before or cost.after is None:
            continue  # the plain text of this domain has no figure either, which is judged below
        most = cost.before + _MAX_REPEAT_PERCENT / 100 * (results.bits_per_byte[domain].before or 0)
        high = cost.interval[1]
        if cost.after > most:
            failures.append(
                f"Reads {domain!r} worse: repeating a passage from its prompt takes "
                f"{cost.after:.2f} bits per byte (the base: {cost.before:.2f}), and the limit is "
                f"{most:.2f}."
            )
        elif high is not None and cost.before * (1 + high / 100) > most:
            doubts.append(
                f"Unsure whether it reads {domain!r} as well: on {counted(cost.texts, 'passage')}, "
                f"the interval reaches over {most:.2f} bits per byte. Raise replies and scored_kib."
            )
    unit = "text" if results.kind == "generator" else "word"
    for domain, cost in results.bits_per_byte.items():
        high = cost.interval[1]
        if cost.newly_unreadable:
            failures.insert(
                0,
                f"Loses text: the new tokenizer loses {counted(cost.newly_unreadable, unit)} of "
                f"{domain!r} that the base could read. Choose one that covers them.",
            )
        if cost.before is not None and cost.after is None:
            failures.append(f"No numbers on {domain!r}: the model gives NaN. Lower learning_rate.")
        elif (cost.change_percent or 0) > limit:
            failures.append(
                f"Predicts {domain!r} worse: {cost.change_percent:.1f}% more bits, and the limit "
                f"is {limit:g}%."
            )
        elif cost.texts < MIN_TEXTS:
            doubts.append(
                f"Too little of {domain!r}: {cost.texts:,} of the {MIN_TEXTS} texts that a pass "
                "needs. Add text, or raise holdout_percent."
            )
        elif high is None or high > limit:
            doubts.append(
                f"Unsure on {domain!r}: the interval reaches over the limit of {limit:g}%. Raise "
                "scored_kib."
            )
    if failures:
        remedy = (
            "Next: keep serving the base model. This one needs more training: steps with "
            "whole_model help the new language, and replay the old ones. For a chat model, start "
            "from -f adapt-chat."
        )
        return Verdict(status="fail", reasons=[*failures, remedy], warnings=warnings + doubts)
    reasons = [f"No domain needs over {limit:g}% more bits on the bytes that were measured."]
    if passages := sum(cost.texts for cost in results.repeating.values()):
        reasons.append(f"It still reads its prompt, as tested on {counted(passages, 'passage')}.")
    if prompts := sum(replies.prompts for replies in results.replies.values()):
        reasons.append(
            f"Its replies to {counted(prompts, 'prompt')} rule out that over "
            f"{_MAX_WORSE_PERCENT}% got worse in any domain."
        )
    elif results.kind == "generator":
        reasons.append("Not tested: what it writes. Set replies for that.")
    reasons.append("Next: test the model in the output folder on your own task.")
    return Verdict.of([], doubts, reasons, warnings)


def _is_clear(share: Share) -> bool:
    """McNemar's test: chance gives a lead of 2.5 standard deviations under once in 100 times."""
    return share.worse - share.better > 2.5 * (share.worse + share.better) ** 0.5


def _worse_at_most(share: Share, prompts: int) -> float:
    """Return the upper end of the 95% interval of (worse − better) / prompts, in percent.

    This is Bonett and Price's interval for paired shares, which adds one pair of each kind.

    >>> none = Share(before_percent=0, after_percent=0, worse=0, better=0)
    >>> round(_worse_at_most(none, 20)), round(_worse_at_most(none, 5))
    (13, 40)
    """
    worse, better = (share.worse + 1) / (prompts + 2), (share.better + 1) / (prompts + 2)
    error = ((worse + better - (worse - better) ** 2) / (prompts + 2)) ** 0.5
    return 100 * (worse - better + 1.96 * error)
