# slow
study: book/scorer-intents.py
include_examples: false
