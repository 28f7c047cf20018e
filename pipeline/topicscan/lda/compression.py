"""Summarise the whole corpus for the sampler, in the memory that a sample would take."""

import math
from dataclasses import replace
from functools import partial

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from topicscan.spark.cluster import spark_progress, to_arrow
from topicscan.spark.driver import Sample
from topicscan.spark.jobs import Corpus, draw_of, run_over
from topicscan.spark.progress import log
from topicscan.text.word_counts import with_phrases
from topicscan.topics.corpus import corpus_vocabulary
from topicscan.topics.plan import TopicPlan, TrainingData
from topicscan_udfs.lda.compression import (
    CHUNK,
    SUMMARY_COLUMNS,
    CorpusSummary,
    compress_chunks,
    summary_of,
)
from topicscan_udfs.text.jobs import NumberingJob
from topicscan_udfs.text.tokeniser import Lexicon

_CHUNK_DOCUMENTS, _CHUNK_TOKENS = 5_000, 5_000_000
# With fewer groups in a chunk, each would mix many themes. So a larger cut takes several levels.
_LEAST_SHARE = 0.05


def _one_level(rows: DataFrame, chunks: int, share: float, seed: int) -> DataFrame:
    """Compress the rows by chunks. A hash cuts those, so the rows' storage changes nothing."""
    chunked = rows.withColumn(CHUNK, F.pmod("draw", F.lit(chunks))).repartition(chunks, CHUNK)
    return chunked.sortWithinPartitions(CHUNK, "draw").mapInArrow(
        partial(compress_chunks, share, seed), from_arrow_schema(SUMMARY_COLUMNS)
    )


def _summarise(
    corpus: Corpus, lexicon: Lexicon, chunks: float, share: float, seed: int
) -> CorpusSummary:
    """Return a summary with `share` of the corpus's documents, and of its tokens."""
    drawn = corpus.frame.withColumn("draw", draw_of(corpus, seed))
    rows = run_over(replace(corpus, frame=drawn, copied=["draw"]), NumberingJob(lexicon)).rows
    rows = rows.where(F.col("words").isNotNull())
    rows = rows.select("draw", F.lit(1.0).alias("weight"), "words")
    levels = math.ceil(math.log(share, _LEAST_SHARE))
    step = share ** (1 / levels)
    for level in range(levels):
        rows = _one_level(rows, math.ceil(chunks * step**level), step, seed)
    with spark_progress(corpus.spark, "Compressing"):
        return summary_of(to_arrow(rows).sort_by("draw"))


def compressed(corpus: Corpus, sample: Sample, plan: TopicPlan) -> TrainingData:
    """Return the corpus's vocabulary, the sample in it, and a summary of the sample's size."""
    vocabulary = corpus_vocabulary(corpus, sample, plan.rules, plan.text, plan.seed_lines)
    tokens = int(vocabulary.token_counts.sum())
    chunks = max(sample.drawn_from / _CHUNK_DOCUMENTS, tokens / _CHUNK_TOKENS)
    documents = vocabulary.lexicon.tokeniser().documents(sample.texts)
    if plan.text.phrases:
        vocabulary, documents = with_phrases(vocabulary, sample.texts, documents)
    share = len(sample.texts) / sample.drawn_from
    summary = _summarise(corpus, vocabulary.lexicon, chunks, share, plan.seed)
    log.info("The summary has %s pseudo-documents.", f"{summary.documents.size:,}")
    return TrainingData(vocabulary, documents, summary)
