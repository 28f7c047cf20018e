"""Lay a sample out for the collapsed sampler.

Documents and words are each cut into P groups, which makes P x P blocks of tokens. Blocks on one
diagonal share no document and no word, so threads can sample them at once. P depends on the sample
alone, so the number of threads changes no result.
"""

from typing import NamedTuple

import numpy as np

from topicscan_udfs.kernels.compiling import kernel
from topicscan_udfs.kernels.documents import Documents, offsets_of
from topicscan_udfs.kernels.threads import even_cuts

_MOST_GROUPS = 32
# Smaller blocks spend their time on loading words and waiting for other threads.
_LEAST_BLOCK_TOKENS = 16_000


class Grid(NamedTuple):
    """Tokens in block order, and by word within a block. A run is one word in one block."""

    groups: int  # P; the block of document group i and word group j is number i * P + j
    block_runs: np.ndarray  # block b is runs block_runs[b] to block_runs[b + 1]
    run_words: np.ndarray
    run_tokens: np.ndarray  # run r is tokens run_tokens[r] to run_tokens[r + 1]
    token_documents: np.ndarray

    def token_words(self) -> np.ndarray:
        return np.repeat(self.run_words, np.diff(self.run_tokens))


def group_count(tokens: int) -> int:
    groups = 1
    while groups < _MOST_GROUPS and (2 * groups) ** 2 * _LEAST_BLOCK_TOKENS <= tokens:
        groups *= 2
    return groups


@kernel
def _deal_words(frequencies: np.ndarray, commonest_first: np.ndarray, groups: int) -> np.ndarray:
    """Give each word to the group with the fewest tokens so far."""
    group_of_word = np.empty(len(frequencies), np.int64)
    loads = np.zeros(groups, np.int64)
    for word in commonest_first:
        group_of_word[word] = np.argmin(loads)
        loads[group_of_word[word]] += frequencies[word]
    return group_of_word


def lay_out(documents: Documents, vocabulary_size: int, groups: int) -> Grid:
    frequencies = np.bincount(documents.words, minlength=vocabulary_size)
    group_of_word = _deal_words(frequencies, np.argsort(-frequencies, kind="stable"), groups)
    token_cuts = documents.offsets[even_cuts(documents.offsets, groups)]

    # One integer per token, (block, word, document), so that a plain sort gives the order.
    keys = np.repeat(np.arange(groups) * groups, np.diff(token_cuts))
    keys += group_of_word[documents.words]
    keys *= vocabulary_size
    keys += documents.words
    keys *= documents.size
    keys += np.repeat(np.arange(documents.size, dtype=np.int32), documents.lengths)
    keys.sort()

    token_documents = (keys % documents.size).astype(np.uint32)
    keys //= documents.size
    run_starts = np.concatenate([[0], np.flatnonzero(keys[1:] != keys[:-1]) + 1])
    run_blocks, run_words = np.divmod(keys[run_starts], vocabulary_size)
    return Grid(
        groups,
        offsets_of(np.bincount(run_blocks, minlength=groups * groups)),
        run_words.astype(np.uint32),
        np.append(run_starts, len(keys)),
        token_documents,
    )
