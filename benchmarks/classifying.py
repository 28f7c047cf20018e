"""classify: its accuracy beside linear SVMs, and its speed beside MLlib's."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import f1_score, roc_auc_score
from sklearn.preprocessing import MultiLabelBinarizer
from sklearn.svm import LinearSVC

from benchmarks.bench import TRAINING_ROWS, Bench, print_table, terms_of
from benchmarks.peers import mllib, svm
from benchmarks.peers.feedback import Collection
from topicscan.input.small_files import SmallFiles
from topicscan.relevance.estimation import DOCUMENTS
from topicscan.sections import TextSettings
from topicscan.text.rules import search_rules


def _news(bench: Bench) -> tuple[pd.DataFrame, pd.DataFrame]:
    rows = bench.table("20news").to_pandas()
    rows["label"] = rows["labels"].str[0]
    return rows[rows["split"] == "train"].copy(), rows[rows["split"] == "test"]


def _ours(
    bench: Bench, train: pd.DataFrame, test: pd.DataFrame, **options: str
) -> list[dict[str, Any]]:
    """What `evaluate` says of each method, after `relevance` with its defaults."""
    model, paths = (
        str(bench.scratch / "classes"),
        [bench.scratch / f"{name}.parquet" for name in ("train", "test")],
    )
    for rows, path in zip((train, test), paths, strict=True):
        rows[["id", "text", "label"]].to_parquet(path, index=False, row_group_size=2000)
    bench.write("relevance", paths[0], out=model, relevance=options or {"label_column": "label"})
    scoring = "evaluate", paths[1], "--model", model, "--label-column", "label", "--method"
    return [json.loads(bench.command(*scoring, method)) for method in ("linear", "bayes")]


def _accuracies(bench: Bench, train: pd.DataFrame, test: pd.DataFrame) -> list[float]:
    labelled = train.dropna(subset="label")
    peer = svm.predict(labelled["text"], labelled["label"].to_numpy(str), test["text"])
    return [
        *(each["accuracy"] for each in _ours(bench, train, test)),
        (peer == test["label"]).mean(),
    ]


def _names_alone(bench: Bench, train: pd.DataFrame, test: pd.DataFrame) -> list[float]:
    names, file = sorted(set(test["label"])), bench.scratch / "names.txt"
    file.write_text("\n".join(names))
    rules = search_rules(TextSettings(), False, SmallFiles())
    index = Collection(terms_of([*test["text"]], rules), terms_of(names, rules))
    best = np.array(names)[index.bm25(index.queries > 0).argmax(axis=0)]
    ours = _ours(bench, train.assign(label=""), test, class_words=str(file))
    return [*(each["accuracy"] for each in ours), (best == test["label"]).mean()]


def _reuters(bench: Bench) -> list[float]:
    rows = pd.read_parquet(bench.data("reuters.parquet")).rename(columns={"labels": "label"})
    train, test = (
        rows[(rows["split"] == name) & (rows["label"].map(len) > 0)] for name in ("train", "test")
    )
    flags = MultiLabelBinarizer().fit([*train["label"], *test["label"]])
    peer = svm.predict(train["text"], flags.transform(train["label"]), test["text"])
    return [
        *(each["micro_f1"] for each in _ours(bench, train, test)),
        f1_score(flags.transform(test["label"]), peer, average="micro"),
    ]


def classification(bench: Bench) -> None:
    (train, test), results = _news(bench), {}
    results["20 Newsgroups, all labels"] = _accuracies(bench, train, test)
    draws = (
        train.groupby("label").sample(10, random_state=seed)["label"] for seed in range(bench.runs)
    )
    few = [_accuracies(bench, train.assign(label=labels), test) for labels in draws]
    results[f"10 labels a class, mean of {bench.runs} draws"] = np.mean(few, axis=0)

    random = np.random.default_rng(0)
    redrawn = random.choice(sorted(set(train["label"])), len(train))
    noisy = train.assign(label=np.where(random.random(len(train)) < 0.4, redrawn, train["label"]))
    results["40% of the labels redrawn"] = _accuracies(bench, noisy, test)
    review = pd.read_parquet(bench.scratch / "classes" / DOCUMENTS).dropna().merge(train, on="id")
    is_wrong, flagged = review["label_x"] != review["label_y"], review["likely_wrong"].astype(bool)

    results["class names only; the peer is BM25"] = _names_alone(bench, train, test)
    results["Reuters, multi-label, micro-F1"] = _reuters(bench)
    rows = [(name, *(f"{100 * value:.1f}" for value in values)) for name, values in results.items()]
    print_table("Classification: accuracy, %", ["case", "linear", "bayes", "SVM"], rows)
    found = [
        (f"AUC of {name}", f"{roc_auc_score(is_wrong, -review[name]):.3f}")
        for name in ("relevant_share", "label_probability")
    ]
    found += [
        ("precision of likely_wrong", f"{is_wrong[flagged].mean():.3f}"),
        ("its recall", f"{flagged[is_wrong].mean():.3f}"),
    ]
    print_table("Finding the redrawn labels that are wrong", ["measure", "value"], found)


def svm_accuracy(news: pa.Table, tokens: Sequence[Sequence[str]]) -> float:
    """Of one fixed SVM, to compare ways of making the tokens."""
    rows = news.to_pandas().assign(tokens=tokens)
    train, test = (rows[rows["split"] == name] for name in ("train", "test"))
    vectoriser = TfidfVectorizer(analyzer=list, sublinear_tf=True)
    fitted = LinearSVC(random_state=0).fit(
        vectoriser.fit_transform(train["tokens"]), train["labels"].str[0]
    )
    return fitted.score(vectoriser.transform(test["tokens"]), test["labels"].str[0])


def classify_speed(bench: Bench) -> None:
    news, model, out = (
        bench.data("20news.parquet"),
        str(bench.scratch / "classes"),
        bench.scratch / "out",
    )
    bench.write("relevance", news, "--label-column", "labels", out=model, input=TRAINING_ROWS)
    pipeline = mllib.classifier(bench.spark.read.parquet(str(news)).where(TRAINING_ROWS["where"]))

    def ours(location: Path) -> None:
        bench.write("classify", location, "--model", model, out=out)

    def peer(location: Path) -> None:
        classes = pipeline.transform(bench.spark.read.parquet(str(location)))
        classes.select("id", "prediction", "probability").write.parquet(
            f"{out}-mllib", mode="overwrite"
        )

    bench.compare_scans("Classifying", "20news", 16, {"topicscan": ours, "MLlib": peer})
