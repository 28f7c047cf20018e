"""Turn every document into a graph."""

import os
from dataclasses import replace

from pyspark.sql import SparkSession

from topicscan.engine.corpus import Corpus
from topicscan.engine.executors import check_executors, is_local
from topicscan.engine.jobs import Visit, visit
from topicscan.settings import Settings
from topicscan_udfs.gtrf.parsing.job import ParseJob
from topicscan_udfs.gtrf.parsing.parsers import Parser
from topicscan_udfs.text.rules import TextRules

_TASK_BYTES, _USUAL_PARTITION_BYTES = 2 << 20, 32 << 20


def model_path(spark: SparkSession, given: str | None) -> str | None:
    """On a cluster, a relative path is beside each executor, where --archives are unpacked."""
    path = given and os.path.expanduser(given)
    return (
        os.path.abspath(path)
        if path and is_local(spark.sparkContext) and os.path.isdir(path)
        else given
    )


def chosen_parser(spark: SparkSession, settings: Settings) -> Parser:
    options, languages = settings.parse, settings.text.language or []
    language = next((code.lower() for code in languages if code != "none"), "en")
    return Parser(options.required_parser(), model_path(spark, options.model), language)


def ready_to_parse(corpus: Corpus, parser: Parser) -> Corpus:
    """Check the parser before the long work, and share that work out."""
    parser.check_takes(corpus.ready_tokens)
    if not parser.is_neural:
        return corpus
    spark = corpus.frame.sparkSession
    check_executors(spark, parser.lacking)
    # Beside parsing, a shuffle costs nothing, and a task of Spark's usual size would take hours.
    cores = spark.sparkContext.defaultParallelism
    size = corpus.size or corpus.frame.rdd.getNumPartitions() * _USUAL_PARTITION_BYTES
    tasks = cores * (size // (cores * _TASK_BYTES) + 1)
    return replace(corpus, frame=corpus.frame.repartition(tasks))


def parse(corpus: Corpus, parser: Parser, rules: TextRules) -> Visit:
    return visit(ready_to_parse(corpus, parser), ParseJob(parser, rules))
