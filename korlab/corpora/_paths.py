"""The specs that name files: a file, `FILE#FIELD`, a pipe, a folder, a glob and `files:GLOB`."""

import os
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from korlab.corpora._builtin import BUILTIN
from korlab.corpora._corpus import Corpus
from korlab.corpora._domains import domains_of, join
from korlab.corpora._fields import Fields
from korlab.corpora._files import open_records
from korlab.corpora._folders import common_folder, is_document, list_domains, matching_files
from korlab.corpora._layouts import Opened, Options, choose_fields
from korlab.corpora._records import COLUMNAR, FORMATS, TABLES, RecordFile, split_name
from korlab.corpora._sources import WholeFiles
from korlab.corpora._streams import Seal
from korlab.errors import InputError, suggest
from korlab.files import joint_hash


def from_path(spec: str, options: Options) -> Corpus:
    """Return a file as one domain, or the domains of a folder or a glob."""
    location = Path("/dev/stdin" if spec == "-" else spec).expanduser()
    exists = os.path.exists(location)  # noqa: PTH110 (Path.exists raises on a long name)
    if exists and not location.is_dir():
        return _from_files(split_name(location)[0], [location], spec, options)
    paths = matching_files(spec)
    if paths or exists:
        domains, skipped = list_domains(paths, spec)
        corpora = (
            _from_files(name, files, str(files[0]) if len(files) == 1 else spec, options)
            for name, files in domains.items()
        )
        return join(corpora, options, skipped)
    before, _, text_field = spec.rpartition("#")
    if before and text_field:
        return from_path(before, options.asking(text_field))

    hint = suggest(spec, [*BUILTIN, "klue"]) or " Literal texts go through Corpus.from_texts."
    message = f"No file, folder or built-in corpus has that name.{hint}"
    missing = f"Not found: {spec}"
    # A spec may be a private text that was passed by mistake, unless it ends as a file does.
    if split_name(Path(spec))[1] in FORMATS:
        raise InputError(f"{message} {missing}")
    raise InputError(message, quoting=missing[:200])


def from_whole_files(spec: str, options: Options) -> Corpus:
    """Take each file for one text, whatever its format, in a domain named by their folder."""
    location = Path(spec.removeprefix("files:")).expanduser()
    paths = [location] if location.is_file() else matching_files(str(location))
    if not paths:
        raise InputError(f"No file matches {spec}.")
    return _from_files(common_folder(paths).name, paths, spec, options, whole=True)


def _from_files(
    name: str, paths: Sequence[Path], label: str, options: Options, whole: bool = False
) -> Corpus:
    """Return files as one source of domains.

    Its hash is that of the files. With `stop_after` they are neither read to their ends nor all
    opened, so the texts are hashed instead.
    """
    hashed, seals = not options.stop_after, []
    opened: Iterable[Opened]
    if whole or is_document(paths[0]):
        if options.fields.domain:
            raise InputError(f"{label} holds whole documents, which have no fields.")
        seals = [Seal.of(path, hashed) for path in paths]
        opened = [(WholeFiles(seals, options.encoding), Fields())]
    else:
        files: Iterable[RecordFile] = (
            open_records(path, label if len(paths) == 1 else str(path), options) for path in paths
        )
        if hashed:
            files = list(files)
            seals = [file.seals[0] for file in files]
        opened = _with_fields(files, options)
    sha256 = joint_hash([seal.sha256 for seal in seals]) if hashed else ""
    return domains_of(unicodedata.normalize("NFC", name), opened, label, options, sha256=sha256)


def _with_fields(files: Iterable[RecordFile], options: Options) -> Iterator[Opened]:
    """Settle the fields of each file by its own first records."""
    for file in files:
        head = file.head(options.head_size)
        if not head:
            continue  # a job that writes shards leaves some empty
        # A line has no fields, whatever the other files call theirs.
        own = options.asking("") if file.format == ".txt" else options
        doubt_header = file.format in TABLES and options.header is None
        fields = choose_fields(head, own, file.label, file.schema(), doubt_header)
        if file.format in COLUMNAR:
            file = replace(file, wanted=fields.names, only_wanted=True)
        yield file, fields
