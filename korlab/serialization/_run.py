"""The serialization study, step by step, and its verdict."""

import json
import os
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import IO

import numpy as np

from korlab.errors import InputError, counted
from korlab.report import Inputs, Verdict, describe_records
from korlab.serialization._config import Layout, SerializerConfig
from korlab.serialization._proof import TOLERANCE, Case, Experiment
from korlab.serialization._serializer import EncodedQuestion, Serializer
from korlab.serialization._sources import EXAMPLE, Request, read_requests
from korlab.serialization._state import EncodedState
from korlab.serialization.parameters import Parameters
from korlab.serialization.results import Example, Proof, Recall, Results, Totals
from korlab.statistics import bucket_sums, paired_bootstrap
from korlab.study import Findings, load_model, model_name, study
from korlab.tokenization import Tokenizer

_SHOWN_WARNINGS = 5


@study("serialization", Parameters)
def run(parameters: Parameters, folder: Path | None) -> Findings:
    """Encode requests, and test on a real model that option order cannot move its markers.

    Takes the fields of `Parameters` by keyword, and returns a `korlab.Report`. With
    `output_dir`, it also writes `encoded.jsonl` and the folder `serializer`.
    """
    config = SerializerConfig(**parameters.model_dump(include=set(Layout.model_fields)))
    serializer = Serializer(parameters.tokenizer or model_name(parameters.model), config)
    survey = _Survey(serializer, parameters.proof_questions)
    with warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", "Question ")
        with (folder / "encoded.jsonl" if folder else Path(os.devnull)).open(
            "w", encoding="utf-8"
        ) as out:
            for request in read_requests(
                parameters.request, parameters.encoding, parameters.squad_options
            ):
                survey.add(request, out)
        if not survey.first:
            raise InputError(f"{parameters.request} is empty: it holds no request.")
        proof = None
        if parameters.prove and survey.cases:
            model = load_model(parameters.model, "AutoModel", "The proof (prove: true)")
            experiment = Experiment(model, serializer, parameters.permutations, parameters.seed)
            proof = experiment.run(survey.cases)
    if folder:
        serializer.save(folder / "serializer")

    same = [
        text for text in dict.fromkeys(str(w.message) for w in caught) if text[:9] == "Question "
    ]
    results = Results(
        model=model_name(parameters.model),
        max_positions=serializer.max_positions,
        totals=Totals(**survey.totals),
        answer_in_head=survey.recall(parameters.seed),
        proof=proof,
        example=_example(serializer.tokenizer, survey.first, parameters.include_examples),
    )
    spec, count = parameters.request, survey.totals["requests"]
    content = Path(spec).expanduser() if spec and isinstance(spec, str) else spec or EXAMPLE
    read = describe_records(spec, content, count, count, "requests")
    notes = [*_losses(results.totals), *same[:_SHOWN_WARNINGS], *serializer.tokenizer.warnings()]
    if (
        config.state_retrieval
        and config.retrieval_query == "all"
        and results.totals.outside_head_tokens
    ):
        notes.append(
            "The options help to choose the head, so adding one can move its rivals' scores. "
            "retrieval_query question prevents that."
        )
    verdict = _judge(proof, parameters.prove, notes)
    return Findings(
        Inputs(tokenizers=[serializer.tokenizer.describe()], corpora=[read]), results, verdict
    )


class _Survey:
    """Encodes requests one at a time, and keeps totals and the first few questions."""

    def __init__(self, serializer: Serializer, proof_questions: int) -> None:
        self.serializer, self.wanted = serializer, proof_questions
        self.totals: Counter[str] = Counter()
        self.cases: list[Case] = []
        self.first: EncodedQuestion | None = None
        self.hits: list[tuple[int, bool, bool, bool]] = []

    def add(self, request: Request, out: IO[str]) -> None:
        try:
            state = self.serializer.encode_state(request.state)
            encoded = self.serializer._request(request.questions, state)
        except InputError as error:
            raise InputError(f"{request.where}: {error}") from None
        questions = encoded.questions
        self.totals.update(
            requests=1,
            questions=len(questions),
            chunks=len(state.chunks),
            input_tokens=encoded.input_tokens,
            output_tokens=encoded.output_tokens,
            truncated_states=int(state.truncated),
            dropped_state_tokens=state.dropped_tokens,
            truncated_questions=sum(question.truncated for question in questions),
            outside_head_tokens=sum(state.tokens - question.head_tokens for question in questions),
            shrunk_heads=sum(question.head_shrunk for question in questions),
        )
        self.first = self.first or questions[0]
        telling = [(q, state) for q in request.questions if len(set(q.options)) > 1]
        self.cases += telling[: self.wanted - len(self.cases)]
        self._find_answers(request, state, questions)
        line = asdict(encoded)
        line["state"] = {key: value for key, value in line["state"].items() if key[0] != "_"}
        out.write(json.dumps(line, ensure_ascii=False, separators=(",", ":")) + "\n")

    def _find_answers(
        self, request: Request, state: EncodedState, questions: Sequence[EncodedQuestion]
    ) -> None:
        tokenizer = self.serializer.tokenizer

        def spelled(ids: Sequence[int]) -> bytes:
            return b"".join(bytes(tokenizer.join_bytes(np.array(ids, np.int64))[0]).split())

        def head_of(question: EncodedQuestion) -> list[int]:
            end = question.markers[0] - 1
            return question.ids[end - question.head_tokens : end]

        for asked, question in zip(request.questions, questions, strict=True):
            if question.name in request.answers:
                answer = spelled(tokenizer.encode([request.answers[question.name]])[0].tolist())
                # A plain head takes all the room that there is; whole pieces may leave some.
                size = self.serializer.config.early_state_tokens
                heads = (
                    head_of(question),
                    state._ids[: question.head_tokens if question.head_shrunk else size],
                )
                found, plain = (answer in spelled(head) for head in heads)
                fewer = replace(asked, options=asked.options[:-1] or asked.options)
                moved = head_of(self.serializer._lay_out([fewer], state)[0]) != heads[0]
                self.hits.append((self.totals["requests"], found, plain, moved))

    def recall(self, seed: int) -> Recall | None:
        """Return how often the head holds the answer. The interval resamples whole articles."""
        if not self.hits:
            return None
        articles, found, plain, moved = np.array(self.hits).T
        sums = bucket_sums(articles.astype(np.uint64), [found, np.ones_like(found)])
        return Recall(
            questions=len(found),
            percent=100 * found.mean(),
            interval=paired_bootstrap([sums], lambda t: 100 * t[..., 0] / t[..., 1], seed=seed),
            plain_head_percent=100 * plain.mean(),
            moved_by_an_option_percent=100 * moved.mean(),
        )


def _example(tokenizer: Tokenizer, question: EncodedQuestion, quote: bool) -> Example:
    return Example(
        position_ids=question.position_ids,
        blocks=question.blocks,
        markers=question.markers,
        pieces=tokenizer.spell(question.ids) if quote else None,
    )


def _losses(totals: Totals) -> Iterator[str]:
    if count := totals.truncated_states:
        yield f"{count:,} states lost {totals.dropped_state_tokens:,} tokens to max_chunks."
    if count := totals.truncated_questions:
        yield f"{count:,} questions had their text or an option cut."
    if count := totals.shrunk_heads:
        yield f"{count:,} heads were shortened to fit the model's positions."
    if count := totals.outside_head_tokens or 0:
        yield (
            f"Summed over the questions, {count:,} tokens of their states lie outside the head. A "
            "model that reads only the question's sequence never sees them; state_retrieval "
            "chooses what the head holds."
        )


def _judge(proof: Proof | None, asked: bool, notes: list[str]) -> Verdict:
    if not proof:
        why = "No question has two different options."
        not_run = "The model was not run. Set prove to true."
        return Verdict(status="undecided", reasons=[why if asked else not_run], warnings=notes)
    whole, plain = proof.layouts["whole layout"], proof.layouts["plain sequence"]
    if (whole.prefix_drift or 0) > 100 * TOLERANCE:
        notes.append("The prefix's states differ from the stock model's; check its attention type.")
    if whole.max_change is None or plain.max_change is None:
        reason = "The model's hidden states are not numbers. Check its weights."
        return Verdict(status="undecided", reasons=[reason], warnings=notes)
    if whole.max_change >= TOLERANCE:
        reason = (
            f"Option order moves a marker by {whole.max_change:.2g}, not under {TOLERANCE:g}. "
            "Keep option_shared_positions on, and use a model that goes by position_ids."
        )
        return Verdict(status="fail", reasons=[reason], warnings=notes)
    if plain.max_change < TOLERANCE:
        reason = "Even a plain sequence does not move this model, so the test shows nothing."
        return Verdict(status="undecided", reasons=[reason], warnings=notes)
    reason = (
        f"Tested: {counted(proof.orders or 0, 'other order')} of the options, in "
        f"{counted(proof.questions, 'question')}. None moved a marker by {TOLERANCE:g} or more."
    )
    return Verdict(status="pass", reasons=[reason], warnings=notes)
