"""What each generator replies to the same prompts, and the signs of a reply that is of no use."""

import codecs
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
import transformers
from torch.nn.utils.rnn import pad_sequence

from korlab.adaptation._model import ChangingModel
from korlab.adaptation._scoring import BEFORE, IGNORE, Window
from korlab.adaptation.results import GIVEN, Continuation, Replies, Results, Share, Speed
from korlab.progress import progress
from korlab.tokenization import ChatTemplate, Tokenizer, templates_of

_AT_ONCE = 32
_OPENING = re.compile(r".{1,30}(?<=\S)(?=\s)|.{1,30}")  # up to a word's end, if there is one
_LOOP = re.compile(rb"(.{4,}?)\1\1", re.DOTALL)


class Writing(NamedTuple):
    """A model's replies, and the token with which it ended each, or None where it was cut off."""

    texts: list[str]
    ends: list[int | None]
    bytes_per_second: float

    def signs(self, prompts: Sequence[str]) -> pd.DataFrame:
        """Return a row for each reply, and a column for each sign."""
        return pd.DataFrame(map(signs, prompts, self.texts, (end is not None for end in self.ends)))


class Prompts:
    """What a generator is asked, as `texts` by domain. Each reply gets `room` bytes."""

    def __init__(self, model: ChangingModel, texts: Mapping[str, list[str]], room: int) -> None:
        self.texts = {domain: own for domain, own in texts.items() if own and model.generates}

        # A token holds a byte at least, so a reply takes at most half of the model's positions.
        positions = model.capped(2**20)
        self.room = min(room, positions // 2)
        self._longest, self._tokenizers = positions - self.room, model.tokenizers
        self._chat = model.chats
        self._ids = list(map(self._encoded, model.tokenizers, model.separators))

    def _encoded(self, tokenizer: Tokenizer, start: int) -> dict[str, list[list[int]]]:
        """Return each prompt's ids, or as many of its last ones as leave room for the reply."""
        template = ChatTemplate(tokenizer, templates_of(tokenizer))

        def ids(text: str) -> list[int]:
            if self._chat:
                return template.prompt(text)
            return [start, *tokenizer.encode([text])[0].tolist()]

        return {d: [ids(text)[-self._longest :] for text in own] for d, own in self.texts.items()}

    def ask(self, net: Any, side: int) -> dict[str, Writing]:
        """Return what one side's model writes in each domain."""
        return {
            domain: write(net, self._tokenizers[side], prompts, self.room)
            for domain, prompts in self._ids[side].items()
        }

    def chats(self, model: ChangingModel) -> dict[str, list[Window]]:
        """Have the base reply, and return its unflawed replies for the new tokenizer to learn.

        The prompts are no targets. An end token is, but only where the base wrote one. A prompt
        of `room` tokens or more is left out, since a sequence is that long.
        """
        template, chats = ChatTemplate.of(model.change.new), {}
        for domain, said in self.ask(model.net, BEFORE).items():
            prompts, windows = self.texts[domain], []
            for number in np.flatnonzero(~said.signs(prompts)["flawed"]):
                asked = len(template.prompt(prompts[number]))
                ids = template.prompt(prompts[number], said.texts[number])
                if (end := said.ends[number]) in model.change.kept:
                    ids.append(model.change.kept[end])
                if asked < min(self.room, len(ids)):
                    targets = [IGNORE] * (asked - 1) + ids[asked:]
                    windows.append(Window(np.array(ids[:-1]), np.array(targets)))
            chats[domain] = windows
        return chats

    def record(self, results: Results, domain: str, old: Writing, new: Writing) -> None:
        """Add both models' replies in one domain to the results."""
        prompts = self.texts[domain]
        keys = [str(number + 1) for number in range(len(prompts))] if domain == GIVEN else [domain]
        speed = Speed(before=old.bytes_per_second, after=new.bytes_per_second)
        results.bytes_per_second |= dict.fromkeys(keys, speed)
        results.replies[domain] = replies = Replies(
            prompts=len(prompts),
            chat_template=self._chat,
            room_bytes=self.room,
            shares=shares_of(prompts, old, new),
        )
        if results.continuations is not None:
            replies.examples = [
                Continuation(prompt=prompt, before=before, after=after)
                for prompt, before, after in zip(prompts, old.texts, new.texts, strict=True)
            ]
            results.continuations |= dict(zip(keys, replies.examples, strict=False))


def openings(texts: Iterable[str]) -> list[str]:
    """Return the different openings of these texts, which serve as prompts."""
    return list(dict.fromkeys(found[0] for found in map(_OPENING.search, texts) if found))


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
    endings = [
        next((index for index in row if index in ends), None) if len(data) <= room else None
        for row, data in zip(rows, written, strict=True)
    ]
    # Unless the reply has ended, the decoder keeps back a character that the limit cut in two.
    texts = [
        codecs.utf_8_decode(data[:room], "replace", end is not None)[0]
        for data, end in zip(written, endings, strict=True)
    ]
    return Writing(texts, endings, sum(map(len, written)) / (perf_counter() - began))


def shares_of(prompts: Sequence[str], old: Writing, new: Writing) -> dict[str, Share]:
    """Return how often each model shows each sign, and on how many prompts only one does."""
    before, after = old.signs(prompts), new.signs(prompts)
    change = after.astype(int) - before
    change["stops"] *= -1  # the one sign that is good
    return {
        sign: Share(
            before_percent=100 * before[sign].mean(),
            after_percent=100 * after[sign].mean(),
            worse=(change[sign] > 0).sum(),
            better=(change[sign] < 0).sum(),
        )
        for sign in change.columns
    }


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
