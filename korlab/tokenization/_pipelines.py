"""The pipelines for which a fast engine is known to be right, by its source and by fuzzing.

An engine loads many more, and then ignores a step or approximates it. What is not listed here
stays with `tokenizers`.
"""

import json
from typing import Any

import pyarrow.compute as pc
from tokenizers import models

from korlab.tokenization._lexicon import Lexicon
from korlab.tokenization._patterns import DIGITS_THEN_GPT2, KNOWN

UNKNOWN_PIECE = "<unk>"
_MARK_SPACES = {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}
_MARK_START = {"type": "Prepend", "prepend": "▁"}
_CUT_AT_SPACES = {
    "type": "Split",
    "pattern": {"String": " "},
    "behavior": "MergedWithPrevious",
    "invert": False,
}
_METASPACE = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always", "split": True}
_UNCUT_METASPACES = [
    [_METASPACE | {"prepend_scheme": scheme, "split": False}] for scheme in ("always", "first")
]


def steps(component: Any) -> list[dict[str, Any]]:
    """Return the steps of a normalizer or pre-tokenizer, with their defaults filled in."""
    if component is None:
        return []
    state = json.loads(component.__getstate__())
    return state.get("normalizers", state.get("pretokenizers", [state]))


def engine_for(lexicon: Lexicon) -> str | None:
    """Return the name of the fast engine that is right for a tokenizer, if one is."""
    reference = lexicon.backend.engine
    normalizers, cuts = steps(reference.normalizer), steps(reference.pre_tokenizer)
    if any(t.single_word or t.lstrip or t.rstrip for t in lexicon.added_tokens.values()):
        return None
    # splintr is never given BPE: it ranks a merge by the token it makes, and not by its pair.
    if isinstance(reference.model, models.BPE):
        return "fastokens" if _suits_fastokens(lexicon, normalizers, cuts) else None
    return "splintr" if _suits_splintr(lexicon, normalizers, cuts) else None


def rewritten_steps(lexicon: Lexicon) -> dict[str, Any]:
    """Return the parts of a definition that an engine gets in another form that does the same."""
    reference = lexicon.backend.engine
    cuts = steps(reference.pre_tokenizer)
    # `tokenizers` renumbers added tokens whose ids leave a gap, so the file's ids will not do.
    added = [token.__getstate__() | {"id": i} for i, token in lexicon.added_tokens.items()]
    parts: dict[str, Any] = {"added_tokens": added}
    if added and reference.normalizer is None:
        # Only with a normalizer does fastokens match the raw tokens before the normalized ones.
        parts["normalizer"] = {"type": "Sequence", "normalizers": []}
    if pattern := split_pattern(cuts):
        split = {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated"}
        spell = {"type": "ByteLevel", "add_prefix_space": False, "use_regex": False}
        parts["pre_tokenizer"] = {"type": "Sequence", "pretokenizers": [split, spell]}
    if cuts in _UNCUT_METASPACES:  # fastokens has no such step. It marks a start only once.
        once = {"type": "Replace", "pattern": {"Regex": r"\A▁▁"}, "content": "▁"}
        parts["normalizer"] = {"type": "Sequence", "normalizers": [_MARK_START, _MARK_SPACES, once]}
        parts["pre_tokenizer"] = None
    return parts


def split_pattern(cuts: list[dict[str, Any]]) -> str | None:
    """Return the one known pattern by which these steps cut a text before spelling its bytes."""
    match cuts:
        case [
            {"type": "Digits", "individual_digits": True},
            {"type": "ByteLevel", "use_regex": True, "add_prefix_space": False},
        ]:
            return DIGITS_THEN_GPT2
        case [
            {"pattern": {"Regex": pattern}, "behavior": behavior, "invert": invert},
            {"type": "ByteLevel", "use_regex": False, "add_prefix_space": False},
        ] if pattern in KNOWN and (behavior, invert) in (("Isolated", False), ("Removed", True)):
            return pattern
    return None


def _suits_fastokens(lexicon: Lexicon, normalizers: list[Any], cuts: list[Any]) -> bool:
    reference = lexicon.backend.engine
    if reference.model.continuing_subword_prefix or reference.model.end_of_word_suffix:
        return False
    # A special token's spelling hides the added tokens in it, and is sought in the raw text only.
    listed = reference.get_added_tokens_decoder().values()
    if normalizers and lexicon.added_tokens and any(t.special and t.normalized for t in listed):
        return False
    sought = [lexicon.normalize(t.content) for t in lexicon.added_tokens.values() if t.normalized]
    if len(set(sought)) < len(sought):  # either of two such tokens might win
        return False
    if reference.model.byte_fallback:  # as Gemma, Llama 2 and Mistral 7B have
        if not _has_plain_byte_pieces(lexicon):
            return False
        if cuts in _UNCUT_METASPACES:
            return not normalizers and not lexicon.added_tokens
        marks_spaces = normalizers in ([_MARK_SPACES], [_MARK_START, _MARK_SPACES])
        return marks_spaces and cuts in ([], [_CUT_AT_SPACES])
    if normalizers not in ([], [{"type": "NFC"}]):
        return False
    match cuts:
        case [{"type": "ByteLevel", "use_regex": True}]:
            return True
    return split_pattern(cuts) is not None


def _has_plain_byte_pieces(lexicon: Lexicon) -> bool:
    """Whether each byte has a piece, and none is merged: fastokens cuts a text between them."""
    with_byte = pc.match_substring_regex(lexicon.backend.spellings, "<0x[0-9A-F]{2}>")
    pieces = lexicon.backend.spellings.filter(with_byte).to_pylist()
    return set(pieces) == {f"<0x{byte:02X}>" for byte in range(256)}


def _suits_splintr(lexicon: Lexicon, normalizers: list[Any], cuts: list[Any]) -> bool:
    model = lexicon.backend.engine.model
    # It seeks every added token in the raw text, in one pass.
    if any(token.normalized for token in lexicon.added_tokens.values()) or lexicon.free_ids:
        return False
    if isinstance(model, models.WordPiece):  # it runs BERT's steps, whatever the file says
        types = [step["type"] for step in normalizers + cuts]
        is_bert = types == ["BertNormalizer", "BertPreTokenizer"]
        return is_bert and model.continuing_subword_prefix == "##"
    # It finds the unknown piece and byte pieces by their spelling.
    unknown = lexicon.special_tokens.get(lexicon.special_ids.get("unk", -1))
    return (
        isinstance(model, models.Unigram)
        and unknown == UNKNOWN_PIECE
        and lexicon.id_of("<0x00>") is None
        and all(map(_is_sentencepiece_step, normalizers))
        and cuts in ([_METASPACE], [{"type": "WhitespaceSplit"}, _METASPACE])
    )


def _is_sentencepiece_step(normalizer: dict[str, Any]) -> bool:
    joins_spaces = normalizer.get("pattern") == {"Regex": " {2,}"}
    if joins_spaces:
        return normalizer["content"] in (" ", "▁")
    return normalizer["type"] in ("Precompiled", "Strip")
