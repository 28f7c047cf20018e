"""The scan's Gibbs sampler: Figure 2 of Ha-Thuc and Srinivasan (2008), with Φ fixed.

A sweep sets θ_k ∝ n_k + α_k, then draws every token from p(z = k) ∝ Φ_kw θ_k. Given θ the tokens
are independent, so a word's masses are summed once for all its tokens, and only counts are kept.

The result averages the draws' probabilities: the same mean as the draws, with less noise. So the
last sweep need not draw at all.
"""

from typing import NamedTuple

import numpy as np

from topicscan_udfs.kernels.compiling import inlined, tight_kernel, unsigned
from topicscan_udfs.kernels.documents import Documents
from topicscan_udfs.kernels.lanes import LINE, add_product, aligned_line, load, spread, store
from topicscan_udfs.kernels.randomness import stream_of, substream, uniform
from topicscan_udfs.lda.drawing import empty_sums, sum_across, topic_at
from topicscan_udfs.lda.expected import (
    Scratch,
    find_growth,
    iterate_expected,
    scratch_for,
    write_mixture,
)
from topicscan_udfs.lda.topics import Topics


class Sweeps(NamedTuple):
    passes: int  # expected-count passes that choose the start; with 0 it is uniform
    burn_in: int
    averaged: int


class Tally(NamedTuple):
    drawn: np.ndarray  # n_k
    mean: np.ndarray  # of the averaged sweeps' expected n_k
    sums: np.ndarray  # of one word's masses
    chances: np.ndarray  # per token
    topics: np.ndarray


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
    phi: np.ndarray, tokens: int, size: int, scratch: Scratch, tally: Tally, key: np.uint64
) -> None:
    width, sums, token = unsigned(phi.shape[1]), tally.sums, unsigned(0)
    for i in range(tokens):
        tally.chances[i] = uniform(key, i)
    last_topic = unsigned(len(tally.drawn) - 1)
    for place in range(unsigned(size)):
        row, masses, k = scratch.words[place] * width, spread(0), unsigned(0)
        while k < width:
            masses = add_product(masses, load(scratch.theta, k), load(phi, row + k))
            store(sums, k, masses)
            k += LINE
        across, whole = sum_across(sums, masses), sums[unsigned(len(sums) - 1)]
        for _ in range(int(scratch.repeats[place])):
            tally.topics[token] = min(
                topic_at(sums, across, whole * tally.chances[token]), last_topic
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
    tally: Tally,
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
                find_growth(topics.phi, size, scratch)
                for k in range(len(alpha)):
                    tally.mean[k] += weight * scratch.counts[k] * theta[k]
            if sweep < last_sweep:
                _draw_tokens(
                    topics.phi, len(tokens), size, scratch, tally, substream(stream, sweep)
                )
        write_mixture(tally.mean, alpha, mixtures[document])


def gibbs_mixtures(
    documents: Documents, topics: Topics, sweeps: Sweeps, seed: int, mixtures: np.ndarray
) -> None:
    count, longest = len(topics.alpha), documents.lengths.max(initial=0)
    by_token = np.empty(longest, np.float32), np.empty(longest, np.uint16)
    tally = Tally(aligned_line(count), aligned_line(count), empty_sums(count), *by_token)
    _sample_documents(documents, topics, sweeps, seed, scratch_for(topics), tally, mixtures)
