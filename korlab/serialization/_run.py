"""The serialization study, step by step, and its verdict."""

import json
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from korlab.errors import InputError, counted
from korlab.report import Inputs, Status, Verdict, describe_records
from korlab.serialization._config import Layout, SerializerConfig
from korlab.serialization._proof import TOLERANCE, Case, Prover
from korlab.serialization._serializer import (
    EncodedQuestion,
    EncodedRequest,
    Serializer,
    same_options,
)
from korlab.serialization._sources import EXAMPLE, Request, read_requests
from korlab.serialization._state import EncodedState, encode_state
from korlab.serialization.parameters import Parameters
from korlab.serialization.results import Example, Proof, Recall, Results, Totals
from korlab.statistics import bucket_sums, paired_bootstrap
from korlab.study import Findings, load_model, model_name, study


@study("serialization", Parameters)
def run(parameters: Parameters, folder: Path | None) -> Findings:
    """Encode requests, and test on a real model that option order cannot move its markers.

    Takes the fields of `Parameters` by keyword, and returns a `korlab.Report`. With
    `output_dir`, it also writes `encoded.jsonl` and the folder `serializer`.
    """
    config = SerializerConfig(**parameters.model_dump(include=set(Layout.model_fields)))
    serializer = Serializer(parameters.tokenizer or model_name(parameters.model), config)
    survey = _Survey(serializer, parameters.proof_questions)
    requests = read_requests(parameters.request, parameters.encoding, parameters.squad_options)
    sink = folder / "encoded.jsonl" if folder else Path(os.devnull)
    with sink.open("w", encoding="utf-8") as out:
        for request in requests:
            out.write(_line(survey.add(request)))
    if not survey.first:
        raise InputError(f"{parameters.request} is empty: it holds no request.")
    proof = None
    if parameters.prove and survey.cases:
        model = load_model(parameters.model, "AutoModel", "The proof (prove: true)")
        prover = Prover(model, serializer, parameters.permutations, parameters.seed)
        proof = prover.run(survey.cases)
    if folder:
        serializer.save(folder / "serializer")

    first = survey.first
    example = Example(
        position_ids=first.position_ids,
        blocks=first.blocks,
        markers=first.markers,
        pieces=serializer.tokenizer.spell(first.ids) if parameters.quotes else None,
    )
    results = Results(
        model=model_name(parameters.model),
        max_positions=serializer.max_positions,
        totals=Totals(**survey.totals),
        answer_in_head=survey.recall(parameters.seed),
        proof=proof,
        example=example,
    )
    spec, count = parameters.request, survey.totals["requests"]
    content = Path(spec).expanduser() if spec and isinstance(spec, str) else spec or EXAMPLE
    read = describe_records(spec, content, count, count, "requests")
    notes = [*_losses(results.totals), *serializer.tokenizer.warnings()]
    if (
        config.state_retrieval
        and config.retrieval_query == "all"
        and results.totals.outside_head_tokens
    ):
        notes.append(
            "The options help to choose the excerpt, so adding one can change the scores of the "
            "others. Set retrieval_query to question to prevent that."
        )
    status, reason = _judge(proof, parameters.prove)
    if survey.same_options and status == "pass":
        status = "fail"  # no model could choose between them
    reasons = list(filter(None, [survey.same_options, reason]))
    verdict = Verdict(status=status, reasons=reasons, warnings=notes)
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
        self.same_options = ""  # of the first question that has any
        # For each question with an answer: its request's number, whether its head holds the
        # answer, whether a plain head would, and whether dropping an option moves the head.
        self.hits: list[tuple[int, bool, bool, bool]] = []

    def add(self, request: Request) -> EncodedRequest:
        try:
            state = encode_state(self.serializer.tokenizer, self.serializer.config, request.state)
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
        if not self.same_options:
            self.same_options = next(filter(None, map(same_options, questions)), "")
        telling = [(q, state) for q in request.questions if len(set(q.options)) > 1]
        self.cases += telling[: self.wanted - len(self.cases)]
        self._find_answers(request, state, questions)
        return encoded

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
                plain = state._ids[: question.head_tokens if question.head_shrunk else size]
                head = head_of(question)
                fewer = replace(asked, options=asked.options[:-1] or asked.options)
                moved = head_of(self.serializer._question(fewer, state)) != head
                article = self.totals["requests"]
                self.hits.append(
                    (article, answer in spelled(head), answer in spelled(plain), moved)
                )

    def recall(self, seed: int) -> Recall | None:
        """Return how often the head holds the answer. The interval resamples whole articles."""
        if not self.hits:
            return None
        articles, held, plain, moved = np.array(self.hits).T
        sums = bucket_sums(articles, [held, np.ones_like(held)])
        return Recall(
            questions=len(held),
            percent=100 * held.mean(),
            interval=paired_bootstrap([sums], lambda t: 100 * t[..., 0] / t[..., 1], seed=seed),
            plain_head_percent=100 * plain.mean(),
            moved_by_an_option_percent=100 * moved.mean(),
        )


def _line(encoded: EncodedRequest) -> str:
    """Return a request's line of `encoded.jsonl`, without what its state keeps for retrieval."""
    line = asdict(encoded)
    line["state"] = {key: value for key, value in line["state"].items() if key[0] != "_"}
    return json.dumps(line, ensure_ascii=False, separators=(",", ":")) + "\n"


def _losses(totals: Totals) -> Iterator[str]:
    if count := totals.truncated_states:
        yield (
            f"{totals.dropped_state_tokens:,} tokens were dropped from the end of "
            f"{counted(count, 'long document')}. Raise max_chunks to keep them."
        )
    if count := totals.truncated_questions:
        yield (
            f"The text or an option was cut short in {counted(count, 'question')}. Raise "
            "max_question_tokens or max_option_tokens."
        )
    if count := totals.shrunk_heads:
        yield (
            f"The excerpt of the document was shortened to fit the model in "
            f"{counted(count, 'question')}. Shorten those, or use a model with more positions."
        )
    if left_out := totals.outside_head_tokens:
        yield (
            "Only an excerpt of its document fits beside each question, which leaves out "
            f"{left_out:,} tokens over all questions. Raise early_state_tokens for longer "
            "excerpts."
        )


def _judge(proof: Proof | None, asked: bool) -> tuple[Status, str]:
    """Return the verdict's status and its reason."""
    if not asked:
        return "undecided", "The model was not run. Set prove to true to test it."
    if not proof:
        return "undecided", "No question has two different options to reorder. Add one."
    whole, plain = proof.max_change, proof.layouts["plain sequence"].max_change
    if whole is None or plain is None:
        return "undecided", "The model's hidden states are not numbers. Check its weights."
    if whole >= TOLERANCE:
        return "fail", (
            f"The order of the options sways the model: the change must be under {TOLERANCE:g}. "
            "Keep option_shared_positions on, and use a model that goes by position_ids."
        )
    if plain < TOLERANCE:
        return "undecided", (
            "The model ignores order even in an ordinary prompt, so the test shows nothing. Check "
            "that its weights are trained."
        )
    if (proof.layouts["whole layout"].prefix_drift or 0) > 100 * TOLERANCE:
        return "undecided", (
            "This layout changes how the model reads the question itself, so the model may not "
            "compute what it was trained to. Check its attention type."
        )
    return "pass", (
        "The order of the options does not sway the model. Tested: "
        f"{counted(proof.orders or 0, 'other order')} in {counted(proof.questions, 'question')}. "
        "In training and in serving, open the saved serializer with Serializer.load."
    )
