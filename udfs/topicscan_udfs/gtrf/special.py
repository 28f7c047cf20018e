"""Ψ and its derivatives, for kernels: recurrence up to x ≥ 10, then the asymptotic series."""

import numpy as np

from topicscan_udfs.kernels.compiling import kernel

_SERIES_FROM = 10


@kernel
def polygammas(x: float) -> tuple[float, float, float]:
    """Ψ(x), Ψ'(x) and Ψ''(x)."""
    psi = first = second = 0.0
    while x < _SERIES_FROM:
        r = 1 / x
        psi, first, second, x = psi - r, first + r * r, second - 2 * r * r * r, x + 1
    r = 1 / x
    s = r * r
    psi += np.log(x) - r / 2 - s * (1 / 12 - s * (1 / 120 - s * (1 / 252 - s / 240)))
    first += r + s / 2 + r * s * (1 / 6 - s * (1 / 30 - s * (1 / 42 - s / 30)))
    second -= s + r * s + s * s * (1 / 2 - s * (1 / 6 - s * (1 / 6 - s * 3 / 10)))
    return psi, first, second
