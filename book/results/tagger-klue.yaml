# slow
study: book/tagger-klue.py
rows: klue:../shared/data/klue
include_examples: false
