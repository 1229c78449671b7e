# For one GPU with 80 GB. It has not been run. Add -p corpus, with 20 GB of text or more, and -p evaluate.
# With korlab-128k-v2 the model has 358M parameters. Llama 4's tokenizer needs the extra llama.
study: pretraining
candidate: korlab-128k-v2
baselines: [tekken, llama4]
flops: 1.0e+19
seeds: 2
layers: 18
width: 1024
heads: 16
context_bytes: 8192
batch_bytes: 1048576
tokens_at_once: 8192
learning_rates: [0.0003, 0.0006, 0.0012]
warmup_steps: 500
holdout_percent: 0.1
