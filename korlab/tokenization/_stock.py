"""How stock `transformers` reads a model folder, which need not be how its files read."""

import json
import tempfile
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

from korlab.files import write_atomically
from korlab.tokenization._convert import cached
from korlab.tokenization._lexicon import Lexicon
from korlab.tokenization._probes import EVERYDAY

AS_IT_IS = ("PreTrainedTokenizerFast", "TokenizersBackend")  # the classes that rebuild nothing


class Stock(NamedTuple):
    """What `AutoTokenizer` makes of a folder: its class, its inputs, and its ids for `EVERYDAY`."""

    class_name: str
    input_names: list[str]
    ids: list[list[int]]


def load_stock(folder: Path, class_name: str = "AutoTokenizer") -> Any:
    """Return the folder's `transformers` tokenizer, or None if it does not load."""
    import transformers

    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    try:
        return getattr(transformers, class_name).from_pretrained(folder, trust_remote_code=False)
    except Exception:
        return None
    finally:
        transformers.logging.set_verbosity(verbosity)


def describe_stock(loaded: Any) -> Stock:
    ids = [loaded.encode(text, add_special_tokens=False) for text in EVERYDAY]
    return Stock(type(loaded).__name__, list(loaded.model_input_names), ids)


def stock_reading(lexicon: Lexicon) -> Stock | None:
    """Return how the tokenizer's folder would be read, if it names a class or a kind of model.

    Importing `transformers` takes seconds, so the answer is kept on disk.
    """
    named = lexicon.json_file("tokenizer_config.json").get("tokenizer_class")
    if named in (None, *AS_IT_IS) and not lexicon.model_settings.get("model_type"):
        return None
    files = {**lexicon.files, "tokenizer.json": lexicon.definition}
    if lexicon.model_settings:
        files["config.json"] = json.dumps(dict(lexicon.model_settings))
    key = json.dumps([files, EVERYDAY, metadata.version("transformers")]).encode()
    found = json.loads(cached([key, Path(__file__)], lambda: _read(files)))
    return found and Stock(*found)


def _read(files: Mapping[str, str]) -> str:
    with tempfile.TemporaryDirectory() as folder:
        for name, content in files.items():
            write_atomically(Path(folder, name), content)
        loaded = load_stock(Path(folder))
        return json.dumps(None if loaded is None else describe_stock(loaded))


def two_readings(name: str, taken: str, ids: list[list[int]], stock: Stock | None) -> str:
    """Return a warning if `transformers` would cut the probes otherwise, else nothing."""
    if stock is None or stock.ids == ids:
        return ""
    differing = [text for text, a, b in zip(EVERYDAY, ids, stock.ids, strict=True) if a != b]
    return (
        f"{name} has two readings. korlab took {taken}; AutoTokenizer builds a {stock.class_name}, "
        f"which cuts {len(differing)} of {len(EVERYDAY)} probes otherwise, such as "
        f"{min(differing, key=len)!r}. To measure that one, pass the loaded object."
    )
