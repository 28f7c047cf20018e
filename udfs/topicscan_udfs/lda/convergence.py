"""A chain's training perplexity, measured on the sample's first tokens so that it costs little."""

import numpy as np

from topicscan_udfs.kernels.compiling import kernel
from topicscan_udfs.kernels.documents import Documents
from topicscan_udfs.lda.chain import Chain
from topicscan_udfs.lda.topic_lists import COUNT, TOPIC, bounds

_TOKENS, _DOCUMENT_TOKENS = 20_000, 200


@kernel
def training_perplexity(
    documents: Documents, chain: Chain, alpha: np.ndarray, beta: float
) -> float:
    """From p(w) = Σ_k θ_k (n_wk + β) / (n_k + Vβ)."""
    sizes = chain.totals + len(chain.words.spans) * beta
    log_likelihood, scored = 0.0, 0
    for document in range(len(documents.offsets) - 1):
        words = documents.words[documents.offsets[document] : documents.offsets[document + 1]]
        weights, (start, end) = alpha.copy(), bounds(chain.documents, document)
        for at in range(start, end):
            weights[chain.documents.entries[at, TOPIC]] += chain.documents.entries[at, COUNT]
        weights /= weights.sum() * sizes
        smoothing = beta * weights.sum()
        for word in words[:_DOCUMENT_TOKENS]:
            probability, (start, end) = smoothing, bounds(chain.words, word)
            for at in range(start, end):
                entry = chain.words.entries[at]
                probability += entry[COUNT] * weights[entry[TOPIC]]
            log_likelihood += np.log(probability)
            scored += 1
        if scored >= _TOKENS:
            break
    return np.exp(-log_likelihood / scored)
