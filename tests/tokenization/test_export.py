import json
import shutil
import subprocess
import unicodedata
from functools import cache

import gguf
import pytest
import tiktoken
from tiktoken.load import load_tiktoken_bpe

import korlab
from korlab import InputError
from korlab.cli import main
from korlab.tokenization import EVERYDAY, SPLITS, byte_level_definition

CORPORA = ["ko-constitution", "en-interface", "ru-interface", "python-code"]
LARGE = [
    pytest.param(f"shipped:{name}", marks=pytest.mark.slow)
    for name in ("gpt2", "korlab-128k-v2", "korlab-128k")
]
TRAINED = ["llama3", "o200k", "qwen2", "smollm", "superbpe"]


def llama_cpp_ids(path, text):
    flags = ["--ids", "--stdin", "--no-escape", "--no-parse-special", "--log-disable"]
    printed = subprocess.check_output(["llama-tokenize", "-m", path, *flags], input=text.encode())
    return json.loads(printed)


@pytest.fixture(scope="module")
def texts():
    return [t[:2000] for domain in korlab.load_corpus(CORPORA).values() for t in list(domain)[:150]]


@pytest.fixture(scope="module")
def made(loaded, texts):
    @cache
    def made(name):
        if name.startswith("shipped:"):
            return loaded(name.removeprefix("shipped:"))
        return korlab.training.train(
            korlab.Corpus.from_texts(texts[::2]), 1500, split=name, min_documents=2
        )

    return made


@pytest.fixture(scope="module")
def text(texts):
    return "\n".join([*EVERYDAY, "<|pad|> <|endoftext|>", *texts])


@pytest.mark.parametrize("name", [*TRAINED, *LARGE])
def test_tiktoken_gives_the_same_ids(name, made, text, tmp_path, monkeypatch):
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", "")
    ranks, settings = made(name).export(tmp_path / "a.tiktoken")
    arguments = json.loads(settings.read_text())
    encoding = tiktoken.Encoding(mergeable_ranks=load_tiktoken_bpe(str(ranks)), **arguments)
    assert encoding.encode_ordinary(text) == made(name).encode([text])[0].tolist()
    assert encoding.n_vocab == made(name).vocab_size


@pytest.mark.skipif(not shutil.which("llama-tokenize"), reason="llama.cpp is not on PATH")
@pytest.mark.parametrize("name", [*TRAINED, *LARGE[:2]])
def test_llama_cpp_gives_the_same_ids(name, made, text, tmp_path):
    (path,) = made(name).export(tmp_path / "a.gguf", accept_difference=True)
    ours = made(name).encode([text], add_special_tokens=True)[0].tolist()
    assert llama_cpp_ids(path, text) == ours


def test_smollms_two_steps_are_exported_under_their_name(made, loaded, text, tmp_path):
    data = json.loads(made("gpt2").definition)  # it joins digits, so the step that cuts them shows
    data["pre_tokenizer"] = json.loads(loaded("smol").definition)["pre_tokenizer"]
    (tmp_path / "own.json").write_text(json.dumps(data))
    own = korlab.load_tokenizer(tmp_path / "own.json")
    (path,) = own.export(tmp_path / "a.gguf")
    again, text = korlab.load_tokenizer(path), f"{text} a  12 \n 3½ ٣  x"
    assert "the split smollm" in again.read_as
    assert again.encode([text]).tolist() == own.encode([text]).tolist()
    assert own.count([text]) > made("gpt2").count([text])
    if shutil.which("llama-tokenize"):
        assert llama_cpp_ids(path, text) == own.encode([text], add_special_tokens=True)[0].tolist()


def test_a_split_of_several_steps_is_no_pattern_for_tiktoken(small, tmp_path):
    data = json.loads(korlab.load_tokenizer(small["bytes"]).definition)
    steps = [{"type": "Digits", "individual_digits": False}, data["pre_tokenizer"]]
    data["pre_tokenizer"] = {"type": "Sequence", "pretokenizers": steps}
    (tmp_path / "own.json").write_text(json.dumps(data))
    with pytest.raises(InputError, match="one pattern alone"):
        korlab.load_tokenizer(tmp_path / "own.json").export(tmp_path / "a.tiktoken")


def test_a_gguf_loads_with_its_roles_and_template(text, tmp_path):
    given = {"special_tokens": ["<|turn|>"], "chat_template": "<|turn|>{{ messages }}"}
    original = korlab.training.train("ko-constitution", 1000, split="qwen2", **given)
    original.save(tmp_path / "saved")
    assert main(["export", str(tmp_path / "saved"), str(tmp_path / "a.gguf")]) == 0
    again = korlab.load_tokenizer(tmp_path / "a.gguf")
    assert again.encode([text]).tolist() == original.encode([text]).tolist()
    assert (again.special_ids, again.special_tokens) == (
        original.special_ids,
        original.special_tokens,
    )
    assert again.json_file("tokenizer_config.json")["chat_template"] == given["chat_template"]
    with pytest.raises(InputError, match="exists"):
        original.export(tmp_path / "a.gguf")


@pytest.mark.parametrize(
    ("name", "file", "message"),
    [
        ("uncased", "a.gguf", "no byte-level BPE"),
        ("t5", "a.tiktoken", "no byte-level BPE"),
        ("korlab-128k", "a.gguf", "128k cannot be written as .gguf: llama.cpp takes splits"),
        ("smol", "a.tiktoken", "lacks a token for some byte"),
        ("smol", "a.bin", "must end in"),
    ],
)
def test_what_a_format_cannot_express_is_refused(name, file, message, loaded, tmp_path):
    with pytest.raises(InputError, match=message):
        loaded(name).export(tmp_path / file)
    assert not list(tmp_path.iterdir())


def test_ids_that_are_not_in_the_order_of_the_merges_are_no_ranks(small, tmp_path):
    data = json.loads(korlab.load_tokenizer(small["merged"]).definition)
    data["model"]["vocab"] = {token: 1499 - i for token, i in data["model"]["vocab"].items()}
    (tmp_path / "reversed.json").write_text(json.dumps(data))
    with pytest.raises(InputError, match="would cut"):
        korlab.load_tokenizer(tmp_path / "reversed.json").export(tmp_path / "a.tiktoken")


def test_a_gguf_that_cannot_be_read_exactly_is_refused(tmp_path):
    for kind, split, message in (("llama", "default", "kind 'llama'"), ("gpt2", "new", "'new'")):
        writer = gguf.GGUFWriter(path := tmp_path / f"{kind}.gguf", "llama")
        writer.add_tokenizer_model(kind)
        writer.add_tokenizer_pre(split)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.close()
        with pytest.raises(InputError, match=message):
            korlab.load_tokenizer(path)
    path.write_bytes(b"not a model at all, by any means")
    with pytest.raises(InputError, match="no GGUF file"):
        korlab.load_tokenizer(path)


MARKED = ["हिन्दी भाषा", "за́мок", "ที่นี่ ดี", "tiếng Việt", "தமிழ் மொழி", "éÉ приВет"]


@pytest.mark.parametrize("split", SPLITS)
def test_an_export_is_refused_just_where_llama_cpp_cuts_marks_otherwise(split, tmp_path):
    texts = [*MARKED, *(unicodedata.normalize("NFD", text) for text in MARKED)]
    corpus = korlab.Corpus.from_texts([f"{text} {n}" for text in texts for n in range(9)])
    made = korlab.training.train(corpus, 500, split=split, min_documents=1, holdout_percent=0)
    made.export(tmp_path / "a.tiktoken")
    if differs := split in ("o200k", "tekken"):
        with pytest.raises(InputError, match="combining marks"):
            made.export(tmp_path / "a.gguf")
    made.export(tmp_path / "a.gguf", accept_difference=differs)
    if shutil.which("llama-tokenize"):
        text = "\n".join(texts)
        command = ["llama-tokenize", "-m", tmp_path / "a.gguf", "--ids", "--stdin", "--log-disable"]
        theirs = json.loads(subprocess.check_output(command, input=text.encode()))
        assert differs == (theirs != made.encode([text], add_special_tokens=True)[0].tolist())


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        (r"\w*|\W", "empty string"),
        (r"\p{L}{0,3}|[\s\S]", "empty string"),
        (r"\S+|\s+|", "empty string"),
        (r"(?<=ѳ)(?=ѣ)|[\s\S]", "empty string"),
        (r"\b|\w+|\W", "empty string"),
        (r"(?:x+x+)+(?=y)|[\s\S]", "does not run"),
        (r"\o{101}|[\s\S]", "refuses its pattern"),
        (r"\w+", "would cut"),
    ],
)
def test_a_pattern_that_tiktoken_cannot_run_is_refused(pattern, message, small, tmp_path):
    data = json.loads(korlab.load_tokenizer(small["bytes"]).definition)
    definition = byte_level_definition(data["model"]["vocab"], [], pattern=pattern, specials={})
    (tmp_path / "own.json").write_text(definition)
    with pytest.raises(InputError, match=message):
        korlab.load_tokenizer(tmp_path / "own.json").export(tmp_path / "out/a.tiktoken")
    assert not list(tmp_path.glob("out/*"))


@pytest.mark.parametrize("name", ["a.gguf", "a.tiktoken"])
def test_the_command_refuses_to_drop_nfc_unless_that_is_accepted(name, tmp_path, capsys):
    data = json.loads(korlab.training.train("ko-constitution", 300).definition)
    (tmp_path / "nfc.json").write_text(json.dumps(data | {"normalizer": {"type": "NFC"}}))
    command = ["export", str(tmp_path / "nfc.json"), str(tmp_path / name)]
    assert main(command) == 2 and not (tmp_path / name).exists()
    assert main([*command, "--accept-difference"]) == 0 and (tmp_path / name).exists()
    assert "applies NFC" in capsys.readouterr().err
