"""Newton's method for a document's γ under the global factor, and for α.

With t_i = α_i + Σ_n φ_ni, S = E[θᵀθ] and the Taylor weight c, the terms of L that hold γ are

    Σ_i (t_i − γ_i)(Ψ(γ_i) − Ψ(γ_0)) + Σ_i log Γ(γ_i) − log Γ(γ_0) − c S

L is not concave and plain steps reach γ ≤ 0, so steps are in log γ, and are halved until L rises.
"""

from math import lgamma

import numpy as np
import scipy  # It loads each subpackage on first use, which spares `topicscan.load` the wait.

from topicscan_udfs.gtrf.special import polygammas
from topicscan_udfs.kernels.compiling import kernel
from topicscan_udfs.lda.priors import LEAST_ALPHA, MOST_ALPHA

_MOST_STEPS = 20
_LARGEST_STEP, _LEAST_STEP = 2.0, 1e-3  # in log γ


@kernel
def expected_square(gamma: np.ndarray) -> float:
    """S = Σ_i γ_i (γ_i + 1) / (γ_0 (γ_0 + 1))"""
    total = gamma.sum()
    return (gamma * (gamma + 1)).sum() / (total * (total + 1))


@kernel
def objective(gamma: np.ndarray, target: np.ndarray, weight: float) -> float:
    total = gamma.sum()
    psi_total, value = polygammas(total)[0], -lgamma(total) - weight * expected_square(gamma)
    for i in range(len(gamma)):
        value += (target[i] - gamma[i]) * (polygammas(gamma[i])[0] - psi_total) + lgamma(gamma[i])
    return value


@kernel
def gradient_and_step(
    gamma: np.ndarray, target: np.ndarray, weight: float
) -> tuple[np.ndarray, np.ndarray]:
    """∂L/∂γ, and a step in log γ along which L rises.

    With g = ∂S/∂γ, the Hessian is diag(d) + a 11ᵀ + b (g1ᵀ + 1gᵀ), so a step costs O(K).
    """
    total, square, rest = gamma.sum(), expected_square(gamma), (target - gamma).sum()
    norm, (_, first_total, second_total) = total * (total + 1), polygammas(total)
    g = (2 * gamma + 1 - square * (2 * total + 1)) / norm
    gradient, d, cautious = np.empty_like(g), np.empty_like(g), np.empty_like(g)
    for i in range(len(gamma)):
        _, first, second = polygammas(gamma[i])
        gradient[i] = (target[i] - gamma[i]) * first - first_total * rest - weight * g[i]
        # The last term comes from working in log γ.
        d[i] = (target[i] - gamma[i]) * second - first - 2 * weight / norm + gradient[i] / gamma[i]
        cautious[i] = gradient[i] / (first * gamma[i])
    a = first_total - second_total * rest + 2 * weight * square / norm
    b = weight * (2 * total + 1) / norm

    # The step x = −(∂L/∂γ + u + v g) / d, where u = a Σx + b g·x and v = b Σx.
    s, sg, sgg = (1 / d).sum(), (g / d).sum(), (g * g / d).sum()
    p, pg = (gradient / d).sum(), (gradient * g / d).sum()
    uu, uv, vu, vv = 1 + a * s + b * sg, a * sg + b * sgg, b * s, 1 + b * sg
    for_u, for_v, determinant = -a * p - b * pg, -b * p, uu * vv - uv * vu
    u, v = (for_u * vv - uv * for_v) / determinant, (uu * for_v - vu * for_u) / determinant
    x = -(gradient + u + v * g) / d
    return gradient, x / gamma if 0 < (x * gradient).sum() < np.inf else cautious


@kernel
def best_gamma(start: np.ndarray, target: np.ndarray, weight: float) -> np.ndarray:
    if weight == 0:
        return target.copy()
    gamma, value = start.copy(), objective(start, target, weight)
    for _ in range(_MOST_STEPS):
        step = gradient_and_step(gamma, target, weight)[1]
        size = max(step.max(), -step.min())
        if size < _LEAST_STEP:
            return gamma * np.exp(step)
        share = min(1.0, _LARGEST_STEP / size)
        tried_value = objective(gamma * np.exp(share * step), target, weight)
        while not tried_value > value:
            share /= 2
            if share * size < _LEAST_STEP:
                return gamma
            tried_value = objective(gamma * np.exp(share * step), target, weight)
        gamma, value = gamma * np.exp(share * step), tried_value
    return gamma


def best_alpha(alpha: np.ndarray, mean_logs: np.ndarray) -> np.ndarray:
    """The Dirichlet under which E[log θ] is `mean_logs`. The Hessian is diagonal plus rank 1."""
    for _ in range(_MOST_STEPS if len(alpha) > 1 else 0):
        gradient = scipy.special.digamma(alpha.sum()) - scipy.special.digamma(alpha) + mean_logs
        d = -scipy.special.polygamma(1, alpha)
        shift = (gradient / d).sum() / (1 / scipy.special.polygamma(1, alpha.sum()) + (1 / d).sum())
        alpha = np.maximum(alpha - (gradient - shift) / d, alpha / 2).clip(LEAST_ALPHA, MOST_ALPHA)
    return alpha
