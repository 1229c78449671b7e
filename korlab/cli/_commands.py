"""What each subcommand does. Each returns its exit status."""

import json
import textwrap
from argparse import Namespace
from pathlib import Path

from korlab import display
from korlab.cli._chapters import (
    check_study,
    declared,
    gather,
    open_chapter,
    question,
    recipes,
    studies,
)
from korlab.errors import InputError, visible
from korlab.report import Report, read_report
from korlab.study import output_folder
from korlab.tokenization import load_tokenizer


def list_command(arguments: Namespace) -> int:
    if not arguments.study:
        for study in studies():
            print(f"{study:14} {question(study)}")
        print("\n`korlab list STUDY` shows a study's parameters.")
        print("`korlab copy all lessons` writes the chapters; the first is lessons/basics.ipynb.")
        return 0
    print(f"{question(arguments.study)}\n")
    for name, (default, text) in declared(arguments.study).items():
        print(f"{name} = {json.dumps(default, ensure_ascii=False)}")
        print(textwrap.fill(text, 88, initial_indent="    ", subsequent_indent="    "))
    if shipped := recipes(arguments.study):
        print(f"\nRecipes for -f: {', '.join(shipped)}")
    return 0


def run_command(arguments: Namespace) -> int:
    from korlab.cli._execute import execute

    chapter = open_chapter(arguments.study)
    model, name = chapter.parameters, chapter.path.stem
    values = gather(chapter.study, arguments.file, arguments.parameter, model)
    given = model.check(values)
    if arguments.check and not given.gives_verdict():
        raise _nothing_to_check(chapter.study)
    target = arguments.output or values.get("output_dir") or f"korlab-out/{name}"
    inputs = [chapter.path, *(Path(file).expanduser() for file in arguments.file)]
    inputs += given.input_files()
    with output_folder(target, inputs, [*given.writes, f"{name}.ipynb", f"{name}.html"]) as folder:
        private = not given.include_examples
        execute(chapter, values | {"output_dir": target}, folder, private=private)
        # A reader's copy may name other inputs in its own cells.
        inputs += model.model_construct(**read_report(folder).parameters).input_files()
        written = sorted(entry.name for entry in folder.iterdir())
    report = read_report(Path(target).expanduser())
    print(display.answer(report).text, end="\n\n")
    for entry in written:
        print(visible(str(Path(target) / entry)))
    if not arguments.check:
        return 0
    if report.verdict is None:  # a notebook's own code decides that, so it is known only now
        raise _nothing_to_check(chapter.study)
    return int(report.verdict.status != "pass")


def copy_command(arguments: Namespace) -> int:
    from korlab.cli._copy import copy_chapters

    copy_chapters(arguments.chapter, arguments.folder)
    return 0


def _nothing_to_check(study: str) -> InputError:
    hint = " Give token_ids with tokenizer or eos_id." if study == "structure" else ""
    return InputError(
        f"This run of {study} gives no verdict, so --check has nothing to check.{hint}"
    )


def _known_report(path: str) -> Report:
    """Open a report, unless only a package that this korlab lacks could explain it."""
    report = read_report(path)
    if report.headline is None:
        check_study(report.study)
    return report


def diff_command(arguments: Namespace) -> int:
    from korlab.cli._diff import compare, describe, parse_tolerance

    tolerance = parse_tolerance(arguments.tolerance)
    changes = compare(_known_report(arguments.old), read_report(arguments.new), tolerance)
    print(describe(changes))
    return int(any(change.counts for change in changes))


def summary_command(arguments: Namespace) -> int:
    print(display.summary(_known_report(arguments.report)))
    return 0


def export_command(arguments: Namespace) -> int:
    tokenizer = load_tokenizer(arguments.tokenizer)
    for path in tokenizer.export(arguments.file, accept_difference=arguments.accept_difference):
        print(visible(str(path)))
    return 0
