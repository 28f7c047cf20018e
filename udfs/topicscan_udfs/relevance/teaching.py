"""Spread a few labels to the unlabelled rows, with more than a scan could afford to know.

A first guess comes from SVMs that also see each row's place in the neighbour graph, and its
embedding. Then, for a few rounds, all rows' guesses teach naive Bayes (and, on the embeddings,
a linear discriminant), which guess again.
"""

from typing import NamedTuple

import numpy as np
import scipy  # It loads each subpackage on first use, which spares `topicscan.load` the wait.
from scipy.sparse import csr_array, hstack

from topicscan_udfs.kernels.products import serial_blas, times, unit_rows
from topicscan_udfs.relevance.calibrating import FOLDS, calibrate, folds_of
from topicscan_udfs.relevance.soft_models import bayes_left_out, discriminant_scores
from topicscan_udfs.relevance.svm import fit_svms, one_label_each
from topicscan_udfs.text.neighbours import centred, smooth
from topicscan_udfs.text.placing import Layout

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
