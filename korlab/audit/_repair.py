"""The command that adds the characters that a tokenizer loses, and what it leaves unmended."""

import json
import shlex
from collections.abc import Iterable, Iterator, Sequence

from korlab.audit._look import Look, Sight
from korlab.audit._summary import Summary
from korlab.audit.parameters import Parameters

_HOW_TO_READ = ("text_field", "header", "roles", "encoding", "normalize")
# The adaptation study scores a model by the tokens that it predicts.
_PREDICTS_TOKENS = ("ForMaskedLM", "ForCausalLM", "ForPreTraining", "LMHeadModel")

# The failures that need not take another model, by the words that their reasons open with.
LOST_LETTERS = "Lost letters"
DAMAGED_TERMS = "Damaged terms"
DAMAGED_IDENTIFIERS = "Damaged identifiers"
LONG_TEXTS = "Long texts"
MISSING_EMBEDDINGS = "Missing embeddings"


class Repair:
    """What adding the corpus's unknown characters to a tokenizer would do.

    It would mend the failures in `mends`. Those in `apart` have a remedy of their own, and any
    other needs another model. `domains` has each domain's summary, and `summary` their total.
    """

    def __init__(
        self,
        sight: Sight,
        summary: Summary,
        domains: Iterable[Summary],
        terms: Sequence[str],
        parameters: Parameters,
    ) -> None:
        self.tokenizer, self.parameters = sight.tokenizer, parameters
        seen, in_terms = summary.seen[self.tokenizer.name], Look(sight, terms).loss()
        unknown = seen.loss.unknown_characters
        self.lacks_characters = bool(unknown)

        self.mends, self.apart = [], [LONG_TEXTS, MISSING_EMBEDDINGS]
        losses = (domain.seen[self.tokenizer.name].loss for domain in domains)
        lasting_percent = max(100 * loss.lasting / (loss.letters or 1) for loss in losses)
        if lasting_percent <= parameters.max_lost_percent:
            self.mends.append(LOST_LETTERS)
        if not (seen.identifiers.lasting or in_terms.lasting):
            # The command adds the characters of the corpus alone, and a term may need others.
            remedy = self.mends if in_terms.unknown_characters <= unknown else self.apart
            remedy += [DAMAGED_TERMS, DAMAGED_IDENTIFIERS]

        # A mended word is at worst a token for each letter and one for its start.
        tokens = seen.word_tokens + 2 * (summary.script_letters - seen.word_letters)
        self.may_spell_out = tokens > sight.profile.max_tokens_per_letter * summary.script_letters

    def advice(self, failed: Iterable[str]) -> Iterator[str]:
        """Yield what the command mends and what it does not, then the command, if it mends any."""
        subjects = dict.fromkeys(failed)
        mended = "” and “".join(subject for subject in subjects if subject in self.mends)
        apart = "” and “".join(subject for subject in subjects if subject in self.apart)
        lasting = "; ".join(s for s in subjects if s not in self.mends + self.apart)
        if not mended:
            if self.lacks_characters and LOST_LETTERS not in self.mends:
                yield "Adding the characters that it lacks would not be enough. Use another model."
            return
        if lasting or apart:
            advice = f"The repair below mends only “{mended}”, so the audit will still fail."
            if lasting:
                advice += f" The rest need another model: {lasting}."
            if apart:
                advice += f" For “{apart}”, follow the advice above."
            yield advice
        elif self.may_spell_out:
            yield (
                f"The repair below mends “{mended}”. So many words are unknown that they may "
                "then be spelled out, which would need another model, so audit again."
            )
        yield f"To add the characters that it lacks, run: {self._command()}"

    def _command(self) -> str:
        """Return a command that grows the model or, where korlab cannot, only its tokenizer."""
        source, parameters = self.tokenizer.source, self.parameters
        classes = self.tokenizer.model_settings.get("architectures") or []
        has_model = any(str(name).endswith(_PREDICTS_TOKENS) for name in classes)
        study, role = ("adaptation", "model") if has_model else ("training", "base")
        values = {role: "FOLDER" if source.startswith("<") else source, "corpus": parameters.corpus}
        values |= {n: getattr(parameters, n) for n in _HOW_TO_READ if parameters.first_changed(n)}
        options = [f"-p {name} {shlex.quote(_typed(value))}" for name, value in values.items()]
        return f"korlab run {study} {' '.join(options)} -p characters_only true -o repaired"


def _typed(value: object) -> str:
    if isinstance(value, str):
        return value
    try:
        return json.dumps(value, ensure_ascii=False)
    except TypeError:  # texts in memory have no spec
        return "CORPUS"
