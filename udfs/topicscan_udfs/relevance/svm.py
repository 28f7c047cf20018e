"""One-against-the-rest linear SVMs, 16 classes at a time in vector lanes.

Each class minimises ½‖w‖² + Σ_i C_i max(0, 1 − y_i w·x_i)², by dual coordinate descent. It is
LIBLINEAR's default problem, which LIBLINEAR solves one class after another, and with one random
generator for all threads. Choosing C and self-training take dozens of fits of up to 2,000 classes.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from topicscan_udfs.kernels.compiling import tight_kernel, unsigned
from topicscan_udfs.kernels.lanes import LANES, aligned_zeros, spaced_zeros
from topicscan_udfs.kernels.threads import in_threads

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
