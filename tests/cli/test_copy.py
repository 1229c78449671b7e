import nbformat
import pytest

from korlab.cli import main
from korlab.study import CHAPTERS, open_chapter, studies


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_copy_has_the_whole_lesson_and_no_dead_link(tmp_path, capsys):
    assert main(["copy", "all", "уроки/새 폴더"]) == 0
    paths = sorted(tmp_path.glob("уроки/새 폴더/*"))
    assert {path.stem for path in paths} == {"basics", *studies()}
    assert capsys.readouterr().out.splitlines() == [str(p.relative_to(tmp_path)) for p in paths]
    for path in paths:
        copy, original = (nbformat.read(p, 4).cells for p in (path, CHAPTERS / path.name))
        for ours, theirs in zip(copy, original, strict=True):
            assert ours == theirs or (ours.cell_type == "markdown" and "](../" in theirs.source)
            assert "](../" not in ours.source
    assert open_chapter("уроки/새 폴더/audit.ipynb").study == "audit"


@pytest.mark.parametrize("typed", ["audit", "Audit", "audit.ipynb"])
def test_one_chapter_goes_into_the_current_folder(typed, tmp_path):
    assert main(["copy", typed]) == 0
    assert [path.name for path in tmp_path.iterdir()] == ["audit.ipynb"]


def test_nothing_is_replaced_and_the_missing_chapters_are_written(tmp_path, capsys):
    assert main(["copy", "training"]) == 0
    (tmp_path / "audit.ipynb").write_text("my work")
    (tmp_path / "basics.ipynb").mkdir()
    (tmp_path / "structure.ipynb").symlink_to("elsewhere")
    assert main(["copy", "all"]) == 2
    printed = capsys.readouterr()
    assert "audit.ipynb, basics.ipynb, structure.ipynb" in printed.err
    assert "training.ipynb is already there" in printed.out
    assert (tmp_path / "audit.ipynb").read_text() == "my work"
    assert (tmp_path / "vocabulary.ipynb").exists() and not (tmp_path / "elsewhere").exists()
    assert main(["copy", "training"]) == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["copy", "audti", "new"], "Did you mean 'audit'?"),
        (["copy", "../README", "new"], "Choose all, or one of adaptation"),
        (["copy", "audit", "file"], "Cannot write"),
        (["copy", "audit", "file/below"], "Cannot write"),
        (["run", "basics"], "korlab copy basics"),
        (["list", "basics"], "only a lesson"),
        (["run", str(CHAPTERS / "basics.ipynb")], "not a copy of a chapter with a run"),
    ],
)
def test_a_refusal_names_its_cause_and_writes_nothing(arguments, message, tmp_path, capsys):
    (tmp_path / "file").write_text("mine")
    assert main(arguments) == 2
    assert message in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
