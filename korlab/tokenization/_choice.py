"""Which engine encodes for a tokenizer. The ids are the same whichever it is."""

from collections.abc import Callable

from tokenizers import models

from korlab.errors import InputError, first_line
from korlab.tokenization._engines import ENGINES, guarded
from korlab.tokenization._guards import Encode, EngineDiffers
from korlab.tokenization._lexicon import Lexicon
from korlab.tokenization._pipelines import engine_for


def fast(name: str, lexicon: Lexicon, reference: Encode) -> Encode:
    """Return the engine `name`, loaded once, or the reference where it is not known to be right."""
    made = lexicon.backend.derived
    if name not in made:
        made[name] = guarded(name, lexicon, reference) if engine_for(lexicon) == name else reference
    return made[name]


def choose(
    asked: str, lexicon: Lexicon, reference: Encode, agrees: Callable[[Encode], bool]
) -> tuple[str, str]:
    """Return the engine to use where `asked` is wanted, and a note if the report needs one."""
    if asked == "tokenizers":
        return asked, ""
    if asked != "auto" and asked not in ENGINES:
        raise InputError(f"The engines are auto, tokenizers, {', '.join(ENGINES)}; not {asked}.")
    if asked == "fastokens" and not isinstance(lexicon.backend.engine.model, models.BPE):
        raise InputError(
            f"fastokens refuses {lexicon.name}: it takes only BPE. Set engine to auto."
        )
    name, note = engine_for(lexicon), ""
    if asked not in ("auto", name):
        note = f"{asked} is not known to give the ids of {lexicon.name}, so it was not used."
    if name is None:
        return "tokenizers", note
    try:
        if agrees(fast(name, lexicon, reference)):
            return name, note
    except EngineDiffers:
        pass  # nothing has been counted yet, so the engine can still be set aside
    except (KeyboardInterrupt, MemoryError):
        raise
    except BaseException as error:  # it is not installed, or does not load; a panic is no Exception
        if asked == name:
            raise InputError(f"{name} refuses {lexicon.name}: {first_line(error)}.") from None
        return "tokenizers", note
    note = f"{name} gave other ids than tokenizers for {lexicon.name}, so it was not used."
    if asked == name:
        raise InputError(f"{note} Set engine to auto.")
    return "tokenizers", note
