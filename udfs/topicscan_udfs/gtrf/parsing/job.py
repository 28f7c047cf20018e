"""The job that turns texts into stored graphs."""

from dataclasses import dataclass

import pyarrow as pa

from topicscan_udfs.engine.columns import Columns, joined
from topicscan_udfs.engine.jobs import Job, Probe
from topicscan_udfs.engine.statuses import STATUS, statuses_of
from topicscan_udfs.engine.texts import runs
from topicscan_udfs.gtrf.parsing.parsers import Parser, parse_texts
from topicscan_udfs.input.graph_columns import GRAPH_COLUMNS, graph_columns
from topicscan_udfs.text.open_vocabulary import OpenVocabulary
from topicscan_udfs.text.rules import TextRules


@dataclass(frozen=True, eq=False)
class ParseJob(Job):
    parser: Parser
    rules: TextRules

    columns = GRAPH_COLUMNS

    @property
    def network_probe(self) -> Probe | None:
        return self.parser.probe

    def prepare(self) -> OpenVocabulary:
        return OpenVocabulary(self.rules)

    def process(
        self, vocabulary: OpenVocabulary, threads: int, texts: pa.Array, *_: pa.Array
    ) -> Columns:
        return joined([self._parse(vocabulary, threads, texts[run]) for run in runs(texts)])

    def _parse(self, vocabulary: OpenVocabulary, threads: int, texts: pa.Array) -> Columns:
        graphs, relations, form_counts = parse_texts(
            self.parser, texts, vocabulary.tokeniser(), self.rules, threads
        )
        statuses = statuses_of(graphs.documents, form_counts)
        return {STATUS: statuses, **graph_columns(graphs, vocabulary.names(), relations)}
