"""Our own topics, in the form that the scorer takes."""

import time

from benchmarks.bench import CORES, Fit, Split
from topicscan.lda.model import LdaModel
from topicscan_udfs.lda.learning import fit_topics
from topicscan_udfs.lda.sampler import Schedule


def fit_of(model: LdaModel, seconds: float = 0) -> Fit:
    return Fit(model.topic_word(), model.topics.alpha, seconds)


def our_model(
    split: Split, topics: int, sweeps: int, seed: int, threads: int = CORES, **options: bool
) -> LdaModel:
    shape = len(split.vocabulary.words), topics
    counts = fit_topics(split.train, shape, Schedule(sweeps), seed, threads, **options)
    return LdaModel(split.vocabulary, counts, seed, {}, {})


def our_fit(
    split: Split, topics: int, sweeps: int, seed: int, threads: int = CORES, **options: bool
) -> Fit:
    started = time.perf_counter()
    model = our_model(split, topics, sweeps, seed, threads, **options)
    return fit_of(model, time.perf_counter() - started)
