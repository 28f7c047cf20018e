"""A model's stems do not change in silence with the version of PyStemmer."""

import json
import logging
import pickle
from importlib.metadata import version

import pytest
import Stemmer

import topicscan
from tests.released.stored import FIXTURES
from topicscan import InputError
from topicscan.spark.progress import log
from topicscan_udfs.text.rules import TextRules

TEXTS = ["skies generously dying", "running cats"] * 3


def install(monkeypatch, algorithm):
    """Stand in for a later PyStemmer, whose English is the given algorithm."""
    real = Stemmer.Stemmer
    monkeypatch.setattr(Stemmer, "Stemmer", lambda *_: real(algorithm))
    for module in ("topicscan_udfs.text.rules", "topicscan.text.vocabulary"):
        monkeypatch.setattr(f"{module}.installed_version", lambda _: "99.0")


@pytest.fixture
def folder(tmp_path):
    topicscan.fit(TEXTS, 2, settings={"text.stem": True}).save(tmp_path / "model")
    return tmp_path / "model"


def test_a_model_whose_stems_have_changed_is_refused(folder, monkeypatch):
    stored = json.loads((folder / "text.json").read_text())["libraries"]
    assert stored == {"PyStemmer": version("PyStemmer")}
    install(monkeypatch, "porter")
    with pytest.raises(InputError, match=f"3 of this model's words.*=={stored['PyStemmer']}`"):
        topicscan.load(folder)


def test_a_model_that_records_no_version_is_checked_by_its_words(monkeypatch):
    install(monkeypatch, "german")
    with pytest.raises(InputError, match="another stem"):
        topicscan.load(FIXTURES / "lda-v1")


def test_another_version_with_the_same_stems_gives_a_warning(folder, monkeypatch, caplog):
    monkeypatch.setattr(log, "propagate", True)
    with caplog.at_level(logging.WARNING, log.name):
        before = topicscan.load(folder).model_id
        assert not caplog.text
        install(monkeypatch, "english")
        assert topicscan.load(folder).model_id == before
    assert "99.0 is installed" in caplog.text


def test_an_executor_with_another_version_refuses_to_stem(monkeypatch):
    sent = pickle.dumps(TextRules(stemmer="en"))
    install(monkeypatch, "english")
    with pytest.raises(InputError, match=r"an executor has 99\.0"):
        pickle.loads(sent).term_maker()
