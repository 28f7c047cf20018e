"""Run the collapsed sampler over a sample: sweeps, priors, merges, and the final average."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from topicscan_udfs.documents import Documents
from topicscan_udfs.lda.collapsed import Chain, Priors, empty_word, sample_blocks
from topicscan_udfs.lda.grid import diagonals, group_count, lay_out
from topicscan_udfs.lda.merging import cheapest_merges, spare_topics
from topicscan_udfs.lda.priors import fit_alpha, fit_beta
from topicscan_udfs.lda.seeding import FREE, start_at_seeds
from topicscan_udfs.lda.topic_lists import add_to_matrix, counted_lists
from topicscan_udfs.lda.topics import TopicCounts
from topicscan_udfs.threads import in_threads

_PRIOR_INTERVAL = 10
# As shares of the sweeps.
_MERGE_ROUNDS = (0.15, 0.2, 0.25, 0.3, 0.35)
_AVERAGED_FROM = 0.5
# A small α keeps the topic lists short from the first sweeps on.
_FIRST_ALPHA_TOTAL = 5.0
# With a smaller β, words freeze in the topics that they first meet. The model gets the fitted β.
LEAST_SAMPLING_BETA = 0.01


class Schedule(NamedTuple):
    sweeps: int
    alpha: float | None = None  # each topic's, to fix it; otherwise it is learnt
    beta: float | None = None


class Sampler:
    """One Markov chain over the topics of a sample's tokens."""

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
        self._diagonals = [np.array_split(blocks, self._threads) for blocks in diagonals(self.grid)]
        self._lengths = documents.lengths
        self._frequencies = np.bincount(documents.words, minlength=vocabulary_size)
        self._random = np.random.default_rng(seed)
        self.start_from(
            self._random.integers(len(alpha), size=len(documents.words), dtype=np.uint16), alpha
        )

    def start_from(self, assignments: np.ndarray, alpha: np.ndarray) -> None:
        self.alpha, topics = alpha, len(alpha)
        self.chain = Chain(
            assignments,
            counted_lists(self._lengths, self.grid.token_documents, assignments, topics),
            counted_lists(self._frequencies, self.grid.token_words(), assignments, topics),
            np.bincount(assignments, minlength=topics),
        )
        self._words = [empty_word(topics) for _ in range(self._threads)]

    def sweep(self) -> None:
        beta_total = self.beta * len(self._frequencies)
        priors = Priors(
            self.alpha.astype(np.float32),
            np.float32(self.beta),
            np.float32(beta_total),
            self.is_pinned,
        )
        key = np.uint64(self._random.bit_generator.random_raw())
        for shares in self._diagonals:
            self._sample_diagonal(shares, priors, key)

    def _sample_diagonal(self, shares: list[np.ndarray], priors: Priors, key: np.uint64) -> None:
        changes = np.zeros((self._threads, len(self.alpha)), np.int64)

        def work(thread: int) -> None:
            blocks, word = shares[thread], self._words[thread]
            sample_blocks(self.grid, blocks, self.chain, priors, word, key, changes[thread])

        in_threads(self._threads, work)
        self.chain.totals[:] += changes.sum(axis=0)

    def fit_priors(self, schedule: Schedule) -> None:
        if schedule.alpha is None:
            self.alpha = fit_alpha(self.alpha, self.chain.documents, self._lengths)
        if schedule.beta is None:
            self.beta = max(self.fitted_beta(), LEAST_SAMPLING_BETA)

    def fitted_beta(self) -> float:
        return fit_beta(self.beta, self.chain.words, self.chain.totals)

    def renumber_topics(self, numbers: np.ndarray, schedule: Schedule) -> None:
        """Topics that get one number are merged."""
        alpha = np.bincount(numbers, self.alpha)
        if schedule.alpha:
            alpha[:] = schedule.alpha
        self.start_from(numbers.astype(np.uint16)[self.chain.assignments], alpha)

    def start_at(self, documents: Documents, topics: np.ndarray, pins: np.ndarray) -> None:
        """`topics` are in reading order. The tokens of one word in one document are all alike."""
        words = self.grid.token_words().astype(np.int64)
        ordered = np.empty_like(topics)
        ordered[np.argsort(words << 32 | self.grid.token_documents, kind="stable")] = topics[
            np.argsort(documents.words, kind="stable")
        ]
        self.is_pinned = pins != FREE
        self.start_from(ordered, self.alpha)


Watch = Callable[[int, Sampler], None]  # called after each sweep, with the number done


def run_chain(
    sampler: Sampler,
    schedule: Schedule,
    merge: Callable[[int], None],
    watch: Watch,
) -> TopicCounts:
    """`merge` is called in a few early sweeps, with the number of its calls still to come."""
    sweeps = schedule.sweeps
    merge_rounds = [int(share * sweeps) for share in _MERGE_ROUNDS]
    first_averaged = int(_AVERAGED_FROM * sweeps)
    for sweep in range(sweeps):
        sampler.sweep()
        if (sweep + 1) % _PRIOR_INTERVAL == 0:
            sampler.fit_priors(schedule)
        while merge_rounds[:1] == [sweep]:
            merge(len(merge_rounds))
            del merge_rounds[0]
        if sweep == first_averaged:
            sums = np.zeros((len(sampler.chain.words.spans), len(sampler.alpha)), np.int64)
        if sweep >= first_averaged:
            add_to_matrix(sampler.chain.words, sums)
        watch(sweep + 1, sampler)
    counts = csr_array(sums) / (sweeps - first_averaged)
    return TopicCounts(counts, sampler.alpha, schedule.beta or sampler.fitted_beta())


def fit_topics(
    documents: Documents,
    shape: tuple[int, int],
    schedule: Schedule,
    seed: int,
    threads: int = 1,
    watch: Watch = lambda done, sampler: None,
    pins: np.ndarray | None = None,
) -> TopicCounts:
    """Fit LDA of `shape` (V, K). Pinned topics come first, and then the others by size."""
    vocabulary_size, topics = shape
    pinned = 0 if pins is None else int(pins.max()) + 1
    at_first = topics + spare_topics(topics - pinned)
    alpha = np.full(at_first, schedule.alpha or _FIRST_ALPHA_TOTAL / at_first)
    beta = schedule.beta or LEAST_SAMPLING_BETA
    sampler = Sampler(documents, vocabulary_size, alpha, beta, seed, threads)
    if pins is not None and pinned:
        random = np.random.default_rng(seed)
        first_free = pinned if pinned < topics else 0
        start = random.integers(first_free, at_first, len(documents.words), np.uint16)
        start_at_seeds(documents, pins, start, random)
        sampler.start_at(documents, start, pins)

    def merge(rounds_left: int) -> None:
        if merges := (len(sampler.alpha) - topics) // rounds_left:
            sampler.renumber_topics(cheapest_merges(sampler.chain, merges, pinned), schedule)

    return largest_first(run_chain(sampler, schedule, merge, watch), pinned)


def largest_first(model: TopicCounts, fixed: int) -> TopicCounts:
    """The first `fixed` topics stay where they are."""
    counts, alpha, beta = model
    order = np.r_[:fixed, fixed + np.argsort(-counts.sum(axis=0)[fixed:], kind="stable")]
    return TopicCounts(counts[:, order].sorted_indices(), alpha[order], beta)
