"""relevance with ten labels a class, or with class names alone, beside an SVM and MiniLM."""

import json
from collections.abc import Sequence
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.svm import LinearSVC

from benchmarks.bench import Bench, print_table
from benchmarks.short_texts import CORPORA, MINILM, embedded, short_table
from topicscan.relevance.estimation import DOCUMENTS
from topicscan_udfs.errors import InputError

_LABELS_A_CLASS = 10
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
    train[["id", "text", "label", "vector"]].to_parquet(paths[0], index=False)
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
    stored = dict(zip(train["text"], train["vector"], strict=True))

    def encoded(texts: pa.ChunkedArray, *_: object) -> np.ndarray:
        """The corpus has been encoded already, so only the names are left."""
        new = [text for text in texts.to_pylist() if text not in stored]
        stored.update(zip(new, MINILM.encode(new, 1) if new else [], strict=True))
        return np.stack([stored[text] for text in texts.to_pylist()])

    rows = []
    for name, flags in zip(_SYSTEMS[2:], ((), ("--encoder", MINILM.name)), strict=True):
        with patch("topicscan.relevance.labels.encoded", encoded):
            try:
                result = f"{100 * _ours(bench, train, test, '--class-words', file, *flags):.1f}"
            except InputError as refusal:  # By their words alone, two names may be the same.
                result = str(refusal)
        rows.append((name, result))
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
