# For one or more GPUs. It has not been run. Add -p model, -p corpus, -p replay and -p evaluate.
study: adaptation
new_tokens: 8000
min_documents: 10
holdout_percent: 1
fit_tokens: 1000000
steps: 4000
whole_model: true
replay_replies: 4000
learning_rate: 0.0001
batch_size: 8
sequence_length: 1024
context_length: 1024
scored_kib: 1024
