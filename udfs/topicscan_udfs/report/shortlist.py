"""Each topic's best candidates for an example. They do not depend on the order of arrival.

A document competes in its largest topic. Documents of about one length whose smallest shingle
falls in one bucket share a slot, which only the best of them keeps. So however often a text is
copied or varied, it fills a few slots, and leaves the others to other texts.
"""

from typing import Any, NamedTuple

import numpy as np

from topicscan_udfs.kernels.documents import Documents, count_words, places_in

_ENOUGH_WORDS = 40  # distinct ones; a document with fewer loses in proportion
_BUCKETS, _LENGTH_RATIO = 6, 1.3
_SKETCH_SIZE = 64
_MIXERS = np.array([0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB], np.uint64)


def substance(word_counts: np.ndarray) -> np.ndarray:
    return np.minimum(1, word_counts / _ENOUGH_WORDS)


def ranks_in_topics(topics: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """0 for the highest score of each topic, 1 for the next, and so on."""
    order = np.lexsort((-scores, topics))
    return order.argsort() - topics[order].searchsorted(topics)


def distinct_words(documents: Documents) -> np.ndarray:
    return count_words(documents, int(documents.words.max(initial=0)) + 1)[0].lengths


def shingles(documents: Documents) -> Documents:
    """In place of each word, a hash of it and the two before it."""
    words = documents.words.astype(np.uint64) + np.uint64(1)
    places = places_in(documents)
    hashes = np.zeros(len(words), np.uint64)
    for back, mixer in enumerate(_MIXERS):
        hashes = (hashes ^ (np.roll(words, back) * (places >= back))) * mixer
        hashes ^= hashes >> np.uint64(29)
    return Documents((hashes >> np.uint64(1)).astype(np.int64), documents.offsets)


def slots_of(hashed: Documents) -> np.ndarray:
    smallest, has_words = np.zeros(hashed.size, np.int64), hashed.lengths > 0
    smallest[has_words] = np.minimum.reduceat(hashed.words, hashed.offsets[:-1][has_words])
    length_class = (np.log1p(hashed.lengths) / np.log(_LENGTH_RATIO)).astype(np.int64)
    return length_class * _BUCKETS + smallest % _BUCKETS


def sketch_of(hashed: Documents, row: int) -> np.ndarray:
    """Near copies share much of this, and other texts next to nothing."""
    return np.unique(hashed.words[hashed.offsets[row] : hashed.offsets[row + 1]])[:_SKETCH_SIZE]


class Candidate(NamedTuple):
    rank: tuple[float, int]  # minus the score, then a hash of the row: the smaller, the better
    details: dict[str, Any]


class Shortlist:
    def __init__(self, topics: int, size: int) -> None:
        self.by_topic: list[dict[int, Candidate]] = [{} for _ in range(topics)]
        self.least_scores = np.zeros(topics)  # that can still enter
        self._size = size

    def offer(
        self, topics: np.ndarray, slots: np.ndarray, scores: np.ndarray, draws: np.ndarray
    ) -> dict[int, dict[str, Any]]:
        """By their places in the arguments, the documents that entered, with details to fill."""
        order = np.lexsort((draws, -scores, slots, topics))
        is_first = (np.diff(topics[order], prepend=-1) | np.diff(slots[order], prepend=-1)) != 0
        entered = {}
        for row in order[is_first].tolist():
            held, slot = self.by_topic[topics[row]], int(slots[row])
            rank = (-float(scores[row]), int(draws[row]))
            if slot not in held or rank < held[slot].rank:
                held[slot] = entered[row] = Candidate(rank, {})
        for topic in np.unique(topics).tolist():
            self._trim(topic)
        return {
            row: each.details
            for row, each in entered.items()
            if slots[row] in self.by_topic[topics[row]]
        }

    def _trim(self, topic: int) -> None:
        best = sorted(self.by_topic[topic].items(), key=lambda pair: pair[1].rank)[: self._size]
        self.by_topic[topic] = dict(best)
        if len(best) == self._size:
            self.least_scores[topic] = -best[-1][1].rank[0]
