"""What an executor does with its bags of words. Every sum is an integer."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from topicscan_udfs.kernels.documents import count_words, owners
from topicscan_udfs.lda.fit_ranks import Fits, ranks_of
from topicscan_udfs.lda.refining import ExpectedCounts
from topicscan_udfs.lda.seeding import FREE
from topicscan_udfs.lda.topics import TopicCounts, from_counts
from topicscan_udfs.passes.bags import Bags
from topicscan_udfs.themes.updating import Tally, ThemeCounts

Counts = tuple[csr_array, tuple[np.ndarray, ...]]


def expect_topics(
    blocks: Iterable[Bags], given: tuple[TopicCounts, np.ndarray], threads: int
) -> Counts:
    model, pins = given
    topics, pinned = from_counts(model), np.flatnonzero(pins != FREE)
    own = topics.phi[pinned, pins[pinned]]
    topics.phi[pinned] = 0
    topics.phi[pinned, pins[pinned]] = own
    counts = ExpectedCounts(topics, 0, threads)
    for bags in blocks:
        counts.add(bags.documents, bags.copies)
    return counts.matrix(), ()


def expect_themes(blocks: Iterable[Bags], tally: Tally, _threads: int) -> Counts:
    counts = ThemeCounts(tally)
    for bags in blocks:
        counts.add(bags.documents, bags.features, bags.copies)
    return counts.sums()


def _drawn(bags: Bags, chances: np.ndarray | float) -> Bags:
    return bags.at(np.flatnonzero(bags.draws / 2.0**64 + 0.5 < chances))


class Ranking(NamedTuple):
    counts: csr_array  # of the topics
    usual: list[list[float]]


def rank_words(blocks: Iterable[Bags], ranking: Ranking, _threads: int) -> Counts:
    """For each word: its distinct documents, the sum of their ranks, and all its documents."""
    fits, size = Fits(ranking.counts), ranking.counts.shape[0]
    sums = np.zeros((size, 3), np.int64)
    for bags in blocks:
        ranks = ranks_of(fits(bags.documents), ranking.usual)
        distinct, _ = count_words(bags.documents, size)
        for column, values in enumerate([np.ones(len(ranks)), ranks, bags.copies]):
            found = np.bincount(distinct.words, values[owners(distinct)], size)
            sums[:, column] += found.astype(np.int64)
    return csr_array(sums), ()


def chances_of(bags: Bags, by_word: np.ndarray) -> np.ndarray:
    """A document's chance of being kept is the highest that any of its words gives."""
    return np.maximum.reduceat(by_word[bags.documents.words], bags.documents.offsets[:-1])


def keep_by_words(blocks: Iterable[Bags], by_word: np.ndarray) -> Iterator[Bags]:
    for bags in blocks:
        yield _drawn(bags, chances_of(bags, by_word))
