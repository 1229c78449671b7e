# slow. This recipe gives its record only at commit cb1322f.
study: pretraining
candidate: new:8000:25
baselines: ["new:2000", "new:8000", "new:32000"]
corpus:
  - ../shared/data/training-ru/literature-ru.parquet
  - ../shared/data/training-ru/news-ru.parquet
limit_per_domain: 3500
holdout_kib: 128
evaluate:
  ntrex-ru: ../shared/data/ntrex/newstest2019-ref.rus.txt
flops: 9.0e+12
seeds: 2
layers: 3
width: 96
heads: 3
learning_rates: [0.002, 0.004, 0.008]
include_examples: false
