"""How sure it is that a text belongs to one of the themes at all.

Probabilities share 1 out among the themes, even for a text that is about none of them.

fit = (max_k s_k − mean_k s_k) × √(weight per word) × √(share of words known)
confidence = fit³ / (fit³ + (0.4 × the sample's median fit)³)
"""

import numpy as np

from topicscan_udfs.kernels.compiling import vector_kernel
from topicscan_udfs.themes.summing import row_maximum, row_sum

# A text has a confidence of 0.5 at this share of the usual fit.
_HALFWAY = 0.4


@vector_kernel
def _leads(scores: np.ndarray) -> np.ndarray:
    leads, bits, topics = np.empty(len(scores), np.float32), scores.view(np.int32), scores.shape[1]
    for row in range(len(scores)):
        mean = row_sum(scores, row) / topics if topics > 1 else 0
        leads[row] = max(row_maximum(bits, row) - mean, 0)
    return leads


def fits(
    scores: np.ndarray, lengths: np.ndarray, known: np.ndarray, unknown: np.ndarray
) -> np.ndarray:
    """`lengths` are the rows' before scaling, which would hide that all their words are vague."""
    words = known + unknown
    return _leads(scores) * np.sqrt(lengths / (words + 1) * (known + 0.5) / (words + 0.5))


def confidence_of(fit: np.ndarray, usual_fit: float) -> np.ndarray:
    ratios = fit / (_HALFWAY * usual_fit)
    cubes = ratios * ratios * ratios
    return cubes / (1 + cubes)
