"""Figure 2's update with each draw replaced by its expectation.

θ_k ∝ n_k + α_k,    n_k = Σ_w c_w Φ_kw θ_k / Σ_j Φ_jw θ_j
"""

from typing import NamedTuple

import numpy as np

from topicscan_udfs.compiling import inlined, tight_kernel, unsigned
from topicscan_udfs.documents import Documents
from topicscan_udfs.lda.topics import Topics, spaced_zeros

# Words are taken four at a time, so that θ is loaded, and the sums are stored, a quarter as often.
_AT_ONCE = 4


class Scratch(NamedTuple):
    """Room for one document."""

    words: np.ndarray  # its distinct words
    repeats: np.ndarray  # c_w
    places: np.ndarray  # word -> its place in `words`; stale entries are told by looking there
    theta: np.ndarray
    counts: np.ndarray  # n_k


def scratch_for(topics: Topics) -> Scratch:
    room, width = len(topics.phi) + _AT_ONCE, topics.phi.shape[1]
    bag = np.zeros(room, np.uint32), np.zeros(room, np.float32), np.zeros(room, np.uint32)
    return Scratch(*bag, spaced_zeros(width), spaced_zeros(width))


@inlined
def _count_words(tokens: np.ndarray, scratch: Scratch) -> int:
    """Returns the number of distinct words."""
    words, repeats, places = scratch.words, scratch.repeats, scratch.places
    size = 0
    for token in tokens:
        place = np.int64(places[unsigned(token)])
        is_new = (place >= size) | (words[unsigned(place)] != token)
        words[unsigned(size)], repeats[unsigned(size)] = token, 0
        place = np.int64(size) if is_new else place
        places[unsigned(token)] = place
        repeats[unsigned(place)] += np.float32(1)
        size += is_new
    for spare in range(size, size + _AT_ONCE):
        words[spare], repeats[spare] = 0, 0
    return size


@inlined
def _expect_counts(phi: np.ndarray, size: int, scratch: Scratch) -> None:
    words, repeats, _, theta, counts = scratch
    width = unsigned(phi.shape[1])
    for k in range(width):
        counts[k] = 0
    for first in range(0, size, _AT_ONCE):
        a, b, c, d = words[first], words[first + 1], words[first + 2], words[first + 3]
        mass_a = mass_b = mass_c = mass_d = np.float32(0)
        for k in range(width):
            mass_a += phi[a, k] * theta[k]
            mass_b += phi[b, k] * theta[k]
            mass_c += phi[c, k] * theta[k]
            mass_d += phi[d, k] * theta[k]
        per_a, per_b = repeats[first] / mass_a, repeats[first + 1] / mass_b
        per_c, per_d = repeats[first + 2] / mass_c, repeats[first + 3] / mass_d
        for k in range(width):
            counts[k] += (
                per_a * phi[a, k] + per_b * phi[b, k] + per_c * phi[c, k] + per_d * phi[d, k]
            )
    for k in range(width):
        counts[k] *= theta[k]


@tight_kernel
def iterate_expected(topics: Topics, tokens: np.ndarray, passes: int, scratch: Scratch) -> int:
    """Leave the last pass's n_k in the scratch. Returns the number of distinct words."""
    size, alpha = _count_words(tokens, scratch), topics.alpha
    for k in range(len(alpha)):
        scratch.counts[k] = len(tokens) / len(alpha)
    for _ in range(passes):
        for k in range(len(alpha)):
            scratch.theta[k] = scratch.counts[k] + alpha[k]
        _expect_counts(topics.phi, size, scratch)
    return size


@inlined
def write_mixture(counts: np.ndarray, alpha: np.ndarray, mixture: np.ndarray) -> None:
    """θ_k = (n_k + α_k) / (N + Σα)"""
    total = 0.0
    for k in range(len(alpha)):
        total += counts[k] + alpha[k]
    scale = np.float32(1 / total)
    for k in range(len(alpha)):
        mixture[k] = (counts[k] + alpha[k]) * scale


@tight_kernel
def _iterate_documents(
    documents: Documents, topics: Topics, passes: int, scratch: Scratch, mixtures: np.ndarray
) -> None:
    for document in range(len(mixtures)):
        tokens = documents.words[documents.offsets[document] : documents.offsets[document + 1]]
        if len(tokens):
            iterate_expected(topics, tokens, passes, scratch)
            write_mixture(scratch.counts, topics.alpha, mixtures[document])


def expected_mixtures(
    documents: Documents, topics: Topics, passes: int, mixtures: np.ndarray
) -> None:
    _iterate_documents(documents, topics, passes, scratch_for(topics), mixtures)
