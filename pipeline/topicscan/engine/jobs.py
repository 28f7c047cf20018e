"""How every stage visits the corpus: broadcast a job, and map it over Arrow batches."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema
from pyspark.sql.types import StructField, StructType

from topicscan.engine.corpus import Corpus, column
from topicscan.engine.session import task_threads
from topicscan_udfs.engine.jobs import (
    ROWS,
    SOURCE,
    STATUS,
    STATUSES,
    TABLE,
    TEXT,
    Job,
    Slot,
    unpack_side_rows,
    visit_partition,
)
from topicscan_udfs.engine.rejects import FAULT
from topicscan_udfs.errors import InputError


@dataclass(frozen=True)
class Visit:
    """A pass that has not run yet."""

    inputs: DataFrame
    apply: Callable[[DataFrame], DataFrame]
    summed: Sequence[str]  # the columns whose totals are wanted
    on_partition: Callable[[Any], Iterator[pa.RecordBatch]]  # what `apply` runs on the executors
    results: pa.Schema  # the columns that it adds
    unwritten: Sequence[str] = ()  # the summed columns that are no part of the rows

    @property
    def frame(self) -> DataFrame:
        """Result rows and side-table rows, told apart by TABLE."""
        return self.apply(self.inputs)

    @property
    def rows(self) -> DataFrame:
        return self.frame.where(F.col(TABLE) == ROWS).drop(TABLE, *self.unwritten)

    def side_table(self, name: str, columns: pa.Schema) -> DataFrame:
        """For a pass whose rows are not wanted."""
        return unpacked(self.frame.where(F.col(TABLE) == name), columns)

    def totals(self) -> list[Column]:
        """Aggregates over `frame`: rows by status, and each summed column."""
        return [
            *(F.expr(f"count_if({STATUS} = '{status}') AS {status}") for status in STATUSES),
            *(F.expr(f"coalesce(sum({name}), 0) AS {name}") for name in self.summed),
        ]


def unpacked(side_rows: DataFrame, columns: pa.Schema) -> DataFrame:
    return side_rows.select(STATUS).mapInArrow(unpack_side_rows, from_arrow_schema(columns))


def account(totals: dict[str, Any]) -> dict[str, Any]:
    """Say what became of the rows and the words, from a visit's totals."""
    by_status = {status: totals[status] for status in STATUSES}
    summary: dict[str, Any] = {"rows_out": sum(by_status.values()), "rows_by_status": by_status}
    if "token_count" in totals:
        tokens, unknown = totals["token_count"], totals["unknown_token_count"]
        share = unknown / tokens if tokens else 0.0
        summary |= {"tokens": tokens, "unknown_tokens": unknown, "unknown_word_share": share}
    return summary


def check_no_collision(corpus: Corpus, result_names: Sequence[str]) -> None:
    ours = {name.casefold() for name in (STATUS, TABLE, *result_names)}
    for name in corpus.carried:
        if name.casefold() in ours:
            raise InputError(
                f"The column {name!r} of {corpus.name} cannot be kept, because the output has a "
                "column of that name. Rename it in the input."
            )


def visit(
    corpus: Corpus, job: Job, summed: Sequence[str] = (), extras: Sequence[Column] = ()
) -> Visit:
    """`extras` are columns that the job's tasks get beside the texts."""
    check_no_collision(corpus, job.columns.names)
    context = corpus.frame.sparkSession.sparkContext
    shared = context.broadcast(job)
    slot = Slot(task_threads(context), most_rejects=corpus.most_rejects)

    def visit_batches(batches: Any) -> Iterator[pa.RecordBatch]:
        task = TaskContext.get()
        gpus = task.resources().get("gpu") if task else None
        gpu = int(gpus.addresses[0]) if gpus and gpus.addresses else None
        return visit_partition(shared.value, batches, slot._replace(gpu=gpu))

    # Spark looks up mapInArrow's columns by name, and would trip over a dot in the user's.
    carried = [column(name).alias(f"c{number}") for number, name in enumerate(corpus.carried)]
    named = [extra.alias(f"x{number}") for number, extra in enumerate(extras)]
    faults = {FAULT}.intersection(corpus.frame.columns)
    inputs = corpus.frame.select(*carried, SOURCE, TEXT, *named, *faults)
    results = pa.schema([(STATUS, pa.string()), *job.columns, (TABLE, pa.string())])
    schema = StructType(
        [StructField(field.name, field.dataType) for field in inputs.schema.fields[: len(carried)]]
        + from_arrow_schema(results).fields
    )
    names = [*corpus.carried, *results.names]

    def apply(rows: DataFrame) -> DataFrame:
        return rows.mapInArrow(visit_batches, schema).toDF(*names)

    return Visit(inputs, apply, summed, visit_batches, results)
