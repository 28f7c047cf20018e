"""How well a model fits new text, and what to expect of text like its sample.

The expectation comes from the sample's own documents, each under topics from which its counts have
been taken. A document sways the topics of a rare word in other documents too, which makes that
figure too low. So the fit is of common words alone.
"""

import numpy as np

from topicscan_udfs.kernels.documents import Documents, keep_tokens, places_in, take
from topicscan_udfs.lda.completion import halves, log_likelihoods
from topicscan_udfs.lda.inference import expected
from topicscan_udfs.lda.topics import TopicCounts, Topics

COMMON_DOCUMENTS = 30  # A word in so many of the sample's documents is common.

_PASSES = 5
_DOCUMENT_TOKENS = 300  # so that one huge text does not speak for all
_BASELINE_DOCUMENTS, _BASELINE_CELLS = 2_000, 100_000_000


def _scorable(documents: Documents, is_common: np.ndarray) -> Documents:
    common = keep_tokens(documents, is_common[documents.words])
    return keep_tokens(common, places_in(common) < _DOCUMENT_TOKENS)


def fit_of(
    documents: Documents, is_common: np.ndarray, topics: Topics
) -> tuple[np.ndarray, np.ndarray]:
    """Each document's scored tokens and their log-likelihood, by completion."""
    seen, scored = halves(_scorable(documents, is_common))
    mixtures = expected(seen, topics, _PASSES)
    return scored.lengths, log_likelihoods(scored, topics.phi, mixtures)


def _mixture(rows: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    theta = alpha + len(rows) / len(alpha)
    for _ in range(_PASSES):
        theta = alpha + theta * (rows / (rows * theta).sum(axis=1, keepdims=True)).sum(axis=0)
    return theta / theta.sum()


def expected_perplexity(
    documents: Documents, is_common: np.ndarray, model: TopicCounts
) -> float | None:
    """From the sample's first documents, which are as good as random."""
    counts, alpha, beta = model
    sizes = counts.sum(axis=0) + counts.shape[0] * beta
    first = take(documents, np.arange(min(documents.size, _BASELINE_DOCUMENTS)))
    chosen, log_likelihood, scored = _scorable(first, is_common), 0.0, 0
    for document, tokens in enumerate(np.split(chosen.words, chosen.offsets[1:-1])):
        if len(tokens) < 2 or scored * len(alpha) > _BASELINE_CELLS / 2:
            continue
        words, places = np.unique(tokens, return_inverse=True)
        whole = first.words[first.offsets[document] : first.offsets[document + 1]]
        repeats = np.diff(np.searchsorted(np.sort(whole), words[:, None] + [0, 1]))
        seen = counts[words].toarray()
        masses = (seen + beta) / sizes * _mixture(((seen + beta) / sizes)[places], alpha)
        own = repeats * masses / masses.sum(axis=1, keepdims=True)
        rows = ((np.maximum(seen - own, 0) + beta) / sizes)[places]
        log_likelihood += np.log((rows[1::2] * _mixture(rows[::2], alpha)).sum(axis=1)).sum()
        scored += len(tokens) // 2
    return float(np.exp(-log_likelihood / scored)) if scored else None
