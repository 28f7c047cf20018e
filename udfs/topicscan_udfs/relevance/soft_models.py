"""Two quick models that learn from rows' probabilities of each class, in place of labels."""

import numpy as np
from scipy.sparse import csr_array

from topicscan_udfs.kernels.compiling import kernel
from topicscan_udfs.kernels.products import parts_of, serial_blas, times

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
