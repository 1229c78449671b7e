study: vocabulary
tokenizer: korlab-128k-v2
alternatives: [korlab-128k, llama4, qwen, tekken]
corpus:
  Korean: ../shared/data/ntrex/newstest2019-ref.kor.txt
  Russian: ../shared/data/ntrex/newstest2019-ref.rus.txt
  English: ../shared/data/ntrex/newstest2019-src.eng.txt
include_examples: false
