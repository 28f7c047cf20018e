"""Fit the classes' topics on the executors. Only the background comes back between rounds."""

from dataclasses import replace
from functools import partial
from operator import add

import numpy as np
from pyspark import RDD, StorageLevel
from pyspark.sql import functions as F

from topicscan.engine.corpus import LABELS, Corpus
from topicscan.engine.jobs import visit
from topicscan.engine.progress import progress
from topicscan.engine.sampling import draw_of, is_usable
from topicscan.relevance.classes import Classes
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
) -> RDD[RelevantSet]:
    copies = corpus.frame.where(is_usable(corpus)).withColumn(LABELS, F.explode(LABELS))
    drawn = copies.where(classes.is_drawn(F.col(LABELS), draw_of(corpus, seed), rates))
    numbered = replace(
        corpus, frame=drawn.withColumn(LABELS, classes.number_of(F.col(LABELS))), carried=[LABELS]
    )
    # Sorted by content, a class's documents are in the same order however the corpus is stored.
    by_class = (
        visit(numbered, WordsJob(lexicon))
        .rows.groupBy(LABELS)
        .agg(F.array_sort(F.collect_list("words")))
    )
    partitions = min(len(rates), corpus.frame.sparkSession.sparkContext.defaultParallelism)
    homes = _deal(classes.text_bytes * rates, partitions)
    return (
        by_class.rdd.map(tuple)
        .partitionBy(partitions, lambda number: homes[number])
        .map(partial(unpack_set, seed=seed))
    )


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
    history = [
        _relevant_sets(corpus, classes, rates, lexicon, plan.seed).persist(
            StorageLevel.MEMORY_AND_DISK
        )
    ]

    def run(round: Round) -> np.ndarray:
        shared = history[-1].context.broadcast(round)
        history.append(
            history[-1]
            .map(lambda each: advance(each, shared.value))
            .persist(StorageLevel.MEMORY_AND_DISK)
        )
        summed = (
            history[-1].mapPartitions(lambda sets: [summed_background(sets, words)]).treeReduce(add)
        )
        history[-2].unpersist()
        report(round.number + 1, round_count(plan))
        return summed

    with progress(f"Fitting {len(rates)} classes", "rounds") as report:
        sizes = np.zeros(len(rates), np.int64)
        for number, size in (
            history[0].map(lambda each: (each.number, len(each.documents.words))).collect()
        ):
            sizes[number] = size
        background = run_rounds(plan, frequencies, frequencies.sum(), sizes, run)
        counts = stack_counts(history[-1].mapPartitions(role_counts).collect(), (len(rates), words))
    history[-1].unpersist()
    return counts, background
