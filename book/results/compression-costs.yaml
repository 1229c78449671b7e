study: compression
candidate: korlab-128k
baselines: [llama4]
corpus:
  ntrex-en: ../shared/data/ntrex/newstest2019-src.eng.txt
  ntrex-ru: ../shared/data/ntrex/newstest2019-ref.rus.txt
  pud-ru: ../shared/data/ud-pud/ru_pud-ud-test.conllu
  en-interface: en-interface
  python-code: python-code
limit_per_domain: 0
include_morphological: false
include_examples: false
