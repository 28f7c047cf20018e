"""Survey a corpus for a report, in a pass that can also be the scan."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from topicscan.engine.corpus import Corpus, column
from topicscan.engine.jobs import Visit, visit
from topicscan.engine.sampling import draw_of
from topicscan.engine.versions import to_arrow
from topicscan.gtrf.model import GtrfModel
from topicscan.registry import AnyModel
from topicscan.relevance.model import RelevanceModel
from topicscan.report.categories import Grouping, by_category
from topicscan.report.examples import candidates_each, distinct_examples
from topicscan.report.findings import MOST_LABEL_CHARACTERS, Breakdown, Findings
from topicscan.report.periods import by_period
from topicscan.settings import ReportSettings, Settings
from topicscan.stages.scan import check_applies, graphs_for, scan_job
from topicscan_udfs.gtrf.jobs import GraphScanJob
from topicscan_udfs.input.names import require_column
from topicscan_udfs.lda.jobs import FIT_COLUMNS
from topicscan_udfs.lda.mixtures import MixtureLayout
from topicscan_udfs.report.job import (
    EXAMPLE,
    EXAMPLE_COLUMNS,
    FAILURE,
    SUM,
    TALLIES,
    WEIGHT_SCALE,
    SurveyJob,
)
from topicscan_udfs.report.lenses import ClassLens, GraphLens, LdaLens, Lens
from topicscan_udfs.text.columns import TOKEN_COLUMNS

_LEAST_KEYWORD_SCORE = 0.001  # of a class's scores, which sum to 1


def _topic_count(model: AnyModel) -> int:
    return len(model.labels if isinstance(model, RelevanceModel) else model.topics.alpha)


def _lens_for(corpus: Corpus, model: AnyModel, settings: Settings) -> tuple[Corpus, Lens]:
    if isinstance(model, GtrfModel):
        corpus, reader = graphs_for(corpus, model, settings)
        by_graph = GraphScanJob(reader, model.topics, model.coupling, MixtureLayout(tokens=True))
        return corpus, GraphLens(by_graph)
    check_applies(model.vocabulary, corpus)
    lexicon = model.vocabulary.lexicon
    if isinstance(model, RelevanceModel):
        scorer = model.scorer(settings.classify.method)
        return corpus, ClassLens(lexicon, scorer, model.keyword_scores >= _LEAST_KEYWORD_SCORE)
    layout = MixtureLayout(tokens=settings.scan.token_topics)
    return corpus, LdaLens(scan_job(corpus, model, settings, layout))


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
class Survey:
    """Group 0 is the whole corpus. The periods' groups follow, and then the categories'."""

    name: str
    periods: Grouping | None
    categories: Grouping | None

    @classmethod
    def plan(cls, corpus: Corpus, options: ReportSettings) -> Self:
        """The corpus must carry the columns that the options name. Only they are read."""

        def named(wanted: str) -> str:
            return corpus.carried[require_column(wanted, corpus.carried, corpus.name)]

        return cls(
            corpus.name,
            by_period(corpus, named(options.time_column)) if options.time_column else None,
            by_category(corpus, named(options.by)) if options.by else None,
        )

    def _groups(self) -> tuple[Column, int]:
        lists, count = [F.array(F.lit(0))], 1
        for grouping in filter(None, (self.periods, self.categories)):
            lists.append(_shifted(grouping.groups, count))
            count += grouping.size
        return F.concat(*lists), count

    def visit(
        self, corpus: Corpus, model: AnyModel, settings: Settings, carried: list[str]
    ) -> Visit:
        """For an LDA model, the rows are those of `scan`, with these columns carried."""
        corpus, lens = _lens_for(corpus, model, settings)
        (groups, count), topics = self._groups(), _topic_count(model)
        candidates = candidates_each(topics)
        top = settings.scan.top if carried else None
        job = SurveyJob(lens, topics, count, candidates, settings.report.snippets, top)
        extras = [short_id(corpus), draw_of(corpus, 0), groups, *corpus.stored_graphs]
        summed = [*TOKEN_COLUMNS.names, *FIT_COLUMNS.names]
        rows = visit(replace(corpus, carried=carried), job, summed, extras)
        return replace(rows, unwritten=FIT_COLUMNS.names)

    def findings(self, notes: DataFrame, model: AnyModel) -> Findings:
        topics = _topic_count(model)
        merged = _merged(notes, candidates_each(topics))
        candidates, cells, failures = (
            merged.filter(pc.field("kind") == kind) for kind in (EXAMPLE, SUM, FAILURE)
        )
        if len(failures):
            raise RuntimeError(f"A task could not take its notes: {failures['passage'][0]}")
        sums = np.zeros((self._groups()[1], topics + len(TALLIES)), np.int64)
        sums[cells["key"].to_numpy(), cells["topic"].to_numpy()] = cells["total"].to_numpy()
        split = 1 + (self.periods.size if self.periods else 0)
        return Findings(
            self.name,
            dict(zip(TALLIES, sums[0, topics:].tolist(), strict=True)),
            _means(sums[:1])[0],
            distinct_examples(candidates.to_pylist(), topics),
            _breakdown(self.periods, sums[1:split]) if self.periods else None,
            _breakdown(self.categories, sums[split:]) if self.categories else None,
        )


def short_id(corpus: Corpus) -> Column:
    """As the report shows it: what `clipped` would give."""
    ids, most = column(corpus.carried[0]), MOST_LABEL_CHARACTERS
    is_binary = corpus.frame.schema[corpus.carried[0]].dataType.typeName() == "binary"
    text = F.hex(ids) if is_binary else ids.cast("string")
    cut = F.concat(F.substring(text, 1, most - 1), F.lit("…"))
    return F.when(F.length(text) > most, cut).otherwise(text)


def _shifted(numbers: Column, shift: int) -> Column:
    return F.transform(numbers, lambda number: number + shift)


def _tally(sums: np.ndarray, name: str) -> np.ndarray:
    return sums[:, TALLIES.index(name) - len(TALLIES)]


def _means(sums: np.ndarray) -> np.ndarray:
    documents = _tally(sums, "documents")[:, None]
    return sums[:, : -len(TALLIES)] / WEIGHT_SCALE / np.where(documents, documents, np.nan)


def _breakdown(grouping: Grouping, sums: np.ndarray) -> Breakdown:
    shown, rest = np.split(sums, [len(grouping.labels)])
    counts = zip(grouping.reasons, _tally(rest, "rows").tolist(), strict=True)
    return Breakdown(
        grouping.column,
        grouping.step,
        grouping.labels,
        _tally(shown, "documents"),
        _means(shown),
        {reason: rows for reason, rows in counts if rows},
    )
