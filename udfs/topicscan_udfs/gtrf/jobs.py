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
    copy_probabilities,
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
# Added to β in the E-step, so that a rare word can follow its neighbours to another topic.
_EXTRA_BETA = 0.2
_FOREST_BYTES = 1 << 18  # of words; small enough to spread a small corpus over the cores
_SCAN_BYTES = 4 * _FOREST_BYTES
FOREST = "forest"


def findings_for(forest: Forest, topics: Topics, tokens: bool = False) -> Findings:
    """Allocate θ and the likelihoods, and with `tokens` each token's largest topic."""
    count, size = len(topics.alpha), forest.documents.size
    token_count = len(forest.tokens) if tokens else 0
    return Findings(
        mixtures=np.full((size, count), np.nan, np.float32),
        log_likelihoods=np.zeros(size),
        marginals=np.zeros((0, count), np.float32),
        top_topics=np.zeros(token_count, np.int32),
        top_weights=np.zeros(token_count, np.float32),
        groups=regrouping_of([]),
        counts=np.zeros((0, count), np.int64),
        copies=np.zeros(0, np.int64),
        log_mixtures=np.zeros(count, np.int64),
    )


def infer_into(
    forest: Forest,
    topics: Topics,
    coupling: Coupling,
    findings: list[Findings],
    learning: TopicCounts | None = None,
) -> None:
    """Fill the findings, with a thread for each. They may share all but their sums.

    `learning` is the counts behind `topics`, if these documents gave them.
    """
    cuts, rho = (
        even_cuts(forest.documents.offsets, len(findings)),
        copy_probabilities(forest, coupling),
    )

    def work(thread: int) -> None:
        rows, found = (int(cuts[thread]), int(cuts[thread + 1])), findings[thread]
        if coupling.name == "global":
            scratch = scratch_for(topics)
            infer_global(forest, rows, topics, coupling.lambda2, sum(_PASSES), scratch, found)
        else:
            passes = _LEARNING_PASSES if learning else _PASSES
            out = left_out(learning, forest.documents.lengths.max(initial=0))
            infer_edge(forest, rows, topics, rho, passes, out, found)

    in_threads(len(findings), work)


def infer(
    forest: Forest,
    topics: Topics,
    coupling: Coupling,
    threads: int = 1,
    tokens: bool = False,
    groups: Regrouping | None = None,
) -> Findings:
    """Infer each document's θ, which is NaN if it has no words."""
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
    """Return the exact likelihood, and if wanted the exact marginals, with θ frozen."""
    by_token = np.zeros((len(forest.tokens) if marginals else 0, len(topics.alpha)), np.float32)
    found = findings_for(forest, topics)._replace(mixtures=mixtures, marginals=by_token)
    if coupling.name == "global":
        score_global(forest, topics, coupling.lambda2, found)
    else:
        score_edge(forest, topics, copy_probabilities(forest, coupling), found)
    return found


# One round of EM. Every sum is an integer, so that its order changes no bit.


class Parameters(NamedTuple):
    topics: TopicCounts
    coupling: Coupling


class Sums(NamedTuple):
    """The sums of an E-step, other than the word-topic counts."""

    documents: int
    tokens: int
    log_likelihood: int  # this and the next two are in units of 1 / SUM_SCALE
    log_mixtures: np.ndarray
    copies: np.ndarray
    links: np.ndarray
    by_head: np.ndarray  # See `add_copies`. Only "edge" has it.

    @property
    def perplexity(self) -> float:
        """The perplexity of the training words, given their own θ."""
        return float(np.exp(-self.log_likelihood / SUM_SCALE / self.tokens))


def _expect_unlinked(
    forests: Iterable[Forest], parameters: Parameters, threads: int
) -> tuple[csr_array, Sums]:
    """Run LDA's E-step, which is that of the coupling "none", and only count the links."""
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
    """Run the E-step. Return the V x K counts, in units of 1 / COUNT_SCALE, and the other sums."""
    model, coupling = parameters
    if coupling.name == "none":
        return _expect_unlinked(forests, parameters, threads)
    is_edge = coupling.name == "edge"
    if is_edge:
        model = model._replace(beta=model.beta + _EXTRA_BETA)
    topics, shape = from_counts(model), model.counts.shape
    counts, log_mixtures = (np.zeros((threads, *size), np.int64) for size in (shape, shape[1:]))
    copies, links = np.zeros((2, len(coupling.rho)), np.int64)
    by_head = np.zeros((3, shape[0] if is_edge else 0), np.int64)
    documents, tokens, log_likelihood = 0, 0, 0
    for forest in forests:
        copied = np.zeros(len(forest.tokens) if is_edge else 0, np.int64)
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
    """Run the E-step over forests that `ForestJob` packed."""
    return expect(map(pickle.loads, packed), parameters, threads)


def maximise(parameters: Parameters, counts: csr_array, sums: Sums) -> Parameters:
    """Run the M-step."""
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
    """Tell whether each of the last two rounds changed the perplexity by less than this share."""
    changes = [abs(after / before - 1) for before, after in pairwise(perplexities[-3:])]
    return len(changes) == 2 and max(changes) < tolerance


# The jobs: to keep graphs for EM, to scan, and to evaluate.


class GraphReader(NamedTuple):
    """Turns texts, or stored graphs, into graphs of a model's own words and relations."""

    lexicon: Lexicon
    parser: Parser
    relations: list[str]
    parses: bool = True  # Otherwise the graphs are stored, and the parser is not needed.

    @property
    def probe(self) -> Probe | None:
        return self.parser.probe if self.parses else None

    def read(
        self, tokenise: Tokeniser, threads: int, texts: pa.Array, stored: pa.Array | None = None
    ) -> tuple[Graphs, Tokenised]:
        """Return the graphs of the known words. With `stored` graphs, `texts` are their words."""
        if stored is None:
            rules = self.lexicon.rules
            graphs, names, form_counts = parse_texts(self.parser, texts, tokenise, rules, threads)
            known = {name: number for number, name in enumerate(self.relations)}
            numbers = np.array([known.get(name, len(known)) for name in names], np.int32)
            graphs = graphs._replace(relations=numbers[graphs.relations])
        else:
            *_, codes, offsets = tokenise.forms(texts)
            graphs = read_graphs(codes, texts, stored, self.relations)
            form_counts = np.diff(offsets)
        unknown_counts = keep_tokens(graphs.documents, graphs.documents.words == UNKNOWN).lengths
        graphs = keep_words(graphs, graphs.documents.words >= 0)
        return graphs, Tokenised(graphs.documents, form_counts, unknown_counts)

    def read_runs(
        self, size: int, tokenise: Tokeniser, threads: int, texts: pa.Array, *stored: pa.Array
    ) -> Iterator[tuple[Graphs, Tokenised]]:
        """Read the rows in runs of about `size` bytes."""
        for run in runs(texts, size):
            yield self.read(tokenise, threads, texts[run], *(column[run] for column in stored))


@dataclass(frozen=True, eq=False)
class ForestJob(Job):
    """Packs each run of graphs into its first row, ready for the kernels."""

    reader: GraphReader

    columns = pa.schema([(FOREST, pa.binary())])

    def prepare(self) -> Tokeniser:
        return self.reader.lexicon.tokeniser()

    def process(self, state: Tokeniser, threads: int, texts: pa.Array, *more: pa.Array) -> Columns:
        parts = []
        for graphs, tokenised in self.reader.read_runs(_FOREST_BYTES, state, threads, texts, *more):
            packed = [pickle.dumps(lay_out(graphs)), *[None] * (graphs.documents.size - 1)]
            parts.append(token_columns(tokenised) | {FOREST: pa.array(packed, pa.binary())})
        return joined(parts)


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
        read = self.reader.read_runs(_SCAN_BYTES, state.tokenise, threads, texts, *stored)
        graphs, tokenised = zip(*read, strict=True)
        forests = [*map(lay_out, graphs)]

        @cache
        def inferred(with_tokens: bool) -> list[Findings]:
            return [
                infer(forest, state.topics, self.coupling, threads, with_tokens, self.layout.groups)
                for forest in forests
            ]

        findings = inferred(self.layout.tokens)
        shown = [self.layout.shown(found.mixtures) for found in findings]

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

        return Weighed(np.vstack(shown), columns, readable, colour)


@dataclass(frozen=True, eq=False)
class GraphCompletionJob(ScoringJob):
    """Scores half of each document's sentences, with the θ of the other half."""

    reader: GraphReader
    counts: TopicCounts
    coupling: Coupling

    @property
    def network_probe(self) -> Probe | None:
        return self.reader.probe

    def prepare(self) -> Prepared:
        return Prepared(self.reader.lexicon.tokeniser(), from_counts(self.counts))

    def process(self, state: Any, threads: int, texts: pa.Array, *stored: pa.Array) -> Columns:
        (tokenise, topics, *_), windows = state
        read, parts = self.reader.read_runs(_SCAN_BYTES, tokenise, threads, texts, *stored), []
        for graphs, tokenised in read:
            seen, scored = map(lay_out, sentence_halves(graphs))
            mixtures = infer(seen, topics, self.coupling, threads).mixtures
            logs = score(scored, topics, self.coupling, mixtures).log_likelihoods
            scores = self.scores(graphs.documents, scored.documents, logs, windows)
            parts.append(token_columns(tokenised) | scores)
        return with_stored_statuses(joined(parts), *stored)
