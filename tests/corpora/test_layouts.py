"""Which field is the text: layouts that are known, and doubts that must stop a run."""

import json
import os
import subprocess
import sys

import datasets
import pandas as pd
import pyarrow as pa
import pytest

import korlab
from korlab import Corpus, InputError, display, load_corpus


def lines(*records):
    return "\n".join(json.dumps(record, ensure_ascii=False) for record in records)


@pytest.fixture
def read(tmp_path):
    def read(name, content, **options):
        (tmp_path / name).write_text(content)
        return [
            text for domain in load_corpus(tmp_path / name, **options).values() for text in domain
        ]

    return read


SHAREGPT = {
    "id": "row_0",
    "conversations": [{"from": "human", "value": "창문 열어"}, {"from": "gpt", "value": "네"}],
}
TURNS = [{"role": "user", "content": "Доброе утро"}]
CALL = {"name": "dim", "arguments": '{"방": "안방"}'}
MESSAGES = [
    {"id": 1, "type": "service", "date": "2026-01-01T09:00:00", "text": ""},
    {"id": 2, "type": "message", "date": "2026-01-01T09:01:00", "from": "А", "text": "Да"},
    {
        "id": 3,
        "type": "message",
        "date": "2026",
        "text": ["Обед ", {"type": "bold", "text": "в час"}],
    },
]
REVIEWS = 'id\tdocument\tlabel\n7\t"음악"이 좋다\t1\n8\t\t0\n'


@pytest.mark.parametrize(
    ("name", "content", "options", "texts"),
    [
        ("a.jsonl", lines(SHAREGPT), {}, ["창문 열어", "네"]),
        ("a.json", lines(SHAREGPT), {"roles": "user"}, ["창문 열어"]),
        ("a.json", lines([SHAREGPT]), {"roles": "GPT"}, ["네"]),
        ("a.jsonl", lines({"model": "m", "conversation": TURNS}), {}, ["Доброе утро"]),
        ("a.jsonl", lines(TURNS), {}, ["Доброе утро"]),
        ("a.jsonl", lines({"id": "x", "messages": json.dumps(TURNS)}), {}, ["Доброе утро"]),
        ("a.csv", pd.DataFrame({"messages": [TURNS]}).to_csv(), {}, ["Доброе утро"]),
        ("a.csv", pd.DataFrame({"log": [TURNS]}).to_csv(index=False), {}, ["Доброе утро"]),
        (
            "a.jsonl",
            lines(
                [
                    {"role": "assistant", "content": None, "tool_calls": [{"function": CALL}]},
                    {"role": "assistant", "function_call": CALL | {"arguments": {"방": "안방"}}},
                    {
                        "role": "assistant",
                        "content": [{"type": "tool_use", "name": "f", "input": 1}],
                    },
                ]
            ),
            {},
            ['dim {"방": "안방"}', 'dim {"방": "안방"}', "f 1"],
        ),
        ("a.json", lines({"name": "Чат", "id": 9, "messages": MESSAGES}), {}, ["Да", "Обед в час"]),
        ("a.json", lines({"chats": {"list": [{"messages": MESSAGES}]}}), {}, ["Да", "Обед в час"]),
        ("a.csv", ',sentence,label\n0,"Да, мам",0\n1,문 닫아,1\n', {}, ["Да, мам", "문 닫아"]),
        (
            "a.csv",
            "id,type,message\n1,text,안녕\n2,image,그림\n",
            {"text_field": "message"},
            ["안녕", "그림"],
        ),
        ("a.txt", REVIEWS, {"text_field": "document"}, ['"음악"이 좋다']),
        ("a.txt", REVIEWS, {}, ['"음악"이 좋다']),
        ("a.txt", "if x:\n\treturn 1\n", {}, ["if x:", "\treturn 1"]),
        ("a.csv", "고마워\n문 좀, 닫아 줘\n", {"header": False}, ["고마워", "문 좀, 닫아 줘"]),
        ("a.csv", "1;да\n2;нет\n", {"header": False}, ["да", "нет"]),
        ("a.txt", "1\tда\n2\tнет\n", {"header": False}, ["да", "нет"]),
        ("a.csv", "a,да\nb,нет\n", {"header": False, "text_field": "column 2"}, ["да", "нет"]),
        ("a.csv", "a,да\nb,нет\n", {"header": ["id", "text"]}, ["да", "нет"]),
        ("a.csv", "리뷰\n좋아요\n", {"header": True}, ["좋아요"]),
        ("a.csv", "Export\n\ntext\nда\n", {}, ["да"]),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_known_layouts(read, name, content, options, texts):
    assert read(name, content, **options) == texts


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (
            "a.csv",
            "id,type,message\n1,text,안녕\n2,image,그림\n",
            "text_field.*'id', 'type', 'message'",
        ),
        (
            "a.csv",
            "id,type,message\n\na,text,안녕\nb,image,그림\n",
            "text_field.*'id', 'type', 'message'",
        ),
        ("a.csv", "고마워\n문 좀 닫아 줘\n", "no header.*set header to false"),
        ("a.csv", "yes\ntext\nno\n", "no header"),
        ("a.csv", "1,text,안녕\n2,image,그림\n", "no header"),
        ("a.csv", "id,note\nrow_0,\nrow_1,\n", "text_field"),
        ("a.jsonl", lines({"id": "row_0", "label": 1}), "text_field.*'id', 'label'"),
        ("a.jsonl", lines({"title": "첫 글", "paragraphs": ["a"]}), "text_field"),
        ("a.jsonl", lines({"title": "첫 글", "body": None}), "text_field"),
        ("a.jsonl", lines({"chosen": TURNS, "rejected": TURNS}), "'chosen', 'rejected'"),
        ("a.json", lines({"post": "첫 글", "tags": ["a", "b"]}), "'post', 'tags'"),
        ("a.csv", "messages\n\"[{'role': 'user'}\n {'role': 'user'}]\"\n", "line 2.*neither JSON"),
    ],
    ids=lambda value: value[:30],
)
def test_doubt_stops_with_the_fields_and_the_parameter(read, name, content, message):
    with pytest.raises(InputError, match=message):
        read(name, content)


def test_every_role_must_occur_however_late(read):
    log = lines(*[TURNS] * 500, [{"role": "assistant", "content": "Да"}])
    assert len(read("a.jsonl", log, roles=["user", "assistant"])) == 501
    with pytest.raises(InputError, match=r"'asistant'.*occur are: assistant, user"):
        read("a.jsonl", log, roles=["user", "asistant"])


@pytest.mark.parametrize("make", [pd.DataFrame, datasets.Dataset.from_dict, pa.table])
@pytest.mark.parametrize("load", [load_corpus, Corpus.from_texts])
def test_tables_in_memory_give_their_text_column(make, load):
    assert list(load(make({"id": ["a", "b", "c"], "text": ["да", None, "нет"]}))["texts"]) == [
        "да",
        "нет",
    ]
    with pytest.raises(InputError, match="text_field"):
        load(make({"q": ["да"], "a": ["нет"]}))


@pytest.mark.parametrize("later", ["другой", "второй\nтретий", "", None])
def test_a_file_that_changes_after_loading_is_refused(later, tmp_path):
    path = tmp_path / "a.txt"
    path.write_text("первый")
    corpus = load_corpus(path)
    os.utime(path, (1, 1))
    assert list(corpus["a"]) == ["первый"]  # only touched
    path.unlink() if later is None else path.write_text(later)
    with pytest.raises(InputError, match=r"has changed|Cannot read"):
        korlab.structure.run(corpus=corpus, tokenizers="tekken")


def test_the_report_and_the_answer_say_what_was_read(small, tmp_path):
    (tmp_path / "log.jsonl").write_text(lines(*[SHAREGPT] * 9) + "\n{broken")
    values = {"corpus": tmp_path / "log.jsonl", "tokenizers": small["bytes"], "stop_after": 3}
    report = korlab.structure.run(**values, include_examples=True)
    (read,) = report.inputs.corpora
    assert (read.records, read.texts, read.stopped_early) == (3, 6, True)
    assert (
        "log (3 records; JSON Lines, ShareGPT; field conversations)" in display.answer(report).text
    )
    assert "no random sample" in display.answer(report).text
    assert "창문 열어" in display.what_was_read(report).markup
    assert "창문" not in korlab.structure.run(**values).model_dump_json()


@pytest.mark.parametrize("content", [lines({"text": "да"}, {"text": "нет"}), "да\nнет\n"])
def test_a_pipe_is_copied_so_that_it_can_be_read_twice(content):
    reading, writing = os.pipe()
    with os.fdopen(writing, "w") as stream:
        stream.write(content)
    with os.fdopen(reading):
        (domain,) = load_corpus(f"/dev/fd/{reading}").values()
    assert list(domain) == list(domain) == ["да", "нет"]


@pytest.mark.slow  # starts a kernel
@pytest.mark.parametrize(
    "line", ["cat a.jsonl | {} /dev/stdin", "{} <(cut -d'\"' -f4 a.jsonl)"], ids=["stdin", "fd"]
)
def test_a_pipe_is_read(line, small, tmp_path):
    (tmp_path / "a.jsonl").write_text(lines({"text": "да"}, {"text": "нет"}))
    command = f"{sys.executable} -m korlab run structure -p tokenizers {small['bytes']}"
    command += " -p include_examples true -p corpus"
    subprocess.run(["bash", "-ec", line.format(command)], cwd=tmp_path, check=True)
    report = korlab.read_report(tmp_path / "korlab-out/structure")
    assert report.inputs.corpora[0].first_texts == ["да", "нет"]


def test_a_first_row_that_may_be_data_stays_private_when_the_domain_field_is_missing(tmp_path):
    (path := tmp_path / "a.csv").write_text("비밀 문장,home\n다른 문장,work\n", encoding="utf-8")
    with pytest.raises(InputError, match="has no field 'topic'") as caught:
        load_corpus(path, domain_field="topic")
    assert "비밀" not in caught.value.without_quotes
