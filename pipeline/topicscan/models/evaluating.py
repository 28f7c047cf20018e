"""Score a model of any kind on a corpus, in one pass."""

from dataclasses import replace

from pyspark.sql import functions as F

from topicscan.engine.corpus import Corpus
from topicscan.engine.facts import Summary
from topicscan.engine.jobs import run_over
from topicscan.engine.tracking import spark_progress
from topicscan.models.base import Model
from topicscan.models.settings import JobSettings
from topicscan_udfs.engine.statuses import LABELS

_MOST_SUMS = 1_000_000


def evaluate(corpus: Corpus, model: Model, settings: JobSettings) -> Summary:
    """Of a labelled corpus, only the rows with a label are scored."""
    facts, extras = corpus.facts, []
    if LABELS in corpus.frame.columns:
        corpus = replace(corpus, frame=corpus.frame.where(F.size(LABELS) > 0))
        extras = [F.col(LABELS)]
    results = run_over(corpus.copying_nothing(), model.scoring_job(facts, settings), extras)
    with spark_progress(corpus.spark, "Scoring"):
        totals, sums = results.sums(_MOST_SUMS)
    return model.scores(facts, settings, totals, sums)
