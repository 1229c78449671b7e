"""The corpora that korlab knows by name: small ones from published packages, and KLUE."""

import json
import platform
import random
import sysconfig
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any

from korlab.corpora._corpus import Corpus, Domain
from korlab.corpora._datasets import load_split
from korlab.corpora._fields import values_at
from korlab.corpora._formats import RecordFile, sentence_lines
from korlab.corpora._sources import Record, read_lines
from korlab.errors import InputError, require
from korlab.files import file_sha256

_PACKS = {"ko": "ko_KR", "ru": "ru_RU"}
_COMMANDS = 1000
# A home supplies these slots of the command templates; `other` fills free-text slots.
_SLOTS = {
    "ko": {
        "name": ["거실 조명", "공기청정기", "로봇청소기", "보일러", "현관문", "TV", "lamp_hall_2"],
        "area": ["거실", "안방", "부엌", "욕실", "서재", "베란다"],
        "floor": ["1층", "2층", "지하"],
        "other": ["우유", "라면", "빨래", "저녁 준비", "재즈"],
    },
    "uk": {
        "name": [
            "торшер",
            "чайник",
            "пилосос",
            "мій нічник",
            "комп'ютер",
            "Apple TV",
            "lamp_hall_2",
        ],
        "area": ["кухні", "спальні", "вітальні", "їдальні", "ґанку", "гаражі"],
        "floor": ["першому поверсі", "другому поверсі", "горищі"],
        "other": ["молоко", "чай", "прання", "вечеря на столі", "джаз"],
    },
    "ru": {
        "name": ["торшер", "чайник", "пылесос", "мой ночник", "бойлер", "Apple TV", "lamp_hall_2"],
        "area": ["кухне", "спальне", "гостиной", "прихожей", "детской", "гараже"],
        "floor": ["первом этаже", "втором этаже", "чердаке"],
        "other": ["молоко", "чай", "стирка", "ужин на столе", "джаз"],
    },
}


def builtin_domain(name: str) -> Domain:
    package, read = BUILTIN[name]
    version = platform.python_version() if package == "Python" else metadata.version(package)
    return Domain.of(name, read(), name, f"{package} {version}")


def is_builtin(spec: Any) -> bool:
    """Whether a spec or a loaded corpus holds no text but that of the built-in corpora.

    >>> is_builtin(["ko-bills", {"law": "ko-constitution"}, ""]), is_builtin(["ko-bills", "a.txt"])
    (True, False)
    """
    if isinstance(spec, Domain):
        return spec.source in BUILTIN and spec.revision is not None  # a file has no revision
    if isinstance(spec, Mapping):
        spec = list(spec.values())
    if isinstance(spec, list):
        return all(map(is_builtin, spec))
    return isinstance(spec, str) and spec in ("", *BUILTIN)


def _konlpy(folder: str) -> list[str]:
    root = require("konlpy", purpose="This built-in corpus") / "data/corpus" / folder
    lines = (line for path in sorted(root.glob("*.txt")) for line in read_lines(path, "utf-8-sig"))
    return list(filter(None, map(str.strip, lines)))


def _python_code() -> list[str]:
    paths = sorted(require("konlpy", purpose="This built-in corpus").rglob("*.py"))
    return [path.read_text(encoding="utf-8") for path in paths]


def _python_stdlib() -> list[str]:
    paths = sorted(Path(sysconfig.get_path("stdlib")).glob("[a-z]*.py"))
    return [path.read_text(encoding="utf-8") for path in paths if path.stem != "sitecustomize"]


def interface_pairs(language: str) -> list[tuple[str, str]]:
    """Return JupyterLab's translated messages as (English, translation), sorted."""
    locale = _PACKS[language]
    root = require(f"jupyterlab_language_pack_{locale}", purpose="This built-in corpus")
    pairs = {}
    for path in sorted(root.glob(f"locale/{locale}/LC_MESSAGES/*.json")):
        for key, forms in json.loads(path.read_bytes()).items():
            english = key.rpartition("\x04")[2].strip()  # gettext puts a context before U+0004
            translation = forms[0].strip() if isinstance(forms, list) and forms else ""
            if english and translation and not translation.isascii():
                pairs[english] = translation
    return sorted(pairs.items())


def _interface(language: str, side: int) -> list[str]:
    return [pair[side] for pair in interface_pairs(language)]


def _commands(language: str) -> list[str]:
    commands: dict[str, None] = {}
    drawn = drawn_commands(language)
    while len(commands) < _COMMANDS:
        commands[next(drawn)[0]] = None
    return list(commands)


def drawn_commands(language: str) -> Iterator[tuple[str, str, str]]:
    """Fill Home Assistant's sentence templates at random, with a fixed seed and without end.

    Yields each command with its intent and its template.
    """
    import hassil
    from home_assistant_intents import get_intents

    data: Any = get_intents(language)
    intents, slots, generator = hassil.Intents.from_dict(data), _SLOTS[language], random.Random(0)

    def pick(items: Sequence[Any]) -> Any:
        return items[int(generator.random() * len(items))]  # random() alone is stable forever

    def fill(node: Any, group: Any) -> str:
        if isinstance(node, hassil.TextChunk):
            return node.original_text
        if isinstance(node, hassil.RuleReference):
            rules = {**intents.expansion_rules, **group.expansion_rules}
            return fill(rules[node.rule_name].expression, group)
        if isinstance(node, hassil.ListReference):
            slot = {**intents.slot_lists, **group.slot_lists}.get(node.list_name)
            if isinstance(slot, hassil.RangeSlotList):
                return str(pick(range(slot.start, slot.stop + 1, slot.step)))
            if isinstance(slot, hassil.TextSlotList):
                return fill(pick(slot.values).text_in, group)
            return pick(slots.get(node.list_name, slots["other"]))
        if isinstance(node, hassil.Alternative):
            return fill(pick(node.items), group)
        gap = " " if isinstance(node, hassil.expression.Permutation) else ""
        return gap.join(fill(item, group) for item in node.items)

    groups = [(name, group) for name, own in sorted(intents.intents.items()) for group in own.data]
    while True:
        intent, group = pick(groups)
        template = pick(group.sentences)
        yield " ".join(fill(template.expression, group).split()), intent, template.text


BUILTIN: dict[str, tuple[str, Callable[[], list[str]]]] = {
    "ko-constitution": ("konlpy", partial(_konlpy, "kolaw")),
    "ko-bills": ("konlpy", partial(_konlpy, "kobill")),
    "python-code": ("konlpy", _python_code),
    "python-stdlib": ("Python", _python_stdlib),
    "ko-interface": ("jupyterlab-language-pack-ko-KR", partial(_interface, "ko", 1)),
    "en-interface": ("jupyterlab-language-pack-ko-KR", partial(_interface, "ko", 0)),
    "ru-interface": ("jupyterlab-language-pack-ru-RU", partial(_interface, "ru", 1)),
    "ko-commands": ("home-assistant-intents", partial(_commands, "ko")),
    "ru-commands": ("home-assistant-intents", partial(_commands, "ru")),
    "uk-commands": ("home-assistant-intents", partial(_commands, "uk")),
}


# The validation split of KLUE, from the hub or from its makers' files

_KLUE_REVISION = "349481ec73fff722f88e0453ca05c77a447d967c"
_KLUE_FIELDS = {
    "ynat": ("title",),
    "sts": ("sentence1", "sentence2"),
    "nli": ("premise", "hypothesis"),
    "ner": ("tokens",),  # its `sentence` holds inline tags
    "re": ("sentence",),
    "dp": ("sentence",),
    "mrc": ("context", "question"),
    "wos": ("dialogue.text",),
}


def klue_from_hub() -> Iterator[Domain]:
    """Yield all eight domains at the pinned revision."""
    for task in _KLUE_FIELDS:
        rows = load_split("klue/klue", task, _KLUE_REVISION, "validation")
        yield Domain.of(task, _klue_texts(task, rows, "klue"), "klue", _KLUE_REVISION)


def klue_from_folder(folder: str) -> Corpus:
    """Return the domains whose `*_dev` files lie anywhere under `folder`."""
    domains, unavailable = [], {}
    for task in _KLUE_FIELDS:
        if path := find_dev_file(folder, task):
            texts = _klue_texts(task, dev_rows(task, path), str(path))
            domain = Domain.of(task, texts, f"klue:{folder}")
            domains.append(replace(domain, sha256=file_sha256(path)))
        else:
            unavailable[task] = f"no {_dev_pattern(task)} in the KLUE folder"
    if not domains:
        raise InputError(f"{folder} holds no KLUE file, such as klue-sts-v1.1_dev.json.")
    return Corpus(domains, unavailable=unavailable).checked()


def _klue_texts(task: str, rows: Iterable[Record], source: str) -> Iterator[str]:
    for number, row in enumerate(rows, 1):
        for path in _KLUE_FIELDS[task]:
            if not (values := list(values_at(row, path))):
                raise InputError(f"{source}, record {number}, lacks KLUE's field {path!r}.")
            yield from map("".join, values) if task == "ner" else values


def find_dev_file(folder: str, task: str) -> Path | None:
    """Return a task's validation file, if it is there."""
    root = Path(folder).expanduser()
    if not folder or not root.is_dir():
        raise InputError(f"No such folder: {folder!r}. Write klue:FOLDER, with KLUE's own files.")
    paths = sorted(root.rglob(_dev_pattern(task)))
    if len(paths) > 1:
        raise InputError(f"{folder} holds two files for {task}: {paths[0]} and {paths[1]}.")
    return paths[0] if paths else None


def _dev_pattern(task: str) -> str:
    stem = task if task in ("ynat", "wos") else f"klue-{task}"
    return f"{stem}-v*_dev.{'tsv' if task in ('ner', 'dp') else 'json'}"


def dev_rows(task: str, path: Path) -> Iterator[Record]:
    """Yield the rows of one of the makers' files, shaped as the hub has them."""
    if task in ("ner", "dp"):
        yield from _tsv_rows(task, path)
        return
    for _, row in RecordFile(path, str(path), wanted=_KLUE_FIELDS[task]).records():
        if task != "mrc":
            yield row
            continue
        for paragraph in row.get("paragraphs", [{}]):  # the hub repeats a context per question
            yield from ({**paragraph, **question} for question in paragraph.get("qas", [{}]))


def _tsv_rows(task: str, path: Path) -> Iterator[Record]:
    """Read blocks of `## id<tab>sentence` and then a line per character or word."""
    for sentence in sentence_lines(read_lines(path, "utf-8-sig")):
        rows = [line.split("\t") for _, line in sentence]
        titles = [row for row in rows if row[0].startswith("## klue-")]
        body = [row for row in rows if not row[0].startswith("## ")]
        if not body:
            continue
        if len(titles) != 1 or min(map(len, titles + body)) < 2:
            raise InputError(f"{path} is not in KLUE's layout: a sentence's block is broken.")
        if task == "dp":
            yield {"sentence": titles[0][1]}
        else:
            yield {"tokens": [row[0] for row in body], "tags": [row[1] for row in body]}
