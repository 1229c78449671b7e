"""Awkward texts on which two ways to encode are compared, and losslessness is tried."""

import unicodedata
from collections.abc import Iterable

_SENTENCE = "Мой ёж съел 1234567 яблок; 한국어 떡볶이를 먹었다."

# What people type and paste. A difference on these matters to every user.
EVERYDAY = (
    _SENTENCE,
    unicodedata.normalize("NFD", _SENTENCE),
    "two  spaces \t tab\u00a0no-break\u3000wide",
    "line\nbreaks\r\n\r\n \nend",
    "x =  1\n    return y[0]  # 42",
    "I'M sure they'Ll've camelCaseHTTPServer café",
    "😀👨\u200d👩\u200d👧 🇰🇷 漢字かな ㅎㅎ 불 ㄲㅓ 뷁 ＡＢ ½² № …",
    "a/b//c\n/ ...!!! ?-- $1,000.50 «да» — ##piece",
)

# What breaks libraries, and turns up in crawled text.
EXOTIC = (
    "",
    " ",
    "  leading and trailing  ",
    "\u2028\x85 ǅ İ ſ 's end\n",
    "\x00\x01 control\x1c\x1f\x7f \u200b\u200d\ufeff\ufffd",
    "\u0301\u0308 lone marks \u0301\u0344 \u0600 ۝ e\u0301",
    "𠜎 ٣٤ हिन्दी ไทย ▁marked",
    "x" * 300 + "ㅋ" * 300 + " " * 70 + "9" * 20,
)


def differing(texts: Iterable[str], one: Iterable[list], other: Iterable[list]) -> list[str]:
    """Return the texts for which two ways to encode gave other ids, the shortest first."""
    rows = zip(texts, one, other, strict=True)
    return sorted((text for text, left, right in rows if left != right), key=len)
