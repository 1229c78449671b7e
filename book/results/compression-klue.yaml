study: compression
candidate: korlab-128k-v2
baselines: [llama4, qwen, llama3, tekken, FacebookAI/xlm-roberta-base]
corpus: klue:../shared/data/klue
include_examples: false
