"""Turn every document into a graph: as an output, or for the time of one fit."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace

from topicscan.engine.cluster import kept_on_disk
from topicscan.engine.corpus import Corpus, corpus_of
from topicscan.engine.facts import CorpusFacts
from topicscan.engine.jobs import run_over
from topicscan.engine.sampling import draw_sample
from topicscan.engine.settings import DriverSettings
from topicscan.engine.tracking import spark_progress
from topicscan.gtrf.settings import ParseSettings
from topicscan.input.graphs import GRAPHS, graph_column
from topicscan.input.source import Source
from topicscan.output.incremental.state import State
from topicscan.output.outputs import Output
from topicscan.text.cleaning import (
    SEARCHED_BYTES,
    SEARCHED_DOCUMENTS,
    Settled,
    first_rules,
    settle_rules,
)
from topicscan.text.settings import TextSettings
from topicscan_udfs.engine.statuses import GRAPH
from topicscan_udfs.gtrf.parsing.job import ParseJob
from topicscan_udfs.gtrf.parsing.parsers import Parser
from topicscan_udfs.input.graph_columns import WORDS
from topicscan_udfs.text.rules import TextRules

_RULES = "set of text rules"
_READ_BYTES = 1e9  # of files, to find the boilerplate


def chosen_parser(corpus: CorpusFacts, options: ParseSettings, text: TextSettings) -> Parser:
    language = next((code.lower() for code in text.language or [] if code != "none"), "en")
    parser = Parser(options.required_parser(), corpus.model_path(options.model), language)
    parser.check_takes(corpus.ready_tokens)
    return parser


def for_parser(text: TextSettings, parser: Parser) -> TextSettings:
    """CoNLL-U is not raw text. A neural parser knows one language, which gives the stop words."""
    if parser.name == "conllu":
        return text.but(clean=False)
    return text.with_defaults(language=[parser.language]) if parser.is_neural else text


def settled_on(corpus: Corpus, rules: TextRules, text: TextSettings, seed: int) -> Settled:
    """Texts are cleaned before they are parsed, so the rules need a sample of their own."""
    if not rules.clean:
        return Settled(rules, text, {})
    limits = DriverSettings(sample_docs=SEARCHED_DOCUMENTS, sample_megabytes=SEARCHED_BYTES / 1e6)
    with spark_progress(corpus.spark, "Looking for boilerplate"):
        return settle_rules(rules, text, draw_sample(corpus, limits, seed).texts)


def _rules_for(source: Source, text: TextSettings, seed: int, kept: TextRules | None) -> TextRules:
    """`kept` are those of the output that is added to. What it learnt is not learnt again."""
    if kept:
        text = text.with_defaults(clean=kept.clean)
    rules = first_rules(text, source.corpus.ready_tokens, source.small_files)
    if kept and kept.clean == rules.clean:
        rules = replace(rules, spelling=kept.spelling)
    if not rules.clean:
        return rules
    if kept and kept.clean:
        found = kept.stop_words if text.language is None else frozenset()
        return replace(rules, stop_words=rules.stop_words | found, boilerplate=kept.boilerplate)
    part, _ = source.within_budget(_READ_BYTES, seed)
    return settled_on(part.corpus, rules, text, seed).rules


def kept_rules(state: State | None) -> TextRules | None:
    """Those of an incremental output of graphs."""
    record = state and state.decisive.get(_RULES)
    return TextRules.of(record) if record else None


def graphs_output(
    source: Source, options: ParseSettings, text: TextSettings, seed: int, kept: TextRules | None
) -> Output:
    corpus = source.corpus
    parser = chosen_parser(corpus.facts, options, text)
    text = for_parser(text, parser).but(stem=False)  # gtrf chooses that.
    rules = _rules_for(source, text, seed, kept)
    record = {"parser": parser._asdict(), "rules": rules.record(), "id_column": corpus.copied[0]}
    decisive = {"parser": parser.identity, _RULES: record["rules"]}
    return Output(GRAPHS, "Parsing", lambda _: ParseJob(parser, rules), record, decisive)


@contextmanager
def graphs_of(texts: Corpus, parser: Parser, rules: TextRules) -> Iterator[Corpus]:
    """Fitting reads them four times. Only a neural parser costs more than keeping them would."""
    rows = run_over(texts, ParseJob(parser, replace(rules, stemmer=None))).rows
    with kept_on_disk(rows) if parser.is_neural else nullcontext():
        graphs = corpus_of(rows, WORDS, texts.copied, texts.name, {GRAPH: graph_column()})
        yield replace(graphs, parser=parser.name)
