"""expand and stem."""

import time

from topicscan.commands.passes import Pass, write_pass
from topicscan.commands.workspace import Summary, Workspace, output_target
from topicscan.reading.queries import read_feedback, read_queries
from topicscan.reading.stop_words import for_search, require_stemmer
from topicscan.stages.expand import Expansion, expand
from topicscan.stages.stem import stem
from topicscan.storage.expansions import write_expansions
from topicscan.storage.lda import read_model
from topicscan.storage.outputs import mark_complete, write_small_table

CLASSES = "_classes"


def expand_queries(
    work: Workspace, queries_path: str, feedback_path: str | None, out: str
) -> list[Expansion]:
    settings, corpus, started = work.settings, work.source.corpus, time.monotonic()
    queries = read_queries(work.place(queries_path), settings.input.encoding)
    feedback = None
    if feedback_path:
        feedback = read_feedback(work.place(feedback_path), settings.input.encoding, queries)
    rules = work.text_rules(for_search(settings.text, corpus.ready_tokens))
    with work.publishing([output_target(work.place(out))]) as [draft]:
        work.set_rejects_aside(work.source, draft)
        expansions = expand(corpus, queries, feedback, rules, settings)
        write_expansions(expansions, draft.folder)
        facts = {
            **work.origin(),
            "queries": len(queries),
            "feedback": feedback_path or "BM25",
            "timings": {"seconds": round(time.monotonic() - started, 3)},
        }
        mark_complete(draft.folder, "queries", facts | work.settings_record("text", "expand"))
    return expansions


def stem_corpus(work: Workspace, model_path: str, out: str) -> Summary:
    model = read_model(work.place(model_path))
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
