"""Fit the map from margins to probabilities, on documents that the classifier has not seen."""

import numpy as np
import scipy  # It loads each subpackage on first use, which spares `topicscan.load` the wait.

from topicscan_udfs.relevance.scoring import Calibration

# A prior worth about one document, for when there are hardly any.
_USUAL_SCALE = 5.0
_MOST_CELLS = 1 << 21
FOLDS = 4
# A label is never doubted unless another is this many times as probable.
LEAST_DOUBTING_ODDS = 5.0
# About 2% of labels are taken to be wrong at least, or a lone blunder would never be doubted.
_WRONG_LOG_ODDS = (-4, 3)


def folds_of(numbers: np.ndarray) -> np.ndarray:
    """Rows are dealt out class by class, so that each fold has its share of a small one."""
    return np.argsort(np.argsort(numbers, kind="stable")) % FOLDS


def calibrate(
    margins: np.ndarray, labels: np.ndarray, is_multi_label: bool
) -> tuple[Calibration, float]:
    """The calibration, and the log loss that it leaves. `labels` is true where a label applies."""
    step = margins.size // _MOST_CELLS + 1
    margins, labels = margins[::step].astype(float), labels[::step]

    def loss(point: np.ndarray) -> float:
        logits = _USUAL_SCALE * np.exp(point[0]) * margins + point[1]
        if is_multi_label:
            likelihood = scipy.special.log_expit(np.where(labels, logits, -logits)).sum()
        else:
            likelihood = scipy.special.log_softmax(logits, axis=1)[labels].sum()
        return (np.square(point).sum() / 2 - likelihood) / (len(margins) + 1)

    best = scipy.optimize.minimize(
        loss, np.zeros(2), method="L-BFGS-B", bounds=[(-5, 5), (-20, 20)], tol=1e-6
    )
    scale, offsets = float(_USUAL_SCALE * np.exp(best.x[0])), np.full(margins.shape[1], best.x[1])
    return Calibration(scale, offsets, is_multi_label), float(best.fun)


def doubting_odds(margins: np.ndarray, labels: np.ndarray, calibration: Calibration) -> float:
    """The odds against a label from which the label is likelier to be wrong than the classifier.

    Fit p(label) = (1 − ε) softmax(scale × margins) + ε / C, where a share ε of the labels are
    random. A weak classifier's mistakes are near misses, which the first term explains.
    """
    if calibration.is_multi_label or not len(margins):
        return LEAST_DOUBTING_ODDS
    step, classes = margins.size // _MOST_CELLS + 1, margins.shape[1]
    logits, labels = calibration.scale * margins[::step].astype(float), labels[::step]

    def loss(point: np.ndarray) -> float:
        right, wrong = scipy.special.log_expit([-point[1], point[1]])
        told = scipy.special.log_softmax(np.exp(point[0]) * logits, axis=1)[labels]
        likelihood = np.logaddexp(right + told, wrong - np.log(classes)).sum()
        return (point[0] ** 2 / 2 - right - wrong / 2 - likelihood) / (len(logits) + 1)

    sharper, log_odds = scipy.optimize.minimize(
        loss, [0.3, -2.0], method="L-BFGS-B", bounds=[(0, 3), _WRONG_LOG_ODDS], tol=1e-6
    ).x
    return max(LEAST_DOUBTING_ODDS, float(np.exp((np.log(classes) - log_odds) / np.exp(sharper))))
