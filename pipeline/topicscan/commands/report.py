"""report. With no INPUT it imports no Spark, and starts none."""

from topicscan.engine.locations import Place, arrow_place
from topicscan.engine.progress import log
from topicscan.output.publishing import publishing
from topicscan.registry import AnyModel, read_any_model
from topicscan.relevance.model import RelevanceModel
from topicscan.relevance.wrong_labels import WrongLabels, read_wrong_labels
from topicscan.report.content import content
from topicscan.report.exports import pyldavis_arrays, topic_table
from topicscan.report.files import Format, format_of, report_target
from topicscan.report.findings import Findings
from topicscan.report.page import page
from topicscan.settings import Settings
from topicscan_udfs.errors import InputError


def _open_model(folder: Place, out: Place) -> tuple[AnyModel, WrongLabels | None]:
    model = read_any_model(folder)
    if folder.holds(out):
        raise InputError(f"{out} would lie inside the model {folder}. Choose another place.")
    return model, read_wrong_labels(folder) if isinstance(model, RelevanceModel) else None


def _render(
    kind: Format, model: AnyModel, findings: Findings | None, wrong: WrongLabels | None
) -> bytes:
    if kind == "html":
        return page(content(model, findings, wrong))
    return topic_table(model, findings) if kind == "csv" else pyldavis_arrays(model)


def report_model(model_path: str, out: str, settings: Settings, overwrite: bool) -> None:
    kind, file = format_of(out), arrow_place(out)
    if settings.report.columns:
        raise InputError("--time-column and --by need INPUT, the corpus that has those columns.")
    model, wrong = _open_model(arrow_place(model_path), file)
    with publishing([report_target(file)], [], overwrite) as [draft]:
        draft.folder.write(_render(kind, model, None, wrong))


def report_corpus(
    location: str, model_path: str, out: str, settings: Settings, overwrite: bool
) -> None:
    kind = format_of(out)
    from topicscan.commands.surveying import survey_corpus, with_report_columns, with_texts
    from topicscan.commands.workspace import workspace

    with workspace(location, settings, overwrite) as work:
        model, wrong = _open_model(work.place(model_path), file := work.place(out))
        work, findings = with_report_columns(work, model), None
        with work.publishing([report_target(file)]) as [draft]:
            if kind == "npz":
                log.info("pyLDAvis's arrays come from the model alone, so INPUT is not read.")
            else:
                findings = survey_corpus(work, model)
            if kind == "html" and wrong and settings.report.snippets:
                wrong = with_texts(work, wrong)
            draft.folder.write(_render(kind, model, findings, wrong))
