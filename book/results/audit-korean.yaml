study: audit
tokenizer: google-bert/bert-base-multilingual-cased
alternatives:
  - FacebookAI/xlm-roberta-base
  - llama4
  - qwen
  - answerdotai/ModernBERT-base
  - google-bert/bert-base-uncased
  - openai-community/gpt2
corpus: [ko-commands, ko-interface]
include_examples: false
