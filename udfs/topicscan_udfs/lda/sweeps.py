"""A sweep of collapsed Gibbs sampling, by a dense or a sparse kernel.

About half of all tokens keep their topic, so both kernels try that first, and it changes no count.
The dense one suits documents that use many of the topics. The sparse one cuts the other topics'
mass in three, so that a token costs the length of its document's topic list, and not K:

    n_dk q_k                    over the document's few topics; most moves end here
    α_k n_wk / (n_k + Vβ)       over the word's few topics
    α_k β / (n_k + Vβ)          over all topics, and seldom reached
"""

from typing import NamedTuple

import numpy as np

from topicscan_udfs.kernels.compiler import (
    add_atomically,
    inlined,
    prefetch,
    tight_kernel,
    unsigned,
)
from topicscan_udfs.kernels.lanes import LINE, add_product, load, spread, store, total, without
from topicscan_udfs.kernels.numba_internals import yield_core
from topicscan_udfs.kernels.randomness import sum_across, topic_at, uniform
from topicscan_udfs.lda.chain import (
    COUNT,
    TOPIC,
    Chain,
    Grid,
    Priors,
    TopicLists,
    Word,
    add_one,
    bounds,
    load_word,
    move_token,
    prefetch_list,
    remove_one,
    start_block,
    stay_mass,
    store_word,
)

_TAKEN, _ENDED = 0, 16  # the indices of a queue's counters, on separate cache lines
_DENSE_LOOK_AHEAD, _SPARSE_LOOK_AHEAD = 3, 4  # how many tokens early a document is prefetched
_ZERO = np.float32(0)


class BlockQueue(NamedTuple):
    """Hands a sweep's blocks to the threads. A block starts once the diagonal before it has ended.

    All blocks of a diagonal start from the same n_k, so it does not matter which thread took which.
    """

    groups: int
    counters: np.ndarray  # blocks _TAKEN and _ENDED
    totals: np.ndarray  # n_k before each diagonal, and after the last


def new_queue(groups: int, totals: np.ndarray) -> BlockQueue:
    by_diagonal = np.zeros((groups + 1, len(totals)), int)
    by_diagonal[0] = totals
    return BlockQueue(groups, np.zeros(_ENDED + 1, np.int64), by_diagonal)


@inlined
def _next_block(queue: BlockQueue) -> tuple[int, int]:
    """Wait for a block, and return it and its diagonal. That is past the last if none is left."""
    diagonal, row = divmod(add_atomically(queue.counters, _TAKEN, 1), queue.groups)
    while (
        diagonal < queue.groups
        and add_atomically(queue.counters, _ENDED, 0) < diagonal * queue.groups
    ):
        yield_core()  # To sleep, and be woken, would take longer than the wait itself.
    return row * queue.groups + (row + diagonal) % queue.groups, diagonal


@inlined
def _end_block(queue: BlockQueue, block: int, diagonal: int, totals: np.ndarray) -> None:
    """Pass on a block's n_k: the whole for a diagonal's first block, and the change for others."""
    for k in range(len(totals)):
        given = 0 if block < queue.groups else queue.totals[diagonal, k]
        add_atomically(queue.totals, (diagonal + 1) * len(totals) + k, totals[k] - given)
    add_atomically(queue.counters, _ENDED, 1)


@inlined
def _draw_dense(
    word: Word,
    priors: Priors,
    table: np.ndarray,
    document: np.uint64,
    old: np.uint64,
    draw: np.float32,
) -> np.uint64:
    """Return the token's new topic, with its own count left out of the topic that it has."""
    width, sums = unsigned(table.shape[1]), word.sums
    masses, k = spread(0), unsigned(0)
    while k < width:
        theta = load(table, document * width + k) + load(priors.alpha, k)
        masses = add_product(masses, theta, without(load(word.q, k), old - k))
        store(sums, k, masses)
        k += LINE
    staying = stay_mass(word, priors, old, table[document, old])
    left = draw * (staying + total(masses)) - staying
    if left < 0:
        return old
    new = topic_at(sums, sum_across(sums, masses), left)
    return new if new < unsigned(len(word.q)) else old


@inlined
def _sample_run(
    grid: Grid, run: int, chain: Chain, priors: Priors, word: Word, key: np.uint64
) -> None:
    table, last_token = chain.table, unsigned(len(chain.assignments) - 1)
    listed, _ = load_word(word, priors, chain.words, grid, run)
    for token in range(unsigned(grid.run_tokens[run]), unsigned(grid.run_tokens[run + 1])):
        ahead = np.int64(grid.token_documents[min(token + unsigned(_DENSE_LOOK_AHEAD), last_token)])
        for line in range(4):  # The processor goes on from there by itself.
            prefetch(table, ahead * table.shape[1] + 32 * line)
        document, old = unsigned(grid.token_documents[token]), unsigned(chain.assignments[token])
        new = _draw_dense(word, priors, table, document, old, uniform(key, token))
        if new != old:
            chain.assignments[token] = new
            table[document, old] -= 1
            table[document, new] += 1
            listed, _ = move_token(word, priors, listed, old, new)
    store_word(word, priors, listed, chain.words, grid.run_words[run])


@tight_kernel
def sweep_by_table(
    grid: Grid, queue: BlockQueue, chain: Chain, priors: Priors, word: Word, key: np.uint64
) -> None:
    """Do one thread's part of a sweep, by the dense table. The documents' lists go stale."""
    block, diagonal = _next_block(queue)
    while diagonal < grid.groups:
        start_block(word, priors, queue.totals[diagonal])
        for run in range(grid.block_runs[block], grid.block_runs[block + 1]):
            if not priors.is_pinned[grid.run_words[run]]:
                _sample_run(grid, run, chain, priors, word, key)
        _end_block(queue, block, diagonal, word.totals)
        block, diagonal = _next_block(queue)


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
def _draw_sparse(
    word: Word,
    priors: Priors,
    listed: np.uint64,
    prior_mass: float,
    documents: TopicLists,
    document: int,
    old: np.uint64,
    draw: np.float32,
) -> np.uint64:
    """Return the token's new topic, with its own count left out of the topic that it has."""
    entries, q = documents.entries, word.q
    start, end = bounds(documents, document)
    q_old, q[old] = q[old], _ZERO
    document_mass, own_count = _ZERO, np.int32(0)
    for position in range(start, end):
        k, count = unsigned(entries[position, TOPIC]), entries[position, COUNT]
        document_mass += np.float32(count) * q[k]
        own_count += count if k == old else np.int32(0)
    staying = stay_mass(word, priors, old, own_count)
    other_mass = max(np.float32(prior_mass - np.float64(priors.alpha[old]) * q_old), _ZERO)

    new = old
    left = draw * (staying + document_mass + other_mass) - staying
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


@inlined
def _sample_block(
    grid: Grid,
    block: int,
    chain: Chain,
    priors: Priors,
    word: Word,
    prior_mass: float,
    key: np.uint64,
) -> None:
    """Draw a topic for each token of the block. `prior_mass` is Σ α_k q_k."""
    last_token = unsigned(len(chain.assignments) - 1)

    for run in range(grid.block_runs[block], grid.block_runs[block + 1]):
        if priors.is_pinned[grid.run_words[run]]:
            continue
        listed, growth = load_word(word, priors, chain.words, grid, run)
        prior_mass += growth
        for token in range(unsigned(grid.run_tokens[run]), unsigned(grid.run_tokens[run + 1])):
            ahead = min(token + unsigned(_SPARSE_LOOK_AHEAD), last_token)
            prefetch_list(chain.documents, grid.token_documents[ahead])
            document, old = grid.token_documents[token], unsigned(chain.assignments[token])
            new = _draw_sparse(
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
                listed, growth = move_token(word, priors, listed, old, new)
                prior_mass += growth
        prior_mass += store_word(word, priors, listed, chain.words, grid.run_words[run])


@tight_kernel
def sweep_by_lists(
    grid: Grid, queue: BlockQueue, chain: Chain, priors: Priors, word: Word, key: np.uint64
) -> None:
    """Do one thread's part of a sweep, by the documents' topic lists."""
    block, diagonal = _next_block(queue)
    while diagonal < grid.groups:
        prior_mass = start_block(word, priors, queue.totals[diagonal])
        _sample_block(grid, block, chain, priors, word, prior_mass, key)
        _end_block(queue, block, diagonal, word.totals)
        block, diagonal = _next_block(queue)
