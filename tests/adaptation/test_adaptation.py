"""Tiny models of three kinds, checked against direct computations."""

import json
import math
import re
import shutil
from itertools import cycle, islice

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file
from tokenizers import (
    Tokenizer,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
    processors,
    trainers,
)

import korlab
from korlab import Corpus, InputError, adaptation, display, training
from korlab.adaptation import _learning, _replies, _scoring, views
from korlab.adaptation._learning import Sequences
from korlab.adaptation._model import ChangingModel, Model
from korlab.adaptation._run import _read
from korlab.adaptation._scoring import IGNORE, MaskedWords, NextToken, Window

SIZES = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
QUICK = {"fit_tokens": 1000, "sequence_length": 32, "scored_kib": 1, "replay": "python-code"}
QUICK |= {"corpus": "ko-constitution", "replies": 2, "reply_bytes": 16}
GENERATORS = ["llama", "llama-untied-padded-bf16", "gpt2", "phi-with-bias"]


@pytest.fixture(scope="module")
def english():
    return list(korlab.load_corpus("en-interface")["en-interface"])


@pytest.fixture(scope="module")
def folders(tmp_path_factory, english, law):
    """Model folders by kind. The generators' special tokens come last, so pruning moves them."""
    root = tmp_path_factory.mktemp("models")
    bpe = Tokenizer(models.BPE())
    bpe.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    bpe.decoder, alphabet = decoders.ByteLevel(), pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=398, initial_alphabet=alphabet, show_progress=False)
    bpe.train_from_iterator(english, trainer)
    spelled = transformers.PreTrainedTokenizerFast(
        tokenizer_object=bpe, bos_token="<s>", eos_token="</s>"
    )
    letters = sorted(set("".join(english + law)) - set(" 법"))
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *(f"##{c}" for c in letters)]
    pieces = Tokenizer(models.WordPiece({t: i for i, t in enumerate(tokens)}, unk_token="[UNK]"))
    pieces.normalizer, pieces.pre_tokenizer = normalizers.NFC(), pre_tokenizers.BertPreTokenizer()
    pieces.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    roles = {f"{r}_token": f"[{r.upper()}]" for r in ("pad", "unk", "cls", "sep", "mask")}
    by_pieces = transformers.PreTrainedTokenizerFast(tokenizer_object=pieces, **roles)

    ids = {"vocab_size": 400, "bos_token_id": 398, "eos_token_id": 399}
    wide = SIZES | {"intermediate_size": 48, "initializer_range": 0.2}
    configs = {
        "llama": transformers.LlamaConfig(**wide, **ids, tie_word_embeddings=True),
        "llama-untied-padded-bf16": transformers.LlamaConfig(**wide, **ids | {"vocab_size": 448}),
        "gpt2": transformers.GPT2Config(**SIZES, **ids, initializer_range=0.2),
        "phi-with-bias": transformers.PhiConfig(**wide, **ids),
        "bert": transformers.BertConfig(**wide, vocab_size=len(tokens)),
    }
    torch.manual_seed(0)
    for kind, config in configs.items():
        model = auto_class(kind).from_config(config)
        if (bias := model.get_output_embeddings().bias) is not None:
            bias.data.normal_()
        model.to(torch.bfloat16 if "bf16" in kind else torch.float32).save_pretrained(root / kind)
        (by_pieces if kind == "bert" else spelled).save_pretrained(root / kind)
    return {kind: root / kind for kind in configs}


@pytest.fixture
def adapt(folders, tmp_path, monkeypatch):
    monkeypatch.setattr(_learning, "_LEAST_STEPS", 30)  # they are half of a tiny model's run

    def adapt(kind, **values):
        extending = {} if "tokenizer" in values else {"new_tokens": 70}
        given = QUICK | extending | {"checkpoint_dir": tmp_path / "state"} | values
        return adaptation.run(model=folders.get(kind, kind), output_dir=tmp_path / "out", **given)

    return adapt


def auto_class(kind):
    return getattr(transformers, f"AutoModelFor{'Masked' if kind == 'bert' else 'Causal'}LM")


def stock(kind, folder):
    model = auto_class(kind).from_pretrained(folder, dtype="float32").eval()
    return model.requires_grad_(False), transformers.AutoTokenizer.from_pretrained(folder)


def direct_bits_per_byte(model, tokenizer, texts):
    nats = 0
    for text in texts:
        own = tokenizer(text, add_special_tokens=False).input_ids
        ids = torch.tensor([[tokenizer.bos_token_id, *own]])
        nats += model(ids, labels=ids).loss.item() * len(own)
    return nats / math.log(2) / sum(len(text.encode()) for text in texts)


@pytest.mark.parametrize("kind", GENERATORS)
def test_bits_per_byte_equal_a_direct_computation(kind, adapt, folders, english, tmp_path):
    texts = [*english[:20], "제1조 대한민국은 민주공화국이다 😀"]
    report = adapt(kind, evaluate=Corpus.from_texts(texts), scored_kib=0)
    cost = report.results["bits_per_byte"]["texts"]
    for side, folder in (("before", folders[kind]), ("after", tmp_path / "out/model")):
        assert cost[side] == pytest.approx(direct_bits_per_byte(*stock(kind, folder), texts), 1e-4)
    assert cost["interval"][0] < cost["change_percent"] < cost["interval"][1]
    assert report.results["bits_per_byte"]["ko-constitution"]["tokens_saved_percent"] > 25
    model, tokenizer = stock(kind, tmp_path / "out/model")
    prompt = tokenizer("대한민국", return_tensors="pt")
    assert model.generate(**prompt, max_new_tokens=3, min_new_tokens=3).shape[1] > 3
    assert not list((tmp_path / "state").iterdir())


@pytest.mark.parametrize("context_length", [512, 24])
def test_repeating_equals_a_direct_computation(context_length, adapt, folders, tmp_path):
    texts = ["대한민국의 영토는 " * 10, "Open the file"]
    given = {"evaluate": Corpus.from_texts(texts), "context_length": context_length}
    cost = adapt("llama", **given).results["repeating"]["texts"]
    # A passage is 80 characters, halved until both copies fit under both tokenizers.
    passages = [texts[0][: 80 if context_length == 512 else 2], texts[1]]
    assert cost["scored_bytes"] == len("".join(passages).encode())
    for side, folder in (("before", folders["llama"]), ("after", tmp_path / "out/model")):
        (model, tokenizer), nats = stock("llama", folder), 0
        for passage in passages:
            shown, again = tokenizer([passage + "\n", passage], add_special_tokens=False).input_ids
            ids = torch.tensor([[tokenizer.bos_token_id, *shown, *again]])
            labels = torch.tensor([[IGNORE] * (1 + len(shown)) + again])
            nats += model(ids, labels=labels).loss.item() * len(again)
        assert cost[side] == pytest.approx(nats / math.log(2) / cost["scored_bytes"], 1e-4)


def test_an_encoder_gets_only_the_characters_that_it_lacks_by_default(adapt):
    report = adapt("bert", new_tokens=500)
    assert report.results["rows"]["new"] == 2  # 법 and ##법
    assert "For longer tokens too" in " ".join(report.verdict.warnings)
    assert report.results["repeating"] == {}
    assert adapt("bert", new_tokens=500, characters_only=False).results["rows"]["new"] > 100


def test_the_curve_is_scored_in_float32_when_training_is_not(adapt, monkeypatch):
    plain = adapt("llama", steps=1).results["curve"]["points"][0]
    arguments = transformers.TrainingArguments
    monkeypatch.setenv("ACCELERATE_MIXED_PRECISION", "no")  # so that Trainer's value is undone
    monkeypatch.setattr(
        _learning.transformers,
        "TrainingArguments",
        lambda **given: arguments(**given | {"bf16": True}),
    )
    assert adapt("llama", steps=1).results["curve"]["points"][0] == plain


@pytest.mark.parametrize(
    ("kind", "init"),
    [*((kind, init) for kind in GENERATORS for init in ("mean", "fitted")), ("bert", "random")],
)
def test_kept_tokens_keep_their_rows_and_logits(kind, init, adapt, folders, tmp_path):
    rows = adapt(kind, init=init).results["rows"]
    (old, tokenizer), (new, _) = stock(kind, folders[kind]), stock(kind, tmp_path / "out/model")
    size, ids = len(tokenizer), tokenizer("Open the file", return_tensors="pt").input_ids
    assert torch.allclose(old(ids).logits[..., :size], new(ids).logits[..., :size], atol=1e-5)
    before, after = (
        load_file(f / "model.safetensors") for f in (folders[kind], tmp_path / "out/model")
    )
    for name, weights in before.items():
        kept = slice(size if len(weights) == old.config.vocab_size else None)
        assert after[name].dtype == weights.dtype and torch.equal(after[name][kept], weights[kept])
    tied = new.get_input_embeddings().weight is new.get_output_embeddings().weight
    assert tied == rows["tied_after"] == (rows["tied_before"] and init != "fitted")
    assert rows["table"] == (512 if "padded" in kind else size + 70)


def test_the_mean_is_that_of_a_tokens_pieces(adapt, folders, tmp_path):
    adapt("phi-with-bias", init="mean")
    model, _ = stock("phi", tmp_path / "out/model")
    tables = [model.get_input_embeddings().weight, model.lm_head.weight, model.lm_head.bias]
    for line in (tmp_path / "out/model/new_tokens.jsonl").read_text().splitlines():
        row = json.loads(line)
        assert all(torch.allclose(t[row["id"]], t[row["base_ids"]].mean(dim=0)) for t in tables)


def test_fitting_beats_the_mean_and_replay_protects_the_old_language(adapt, monkeypatch):
    monkeypatch.undo()  # the whole fit
    runs = [
        adapt("llama", **values)
        for values in ({"init": "mean"}, {"replay": ""}, {"replay": "en-interface"})
    ]
    mean, alone, mixed = (report.results["bits_per_byte"] for report in runs)
    assert mixed["ko-constitution"]["after"] < 0.95 * mean["ko-constitution"]["after"]
    assert mixed["en-interface"]["after"] < alone["en-interface"]["after"]


@pytest.mark.parametrize("other", ["pruned", "different", "sentencepiece"])
def test_another_tokenizer_gets_the_rows_of_what_it_shares(
    other, adapt, folders, fallback_model, tmp_path
):
    base = korlab.load_tokenizer(folders["llama"])
    tokenizer = {
        "pruned": lambda: training.prune(base, "en-interface", 330),
        "different": lambda: training.train(["en-interface", "ko-constitution"], 700),
        "sentencepiece": lambda: korlab.load_tokenizer(fallback_model),
    }[other]()
    report = adapt("llama", tokenizer=tokenizer, init="mean")
    (old, _), (new, loaded) = (
        stock("llama", folders["llama"]),
        stock("llama", tmp_path / "out/model"),
    )
    old_ids = {data: index for index, data in base.bytes_by_id().items()}
    pairs = [(i, old_ids[data]) for i, data in tokenizer.bytes_by_id().items() if data in old_ids]
    pairs += [(tokenizer.special_ids[role], base.special_ids[role]) for role in ("bos", "eos")]
    assert len(pairs) == report.results["rows"]["shared"] > 300
    assert all(torch.equal(new.lm_head.weight[i], old.lm_head.weight[j]) for i, j in pairs)
    for settings in (new.config, new.generation_config):
        assert settings.eos_token_id == loaded.eos_token_id != 399
        assert settings.bos_token_id == loaded.bos_token_id


def test_a_tokenizer_that_loses_text_fails(adapt, loaded):
    report = adapt("llama", tokenizer=loaded("t5"), init="random", max_regression_percent=1000)
    assert (
        report.verdict.status == "fail" and "that the base could read" in report.verdict.reasons[0]
    )
    assert report.results["bits_per_byte"]["ko-constitution"]["after"] is None
    assert display.answer(report).text and views.costs(report).text


def test_the_verdict_goes_by_the_worst_domain_whatever_is_saved(adapt, english):
    failed = adapt("llama", init="mean", max_regression_percent=0.1)
    costs = failed.results["bits_per_byte"]
    assert costs["ko-constitution"]["change_percent"] < 0 < costs["en-interface"]["change_percent"]
    assert failed.verdict.status == "fail" and "'en-interface'" in failed.verdict.reasons[0]
    few_replies = adapt("llama", init="mean", max_regression_percent=50).verdict
    assert few_replies.status == "undecided" and "Too few replies" in few_replies.reasons[0]
    unheard = adapt("llama", init="mean", max_regression_percent=50, replies=0).verdict
    assert unheard.status == "pass" and "Not tested: what it writes" in unheard.reasons[2]
    few = Corpus.from_texts(english[:5])
    unsure = adapt("llama", init="mean", max_regression_percent=50, evaluate=few, replies=0)
    assert unsure.verdict.status == "undecided"


@pytest.fixture(scope="module")
def pair(folders):
    base = korlab.load_tokenizer(folders["llama"])
    return base, training.train(["ko-constitution"], 600)


@given(text=st.text("대한민국은 법률 the😀\n", min_size=1, max_size=150), length=st.integers(8, 40))
def test_both_models_score_the_same_bytes_after_the_same_context(pair, text, length):
    starts = tuple(tokenizer.special_ids["bos"] for tokenizer in pair)
    exam, scored = NextToken([text], pair, starts, length, 0), b""
    for stretch in exam.stretches:
        sides = set()
        for tokenizer, (ids, targets) in zip(pair, stretch.windows, strict=True):
            assert len(ids) <= length
            parts = ids[1 : 1 + (targets == IGNORE).sum()], targets[targets != IGNORE]
            sides.add(tuple(bytes(tokenizer.join_bytes(part)[0]) for part in parts))
        ((context, own),) = sides
        assert scored.endswith(context) and len(own) == stretch.size
        scored += own
    assert scored == text.encode()


@pytest.mark.parametrize("kind", ["bert", "mobilebert"])  # the second does not call its head
@pytest.mark.parametrize("count", [1, 2])
def test_only_the_targets_are_scored(kind, count):
    sizes = SIZES | {"vocab_size": 20, "embedding_size": 16, "intra_bottleneck_size": 16}
    config = transformers.AutoConfig.for_model(kind, intermediate_size=16, **sizes)
    model = transformers.AutoModelForMaskedLM.from_config(config).eval().requires_grad_(False)
    windows = [([2, 4, 7, 4, 3], [IGNORE, 9, IGNORE, 8, IGNORE]), ([2, 4, 3], [IGNORE, 5, IGNORE])]
    windows = [Window(*map(torch.tensor, window)) for window in windows[:count]]
    right = [
        model(ids[None], labels=targets[None]).loss * (targets != IGNORE).sum() / math.log(2)
        for ids, targets in windows
    ]
    assert _scoring._bits(model, windows, 12)[:, 1] == pytest.approx(list(map(float, right)), 1e-4)


def test_an_encoder_is_scored_on_the_same_masked_words(adapt, folders, law, tmp_path):
    texts = [text for text in law[:60] if len(text) < 200]
    cost = adapt("bert", evaluate=Corpus.from_texts(texts), scored_kib=0).results["bits_per_byte"][
        "texts"
    ]
    both = folders["bert"], tmp_path / "out/model"
    exam = MaskedWords(texts, list(map(korlab.load_tokenizer, both)), (), 512, 0)
    hidden = []
    for side, folder in enumerate(both):
        (model, tokenizer), nats, words = stock("bert", folder), 0, ""
        by_place = {}
        for stretch in exam.stretches:
            ids, targets = stretch.windows[side]
            if scored := {at: int(found) for at, found in enumerate(targets) if found != IGNORE}:
                loss = model(torch.tensor(ids[None]), labels=torch.tensor(targets[None])).loss
                nats += loss.item() * len(scored)
                by_place |= scored
            if stretch.size:  # the last round of these words
                in_order = [by_place.pop(at) for at in sorted(by_place)]
                words += "".join(tokenizer.convert_ids_to_tokens(in_order))
        hidden.append(words.replace("##", ""))
        right = nats / math.log(2) / len(hidden[-1].encode())
        assert cost[("before", "after")[side]] == pytest.approx(right, 1e-4)
    assert hidden[0] == hidden[1] and "법" not in hidden[0]
    lost = sum("법" in word for text in set(texts) for word in text.split())
    assert (cost["unreadable_before"], cost["unreadable_after"]) == (lost, 0) != (0, 0)


@pytest.mark.parametrize(("length", "scored"), [(3, [1, 1, 1]), (10, [1] * 7 + [3])])
def test_a_masked_word_is_uncovered_from_the_left(length, scored, folders):
    tokenizer, word = korlab.load_tokenizer(folders["bert"]), "국" * length
    exam = MaskedWords([word], (tokenizer, tokenizer), (), 512, 0)
    whole, mask = tokenizer.encode([word])[0].tolist(), tokenizer.special_ids["mask"]
    assert len(exam.stretches) == len(scored) and len(exam.head(1)) == len(scored)
    for shown, (stretch, count) in enumerate(zip(exam.stretches, scored, strict=True)):
        ids, targets = (part[1:-1].tolist() for part in stretch.windows[0])
        assert ids == whole[:shown] + [mask] * (length - shown)
        rest = length - shown - count
        assert targets == [IGNORE] * shown + whole[shown : shown + count] + [IGNORE] * rest
    assert sum(stretch.size for stretch in exam.stretches) == len(word.encode())


@pytest.mark.parametrize(("kind", "whole"), [("gpt2", False), ("bert", False), ("llama", True)])
def test_a_warm_up_learns_and_moves_only_what_it_may(kind, whole, adapt, folders, tmp_path):
    # Few of an encoder's tokens are targets, and Adam lowers each new row that none calls for.
    enough = {"batch_size": 128, "scored_kib": 8} if kind == "bert" else {}
    rate = 0.02 if whole else 1
    report = adapt(kind, init="mean", steps=12, whole_model=whole, learning_rate=rate, **enough)
    points = report.results["curve"]["points"]
    assert [point["step"] for point in points] == [0, 3, 6, 9, 12]
    assert (
        points[-1]["bits_per_byte"]["ko-constitution"]
        < points[0]["bits_per_byte"]["ko-constitution"]
    )
    before, after = (
        load_file(f / "model.safetensors") for f in (folders[kind], tmp_path / "out/model")
    )
    same = {name for name, old in before.items() if torch.equal(after[name][: len(old)], old)}
    assert same == ({"model.embed_tokens.weight"} if whole else before.keys())
    config = json.loads((tmp_path / "out/model/config.json").read_bytes())
    assert config["use_cache"] and views.curve(report).png


def test_texts_are_shuffled_and_their_ends_learned_only_if_asked(folders, tmp_path):
    def learned(texts, **values):
        """Return the targets of one sequence, with `_` where there is none."""
        values |= {"evaluate": "", "replay": ""}
        values["model"] = values["tokenizer"] = folders["llama"]
        given = adaptation.Parameters(corpus=Corpus.from_texts(texts), sequence_length=8, **values)
        held, replay = _read(given)
        (corpus,) = held.splits.values()
        sequences = Sequences(ChangingModel(held, given, tmp_path), corpus, replay, given)
        targets = sequences[0].targets.tolist()
        return "".join("_" if t == IGNORE else sequences.tokenizer.decode([t]) for t in targets)

    letters = list("abcdefghijklmnopqrstuvwxyz")
    plain, shuffled = learned(letters), learned(letters, shuffle_texts=True)
    assert re.fullmatch("([a-z]_){4}", plain) and re.fullmatch("([a-z]_){4}", shuffled)
    assert list(plain[::2]) == sorted(plain[::2]) and list(shuffled[::2]) != sorted(shuffled[::2])
    assert learned(letters[::-1], shuffle_texts=True) == shuffled
    assert learned(letters, learn_ends=True) == plain.replace("_", "</s>")


TEMPLATE = "{% for turn in messages %}<s>Q:{{ turn.content }}</s>{% endfor %}<s>A:"


@pytest.fixture
def chatting(adapt, folders, tmp_path, monkeypatch):
    """A function that warms up a chat model whose base gives the scripted `replies` in turn.

    It returns the report, and the first training sequences as text. Only targets are in capitals.
    """
    folder = shutil.copytree(folders["llama"], tmp_path / "chat")
    (folder / "chat_template.jinja").write_text(TEMPLATE)

    def chatting(replies, **values):
        def write(net, tokenizer, prompts, room):
            texts, ends = zip(*islice(cycle(replies), len(prompts)), strict=True)
            return _replies.Writing(list(texts), list(ends), 1)

        def warm_up(model, sequences, *_):
            for ids, targets in map(sequences.__getitem__, range(16)):
                assert len(ids) == len(targets) == sequences.length
                tokens = np.where(targets == IGNORE, np.roll(ids, -1), targets)
                spelled = [sequences.tokenizer.token_bytes(int(i)) for i in (ids[0], *tokens)]
                learned = zip(spelled, [IGNORE, *targets], strict=True)
                text = b"".join(part if t == IGNORE else part.upper() for part, t in learned)
                shown.append(text.decode(errors="replace"))

        shown = []
        monkeypatch.setattr(_replies, "write", write)
        monkeypatch.setattr(_learning, "warm_up", warm_up)
        given = {"steps": 4, "whole_model": True, "init": "mean", "sequence_length": 160}
        return adapt(folder, **given | values), shown

    return chatting


def test_a_chat_model_learns_from_its_own_unflawed_replies(chatting):
    replies = [("그 법은 a", 399), ("법은 법은 법은 법은", 399), ("이 법은 b", None)]
    report, shown = chatting(replies, replay="en-interface")
    chats = [text for text in shown if text.startswith("<s>Q:")]
    assert len(chats) == 9  # three in four of the corpus's twelve; the replay's leave its script
    pattern = "<s>Q:[^<]+</s><s>A:(그 법은 A</S>|이 법은 B(?!</))"
    assert all(re.match(pattern, text) for text in chats)
    assert len({re.match(pattern, text)[1] for text in chats}) == 2
    assert any(
        "Only 0 of the base's 2 replies to prompts from replay" in w
        for w in report.verdict.warnings
    )


def test_no_prompt_that_is_judged_is_learned_from(chatting, law):
    lines = ["가 " + "".join(line.split()) for line in law if len(line) > 60]  # with one opening
    values = {"corpus": Corpus.from_texts(lines), "replay": "", "evaluate": ""}
    report, shown = chatting([("네", 399)], **values)
    assert not any("Q:" in text for text in shown)
    assert any("none of its own replies" in warning for warning in report.verdict.warnings)


@pytest.mark.parametrize(
    "values", [{"whole_model": False}, {"replay_replies": 0}, {"sequence_length": 8}]
)
def test_without_replies_or_room_for_them_the_warm_up_is_on_plain_text(chatting, values):
    report, shown = chatting([("네", 399)], **values)
    assert len(shown) == 16 and not any("Q:" in text for text in shown)
    warned = any("fill sequence_length" in warning for warning in report.verdict.warnings)
    assert warned == ("sequence_length" in values)


@pytest.fixture
def stop(adapt, monkeypatch):
    """A function that runs a warm-up of 8 steps, and stops it in the sixth."""
    on_step_end = _learning._Watcher.on_step_end

    def stopping(self, args, state, *rest, **named):
        if state.global_step == 6:
            raise KeyboardInterrupt
        on_step_end(self, args, state, *rest, **named)

    def stop(kind, **values):
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(_learning._Watcher, "on_step_end", stopping)
            adapt(kind, steps=8, **values)

    return stop


def test_a_stopped_run_resumes_to_the_same_model(adapt, stop, english, tmp_path, monkeypatch):
    for name in "AB":
        (tmp_path / f"{name}.txt").write_text("\n".join(english[:40]), encoding="utf-8")
    whole = adapt("gpt2", steps=8, evaluate=tmp_path / "B.txt")
    weights = load_file(tmp_path / "out/model/model.safetensors")
    stop("gpt2", evaluate=tmp_path / "A.txt")
    assert korlab.read_report(tmp_path / "out") == whole
    other = adapt("gpt2", steps=8, evaluate=tmp_path / "A.txt", seed=1)
    assert other.results["curve"]["resumed_from"] is None
    monkeypatch.setattr(_learning, "_read", pytest.fail)  # its fitted rows were kept too
    resumed = adapt("gpt2", steps=8, evaluate=tmp_path / "B.txt")
    assert resumed.results["curve"] == whole.results["curve"] | {"resumed_from": 5}
    again = load_file(tmp_path / "out/model/model.safetensors")
    assert all(torch.equal(again[name], weights[name]) for name in weights)


def test_a_checkpoint_outlives_a_failure_to_move_the_output_in(adapt, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(InputError, match="No space"):
        patch.setattr("korlab.output._draft.move_in", full)
        adapt("gpt2", steps=4, learn_ends=True)
    curve = adapt("gpt2", steps=4, learn_ends=True).results["curve"]
    assert curve["resumed_from"] == 4 and [p["step"] for p in curve["points"]] == [0, 1, 2, 3, 4]
    assert not list((tmp_path / "state").iterdir())


def test_a_run_starts_afresh_after_its_config_changed(adapt, stop, folders, tmp_path):
    config = shutil.copytree(folders["gpt2"], tmp_path / "mine") / "config.json"
    stop(config.parent, init="mean")
    config.write_text(json.dumps(json.loads(config.read_bytes()) | {"layer_norm_epsilon": 0.1}))
    assert adapt(config.parent, init="mean", steps=8).results["curve"]["resumed_from"] is None


def test_a_run_starts_afresh_after_damage_and_says_so(adapt, stop, tmp_path):
    stop("gpt2")
    (state,) = (tmp_path / "state").iterdir()
    assert not _learning._is_damaged(state)
    for name in ("*/model.safetensors", "*/optimizer.pt", "*/rng_state.pth", "*/config.json"):
        (file,) = state.glob(name)
        whole = file.read_bytes()
        for part in (b"", whole[:-9]):
            file.write_bytes(part)
            assert _learning._is_damaged(state), name
        file.unlink()
        assert _learning._is_damaged(state), name
        file.write_bytes(whole)
    (state / "fitted_rows.pt").write_bytes((state / "fitted_rows.pt").read_bytes()[:500])
    report = adapt("gpt2", steps=8)
    assert report.results["curve"]["resumed_from"] is None
    assert any("was damaged" in warning for warning in report.verdict.warnings)


def test_a_warm_up_with_nothing_to_score_is_undecided(adapt):
    two = Corpus.from_texts(["대한민국은 민주공화국이다", "대한민국의 주권은 국민에게 있다"])
    report = adapt("gpt2", corpus=two, evaluate="", steps=2, min_documents=1)
    assert report.verdict.status == "undecided" and "0 of the 20" in report.verdict.reasons[0]
    assert display.answer(report).text and views.replies(report).text
    assert "No text was scored" in views.curve(report).text
    assert views.costs(report).text and views.continuations(report).text


@pytest.mark.parametrize("whole", [False, True])  # with True, the base is loaded again
def test_both_models_write_as_transformers_does(whole, adapt, folders, english, tmp_path):
    values = {"steps": 2, "whole_model": True, "learning_rate": 0.05} if whole else {}
    values["evaluate"] = Corpus.from_texts(english[:9])
    results = adapt(
        "gpt2", prompts=["Open the", "법", "</s>"], include_examples=True, **values
    ).results
    written = results["replies"]["(prompts)"]
    assert results["continuations"]["2"] == written["examples"][1] and not written["chat_template"]
    for side, folder in (("before", folders["gpt2"]), ("after", tmp_path / "out/model")):
        model, tokenizer = stock("gpt2", folder)
        for example in written["examples"]:
            own = tokenizer(example["prompt"], split_special_tokens=True).input_ids
            made = model.generate(torch.tensor([[398, *own]]), max_new_tokens=17, do_sample=False)
            right = tokenizer.decode(made[0, 1 + len(own) :], skip_special_tokens=True)
            assert right.startswith(example[side]) and len(example[side].encode()) > 12
        right = direct_bits_per_byte(model, tokenizer, english[:9])
        assert results["bits_per_byte"]["texts"][side] == pytest.approx(right, 1e-4)


def test_a_model_that_writes_worse_fails_whatever_its_bits(adapt, monkeypatch):
    values = {"replay": "", "max_regression_percent": 1000, "include_examples": False}
    monkeypatch.undo()  # the whole fit, after which it answers English in Korean
    report = adapt("llama", replies=20, **values)
    assert report.verdict.status == "fail", views.replies(report).text
    assert "Writes worse on 'en-interface'" in " ".join(report.verdict.reasons)
    written = report.results["replies"]["en-interface"]
    share = written["shares"]["leaves_script"]
    assert share["after_percent"] - share["before_percent"] == pytest.approx(
        100 * (share["worse"] - share["better"]) / written["prompts"]
    )
    assert written["examples"] is None and len(views.replies(report).frame) == 4
    assert adapt("llama", replies=0, **values).verdict.status == "pass"


def test_a_model_given_its_own_tokenizer_passes_and_is_read_once(adapt, folders, monkeypatch):
    read, bits = [], _scoring._bits

    def counting(net, windows, rows):
        read.extend(window.key for window in windows)
        return bits(net, windows, rows)

    monkeypatch.setattr(_scoring, "_bits", counting)
    report = adapt("llama", tokenizer=folders["llama"], replies=20)
    assert report.verdict.status == "pass" and len(read) == len(set(read)) > 40
    for domain, written in report.results["replies"].items():
        assert written["prompts"] == 20
        assert all(example["before"] == example["after"] for example in written["examples"])
        size = report.results["bits_per_byte"][domain]["scored_bytes"]
        assert display.answer(report).text.count(f"measured on {size:,} bytes") == 1


def test_a_fault_in_saving_is_not_taken_for_the_bases_own(adapt, monkeypatch):
    sound, save = adapt("llama", init="mean"), ChangingModel.save

    def faulty(self, *arguments):
        self.net.model.norm.weight.requires_grad_().data *= 3
        save(self, *arguments)

    monkeypatch.setattr(ChangingModel, "save", faulty)
    right, cost = (
        r.results["bits_per_byte"]["en-interface"] for r in (sound, adapt("llama", init="mean"))
    )
    assert cost["before"] == pytest.approx(right["before"], 1e-5) and cost["change_percent"] > 20


def test_a_run_says_its_steps_and_its_time_before_it_learns(adapt, monkeypatch, capsys):
    monkeypatch.delenv("KORLAB_PROGRESS")
    monkeypatch.setattr(Model, "seconds_per_token", lambda _: 0.1)
    monkeypatch.setattr("korlab.adaptation._learning.fit", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        adapt("llama", steps=100)
    said = r"1,000 tokens, then train for 100 steps, .* 4 prompts, .* [\d,]+ bytes.* 10\d minutes"
    assert re.search(said, capsys.readouterr().err)


def test_a_private_run_quotes_nothing_and_a_loaded_model_stays_as_it_is(adapt, folders):
    model, _ = stock("llama", folders["llama"])
    report = adapt(model, include_examples=False)
    assert not re.search("[가-힣]", report.model_dump_json())
    assert len(model.lm_head.weight) == 400 and model.config.tie_word_embeddings


def test_scored_texts_are_never_learned_from(law):
    values = {"evaluate": Corpus.from_texts(law[:30]), "replay": "ko-constitution"}
    held, replay = _read(adaptation.Parameters(**values))
    (corpus,) = held.splits.values()
    scored = {text for texts in held.scored.values() for text in texts}
    assert scored >= set(law[:30]) and len(corpus.training) > 200
    assert scored.isdisjoint(corpus.training + replay.training)


@pytest.mark.parametrize(
    ("kind", "values", "message"),
    [
        ("bert", {"init": "fitted"}, "an encoder predicts no next token"),
        ("bert", {"prompts": ["a"]}, "continues no prompts"),
        ("llama", {"characters_only": True}, "Nothing to add"),
        ("llama", {"whole_model": True}, "set steps"),
        ("llama", {"replay_replies": 9, "steps": 1}, "set whole_model"),
        ("bert", {"learn_ends": True, "steps": 1}, "needs a generator"),
        ("llama", {"tokenizer": "tekken", "new_tokens": 5}, "drop one"),
        ("google-t5/t5-small", {}, "an encoder and a decoder"),
        ("dslim/bert-base-NER", {}, "no trained weights"),
    ],
)
def test_refusals_write_nothing(kind, values, message, adapt, tmp_path):
    with pytest.raises(InputError, match=message):
        adapt(kind, **values)
    assert not (tmp_path / "out").exists()


def test_a_run_never_replaces_its_own_model(adapt, tmp_path):
    adapt("llama", init="mean")
    with pytest.raises(InputError, match="its own inputs"):
        adapt(tmp_path / "out/model", init="mean")


def test_a_run_never_replaces_another_model(adapt, tmp_path):
    (tmp_path / "out/model").mkdir(parents=True)
    (mine := tmp_path / "out/model/model.safetensors").write_bytes(b"a month of training")
    with pytest.raises(InputError, match="did not write"):
        adapt("llama", init="mean")
    assert mine.read_bytes() == b"a month of training"
