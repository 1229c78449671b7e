"""A report's answer as Markdown, for the page of a CI job."""

import re

from korlab.display._answer import answer, signature
from korlab.report import Report


def literal(text: str) -> str:
    """Return Markdown that renders as `text`.

    >>> print(literal("a_b <i> 5.2%"))
    a\\_b \\<i\\> 5.2%
    """
    return re.sub(r"[\\`*_\[\]{}<>#|~$&!@]|:(?=\S)|^[-+=]|(?<=www)\.", r"\\\g<0>", text)


def _block(line: str) -> str:
    """Return the Markdown of one line of an answer: a list's item, its command, or a paragraph."""
    if line.startswith("    korlab "):
        return f"```\n{line.strip()}\n```"
    return f"- {literal(line[2:])}" if line.startswith("- ") else literal(line)


def summary(report: Report) -> str:
    """Return the answer and the signature under a heading that gives the verdict."""
    status = f": {report.verdict.status}" if report.verdict else ""
    lines = (answer(report) + signature(report)).text.splitlines()
    return "\n\n".join([f"## korlab {report.study}{status}", *map(_block, lines)]) + "\n"
