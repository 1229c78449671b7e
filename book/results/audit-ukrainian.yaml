study: audit
corpus: uk-commands
tokenizer: google-bert/bert-base-multilingual-cased
alternatives:
  - FacebookAI/xlm-roberta-base
  - llama4
  - tekken
  - qwen
  - answerdotai/ModernBERT-base
  - google-bert/bert-base-uncased
  - openai-community/gpt2
include_examples: false
