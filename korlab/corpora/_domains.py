"""Opened sources become domains: cut short by `stop_after`, split by a field, or joined."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice

from korlab.corpora._corpus import Corpus, Domain, Shard, texts_sha256
from korlab.corpora._layouts import Opened, Options
from korlab.errors import InputError
from korlab.files import joint_hash

MAX_DOMAINS = 1000


def domains_of(
    name: str,
    opened: Iterable[Opened],
    label: str,
    options: Options,
    revision: str | None = None,
    sha256: str = "",
) -> Corpus:
    """Return some sources as one domain, or as one for each value of their domain field.

    Without `sha256`, the texts are hashed.
    """
    field = options.fields.domain
    every = (Shard(source, None if field else name, fields) for source, fields in opened)
    shards, stopped = _first_records(every, options.stop_after)
    if not shards:
        raise InputError(f"The corpus is empty: {label} has no records.")
    whole = Domain(name, shards, label, sha256 or texts_sha256(shards), revision, stopped)
    if not field:
        return Corpus([whole])

    texts = Counter[str]()
    for shard in shards:
        for batch in shard.batches():
            texts[batch.domain] += len(batch.texts)
            if len(texts) > MAX_DOMAINS:
                raise InputError(
                    f"{field!r} splits {label} into over {MAX_DOMAINS:,} domains, the limit. "
                    "domain_field should name a category, not an id."
                )
    for value, count in texts.items():
        if not count:
            raise InputError(f"The domain {value!r} of {label} is empty: its texts are all blank.")
    return Corpus(replace(whole, name=value) for value in sorted(texts))


def cut_short(domain: Domain, count: int) -> Domain:
    """Return a domain with only its first `count` records. With 0, it keeps all."""
    shards, stopped = _first_records(domain.shards, count)
    if not stopped:
        return domain
    return replace(domain, shards=shards, sha256=texts_sha256(shards), stopped_early=True)


def _first_records(shards: Iterable[Shard], count: int) -> tuple[tuple[Shard, ...], bool]:
    """Return shards that hold the first `count` records, and whether any are left after them.

    Later shards are never asked for, so their files are not opened.
    """
    if not count:
        return tuple(shards), False
    kept = []
    for shard in shards:
        held = sum(1 for _ in islice(shard.records(), count + 1))
        if held > count:
            if count:
                kept.append(replace(shard, stop_after=count))
            return tuple(kept), True
        kept.append(shard)
        count -= held
    return tuple(kept), False


def join(corpora: Iterable[Corpus], options: Options, skipped: Sequence[str] = ()) -> Corpus:
    """Put corpora side by side. Where a field names the domains, those of one name become one."""
    domains, skipped, unavailable = list[Domain](), [*skipped], dict[str, str]()
    for corpus in corpora:
        domains += corpus.values()
        skipped += corpus.skipped
        unavailable |= corpus.unavailable
    if options.fields.domain:
        names = dict.fromkeys(domain.name for domain in domains)
        domains = [_merged(name, [d for d in domains if d.name == name]) for name in names]
    return Corpus(domains, skipped, unavailable)


def pool(name: str, corpus: Corpus) -> Corpus:
    """Return the whole corpus as one domain."""
    shards = tuple(replace(shard, domain=name) for shard in corpus.shards)
    return corpus.with_domains([replace(_merged(name, [*corpus.values()]), shards=shards)])


def _merged(name: str, domains: Sequence[Domain]) -> Domain:
    return Domain(
        name,
        tuple(shard for domain in domains for shard in domain.shards),
        ", ".join(dict.fromkeys(domain.source for domain in domains)),
        joint_hash([domain.sha256 for domain in domains]),
        ", ".join(dict.fromkeys(d.revision for d in domains if d.revision)) or None,
        any(domain.stopped_early for domain in domains),
    )
