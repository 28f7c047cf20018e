"""Held-out perplexity as an Evaluator, to tune a topic model without labels."""

import math
from typing import Any

from pyspark.ml.evaluation import Evaluator
from pyspark.ml.util import DefaultParamsReadable, DefaultParamsWritable
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from topicscan.ml.frames import column_or_field, working_on
from topicscan.ml.params import KeywordParams, param
from topicscan_udfs.errors import InputError
from topicscan_udfs.lda.completion import LOG_SCALE

COMPLETION_FIELDS = ("logLikelihood", "scoredTokens", "knownTokens")


def completion_totals(dataset: DataFrame, completion: Column) -> tuple[float, int]:
    """The logarithm of the perplexity, and the number of known words."""
    logs, *tokens = (F.col("scores")[name] for name in COMPLETION_FIELDS)
    # Summed as integers, so that the order of the rows changes no bit.
    sums = map(F.sum, [(logs * LOG_SCALE).cast("long"), *tokens])
    [(total, scored, known)] = dataset.select(completion.alias("scores")).agg(*sums).collect()
    if not scored:
        raise InputError(
            "No document can be scored. That takes two known words, or for GTRF two sentences."
        )
    return -total / LOG_SCALE / scored, known


class PerplexityEvaluator(KeywordParams, Evaluator, DefaultParamsReadable, DefaultParamsWritable):
    """The perplexity of a OneScanLDA or GTRF that was given the same `completionCol`.

    >>> lda = OneScanLDA(completionCol="completion")
    >>> CrossValidator(estimator=lda, estimatorParamMaps=grid, evaluator=PerplexityEvaluator())
    """

    completionCol, getCompletionCol, setCompletionCol = param(
        "completionCol", "The topic model's column of held-out scores."
    )

    def _defaults(self) -> dict[str, Any]:
        return {"completionCol": "completion"}

    def isLargerBetter(self) -> bool:
        return False

    def _evaluate(self, dataset: DataFrame) -> float:
        name = self.getCompletionCol()
        with working_on(dataset):
            if (completion := column_or_field(dataset, name)) is None:
                raise InputError(
                    f"There is no column {name!r}. Give the topic model completionCol={name!r}."
                )
            return math.exp(completion_totals(dataset, completion)[0])
