study: compression
candidate: korlab-128k-v2
baselines: [llama4, qwen, llama3, tekken, FacebookAI/xlm-roberta-base]
corpus: {ntrex-ko: ../shared/data/ntrex/newstest2019-ref.kor.txt}
include_examples: false
