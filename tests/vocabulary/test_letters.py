"""Letters and syllables with a token of their own, against counts made in another way."""

from unicodedata import normalize

import pytest
import tokenizers

from korlab import Corpus, read_report, vocabulary
from korlab.cli._diff import compare
from korlab.tokenization import byte_level_definition, spell
from korlab.vocabulary import views

RUSSIAN = "абвгдеёжзийклмнопрстуфхцчшщъыьэюя"
SYLLABLES = [chr(code) for code in range(ord("가"), ord("힣") + 1)]
SETS = {
    "Russian letters, both cases": RUSSIAN + RUSSIAN.upper(),
    "common Hangul syllables": [c for c in SYLLABLES if len(c.encode("euc_kr")) == 2],
    "all Hangul syllables": SYLLABLES,
    "Devanagari in the corpus": "केलाॐ",
    "Hangul in the corpus": "한뷁",
}


def inspected(tokenizer, *texts):
    return vocabulary.run(tokenizer=tokenizer, alternatives=[], corpus=Corpus.from_texts(texts))


@pytest.mark.parametrize("name", ["modernbert", "uncased", "t5"])
def test_the_counts_are_those_of_the_tokenizers_library(name, loaded):
    engine = tokenizers.Tokenizer.from_str(loaded(name).definition)
    has_token = {
        "modernbert": lambda c: len(engine.encode(c, add_special_tokens=False)) == 1,
        "uncased": lambda c: engine.token_to_id(f"##{c}") is not None,
        "t5": lambda c: engine.token_to_id(c) is not None,
    }[name]
    report = inspected(loaded(name), "केला ॐ, 12 ❤️", normalize("NFD", "한뷁 한"))
    expected = [[title, len(own), sum(map(has_token, own))] for title, own in SETS.items()]
    assert views.letters(report).frame.to_numpy().tolist() == expected
    assert [row[1] for row in expected[:3]] == [66, 2350, 11172] and expected[0][2]


def test_a_token_that_is_unreachable_or_holds_a_space_does_not_count():
    vocab = {spell(bytes([byte])): byte for byte in range(256)}
    merges = [list(spell("а".encode())), list(spell(" б".encode())[:2])]
    merges.append([spell(" б".encode())[:2], spell(" б".encode())[2]])
    for token in [*map("".join, merges), spell("в".encode())]:
        vocab[token] = len(vocab)
    definition = byte_level_definition(vocab, merges, pattern=".+", specials={})
    report = inspected(tokenizers.Tokenizer.from_str(definition), "а б в")
    (own,) = report.results["tokenizers"].values()
    assert own["letters"]["Cyrillic in the corpus"] == {"total": 3, "with_token": 1}


def test_the_new_counts_do_not_fail_a_diff_against_a_released_report(root):
    old = read_report(root / "tests/fixtures/v2/runs/vocabulary")
    new = old.model_copy(deep=True)
    for own in new.results["tokenizers"].values():
        own["letters"] = {"all Hangul syllables": {"total": 11172, "with_token": 3}}
    assert [change.counts for change in compare(old, new, 0)] == [False, False]
