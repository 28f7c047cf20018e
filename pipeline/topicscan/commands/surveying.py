"""Open INPUT for a report, and survey it."""

from dataclasses import replace

from pyspark.sql import functions as F

from topicscan.commands.workspace import Workspace
from topicscan.engine.progress import log
from topicscan.engine.tracking import spark_progress
from topicscan.gtrf.model import GtrfModel
from topicscan.registry import AnyModel
from topicscan.relevance.wrong_labels import WrongLabels
from topicscan.report.findings import Findings, clipped
from topicscan.report.notes import Survey, short_id
from topicscan_udfs.engine.jobs import TEXT
from topicscan_udfs.errors import InputError
from topicscan_udfs.input.names import plain_name
from topicscan_udfs.report.job import NOTE_COLUMNS, NOTES_TABLE

_OPENING_CHARACTERS = 240


def with_report_columns(work: Workspace, model: AnyModel | None = None) -> Workspace:
    """The same work, with a corpus that also carries the columns of --time-column and --by."""
    work = work.reading_for(model) if isinstance(model, GtrfModel) else work
    options, reading = work.settings.report, work.settings.input
    shown = {*map(plain_name, [*options.columns, reading.id_column or "id"])}
    if not options.snippets and plain_name(reading.text_column) in shown:
        raise InputError(
            f"With --no-snippets, the text column {reading.text_column!r} cannot also be "
            "--id-column, --time-column or --by, since the report shows their values."
        )
    if not options.columns:
        return work
    reading = reading.model_copy(update={"keep": [*reading.keep, *options.columns]})
    work = replace(work, settings=work.settings.model_copy(update={"input": reading}))
    try:
        _ = work.source.corpus
    except InputError as error:
        flags = "Check --time-column, --by and --keep."
        raise InputError(str(error).replace("Check --keep.", flags)) from None
    return work


def plan_survey(work: Workspace) -> Survey:
    if not work.settings.report.columns:
        return Survey(work.location, None, None)
    with spark_progress(work.spark, "Finding the report's periods and categories"):
        return Survey.plan(work.source.corpus, work.settings.report)


def warn_of_lost_times(findings: Findings) -> None:
    if periods := findings.periods:
        for reason, rows in periods.left_out.items():
            log.warning(
                "The trends leave out %s row(s) with %s in %r.", f"{rows:,}", reason, periods.column
            )


def survey_corpus(work: Workspace, model: AnyModel) -> Findings:
    work.set_rejects_aside(work.source)
    survey = plan_survey(work)
    rows = survey.visit(work.source.for_one_pass(), model, work.settings, carried=[])
    with spark_progress(work.spark, "Finding examples and shares"):
        findings = survey.findings(rows.side_table(NOTES_TABLE, NOTE_COLUMNS), model)
    if not findings.tallies["documents"]:
        log.warning("No row of %s has a word that the model knows.", work.location)
    warn_of_lost_times(findings)
    return findings


def with_texts(work: Workspace, wrong: WrongLabels) -> WrongLabels:
    """Each row gains the opening of the text that has its id, if just one text has."""
    corpus = work.source.corpus
    text = F.concat_ws(" ", TEXT) if corpus.ready_tokens else F.col(TEXT)
    opening = F.substring(text, 1, _OPENING_CHARACTERS + 1)
    found = (
        corpus.frame.select(short_id(corpus).alias("id"), opening.alias("opening"))
        .where(F.col("id").isin([row["id"] for row in wrong.rows]))
        .groupBy("id")
        .agg(F.min("opening"), F.max("opening"))
        .collect()
    )
    texts = {
        key: clipped(least, _OPENING_CHARACTERS) for key, least, most in found if least == most
    }
    return wrong._replace(rows=[row | {"text": texts.get(row["id"])} for row in wrong.rows])
