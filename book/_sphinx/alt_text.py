"""Give each plot the caption or paragraph below it as alt text, in place of its path."""

import html
import re

from docutils import nodes


def describe_plots(app, doctree):
    for image in doctree.findall(nodes.image):
        after = image.next_node(lambda n: isinstance(n, nodes.raw | nodes.paragraph), ascend=True)
        if after and "jupyter_execute" in image["uri"]:
            text = after.astext()
            if caption := re.search(r'class="korlab-caption">(.*?)</p>', text):
                text = html.unescape(re.sub(r"<[^>]+>", "", caption[1]))
            image["alt"] = " ".join(text.split())


def setup(app):
    app.connect("doctree-read", describe_plots, priority=100)
    return {"parallel_read_safe": True}
