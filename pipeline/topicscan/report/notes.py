"""Take a report's notes on a corpus, in a pass that can also be the scan."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, replace

import pyarrow as pa
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from topicscan.input.source import Source
from topicscan.output.rows import own_side_table, set_rejects_aside, side_table
from topicscan.relevance.estimation import text_hash
from topicscan.relevance.model import ORIGIN, Origin, last_path_part
from topicscan.report.columns import ColumnInMemory
from topicscan.report.findings import Findings, Notes, candidates_each
from topicscan.sections import JobSettings, ReportSettings
from topicscan.spark.cluster import cluster_cores, spark_progress, to_arrow
from topicscan.spark.jobs import Corpus, column, run_over, short_id
from topicscan.spark.progress import log
from topicscan.spark.tasks import gather
from topicscan.topics.base import Model, WrongLabels, clipped
from topicscan_udfs.errors import InputError
from topicscan_udfs.readers.layout import plain_name
from topicscan_udfs.report.job import (
    EXAMPLE,
    EXAMPLE_COLUMNS,
    NOTE_COLUMNS,
    NOTES_TABLE,
    without_entities,
)
from topicscan_udfs.runtime.jobs import (
    MOST_LABEL_CHARACTERS,
    SOURCE,
    TEXT,
    check_utf8,
    holds_tokens,
)
from topicscan_udfs.runtime.locations import Location, Result

_OPENING_CHARACTERS = 240  # of a text that is quoted beside a likely wrong label


@dataclass(frozen=True)
class ColumnInSpark:
    """A column of a corpus. Each question reads it once, and no other column."""

    corpus: Corpus
    name: str

    @property
    def place(self) -> str:
        return self.corpus.name

    @property
    def kind(self) -> pa.DataType:
        return to_arrow(self.corpus.frame.select(column(self.name)).limit(0))[0].type

    def summaries(self, summarise: Callable[[Iterable[pa.Array]], Result]) -> list[Result]:
        def checked(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Array]:
            for batch in filter(len, batches):
                check_utf8(batch["value"], batch[SOURCE])
                yield batch["value"]

        values = self.corpus.frame.select(column(self.name).alias("value"), SOURCE)
        parts = values.coalesce(cluster_cores(self.corpus.spark))
        return gather(parts, lambda batches: [summarise(checked(batches))])

    def commonest(self, most: int) -> pa.Array:
        is_list, value = holds_tokens(self.kind), F.col("value")
        values = F.explode(F.array_distinct(column(self.name))) if is_list else column(self.name)
        rows = self.corpus.frame.select(values.alias("value")).where(value.isNotNull())
        if rows.dtypes[0][1] == "string":  # Encoding replaces bad bytes, which the scan reports.
            start = F.encode(F.substring(value, 1, MOST_LABEL_CHARACTERS + 1), "UTF-8")
            rows = rows.where(value != "").select(start.cast("string").alias("value"))
        ranked = rows.groupBy("value").count().orderBy(F.desc("count"), "value").limit(most)
        return to_arrow(ranked)["value"].combine_chunks()


def plan_notes(source: Source, options: ReportSettings) -> Notes:
    """Look at the columns that the options name, of an INPUT that is `for_report`."""

    def column_of(wanted: str) -> ColumnInMemory | ColumnInSpark:
        name = source.named(wanted, next(k for k, n in options.columns.items() if n == wanted))
        if table := source.table:
            return ColumnInMemory(name, source.path, table[name].combine_chunks())
        return ColumnInSpark(source.corpus, name)

    is_slow, activity = options.columns and not source.table, "Reading the report's columns"
    with spark_progress(source.spark, activity) if is_slow else nullcontext():
        return Notes.plan(source.path, column_of, options, source.settings.where)


def _merged(notes: DataFrame, candidates: int) -> pa.Table:
    """Merge the tasks' notes into those that one task would have taken, and fetch them."""
    best = F.min_by(F.struct(*EXAMPLE_COLUMNS.names), F.struct("cost", "draw")).alias("best")
    # Both steps then need the same shuffle.
    by_key = notes.repartition("kind", "topic").groupBy("kind", "topic", "key")
    merged = by_key.agg(F.sum("total").alias("total"), best).select("*", "best.*").drop("best")
    rank = F.row_number().over(Window.partitionBy("kind", "topic").orderBy("cost", "draw"))
    is_wanted = (F.col("kind") != EXAMPLE) | (F.col("rank") <= candidates)
    return to_arrow(merged.withColumn("rank", rank).where(is_wanted))


def _openings(corpus: Corpus, key: Column, wanted: list[str]) -> list[str | None]:
    """Return the opening of each wanted text, by its key. A key that several have gets none."""
    text = F.concat_ws(" ", TEXT) if corpus.ready_tokens else F.col(TEXT)
    opening = F.substring(text, 1, _OPENING_CHARACTERS + 1)
    # One literal holds all the keys, since each literal costs a call to the JVM.
    keys = F.explode(F.from_json(F.lit(json.dumps(wanted)), "array<string>")).alias("key")
    found = (
        corpus.frame.select(key.cast("string").alias("key"), opening.alias("opening"))
        .join(F.broadcast(corpus.spark.range(1).select(keys)), "key", "left_semi")
        .groupBy("key")
        .agg(F.min("opening"), F.max("opening"))
        .collect()
    )
    texts = {each: clipped(low, _OPENING_CHARACTERS) for each, low, high in found if low == high}
    return [without_entities(texts[each])[0] if each in texts else None for each in wanted]


def texts_by_id(corpus: Corpus, ids: list[str]) -> list[str | list[str]]:
    """Return the texts of the rows that a report showed under these ids."""
    rows = corpus.frame.select(short_id(corpus).alias("id"), TEXT).where(F.col("id").isin(ids))
    with spark_progress(corpus.spark, "Finding the rows that were moved"):
        found = rows.groupBy("id").agg(F.min(TEXT), F.max(TEXT)).collect()
    texts = {each: low for each, low, high in found if low and low == high}
    if lacking := [each for each in ids if each not in texts]:
        raise InputError(
            f"{corpus.name} has no one text with the id {lacking[0]!r}, so that row cannot be "
            "moved. Give the input that the report was made from, with a different id in each row."
        )
    return [texts[each] for each in ids]


def _by_hash(corpus: Corpus, wrong: WrongLabels) -> list[str | None]:
    """Find the texts by their hashes, even where a row has moved and has another derived id."""
    hashes = [row[ORIGIN].text_hash for row in wrong.rows]
    texts = _openings(corpus, text_hash(), [*map(str, hashes)])
    if lacking := texts.count(None) - hashes.count(None):
        log.warning(
            f"{corpus.name} lacks the texts of {lacking} likely wrong label(s), as they were when "
            "the model was learnt, so the report does not quote them."
        )
    return texts


def _by_id(corpus: Corpus, wrong: WrongLabels, derived_ids: bool) -> list[str | None]:
    """Find the texts by their ids, for a model without hashes. That needs the very same input."""
    origin: Origin = wrong.rows[0][ORIGIN]
    same_ids = (origin.input_name, origin.id_column) == (
        last_path_part(corpus.name),
        corpus.copied[0],
    )
    if derived_ids or not same_ids:
        log.warning(
            "The model is too old to tell whether an id of %s still stands for the same text, so "
            "the report quotes none beside the wrong labels. Run `topicscan relevance` again.",
            corpus.name,
        )
        return [None] * len(wrong.rows)
    return _openings(corpus, short_id(corpus), [row["id"] for row in wrong.rows])


def with_texts(corpus: Corpus, wrong: WrongLabels, derived_ids: bool) -> WrongLabels:
    """Give each likely wrong label its `text`: None, unless the corpus has the one labelled."""
    if not wrong.rows:
        return wrong
    has_hashes = any(row[ORIGIN].text_hash is not None for row in wrong.rows)
    texts = _by_hash(corpus, wrong) if has_hashes else _by_id(corpus, wrong, derived_ids)
    rows = [row | {"text": text} for row, text in zip(wrong.rows, texts, strict=True)]
    return wrong._replace(rows=rows)


def for_report(source: Source, options: ReportSettings) -> Source:
    """Return the same INPUT, whose corpus also has the columns that the report shows."""
    for flag, value in (("--time-format", options.time_format), ("--time-step", options.time_step)):
        if value and not options.time_column:
            raise InputError(f"{flag} needs --time-column, the column that has the times.")
    reading = source.settings
    shown = {*map(plain_name, [*options.columns.values(), reading.id_column or "id"])}
    quoted = [name for name in reading.text_columns if plain_name(name) in shown]
    if quoted and not options.snippets:
        raise InputError(
            f"With --no-snippets, the text column {quoted[0]!r} cannot also be "
            "--id-column, --time-column, --by or --score-column, since the report shows those."
        )
    return replace(source, more_columns=options.columns) if options.columns else source


def findings_of(
    source: Source, model: Model, scan: JobSettings, options: ReportSettings
) -> Findings:
    """Scan INPUT for a report alone."""
    set_rejects_aside(source)
    notes, job = plan_notes(source, options), model.job(source.facts, scan)
    if table := source.table:
        findings = notes.findings_in_memory(job, job.prepare(), model.size, table)
    else:
        corpus = replace(source.for_one_pass(), copied=source.copied[:1])
        rows = run_over(corpus, notes.job(job, model.size)).side_table(NOTES_TABLE)
        with spark_progress(source.spark, "Finding examples and shares"):
            findings = notes.findings(_merged(rows, candidates_each(model.size)), model.size)
    if not findings.tallies["documents"]:
        has_words = findings.tallies["dropped"] or findings.tallies["unsure"]
        lack = "was given a topic" if has_words else "has a word that the model knows"
        log.warning("No row of %s %s.", source.path, lack)
    return findings


def findings_after_scan(source: Source, notes: Notes, topics: int, scratch: Location) -> Findings:
    """Return the findings in the notes that a scan left in its scratch folder."""
    if table := source.table and own_side_table(scratch, NOTES_TABLE):
        return notes.findings(table, topics)
    with (
        spark_progress(source.spark, "Making the report"),
        side_table(source.spark, scratch, NOTES_TABLE, NOTE_COLUMNS) as rows,
    ):
        return notes.findings(_merged(rows, candidates_each(topics)), topics)
