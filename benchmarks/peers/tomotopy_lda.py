"""tomotopy, with our starting priors and its own learning of α."""

import time
import warnings
from collections.abc import Iterator

import numpy as np
import tomotopy

from benchmarks.bench import CORES, Fit, Split, as_lists
from topicscan_udfs.lda.sampler import LEAST_SAMPLING_BETA


def _loaded(split: Split, topics: int, seed: int, like_ours: bool = True) -> tomotopy.LDAModel:
    priors = {"alpha": 5 / topics, "eta": LEAST_SAMPLING_BETA} if like_ours else {}
    model = tomotopy.LDAModel(k=topics, seed=seed, **priors)
    for words in as_lists(split.train):
        if len(words):
            model.add_doc(words.astype(str).tolist())
    return model


def _advanced(model: tomotopy.LDAModel, split: Split, *sweeps: int) -> Fit:
    started = time.perf_counter()
    with warnings.catch_warnings(action="ignore"):  # that threads make its seed unreliable
        model.train(*sweeps, workers=CORES)
    seconds = time.perf_counter() - started

    # A word that it never saw gets the smoothing alone, as in the other systems.
    seen = np.array([model.get_topic_word_dist(topic) for topic in range(model.k)])
    topic_word = np.repeat(seen.min(axis=1, keepdims=True), len(split.vocabulary.words), axis=1)
    topic_word[:, [int(word) for word in model.used_vocabs]] = seen
    topic_word = topic_word / topic_word.sum(axis=1, keepdims=True, dtype=float)
    return Fit(topic_word, np.array(model.alpha, float), seconds)


def train(split: Split, topics: int, sweeps: int, seed: int) -> tuple[tomotopy.LDAModel, Fit]:
    model = _loaded(split, topics, seed)
    return model, _advanced(model, split, sweeps)


def at_defaults(split: Split, topics: int) -> Fit:
    return _advanced(_loaded(split, topics, 0, like_ours=False), split)


def states(split: Split, topics: int, sweeps: int, step: int) -> Iterator[Fit]:
    """The topics after every `step` sweeps of one chain, each with the seconds of its step."""
    model = _loaded(split, topics, 0)
    return (_advanced(model, split, step) for _ in range(sweeps // step))


def infer(
    model: tomotopy.LDAModel, documents: list[np.ndarray], sweeps: int
) -> tuple[np.ndarray, float]:
    """The mixtures on one thread, and the seconds that they took."""
    prepared = [model.make_doc(words.astype(str).tolist()) for words in documents]
    started = time.perf_counter()
    mixtures, _ = model.infer(prepared, sweeps, together=True, workers=1)
    return np.array(mixtures), time.perf_counter() - started
