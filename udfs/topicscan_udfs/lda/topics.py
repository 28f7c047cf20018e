"""Topics as they are stored (sparse counts), and as the scan's kernels read them (a dense Φ)."""

from __future__ import annotations

from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from topicscan_udfs.compiling import kernel

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# Rows of Φ are padded to whole cache lines, which are also whole vectors.
LINE = 16
_GAP = 256


class TopicCounts(NamedTuple):
    counts: csr_array  # n_wk, V x K; fractional, being averages or expectations
    alpha: np.ndarray
    beta: float


class Topics(NamedTuple):
    phi: np.ndarray  # V x padded K, so that one word's topics lie together
    alpha: np.ndarray  # K
    prior_sums: np.ndarray  # [w, j] is Σ Φ_kw α_k over the first j + 1 lines of w's row


def ranked_columns(counts: csr_array, most: int) -> list[np.ndarray]:
    """For each row, the columns of its highest counts, highest first."""
    return [
        counts.indices[start + np.argsort(-counts.data[start:end], kind="stable")[:most]]
        for start, end in pairwise(counts.indptr)
    ]


def padded(topics: int) -> int:
    return -(-topics // LINE) * LINE


def spaced_zeros(size: int, kind: type = np.float32) -> np.ndarray:
    """An array with no other close behind it.

    Between arrays that lie close, compiled loops take a scalar path that may round differently.
    """
    return np.zeros(size + _GAP, kind)[:size]


def aligned_zeros(rows: int, columns: int) -> np.ndarray:
    flat = np.zeros(rows * columns + LINE + _GAP, np.float32)
    start = -(flat.ctypes.data // flat.itemsize) % LINE
    return flat[start : start + rows * columns].reshape(rows, columns)


@kernel
def _prior_sums(phi: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    sums = np.empty((len(phi), phi.shape[1] // LINE), np.float32)
    for word in range(len(phi)):
        total = np.float32(0)
        for topic in range(len(alpha)):
            total += phi[word, topic] * alpha[topic]
            sums[word, topic // LINE] = total
    return sums


def _with_priors(phi: np.ndarray, alpha: np.ndarray) -> Topics:
    alpha = alpha.astype(np.float32)
    return Topics(phi, alpha, _prior_sums(phi, alpha))


def from_counts(model: TopicCounts) -> Topics:
    """Φ_kw = (n_wk + β) / (n_k + Vβ)"""
    words, topics = model.counts.shape
    cells = model.counts.tocoo()
    sizes = np.bincount(cells.col, cells.data, topics) + words * model.beta
    phi = aligned_zeros(words, padded(topics))
    phi[:, :topics] = (model.beta / sizes).astype(np.float32)
    phi[cells.row, cells.col] = (cells.data + model.beta) / sizes[cells.col]
    return _with_priors(phi, model.alpha)


def from_probabilities(topic_word: np.ndarray, alpha: np.ndarray) -> Topics:
    """From a K x V array whose rows sum to 1."""
    phi = aligned_zeros(topic_word.shape[1], padded(len(alpha)))
    phi[:, : len(alpha)] = topic_word.T
    return _with_priors(phi, alpha)
