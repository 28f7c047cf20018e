"""Turn every document into a graph: as an output, or for the time of one fit."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace

from topicscan.engine.cluster import kept_on_disk
from topicscan.engine.corpus import Corpus, corpus_of
from topicscan.engine.facts import CorpusFacts
from topicscan.engine.jobs import run_over
from topicscan.gtrf.settings import ParseSettings
from topicscan.input.graphs import GRAPHS, graph_column
from topicscan.input.small_files import SmallFiles
from topicscan.output.outputs import Output
from topicscan.text.settings import TextSettings
from topicscan.text.stop_words import text_rules
from topicscan_udfs.engine.statuses import GRAPH
from topicscan_udfs.gtrf.parsing.job import ParseJob
from topicscan_udfs.gtrf.parsing.parsers import Parser
from topicscan_udfs.input.graph_columns import WORDS
from topicscan_udfs.text.rules import TextRules


def chosen_parser(corpus: CorpusFacts, options: ParseSettings, text: TextSettings) -> Parser:
    language = next((code.lower() for code in text.language or [] if code != "none"), "en")
    parser = Parser(options.required_parser(), corpus.model_path(options.model), language)
    parser.check_takes(corpus.ready_tokens)
    return parser


def graphs_output(
    corpus: Corpus, options: ParseSettings, text: TextSettings, files: SmallFiles
) -> Output:
    parser = chosen_parser(corpus.facts, options, text)
    rules = text_rules(text.but(stem=False), corpus.ready_tokens, files)  # gtrf chooses that.
    record = {"parser": parser._asdict(), "rules": rules.record(), "id_column": corpus.copied[0]}
    decisive = {"parser": parser.identity, "set of text rules": record["rules"]}
    return Output(GRAPHS, "Parsing", lambda _: ParseJob(parser, rules), record, decisive)


@contextmanager
def graphs_of(texts: Corpus, parser: Parser, rules: TextRules) -> Iterator[Corpus]:
    """Fitting reads them four times. Only a neural parser costs more than keeping them would."""
    rows = run_over(texts, ParseJob(parser, replace(rules, stemmer=None))).rows
    with kept_on_disk(rows) if parser.is_neural else nullcontext():
        graphs = corpus_of(rows, WORDS, texts.copied, texts.name, {GRAPH: graph_column()})
        yield replace(graphs, parser=parser.name)
