"""The program that runs one analyzer: texts by domain come in as JSON, and counts go out."""

import json
import sys
from collections.abc import Callable


def _start(name: str) -> Callable[[str], list[str]]:
    if name == "okt":
        from konlpy.tag import Okt

        okt = Okt()
        return lambda text: [piece for piece in okt.morphs(text) if piece.strip()]
    from mecab_ko import Tagger

    tagger = Tagger("-Owakati")
    return lambda text: tagger.parse(text.replace("\0", " ")).split()


def _serve(name: str) -> list[int] | str:
    try:
        analyze = _start(name)
    except Exception as error:
        cause = next(iter(str(error).strip().splitlines()), type(error).__name__)
        return f"cannot start{' (it needs Java)' if name == 'okt' else ''}: {cause}"
    samples = json.load(sys.stdin)
    try:
        return [sum(len(analyze(text)) for text in texts) for texts in samples]
    except Exception as error:  # the message could quote a private text
        return f"failed on a text with {type(error).__name__}"


if __name__ == "__main__":
    print("\n" + json.dumps(_serve(sys.argv[1])))
