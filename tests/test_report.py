import json
import runpy

import jsonschema
import numpy as np
import pytest

from korlab import InputError, Report, display, read_report

RELEASED = ("compression", "training", "audit", "structure", "serialization", "alignment")
SCHEMA = "book/reference/report.schema.json"


def test_a_report_is_strict_json_and_opens_whole(tmp_path):
    results = {"말": [np.int64(1), float("nan"), np.float32("inf")], "pair": (0.1, np.arange(2))}
    report = Report(study="compression", parameters={}, inputs={}, results=results)
    report.write(tmp_path / "report.json")
    stored = json.loads((tmp_path / "report.json").read_bytes(), parse_constant=pytest.fail)
    assert stored["results"] == {"말": [1, None, None], "pair": [0.1, [0, 1]]}
    assert read_report(tmp_path) == report
    assert [path.name for path in tmp_path.iterdir()] == ["report.json"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("{", "Cannot read"),
        ("[]", "not a korlab report"),
        ('{"schema_version": 2}', "Upgrade korlab"),
        ('{"schema_version": 1}', "damaged: study"),
    ],
)
def test_other_files_are_refused(content, message, tmp_path):
    (tmp_path / "a.json").write_text(content)
    with pytest.raises(InputError, match=message):
        read_report(tmp_path / "a.json")


@pytest.mark.parametrize("study", RELEASED)
def test_a_released_report_opens_whole_and_fits_the_schema(study, root):
    path = root / f"tests/fixtures/v1/{study}.json"
    stored, report = json.loads(path.read_bytes()), read_report(path)
    assert report.model_dump() == stored
    assert display.answer(report).text
    jsonschema.validate(stored, json.loads((root / SCHEMA).read_bytes()))


@pytest.mark.pinned  # its wording follows the pinned pydantic
def test_the_published_schema_is_current(root):
    schema = runpy.run_path(root / "book/schema.py")["report_schema"]()
    assert json.loads((root / SCHEMA).read_bytes()) == schema, "python book/schema.py"


@pytest.mark.parametrize("study", RELEASED)
def test_the_schema_knows_each_studys_results(study, root):
    stored = json.loads((root / f"tests/fixtures/v1/{study}.json").read_bytes())
    stored["results"][next(iter(stored["results"]))] = 7
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(stored, json.loads((root / SCHEMA).read_bytes()))
