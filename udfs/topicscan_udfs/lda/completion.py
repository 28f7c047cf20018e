"""Document completion: infer θ from every other word of a document, and score the rest."""

import numpy as np
import pyarrow as pa

from topicscan_udfs.engine.columns import Columns
from topicscan_udfs.kernels.compiling import kernel, unsigned, vector_kernel
from topicscan_udfs.kernels.documents import Documents, keep_tokens, places_in

# Log-likelihoods are summed as integers in this unit, so that the order of rows changes no bit.
LOG_SCALE = 1 << 16
COMPLETION_COLUMNS = pa.schema(
    (name, pa.int64()) for name in ("scored_tokens", "log_likelihood", "unigram_log_likelihood")
)


def halves(documents: Documents) -> tuple[Documents, Documents]:
    """The words at even places, to infer from, and those at odd places, to score."""
    is_odd = (places_in(documents) & 1).astype(bool)
    return keep_tokens(documents, ~is_odd), keep_tokens(documents, is_odd)


@vector_kernel
def _probability(word_topics: np.ndarray, theta: np.ndarray) -> np.float32:
    total = np.float32(0)
    for k in range(unsigned(len(theta))):
        total += word_topics[k] * theta[k]
    return total


@kernel
def log_likelihoods(documents: Documents, phi: np.ndarray, mixtures: np.ndarray) -> np.ndarray:
    """Σ_w log Σ_k Φ_kw θ_k for each document."""
    sums = np.zeros(len(mixtures))
    for document in range(len(mixtures)):
        for word in documents.words[documents.offsets[document] : documents.offsets[document + 1]]:
            sums[document] += np.log(np.float64(_probability(phi[word], mixtures[document])))
    return sums


def _fixed_point(logs: np.ndarray) -> pa.Array:
    return pa.array(np.rint(logs * LOG_SCALE).astype(np.int64))


def completion_columns(scored: Documents, logs: np.ndarray, unigram: np.ndarray) -> Columns:
    """`unigram` is p(w) of the baseline, which is a model of one topic."""
    one_topic = unigram.astype(np.float32).reshape(-1, 1)
    baseline = log_likelihoods(scored, one_topic, np.ones((scored.size, 1), np.float32))
    values = pa.array(scored.lengths), _fixed_point(logs), _fixed_point(baseline)
    return dict(zip(COMPLETION_COLUMNS.names, values, strict=True))
