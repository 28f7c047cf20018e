"""Make a report from a model and an INPUT."""

from dataclasses import replace

from pyspark.sql import SparkSession

from topicscan.engine.progress import log
from topicscan.engine.tracking import spark_progress
from topicscan.input.source import Source
from topicscan.models.base import Model
from topicscan.models.content import WrongLabels
from topicscan.models.settings import JobSettings
from topicscan.output.rows import side_table
from topicscan.output.writing import set_rejects_aside
from topicscan.report.commands import Invocation
from topicscan.report.files import Format
from topicscan.report.findings import Findings
from topicscan.report.notes import Notes
from topicscan.report.rendering import render
from topicscan.report.settings import ReportSettings
from topicscan.report.wrong_texts import with_texts
from topicscan_udfs.engine.locations import Location
from topicscan_udfs.errors import InputError
from topicscan_udfs.input.names import plain_name
from topicscan_udfs.report.job import NOTE_COLUMNS, NOTES_TABLE


def for_report(source: Source, options: ReportSettings) -> Source:
    """The same INPUT, whose corpus also has the columns that the report shows."""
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
    if kind == "npz":
        log.info("pyLDAvis's arrays come from the model alone, so INPUT is not read.")
        return render(kind, model, None, wrong)
    findings = _findings(source, model, scan, options)
    if kind == "html" and wrong and options.snippets:
        wrong = with_texts(source.corpus, wrong, source.derives_ids)
    return render(kind, model, findings, wrong, asked)


def page_after_scan(
    spark: SparkSession,
    notes: Notes,
    model: Model,
    scratch: Location,
    asked: Invocation,
) -> bytes:
    """From the notes that a scan left in its scratch folder."""
    with (
        spark_progress(spark, "Making the report"),
        side_table(spark, scratch, NOTES_TABLE, NOTE_COLUMNS) as rows,
    ):
        return render("html", model, notes.findings(rows, model.size), None, asked)
