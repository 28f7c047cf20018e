"""How sure it is that a text belongs to one of the themes at all.

Probabilities share 1 out among the themes, even for a text that is about none of them.

fit = (max_k s_k − mean_k s_k) × √(weight per word) × √(share of words known)
confidence = fit³ / (fit³ + (0.4 × the sample's median fit)³)
"""

import numpy as np

# A text has a confidence of 0.5 at this share of the usual fit.
_HALFWAY = 0.4


def fits(
    scores: np.ndarray, lengths: np.ndarray, known: np.ndarray, unknown: np.ndarray
) -> np.ndarray:
    """`lengths` are the rows' before scaling, which would hide that all their words are vague."""
    leads = scores.max(axis=1) - (scores.mean(axis=1) if scores.shape[1] > 1 else 0)
    words = known + unknown
    return np.maximum(leads, 0) * np.sqrt(lengths / (words + 1) * (known + 0.5) / (words + 0.5))


def confidence_of(fit: np.ndarray, usual_fit: float) -> np.ndarray:
    ratios = fit / (_HALFWAY * usual_fit)
    cubes = ratios * ratios * ratios
    return cubes / (1 + cubes)
