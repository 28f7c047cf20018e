"""One collapsed Gibbs chain over a sample: its start, its priors and its merges."""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import digamma, xlogy

from topicscan_udfs.kernels.compiler import in_threads, inlined, kernel, side_by_side
from topicscan_udfs.kernels.documents import FREE, Documents, owners
from topicscan_udfs.kernels.lanes import aligned_line, padded
from topicscan_udfs.lda.chain import (
    COUNT,
    SIZE,
    TOPIC,
    Chain,
    Priors,
    TopicLists,
    add_to_matrix,
    all_entries,
    bounds,
    counted_lists,
    empty_word,
    fill_from_matrix,
    group_count,
    lay_out,
)
from topicscan_udfs.lda.sweeps import new_queue, sweep_by_lists, sweep_by_table

SMALL_SAMPLE_TOKENS = 2_000
# A topic that loses every token keeps a little prior, so that it can still come back.
LEAST_ALPHA, MOST_ALPHA = 1e-4, 50.0
_LEAST_BETA, _MOST_BETA = 1e-4, 1.0
# With a smaller β, words freeze in the topics that they first meet. The model gets the fitted β.
LEAST_SAMPLING_BETA = 0.03
_FIXED_POINT_STEPS = 20

# A document with this share of seed words starts wholly in their topic, and one with fewer, partly.
_FULL_SHARE = 0.03
# With more topics, the table of costs grows large, and one more or less matters little.
_MOST_SPARE, _MOST_TOPICS_WITH_SPARE = 100, 1000
_TABULATED = 4096  # the counts whose x log x is looked up
# An entry of a document's list takes as long as this many cells of the dense table.
_CELLS_PER_ENTRY = 20
_MOST_CELLS_PER_TOKEN = 8


def start_at_seeds(
    documents: Documents, pins: np.ndarray, topics: np.ndarray, random: np.random.Generator
) -> None:
    """Draw documents towards their seed words' topics. `topics` is by token, in reading order."""
    pinned, owner = pins[documents.words], owners(documents)
    seeds = np.flatnonzero(pinned != FREE)
    counts = np.bincount(owner[seeds], minlength=documents.size)
    pull = counts / np.maximum(documents.lengths * _FULL_SHARE, 1)
    moved = np.flatnonzero(random.random(len(owner), np.float32) < pull[owner])
    # Each follows one of its own document's seed tokens.
    leaders = (counts.cumsum() - counts)[owner[moved]] + random.integers(counts[owner[moved]])
    topics[moved] = pinned[seeds[leaders]]
    topics[seeds] = pinned[seeds]


def _rise(values: np.ndarray, times: np.ndarray, prior: np.ndarray | float) -> np.ndarray:
    return times * (digamma(values + prior) - digamma(prior))


def _fit_alpha(alpha: np.ndarray, documents: TopicLists, lengths: np.ndarray) -> np.ndarray:
    """Return α by Minka's fixed point.

    α_k ← α_k Σ_d [Ψ(n_dk + α_k) − Ψ(α_k)] / Σ_d [Ψ(N_d + Σα) − Ψ(Σα)]
    """
    topics, counts = all_entries(documents)
    cells, times = np.unique(counts.astype(np.int64) * len(alpha) + topics, return_counts=True)
    counts, topics = np.divmod(cells, len(alpha))
    distinct_lengths, length_times = np.unique(lengths, return_counts=True)
    for _ in range(_FIXED_POINT_STEPS):
        rises = times * (digamma(counts + alpha[topics]) - digamma(alpha)[topics])
        gain = np.bincount(topics, rises, len(alpha))
        alpha = alpha * gain / _rise(distinct_lengths, length_times, alpha.sum()).sum()
        alpha = alpha.clip(LEAST_ALPHA, MOST_ALPHA)
    return alpha


def fit_beta(beta: float, words: TopicLists, totals: np.ndarray) -> float:
    """Return β by Minka's fixed point.

    β ← β Σ_wk [Ψ(n_wk + β) − Ψ(β)] / (V Σ_k [Ψ(n_k + Vβ) − Ψ(Vβ)])
    """
    counts, times = np.unique(all_entries(words)[COUNT], return_counts=True)
    vocabulary_size = len(words.spans)
    for _ in range(_FIXED_POINT_STEPS):
        spread = _rise(totals, np.ones(1), vocabulary_size * beta).sum()
        beta *= _rise(counts, times, beta).sum() / (vocabulary_size * spread)
        beta = min(max(beta, _LEAST_BETA), _MOST_BETA)
    return float(beta)


def prior_limits(lengths: np.ndarray) -> tuple[float, float]:
    """Return the most that Σα and β may be, for a sample of documents of these lengths.

    In a small sample, priors that are fitted to a chain's random start keep it random, and so grow
    without end. The limits rise with the tokens, and do not bind in a sample of ordinary size.
    """
    room = 1 + lengths.sum() / SMALL_SAMPLE_TOKENS
    return float(room * lengths[lengths > 0].mean() / 5), float(room * 0.05)


def spare_topics(topics: int) -> int:
    """Return how many more topics a chain starts with, to merge them away later.

    A chain that starts with exactly K often spends two on one large theme and one on two small
    ones, and single-token moves never undo that.
    """
    return min(topics // 2 + 1, _MOST_SPARE) if 1 < topics <= _MOST_TOPICS_WITH_SPARE else 0


@inlined
def _x_log_x(count: int, table: np.ndarray) -> float:
    return table[count] if count < len(table) else count * np.log(count)


@kernel
def _overlaps(lists: TopicLists, table: np.ndarray, topics: int) -> np.ndarray:
    entries, overlaps = lists.entries, np.zeros((topics, topics))
    for row in range(len(lists.spans)):
        start, end = bounds(lists, row)
        for first in range(start, end):
            a, x = entries[first, TOPIC], entries[first, COUNT]
            for second in range(start, first):
                b, y = entries[second, TOPIC], entries[second, COUNT]
                joined = _x_log_x(x + y, table) - _x_log_x(x, table) - _x_log_x(y, table)
                overlaps[a, b] += joined
    return overlaps + overlaps.T


def disjoint_costs(sizes: np.ndarray) -> np.ndarray:
    """Return J(n_a, n_b): the cost of merging two topics that share no word and no document."""
    joined, own = sizes[:, None] + sizes, xlogy(sizes, sizes)
    return xlogy(joined, joined) - own[:, None] - own


def merge_costs(chain: Chain, threads: int = 1) -> np.ndarray:
    """Return the log-likelihood that merging topics a > b would lose, and infinity elsewhere.

    It is J(n_a, n_b) − Σ_w J(n_wa, n_wb) − Σ_d J(n_da, n_db), where f(x) = x log x and
    J(x, y) = f(x + y) − f(x) − f(y).
    """
    costs, counts = disjoint_costs(chain.totals.astype(float)), np.arange(_TABULATED, dtype=float)
    table, topics = xlogy(counts, counts), len(costs)
    jobs = [partial(_overlaps, lists, table, topics) for lists in (chain.words, chain.documents)]
    costs -= sum(side_by_side(threads, jobs))
    costs[np.triu_indices(topics)] = np.inf
    return costs


def cheapest_merges(chain: Chain, merges: int, fixed: int, threads: int) -> np.ndarray:
    """Return each topic's number after the cheapest disjoint merges. The first `fixed` stay out."""
    costs = merge_costs(chain, threads)
    costs[:, :fixed] = np.inf
    kept_topic = np.arange(len(costs))
    for _ in range(merges):
        pair = [*np.unravel_index(costs.argmin(), costs.shape)]
        kept_topic[pair] = min(pair)
        costs[pair] = costs[:, pair] = np.inf
    return np.unique(kept_topic, return_inverse=True)[1]


class Schedule(NamedTuple):
    sweeps: int
    alpha: float | None = None  # each topic's, to fix it; otherwise it is learnt
    beta: float | None = None


def suits_table(documents: TopicLists, lengths: np.ndarray, topics: int) -> bool:
    """Return whether a dense table of n_dk would be quicker than the lists, and is small enough."""
    tokens, entries_read = lengths.sum(), lengths @ documents.spans[:, SIZE].astype(np.int64)
    return bool(
        topics * tokens <= _CELLS_PER_ENTRY * entries_read
        and len(lengths) * padded(topics) <= _MOST_CELLS_PER_TOKEN * tokens
        and lengths.max() <= np.iinfo(np.uint16).max
    )


class Sampler:
    """A chain that starts at random topics, and the steps that can be taken on it."""

    def __init__(
        self,
        documents: Documents,
        vocabulary_size: int,
        alpha: np.ndarray,
        beta: float,
        seed: int,
        threads: int = 1,
    ) -> None:
        self.beta, self.is_pinned = beta, np.zeros(vocabulary_size, bool)
        self.grid = lay_out(documents, vocabulary_size, group_count(len(documents.words)))
        self._threads = min(threads, self.grid.groups)
        self._lengths, self._lists_are_stale = documents.lengths, False
        self._frequencies = np.bincount(documents.words, minlength=vocabulary_size)
        self._most_alpha, self._most_beta = prior_limits(self._lengths)
        self._random = np.random.default_rng(seed)
        assignments = self._random.integers(len(alpha), size=len(documents.words), dtype=np.uint16)
        self._start_from(assignments, alpha)

    @property
    def alpha(self) -> np.ndarray:
        return self._alpha

    @alpha.setter
    def alpha(self, alpha: np.ndarray) -> None:
        self._alpha, self._padded_alpha = alpha, aligned_line(len(alpha))
        self._padded_alpha[:] = alpha

    @property
    def chain(self) -> Chain:
        if self._lists_are_stale:
            fill_from_matrix(self._chain.documents, self._chain.table)
            self._lists_are_stale = False
        return self._chain

    def _start_from(self, assignments: np.ndarray, alpha: np.ndarray) -> None:
        self.alpha, topics, grid = alpha, len(alpha), self.grid
        jobs = [
            lambda: counted_lists(self._lengths, grid.token_documents, assignments, topics),
            lambda: counted_lists(self._frequencies, grid.token_words(), assignments, topics),
        ]
        documents, words = side_by_side(self._threads, jobs)
        totals, no_table = np.bincount(assignments, minlength=topics), np.zeros((0, 0), np.uint16)
        self._chain = Chain(assignments, documents, words, totals, no_table)
        self._lists_are_stale = False
        self._words = [empty_word(topics) for _ in range(self._threads)]
        self._choose_kernel()

    def _choose_kernel(self) -> None:
        """Make or drop the dense table. Lists shorten as the chain settles, so this is redone."""
        chain, topics = self.chain, len(self.alpha)
        rows = len(self._lengths) if suits_table(chain.documents, self._lengths, topics) else 0
        if rows != len(chain.table):
            self._chain = chain._replace(table=np.zeros((rows, padded(topics)), np.uint16))
            if rows:
                add_to_matrix(chain.documents, self._chain.table)

    def sweep(self) -> None:
        """Draw the topic of every token once."""
        chain = self._chain
        beta_total = np.float32(self.beta * len(self._frequencies))
        priors = Priors(self._padded_alpha, np.float32(self.beta), beta_total, self.is_pinned)
        key = np.uint64(self._random.bit_generator.random_raw())
        queue, has_table = new_queue(self.grid.groups, chain.totals), bool(len(chain.table))
        sweep_by = sweep_by_table if has_table else sweep_by_lists
        sweep = partial(sweep_by, self.grid, queue, chain, priors)
        in_threads(self._threads, lambda thread: sweep(self._words[thread], key))
        chain.totals[:], self._lists_are_stale = queue.totals[-1], has_table

    def add_word_counts(self, sums: np.ndarray) -> None:
        """Add n_wk to `sums`."""
        spans, entries = self._chain.words
        # The first words are the commonest, and have the longest lists.
        cuts = np.linspace(0, 1, self._threads + 1) ** 2 * len(spans)

        def add(thread: int) -> None:
            rows = slice(*cuts[thread : thread + 2].astype(int))
            add_to_matrix(TopicLists(spans[rows], entries), sums[rows])

        in_threads(self._threads, add)

    def fit_priors(self, schedule: Schedule) -> None:
        if schedule.alpha is None:
            alpha = _fit_alpha(self.alpha, self.chain.documents, self._lengths)
            self.alpha = alpha * min(1, self._most_alpha / alpha.sum())
        if schedule.beta is None:
            self.beta = max(self.fitted_beta(), LEAST_SAMPLING_BETA)
        self._choose_kernel()

    def fitted_beta(self) -> float:
        return min(fit_beta(self.beta, self._chain.words, self._chain.totals), self._most_beta)

    def renumber_topics(self, numbers: np.ndarray, schedule: Schedule) -> None:
        """Give the topics new numbers. Those that get the same one are merged."""
        alpha = np.bincount(numbers, self.alpha)
        if schedule.alpha:
            alpha[:] = schedule.alpha
        self._start_from(numbers.astype(np.uint16)[self._chain.assignments], alpha)

    def start_at(self, documents: Documents, topics: np.ndarray, pins: np.ndarray) -> None:
        """Restart at these topics, which are by token in reading order, and pin the seed words."""
        # The tokens of one word in one document are all alike, so both orders sort by those two.
        keys = self.grid.token_words().astype(np.int64) << 32 | self.grid.token_documents
        by_word, ordered = np.argsort(documents.words, kind="stable"), np.empty_like(topics)
        ordered[np.argsort(keys, kind="stable")] = topics[by_word]
        self.is_pinned = pins != FREE
        self._start_from(ordered, self.alpha)
