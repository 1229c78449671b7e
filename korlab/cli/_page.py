"""An executed chapter becomes one HTML file that needs no network."""

import copy
import html
import re
from pathlib import Path
from typing import Any

from nbconvert import HTMLExporter
from nbconvert.filters import markdown2html
from pygments.formatters.html import HtmlFormatter

from korlab import display
from korlab.cli._chapters import CHAPTERS, tags
from korlab.report import Report

_GUIDES = CHAPTERS.parent / "book/guides"  # an installed package holds a copy of the book's
# The book is not beside a run's page. So the page carries its guides, and names its other pages.
_LINKS = {
    r"<blockquote>\s*<p><strong>To run this notebook.*</p>\s*</blockquote>": "",
    r'<a href="\.\./book/glossary[^"]*">(.*?)</a>': r"\1",
    r'href="\.\./book/guides/([\w-]+)\.md[^"]*"': r'href="#guide-\1"',
    r'<a href="\.\./(book/[^"#]*)[^"]*">(.*?)</a>': r"\2 <small>(korlab's \1)</small>",
    r'<a href="(?!https?:|#guide-)[^"]*">(.*?)</a>': r"\1",
}
# nbconvert's `basic` template, with each cell's code folded away.
_TEMPLATE = """{% extends "basic/index.html.j2" %}
{% block input_group %}<details><summary>code</summary>{{ super() }}</details>{% endblock %}
"""
_STYLE = """
:root { color-scheme: light dark }
body { font: 16px/1.55 system-ui, sans-serif; max-width: 54rem; margin: auto; padding: 1rem;
  overflow-wrap: break-word }
.prompt, .anchor-link, .output_stderr { display: none }
summary { cursor: pointer; font-size: .8em; opacity: .7 }
pre { white-space: pre-wrap; overflow-wrap: anywhere; padding: .5em }
.highlight { color: #111 }
header { font-size: .95em; line-height: 1.4; border-bottom: 1px solid #8886 }
h1 { font-size: 1.5em; line-height: 1.25 }
.guide:not(:target) { display: none }
.guide { border-top: 1px solid #8886 }
@media print { details:not([open]) { display: none } }
img { max-width: 100%; height: auto }
table { border-collapse: collapse; font-size: .9em }
th, td { padding: .2em .6em; text-align: left; border-bottom: 1px solid #8886 }
"""


def render(notebook: Any, report: Report) -> str:
    """Return the page of an executed notebook: the answer first, then the evidence."""
    page = copy.copy(notebook)
    page.cells = [cell for cell in page.cells if "answer" not in tags(cell)]
    body, _ = HTMLExporter(template_name="basic", raw_template=_TEMPLATE).from_notebook_node(page)
    for path in sorted(_GUIDES.glob("*.md")):
        if f'href="../book/guides/{path.name}' in body:  # it shows when its link is followed
            guide = markdown2html(path.read_text(encoding="utf-8"))
            body += f'<div class="guide" id="guide-{path.stem}">{guide}</div>'
    for link, replacement in _LINKS.items():
        body = re.sub(link, replacement, body)
    answer = (display.answer(report) + display.signature(report))._repr_html_()
    shared = (Path(display.__file__).parent / "korlab.css").read_text(encoding="utf-8")
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<link rel="icon" href="data:,"><title>{html.escape(display.title(report))}</title>'
        f"<style>{HtmlFormatter().get_style_defs('.highlight')}{_STYLE}{shared}</style></head>"
        f"<body><header>{answer}</header><main>{body}</main></body></html>\n"
    )
