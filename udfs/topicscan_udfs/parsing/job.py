"""The visit that turns texts into stored graphs."""

from dataclasses import dataclass

import pyarrow as pa

from topicscan_udfs.columns import joined
from topicscan_udfs.graphs.columns import GRAPH_COLUMNS, graph_columns
from topicscan_udfs.parsing.parsers import Parser, parse_texts
from topicscan_udfs.text.open_vocabulary import OpenVocabulary
from topicscan_udfs.text.rules import TextRules
from topicscan_udfs.text.tokeniser import runs
from topicscan_udfs.visiting import STATUS, Columns, RowJob, statuses_of


@dataclass(frozen=True, eq=False)
class ParseJob(RowJob):
    parser: Parser
    rules: TextRules

    columns = GRAPH_COLUMNS

    def prepare(self) -> OpenVocabulary:
        return OpenVocabulary(self.rules)

    def visit(
        self, vocabulary: OpenVocabulary, threads: int, texts: pa.Array, *_: pa.Array
    ) -> Columns:
        return joined([self._parse(vocabulary, threads, texts[run]) for run in runs(texts)])

    def _parse(self, vocabulary: OpenVocabulary, threads: int, texts: pa.Array) -> Columns:
        graphs, relations, form_counts = parse_texts(
            self.parser, texts, vocabulary.tokeniser(), self.rules, threads
        )
        statuses = statuses_of(graphs.documents, form_counts)
        return {STATUS: statuses, **graph_columns(graphs, vocabulary.names(), relations)}
