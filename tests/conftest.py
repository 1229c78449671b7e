import ast
import json
import os
from functools import cache
from pathlib import Path

import pytest
import sentencepiece
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

import korlab
from book import data

ROOT = Path(__file__).parent.parent


@pytest.fixture(autouse=True)
def errors_may_quote():
    """A notebook's `Study` turns this off for its kernel, and some tests run one here."""
    yield
    korlab.InputError.quotes = True


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def public():
    """A function that gives the path of some public text, or skips the test if it is absent."""

    def public(name):
        if not data.locate(name).exists():
            if not data.has_download(name):
                pytest.skip(f"{name} is not in ../shared/data, and has no download")
            stop = pytest.fail if os.environ.get("KORLAB_REQUIRE_DATA") else pytest.skip
            stop(f"{name} is absent: run make data")
        return data.locate(name)

    return public


@pytest.fixture(scope="session")
def shared():
    if not (ROOT.parent / "shared/data").is_dir():
        pytest.skip("it needs files in ../shared that have no download")
    return ROOT.parent / "shared"


@pytest.fixture(scope="session")
def expected(shared):
    return lambda name: json.loads((shared / f"expected/{name}.json").read_bytes())


@pytest.fixture(scope="session")
def law():
    return list(korlab.load_corpus("ko-constitution")["ko-constitution"])


@pytest.fixture(scope="session")
def small(law, tmp_path_factory):
    """Paths of two byte-level tokenizers: `bytes` has no merges, `merged` has many."""
    paths = {}
    for name, size in (("bytes", 256), ("merged", 1500)):
        engine = Tokenizer(models.BPE())
        engine.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        engine.decoder = decoders.ByteLevel()
        alphabet = pre_tokenizers.ByteLevel.alphabet()
        trainer = trainers.BpeTrainer(
            vocab_size=size, initial_alphabet=alphabet, show_progress=False
        )
        engine.train_from_iterator(law, trainer)
        paths[name] = str(tmp_path_factory.mktemp("tokenizers") / f"{name}.json")
        engine.save(paths[name])
    return paths


@pytest.fixture(scope="session")
def fallback_model(tmp_path_factory):
    """The path of an English SentencePiece BPE that spells Korean in bytes."""
    prefix = tmp_path_factory.mktemp("sentencepiece") / "english"
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(korlab.load_corpus("en-interface")["en-interface"]),
        model_prefix=str(prefix),
        model_type="bpe",
        vocab_size=600,
        byte_fallback=True,
        minloglevel=2,
    )
    return f"{prefix}.model"


@pytest.fixture(scope="session")
def loaded():
    """`load_tokenizer` that remembers, and knows short names for the hub models in use."""
    hub = {
        "mbert": "google-bert/bert-base-multilingual-cased",
        "xlmr": "FacebookAI/xlm-roberta-base",
        "modernbert": "answerdotai/ModernBERT-base",
        "t5": "google-t5/t5-small",
        "gpt2": "openai-community/gpt2",
        "uncased": "google-bert/bert-base-uncased",
        "smol": "HuggingFaceTB/SmolLM2-135M-Instruct",
    }
    return cache(lambda name: korlab.load_tokenizer(hub.get(name, name)))


@pytest.fixture(scope="session")
def untimed():
    """A function that drops what depends on the machine from a report's results."""

    def drop(value):
        if isinstance(value, dict):
            skip = ("elapsed_s", "throughput_", "timed_texts", "morphemes", "unavailable")
            return {key: drop(item) for key, item in value.items() if not key.startswith(skip)}
        if isinstance(value, list):
            return [drop(item) for item in value]
        return float(f"{value:.9g}") if isinstance(value, float) else value

    return drop


@pytest.fixture(scope="session")
def run_cells():
    """A function that runs a chapter, less its lesson, in this process.

    It returns the HTML of the outputs, and the report.
    """

    def run_cells(notebook, **parameters):
        namespace, outputs = {"__name__": "__main__"}, []
        for cell in notebook.cells:
            tags = cell.metadata.get("tags", [])
            if cell.cell_type != "code" or "lesson" in tags:
                continue
            *statements, last = ast.parse(cell.source).body
            exec(ast.unparse(statements), namespace)
            if isinstance(last, ast.Expr):
                outputs.append(eval(ast.unparse(last), namespace))
            else:
                exec(ast.unparse(last), namespace)
            if "parameters" in tags:
                namespace |= parameters
        return "".join(getattr(output, "markup", "") for output in outputs), namespace["report"]

    return run_cells
