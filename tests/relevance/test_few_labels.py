"""Small words, embeddings, and the stored form that they need."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import topicscan
from tests.relevance.test_commands import QUICK, saved, tickets
from topicscan.ml import RelevanceClassifier

STORED = Path(__file__).parents[1] / "fixtures" / "relevance-v2"


def has_wording(model):
    return (model / "pairs.parquet").exists()


def meanings():
    """Only the vectors say which words belong together: no text has two."""
    random, classes = np.random.default_rng(0), np.arange(240) % 3
    vectors = np.eye(3, 8)[classes] + random.normal(0, 0.1, (240, 8))
    truth = np.array(["a", "b", "c"])[classes]
    rows = {"id": range(240), "text": [f"w{row % 60}x" for row in range(240)], "truth": truth}
    return pd.DataFrame(rows).assign(
        label=np.where(np.arange(240) < 12, truth, None), vector=vectors.tolist()
    )


def test_a_stored_model_tells_texts_apart_by_their_small_words():
    model = topicscan.load(STORED)
    assert model.model_id == "b5def884625d0de57c79422d8de77269"
    assert model.labels == ["arrived", "missing"]
    scores = model.infer(["my parcel has arrived", "my parcel has not arrived", "zebra"])
    assert scores[:2, 0] == pytest.approx([0.999986, 1e-06], abs=1e-5)
    assert np.isnan(scores[2]).all()
    assert has_wording(STORED)


@pytest.mark.slow
def test_embeddings_teach_what_words_cannot_whatever_the_layout(cli, spark, tmp_path):
    rows = meanings()
    flags = "--label-column", "label", "--embedding-column", "vector", "--out", tmp_path / "model"
    result = cli("relevance", saved(rows, tmp_path / "in.parquet"), *QUICK, *flags)
    assert "240 of the sample's 240 documents get an embedding" in result.err
    model = topicscan.load(tmp_path / "model")
    assert (np.array(model.labels)[model.infer(rows["text"]).argmax(axis=1)] == rows["truth"]).all()
    assert has_wording(tmp_path / "model")

    (tmp_path / "shards").mkdir()
    for shard in range(3):
        saved(rows[shard::3][::-1], tmp_path / f"shards/{shard}.parquet")
    cli("relevance", tmp_path / "shards", *QUICK, *flags, "--overwrite", "--set=learn.threads=1")
    assert topicscan.load(tmp_path / "model").model_id == model.model_id


@pytest.mark.slow
@pytest.mark.parametrize(("column", "least", "most"), [("vector", 1, 1), (None, 0, 0.7)])
def test_the_estimator_needs_embeddings_only_to_fit(spark, column, least, most):
    frame = spark.createDataFrame(meanings().to_dict("records"))
    own = {"embeddingCol": column} if column else {}
    model = RelevanceClassifier(featuresCol="text", maxIter=20, **own).fit(frame)
    right = model.transform(frame.drop("vector")).where("predictedLabel = truth").count()
    assert least <= right / 240 <= most


@pytest.mark.slow
def test_embeddings_that_are_broken_or_of_no_use(cli, attempt, tmp_path):
    rows = meanings()
    rows.at[3, "vector"] = None
    start = "relevance", saved(rows, tmp_path / "in.parquet"), *QUICK, "--out", tmp_path / "model"
    vectors = "--embedding-column", "vector"
    assert "for 1 sampled row(s)" in attempt(*start, *vectors, "--label-column", "label").error
    assert "embeddings are not used" in cli(*start, *vectors, "--label-column", "truth").err


@pytest.mark.slow
def test_long_uncleaned_documents_give_a_model_without_word_pairs(cli, tmp_path):
    rows = tickets(40)
    corpus = saved(rows.assign(text=(rows["text"] + " ") * 10), tmp_path / "in.parquet")
    flags = "--label-column", "theme", "--no-clean", *QUICK
    cli("relevance", corpus, *flags, "--out", tmp_path / "model")
    assert not has_wording(tmp_path / "model")
