"""Is each file safe to train on? Each failure names its cause, its files and its remedy."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from statistics import median
from typing import NamedTuple

from korlab.errors import counted, some
from korlab.report import Verdict
from korlab.statistics import MIN_TEXTS
from korlab.structure._documents import File
from korlab.structure._outliers import Share, far_from_median, over_limit, pooled, standing_out
from korlab.structure._padding import LONG_RUN
from korlab.structure.parameters import Parameters
from korlab.structure.results import ShardCheck

NAMED = 20  # files in one message
_ROUND_TRIP_WITH_SEAMS = 20  # where documents touch, the joined text may be cut otherwise
_USUAL_MISSES = 1  # percent of a sound file's stretches that may not encode back, or look odd
_GARBLED_PERCENT = 10  # of a sample; web text that is sound has a U+FFFD here and there
_WRAP = 2**16
_NEAR_WRAP = 64_000  # several vocabularies end here, and only wrapped ids go on to 65,535

Files = Mapping[str, File]


class Fault(NamedTuple):
    """What is wrong with some `files`, if there are any. `detail` ends with the remedy."""

    cause: str
    files: Sequence[str]
    detail: str


def judge(
    shard: ShardCheck, files: Files, name: str, parameters: Parameters, warnings: list[str]
) -> Verdict:
    """Return the verdict, and add the files that it names to `shard` and to `warnings`.

    `name` is the tokenizer's. Wrong ids hide a file's end tokens too, so it is judged no further.
    """
    faults: list[Fault] = []

    def record(step: Iterable[Fault]) -> Files:
        """Keep the faults of one step, and return the files with text that are still sound."""
        for fault in step:
            if fault.files:
                faults.append(fault)
                shard.failed_files = dict.fromkeys(fault.files, fault.cause) | shard.failed_files
        return {
            k: file for k, file in files.items() if file.documents and k not in shard.failed_files
        }

    sound = record(_unreadable(shard, files))
    sound = record(_wrapped(shard, sound, parameters))
    sound = record(_foreign(shard, sound, name, parameters))
    sound = record(_garbled(sound))
    sound = record(_wrong_documents(shard, sound, parameters))
    for note in _notes(shard, sound):
        if note.files:
            shard.noted_files = dict.fromkeys(note.files, note.cause) | shard.noted_files
            warnings.append(f"{note.cause}: {note.detail}")

    if faults:
        reasons = [f"{fault.cause}: {fault.detail}" for fault in faults]
        return Verdict(status="fail", reasons=reasons, warnings=warnings)
    tested = list(_tested(shard, files, name))
    if shard.distinct_documents < MIN_TEXTS:
        reason = (
            f"Too little to tell: {counted(shard.distinct_documents, 'different document')}, and a "
            f"pass needs {MIN_TEXTS}. Check more of the data."
        )
    elif name and not shard.decoded:
        reason = "The sample holds only special tokens. Check the job that wrote the ids."
    elif doubts := [doubt for doubt in _doubts(sound) if doubt.files]:
        shard.noted_files |= {key: doubt.cause for doubt in doubts for key in doubt.files}
        reason = " ".join(f"{doubt.cause}: {doubt.detail}" for doubt in doubts)
    else:
        return Verdict(status="pass", reasons=tested, warnings=warnings)
    return Verdict(status="undecided", reasons=[reason, *tested], warnings=warnings)


def _listed(names: Sequence[str], figure: Callable[[str], str]) -> str:
    return some([f"{name} ({figure(name)})" for name in names], NAMED)


def _with_shares(names: Sequence[str], shares: Mapping[str, Share]) -> str:
    return _listed(names, lambda name: f"{shares[name].percent:.1f}% of {shares[name].whole:,}")


def _unreadable(shard: ShardCheck, files: Files) -> Iterator[Fault]:
    remedy = "Set dtype to the type that was written, or write the file again with the right one."
    narrow = shard.files_read_too_narrow
    yield Fault(
        "Wrong dtype",
        narrow,
        f"in {some(narrow, NAMED)} every second id is zero or nearly, as when int32 is read as "
        f"uint16. {remedy}",
    )
    wide = [key for key in shard.files_read_too_wide if files[key].beyond or not shard.vocab_size]
    yield Fault(
        "Wrong dtype",
        wide,
        f"in {some(wide, NAMED)} most ids are in the millions, as when uint16 is read as int32. "
        f"{remedy}",
    )
    blank = [k for k, file in files.items() if not file.documents and file.start.tokens >= LONG_RUN]
    yield Fault(
        "No text",
        blank,
        f"only end tokens and padding are in {some(blank, NAMED)}, as when a file is allocated "
        "and never filled. Write it again, or remove it.",
    )
    padded = [key for key, file in files.items() if file.start.unknown_padding is not None]
    yield Fault(
        "Unknown padding",
        padded,
        "most rows are filled up with an id that is not the tokenizer's padding, in "
        f"{_listed(padded, lambda key: f'id {files[key].start.unknown_padding}')}. Set ignore_id "
        "to it if training masks it, or store an attention_mask.",
    )


def _misses(files: Files) -> dict[str, Share]:
    """Return how much of each file's sample does not encode back."""
    return {key: file.sample.misses for key, file in files.items() if file.sample}


def _wrapped(shard: ShardCheck, files: Files, parameters: Parameters) -> Iterator[Fault]:
    size = shard.vocab_size or shard.eos_id + 1
    imperfect = set(over_limit(_misses(files), 1, _USUAL_MISSES))

    def is_wrapped(key: str, file: File) -> bool:
        narrow = file.start.id_bits <= 16
        if not file.sample:
            return narrow or (file.largest_id > _NEAR_WRAP and shard.eos_id >= _WRAP)
        if file.largest_id > _NEAR_WRAP:
            # Among files with larger ids, a short one may stop below 65,536 by chance.
            by_chance = shard.largest_id >= _WRAP and file.tokens < 1000
            return narrow or (key in imperfect and not by_chance)
        # If they do not decode either, they are the ids of a smaller vocabulary.
        return narrow and file.sample.round_trip_percent >= parameters.min_round_trip_percent

    wrapped = [k for k, f in files.items() if f.largest_id < _WRAP < size and is_wrapped(k, f)]
    yield Fault(
        "Ids wrapped at 65,536",
        wrapped,
        f"the vocabulary goes up to {size - 1:,} at least, and the ids stop short in "
        f"{_listed(wrapped, lambda key: f'at {files[key].largest_id:,}')}. They passed through 16 "
        "bits, and cannot be recovered. Tokenize again, and store them as uint32 or int32.",
    )


def _foreign(shard: ShardCheck, files: Files, name: str, parameters: Parameters) -> Iterator[Fault]:
    limit, misses = parameters.min_round_trip_percent, _misses(files)
    unended = {key for fault in _missing_ends(shard, files, parameters) for key in fault.files}
    joined = {key for key in unended if files[key].packed}
    apart = {key: share for key, share in misses.items() if key not in joined}
    under = set(over_limit(apart, 100 - limit, _USUAL_MISSES))
    others_fail = under or joined or len(files) < shard.files
    if shard.decoded and shard.decoded.round_trip_percent < limit and not others_fail:
        # The set's own sample is another one, and may fall just short where no file's does.
        under = {max(misses, key=lambda key: misses[key].percent)}
    seams_limit = min(limit, _ROUND_TRIP_WITH_SEAMS)
    under |= {key for key in joined & misses.keys() if misses[key].percent > 100 - seams_limit}
    foreign = [key for key, file in files.items() if file.beyond or key in under]

    def signs(key: str) -> str:
        file, seen = files[key], []
        if file.beyond:
            seen.append(
                f"{counted(file.beyond, 'id')} beyond the vocabulary of {shard.vocab_size:,}, up "
                f"to {file.largest_id:,}"
            )
        if key in under:
            seen.append(f"only {100 - misses[key].percent:.1f}% encodes back")
        return "; ".join(seen)

    detail = f"{_listed(foreign, signs)}. "
    if under:
        detail += f"Of a file's sample, {limit:g}% must encode back to the same ids. "
    detail += (
        f"Name the tokenizer that wrote them, or tokenize again with {name or 'the right one'}."
    )
    if name and parameters.vocab_size == shard.vocab_size:
        detail += " The vocabulary ends at the parameter vocab_size."
    if any(not files[key].beyond for key in under & joined):
        detail += " End tokens are missing too, which in very short documents has the same effect."
    yield Fault("Another tokenizer's ids", foreign, detail)


def _garbled(files: Files) -> Iterator[Fault]:
    shares = {key: file.sample.garbled for key, file in files.items() if file.sample}
    names = over_limit(shares, _GARBLED_PERCENT, _USUAL_MISSES)
    yield Fault(
        "Garbled text",
        names,
        f"over {_GARBLED_PERCENT}% of the sample is mojibake in "
        f"{_listed(names, lambda key: f'{shares[key].percent:.0f}%')}, as when cp949 is read as "
        "UTF-8. Read the text with its own encoding, and tokenize it again.",
    )


def _wrong_documents(shard: ShardCheck, files: Files, parameters: Parameters) -> Iterator[Fault]:
    yield from _missing_ends(shard, files, parameters)

    doubled = _doubled_ends(files)
    names = standing_out(doubled, 50, pooled(doubled).percent)
    yield Fault(
        "Doubled end token",
        names,
        f"unlike the other files, documents end with the id {shard.eos_id} twice in "
        f"{_with_shares(names, doubled)}. Append it only if the tokenizer has not.",
    )

    unknown = {key: Share(file.unknown, file.tokens) for key, file in files.items()}
    # Unknown tokens come in bursts, so a short file's are no independent draws: 20 count as one.
    bursts = {key: Share(part / 20, whole / 20) for key, (part, whole) in unknown.items()}
    names = over_limit(bursts, limit := parameters.max_unknown_percent)
    yield Fault(
        "Unknown tokens",
        names,
        f"over {limit:g}% of the ids are the unknown token in {_with_shares(names, unknown)}. "
        "That text is lost. Check its encoding, or use a tokenizer that covers its script.",
    )

    copies = {key: Share(file.copies, file.documents) for key, file in files.items()}
    limit = parameters.max_duplicate_percent
    # A file written twice is half copies, which a few documents can be by chance. All repeat, too.
    repeated = {key: Share(file.repeated, file.documents) for key, file in files.items()}
    twice = [
        k for k in standing_out(repeated, 90, pooled(repeated).percent) if copies[k].percent > limit
    ]
    names = sorted({*over_limit(copies, limit), *twice})
    yield Fault(
        "Duplicated documents",
        names,
        f"copies are over the limit of {limit:g}% in {_with_shares(names, copies)}, and "
        f"{shard.duplicate_percent:.1f}% of all {shard.documents:,} documents. Deduplicate the "
        "text, and check that no file was packed twice.",
    )


def _doubled_ends(files: Files) -> dict[str, Share]:
    return {key: Share(min(f.doubled, f.documents), f.documents) for key, f in files.items()}


def _missing_ends(shard: ShardCheck, files: Files, parameters: Parameters) -> Iterator[Fault]:
    # Where one stream was cut into files anywhere, a short file may lie within one document.
    longest_cut = max((file.longest for file in files.values() if file.is_cut), default=0)
    never = [
        key
        for key, file in files.items()
        if not file.ends and not (file.packed and file.tokens <= 2 * longest_cut)
    ]
    ended = {key: file for key, file in files.items() if file.ends}
    missing = {key: Share(file.missing_ends, file.documents) for key, file in ended.items()}
    often = over_limit(missing, parameters.max_missing_end_percent)
    long = [key for key, file in files.items() if file.longest > parameters.max_document_tokens]
    long = sorted(set(long) - {*never, *often})

    signs = []
    if never:
        signs.append(f"the id {shard.eos_id} never occurs in {some(never, NAMED)}")
    if often:
        signs.append(
            f"over {parameters.max_missing_end_percent:g}% of the documents lack the id "
            f"{shard.eos_id} in {_with_shares(often, missing)}"
        )
    if long:
        signs.append(
            f"up to {max(files[key].longest for key in long):,} tokens pass without the id "
            f"{shard.eos_id} in {some(long, NAMED)}, over the limit of "
            f"{parameters.max_document_tokens:,}"
        )
    others = [f"{token} ({count:,})" for token, count in shard.special_tokens.items()]
    occurring = f" These special tokens occur: {some(others)}." if others else ""
    yield Fault(
        "Missing end token",
        never + often + long,
        f"{'; '.join(signs)}. Append it to each document (Megatron: --append-eod), or set eos_id "
        f"to the id that separates them.{occurring}",
    )


def _doubts(files: Files) -> Iterator[Fault]:
    """Yield what keeps files that did not fail from passing."""
    names = [key for key, file in files.items() if file.filling > file.tokens / 100]
    yield Fault(
        "Padded with the end token",
        names,
        f"{_listed(names, lambda key: f'{files[key].filling:,} left out')}. These ids do not tell "
        "a document's end from its padding. A trainer that masks all padding masks the end too, "
        "and the model never learns to stop. Store an attention_mask, or pad with another token.",
    )
    names = [key for key, share in _misses(files).items() if share.percent > 50]
    yield Fault(
        "Doubtful ids",
        names,
        f"most of {some(names, NAMED)} does not encode back, in a sample that is too small to "
        "fail. Decode it, and read it.",
    )


def _notes(shard: ShardCheck, files: Files) -> Iterator[Fault]:
    """Yield what deserves a look in files that did not fail."""
    samples = {key: file.sample for key, file in files.items() if file.sample}
    signs: dict[str, str] = {}
    sizes = {key: sample.bytes_per_token for key, sample in samples.items()}
    draws = {key: min(sample.stretches, files[key].documents) for key, sample in samples.items()}
    for key in far_from_median(sizes, draws):
        signs[key] = f"{sizes[key]:.2f} bytes per token"
    decomposed = {key: sample.decomposed for key, sample in samples.items()}
    usual = max(pooled(decomposed).percent, _USUAL_MISSES)
    signs |= dict.fromkeys(standing_out(decomposed, 10, usual), "decomposed letters, as in NFD")
    if signs:
        usual_sizes = [size for key, size in sizes.items() if key not in signs] or [*sizes.values()]
        yield Fault(
            "Unlike the rest",
            sorted(signs),
            f"{_listed(sorted(signs), signs.__getitem__)}. The others have about "
            f"{median(usual_sizes):.2f} bytes per token. Another language or source explains a "
            "difference in size; otherwise check how the text was decoded and normalized.",
        )

    misses = _misses(files)
    names = standing_out(misses, 5, max(pooled(misses).percent, _USUAL_MISSES), chance=0.1)
    yield Fault(
        "Doubtful ids",
        names,
        f"part of {_listed(names, lambda key: f'{misses[key].percent:.0f}%')} does not encode "
        "back, though too little to fail. Decode it, and read it.",
    )
    names = [key for key, file in files.items() if not file.ends]
    yield Fault(
        "No end token",
        names,
        f"the id {shard.eos_id} never occurs in {some(names, NAMED)}. Other files stop within a "
        "document, so this was taken for part of a long one.",
    )
    if pooled(_doubled_ends(files)).percent > 50:
        yield Fault(
            "Doubled end token",
            list(files),
            f"the id {shard.eos_id} stands twice between most documents. That is right only if it "
            "is the start token too.",
        )


def _tested(shard: ShardCheck, files: Files, name: str) -> Iterator[str]:
    yield (
        f"{shard.duplicate_percent:.1f}% of the documents are copies, and {shard.missing_ends:,} "
        f"lack the end token. The longest has {counted(shard.lengths.max, 'token')}."
    )
    if shard.vocab_size:
        yield f"Every id is within the vocabulary of {shard.vocab_size:,}."
    if shard.decoded:
        where = "on the page" if shard.decoded.samples else "with include_examples set to true"
        yield (
            f"{shard.decoded.round_trip_percent:.1f}% of a sample of {shard.decoded.tokens:,} "
            f"tokens decodes to text that {name} encodes to the same ids. Before you train, read "
            f"some of that text {where}: it should be yours."
        )
    elif not name:
        yield "Not tested: whose ids these are. Give tokenizer for that."
    if len(files) > 1:
        yield f"Each of the {len(files):,} files was also judged by itself, and none failed."
