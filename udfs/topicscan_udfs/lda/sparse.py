"""Collapsed Gibbs sampling for documents that use few of the topics, from their topic lists.

As with the dense table, the token's own topic is tried first. The others' mass has three parts:

    n_dk q_k                    over the document's few topics; most moves end here
    α_k n_wk / (n_k + Vβ)       over the word's few topics
    α_k β / (n_k + Vβ)          over all topics, and seldom reached

So a token costs the length of its document's topic list, not K.
"""

import numpy as np

from topicscan_udfs.kernels.compiling import inlined, tight_kernel, unsigned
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
from topicscan_udfs.lda.grid import Grid
from topicscan_udfs.lda.topic_lists import (
    COUNT,
    TOPIC,
    TopicLists,
    add_one,
    bounds,
    prefetch_list,
    remove_one,
)

_LOOK_AHEAD = 4
_ZERO = np.float32(0)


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
    staying = stay_mass(word, priors, old, own_count)
    other_mass = max(np.float32(prior_mass - np.float64(priors.alpha[old]) * q_old), _ZERO)

    new = old
    left = chance * (staying + document_mass + other_mass) - staying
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
    """`prior_mass` is Σ α_k q_k."""
    last_token = unsigned(len(chain.assignments) - 1)

    for run in range(grid.block_runs[block], grid.block_runs[block + 1]):
        if priors.is_pinned[grid.run_words[run]]:
            continue
        listed, growth = load_word(word, priors, chain.words, grid, run)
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
                listed, growth = move_token(word, priors, listed, old, new)
                prior_mass += growth
        prior_mass += store_word(word, priors, listed, chain.words, grid.run_words[run])


@tight_kernel
def sweep_by_lists(
    grid: Grid, queue: BlockQueue, chain: Chain, priors: Priors, word: Word, key: np.uint64
) -> None:
    """One thread's part of a sweep."""
    block, diagonal = next_block(queue)
    while diagonal < grid.groups:
        prior_mass = start_block(word, priors, queue.totals[diagonal])
        _sample_block(grid, block, chain, priors, word, prior_mass, key)
        end_block(queue, block, diagonal, word.totals)
        block, diagonal = next_block(queue)
