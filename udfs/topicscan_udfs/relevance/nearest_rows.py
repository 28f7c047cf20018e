"""Find each class's documents from its description alone, by meaning and by words."""

import numpy as np
from scipy.sparse import csr_array

from topicscan_udfs.kernels.products import serial_blas, unit_rows
from topicscan_udfs.text.neighbours import centred

_WORDS_SHARE = 0.15


def nearness_to_classes(
    vectors: np.ndarray, class_vectors: np.ndarray, rows: csr_array, class_rows: csr_array
) -> np.ndarray:
    """Documents x classes. Words count too, since an encoder does not know a firm's own terms."""
    with serial_blas():
        meaning = centred(unit_rows(vectors)) @ centred(unit_rows(class_vectors)).T
    return (1 - _WORDS_SHARE) * meaning + _WORDS_SHARE * (rows @ class_rows.T).toarray()


def nearest_rows(nearness: np.ndarray, depth: int) -> dict[int, int]:
    """Row -> class, for up to `depth` of the rows that are nearer to a class than to any other.

    A class that is no row's nearest takes the row that it comes closest to winning.
    """
    best, leads = nearness.argmax(axis=1), nearness - nearness.max(axis=1, keepdims=True)
    found: dict[int, int] = {}
    for number in np.argsort(np.bincount(best, minlength=nearness.shape[1]), kind="stable"):
        own = np.flatnonzero(best == number)
        ranked = own[np.argsort(-nearness[own, number], kind="stable")]
        chosen = [row for row in ranked[: depth + len(found)].tolist() if row not in found][:depth]
        if not chosen:
            closest = np.argsort(-leads[:, number], kind="stable")[: len(found) + 1]
            chosen = [row for row in closest.tolist() if row not in found][:1]
        found |= dict.fromkeys(chosen, int(number))
    return found
