"""Is a shard safe to train on? Each failure names its cause and its remedy."""

from collections.abc import Iterator, Sequence

from korlab.errors import counted, some
from korlab.report import Verdict
from korlab.structure.parameters import Parameters
from korlab.structure.results import ShardCheck
from korlab.study import MIN_TEXTS

_ROUND_TRIP_WITH_SEAMS = 20  # where documents touch, the joined text may be cut otherwise
_WRAP = 2**16
_NEAR_WRAP = 64_000  # several vocabularies end here, and only wrapped ids go on to 65,535


def judge(shard: ShardCheck, name: str, parameters: Parameters, warnings: Sequence[str]) -> Verdict:
    """`name` is the tokenizer's. Wrong ids hide the end tokens too, so they are reported alone."""
    wrong_ids = (
        _wrong_dtype(shard) or _wrapped(shard, parameters) or _foreign(shard, name, parameters)
    )
    failures = [wrong_ids] if wrong_ids else list(_wrong_documents(shard, parameters))
    if failures:
        return Verdict(status="fail", reasons=failures, warnings=list(warnings))
    tested = list(_tested(shard, name))
    if shard.distinct_documents < MIN_TEXTS:
        few = counted(shard.distinct_documents, "different document")
        reason = f"Too little to tell: {few}, under {MIN_TEXTS}. Check more of the data."
    elif name and not shard.decoded:
        reason = "The sample holds only special tokens, so nothing could be decoded."
    else:
        return Verdict(status="pass", reasons=tested, warnings=list(warnings))
    return Verdict(status="undecided", reasons=[reason, *tested], warnings=list(warnings))


def _wrong_dtype(shard: ShardCheck) -> str:
    remedy = "Set dtype to the type that was written, or write the file again with the right one."
    if files := shard.files_read_too_narrow:
        return (
            f"Wrong dtype: in {some(files)} every second id is zero or nearly, as when int32 is "
            f"read as uint16. {remedy}"
        )
    if (files := shard.files_read_too_wide) and shard.ids_beyond_vocabulary != 0:
        return (
            f"Wrong dtype: in {some(files)} most ids are in the millions, as when uint16 is read "
            f"as int32. {remedy}"
        )
    return ""


def _wrapped(shard: ShardCheck, parameters: Parameters) -> str:
    size = shard.vocab_size or shard.eos_id + 1
    if not shard.largest_id < _WRAP < size:
        return ""
    round_trip = shard.decoded.round_trip_percent if shard.decoded else None
    narrow = shard.id_bits <= 16
    if round_trip is None:
        wrapped = narrow or (shard.largest_id > _NEAR_WRAP and shard.eos_id >= _WRAP)
    elif shard.largest_id > _NEAR_WRAP:
        wrapped = narrow or round_trip < 99
    else:  # if they do not decode either, they are the ids of a smaller vocabulary
        wrapped = narrow and round_trip >= parameters.min_round_trip_percent
    cause = (
        f"Ids wrapped at 65,536: the vocabulary goes up to {size - 1:,} at least, and no id is "
        f"over {shard.largest_id:,}. They passed through 16 bits, and cannot be recovered. "
        "Tokenize again, and store them as uint32 or int32."
    )
    return cause if wrapped else ""


def _foreign(shard: ShardCheck, name: str, parameters: Parameters) -> str:
    signs, limit = [], parameters.min_round_trip_percent
    if joined := bool(shard.packed_files and _missing_end(shard, parameters)):
        limit = min(limit, _ROUND_TRIP_WITH_SEAMS)
    if shard.ids_beyond_vocabulary:
        signs.append(
            f"{counted(shard.ids_beyond_vocabulary, 'id')} beyond the vocabulary of "
            f"{shard.vocab_size:,}, up to {shard.largest_id:,}"
        )
    if shard.decoded and shard.decoded.round_trip_percent < limit:
        signs.append(
            f"only {shard.decoded.round_trip_percent:.1f}% of a sample of {shard.decoded.tokens:,} "
            f"tokens encodes back to the same ids, under the limit of {limit:g}%"
        )
    cause = (
        f"Another tokenizer's ids: {', and '.join(signs)}. Name the tokenizer that wrote them, or "
        f"tokenize again with {name or 'the right one'}."
    )
    if joined and not shard.ids_beyond_vocabulary:
        cause += " End tokens are missing too, which in very short documents has the same effect."
    return cause if signs else ""


def _wrong_documents(shard: ShardCheck, parameters: Parameters) -> Iterator[str]:
    if sign := _missing_end(shard, parameters):
        others = [f"{token} ({count:,})" for token, count in shard.special_tokens.items()]
        occurring = f" These special tokens occur: {some(others)}." if others else ""
        yield (
            f"Missing end token: {sign}. Append it to each document (Megatron: --append-eod), or "
            f"set eos_id to the id that separates them.{occurring}"
        )
    if shard.duplicate_percent > parameters.max_duplicate_percent:
        yield (
            f"Duplicated documents: {shard.duplicate_percent:.1f}% of {shard.documents:,} are "
            f"copies of another, over the limit of {parameters.max_duplicate_percent:g}%. "
            "Deduplicate the text, and check that no file was packed twice."
        )


def _missing_end(shard: ShardCheck, parameters: Parameters) -> str:
    if shard.files_without_end:
        return f"the id {shard.eos_id} never occurs in {some(shard.files_without_end)}"
    if 100 * shard.missing_ends / shard.documents > parameters.max_missing_end_percent:
        return (
            f"the id {shard.eos_id} does not close {counted(shard.missing_ends, 'document')}, over "
            f"the limit of {parameters.max_missing_end_percent:g}%"
        )
    if shard.lengths.max > parameters.max_document_tokens:
        return (
            f"{shard.lengths.max:,} tokens pass without the id {shard.eos_id}, over the limit of "
            f"{parameters.max_document_tokens:,}"
        )
    return ""


def _tested(shard: ShardCheck, name: str) -> Iterator[str]:
    yield (
        f"Of {counted(shard.documents, 'document')} in {shard.tokens:,} tokens, "
        f"{shard.duplicate_percent:.1f}% are copies and {shard.missing_ends:,} lack the end token. "
        f"The longest has {counted(shard.lengths.max, 'token')}."
    )
    if shard.vocab_size:
        yield f"Every id is within the vocabulary of {shard.vocab_size:,}."
    if shard.decoded:
        yield (
            f"{shard.decoded.round_trip_percent:.1f}% of a sample of {shard.decoded.tokens:,} "
            f"tokens encodes back to the same ids with {name}."
        )
    elif not name:
        yield "Not tested: whose ids these are. Give tokenizer for that."
