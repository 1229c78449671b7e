# slow. This recipe gives its record only at commit cb1322f.
study: training
base: qwen
new_tokens: 32000
corpus: ../shared/data/training
weights: {wikipedia-en: 0}
min_documents: 10
holdout_percent: 2
baselines: []
exclude:
  - klue:../shared/data/klue
  - ../shared/data/ntrex/*.txt
  - ../shared/data/ud-pud
  - ../shared/data/xquad#paragraphs.context
  - ../shared/data/xquad#paragraphs.qas.question
  - ../shared/data/assistant
include_examples: false
