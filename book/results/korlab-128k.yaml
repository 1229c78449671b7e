# slow. This recipe gives its tokenizer only at commit cb1322f.
study: training
corpus: ../shared/data/training
vocab_size: 128256
reserved_tokens: 253
multiword_percent: 60
alphabets: [hangul, cyrillic]
weights: {wikipedia-en: 0.3, reviews-ko: 2}
min_documents: 10
holdout_percent: 2
baselines: [llama4]
exclude:
  - klue:../shared/data/klue
  - ../shared/data/ntrex/*.txt
  - ../shared/data/ud-pud
  - ../shared/data/xquad#paragraphs.context
  - ../shared/data/xquad#paragraphs.qas.question
  - ../shared/data/assistant
include_examples: false
