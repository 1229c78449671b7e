"""The command that adds the characters that a tokenizer loses."""

import json
import shlex

from korlab.audit.parameters import Parameters
from korlab.tokenization import Tokenizer

_HOW_TO_READ = ("text_field", "header", "roles", "encoding", "normalize")
# The adaptation study scores a model by the tokens that it predicts.
_PREDICTS_TOKENS = ("ForMaskedLM", "ForCausalLM", "ForPreTraining", "LMHeadModel")


def repair_command(tokenizer: Tokenizer, parameters: Parameters) -> str:
    """Return a command that grows the model or, where korlab cannot, only its tokenizer."""
    source = "FOLDER" if tokenizer.source.startswith("<") else tokenizer.source
    classes = tokenizer.model_settings.get("architectures") or []
    has_model = any(str(name).endswith(_PREDICTS_TOKENS) for name in classes)
    values = {"model" if has_model else "base": source, "corpus": parameters.corpus}
    values |= {n: getattr(parameters, n) for n in _HOW_TO_READ if parameters.first_changed(n)}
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
