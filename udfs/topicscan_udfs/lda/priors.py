"""Learn α and β by Minka's fixed point, from histograms of the chain's counts."""

import numpy as np
from scipy.special import digamma

from topicscan_udfs.lda.topic_lists import COUNT, TopicLists, all_entries

SMALL_SAMPLE_TOKENS = 2_000

_STEPS = 20
# A topic that loses every token keeps a little prior, so that it can still come back.
LEAST_ALPHA, MOST_ALPHA = 1e-4, 50.0
_LEAST_BETA, _MOST_BETA = 1e-4, 1.0


def _rise(values: np.ndarray, times: np.ndarray, prior: np.ndarray | float) -> np.ndarray:
    return times * (digamma(values + prior) - digamma(prior))


def fit_alpha(alpha: np.ndarray, documents: TopicLists, lengths: np.ndarray) -> np.ndarray:
    """α_k ← α_k Σ_d [Ψ(n_dk + α_k) − Ψ(α_k)] / Σ_d [Ψ(N_d + Σα) − Ψ(Σα)]"""
    topics, counts = all_entries(documents)
    cells, times = np.unique(counts.astype(np.int64) * len(alpha) + topics, return_counts=True)
    counts, topics = np.divmod(cells, len(alpha))
    distinct_lengths, length_times = np.unique(lengths, return_counts=True)
    for _ in range(_STEPS):
        rises = times * (digamma(counts + alpha[topics]) - digamma(alpha)[topics])
        gain = np.bincount(topics, rises, len(alpha))
        alpha = alpha * gain / _rise(distinct_lengths, length_times, alpha.sum()).sum()
        alpha = alpha.clip(LEAST_ALPHA, MOST_ALPHA)
    return alpha


def fit_beta(beta: float, words: TopicLists, totals: np.ndarray) -> float:
    """β ← β Σ_wk [Ψ(n_wk + β) − Ψ(β)] / (V Σ_k [Ψ(n_k + Vβ) − Ψ(Vβ)])"""
    counts, times = np.unique(all_entries(words)[COUNT], return_counts=True)
    vocabulary_size = len(words.spans)
    for _ in range(_STEPS):
        spread = _rise(totals, np.ones(1), vocabulary_size * beta).sum()
        beta *= _rise(counts, times, beta).sum() / (vocabulary_size * spread)
        beta = min(max(beta, _LEAST_BETA), _MOST_BETA)
    return float(beta)


def prior_limits(lengths: np.ndarray) -> tuple[float, float]:
    """The most that Σα and β may be, for a sample of documents of these lengths.

    In a small sample, priors that are fitted to a chain's random start keep it random, and so grow
    without end. The limits rise with the tokens, and do not bind in a sample of ordinary size.
    """
    room = 1 + lengths.sum() / SMALL_SAMPLE_TOKENS
    return float(room * lengths[lengths > 0].mean() / 5), float(room * 0.05)
