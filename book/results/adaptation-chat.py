"""Make the corpus that the recipes adaptation-chat-* read: a paragraph from each Korean article.

Each reply needs a scored text of its own, and 100 whole articles would take too long to score.
With one paragraph an article, no held-out paragraph has a sibling among the training texts.
"""

import json
from pathlib import Path

import pandas as pd

from book import data

source = data.locate("training/wikipedia-ko.parquet")
if not source.exists():
    raise SystemExit(f"adaptation-chat needs the text in {source}. It has no download.")
lines = []
for article in pd.read_parquet(source)["text"]:
    paragraphs = [line for line in article.splitlines() if 60 <= len(line) <= 160]
    if paragraphs:
        lines.append(json.dumps({"text": paragraphs[len(paragraphs) // 2]}, ensure_ascii=False))
corpus = Path("korlab-out/paragraphs/wikipedia-ko.jsonl")
corpus.parent.mkdir(parents=True, exist_ok=True)
corpus.write_bytes("\n".join(lines).encode())
