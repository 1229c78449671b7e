"""Values as people type them, or as NumPy hands them over."""

import numpy as np
import pytest

from korlab import Corpus, InputError, training
from korlab.cli._commands import gather
from korlab.study import open_chapter

TEXTS = Corpus.from_texts([f"{n}번 방의 불을 {verb}" for n in range(20) for verb in ("켜", "꺼")])


@pytest.mark.parametrize(
    ("typed", "tokens"),
    [
        ("[INST]", ["[INST]"]),
        (" [/INST] ", ["[/INST]"]),
        ("[unused0]", ["[unused0]"]),
        ("[null]", ["[null]"]),
        ("[*]", ["[*]"]),
        ("<|a|>", ["<|a|>"]),
        ("[]", []),
        ("[<a>]", ["<a>"]),
        ("[<a>,<b>]", ["<a>", "<b>"]),
        ('["[INST]","[/INST]"]', ["[INST]", "[/INST]"]),
        ("[[INST], [/INST], <a>]", ["[INST]", "[/INST]", "<a>"]),
    ],
)
def test_special_tokens_as_they_are_typed(typed, tokens, recwarn):
    assert gather(open_chapter("training"), [], [("special_tokens", typed)]) == {
        "special_tokens": tokens
    }
    made = training.train(TEXTS, 270, special_tokens=typed)
    assert list(made.special_tokens.values())[3:] == tokens
    assert not recwarn


def test_a_recipe_may_leave_bracketed_tokens_unquoted(tmp_path):
    (tmp_path / "recipe.yaml").write_text("special_tokens:\n  - [INST]\n  - <a>\n")
    values = gather(open_chapter("training"), [str(tmp_path / "recipe.yaml")], [])
    assert values == {"special_tokens": ["[INST]", "<a>"]}


@pytest.mark.parametrize(
    ("name", "typed"),
    [
        ("special_tokens", "<a>,<b>"),
        ("special_tokens", "<a><b>"),
        ("special_tokens", "[INST],[/INST]"),
        ("special_tokens", "[a,b]"),
        ("blocklist", "http,www"),
    ],
)
def test_one_value_that_looks_like_several_gets_a_warning(name, typed):
    with pytest.warns(UserWarning, match="taken as one"):
        training.train(TEXTS, 270, **{name: typed})
    values = gather(open_chapter("training"), [], [(name, typed)])
    report = training.run(corpus=TEXTS, vocab_size=270, baselines=[], **values)
    assert report.parameters[name] == [typed]
    assert f"{name}: {typed!r} was taken as one" in report.results["warnings"][0]


@pytest.mark.parametrize("typed", ["<a>, <b>", "[a, b]", "INST"])
def test_other_special_tokens_are_refused_with_an_example(typed):
    with pytest.raises(InputError, match="several as a list"):
        training.train(TEXTS, 270, special_tokens=typed)


@pytest.mark.parametrize("number", [np.int64, np.uint16, np.uint64])
def test_numpy_integers_are_numbers(number):
    made = training.train(TEXTS, number(280), min_documents=number(2), seed=number(1))
    assert made.sha256 == training.train(TEXTS, 280, min_documents=2, seed=1).sha256
    assert training.extend(made, "ko-commands", number(5)).vocab_size == made.vocab_size + 5
    pruned, right = (training.prune(made, TEXTS, size) for size in (number(265), 265))
    assert (pruned.name, pruned.results) == (right.name, right.results)
