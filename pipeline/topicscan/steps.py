"""The steps of the workflows that need Spark: open INPUT, sample it, scan it, and publish."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import NamedTuple, TypeVar

from pyspark.sql import SparkSession

from topicscan.input.files import is_table
from topicscan.input.source import Source, is_small_file, with_labels
from topicscan.output.drafts import Draft, Target, checked_drafts, publish_whole
from topicscan.output.folders import save_output
from topicscan.output.records import DocumentCounts, Output, mark_complete, output_target
from topicscan.output.rows import drafting as drafting
from topicscan.output.rows import set_rejects_aside, write_output
from topicscan.output.sheets import check_sheet, is_sheet, save_sheet, sheet_target, write_sheet
from topicscan.output.tables import save_table
from topicscan.passes.alerts import with_alerts
from topicscan.registry import TOPIC_KINDS, WORD_TOPIC_KINDS, plan_learning
from topicscan.report.findings import Notes
from topicscan.report.formats import Format, apology, render, report_target, warn_of_losses
from topicscan.report.notes import findings_after_scan, findings_of, texts_by_id, with_texts
from topicscan.report.notes import for_report as for_report
from topicscan.report.notes import plan_notes as plan_notes
from topicscan.report.trends import Answers
from topicscan.sections import InputSettings
from topicscan.settings import Settings
from topicscan.spark.cluster import input_faults, is_local, write_faults
from topicscan.spark.driver import Summary
from topicscan.spark.jobs import check_no_collision
from topicscan.spark.jobs import draw_sample as draw_sample
from topicscan.spark.progress import log
from topicscan.spark.session import is_spark_asked_for, start_spark
from topicscan.spark.tasks import prepare_executors
from topicscan.topics.base import Model, Rounds, WrongLabels
from topicscan.topics.check_sheets import (
    check_corpus,
    read_check_sheet,
    write_check_sheet,
    write_counts,
)
from topicscan.topics.checks import Checked
from topicscan.topics.codebook import NONE, NamedRows
from topicscan.topics.commands import Invocation, reading_of
from topicscan.topics.corpus import evaluate, scan_and_refine
from topicscan.topics.corpus import sample_input as sample_input
from topicscan.topics.edits import EditRequest, edit_model, keeping_edits, read_edits, sources
from topicscan.topics.model import TopicModel, layout_of, sheet_names, sheet_settings
from topicscan.topics.plan import TopicPlan
from topicscan.topics.storage import model_target, read_model_folder
from topicscan_udfs.errors import InputError
from topicscan_udfs.kernel_cache import announce_compiling, is_first_run
from topicscan_udfs.runtime.locations import Location, has_scheme, local_location
from topicscan_udfs.topics.jobs import CONFIDENCE
from topicscan_udfs.topics.mentions import MENTIONS

Kind = TypeVar("Kind", bound=Model)
Topics = TypeVar("Topics", bound=TopicModel)


# Opening.


@contextmanager
def _opening(
    path: str, settings: Settings, out: str = ""
) -> Iterator[Callable[[InputSettings], Source]]:
    """Give a way to open INPUT. Spark starts at once, unless INPUT is a small file."""

    @cache
    def session() -> SparkSession:
        needs_catalog = is_table(path) or is_table(out)
        spark = start_spark(settings.spark, needs_catalog, settings.learn.sample_megabytes)
        if is_local(spark) and is_first_run():  # The workers may be the only ones to compile.
            announce_compiling()
        prepare_executors(spark)
        return spark

    needs_spark = is_spark_asked_for(settings.spark) or settings.output.incremental
    with input_faults("--where" if settings.input.where else path):
        if needs_spark or has_scheme(out) or is_table(out) or not is_small_file(path):
            yield partial(Source.open, session(), path)
        else:
            yield partial(Source.open_small, session, path)


@contextmanager
def open_input(path: str, settings: Settings, parser: str | None = None) -> Iterator[Source]:
    """Open INPUT."""
    with _opening(path, settings) as open_as:
        yield open_as(settings.input.for_parser(parser))


@contextmanager
def open_for_run(path: str, settings: Settings) -> Iterator[Source]:
    """Open INPUT with the columns that the report shows."""
    with open_input(path, settings) as source:
        yield for_report(source, settings.report)


@contextmanager
def open_with_model(
    path: str, model_path: str, kinds: Sequence[type[Kind]], settings: Settings, out: str = ""
) -> Iterator[tuple[Source, Kind]]:
    """Read a model of one of these kinds, and open INPUT as that model reads it."""
    with _opening(path, settings, out) as open_as:
        source = open_as(settings.input)
        model = read_model_folder(source.storage.locate(model_path), kinds)
        reading = settings.input.for_parser(model.parser_name)
        if model.vocabulary.lexicon.rules.ready_tokens:
            reading = reading.with_defaults(lists="tokens")
        yield replace(source, settings=reading), model


# Learning.


@contextmanager
def model_draft(source: Source, out: str, overwrite: bool) -> Iterator[Draft]:
    """Give a draft that becomes the model at `out` if the block succeeds."""
    with drafting(source, [model_target(source.locate(out))], overwrite) as [draft]:
        yield draft
    Rounds(draft.target).clear()


def _with_saved_edits(
    source: Source, model: TopicModel, path: str, settings: Settings
) -> tuple[TopicModel, NamedRows | None, Settings]:
    """Apply a report's edits. Return its moves as examples, and its splits."""
    # A browser saved it, so it may be on this machine when the model is not.
    file = (local_location if os.path.isfile(path) else source.locate)(path)
    changes, moves, splits = read_edits(file, model)
    edited = edit_model(model, EditRequest(changes)) if any(changes) else model
    numbers = {old: new for new, olds in enumerate(sources(model, edited)) for old in olds}
    if settings.learn.split:
        raise InputError("--edits changes the topics' numbers, so mark the splits in the report.")
    split = [str(topic) for topic in sorted({numbers[old] for old in splits})]
    names = [edited.names[numbers[old]] if old in numbers else NONE for old in moves.values()]
    rows = (
        NamedRows(str(file), texts_by_id(source.corpus, [*moves]), names, None) if moves else None
    )
    return edited, rows, settings.but(learn=settings.learn.but(split=split))


def plan_for_input(
    source: Source, settings: Settings, draft: Draft, earlier: str | None, edits: str | None = None
) -> TopicPlan:
    """Plan the learning of the draft's model. Passes keep their progress beside its target."""
    start = read_model_folder(source.locate(earlier), WORD_TOPIC_KINDS) if earlier else None
    moved = None
    if edits and not start:
        raise InputError("--edits needs --from, the model that the report was made from.")
    if edits and start:
        start, moved, settings = _with_saved_edits(source, start, edits, settings)
    plan = plan_learning(source.facts, settings, source.small_files, start, moved)
    if not (plan.options.passes or plan.options.compress):
        return plan
    return plan._replace(corpus=source.corpus, rounds=Rounds(draft.target).reading(source))


def write_model(model: Kind, settings: Settings, draft: Draft) -> Kind:
    """Write a model into its draft, with how INPUT was read, and return it as it was written."""
    reading = reading_of(settings.input, settings.embedding)
    if not settings.report.snippets:  # The sheet that the verdict proposes must not quote either.
        reading["report.snippets"] = False
    model = model.noting(where=settings.input.where, run_id=settings.run_id, reading=reading)
    draft.rescue = model.write
    model.write(draft.folder)
    return model


def write_topics(model: Topics, settings: Settings, draft: Draft) -> Topics:
    """Write a topic model, with the names and edits of the one that it replaces if they fit."""
    draft.rescue = model.write
    return write_model(keeping_edits(model, draft.target, TOPIC_KINDS), settings, draft)


# Scanning.


def record_of(
    source: Source, settings: Settings, *sections: str, model: Model | None = None
) -> Summary:
    """Return what an output records of the command."""
    if model:
        settings = settings.but(**{model.SECTION: settings.for_model(model).own})
        sections = (model.SECTION, *sections)
    return settings.but(input=source.settings).record(*sections)


def warn_if_incremental(command: str, settings: Settings) -> None:
    """Warn that a command reads all of INPUT. One file of settings may serve several commands."""
    if settings.output.incremental:
        log.warning("%s takes no notice of output.incremental, and reads all of INPUT.", command)


def _refuse_for_sheet(flag: str, out: str) -> InputError:
    return InputError(
        f"{flag} needs a Parquet output, and {out} would be a sheet. Leave it out, or give --out "
        "a name that does not end in .csv or .xlsx."
    )


def _recorded_output(source: Source, model: Model, settings: Settings) -> Output:
    output = model.output(settings.for_model(model))
    return output.recording(record_of(source, settings, model=model))


def _save_as_sheet(
    source: Source, model: Model, out: str, settings: Settings, overwrite: bool
) -> Summary:
    options = settings.for_model(model)
    if settings.output.incremental:
        raise _refuse_for_sheet("--incremental", out)
    if getattr(options.own, "token_topics", False):
        raise _refuse_for_sheet("--token-topics", out)
    if "top" in options.own.model_fields_set and options.own.top != 2:
        log.warning("A sheet has the two best of each row, so --top is not used.")
    sheet, file = model.sheet(options), source.locate(out)
    return save_sheet(source, sheet, file, settings.report.snippets, overwrite)


def apply_model(
    source: Source, model: Model, out: str, settings: Settings, overwrite: bool
) -> Summary:
    """Run a model's job over INPUT, and publish the rows as a sheet, a table or a folder."""
    if is_sheet(out):
        return _save_as_sheet(source, model, out, settings, overwrite)
    output = _recorded_output(source, model, settings)
    if settings.output.incremental and isinstance(model, TopicModel):
        output = with_alerts(output, model)
    if is_table(out):
        return save_table(source, output, out, settings.output, overwrite)
    return save_output(source, lambda _: output, source.locate(out), settings.output, overwrite)


def scan_with_refining(
    source: Source,
    model: TopicModel,
    out: str,
    refined_out: str,
    settings: Settings,
    overwrite: bool,
) -> Summary:
    """Scan, and publish beside the rows the model that their counts give."""
    if model.READS_GRAPHS or settings.output.incremental:
        raise InputError("--refined-model needs a model from `learn`, and no --incremental.")
    if is_sheet(out):
        raise _refuse_for_sheet("--refined-model", out)
    targets = [output_target(source.locate(out)), model_target(source.locate(refined_out))]
    with drafting(source, targets, overwrite) as [draft, refined_draft]:
        record = record_of(source, settings, model=model)
        refined, summary = scan_and_refine(source, model, settings.for_model(model), record, draft)
        write_topics(refined, settings, refined_draft)
    return summary


def score_model(source: Source, model: Model, settings: Settings) -> Summary:
    """Score a model on INPUT: a classifier against its labels, and topics by completion."""
    if label_column := model.label_column(settings.relevance.label_column):
        source, corpus = with_labels(source, label_column, settings.relevance.labels)
    else:
        corpus = source.corpus
    set_rejects_aside(source)
    return evaluate(corpus, model, settings.for_model(model))


# Checking.


def draw_rows(
    source: Source, model: Model, out: str, rows: int, settings: Settings, overwrite: bool
) -> int:
    """Publish a sheet of rows to check, and return how many it has."""
    with drafting(source, [sheet_target(source.locate(out))], overwrite) as [draft]:
        return write_check_sheet(source, model, settings.for_model(model), rows, out, draft)


def judge_by_sheet(
    source: Source, model: Model, out: str | None, settings: Settings, overwrite: bool
) -> Checked:
    """Judge a model by a filled-in sheet, and publish the corrected counts if `out` is given."""
    set_rejects_aside(source)
    judge = partial(
        check_corpus, source, model, settings.for_model(model), settings.report.checked or ""
    )
    if not out:
        return judge()
    with drafting(source, [sheet_target(source.locate(out))], overwrite) as [draft]:
        write_counts(checked := judge(), out, draft)
    return checked


# Reporting.


def report_on(
    source: Source,
    kind: Format,
    model: Model,
    wrong: WrongLabels | None,
    settings: Settings,
    asked: Invocation,
) -> tuple[bytes, Answers]:
    """Scan INPUT for its findings. Return the report's bytes, and what the console says of it."""
    if kind == "npz":
        log.info("pyLDAvis's arrays come from the model alone, so INPUT is not read.")
        return render(kind, model, None, wrong), Answers()
    scan, options = settings.for_model(model), settings.report
    checked = check_corpus(source, model, scan, options.checked) if options.checked else None
    findings = findings_of(source, model, scan, options)._replace(checked=checked)
    if kind == "html" and wrong and options.snippets:
        wrong = with_texts(source.corpus, wrong, source.derives_ids)
    return render(kind, model, findings, wrong, asked), Answers.of(findings, model.shown_names())


# A run, which does all of those.


def run_targets(folder: Location) -> list[Target]:
    """Return the places of a run's report, model and mixtures."""
    return [
        report_target(folder / "report.html"),
        model_target(folder / "model"),
        output_target(folder / "mixtures"),
    ]


@dataclass(frozen=True)
class RunDrafts:
    """The drafts of a run. Each is published once it is done, so a later failure cannot lose it."""

    targets: dict[str, Target]  # by the names of the fields below
    overwrite: bool
    report: Draft
    model: Draft
    mixtures: Draft
    export: Draft | None = None

    def publish(self, *names: str) -> None:
        """Publish these drafts together."""
        drafts = [getattr(self, name) for name in names]
        publish_whole([self.targets[name] for name in names], drafts, self.overwrite)

    def publish_model_and_mixtures(self) -> None:
        self.publish("model", "mixtures")
        Rounds(self.model.target).clear()


def check_sheet_name(flag: str, path: str | None) -> None:
    if path is not None and not is_sheet(path):
        raise InputError(f"{flag} needs a name that ends in .csv or .xlsx, not {path!r}.")


def _check_run(source: Source, export: Location | None, settings: Settings) -> None:
    """Refuse a run that lacks a column, collides with a kept one, or would not fit its sheet."""
    has_confidence = settings.scan.min_confidence is not None
    columns = layout_of(settings.scan).columns.names
    columns += [CONFIDENCE] if has_confidence else []
    check_no_collision(source, [*columns, MENTIONS] if settings.learn.sentences else columns)
    if settings.report.checked:
        read_check_sheet(source, settings.report.checked)
    if export:
        check_no_collision(source, layout_of(sheet_settings(settings.scan)).columns.names)
        check_sheet(source, sheet_names(has_confidence, settings.learn.sentences), export)


@contextmanager
def run_drafts(
    source: Source, out: str, export: str | None, settings: Settings, overwrite: bool
) -> Iterator[RunDrafts]:
    """Check and claim all that a run will write, before the long work starts."""
    warn_if_incremental("run", settings)
    names, file = ("report", "model", "mixtures"), source.locate(export) if export else None
    _check_run(source, file, settings)
    targets = dict(zip(names, run_targets(source.locate(out)), strict=True))
    if file:
        targets["export"] = sheet_target(file)
    with checked_drafts([*targets.values()], source.locations, overwrite) as drafts, write_faults():
        yield RunDrafts(targets, overwrite, *drafts)


def scan_with_notes(
    source: Source, model: TopicModel, settings: Settings, notes: Notes, draft: Draft
) -> Summary:
    """Scan into a draft, taking the report's notes on the way, so that no text is read twice."""
    output = _recorded_output(source, model, settings)
    noting = output._replace(job=lambda corpus: notes.job(output.job(corpus), model.size))
    summary = write_output(source, noting, draft)
    mark_complete(draft.folder, output.kind, summary)
    return summary


class Reported(NamedTuple):
    """What a run's report has found. One that fails loses neither the model nor the rows."""

    counts: DocumentCounts | None = None
    answers: Answers = Answers()
    failure: str | None = None


def publish_report(
    source: Source,
    model: TopicModel,
    settings: Settings,
    notes: Notes,
    asked: Invocation,
    drafts: RunDrafts,
) -> Reported:
    """Make the page from the scan's notes. If that fails, the page says why."""
    try:
        findings = findings_after_scan(source, notes, model.size, drafts.mixtures.work)
        if path := settings.report.checked:
            checked = check_corpus(source, model, settings.for_model(model), path)
            findings = findings._replace(checked=checked)
        page = render("html", model, findings, None, asked)
        reported = Reported(findings.document_counts, Answers.of(findings, model.names))
    except Exception as error:  # The work that took long is published, and the rest goes on.
        reason = str(error).strip().partition("\n")[0] or repr(error)
        failure = (
            f"The report could not be made: {reason}. The model and the mixtures are "
            "complete, and `topicscan report` tries again."
        )
        page, reported = apology(failure), Reported(failure=failure)
    drafts.report.folder.write(page)
    file = drafts.targets["report"].location
    warn_of_losses(file, has_input=True, has_trends=bool(settings.report.columns))
    drafts.publish("report")
    return reported


def publish_export(
    source: Source, model: TopicModel, settings: Settings, answers: Answers, drafts: RunDrafts
) -> None:
    """Write the rows as a sheet, if one was asked for. A workbook gets the answers too."""
    if not drafts.export:
        return
    if not source.table:
        folder = drafts.targets["model"].location.parent
        log.info("The model and the mixtures are in %s. Now the sheet is made.", folder)
    sheet = model.sheet(settings.for_model(model))
    output = sheet.output._replace(findings=lambda _: {})  # The first scan has warned of any drift.
    sheet = sheet._replace(output=output, more=answers.tables())
    file = drafts.targets["export"].location
    write_sheet(source, sheet, file, settings.report.snippets, drafts.export)
    drafts.publish("export")
