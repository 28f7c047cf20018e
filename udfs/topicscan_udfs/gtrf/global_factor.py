"""The paper's coupling: one factor for a document, which rewards edges whose ends share a topic.

    p(z | θ) = Π_n θ_zn (λ2 + (1 − λ2) |E_C| / (|E| θᵀθ))

Its variational E-step, with C = Σ_(n,m)∈E φ_n·φ_m and S = E[θᵀθ] from the iteration before:

    ζ1 = (1 − λ2) C + λ2 |E| S,    ζ2 = |E| S,    c = |E| (ζ1 − λ2 ζ2) / (ζ1 ζ2)
    φ_ni ∝ β_i,wn exp(Ψ(γ_i) + (1 − λ2) / ζ1 Σ_(m next to n) φ_mi)
"""

from math import lgamma

import numpy as np
import scipy

from topicscan_udfs.gtrf.forests import Findings, Forest, fixed_point, record_token
from topicscan_udfs.kernels.compiler import kernel, unsigned, vector_kernel
from topicscan_udfs.lda.sampler import LEAST_ALPHA, MOST_ALPHA
from topicscan_udfs.topics.inference import Scratch, Topics, iterate_expected

_SERIES_FROM = 10  # From here on, the asymptotic series of Ψ is accurate.
_MOST_STEPS = 20  # of Newton's method
_LARGEST_STEP, _LEAST_STEP = 2.0, 1e-3  # in log γ
_MOST_ITERATIONS = 30  # of a document's E-step
_SETTLED = 2e-3  # the share of γ that the last iteration may move
_LEAST_PULL = 1e-7  # Leaving out a smaller exponent changes φ by less than float32 can hold.
_LEAST_PRIOR = 1e-20  # exp Ψ(γ) underflows for a small γ.


@kernel
def polygammas(x: float) -> tuple[float, float, float]:
    """Return Ψ(x), Ψ'(x) and Ψ''(x)."""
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


@kernel
def _expected_square(gamma: np.ndarray) -> float:
    """Return S = E[θᵀθ] = Σ_i γ_i (γ_i + 1) / (γ_0 (γ_0 + 1))."""
    total = gamma.sum()
    return (gamma * (gamma + 1)).sum() / (total * (total + 1))


@kernel
def _objective(gamma: np.ndarray, target: np.ndarray, weight: float) -> float:
    """Return the terms of the bound L that hold γ, for target t_i = α_i + Σ_n φ_ni and weight c.

    Σ_i (t_i − γ_i)(Ψ(γ_i) − Ψ(γ_0)) + Σ_i log Γ(γ_i) − log Γ(γ_0) − c S
    """
    total = gamma.sum()
    psi_total, value = polygammas(total)[0], -lgamma(total) - weight * _expected_square(gamma)
    for i in range(len(gamma)):
        value += (target[i] - gamma[i]) * (polygammas(gamma[i])[0] - psi_total) + lgamma(gamma[i])
    return value


@kernel
def gradient_and_step(
    gamma: np.ndarray, target: np.ndarray, weight: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return ∂L/∂γ, and a step in log γ along which L rises.

    With g = ∂S/∂γ, the Hessian is diag(d) + a 11ᵀ + b (g1ᵀ + 1gᵀ), so a step costs O(K).
    """
    total, square, rest = gamma.sum(), _expected_square(gamma), (target - gamma).sum()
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
    """Maximise L over γ by Newton's method.

    L is not concave and plain steps reach γ ≤ 0, so steps are in log γ, and halved until L rises.
    """
    if weight == 0:
        return target.copy()
    gamma, value = start.copy(), _objective(start, target, weight)
    for _ in range(_MOST_STEPS):
        step = gradient_and_step(gamma, target, weight)[1]
        size = max(step.max(), -step.min())
        if size < _LEAST_STEP:
            return gamma * np.exp(step)
        share = min(1.0, _LARGEST_STEP / size)
        tried_value = _objective(gamma * np.exp(share * step), target, weight)
        while not tried_value > value:
            share /= 2
            if share * size < _LEAST_STEP:
                return gamma
            tried_value = _objective(gamma * np.exp(share * step), target, weight)
        gamma, value = gamma * np.exp(share * step), tried_value
    return gamma


def best_alpha(alpha: np.ndarray, mean_logs: np.ndarray) -> np.ndarray:
    """Return the α under which E[log θ] is `mean_logs`. The Hessian is diagonal plus rank 1."""
    for _ in range(_MOST_STEPS if len(alpha) > 1 else 0):
        gradient = scipy.special.digamma(alpha.sum()) - scipy.special.digamma(alpha) + mean_logs
        d = -scipy.special.polygamma(1, alpha)
        shift = (gradient / d).sum() / (1 / scipy.special.polygamma(1, alpha.sum()) + (1 / d).sum())
        alpha = np.maximum(alpha - (gradient - shift) / d, alpha / 2).clip(LEAST_ALPHA, MOST_ALPHA)
    return alpha


@kernel
def _neighbours(edges: np.ndarray, tokens: int) -> tuple[np.ndarray, np.ndarray]:
    """Return adjacency lists: token n is next to others[offsets[n] : offsets[n + 1]]."""
    offsets = np.zeros(tokens + 2, np.int64)
    for token in edges.ravel():
        offsets[token + 2] += 1
    offsets, others = offsets.cumsum(), np.empty(edges.size, np.int64)
    for edge in range(len(edges)):
        for side in range(2):
            others[offsets[edges[edge, side] + 1]] = edges[edge, 1 - side]
            offsets[edges[edge, side] + 1] += 1
    return offsets, others


@vector_kernel
def _agreement(phi: np.ndarray, edges: np.ndarray) -> float:
    """Return C, the expected number of edges whose ends share a topic."""
    total = 0.0
    for edge in range(len(edges)):
        n, m, dot = unsigned(edges[edge, 0]), unsigned(edges[edge, 1]), np.float32(0)
        for k in range(unsigned(phi.shape[1])):
            dot += phi[n, k] * phi[m, k]
        total += float(dot)
    return total


@vector_kernel
def _update_phi(
    words: np.ndarray,
    beta: np.ndarray,
    prior: np.ndarray,
    pull: float,
    neighbours: tuple[np.ndarray, np.ndarray],
    phi: np.ndarray,
) -> np.ndarray:
    """Update φ token by token, each from its neighbours' newest, and return Σ_n φ_n."""
    (offsets, others), topics = neighbours, unsigned(len(prior))
    sums, near = np.zeros(len(prior)), np.empty(len(prior), np.float32)
    for n in range(unsigned(len(words))):
        word = unsigned(words[n])
        for k in range(topics):
            phi[n, k], near[k] = beta[word, k] * prior[k], 0
        if pull and offsets[n] < offsets[n + 1]:
            for m in others[offsets[n] : offsets[n + 1]]:
                for k in range(topics):
                    near[k] += phi[unsigned(m), k]
            for k in range(topics):
                if pull * near[k] > _LEAST_PULL:
                    phi[n, k] *= np.exp(np.float32(min(pull * near[k], 50.0)))
        mass = np.float32(0)
        for k in range(topics):
            mass += phi[n, k]
        for k in range(topics):
            phi[n, k] /= mass
            sums[k] += phi[n, k]
    return sums


@kernel
def _expected_logs(gamma: np.ndarray) -> np.ndarray:
    return np.array([polygammas(value)[0] for value in gamma]) - polygammas(gamma.sum())[0]


@kernel
def _prior(gamma: np.ndarray) -> np.ndarray:
    return np.maximum(np.exp(_expected_logs(gamma)), _LEAST_PRIOR).astype(np.float32)


@kernel
def variational_posterior(
    words: np.ndarray, edges: np.ndarray, topics: Topics, lambda2: float, gamma: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return γ and φ of one document, starting from this γ."""
    neighbours, phi = _neighbours(edges, len(words)), np.empty((len(words), len(gamma)), np.float32)
    pull = 0.0
    for _ in range(_MOST_ITERATIONS):
        target = topics.alpha + _update_phi(words, topics.phi, _prior(gamma), pull, neighbours, phi)
        was_coupled, weight = pull > 0, 0.0
        if len(edges) and lambda2 < 1:
            zeta2 = len(edges) * _expected_square(gamma)
            zeta1 = (1 - lambda2) * _agreement(phi, edges) + lambda2 * zeta2
            pull, weight = (1 - lambda2) / zeta1, len(edges) * (1 / zeta2 - lambda2 / zeta1)
        before, gamma = gamma, best_gamma(target, target, weight)
        if np.abs(gamma - before).sum() < _SETTLED * gamma.sum() and was_coupled == (pull > 0):
            break
    return gamma, phi


@vector_kernel
def _lda_posterior(
    words: np.ndarray, beta: np.ndarray, theta: np.ndarray
) -> tuple[np.ndarray, float]:
    """Return q_n ∝ θ ⊙ β_wn, and log p_LDA(w | θ)."""
    q, log_likelihood = np.empty((len(words), len(theta)), np.float32), 0.0
    for n in range(len(words)):
        word, mass = unsigned(words[n]), 0.0
        for k in range(unsigned(len(theta))):
            mass += beta[word, k] * theta[k]
        for k in range(unsigned(len(theta))):
            q[n, k] = beta[word, k] * theta[k] / mass
        log_likelihood += np.log(mass)
    return q, log_likelihood


@kernel
def _factor(
    q: np.ndarray, edges: np.ndarray, lambda2: float, theta: np.ndarray
) -> tuple[float, float]:
    """Return F = p(w | θ) / p_LDA = λ2 + u Σ_E q_n·q_m, and u = (1 − λ2) / (|E| θᵀθ)."""
    if not len(edges):
        return 1.0, 0.0
    unit = (1 - lambda2) / (len(edges) * (theta * theta).sum())
    return lambda2 + unit * _agreement(q, edges), unit


@kernel
def _exact_posterior(
    words: np.ndarray, edges: np.ndarray, beta: np.ndarray, lambda2: float, theta: np.ndarray
) -> tuple[np.ndarray, float]:
    """Return the marginals and log p(w | θ). Fixing z_n changes only F's terms for n's edges."""
    q, log_likelihood = _lda_posterior(words, beta, theta)
    (factor, unit), marginals = _factor(q, edges, lambda2, theta), q.copy()
    for edge in range(len(edges)):
        n, m = edges[edge]
        dot = _agreement(q, edges[edge : edge + 1])
        for k in range(len(theta)):
            marginals[n, k] += q[n, k] * unit * (q[m, k] - dot) / factor
            marginals[m, k] += q[m, k] * unit * (q[n, k] - dot) / factor
    return marginals, log_likelihood + np.log(factor)


@kernel
def _document(forest: Forest, document: int) -> tuple[int, np.ndarray, np.ndarray]:
    first, last = forest.documents.offsets[document], forest.documents.offsets[document + 1]
    edges = forest.edges[forest.edge_offsets[document] : forest.edge_offsets[document + 1]]
    return first, forest.documents.words[first:last], edges - first


@kernel
def infer_global(
    forest: Forest,
    rows: tuple[int, int],
    topics: Topics,
    lambda2: float,
    passes: int,
    scratch: Scratch,
    found: Findings,
) -> None:
    """Infer θ as γ's mean, and the marginals as φ. `passes` of LDA choose the first γ."""
    for document in range(*rows):
        first, words, edges = _document(forest, document)
        if not len(words):
            continue
        iterate_expected(topics, words, passes, 0, scratch)
        start = (scratch.counts[: len(topics.alpha)] + topics.alpha).astype(np.float64)
        gamma, phi = variational_posterior(words, edges, topics, lambda2, start)
        for n in range(len(words)):
            record_token(forest, first + n, phi[n], found)
        for k, expected_log in enumerate(_expected_logs(gamma)):
            found.log_mixtures[k] += fixed_point(expected_log)
        theta = gamma / gamma.sum()
        found.mixtures[document] = theta
        q, log_likelihood = _lda_posterior(words, topics.phi, theta)
        found.log_likelihoods[document] = log_likelihood + np.log(
            _factor(q, edges, lambda2, theta)[0]
        )


@kernel
def score_global(forest: Forest, topics: Topics, lambda2: float, found: Findings) -> None:
    """Find the exact likelihood and marginals, with θ frozen at `found.mixtures`."""
    for document in range(len(found.mixtures)):
        first, words, edges = _document(forest, document)
        theta = found.mixtures[document].astype(np.float64)
        marginals, found.log_likelihoods[document] = _exact_posterior(
            words, edges, topics.phi, lambda2, theta
        )
        for n in range(len(words)):
            record_token(forest, first + n, marginals[n], found)
