"""How well a topic model fits: perplexity by document completion, and NPMI coherence.

    NPMI(a, b) = log(p(a, b) / (p(a) p(b))) / −log p(a, b)

p is over windows of ten known words, counted as gensim's `c_npmi` does, so that figures can be
compared. There, a word is forgotten when one of its tokens slides out, even if another is inside.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from topicscan_udfs.kernels.compiler import inlined, kernel, unsigned, vector_kernel
from topicscan_udfs.kernels.documents import (
    Documents,
    keep_tokens,
    offsets_of,
    take,
    token_positions,
)
from topicscan_udfs.runtime.jobs import Columns
from topicscan_udfs.topics.inference import TopicCounts, Topics, expected

# Log-likelihoods are summed as integers in this unit, so that the order of rows changes no bit.
LOG_SCALE = 1 << 16
COMPLETION_COLUMNS = pa.schema(
    (name, pa.int64()) for name in ("scored_tokens", "log_likelihood", "unigram_log_likelihood")
)

COMMON_DOCUMENTS = 30  # A word in so many of the sample's documents is common.
_PASSES = 5
_DOCUMENT_TOKENS = 300  # so that one huge text does not speak for all
_BASELINE_DOCUMENTS, _BASELINE_CELLS = 2_000, 100_000_000

TOP_WORDS, _WINDOW = 10, 10
_EPSILON = 1e-12


def halves(documents: Documents) -> tuple[Documents, Documents]:
    """Return the words at even positions, to infer from, and those at odd ones, to score."""
    is_odd = (token_positions(documents) & 1).astype(bool)
    return keep_tokens(documents, ~is_odd), keep_tokens(documents, is_odd)


@vector_kernel
def _probability(word_topics: np.ndarray, theta: np.ndarray) -> np.float32:
    total = np.float32(0)
    for k in range(unsigned(len(theta))):
        total += word_topics[k] * theta[k]
    return total


@kernel
def log_likelihoods(documents: Documents, phi: np.ndarray, mixtures: np.ndarray) -> np.ndarray:
    """Return Σ_w log Σ_k Φ_kw θ_k for each document."""
    sums = np.zeros(len(mixtures))
    for document in range(len(mixtures)):
        for word in documents.words[documents.offsets[document] : documents.offsets[document + 1]]:
            sums[document] += np.log(np.float64(_probability(phi[word], mixtures[document])))
    return sums


def completion_columns(scored: Documents, logs: np.ndarray, unigram: np.ndarray) -> Columns:
    """Return COMPLETION_COLUMNS. `unigram` is p(w) of the baseline, a model of one topic."""
    one_topic = unigram.astype(np.float32).reshape(-1, 1)
    baseline = log_likelihoods(scored, one_topic, np.ones((scored.size, 1), np.float32))
    logs, baseline = (np.rint(each * LOG_SCALE).astype(np.int64) for each in (logs, baseline))
    values = map(pa.array, (scored.lengths, logs, baseline))
    return dict(zip(COMPLETION_COLUMNS.names, values, strict=True))


def _scorable(documents: Documents, is_common: np.ndarray) -> Documents:
    common = keep_tokens(documents, is_common[documents.words])
    return keep_tokens(common, token_positions(common) < _DOCUMENT_TOKENS)


def fit_of(
    documents: Documents, is_common: np.ndarray, topics: Topics
) -> tuple[np.ndarray, np.ndarray]:
    """Return how many tokens each document's completion scores, and their log-likelihood."""
    seen, scored = halves(_scorable(documents, is_common))
    mixtures = expected(seen, topics, _PASSES)
    return scored.lengths, log_likelihoods(scored, topics.phi, mixtures)


@kernel
def _mixture(rows: np.ndarray, step: int, alpha: np.ndarray) -> np.ndarray:
    """Return θ from every `step`th of the tokens' `rows` of Φ."""
    theta = alpha + len(range(0, len(rows), step)) / len(alpha)
    for _ in range(_PASSES):
        before, theta = theta, alpha.copy()
        for token in range(0, len(rows), step):
            mass = 0.0
            for k in range(len(alpha)):
                mass += rows[token, k] * before[k]
            for k in range(len(alpha)):
                theta[k] += rows[token, k] * before[k] / mass
    return theta / theta.sum()


def expected_perplexity(
    documents: Documents, is_common: np.ndarray, model: TopicCounts
) -> float | None:
    """Return the perplexity to expect of text like the sample, from its first documents.

    Each is scored under topics from which its counts have been taken. It sways a rare word's topics
    in other documents too, which would make the figure too low, so only common words count.
    """
    counts, alpha, beta = model
    sizes = counts.sum(axis=0) + counts.shape[0] * beta
    first = take(documents, np.arange(min(documents.size, _BASELINE_DOCUMENTS)))
    chosen, log_likelihood, scored = _scorable(first, is_common), 0.0, 0
    before = offsets_of(chosen.lengths // 2)[:-1]
    used = np.flatnonzero((chosen.lengths >= 2) & (before * len(alpha) <= _BASELINE_CELLS / 2))
    words, places = np.unique(take(chosen, used).words), np.zeros(counts.shape[0], np.int64)
    dense, places[words] = counts[words].toarray(), np.arange(len(words))
    for document in used.tolist():
        tokens = chosen.words[chosen.offsets[document] : chosen.offsets[document + 1]]
        whole = first.words[first.offsets[document] : first.offsets[document + 1]]
        repeats, seen = (tokens[:, None] == whole).sum(axis=1, keepdims=True), dense[places[tokens]]
        rows = (seen + beta) / sizes
        masses = rows * _mixture(rows, 1, alpha)
        own = repeats * masses / masses.sum(axis=1, keepdims=True)
        rows = (np.maximum(seen - own, 0) + beta) / sizes
        log_likelihood += np.log((rows[1::2] * _mixture(rows, 2, alpha)).sum(axis=1)).sum()
        scored += len(tokens) // 2
    return float(np.exp(-log_likelihood / scored)) if scored else None


class TopWords(NamedTuple):
    """Word w is a top word of topics[offsets[w] : offsets[w + 1]], at those `ranks`."""

    offsets: np.ndarray
    topics: np.ndarray
    ranks: np.ndarray
    sizes: np.ndarray  # how many top words each topic has


def top_words_of(ranked: Sequence[np.ndarray], vocabulary_size: int) -> TopWords:
    words, sizes = np.concatenate(ranked), np.array([*map(len, ranked)])
    topics = np.repeat(np.arange(len(sizes)), sizes)
    ranks, order = np.arange(len(words)) - offsets_of(sizes)[topics], np.argsort(words)
    offsets = offsets_of(np.bincount(words, minlength=vocabulary_size))
    return TopWords(offsets, topics[order], ranks[order], sizes)


@inlined
def _mark(
    top: TopWords, word: int, is_inside: bool, now: int, since: np.ndarray, counts: np.ndarray
) -> None:
    """Note that a word enters or leaves. since[k, rank] is the window where it came in, or −1."""
    for entry in range(top.offsets[word], top.offsets[word + 1]):
        k, rank = top.topics[entry], top.ranks[entry]
        if is_inside and since[k, rank] < 0:
            since[k, rank] = now
        elif not is_inside and since[k, rank] >= 0:
            for other in range(TOP_WORDS):
                if since[k, other] >= 0:
                    shared = now - max(since[k, rank], since[k, other])
                    counts[k, min(rank, other), max(rank, other)] += shared
            since[k, rank] = -1


@kernel
def _count_windows(documents: Documents, top: TopWords, counts: np.ndarray) -> int:
    since, now = np.full(counts.shape[:2], -1, np.int64), 0
    for document in range(len(documents.offsets) - 1):
        words = documents.words[documents.offsets[document] : documents.offsets[document + 1]]
        for index in range(len(words)):
            if index >= _WINDOW:
                now += 1
                _mark(top, words[index - _WINDOW], False, now, since, counts)
            _mark(top, words[index], True, now, since, counts)
        now += len(words) > 0
        for word in words[-_WINDOW:]:
            _mark(top, word, False, now, since, counts)
    return now


def count_windows(documents: Documents, top: TopWords) -> np.ndarray:
    """Count all windows, then for each topic those with its words i ≤ j. The counts add up."""
    counts = np.zeros((len(top.sizes), TOP_WORDS, TOP_WORDS), np.int64)
    return np.append(_count_windows(documents, top, counts), counts[:, *np.triu_indices(TOP_WORDS)])


def npmi(window_counts: np.ndarray, top: TopWords) -> np.ndarray:
    """Return each topic's mean NPMI over its pairs. A word that never came counts as seen once."""
    first, second = np.triu_indices(TOP_WORDS)
    windows, counts = max(window_counts[0], 1), window_counts[1:].reshape(-1, len(first))
    alone, together = np.maximum(counts[:, first == second], 1) / windows, counts / windows
    together += _EPSILON
    scores = np.log(together / (alone[:, first] * alone[:, second])) / -np.log(together)
    scores[together > 1] = 1  # In every window, where the formula is 0 / 0.
    is_pair = (first < second) & (second < top.sizes[:, None])
    return (scores * is_pair).sum(axis=1) / np.maximum(is_pair.sum(axis=1), 1)


def coherence(documents: Documents, top: TopWords) -> np.ndarray:
    """Return each topic's NPMI in these documents."""
    return npmi(count_windows(documents, top), top)
