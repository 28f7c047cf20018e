"""stem: write every document's stems, and the classes that they come from."""

from topicscan.commands.workspace import Summary, Workspace
from topicscan.models.parts import read_lda
from topicscan.output.folders import mark_complete, write_small_table
from topicscan.output.writing import Pass, write_pass
from topicscan.stemming.stems import stem
from topicscan.storage.targets import output_target
from topicscan.text.stop_words import require_stemmer

CLASSES = "_classes"


def stem_corpus(work: Workspace, model_path: str, out: str) -> Summary:
    work.warn_if_incremental("stem")
    model = read_lda(work.place(model_path))
    text = work.settings.text.with_defaults(language=model.settings["text"]["language"])
    with work.publishing([output_target(work.place(out))]) as [draft]:
        stems, classes = stem(
            work.source.for_one_pass(), model, require_stemmer(text), work.settings
        )
        facts = work.settings_record("scan", "stem")
        summary = write_pass(
            work, Pass("Stemming", "stems", lambda _: stems, facts, {}, model), draft
        )
        write_small_table(classes, draft.folder / CLASSES)
        summary |= {
            "classes": len(classes["stem"].unique()),
            "subclasses": len(classes["subclass"].unique()),
        }
        mark_complete(draft.folder, "stems", summary)
    return summary
