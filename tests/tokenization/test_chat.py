"""Logged conversations cost what `apply_chat_template` would send."""

import json

import pytest
from transformers import PreTrainedTokenizerFast

from korlab import InputError, load_tokenizer
from korlab.corpora import Fields
from korlab.tokenization import ChatTemplate

TEMPLATE = (
    "{% for m in messages %}<|turn|>{{ m.role }}\n{{ CONTENT }}{% if 'tool_calls' in m %}<calls>"
    "{% for call in m.tool_calls %}{{ call.function.name }}{{ ARGUMENTS }}{% endfor %}"
    "{% endif %}{% endfor %}"
)
TO_JSON = "call.function.arguments | tojson"
ITEMS = "call.function.arguments.items() | list"
JOINED = "':' + call.function.arguments"
ARGUMENTS = {"방": "안방", "밝기": None}
LOGGED = json.dumps(ARGUMENTS, separators=(",", ":"))
PARTS = [{"type": "text", "text": "불"}, {"type": "text", "text": "꺼"}]


def calling(arguments, **others):
    call = {"type": "function", "function": {"name": "dim", "arguments": arguments}}
    return {"role": "assistant", "tool_calls": [call], **others}


@pytest.fixture
def counts(small):
    """Return korlab's count of the logged turn, and that of transformers for the one sent."""

    def counts(logged, sent, content="m.content", arguments=TO_JSON):
        stock = PreTrainedTokenizerFast(tokenizer_file=small["bytes"], eos_token="<|turn|>")
        stock.chat_template = TEMPLATE.replace("CONTENT", content).replace("ARGUMENTS", arguments)
        fields = Fields("messages", chat=True, whole=True)
        conversation = fields.conversation({"messages": [logged]}, str)
        (own,) = ChatTemplate.of(load_tokenizer(stock)).count([conversation])
        return own, len(stock.apply_chat_template([sent], return_dict=False))

    return counts


@pytest.mark.parametrize("arguments", [TO_JSON, ITEMS])
@pytest.mark.parametrize(
    ("logged", "sent"),
    [(LOGGED, ARGUMENTS), (ARGUMENTS, ARGUMENTS), *((bad, {}) for bad in ("", None, '{"a', "[1]"))],
)
def test_arguments_are_parsed_as_vllm_parses_them(counts, logged, sent, arguments):
    own, right = counts(calling(logged), calling(sent), arguments=arguments)
    assert own == right


def test_a_template_that_takes_arguments_only_as_a_string_gets_the_logged_one(counts):
    own, right = counts(calling(LOGGED), calling(LOGGED), arguments=JOINED)
    assert own == right


@pytest.mark.parametrize("content", ["m.content", "m.content | trim", "m.get('content', '-')"])
def test_null_content_is_left_out(counts, content):
    turn = calling(ARGUMENTS, content=None)
    own, right = counts(turn, turn, content)
    assert own == right


@pytest.mark.parametrize(("logged", "sent"), [(None, ""), (PARTS, "불\n꺼")])
def test_a_template_that_needs_a_string_gets_one(counts, logged, sent):
    turns = calling(LOGGED, content=logged), calling(ARGUMENTS, content=sent)
    own, right = counts(*turns, "'>' + m.content")
    assert own == right


def test_a_part_that_is_no_text_is_not_left_out_silently(counts):
    turn = {"role": "user", "content": [*PARTS, {"type": "image"}]}
    with pytest.raises(InputError, match="fails on a conversation, with TypeError"):
        counts(turn, turn, "'>' + m.content")


def test_an_empty_list_of_calls_is_none(counts):
    turn = {"role": "assistant", "content": "네"}
    own, right = counts(turn | {"tool_calls": []}, turn)
    assert own == right


def test_a_special_token_escaped_in_arguments_stays_text(counts):
    own, right = counts(calling('{"a": "\\u003c|turn|>"}'), calling({"a": "<|tern|>"}))
    assert own == right
