"""Every view of a training report shows it, says what it lacks, or refuses it."""

import inspect

import pytest

from korlab import InputError
from korlab.training import run, train, views

SMALL = {"corpus": "ko-constitution", "baselines": []}
VIEWS = [
    view
    for view in vars(views).values()
    if inspect.isfunction(view) and view.__module__ == views.__name__
]


@pytest.fixture(scope="module")
def bases(tmp_path_factory):
    """Two saved tokenizers, in folders of the same name."""
    folders = [tmp_path_factory.mktemp(name) / "tokenizer" for name in "ab"]
    for folder, size in zip(folders, (300, 400), strict=True):
        train("en-interface", size).save(folder)
    return folders


@pytest.mark.parametrize("holdout_percent", [0, 10])
@pytest.mark.parametrize("include_examples", [False, True])
@pytest.mark.parametrize("kind", ["new", "bytes", "multiword", "extended", "unchanged"])
def test_no_view_crashes(kind, holdout_percent, include_examples, bases):
    values = {
        "new": {"vocab_size": 400},
        "bytes": {"vocab_size": 259},
        "multiword": {"vocab_size": 400, "multiword_percent": 20},
        "extended": {"base": bases[0], "new_tokens": 20},
        "unchanged": {"base": bases[0], "characters_only": True},
    }[kind]
    report = run(
        **SMALL, **values, holdout_percent=holdout_percent, include_examples=include_examples
    )
    for view in VIEWS:
        if view is views.growth and "base" not in values:
            with pytest.raises(InputError, match="trained from scratch"):
                view(report)
        else:
            view(report)


def test_growth_says_if_nothing_was_held_out(bases):
    report = run(**SMALL, base=bases[0], new_tokens=20, holdout_percent=0)
    assert "No text was held out" in views.growth(report).text


def test_growth_finds_a_base_that_has_a_baselines_name(bases):
    alone = run(**SMALL, base=bases[0], new_tokens=20)
    beside = run(**SMALL | {"baselines": [bases[1]]}, base=bases[0], new_tokens=20)
    assert views.growth(beside).frame.equals(views.growth(alone).frame)
