"""From what the audit found of one tokenizer to its verdict."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from unicodedata import normalize

import regex

from korlab.audit._collisions import suffers
from korlab.audit._marks import own_signs, spelling_marks
from korlab.audit._profiles import Profile
from korlab.audit._repair import Failure, Remedy, Repair
from korlab.audit.parameters import Parameters
from korlab.audit.results import Audited
from korlab.errors import counted, some
from korlab.report import Verdict
from korlab.study import MIN_TEXTS
from korlab.tokenization import Tokenizer

_MIN_SCRIPT_PERCENT = 50


@dataclass(frozen=True)
class Evidence:
    """How much the corpus can show. `telling` names the domains that could be judged alone."""

    texts: int
    distinct: int
    script_percent: float
    telling: tuple[str, ...] = ()

    @property
    def in_script(self) -> bool:
        return self.script_percent >= _MIN_SCRIPT_PERCENT

    @property
    def enough(self) -> bool:
        return self.in_script and self.distinct >= MIN_TEXTS


@dataclass(frozen=True)
class Judge:
    profile: Profile
    parameters: Parameters
    evidence: Evidence
    on_trial: Tokenizer
    repair: Repair

    def verdict(self, tokenizer: Tokenizer, found: Audited) -> Verdict:
        """Damage that was seen fails on any amount of text. A pass needs enough of it."""
        failures = [
            *self._lost(tokenizer, found),
            *self._merged(found),
            *self._spelled_out(found),
            *self._too_long(tokenizer, found),
        ]
        warnings = list(self._warnings(tokenizer, found))
        for hazard in self.profile.dangers:
            if suffers(tokenizer, hazard):
                note = f"With {tokenizer.name}, {hazard.described}. {hazard.remedy}"
                if hazard.fails:
                    failures.append(Failure(note, hazard.described))
                else:
                    warnings.append(note)
        reasons = [failure.reason for failure in failures]
        if tokenizer is self.on_trial:
            reasons += self.repair.advice(failures, tokenizer, self.parameters)
        evidence, script = self.evidence, self.profile.script
        if not evidence.in_script:
            reason = (
                f"The corpus is mostly in another script: {evidence.script_percent:.2g}% of its "
                f"letters are {script}. Check language, encoding and text_field."
            )
            return Verdict(status="undecided", reasons=[reason], warnings=reasons + warnings)
        if failures:
            return Verdict(status="fail", reasons=reasons, warnings=warnings)
        if not evidence.enough:
            reason = (
                f"Nothing failed, but {counted(evidence.distinct, 'different text')} cannot show "
                f"much. Audit at least {MIN_TEXTS}."
            )
            return Verdict(status="undecided", reasons=[reason], warnings=warnings)
        reason = (
            "Lost letters, merged letters, spelling out and truncation are within their limits. "
            f"Tested: {counted(evidence.texts, 'text')} in "
            f"{counted(len(found.domains), 'domain')}, "
            f"{counted(found.loss.letters, 'letter')}, the {script} alphabet and "
            f"{counted(found.identifiers.terms, 'term')}."
        )
        return Verdict(status="pass", reasons=[reason], warnings=warnings)

    def _lost(self, tokenizer: Tokenizer, found: Audited) -> Iterator[Failure]:
        names, limit, repair = found.identifiers, self.parameters.max_lost_percent, self.repair

        def in_names(reason: str, subject: str) -> Failure:
            if not repair.mends_names:
                return Failure(reason, subject)
            if repair.terms_need_more:  # the command adds the characters of the corpus alone
                return Failure(reason, subject, "its own remedy")
            return Failure(reason, subject, "characters")

        if names.damaged_term_count:
            listed = some([term.text for term in names.damaged_terms or []], 5)
            yield in_names(
                f"{names.damaged_term_count} of {names.terms} terms lose a letter or digit"
                f"{listed and f': {listed}'}. Rename them, or choose a tokenizer that covers them.",
                "the damaged terms",
            )

        def reason(where: str, share: float) -> str:
            pointer = " lost_characters.jsonl lists them." if tokenizer is self.on_trial else ""
            return (
                f"{share:.3g}% of the letters and digits in {where} are lost, over the limit of "
                f"{limit:g}%. {self._remedy(found)}{pointer}"
            )

        by_domain = {name: domain.lost_percent for name, domain in found.domains.items()}
        for where, share in _over(limit, found.loss.lost_percent, by_domain):
            needs: Remedy = "characters" if repair.mends_corpus else "another model"
            yield Failure(reason(where, share), "the lost letters", needs)
        if (share := names.lost_percent or 0) > limit:
            yield in_names(reason("identifiers", share), "the damaged identifiers")

    def _remedy(self, found: Audited) -> str:
        """Say what to do about lost letters. A mark that spells cannot be replaced."""
        dropped = "".join(c.character for c in found.loss.characters if c.cause == "dropped")
        too_many = 100 * found.loss.dropped > self.parameters.max_lost_percent * found.loss.letters
        if too_many and spelling_marks(self.profile) & set(normalize("NFD", dropped)):
            return (
                "It drops marks that spell words, such as vowel signs or tone marks, and adding "
                "tokens cannot mend that. Use a model that was trained with strip_accents off or, "
                "if the text is in NFD, try NFC."
            )
        return (
            "Replace the characters responsible before tokenizing, or choose a tokenizer that "
            "covers them."
        )

    def _merged(self, found: Audited) -> Iterator[Failure]:
        """The pairs that a hazard describes are judged by that hazard."""
        known = [hazard.merged_letters for hazard in self.profile.dangers]
        alphabet = self.profile.alphabet | own_signs(self.profile)
        own = (alphabet.intersection(group) for group in found.collisions.letters)
        if merged := ["=".join(sorted(g)) for g in own if len(g) > 1 and g not in known]:
            yield Failure(
                f"Different letters get the same ids: {some(merged)}. Choose a tokenizer that "
                "keeps them apart.",
                "the merged letters",
            )

    def _spelled_out(self, found: Audited) -> Iterator[Failure]:
        limit = self.profile.max_tokens_per_letter
        by_domain = {name: found.domains[name].tokens_per_letter for name in self.evidence.telling}
        for where, rate in _over(limit, found.tokens_per_letter, by_domain):
            yield Failure(
                f"{self.profile.script} words in {where} are spelled out: {rate:.2f} tokens per "
                f"letter, over the limit of {limit:g}. Choose a model that was trained on the "
                "language.",
                "the spelling out",
            )

    def _too_long(self, tokenizer: Tokenizer, found: Audited) -> Iterator[Failure]:
        limit, length = self.parameters.max_truncated_percent, self.parameters.max_length
        if (found.over_model_limit_percent or 0) > limit:
            yield Failure(
                f"{found.over_model_limit_percent:.3g}% of texts exceed the {tokenizer.max_length} "
                "tokens that the model can take, whatever max_length is. Split long texts, or "
                "choose a model with more positions.",
                "the long texts",
                "its own remedy",
            )
            return
        by_domain = {name: domain.truncated_percent for name, domain in found.domains.items()}
        for where, share in _over(limit, found.truncated_percent, by_domain):
            yield Failure(
                f"{share:.3g}% of texts exceed max_length {length} in {where}, over the limit of "
                f"{limit:g}%. Raise max_length ({found.recommended_max_length} fits 99% of the "
                "corpus), or split long texts.",
                "the long texts",
                "its own remedy",
            )

    def _warnings(self, tokenizer: Tokenizer, found: Audited) -> Iterator[str]:
        if found.damaged_words:
            worst = [f"{w.word} ({counted(w.count, 'time')})" for w in (found.lost_words or [])[:5]]
            such_as = f", such as {', '.join(worst)}" if worst else ""
            yield (
                f"The model cannot read {counted(found.damaged_words, 'different word')}{such_as}."
            )
        if groups := found.collisions.word_groups:
            first = ["=".join(group) for group in (found.collisions.words or [])[:3]]
            such_as = f", such as {', '.join(first)}" if first else ""
            yield f"Different words get the same ids in {counted(groups, 'group')}{such_as}."
        if not found.identifiers.occurrences:
            yield "The corpus has no identifiers and no terms were given, so names were not tested."
        if found.collisions.case_folding:
            yield "Capital and small letters get the same ids. That is noted, not failed."
        needed = max(found.recommended_max_length, self.parameters.max_length)
        if tokenizer.max_length and needed > tokenizer.max_length:
            yield (
                f"The model takes {tokenizer.max_length} tokens, under {needed}. Split long texts."
            )
        yield from self._added_tokens(tokenizer)

    def _added_tokens(self, tokenizer: Tokenizer) -> Iterator[str]:
        letter = regex.compile(f"(?V1){self.profile.letter}")
        added = tokenizer.added_tokens.values()
        if cutting := [t.content for t in added if letter.search(t.content) and not t.single_word]:
            yield (
                f"Added tokens ({some(cutting, 5)}) split apart every word that holds them, and "
                "the model reads the parts as separate words. Put them in the vocabulary instead."
            )
        rows = tokenizer.model_settings.get("vocab_size")
        if isinstance(rows, int) and tokenizer.vocab_size > rows:
            yield (
                f"Its ids exceed the model's embeddings: {tokenizer.vocab_size:,} tokens against "
                f"the {rows:,} in config.json. Resize the embeddings, and train the new rows."
            )


def _over(
    limit: float, pooled: float | None, by_domain: Mapping[str, float | None]
) -> list[tuple[str, float]]:
    """Return the corpus if it is over the limit, or else its domains that are."""
    if pooled is not None and pooled > limit:
        return [("the corpus", pooled)]
    over = [(name, value) for name, value in by_domain.items() if value and value > limit]
    return [(f"the domain {name!r}", value) for name, value in over]
