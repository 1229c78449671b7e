"""A saved or exported tokenizer has the special tokens that its base's class gave it."""

import json
import shutil
import subprocess

import gguf
import pytest
import transformers
from tokenizers import Tokenizer, processors
from transformers import AutoTokenizer

import korlab
from korlab import Corpus, training

TEXTS = Corpus.from_texts([f"{room} 온도를 {n}도로 맞춰" for room in "방집" for n in range(10)])
SPECIALS = {
    "gpt2": ["<|endoftext|>"],
    "gpt_neox": ["<|endoftext|>", "<|padding|>"],
    "roberta": ["<s>", "<pad>", "</s>", "<unk>", "<mask>"],
}
PIECES = {
    "xlm-roberta": ["<s>", "<pad>", "</s>", "<unk>", "<mask>"],
    "t5": ["<pad>", "</s>", "<unk>"],
    "xlnet": ["<unk>", "<s>", "</s>", "<cls>", "<sep>", "<pad>", "<mask>", "<eod>", "<eop>"],
}


@pytest.fixture
def base(small, tmp_path):
    """Make a model's folder in which, as in GPT-2's, only the class knows the special tokens."""

    def base(kind):
        folder = tmp_path / "base"
        folder.mkdir()
        if kind in SPECIALS:
            engine = Tokenizer.from_file(small["merged"])
            engine.add_special_tokens(SPECIALS[kind])
            if kind == "roberta":
                engine.post_processor = processors.RobertaProcessing(("</s>", 1502), ("<s>", 1500))
        elif kind in PIECES:
            pieces = [(piece, 0.0) for piece in [*PIECES[kind], "▁", "a", "방"]]
            name = {"xlm-roberta": "XLMRoberta", "t5": "T5", "xlnet": "XLNet"}[kind]
            engine = getattr(transformers, f"{name}Tokenizer")(vocab=pieces).backend_tokenizer
        else:
            words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "방"]
            vocab = {word: index for index, word in enumerate(words)}
            engine = transformers.BertTokenizer(vocab=vocab).backend_tokenizer
        engine.save(str(folder / "tokenizer.json"))
        (folder / "config.json").write_text(json.dumps({"model_type": kind}))
        return folder

    return base


def roles(folder):
    loaded = AutoTokenizer.from_pretrained(folder)
    return loaded.special_tokens_map, set(loaded.all_special_tokens), loaded.padding_side


@pytest.mark.parametrize("kind", [*SPECIALS, *PIECES, "bert"])
def test_the_roles_of_the_class_are_saved(kind, base, tmp_path):
    folder = base(kind)
    made = {
        "plain": korlab.load_tokenizer(folder),
        "object": korlab.load_tokenizer(AutoTokenizer.from_pretrained(folder)),
        "extended": training.extend(folder, TEXTS, 30, min_documents=2),
    }
    if kind in SPECIALS:
        made["pruned"] = training.prune(folder, TEXTS, 300)
    for name, tokenizer in made.items():
        tokenizer.save(tmp_path / name)
        assert roles(tmp_path / name) == roles(folder), name
        assert len(AutoTokenizer.from_pretrained(tmp_path / name)) == tokenizer.vocab_size


def test_a_default_role_that_the_vocabulary_lacks_adds_no_token(base, tmp_path):
    (base("gpt2") / "config.json").write_text('{"model_type": "gpt_neox"}')
    korlab.load_tokenizer(tmp_path / "base").save(tmp_path / "saved")
    saved = AutoTokenizer.from_pretrained(tmp_path / "saved")
    assert (saved.pad_token, saved.bos_token_id, len(saved)) == (None, 1500, 1501)


def test_a_role_that_the_folder_unsets_stays_unset(base, tmp_path):
    (base("gpt2") / "tokenizer_config.json").write_text('{"bos_token": null}')
    korlab.load_tokenizer(tmp_path / "base").save(tmp_path / "saved")
    assert roles(tmp_path / "saved")[0].keys() == {"eos_token", "unk_token"}


@pytest.mark.parametrize("extended", [False, True])
@pytest.mark.parametrize(
    ("kind", "ids"),
    [
        ("gpt2", {"bos": 1500, "eos": 1500, "unknown": 1500}),
        ("roberta", {"bos": 1500, "eos": 1502, "padding": 1501, "unknown": 1503, "mask": 1504}),
    ],
)
def test_a_gguf_has_the_roles_and_the_frame(kind, ids, extended, base, tmp_path):
    tokenizer = korlab.load_tokenizer(base(kind))
    if extended:
        tokenizer = training.extend(tokenizer, TEXTS, 5)
    (path,) = tokenizer.export(tmp_path / "a.gguf")
    fields = gguf.GGUFReader(path).fields
    assert {role: fields[f"tokenizer.ggml.{role}_token_id"].contents() for role in ids} == ids

    text = "방 온도"
    right = AutoTokenizer.from_pretrained(tmp_path / "base")("").input_ids
    right[1:1] = tokenizer.encode([text])[0].tolist()
    assert korlab.load_tokenizer(path).encode([text], add_special_tokens=True).tolist() == [right]
    if shutil.which("llama-tokenize"):
        command = ["llama-tokenize", "-m", path, "--ids", "--stdin", "--log-disable"]
        assert json.loads(subprocess.check_output(command, input=text.encode())) == right
