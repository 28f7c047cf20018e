"""Themes beside LDA and BERTopic: agreement with the labels, steadiness, and confidence."""

from collections import defaultdict
from collections.abc import Callable
from itertools import combinations, product

import numpy as np
import pandas as pd
from sklearn.metrics import normalized_mutual_info_score, roc_auc_score

import topicscan
from benchmarks.bench import Bench, as_lists, print_table, split_of
from benchmarks.peers import bertopic_models, mllib, tomotopy_lda
from benchmarks.scorer import mixtures
from benchmarks.short_texts import CORPORA, QUALITY, Part, embedded, parts, short_table

_TOMOTOPY_SWEEPS = 500
_MLLIB = {"optimizer": "em", "maxIter": 50, "docConcentration": [1.05], "topicConcentration": 1.02}
_HELD_OUT_SHARE = 0.25  # of the classes
# The exports among the corpora of `unsure_rows`: each one's file, text and label.
_EXPORTS = {
    "app reviews": ("reviews/app.csv", "body", "stars"),
    "airline": ("reviews/airline.csv", "ReviewBody", "SeatType"),
    "hadoop": ("hadoop_bugs.csv", "Description", "Priority"),
}
_MOST_LEARNT, _TRIED = 4_000, 500


def _top_topics(model: object, texts: list[str]) -> np.ndarray:
    """The rows that get no topic count as one more."""
    return model.label(texts, min_confidence=0)["top_topic"].fillna(-1).to_numpy(int)


def _ours(bench: Bench, name: str, topics: int, seed: int) -> dict[str, np.ndarray]:
    train, test = parts(bench, name)
    options = {
        "themes": {"learner": "themes"},
        "themes, MiniLM on the sample": {"embeddings": embedded(bench, name)[train.rows]},
        "our LDA": {"learner": "lda"},
    }
    return {
        system: _top_topics(topicscan.fit(train.texts, topics, seed=seed, **own), test.texts)
        for system, own in options.items()
    }


def _bertopic(bench: Bench, name: str, topics: int, seed: int) -> dict[str, np.ndarray]:
    (train, test), vectors = parts(bench, name), embedded(bench, name)
    both = bertopic_models.centres(train.texts, vectors[train.rows], topics, seed)
    found = [(vectors[test.rows] @ centres.T).argmax(axis=1) for centres in both]
    return dict(zip(("BERTopic, HDBSCAN", "BERTopic, k-means"), found, strict=True))


def _lda_peers(bench: Bench, name: str, topics: int, seed: int) -> dict[str, np.ndarray]:
    split = split_of(short_table(bench, name))
    fits = {"tomotopy": tomotopy_lda.train(split, topics, _TOMOTOPY_SWEEPS, seed)[1]}
    if seed < bench.peer_runs:
        bench.spark.sparkContext.setCheckpointDir(str(bench.scratch / "checkpoints"))
        fits["MLlib"] = mllib.train(bench.spark, split, topics, seed=seed, **_MLLIB)[1]
    documents = as_lists(split.test)
    return {
        system: np.where(split.test.lengths, mixtures(fit, documents).argmax(axis=1), -1)
        for system, fit in fits.items()
    }


def _kept(bench: Bench, run: Callable, *case: object) -> dict[str, np.ndarray]:
    """The peers are slow, so their labels stay in the scratch folder."""
    if not (file := bench.scratch / f"{run.__name__}-{'-'.join(map(str, case))}.npz").exists():
        np.savez(file, **run(bench, *case))
    return dict(np.load(file))


def theme_agreement(bench: Bench) -> None:
    scores: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for name, seed in product(CORPORA, range(bench.runs)):
        truth = parts(bench, name)[1].labels
        case = name, len(set(truth)), seed
        peers = _kept(bench, _bertopic, *case) | _kept(bench, _lda_peers, *case)
        for system, found in (_ours(bench, *case) | peers).items():
            scores[system][name].append(100 * normalized_mutual_info_score(truth, found))
    means = {system: [np.mean(own[name]) for name in CORPORA] for system, own in scores.items()}
    bench.figures[QUALITY] = {system: float(np.mean(row)) for system, row in means.items()}
    print_table(
        "NMI x 100 between the test rows' labels and their top topics",
        ["system", *CORPORA, "mean"],
        ([system, *(f"{x:.1f}" for x in (*row, np.mean(row)))] for system, row in means.items()),
    )


def theme_steadiness(bench: Bench) -> None:
    def row(name: str, with_encoder: bool) -> list[object]:
        train, test = parts(bench, name)
        own = {"embeddings": embedded(bench, name)[train.rows]} if with_encoder else {}
        models = [
            topicscan.fit(train.texts, "auto", learner="themes", seed=seed, **own)
            for seed in range(bench.runs)
        ]
        found = [_top_topics(model, test.texts) for model in models]
        between = np.mean([normalized_mutual_info_score(*two) for two in combinations(found, 2)])
        truth = np.mean([normalized_mutual_info_score(test.labels, each) for each in found])
        counts = ", ".join(str(len(model.topic_names)) for model in models)
        encoder = "MiniLM" if with_encoder else "none"
        return [name, len(set(test.labels)), encoder, counts, f"{between:.2f}", f"{truth:.2f}"]

    print_table(
        "--topics auto, by seed",
        ["corpus", "labels", "encoder", "topics", "NMI between seeds", "NMI with the labels"],
        (row(*case) for case in product(CORPORA, (False, True))),
    )


def shared_themes(bench: Bench) -> None:
    """Print the share of themes that two 90% samples have in common.

    A theme is shared if one of the other model has at least half of the test rows that either has.
    """

    def share(name: str, seed: int) -> float:
        (train, test), random = parts(bench, name), np.random.default_rng(seed)
        size, found = len(set(test.labels)), []
        for each in range(2):
            rows = random.permutation(len(train.texts))[: round(0.9 * len(train.texts))]
            model = topicscan.fit([train.texts[row] for row in rows], size, seed=2 * seed + each)
            found.append(np.eye(size + 1)[_top_topics(model, test.texts), :size])
        both = found[0].T @ found[1]
        either = found[0].sum(axis=0)[:, None] + found[1].sum(axis=0) - both
        return np.mean((both / either.clip(1)).max(axis=1) >= 0.5)

    shares = [np.mean([share(name, seed) for seed in range(bench.runs)]) for name in CORPORA]
    row = [f"{each:.0%}" for each in (*shares, np.mean(shares))]
    print_table("Themes that two 90% samples share", [*CORPORA, "mean"], [row])


def _unseen_auc(train: Part, test: Part, vectors: np.ndarray | None, seed: int) -> float:
    classes = np.random.default_rng(seed).permutation(np.unique(train.labels))
    known = classes[round(_HELD_OUT_SHARE * len(classes)) :]
    rows = np.flatnonzero(np.isin(train.labels, known))
    own = {} if vectors is None else {"embeddings": vectors[train.rows[rows]]}
    texts = [train.texts[row] for row in rows]
    model = topicscan.fit(texts, len(known), learner="themes", seed=seed, **own)
    confidence = model.label(test.texts, min_confidence=0)["confidence"].fillna(0)
    return roc_auc_score(np.isin(test.labels, known), confidence)


def theme_confidence(bench: Bench) -> None:
    def mean_auc(name: str, encoder: str) -> float:
        vectors = None if encoder == "none" else embedded(bench, name)
        return np.mean([_unseen_auc(*parts(bench, name), vectors, n) for n in range(bench.runs)])

    rows = {each: [mean_auc(name, each) for name in CORPORA] for each in ("none", "MiniLM")}
    print_table(
        "AUC of the confidence, between known classes and the quarter that was held out",
        ["encoder", *CORPORA, "mean"],
        ([name, *(f"{x:.2f}" for x in (*row, np.mean(row)))] for name, row in rows.items()),
    )


def _subjects(bench: Bench) -> dict[str, pd.DataFrame]:
    """Corpora on different subjects, shuffled. No `test` row is among them."""
    frames = {}
    for name in ("banking", "stackoverflow", "agnews", "20news"):
        train, _ = parts(bench, name)
        frames[name] = pd.DataFrame({"text": train.texts, "label": train.labels})
    for name, (file, *columns) in _EXPORTS.items():
        frames[name] = pd.read_csv(bench.data(file))[columns].set_axis(["text", "label"], axis=1)
    return {
        name: frame.dropna().astype(str).sample(frac=1, random_state=0)[: _TRIED + _MOST_LEARNT]
        for name, frame in frames.items()
    }


def unsure_rows(bench: Bench) -> None:
    subjects, file, out = (
        _subjects(bench),
        bench.scratch / "rows.parquet",
        bench.scratch / "classes",
    )

    def classifier(rows: pd.DataFrame) -> object:
        rows.to_parquet(file, index=False)
        bench.write("relevance", file, "--label-column", "label", out=out)
        return topicscan.load(out)

    def answered(model: object) -> list[str]:
        texts = [[*rows["text"][:_TRIED]] for rows in subjects.values()]
        return [f"{np.isfinite(model.infer(each)[:, 0]).mean():.0%}" for each in texts]

    learners = {
        "themes": lambda rows: topicscan.fit([*rows["text"]], learner="themes"),
        "a classifier": classifier,
    }
    for kind, learn in learners.items():
        print_table(
            f"Held-out rows of each corpus that get an answer from {kind}",
            ["learnt from", *subjects],
            ([name, *answered(learn(rows[_TRIED:]))] for name, rows in subjects.items()),
        )
