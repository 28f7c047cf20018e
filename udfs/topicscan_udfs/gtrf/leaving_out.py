"""While learning, a document is judged by topics from which its own counts have been taken.

Otherwise EM fits each rare word to the few documents that hold it, and held-out perplexity rises
after a few rounds. No state is kept between rounds: the counts that a document gave are taken to be
those of its own last passes.

    Φ'_kw = (max(n_wk − own_wk, 0) + β) / (n_k + Vβ)
"""

from typing import NamedTuple

import numpy as np

from topicscan_udfs.kernels.compiling import inlined, unsigned
from topicscan_udfs.kernels.lanes import aligned_zeros, padded, spaced_zeros
from topicscan_udfs.lda.topics import TopicCounts

# Without a limit, a text that repeats a word thousands of times would change topic every round.
_MOST_TAKEN = np.float32(30)


class LeftOut(NamedTuple):
    """Scratch with a row for each of a document's distinct words. With no rows, it is not used."""

    phi: np.ndarray  # Φ'
    own: np.ndarray
    units: np.ndarray  # 1 / (n_k + Vβ)
    beta: np.float32


def left_out(topics: TopicCounts | None, longest: int) -> LeftOut:
    if topics is None:
        return LeftOut(aligned_zeros(0, 0), aligned_zeros(0, 0), spaced_zeros(0), np.float32(0))
    (words, count), beta = topics.counts.shape, topics.beta
    units = spaced_zeros(count)
    units[:] = 1 / (topics.counts.sum(axis=0) + words * beta)
    shape = min(words, longest), padded(count)
    return LeftOut(aligned_zeros(*shape), aligned_zeros(*shape), units, np.float32(beta))


@inlined
def take_out_own(phi: np.ndarray, words: np.ndarray, out: LeftOut, after_first: bool) -> None:
    """Set Φ'. Each pass adds half its counts to half of `own`, which keeps that from swinging."""
    scale = np.float32(2 if after_first else 1)
    for row in range(unsigned(len(words))):
        word = unsigned(words[row])
        for k in range(unsigned(len(out.units))):
            own, unit = scale * out.own[row, k], out.units[k]
            out.phi[row, k] = max(phi[word, k] - min(own, _MOST_TAKEN) * unit, out.beta * unit)
            out.own[row, k] = own / np.float32(2)
