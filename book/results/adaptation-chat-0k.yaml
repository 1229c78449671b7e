# slow
study: adaptation
model: HuggingFaceTB/SmolLM2-135M-Instruct
corpus: korlab-out/paragraphs/wikipedia-ko.jsonl
limit_per_domain: 6000
holdout_percent: 3
new_tokens: 300
replay: ../shared/data/training/wikipedia-en.parquet
evaluate:
  ntrex-ko: ../shared/data/ntrex/newstest2019-ref.kor.txt
  ntrex-en: ../shared/data/ntrex/newstest2019-src.eng.txt
init: mean
context_length: 256
scored_kib: 26
replies: 100
reply_bytes: 160
include_examples: false
