# slow. This recipe gives its record only at commit cb1322f.
study: pretraining
candidate: new:8000:25
baselines: ["new:2000", "new:8000", "new:32000"]
corpus: [../shared/data/training/wikipedia-ko.parquet]
limit_per_domain: 6000
holdout_kib: 192
evaluate:
  ntrex-ko: ../shared/data/ntrex/newstest2019-ref.kor.txt
flops: 9.0e+12
seeds: 3
layers: 3
width: 96
heads: 3
learning_rates: [0.002, 0.004, 0.008]
include_examples: false
