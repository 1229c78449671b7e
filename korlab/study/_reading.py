"""A study's reading of its corpus: open it, sample it, and describe it in the report."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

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
from korlab.errors import InputError, counted, some
from korlab.report import CorpusInput, Inputs
from korlab.study import _sampling
from korlab.study._parameters import CorpusParameters
from korlab.study._scan import Census, Runner
from korlab.study._summaries import merge_all
from korlab.tokenization import Tokenizer, load_tokenizers, spread

S = TypeVar("S")
_CHECKED_SHARDS = 8
_WORTH_AN_ENGINE = 1_800_000  # bytes; less is encoded before a fast engine has loaded
_FIRST_TEXTS, _EXCERPT = 3, 120


class Reading:
    """The corpus of a study's parameters, normalized and sampled as they ask.

    It does not change once it is made, so its methods may be called in any order.
    """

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
        self.parameters = parameters
        self.unsampled = self.corpus
        quotable = [domain for domain in self.corpus.values() if parameters.may_quote(domain)]
        self.first_texts = _first_texts(Corpus(quotable)) if quotable else {}
        self._runner = Runner.of(parameters)
        self._whole: Mapping[str, Census] = {}
        if limit := parameters.limit_per_domain:
            # The sample is kept in memory. Choosing it costs 8 bytes per text.
            hashes, self._whole = self._runner.scan(self.corpus, _sampling.hashes, "sampling")
            if any(census.texts > limit for census in self._whole.values()):
                seed = parameters.seed
                self.corpus = _sampling.draw(self.corpus, hashes, self._runner, limit, seed)
                self._runner = Runner()  # the sample is small, and already here

    def prepare(self, specs: Iterable[Any]) -> list[Tokenizer]:
        """Load the tokenizers and settle their engines, checked on each shard's first texts."""
        shards = self.corpus.shards[:: -(-len(self.corpus.shards) // _CHECKED_SHARDS)]
        firsts = [next(shard.batches(), Batch("")) for shard in shards]
        texts = [text for batch in firsts for text in spread(batch.texts, len(shards))]
        seen = sum(int(batch.sizes("bytes").sum()) for batch in firsts)
        stored = sum(shard.size for shard in self.corpus.shards)  # a packed file unpacks to more
        engine = getattr(self.parameters, "engine", "auto")
        if engine == "auto" and max(stored, seen) < _WORTH_AN_ENGINE:
            engine = "tokenizers"

        def settle(tokenizer: Tokenizer) -> Tokenizer:
            tokenizer.warnings()  # the first time, they take seconds to find
            return tokenizer.with_engine(engine, texts)

        return list(load_tokenizers(specs, settle).values())

    def scan(self, summarize: Callable[[Batch], S], description: str) -> "Scan[S]":
        """Read the texts in use once."""
        summaries, used = self._runner.scan(self.corpus, summarize, description)
        return Scan(self, summaries, used, self._whole or used)


@dataclass(frozen=True)
class Scan(Generic[S]):
    """One pass over a corpus. By domain: its summary, and the census of the texts `used` and of
    the `whole` that they were sampled from."""

    reading: Reading
    summaries: dict[str, S]
    used: Mapping[str, Census]
    whole: Mapping[str, Census]

    def total(self) -> S:
        """Return the summary of all domains."""
        return merge_all(self.summaries.values())

    def inputs(self, tokenizers: Iterable[Tokenizer] = ()) -> Inputs:
        """Return the report's account of what was read."""
        return Inputs(
            tokenizers=[tokenizer.describe() for tokenizer in tokenizers],
            corpora=list(map(self._describe, self.reading.unsampled.values())),
        )

    def warnings(self, tokenizers: Iterable[Tokenizer] = ()) -> list[str]:
        """Return what the reader should know about what was left out, and about the tokenizers."""
        corpus, notes = self.reading.corpus, []
        if corpus.skipped:
            notes.append(f"Not read as part of the corpus: {some(corpus.skipped)}.")
        if stopped := [name for name, domain in corpus.items() if domain.stopped_early]:
            first = counted(self.reading.parameters.stop_after, "record")
            notes.append(
                f"Only the first {first} of each source were read for {some(stopped)}. "
                "That is no random sample: the rest may differ."
            )
        return notes + [note for tokenizer in tokenizers for note in tokenizer.warnings()]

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
            first_texts=self.reading.first_texts.get(domain.name),
        )


def reading_beside(spec: Any, parameters: CorpusParameters, layout: set[str]) -> Reading:
    """Open a further corpus whole: with the main one's `layout` parameters, or else by its own."""
    shared = {"encoding", "normalize", "seed", "include_examples"}

    def opened(names: set[str]) -> Reading:
        values = parameters.model_dump(include=names)
        return Reading(CorpusParameters.model_construct(corpus=spec, **values))

    try:
        return opened(shared | layout)
    except InputError:
        return opened(shared)


def _first_texts(corpus: Corpus) -> dict[str, list[str]]:
    """Return the beginnings of each domain's first texts, reading no further than need be."""
    firsts: dict[str, list[str]] = {}
    for shard in corpus.shards:
        if shard.domain in firsts:
            continue
        for batch in shard.batches():
            if batch.texts:
                firsts.setdefault(batch.domain, [t[:_EXCERPT] for t in batch.texts[:_FIRST_TEXTS]])
            if shard.domain in firsts or len(firsts) == len(corpus):
                break
    return firsts
