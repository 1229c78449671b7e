"""`make data` against a server on loopback, and recipes with their text in either place."""

import hashlib
import re
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
import yaml

import korlab
from book import data, record
from korlab.files import file_sha256, files_under

ENTRIES = [line.split() for line in data.REGISTRY.read_text().splitlines()[1:]]


@pytest.fixture
def served(tmp_path):
    """Serve one file. Return a registry that lists it, and the paths that were asked for."""
    (tmp_path / "server").mkdir()
    (tmp_path / "server/a.txt").write_bytes(b"text")
    asked = []

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            asked.append(self.path)

    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path / "server"))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    address = f"http://127.0.0.1:{server.server_port}/a.txt"
    registry = tmp_path / "registry.txt"
    registry.write_text(f"news/a.txt {hashlib.sha256(b'text').hexdigest()} {address}\n")
    yield registry, asked
    server.shutdown()


def test_a_file_is_fetched_once_and_again_if_damaged(served, tmp_path):
    registry, asked = served
    for _ in range(2):
        data.download(registry, tmp_path / "data")
    assert asked == ["/a.txt"]
    (tmp_path / "data/news/a.txt").write_text("damaged")
    data.download(registry, tmp_path / "data")
    assert (tmp_path / "data/news/a.txt").read_text() == "text" and len(asked) == 2


def test_a_file_with_another_hash_is_not_kept(served, tmp_path):
    (tmp_path / "server/a.txt").write_text("other")
    with pytest.raises(ValueError, match="does not match"):
        data.download(served[0], tmp_path / "data")
    assert files_under(tmp_path / "data") == []


@pytest.mark.parametrize(("name", "sha256", "address"), ENTRIES, ids=[e[0] for e in ENTRIES])
def test_the_registry_pins_the_files_in_use(name, sha256, address, public):
    assert re.search("/[0-9a-f]{40}/", address) and address.endswith(name.partition("/")[2])
    assert file_sha256(public(name)) == sha256


@pytest.fixture
def clone(tmp_path, monkeypatch):
    """A clone with nothing beside it."""
    (tmp_path / "clone").mkdir()
    monkeypatch.setattr(data, "ROOT", tmp_path / "clone")
    monkeypatch.chdir(data.ROOT)
    return data.ROOT


def test_a_record_is_the_same_from_either_place(clone, small, law, tmp_path, monkeypatch):
    recipe = {"study": "structure", "tokenizers": small["bytes"]}
    (tmp_path / "a.yaml").write_text(yaml.dump(recipe | {"corpus": "../shared/data/ntrex/a.txt"}))
    monkeypatch.setattr(record, "RESULTS", tmp_path)
    with pytest.raises(SystemExit, match="Run make data"):
        record.rerun("a", tmp_path / "out")
    reports = []
    for place in (clone / "data/ntrex", tmp_path / "shared/data/ntrex"):
        place.mkdir(parents=True)
        (place / "a.txt").write_text("\n".join(law[:30]))
        reports.append(korlab.read_report(record.rerun("a", tmp_path / f"out{len(reports)}")))
        shutil.rmtree(place)
    first, second = ((r.parameters, r.inputs, r.results) for r in reports)
    assert first == second and reports[0].parameters["corpus"] == "../shared/data/ntrex/a.txt"


def test_where_data_is_required_only_a_file_without_a_download_skips(clone, public, monkeypatch):
    monkeypatch.setenv("KORLAB_REQUIRE_DATA", "1")
    with pytest.raises(pytest.fail.Exception, match="make data"):
        public("klue")
    with pytest.raises(pytest.skip.Exception, match="no download"):
        public("assistant/ru.jsonl")
