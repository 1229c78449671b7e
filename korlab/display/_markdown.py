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


def summary(report: Report) -> str:
    """Return the answer and the signature under a heading that gives the verdict."""
    status = f": {report.verdict.status}" if report.verdict else ""
    lines = (answer(report) + signature(report)).text.splitlines()
    blocks = [f"- {literal(line[2:])}" if line[:2] == "- " else literal(line) for line in lines]
    return "\n\n".join([f"## korlab {report.study}{status}", *blocks]) + "\n"
