"""Take a report's notes on a corpus, in a pass that can also be the scan."""

import json
from dataclasses import dataclass, replace
from typing import Self, cast

import pyarrow as pa
from pyspark.sql import Column, DataFrame, SparkSession, Window
from pyspark.sql import functions as F
from pyspark.sql import types as T

from topicscan.input.source import Source
from topicscan.output.rows import set_rejects_aside, side_table
from topicscan.relevance.estimation import text_hash
from topicscan.relevance.model import ORIGIN, Origin, last_path_part
from topicscan.report.findings import Findings, Grouping, Groups, candidates_each, findings_of
from topicscan.report.formats import Format, render
from topicscan.report.periods import by_period
from topicscan.report.times import in_time_order
from topicscan.sections import JobSettings, ReportSettings
from topicscan.spark.cluster import spark_progress, to_arrow
from topicscan.spark.jobs import Corpus, Results, column, draw_of, run_over
from topicscan.spark.progress import log
from topicscan.topics.base import MOST_LABEL_CHARACTERS, Model, WrongLabels, clipped
from topicscan.topics.check_sheets import check_corpus
from topicscan.topics.checks import Checked
from topicscan.topics.commands import Invocation
from topicscan_udfs.errors import InputError
from topicscan_udfs.readers.layout import plain_name, require_column
from topicscan_udfs.report.job import (
    EXAMPLE,
    EXAMPLE_COLUMNS,
    NOTE_COLUMNS,
    NOTES_TABLE,
    NotesJob,
    without_entities,
)
from topicscan_udfs.runtime.jobs import TEXT, Job
from topicscan_udfs.runtime.locations import Location
from topicscan_udfs.text.jobs import ModelJob

_MOST_CATEGORIES = 30  # The rarer ones are combined.
_MOST_PERIODS_AS_CATEGORIES = 120  # To combine the rarer of these would leave holes in time.
_OPENING_CHARACTERS = 240  # of a text that is quoted beside a likely wrong label


def _labels_of(corpus: Corpus, name: str) -> Column:
    kind = corpus.frame.schema[name].dataType
    single = kind.elementType if isinstance(kind, T.ArrayType) else kind
    if isinstance(single, T.ArrayType | T.MapType | T.StructType | T.BinaryType):
        raise InputError(
            f"The column {name!r} of {corpus.name} holds {kind.simpleString()}. "
            "--by must name a column of plain values, or of lists of them."
        )
    values = column(name) if isinstance(kind, T.ArrayType) else F.array(column(name))
    labels = F.coalesce(values.cast("array<string>"), F.array().cast("array<string>"))
    return F.array_distinct(F.filter(labels, lambda label: label != ""))


def by_category(corpus: Corpus, name: str) -> Grouping:
    """Group the rows by a column's commonest values. A list puts a row in several groups."""
    labels = _labels_of(corpus, name)
    # Labels go by their hashes, since one may be of any length.
    commonest = (
        corpus.frame.select(F.explode(labels).alias("label"))
        .groupBy(
            F.substring("label", 1, MOST_LABEL_CHARACTERS + 1).alias("start"),
            F.xxhash64("label").alias("hash"),
        )
        .count()
        .orderBy(F.desc("count"), "start", "hash")
        .limit(_MOST_PERIODS_AS_CATEGORIES + 1)
        .collect()
    )
    starts = [each.start for each in commonest]
    order = in_time_order(starts) if len(starts) <= _MOST_PERIODS_AS_CATEGORIES else []
    if not order:
        starts = starts[:_MOST_CATEGORIES]
        order = in_time_order(starts)
    in_time = len(order)
    order += sorted({*range(len(starts))} - {*order})
    named = [commonest[at] for at in order]
    shown = [clipped(each.start) for each in named]
    if len(named) < len(commonest):
        shown.append("(all others)")
    hashes = F.array(*(F.lit(each.hash) for each in named)).cast("array<long>")

    def number_of(label: Column) -> Column:
        position = F.call_function("array_position", hashes, F.xxhash64(label))
        return F.when(position > 0, position - 1).otherwise(len(named)).cast("int")

    groups = F.when(F.size(labels) > 0, F.array_distinct(F.transform(labels, number_of)))
    return Grouping(
        name,
        None,
        shown,
        ["no value"],
        groups.otherwise(F.array(F.lit(len(shown)))),
        in_time,
        largest_first=sorted(range(len(order)), key=order.__getitem__),
        overlaps=isinstance(corpus.frame.schema[name].dataType, T.ArrayType),
    )


def short_id(corpus: Corpus) -> Column:
    """Return each row's id as the report shows it, which is what `clipped` would give."""
    ids, most = column(corpus.copied[0]), MOST_LABEL_CHARACTERS
    is_binary = corpus.frame.schema[corpus.copied[0]].dataType.typeName() == "binary"
    text = F.hex(ids) if is_binary else ids.cast("string")
    cut = F.concat(F.substring(text, 1, most - 1), F.lit("…"))
    return F.when(F.length(text) > most, cut).otherwise(text)


def _shifted(numbers: Column, shift: int) -> Column:
    return F.transform(numbers, lambda number: number + shift)


def _merged(notes: DataFrame, candidates: int) -> pa.Table:
    """Merge the tasks' notes into those that one task would have taken, and fetch them."""
    best = F.min_by(F.struct(*EXAMPLE_COLUMNS.names), F.struct("cost", "draw")).alias("best")
    # Both steps then need the same shuffle.
    by_key = notes.repartition("kind", "topic").groupBy("kind", "topic", "key")
    merged = by_key.agg(F.sum("total").alias("total"), best).select("*", "best.*").drop("best")
    rank = F.row_number().over(Window.partitionBy("kind", "topic").orderBy("cost", "draw"))
    is_wanted = (F.col("kind") != EXAMPLE) | (F.col("rank") <= candidates)
    return to_arrow(merged.withColumn("rank", rank).where(is_wanted))


@dataclass(frozen=True)
class Notes:
    """What to note while scanning."""

    name: str
    groups: Groups
    snippets: bool
    where: str | None

    @classmethod
    def plan(cls, corpus: Corpus, options: ReportSettings, where: str | None = None) -> Self:
        """Find the periods and categories. Only the columns that the options name are read."""
        if not options.columns:
            return cls(corpus.name, Groups(), options.snippets, where)

        def named(wanted: str) -> str:
            return corpus.frame.columns[require_column(wanted, corpus.frame.columns, corpus.name)]

        times, pattern, step = options.time_column, options.time_format, options.time_step
        periods = None
        with spark_progress(corpus.spark, "Finding the report's periods and categories"):
            if times:
                periods = by_period(corpus, named(times), pattern, step, options.zone_offsets)
            columns = dict.fromkeys(map(named, options.by))
            categories = [by_category(corpus, name) for name in columns]
        return cls(corpus.name, Groups(periods, categories), options.snippets, where)

    def run(self, corpus: Corpus, scan: Job, topics: int, copies: bool = True) -> Results:
        """Return the rows of a model's job, with the notes as a side table."""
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
            "--id-column, --time-column or --by, since the report shows their values."
        )
    return replace(source, more_columns=options.columns)


def _findings(source: Source, model: Model, scan: JobSettings, options: ReportSettings) -> Findings:
    set_rejects_aside(source)
    notes, corpus = Notes.plan(source.corpus, options, source.settings.where), source.for_one_pass()
    results = notes.run(corpus, model.job(corpus.facts, scan), model.size, copies=False)
    with spark_progress(source.spark, "Finding examples and shares"):
        findings = notes.findings(results.side_table(NOTES_TABLE), model.size)
    if not findings.tallies["documents"]:
        has_words = findings.tallies["dropped"] or findings.tallies["unsure"]
        lack = "was given a topic" if has_words else "has a word that the model knows"
        log.warning("No row of %s %s.", source.path, lack)
    return findings


def report_on(
    source: Source,
    kind: Format,
    model: Model,
    wrong: WrongLabels | None,
    scan: JobSettings,
    options: ReportSettings,
    asked: Invocation,
) -> bytes:
    """Scan INPUT for its findings, and return the report's bytes."""
    if kind == "npz":
        log.info("pyLDAvis's arrays come from the model alone, so INPUT is not read.")
        return render(kind, model, None, wrong)
    checked = check_corpus(source, model, scan, options.checked) if options.checked else None
    findings = _findings(source, model, scan, options)._replace(checked=checked)
    if kind == "html" and wrong and options.snippets:
        wrong = with_texts(source.corpus, wrong, source.derives_ids)
    return render(kind, model, findings, wrong, asked)


def page_after_scan(
    spark: SparkSession,
    notes: Notes,
    model: Model,
    scratch: Location,
    asked: Invocation,
    checked: Checked | None,
) -> bytes:
    """Return the report's page, from the notes that a scan left in its scratch folder."""
    with (
        spark_progress(spark, "Making the report"),
        side_table(spark, scratch, NOTES_TABLE, NOTE_COLUMNS) as rows,
    ):
        findings = notes.findings(rows, model.size)._replace(checked=checked)
        return render("html", model, findings, None, asked)
