"""The pipelines for which a fast engine is known to be right, by its source and by fuzzing.

An engine loads many more, and then ignores a step or approximates it. What is not listed here
stays with `tokenizers`.
"""

import json
from typing import Any

import pyarrow.compute as pc

from korlab.tokenization._convert import splitting_by
from korlab.tokenization._lexicon import Lexicon
from korlab.tokenization._patterns import KNOWN
from korlab.tokenization._splits import own_pattern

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
    if lexicon.kind == "BPE":
        return "fastokens" if _suits_fastokens(lexicon, normalizers, cuts) else None
    return "splintr" if _suits_splintr(lexicon, normalizers, cuts) else None


def rewritten_steps(lexicon: Lexicon) -> dict[str, Any]:
    """Return the parts of a definition that an engine gets in another form that does the same."""
    reference = lexicon.backend.engine
    # `tokenizers` renumbers added tokens whose ids leave a gap, so the file's ids will not do.
    added = [token.__getstate__() | {"id": i} for i, token in lexicon.added_tokens.items()]
    parts: dict[str, Any] = {"added_tokens": added}
    if added and reference.normalizer is None:
        # Only with a normalizer does fastokens match the raw tokens before the normalized ones.
        parts["normalizer"] = {"type": "Sequence", "normalizers": []}
    if pattern := split_pattern(lexicon):
        parts["pre_tokenizer"] = splitting_by(pattern)
    if steps(reference.pre_tokenizer) in _UNCUT_METASPACES:
        # fastokens has no such step. It marks a start only once.
        once = {"type": "Replace", "pattern": {"Regex": r"\A▁▁"}, "content": "▁"}
        parts["normalizer"] = {"type": "Sequence", "normalizers": [_MARK_START, _MARK_SPACES, once]}
        parts["pre_tokenizer"] = None
    return parts


def split_pattern(lexicon: Lexicon) -> str | None:
    """Return the one known pattern by which a text is cut before its bytes are spelled."""
    pattern = own_pattern(steps(lexicon.backend.engine.pre_tokenizer))
    return pattern if pattern in KNOWN else None


def _suits_fastokens(lexicon: Lexicon, normalizers: list[Any], cuts: list[Any]) -> bool:
    reference = lexicon.backend.engine
    if lexicon.prefix or reference.model.end_of_word_suffix:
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
    return split_pattern(lexicon) is not None


def _has_plain_byte_pieces(lexicon: Lexicon) -> bool:
    """Whether each byte has a piece, and none is merged: fastokens cuts a text between them."""
    spellings = lexicon.backend.spellings
    pieces = spellings.filter(pc.match_substring_regex(spellings, "<0x[0-9A-F]{2}>")).to_pylist()
    return set(pieces) == {f"<0x{byte:02X}>" for byte in range(256)}


def _suits_splintr(lexicon: Lexicon, normalizers: list[Any], cuts: list[Any]) -> bool:
    # It seeks every added token in the raw text, in one pass.
    if any(token.normalized for token in lexicon.added_tokens.values()) or lexicon.free_ids:
        return False
    if lexicon.kind == "WordPiece":  # it runs BERT's steps, whatever the file says
        types = [step["type"] for step in normalizers + cuts]
        is_bert = types == ["BertNormalizer", "BertPreTokenizer"]
        return is_bert and lexicon.prefix == "##"
    # It finds the unknown piece and byte pieces by their spelling.
    unknown = lexicon.special_tokens.get(lexicon.unknown_id)
    return (
        lexicon.kind == "Unigram"
        and unknown == UNKNOWN_PIECE
        and lexicon.id_of("<0x00>") is None
        and all(map(_is_sentencepiece_step, normalizers))
        and cuts in ([_METASPACE], [{"type": "WhitespaceSplit"}, _METASPACE])
    )


def _is_sentencepiece_step(normalizer: dict[str, Any]) -> bool:
    if normalizer.get("pattern") == {"Regex": " {2,}"}:  # it joins spaces
        return normalizer["content"] in (" ", "▁")
    return normalizer["type"] in ("Precompiled", "Strip")
