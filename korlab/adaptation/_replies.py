"""What a generator replies to prompts, and the signs of a reply that nobody could use."""

import codecs
import re
import unicodedata
from collections.abc import Sequence
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
import torch
import transformers
from torch.nn.utils.rnn import pad_sequence

from korlab.progress import progress
from korlab.tokenization import Tokenizer

_AT_ONCE = 32
_LOOP = re.compile(rb"(.{4,}?)\1\1", re.DOTALL)


class Writing(NamedTuple):
    """A model's replies, and which of them it ended by itself."""

    texts: list[str]
    stops: list[bool]
    bytes_per_second: float


def signs(prompt: str, reply: str, stops: bool) -> dict[str, bool]:
    """Return which of the signs in `results.Replies` a reply shows."""
    own = _scripts(prompt)
    in_own = [script in own for script in _scripts(reply)]
    flaws = {
        "broken": "\ufffd" in reply,
        "loops": bool(_LOOP.search(reply.encode())),
        "leaves_script": bool(own) and 2 * sum(in_own) <= len(in_own),
    }
    return flaws | {"flawed": any(flaws.values()), "stops": stops}


def _scripts(text: str) -> list[str]:
    """Return the script of each letter, which is the first word of its name in Unicode.

    >>> _scripts("a 가, я1")
    ['LATIN', 'HANGUL', 'CYRILLIC']
    """
    return [unicodedata.name(letter, "?").split()[0] for letter in text if letter.isalpha()]


def write(net: Any, tokenizer: Tokenizer, prompts: Sequence[list[int]], room: int) -> Writing:
    """Let a model take its likeliest token until it stops, or has written `room` bytes.

    The room is in bytes, since as many tokens of a larger vocabulary would hold more text.
    """
    eos = net.generation_config.eos_token_id
    # A model's own settings, such as a repetition penalty, would hide what is to be seen.
    net.generation_config = transformers.GenerationConfig(eos_token_id=eos)
    ends = np.ravel(eos).tolist()
    spellings = tokenizer.bytes_by_id() | dict.fromkeys(ends, b"")

    def spelled(ids: list[int]) -> bytes:
        return b"".join(spellings.get(index, b"") for index in ids)

    def is_full(ids: Any, *_: Any) -> Any:
        return ids.new_tensor([len(spelled(row)) for row in ids[:, width:].tolist()]) > room

    rows, began = [], perf_counter()
    padded = pad_sequence(list(map(torch.tensor, prompts)), True, -1, "left").to(net.device)
    width = padded.shape[1]
    with progress("writing", len(prompts), " replies") as bar:
        for ids in padded.split(_AT_ONCE):
            rows += net.generate(
                ids.clamp(min=0),
                attention_mask=(ids >= 0).long(),
                max_new_tokens=room + 1,
                stopping_criteria=[is_full],
                suppress_tokens=list(
                    range(tokenizer.vocab_size, len(net.get_input_embeddings().weight))
                ),
                pad_token_id=ends[0],
            )[:, width:].tolist()
            bar.update(len(ids))
    written = list(map(spelled, rows))
    # A full row is padded with an end token too, so its length tells the two apart.
    stops = [len(spelled(row)) <= room and row[-1] in ends for row in rows]
    # Unless the reply has ended, the decoder keeps back a character that the limit cut in two.
    texts = [
        codecs.utf_8_decode(data[:room], "replace", ended)[0]
        for data, ended in zip(written, stops, strict=True)
    ]
    return Writing(texts, stops, sum(map(len, written)) / (perf_counter() - began))
