study: serialization
model: google-bert/bert-base-multilingual-cased
request: ../shared/data/xquad/xquad.ru.json
early_state_tokens: 256
prove: false
include_examples: false
