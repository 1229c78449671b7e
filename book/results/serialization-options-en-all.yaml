study: serialization
model: google-bert/bert-base-multilingual-cased
request: ../shared/data/xquad/xquad.en.json
early_state_tokens: 256
squad_options: 4
retrieval_query: all
prove: false
include_examples: false
