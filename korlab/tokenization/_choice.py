"""Choosing an engine that gives the right ids, by comparing it on probes and on a sample."""

import json
import warnings
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import tokenizers

from korlab.errors import InputError, first_line
from korlab.files import CacheEntry
from korlab.tokenization._backend import build
from korlab.tokenization._encoders import Loaded, encoder, ids_of, refusals
from korlab.tokenization._engines import ENGINES
from korlab.tokenization._guards import EngineDiffers, is_settled
from korlab.tokenization._lexicon import Lexicon
from korlab.tokenization._pipelines import engine_for
from korlab.tokenization._probes import EVERYDAY, EXOTIC

WORTH_AN_ENGINE = 1_500_000  # loading one takes about as long as encoding so many characters
_CHECKED_CHARACTERS = 100_000
_CHECKED_TOKENS = 50
_LONGEST_CHECKED = 20_000  # Llama's library cuts a word at 25,000 characters
_spare_backend = lru_cache(maxsize=4)(build)


class Choice(NamedTuple):
    """An engine's name, and a note if the report needs one."""

    engine: str = "tokenizers"
    note: str = ""


def choose(lexicon: Lexicon, asked: str, texts: Sequence[str], loaded: Loaded) -> Choice:
    """Return the engine to use where `asked` is wanted; see `Tokenizer.with_engine`."""
    maker = lexicon.maker
    if maker and maker.always:
        note = f"{lexicon.name} is always encoded by {maker.name}, so engine had no effect."
        return Choice(maker.name, "" if asked in ("auto", maker.name) else note)

    # A maker's library may know a newer Unicode, or cut a very long word. Were it chosen for
    # that, one text of the sample would decide the ids of others.
    unsettled = {c for c in set("".join(texts)) if not is_settled(c)} if maker else set()
    sample = [text[:_LONGEST_CHECKED] for text in texts if unsettled.isdisjoint(text)]
    probes = _probes(lexicon)
    probe_ids = ids_of(lexicon, probes)  # a tokenizer that cannot encode is refused here
    if maker and not _maker_agrees(lexicon, asked, probes + sample, probe_ids):
        note = f"The conversion of {lexicon.name} gave other ids, so {maker.name} encoded it."
        return Choice(maker.name, note)
    if asked == "tokenizers":
        return Choice()
    return _fast(lexicon, asked, probes + sample, loaded)


def choose_for(lexicon: Lexicon, texts: list[str], loaded: Loaded) -> str:
    """Return what `auto` takes for these texts. No report will hold the note, so it warns."""
    engine, note = choose(lexicon, "auto", spread(texts), loaded)
    if note:
        warnings.warn(note, stacklevel=4)
    return engine


def _fast(lexicon: Lexicon, asked: str, texts: list[str], loaded: Loaded) -> Choice:
    """Return the fast engine that suits the pipeline, if it gives the right ids for `texts`."""
    if asked not in ("auto", *ENGINES):
        raise InputError(f"The engines are auto, tokenizers, {', '.join(ENGINES)}; not {asked}.")
    if asked == "fastokens" and lexicon.kind != "BPE":
        raise InputError(
            f"fastokens refuses {lexicon.name}: it takes only BPE. Set engine to auto."
        )
    name, note = engine_for(lexicon), ""
    if asked not in ("auto", name):
        note = f"{asked} is not known to give the ids of {lexicon.name}, so it was not used."
    if name is None:
        return Choice(note=note)
    right = ids_of(lexicon, texts)
    try:
        if encoder(lexicon, name, loaded)(texts).tolist() == right:
            return Choice(name, note)
    except EngineDiffers:
        pass  # nothing has been counted yet, so the engine can still be set aside
    except (KeyboardInterrupt, MemoryError):
        raise
    except BaseException as error:  # it is not installed, or does not load; a panic is no Exception
        if asked == name:
            raise InputError(f"{name} refuses {lexicon.name}: {first_line(error)}.") from None
        return Choice(note=note)
    note = f"{name} gave other ids than tokenizers for {lexicon.name}, so it was not used."
    if asked == name:
        raise InputError(f"{note} Set engine to auto.")
    return Choice(note=note)


def _maker_agrees(lexicon: Lexicon, asked: str, texts: list[str], probe_ids: list) -> bool:
    """A maker's library takes seconds to load, so its consent is kept on disk, for as long as
    all that decides the ids stays the same."""
    setting = [repr(lexicon.maker), lexicon.revision, lexicon.sha256, tokenizers.__version__]
    consent = CacheEntry([json.dumps([setting, texts, probe_ids]).encode()])
    if lexicon.maker and not consent.read():
        # An engine remembers the words that it meets, which would flatter its timing on this text.
        backend = lexicon.built_by(_spare_backend) if asked == "tokenizers" else lexicon.backend
        with refusals(lexicon):
            if backend.encode(texts).tolist() != lexicon.maker.encode(texts).tolist():
                return False
        consent.write("agrees")
    return True


def _probes(lexicon: Lexicon) -> list[str]:
    specials = list(lexicon.special_tokens.values())
    added = [token.content for token in lexicon.added_tokens.values()][-_CHECKED_TOKENS:]
    in_context = [f"a{token}b {token} 가  {token}  {token}." for token in added]
    return [*EVERYDAY, *EXOTIC, *specials[:_CHECKED_TOKENS], " ".join(specials), *in_context]


def spread(texts: Sequence[str], share: int = 1) -> list[str]:
    """Return the beginnings of evenly spaced texts: 1 / `share` of what an engine is checked on."""
    chosen = texts[:: 1 + len(texts) * share // 500]
    return [text[: _CHECKED_CHARACTERS // share // len(chosen)] for text in chosen]
