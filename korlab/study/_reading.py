"""A study's reading of its corpus: open it, sample it, and describe it in the report."""

import os
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from korlab.corpora import (
    FIELDLESS,
    VIEWS,
    Batch,
    Corpus,
    Domain,
    Fields,
    Options,
    resolve,
)
from korlab.errors import counted, some
from korlab.report import CorpusInput, Inputs
from korlab.study import _sampling
from korlab.study._parameters import CorpusParameters
from korlab.study._scan import Census, Runner
from korlab.tokenization import FORMER_ENGINES, Tokenizer, spread

S = TypeVar("S")
_CHECKED_SHARDS = 8
_WORTH_AN_ENGINE = 1_800_000  # bytes; less is encoded before a fast engine has loaded
_FIRST_TEXTS, _EXCERPT = 3, 120


class Reading:
    """The corpus of a study's parameters, normalized and sampled as they ask."""

    def __init__(
        self,
        parameters: CorpusParameters,
        *,
        views: bool = False,
        group: str = "",
        whole: bool = False,
    ) -> None:
        asked = Fields(
            parameters.text_field,
            parameters.domain_field or None,
            tuple(parameters.roles),
            VIEWS if views else (),
            group or None,
            whole,
        )
        options = Options(asked, parameters.encoding, parameters.header, parameters.stop_after)
        self.corpus = resolve(parameters.corpus, options)
        if parameters.normalize:
            self.corpus = self.corpus.normalized(parameters.normalize)
        self._unsampled, self._parameters = self.corpus, parameters
        self._runner = Runner.of(parameters)
        self._engine = getattr(parameters, "engine", "auto")
        self._notes: list[str] = []
        self._first_texts = _first_texts(self.corpus) if parameters.include_examples else {}
        self.whole: Mapping[str, Census] = {}
        self.used: Mapping[str, Census] = {}
        if parameters.limit_per_domain:
            self._sample(parameters.limit_per_domain, parameters.seed)

    @property
    def is_quick(self) -> bool:
        """Whether another pass costs next to nothing: the texts are few, or a sample in memory."""
        return sum(shard.size for shard in self.corpus.shards) < _WORTH_AN_ENGINE

    def prepare(self, tokenizers: Iterable[Tokenizer]) -> list[Tokenizer]:
        """Settle each tokenizer's engine, checking it on the first texts of each shard."""
        shards = self.corpus.shards[:: -(-len(self.corpus.shards) // _CHECKED_SHARDS)]
        firsts = [next(shard.batches(), Batch("")) for shard in shards]
        texts = [text for batch in firsts for text in spread(batch.texts, len(shards))]
        seen = sum(int(batch.sizes("bytes").sum()) for batch in firsts)
        small = self.is_quick and seen < _WORTH_AN_ENGINE
        engine = (
            "tokenizers" if small and self._engine in ("auto", *FORMER_ENGINES) else self._engine
        )
        with ThreadPoolExecutor(os.cpu_count()) as pool:  # engines load side by side
            settled = list(pool.map(lambda one: one.with_engine(engine, texts), tokenizers))
        self._notes += [note for tokenizer in settled for note in tokenizer.warnings()]
        for tokenizer in settled if small else ():
            if tokenizer.engine == "tokenizers":  # the check has met much of a small corpus
                tokenizer.forget()
        return settled

    def scan(self, summarize: Callable[[Batch], S], description: str) -> dict[str, S]:
        """Read the texts in use once, and return each domain's merged summary."""
        summaries, self.used = self._runner.scan(self.corpus, summarize, description)
        self.whole = self.whole or self.used
        return summaries

    def inputs(self, tokenizers: Iterable[Tokenizer]) -> Inputs:
        """Return the report's account of what was read, after a `scan`."""
        return Inputs(
            tokenizers=[tokenizer.describe() for tokenizer in tokenizers],
            corpora=list(map(self._describe, self._unsampled.values())),
        )

    def warnings(self) -> list[str]:
        """Return what the reader should know about what was left out, and about the tokenizers."""
        notes = []
        if skipped := self.corpus.skipped:
            notes.append(f"Not read as part of the corpus: {some(skipped)}.")
        if stopped := [name for name, domain in self.corpus.items() if domain.stopped_early]:
            notes.append(
                f"Only the first {counted(self._parameters.stop_after, 'record')} of each source "
                f"were read for {some(stopped)}. That is no random sample: the rest may differ."
            )
        return notes + self._notes

    def _describe(self, domain: Domain) -> CorpusInput:
        whole, shards = self.whole[domain.name], domain.shards
        layouts = (", ".join(filter(None, [s.source.kind, s.fields.layout])) for s in shards)
        fields = (shard.fields.text for shard in shards if shard.source.kind not in FIELDLESS)
        return CorpusInput(
            name=domain.name,
            source=domain.source,
            revision=domain.revision,
            sha256=domain.sha256,
            texts=whole.texts,
            used_texts=self.used[domain.name].texts,
            blank_texts=whole.blank,
            not_nfc_share=whole.not_nfc / whole.texts,
            layout="; ".join(dict.fromkeys(layouts)),
            field=", ".join(dict.fromkeys(fields)) or None,
            records=whole.records,
            files=sum(len(shard.source.paths) for shard in shards) or None,
            stopped_early=domain.stopped_early,
            first_texts=self._first_texts.get(domain.name),
        )

    def _sample(self, limit: int, seed: int) -> None:
        """Keep `limit` texts of each domain, in memory. Choosing costs 8 bytes per text."""
        hashes, self.whole = self._runner.scan(self.corpus, _sampling.hashes, "sampling")
        if any(census.texts > limit for census in self.whole.values()):
            self.corpus = _sampling.draw(self.corpus, hashes, self._runner, limit, seed)
            self._runner = Runner()  # the sample is small, and already here


def _first_texts(corpus: Corpus) -> dict[str, list[str]]:
    """Return the beginnings of each domain's first texts, reading no further than need be."""
    found: dict[str, list[str]] = {}
    for shard in corpus.shards:
        for batch in () if shard.domain in found else shard.batches():
            if batch.texts:
                found.setdefault(batch.domain, [t[:_EXCERPT] for t in batch.texts[:_FIRST_TEXTS]])
            if shard.domain in found or len(found) == len(corpus):
                break
    return found
