"""Writing a tokenizer for tiktoken or llama.cpp. What is written is read back and compared."""

import json
import os
from base64 import b64encode
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import regex

from korlab.errors import InputError, first_line
from korlab.files import full_path, staged, write_atomically
from korlab.tokenization._chat import templates_of
from korlab.tokenization._encoders import ids_of
from korlab.tokenization._gguf import read_gguf, write_gguf
from korlab.tokenization._lexicon import Lexicon, step_types
from korlab.tokenization._probes import EVERYDAY, EXOTIC, differing
from korlab.tokenization._saving import full_config
from korlab.tokenization._splits import SPLITS, known_split, pattern_of

Encode = Callable[[list[str]], list[list[int]]]

_SIMPLER_SPLIT = (
    "llama.cpp runs a simpler form of its pre-tokenizer, which cuts words at combining marks, as "
    "in Hindi, Thai, stressed Russian and NFD text, and tells letter case only in ASCII"
)
# An escape, or the opening of a lookahead or lookbehind.
_ESCAPE_OR_LOOKAROUND = r"\\.|\(\?<?[=!]"


class _InexpressibleError(Exception):
    """Why a format cannot hold a tokenizer."""


def export(
    lexicon: Lexicon, engine: str, destination: str | os.PathLike[str], accept_difference: bool
) -> list[Path]:
    """Write the format that the name ends in. Return the files."""
    full_path(f"{destination}.json")  # refuses a name that no file can have
    path = Path(destination).expanduser()
    write = {".gguf": _to_gguf, ".tiktoken": _to_tiktoken}.get(path.suffix.lower())
    if not write:
        raise InputError(f"The name {path.name!r} must end in .gguf or .tiktoken.")
    if taken := next(filter(Path.exists, [path, Path(f"{path}.json")]), None):  # it may be a model
        raise InputError(f"{taken} exists. Remove it, or choose another name.")
    data, steps = json.loads(lexicon.definition), step_types(lexicon.backend.engine.normalizer)
    try:
        if not lexicon.byte_level or lexicon.kind != "BPE":
            raise _InexpressibleError("it is no byte-level BPE")
        if others := set(steps) - {"NFC", "Sequence"}:
            raise _InexpressibleError(f"it has the normalizer {min(others)}")
        differences = []
        if "NFC" in steps:
            differences.append("it applies NFC first, and that format does not")
        if write is _to_gguf and known_split(data) in (SPLITS["o200k"], SPLITS["tekken"]):
            differences.append(_SIMPLER_SPLIT)
        if differences and not accept_difference:
            raise _InexpressibleError(
                f"{'; '.join(differences)}. Such text would get other ids. To write it all the "
                "same, pass --accept-difference, or accept_difference=True in Python"
            )
        with staged(path.parent) as draft:
            _compare(lexicon, engine, write(lexicon, data, draft / path.name))
            names = sorted(entry.name for entry in draft.iterdir())
    except _InexpressibleError as reason:
        raise InputError(f"{lexicon.name} cannot be written as {path.suffix}: {reason}.") from None
    return [path.parent / name for name in names]


def _to_gguf(lexicon: Lexicon, data: dict[str, Any], path: Path) -> Encode:
    if not (split := known_split(data)):
        raise _InexpressibleError(
            f"llama.cpp takes splits by name, and its split is none of {', '.join(SPLITS)}"
        )
    write_gguf(lexicon, full_config(lexicon), split, templates_of(lexicon).get("default"), path)
    return partial(ids_of, read_gguf(path, path.name, path.name))


def _to_tiktoken(lexicon: Lexicon, data: dict[str, Any], path: Path) -> Encode:
    """The ranks go in `path`, and the rest of `Encoding`'s arguments in a `.json` beside it."""
    import tiktoken

    if not (pattern := pattern_of(data)):
        raise _InexpressibleError("it does not split text by one pattern alone")
    if _may_match_nothing(pattern):
        raise _InexpressibleError(
            "its pattern can match the empty string, on which tiktoken stops. Train it with a "
            "split whose every branch takes a character, such as with + in place of *"
        )
    if lexicon.added_tokens:
        raise _InexpressibleError("it has added tokens that are not special")
    ranks = {token: index for index, token in lexicon.bytes_by_id().items()}
    if any(bytes([byte]) not in ranks for byte in range(256)):
        raise _InexpressibleError("it lacks a token for some byte")
    specials = {token: index for index, token in sorted(lexicon.special_tokens.items())}
    settings: dict[str, Any] = {"name": path.stem, "pat_str": pattern, "special_tokens": specials}
    try:
        encoding = tiktoken.Encoding(mergeable_ranks=ranks, **settings)
    except ValueError as error:
        raise _InexpressibleError(f"tiktoken refuses its pattern ({first_line(error)})") from None
    write_atomically(path, "".join(f"{b64encode(t).decode()} {i}\n" for t, i in ranks.items()))
    write_atomically(
        Path(f"{path}.json"), json.dumps(settings, ensure_ascii=False, indent=1) + "\n"
    )
    return lambda texts: list(map(encoding.encode_ordinary, texts))


def _may_match_nothing(pattern: str) -> bool:
    r"""Whether some branch takes no character, supposing that all its assertions hold.

    >>> [_may_match_nothing(p) for p in (r"\w*|\W", r"(?<=é)|.", r"\b|.", r"\s+(?!\S)|\\b")]
    [True, True, True, False]
    """

    def waived(match: regex.Match[str]) -> str:
        if match[0].startswith("("):
            return "(?:|"
        return "(?:)" if match[0] in (r"\b", r"\B") else match[0]

    with suppress(regex.error):  # then only running it can tell
        return bool(regex.match(regex.sub(_ESCAPE_OR_LOOKAROUND, waived, pattern), ""))
    return False


def _compare(lexicon: Lexicon, engine: str, encode: Encode) -> None:
    """Compare on the probes, on every token's own text, and on those texts shuffled and joined."""
    own = [data.decode(errors="ignore") for data in lexicon.bytes_by_id().values()]
    shuffled = [own[index] for index in np.random.default_rng(0).permutation(len(own))]
    joined = ["".join(shuffled[at : at + 8]) for at in range(0, len(own), 8)]
    texts = list(map(lexicon.normalize, [*EVERYDAY, *EXOTIC, *own, *joined]))
    try:
        wrong = differing(texts, ids_of(lexicon, texts, engine), encode(texts))
    except (KeyboardInterrupt, SystemExit, MemoryError):
        raise
    except BaseException as error:  # a matcher that gives up panics, and that is no Exception
        raise _InexpressibleError(f"its pattern does not run ({first_line(error)})") from None
    if wrong:
        raise _InexpressibleError(f"it would cut {wrong[0]!r} otherwise")
