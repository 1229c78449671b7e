"""Training and extending, as functions and as a study."""

import json
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from korlab.corpora import Batch
from korlab.errors import InputError, some, suggest
from korlab.learning import (
    EvaluationText,
    Split,
    Vocabulary,
    files_beside,
    over_budget,
    split_corpus,
    vocabulary_of,
    write_longest,
)
from korlab.notation import as_spec
from korlab.report import Inputs
from korlab.statistics import MIN_TEXTS
from korlab.study import CorpusParameters, Findings, Reading, Scan, reading_beside, study
from korlab.tokenization import (
    ChatTemplate,
    TokenBatch,
    Tokenizer,
    differing,
    load_tokenizer,
    spread,
    training_record,
)
from korlab.training import _gains, _stages
from korlab.training._pruning import removal_order, without
from korlab.training._stages import Grown
from korlab.training.parameters import Parameters
from korlab.training.results import Fates, Results


@dataclass(eq=False, repr=False)
class TrainedTokenizer(Tokenizer):
    """A `korlab.Tokenizer` that also holds the `results` of its training, as in a report."""

    results: dict[str, Any] = field(default_factory=dict)


def train(corpus: Any, vocab_size: int = 32_000, **options: Any) -> TrainedTokenizer:
    """Learn a byte-level BPE. `options` are further fields of `Parameters`.

    It has fewer tokens than `vocab_size` if the corpus runs out of repeated pairs.
    """
    return _for_caller(corpus=corpus, vocab_size=vocab_size, **options)


def extend(base: Any, corpus: Any, new_tokens: int = 2000, **options: Any) -> TrainedTokenizer:
    """Add tokens to a BPE, WordPiece or Unigram. `options` are further fields of `Parameters`.

    Characters that the base cannot encode are added first. With `characters_only`, nothing else
    is, and a text that had no unknown token keeps its ids. Old ids always keep their meaning.
    `save` also writes `new_tokens.jsonl`, which spells each new token in old ids (`base_ids`).
    """
    if not base:
        raise InputError("extend needs a base tokenizer.")
    return _for_caller(base=base, corpus=corpus, new_tokens=new_tokens, **options)


def prune(
    base: Any, corpus: Any, vocab_size: int | None = None, **options: Any
) -> TrainedTokenizer:
    """Remove the tokens that `corpus` needs least from a BPE, WordPiece or Unigram tokenizer.

    `vocab_size` tokens are left, or by default all that the corpus uses. A text whose tokens all
    stay is tokenized as before, and any text in the corpus's alphabets can still be spelled.
    `options` say how to read the corpus, as in `Parameters`.

    Ids are renumbered in order. `save` also writes `old_to_new.json`, which lists each old id's
    new one, or null. In `results`, `uses` counts each old id in the corpus, and `removal_order`
    lists the old ids that can be removed at all, the least needed first.
    """
    tokenizer = load_tokenizer(base)
    start = vocabulary_of(tokenizer)
    size = len(start.ids)
    if not isinstance(vocab_size, Integral | None) or (vocab_size or 0) >= size:
        raise InputError(f"vocab_size must be a whole number under {size:,}.")

    def count(batch: Batch) -> NDArray[np.int64]:
        return np.bincount(tokenizer.encode(batch.texts).ids, minlength=tokenizer.vocab_size)

    reading = Reading(CorpusParameters.check({"corpus": corpus, **options}))
    counted = reading.scan(count, "counting")
    order = removal_order(start, counted.summaries.values())
    uses = counted.total()
    if vocab_size is None:
        removed = list(takewhile(lambda index: not uses[index], order))
    elif vocab_size >= size - len(order):
        removed = order[: size - int(vocab_size)]
    else:
        raise InputError(
            f"vocab_size must be at least {size - len(order):,}, to hold the alphabet and "
            f"the special and added tokens of {tokenizer.name}."
        )
    made = without(start, removed)
    hashes = reading.scan(lambda batch: batch.hashes.tolist(), "recording").total()
    files = {**made.files, **training_record(made, hashes, tokenizer)}
    before = after = int(uses.sum())
    if uses[removed].any():  # otherwise every text is cut as before
        after = reading.scan(lambda batch: int(made.count(batch.texts).sum()), "measuring").total()
    results = {
        "base": tokenizer.name,
        "vocab_size": made.vocab_size,
        "sha256": made.sha256,
        "tokens_before": before,
        "tokens_after": after,
        "unreachable": len(made.unreachable_ids()),
        "uses": uses.tolist(),
        "removal_order": order,
    }
    name = f"{tokenizer.name}-{tokenizer.vocab_size - made.vocab_size}"
    return TrainedTokenizer(name, made.definition, "<pruned>", files=files, results=results)


def _for_caller(**values: Any) -> TrainedTokenizer:
    if "output_dir" in values:
        raise InputError("output_dir belongs to run; here, call save on the result.")
    parameters = Parameters.check({"baselines": [], **values})
    for doubt in parameters.doubts():  # a caller has no page on which to read them
        warnings.warn(doubt, stacklevel=3)
    return _make(parameters)[0]


@study("training", Parameters)
def run(parameters: Parameters, folder: Path | None) -> Findings:
    """Train a tokenizer or extend `base`, and measure it on held-out text.

    Takes the fields of `Parameters` by keyword, and returns a `korlab.Report`. With
    `output_dir`, the model folder is written to `tokenizer` in it.
    """
    trained, inputs = _make(parameters)
    results = Results.model_validate(trained.results)
    if folder:
        trained.save(folder / "tokenizer")
        if results.examples:
            write_longest(results.examples.longest, folder)
    return Findings(inputs, results)


def _make(parameters: Parameters) -> tuple[TrainedTokenizer, Inputs]:
    base = load_tokenizer(parameters.base) if parameters.base else None
    start = vocabulary_of(base) if base else None  # a base that cannot grow is refused at once
    if parameters.chat_template:
        _check_template(_stages.of_bytes("", parameters).base)
    baselines = [spec for spec in parameters.baselines if spec != parameters.base]
    reading = Reading(parameters)
    others = reading.prepare([*filter(None, [base]), *baselines])

    scan = _split(reading, parameters)
    splits, texts = scan.summaries, scan.total()
    if not texts.training:
        raise InputError(
            "No text is left to train on after exclude, holdout_percent, weights and memory_gib."
        )
    if start:
        grown = _stages.from_base(start, texts, parameters)
    else:
        grown = _stages.from_bytes(texts, parameters)

    made = grown.vocabulary.tokenizer()
    results = _measure(grown, made, splits, others, parameters)
    results.warnings = [
        *parameters.doubts(),
        *scan.warnings(others[1:] if base else others),
        *over_budget(splits.values()),
        *grown.warnings,
        *_warnings(grown, splits),
    ]
    if base:
        results.base = base.name
        results.warnings += _about_the_base(others[0], texts.training)
        results.warnings += _about_the_converter(grown.vocabulary)
    trained = TrainedTokenizer(
        f"{base.name}+{len(grown.vocabulary.entries)}" if base else "trained",
        made.definition,
        "<trained>",
        files=files_beside(grown.vocabulary, made, texts, base),
        results=results.stored(),
    )
    return trained, scan.inputs(others)


def _split(reading: Reading, parameters: Parameters) -> Scan[Split]:
    if unknown := parameters.weights.keys() - reading.corpus.keys():
        domain = min(unknown)
        raise InputError(
            f"weights names the domain {domain!r}, which the corpus lacks."
            + (suggest(domain, reading.corpus) or f" It has {', '.join(reading.corpus)}.")
        )
    return split_corpus(
        reading,
        EvaluationText(_evaluation_batches(parameters)),
        holdout_percent=parameters.holdout_percent,
        weights=parameters.weights,
        seed=parameters.seed,
        memory_gib=parameters.memory_gib,
    )


def _evaluation_batches(parameters: Parameters) -> Iterator[list[str]]:
    """Read each excluded corpus whole, as the training corpus is read or else by its own layout."""
    for spec in parameters.exclude:
        reading = reading_beside(as_spec(spec), parameters, {"text_field", "header"})
        for shard in reading.corpus.shards:
            yield from (batch.texts for batch in shard.batches())


def _measure(
    grown: Grown,
    made: Tokenizer,
    splits: Mapping[str, Split],
    others: Sequence[Tokenizer],
    parameters: Parameters,
) -> Results:
    vocabulary, width = grown.vocabulary, parameters.hidden_size
    held = {domain: part.held_out for domain, part in splits.items() if part.held_out}
    encoded = {domain: made.encode(texts) for domain, texts in held.items()}
    used = TokenBatch.join(list(encoded.values())).ids
    to_show = next(filter(None, [*held.values(), *(part.training for part in splits.values())]))
    sentence = max(to_show[:20], key=len)[:40]
    return Results(
        base=None,
        vocab_size=vocabulary.size,
        sha256=made.sha256,
        stages=grown.stage_sizes,
        split=grown.split,
        alphabets=list(grown.alphabets),
        texts={domain: Fates(**part.counts) for domain, part in splits.items()},
        held_out={d: _gains.gains(held[d], encoded[d], others, parameters.seed) for d in held},
        unseen_share=_gains.unseen_share(made, used, 0),
        unseen_new_share=_gains.unseen_share(made, used, vocabulary.base.vocab_size),
        curve=_gains.curve(vocabulary, held, width),
        curve_without_multiword=_gains.curve(grown.by_words, held, width)
        if grown.by_words
        else None,
        warnings=[],
        examples=_gains.examples(grown, made, sentence) if parameters.quotes else None,
    )


def _warnings(grown: Grown, splits: Mapping[str, Split]) -> Iterator[str]:
    if (size := grown.vocabulary.size) < grown.asked:
        yield (
            f"The vocabulary has {size:,} tokens, not {grown.asked:,}: no more pairs repeat in "
            "enough different texts. For a larger one, add text."
        )
    if few := [
        f"{len(part.held_out)} of {domain!r}"
        for domain, part in splits.items()
        if len(part.held_out) < MIN_TEXTS
    ]:
        yield (
            f"Too few texts were held out to measure the saving well: {some(few)}. Raise "
            "holdout_percent, or add text."
        )


def _about_the_base(base: Tokenizer, texts: Sequence[str]) -> Iterator[str]:
    """An extension is a `tokenizer.json`, so it builds on the base's conversion to one."""
    yield from base.warnings(as_base=True)
    if base.maker and base.maker.name == "dashscope":
        yield (
            "The alias qwen has the first Qwen's special tokens: no <tool_call>, and no chat "
            "template. To extend Qwen2 or later, give that model's own folder or hub id as base."
        )
    if base.maker and base.engine == base.maker.name:
        sample = spread(texts)
        own, converted = (one.encode(sample).tolist() for one in (base, base.as_converted()))
        if wrong := differing(sample, own, converted):
            yield (
                f"The extension builds on a conversion of {base.name}, which tokenizes "
                f"{len(wrong):,} of {len(sample):,} sampled texts differently from {base.engine}. "
                "Train and serve the model with the saved tokenizer."
            )


def _check_template(empty: Tokenizer) -> None:
    """Refuse a template that does not render, or whose markers would be cut up as text."""
    template = ChatTemplate.of(empty)
    template.count([json.dumps({"messages": [{"role": "user", "content": "a"}], "tools": None})])
    markers = re.findall(r"<\|\w+\|>", template.templates["default"])
    if missing := [marker for marker in markers if marker not in empty.special_tokens.values()]:
        raise InputError(f"chat_template uses {missing[0]}. Add it to special_tokens.")


def _about_the_converter(vocabulary: Vocabulary) -> Iterator[str]:
    """llama.cpp's converter knows a tokenizer by its ids for a text without Hangul."""
    base = vocabulary.base
    hangul = re.compile(rb"\xea[\xb0-\xbf]|[\xeb-\xed]|\xe3[\x84-\x86]")
    if base.byte_level and not all(hangul.search(base.bytes_of(t)) for t, _ in vocabulary.entries):
        yield (
            "Some new tokens are not Hangul, so llama.cpp's converter may not recognize this "
            "tokenizer. Convert the model as korlab's guide book/guides/llama-cpp.md shows."
        )
