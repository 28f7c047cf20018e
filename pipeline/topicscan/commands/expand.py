"""expand: search with queries that feedback has expanded."""

import time

from topicscan.commands.workspace import Workspace
from topicscan.expansion import Expansion
from topicscan.output.folders import mark_complete
from topicscan.relevance.expansion import expand
from topicscan.relevance.expansion_files import write_expansions
from topicscan.search.queries import read_feedback, read_queries
from topicscan.storage.targets import output_target
from topicscan.text.stop_words import for_search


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
