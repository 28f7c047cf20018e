"""relevance with ten labels a class, or with class names alone, beside an SVM and MiniLM."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.svm import LinearSVC

from benchmarks.bench import Bench, print_table
from benchmarks.own_categories import encoding_once
from benchmarks.short_texts import CORPORA, MINILM, embedded, short_table
from topicscan.relevance.estimation import DOCUMENTS

_LABELS_A_CLASS, _MOST_CLASSES, _MOST_OF_A_CLASS = 10, 23, 900
_SYSTEMS = (
    "SVM on words and pairs",
    "MiniLM on every row, logistic regression",
    "topicscan",
    "topicscan, MiniLM on the sample",
)


def _rows(bench: Bench, name: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The training rows and the test rows."""
    rows = short_table(bench, name).to_pandas()
    rows = rows.assign(label=rows["labels"].str[0], vector=[*embedded(bench, name)])
    return rows[rows["split"] == "train"], rows[rows["split"] == "test"]


def _model(bench: Bench) -> Path:
    return bench.scratch / "few-labels"


def _ours(bench: Bench, train: pd.DataFrame, test: pd.DataFrame, *flags: object) -> float:
    paths = [bench.scratch / f"few-labels-{name}.parquet" for name in ("train", "test")]
    train.filter(["id", "text", "label", "vector"]).to_parquet(paths[0], index=False)
    test[["id", "text", "label"]].to_parquet(paths[1], index=False)
    bench.write("relevance", paths[0], *flags, out=_model(bench))
    scoring = "evaluate", paths[1], "--model", _model(bench), "--label-column", "label"
    return json.loads(bench.command(*scoring))["accuracy"]


def _peers(labelled: pd.DataFrame, test: pd.DataFrame) -> list[float]:
    """Each with its C chosen by cross-validation."""
    words = TfidfVectorizer(sublinear_tf=True, ngram_range=(1, 2)).fit(labelled["text"])
    texts = [words.transform(rows["text"]) for rows in (labelled, test)]
    vectors = [np.stack(rows["vector"]) for rows in (labelled, test)]
    return [
        GridSearchCV(peer, {"C": costs}, cv=3)
        .fit(seen, labelled["label"])
        .score(unseen, test["label"])
        for peer, costs, (seen, unseen) in (
            (LinearSVC(random_state=0), [0.1, 1, 10], texts),
            (LogisticRegression(max_iter=500), [1, 10, 100], vectors),
        )
    ]


def _one_draw(bench: Bench, train: pd.DataFrame, test: pd.DataFrame, seed: int) -> list[float]:
    """Each system's accuracy, and then the share of the labels that topicscan doubts."""
    labelled = train.groupby("label").sample(_LABELS_A_CLASS, random_state=seed)
    few, flags = train.assign(label=labelled["label"]), ("--label-column", "label")
    plain = _ours(bench, few, test, *flags)
    doubted = pd.read_parquet(_model(bench) / DOCUMENTS)["likely_wrong"].sum() / len(labelled)
    taught = _ours(bench, few, test, *flags, "--embedding-column", "vector")
    return [*_peers(labelled, test), plain, taught, doubted]


def _names_alone(bench: Bench) -> None:
    (train, test), file = _rows(bench, "banking"), bench.scratch / "few-labels-names.txt"
    file.write_text("\n".join(sorted(set(train["label"]))))
    with encoding_once():
        rows = [
            (name, f"{100 * _ours(bench, train, test, '--class-words', file, *flags):.1f}")
            for name, flags in zip(_SYSTEMS[2:], ((), ("--encoder", MINILM.name)), strict=True)
        ]
    print_table("Banking from its class names alone: accuracy, %", ["system", "accuracy"], rows)


def _ten_labels(bench: Bench, corpora: Sequence[str]) -> None:
    means = [
        np.mean([_one_draw(bench, *rows, seed) for seed in range(bench.runs)], axis=0)
        for rows in (_rows(bench, name) for name in corpora)
    ]
    names = *_SYSTEMS, "right labels that topicscan calls likely wrong"
    print_table(
        f"Ten labels a class: accuracy, %, mean of {bench.runs} draws",
        ["system", *corpora, "mean of the first three"],
        [
            (name, *(f"{100 * value:.1f}" for value in (*values, values[:3].mean())))
            for name, values in zip(names, np.transpose(means), strict=True)
        ],
    )


def few_labels(bench: Bench) -> None:
    _ten_labels(bench, CORPORA)
    _names_alone(bench)


def _unequal(bench: Bench, name: str) -> pd.DataFrame:
    """The rows with one label, of the largest classes. Reuters' two huge ones are thinned."""
    rows = pd.read_parquet(bench.data(f"{name}.parquet"))
    rows = rows[(rows["labels"].str.len() == 1) & (rows.get("split", "train") == "train")]
    rows = rows.assign(label=rows["labels"].str[0]).sample(frac=1, random_state=0)
    largest = rows["label"].value_counts().index[:_MOST_CLASSES]
    return rows[rows["label"].isin(largest)].groupby("label").head(_MOST_OF_A_CLASS)


def long_few_labels(bench: Bench) -> None:
    lines = []
    for name in ("cora", "reuters"):
        rows, found = _unequal(bench, name), []
        for seed in range(bench.runs):
            labelled = rows.groupby("label").sample(_LABELS_A_CLASS, random_state=seed)
            few, rest = rows.assign(label=labelled["label"]), rows.drop(labelled.index)
            words = TfidfVectorizer(sublinear_tf=True).fit(rows["text"])
            svm = GridSearchCV(LinearSVC(random_state=0), {"C": [0.1, 1, 10]}, cv=3)
            svm.fit(words.transform(labelled["text"]), labelled["label"])
            peer = svm.score(words.transform(rest["text"]), rest["label"])
            found.append((peer, _ours(bench, few, rest, "--label-column", "label")))
        lines.append((name, *(f"{100 * mean:.1f}" for mean in np.mean(found, axis=0))))
    title = f"Ten labels a class, long documents, unequal classes: accuracy, %, {bench.runs} draws"
    print_table(title, ["corpus", "SVM on words", "topicscan"], lines)
