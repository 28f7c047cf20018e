"""Draw a fair sample to the driver: the rows with the smallest hashes, wherever they are stored."""

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from topicscan.engine.cluster import run_tasks
from topicscan.engine.corpus import Corpus, column
from topicscan.engine.driver import check_sample_fits
from topicscan.engine.facts import TEXT_AND_ROWS, Sample
from topicscan.engine.progress import log
from topicscan.engine.settings import DriverSettings
from topicscan.engine.tracking import spark_progress
from topicscan.engine.versions import to_arrow
from topicscan_udfs.engine.statuses import MOST_DOCUMENT_BYTES, SOURCE, TEXT, check_utf8
from topicscan_udfs.errors import InputError

# The first pass counts rows by this many leading bits of their hash.
_BUCKET_BITS = 14


def text_size(corpus: Corpus) -> Column:
    return F.octet_length(F.concat_ws("", TEXT) if corpus.ready_tokens else TEXT)


def is_usable(corpus: Corpus) -> Column:
    return text_size(corpus).between(1, MOST_DOCUMENT_BYTES)


def draw_of(corpus: Corpus, seed: int) -> Column:
    """A row's hash. With the id in it, copies of one text are not all taken or all left."""
    return F.xxhash64(F.lit(seed).cast("long"), TEXT, column(corpus.copied[0]).cast("string"))


def candidates(corpus: Corpus, seed: int, *also: str) -> DataFrame:
    """The usable rows, with their size, their draw, and a place in an order that ignores ids."""
    return corpus.frame.where(is_usable(corpus)).select(
        TEXT,
        SOURCE,
        *also,
        text_size(corpus).alias("size"),
        draw_of(corpus, seed).alias("draw"),
        F.xxhash64(TEXT, F.lit(seed).cast("long")).alias("order"),
    )


def fetch(frame: DataFrame) -> pa.Table:
    """Bring rows with TEXT and SOURCE to the driver."""
    rows = to_arrow(frame)
    for batch in rows.to_batches():
        check_utf8(batch[TEXT], batch[SOURCE])
    return rows


def large_texts(rows: pa.Table) -> pa.ChunkedArray:
    """With 64-bit offsets, since a sample may pass 2 GB."""
    has_lists = pa.types.is_list(rows[TEXT].type)
    return rows[TEXT].cast(pa.large_list(pa.large_string()) if has_lists else pa.large_string())


def _fitting(counts: np.ndarray, sizes: np.ndarray, settings: DriverSettings) -> int:
    """How many leading items stay within both limits."""
    most_bytes = settings.sample_megabytes * 1e6
    return int(((counts.cumsum() <= settings.sample_docs) & (sizes.cumsum() <= most_bytes)).sum())


def draw_sample(corpus: Corpus, settings: DriverSettings, seed: int) -> Sample:
    """Two reads: one finds the hash below which enough rows lie, and one fetches those rows."""
    pool, bucket = candidates(corpus, seed), F.shiftright("draw", 64 - _BUCKET_BITS)
    origin = corpus.name, partial(run_tasks, corpus.spark), corpus
    census = to_arrow(pool.groupBy(bucket.alias("bucket")).agg(F.count("*"), F.sum("size")))
    buckets, counts, sizes = (part.to_numpy() for part in census.sort_by("bucket").columns)
    if not len(buckets):
        return Sample(large_texts(fetch(pool.limit(0))), 0, *origin)
    last = min(_fitting(counts, sizes, settings), len(buckets) - 1)
    check_sample_fits(int(sizes[: last + 1].sum()), settings)
    rows = fetch(pool.where(bucket <= int(buckets[last])))

    by_draw = pc.sort_indices(rows["draw"]).to_numpy()
    size = max(1, _fitting(np.ones(len(rows)), rows["size"].to_numpy()[by_draw], settings))
    if size < min(counts.sum(), settings.sample_docs):
        log.info("The sample stops at learn.sample_megabytes = %g.", settings.sample_megabytes)
    chosen = by_draw[:size]
    in_order = chosen[np.argsort(rows["order"].to_numpy()[chosen])]
    return Sample(large_texts(rows).take(in_order), int(counts.sum()), *origin)


def sample_to_learn_from(corpus: Corpus, settings: DriverSettings, seed: int) -> Sample:
    with spark_progress(corpus.spark, "Drawing the sample"):
        sample = draw_sample(corpus, settings, seed)
    if not sample.drawn_from:
        raise InputError(f"{corpus.name} has no text to learn from. Check ", TEXT_AND_ROWS, ".")
    sizes = f"{len(sample.texts):,}", f"{sample.drawn_from:,}"
    log.info("The sample has %s of %s documents with text.", *sizes)
    return sample
