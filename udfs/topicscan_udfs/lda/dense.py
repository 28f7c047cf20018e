"""Collapsed Gibbs sampling for documents that use many of the topics, from a dense table of n_dk.

About half of all tokens keep their topic, so that is tried first, and changes no count.
"""

import numpy as np

from topicscan_udfs.kernels.compiling import inlined, prefetch, tight_kernel, unsigned
from topicscan_udfs.kernels.lanes import LINE, add_product, load, spread, store, total, without
from topicscan_udfs.kernels.randomness import uniform
from topicscan_udfs.lda.block_queue import BlockQueue, end_block, next_block
from topicscan_udfs.lda.chain import (
    Chain,
    Priors,
    Word,
    load_word,
    move_token,
    start_block,
    stay_mass,
    store_word,
)
from topicscan_udfs.lda.drawing import sum_across, topic_at
from topicscan_udfs.lda.grid import Grid

_LOOK_AHEAD = 3


@inlined
def _draw(
    word: Word,
    priors: Priors,
    table: np.ndarray,
    document: np.uint64,
    old: np.uint64,
    chance: np.float32,
) -> np.uint64:
    """The token's new topic, with its own count left out of the topic it has."""
    width, sums = unsigned(table.shape[1]), word.sums
    masses, k = spread(0), unsigned(0)
    while k < width:
        theta = load(table, document * width + k) + load(priors.alpha, k)
        masses = add_product(masses, theta, without(load(word.q, k), old - k))
        store(sums, k, masses)
        k += LINE
    staying = stay_mass(word, priors, old, table[document, old])
    left = chance * (staying + total(masses)) - staying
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
        ahead = np.int64(grid.token_documents[min(token + unsigned(_LOOK_AHEAD), last_token)])
        for line in range(4):  # The processor goes on from there by itself.
            prefetch(table, ahead * table.shape[1] + 32 * line)
        document, old = unsigned(grid.token_documents[token]), unsigned(chain.assignments[token])
        new = _draw(word, priors, table, document, old, uniform(key, token))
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
    """One thread's part of a sweep. The documents' lists go stale."""
    block, diagonal = next_block(queue)
    while diagonal < grid.groups:
        start_block(word, priors, queue.totals[diagonal])
        for run in range(grid.block_runs[block], grid.block_runs[block + 1]):
            if not priors.is_pinned[grid.run_words[run]]:
                _sample_run(grid, run, chain, priors, word, key)
        end_block(queue, block, diagonal, word.totals)
        block, diagonal = next_block(queue)
