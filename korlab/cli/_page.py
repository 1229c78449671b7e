"""An executed chapter becomes one HTML file that needs no network."""

import copy
import html
import re
from pathlib import Path
from typing import Any

from nbconvert import HTMLExporter
from pygments.formatters.html import HtmlFormatter

from korlab import display
from korlab.cli._chapters import tags
from korlab.report import Report

_LINK_INTO_THE_BOOK = re.compile(r"\[([^\]]+)\]\((?!https?:)[^)]*\)")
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
pre { overflow-x: auto; padding: .5em }
.highlight { color: #111 }
header { font-size: .95em; line-height: 1.4; border-bottom: 1px solid #8886 }
h1 { font-size: 1.5em; line-height: 1.25 }
@media print { details:not([open]) { display: none } }
img { max-width: 100%; height: auto }
table { border-collapse: collapse; font-size: .9em }
th, td { padding: .2em .6em; text-align: left; border-bottom: 1px solid #8886 }
"""


def render(notebook: Any, report: Report) -> str:
    """Return the page of an executed notebook: the answer first, then the evidence."""
    page = copy.deepcopy(notebook)
    page.cells = [cell for cell in page.cells if "answer" not in tags(cell)]
    for cell in page.cells:
        if cell.cell_type == "markdown":
            cell.source = _LINK_INTO_THE_BOOK.sub(r"\1", cell.source)
    exporter = HTMLExporter(template_name="basic", raw_template=_TEMPLATE)
    body, _ = exporter.from_notebook_node(page)
    answer = (display.answer(report) + display.signature(report))._repr_html_()
    styles = [
        HtmlFormatter().get_style_defs(".highlight"),
        _STYLE,
        (Path(display.__file__).parent / "korlab.css").read_text(encoding="utf-8"),
    ]
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<link rel="icon" href="data:,"><title>{html.escape(display.title(report))}</title>'
        f"<style>{''.join(styles)}</style></head>"
        f"<body><header>{answer}</header><main>{body}</main></body></html>\n"
    )
