study: structure
tokenizers: [korlab-128k-v2, llama4, qwen]
corpus: klue:../shared/data/klue
include_examples: false
