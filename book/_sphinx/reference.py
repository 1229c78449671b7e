"""Directives that write the reference from the declared parameters and the typed results.

They make real nodes, which the search finds by name and links to, as it cannot a cell's output.
"""

import json
from importlib import import_module

from docutils import nodes
from sphinx.util.docutils import SphinxDirective

import korlab
from korlab.study import ScaledParameters, open_chapter, studies


def inline(text):
    """Return text in which `code` stands between backticks."""
    parts = enumerate(" ".join(text.split()).split("`"))
    return [nodes.literal(part, part) if odd % 2 else nodes.Text(part) for odd, part in parts]


class Fields(SphinxDirective):
    required_arguments = 1

    def listing(self, kind, prefix, entries):
        """Return a list of (name, note, meaning), each registered as `prefix.name`."""
        listed = nodes.definition_list(classes=["korlab-fields"])
        for name, note, meaning in entries:
            anchor = nodes.make_id(f"{kind}-{prefix}-{name}")
            term = nodes.term("", "", nodes.literal(name, name), ids=[anchor])
            if note:  # as code, or its quotes would be curled
                term += [nodes.Text(" = "), nodes.literal(note, note)]
            self.env.get_domain("std").note_object(kind, f"{prefix}.{name}", anchor)
            definition = nodes.definition("", nodes.paragraph("", "", *inline(meaning)))
            listed += nodes.definition_list_item("", term, definition)
        return listed


class Parameters(Fields):
    """A study's own parameters or, for `shared`, those that all studies over a corpus have."""

    def run(self):
        (study,) = self.arguments
        shared = {n: (f.default, f.description) for n, f in ScaledParameters.model_fields.items()}
        if study == "shared":
            del shared["corpus"]  # each study has a default of its own
            return [self.parameters(study, shared)]
        every = open_chapter(study).declared()
        own = {n: entry for n, entry in every.items() if entry != shared.get(n)}
        del own["output_dir"]
        also = "`, `".join(name for name in every if name not in own)
        return [self.parameters(study, own), nodes.paragraph("", "", *inline(f"Shared: `{also}`."))]

    def parameters(self, study, declarations):
        entries = [
            (name, json.dumps(default, ensure_ascii=False), f"{meaning}.")
            for name, (default, meaning) in declarations.items()
        ]
        return self.listing("parameter", study, entries)


def add_chapter_parameters(app, page, source):
    """Write a section for each study that is only a notebook. As Markdown, it can be linked to."""
    sections = [
        f"## {study.capitalize()}\n\n"
        f"[The chapter](../../notebooks/{study}.ipynb) explains the method.\n\n"
        f"```{{korlab-parameters}} {study}\n```\n"
        for study in studies()[len(korlab.STUDIES) :]
    ]
    source[0] = source[0].replace("```{korlab-chapter-parameters}\n```\n", "\n".join(sections))


class Results(Fields):
    """The fields of a study's results or, for `report`, of the envelope."""

    def run(self):
        (study,) = self.arguments
        model = (
            korlab.Report if study == "report" else import_module(f"korlab.{study}.results").Results
        )
        schema = model.model_json_schema()
        self.parts, self.seen = schema.get("$defs", {}), set()
        return list(self.describe(schema, study, "" if study == "report" else "results"))

    def describe(self, part, study, path):
        fields = {name: f for name, f in part["properties"].items() if "description" in f}
        if not fields:  # an example, whose parent says what it holds
            return
        if self.seen:
            yield nodes.rubric("", "", nodes.literal(path, path))
            yield nodes.paragraph("", "", *inline(part.get("description", "")))
        self.seen.add(part["title"])
        entries = [
            (n, "", f"{f['description']} {f.get('$comment', '')}") for n, f in fields.items()
        ]
        yield self.listing("field", f"{study}.{path}".strip("."), entries)
        for name, field in fields.items():
            inner, steps = self.inner(field, "")
            if inner and inner["title"] not in self.seen:
                yield from self.describe(inner, study, f"{path}.{name}{steps}".strip("."))

    def inner(self, field, steps):
        """Return the part that a field holds, through any lists, mappings and nulls."""
        if "$ref" in field:
            return self.parts[field["$ref"].rpartition("/")[2]], steps
        if "anyOf" in field:
            return self.inner(field["anyOf"][0], steps)
        for key, step in (("items", "[]"), ("additionalProperties", "[name]")):
            if isinstance(field.get(key), dict):
                return self.inner(field[key], steps + step)
        return None, steps


def hide_parameter_cells_from_search(app, doctree):
    for cell in doctree.findall(nodes.container):
        if "tag_parameters" in cell["classes"]:
            cell["classes"].append("no-search")


def setup(app):
    for kind, directive, name in (
        ("parameter", Parameters, "parameters"),
        ("field", Results, "results"),
    ):
        app.add_object_type(kind, kind)
        app.add_directive(f"korlab-{name}", directive)
    app.connect("source-read", add_chapter_parameters)
    app.connect("doctree-read", hide_parameter_cells_from_search)
    return {"parallel_read_safe": True}
