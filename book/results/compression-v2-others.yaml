# slow, and python-stdlib follows the version of Python.
study: compression
candidate: korlab-128k-v2
baselines: [llama4, korlab-128k]
corpus:
  ntrex-ko: ../shared/data/ntrex/newstest2019-ref.kor.txt
  ntrex-ru: ../shared/data/ntrex/newstest2019-ref.rus.txt
  pud-ru: ../shared/data/ud-pud/ru_pud-ud-test.conllu
  ntrex-en: ../shared/data/ntrex/newstest2019-src.eng.txt
  en-interface: en-interface
  python-stdlib: python-stdlib
limit_per_domain: 0
include_morphological: false
include_examples: false
