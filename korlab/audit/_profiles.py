"""All that the audit knows about a language."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal
from unicodedata import normalize


@dataclass(frozen=True)
class Hazard:
    """A known way to damage the language, and two texts that reveal it.

    `merges`: both get the same ids. `becomes`: the normalizer turns `text` into `other`.
    `unknown`: `text` has unknown tokens, though `other` has none.
    """

    test: Literal["merges", "becomes", "unknown"]
    text: str
    other: str
    fails: bool
    problem: str
    remedy: str

    @property
    def merged_letters(self) -> set[str]:
        """The letters in which the two texts differ, if the hazard is that they merge."""
        pairs = zip(self.text, self.other, strict=False) if self.test == "merges" else ()
        return {letter for pair in pairs if pair[0] != pair[1] for letter in pair}


@dataclass(frozen=True)
class Profile:
    """`letters` and `syllables` must stay apart; `look_alikes` maps Latin letters to its own."""

    script: str
    letters: str
    max_tokens_per_letter: float
    hazards: tuple[Hazard, ...]
    samples: tuple[str, ...]
    look_alikes: Mapping[str, str] = field(default_factory=dict)
    syllables: str = ""

    @cached_property
    def alphabet(self) -> frozenset[str]:
        return frozenset(self.letters + self.syllables)

    @property
    def letter(self) -> str:
        """A pattern for one letter of the script, for `regex` in its version 1."""
        return rf"[\p{{{self.script}}}&&\p{{L}}]"


_KEEP_ACCENTS = "Use a cased model, or one that was trained with strip_accents off."
_COMPOSE = "Apply NFC to text before it reaches the tokenizer."

PROFILES = {
    "ru": Profile(
        script="Cyrillic",
        letters="абвгдеёжзийклмнопрстуфхцчшщъыьэюя",
        max_tokens_per_letter=0.75,
        hazards=(
            Hazard("merges", "мой", "мои", True, "й merges with и (мой, мои)", _KEEP_ACCENTS),
            Hazard("merges", "всё", "все", False, "ё merges with е (всё, все)", _KEEP_ACCENTS),
            Hazard(
                "unknown",
                normalize("NFD", "мой ёж"),
                "мой ёж",
                False,
                "й and ё in NFD input become unknown tokens",
                _COMPOSE,
            ),
        ),
        samples=(
            "зажги лампу у дивана",
            "сделай потеплее в детской",
            "Который сейчас час?",
            "выключи всё, кроме моего ночника",
            "turn off the porch light",
            "найди мой iPhone",
            "поставь джаз в Spotify на Яндекс Станции",
            "перезагрузи Wi-Fi-роутер",
            "отключи lamp_hall_2",
            "проверь связь с 192.168.0.7",
            "разбуди меня в 18:30",
            "открой nas.local",
        ),
        look_alikes=dict(zip("aceopxykëABCEHKMOPTXYË", "асеорхукёАВСЕНКМОРТХУЁ", strict=True)),
    ),
    "ko": Profile(
        script="Hangul",
        letters="".join(map(chr, range(0x3131, 0x3164))),
        syllables="".join(map(chr, range(0xAC00, 0xD7A4))),
        max_tokens_per_letter=1.25,  # measured in book/reference/metrics.md
        hazards=(
            Hazard(
                "becomes",
                "A한글",
                normalize("NFD", "a한글"),
                True,
                "lowercasing breaks Hangul syllables into jamo",
                _KEEP_ACCENTS,
            ),
            Hazard(
                "becomes",
                "ㅎㅎ",
                normalize("NFKC", "ㅎㅎ"),
                False,
                "NFKC swaps chat jamo such as ㅎㅎ for conjoining jamo, so they do not decode back",
                "If you show decoded text, map them back, or choose a tokenizer that applies NFC.",
            ),
            Hazard(
                "unknown",
                normalize("NFD", "한국어 글자를 읽는다"),
                "한국어 글자를 읽는다",
                False,
                "Hangul in NFD input becomes unknown tokens",
                _COMPOSE,
            ),
        ),
        samples=(
            "소파 옆 전등 켜 줘",
            "아이 방을 좀 더 따뜻하게 해 줘",
            "지금 몇 시야?",
            "ㅎㅎ 고마워 ㅋㅋㅋ",
            "turn off the porch light",
            "내 iPhone을 찾아 줘",
            "Spotify에서 재즈 틀어 줘",
            "떡볶이랑 똠얌꿍 주문해 줘",
            "lamp_hall_2 꺼 줘",
            "192.168.0.7 연결 확인해",
            "18:30에 깨워 줘",
            "nas.local 열어 줘",
        ),
    ),
}
