"""Take notes on a corpus for a report, in a pass that can also be the scan."""

from dataclasses import dataclass
from typing import Self, cast

import pyarrow as pa
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from topicscan.engine.corpus import Corpus, column
from topicscan.engine.jobs import Results, run_over
from topicscan.engine.sampling import draw_of
from topicscan.engine.tracking import spark_progress
from topicscan.engine.versions import to_arrow
from topicscan.models.content import MOST_LABEL_CHARACTERS
from topicscan.report.categories import Grouping, by_category
from topicscan.report.examples import candidates_each
from topicscan.report.findings import Findings
from topicscan.report.periods import by_period
from topicscan.report.settings import ReportSettings
from topicscan.report.summing import findings_of
from topicscan_udfs.engine.jobs import Job
from topicscan_udfs.input.names import require_column
from topicscan_udfs.report.job import (
    EXAMPLE,
    EXAMPLE_COLUMNS,
    NotesJob,
)
from topicscan_udfs.text.weighing import ModelJob


def _merged(notes: DataFrame, candidates: int) -> pa.Table:
    """The tasks' notes as one task would have taken them. Only this reaches the driver."""
    best = F.min_by(F.struct(*EXAMPLE_COLUMNS.names), F.struct("cost", "draw")).alias("best")
    # Both steps then need the same shuffle.
    by_key = notes.repartition("kind", "topic").groupBy("kind", "topic", "key")
    merged = by_key.agg(F.sum("total").alias("total"), best).select("*", "best.*").drop("best")
    place = F.row_number().over(Window.partitionBy("kind", "topic").orderBy("cost", "draw"))
    is_wanted = (F.col("kind") != EXAMPLE) | (F.col("place") <= candidates)
    return to_arrow(merged.withColumn("place", place).where(is_wanted))


@dataclass(frozen=True)
class Notes:
    """What to note while scanning. Group 0 is the whole corpus; periods and categories follow."""

    name: str
    periods: Grouping | None
    categories: Grouping | None
    snippets: bool

    @classmethod
    def plan(cls, corpus: Corpus, options: ReportSettings) -> Self:
        """The corpus must have the columns that the options name. Only they are read."""
        if not options.columns:
            return cls(corpus.name, None, None, options.snippets)

        def named(wanted: str) -> str:
            return corpus.frame.columns[require_column(wanted, corpus.frame.columns, corpus.name)]

        times, pattern = options.time_column, options.time_format
        with spark_progress(corpus.spark, "Finding the report's periods and categories"):
            return cls(
                corpus.name,
                by_period(corpus, named(times), pattern) if times else None,
                by_category(corpus, named(options.by)) if options.by else None,
                options.snippets,
            )

    def _groups(self) -> tuple[Column, int]:
        lists, count = [F.array(F.lit(0))], 1
        for grouping in filter(None, (self.periods, self.categories)):
            lists.append(_shifted(grouping.groups, count))
            count += grouping.size
        return F.concat(*lists), count

    def run(self, corpus: Corpus, scan: Job, topics: int, copies: bool = True) -> Results:
        """The rows of a model's job, and the notes as a side table."""
        groups, count = self._groups()
        job = NotesJob(cast(ModelJob, scan), topics, count, candidates_each(topics), self.snippets)
        extras = [short_id(corpus), draw_of(corpus, 0), groups]
        return run_over(corpus if copies else corpus.copying_nothing(), job, extras)

    def findings(self, notes: DataFrame, topics: int) -> Findings:
        merged = _merged(notes, candidates_each(topics))
        return findings_of(merged, topics, self.name, self.periods, self.categories)


def short_id(corpus: Corpus) -> Column:
    """As the report shows it: what `clipped` would give."""
    ids, most = column(corpus.copied[0]), MOST_LABEL_CHARACTERS
    is_binary = corpus.frame.schema[corpus.copied[0]].dataType.typeName() == "binary"
    text = F.hex(ids) if is_binary else ids.cast("string")
    cut = F.concat(F.substring(text, 1, most - 1), F.lit("…"))
    return F.when(F.length(text) > most, cut).otherwise(text)


def _shifted(numbers: Column, shift: int) -> Column:
    return F.transform(numbers, lambda number: number + shift)
