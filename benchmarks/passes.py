"""`learn --passes` from a small sample, beside learning on everything, and beside MLlib's EM."""

import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from sklearn.metrics import normalized_mutual_info_score

import topicscan
from benchmarks.bench import TRAINING_ROWS, Bench, print_table, split_of
from benchmarks.ours import fit_in
from benchmarks.peers import mllib
from benchmarks.scorer import perplexity
from benchmarks.short_texts import CORPORA, parts
from topicscan.api import TopicModel
from topicscan.lda.model import LdaModel

_TOPICS = 100


def _lda(bench: Bench, name: str, share: float, passes: int) -> tuple[LdaModel, float]:
    """And the seconds of the whole command."""
    rows = len(bench.table(name).filter(pc.field("split") == "train"))
    options = {"topics": _TOPICS, "sample_docs": int(share * rows), "passes": passes}
    corpus, started = bench.data(f"{name}.parquet"), time.perf_counter()
    model = bench.learn(corpus, bench.scratch / "model", learn=options, input=TRAINING_ROWS)
    return model, time.perf_counter() - started


def _perplexity(bench: Bench, name: str, model: LdaModel) -> float:
    split = bench.split(name)
    return perplexity(fit_in(split.vocabulary, model), split.test)


def passes_perplexity(bench: Bench) -> None:
    rows = []
    for name in ("20news", "reuters"):
        whole, _ = _lda(bench, name, 1, 0)
        best, words = _perplexity(bench, name, whole), set(whole.vocabulary.words)
        rows.append((name, "everything", f"{best:.0f}", "", f"{len(words):,}"))
        for passes in (1, 2, 5):
            model, _ = _lda(bench, name, 0.1, passes)
            found = perplexity(fit_in(whole.vocabulary, model), bench.split(name).test)
            known = len(words.intersection(model.vocabulary.words)) / len(words)
            change = f"{found / best - 1:+.1%}"
            rows.append((name, f"10%, {passes} passes", f"{found:.0f}", change, f"{known:.0%}"))
    header = ["corpus", "learnt from", "perplexity", "change", "words"]
    print_table(f"LDA by passes, K={_TOPICS}", header, rows)


def passes_speed(bench: Bench) -> None:
    _lda(bench, "20news", 0.02, 1)  # starts the workers
    rows = []
    for share, passes in ((0.1, 3), (0.1, 5), (1, 0)):
        model, seconds = _lda(bench, "20news", share, passes)
        rows.append((f"{share:.0%}, {passes} passes", seconds, _perplexity(bench, "20news", model)))
    bench.spark.sparkContext.setCheckpointDir(str(bench.scratch / "checkpoints"))
    split = split_of(bench.table("20news"))
    _, fit = mllib.train(bench.spark, split, _TOPICS, **mllib.TUNED_EM)
    rows.append(("MLlib's tuned EM", fit.seconds, perplexity(fit, split.test)))
    print_table(
        f"Learning {_TOPICS} topics of 20 Newsgroups",
        ["system", "seconds", "share of MLlib's time", "perplexity"],
        ((name, f"{s:.0f}", f"{s / fit.seconds:.2f}", f"{p:.0f}") for name, s, p in rows),
    )


def learn_themes(bench: Bench, corpus: Path, seed: int = 0, **options: int) -> TopicModel:
    folder = bench.scratch / "themes"
    bench.write("learn", corpus, "--seed", seed, out=folder, learn=options | {"learner": "themes"})
    return topicscan.load(folder)


def top_topics(model: TopicModel, texts: list[str]) -> np.ndarray:
    return np.nan_to_num(model.infer(texts, min_confidence=0)).argmax(axis=1)


def passes_themes(bench: Bench) -> None:
    ways, corpus = ((0.05, 0), (0.05, 3), (0.2, 3), (1, 0)), bench.scratch / "texts.parquet"

    def row(name: str) -> list[str]:
        train, test = parts(bench, name)
        pq.write_table(pa.table({"id": train.rows, "text": train.texts}), corpus)
        cells, topics = [name, f"{len(train.texts):,}"], len(set(train.labels))
        for share, passes in ways:
            options = {"sample_docs": int(share * len(train.texts)), "passes": passes}
            model = learn_themes(bench, corpus, topics=topics, **options)
            found = top_topics(model, test.texts)
            cells.append(f"{100 * normalized_mutual_info_score(test.labels, found):.1f}")
        return cells

    header = ["corpus", "documents", *(f"{share:.0%}, {passes} passes" for share, passes in ways)]
    print_table("Themes by passes: NMI x 100", header, map(row, CORPORA))
