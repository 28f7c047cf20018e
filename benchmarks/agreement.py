"""Our default topics beside every peer's: their coherence, and their agreement with the labels."""

from collections.abc import Callable
from functools import partial
from itertools import product

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sklearn.metrics import normalized_mutual_info_score

from benchmarks.bench import Bench, Fit, Split, as_lists, print_table
from benchmarks.ours import our_fit
from benchmarks.peers import gensim_lda, mallet, mllib, tomotopy_lda
from benchmarks.scorer import mixtures, npmi, perplexity
from topicscan.sections import LearnSettings

_PEER_SWEEPS, _GENSIM_PASSES = 500, 10
_MLLIB = {"optimizer": "em", "maxIter": 50, "docConcentration": [1.05], "topicConcentration": 1.02}


def _nmi(fit: Fit, split: Split, table: pa.Table) -> float:
    """Of the test documents that have one label, and their largest topics."""
    labels = table.filter(pc.field("split") == "test")["labels"].to_pylist()
    pairs = zip(as_lists(split.test), labels, strict=True)
    documents, truth = zip(
        *((d, each[0]) for d, each in pairs if len(d) and len(each) == 1), strict=True
    )
    return normalized_mutual_info_score(truth, mixtures(fit, documents).argmax(axis=1))


def _kept(bench: Bench, name: str, train: Callable[..., Fit], *arguments: object) -> Fit:
    """Peers take most of an hour, so their fits stay in the scratch folder."""
    if not (file := bench.scratch / f"{name}.npz").exists():
        np.savez(file, *train(*arguments))
    return Fit(*np.load(file).values())


def _mllib(bench: Bench, split: Split, topics: int, seed: int) -> Fit:
    bench.spark.sparkContext.setCheckpointDir(str(bench.scratch / "checkpoints"))
    return mllib.train(bench.spark, split, topics, seed=seed, **_MLLIB)[1]


def topic_agreement(bench: Bench) -> None:
    peers: dict[str, Callable[[Split, int, int], Fit]] = {
        "tomotopy": lambda split, k, seed: tomotopy_lda.train(split, k, _PEER_SWEEPS, seed)[1],
        "MALLET": lambda split, k, seed: mallet.train(split, k, _PEER_SWEEPS, seed, bench.scratch),
        "gensim": lambda split, k, seed: gensim_lda.train(split, k, _GENSIM_PASSES, seed),
        "MLlib": partial(_mllib, bench),
    }
    rows = []
    for name, topics in product(("reuters", "20news"), (20, 100)):
        table, split, scores = (
            bench.table(name),
            bench.split(name),
            {system: [] for system in ("topicscan", *peers)},
        )
        for seed, system in product(range(bench.runs), scores):
            if system not in peers:
                fit = our_fit(split, topics, LearnSettings().sweeps, seed)
            elif seed < bench.peer_runs:
                key = f"{system}-{name}-{topics}-{seed}"
                fit = _kept(bench, key, peers[system], split, topics, seed)
            else:
                continue
            scores[system].append((npmi(fit, split), _nmi(fit, split, table)))
        for system, runs in scores.items():
            cells = (
                f"{np.mean(each):.3f} ± {np.ptp(each) / 2:.3f}" for each in zip(*runs, strict=True)
            )
            rows.append((name, topics, system, *cells))
    header = ["corpus", "K", "system", "NPMI", "NMI"]
    print_table("Topics: the mean over seeds, and half their range", header, rows)


def grouped_start(bench: Bench) -> None:
    rows = []
    for name, is_grouped in product(("20news", "reuters"), (False, True)):
        table, split, sweeps = bench.table(name), bench.split(name), LearnSettings().sweeps
        fits = (our_fit(split, 100, sweeps, n, grouped_start=is_grouped) for n in range(bench.runs))
        runs = [
            (npmi(fit, split), _nmi(fit, split, table), perplexity(fit, split.test), fit.seconds)
            for fit in fits
        ]
        means = (
            f"{mean:.{digits}f}"
            for mean, digits in zip(np.mean(runs, 0), (3, 3, 0, 1), strict=True)
        )
        rows.append((name, "groups" if is_grouped else "random", *means))
    header = ["corpus", "start", "NPMI", "NMI", "perplexity", "seconds"]
    print_table("LDA at K=100, by the start of its chain: the mean over seeds", header, rows)
