"""The work of the commands that publish a topic model: learn, run, and a scan that refines."""

from functools import partial

from topicscan.cli.opening import record_of, warn_if_incremental, write_model
from topicscan.engine.facts import Summary
from topicscan.engine.jobs import check_no_collision
from topicscan.engine.locations import Location
from topicscan.input.source import Source
from topicscan.lda.from_input import learn_from_input
from topicscan.lda.model import LdaModel, layout_of
from topicscan.lda.refining import scan_and_refine
from topicscan.learners import planned
from topicscan.models.folder import model_target
from topicscan.output.claims import Draft
from topicscan.output.folders import mark_complete, output_target
from topicscan.output.publishing import Target
from topicscan.output.writing import drafting, write_output
from topicscan.report.files import report_target
from topicscan.report.from_input import for_report, page_after_scan
from topicscan.report.notes import Notes
from topicscan.settings import Settings
from topicscan_udfs.errors import InputError
from topicscan_udfs.themes.jobs import CONFIDENCE


def learn_into(
    draft: Draft, source: Source, settings: Settings, earlier: LdaModel | None = None
) -> LdaModel:
    plan, learn = planned(source.corpus.facts, settings, source.small_files, earlier)
    model = learn_from_input(source, plan, learn, draft)
    write_model(model, settings, draft)
    return model


def scan_with_refining(
    source: Source, model: LdaModel, out: str, refined_out: str, settings: Settings, overwrite: bool
) -> Summary:
    if model.READS_GRAPHS or settings.output.incremental:
        raise InputError("--refined-model needs a model from `learn`, and no --incremental.")
    targets = [output_target(source.locate(out)), model_target(source.locate(refined_out))]
    with drafting(source, targets, overwrite) as [draft, refined_draft]:
        record = record_of(source, settings, model=model)
        refined, summary = scan_and_refine(source, model, settings.for_model(model), record, draft)
        write_model(refined, settings, refined_draft)
    return summary


def run_targets(folder: Location) -> list[Target]:
    return [
        report_target(folder / "report.html"),
        model_target(folder / "model"),
        output_target(folder / "mixtures"),
    ]


def learn_and_scan(
    source: Source, out: str, settings: Settings, overwrite: bool
) -> tuple[LdaModel, Summary]:
    """The scan takes the report's notes as it goes, so no text is read for the report alone."""
    source = for_report(source, settings.report)
    more = [CONFIDENCE] * (settings.scan.min_confidence is not None)
    check_no_collision(source.corpus, [*layout_of(settings.scan).columns.names, *more])
    warn_if_incremental("run", settings)
    report, *targets = run_targets(source.locate(out))
    with drafting(source, [report], overwrite) as [report_draft]:
        with drafting(source, targets, overwrite) as [model_draft, draft]:
            notes = Notes.plan(source.corpus, settings.report)
            model = learn_into(model_draft, source, settings)
            output = model.output(settings.for_model(model))
            output = output.recording(record_of(source, settings, model=model))
            summary = write_output(source, output, draft, partial(notes.run, topics=model.size))
            mark_complete(draft.folder, output.kind, summary)
            draft.scratch.rename(report_draft.scratch)
        report_draft.folder.write(page_after_scan(source.spark, notes, model, report_draft.scratch))
    return model, summary
