"""Run the recipes in `results` again: `python -m book.record [--check] [NAME...]`.

A run replaces its record, or with `--check` is compared with it, as `korlab diff` does.
A recipe whose first line names a commit gives its record only there. It is refused, or skipped
in a run of all recipes, which is also what no name means.
A script NAME.py runs before the recipe NAME, and before any NAME-..., to make files that it reads.
"""

import argparse
import os
import re
import runpy
import tempfile
from pathlib import Path

import yaml

import korlab
from book import data
from korlab.cli import main

RESULTS = Path(__file__).parent / "results"


def elsewhere(name: str) -> str:
    """Return how to run a recipe whose first line names a commit, and nothing for any other."""
    text = (RESULTS / f"{name}.yaml").read_text(encoding="utf-8")
    if not (commit := re.match(r"#.*\bcommit ([0-9a-f]{7,40})\b", text)):
        return ""
    folder = f"../korlab-{commit[1]}"
    return (
        f"{name} gives its record only at commit {commit[1]}. To run it there:\n"
        f"  git worktree add {folder} {commit[1]}\n"
        f"  make -C {folder} data reproduce RESULTS={name}"
    )


def chosen(names: list[str]) -> list[str]:
    """Return the recipes to run: those named. Of all recipes, return those that run here."""
    known = sorted(path.stem for path in RESULTS.glob("*.yaml"))
    if not names or set(names) == set(known):
        for refusal in filter(None, map(elsewhere, known)):
            print(f"Skipped: {refusal}")
        return [name for name in known if not elsewhere(name)]
    for name in names:  # before any run, since one can take long
        if name not in known:
            raise SystemExit(f"There is no recipe {name}. The recipes are {', '.join(known)}.")
        if refusal := elsewhere(name):
            raise SystemExit(refusal)
    return names


def rerun(name: str, folder: Path) -> Path:
    """Run a recipe into `folder`, and return its report."""
    text = (RESULTS / f"{name}.yaml").read_text(encoding="utf-8")
    for needed in data.folders_in(text):
        if not data.locate(needed).exists():
            remedy = "Run make data." if data.has_download(needed) else "It has no download."
            raise SystemExit(f"{name} needs the text in {data.BESIDE}{needed}. {remedy}")
    for script in RESULTS.glob("*.py"):
        if f"{name}-".startswith(f"{script.stem}-"):
            runpy.run_path(str(script))
    recipe = yaml.safe_load(data.with_local_paths(text))
    study = recipe.pop("study")
    if study in korlab.STUDIES:
        getattr(korlab, study).run(**recipe, output_dir=folder)
    else:  # a study that is only a chapter
        (folder / "recipe.yaml").write_text(yaml.safe_dump(recipe, sort_keys=False))
        if status := main(["run", study, "-f", str(folder / "recipe.yaml"), "-o", str(folder)]):
            raise SystemExit(status)
    report = folder / "report.json"
    report.write_bytes(data.with_recorded_paths(report.read_bytes().decode()).encode())
    return report


def record(name: str, folder: Path) -> None:
    """Save a recipe's report."""
    korlab.read_report(rerun(name, folder)).write(RESULTS / f"{name}.json")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--check", action="store_true")
    arguments = parser.parse_args()
    os.chdir(data.ROOT)  # where the recipes' paths start
    changed = False
    for recipe_name in chosen(arguments.names):
        print(recipe_name, flush=True)
        with tempfile.TemporaryDirectory() as scratch:
            if arguments.check:
                new = rerun(recipe_name, Path(scratch))
                changed |= main(["diff", str(RESULTS / f"{recipe_name}.json"), str(new)]) != 0
            else:
                record(recipe_name, Path(scratch))
    raise SystemExit(int(changed))
