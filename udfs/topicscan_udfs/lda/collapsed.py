"""Collapsed Gibbs sampling for LDA, word by word.

    p(z = k) ∝ (n_dk + α_k) q_k,    q_k = (n_wk + β) / (n_k + Vβ)

While a word's tokens are sampled, q is a dense array in the cache. About half of all tokens keep
their topic, so that is tried first, and changes no count. The other topics' mass has three parts:

    n_dk q_k                    over the document's few topics; most moves end here
    α_k n_wk / (n_k + Vβ)       over the word's few topics
    α_k β / (n_k + Vβ)          over all topics, and seldom reached

So a token costs the length of its document's topic list, not K.
"""

from typing import NamedTuple

import numpy as np

from topicscan_udfs.compiling import inlined, tight_kernel, unsigned
from topicscan_udfs.lda.grid import Grid
from topicscan_udfs.lda.topic_lists import (
    COUNT,
    SIZE,
    TOPIC,
    TopicLists,
    add_one,
    bounds,
    prefetch_list,
    remove_one,
)
from topicscan_udfs.randomness import uniform

_LOOK_AHEAD = 4
_ZERO, _ONE = np.float32(0), np.float32(1)


class Chain(NamedTuple):
    assignments: np.ndarray  # z, in the grid's token order
    documents: TopicLists  # n_dk
    words: TopicLists  # n_wk
    totals: np.ndarray  # n_k


class Priors(NamedTuple):
    alpha: np.ndarray
    beta: np.float32
    beta_total: np.float32  # Vβ
    is_pinned: np.ndarray  # per word: its tokens keep their topics


class Word(NamedTuple):
    """The word being sampled, dense over topics. Between words, its counts are all zero."""

    counts: np.ndarray  # n_wk
    q: np.ndarray
    totals: np.ndarray  # this block's own n_k
    inverse: np.ndarray  # 1 / (n_k + Vβ)
    topics: np.ndarray  # those that the word has had since it was loaded
    is_listed: np.ndarray


@inlined
def _set_count(word: Word, priors: Priors, k: np.uint64, count: int) -> float:
    """Set n_wk, and return by how much Σ α_k q_k grows."""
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
def _load(word: Word, priors: Priors, lists: TopicLists, row: int) -> tuple[np.uint64, float]:
    start, end = bounds(lists, row)
    growth = 0.0
    for position in range(start, end):
        k = unsigned(lists.entries[position, TOPIC])
        word.topics[position - start] = k
        word.is_listed[k] = True
        growth += _set_count(word, priors, k, lists.entries[position, COUNT])
    return end - start, growth


@inlined
def _store(word: Word, priors: Priors, listed: np.uint64, lists: TopicLists, row: int) -> float:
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


@inlined
def _draw_from_priors(
    word: Word, priors: Priors, listed: np.uint64, old: np.uint64, left: np.float32
) -> np.uint64:
    for j in range(listed):
        k = unsigned(word.topics[j])
        left -= (
            priors.alpha[k] * np.float32(word.counts[k]) * word.inverse[k] if k != old else _ZERO
        )
        if left < 0:
            return k
    for j in range(len(word.q)):
        k = unsigned(j)
        left -= priors.alpha[k] * priors.beta * word.inverse[k] if k != old else _ZERO
        if left < 0:
            return k
    return old  # Only rounding leaves anything over.


@inlined
def _draw(
    word: Word,
    priors: Priors,
    listed: np.uint64,
    prior_mass: float,
    documents: TopicLists,
    document: int,
    old: np.uint64,
    chance: np.float32,
) -> np.uint64:
    """The token's new topic, with its own count left out of the topic it has."""
    entries, q = documents.entries, word.q
    start, end = bounds(documents, document)
    q_old, q[old] = q[old], _ZERO
    document_mass, own_count = _ZERO, np.int32(0)
    for position in range(start, end):
        k, count = unsigned(entries[position, TOPIC]), entries[position, COUNT]
        document_mass += np.float32(count) * q[k]
        own_count += count if k == old else np.int32(0)
    stay_mass = (
        (np.float32(own_count - 1) + priors.alpha[old])
        * (np.float32(word.counts[old] - 1) + priors.beta)
        / (np.float32(word.totals[old] - 1) + priors.beta_total)
    )
    other_mass = max(np.float32(prior_mass - np.float64(priors.alpha[old]) * q_old), _ZERO)

    new = old
    left = chance * (stay_mass + document_mass + other_mass) - stay_mass
    if left >= document_mass:
        new = _draw_from_priors(word, priors, listed, old, left - document_mass)
    elif left >= 0:
        for position in range(start, end):
            new = unsigned(entries[position, TOPIC])
            left -= np.float32(entries[position, COUNT]) * q[new]
            if left < 0:
                break
    q[old] = q_old
    return new


@tight_kernel
def _sample_block(
    grid: Grid, block: int, chain: Chain, priors: Priors, word: Word, key: np.uint64
) -> None:
    """Resample a block's tokens. The chain's n_k stays as it is; word.totals gets the new one."""
    prior_mass = 0.0  # Σ α_k q_k
    for k in range(unsigned(len(word.q))):
        word.totals[k], word.q[k] = chain.totals[k], _ZERO
        prior_mass += _change_count(word, priors, unsigned(k), 0)
    last_token = unsigned(len(chain.assignments) - 1)

    for run in range(grid.block_runs[block], grid.block_runs[block + 1]):
        if priors.is_pinned[grid.run_words[run]]:
            continue
        listed, growth = _load(word, priors, chain.words, grid.run_words[run])
        prior_mass += growth
        for token in range(unsigned(grid.run_tokens[run]), unsigned(grid.run_tokens[run + 1])):
            ahead = min(token + unsigned(_LOOK_AHEAD), last_token)
            prefetch_list(chain.documents, grid.token_documents[ahead])
            document, old = grid.token_documents[token], unsigned(chain.assignments[token])
            new = _draw(
                word,
                priors,
                listed,
                prior_mass,
                chain.documents,
                document,
                old,
                uniform(key, token),
            )
            if new != old:
                chain.assignments[token] = new
                remove_one(chain.documents, document, old)
                add_one(chain.documents, document, new)
                word.topics[listed] = new
                listed += unsigned(not word.is_listed[new])
                word.is_listed[new] = True
                prior_mass += _change_count(word, priors, old, -1)
                prior_mass += _change_count(word, priors, new, 1)
        prior_mass += _store(word, priors, listed, chain.words, grid.run_words[run])


def empty_word(topics: int) -> Word:
    def array(kind: type) -> np.ndarray:
        # The spare end keeps threads off each other's cache lines.
        return np.zeros(topics + 128, kind)[:topics]

    room = np.zeros(topics + 128, np.uint32)
    return Word(
        array(np.int32),
        array(np.float32),
        array(np.int64),
        array(np.float32),
        room,
        array(np.bool_),
    )


@tight_kernel
def sample_blocks(
    grid: Grid,
    blocks: np.ndarray,
    chain: Chain,
    priors: Priors,
    word: Word,
    key: np.uint64,
    change: np.ndarray,
) -> None:
    """Resample blocks of one diagonal, each from the same n_k, and add up how they change it."""
    for block in blocks:
        _sample_block(grid, block, chain, priors, word, key)
        for k in range(len(change)):
            change[k] += word.totals[k] - chain.totals[k]
