"""The alignment study, step by step."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from korlab.alignment._aligner import Aligner, Alignment
from korlab.alignment._example import example_rows
from korlab.alignment._experiment import compare
from korlab.alignment._predict import predict
from korlab.alignment._rows import Row, locate, read_rows, rows_file
from korlab.alignment._scheme import split_tag
from korlab.alignment._scores import ceiling, ceiling_on_spans
from korlab.alignment._windows import frame, select, tabulate
from korlab.alignment.parameters import Parameters
from korlab.alignment.results import Counts, Entity, Examples, Links, Results, Tagged
from korlab.errors import InputError
from korlab.report import Inputs, describe_records
from korlab.study import Findings, load_model, model_name, study

_DRAWN_TOKENS = 28
_TAGGED_ROWS = 4
_EXCERPT = 200


@study("alignment", Parameters)
def run(parameters: Parameters, folder: Path | None) -> Findings:
    """Align labelled answers, count what cannot carry over, and make training windows.

    Takes the fields of `Parameters` by keyword, and returns a `korlab.Report`. With
    `output_dir`, it also writes `windows.parquet`.
    """
    given, cut = parameters.rows or example_rows(), (parameters.max_len, parameters.stride)
    records = locate(given, parameters.encoding)
    aligner = Aligner(parameters.source, parameters.encoder)
    every, types = read_rows(
        aligner.source, records, labelled=True, entity_types=parameters.entity_types
    )
    rows = select(every, parameters.include_synth, parameters.include_corrected)
    framed = list(frame(aligner, rows, *cut))
    table, counts = tabulate(framed, parameters.synth_weight)
    if not counts["windows"]:
        raise InputError(f"The rows are empty: none of {len(every):,} has an answer to keep.")
    if folder:
        import pyarrow.parquet as pq

        pq.write_table(table, folder / "windows.parquet")

    totals = Counts(filtered_rows=len(every) - len(rows), **counts)
    results = Results(
        source=aligner.source.name,
        encoder=aligner.encoder.name,
        entity_types=types,
        counts=totals,
        ceiling=ceiling(framed, parameters.seed),
        ceiling_on_spans=ceiling_on_spans(framed, types, parameters.seed),
        experiment=None,
        warnings=[*_warnings(totals), *aligner.source.warnings(), *aligner.encoder.warnings()],
        examples=None,
    )
    if parameters.include_examples:
        answered = [item for item in framed if item.windows]
        results.examples = Examples(
            links=_links(aligner, answered[0].alignment),
            tagged=_tag(aligner, [item.row for item in answered[:_TAGGED_ROWS]], parameters),
        )
    if parameters.experiment:
        encoder = aligner.encoder  # the weights must be of the same commit as the tokenizer
        pinned = f"{encoder.source}@{encoder.revision}" if encoder.revision else encoder.source
        model = load_model(pinned, "AutoModel", "The experiment")
        results.experiment = compare(aligner, model, rows, *cut, parameters.seed)
    path = rows_file(given) if isinstance(given, str) else None
    layouts = {"ids with labels" if row.text is None else "text with spans" for row in every}
    sizes = (len(every), len(rows), " and ".join(sorted(layouts)))
    read = describe_records(parameters.rows, path or given, *sizes)
    tokenizers = [aligner.source.describe(), aligner.encoder.describe()]
    return Findings(Inputs(tokenizers=tokenizers, corpora=[read]), results)


def _links(aligner: Aligner, alignment: Alignment) -> Links:
    """Return the start of an alignment, for drawing."""
    batch, source = alignment._batch, alignment._source
    links = alignment.source_to_encoder[:_DRAWN_TOKENS]
    reached = 1 + max((index for link in links for index in link), default=-1)
    assert batch.source_labels is not None and alignment.labels is not None
    ids = batch.source_ids.ids[source][: len(links) + 3].tolist()  # to finish a split character
    return Links(
        source=aligner.source.spell(ids)[: len(links)],
        source_labels=batch.source_labels[source][: len(links)].tolist(),
        encoder=aligner.encoder.spell(alignment.ids[:reached]),
        labels=alignment.labels[:reached],
        source_to_encoder=links,
    )


def _tag(aligner: Aligner, rows: Sequence[Row], parameters: Parameters) -> list[Tagged]:
    """Tag rows through the whole path, with the model's own tokenizer as the encoder."""
    if parameters.model in ("", None):
        return []
    model = load_model(parameters.model, "AutoModelForTokenClassification", "The parameter model")
    own = Aligner(aligner.source, model_name(parameters.model))
    records = [{"input_ids": row.ids, "answer_start": 0, "query": row.query} for row in rows]
    max_len = min(parameters.max_len, own.encoder.max_length or parameters.max_len)
    return [
        Tagged(
            text=found.text[:_EXCERPT],
            entities=[
                Entity(text=found.text[start:end], type=split_tag(model.config.id2label[label])[1])
                for start, end, label in found.spans
                if end <= _EXCERPT
            ],
        )
        for found in predict(own, model, records, max_len=max_len, stride=parameters.stride)
    ]


def _warnings(counts: Counts) -> Iterator[str]:
    if counts.empty_answers:
        yield f"{counts.empty_answers:,} rows have an empty answer and were skipped."
    if counts.entities_lost:
        yield f"{counts.entities_lost:,} entities have no encoder token."
    if counts.uncovered_other:
        yield (
            f"{counts.uncovered_other:,} source tokens hold visible text and have no encoder token."
        )
    if not counts.entities:
        yield "The rows have no entities, so F1 is undefined."
