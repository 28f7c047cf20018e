"""The work of the commands that publish a topic model: learn, run, and a scan that refines."""

from functools import partial
from typing import NamedTuple

from topicscan.cli.opening import record_of, warn_if_incremental, write_topics
from topicscan.cli.sheets import refuse_for_sheet
from topicscan.engine.facts import Summary
from topicscan.engine.faults import write_faults
from topicscan.engine.jobs import check_no_collision
from topicscan.engine.progress import log
from topicscan.input.source import Source
from topicscan.lda.from_input import learn_from_input
from topicscan.lda.model import LdaModel, layout_of
from topicscan.lda.refining import scan_and_refine
from topicscan.lda.sheet import for_sheet, sheet_names
from topicscan.learners import planned
from topicscan.models.folder import model_target
from topicscan.models.rounds import Rounds
from topicscan.output.claims import Draft
from topicscan.output.folders import mark_complete, output_target
from topicscan.output.publishing import (
    Target,
    check_apart,
    check_early,
    checked_drafts,
    publish_whole,
)
from topicscan.output.sheets.files import is_sheet, sheet_target
from topicscan.output.sheets.saving import check_sheet, write_sheet
from topicscan.output.writing import drafting, write_output
from topicscan.report.commands import Invocation
from topicscan.report.files import report_target
from topicscan.report.from_input import for_report, page_after_scan
from topicscan.report.notes import Notes
from topicscan.report.page import apology
from topicscan.report.replacing import warn_of_losses
from topicscan.settings import Settings
from topicscan_udfs.engine.locations import Location
from topicscan_udfs.errors import InputError
from topicscan_udfs.themes.jobs import CONFIDENCE


class Run(NamedTuple):
    model: LdaModel
    summary: Summary
    report_failure: str | None


def learn_into(
    draft: Draft, source: Source, settings: Settings, earlier: LdaModel | None = None
) -> LdaModel:
    plan, learn = planned(source.corpus.facts, settings, source.small_files, earlier)
    return write_topics(learn_from_input(source, plan, learn, draft), settings, draft)


def scan_with_refining(
    source: Source, model: LdaModel, out: str, refined_out: str, settings: Settings, overwrite: bool
) -> Summary:
    if model.READS_GRAPHS or settings.output.incremental:
        raise InputError("--refined-model needs a model from `learn`, and no --incremental.")
    if is_sheet(out):
        raise refuse_for_sheet("--refined-model", out)
    targets = [output_target(source.locate(out)), model_target(source.locate(refined_out))]
    with drafting(source, targets, overwrite) as [draft, refined_draft]:
        record = record_of(source, settings, model=model)
        refined, summary = scan_and_refine(source, model, settings.for_model(model), record, draft)
        write_topics(refined, settings, refined_draft)
    return summary


def run_targets(folder: Location) -> list[Target]:
    return [
        report_target(folder / "report.html"),
        model_target(folder / "model"),
        output_target(folder / "mixtures"),
    ]


def learn_and_scan(
    source: Source, out: str, settings: Settings, overwrite: bool, asked: Invocation
) -> Run:
    """The scan takes the report's notes as it goes, so no text is read for the report alone."""
    source = for_report(source, settings.report)
    more = [CONFIDENCE] * (settings.scan.min_confidence is not None)
    check_no_collision(source.corpus, [*layout_of(settings.scan).columns.names, *more])
    warn_if_incremental("run", settings)
    report, *targets = run_targets(source.locate(out))
    with checked_drafts([report, *targets], source.locations, overwrite) as drafts, write_faults():
        report_draft, model_draft, draft = drafts
        notes = Notes.plan(source.corpus, settings.report, source.settings.where)
        model = learn_into(model_draft, source, settings)
        output = model.output(settings.for_model(model))
        output = output.recording(record_of(source, settings, model=model))
        summary = write_output(source, output, draft, partial(notes.run, topics=model.size))
        mark_complete(draft.folder, output.kind, summary)
        publish_whole(targets, [model_draft, draft], overwrite)
        Rounds(model_draft.target).clear()
        try:
            page, failure = page_after_scan(source.spark, notes, model, draft.work, asked), None
        except Exception as error:  # The work that took long is published, and the rest goes on.
            reason = str(error).strip().partition("\n")[0] or repr(error)
            failure = (
                f"The report could not be made: {reason}. The model and the mixtures are "
                "complete, and `topicscan report` tries again."
            )
            page = apology(failure)
        report_draft.folder.write(page)
        warn_of_losses(report.location, has_input=True, has_trends=bool(settings.report.columns))
        publish_whole([report], [report_draft], overwrite)
    return Run(model, summary, failure)


def learn_scan_and_export(
    source: Source, out: str, export: str, settings: Settings, overwrite: bool, asked: Invocation
) -> Run:
    """The sheet has a scan of its own, once the rest is published, so its failure loses nothing."""
    file, others = source.locate(export), run_targets(source.locate(out))
    check_apart([sheet_target(file), *others], source.locations)
    for target in others:
        check_early(target, overwrite)
    with drafting(source, [sheet_target(file)], overwrite) as [draft]:
        check_no_collision(source.corpus, layout_of(for_sheet(settings.scan)).columns.names)
        check_sheet(source.corpus, sheet_names(settings.scan.min_confidence is not None), file)
        run = learn_and_scan(source, out, settings, overwrite, asked)
        log.info("The model and the mixtures are in %s. Now the sheet is made.", out)
        sheet = run.model.sheet(settings.for_model(run.model))
        # The first scan has warned of any drift.
        sheet = sheet._replace(output=sheet.output._replace(findings=lambda _: {}))
        write_sheet(source, sheet, file, draft)
    return run
