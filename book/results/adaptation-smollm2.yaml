# slow. This recipe gives its record only at commit cb1322f.
study: adaptation
model: HuggingFaceTB/SmolLM2-135M-Instruct
corpus: ../shared/data/training/wikipedia-ko.parquet
limit_per_domain: 6000
holdout_percent: 1
new_tokens: 2000
replay: ../shared/data/training/wikipedia-en.parquet
replay_percent: 30
evaluate:
  ntrex-ko: ../shared/data/ntrex/newstest2019-ref.kor.txt
  ntrex-en: ../shared/data/ntrex/newstest2019-src.eng.txt
fit_tokens: 150000
steps: 40
learning_rate: 0.004
sequence_length: 256
batch_size: 2
context_length: 256
scored_kib: 12
replies: 32
reply_bytes: 160
include_examples: false
