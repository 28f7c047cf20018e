"""Fit the classes' topics on the executors. Only the background comes back between rounds."""

from dataclasses import replace
from functools import partial

import numpy as np
from pyspark.sql import functions as F

from topicscan.engine.cluster import cluster_cores
from topicscan.engine.corpus import Corpus
from topicscan.engine.jobs import run_over
from topicscan.engine.progress import progress
from topicscan.engine.resident import Resident
from topicscan.engine.sampling import draw_of, is_usable
from topicscan.relevance.classes import Classes
from topicscan_udfs.engine.statuses import LABELS
from topicscan_udfs.relevance.fitting import (
    Plan,
    RelevantSet,
    RoleCounts,
    Round,
    advance,
    role_counts,
    round_count,
    run_rounds,
    stack_counts,
    summed_background,
    token_counts,
    unpack_set,
)
from topicscan_udfs.relevance.jobs import WordsJob
from topicscan_udfs.text.tokeniser import Lexicon


def _deal(sizes: np.ndarray, partitions: int) -> list[int]:
    """Each class's partition: the least loaded one, largest class first."""
    loads, homes = np.zeros(partitions), [0] * len(sizes)
    for number in np.argsort(-sizes):
        homes[number] = int(loads.argmin())
        loads[homes[number]] += sizes[number]
    return homes


def _relevant_sets(
    corpus: Corpus, classes: Classes, rates: np.ndarray, lexicon: Lexicon, seed: int
) -> Resident[RelevantSet]:
    copies = corpus.frame.where(is_usable(corpus)).withColumn(LABELS, F.explode(LABELS))
    drawn = copies.where(classes.is_drawn(F.col(LABELS), draw_of(corpus, seed), rates))
    numbered = replace(
        corpus, frame=drawn.withColumn(LABELS, classes.number_of(F.col(LABELS))), copied=[LABELS]
    )
    # Sorted by content, a class's documents are in the same order however the corpus is stored.
    by_class = (
        run_over(numbered, WordsJob(lexicon))
        .rows.groupBy(LABELS)
        .agg(F.array_sort(F.collect_list("words")))
    )
    partitions = min(len(rates), cluster_cores(corpus.spark))
    homes = _deal(classes.text_bytes * rates, partitions)
    return Resident.dealt(by_class, partial(unpack_set, seed=seed), homes)


def fit_class_topics(
    corpus: Corpus,
    classes: Classes,
    rates: np.ndarray,
    lexicon: Lexicon,
    frequencies: np.ndarray,
    plan: Plan,
) -> tuple[RoleCounts, np.ndarray]:
    """The counts, and the background that the classes shared.

    `rates` gives the share of each class to fit, and `frequencies` the corpus's word counts.
    """
    words = len(frequencies)
    with (
        _relevant_sets(corpus, classes, rates, lexicon, plan.seed) as sets,
        progress(f"Fitting {len(rates)} classes", "rounds") as report,
    ):

        def run(round: Round) -> np.ndarray:
            summed = sets.advance(advance, round, partial(summed_background, words=words))
            report(round.number + 1, round_count(plan))
            return summed

        sizes = np.zeros(len(rates), np.int64)
        for number, size in sets.collect(token_counts):
            sizes[number] = size
        background = run_rounds(plan, frequencies, frequencies.sum(), sizes, run)
        return stack_counts(sets.collect(role_counts), (len(rates), words)), background
