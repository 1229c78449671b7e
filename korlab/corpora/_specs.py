"""Every way to name a corpus.

This file tells the forms of a spec apart. `_paths`, `_datasets`, `_klue` and `_builtin` open
them, `_layouts` finds the text in their records, and `_domains` makes domains of those.
"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

from korlab.corpora._builtin import BUILTIN, builtin_domain
from korlab.corpora._chat import role_key
from korlab.corpora._corpus import Corpus, Domain, Shard
from korlab.corpora._datasets import HubDataset, is_table, open_table
from korlab.corpora._domains import cut_short, domains_of, join, pool
from korlab.corpora._fields import Fields
from korlab.corpora._klue import klue_from_folder, klue_from_hub
from korlab.corpora._layouts import Options
from korlab.corpora._paths import from_path, from_whole_files
from korlab.corpora._records import RecordFile, text_encoding
from korlab.errors import InputError, some
from korlab.notation import as_spec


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
    A string is always read as a spec, and may hold a list or mapping as on the command line. For
    literal texts, use `Corpus.from_texts`. The other arguments work like the studies' parameters
    of the same names.
    """
    if not isinstance(stop_after, Integral) or stop_after < 0:
        raise InputError("stop_after is a number of records, or 0 for all.")
    whose = (roles,) if isinstance(roles, str) else tuple(roles)
    names = [header] if isinstance(header, str) else header
    fields = Fields(text_field or "", domain_field or None, whose)
    return resolve(as_spec(spec), Options(fields, encoding, names, int(stop_after)))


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
    if isinstance(spec, Domain):
        spec = Corpus([spec])
    if isinstance(spec, Corpus):
        return _ready(spec, options)
    if isinstance(spec, Mapping):
        if options.fields.domain:
            raise InputError("A mapping names the domains itself; drop it or drop domain_field.")
        named = (pool(str(name), _resolve(item, options)) for name, item in spec.items())
        return join(named, options)
    if isinstance(spec, list | tuple):
        return join((_resolve(item, options) for item in spec), options)
    if is_table(spec):
        source, fields = open_table(spec, options)
        return domains_of("texts", [(source, fields)], source.label, options)
    if isinstance(spec, os.PathLike):
        return from_path(os.fspath(spec), options)
    if not isinstance(spec, str) or not spec.strip():
        raise InputError("A corpus is a path, a name, a table, or a list or mapping of those.")

    if spec in BUILTIN:
        return _resolve(builtin_domain(spec), options)
    if spec == "klue":
        return _ready(klue_from_hub(), options)
    if spec.startswith("klue:"):
        return _ready(klue_from_folder(spec.removeprefix("klue:")), options)
    if spec.startswith("hf:"):
        hub = HubDataset(spec)
        return domains_of(hub.name, [hub.open(options)], spec, options, hub.revision)
    if spec.startswith("files:"):
        return from_whole_files(spec, options)
    return from_path(spec, options)


def _ready(corpus: Corpus, options: Options) -> Corpus:
    """Apply the two options that still concern a corpus whose fields are settled."""
    if options.fields.whole:
        corpus = corpus.changed(_as_conversations)
    return corpus.with_domains(cut_short(domain, options.stop_after) for domain in corpus.values())


def _as_conversations(shard: Shard) -> Shard:
    """Read each chat as one text. That takes more columns: its system prompt and its tools."""
    fields, source = replace(shard.fields, whole=shard.fields.chat), shard.source
    if isinstance(source, RecordFile) and source.only_wanted:
        source = replace(source, wanted=fields.names)
    return replace(shard, source=source, fields=fields)


def _check_roles(corpus: Corpus, roles: Sequence[str]) -> None:
    """Refuse a role that never speaks. Reading stops as soon as all have."""
    chats = [shard for shard in corpus.shards if shard.fields.chat]
    if not chats:
        raise InputError("roles picks turns of chat logs, but this corpus has no `messages`.")
    silent, heard = {role_key(role): role for role in roles}, set()
    for shard in chats:
        for number, record in shard.records():
            try:
                for turn in shard.fields.turns(record):
                    heard.add(str(turn["role"]))
                    silent.pop(role_key(turn["role"]), None)
            except InputError as error:
                raise shard.located(number, error) from None
            if not silent:
                return
    raise InputError(
        f"No turn has the role {min(silent.values())!r}, so those roles would count the wrong "
        f"text. The roles that occur are: {some(sorted(heard), 20)}."
    )
