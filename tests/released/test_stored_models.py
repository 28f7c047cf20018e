"""Every stored model gives the rows that it gave with the release."""

import json

import numpy as np
import pyarrow.parquet as pq
import pytest

import topicscan
from tests.released.stored import (
    FIXTURES,
    ROUNDING,
    ROWS,
    TEXTS,
    TEXTS_FILE,
    assert_same_rows,
    recorded,
)

MODELS = sorted(file.stem for file in ROWS.glob("*-v1.json"))


def named_methods(record):
    """With None for the default."""
    return {None: record["rows"][record["default_method"]], **record["rows"]}


def test_every_stored_model_of_version_1_has_its_rows():
    stored = {file.parent for file in FIXTURES.glob("*-v1/**/manifest.json")}
    assert {FIXTURES / recorded(name)["model"] for name in MODELS} == stored


@pytest.mark.parametrize("name", MODELS)
def test_a_stored_model_opens_whole(name):
    record = recorded(name)
    model = topicscan.load(FIXTURES / record["model"])
    for attribute in record.keys() & {"model_id", "vocabulary", "topic_names", "labels"}:
        assert getattr(model, attribute) == record[attribute]
    np.testing.assert_allclose(model.topic_word, record["topic_word"], atol=2e-6)


@pytest.mark.parametrize("name", MODELS)
def test_a_stored_model_infers_as_it_did(name):
    record = recorded(name)
    model = topicscan.load(FIXTURES / record["model"])

    def numbers(row):
        if row["scan_status"] != "ok":
            return [np.nan] * len(record["topic_word"])
        if "topics" in row:
            return row["topics"]
        scores = {each["label"]: each["score"] for each in row["label_scores"]}
        return [scores[label] for label in record["labels"]]

    texts = [text[record["column"]] for text in TEXTS]
    for method, rows in named_methods(record).items():
        found = model.infer(texts, method=method) if method else model.infer(texts)
        np.testing.assert_allclose(found, [*map(numbers, rows)], atol=ROUNDING, err_msg=str(method))


@pytest.mark.parametrize("name", ["lda-v3", "themes-v3", "gtrf-v3"])
def test_a_stored_model_of_version_3_infers_as_it_did(name):
    records = json.loads((FIXTURES / "rows-v3.json").read_bytes())
    model, record = topicscan.load(FIXTURES / name), records[name]
    assert (model.model_id, model.topic_names) == (record["model_id"], record["topic_names"])
    wanted = np.array(record["mixtures"], float)
    np.testing.assert_allclose(model.infer(records["texts"]), wanted, atol=ROUNDING)


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_the_commands_write_the_rows_that_they_did(name, cli, tmp_path):
    record = recorded(name)
    command = [*record["command"], TEXTS_FILE, "--model", FIXTURES / record["model"]]
    for method, rows in named_methods(record).items():
        out, flags = tmp_path / str(method), ["--method", method] if method else []
        cli(*command, "--text-column", record["column"], *flags, "--out", out)
        assert_same_rows(pq.read_table(out).to_pylist(), rows)


def test_a_stored_model_by_sentence_gives_its_mentions():
    record = json.loads((FIXTURES / "sentences-v4.json").read_bytes())
    model = topicscan.load(FIXTURES / "sentences-v4")
    assert (model.model_id, model.topic_names) == (record["model_id"], record["topic_names"])
    found = model.mentions(record["texts"])[["id", "start", "end", "top_topic"]]
    assert found.to_numpy().tolist() == record["mentions"]
