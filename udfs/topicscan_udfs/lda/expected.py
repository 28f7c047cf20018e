"""Figure 2's update with each draw replaced by its expectation.

θ_k ∝ n_k + α_k,    n_k = Σ_w c_w Φ_kw θ_k / Σ_j Φ_jw θ_j
"""

from typing import Any, NamedTuple

import numpy as np

from topicscan_udfs.kernels.compiling import inlined, prefetch, tight_kernel, unsigned
from topicscan_udfs.kernels.documents import Documents
from topicscan_udfs.kernels.lanes import LINE, add_product, aligned_line, load, spread, store, total
from topicscan_udfs.lda.topics import Topics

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
    room, width = len(topics.phi) + 2 * _AT_ONCE, topics.phi.shape[1]
    bag = np.zeros(room, np.uint32), np.zeros(room, np.float32), np.zeros(room, np.uint32)
    return Scratch(*bag, aligned_line(width), aligned_line(width))


@inlined
def count_distinct(tokens: np.ndarray, scratch: Scratch) -> int:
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
def _rows(phi: np.ndarray, words: np.ndarray, first: int) -> tuple[Any, ...]:
    """Where the rows of four words start."""
    four, width = words[first:], unsigned(phi.shape[1])
    return four[0] * width, four[1] * width, four[2] * width, four[3] * width


@inlined
def _add_rows(
    phi: np.ndarray, rows: tuple[Any, ...], weights: tuple[Any, ...], sums: np.ndarray
) -> None:
    k = unsigned(0)
    while k < unsigned(phi.shape[1]):
        line = add_product(load(sums, k), spread(weights[0]), load(phi, rows[0] + k))
        line = add_product(line, spread(weights[1]), load(phi, rows[1] + k))
        line = add_product(line, spread(weights[2]), load(phi, rows[2] + k))
        store(sums, k, add_product(line, spread(weights[3]), load(phi, rows[3] + k)))
        k += LINE


@tight_kernel
def find_growth(phi: np.ndarray, size: int, scratch: Scratch) -> None:
    """Put n_k / θ_k in the scratch's counts."""
    words, repeats, _, theta, counts = scratch
    width = unsigned(phi.shape[1])
    for cell in range(width):
        counts[cell] = 0
    for first in range(0, size, _AT_ONCE):
        rows, later = _rows(phi, words, first), _rows(phi, words, first + _AT_ONCE)
        a = b = c = d = spread(0)
        k = unsigned(0)
        while k < width:
            for row in later:  # Φ outgrows the cache, so the next rows are sent for early.
                prefetch(phi, np.int64(row + k))
            line = load(theta, k)
            a = add_product(a, line, load(phi, rows[0] + k))
            b = add_product(b, line, load(phi, rows[1] + k))
            c = add_product(c, line, load(phi, rows[2] + k))
            d = add_product(d, line, load(phi, rows[3] + k))
            k += LINE
        per_a, per_b = repeats[first] / total(a), repeats[first + 1] / total(b)
        per_c, per_d = repeats[first + 2] / total(c), repeats[first + 3] / total(d)
        _add_rows(phi, rows, (per_a, per_b, per_c, per_d), counts)


@inlined
def _step_twice(tokens: int, theta: np.ndarray, counts: np.ndarray) -> None:
    """From n_k / θ_k to the n_k that a second pass would give, if topics grew as much again."""
    mass = np.float32(0)
    for k in range(unsigned(len(counts))):
        counts[k] *= counts[k] * theta[k]
        mass += counts[k]
    scale = np.float32(tokens) / mass
    for k in range(unsigned(len(counts))):
        counts[k] *= scale


@tight_kernel
def iterate_expected(
    topics: Topics, tokens: np.ndarray, passes: int, doubled: int, scratch: Scratch
) -> int:
    """Leave the last pass's n_k in the scratch. Returns the number of distinct words.

    The first `doubled` passes step twice as far.
    """
    size, alpha = count_distinct(tokens, scratch), topics.alpha
    theta, counts = scratch.theta, scratch.counts
    for k in range(len(alpha)):
        counts[k] = len(tokens) / len(alpha)
    for done in range(passes):
        for k in range(len(alpha)):
            theta[k] = counts[k] + alpha[k]
        find_growth(topics.phi, size, scratch)
        if done < doubled:
            _step_twice(len(tokens), theta, counts)
        else:
            for k in range(unsigned(len(counts))):
                counts[k] *= theta[k]
    return size


@inlined
def write_mixture(counts: np.ndarray, alpha: np.ndarray, mixture: np.ndarray) -> None:
    """θ_k = (n_k + α_k) / (N + Σα)"""
    mass = 0.0
    for k in range(len(alpha)):
        mass += counts[k] + alpha[k]
    scale = np.float32(1 / mass)
    for k in range(len(alpha)):
        mixture[k] = (counts[k] + alpha[k]) * scale


@tight_kernel
def _iterate_documents(
    documents: Documents, topics: Topics, passes: int, scratch: Scratch, mixtures: np.ndarray
) -> None:
    for document in range(len(mixtures)):
        tokens = documents.words[documents.offsets[document] : documents.offsets[document + 1]]
        if len(tokens):
            iterate_expected(topics, tokens, passes, 0, scratch)
            write_mixture(scratch.counts, topics.alpha, mixtures[document])


def expected_mixtures(
    documents: Documents, topics: Topics, passes: int, mixtures: np.ndarray
) -> None:
    _iterate_documents(documents, topics, passes, scratch_for(topics), mixtures)
