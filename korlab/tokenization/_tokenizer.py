"""The one tokenizer class that every study uses."""

import json
import os
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
import tokenizers
from numpy.typing import NDArray

from korlab.errors import InputError, first_line
from korlab.files import CacheEntry
from korlab.report import TokenizerInput
from korlab.tokenization import _choice, _engines, _offsets, _words
from korlab.tokenization._batch import TokenBatch
from korlab.tokenization._bytes import is_whole
from korlab.tokenization._guards import Encode, is_settled, routed
from korlab.tokenization._lexicon import Lexicon
from korlab.tokenization._makers import Packaged, SentencePiece
from korlab.tokenization._probes import EVERYDAY, EXOTIC
from korlab.tokenization._stock import stock_reading, two_readings

# Enough for an engine to use several cores, and few enough at 100 bytes per token of `tokenizers`.
_CHUNK_CHARACTERS = 2_000_000
_WORTH_AN_ENGINE = 1_500_000  # loading one takes about as long as encoding so many characters
_CHECKED_CHARACTERS = 100_000
_CHECKED_TOKENS = 50
_LONGEST_CHECKED = 20_000  # Llama's library cuts a word at 25,000 characters
T = TypeVar("T")


@dataclass(eq=False, repr=False)
class Tokenizer(Lexicon):
    """Text to ids and back. Make one with `korlab.load_tokenizer`; it pickles.

    `name` is its name in results, `read_as` says how its files were read, and `engine` what
    encodes; see `with_engine`.
    """

    engine: str = "auto"
    engine_note: str = ""
    _: KW_ONLY
    read_as: str = ""
    maker: Packaged | SentencePiece | None = None  # the library that its model runs with
    rebuilt: bool = False  # whether a class of transformers may build it otherwise
    note: str = ""  # a warning for every study
    note_as_base: str = ""  # and one for whoever extends it

    def encode(
        self, texts: Iterable[str], *, add_special_tokens: bool = False, offsets: bool = False
    ) -> TokenBatch:
        """Return each text's ids and, if asked, each token's character offsets."""
        parts = []
        for chunk in chunks(texts):
            encode = self._with_offsets if offsets else self._encoder(chunk)
            parts.append(self._guarded(encode, chunk))
        batch = TokenBatch.join(parts)
        if offsets and not parts:
            batch = replace(batch, offsets=np.empty((0, 2), np.int64))
        return _offsets.framed(batch, *self._frame) if add_special_tokens else batch

    def count(self, texts: Iterable[str], *, add_special_tokens: bool = False) -> NDArray[np.int64]:
        """Return each text's length in tokens."""
        lengths = [np.empty(0, np.int64)]
        for chunk in chunks(texts):
            if (encode := self._encoder(chunk)) == self._reference:  # the ids need not be read
                lengths.append(np.fromiter(map(len, self._encodings(chunk)), np.int64))
            else:
                lengths.append(self._guarded(encode, chunk).lengths)
        return np.concatenate(lengths) + (sum(map(len, self._frame)) if add_special_tokens else 0)

    def with_engine(self, engine: str, texts: Sequence[str] = ()) -> Self:
        """Return this tokenizer on an engine that gives the right ids.

        Those are the ids of its maker's library, where that is at hand, else of `tokenizers`.
        A fast engine gets only the pipelines that it is known to be right for, and is compared
        with them on awkward probes and on `texts`. A conversion that differs gives way to the
        maker's library. With `auto`, a fast engine that differs is set aside, and a named one is
        then an error. `engine_note` says what happened.
        """
        # A maker's library may know a newer Unicode, or cut a very long word. Were it chosen for
        # that, one text of the sample would decide the ids of others.
        unsettled = {c for c in set("".join(texts)) if not is_settled(c)} if self.maker else set()
        usual = [text[:_LONGEST_CHECKED] for text in texts if unsettled.isdisjoint(text)]
        probes = [*self._probes, *usual]
        engine = "auto" if engine in _engines.FORMER else engine
        if self.maker and self.maker.always:
            note = f"{self.name} is always encoded by {self.maker.name}, so engine had no effect."
            return replace(self, engine_note="" if engine in ("auto", self.engine) else note)
        right = self._reference(probes).tolist()
        if self.maker and not self._maker_agrees(self.maker, probes, right):
            note = f"The conversion of {self.name} gave other ids, so {self.maker.name} encoded it."
            return replace(self, engine=self.maker.name, engine_note=note)
        engine, note = _choice.choose(
            engine, self, self._reference, lambda encode: encode(probes).tolist() == right
        )
        return replace(self, engine=engine, engine_note=note)

    def _maker_agrees(self, maker: Any, probes: list[str], right: list[list[int]]) -> bool:
        """A maker's library takes seconds to load, so its consent to these very ids is kept."""
        entry = CacheEntry(
            [json.dumps([repr(maker), self.revision, self.sha256, probes, right]).encode()]
        )
        if not entry.read():
            if maker.encode(probes).tolist() != right:
                return False
            entry.write("agrees")
        return True

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write a model folder that `transformers.AutoTokenizer` and `load_tokenizer` open.

        It is read back first, beside the files that are there. If it would give other ids,
        nothing is written and the error says why.
        """
        from korlab.tokenization._saving import save  # which reads folders, and so needs this class

        save(self, folder)

    def export(self, path: str | os.PathLike[str]) -> list[Path]:
        """Write `NAME.gguf` for llama.cpp, or `NAME.tiktoken` and `NAME.tiktoken.json`.

        It is read back and compared first. A tokenizer that the format cannot express is
        refused, with the reason. Returns the files.
        """
        from korlab.tokenization._export import export  # which needs this class

        return export(self, path)

    def warnings(self) -> list[str]:
        """Return what a report should say about how this tokenizer was read and run."""
        rival = stock_reading(self) if self.rebuilt else None
        ids = self.encode(EVERYDAY).tolist() if rival else []
        notes = [self.note, two_readings(self.name, "its tokenizer.json", ids, rival)]
        return list(filter(None, [*notes, self.engine_note]))

    def as_converted(self) -> Self:
        """Return the tokenizer that its `definition` alone gives, as a saved folder would."""
        return replace(self, maker=None, engine="auto", engine_note="", rebuilt=False, note="")

    def encode_words(self, texts: list[str]) -> tuple[TokenBatch, NDArray[np.bool_]]:
        """Return each text's ids, and which tokens start a stretch that the model sees alone."""
        made = self.backend.derived
        if "words" not in made and sum(map(len, texts)) >= _WORTH_AN_ENGINE:
            made["words"] = _words.quickest(self, self.as_converted().encode, self._reference_words)
        coded = made.get("words", self._reference_words)(texts)
        return TokenBatch(coded.ids >> 1, coded.boundaries), (coded.ids & 1).astype(bool)

    def _reference_words(self, texts: list[str]) -> TokenBatch:
        return _words.by_reference(self._encodings(texts, offsets=True))

    def unreachable_ids(self) -> list[int]:
        """Return the tokens that are whole text, and that their own text does not give.

        Unless the vocabulary spells bytes, a piece may belong in the middle of a word, so it
        goes to the model as it is spelled, without the steps before.
        """
        whole = {i: data.decode() for i, data in self.bytes_by_id().items() if is_whole(data)}
        if self.byte_level:
            found = self._reference(list(whole.values())).tolist()
            return [index for index, ids in zip(whole, found, strict=True) if ids != [index]]
        model, prefix = self.backend.engine.model, self._prefix
        return [
            index
            for index in whole
            if (token := model.id_to_token(index)) and index not in self.added_tokens
            if not (prefix and token.startswith(prefix)) and not token.startswith("<0x")
            if [piece.id for piece in model.tokenize(token)] != [index]
        ]

    def pieces(self, text: str) -> list[str]:
        """Return the tokens of `text` for reading. `가¹²` is the first two bytes of 가."""
        return self.spell(self.encode([text])[0].tolist())

    def describe(self) -> TokenizerInput:
        """Return this tokenizer's entry in a report."""
        return TokenizerInput(
            name=self.name,
            source=self.source,
            revision=self.revision,
            sha256=self.sha256,
            vocab_size=self.vocab_size,
            engine="tokenizers" if self.engine == "auto" else self.engine,
            read_as=self.read_as or None,
        )

    def forget(self) -> None:
        """Empty the cache of words, so that a timing starts cold. A fast engine loads again."""
        getattr(self.backend.engine.model, "_clear_cache", lambda: None)()
        self.backend.derived.pop(self.engine, None)

    def release(self) -> None:
        """Free the fast engines and tables of a tokenizer that has done its work."""
        self.backend.derived.clear()

    def _encoder(self, chunk: list[str]) -> Callable[[list[str]], TokenBatch]:
        """Return the engine for a chunk. `auto` settles when there is enough text to gain by it."""
        if self.engine == "auto" and sum(map(len, chunk)) >= _WORTH_AN_ENGINE:
            settled = self.with_engine("auto", spread(chunk))
            self.engine, self.engine_note = settled.engine, settled.engine_note
            if self.engine_note:
                warnings.warn(self.engine_note, stacklevel=3)
        if self.maker and self.engine == self.maker.name:
            return partial(self._by_maker, self.maker.encode, self._reference)
        if self.engine in _engines.ENGINES:
            return _choice.fast(self.engine, self, self._reference)
        return self._reference

    def _by_maker(self, own: Encode, other: Encode, texts: list[str]) -> TokenBatch:
        """A maker's library does not know the tokens that a folder has added since."""
        found = self._added_pattern.search
        aside = [row for row, text in enumerate(texts) if found(text)] if self.added_tokens else []
        return routed(texts, aside, own, other)

    @cached_property
    def _added_pattern(self) -> re.Pattern[str]:
        return re.compile("|".join(re.escape(t.content) for t in self.added_tokens.values()))

    @property
    def _probes(self) -> list[str]:
        specials = list(self.special_tokens.values())
        added = [token.content for token in self.added_tokens.values()][-_CHECKED_TOKENS:]
        in_context = [f"a{token}b {token} 가  {token}  {token}." for token in added]
        return [*EVERYDAY, *EXOTIC, *specials[:_CHECKED_TOKENS], " ".join(specials), *in_context]

    @cached_property
    def _frame(self) -> tuple[list[int], list[int]]:
        """The special ids that go before a text, and those that go after it."""
        engine = self.backend.engine
        text = tokenizers.Encoding()
        text.pad(1, pad_id=self.vocab_size)  # one token that is none of them
        ids = engine.post_process(text).ids
        at = ids.index(self.vocab_size)
        return ids[:at], ids[at + 1 :]

    def _reference(self, texts: list[str]) -> TokenBatch:
        return TokenBatch.from_rows([row.ids for row in self._encodings(texts)])

    def _with_offsets(self, texts: list[str]) -> TokenBatch:
        converted = partial(_offsets.encode, self.backend.engine)
        if isinstance(self.maker, SentencePiece):
            return self._by_maker(self.maker.encode_with_offsets, converted, texts)
        batch = converted(texts)
        by_maker = self.maker and self.engine == self.maker.name
        if by_maker and self._encoder(texts)(texts).tolist() != batch.tolist():
            raise InputError(f"{self.engine} gives no offsets, and the conversion has other ids.")
        return batch

    def _decoded(self, texts: Sequence[str], batch: TokenBatch) -> list[str]:
        decoded = super()._decoded(texts, batch)
        if isinstance(self.maker, SentencePiece):  # only it knows where its model puts spaces
            pairs = zip(texts, decoded, strict=True)
            return [back if back == text else self.maker.round_trip(text) for text, back in pairs]
        return decoded

    def _encodings(self, texts: list[str], offsets: bool = False) -> Any:
        engine = self.backend.engine
        encode = engine.encode_batch if offsets else engine.encode_batch_fast
        return self._guarded(partial(encode, add_special_tokens=False), texts)

    def _guarded(self, encode: Callable[[list[str]], T], texts: list[str]) -> T:
        try:
            return encode(texts)
        except InputError:
            raise
        except (TypeError, UnicodeError):
            raise InputError("A text holds half of a surrogate pair; repair it.") from None
        except Exception as error:  # such as an unknown word and no unknown token
            raise InputError(f"{self.name} cannot encode: {first_line(error)}.") from None


def chunks(texts: Iterable[str]) -> Iterator[list[str]]:
    """Yield the texts in lists of about two million characters."""
    if isinstance(texts, str):
        raise InputError("Pass a list of texts, not one string: encode([text]).")
    if (
        isinstance(texts, list)
        and set(map(type, texts)) == {str}
        and sum(map(len, texts)) + len(texts) <= _CHUNK_CHARACTERS
    ):
        yield texts
        return
    chunk: list[str] = []
    size = 0
    for text in texts:
        if not isinstance(text, str):
            raise InputError(f"A text must be a string, not {type(text).__name__}.")
        chunk.append(text)
        size += len(text) + 1
        if size >= _CHUNK_CHARACTERS:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


def spread(texts: Sequence[str], share: int = 1) -> list[str]:
    """Return the beginnings of evenly spaced texts: 1 / `share` of what an engine is checked on."""
    chosen = texts[:: 1 + len(texts) * share // 500]
    return [text[: _CHECKED_CHARACTERS // share // len(chosen)] for text in chosen]
