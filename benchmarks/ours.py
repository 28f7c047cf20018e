"""Our own topics, in the form that the scorer takes."""

import time

import numpy as np

from benchmarks.bench import CORES, Fit, Split
from topicscan.lda.model import LdaModel
from topicscan.text.vocabulary import Vocabulary
from topicscan.topics.provenance import Provenance
from topicscan_udfs.lda.sampler import Schedule
from topicscan_udfs.lda.schedule import fit_topics


def fit_of(model: LdaModel, seconds: float = 0) -> Fit:
    return Fit(model.topic_word(), model.topics.alpha, seconds)


def columns_of(model: LdaModel, words: list[str]) -> np.ndarray:
    """Φ for these words: zero for those that the model lacks."""
    places = {word: place for place, word in enumerate(model.vocabulary.words)}
    return np.pad(model.topic_word(), [(0, 0), (0, 1)])[:, [places.get(w, -1) for w in words]]


def fit_in(vocabulary: Vocabulary, model: LdaModel) -> Fit:
    columns = columns_of(model, vocabulary.words) + 1e-9
    return Fit(columns / columns.sum(axis=1, keepdims=True), model.topics.alpha, 0)


def our_model(
    split: Split, topics: int, sweeps: int, seed: int, threads: int = CORES, **options: bool
) -> LdaModel:
    shape = len(split.vocabulary.words), topics
    counts = fit_topics(split.train, shape, Schedule(sweeps), seed, threads, **options)
    return LdaModel(split.vocabulary, counts, seed, {}, Provenance())


def our_fit(
    split: Split, topics: int, sweeps: int, seed: int, threads: int = CORES, **options: bool
) -> Fit:
    started = time.perf_counter()
    model = our_model(split, topics, sweeps, seed, threads, **options)
    return fit_of(model, time.perf_counter() - started)
