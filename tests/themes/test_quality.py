"""Floors for the defaults on real text, about two points below what they give."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import normalized_mutual_info_score

import topicscan

pytestmark = pytest.mark.slow


def labelled(public_data, name):
    """The training rows and the test rows. Of the newsgroups, a random third is enough."""
    folder = public_data if name == "20news" else public_data / "short"
    rows = pd.read_parquet(folder / f"{name}.parquet")
    rows["label"] = rows["labels"].str[0]
    if name == "20news":
        rows = rows.sample(6000, random_state=0)
        rows["split"] = np.where(np.arange(6000) < 4500, "train", "test")
    return rows[rows["split"] == "train"], rows[rows["split"] == "test"]


@pytest.mark.parametrize(
    ("name", "topics", "floor"),
    [
        ("banking", 77, 74),
        ("banking", "auto", 73),
        ("stackoverflow", 20, 74),
        ("snippets", 8, 68),
        ("agnews", 4, 57),
        ("20news", 20, 69),
    ],
)
def test_topics_agree_with_peoples_labels(public_data, name, topics, floor):
    train, test = labelled(public_data, name)
    found = topicscan.fit(train["text"], topics).label(test["text"], min_confidence=0)
    nmi = normalized_mutual_info_score(test["label"], found["top_topic"].fillna(-1))
    assert 100 * nmi >= floor


@pytest.mark.parametrize(("each", "floor"), [(10, 83), (None, 87)], ids=["few labels", "all"])
def test_the_classifier_is_accurate(public_data, cli, tmp_path, each, floor):
    train, test = labelled(public_data, "stackoverflow")
    if each:
        train = train.assign(label=train["label"].where(train.groupby("label").cumcount() < each))
    for name, rows in (("train", train), ("test", test)):
        rows[["text", "label"]].to_parquet(tmp_path / f"{name}.parquet", index=False)
    model = tmp_path / "model"
    cli("relevance", tmp_path / "train.parquet", "--label-column", "label", "--out", model)
    scores = json.loads(cli("evaluate", tmp_path / "test.parquet", "--model", model).out)
    assert 100 * scores["accuracy"] >= floor


def test_short_reviews_give_reasons_and_one_topic_without(public_data):
    reviews = pd.read_csv(public_data / "reviews" / "app.csv")
    names = topicscan.fit(reviews["body"][reviews["stars"] <= 2], 15).topic_names
    assert sum("no reason given" in name for name in names) == 1
    for subject in ("charges", "support", "update", "fund"):
        assert any(subject in name for name in names), names
