"""run: learn, scan and report into one folder."""

from dataclasses import replace

from topicscan.commands.surveying import plan_survey, warn_of_lost_times, with_report_columns
from topicscan.commands.topics import learn_anew, scan_pass
from topicscan.commands.workspace import Summary, Workspace
from topicscan.engine.corpus import Corpus
from topicscan.engine.jobs import check_no_collision
from topicscan.engine.locations import Place
from topicscan.engine.progress import log
from topicscan.engine.tracking import spark_progress
from topicscan.lda.model import LdaModel
from topicscan.models.parts import write_lda
from topicscan.output.folders import mark_complete, read_side_table
from topicscan.output.publishing import Target
from topicscan.output.writing import write_pass
from topicscan.report.content import content
from topicscan.report.files import report_target
from topicscan.report.notes import Survey
from topicscan.report.page import apology, page
from topicscan.storage.targets import model_target, output_target
from topicscan_udfs.input.names import plain_name
from topicscan_udfs.lda.mixtures import MixtureLayout
from topicscan_udfs.report.job import NOTE_COLUMNS, NOTES_TABLE


def _asked_for(corpus: Corpus, keep: list[str]) -> list[str]:
    """The id and the kept columns, without those that only the report needs."""
    kept = {*map(plain_name, keep)}
    return [corpus.carried[0], *(name for name in corpus.carried[1:] if plain_name(name) in kept)]


def _report(work: Workspace, survey: Survey, model: LdaModel, scratch: Place) -> bytes:
    try:
        with spark_progress(work.spark, "Making the report"):
            notes = read_side_table(work.spark, scratch, NOTES_TABLE, NOTE_COLUMNS)
            findings = survey.findings(notes, model)
            made = page(content(model, findings, None))
    except Exception as error:  # The work that took long is published, so the run has succeeded.
        reason = str(error).strip().partition("\n")[0] or repr(error)
        message = (
            f"The report could not be made: {reason}. The model and the mixtures are complete, "
            "and `topicscan report` tries again."
        )
        log.warning("%s", message)
        return apology(message)
    warn_of_lost_times(findings)
    return made


def run_targets(folder: Place) -> list[Target]:
    return [
        report_target(folder / "report.html"),
        model_target(folder / "model"),
        output_target(folder / "mixtures"),
    ]


def learn_and_scan(asked: Workspace, out: str) -> tuple[LdaModel, Summary]:
    """The scan takes the report's notes as it goes, so no text is read for the report alone."""
    work, settings = with_report_columns(asked), asked.settings
    carried = _asked_for(work.source.corpus, settings.input.keep)
    layout = MixtureLayout(settings.scan.top, settings.scan.token_topics)
    check_no_collision(replace(work.source.corpus, carried=carried), layout.columns.names)
    work.warn_if_incremental("run")
    report, *targets = run_targets(work.place(out))
    with work.publishing([report]) as [report_draft]:
        with work.publishing(targets) as [model_draft, draft]:
            survey = plan_survey(work)
            model = learn_anew(work, model_draft)
            write_lda(work.stamped(model), model_draft.folder)
            surveying = scan_pass(asked, model)._replace(
                stage=lambda corpus: survey.visit(corpus, model, settings, carried)
            )
            summary = write_pass(work, surveying, draft)
            mark_complete(draft.folder, "mixtures", summary)
            draft.scratch.rename(report_draft.scratch)
        report_draft.folder.write(_report(work, survey, model, report_draft.scratch))
    return model, summary
