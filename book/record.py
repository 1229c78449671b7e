"""Run the recipes in `results` again: `python -m book.record [--check] NAME...`.

A run replaces its record, or with `--check` is compared with it, as `korlab diff` does.
"""

import argparse
import lzma
import os
import tempfile
from pathlib import Path

import yaml

import korlab
from book import data
from korlab.cli import main

RESULTS = Path(__file__).parent / "results"
SHIPPED = ("tokenizer.json", "tokenizer_config.json", "korlab_training.json")


def rerun(name: str, folder: Path) -> Path:
    """Run a recipe into `folder`, and return its report."""
    text = (RESULTS / f"{name}.yaml").read_text(encoding="utf-8")
    for needed in data.folders_in(text):
        if not data.locate(needed).exists():
            remedy = "Run make data." if data.has_download(needed) else "It has no download."
            raise SystemExit(f"{name} needs the text in {data.BESIDE}{needed}. {remedy}")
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
    """Save a recipe's report. If the package ships a tokenizer of that name, replace it too."""
    report = korlab.read_report(rerun(name, folder))
    report.checksum = None
    report.write(RESULTS / f"{name}.json")
    package = Path(korlab.__file__).parent / "tokenization" / name
    if package.is_dir():
        for file in SHIPPED:
            content = (folder / "tokenizer" / file).read_bytes()
            (package / f"{file}.xz").write_bytes(lzma.compress(content))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", metavar="NAME")
    parser.add_argument("--check", action="store_true")
    arguments = parser.parse_args()
    os.chdir(data.ROOT)  # where the recipes' paths start
    changed = False
    for recipe_name in arguments.names:
        print(recipe_name, flush=True)
        with tempfile.TemporaryDirectory() as scratch:
            if arguments.check:
                new = rerun(recipe_name, Path(scratch))
                changed |= main(["diff", str(RESULTS / f"{recipe_name}.json"), str(new)]) != 0
            else:
                record(recipe_name, Path(scratch))
    raise SystemExit(int(changed))
