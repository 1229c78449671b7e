"""A file that cannot be read is refused by its name: a pass would vouch for it."""

import os
import re
from pathlib import Path

import pytest

from korlab import InputError

from .shard_files import datatrove, megatron


@pytest.fixture
def folder(documents, tmp_path):
    """Two sound shards, each in a subfolder."""
    for number, name in enumerate("ab"):
        (tmp_path / name).mkdir()
        megatron(tmp_path / name / "s", documents[number:80:2], "uint16")
    return tmp_path


@pytest.fixture
def deny(monkeypatch):
    """A function that takes away the right to read a path, also from root."""
    denied, access, open_path = set(), os.access, Path.open

    def guarded_open(path, *args, **options):
        if path in denied:
            raise PermissionError(13, "Permission denied", str(path))
        return open_path(path, *args, **options)

    def guarded_access(path, *args, **options):
        return Path(path) not in denied and access(path, *args, **options)

    monkeypatch.setattr(Path, "open", guarded_open)
    monkeypatch.setattr(os, "access", guarded_access)
    return denied.add


SPECS = ["", "*", "*/*", "*/*.bin", "**/*.bin"]


@pytest.mark.parametrize("spec", SPECS)
@pytest.mark.parametrize("name", ["a/x.bin", "unmounted"])
@pytest.mark.parametrize("loops", [False, True])
def test_a_broken_link_is_refused(spec, name, loops, check, folder):
    link = folder / name
    link.symlink_to(link if loops else folder / "missing/x.bin")
    with pytest.raises(InputError, match=re.escape(str(link))):
        check(folder / spec)


def test_a_broken_link_is_refused_by_its_own_name(check, folder):
    (folder / "x.bin").symlink_to("missing.bin")
    with pytest.raises(InputError, match=r"x\.bin"):
        check([folder / "a/s.bin", folder / "x.bin"])


@pytest.mark.parametrize("spec", SPECS)
@pytest.mark.parametrize("name", ["b", "b/s.bin", "b/s.idx"])
def test_what_may_not_be_read_is_refused(spec, name, check, folder, deny):
    deny(folder / name)
    with pytest.raises(InputError, match=re.escape(str(folder / name))):
        check(folder / spec)


@pytest.mark.parametrize(
    ("write", "beside"),
    [(megatron, "s.idx"), (datatrove, "s.ds.index"), (datatrove, "s.ds.metadata")],
)
def test_a_shard_is_not_read_as_bare_if_its_index_is_a_broken_link(
    write, beside, check, documents, tmp_path
):
    shard = write(tmp_path / "s", documents[:40], "uint16")
    (tmp_path / beside).unlink()
    (tmp_path / beside).symlink_to("missing")
    for spec in (shard, tmp_path / f"*{shard.suffix}", tmp_path):
        with pytest.raises(InputError, match=re.escape(beside)):
            check(spec)


def test_sound_links_are_followed_once_and_hidden_ones_are_ignored(check, folder, tmp_path_factory):
    linked = tmp_path_factory.mktemp("linked")
    (linked / "all").symlink_to(folder)
    (folder / "a/up").symlink_to(folder)
    (folder / ".#lock").symlink_to("missing")
    report = check(linked)
    assert (report.verdict.status, list(report.results["files"])) == (
        "pass",
        ["a/s.bin", "b/s.bin"],
    )
