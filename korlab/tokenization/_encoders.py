"""What encodes with a vocabulary: `tokenizers`, a faster engine, or its maker's library.

Each of them is an `Encode`, a function from a list of texts to their ids.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from korlab.errors import InputError, first_line
from korlab.tokenization import _offsets
from korlab.tokenization._batch import Encode, TokenBatch
from korlab.tokenization._engines import ENGINES, guarded
from korlab.tokenization._guards import routed
from korlab.tokenization._lexicon import Lexicon
from korlab.tokenization._makers import SentencePiece

Loaded = dict[str, Encode]  # fast engines by name. An entry is never replaced or removed.


def encoder(lexicon: Lexicon, engine: str, loaded: Loaded) -> Encode:
    """Return the engine of this name. A fast one is taken from `loaded`, or added to it."""
    maker, reference = lexicon.maker, lexicon.backend.encode
    if maker and (maker.always or engine == maker.name):
        return partial(_by_maker, lexicon, maker.encode, reference)
    if engine not in ENGINES:
        return reference
    if engine not in loaded:
        loaded[engine] = guarded(engine, lexicon)
    return loaded[engine]


def ids_of(lexicon: Lexicon, texts: Sequence[str], engine: str = "auto") -> list[list[int]]:
    """Return the ids of a few texts, such as probes."""
    with refusals(lexicon):
        return encoder(lexicon, engine, lexicon.backend.fast)(list(texts)).tolist()


def with_offsets(lexicon: Lexicon, engine: str, texts: list[str]) -> TokenBatch:
    """Return ids and their offsets, which only `tokenizers` and `sentencepiece` give."""
    maker, converted = lexicon.maker, partial(_offsets.encode, lexicon.backend.engine)
    if isinstance(maker, SentencePiece):
        return _by_maker(lexicon, maker.encode_with_offsets, converted, texts)
    batch = converted(texts)
    if maker and engine == maker.name and ids_of(lexicon, texts, engine) != batch.tolist():
        raise InputError(f"{engine} gives no offsets, and the conversion has other ids.")
    return batch


def _by_maker(lexicon: Lexicon, own: Encode, converted: Encode, texts: list[str]) -> TokenBatch:
    """A maker's library does not know the tokens that a folder has added since."""
    if not lexicon.added_tokens:
        return own(texts)
    added = re.compile("|".join(re.escape(t.content) for t in lexicon.added_tokens.values()))
    aside = [row for row, text in enumerate(texts) if added.search(text)]
    return routed(texts, aside, own, converted)


@contextmanager
def refusals(lexicon: Lexicon) -> Iterator[None]:
    """Turn what an engine raises into an `InputError`."""
    try:
        yield
    except InputError:
        raise
    except (TypeError, UnicodeError):
        raise InputError("A text holds half of a surrogate pair; repair it.") from None
    except Exception as error:  # such as an unknown word and no unknown token
        raise InputError(f"{lexicon.name} cannot encode: {first_line(error)}.") from None
