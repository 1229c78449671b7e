"""A study that is only a notebook: its parameters, its output folder and its report."""

import json
import re
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

from pydantic import ValidationError
from pydantic_core import PydanticSerializationError

from korlab.corpora import Corpus, Domain, corpus_files
from korlab.errors import InputError, explain, first_line
from korlab.files import CacheEntry
from korlab.report import Inputs, Kind, Report, Status, Verdict, read_report
from korlab.study._declaration import declare, parameters_cells
from korlab.study._output import output_folder
from korlab.study._parameters import CorpusParameters
from korlab.study._reading import Reading
from korlab.study._results import Part, Warnings
from korlab.tokenization import Tokenizer, tokenizer_files


class NotebookResults(Part):
    """The keys of a notebook's results that `korlab diff` does not compare exactly."""

    timings: Annotated[Any, Kind.TIMING] = None
    approximate: Annotated[Any, Kind.FLOAT32] = None
    max_difference: Annotated[Any, Kind.FLOAT32] = None
    examples: Annotated[Any, Kind.WORDING] = None
    warnings: Warnings = []  # noqa: RUF012


class Study:
    """Makes a notebook a study. Write `study = korlab.Study("NAME", globals())` in the first
    code cell after the one tagged `parameters`.

    That call checks the parameters' values, and converts each variable to the type declared in
    the tagged cell. Every study also has `include_examples` and `output_dir`.
    """

    folder: Path
    """Where to write the study's other files. They reach `output_dir` when `finish` succeeds."""

    def __init__(self, name: str, namespace: dict[str, Any]) -> None:
        declared = declare(name, parameters_cells(_code_run(namespace)))
        self._name, self._parameters = name, declared.gather(namespace)
        namespace.update(self._parameters)
        InputError.quotes = bool(self._parameters.include_examples)
        self._inputs = list(self._parameters.input_files())
        self._open()

    def finish(
        self,
        results: Mapping[str, Any],
        *,
        read: Iterable[Corpus | Domain | Tokenizer],
        headline: str | Sequence[str] = (),
        subject: str | None = None,
        verdict: Status | None = None,
        reasons: str | Sequence[str] = (),
        warnings: str | Sequence[str] = (),
    ) -> Report:
        """Write `report.json` and the files in `folder` to `output_dir`, and return the report.

        `results` holds numbers, text, lists and mappings; NumPy and pandas objects are converted.
        `korlab diff` compares all of it except the keys `timings`, `examples` and `warnings`.
        Under `approximate` and `max_difference` it allows for float32 noise, so a model's
        outputs belong there.
        `read` lists the corpora and tokenizers that were used, so the report has their hashes.
        `headline` says what was found: the main figure in its first sentence, then a sentence for
        each other tokenizer. `verdict` is `pass`, `fail`, `undecided` or None, and needs `reasons`
        that say what was tested and what to do next. `subject` names what the verdict is about,
        as in "Verdict: pass for my-model". Without a verdict, the answer opens with the headline.
        """
        if (verdict is None) != (not reasons):
            raise InputError("Give verdict and reasons together: a verdict says what it tested.")
        sources, notes = list(read), _sentences(warnings)
        inputs = self._describe(sources, notes)
        try:
            report = Report(
                study=self._name,
                parameters=self._parameters.described(),
                inputs=inputs,
                results=dict(results),
                headline=_sentences(headline),
                subject=subject,
            )
            if verdict is None:
                report.results["warnings"] = [*report.results.get("warnings", []), *notes]
            else:
                report.verdict = Verdict(
                    status=verdict, reasons=_sentences(reasons), warnings=notes
                )
            if not self.may_quote(*(one for one in sources if not isinstance(one, Tokenizer))):
                report.results.pop("examples", None)
            if not self.folder.exists():  # in Jupyter, this cell was run again
                self._open()
            report.write(self.folder / "report.json")
        except ValidationError as error:
            raise InputError(f"Bad argument of finish, {explain(error)}.") from None
        except (TypeError, PydanticSerializationError) as error:
            raise InputError(f"The results must be plain data: {first_line(error)}.") from None
        for source in sources:
            self._inputs += [*corpus_files(source), *tokenizer_files(source)]
        with self._output:
            if not self._parameters.output_dir:
                return read_report(self.folder)
        return read_report(Path(self._parameters.output_dir).expanduser())

    def may_quote(self, *corpora: Corpus | Domain) -> bool:
        """Whether the notebook may show text of these corpora.

        That is `include_examples` if the user set it, and otherwise whether all are built in.
        `finish` asks this of what was `read`, and drops `results["examples"]` if the answer is no.
        """
        return self._parameters.may_quote(list(corpora) or None)

    def cached(self, key: Any, compute: Callable[[], Any]) -> Any:
        """Return `compute()`, or what it returned under the same `key` in an earlier run.

        This lets a long study resume after it was stopped. The key and the result must be JSON
        data, and the key must include everything that the result depends on. korlab's cache
        stores the result, but only a hash of the key.
        """
        entry = CacheEntry([json.dumps([self._name, key]).encode()])
        return json.loads(entry.read_or_make(lambda: json.dumps(compute())))

    def _open(self) -> None:
        """Make the scratch folder. If the notebook fails, it goes when this object does."""
        self._output = ExitStack()
        if target := self._parameters.output_dir:
            self.folder = self._output.enter_context(output_folder(target, self._inputs, ()))
        else:
            self.folder = Path(self._output.enter_context(tempfile.TemporaryDirectory()))

    def _describe(self, sources: Sequence[Any], notes: list[str]) -> Inputs:
        """Return the report's account of what was read, and add the warnings on it to `notes`."""
        inputs = Inputs()
        for source in sources:
            if isinstance(source, Tokenizer):
                inputs.tokenizers.append(source.describe())
                notes += source.warnings()
            elif isinstance(source, Corpus | Domain):
                quote = self._parameters.include_examples
                settings = CorpusParameters(corpus=source, include_examples=quote)
                scan = Reading(settings).scan(lambda batch: 0, "describing")
                for domain in scan.inputs().corpora:
                    domain.used_texts = None  # only the notebook knows
                    inputs.corpora.append(domain)
                notes += scan.warnings()
            else:
                raise InputError(
                    "read takes what load_corpus and load_tokenizer return, "
                    f"not {type(source).__name__}."
                )
        return inputs


def _code_run(namespace: Mapping[str, Any]) -> list[str]:
    """Return the cells that a kernel has run, or those of a percent script that Python runs."""
    if "In" in namespace:
        return namespace["In"]
    if "__file__" not in namespace:
        raise InputError("Pass globals() of a notebook, or of a script with # %% cells.")
    return re.split(r"(?m)^# %%.*\n", Path(namespace["__file__"]).read_text(encoding="utf-8-sig"))


def _sentences(value: str | Sequence[str]) -> list[str]:
    return [value] if isinstance(value, str) else list(value)
