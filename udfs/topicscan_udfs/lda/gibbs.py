"""The scan's Gibbs sampler: Figure 2 of Ha-Thuc and Srinivasan (2008), with Φ fixed.

A sweep sets θ_k ∝ n_k + α_k, then draws every token from p(z = k) ∝ Φ_kw θ_k. Given θ the tokens
are independent, so they are drawn side by side in vector lanes, and only the counts are kept. The
mass splits into Φ_kw n_k, over the document's own few topics, and Φ_kw α_k, whose sums are fixed.

The result averages the draws' probabilities: the same mean as the draws, with less noise.
"""

from typing import NamedTuple

import numpy as np

from topicscan_udfs.compiling import inlined, tight_kernel, unsigned
from topicscan_udfs.documents import Documents
from topicscan_udfs.lda.expected import (
    Scratch,
    add_weighted_rows,
    count_distinct,
    iterate_expected,
    scratch_for,
    write_mixture,
)
from topicscan_udfs.lda.topics import LINE, Topics, spaced_zeros
from topicscan_udfs.randomness import stream_of, substream, uniform

# A document is drawn in pieces of at most this many tokens times topics, which bounds the scratch.
_PIECE_CELLS = 1 << 22
_LANES = 8
_ZERO, _ONE = np.float32(0), np.float32(1)


class Sweeps(NamedTuple):
    passes: int  # expected-count passes that choose the start; with 0 it is uniform
    burn_in: int
    averaged: int


class Piece(NamedTuple):
    """Scratch for the tokens being drawn, rounded up to whole lanes. Spare lanes draw nothing."""

    columns: np.ndarray  # K rows: Φ_kw of each token, filled when topic k is first needed
    is_filled: np.ndarray  # per topic
    prior_mass: np.ndarray  # Σ_k Φ_kw α_k
    per_mass: np.ndarray  # the sweep's weight in the average / the token's whole mass
    per_mass_sums: np.ndarray  # the same, summed over sweeps
    left: np.ndarray  # what remains of the token's uniform draw
    undrawn: np.ndarray  # the tokens that fell to the prior


class Tally(NamedTuple):
    counts: np.ndarray  # n_k that set this sweep's θ
    active: np.ndarray  # the topics with n_k > 0
    drawn: np.ndarray  # this sweep's draws
    own_mean: np.ndarray  # the mean n_k that comes from the mass Φ_kw n_k
    prior_mean: np.ndarray  # the rest of it, but for the factor α_k


def _empty_piece(topics: int) -> Piece:
    tokens = _PIECE_CELLS // max(topics, 64) // _LANES * _LANES
    reals = (np.zeros(tokens, np.float32) for _ in range(4))
    flags, numbers = np.zeros(topics, np.bool_), np.zeros(tokens + 1, np.uint32)
    return Piece._make([np.zeros(topics * tokens, np.float32), flags, *reals, numbers])


def _empty_tally(topics: Topics) -> Tally:
    count, width = len(topics.alpha), topics.phi.shape[1]
    active = np.zeros(count + 1, np.uint32)
    return Tally(
        spaced_zeros(count), active, spaced_zeros(count), spaced_zeros(count), spaced_zeros(width)
    )


@inlined
def _open_piece(topics: Topics, tokens: np.ndarray, piece: Piece) -> None:
    for k in range(len(piece.is_filled)):
        piece.is_filled[k] = False
    last_line = unsigned(topics.prior_sums.shape[1] - 1)
    for i in range(len(tokens)):
        piece.prior_mass[i] = topics.prior_sums[unsigned(tokens[i]), last_line]
        piece.per_mass_sums[i] = 0


@inlined
def _close_piece(
    topics: Topics, tokens: np.ndarray, piece: Piece, scratch: Scratch, tally: Tally
) -> None:
    """The prior's part of the probabilities is dense, but needs one pass for all the sweeps."""
    size = count_distinct(tokens, scratch)
    for i in range(len(tokens)):  # The tokens of one word have the same mass.
        piece.left[scratch.places[unsigned(tokens[i])]] = piece.per_mass_sums[i]
    for place in range(size):
        scratch.repeats[place] *= piece.left[place]
    add_weighted_rows(topics.phi, size, scratch, tally.prior_mean)


@inlined
def _draw_from_prior(topics: Topics, word: np.uint64, mass: np.float32) -> np.uint64:
    """The topic at which the running sum of Φ_kw α_k passes `mass`."""
    line = unsigned(0)
    for j in range(unsigned(topics.prior_sums.shape[1] - 1)):
        line += unsigned(topics.prior_sums[word, j] <= mass)
    total = topics.prior_sums[word, line - unsigned(1)] if line else _ZERO
    topic = line * unsigned(LINE)
    for k in range(topic, min(topic + unsigned(LINE), unsigned(len(topics.alpha))) - unsigned(1)):
        total += topics.phi[word, k] * topics.alpha[k]
        topic += unsigned(total <= mass)
    return topic


@tight_kernel
def _draw_piece(
    topics: Topics,
    tokens: np.ndarray,
    piece: Piece,
    tally: Tally,
    active: int,
    key: np.uint64,
    weight: np.float32,
) -> None:
    """Add a draw for each token to the tally, and its probabilities with the given weight."""
    size, lanes = unsigned(len(tokens)), unsigned(-(-len(tokens) // _LANES) * _LANES)
    columns, per_mass, left = piece.columns, piece.per_mass, piece.left
    for i in range(lanes):
        left[i] = piece.prior_mass[i]
    for j in range(active):
        k = unsigned(tally.active[j])
        row, count = k * lanes, tally.counts[k]
        if not piece.is_filled[k]:
            piece.is_filled[k] = True
            for i in range(size):
                columns[row + i] = topics.phi[unsigned(tokens[i]), k]
        for i in range(lanes):
            left[i] += count * columns[row + i]
    for i in range(size):
        per_mass[i] = weight / left[i]
        piece.per_mass_sums[i] += per_mass[i]
        left[i] *= uniform(key, i)
    for i in range(size, lanes):
        left[i], per_mass[i] = -1, 0

    undrawn = np.float32(size)
    for j in range(active):
        k = unsigned(tally.active[j])
        row, count = k * lanes, tally.counts[k]
        still_undrawn = expected = _ZERO
        for i in range(lanes):
            mass = count * columns[row + i]
            left[i] -= mass
            still_undrawn += _ONE if left[i] >= 0 else _ZERO
            expected += mass * per_mass[i]
        tally.drawn[k] += undrawn - still_undrawn
        tally.own_mean[k] += expected
        undrawn = still_undrawn

    found = unsigned(0)
    for i in range(size):
        piece.undrawn[found] = i
        found += unsigned(left[i] >= 0)
    for j in range(found):
        i = piece.undrawn[j]
        tally.drawn[_draw_from_prior(topics, unsigned(tokens[i]), left[i])] += 1


@inlined
def _draw_start(
    topics: Topics, tokens: np.ndarray, passes: int, key: np.uint64, scratch: Scratch, tally: Tally
) -> None:
    if passes:  # Systematic sampling gives whole counts with the same expectation.
        iterate_expected(topics, tokens, passes, passes - 1, scratch)
        total, given = np.float64(uniform(key, 0)), 0.0
        for k in range(len(tally.drawn)):
            total += scratch.counts[k]
            tally.drawn[k], given = np.floor(total) - given, np.floor(total)
    else:
        tally.drawn[:] = 0
        for i in range(len(tokens)):
            tally.drawn[substream(key, i) % unsigned(len(tally.drawn))] += 1


@inlined
def _begin_sweep(tally: Tally) -> int:
    active = 0
    for k in range(len(tally.drawn)):
        tally.counts[k] = tally.drawn[k]
        tally.active[unsigned(active)] = k
        active += tally.drawn[k] > 0
        tally.drawn[k] = 0
    return active


@tight_kernel
def _sample_documents(
    documents: Documents,
    topics: Topics,
    sweeps: Sweeps,
    seed: int,
    scratch: Scratch,
    piece: Piece,
    tally: Tally,
    mixtures: np.ndarray,
) -> None:
    longest, last_sweep = len(piece.left), sweeps.burn_in + sweeps.averaged
    for document in range(len(mixtures)):
        tokens = documents.words[documents.offsets[document] : documents.offsets[document + 1]]
        if not len(tokens):
            continue
        stream, has_pieces = stream_of(seed, tokens), len(tokens) > longest
        _draw_start(topics, tokens, sweeps.passes, substream(stream, 0), scratch, tally)
        tally.own_mean[:] = 0
        tally.prior_mean[:] = 0
        for sweep in range(1, last_sweep + 1):
            active = _begin_sweep(tally)
            weight = np.float32((sweep > sweeps.burn_in) / sweeps.averaged)
            for first in range(0, len(tokens), longest):
                part, key = (
                    tokens[first : first + longest],
                    substream(substream(stream, sweep), first),
                )
                if has_pieces or sweep == 1:
                    _open_piece(topics, part, piece)
                _draw_piece(topics, part, piece, tally, active, key, weight)
                if has_pieces or sweep == last_sweep:
                    _close_piece(topics, part, piece, scratch, tally)
        for k in range(len(topics.alpha)):
            tally.own_mean[k] += topics.alpha[k] * tally.prior_mean[k]
        write_mixture(tally.own_mean, topics.alpha, mixtures[document])


def gibbs_mixtures(
    documents: Documents, topics: Topics, sweeps: Sweeps, seed: int, mixtures: np.ndarray
) -> None:
    room = scratch_for(topics), _empty_piece(len(topics.alpha)), _empty_tally(topics)
    _sample_documents(documents, topics, sweeps, seed, *room, mixtures)
