"""Choose the number of topics, by fitting candidates side by side as Spark tasks."""

from collections.abc import Sequence
from typing import Any

from pyspark.sql import SparkSession

from topicscan.settings import LearnSettings
from topicscan.spark.session import task_threads
from topicscan.spark.tracking import spark_progress
from topicscan.stages.fitting import schedule_of
from topicscan_udfs.documents import Documents
from topicscan_udfs.errors import InputError
from topicscan_udfs.lda.candidates import Candidate, Trial, best_of, hold_out

# `auto` tries the first of these, and then those of the second around the winner.
_COARSE = (2, 5, 10, 20, 50, 100, 200)
_FINE = (3, 4, 6, 7, 8, 12, 15, 17, 25, 30, 35, 40, 60, 80, 120, 150)
_DOCUMENTS_PER_TOPIC = 4
_MOST_TOKENS, _MOST_SWEEPS = 2_000_000, 150


def _judged(spark: SparkSession, trial: Trial, counts: Sequence[int]) -> list[Candidate]:
    if not counts:
        return []
    context = spark.sparkContext
    shared, threads = context.broadcast(trial), task_threads(context)
    slowest_first = context.parallelize(sorted(counts, reverse=True), len(counts))
    with spark_progress(spark, f"Trying {', '.join(map(str, counts))} topics"):
        candidates = slowest_first.map(lambda count: shared.value.judge(count, threads)).collect()
    shared.destroy()
    return candidates


def choose_topics(
    spark: SparkSession,
    documents: Documents,
    vocabulary_size: int,
    options: LearnSettings,
    seed: int,
    least: int = 1,
) -> tuple[int, list[dict[str, Any]]]:
    """The chosen number, which is `least` or more, and the curve."""
    training, held_out = hold_out(documents, _MOST_TOKENS)
    if not held_out.size:
        raise InputError("The sample is too small to compare on. Give --topics one number.")
    schedule = schedule_of(options)._replace(sweeps=min(options.sweeps, _MOST_SWEEPS))
    trial = Trial(training, held_out, vocabulary_size, schedule, seed)
    unigram = trial._replace(schedule=schedule._replace(sweeps=1)).judge(1).perplexity
    if isinstance(options.topics, list):
        candidates = _judged(spark, trial, options.topics)
    else:
        most = max(min(training.size // _DOCUMENTS_PER_TOPIC, vocabulary_size), least, 2)
        coarse = sorted({min(max(count, least), most) for count in _COARSE})
        candidates = _judged(spark, trial, coarse)
        place = coarse.index(best_of(candidates, unigram).topics)
        around = coarse[max(place - 1, 0) : place + 2]
        between = {count for count in _FINE if around[0] < count < around[-1]} - {*coarse}
        candidates += _judged(spark, trial, sorted(between))
    best = best_of(candidates, unigram)
    return best.topics, [each._asdict() | {"chosen": each == best} for each in sorted(candidates)]
