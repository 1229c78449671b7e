"""What each subcommand does. Each returns its exit status."""

import json
import sys
import textwrap
import warnings
from argparse import Namespace
from pathlib import Path

import korlab
from korlab import display
from korlab.cli._chapters import declared, gather, open_chapter, recipes, study_module
from korlab.errors import InputError, visible
from korlab.report import read_report
from korlab.study import output_folder


def _question(study: str) -> str:
    return (study_module(study).__doc__ or "").splitlines()[0]


def list_command(arguments: Namespace) -> int:
    if not arguments.study:
        for study in korlab.STUDIES:
            print(f"{study:14} {_question(study)}")
        print("\n`korlab list STUDY` shows a study's parameters.")
        return 0
    print(f"{_question(arguments.study)}\n")
    for name, (default, text) in declared(arguments.study).items():
        print(f"{name} = {json.dumps(default, ensure_ascii=False)}")
        print(textwrap.fill(text, 88, initial_indent="    ", subsequent_indent="    "))
    if shipped := recipes(arguments.study):
        print(f"\nRecipes for -f: {', '.join(shipped)}")
    return 0


def run_command(arguments: Namespace) -> int:
    from korlab.cli._execute import execute

    chapter = open_chapter(arguments.study)
    model, name = study_module(chapter.study).Parameters, chapter.path.stem
    values = gather(chapter.study, arguments.file, arguments.parameter)
    given = model.check(values)
    if arguments.check and not given.gives_verdict():
        raise InputError(
            f"This run of {chapter.study} gives no verdict, so --check has nothing to check."
            + " Give token_ids with tokenizer or eos_id." * (chapter.study == "structure")
        )
    target = arguments.output or values.get("output_dir") or f"korlab-out/{name}"
    inputs = [chapter.path, *(Path(file).expanduser() for file in arguments.file)]
    inputs += given.input_files()
    with output_folder(target, inputs, [*given.writes, f"{name}.ipynb", f"{name}.html"]) as folder:
        execute(chapter, values | {"output_dir": target}, folder)
        # A reader's copy may name other inputs in its own cells.
        inputs += model.model_construct(**read_report(folder).parameters).input_files()
        written = sorted(entry.name for entry in folder.iterdir())
    report = read_report(Path(target).expanduser())
    print(display.answer(report).text, end="\n\n")
    for entry in written:
        print(visible(str(Path(target) / entry)))
    return int(arguments.check and (report.verdict is None or report.verdict.status != "pass"))


def diff_command(arguments: Namespace) -> int:
    from korlab.cli._diff import compare, describe, parse_tolerance

    tolerance = parse_tolerance(arguments.tolerance)
    old, new = read_report(arguments.old), read_report(arguments.new)
    study_module(old.study)  # refuses a study that this korlab lacks
    changes = compare(old, new, tolerance)
    print(describe(changes))
    return int(any(change.counts for change in changes))


def summary_command(arguments: Namespace) -> int:
    report = read_report(arguments.report)
    study_module(report.study)  # refuses a study that this korlab lacks
    print(display.summary(report))
    return 0


def export_command(arguments: Namespace) -> int:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        paths = korlab.load_tokenizer(arguments.tokenizer).export(arguments.file)
    for warning in caught:
        print(f"korlab: warning: {visible(str(warning.message))}", file=sys.stderr)
    for path in paths:
        print(visible(str(path)))
    return 0
