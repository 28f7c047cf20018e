"""NPMI coherence: how often a topic's top words share a window of ten known words.

    NPMI(a, b) = log(p(a, b) / (p(a) p(b))) / −log p(a, b)

Windows are counted as gensim's `c_npmi` counts them, so that figures can be compared. There, a word
is forgotten when one of its tokens slides out, even if another is still inside.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from topicscan_udfs.kernels.compiling import inlined, kernel
from topicscan_udfs.kernels.documents import Documents, offsets_of

TOP_WORDS, WINDOW = 10, 10

_EPSILON = 1e-12


class TopWords(NamedTuple):
    """Word w is a top word of topics[offsets[w] : offsets[w + 1]], at those `ranks`."""

    offsets: np.ndarray
    topics: np.ndarray
    ranks: np.ndarray
    sizes: np.ndarray  # how many top words each topic has


def top_words_of(ranked: Sequence[np.ndarray], vocabulary_size: int) -> TopWords:
    words, sizes = np.concatenate(ranked), np.array([*map(len, ranked)])
    topics = np.repeat(np.arange(len(sizes)), sizes)
    ranks, order = np.arange(len(words)) - offsets_of(sizes)[topics], np.argsort(words)
    offsets = offsets_of(np.bincount(words, minlength=vocabulary_size))
    return TopWords(offsets, topics[order], ranks[order], sizes)


@inlined
def _mark(
    top: TopWords, word: int, is_inside: bool, now: int, since: np.ndarray, counts: np.ndarray
) -> None:
    """since[k, rank] is the window at which that word came in, or −1."""
    for entry in range(top.offsets[word], top.offsets[word + 1]):
        k, rank = top.topics[entry], top.ranks[entry]
        if is_inside and since[k, rank] < 0:
            since[k, rank] = now
        elif not is_inside and since[k, rank] >= 0:
            for other in range(TOP_WORDS):
                if since[k, other] >= 0:
                    shared = now - max(since[k, rank], since[k, other])
                    counts[k, min(rank, other), max(rank, other)] += shared
            since[k, rank] = -1


@kernel
def _count(documents: Documents, top: TopWords, counts: np.ndarray) -> int:
    since, now = np.full(counts.shape[:2], -1, np.int64), 0
    for document in range(len(documents.offsets) - 1):
        words = documents.words[documents.offsets[document] : documents.offsets[document + 1]]
        for place in range(len(words)):
            if place >= WINDOW:
                now += 1
                _mark(top, words[place - WINDOW], False, now, since, counts)
            _mark(top, words[place], True, now, since, counts)
        now += len(words) > 0
        for word in words[-WINDOW:]:
            _mark(top, word, False, now, since, counts)
    return now


def count_windows(documents: Documents, top: TopWords) -> np.ndarray:
    """All the windows, then for each topic those with its words i and j, for i ≤ j. They add up."""
    counts = np.zeros((len(top.sizes), TOP_WORDS, TOP_WORDS), np.int64)
    return np.append(_count(documents, top, counts), counts[:, *np.triu_indices(TOP_WORDS)])


def npmi(window_counts: np.ndarray, top: TopWords) -> np.ndarray:
    """Each topic's mean over its pairs. A word that never came counts as having come once."""
    first, second = np.triu_indices(TOP_WORDS)
    windows, counts = max(window_counts[0], 1), window_counts[1:].reshape(-1, len(first))
    alone, together = np.maximum(counts[:, first == second], 1) / windows, counts / windows
    together += _EPSILON
    scores = np.log(together / (alone[:, first] * alone[:, second])) / -np.log(together)
    scores[together > 1] = 1  # In every window, where the formula is 0 / 0.
    is_pair = (first < second) & (second < top.sizes[:, None])
    return (scores * is_pair).sum(axis=1) / np.maximum(is_pair.sum(axis=1), 1)


def coherence(documents: Documents, top: TopWords) -> np.ndarray:
    return npmi(count_windows(documents, top), top)
