"""The visits that a graph model makes: to keep graphs for EM, to scan, and to evaluate."""

import pickle
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from topicscan_udfs.engine.columns import joined
from topicscan_udfs.engine.jobs import Columns, RowJob
from topicscan_udfs.engine.texts import runs
from topicscan_udfs.gtrf.inference import Coupling, infer, score
from topicscan_udfs.gtrf.layout import lay_out
from topicscan_udfs.gtrf.parsing.parsers import Parser, parse_texts
from topicscan_udfs.input.graph_columns import read_graphs, with_stored_statuses
from topicscan_udfs.input.graphs import Graphs, keep_words, sentence_halves
from topicscan_udfs.kernels.documents import keep_tokens
from topicscan_udfs.lda.coherence import WINDOW_COUNTS, TopWords, window_columns
from topicscan_udfs.lda.completion import COMPLETION_COLUMNS, completion_columns
from topicscan_udfs.lda.mixtures import MixtureLayout, TokenTopics
from topicscan_udfs.lda.topics import TopicCounts, Topics, from_counts
from topicscan_udfs.text.columns import TOKEN_COLUMNS, token_columns
from topicscan_udfs.text.tokeniser import UNKNOWN, Lexicon, Tokenised, Tokeniser

FOREST = "forest"
_FOREST_BYTES = 1 << 18  # of words; small enough to spread a small corpus over the cores


class GraphReader(NamedTuple):
    """From texts, or from stored graphs, to graphs of a model's own words and relations."""

    lexicon: Lexicon
    parser: Parser
    relations: list[str]

    def _parsed(
        self, tokenise: Tokeniser, threads: int, texts: pa.Array
    ) -> tuple[Graphs, np.ndarray]:
        graphs, names, form_counts = parse_texts(
            self.parser, texts, tokenise, self.lexicon.rules, threads
        )
        known = {name: number for number, name in enumerate(self.relations)}
        numbers = np.array([known.get(name, len(known)) for name in names], np.int32)
        return graphs._replace(relations=numbers[graphs.relations]), form_counts

    def _stored(
        self, tokenise: Tokeniser, words: pa.Array, stored: pa.Array
    ) -> tuple[Graphs, np.ndarray]:
        *_, codes, offsets = tokenise.forms(words)
        return read_graphs(codes, words, stored, self.relations), np.diff(offsets)

    def read(
        self, tokenise: Tokeniser, threads: int, texts: pa.Array, stored: pa.Array | None = None
    ) -> tuple[Graphs, Tokenised]:
        graphs, form_counts = (
            self._parsed(tokenise, threads, texts)
            if stored is None
            else self._stored(tokenise, texts, stored)
        )
        codes = graphs.documents.words
        unknown_counts = keep_tokens(graphs.documents, codes == UNKNOWN).lengths
        graphs = keep_words(graphs, codes >= 0)
        return graphs, Tokenised(graphs.documents, form_counts, unknown_counts)


def _in_runs(size: int, texts: pa.Array, *extras: pa.Array) -> Iterator[list[pa.Array]]:
    return ([column[run] for column in (texts, *extras)] for run in runs(texts, size))


@dataclass(frozen=True, eq=False)
class ForestJob(RowJob):
    """The first row of each run of graphs carries the whole run, ready for the kernels."""

    reader: GraphReader

    columns = pa.schema([(FOREST, pa.binary())])

    def prepare(self) -> Tokeniser:
        return self.reader.lexicon.tokeniser()

    def visit(
        self, tokenise: Tokeniser, threads: int, texts: pa.Array, *stored: pa.Array
    ) -> Columns:
        parts = []
        for run in _in_runs(_FOREST_BYTES, texts, *stored):
            graphs, tokenised = self.reader.read(tokenise, threads, *run)
            packed = [pickle.dumps(lay_out(graphs)), *[None] * (len(run[0]) - 1)]
            parts.append(token_columns(tokenised) | {FOREST: pa.array(packed, pa.binary())})
        return joined(parts)


@dataclass(frozen=True, eq=False)
class _GraphJob(RowJob):
    reader: GraphReader
    counts: TopicCounts
    coupling: Coupling

    def prepare(self) -> tuple[Tokeniser, Topics]:
        return self.reader.lexicon.tokeniser(), from_counts(self.counts)

    def visit(
        self, prepared: tuple[Tokeniser, Topics], threads: int, texts: pa.Array, *stored: pa.Array
    ) -> Columns:
        (tokenise, topics), parts = prepared, []
        for run in _in_runs(4 * _FOREST_BYTES, texts, *stored):
            graphs, tokenised = self.reader.read(tokenise, threads, *run)
            parts.append(token_columns(tokenised) | self.results(graphs, topics, threads))
        return with_stored_statuses(joined(parts), *stored)

    @abstractmethod
    def results(self, graphs: Graphs, topics: Topics, threads: int) -> Columns: ...


@dataclass(frozen=True, eq=False)
class GraphScanJob(_GraphJob):
    layout: MixtureLayout

    @property
    def columns(self) -> pa.Schema:
        return self.layout.columns

    def results(self, graphs: Graphs, topics: Topics, threads: int) -> Columns:
        found = infer(lay_out(graphs), topics, self.coupling, threads, self.layout.tokens)
        tokens = TokenTopics(graphs.spans, found.top_topics, found.top_weights)
        return self.layout.fill(graphs.documents, found.mixtures, tokens)


@dataclass(frozen=True, eq=False)
class GraphCompletionJob(_GraphJob):
    unigram: np.ndarray
    top: TopWords

    columns = pa.schema([*TOKEN_COLUMNS, *COMPLETION_COLUMNS, WINDOW_COUNTS])

    def results(self, graphs: Graphs, topics: Topics, threads: int) -> Columns:
        seen, scored = map(lay_out, sentence_halves(graphs))
        mixtures = infer(seen, topics, self.coupling, threads).mixtures
        logs = score(scored, topics, self.coupling, mixtures).log_likelihoods
        columns = completion_columns(scored.documents, logs, self.unigram)
        return columns | window_columns(graphs.documents, self.top)
