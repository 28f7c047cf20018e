"""Run a job over a corpus: send it to each worker once, and map it over Arrow batches."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema
from pyspark.sql.types import StructField, StructType

from topicscan.engine.cluster import cluster_cores, partition_count, resource_finder
from topicscan.engine.corpus import Corpus, column
from topicscan.engine.executors import check_executors
from topicscan.engine.facts import Summary
from topicscan.engine.sharing import share
from topicscan.engine.tasks import map_batches
from topicscan.engine.versions import to_arrow
from topicscan_udfs.engine.jobs import SUMS_TABLE, Job
from topicscan_udfs.engine.rejects import FAULT
from topicscan_udfs.engine.running import (
    run_on_worker,
    side_column,
    side_fields,
    side_tables_of,
)
from topicscan_udfs.engine.statuses import GRAPH, SOURCE, STATUS, TEXT
from topicscan_udfs.errors import InputError

# For a job that runs a neural network. A task of Spark's usual size would take hours.
_SLOW_TASK_BYTES, _USUAL_PARTITION_BYTES = 2 << 20, 32 << 20

TABLE = "_table"  # While they are written, it parts the result rows from the side tables.

OnPartition = Callable[[Any], Iterator[pa.RecordBatch]]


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
        """For a job whose result rows are not wanted."""
        return self.frame.select(F.inline(side_column(name)))

    def totals(self) -> list[Column]:
        """Aggregates over `frame`: rows by status, and each summed column."""
        return [
            *(
                F.expr(f"count_if({STATUS} = '{status}') AS {status}")
                for status in self.job.statuses
            ),
            *(F.expr(f"coalesce(sum({name}), 0) AS {name}") for name in self.job.summed),
        ]

    def sums(self, most: int) -> tuple[Summary, pa.Table]:
        """The totals, and up to `most` rows of SUMS_TABLE summed by its key, from one pass."""
        key, *values = self.side_tables[SUMS_TABLE].names
        cells = self.frame.select("*", F.inline_outer(side_column(SUMS_TABLE)))
        sums = (F.sum(column(name)).alias(name) for name in values)
        table = to_arrow(cells.groupBy(key).agg(*sums, *self.totals()).sort(key).limit(most + 1))
        totals = {
            name: pc.sum(table[name]).as_py() or 0
            for name in (*self.job.statuses, *self.job.summed)
        }
        return totals, table.select([key, *values]).drop_null()


def check_no_collision(corpus: Corpus, result_names: Sequence[str]) -> None:
    ours = {name.casefold() for name in (STATUS, TABLE, *result_names)}
    for name in corpus.copied:
        if name.casefold() in ours:
            raise InputError(
                f"The column {name!r} of {corpus.name} cannot be kept, because the output has a "
                "column of that name. Rename it in the input."
            )


def partition_runner(spark: SparkSession, job: Job, most_rejects: int = 0) -> OnPartition:
    """What the executors run. They are first checked for what the job needs."""
    if job.network_probe:
        check_executors(spark, job.network_probe)
    shared, resources = share(spark, job), resource_finder(spark)

    def run(batches: Any) -> Iterator[pa.RecordBatch]:
        return run_on_worker(shared(), batches, resources(), most_rejects)

    return run


def _in_small_tasks(corpus: Corpus) -> DataFrame:
    """Beside a neural network, a shuffle costs nothing."""
    cores = cluster_cores(corpus.spark)
    size = corpus.size or partition_count(corpus.frame) * _USUAL_PARTITION_BYTES
    return corpus.frame.repartition(cores * (size // (cores * _SLOW_TASK_BYTES) + 1))


def run_over(corpus: Corpus, job: Job, extras: Sequence[Column] = ()) -> Results:
    """The job gets the `extras` beside the texts, and then the corpus's stored graphs, if any."""
    faults = {FAULT}.intersection(corpus.frame.columns)
    most_rejects = corpus.most_rejects if faults else 0
    tables = side_tables_of(job, most_rejects)
    results = pa.schema([(STATUS, pa.string()), *job.columns, *side_fields(tables)])
    check_no_collision(corpus, results.names)
    run = partition_runner(corpus.spark, job, most_rejects)

    # Spark looks up mapInArrow's columns by name, and would trip over a dot in the user's.
    copied = [column(name).alias(f"c{number}") for number, name in enumerate(corpus.copied)]
    graphs = [F.col(GRAPH)] if corpus.parser else []
    named = [extra.alias(f"x{number}") for number, extra in enumerate([*extras, *graphs])]
    frame = _in_small_tasks(corpus) if job.network_probe else corpus.frame
    inputs = frame.select(*copied, SOURCE, TEXT, *named, *faults)
    schema = StructType(
        [StructField(field.name, field.dataType) for field in inputs.schema.fields[: len(copied)]]
        + from_arrow_schema(results).fields
    )

    def apply(rows: DataFrame) -> DataFrame:
        return map_batches(rows, run, schema).toDF(*corpus.copied, *results.names)

    return Results(job, inputs, apply, tables)
