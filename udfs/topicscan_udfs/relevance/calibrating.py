"""Fit the map from margins to probabilities, on documents that the classifier has not seen."""

import numpy as np
import scipy  # It loads each subpackage on first use, which spares `topicscan.load` the wait.

from topicscan_udfs.relevance.scoring import Calibration

# A prior worth about one document, for when there are hardly any.
_USUAL_SCALE = 5.0
_MOST_CELLS = 1 << 21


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
