# The settings with which SmolLM2-135M-Instruct passes, given 300 Korean tokens: 96,000 tokens of
# training, and about 50 CPU minutes. Add -p model, -p corpus, -p replay and -p evaluate, and
# -p new_tokens or -p tokenizer.
study: adaptation
init: mean
whole_model: true
replay_replies: 320
learning_rate: 0.0002
steps: 200
batch_size: 3
sequence_length: 160
context_length: 256
scored_kib: 26
replies: 100
reply_bytes: 160
