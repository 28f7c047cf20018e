"""Per-edge coupling: a word copies its head's topic with probability ρ, or else draws from θ.

    p(z_child = k | z_head, θ) = ρ [k = z_head] + (1 − ρ) θ_k

Given θ, one pass up and one down a tree are exact. Going up, b_n(k) is the probability of the
words under n given z_n = k, scaled so that θ·b_n = 1, and n sends its head m_n = ρ b_n + 1 − ρ.
"""

from typing import NamedTuple

import numpy as np

from topicscan_udfs.gtrf.forests import (
    Findings,
    Forest,
    LeftOut,
    fixed_point,
    record_token,
    take_out_own,
)
from topicscan_udfs.kernels.compiler import inlined, tight_kernel, unsigned
from topicscan_udfs.kernels.lanes import spaced_zeros
from topicscan_udfs.readers.graphs import ROOT
from topicscan_udfs.topics.inference import Scratch, Topics, iterate_expected, scratch_for

# Below this a running product moves into the sum of logarithms.
_LEAST_PRODUCT = 1e-200


class Model(NamedTuple):
    phi: np.ndarray
    rows: np.ndarray  # each word's row of Φ
    rho: np.ndarray  # of each token's link to its head


class Room(NamedTuple):
    """Scratch for one tree. Doubles, since a head with many children spans a wide range."""

    beliefs: np.ndarray  # a row for each token: b going up, and its marginal going down
    masses: np.ndarray  # θ·b of each row as it stands
    theta: np.ndarray
    fresh: np.ndarray  # the expected draws from θ, by topic
    ratios: np.ndarray


def _room_for(forest: Forest, topics: Topics) -> Room:
    roots = np.flatnonzero(forest.heads == ROOT)
    largest, count = np.diff(roots, append=len(forest.heads)).max(initial=0), len(topics.alpha)
    # The rows' spare ends keep loops over two rows on one path, and so on one rounding.
    beliefs = np.zeros((largest, count + 64))
    return Room(beliefs, np.zeros(largest), *(spaced_zeros(count, np.float64) for _ in range(3)))


@tight_kernel
def _pass_up(forest: Forest, root: int, end: int, model: Model, room: Room) -> float:
    """Returns the log-probability of the tree's words. Row n is left as b_n times masses[n]."""
    (phi, rows, rho), (beliefs, masses, theta, _, _) = model, room
    topics, logarithm, product = unsigned(len(theta)), 0.0, 1.0
    for place in range(root, end):
        row, word, mass = unsigned(place - root), unsigned(rows[forest.documents.words[place]]), 0.0
        for k in range(topics):
            beliefs[row, k] = phi[word, k]
            mass += theta[k] * phi[word, k]
        masses[row] = mass
    for place in range(end - 1, root - 1, -1):
        row = unsigned(place - root)
        product *= masses[row]
        if place > root:
            head, copying = unsigned(forest.heads[place] - root), rho[place]
            # The head is scaled anew at each child, or a few hundred would overflow it.
            product *= masses[head]
            copied, drawn = copying / masses[row] / masses[head], (1 - copying) / masses[head]
            mass = 0.0
            for k in range(topics):
                belief = beliefs[head, k] * (copied * beliefs[row, k] + drawn)
                beliefs[head, k] = belief
                mass += theta[k] * belief
            masses[head] = mass
        if not _LEAST_PRODUCT < product < 1 / _LEAST_PRODUCT:
            logarithm, product = logarithm + np.log(product), 1.0
    return logarithm + np.log(product)


@tight_kernel
def _pass_down(
    forest: Forest, root: int, end: int, rho: np.ndarray, room: Room, copies: np.ndarray
) -> None:
    """With r = the head's marginal / m, a token copies k with probability ρ b(k) r(k).

    It draws k with probability (1 − ρ) Σr θ_k b(k).
    """
    beliefs, masses, theta, fresh, ratios = room
    topics = unsigned(len(theta))
    for k in range(topics):
        beliefs[0, k] *= theta[k] / masses[0]
        fresh[k] += beliefs[0, k]
    for place in range(root + 1, end):
        row, head = unsigned(place - root), unsigned(forest.heads[place] - root)
        copying = rho[place]
        copied, total = copying / masses[row], 0.0
        for k in range(topics):
            ratios[k] = beliefs[head, k] / (copied * beliefs[row, k] + (1 - copying))
            total += ratios[k]
        drawn = (1 - copying) * total / masses[row]
        for k in range(topics):
            fresh[k] += drawn * theta[k] * beliefs[row, k]
            beliefs[row, k] *= copied * ratios[k] + drawn * theta[k]
        if len(copies):
            copies[place] = fixed_point(1 - (1 - copying) * total)


@tight_kernel
def _pass_document(
    forest: Forest,
    document: int,
    model: Model,
    room: Room,
    own: np.ndarray,
    found: Findings,
    is_last: bool,
) -> None:
    """The last pass is recorded. An earlier one adds half of its marginals to `own`, if any."""
    root, last = forest.documents.offsets[document], forest.documents.offsets[document + 1]
    copies = found.copies[: len(found.copies) * is_last]
    room.fresh[:] = 0
    found.log_likelihoods[document] = 0
    while root < last:
        end = root + 1
        while end < last and forest.heads[end] != ROOT:
            end += 1
        found.log_likelihoods[document] += _pass_up(forest, root, end, model, room)
        _pass_down(forest, root, end, model.rho, room, copies)
        for place in range(root, end):
            marginal = room.beliefs[place - root]
            if is_last:
                record_token(forest, place, marginal, found)
            elif len(own):
                row = unsigned(model.rows[forest.documents.words[place]])
                for k in range(unsigned(len(room.theta))):
                    own[row, k] += marginal[k] / 2
        root = end


@inlined
def _set_theta(counts: np.ndarray, alpha: np.ndarray, theta: np.ndarray) -> None:
    total = 0.0
    for k in range(len(theta)):
        theta[k] = counts[k] + alpha[k]
        total += theta[k]
    for k in range(len(theta)):
        theta[k] /= total


@tight_kernel
def _infer(
    forest: Forest,
    documents: tuple[int, int],
    topics: Topics,
    whole: Model,
    passes: tuple[int, int],
    rooms: tuple[Scratch, Room, LeftOut],
    found: Findings,
) -> None:
    scratch, room, out = rooms
    for document in range(*documents):
        first, last = forest.documents.offsets[document], forest.documents.offsets[document + 1]
        if first == last:
            continue
        size = iterate_expected(topics, forest.documents.words[first:last], passes[0], 0, scratch)
        _set_theta(scratch.counts, topics.alpha, room.theta)
        own = out.own[:size]
        model = Model(out.phi, scratch.places, whole.rho) if len(own) else whole
        own[:] = 0
        for done in range(passes[1]):
            if len(own):
                take_out_own(topics.phi, scratch.words[:size], out, done == 1)
            _pass_document(forest, document, model, room, own, found, done == passes[1] - 1)
            _set_theta(room.fresh, topics.alpha, room.theta)
        for k in range(len(room.theta)):
            found.mixtures[document, k] = room.theta[k]


def _whole(topics: Topics, rho: np.ndarray) -> Model:
    return Model(topics.phi, np.arange(len(topics.phi), dtype=np.uint32), rho)


def infer_edge(
    forest: Forest,
    documents: tuple[int, int],
    topics: Topics,
    rho: np.ndarray,
    passes: tuple[int, int],
    out: LeftOut,
    found: Findings,
) -> None:
    """θ ∝ α + the expected fresh draws. `passes` are those without the links, then those with."""
    rooms = scratch_for(topics), _room_for(forest, topics), out
    _infer(forest, documents, topics, _whole(topics, rho), passes, rooms, found)


@tight_kernel
def _score(forest: Forest, model: Model, room: Room, found: Findings) -> None:
    for document in range(len(found.mixtures)):
        for k in range(len(room.theta)):
            room.theta[k] = found.mixtures[document, k]
        _pass_document(forest, document, model, room, model.phi[:0], found, True)


def score_edge(forest: Forest, topics: Topics, rho: np.ndarray, found: Findings) -> None:
    """One pass up and down, with θ frozen at `found.mixtures`."""
    _score(forest, _whole(topics, rho), _room_for(forest, topics), found)
