# slow. This recipe gives its tokenizer only at commit cb1322f.
study: training
corpus:
  wikipedia-ko: ../shared/data/training/wikipedia-ko.parquet
  reviews-ko: ../shared/data/training/reviews-ko.parquet
  wikipedia-en: ../shared/data/training/wikipedia-en.parquet
  literature-ru: ../shared/data/training-ru/literature-ru.parquet
  news-ru: ../shared/data/training-ru/news-ru.parquet
  code:
    - files:.venv/lib/*/site-packages/networkx/**/*.py
    - files:.venv/lib/*/site-packages/sqlalchemy/**/*.py
    - files:.venv/lib/*/site-packages/sphinx/**/*.py
    - files:.venv/lib/*/site-packages/IPython/**/*.py
    - files:.venv/lib/*/site-packages/distributed/**/*.py
    - files:.venv/lib/*/site-packages/tornado/**/*.py
  json:
    - files:.venv/lib/*/site-packages/jsonschema/**/*.json
    - files:.venv/lib/*/site-packages/nbformat/**/*.json
    - files:.venv/lib/*/site-packages/debugpy/**/*.json
  markdown:
    - files:.venv/lib/*/site-packages/playwright/**/*.md
    - files:.venv/lib/*/site-packages/a11y_pygments/**/*.md
weights: {wikipedia-en: 0.4, news-ru: 4, json: 2, markdown: 2}
vocab_size: 128256
split: superbpe
multiword_percent: 50
alphabets: [hangul, cyrillic, emoji]
min_documents: 10
blocklist:
  - 'formula_'
  - 'onlyinclude|includeonly|noinclude|nowiki'
  - '\p{Hangul} ?\([ ,;]*\)|\([ ,;]*\) ?\p{Hangul}|\([ ,;]+\)'
  - '&(nbsp|amp|quot|lt|gt)'
special_tokens: ["<|im_start|>", "<|im_end|>", "<|tool_call|>", "<|tool_call_end|>"]
reserved_tokens: 249
chat_template: |-
  {{- bos_token }}
  {%- if tools %}
    {{- '<|im_start|>tools\n' + tools | map('tojson') | join('\n') + '<|im_end|>' }}
  {%- endif %}
  {%- for message in messages %}
    {{- '<|im_start|>' + message.role + '\n' + (message.content or '') }}
    {%- for call in message.tool_calls or [] %}
      {{- '<|tool_call|>' + (call.function or call) | tojson + '<|tool_call_end|>' }}
    {%- endfor %}
    {{- '<|im_end|>' }}
  {%- endfor %}
  {%- if add_generation_prompt %}
    {{- '<|im_start|>assistant\n' }}
  {%- endif %}
holdout_percent: 2
baselines: [llama4, korlab-128k]
exclude:
  - klue:../shared/data/klue
  - ../shared/data/ntrex/*.txt
  - ../shared/data/ud-pud
  - ../shared/data/xquad#paragraphs.context
  - ../shared/data/xquad#paragraphs.qas.question
  - ../shared/data/assistant
include_examples: false
