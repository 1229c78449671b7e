"""Write the JSON Schema of `report.json` from the types: `python book/schema.py`."""

import json
from importlib import import_module
from pathlib import Path
from typing import Any

from pydantic.json_schema import models_json_schema

import korlab


def report_schema() -> dict[str, Any]:
    """Return the envelope, in which `study` decides what `results` must hold."""
    models = {study: import_module(f"korlab.{study}.results").Results for study in korlab.STUDIES}
    refs, schema = models_json_schema(
        [(m, "validation") for m in (korlab.Report, *models.values())]
    )
    cases = [
        {
            "if": {"properties": {"study": {"const": study}}},
            "then": {"properties": {"results": refs[model, "validation"]}},
        }
        for study, model in models.items()
    ]
    return schema["$defs"].pop("Report") | {"allOf": cases} | schema


if __name__ == "__main__":
    text = json.dumps(report_schema(), indent=1, ensure_ascii=False) + "\n"
    (Path(__file__).parent / "reference/report.schema.json").write_text(text, encoding="utf-8")
