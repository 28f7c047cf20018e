"""The ways to learn within one memory budget, beside LDA on everything."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.bench import Bench, print_table, split_of
from benchmarks.ours import columns_of, fit_in
from benchmarks.scorer import npmi, perplexity
from topicscan.lda.model import LdaModel
from topicscan_udfs.runtime.locations import local_location

_BUDGET, _RARE_DOCUMENTS = 0.1, 40
_RARE_WORDS = [f"planted{number}" for number in range(100)]
_RARE_TOPIC = (zipf := 1 / np.arange(3, 103)) / zipf.sum()


def _with_rare_topic(bench: Bench, seed: int) -> pa.Table:
    """Each planted document has 60 words of the topic, and 40 of the corpus at large."""
    random, split = np.random.default_rng(seed), bench.split("20news")
    texts = [
        " ".join(
            random.permutation(
                [
                    *random.choice(_RARE_WORDS, 60, p=_RARE_TOPIC),
                    *(split.vocabulary.words[w] for w in random.choice(split.train.words, 40)),
                ]
            )
        )
        for _ in range(_RARE_DOCUMENTS)
    ]
    news = bench.table("20news").filter(pc.field("split") == "train")["text"].to_pylist()
    return pa.table({"id": range(len(news) + len(texts)), "text": news + texts})


def _models(bench: Bench, seed: int) -> dict[str, LdaModel]:
    corpus, table = bench.scratch / "planted.parquet", _with_rare_topic(bench, seed)
    pq.write_table(table, corpus)
    folder, mixtures, refined = (str(bench.scratch / name) for name in ("model", "out", "refined"))

    def learn(**options: object) -> LdaModel:
        return bench.learn(corpus, folder, "--seed", seed, learn={"topics": 100} | options)

    budget = int(_BUDGET * len(table))
    sampled = learn(sample_docs=budget)
    bench.scan(corpus, folder, mixtures, "--refined-model", refined)
    return {
        "sample": sampled,
        "compress": learn(sample_docs=budget, compress=True),
        "sample, then refine": LdaModel.read(local_location(refined)),
        "sample, then 5 passes": learn(sample_docs=budget, passes=5),
        "standard LDA": learn(),
    }


def first_phases(bench: Bench) -> None:
    scores: dict[str, list[tuple[float, ...]]] = {}
    for seed in range(bench.runs):
        models = _models(bench, seed)
        small, whole = (
            split_of(bench.table("20news"), models[name].vocabulary)
            for name in ("sample", "standard LDA")
        )
        for name, model in models.items():
            recovery = np.minimum(columns_of(model, _RARE_WORDS), _RARE_TOPIC).sum(axis=1).max()
            scores.setdefault(name, []).append(
                (
                    perplexity(fit_in(small.vocabulary, model), small.test),
                    npmi(fit_in(whole.vocabulary, model), whole),
                    recovery,
                    len(model.vocabulary.words),
                )
            )
    rows = []
    for name, runs in scores.items():
        fit, coherence, _, words = np.mean(runs, axis=0)
        recoveries = ", ".join(f"{run[2]:.2f}" for run in runs)
        rows.append((name, f"{fit:.0f}", f"{coherence:.3f}", recoveries, f"{words:,.0f}"))
    header = ["method", "perplexity", "NPMI", "rare topic, by seed", "words"]
    print_table(f"K=100 in the memory of a {_BUDGET:.0%} sample", header, rows)
