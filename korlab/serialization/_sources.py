"""Where the study's requests come from: the example, a file, or SQuAD-style articles."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from korlab.corpora import RecordFile, lookup, text_encoding
from korlab.errors import InputError
from korlab.serialization._requests import Question, parse_questions, parse_row, render

EXAMPLE = {
    "state": (
        "The customer ordered a rice cooker on Tuesday and paid by card. "
        "The courier marked it as delivered, but nothing came. "
        "고객은 환불을 원합니다. She was charged twice; the second charge is still pending.\n"
        "Клиентка уже звонила дважды. She asks for an answer before the weekend."
    ),
    "questions": {
        "team": {
            "type": "choice",
            "instructions": "Who should take this ticket?",
            "criteria": {
                "payments": "charges, refunds and receipts",
                "delivery": "lost or late parcels",
                "repairs": None,
                "sales": "questions before an order",
            },
        },
        "mood": {
            "type": "score",
            "instructions": "How annoyed is she?",
            "criteria": ["not at all", "a little", "ready to leave"],
        },
        "refund": {"type": "noul", "instructions": "Does she want her money back?"},
    },
}
_FIELDS = ("state", "questions", "options", "paragraphs")


class Request(NamedTuple):
    """A checked request. `answers` gives, by question, a text that its head should hold."""

    where: str
    state: str
    questions: list[Question]
    answers: Mapping[str, str]


def read_requests(spec: Any, encoding: str, squad_options: int) -> Iterator[Request]:
    """Yield the requests of a file or of a Python value; with neither, the example."""
    if spec and isinstance(spec, str):
        path = Path(spec).expanduser()
        file = RecordFile(path, spec, text_encoding(encoding), _FIELDS, unique_keys=True)
        records = ((file.locate(number), record) for number, record in file.records())
    else:
        given = spec if isinstance(spec, list) else [spec or EXAMPLE]
        records = ((f"Request {number}", record) for number, record in enumerate(given, 1))
    for where, record in records:
        try:
            state, questions, answers = _parse(record, squad_options)
            yield Request(where, render(state, "state"), questions, answers)
        except InputError as error:
            raise InputError(f"{where}: {error}") from None


def _parse(record: Any, squad_options: int) -> tuple[Any, list[Question], dict[str, str]]:
    if not isinstance(record, Mapping):
        raise InputError("must be an object with state and questions.")
    if lookup(record, "assets"):
        raise InputError("assets holds an image or a file, and only text is taken.")
    if paragraphs := lookup(record, "paragraphs"):
        return _from_squad(paragraphs, squad_options)
    options = lookup(record, "options")
    if options is None or lookup(record, "questions") is not None:
        return lookup(record, "state"), parse_questions(lookup(record, "questions")), {}
    state, question = parse_row(record)
    return state, [question], {}


def _from_squad(paragraphs: Any, options: int) -> tuple[str, list[Question], dict[str, str]]:
    try:
        state = "\n".join(paragraph["context"] for paragraph in paragraphs)
        asked = {str(qa["id"]): qa for paragraph in paragraphs for qa in paragraph["qas"]}
        questions: dict[str, dict[str, Any]] = {
            name: {"type": "noul", "instructions": qa["question"]} for name, qa in asked.items()
        }
        answers = {name: qa["answers"][0]["text"] for name, qa in asked.items() if qa["answers"]}
    except (KeyError, TypeError):
        raise InputError("paragraphs is not in SQuAD's layout of context and qas.") from None
    if not options:
        return state, parse_questions(questions), answers
    pool = list(dict.fromkeys(answers.values()))
    for name, answer in answers.items():
        # Rivals are spread over the article: the next answers would be from the same paragraph.
        at, count = pool.index(answer), min(options, len(pool))
        offered = [pool[(at + step * len(pool) // count) % len(pool)] for step in range(count)]
        questions[name] |= {"type": "choice", "criteria": dict.fromkeys(offered)}
    return state, parse_questions(questions), answers
