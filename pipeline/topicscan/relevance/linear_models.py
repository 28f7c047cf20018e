"""The classifier's parts: linear SVMs, quick soft models, and the spreading of few labels."""

from typing import NamedTuple

import numpy as np
import scipy
from scipy.sparse import csr_array, hstack

from topicscan.text.embeddings import Layout, centred, smooth, unit_rows
from topicscan_udfs.kernels.compiler import in_threads, kernel, tight_kernel, unsigned
from topicscan_udfs.kernels.lanes import (
    LANES,
    aligned_zeros,
    csr_arrays,
    serial_blas,
    spaced_zeros,
    times,
)
from topicscan_udfs.relevance.classifier import FOLDS, calibrate, folds_of

_TOLERANCE = 0.05  # on the largest gradient
_MOST_EPOCHS = 40
_BETA = 0.05  # the smoothing of naive Bayes
_SHRINKAGE = 0.5  # of the discriminant's covariance, towards a sphere


class _Rows(NamedTuple):
    offsets: np.ndarray
    features: np.ndarray
    values: np.ndarray
    softness: np.ndarray  # 1 / 2C_i
    curvature: np.ndarray  # ‖x_i‖² + 1 / 2C_i


@tight_kernel
def _epoch(
    rows: _Rows,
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
    """Return rows x classes, true at each row's class number."""
    rows = len(numbers)
    return csr_array((np.ones(rows, bool), numbers, np.arange(rows + 1)), (rows, classes))


def fit_svms(
    features: csr_array, labels: csr_array, costs: np.ndarray, threads: int = 1
) -> np.ndarray:
    """Fit one-against-the-rest SVMs, and return the weights, features x classes.

    Each class minimises ½‖w‖² + Σ_i C_i max(0, 1 − y_i w·x_i)², by dual coordinate descent. A row
    of cost 0 is left out. LIBLINEAR solves the same, but class by class and with one generator for
    all threads. We need dozens of fits of up to 2,000 classes, so 16 go at once in vector lanes.
    """
    used, classes = np.flatnonzero(costs), labels.shape[1]
    softness = (0.5 / np.where(costs, costs, 1)).astype(np.float32)
    curvature = features.multiply(features).sum(axis=1).astype(np.float32) + softness
    rows = _Rows(features.indptr, features.indices, features.data, softness, curvature)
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


def _two_best(probabilities: np.ndarray) -> csr_array:
    """Keep each row's two largest. The rest would add up to a blur of every class in each one."""
    best = np.argpartition(probabilities, -2, axis=1)[:, -2:]
    values = np.take_along_axis(probabilities, best, axis=1).ravel()
    return csr_array((values, best.ravel(), 2 * np.arange(len(best) + 1)), probabilities.shape)


def _counts_and_gains(rows: csr_array, shares: csr_array) -> tuple[np.ndarray, np.ndarray]:
    counts = (rows.T @ shares).toarray(order="C")
    totals = counts.sum(axis=0, dtype=float)
    return counts, (totals.mean() / np.maximum(totals, 1e-3) / _BETA).astype(np.float32)


def bayes_weights(rows: csr_array, probabilities: np.ndarray) -> np.ndarray:
    """Fit naive Bayes to classes scaled to one size, or a large one would draw in all rare words.

    W_fk = log(1 + N_fk (T̄ / T_k) / β),    N_fk = Σ_d p_dk x_df,    T_k = Σ_f N_fk
    """
    counts, gains = _counts_and_gains(rows, _two_best(probabilities))
    return np.log1p(counts * gains, out=counts)


@kernel
def _leave_out(
    rows: tuple[np.ndarray, ...],
    shares: tuple[np.ndarray, ...],
    counts: np.ndarray,
    gains: np.ndarray,
    scores: np.ndarray,
) -> None:
    (offsets, features, values), (starts, classes, weights) = rows, shares
    for row in range(len(scores)):
        for cell in range(starts[row], starts[row + 1]):
            k, score = classes[cell], 0.0
            for entry in range(offsets[row], offsets[row + 1]):
                others = max(counts[features[entry], k] - weights[cell] * values[entry], 0.0)
                score += values[entry] * np.log(1 + others * gains[k])
            scores[row, k] = score


def bayes_left_out(rows: csr_array, probabilities: np.ndarray, threads: int = 1) -> np.ndarray:
    """Score each row by `bayes_weights`, with its own part taken out of N."""
    shares = _two_best(probabilities)
    counts, gains = _counts_and_gains(rows, shares)
    scores = np.ascontiguousarray(times(rows, np.log1p(counts * gains), threads))
    _leave_out(csr_arrays(rows), csr_arrays(shares), counts, gains, scores)
    return scores


def discriminant_scores(vectors: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Return log N(v; μ_k, Σ), less what is the same for every class."""
    sizes = probabilities.sum(axis=0) + np.float32(1e-6)
    with serial_blas():
        means = (vectors.T @ probabilities) / sizes
        within = (vectors.T @ vectors - (means * sizes) @ means.T).astype(float) / len(vectors)
        sphere = max(np.trace(within) / len(within), 1e-6) * np.eye(len(within))
        weights = np.linalg.solve(within + _SHRINKAGE * (sphere - within), means).astype(np.float32)
        return vectors @ weights - (means * weights).sum(axis=0) / 2


# Spread a few labels to the unlabelled rows, with more than a scan could afford to know.

UNKNOWN = -1  # the class of an unlabelled row
_ROUNDS = 4
# Of a round's logits. Without the first guess in them, classes would drift from their labels.
_FIRST_SHARE, _DISCRIMINANT_SHARE = 0.35, 0.4
_OWN_SHARE = 0.55  # of a row's guess, against its neighbours'
# The lengths of a row's parts in the first guess. An embedding's is 1.
_LAYOUT_LENGTH, _LENGTH_BESIDE_EMBEDDING = 0.55, 0.7
_BALANCING_POWER = 0.5  # Guesses go only part of the way to the labels' shares of the classes.
_CALIBRATING_ROWS, _CALIBRATING_CELLS = 300, 50_000


class Pool(NamedTuple):
    """The rows of the training sample that labels are spread over."""

    rows: np.ndarray  # ascending
    layout: Layout
    embeddings: np.ndarray | None


def _logits(scores: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Return the scores at the scale under which the known classes are likeliest."""
    classes = scores.shape[1]
    scores = scores - scores.mean(axis=1, keepdims=True)
    scores /= 5 * max(float(scores.std()), 1e-6)  # which suits the calibration's prior
    rows = np.flatnonzero(known != UNKNOWN)[: max(_CALIBRATING_ROWS, _CALIBRATING_CELLS // classes)]
    truth = one_label_each(known[rows], classes).toarray()
    return scores * calibrate(scores[rows], truth, False)[0].scale


def telling_shares(counts: np.ndarray) -> np.ndarray | None:
    """Return the classes' shares of the labels, if those say something of the corpus.

    Counts that are about equal may well be a quota, such as ten for each class.
    """
    is_even = counts.var() <= 2 * counts.mean()
    return None if is_even else ((counts + 1e-3) / counts.sum()).astype(np.float32)


class Teacher:
    """Guesses the classes of a pool's unlabelled rows.

    A first guess comes from SVMs that also see each row's position in the neighbour graph, and its
    embedding. Then, for a few rounds, all rows' guesses teach naive Bayes (and, on the embeddings,
    a linear discriminant), which guess again.
    """

    def __init__(
        self,
        pool: Pool,
        features: csr_array,  # of the pool's rows
        words: int,  # So many of the first features come from the text alone.
        known: np.ndarray,  # each row's class, or UNKNOWN; it only sets how sure a first guess is
        classes: int,
        cost: float,
        threads: int = 1,
    ) -> None:
        self._graph, self._text = pool.layout.graph, features[:, :words]
        self._classes, self._cost, self._threads = classes, cost, threads
        self._sparse, self._dense = features, _LAYOUT_LENGTH * pool.layout.vectors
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
        for fold in range(min(FOLDS, len(rows)) if len(rows) > 1 else 0):
            seen = known.copy()
            seen[rows[folds == fold]] = UNKNOWN
            margins[folds == fold] = self._first_margins(seen, rows[folds == fold])
        is_testable = np.bincount(known[rows])[known[rows]] > 1
        truth = one_label_each(known[rows][is_testable], self._classes).toarray()
        return calibrate(margins[is_testable], truth, False)[0].scale

    def guess(self, known: np.ndarray, shares: np.ndarray | None) -> np.ndarray:
        """Return the probabilities, rows x classes, balanced towards `shares` if there are any."""
        given = np.flatnonzero(known != UNKNOWN)
        truth = one_label_each(known[given], self._classes).toarray()

        def spread(logits: np.ndarray) -> np.ndarray:
            probabilities = scipy.special.softmax(logits, axis=1)
            probabilities[given] = truth
            probabilities = smooth(self._graph, probabilities, 1, _OWN_SHARE, self._threads)
            if shares is not None:
                probabilities *= (shares / (probabilities.mean(axis=0) + 1e-9)) ** _BALANCING_POWER
                probabilities /= probabilities.sum(axis=1, keepdims=True)
            probabilities[given] = truth
            return probabilities

        first = self._first_scale * self._first_margins(known, slice(None))
        probabilities = spread(first)
        for _ in range(_ROUNDS):
            logits = _logits(bayes_left_out(self._text, probabilities, self._threads), known)
            if self._embeddings is not None:
                embedded = _logits(discriminant_scores(self._embeddings, probabilities), known)
                logits += _DISCRIMINANT_SHARE * (embedded - logits)
            if shares is None:
                logits += np.log(probabilities.mean(axis=0) + 1e-6)
            probabilities = spread(_FIRST_SHARE * first + (1 - _FIRST_SHARE) * logits)
        return probabilities
