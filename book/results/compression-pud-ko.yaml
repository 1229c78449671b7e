study: compression
candidate: korlab-128k-v2
baselines: [llama4, qwen, llama3, tekken, FacebookAI/xlm-roberta-base]
corpus: {pud-ko: ../shared/data/ud-pud/ko_pud-ud-test.conllu}
include_examples: false
