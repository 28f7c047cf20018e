"""Mentions against people's labels and ratings, and what they cost a scan."""

import re
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd
import pyarrow as pa
import Stemmer
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS
from sklearn.metrics import f1_score

import topicscan
from benchmarks.bench import Bench, cost_of, print_table
from topicscan.api import TopicModel

CODEBOOKS = Path(__file__).with_name("codebooks")
_STEMMER, _COPIES = Stemmer.Stemmer("english"), 60
_RATINGS = {
    "seat": "SeatComfort",
    "crew": "CabinStaffService",
    "ground": "GroundService",
    "value": "ValueForMoney",
    "food": "Food&Beverages",
    "entertainment": "InflightEntertainment",
}


def _stems(text: str) -> set[str]:
    return {*_STEMMER.stemWords([*{*re.findall("[a-z]+", text.lower())} - ENGLISH_STOP_WORDS])}


def _mentioned(model: TopicModel, texts: list[str], names: list[str]) -> np.ndarray:
    found = model.mentions(texts)
    counts = pd.crosstab(found["id"], found["topic_name"])
    return counts.reindex(index=range(len(texts)), columns=names, fill_value=0).to_numpy() > 0


def _top_three(model: TopicModel, texts: list[str], names: list[str]) -> np.ndarray:
    weights = np.nan_to_num(model.infer(texts))
    is_top = (weights >= np.sort(weights)[:, [-3]]) & (weights > 0)
    return is_top[:, [*map(model.topic_names.index, names)]]


def aspects(bench: Bench) -> None:
    """All systems get the same codebook. The models learn from the training rows, unlabelled."""
    rows, file = pd.read_parquet(bench.data("reviews/aspects.parquet")), CODEBOOKS / "aspects.txt"
    train, test = ([*rows.text[rows.split == split]] for split in ("train", "test"))
    lines = file.read_text().splitlines()
    names = [line.partition(":")[0] for line in lines]
    true = [[name in labels for name in names] for labels in rows.labels[rows.split == "test"]]

    def models(**options: bool) -> list[TopicModel]:
        return [topicscan.fit(train, seed_words=file, seed=n, **options) for n in range(bench.runs)]

    found = {
        "a search for the words' stems": [
            [[bool(_stems(text) & _stems(line)) for line in lines] for text in test]
        ],
        "whole documents' top three": [_top_three(model, test, names) for model in models()],
        "mentions": [_mentioned(model, test, names) for model in models(sentences=True)],
    }
    print_table(
        "Aspects of restaurants, from a codebook",
        ["system", "macro-F1"],
        (
            (system, f"{np.mean([f1_score(true, run, average='macro') for run in runs]):.3f}")
            for system, runs in found.items()
        ),
    )


def airline_aspects(bench: Bench) -> None:
    """People who give one aspect the lowest rating should mention it more often than others do."""
    rows = pd.read_csv(bench.data("reviews/airline.csv"))
    model = topicscan.fit(rows.ReviewBody, seed_words=CODEBOOKS / "airline.txt", sentences=True)
    found = pd.DataFrame(_mentioned(model, [*rows.ReviewBody], [*_RATINGS]), columns=[*_RATINGS])
    print_table(
        "Reviews that mention an aspect, by how they rate it",
        ["aspect", "rated 1", "rated 3", "not rated"],
        (
            (name, *(f"{found[name][rows[column].fillna(0) == n].mean():.0%}" for n in (1, 3, 0)))
            for name, column in _RATINGS.items()
        ),
    )


def mention_speed(bench: Bench) -> None:
    texts = pd.read_csv(bench.data("reviews/airline.csv")).ReviewBody
    table, out = pa.table({"id": texts.index, "text": texts}), bench.scratch / "out"
    small, large = (bench.copies_of("airline", table, copies) for copies in (1, _COPIES))
    flags = {"whole documents": [], "mentions": ["--sentences"]}
    for name, own in flags.items():
        bench.write("learn", small, "--topics", 50, *own, out=bench.scratch / name)
    _, *runs = (
        [cost_of(bench.scan, large, bench.scratch / name, out)[1] for name in flags]
        for _ in range(1 + bench.runs)
    )
    seconds = [*map(median, zip(*runs, strict=True))]
    print_table(
        f"Scanning {_COPIES * len(table):,} reviews of an airline at K=50",
        ["model of", "CPU seconds", "ratio"],
        ((k, f"{v:.1f}", f"{v / seconds[0]:.2f}") for k, v in zip(flags, seconds, strict=True)),
    )
