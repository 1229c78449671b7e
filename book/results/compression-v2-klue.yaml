study: compression
candidate: korlab-128k-v2
baselines: [llama4, korlab-128k]
corpus: klue:../shared/data/klue
limit_per_domain: 0
include_morphological: false
include_examples: false
