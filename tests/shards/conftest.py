import pytest
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

import korlab


@pytest.fixture(scope="package")
def lines(law):
    return [line for line in dict.fromkeys(law) if len(line) > 20][:300]


@pytest.fixture(scope="package")
def twins(lines, tmp_path_factory):
    """Two tokenizers of 900 ids, each trained on half of the lines. Id 0 ends a document."""
    pair = []
    for number in (0, 1):
        engine = Tokenizer(models.BPE())
        engine.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        engine.decoder = decoders.ByteLevel()
        trainer = trainers.BpeTrainer(
            vocab_size=900,
            special_tokens=["<|endoftext|>"],
            initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
            show_progress=False,
        )
        engine.train_from_iterator(lines[number::2], trainer)
        path = tmp_path_factory.mktemp("twins") / f"twin{number}.json"
        engine.save(str(path))
        pair.append(korlab.load_tokenizer(path))
    return pair


@pytest.fixture(scope="package")
def encode(twins):
    """A function from texts to documents, each with its end token."""
    return lambda texts, twin=0: [[*ids, 0] for ids in twins[twin].encode(texts).tolist()]


@pytest.fixture(scope="package")
def documents(encode, lines):
    return encode(lines)


@pytest.fixture(scope="package")
def check(twins):
    """A function that checks some ids against the first twin."""

    def checked(token_ids, **options):
        return korlab.structure.run(token_ids=token_ids, tokenizer=twins[0], eos_id=0, **options)

    return checked
