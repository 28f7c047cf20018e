"""Topics as they are stored (sparse counts), and as the scan's kernels read them (a dense Φ)."""

from __future__ import annotations

from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from topicscan_udfs.kernels.lanes import aligned_zeros, padded

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class TopicCounts(NamedTuple):
    counts: csr_array  # n_wk, V x K; fractional, being averages or expectations
    alpha: np.ndarray
    beta: float


class Topics(NamedTuple):
    phi: np.ndarray  # V x padded K, so that one word's topics lie together
    alpha: np.ndarray  # K


def ranked_columns(counts: csr_array, most: int) -> list[np.ndarray]:
    """For each row, the columns of its highest counts, highest first."""
    return [
        counts.indices[start + np.argsort(-counts.data[start:end], kind="stable")[:most]]
        for start, end in pairwise(counts.indptr)
    ]


def from_counts(model: TopicCounts) -> Topics:
    """Φ_kw = (n_wk + β) / (n_k + Vβ)"""
    words, topics = model.counts.shape
    cells = model.counts.tocoo()
    sizes = np.bincount(cells.col, cells.data, topics) + words * model.beta
    phi = aligned_zeros(words, padded(topics))
    phi[:, :topics] = (model.beta / sizes).astype(np.float32)
    phi[cells.row, cells.col] = (cells.data + model.beta) / sizes[cells.col]
    return Topics(phi, model.alpha.astype(np.float32))
