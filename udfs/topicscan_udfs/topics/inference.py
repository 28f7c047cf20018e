"""Infer documents' topic mixtures from word counts, by Gibbs sampling or by expectation.

The sampler is Figure 2 of Ha-Thuc and Srinivasan (2008), with Φ fixed. A sweep sets
θ_k ∝ n_k + α_k, then draws every token from p(z = k) ∝ Φ_kw θ_k. Given θ the tokens are
independent, so a word's masses are summed once for all its tokens, and only counts are kept. The
result averages the draws' probabilities, which have the same mean and less noise, so the last sweep
need not draw at all. The method `expected` replaces each draw by its expectation:

    θ_k ∝ n_k + α_k,    n_k = Σ_w c_w Φ_kw θ_k / Σ_j Φ_jw θ_j
"""

from __future__ import annotations

from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from topicscan_udfs.kernels.compiler import (
    even_cuts,
    in_threads,
    inlined,
    prefetch,
    tight_kernel,
    unsigned,
)
from topicscan_udfs.kernels.documents import Documents
from topicscan_udfs.kernels.lanes import (
    LINE,
    add_product,
    aligned_line,
    aligned_zeros,
    load,
    padded,
    spread,
    store,
    total,
)
from topicscan_udfs.kernels.randomness import (
    empty_sums,
    stream_of,
    substream,
    sum_across,
    topic_at,
    uniform,
)

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# Words are taken four at a time, so that θ is loaded, and the sums are stored, a quarter as often.
_AT_ONCE = 4


class TopicCounts(NamedTuple):
    counts: csr_array  # n_wk, V x K; fractional, being averages or expectations
    alpha: np.ndarray
    beta: float


class Topics(NamedTuple):
    phi: np.ndarray  # V x padded K, so that one word's topics lie together
    alpha: np.ndarray  # K


class Sweeps(NamedTuple):
    passes: int  # expected-count passes that choose the start; with 0 it is uniform
    burn_in: int
    averaged: int


class Inference(NamedTuple):
    method: str  # "gibbs" or "expected"
    sweeps: Sweeps
    seed: int


def ranked_columns(counts: csr_array, most: int) -> list[np.ndarray]:
    """Return the columns of each row's `most` highest counts, highest first."""
    return [
        counts.indices[start + np.argsort(-counts.data[start:end], kind="stable")[:most]]
        for start, end in pairwise(counts.indptr)
    ]


def from_counts(model: TopicCounts) -> Topics:
    """Return the topics as probabilities: Φ_kw = (n_wk + β) / (n_k + Vβ)."""
    words, topics = model.counts.shape
    cells = model.counts.tocoo()
    sizes = np.bincount(cells.col, cells.data, topics) + words * model.beta
    phi = aligned_zeros(words, padded(topics))
    phi[:, :topics] = (model.beta / sizes).astype(np.float32)
    phi[cells.row, cells.col] = (cells.data + model.beta) / sizes[cells.col]
    return Topics(phi, model.alpha.astype(np.float32))


class Scratch(NamedTuple):
    """Room for one document."""

    words: np.ndarray  # its distinct words
    repeats: np.ndarray  # c_w
    indices: np.ndarray  # word -> its index in `words`; stale entries are told by looking there
    theta: np.ndarray
    counts: np.ndarray  # n_k


def scratch_for(topics: Topics) -> Scratch:
    room, width = len(topics.phi) + 2 * _AT_ONCE, topics.phi.shape[1]
    words, repeats, indices = (np.zeros(room, kind) for kind in (np.uint32, np.float32, np.uint32))
    return Scratch(words, repeats, indices, aligned_line(width), aligned_line(width))


@inlined
def _count_distinct(tokens: np.ndarray, scratch: Scratch) -> int:
    """Put the distinct words and their repeats in the scratch, and return their number."""
    words, repeats, indices = scratch.words, scratch.repeats, scratch.indices
    size = 0
    for token in tokens:
        index = np.int64(indices[unsigned(token)])
        is_new = (index >= size) | (words[unsigned(index)] != token)
        words[unsigned(size)], repeats[unsigned(size)] = token, 0
        index = np.int64(size) if is_new else index
        indices[unsigned(token)] = index
        repeats[unsigned(index)] += np.float32(1)
        size += is_new
    for spare in range(size, size + _AT_ONCE):
        words[spare], repeats[spare] = 0, 0
    return size


@inlined
def _row_starts(phi: np.ndarray, words: np.ndarray, first: int) -> tuple[int, ...]:
    """Return where the rows of four words start in Φ."""
    four, width = words[first:], unsigned(phi.shape[1])
    return four[0] * width, four[1] * width, four[2] * width, four[3] * width


@inlined
def _add_rows(
    phi: np.ndarray, rows: tuple[int, ...], weights: tuple[float, ...], sums: np.ndarray
) -> None:
    k = unsigned(0)
    while k < unsigned(phi.shape[1]):
        line = add_product(load(sums, k), spread(weights[0]), load(phi, rows[0] + k))
        line = add_product(line, spread(weights[1]), load(phi, rows[1] + k))
        line = add_product(line, spread(weights[2]), load(phi, rows[2] + k))
        store(sums, k, add_product(line, spread(weights[3]), load(phi, rows[3] + k)))
        k += LINE


@tight_kernel
def _find_growth(phi: np.ndarray, size: int, scratch: Scratch) -> None:
    """Put n_k / θ_k in the scratch's counts."""
    words, repeats, _, theta, counts = scratch
    width = unsigned(phi.shape[1])
    for cell in range(width):
        counts[cell] = 0
    for first in range(0, size, _AT_ONCE):
        rows, later = _row_starts(phi, words, first), _row_starts(phi, words, first + _AT_ONCE)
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
    """Turn n_k / θ_k into the n_k that a second pass would give, if topics grew as much again."""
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
    """Leave the last pass's n_k in the scratch, and return the number of distinct words.

    The first `doubled` passes step twice as far.
    """
    size, alpha = _count_distinct(tokens, scratch), topics.alpha
    theta, counts = scratch.theta, scratch.counts
    for k in range(len(alpha)):
        counts[k] = len(tokens) / len(alpha)
    for done in range(passes):
        for k in range(len(alpha)):
            theta[k] = counts[k] + alpha[k]
        _find_growth(topics.phi, size, scratch)
        if done < doubled:
            _step_twice(len(tokens), theta, counts)
        else:
            for k in range(unsigned(len(counts))):
                counts[k] *= theta[k]
    return size


@inlined
def _write_mixture(counts: np.ndarray, alpha: np.ndarray, mixture: np.ndarray) -> None:
    """Write θ_k = (n_k + α_k) / (N + Σα) to `mixture`."""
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
            _write_mixture(scratch.counts, topics.alpha, mixtures[document])


def expected_mixtures(
    documents: Documents, topics: Topics, passes: int, mixtures: np.ndarray
) -> None:
    """Fill `mixtures` by expectation, on one thread."""
    _iterate_documents(documents, topics, passes, scratch_for(topics), mixtures)


class _Tally(NamedTuple):
    drawn: np.ndarray  # n_k
    mean: np.ndarray  # of the averaged sweeps' expected n_k
    sums: np.ndarray  # of one word's masses
    uniforms: np.ndarray  # a random number for each token
    topics: np.ndarray  # the draw for each token


@inlined
def _draw_start(
    tokens: int, passes: int, key: np.uint64, scratch: Scratch, drawn: np.ndarray
) -> None:
    if passes:  # Systematic sampling gives whole counts with the same expectation.
        passed, given = np.float64(uniform(key, 0)), 0.0
        for k in range(len(drawn)):
            passed += scratch.counts[k]
            drawn[k], given = np.floor(passed) - given, np.floor(passed)
    else:
        drawn[:] = 0
        for token in range(tokens):
            drawn[substream(key, token) % unsigned(len(drawn))] += 1


@inlined
def _draw_tokens(
    phi: np.ndarray, tokens: int, size: int, scratch: Scratch, tally: _Tally, key: np.uint64
) -> None:
    width, sums, token = unsigned(phi.shape[1]), tally.sums, unsigned(0)
    for i in range(tokens):
        tally.uniforms[i] = uniform(key, i)
    last_topic = unsigned(len(tally.drawn) - 1)
    for index in range(unsigned(size)):
        row, masses, k = scratch.words[index] * width, spread(0), unsigned(0)
        while k < width:
            masses = add_product(masses, load(scratch.theta, k), load(phi, row + k))
            store(sums, k, masses)
            k += LINE
        across, whole = sum_across(sums, masses), sums[unsigned(len(sums) - 1)]
        for _ in range(int(scratch.repeats[index])):
            tally.topics[token] = min(
                topic_at(sums, across, whole * tally.uniforms[token]), last_topic
            )
            token += unsigned(1)
    # Apart, since a store whose address comes late holds up the next draw's loads.
    for i in range(token):
        tally.drawn[tally.topics[i]] += 1


@tight_kernel
def _sample_documents(
    documents: Documents,
    topics: Topics,
    sweeps: Sweeps,
    seed: int,
    scratch: Scratch,
    tally: _Tally,
    mixtures: np.ndarray,
) -> None:
    alpha, theta, last_sweep = topics.alpha, scratch.theta, sweeps.burn_in + sweeps.averaged
    weight = np.float32(1 / sweeps.averaged)
    for document in range(len(mixtures)):
        tokens = documents.words[documents.offsets[document] : documents.offsets[document + 1]]
        if not len(tokens):
            continue
        stream = stream_of(seed, tokens)
        size = iterate_expected(topics, tokens, sweeps.passes, sweeps.passes - 1, scratch)
        _draw_start(len(tokens), sweeps.passes, substream(stream, 0), scratch, tally.drawn)
        tally.mean[:] = 0
        for sweep in range(1, last_sweep + 1):
            for k in range(len(alpha)):
                theta[k], tally.drawn[k] = tally.drawn[k] + alpha[k], 0
            if sweep > sweeps.burn_in:
                _find_growth(topics.phi, size, scratch)
                for k in range(len(alpha)):
                    tally.mean[k] += weight * scratch.counts[k] * theta[k]
            if sweep < last_sweep:
                _draw_tokens(
                    topics.phi, len(tokens), size, scratch, tally, substream(stream, sweep)
                )
        _write_mixture(tally.mean, alpha, mixtures[document])


def _gibbs_mixtures(
    documents: Documents, topics: Topics, sweeps: Sweeps, seed: int, mixtures: np.ndarray
) -> None:
    count, longest = len(topics.alpha), documents.lengths.max(initial=0)
    uniforms, draws = np.empty(longest, np.float32), np.empty(longest, np.uint16)
    tally = _Tally(aligned_line(count), aligned_line(count), empty_sums(count), uniforms, draws)
    _sample_documents(documents, topics, sweeps, seed, scratch_for(topics), tally, mixtures)


def infer_mixtures(
    documents: Documents, topics: Topics, inference: Inference, threads: int = 1
) -> np.ndarray:
    """Return θ for each document, by either method. One without words gets NaN."""
    mixtures = np.full((documents.size, len(topics.alpha)), np.nan, np.float32)
    cuts = even_cuts(documents.offsets, threads)

    def work(thread: int) -> None:
        first, end = cuts[thread : thread + 2]
        part = Documents(documents.words, documents.offsets[first : end + 1])
        if inference.method == "gibbs":
            _gibbs_mixtures(part, topics, inference.sweeps, inference.seed, mixtures[first:end])
        else:
            expected_mixtures(part, topics, inference.sweeps.passes, mixtures[first:end])

    in_threads(threads, work)
    return mixtures


def expected(documents: Documents, topics: Topics, passes: int, threads: int = 1) -> np.ndarray:
    """Return θ for each document, by so many passes of expectation."""
    inference = Inference("expected", Sweeps(passes, 0, 0), seed=0)
    return infer_mixtures(documents, topics, inference, threads)
