# slow
study: compression
candidate: korlab-128k-v2
baselines:
  - llama3
  - llama4
  - qwen
  - tekken
  - xlm-roberta=FacebookAI/xlm-roberta-base
  - multilingual-MiniLM=sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2
  - mbert=google-bert/bert-base-multilingual-cased
  - ModernBERT=answerdotai/ModernBERT-base
  - bert-uncased=google-bert/bert-base-uncased
  - bert-cased=google-bert/bert-base-cased
  - mpnet=sentence-transformers/all-mpnet-base-v2
  - roberta=FacebookAI/roberta-base
  - whisper=openai/whisper-tiny
  - gpt2=openai-community/gpt2
  - SmolLM2=HuggingFaceTB/SmolLM2-135M-Instruct
  - pythia=EleutherAI/pythia-70m
  - t5=google-t5/t5-small
corpus:
  Korean: ../shared/data/ntrex/newstest2019-ref.kor.txt
  Russian: ../shared/data/ntrex/newstest2019-ref.rus.txt
  English: ../shared/data/ntrex/newstest2019-src.eng.txt
  code: .venv/lib/*/site-packages/nbconvert/**/*.py
weights: {Korean: 1, Russian: 1, English: 1, code: 1}
include_examples: false
