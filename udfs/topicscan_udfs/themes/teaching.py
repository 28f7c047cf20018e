"""Fit the head's table to groups of documents: naive Bayes, on themes scaled to one size.

W_fk = log(1 + N_fk (T̄ / T_k) / β),    N_fk = Σ_{d in k} x_df,    T_k = Σ_f N_fk

Unscaled, a large theme would draw in every document with rare words. W is 0 wherever N is, so the
table is sparse, and a document can be taken out of it exactly.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from topicscan_udfs.kernels.compiling import kernel
from topicscan_udfs.kernels.products import members_of, parts_of, serial_blas
from topicscan_udfs.text.grouping import FREE, centres_of
from topicscan_udfs.text.neighbours import smooth
from topicscan_udfs.text.placing import Layout
from topicscan_udfs.themes.summing import laid_out, scores_of, to_probabilities

BETA = 0.05
_OWN_SHARE = 0.5
_EMBEDDING_WEIGHT = 0.5  # beside 1 for the wording, which says much of the same
# A group that a round would cut to less than this share of its first size keeps its members.
_LEAST_KEPT = 0.3
_CALIBRATING_ROWS, _CALIBRATING_CELLS = 4000, 200_000
_SCALES = (0.01, 100.0)


class Taught(NamedTuple):
    table: csr_array  # W
    biases: np.ndarray
    own_scores: np.ndarray  # each document's s_k for its group, had it been left out


@kernel
def _left_out_scores(
    rows: tuple[np.ndarray, ...], members: tuple[np.ndarray, ...], size: int, usual_total: float
) -> np.ndarray:
    (offsets, features, values), (starts, documents, _) = rows, members
    counts, scores = np.zeros(size), np.zeros(len(offsets) - 1, np.float32)
    for group in range(len(starts) - 1):
        own, total = documents[starts[group] : starts[group + 1]], 0.0
        for row in own:
            for entry in range(offsets[row], offsets[row + 1]):
                counts[features[entry]] += values[entry]
                total += values[entry]
        for row in own:
            rest = total
            for entry in range(offsets[row], offsets[row + 1]):
                rest -= values[entry]
            gain = usual_total / max(rest, 1e-3)
            for entry in range(offsets[row], offsets[row + 1]):
                others = max(counts[features[entry]] - values[entry], 0.0)
                scores[row] += values[entry] * np.log(1 + others * gain)
        counts[:] = 0
    return scores


def teach(rows: csr_array, groups: np.ndarray, count: int) -> Taught:
    members = members_of(groups, count)
    counts, sizes = members @ rows, np.diff(members.indptr)
    totals = counts.sum(axis=1, dtype=float)
    usual = float(totals.sum() / max(np.count_nonzero(sizes), 1) / BETA)
    gains = np.repeat(usual / np.maximum(totals, 1e-3), np.diff(counts.indptr))
    counts.data = np.log1p(counts.data * gains).astype(np.float32)
    own_scores = _left_out_scores(parts_of(rows), parts_of(members), rows.shape[1], usual)
    biases = np.log((sizes + 1e-6) / len(groups)).astype(np.float32)
    return Taught(csr_array(counts.T), biases, own_scores)


def left_out(taught: Taught, rows: csr_array, groups: np.ndarray) -> np.ndarray:
    """The scores of the first documents that taught, each by a table made without it."""
    scores, size = scores_of(rows, laid_out(taught.table)), rows.shape[0]
    scores[np.arange(size), groups[:size]] = taught.own_scores[:size]
    return scores


def fit_scale(scores: np.ndarray, biases: np.ndarray, groups: np.ndarray) -> float:
    """The scale under which the groups are likeliest, by bisection on the likelihood's slope.

    One document's worth of doubt keeps it finite where the groups are told apart without fault.
    """
    size = min(len(groups), _CALIBRATING_ROWS, max(_CALIBRATING_CELLS // len(biases), 500))
    scores, doubt = scores[:size], 1 / (size + 1)
    wanted = (1 - doubt) * scores[np.arange(size), groups[:size]] + doubt * scores.mean(axis=1)
    low, high = _SCALES
    for _ in range(10):
        scale = (low * high) ** 0.5
        expected = (to_probabilities(scores, scale, biases) * scores).sum(axis=1)
        low, high = (scale, high) if (wanted - expected).sum(dtype=float) > 0 else (low, scale)
    return scale


def relabel(
    rows: csr_array,
    layout: Layout,
    groups: np.ndarray,
    anchors: np.ndarray,
    threads: int,
    rounds: int,
) -> np.ndarray:
    """Move each document to the group that its own wording and its neighbours' point to.

    The table knows the whole of a group, so it often judges better than the grouping did. But where
    texts share few words, as across languages, it would undo good groups, so embeddings count too.
    """
    count, scale, cosine_scale = int(groups.max()) + 1, None, None
    least = _LEAST_KEPT * np.bincount(groups)
    for _ in range(rounds):
        taught = teach(rows, groups, count)
        scores = left_out(taught, rows, groups)
        scale = scale or fit_scale(scores, taught.biases, groups)
        if layout.embeddings is not None:
            with serial_blas():
                cosines = layout.embeddings @ centres_of(layout.embeddings, groups, count).T
            cosine_scale = cosine_scale or fit_scale(cosines, taught.biases, groups)
            scores += _EMBEDDING_WEIGHT * cosine_scale / scale * cosines
        chances = to_probabilities(scores, scale, taught.biases)
        moved = smooth(layout.graph, chances, 1, _OWN_SHARE, threads).argmax(axis=1)
        is_dwindling = np.bincount(moved, minlength=count) < least
        groups = np.where((anchors != FREE) | is_dwindling[groups], groups, moved)
    return groups
