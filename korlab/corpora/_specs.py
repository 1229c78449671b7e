"""Every way to name a corpus."""

import hashlib
import os
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from numbers import Integral
from pathlib import Path
from typing import Any

from korlab.corpora import _chat, _datasets, _folders
from korlab.corpora._builtin import BUILTIN, builtin_domain
from korlab.corpora._corpus import Corpus, Domain, Shard, texts_sha256
from korlab.corpora._fields import Fields
from korlab.corpora._files import open_records
from korlab.corpora._klue import klue_from_folder, klue_from_hub
from korlab.corpora._layouts import choose_fields
from korlab.corpora._records import COLUMNAR, FORMATS, TABLES, RecordFile, split_name, text_encoding
from korlab.corpora._sources import Documents, First, Source
from korlab.corpora._streams import Seal
from korlab.corpora._tables import Header
from korlab.errors import InputError, some, suggest

MAX_DOMAINS = 1000
_HEAD_RECORDS = 200


@dataclass(frozen=True)
class Options:
    """How to read: the fields asked for, whose `text` may be empty, and the files' settings."""

    fields: Fields = field(default_factory=lambda: Fields(""))
    encoding: str = "utf-8-sig"
    header: Header = None
    stop_after: int = 0

    @property
    def head_size(self) -> int:
        """The records by which a source's layout is told."""
        return min(_HEAD_RECORDS, self.stop_after or _HEAD_RECORDS)


def load_corpus(
    spec: Any,
    *,
    text_field: str | None = None,
    encoding: str = "utf-8-sig",
    domain_field: str | None = None,
    roles: Sequence[str] = (),
    header: bool | Sequence[str] | None = None,
    stop_after: int = 0,
) -> Corpus:
    """Return the named domains of a corpus, without reading it into memory.

    `spec` is a file, a folder, a glob, `klue`, `klue:FOLDER`, `hf:ID[/CONFIG][@REV][:SPLIT]`,
    a built-in name, a DataFrame, a dataset, a list of specs, or a mapping of domain to spec.
    A string is always a spec; literal texts go through `Corpus.from_texts`. The other arguments
    are the studies' parameters of the same names.
    """
    if not isinstance(stop_after, Integral) or stop_after < 0:
        raise InputError("stop_after is a number of records, or 0 for all.")
    whose = (roles,) if isinstance(roles, str) else tuple(roles)
    names = [header] if isinstance(header, str) else header
    fields = Fields(text_field or "", domain_field or None, whose)
    return resolve(spec, Options(fields, encoding, names, int(stop_after)))


def resolve(spec: Any, options: Options) -> Corpus:
    """Return the corpus of `spec`, read as `options` ask."""
    corpus = _resolve(spec, replace(options, encoding=text_encoding(options.encoding)))
    if options.fields.roles:
        _check_roles(corpus, options.fields.roles)
    if (group := options.fields.group) and not any(shard.fields.group for shard in corpus.shards):
        raise InputError(f"No source of the corpus has the field {group!r} (group_field).")
    if options.fields.whole and not any(shard.fields.chat for shard in corpus.shards):
        raise InputError("chat_template counts conversations, but this corpus has none.")
    return corpus.checked()


def _resolve(spec: Any, options: Options) -> Corpus:
    by_field = bool(options.fields.domain)
    if isinstance(spec, Corpus | Domain):
        return _ready(spec if isinstance(spec, Corpus) else Corpus([spec]), options)
    if isinstance(spec, Mapping):
        if by_field:
            raise InputError("A mapping names the domains itself; drop it or drop domain_field.")
        return _join(_pool(str(name), _resolve(item, options)) for name, item in spec.items())
    if isinstance(spec, list | tuple):
        return _join((_resolve(item, options) for item in spec), pool=by_field)
    if _datasets.is_table(spec):
        return _from_table(spec, options)
    if isinstance(spec, os.PathLike):
        return _from_path(os.fspath(spec), options)
    if not isinstance(spec, str) or not spec.strip():
        raise InputError("A corpus is a path, a name, a table, or a list or mapping of those.")
    if spec == "klue":
        return _ready(klue_from_hub(), options)
    if spec.startswith("files:"):
        return _from_whole_files(spec, options)
    if spec.startswith("klue:"):
        return _ready(klue_from_folder(spec.removeprefix("klue:")), options)
    if spec.startswith("hf:"):
        hub = _datasets.HubDataset(spec)
        name = "/".join(filter(None, [hub.repository, hub.config]))
        return _domains(name, [_dataset_shard(hub, options)], spec, options, hub.revision)
    if spec in BUILTIN:
        return _ready(Corpus([builtin_domain(spec)]), options)
    return _from_path(spec, options)


def _ready(corpus: Corpus, options: Options) -> Corpus:
    """Return a corpus whose fields are settled already. Only `stop_after` is left to apply."""
    if options.fields.whole:
        corpus = corpus.changed(_as_conversations)
    if not options.stop_after:
        return corpus
    domains = []
    for domain in corpus.values():
        shards, stopped = _first(domain.shards, options.stop_after)
        if stopped:
            domain = replace(domain, shards=shards, sha256=texts_sha256(shards), stopped_early=True)
        domains.append(domain)
    return Corpus(domains, corpus.skipped, corpus.unavailable)


def _as_conversations(shard: Shard) -> Shard:
    fields, source = replace(shard.fields, whole=shard.fields.chat), shard.source
    if isinstance(source, RecordFile) and source.only_wanted:
        source = replace(source, wanted=fields.names)
    return replace(shard, source=source, fields=fields)


def _join(corpora: Iterable[Corpus], skipped: Sequence[str] = (), pool: bool = False) -> Corpus:
    """Put corpora side by side. With `pool`, domains of one name become one."""
    parts = list(corpora)
    domains = [domain for part in parts for domain in part.values()]
    if pool:
        names = dict.fromkeys(domain.name for domain in domains)
        domains = [_merge(name, [d for d in domains if d.name == name]) for name in names]
    return Corpus(
        domains,
        [*skipped, *(name for part in parts for name in part.skipped)],
        {name: reason for part in parts for name, reason in part.unavailable.items()},
    )


def _merge(name: str, domains: Sequence[Domain]) -> Domain:
    return Domain(
        name,
        tuple(shard for domain in domains for shard in domain.shards),
        ", ".join(dict.fromkeys(domain.source for domain in domains)),
        _joint_hash([domain.sha256 for domain in domains]),
        ", ".join(dict.fromkeys(d.revision for d in domains if d.revision)) or None,
        any(domain.stopped_early for domain in domains),
    )


def _joint_hash(hashes: Sequence[str]) -> str:
    return hashes[0] if len(hashes) == 1 else hashlib.sha256("".join(hashes).encode()).hexdigest()


def _pool(name: str, corpus: Corpus) -> Corpus:
    """Return the whole corpus as one domain."""
    shards = tuple(replace(shard, domain=name) for shard in corpus.shards)
    domain = replace(_merge(name, list(corpus.values())), shards=shards)
    return Corpus([domain], corpus.skipped, corpus.unavailable)


def _from_table(table: Any, options: Options) -> Corpus:
    label = f"<{type(table).__name__}>"
    if hasattr(table, "features"):
        shard = _dataset_shard(_datasets.Dataset(table, label), options)
    else:
        rows = _datasets.rows_of(table, label)
        shard = Shard(rows, None, _settle(_head(rows, options), options, label))
    return _domains("texts", [shard], label, options)


def _dataset_shard(dataset: _datasets.Dataset, options: Options) -> Shard:
    asked = replace(options.fields, text=options.fields.text or "text")
    head = dataset.head(options.head_size, [name for name in asked.names if "." not in name])
    fields = _settle(head, options, dataset.label, schema=dataset.schema)
    present = dataset.schema.names if dataset.schema else {name for row in head for name in row}
    columns = sorted(set(present) & set(fields.names))
    count = options.stop_after + 1 if options.stop_after else None  # one more shows if any is left
    return Shard(dataset.source(columns, count), None, fields)


def _from_path(spec: str, options: Options) -> Corpus:
    location = Path("/dev/stdin" if spec == "-" else spec).expanduser()
    if os.path.exists(location) and not location.is_dir():  # noqa: PTH110 (a long name raises)
        name = unicodedata.normalize("NFC", split_name(location)[0])
        return _from_files(name, [location], spec, options)
    paths = _folders.matching_files(spec)
    if not paths and not os.path.isdir(location):  # noqa: PTH112
        before, _, text_field = spec.rpartition("#")
        if before and text_field:
            fields = replace(options.fields, text=text_field)
            return _from_path(before, replace(options, fields=fields))
        raise _not_found(spec)
    listing = _folders.list_domains(paths, spec)
    corpora = (
        _from_files(name, files, str(files[0]) if len(files) == 1 else spec, options)
        for name, files in listing.domains.items()
    )
    return _join(corpora, listing.skipped, pool=bool(options.fields.domain))


def _from_whole_files(spec: str, options: Options) -> Corpus:
    """Take each file for one text, whatever its format, in a domain named by their folder."""
    location = Path(spec.removeprefix("files:")).expanduser()
    paths = [location] if location.is_file() else _folders.matching_files(str(location))
    if not paths:
        raise InputError(f"No file matches {spec}.")
    name = unicodedata.normalize("NFC", _folders.common_folder(paths).name)
    return _from_files(name, paths, spec, options, whole=True)


def _not_found(spec: str) -> InputError:
    """A spec may be a private text that was passed by mistake, unless it ends as a file does."""
    hint = suggest(spec, [*BUILTIN, "klue"]) or " Literal texts go through Corpus.from_texts."
    message, missing = (
        f"No file, folder or built-in corpus has that name.{hint}",
        f"Not found: {spec}",
    )
    if split_name(Path(spec or "_"))[1] in FORMATS:
        return InputError(f"{message} {missing}")
    return InputError(message, quoting=missing[:200])


def _from_files(
    name: str, paths: Sequence[Path], label: str, options: Options, *, whole: bool = False
) -> Corpus:
    hashed, seals = not options.stop_after, list[Seal]()

    def shards() -> Iterator[Shard]:
        if whole or _folders.is_document(paths[0]):
            if options.fields.domain:
                raise InputError(f"{label} holds whole documents, which have no fields.")
            seals.extend(Seal.of(path, hashed=hashed) for path in paths)
            yield Shard(Documents(seals, options.encoding), None)
            return
        for path in paths:
            own_label = label if len(paths) == 1 else str(path)
            asked = options.fields
            wanted = asked.names if asked.text else ("text", "text_orig", "messages", *asked.names)
            settings = (options.encoding, tuple(filter(None, wanted)), options.header)
            file = open_records(path, own_label, *settings, hashed=hashed)
            seals.extend(filter(None, [file.seal]))
            if not (head := _head(file, options)):
                continue  # a job that writes shards leaves some empty
            # A line has no fields, whatever the other files call theirs.
            own = (
                replace(options, fields=replace(asked, text=""))
                if file.format == ".txt"
                else options
            )
            doubt = file.format in TABLES and options.header is None
            fields = _settle(head, own, own_label, doubt_header=doubt, schema=file.schema())
            if file.format in COLUMNAR:
                file = replace(file, wanted=fields.names, only_wanted=True)
            yield Shard(file, None, fields)

    if not hashed:
        return _domains(name, shards(), label, options)
    every = list(shards())
    sha256 = _joint_hash([seal.sha256 or "" for seal in seals])
    return _domains(name, every, label, options, sha256=sha256)


def _head(source: Source, options: Options) -> list[Mapping[str, Any]]:
    return [record for _, record in islice(source.records(), options.head_size)]


def _settle(
    head: Sequence[Mapping[str, Any]],
    options: Options,
    label: str,
    *,
    doubt_header: bool = False,
    schema: Any = None,
) -> Fields:
    if not head:
        raise InputError(f"The corpus is empty: {label} has no records.")
    fields = choose_fields(head, options.fields, label, doubt_header=doubt_header)
    return replace(fields, labels=_datasets.class_names(schema, fields.domain))


def _first(shards: Iterable[Shard], count: int) -> tuple[tuple[Shard, ...], bool]:
    """Return the shards' first `count` records, and whether any are left after them."""
    kept: list[Shard] = []
    for shard in shards:
        found = sum(1 for _ in islice(shard.source.records(), count + 1))
        if found > count:
            last = [replace(shard, source=First(shard.source, count))] if count else []
            return (*kept, *last), True
        kept.append(shard)
        count -= found
    return tuple(kept), False


def _domains(
    name: str,
    shards: Iterable[Shard],
    source: str,
    options: Options,
    revision: str | None = None,
    sha256: str | None = None,
) -> Corpus:
    """Return a source's shards as one domain, or as one per value of their domain field."""
    named = (replace(shard, domain=None if shard.fields.domain else name) for shard in shards)
    kept, stopped = (
        _first(named, options.stop_after) if options.stop_after else (tuple(named), False)
    )
    if not kept:
        raise InputError(f"The corpus is empty: {source} has no records.")
    whole = Domain(name, kept, source, sha256 or texts_sha256(kept), revision, stopped)
    if not options.fields.domain:
        return Corpus([whole])
    filled: dict[str, bool] = {}
    for batch in (batch for shard in kept for batch in shard.batches()):
        filled[batch.domain] = filled.get(batch.domain, False) or bool(batch.texts)
        if len(filled) > MAX_DOMAINS:
            raise InputError(
                f"{options.fields.domain!r} splits {source} into over {MAX_DOMAINS:,} domains, "
                "the limit. domain_field should name a category, not an id."
            )
    if empty := [value for value in filled if not filled[value]]:
        raise InputError(f"The domain {empty[0]!r} of {source} is empty: its texts are all blank.")
    return Corpus(replace(whole, name=value) for value in sorted(filled))


def _check_roles(corpus: Corpus, roles: Sequence[str]) -> None:
    """Refuse a role that never speaks. Reading stops as soon as all have."""
    if not (chats := [shard for shard in corpus.shards if shard.fields.chat]):
        raise InputError("roles picks turns of chat logs, but this corpus has no `messages`.")
    silent, heard = {_chat.role_key(role): role for role in roles}, set[str]()
    for shard in chats:
        for number, record in shard.source.records():
            try:
                heard |= {str(turn["role"]) for turn in shard.fields.turns(record)}
            except InputError as error:
                raise shard.located(number, error) from None
            if silent.keys() <= set(map(_chat.role_key, heard)):
                return
    unheard = [silent[key] for key in silent.keys() - set(map(_chat.role_key, heard))]
    raise InputError(
        f"No turn has the role {min(unheard)!r}, so those roles would count the wrong text. "
        f"The roles that occur are: {some(sorted(heard), 20)}."
    )
