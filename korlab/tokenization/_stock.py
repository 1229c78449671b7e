"""How stock `transformers` reads a model folder, which need not be how its files read."""

import json
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

from korlab.files import write_atomically
from korlab.tokenization._backend import ROLES
from korlab.tokenization._convert import cached
from korlab.tokenization._lexicon import Lexicon
from korlab.tokenization._probes import EVERYDAY, differing

AS_IT_IS = ("PreTrainedTokenizerFast", "TokenizersBackend")  # the classes that rebuild nothing


class Stock(NamedTuple):
    """What `AutoTokenizer` makes of a folder. `ids` are those of `EVERYDAY`."""

    class_name: str
    input_names: list[str]
    ids: list[list[int]]
    settings: dict[str, Any]  # see `class_settings`


def class_settings(loaded: Any) -> dict[str, Any]:
    """Return the special tokens and padding side of a loaded tokenizer, as a configuration.

    A class has defaults for them that no file holds, such as GPT-2's `bos_token`.
    """
    keys = [f"{role}_token" for role in (*ROLES, "unk")]
    settings: dict[str, Any] = {key: name for key in keys if (name := getattr(loaded, key, None))}
    specials = getattr(loaded, "all_special_tokens", [])
    if others := [token for token in specials if token not in settings.values()]:
        settings["additional_special_tokens"] = others
    if getattr(loaded, "padding_side", None) == "left":
        settings["padding_side"] = "left"
    return settings


def without_absent_tokens(config: Mapping[str, Any], known: Callable[[str], bool]) -> dict:
    """Drop the special tokens that a vocabulary lacks. On loading they would get new ids."""
    kept = {
        key: value
        for key, value in config.items()
        if not (key.endswith("_token") and isinstance(value, str)) or known(value)
    }
    if others := kept.get("additional_special_tokens"):
        kept["additional_special_tokens"] = [t for t in others if isinstance(t, dict) or known(t)]
    return kept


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
    return Stock(type(loaded).__name__, list(loaded.model_input_names), ids, class_settings(loaded))


def stock_reading(lexicon: Lexicon) -> Stock | None:
    """Return how the tokenizer's folder would be read, if it names a class or a kind of model.

    Importing `transformers` takes seconds, so the answer is kept on disk.
    """
    named = lexicon.config.get("tokenizer_class")
    if named in (None, *AS_IT_IS) and not lexicon.model_settings.get("model_type"):
        return None
    files = {**lexicon.files, "tokenizer.json": lexicon.definition}
    if lexicon.model_settings:
        files["config.json"] = json.dumps(dict(lexicon.model_settings))
    key = json.dumps([files, EVERYDAY, metadata.version("transformers")]).encode()
    described = json.loads(cached([key, Path(__file__)], lambda: _read(files)))
    return described and Stock(*described)


def _read(files: Mapping[str, str]) -> str:
    with as_folder(files) as folder:
        loaded = load_stock(folder)
        return json.dumps(None if loaded is None else describe_stock(loaded))


@contextmanager
def as_folder(files: Mapping[str, str]) -> Iterator[Path]:
    """Yield a temporary folder that holds these files."""
    with tempfile.TemporaryDirectory() as folder:
        for name, content in files.items():
            write_atomically(Path(folder, name), content)
        yield Path(folder)


def two_readings(name: str, taken: str, ids: list[list[int]], stock: Stock) -> str:
    """Return a warning if `transformers` would cut the probes otherwise, else nothing."""
    if not (texts := differing(EVERYDAY, ids, stock.ids)):
        return ""
    return (
        f"{name} has two readings. korlab took {taken}; AutoTokenizer builds a {stock.class_name}, "
        f"which cuts {len(texts)} of {len(EVERYDAY)} probes otherwise, such as "
        f"{texts[0]!r}. To measure that one, pass the loaded object."
    )
