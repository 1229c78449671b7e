"""The model's old tokenizer and its new one."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from korlab.adaptation._change import TokenizerChange
from korlab.adaptation._model import Model
from korlab.adaptation._texts import Material
from korlab.adaptation.parameters import Parameters
from korlab.errors import InputError
from korlab.learning import Rules, extend_vocabulary, files_beside, longest, vocabulary_of
from korlab.tokenization import Tokenizer, load_tokenizer


@dataclass(frozen=True, kw_only=True)
class Swap(TokenizerChange):
    """`separators` are, for each tokenizer, a generator's start token or an encoder's SEP.

    `longest` lists the longest of the tokens that were learned, if any were.
    """

    separators: tuple[int, int]
    warnings: list[str]
    longest: list[str]


def swap_for(model: Model, material: Material, parameters: Parameters) -> Swap:
    if not model.source:
        raise InputError(
            "The model does not say where its tokenizer is. Save both in one folder, and pass that."
        )
    old = load_tokenizer(model.source)
    warnings, tokens = old.warnings(as_base=True), list[str]()
    if parameters.tokenizer:
        new = load_tokenizer(parameters.tokenizer).as_converted()  # as the saved folder will read
        if new.name == old.name:
            new = replace(new, name=f"{new.name} (new)")
    else:
        new, tokens = _extended(old, material, parameters, warnings)
    change, files = model.stored.change(old, new), model.stored.files
    # A hub's copies of the weights were never downloaded, so the user misses none.
    warnings += change.losses(files.left_out if files.local else [])
    return Swap(
        **vars(change), separators=_separators(model, change), warnings=warnings, longest=tokens
    )


def _extended(
    old: Tokenizer, material: Material, parameters: Parameters, warnings: list[str]
) -> tuple[Tokenizer, list[str]]:
    asked, only = parameters.new_tokens, parameters.characters_only
    rules = Rules("extending", [], parameters.min_documents)
    capped = bool(parameters.first_changed("new_tokens"))
    grown, notes = extend_vocabulary(
        vocabulary_of(old), material.corpus, asked, rules, characters_only=only, capped=capped
    )
    warnings += notes
    if not grown.entries:
        why = "finds no token to learn there. Add text, or lower min_documents"
        if only:
            why = "lacks no character of the corpus"
        raise InputError(f"Nothing to add: {old.name} {why}.")
    if len(grown.entries) < asked and not only:
        warnings.append(
            f"Only {len(grown.entries):,} of {asked:,} tokens were added: no more pairs repeat in "
            "enough texts."
        )
    made = grown.tokenizer()
    files = files_beside(grown, made, material.corpus, old)
    new = Tokenizer(f"{old.name}+{len(grown.entries)}", made.definition, "<trained>", files=files)
    return new, longest(grown, made)


def _separators(model: Model, change: TokenizerChange) -> tuple[int, int]:
    old, new = change.old, change.new
    if not model.generates:
        for tokenizer in (old, new):
            if missing := [r for r in ("cls", "sep", "mask") if r not in tokenizer.special_ids]:
                raise InputError(
                    f"{tokenizer.name} has no {missing[0].upper()} token, which an encoder needs."
                )
        return old.special_ids["sep"], new.special_ids["sep"]
    start = _start(old)
    if start is None:
        start = getattr(model.settings, "bos_token_id", None)
    if start is None or start >= old.vocab_size:
        raise InputError(f"{model.name} has no bos_token or eos_token to start a text with.")
    same = change.matching.new_id(start)
    if (own := _start(new) if same is None else same) is None:
        raise InputError(f"{new.name} has no bos_token or eos_token to start a text with.")
    return start, own


def _start(tokenizer: Tokenizer) -> int | None:
    return tokenizer.special_ids.get("bos", tokenizer.special_ids.get("eos"))


def save_tokenizer(tokenizer: Tokenizer, model: Model, folder: Path) -> Iterator[str]:
    """Save it beside the model's configuration or, if it would be misread there, apart."""
    model.stored.config.save_pretrained(folder / "model")
    try:
        tokenizer.save(folder / "model")
    except InputError:
        tokenizer.save(folder / "tokenizer")
        yield (
            f"Beside a {model.net.config.model_type} model, AutoTokenizer would rebuild this "
            "tokenizer and give other ids. Load it from the folder tokenizer, not from model."
        )
