"""The work of the command expand: open its input and its model, search, and write the results."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from topicscan.cli.opening import open_input, open_with_model, record_of
from topicscan.cli.printing import printable
from topicscan.engine.driver import driver_threads
from topicscan.input.rejects import collect_rejects
from topicscan.input.source import Source
from topicscan.lda.model import LdaModel
from topicscan.output.folders import mark_complete, output_target
from topicscan.output.sheets.delimited import csv_chunks
from topicscan.output.sheets.files import is_sheet, rejects_target, sheet_target, write_csv
from topicscan.output.writing import drafting, set_rejects_aside
from topicscan.registry import TOPIC_KINDS
from topicscan.relevance.expansion import expand, settings_with_model
from topicscan.relevance.expansion_files import Expansion, write_expansions
from topicscan.relevance.ranked_results import RESULTS, write_results, write_results_sheet
from topicscan.search.queries import read_feedback, read_queries
from topicscan.search.topics import SearchModel
from topicscan.settings import Settings
from topicscan.text.stop_words import search_rules

_QUERIES_SHOWN, _WORDS_SHOWN, _TOPICS_SHOWN = 10, 10, 3
_PARSES = "conllu"  # the parser, and the column that it reads


@contextmanager
def _opened(
    path: str, model_path: str | None, settings: Settings
) -> Iterator[tuple[Source, LdaModel | None]]:
    if model_path is None:
        with open_input(path, settings) as source:
            yield source, None
        return
    with open_with_model(path, model_path, TOPIC_KINDS, settings) as (source, model):
        if (
            model.parser_name == _PARSES and not source.graphs
        ):  # Words are sought in the plain text.
            reading = source.settings.but(text_column=settings.input.text_column)
            source = replace(source, settings=reading, more_columns={"input.format": _PARSES})
        yield source, model


def _for_model(settings: Settings, model: LdaModel, ready_tokens: bool) -> Settings:
    """The search takes the model's language, unless it is given one."""
    language = None if ready_tokens else model.settings.get("text", {}).get("language")
    text = settings.text.with_defaults(language=language)
    return settings.but(text=text, expand=settings_with_model(settings.expand))


def _print_expansions(expansions: list[Expansion], depth: int) -> None:
    for each in expansions[:_QUERIES_SHOWN]:
        print(printable(f"{each.id}: {' '.join(word.word for word in each.words[:_WORDS_SHOWN])}"))
        if each.topics:
            named = (f"{topic.name} ({topic.weight:.0%})" for topic in each.topics[:_TOPICS_SHOWN])
            print(printable(f"  topics: {'; '.join(named)}"))
    if full := sum(len(each.ranking) == depth for each in expansions):
        print(f"{full:,} query(s) stopped at {depth:,} documents. Raise --depth to list more.")


def expand_and_write(
    path: str,
    queries: str,
    feedback: str | None,
    model_path: str | None,
    out: str,
    settings: Settings,
    overwrite: bool,
) -> None:
    with _opened(path, model_path, settings) as (source, model):
        corpus, encoding, started = source.corpus, settings.input.encoding, time.monotonic()
        settings = _for_model(settings, model, corpus.ready_tokens) if model else settings
        texts = read_queries(source.locate(queries), encoding)
        given = read_feedback(source.locate(feedback), encoding, texts) if feedback else None
        rules = search_rules(settings.text, corpus.ready_tokens, source.small_files)
        topics, parses = None, _PARSES if source.more_columns else None
        if model:
            topics = SearchModel(
                model, model.names, settings.for_model(model), corpus, rules, parses
            )

        def search() -> list[Expansion]:
            own = settings.expand, settings.seed or 0, driver_threads(settings.learn)
            return expand(corpus, texts, given, rules, *own, topics)

        target, most_rejects = source.locate(out), source.reading.max_rejects
        if is_sheet(out):
            targets = [sheet_target(target), *([rejects_target(target)] if most_rejects else [])]
            with drafting(source, targets, overwrite) as [draft, *beside]:
                for each in beside:
                    rejects = collect_rejects(source.rejects(), most_rejects)
                    write_csv(each, csv_chunks(rejects.column_names, [rejects]))
                write_results_sheet(corpus, expansions := search(), target, draft)
        else:
            with drafting(source, [output_target(target)], overwrite) as [draft]:
                set_rejects_aside(source, draft)
                write_expansions(expansions := search(), draft.folder)
                write_results(corpus, expansions, draft)
                facts = {"input": path, "queries": len(texts), "feedback": feedback or "BM25"}
                facts |= {"model_id": model.model_id} if model else {}
                timings = {"timings": {"seconds": round(time.monotonic() - started, 3)}}
                record = record_of(source, settings, "text", "expand", model=model)
                mark_complete(draft.folder, "queries", facts | timings | record)

    _print_expansions(expansions, settings.expand.depth)
    if is_sheet(out):
        found = sum(len(each.ranking) for each in expansions)
        print(f"Wrote {found:,} results of {len(texts):,} queries to {out}")
    else:
        print(f"Wrote {len(texts):,} queries to {out}: queries.jsonl, run.trec and {RESULTS}")
