"""The command that adds the characters that a tokenizer loses, and what it leaves unmended."""

import json
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from korlab.audit.parameters import Parameters
from korlab.tokenization import Tokenizer

_HOW_TO_READ = ("text_field", "header", "roles", "encoding", "normalize")
# The adaptation study scores a model by the tokens that it predicts.
_PREDICTS_TOKENS = ("ForMaskedLM", "ForCausalLM", "ForPreTraining", "LMHeadModel")

_DEFAULT_NEW_TOKENS = 500  # the lower of the two studies' defaults

Remedy = Literal["characters", "another model", "its own remedy"]


class Failure(NamedTuple):
    """A reason to fail, its name in a few words, and what can mend it."""

    reason: str
    subject: str
    needs: Remedy = "another model"


@dataclass(frozen=True)
class Repair:
    """What adding the corpus's unknown `characters` to a tokenizer would do.

    `mends_corpus` says whether the loss would come within its limit in every domain, and
    `mends_names` whether identifiers and terms would lose nothing. A term may need a character
    that the corpus lacks: `terms_need_more`.
    """

    characters: int
    mends_corpus: bool
    mends_names: bool
    terms_need_more: bool
    may_spell_out: bool

    def advice(
        self, failures: Sequence[Failure], tokenizer: Tokenizer, parameters: Parameters
    ) -> Iterator[str]:
        """Yield what the command mends and what it does not, then the command, if it mends any."""
        subjects: dict[str, list[str]] = {}
        for failure in dict.fromkeys(f._replace(reason="") for f in failures):
            subjects.setdefault(failure.needs, []).append(failure.subject)
        mended, rest = " and ".join(subjects.pop("characters", [])), ""
        if lasting := subjects.get("another model"):
            rest += f" The rest need another model: {'; '.join(lasting)}."
        if apart := subjects.get("its own remedy"):
            rest += f" For {' and '.join(apart)}, follow the advice above."
        if not mended:
            if self.characters and not self.mends_corpus:
                yield "Adding the characters that it lacks would not be enough. Use another model."
            return
        if rest:
            yield f"The repair below mends only {mended}, so the audit will still fail.{rest}"
        elif self.may_spell_out:
            yield (
                f"The repair below mends {mended}. So many words are unknown that they may then "
                "be spelled out, which would need another model, so audit again."
            )
        yield f"To add those that it lacks, run: {_command(tokenizer, parameters, self.characters)}"


def _command(tokenizer: Tokenizer, parameters: Parameters, characters: int) -> str:
    """Return a command that grows the model or, where korlab cannot, only its tokenizer."""
    source = "FOLDER" if tokenizer.source.startswith("<") else tokenizer.source
    classes = tokenizer.model_settings.get("architectures") or []
    has_model = any(str(name).endswith(_PREDICTS_TOKENS) for name in classes)
    values = {"model" if has_model else "base": source, "corpus": parameters.corpus}
    values |= {n: getattr(parameters, n) for n in _HOW_TO_READ if parameters.first_changed(n)}
    # WordPiece needs a character twice: as the start of a word, and inside one.
    if (new_tokens := 2 * characters) > _DEFAULT_NEW_TOKENS:
        values["new_tokens"] = new_tokens
    words = ["korlab", "run", "adaptation" if has_model else "training"]
    for name, value in (values | {"characters_only": True}).items():
        words += ["-p", name, _typed(value)]
    return shlex.join([*words, "-o", "repaired"])


def _typed(value: object) -> str:
    if isinstance(value, str):
        return value
    try:
        return json.dumps(value, ensure_ascii=False)
    except TypeError:  # texts in memory have no spec
        return "CORPUS"
