"""The alignment study, step by step."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from korlab.alignment._aligner import Aligner, Alignment
from korlab.alignment._example import example_rows
from korlab.alignment._experiment import compare
from korlab.alignment._predict import predict
from korlab.alignment._records import rows_file
from korlab.alignment._rows import LabelledRows
from korlab.alignment._scores import Ceiling, by_content, round_trip, scores
from korlab.alignment._windows import (
    NO_ENTITIES,
    Framed,
    cut_queries,
    frame,
    schema_for,
    select,
    tabulate,
)
from korlab.alignment.parameters import Parameters
from korlab.alignment.results import Counts, Entity, Examples, Links, Results, Tagged
from korlab.errors import InputError, counted
from korlab.progress import progress
from korlab.report import Inputs, describe_records
from korlab.study import Findings, load_model, model_name, study

_SOURCE, _TAGGER = "qwen", "dslim/bert-base-NER"  # what auto stands for; the tagger knows English
_DRAWN_TOKENS = 28
_TAGGED_ROWS, _TAGGED_SIZE = 4, 2000
_EXCERPT = 200


@study("alignment", Parameters)
def run(parameters: Parameters, folder: Path | None) -> Findings:
    """Align labelled answers, count what cannot carry over, and make training windows.

    Takes the fields of `Parameters` by keyword, and returns a `korlab.Report`. With
    `output_dir`, it also writes `windows.parquet`.
    """
    own = bool(parameters.rows)
    given = parameters.rows if own else example_rows()
    named = parameters.source != "auto"
    aligner = Aligner(parameters.source if named else _SOURCE, parameters.encoder)
    every = LabelledRows(
        aligner.source,
        given,
        labelled=True,
        takes_ids=named,
        encoding=parameters.encoding,
        entity_types=parameters.entity_types,
        label_names=parameters.label_names,
        text_field=parameters.text_field,
        label_field=parameters.label_field,
    )
    kept = partial(select, every, parameters.include_synth, parameters.include_corrected)
    on_tokens, on_spans = Ceiling(), Ceiling()
    first, counts = list[Framed](), Counter[str]()

    def watched() -> Iterator[Framed]:
        with progress("aligning", every.count, " rows") as bar:
            for item in frame(aligner, kept(), parameters.max_len, parameters.stride):
                row, alignment = item.row, item.alignment
                back = round_trip(alignment)
                on_tokens.add(alignment.spans, back)
                if row.text is not None:
                    as_given = by_content(row.text, row.given_spans(every.types))
                    on_spans.add(as_given, by_content(alignment.text, back))
                if item.windows and len(first) < _TAGGED_ROWS:
                    first.append(item)
                bar.update()
                yield item

    sink = folder / "windows.parquet" if folder else pa.MockOutputStream()
    with pq.ParquetWriter(sink, schema_for(every)) as writer:
        for batch in tabulate(watched(), parameters.synth_weight, counts):
            writer.write_batch(batch)
    if not counts["windows"]:
        empty = f"The rows are empty: none of {every.count:,} has an answer to keep."
        raise InputError(" ".join([empty, *_left_out(every)]))

    totals = Counts(filtered_rows=every.count - counts["rows"], **counts)
    tokenizers = list(filter(None, [aligner.source, aligner.encoder]))
    results = Results(
        source=aligner.source.name if aligner.source else "characters",
        encoder=aligner.encoder.name,
        entity_types=every.types,
        id2label=dict(enumerate(every.names)) or None,
        counts=totals,
        left_out=every.left_out,
        ceiling=scores(on_tokens.counts, parameters.seed),
        ceiling_on_spans=scores(on_spans.counts, parameters.seed) if on_spans.rows else None,
        experiment=None,
        warnings=[
            *_left_out(every),
            *_warnings(totals),
            *(note for t in tokenizers for note in t.warnings()),
        ],
        examples=None,
    )
    if parameters.quotes:
        tagger = parameters.model
        if tagger == "auto":
            tagger = "" if own else _TAGGER
        tagged = [] if tagger in ("", None) else _tag(aligner, tagger, first, parameters)
        results.examples = Examples(links=_links(aligner, first[0].alignment), tagged=tagged)
    elif parameters.model not in ("auto", "", None):
        results.warnings.append("The model was not tried: showing its tags needs include_examples.")
    if parameters.experiment:
        encoder = aligner.encoder  # the weights must be of the same commit as the tokenizer
        pinned = f"{encoder.source}@{encoder.revision}" if encoder.revision else encoder.source
        model = load_model(pinned, "AutoModel", "The experiment")
        results.experiment = compare(aligner, model, list(kept()), parameters)
    path = rows_file(given) if isinstance(given, str) else None
    layout = " and ".join(sorted(every.layouts))
    read = describe_records(
        parameters.rows if path else own, path or list(given), every.count, counts["rows"], layout
    )
    return Findings(Inputs(tokenizers=[t.describe() for t in tokenizers], corpora=[read]), results)


def _links(aligner: Aligner, alignment: Alignment) -> Links:
    """Return the start of an alignment, for drawing."""
    batch, source = alignment._batch, alignment._source
    links = alignment._links.rows(0, _DRAWN_TOKENS).tolist()
    reached = 1 + max((index for link in links for index in link), default=-1)
    assert batch.source_labels is not None
    ids = batch.source_ids.ids[source][: len(links) + 3].tolist()  # to finish a split character
    spelled = aligner.source.spell(ids) if aligner.source else list(map(chr, ids))
    return Links(
        source=spelled[: len(links)],
        source_labels=batch.source_labels[source][: len(links)].tolist(),
        encoder=aligner.encoder.spell(alignment._id_array[:reached].tolist()),
        labels=alignment._label_array[:reached].tolist(),
        source_to_encoder=links,
    )


def _tag(
    aligner: Aligner, tagger: Any, items: Sequence[Framed], parameters: Parameters
) -> list[Tagged]:
    """Tag rows through the whole path, with the model's own tokenizer as the encoder."""
    model = load_model(tagger, "AutoModelForTokenClassification", "The parameter model")
    own = Aligner(aligner.source, model_name(tagger))
    records = [
        {"query": item.row.query, "input_ids": item.row.ids[:_TAGGED_SIZE], "answer_start": 0}
        if aligner.source
        else {"query": item.row.query, "text": item.alignment.text[:_TAGGED_SIZE]}
        for item in items
    ]
    max_len = min(parameters.max_len, own.encoder.max_length or parameters.max_len)
    return [
        Tagged(
            text=prediction.text[:_EXCERPT],
            entities=[
                Entity(
                    text=prediction.text[span.start : span.end],
                    type=span.name or model.config.id2label[span.label],
                )
                for span in prediction.spans
                if span.end <= _EXCERPT
            ],
        )
        for prediction in predict(own, model, records, max_len=max_len, stride=parameters.stride)
    ]


def _left_out(rows: LabelledRows) -> Iterator[str]:
    if rows.left_out:
        reasons = (f"{count:,} {why.replace('_', ' ')}" for why, count in rows.left_out.items())
        yield f"Left out {rows.left_out.total():,} of {rows.count:,} rows: {', '.join(reasons)}."


def _warnings(counts: Counts) -> Iterator[str]:
    """Lost entities and text are the study's result, which the answer gives itself."""
    if counts.empty_answers:
        yield (
            f"Skipped {counted(counts.empty_answers, 'row')} with no text to tag. If that is a "
            "surprise, check text_field."
        )
    if counts.cut_queries:
        yield cut_queries(counts.cut_queries)
    if not counts.entities:
        yield NO_ENTITIES
