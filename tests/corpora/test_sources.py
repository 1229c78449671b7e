import json
from collections import Counter

import datasets
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from korlab import Corpus, InputError, load_corpus
from korlab.corpora._builtin import BUILTIN
from korlab.study import CorpusParameters, Reading

HUB_ROWS = {
    "ynat": [{"title": "제목", "url": "u"}],
    "sts": [{"sentence1": "하나", "sentence2": "둘"}],
    "nli": [{"premise": "전제", "hypothesis": "가설"}],
    "ner": [{"sentence": "<솔:PS> #", "tokens": ["솔", " ", "#"]}],
    "re": [{"sentence": "관계", "subject_entity": {"word": "w"}}],
    "dp": [{"sentence": "구문 분석", "word_form": ["구문", "분석"]}],
    "mrc": [{"context": "지문", "question": "왜"}, {"context": "지문", "question": "언제"}],
    "wos": [{"dialogue": [{"role": "user", "text": "예약"}, {"role": "sys", "text": "네"}]}],
}
KLUE = {
    "ynat": ["제목"],
    "sts": ["하나", "둘"],
    "nli": ["전제", "가설"],
    "ner": ["솔 #"],
    "re": ["관계"],
    "dp": ["구문 분석"],
    "mrc": ["지문", "왜", "지문", "언제"],
    "wos": ["예약", "네"],
}


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Serve local Parquet files in the hub's schema through the real `datasets`."""
    real, calls = datasets.load_dataset, []

    def load(repository, config, *, revision, split, **options):
        calls.append((repository, revision, split))
        if config not in HUB_ROWS:
            raise ConnectionError("no route")
        path = tmp_path / f"{config}.parquet"
        pq.write_table(pa.Table.from_pylist(HUB_ROWS[config]), path)
        files = {"train": str(path), "validation": str(path)}
        return real("parquet", data_files=files, split=split, cache_dir=str(tmp_path), **options)

    monkeypatch.setattr(datasets, "load_dataset", load)
    monkeypatch.setattr("korlab.corpora._datasets._commit", lambda *_: None)
    return calls


def test_klue_from_the_hub(hub):
    assert {name: list(domain) for name, domain in load_corpus("klue").items()} == KLUE
    assert set(hub) == {("klue/klue", "349481ec73fff722f88e0453ca05c77a447d967c", "validation")}


def test_hub_datasets(hub):
    corpus = load_corpus("hf:klue/klue/nli@v1:train", text_field="premise")
    assert (list(corpus["klue/klue/nli"]), set(hub)) == (["전제"], {("klue/klue", "v1", "train")})
    with pytest.raises(InputError, match="splits train, validation"):
        load_corpus("hf:klue/klue/nli")
    with pytest.raises(InputError, match="no route"):
        load_corpus("hf:someone/else")


def test_klue_from_its_makers_files(tmp_path):
    paragraph = {"context": "지문", "qas": [{"question": "왜"}, {"question": "언제"}]}
    rows = HUB_ROWS | {"mrc": {"version": "1", "data": [{"paragraphs": [paragraph]}]}}
    for task in ("ynat", "wos", "klue-sts", "klue-nli", "klue-re", "klue-mrc"):
        (tmp_path / f"{task}-v1.1_dev.json").write_text(
            json.dumps(rows[task.removeprefix("klue-")])
        )
    ner = "## 주석 : ##\n## klue-ner-v1_dev_0\t<솔:PS> #\n솔\tB-PS\n \tO\n#\tO\n\n"
    (tmp_path / "klue-ner-v1.1_dev.tsv").write_text(ner)
    assert list(load_corpus(f"klue:{tmp_path}").unavailable) == ["dp"]
    (tmp_path / "klue-dp-v1.1_dev.tsv").write_text(
        "## klue-dp-v1_dev_0\t구문 분석\n1\t구문\n2\t분석"
    )
    assert {name: list(d) for name, d in load_corpus(f"klue:{tmp_path}").items()} == KLUE


@pytest.mark.parametrize("name", BUILTIN)
def test_builtin_corpora_are_in_their_language(name):
    texts = list(load_corpus(name)[name])
    first, last = {"ko": "가힣", "ru": "ая", "uk": "ая", "en": "az", "py": "az"}[name[:2]]
    assert len(texts) > (10 if name.startswith("python") else 300)  # there a text is a file
    assert sum(any(first <= c <= last for c in text) for text in texts) > 0.7 * len(texts)


def sample(texts, limit, seed=0):
    parameters = CorpusParameters(
        corpus=Corpus.from_texts(texts), limit_per_domain=limit, seed=seed
    )
    return list(Reading(parameters).corpus["texts"])


def test_the_sample_follows_the_seed_and_not_the_order():
    texts = [f"문장 {number % 700}" for number in range(1000)]
    assert len(sample(texts, 50)) == 50
    assert sample(texts, 50) == sample(texts[::-1], 50) != sample(texts, 50, seed=1)
    assert not Counter(sample(texts, 999)) - Counter(texts)


def test_a_much_repeated_text_gets_its_share_of_the_sample():
    texts = ["ㅋㅋ"] * 3000 + [f"문장 {number}" for number in range(7000)]
    assert all(240 < sample(texts, 1000, seed).count("ㅋㅋ") < 360 for seed in range(4))
