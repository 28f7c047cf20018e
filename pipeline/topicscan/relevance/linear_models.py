"""The classifier's parts: linear SVMs, quick soft models, and the spreading of few labels."""

from typing import NamedTuple

import numpy as np
import scipy
from scipy.sparse import csr_array, hstack

from topicscan.text.embeddings import Layout, centred, smooth
from topicscan_udfs.kernels.compiler import in_threads, kernel, tight_kernel, unsigned
from topicscan_udfs.kernels.lanes import (
    LANES,
    aligned_zeros,
    parts_of,
    serial_blas,
    spaced_zeros,
    times,
    unit_rows,
)
from topicscan_udfs.relevance.classifier import FOLDS, calibrate, folds_of

# One-against-the-rest linear SVMs, 16 classes at a time in vector lanes.
#
# Each class minimises ½‖w‖² + Σ_i C_i max(0, 1 − y_i w·x_i)², by dual coordinate descent. It is
# LIBLINEAR's default problem, which LIBLINEAR solves one class after another, and with one random
# generator for all threads. Choosing C and self-training take dozens of fits of up to 2,000
# classes.


_TOLERANCE = 0.05  # on the largest gradient
_MOST_EPOCHS = 40


class Rows(NamedTuple):
    offsets: np.ndarray
    features: np.ndarray
    values: np.ndarray
    softness: np.ndarray  # 1 / 2C_i
    curvature: np.ndarray  # ‖x_i‖² + 1 / 2C_i


@tight_kernel
def _epoch(
    rows: Rows,
    order: np.ndarray,
    signs: np.ndarray,
    duals: np.ndarray,
    weights: np.ndarray,
    lanes: np.ndarray,
) -> float:
    """Visit the rows once, and return the largest projected gradient."""
    width, largest = unsigned(len(lanes)), np.float32(0)
    for row in order:
        start, end = unsigned(rows.offsets[row]), unsigned(rows.offsets[row + 1])
        for lane in range(width):
            lanes[lane] = 0
        for entry in range(start, end):
            feature, value = unsigned(rows.features[entry]), rows.values[entry]
            for lane in range(width):
                lanes[lane] += value * weights[feature, lane]

        moved = np.float32(0)
        for lane in range(width):
            sign, dual = signs[row, lane], duals[row, lane]
            gradient = sign * lanes[lane] - np.float32(1) + rows.softness[row] * dual
            duals[row, lane] = max(dual - gradient / rows.curvature[row], np.float32(0))
            lanes[lane] = sign * (duals[row, lane] - dual)
            moved = max(moved, abs(lanes[lane]))
        if moved:
            largest = max(largest, moved * rows.curvature[row])
            for entry in range(start, end):
                feature, value = unsigned(rows.features[entry]), rows.values[entry]
                for lane in range(width):
                    weights[feature, lane] += value * lanes[lane]
    return float(largest)


def one_label_each(numbers: np.ndarray, classes: int) -> csr_array:
    """Rows x classes, true at each row's class number."""
    rows = len(numbers)
    return csr_array((np.ones(rows, bool), numbers, np.arange(rows + 1)), (rows, classes))


def fit_svms(
    features: csr_array, labels: csr_array, costs: np.ndarray, threads: int = 1
) -> np.ndarray:
    """The weights, features x classes. `labels` is rows x classes; a row of cost 0 is left out."""
    used, classes = np.flatnonzero(costs), labels.shape[1]
    softness = (0.5 / np.where(costs, costs, 1)).astype(np.float32)
    curvature = features.multiply(features).sum(axis=1).astype(np.float32) + softness
    rows = Rows(features.indptr, features.indices, features.data, softness, curvature)
    by_class, weights = labels.tocsc(), np.empty((features.shape[1], classes), np.float32)

    def work(thread: int) -> None:
        for first in range(thread * LANES, classes, threads * LANES):
            members = by_class[:, first : first + LANES].toarray()
            signs = np.zeros((len(costs), LANES), np.float32)  # A lane of zeros learns nothing.
            signs[:, : members.shape[1]] = np.where(members, 1, -1)
            duals, block = np.zeros_like(signs), aligned_zeros(len(weights), LANES)
            random, lanes = np.random.default_rng(0), spaced_zeros(LANES)
            for _ in range(_MOST_EPOCHS):
                if _epoch(rows, random.permutation(used), signs, duals, block, lanes) < _TOLERANCE:
                    break
            weights[:, first : first + LANES] = block[:, : members.shape[1]]

    in_threads(threads, work)
    return weights


# Two quick models that learn from rows' probabilities of each class, in place of labels.


_BETA = 0.05
_SHRINKAGE = 0.5  # of the covariance, towards a sphere


def _two_best(chances: np.ndarray) -> csr_array:
    """The small probabilities would add up to a blur of every class in each one."""
    best = np.argpartition(chances, -2, axis=1)[:, -2:]
    values = np.take_along_axis(chances, best, axis=1).ravel()
    return csr_array((values, best.ravel(), 2 * np.arange(len(best) + 1)), chances.shape)


def _counts(rows: csr_array, shares: csr_array) -> tuple[np.ndarray, np.ndarray]:
    counts = (rows.T @ shares).toarray(order="C")
    totals = counts.sum(axis=0, dtype=float)
    return counts, (totals.mean() / np.maximum(totals, 1e-3) / _BETA).astype(np.float32)


def bayes_weights(rows: csr_array, chances: np.ndarray) -> np.ndarray:
    """Naive Bayes on classes scaled to one size, or a large one would draw in all rare words.

    W_fk = log(1 + N_fk (T̄ / T_k) / β),    N_fk = Σ_d p_dk x_df,    T_k = Σ_f N_fk
    """
    counts, gains = _counts(rows, _two_best(chances))
    return np.log1p(counts * gains, out=counts)


@kernel
def _leave_out(
    rows: tuple[np.ndarray, ...],
    shares: tuple[np.ndarray, ...],
    counts: np.ndarray,
    gains: np.ndarray,
    scores: np.ndarray,
) -> None:
    (offsets, features, values), (starts, classes, chances) = rows, shares
    for row in range(len(scores)):
        for cell in range(starts[row], starts[row + 1]):
            k, score = classes[cell], 0.0
            for entry in range(offsets[row], offsets[row + 1]):
                others = max(counts[features[entry], k] - chances[cell] * values[entry], 0.0)
                score += values[entry] * np.log(1 + others * gains[k])
            scores[row, k] = score


def bayes_left_out(rows: csr_array, chances: np.ndarray, threads: int = 1) -> np.ndarray:
    """Each row's scores by `bayes_weights`, with its own part taken out of N."""
    shares = _two_best(chances)
    counts, gains = _counts(rows, shares)
    scores = np.ascontiguousarray(times(rows, np.log1p(counts * gains), threads))
    _leave_out(parts_of(rows), parts_of(shares), counts, gains, scores)
    return scores


def discriminant_scores(vectors: np.ndarray, chances: np.ndarray) -> np.ndarray:
    """log N(v; μ_k, Σ), less what is the same for every class."""
    sizes = chances.sum(axis=0) + np.float32(1e-6)
    with serial_blas():
        means = (vectors.T @ chances) / sizes
        within = (vectors.T @ vectors - (means * sizes) @ means.T).astype(float) / len(vectors)
        sphere = max(np.trace(within) / len(within), 1e-6) * np.eye(len(within))
        weights = np.linalg.solve(within + _SHRINKAGE * (sphere - within), means).astype(np.float32)
        return vectors @ weights - (means * weights).sum(axis=0) / 2


# Spread a few labels to the unlabelled rows, with more than a scan could afford to know.
#
# A first guess comes from SVMs that also see each row's place in the neighbour graph, and its
# embedding. Then, for a few rounds, all rows' guesses teach naive Bayes (and, on the embeddings,
# a linear discriminant), which guess again.


UNKNOWN = -1
_ROUNDS = 4
# Of a round's logits. Without the first guess in them, classes would drift from their labels.
_FIRST_SHARE, _DISCRIMINANT_SHARE = 0.35, 0.4
_OWN_SHARE = 0.55  # of a row's guess, against its neighbours'
# The lengths of a row's parts in the first guess. An embedding's is 1.
_PLACE_LENGTH, _LENGTH_BESIDE_EMBEDDING = 0.55, 0.7
_BALANCING_POWER = 0.5  # Guesses go only part of the way to the labels' shares of the classes.
_CALIBRATING_ROWS, _CALIBRATING_CELLS = 300, 50_000


class Pool(NamedTuple):
    """The rows of the training sample that labels are spread over."""

    rows: np.ndarray  # ascending
    layout: Layout
    embeddings: np.ndarray | None


def _logits(scores: np.ndarray, known: np.ndarray) -> np.ndarray:
    """The scores, at the scale under which the known classes are likeliest."""
    classes = scores.shape[1]
    scores = scores - scores.mean(axis=1, keepdims=True)
    scores /= 5 * max(float(scores.std()), 1e-6)  # which suits the calibration's prior
    rows = np.flatnonzero(known != UNKNOWN)[: max(_CALIBRATING_ROWS, _CALIBRATING_CELLS // classes)]
    truth = one_label_each(known[rows], classes).toarray()
    return scores * calibrate(scores[rows], truth, False)[0].scale


def telling_shares(counts: np.ndarray) -> np.ndarray | None:
    """The classes' shares of the labels, if those say something of the corpus.

    Counts that are about equal may well be a quota, such as ten for each class.
    """
    is_even = counts.var() <= 2 * counts.mean()
    return None if is_even else ((counts + 1e-3) / counts.sum()).astype(np.float32)


class Teacher:
    """`features` are the pool's, and their first `words` columns come from the text alone.

    `known` has each row's class, or UNKNOWN. Here it only sets how sure a first guess is.
    """

    def __init__(
        self,
        pool: Pool,
        features: csr_array,
        words: int,
        known: np.ndarray,
        classes: int,
        cost: float,
        threads: int = 1,
    ) -> None:
        self._graph, self._text = pool.layout.graph, features[:, :words]
        self._classes, self._cost, self._threads = classes, cost, threads
        self._sparse, self._dense = features, _PLACE_LENGTH * pool.layout.places
        self._embeddings = None
        if pool.embeddings is not None:
            self._embeddings = centred(unit_rows(pool.embeddings))
            self._sparse = features * np.float32(_LENGTH_BESIDE_EMBEDDING)
            self._dense = np.hstack([self._dense, self._embeddings])
        self._first_scale = self._held_out_scale(known)

    def _first_margins(self, known: np.ndarray, rows: np.ndarray | slice) -> np.ndarray:
        used, width = np.flatnonzero(known != UNKNOWN), self._sparse.shape[1]
        seen = csr_array(hstack([self._sparse[used], csr_array(self._dense[used])], "csr"))
        labels = one_label_each(known[used], self._classes)
        weights = fit_svms(seen, labels, np.full(len(used), self._cost), self._threads)
        with serial_blas():
            dense = self._dense[rows] @ weights[width:]
        return times(self._sparse[rows], weights[:width], self._threads) + dense

    def _held_out_scale(self, known: np.ndarray) -> float:
        rows = np.flatnonzero(known != UNKNOWN)
        folds, margins = folds_of(known[rows]), np.zeros((len(rows), self._classes), np.float32)
        for fold in range(min(FOLDS, len(rows)) * (len(rows) > 1)):
            seen = known.copy()
            seen[rows[folds == fold]] = UNKNOWN
            margins[folds == fold] = self._first_margins(seen, rows[folds == fold])
        has_fellows = np.bincount(known[rows])[known[rows]] > 1
        truth = one_label_each(known[rows][has_fellows], self._classes).toarray()
        return calibrate(margins[has_fellows], truth, False)[0].scale

    def guess(self, known: np.ndarray, shares: np.ndarray | None) -> np.ndarray:
        """Each row's probability of each class. Without `shares`, the guesses give their own."""
        given = np.flatnonzero(known != UNKNOWN)
        truth = one_label_each(known[given], self._classes).toarray()

        def spread(logits: np.ndarray) -> np.ndarray:
            chances = scipy.special.softmax(logits, axis=1)
            chances[given] = truth
            chances = smooth(self._graph, chances, 1, _OWN_SHARE, self._threads)
            if shares is not None:
                chances *= (shares / (chances.mean(axis=0) + 1e-9)) ** _BALANCING_POWER
                chances /= chances.sum(axis=1, keepdims=True)
            chances[given] = truth
            return chances

        first = self._first_scale * self._first_margins(known, slice(None))
        chances = spread(first)
        for _ in range(_ROUNDS):
            logits = _logits(bayes_left_out(self._text, chances, self._threads), known)
            if self._embeddings is not None:
                embedded = _logits(discriminant_scores(self._embeddings, chances), known)
                logits += _DISCRIMINANT_SHARE * (embedded - logits)
            if shares is None:
                logits += np.log(chances.mean(axis=0) + 1e-6)
            chances = spread(_FIRST_SHARE * first + (1 - _FIRST_SHARE) * logits)
        return chances
