"""run: learn and scan into one folder."""

from topicscan.commands.passes import write_pass
from topicscan.commands.topics import learn_anew, scan_pass
from topicscan.commands.workspace import Summary, Workspace, model_target, output_target
from topicscan.lda import LdaModel
from topicscan.spark.visit import check_no_collision
from topicscan.storage.lda import write_model
from topicscan.storage.outputs import mark_complete
from topicscan_udfs.lda.mixtures import MixtureLayout


def learn_and_scan(work: Workspace, out: str) -> tuple[LdaModel, Summary]:
    layout = MixtureLayout(work.settings.scan.top, work.settings.scan.token_topics)
    check_no_collision(work.source.corpus, layout.columns.names)
    folder = work.place(out)
    targets = [model_target(folder / "model"), output_target(folder / "mixtures")]
    with work.publishing(targets) as [model_draft, draft]:
        model = learn_anew(work, model_draft)
        write_model(work.stamped(model), model_draft.folder)
        summary = write_pass(work, scan_pass(work, model), draft)
        mark_complete(draft.folder, "mixtures", summary)
    return model, summary
