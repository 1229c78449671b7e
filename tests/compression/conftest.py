import pytest

from korlab.corpora import interface_pairs


@pytest.fixture(scope="session")
def some_messages():
    return interface_pairs("ko")[::100]


@pytest.fixture(autouse=True)
def count_few_messages(monkeypatch, some_messages):
    """Every run counts thousands of interface messages, which is most of a small run's time."""
    monkeypatch.setattr("korlab.compression._run.interface_pairs", lambda _: some_messages)
