"""A text's ids depend on nothing but the text, whatever an engine would make of it."""

import contextlib
import itertools
import json

import pytest
import regex
import tokenizers
from tokenizers import AddedToken, models, normalizers, pre_tokenizers, trainers

import korlab
from korlab import InputError, TokenBatch, load_tokenizer
from korlab.tokenization import (
    SPLITS,
    _definition,
    _encoders,
    _engines,
    byte_level_definition,
    spell,
    word_encoder,
)

from .awkward import awkward_texts

TEXTS = awkward_texts(200)
BYTES = {spell(bytes([byte])): byte for byte in range(256)}
SUPERBPE = SPLITS["superbpe"]
GPT2 = pre_tokenizers.ByteLevel(add_prefix_space=False)
DIGITS_THEN_GPT2 = pre_tokenizers.Sequence([pre_tokenizers.Digits(individual_digits=True), GPT2])


def split_by(pattern):
    split = pre_tokenizers.Split(tokenizers.Regex(pattern), "isolated")
    spelled = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    return pre_tokenizers.Sequence([split, spelled])


@pytest.fixture(scope="module")
def telling():
    """A function that makes a BPE whose merges cross every boundary, so any other cut shows."""
    engine = tokenizers.Tokenizer(models.BPE())
    engine.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    trainer = trainers.BpeTrainer(
        vocab_size=900, initial_alphabet=list(BYTES), max_token_length=5, show_progress=False
    )
    engine.train_from_iterator(TEXTS, trainer)

    def make(pre_tokenizer=GPT2, normalizer=None):
        made = tokenizers.Tokenizer.from_str(engine.to_str())
        made.pre_tokenizer, made.normalizer = pre_tokenizer, normalizer
        return made

    return make


@pytest.fixture(scope="module")
def pieces():
    """A function that makes a small WordPiece or Unigram tokenizer."""

    def make(kind, normalizer, pre_tokenizer):
        tokens = [
            "<unk>",
            "[SEP]",
            "</s>",
            "▁",
            "a",
            "##a",
            "7",
            "##7",
            "f",
            "##l",
            "##u",
            "l",
            "u",
        ]
        if kind == "Unigram":
            model = models.Unigram([(token, -1.1 - i) for i, token in enumerate(tokens)], 0)
        else:
            model = models.WordPiece(
                {token: i for i, token in enumerate(tokens)}, unk_token="<unk>"
            )
        made = tokenizers.Tokenizer(model)
        made.normalizer, made.pre_tokenizer = normalizer, pre_tokenizer
        made.add_special_tokens(tokens[:3])
        return made

    return make


def settled_with_right_ids(stock, texts=TEXTS, asked="auto"):
    """Compare with `tokenizers` on the file as it is, and return the engine that was used."""
    tokenizer = load_tokenizer(stock).with_engine(asked)
    stock.encode_special_tokens = True
    if not isinstance(stock.model, models.BPE):  # there korlab keeps specials from the model too
        stock = tokenizer.backend.engine
    right = [row.ids for row in stock.encode_batch(texts, add_special_tokens=False)]
    assert tokenizer.encode(texts).tolist() == right
    assert [tokenizer.encode([text]).tolist()[0] for text in texts[-18:]] == right[-18:]
    if guard := tokenizer.backend.fast.get(tokenizer.engine):  # and not by raising each time
        trusted = sorted(set(range(len(texts))) - set(guard._doubtful_rows(texts)))
        assert len(trusted) > len(texts) / 4
        assert guard.engine([texts[i] for i in trusted]).tolist() == [right[i] for i in trusted]
    return tokenizer.engine


@pytest.mark.parametrize("pattern", [*sorted(_definition.KNOWN), SUPERBPE.pattern, SUPERBPE.words])
def test_every_known_pattern_gives_the_references_ids_and_words(telling, pattern, monkeypatch):
    stock = telling(split_by(pattern))
    assert settled_with_right_ids(stock) == "fastokens"
    tokenizer = load_tokenizer(stock)
    right = word_encoder(tokenizer, TEXTS)(TEXTS)
    monkeypatch.setattr(_encoders, "WORTH_AN_ENGINE", 0)
    quick = word_encoder(tokenizer, TEXTS)
    assert quick.name == "regex"
    assert quick(TEXTS).tolist() == right.tolist()


def test_the_patterns_that_training_uses_are_known():
    assert {_definition._WORDS, _definition._PHRASES} <= _definition.KNOWN


@pytest.mark.parametrize("normalizer", [None, normalizers.NFC()])
@pytest.mark.parametrize("cut", [GPT2, DIGITS_THEN_GPT2, pre_tokenizers.ByteLevel()])
def test_added_tokens_are_matched_in_two_passes_and_not_inside_specials(telling, normalizer, cut):
    stock = telling(cut, normalizer)
    stock.add_tokens(["flu", "café", "tide", "  ", AddedToken("lu 9", normalized=False)])
    stock.add_special_tokens(["<|tide|>"])
    assert settled_with_right_ids(stock, [*TEXTS, "a\u1ac1\u0323", "x\u0898\u0323"]) == "fastokens"


@pytest.mark.parametrize("style", ["gemma", "llama", "always", "first"])
def test_a_bpe_with_byte_fallback_gives_the_references_ids(style):
    tokens = [*(f"<0x{byte:02X}>" for byte in range(256)), "▁", "a", "▁▁", "▁a", "aa", "▁▁▁"]
    merges = [("▁", "a"), ("a", "a"), ("▁", "▁"), ("▁▁", "▁"), ("▁", "▁▁")]
    vocab = {token: index for index, token in enumerate(tokens)}
    stock = tokenizers.Tokenizer(models.BPE(vocab, merges, byte_fallback=True))
    if style in ("always", "first"):
        stock.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme=style, split=False)
    else:
        prepend = [normalizers.Prepend("▁")] if style == "llama" else []
        stock.normalizer = normalizers.Sequence([*prepend, normalizers.Replace(" ", "▁")])
        stock.add_tokens(["flu", AddedToken("tide", normalized=False)])
    assert settled_with_right_ids(stock) == "fastokens"


def test_merged_byte_pieces_stay_with_the_reference():
    tokens = [*(f"<0x{byte:02X}>" for byte in range(256)), "▁", "▁<0xED>"]
    vocab = {token: index for index, token in enumerate(tokens)}
    stock = tokenizers.Tokenizer(models.BPE(vocab, [("▁", "<0xED>")], byte_fallback=True))
    stock.normalizer = normalizers.Replace(" ", "▁")
    assert settled_with_right_ids(stock, [" 한"]) == "tokenizers"


@pytest.mark.parametrize(("normalized", "engine"), [(True, "tokenizers"), (False, "splintr")])
def test_an_added_token_is_matched_after_normalizing_if_it_says_so(pieces, normalized, engine):
    stock = pieces("WordPiece", normalizers.BertNormalizer(), pre_tokenizers.BertPreTokenizer())
    stock.add_tokens([AddedToken(word, normalized=normalized) for word in ("flu", "cafe", "SEP")])
    assert settled_with_right_ids(stock) == engine
    [ids] = load_tokenizer(stock).with_engine("auto").encode(["FLU"]).tolist()
    assert ids == ([13] if normalized else [8, 9, 10])


@pytest.mark.parametrize(
    ("kind", "normalizer", "pre_tokenizer", "engine"),
    [
        ("WordPiece", None, pre_tokenizers.BertPreTokenizer(), "tokenizers"),
        ("WordPiece", normalizers.BertNormalizer(), pre_tokenizers.Whitespace(), "tokenizers"),
        ("Unigram", normalizers.NFKC(), pre_tokenizers.Metaspace(), "tokenizers"),
        ("Unigram", None, pre_tokenizers.Metaspace(split=False), "tokenizers"),
        ("Unigram", normalizers.Strip(), pre_tokenizers.Metaspace(), "splintr"),
    ],
)
def test_splintr_gets_only_the_steps_that_it_runs(pieces, kind, normalizer, pre_tokenizer, engine):
    assert settled_with_right_ids(pieces(kind, normalizer, pre_tokenizer)) == engine


def test_a_pattern_that_looks_far_ahead_stays_with_the_reference(telling):
    stock = telling(split_by(r"Q(?=Q*q)|[^ ]+| "))
    assert settled_with_right_ids(stock, asked="fastokens") == "tokenizers"
    assert "not known to give" in load_tokenizer(stock).with_engine("fastokens").warnings()[0]


def test_a_merge_joins_only_its_own_pair_whichever_engine_is_named():
    vocab = BYTES | {"yz": 256, "xy": 257, "xyz": 258}
    merges = [("y", "z"), ("x", "y"), ("xy", "z")]
    definition = byte_level_definition(vocab, merges, pattern=SPLITS["qwen2"].pattern, specials={})
    named = load_tokenizer(tokenizers.Tokenizer.from_str(definition)).with_engine("splintr")
    assert named.encode(["xyz"]).tolist() == [[ord("x"), 256]]
    assert named.engine == "fastokens" and "splintr is not known" in named.engine_note


def test_neither_dropout_nor_a_wrong_id_in_the_file_reaches_an_engine(telling, tmp_path):
    stock = telling()
    stock.add_tokens(["flu"])
    data = json.loads(stock.to_str())
    data["model"]["dropout"], data["added_tokens"][0]["id"] = 0.5, 5000
    (tmp_path / "odd.json").write_text(json.dumps(data))
    tokenizer = load_tokenizer(tmp_path / "odd.json").with_engine("fastokens")
    assert tokenizer.encode(TEXTS).tolist() == [row.ids for row in stock.encode_batch(TEXTS)]


def test_a_byte_without_a_token_sends_only_its_own_text_to_the_reference():
    tokens = [token for token, byte in BYTES.items() if byte != 5]
    stock = tokenizers.Tokenizer(models.BPE({token: i for i, token in enumerate(tokens)}, []))
    stock.pre_tokenizer, texts = GPT2, ["a", "", "b\x05", "c"]
    tokenizer = load_tokenizer(stock).with_engine("fastokens")
    assert tokenizer.backend.fast["fastokens"]._doubtful_rows(texts) == [2]
    assert tokenizer.count(texts).tolist() == [1, 0, 1, 1]


def cuts(pre_tokenizer, text):
    return [piece for piece, _ in pre_tokenizer.pre_tokenize_str(text)]


def every_text(alphabet, longest):
    for length in range(longest + 1):
        yield from map("".join, itertools.product(alphabet, repeat=length))


@pytest.mark.parametrize("pattern", _definition.LINEAR)
def test_the_linear_pattern_cuts_every_short_text_and_every_number_alike(pattern):
    # The patterns tell apart no more than these kinds of character around a digit.
    numbers = [
        f"{a}{'5' * n}{b}" for n in range(40) for a in ("", "a", "٣") for b in ("", " ", "٣")
    ]
    own, linear = split_by(pattern), split_by(_definition.LINEAR[pattern])
    for text in [*every_text("5٣a .", 4), *every_text("5a", 9), *numbers]:
        assert cuts(linear, text) == cuts(own, text)
        assert regex.findall(_definition.LINEAR[pattern], text) == regex.findall(pattern, text)


def test_one_pattern_cuts_as_digits_and_then_gpt2_do():
    one = split_by(SPLITS["smollm"].pattern)
    for text in every_text("5½s' \n", 5):
        assert cuts(one, text) == cuts(DIGITS_THEN_GPT2, text)


@pytest.mark.parametrize("engine", ["tokenizers", "fastokens"])
def test_a_long_number_is_counted_with_the_linear_pattern(loaded, engine):
    tokenizer = loaded("korlab-128k-v2").with_engine(engine)
    assert json.dumps(SUPERBPE.pattern) in tokenizer.definition
    running = json.loads(tokenizer.backend.engine.pre_tokenizer.__getstate__())["pretokenizers"]
    assert running[0]["pattern"]["Regex"] == _definition.LINEAR[SUPERBPE.pattern]
    assert tokenizer.count(["4" * 60_001]).tolist() == [20_001]
    assert tokenizer.encode(["4" * 30_001], offsets=True).offsets[:2].tolist() == [[0, 1], [1, 4]]


class Panic(BaseException):
    pass


@pytest.mark.parametrize("error", [ValueError, Panic])
def test_a_batch_on_which_an_engine_raises_goes_to_the_reference(telling, monkeypatch, error):
    stock = telling()
    tokenizer = load_tokenizer(stock).with_engine("fastokens")

    def fail(*_):
        raise error

    monkeypatch.setattr(_engines.Engine, "__call__", fail)
    assert tokenizer.encode(TEXTS).tolist() == [row.ids for row in stock.encode_batch(TEXTS)]


@pytest.fixture
def wrong_about_secrets(monkeypatch):
    """Make the engines drop an id from any text with the word `secret`."""
    right = _engines.Engine.__call__

    def wrong(self, texts):
        rows = zip(right(self, texts).tolist(), texts, strict=True)
        return TokenBatch.from_rows([ids[1:] if "secret" in text else ids for ids, text in rows])

    monkeypatch.setattr(_engines.Engine, "__call__", wrong)


@pytest.mark.usefixtures("wrong_about_secrets")
@pytest.mark.parametrize("texts", [["a secret"], ["a secret " * 1000], ["a", "a secret"] * 5000])
def test_a_difference_in_a_later_batch_stops_the_count(telling, texts):
    tokenizer = load_tokenizer(telling()).with_engine("auto")
    assert tokenizer.count(["a"]).tolist() == [1]
    with pytest.raises(InputError, match="engine set to tokenizers") as stop:
        tokenizer.count(texts)
    assert "secret" not in str(stop.value)


@pytest.mark.usefixtures("wrong_about_secrets")
@pytest.mark.parametrize("on_dask", [False, True])
def test_and_so_it_stops_a_study(small, tmp_path, monkeypatch, on_dask):
    monkeypatch.setattr("korlab.corpora._corpus.BATCH_TEXTS", 50)
    (tmp_path / "texts.txt").write_text("plain text\n" * 100 + "a secret\n" * 100)
    values = {
        "tokenizers": small["merged"],
        "corpus": tmp_path / "texts.txt",
        "engine": "fastokens",
    }
    with contextlib.ExitStack() as stack:
        if on_dask:  # in threads, so that the worker has the faulty engine too
            options = {"processes": False, "protocol": "inproc://", "dashboard_address": None}
            cluster = pytest.importorskip("distributed").LocalCluster(n_workers=1, **options)
            values["scheduler"] = stack.enter_context(cluster).scheduler_address
        with pytest.raises(InputError, match="cannot be trusted"):
            korlab.structure.run(**values)


@pytest.mark.slow
def test_a_new_mark_in_the_sample_does_not_choose_the_makers_library(loaded):
    assert loaded("qwen").with_engine("auto", ["o\u1ac1\u0323"]).engine == "fastokens"
