"""A corpus, the jobs that run over it, and the sample that is drawn from it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema
from pyspark.sql.types import ArrayType, DataType, NullType, StringType, StructField, StructType

from topicscan.sections import DriverSettings
from topicscan.spark.cluster import (
    cluster_cores,
    is_local,
    partition_count,
    resource_finder,
    to_arrow,
)
from topicscan.spark.driver import (
    CorpusFacts,
    Sample,
    Summary,
    check_sample_fits,
    count_within_limits,
    sampled_rows,
)
from topicscan.spark.tasks import check_executors, map_batches, run_tasks, share
from topicscan_udfs.errors import InputError, Setting
from topicscan_udfs.runtime.jobs import (
    EMBEDDING,
    FAULT,
    GRAPH,
    LABELS,
    MOST_DOCUMENT_BYTES,
    MOST_LABEL_CHARACTERS,
    ROW_ID,
    SOURCE,
    STATUS,
    SUMS_TABLE,
    TEXT,
    Job,
    OnBatches,
    ScalarJob,
    check_utf8,
    run_on_worker,
    side_column,
    side_fields,
    side_tables_of,
)

UNIT = "_unit"  # in an incremental pass: the hash of the row's unit
POSITION = "_place"  # for a sheet: sorting by it gives the input's order
TABLE = "_table"  # While they are written, it parts the result rows from the side tables.

# With a neural network, a task of Spark's usual size would take hours.
_SLOW_TASK_BYTES, _USUAL_PARTITION_BYTES = 2 << 20, 32 << 20
_BUCKET_BITS = 14  # A sample's first read counts rows by so many leading bits of their hash.
_SPARE_VECTORS = 1_000


def quoted(*parts: str) -> str:
    """Return the parts of a name as SQL spells them, in backticks."""
    return ".".join("`" + part.replace("`", "``") + "`" for part in parts)


def column(name: str) -> Column:
    """Return the column of exactly this name, dots and all."""
    return F.col(quoted(name))


@dataclass(frozen=True)
class Corpus:
    """A frame of texts, and the columns that an output copies from it."""

    frame: DataFrame  # the user's columns, then TEXT and SOURCE (the row's file, for messages)
    copied: Sequence[str]  # the id first, then the kept columns
    name: str
    size: int = 0  # of its files, if it is known
    most_rejects: int = 0  # It counts only where the frame has FAULT.
    parser: str | None = None  # if it is stored graphs, the one that made them

    @property
    def spark(self) -> SparkSession:
        return self.frame.sparkSession

    @property
    def facts(self) -> CorpusFacts:
        local = is_local(self.spark)
        return CorpusFacts(self.name, self.ready_tokens, self.size, self.parser, local)

    @property
    def ready_tokens(self) -> bool:
        return isinstance(self.frame.schema[TEXT].dataType, ArrayType)

    def with_positions(self) -> "Corpus":
        """Return the corpus with PLACE. Call this before any shuffle."""
        # Spark takes large files first, but each file's pieces in order. Names are unescaped, so
        # that they sort as the user's do. Only a URI has a slash.
        file = F.url_decode(F.replace(F.regexp_extract(SOURCE, "/.*", 0), F.lit("+"), F.lit("%2B")))
        position = F.struct(file.alias("file"), F.monotonically_increasing_id().alias("row"))
        return replace(self, frame=self.frame.withColumn(POSITION, position))

    def copying_nothing(self) -> "Corpus":
        return replace(self, copied=[])


def _is_text(kind: DataType) -> bool:
    return isinstance(kind, StringType | NullType)


def text_in(frame: DataFrame, text_column: str, name: str) -> Column:
    """Return a column as strings or lists of strings, and refuse others. `name` is the frame's."""
    kind = frame.schema[text_column].dataType
    is_list = isinstance(kind, ArrayType) and _is_text(kind.elementType)
    if not (is_list or _is_text(kind)):
        inner = getattr(kind, "elementType", kind)
        has_fields = isinstance(inner, StructType) and inner.names
        raise InputError(
            f"The column {text_column!r} of {name} holds {kind.simpleString()}. ",
            Setting("input.text_column"),
            " must name a column of strings, or of lists of strings.",
            f" Name a field inside it as {text_column}.FIELD." if has_fields else "",
        )
    return column(text_column).cast("array<string>" if is_list else "string")


def corpus_of(
    frame: DataFrame,
    text_column: str | Column = "text",
    copied: Sequence[str] = ("id",),
    name: str = "the input",
    ours: Mapping[str, Column] | None = None,
    also: Sequence[str] = (),
) -> Corpus:
    """Return a frame as a corpus, with `ours` added. Columns in `also` stay, but are not copied."""
    text = text_in(frame, text_column, name) if isinstance(text_column, str) else text_column
    if clashes := {TEXT, SOURCE, LABELS, GRAPH, UNIT, *(ours or ())}.intersection([*copied, *also]):
        raise InputError(f"The column name {clashes.pop()!r} is reserved. Rename it in {name}.")
    source = F.col(SOURCE) if SOURCE in frame.columns else F.lit(name)
    named = (each.alias(key) for key, each in {TEXT: text, SOURCE: source, **(ours or {})}.items())
    return Corpus(frame.select(*map(column, dict.fromkeys([*copied, *also])), *named), copied, name)


# Jobs: each is sent to a worker once, and mapped over Arrow batches.


@dataclass(frozen=True)
class Results:
    """What a job gives for a corpus. Nothing runs until one of its frames is used."""

    job: Job
    inputs: DataFrame
    apply: Callable[[DataFrame], DataFrame]
    side_tables: Mapping[str, pa.Schema]

    @property
    def frame(self) -> DataFrame:
        """The result rows, which have a STATUS, and the rows that hold the side tables."""
        return self.apply(self.inputs)

    @property
    def unwritten(self) -> list[str]:
        """The columns of `frame` that are no part of the result rows."""
        only_summed = [name for name in self.job.summed if name.startswith("_")]
        return [*only_summed, *map(side_column, self.side_tables)]

    @property
    def rows(self) -> DataFrame:
        return self.frame.where(F.col(STATUS).isNotNull()).drop(*self.unwritten)

    def side_table(self, name: str) -> DataFrame:
        """Return the rows of a side table, for a job whose result rows are not wanted."""
        return self.frame.select(F.inline(side_column(name)))

    def totals(self) -> list[Column]:
        """Return the aggregates over `frame`: rows by status, and each summed column."""
        counts = [f"count_if({STATUS} = '{status}') AS {status}" for status in self.job.statuses]
        sums = [f"coalesce(sum({name}), 0) AS {name}" for name in self.job.summed]
        return [*map(F.expr, counts + sums)]

    def sums(self, most: int) -> tuple[Summary, pa.Table]:
        """Return the totals, and up to `most` rows of SUMS_TABLE summed by key, from one pass."""
        key, *values = self.side_tables[SUMS_TABLE].names
        cells = self.frame.select("*", F.inline_outer(side_column(SUMS_TABLE)))
        sums = (F.sum(column(name)).alias(name) for name in values)
        table = to_arrow(cells.groupBy(key).agg(*sums, *self.totals()).sort(key).limit(most + 1))
        names = *self.job.statuses, *self.job.summed
        totals = {name: pc.sum(table[name]).as_py() or 0 for name in names}
        return totals, table.select([key, *values]).drop_null()


class Copying(Protocol):
    """An input, with the columns that an output copies from it."""

    @property
    def name(self) -> str: ...

    @property
    def copied(self) -> Sequence[str]: ...


def check_no_collision(corpus: Copying, result_names: Sequence[str]) -> None:
    """Refuse a copied column that has the name of one of the results."""
    ours = {name.casefold() for name in (STATUS, TABLE, *result_names)}
    for name in corpus.copied:
        if name.casefold() in ours:
            raise InputError(
                f"The column {name!r} of {corpus.name} cannot be kept, because the output has a "
                "column of that name. Rename it in the input."
            )


def _partition_runner(spark: SparkSession, job: Job, most_rejects: int = 0) -> OnBatches:
    """Check that the executors have what a job needs, and return the function that they run."""
    if job.network_probe:
        check_executors(spark, job.network_probe)
    shared, resources = share(spark, job), resource_finder(spark)
    return lambda batches: run_on_worker(shared(), batches, resources(), most_rejects)


def _in_small_tasks(corpus: Corpus) -> DataFrame:
    """Repartition a corpus for a neural network, beside which a shuffle costs nothing."""
    cores = cluster_cores(corpus.spark)
    size = corpus.size or partition_count(corpus.frame) * _USUAL_PARTITION_BYTES
    return corpus.frame.repartition(cores * (size // (cores * _SLOW_TASK_BYTES) + 1))


def short_id(corpus: Corpus) -> Column:
    """Return each row's id as a report or an alert shows it, which is what `short_ids` gives."""
    ids, most = column(corpus.copied[0]), MOST_LABEL_CHARACTERS
    is_binary = corpus.frame.schema[corpus.copied[0]].dataType.typeName() == "binary"
    text = F.hex(ids) if is_binary else ids.cast("string")
    cut = F.concat(F.substring(text, 1, most - 1), F.lit("…"))
    return F.when(F.length(text) > most, cut).otherwise(text)


def run_over(corpus: Corpus, job: Job, extras: Sequence[Column] = ()) -> Results:
    """Apply a job to a corpus. It gets the texts, what it reads, `extras`, and any graphs."""
    extras = [*(short_id(corpus) if n == ROW_ID else column(n) for n in job.reads), *extras]
    faults = {FAULT}.intersection(corpus.frame.columns)
    most_rejects = corpus.most_rejects if faults else 0
    tables = side_tables_of(job, most_rejects)
    results = pa.schema([(STATUS, pa.string()), *job.columns, *side_fields(tables)])
    check_no_collision(corpus, results.names)
    run = _partition_runner(corpus.spark, job, most_rejects)

    # Spark looks up mapInArrow's columns by name, and would trip over a dot in the user's.
    copied = [column(name).alias(f"c{number}") for number, name in enumerate(corpus.copied)]
    graphs = [F.col(GRAPH)] if corpus.parser else []
    named = [extra.alias(f"x{number}") for number, extra in enumerate([*extras, *graphs])]
    frame = _in_small_tasks(corpus) if job.network_probe else corpus.frame
    inputs = frame.select(*copied, SOURCE, TEXT, *named, *faults)
    fields = [StructField(each.name, each.dataType) for each in inputs.schema.fields[: len(copied)]]
    schema = StructType(fields + from_arrow_schema(results).fields)

    def apply(rows: DataFrame) -> DataFrame:
        return map_batches(rows, run, schema).toDF(*corpus.copied, *results.names)

    return Results(job, inputs, apply, tables)


def _scalar_function(scalar: ScalarJob, results: pa.Schema) -> Callable[[Column], Column]:
    """Return a job as a UDF. Spark tells its kind by the annotations of the nested functions."""

    def on_arrow(structs: Iterator[pa.Array]) -> Iterator[pa.Array]:
        return scalar.on_arrow(structs)

    def on_pandas(frames: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        return scalar.on_pandas(frames)

    functions: Any = F
    if hasattr(functions, "arrow_udf"):  # from Spark 4.1 on
        return functions.arrow_udf(on_arrow, from_arrow_schema(results))
    return functions.pandas_udf(on_pandas, from_arrow_schema(results))


def job_column(
    inputs: DataFrame,
    values: Sequence[Column],
    job: Job,
    wanted: Sequence[str],
    source: str,
    to_texts: OnBatches | None = None,
) -> Column:
    """Return a struct of STATUS and the `wanted` columns, from TEXT or what `to_texts` takes.

    Being a scalar function, it leaves the other columns in the JVM, so they keep their types and
    metadata, and Spark still prunes and filters them early.
    """
    results = pa.schema([(STATUS, pa.string()), *map(job.columns.field, wanted)])
    schema = to_arrow_schema(inputs.select(*values).schema)
    run = _partition_runner(inputs.sparkSession, job)
    scalar = ScalarJob(schema, to_texts, run, results.names, source)
    return _scalar_function(scalar, results)(F.struct(*values))


# A fair sample: the rows with the smallest hashes, wherever they are stored.


def text_size(corpus: Corpus) -> Column:
    return F.octet_length(F.concat_ws("", TEXT) if corpus.ready_tokens else TEXT)


def is_usable(corpus: Corpus) -> Column:
    return text_size(corpus).between(1, MOST_DOCUMENT_BYTES)


def draw_of(corpus: Corpus, seed: int) -> Column:
    """Return a row's hash. With the id in it, copies of one text are not all taken or all left."""
    return F.xxhash64(F.lit(seed).cast("long"), TEXT, column(corpus.copied[0]).cast("string"))


def candidates(corpus: Corpus, seed: int, *also: str) -> DataFrame:
    """Return the usable rows, with their size, their draw, and an order that ignores ids."""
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
    """Return TEXT with 64-bit offsets, since a sample may pass 2 GB."""
    has_lists = pa.types.is_list(rows[TEXT].type)
    return rows[TEXT].cast(pa.large_list(pa.large_string()) if has_lists else pa.large_string())


def draw_sample(
    corpus: Corpus, settings: DriverSettings, seed: int, most_vectors: int = 0
) -> Sample:
    """Draw a sample in two reads: find the hash below which enough rows lie, and fetch those.

    If the corpus has EMBEDDING, about `most_vectors` of those come too, or a few more.
    """
    vectors = [EMBEDDING] if most_vectors and EMBEDDING in corpus.frame.columns else []
    pool, bucket = candidates(corpus, seed, *vectors), F.shiftright("draw", 64 - _BUCKET_BITS)
    tasks = partial(run_tasks, corpus.spark)
    census = to_arrow(pool.groupBy(bucket.alias("bucket")).agg(F.count("*"), F.sum("size")))
    buckets, counts, sizes = (part.to_numpy() for part in census.sort_by("bucket").columns)
    if not len(buckets):
        return Sample(large_texts(fetch(pool.limit(0))), 0, corpus.name, tasks)
    last = min(count_within_limits(counts, sizes, settings), len(buckets) - 1)
    check_sample_fits(int(sizes[: last + 1].sum()), settings)
    pool = pool.where(bucket <= int(buckets[last]))
    if vectors:  # They may be far larger than the texts, so only the first rows bring theirs.
        size = min(counts[: last + 1].sum(), settings.sample_docs)
        is_early = F.col("order") / 2.0**64 + 0.5 <= (_SPARE_VECTORS + most_vectors) * 1.5 / size
        pool = pool.withColumn(EMBEDDING, F.when(is_early, F.col(EMBEDDING)))
        pool = pool.withColumn("is_early", is_early)
    rows = fetch(pool)
    draws, orders, lengths = (rows[name].to_numpy() for name in ("draw", "order", "size"))
    chosen = sampled_rows(draws, orders, lengths, int(counts.sum()), settings)
    sample = Sample(large_texts(rows).take(chosen), int(counts.sum()), corpus.name, tasks)
    sample = sample._replace(draws=draws[chosen])
    if not vectors:
        return sample
    early = chosen[rows["is_early"].to_numpy()[chosen]]
    return sample._replace(vectors=rows[EMBEDDING].take(early))
