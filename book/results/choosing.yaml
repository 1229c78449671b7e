# slow, and the Python and C texts follow the version of Python. Copy its headers first:
#   mkdir -p data && cp -r "$(python -c 'import sysconfig as s; print(s.get_path("include"))')" data/cpython
study: compression
candidate: korlab-128k-v2
baselines: [llama4, korlab-128k]
corpus:
  - klue:../shared/data/klue
  - ntrex-ko: ../shared/data/ntrex/newstest2019-ref.kor.txt
    ntrex-ru: ../shared/data/ntrex/newstest2019-ref.rus.txt
    xquad-ru: ../shared/data/xquad/xquad.ru.json#paragraphs.context
    ru-interface: ru-interface
    ntrex-en: ../shared/data/ntrex/newstest2019-src.eng.txt
    en-interface: en-interface
    python-stdlib: python-stdlib
    c-headers: files:data/cpython/**/*.h
    german: book/results/choosing-german.txt
    chinese: book/results/choosing-chinese.txt
include_examples: false
