"""Seeded texts of the kinds on which engines have gone wrong."""

import random

WORDS = ["flu", "FLU", "ｆｌｕ", "flu 9", "café", "cafe\u0301", "tide", "<|tide|>", "[SEP]", "</s>"]
MARKS = ["\u0301", "\u0323", "\u0345", "\u07fd", "\u0898", "\u1ac1", "\u093e", "\U00011930"]
SPACES = [" ", "\n", "\r\n", "\t", "\u00a0", "\u180e", "\u2028", "\x1c"]
OTHERS = ["7", "42", "٣", "½", "a", "'S", "ª", "한", "\u1112\u1161", "ㅋ", "漢", "я", ".", "=", "▁"]


def awkward_texts(count):
    """Return mixtures with runs, and then pairs that differ only after 4,096 bytes and a run."""
    lots = random.Random(count)

    def mixture():
        parts = lots.choices([*WORDS, *MARKS, *SPACES, *OTHERS * 3], k=lots.randrange(8))
        return "".join(
            part * lots.choices([1, 2, 5, 58, 130], [30, 3, 2, 1, 1])[0] for part in parts
        )

    texts = [mixture() for _ in range(count)]
    for run in ("8" * 57, "8" * 70, "8" * 200, " " * 90, "\n " * 50, "Q" * 90):
        beginning = "One more line of plain text. " * 145 + run
        texts += [f"{beginning} end", f"{beginning}{run[0]} end", f"{beginning}{run[:2]}q"]
    return texts
