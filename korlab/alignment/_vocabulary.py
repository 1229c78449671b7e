"""Whether a model reads the ids of an encoder's tokenizer."""

from contextlib import suppress
from typing import Any

from korlab.errors import InputError
from korlab.tokenization import Tokenizer, load_tokenizer

_PADDING = 1024  # rows that an embedding matrix may have beyond its tokens, to reach a round size


def check_vocabulary(config: Any, encoder: Tokenizer) -> None:
    """Refuse a model that was made for other tokens: its predictions would be noise.

    Tokens are compared one by one with the tokenizer that lies where the model was loaded from.
    If there is none, only the sizes can be compared.
    """
    size = getattr(config, "vocab_size", encoder.vocab_size)
    if size < encoder.vocab_size:
        raise InputError(f"The model has fewer tokens than {encoder.name}; use its own.")
    name, own = getattr(config, "name_or_path", ""), None
    if name == encoder.source:
        return
    with suppress(InputError):
        own = load_tokenizer(name)
    # A model that was resized for the encoder still has the name that it was loaded by.
    if own and (own.vocab_size == size or own.vocab_size < size != encoder.vocab_size):
        tokens = own.bytes_by_id()
        if any(tokens.get(index, token) != token for index, token in encoder.bytes_by_id().items()):
            raise InputError(
                f"The model's vocabulary is that of {own.name}, not of {encoder.name}. Make the "
                "Aligner with the model's own tokenizer as its encoder."
            )
    elif size > encoder.vocab_size + _PADDING:
        raise InputError(
            f"The model's vocabulary has {size:,} tokens, and {encoder.name} has "
            f"{encoder.vocab_size:,}. Make the Aligner with the model's own tokenizer as its "
            "encoder. If it is that, save it into the model's folder and load the model from there."
        )
