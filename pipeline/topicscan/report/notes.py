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
from topicscan.report.categories import by_category
from topicscan.report.examples import candidates_each
from topicscan.report.findings import Findings
from topicscan.report.grouping import Groups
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
    """What to note while scanning."""

    name: str
    groups: Groups
    snippets: bool
    where: str | None

    @classmethod
    def plan(cls, corpus: Corpus, options: ReportSettings, where: str | None = None) -> Self:
        """The corpus must have the columns that the options name. Only they are read."""
        if not options.columns:
            return cls(corpus.name, Groups(), options.snippets, where)

        def named(wanted: str) -> str:
            return corpus.frame.columns[require_column(wanted, corpus.frame.columns, corpus.name)]

        times, pattern, step = options.time_column, options.time_format, options.time_step
        with spark_progress(corpus.spark, "Finding the report's periods and categories"):
            periods = (
                by_period(corpus, named(times), pattern, step, options.zone_offsets)
                if times
                else None
            )
            columns = dict.fromkeys(map(named, options.by))
            categories = [by_category(corpus, name) for name in columns]
        return cls(corpus.name, Groups(periods, categories), options.snippets, where)

    def run(self, corpus: Corpus, scan: Job, topics: int, copies: bool = True) -> Results:
        """The rows of a model's job, and the notes as a side table."""
        groups = self.groups
        job = NotesJob(
            cast(ModelJob, scan),
            topics,
            groups.size,
            candidates_each(topics),
            self.snippets,
            groups.period_count,
            groups.crossed(topics),
        )
        lists = (_shifted(grouping.groups, first) for first, grouping in groups.numbered)
        extras = [short_id(corpus), draw_of(corpus, 0), F.concat(F.array(F.lit(0)), *lists)]
        return run_over(corpus if copies else corpus.copying_nothing(), job, extras)

    def findings(self, notes: DataFrame, topics: int) -> Findings:
        merged = _merged(notes, candidates_each(topics))
        return findings_of(merged, topics, self.name, self.groups, self.where)


def short_id(corpus: Corpus) -> Column:
    """As the report shows it: what `clipped` would give."""
    ids, most = column(corpus.copied[0]), MOST_LABEL_CHARACTERS
    is_binary = corpus.frame.schema[corpus.copied[0]].dataType.typeName() == "binary"
    text = F.hex(ids) if is_binary else ids.cast("string")
    cut = F.concat(F.substring(text, 1, most - 1), F.lit("…"))
    return F.when(F.length(text) > most, cut).otherwise(text)


def _shifted(numbers: Column, shift: int) -> Column:
    return F.transform(numbers, lambda number: number + shift)
