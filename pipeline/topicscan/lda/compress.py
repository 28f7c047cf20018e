"""The other first phase: summarise the whole corpus, in the memory that a sample would take."""

import math
from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from topicscan.engine.corpus import Corpus
from topicscan.engine.facts import Sample
from topicscan.engine.jobs import run_over
from topicscan.engine.progress import log
from topicscan.engine.sampling import draw_of
from topicscan.engine.tracking import spark_progress
from topicscan.engine.versions import to_arrow
from topicscan.text.corpus_words import corpus_vocabulary
from topicscan.text.phrases import with_phrases
from topicscan.text.settings import TextSettings
from topicscan.text.vocabulary import Vocabulary
from topicscan_udfs.errors import InputError, Setting
from topicscan_udfs.kernels.documents import Documents
from topicscan_udfs.lda.compressing import (
    CHUNK,
    SUMMARY_COLUMNS,
    CorpusSummary,
    compress_chunks,
    summary_of,
)
from topicscan_udfs.text.jobs import NumberingJob
from topicscan_udfs.text.rules import TextRules
from topicscan_udfs.text.tokeniser import Lexicon

_CHUNK_DOCUMENTS, _CHUNK_TOKENS = 5_000, 5_000_000
# With fewer groups in a chunk, each would mix many themes. So a larger cut takes several levels.
_LEAST_SHARE = 0.05


def _one_level(rows: DataFrame, chunks: int, share: float, seed: int) -> DataFrame:
    """A chunk is the rows of one hash, so the result does not depend on how they are stored."""
    chunked = rows.withColumn(CHUNK, F.pmod("draw", F.lit(chunks))).repartition(chunks, CHUNK)
    return chunked.sortWithinPartitions(CHUNK, "draw").mapInArrow(
        partial(compress_chunks, share, seed), from_arrow_schema(SUMMARY_COLUMNS)
    )


def _summarise(
    corpus: Corpus, lexicon: Lexicon, sizes: tuple[int, int], share: float, seed: int
) -> CorpusSummary:
    """`sizes` are the corpus's documents and tokens, and the summary has `share` of each."""
    drawn = corpus.frame.withColumn("draw", draw_of(corpus, seed))
    rows = run_over(replace(corpus, frame=drawn, copied=["draw"]), NumberingJob(lexicon)).rows
    rows = rows.where(F.col("words").isNotNull()).select(
        "draw", F.lit(1.0).alias("weight"), "words"
    )
    levels = math.ceil(math.log(share, _LEAST_SHARE))
    step, chunks = share ** (1 / levels), max(sizes[0] / _CHUNK_DOCUMENTS, sizes[1] / _CHUNK_TOKENS)
    for level in range(levels):
        rows = _one_level(rows, math.ceil(chunks * step**level), step, seed)
    with spark_progress(corpus.spark, "Compressing"):
        return summary_of(to_arrow(rows).sort_by("draw"))


def compressed(
    sample: Sample, rules: TextRules, text: TextSettings, seed: int, seed_lines: Iterable[str] = ()
) -> tuple[Vocabulary, Documents, CorpusSummary]:
    """The corpus's vocabulary, the sample in it, and a summary of the sample's size."""
    if not sample.corpus:
        raise InputError(
            Setting("learn.compress"), " needs Spark. Raise learn.sample_docs instead."
        )
    vocabulary = corpus_vocabulary(sample.corpus, sample, rules, text, seed_lines)
    sizes = sample.drawn_from, int(vocabulary.token_counts.sum())
    documents = vocabulary.lexicon.tokeniser().documents(sample.texts)
    if text.phrases:
        vocabulary, documents = with_phrases(vocabulary, sample.texts, documents)
    share = len(sample.texts) / sample.drawn_from
    summary = _summarise(sample.corpus, vocabulary.lexicon, sizes, share, seed)
    log.info("The summary has %s pseudo-documents.", f"{summary.documents.size:,}")
    return vocabulary, documents, summary
