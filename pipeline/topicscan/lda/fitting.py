"""Run the sampler on the driver's cores, within its memory, and show its progress."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from topicscan.engine.driver import check_fits, driver_threads
from topicscan.engine.progress import progress
from topicscan.lda.settings import LearnSettings
from topicscan_udfs.kernels.documents import Documents
from topicscan_udfs.lda.candidates import best_seed
from topicscan_udfs.lda.continuing import Start, continue_topics
from topicscan_udfs.lda.convergence import training_perplexity
from topicscan_udfs.lda.learning import Watch, fit_topics
from topicscan_udfs.lda.sampler import Sampler, Schedule
from topicscan_udfs.lda.topics import TopicCounts

Curve = list[dict[str, float]]

_CURVE_POINTS = 30

# Word numbers, sort keys and temporaries, the assignment, two topic lists and the dense table.
_BYTES_PER_TOKEN = 64
# The sum over the averaged sweeps. A scan's Φ takes half of this in each worker.
_BYTES_PER_CELL = 8
# A cell that is not zero, on its way to the stored model. Averaging leaves up to 3 for a token.
_BYTES_PER_COUNT, _COUNTS_PER_TOKEN = 48, 3


def learning_bytes(tokens: int, words: int, topics: int) -> int:
    cells = words * topics
    counts = min(cells, _COUNTS_PER_TOKEN * tokens)
    return _BYTES_PER_TOKEN * tokens + _BYTES_PER_CELL * cells + _BYTES_PER_COUNT * counts


def check_learning_fits(tokens: int, words: int, topics: int, settings: LearnSettings) -> None:
    shape = f"{topics:,} topics of {words:,} words from {tokens:,} tokens"
    to_lower = "learn.topics", "text.max_words", "learn.sample_docs"
    check_fits(learning_bytes(tokens, words, topics), shape, settings, *to_lower)


def schedule_of(options: LearnSettings) -> Schedule:
    return Schedule(options.sweeps, options.alpha, options.beta)


@contextmanager
def _watching(
    activity: str, documents: Documents, sweeps: int, curve: Curve | None
) -> Iterator[Watch]:
    def watch(done: int, sampler: Sampler) -> None:
        if curve is not None and (done in (1, sweeps) or not done % -(-sweeps // _CURVE_POINTS)):
            perplexity = training_perplexity(documents, sampler.chain, sampler.alpha, sampler.beta)
            curve.append({"sweep": done, "perplexity": round(perplexity, 2)})
        report(done, sweeps)

    with progress(activity, "sweeps") as report:
        yield watch


def learn_topics(
    documents: Documents,
    shape: tuple[int, int],
    options: LearnSettings,
    seed: int,
    pins: np.ndarray | None = None,
    curve: Curve | None = None,
) -> TopicCounts:
    """The chain's progress is added to `curve`."""
    check_learning_fits(len(documents.words), *shape, options)
    with _watching(f"Learning {shape[1]} topics", documents, options.sweeps, curve) as watch:
        schedule, threads = schedule_of(options), driver_threads(options)
        seed = best_seed(documents, shape, schedule, seed, pins)
        return fit_topics(
            documents, shape, schedule, seed, threads, watch, pins, options.grouped_start
        )


def learn_topics_from(
    documents: Documents, start: Start, options: LearnSettings, seed: int, curve: Curve
) -> TopicCounts:
    wanted, (words, topics) = options.one_count("With --from"), start.topics.counts.shape
    check_learning_fits(len(documents.words), words, wanted or topics, options)
    with _watching("Learning from the earlier topics", documents, options.sweeps, curve) as watch:
        threads = driver_threads(options)
        return continue_topics(documents, start, wanted, schedule_of(options), seed, threads, watch)
