"""The workflows of the other methods: classifiers, search, stemming and graph models."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from topicscan.gtrf.fit import graphs_output, kept_rules, learn_gtrf, plan_start
from topicscan.gtrf.model import GtrfModel
from topicscan.input.columns import named_in
from topicscan.input.files import collect_rejects
from topicscan.input.source import Source, with_labels
from topicscan.output.folders import save_output
from topicscan.output.increments import State
from topicscan.output.records import Output, mark_complete, output_target, write_small_table
from topicscan.output.rows import drafting, set_rejects_aside, write_output
from topicscan.output.sheet_formats import csv_chunks
from topicscan.output.sheets import is_sheet, rejects_target, sheet_target, write_csv
from topicscan.registry import TOPIC_KINDS, WORD_TOPIC_KINDS
from topicscan.relevance.estimation import learn_relevance, write_review
from topicscan.relevance.model import RelevanceModel
from topicscan.search.expansion import expand_queries, settings_with_model
from topicscan.search.index import SearchModel
from topicscan.search.queries import (
    Expansion,
    read_feedback,
    read_queries,
    write_expansions,
    write_results,
    write_results_sheet,
)
from topicscan.settings import Settings
from topicscan.spark.driver import Summary, driver_threads
from topicscan.stemming import CLASSES, stems_output
from topicscan.steps import (
    apply_model,
    model_draft,
    open_input,
    open_with_model,
    record_of,
    warn_if_incremental,
    write_model,
    write_topics,
)
from topicscan.text.rules import search_rules
from topicscan.topics.model import TopicModel
from topicscan.topics.storage import read_model_folder
from topicscan_udfs.readers.layout import plain_name

_PARSES = "conllu"  # the parser, and the column that it reads


def relevance(
    path: str, out: str, settings: Settings, overwrite: bool
) -> tuple[RelevanceModel, int]:
    """Learn a relevance model. Return it, and how many of the labels it doubts."""
    options = settings.relevance
    with open_input(path, settings) as source:
        if settings.embedding.column:
            source = replace(source, embedding_column=settings.embedding.column)
        if options.label_column:
            source, corpus = with_labels(source, options.label_column, options.labels)
        else:
            corpus = source.corpus
        # The review of the labels lies in the model's folder, which must hold no document's text.
        texts, (key, *kept) = source.reading.text_columns, corpus.copied
        others = (name for name in kept if not named_in({plain_name(name)}, texts))
        corpus = replace(corpus, copied=[key, *others])
        with model_draft(source, out, overwrite) as draft:
            set_rejects_aside(source, draft)
            own = options, settings.text, settings.learn, settings.seed or 0
            model, review = learn_relevance(corpus, *own, source.small_files, settings.embedding)
            draft.rescue = model.write
            doubted = write_review(review, draft)
            return write_model(model, settings, draft), doubted


def classify(path: str, model_path: str, out: str, settings: Settings, overwrite: bool) -> Summary:
    """Give every row of INPUT its labels, in one pass."""
    with open_with_model(path, model_path, [RelevanceModel], settings, out) as (source, model):
        return apply_model(source, model, out, settings, overwrite)


def parse(path: str, out: str, settings: Settings, overwrite: bool) -> Summary:
    """Turn every document into a graph of its words."""
    with open_input(path, settings, settings.parse.required_parser()) as source:
        record = record_of(source, settings)

        def output(state: State | None) -> Output:
            own = settings.parse, settings.text, settings.seed or 0
            return graphs_output(source, *own, kept_rules(state)).recording(record)

        return save_output(source, output, source.locate(out), settings.output, overwrite)


def gtrf(path: str, out: str, settings: Settings, overwrite: bool, start: str | None) -> GtrfModel:
    """Learn a graph model from stored graphs, starting at LDA or at a given model."""
    with open_input(path, settings) as source:
        given = read_model_folder(source.locate(start), TOPIC_KINDS) if start else None
        plan = plan_start(source, settings.text, settings.learn, settings.seed, given)
        with model_draft(source, out, overwrite) as draft:
            return write_topics(learn_gtrf(source, plan, settings.gtrf, draft), settings, draft)


def stem(path: str, model_path: str, out: str, settings: Settings, overwrite: bool) -> Summary:
    """Stem every token by its context, and write the stemmer's classes beside the rows."""
    warn_if_incremental("stem", settings)
    with open_with_model(path, model_path, WORD_TOPIC_KINDS, settings) as (source, model):
        own = settings.text, settings.stem, settings.for_model(model)
        output, classes = stems_output(model, source.corpus.facts, *own)
        output = output.recording(record_of(source, settings, "stem", model=model))
        with drafting(source, [output_target(source.locate(out))], overwrite) as [draft]:
            summary = write_output(source, output, draft)
            write_small_table(classes, draft.folder / CLASSES)
            mark_complete(draft.folder, output.kind, summary)
    return summary


@contextmanager
def _open_for_search(
    path: str, model_path: str | None, settings: Settings
) -> Iterator[tuple[Source, TopicModel | None]]:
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


def _for_model(settings: Settings, model: TopicModel, ready_tokens: bool) -> Settings:
    """Give the search the model's language, unless it is given one."""
    language = None if ready_tokens else model.settings.get("text", {}).get("language")
    text = settings.text.with_defaults(language=language)
    return settings.but(text=text, expand=settings_with_model(settings.expand))


def expand(
    path: str,
    queries: str,
    feedback: str | None,
    model_path: str | None,
    out: str,
    settings: Settings,
    overwrite: bool,
) -> tuple[list[Expansion], int]:
    """Expand the queries and search with them. Return the results, and the depth of each list."""
    with _open_for_search(path, model_path, settings) as (source, model):
        corpus, encoding, started = source.corpus, settings.input.encoding, time.monotonic()
        settings = _for_model(settings, model, corpus.ready_tokens) if model else settings
        texts = read_queries(source.locate(queries), encoding)
        given = read_feedback(source.locate(feedback), encoding, texts) if feedback else None
        rules = search_rules(settings.text, corpus.ready_tokens, source.small_files)
        topics, parses = None, _PARSES if source.more_columns else None
        if model:
            # A document that fits no theme well may still be what a query seeks.
            sure = settings.scan.with_defaults(min_confidence=0)
            scanning = settings.but(scan=sure).for_model(model)
            topics = SearchModel(model, model.names, scanning, corpus, rules, parses)

        def search() -> list[Expansion]:
            own = settings.expand, settings.seed or 0, driver_threads(settings.learn)
            return expand_queries(corpus, texts, given, rules, *own, topics)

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
    return expansions, settings.expand.depth
