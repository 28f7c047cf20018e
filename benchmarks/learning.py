"""learn: its speed beside the single-machine samplers, and its topics beside MLlib's."""

import statistics
import time
from collections.abc import Callable

from benchmarks.bench import CORES, TRAINING_ROWS, Bench, Fit, Split, print_table, split_of
from benchmarks.peers import mallet, mllib, tomotopy_lda
from benchmarks.scorer import perplexity
from topicscan.commands.topics import learn_model, scan_corpus
from topicscan.lda import LdaModel
from topicscan.settings import LearnSettings
from topicscan.storage.lda import read_model
from topicscan.storage.places import local_place
from topicscan_udfs.lda.learning import Schedule, fit_topics

_SWEEPS = 200

# The best of these on the test rows counts as tuned, which favours MLlib.
_MLLIB_SETTINGS = [
    {"maxIter": 200, "learningOffset": 16.0},
    {"maxIter": 200, "learningOffset": 1.0, "subsamplingRate": 0.1, "topicConcentration": 0.05},
    {"optimizer": "em", "maxIter": 100, "docConcentration": [1.05], "topicConcentration": 1.02},
]


def our_fit(split: Split, topics: int, sweeps: int, seed: int) -> Fit:
    shape = len(split.vocabulary.words), topics
    started = time.perf_counter()
    counts = fit_topics(split.train, shape, Schedule(sweeps), seed, CORES)
    return fit_of(LdaModel(split.vocabulary, counts, seed, {}, {}), time.perf_counter() - started)


def fit_of(model: LdaModel, seconds: float = 0) -> Fit:
    return Fit(model.topic_word(), model.topics.alpha, seconds)


def learn_speed(bench: Bench) -> None:
    split = bench.news_split
    our_fit(split, 10, 10, 0)  # compiles the kernels
    systems: dict[str, Callable[[int, int], Fit]] = {
        "topicscan": lambda topics, seed: our_fit(split, topics, _SWEEPS, seed),
        "tomotopy": lambda topics, seed: tomotopy_lda.train(split, topics, _SWEEPS, seed)[1],
        "MALLET": lambda topics, seed: mallet.train(split, topics, _SWEEPS, seed, bench.scratch),
    }
    rows = []
    for topics in (100, 1000):
        results: dict[str, list[tuple[float, float]]] = {name: [] for name in systems}
        for seed in range(bench.runs):
            for name, train in systems.items():
                fit = train(topics, seed)
                results[name].append((fit.seconds, perplexity(fit, split.test)))
        medians = {
            name: [*map(statistics.median, zip(*runs, strict=True))]
            for name, runs in results.items()
        }
        for name, (seconds, score) in medians.items():
            ratio = seconds / medians["topicscan"][0]
            rows.append((topics, name, f"{seconds:.1f}", f"{ratio:.2f}", f"{score:.0f}"))
    title = f"Learning: {_SWEEPS} sweeps of {len(split.train.words):,} tokens on {CORES} threads"
    print_table(title, ["K", "system", "seconds", "times ours", "perplexity"], rows)


def topic_quality(bench: Bench) -> None:
    split = bench.news_split
    work = bench.workspace(bench.data("20news.parquet"), input=TRAINING_ROWS, learn={"topics": 100})
    started = time.perf_counter()
    ours = learn_model(work, str(bench.scratch / "model"))
    fits = {"topicscan, defaults": fit_of(ours, time.perf_counter() - started)}
    assert ours.vocabulary.words == split.vocabulary.words

    bench.spark.sparkContext.setCheckpointDir(str(bench.scratch / "checkpoints"))  # for EM
    for options in [{}, *_MLLIB_SETTINGS]:
        label = ", ".join(f"{key}={value}" for key, value in options.items()) or "defaults"
        fits[f"MLlib, {label}"] = mllib.train(bench.spark, split, 100, **options)[1]
    scores = {name: perplexity(fit, split.test) for name, fit in fits.items()}
    best = scores["topicscan, defaults"]
    rows = [
        (name, f"{fits[name].seconds:.0f}", f"{score:.0f}", f"{1 - best / score:.0%}")
        for name, score in scores.items()
    ]
    print_table(
        "Topic quality, K=100", ["system", "seconds", "perplexity", "ours is lower by"], rows
    )


def refinement(bench: Bench) -> None:
    learn = {"topics": 100, "sample_docs": bench.news_split.train.size // 10}
    model, mixtures, refined = (
        str(bench.scratch / name) for name in ("model", "mixtures", "refined")
    )
    rows = []
    for seed in range(bench.runs):
        work = bench.workspace(
            bench.data("20news.parquet"), input=TRAINING_ROWS, learn=learn, seed=seed
        )
        sampled = learn_model(work, model)
        scan_corpus(work, model, mixtures, refined)
        split = split_of(bench.news, sampled.vocabulary)
        fits = [
            fit_of(sampled),
            fit_of(read_model(local_place(refined))),
            our_fit(split, 100, LearnSettings().sweeps, seed),
        ]
        before, after, whole = (perplexity(fit, split.test) for fit in fits)
        scores = (f"{score:.0f}" for score in (before, after, whole))
        rows.append((seed, *scores, f"{(before - after) / (before - whole):.0%}"))
    header = ["seed", "10% sample", "refined", "all rows", "gap closed"]
    print_table("Refining, K=100: perplexity in the sample's vocabulary", header, rows)
