"""The state of the collapsed Gibbs chain, and the word that a thread is sampling.

    p(z = k) ∝ (n_dk + α_k) q_k,    q_k = (n_wk + β) / (n_k + Vβ)

Tokens are visited word by word, so q is a dense array in the cache. Functions that change it
return by how much Σ α_k q_k grows.
"""

from typing import NamedTuple

import numpy as np

from topicscan_udfs.kernels.compiling import inlined, prefetch, unsigned
from topicscan_udfs.kernels.lanes import aligned_line
from topicscan_udfs.lda.drawing import empty_sums
from topicscan_udfs.lda.grid import Grid
from topicscan_udfs.lda.topic_lists import COUNT, SIZE, TOPIC, TopicLists, bounds, prefetch_list

_ZERO, _ONE = np.float32(0), np.float32(1)


class Chain(NamedTuple):
    assignments: np.ndarray  # z, in the grid's token order
    documents: TopicLists  # n_dk
    words: TopicLists  # n_wk
    totals: np.ndarray  # n_k
    table: np.ndarray  # n_dk again, dense and padded to whole lanes; or no rows


class Priors(NamedTuple):
    alpha: np.ndarray  # with zeros behind it, to the end of its last line
    beta: np.float32
    beta_total: np.float32  # Vβ
    is_pinned: np.ndarray  # per word: its tokens keep their topics


class Word(NamedTuple):
    """The word being sampled, dense over topics. Between words, its counts are all zero."""

    counts: np.ndarray  # n_wk
    q: np.ndarray  # with zeros behind it, to the end of its last line
    totals: np.ndarray  # this block's own n_k
    inverse: np.ndarray  # 1 / (n_k + Vβ)
    topics: np.ndarray  # those that the word has had since it was loaded
    is_listed: np.ndarray
    sums: np.ndarray  # room for a draw's running sums


@inlined
def _set_count(word: Word, priors: Priors, k: np.uint64, count: int) -> float:
    before = word.q[k]
    word.counts[k] = count
    word.q[k] = (np.float32(count) + priors.beta) * word.inverse[k]
    return np.float64(priors.alpha[k]) * (np.float64(word.q[k]) - np.float64(before))


@inlined
def _change_count(word: Word, priors: Priors, k: np.uint64, change: int) -> float:
    word.totals[k] += change
    word.inverse[k] = _ONE / (np.float32(word.totals[k]) + priors.beta_total)
    return _set_count(word, priors, k, word.counts[k] + change)


@inlined
def start_block(word: Word, priors: Priors, totals: np.ndarray) -> float:
    growth = 0.0
    for k in range(unsigned(len(word.q))):
        word.totals[k], word.q[k] = totals[k], _ZERO
        growth += _change_count(word, priors, unsigned(k), 0)
    return growth


@inlined
def stay_mass(word: Word, priors: Priors, k: np.uint64, document_count: np.integer) -> np.float32:
    """Of the topic that the token has, without the token's own count."""
    return (
        (np.float32(document_count - 1) + priors.alpha[k])
        * (np.float32(word.counts[k] - 1) + priors.beta)
        / (np.float32(word.totals[k] - 1) + priors.beta_total)
    )


@inlined
def move_token(
    word: Word, priors: Priors, listed: np.uint64, old: np.uint64, new: np.uint64
) -> tuple[np.uint64, float]:
    """Also returns the number of topics that are now listed."""
    word.topics[listed] = new
    listed += unsigned(not word.is_listed[new])
    word.is_listed[new] = True
    return listed, _change_count(word, priors, old, -1) + _change_count(word, priors, new, 1)


@inlined
def load_word(
    word: Word, priors: Priors, lists: TopicLists, grid: Grid, run: int
) -> tuple[np.uint64, float]:
    """Also returns the number of its topics."""
    words, last = grid.run_words, len(grid.run_words) - 1
    prefetch(lists.spans, 2 * np.int64(words[min(run + 5, last)]))
    prefetch_list(lists, words[min(run + 2, last)])
    start, end = bounds(lists, words[run])
    growth = 0.0
    for position in range(start, end):
        k = unsigned(lists.entries[position, TOPIC])
        word.topics[position - start] = k
        word.is_listed[k] = True
        growth += _set_count(word, priors, k, lists.entries[position, COUNT])
    return end - start, growth


@inlined
def store_word(word: Word, priors: Priors, listed: np.uint64, lists: TopicLists, row: int) -> float:
    start = position = bounds(lists, row)[0]
    growth = 0.0
    for j in range(listed):
        k = unsigned(word.topics[j])
        if word.counts[k] > 0:
            lists.entries[position, TOPIC], lists.entries[position, COUNT] = k, word.counts[k]
            position += unsigned(1)
        word.is_listed[k] = False
        growth += _set_count(word, priors, k, 0)
    lists.spans[row, SIZE] = position - start
    return growth


def empty_word(topics: int) -> Word:
    def array(kind: type) -> np.ndarray:
        # The spare end keeps threads off each other's cache lines.
        return np.zeros(topics + 128, kind)[:topics]

    counts, totals, inverse = array(np.int32), array(np.int64), array(np.float32)
    room, sums = np.zeros(topics + 128, np.uint32), empty_sums(topics)
    return Word(counts, aligned_line(topics), totals, inverse, room, array(np.bool_), sums)
