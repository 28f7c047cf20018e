"""evaluate, for a model of any kind."""

from topicscan.commands.workspace import Summary, Workspace
from topicscan.configuration import with_flag
from topicscan.gtrf.model import GtrfModel
from topicscan.lda.model import LdaModel
from topicscan.registry import read_any_model
from topicscan.stages.classify import evaluate_labels
from topicscan.stages.evaluate import evaluate
from topicscan_udfs.errors import InputError


def evaluate_model(work: Workspace, model_path: str, method: str | None = None) -> Summary:
    """`method` is the flag, whose values depend on the kind of model."""
    model, options = read_any_model(work.place(model_path)), work.settings.relevance
    if isinstance(model, LdaModel):
        work = work.reading_for(model) if isinstance(model, GtrfModel) else work
        work.set_rejects_aside(work.source)
        return evaluate(
            work.source.corpus, model, with_flag(work.settings, "scan.method", "--method", method)
        )
    label_column = options.label_column or model.settings["relevance"]["label_column"]
    if not label_column:
        raise InputError("Name the column of the true labels with --label-column.")
    work, corpus = work.with_labels(label_column, options.labels)
    work.set_rejects_aside(work.source)
    return evaluate_labels(
        corpus, model, with_flag(work.settings, "classify.method", "--method", method)
    )
