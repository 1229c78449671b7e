# slow
study: book/trimming-choice.py
tokenizers:
  minilm: sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2
  mbert: google-bert/bert-base-multilingual-cased
corpus:
  wikipedia-en: ../shared/data/training/wikipedia-en.parquet
  literature-ru: ../shared/data/training-ru/literature-ru.parquet
  news-ru: ../shared/data/training-ru/news-ru.parquet
sizes: [30000, 45000, 66000]
include_examples: false
