"""One collapsed Gibbs chain over a sample, and the steps that can be taken on it."""

from functools import partial
from typing import NamedTuple

import numpy as np

from topicscan_udfs.kernels.documents import Documents
from topicscan_udfs.kernels.lanes import aligned_line, padded
from topicscan_udfs.kernels.threads import in_threads, side_by_side
from topicscan_udfs.lda.block_queue import new_queue
from topicscan_udfs.lda.chain import Chain, Priors, empty_word
from topicscan_udfs.lda.dense import sweep_by_table
from topicscan_udfs.lda.grid import group_count, lay_out
from topicscan_udfs.lda.priors import fit_alpha, fit_beta, prior_limits
from topicscan_udfs.lda.seeding import FREE
from topicscan_udfs.lda.sparse import sweep_by_lists
from topicscan_udfs.lda.topic_lists import (
    SIZE,
    TopicLists,
    add_to_matrix,
    counted_lists,
    fill_from_matrix,
)

# With a smaller β, words freeze in the topics that they first meet. The model gets the fitted β.
LEAST_SAMPLING_BETA = 0.01
# An entry of a document's list takes as long as this many cells of the dense table.
_CELLS_PER_ENTRY = 20
_MOST_CELLS_PER_TOKEN = 8


class Schedule(NamedTuple):
    sweeps: int
    alpha: float | None = None  # each topic's, to fix it; otherwise it is learnt
    beta: float | None = None


def suits_table(documents: TopicLists, lengths: np.ndarray, topics: int) -> bool:
    """Whether a dense table of n_dk would be quicker than the lists, and is small enough."""
    tokens, entries_read = lengths.sum(), lengths @ documents.spans[:, SIZE].astype(np.int64)
    return bool(
        topics * tokens <= _CELLS_PER_ENTRY * entries_read
        and len(lengths) * padded(topics) <= _MOST_CELLS_PER_TOKEN * tokens
        and lengths.max() <= np.iinfo(np.uint16).max
    )


class Sampler:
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
        self.start_from(
            self._random.integers(len(alpha), size=len(documents.words), dtype=np.uint16), alpha
        )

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

    def start_from(self, assignments: np.ndarray, alpha: np.ndarray) -> None:
        self.alpha, topics, grid = alpha, len(alpha), self.grid
        documents, words = side_by_side(
            self._threads,
            [
                lambda: counted_lists(self._lengths, grid.token_documents, assignments, topics),
                lambda: counted_lists(self._frequencies, grid.token_words(), assignments, topics),
            ],
        )
        totals, no_table = np.bincount(assignments, minlength=topics), np.zeros((0, 0), np.uint16)
        self._chain = Chain(assignments, documents, words, totals, no_table)
        self._lists_are_stale = False
        self._words = [empty_word(topics) for _ in range(self._threads)]
        self._choose_kernel()

    def _choose_kernel(self) -> None:
        """Lists shorten as the chain settles, so the choice is made again now and then."""
        chain, topics = self.chain, len(self.alpha)
        rows = len(self._lengths) * suits_table(chain.documents, self._lengths, topics)
        if rows != len(chain.table):
            self._chain = chain._replace(table=np.zeros((rows, padded(topics)), np.uint16))
            if rows:
                add_to_matrix(chain.documents, self._chain.table)

    def sweep(self) -> None:
        chain = self._chain
        beta_total = np.float32(self.beta * len(self._frequencies))
        priors = Priors(self._padded_alpha, np.float32(self.beta), beta_total, self.is_pinned)
        key = np.uint64(self._random.bit_generator.random_raw())
        queue, has_table = new_queue(self.grid.groups, chain.totals), bool(len(chain.table))
        sweep = partial(
            sweep_by_table if has_table else sweep_by_lists, self.grid, queue, chain, priors
        )
        in_threads(self._threads, lambda thread: sweep(self._words[thread], key))
        chain.totals[:], self._lists_are_stale = queue.totals[-1], has_table

    def add_word_counts(self, sums: np.ndarray) -> None:
        spans, entries = self._chain.words
        # The first words are the commonest, and have the longest lists.
        cuts = np.linspace(0, 1, self._threads + 1) ** 2 * len(spans)

        def add(thread: int) -> None:
            rows = slice(*cuts[thread : thread + 2].astype(int))
            add_to_matrix(TopicLists(spans[rows], entries), sums[rows])

        in_threads(self._threads, add)

    def fit_priors(self, schedule: Schedule) -> None:
        if schedule.alpha is None:
            alpha = fit_alpha(self.alpha, self.chain.documents, self._lengths)
            self.alpha = alpha * min(1, self._most_alpha / alpha.sum())
        if schedule.beta is None:
            self.beta = max(self.fitted_beta(), LEAST_SAMPLING_BETA)
        self._choose_kernel()

    def fitted_beta(self) -> float:
        return min(fit_beta(self.beta, self._chain.words, self._chain.totals), self._most_beta)

    def renumber_topics(self, numbers: np.ndarray, schedule: Schedule) -> None:
        """Topics that get one number are merged."""
        alpha = np.bincount(numbers, self.alpha)
        if schedule.alpha:
            alpha[:] = schedule.alpha
        self.start_from(numbers.astype(np.uint16)[self._chain.assignments], alpha)

    def start_at(self, documents: Documents, topics: np.ndarray, pins: np.ndarray) -> None:
        """`topics` are in reading order. The tokens of one word in one document are all alike."""
        words = self.grid.token_words().astype(np.int64)
        ordered = np.empty_like(topics)
        ordered[np.argsort(words << 32 | self.grid.token_documents, kind="stable")] = topics[
            np.argsort(documents.words, kind="stable")
        ]
        self.is_pinned = pins != FREE
        self.start_from(ordered, self.alpha)
