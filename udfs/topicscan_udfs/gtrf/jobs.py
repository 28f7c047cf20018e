"""Apply a graph model: inference, one round of EM, and the jobs that scan and score."""

import pickle
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from topicscan_udfs.gtrf.edge import infer_edge, score_edge
from topicscan_udfs.gtrf.forests import (
    SUM_SCALE,
    Coupling,
    Findings,
    Forest,
    add_copies,
    copying,
    lay_out,
    left_out,
    pulls_of,
    share_of_copies,
)
from topicscan_udfs.gtrf.global_factor import best_alpha, infer_global, score_global
from topicscan_udfs.gtrf.parsers import Parser, parse_texts
from topicscan_udfs.kernels.compiler import even_cuts, in_threads
from topicscan_udfs.kernels.documents import concatenate, keep_tokens, take
from topicscan_udfs.readers.graphs import (
    ROOT,
    Graphs,
    blocks,
    keep_words,
    read_document,
    read_graphs,
    sentence_halves,
    with_stored_statuses,
)
from topicscan_udfs.runtime.jobs import Columns, Job, Probe, joined, runs
from topicscan_udfs.text.jobs import (
    Coloured,
    ModelJob,
    Weighed,
    coloured,
    known_words,
    token_columns,
)
from topicscan_udfs.text.tokeniser import UNKNOWN, Lexicon, Tokenised, Tokeniser
from topicscan_udfs.topics.inference import TopicCounts, Topics, from_counts, scratch_for
from topicscan_udfs.topics.jobs import Prepared, ScoringJob
from topicscan_udfs.topics.mixtures import (
    COUNT_SCALE,
    ExpectedCounts,
    MixtureLayout,
    Regrouping,
    TokenTopics,
    regrouping_of,
)

# θ starts from passes that ignore the links, which cost a fraction of those that follow them.
_PASSES, _LEARNING_PASSES = (3, 2), (3, 4)


def findings_for(forest: Forest, topics: Topics, tokens: bool = False) -> Findings:
    """Room for θ and the likelihood, and with `tokens` for each token's largest topic."""
    count, size = len(topics.alpha), forest.documents.size
    return Findings(
        np.full((size, count), np.nan, np.float32),
        np.zeros(size),
        np.zeros((0, count), np.float32),
        np.zeros(len(forest.tokens) * tokens, np.int32),
        np.zeros(len(forest.tokens) * tokens, np.float32),
        regrouping_of([]),
        np.zeros((0, count), np.int64),
        np.zeros(0, np.int64),
        np.zeros(count, np.int64),
    )


def infer_into(
    forest: Forest,
    topics: Topics,
    coupling: Coupling,
    each: list[Findings],
    learning: TopicCounts | None = None,
) -> None:
    """A thread for each of the findings. They may share all but their sums.

    `learning` is the counts behind `topics`, if these documents gave them.
    """
    cuts, rho = even_cuts(forest.documents.offsets, len(each)), copying(forest, coupling)

    def work(thread: int) -> None:
        rows, found = (int(cuts[thread]), int(cuts[thread + 1])), each[thread]
        if coupling.name == "global":
            scratch = scratch_for(topics)
            infer_global(forest, rows, topics, coupling.lambda2, sum(_PASSES), scratch, found)
        else:
            passes = _LEARNING_PASSES if learning else _PASSES
            out = left_out(learning, forest.documents.lengths.max(initial=0))
            infer_edge(forest, rows, topics, rho, passes, out, found)

    in_threads(len(each), work)


def infer(
    forest: Forest,
    topics: Topics,
    coupling: Coupling,
    threads: int = 1,
    tokens: bool = False,
    groups: Regrouping | None = None,
) -> Findings:
    """A document without words gets NaN for θ."""
    found = findings_for(forest, topics, tokens)
    found = found._replace(groups=groups or found.groups)
    infer_into(forest, topics, coupling, [found] * threads)
    return found


def score(
    forest: Forest,
    topics: Topics,
    coupling: Coupling,
    mixtures: np.ndarray,
    marginals: bool = False,
) -> Findings:
    """The exact likelihood, and if wanted the exact marginals, with θ frozen."""
    room = np.zeros((len(forest.tokens) * marginals, len(topics.alpha)), np.float32)
    found = findings_for(forest, topics)._replace(mixtures=mixtures, marginals=room)
    if coupling.name == "global":
        score_global(forest, topics, coupling.lambda2, found)
    else:
        score_edge(forest, topics, copying(forest, coupling), found)
    return found


# One round of EM: the sums of the E-step, and the M-step. Every sum is an integer.


# Added to β in the E-step, so that a rare word can follow its neighbours to another topic.
_DOUBT = 0.2


class Parameters(NamedTuple):
    topics: TopicCounts
    coupling: Coupling


class Sums(NamedTuple):
    """All but the word-topic counts."""

    documents: int
    tokens: int
    log_likelihood: int  # this and the next two are in units of 1 / SUM_SCALE
    log_mixtures: np.ndarray
    copies: np.ndarray
    links: np.ndarray
    by_head: np.ndarray  # See `add_copies`. Only "edge" has it.

    @property
    def perplexity(self) -> float:
        """Of the training words, given their own θ."""
        return float(np.exp(-self.log_likelihood / SUM_SCALE / self.tokens))


def _expect_unlinked(
    forests: Iterable[Forest], parameters: Parameters, threads: int
) -> tuple[csr_array, Sums]:
    counts = ExpectedCounts(from_counts(parameters.topics), 0, threads)
    links, totals = np.zeros(len(parameters.coupling.rho), np.int64), np.zeros(3, np.int64)
    for forest in forests:
        logs = np.rint(counts.add(forest.documents) * SUM_SCALE).astype(np.int64)
        totals += np.r_[np.count_nonzero(forest.documents.lengths), len(forest.tokens), logs.sum()]
        links += np.bincount(forest.links[forest.heads != ROOT], minlength=len(links))
    documents, tokens, log_likelihood = totals.tolist()
    unused = np.zeros(0, np.int64)
    sums = Sums(documents, tokens, log_likelihood, unused, links * 0, links, unused)
    return counts.matrix(), sums


def expect(
    forests: Iterable[Forest], parameters: Parameters, threads: int = 1
) -> tuple[csr_array, Sums]:
    """The V x K expected counts, in units of 1 / COUNT_SCALE, and the other sums."""
    model, coupling = parameters
    if coupling.name == "none":
        return _expect_unlinked(forests, parameters, threads)
    if is_edge := coupling.name == "edge":
        model = model._replace(beta=model.beta + _DOUBT)
    topics, shape = from_counts(model), model.counts.shape
    counts, log_mixtures = (np.zeros((threads, *size), np.int64) for size in (shape, shape[1:]))
    copies, links = np.zeros((2, len(coupling.rho)), np.int64)
    by_head = np.zeros((3, shape[0] * is_edge), np.int64)
    documents, tokens, log_likelihood = 0, 0, 0
    for forest in forests:
        copied = np.zeros(len(forest.tokens) * is_edge, np.int64)
        found = findings_for(forest, topics)._replace(copies=copied)
        each = [
            found._replace(counts=counts[n], log_mixtures=log_mixtures[n]) for n in range(threads)
        ]
        infer_into(forest, topics, coupling, each, model)
        if is_edge:
            add_copies(forest, coupling.rho, copied, copies, by_head)
        links += np.bincount(forest.links[forest.heads != ROOT], minlength=len(links))
        documents += int(np.count_nonzero(forest.documents.lengths))
        tokens += len(forest.tokens)
        log_likelihood += int(np.rint(found.log_likelihoods * SUM_SCALE).astype(np.int64).sum())
    sums = Sums(documents, tokens, log_likelihood, log_mixtures.sum(0), copies, links, by_head)
    return sum(map(csr_array, counts[1:]), csr_array(counts[0])), sums


def expect_packed(
    packed: Iterable[bytes], parameters: Parameters, threads: int
) -> tuple[csr_array, Sums]:
    return expect(map(pickle.loads, packed), parameters, threads)


def maximise(parameters: Parameters, counts: csr_array, sums: Sums) -> Parameters:
    topics, coupling = parameters
    topics = topics._replace(counts=(counts / COUNT_SCALE).sorted_indices())
    if coupling.name == "global":
        mean_logs = sums.log_mixtures / SUM_SCALE / sums.documents
        topics = topics._replace(alpha=best_alpha(topics.alpha, mean_logs))
    if coupling.name == "edge":
        rho = share_of_copies(sums.copies, sums.links)
        coupling = coupling._replace(rho=rho, pulls=pulls_of(sums.by_head))
    return Parameters(topics, coupling)


def has_converged(perplexities: Sequence[float], tolerance: float) -> bool:
    """Whether each of the last two rounds changed the perplexity by less than this share."""
    changes = [abs(after / before - 1) for before, after in pairwise(perplexities[-3:])]
    return len(changes) == 2 and max(changes) < tolerance


# A graph model's jobs: to keep graphs for EM, to scan, and to evaluate.


FOREST = "forest"
_FOREST_BYTES = 1 << 18  # of words; small enough to spread a small corpus over the cores


class GraphReader(NamedTuple):
    """From texts, or from stored graphs, to graphs of a model's own words and relations."""

    lexicon: Lexicon
    parser: Parser
    relations: list[str]
    parses: bool = True  # Otherwise the graphs are stored, and the parser is not needed.

    @property
    def probe(self) -> Probe | None:
        return self.parser.probe if self.parses else None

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
class ForestJob(Job):
    """The first row of each run of graphs carries the whole run, ready for the kernels."""

    reader: GraphReader

    columns = pa.schema([(FOREST, pa.binary())])

    def prepare(self) -> Tokeniser:
        return self.reader.lexicon.tokeniser()

    def process(
        self, tokenise: Tokeniser, threads: int, texts: pa.Array, *stored: pa.Array
    ) -> Columns:
        parts = []
        for run in _in_runs(_FOREST_BYTES, texts, *stored):
            graphs, tokenised = self.reader.read(tokenise, threads, *run)
            packed = [pickle.dumps(lay_out(graphs)), *[None] * (len(run[0]) - 1)]
            parts.append(token_columns(tokenised) | {FOREST: pa.array(packed, pa.binary())})
        return joined(parts)


def _read_runs(
    reader: GraphReader, tokenise: Tokeniser, threads: int, *columns: pa.Array
) -> Iterator[tuple[Graphs, Tokenised]]:
    return (reader.read(tokenise, threads, *run) for run in _in_runs(4 * _FOREST_BYTES, *columns))


@dataclass(frozen=True, eq=False)
class GraphScanJob(ModelJob):
    reader: GraphReader
    counts: TopicCounts
    coupling: Coupling
    layout: MixtureLayout

    @property
    def columns(self) -> pa.Schema:
        return self.layout.columns

    @property
    def statuses(self) -> Sequence[str]:
        return self.layout.statuses

    @property
    def network_probe(self) -> Probe | None:
        return self.reader.probe

    def prepare(self) -> Prepared:
        return Prepared(self.reader.lexicon.tokeniser(), from_counts(self.counts))

    def weigh(self, state: Prepared, threads: int, texts: pa.Array, *stored: pa.Array) -> Weighed:
        graphs, tokenised = zip(
            *_read_runs(self.reader, state.tokenise, threads, texts, *stored), strict=True
        )
        forests = [*map(lay_out, graphs)]

        @cache
        def inferred(with_tokens: bool) -> list[Findings]:
            own = state.topics, self.coupling, threads, with_tokens, self.layout.groups
            return [infer(each, *own) for each in forests]

        def columns() -> Columns:
            parts = []
            for run, words, found, mixtures in zip(graphs, tokenised, findings, shown, strict=True):
                tokens = TokenTopics(run.spans, found.top_topics, found.top_weights)
                parts.append(self.layout.fill(words, mixtures, tokens))
            return with_stored_statuses(joined(parts), *stored)

        def readable(rows: np.ndarray) -> pa.Array:
            if stored or self.reader.parser.name != "conllu":
                return texts.take(rows)
            parses = texts.take(rows).to_pylist()
            return pa.array([read_document(blocks(each.split("\n")))[0] for each in parses])

        def colour(rows: np.ndarray) -> list[Coloured]:
            whole, chosen = concatenate(run.documents for run in graphs), readable(rows)
            tokens, offsets = take(whole._replace(words=np.arange(len(whole.words))), rows)
            topics = np.concatenate([found.top_topics for found in inferred(True)])[tokens]
            if stored:  # Their own spans point into a text that is not stored with them.
                return coloured(chosen, offsets, known_words(state.tokenise, chosen)[1], topics)
            return coloured(chosen, offsets, np.vstack([g.spans for g in graphs])[tokens], topics)

        findings = inferred(self.layout.tokens)
        shown = [self.layout.shown(found.mixtures) for found in findings]
        return Weighed(np.vstack(shown), columns, readable, colour)


@dataclass(frozen=True, eq=False)
class GraphCompletionJob(ScoringJob):
    reader: GraphReader
    counts: TopicCounts
    coupling: Coupling

    @property
    def network_probe(self) -> Probe | None:
        return self.reader.probe

    def prepare(self) -> Prepared:
        return Prepared(self.reader.lexicon.tokeniser(), from_counts(self.counts))

    def process(self, state: Any, threads: int, texts: pa.Array, *stored: pa.Array) -> Columns:
        ((tokenise, topics, *_), windows), parts = state, []
        for graphs, tokenised in _read_runs(self.reader, tokenise, threads, texts, *stored):
            seen, scored = map(lay_out, sentence_halves(graphs))
            mixtures = infer(seen, topics, self.coupling, threads).mixtures
            logs = score(scored, topics, self.coupling, mixtures).log_likelihoods
            scores = self.scores(graphs.documents, scored.documents, logs, windows)
            parts.append(token_columns(tokenised) | scores)
        return with_stored_statuses(joined(parts), *stored)
