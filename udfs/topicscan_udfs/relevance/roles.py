"""Gibbs sampling of roles: a token is background, relevant to its document's class, or other.

    p(z = r) ∝ (n_dr + α) (n_rw + β) / (n_r + Vβ)

"Other" is the document's own topic. A document's tokens are sorted by word, so that topic's count
of the current word is one number, found when the word's tokens are reached.

With a small β, the repeats of a word hold each other in their role. So repeats that agree are also
redrawn together, among the three states in which they agree.
"""

from typing import NamedTuple

import numpy as np

from topicscan_udfs.kernels.compiling import inlined, kernel, tight_kernel, unsigned
from topicscan_udfs.kernels.documents import Documents
from topicscan_udfs.kernels.randomness import substream, uniform

BACKGROUND, RELEVANT, OTHER = range(3)


class RolePriors(NamedTuple):
    alpha: float
    beta: float
    beta_total: float  # Vβ


def usual_alpha(mean_length: float) -> float:
    """The three α together weigh a quarter of an average document.

    With less, a document tends to be relevant all through or not at all.
    """
    return max(1.0, mean_length / 12)


class Shared(NamedTuple):
    """The two topics that documents share. Words are numbered by slot, not by the vocabulary."""

    counts: np.ndarray  # [slot, BACKGROUND or RELEVANT]: n_rw + β
    totals: np.ndarray  # n_r + Vβ
    steps: np.ndarray  # what a token adds to each: 0 for a background that is given


@inlined
def _move(shared: Shared, sizes: np.ndarray, slot: np.uint64, role: np.uint64, tokens: int) -> None:
    """`sizes` is the document's n_dr."""
    sizes[role] += tokens
    if role != OTHER:
        shared.counts[slot, role] += tokens * shared.steps[role]
        shared.totals[role] += tokens * shared.steps[role]


@inlined
def _pick(masses: tuple[float, float, float], chance: np.float32) -> np.uint64:
    point = chance * (masses[0] + masses[1] + masses[2])
    return unsigned(point >= masses[0]) + unsigned(point >= masses[0] + masses[1])


@inlined
def _masses(
    shared: Shared,
    priors: RolePriors,
    slot: np.uint64,
    sizes: np.ndarray,
    own_word: float,
    more: int,
) -> tuple[float, float, float]:
    """For each role, the mass of a token that follows `more` others of its word into that role."""
    counts, totals, steps = shared
    alpha, step = priors.alpha + more, steps[BACKGROUND] * more
    return (
        (sizes[BACKGROUND] + alpha)
        * (counts[slot, BACKGROUND] + step)
        / (totals[BACKGROUND] + step),
        (sizes[RELEVANT] + alpha) * (counts[slot, RELEVANT] + more) / (totals[RELEVANT] + more),
        (sizes[OTHER] + alpha)
        * (own_word + more + priors.beta)
        / (sizes[OTHER] + more + priors.beta_total),
    )


@inlined
def _redraw_together(
    slot: np.uint64,
    roles: np.ndarray,
    sizes: np.ndarray,
    shared: Shared,
    priors: RolePriors,
    chance: np.float32,
) -> None:
    _move(shared, sizes, slot, unsigned(roles[0]), -len(roles))
    background = relevant = other = 1.0
    for more in range(len(roles)):
        masses = _masses(shared, priors, slot, sizes, 0.0, more)
        background, relevant, other = (
            background * masses[0],
            relevant * masses[1],
            other * masses[2],
        )
        scale = 1 / (background + relevant + other)
        background, relevant, other = background * scale, relevant * scale, other * scale
    role = _pick((background, relevant, other), chance)
    roles[:] = role
    _move(shared, sizes, slot, role, len(roles))


@tight_kernel
def _sweep_document(
    slots: np.ndarray,
    roles: np.ndarray,
    sizes: np.ndarray,
    shared: Shared,
    priors: RolePriors,
    key: np.uint64,
    sums: np.ndarray,
    weight: float,
) -> None:
    """Redraw the roles, and add their probabilities, times `weight`, to each token's `sums`."""
    end = 0
    while end < len(slots):
        start, slot, own_word, agree = end, unsigned(slots[end]), 0.0, True
        while end < len(slots) and slots[end] == slots[start]:
            own_word += roles[end] == OTHER
            agree &= roles[end] == roles[start]
            end += 1
        if agree and end - start > 1:
            _redraw_together(
                slot, roles[start:end], sizes, shared, priors, uniform(key, len(slots) + start)
            )
            own_word = float((end - start) * (roles[start] == OTHER))

        for i in range(start, end):
            _move(shared, sizes, slot, unsigned(roles[i]), -1)
            own_word -= roles[i] == OTHER
            masses = _masses(shared, priors, slot, sizes, own_word, 0)
            roles[i] = _pick(masses, uniform(key, i))
            _move(shared, sizes, slot, unsigned(roles[i]), 1)
            own_word += roles[i] == OTHER
            scale = weight / (masses[0] + masses[1] + masses[2])
            sums[i, BACKGROUND] += scale * masses[0]
            sums[i, RELEVANT] += scale * masses[1]
            sums[i, OTHER] += scale * masses[2]


@kernel
def run_chain(
    documents: Documents,
    roles: np.ndarray,
    shared: Shared,
    priors: RolePriors,
    key: np.uint64,
    burn_in: int,
    averaged: int,
    sums: np.ndarray,
) -> None:
    """Advance a chain over documents of sorted slots, and add each token's mean roles to `sums`.

    `shared` comes with the counts from elsewhere, and these tokens' are added to it.
    """
    slots, offsets = documents
    sizes = np.zeros((len(offsets) - 1, 3))
    for document in range(len(sizes)):
        for token in range(offsets[document], offsets[document + 1]):
            _move(shared, sizes[document], unsigned(slots[token]), unsigned(roles[token]), 1)
    for sweep in range(burn_in + averaged):
        weight = (sweep >= burn_in) / max(averaged, 1)
        for document in range(len(offsets) - 1):
            start, end = offsets[document], offsets[document + 1]
            stream = substream(substream(key, sweep), document)
            _sweep_document(
                slots[start:end],
                roles[start:end],
                sizes[document],
                shared,
                priors,
                stream,
                sums[start:end],
                weight,
            )


@kernel
def run_apart(
    documents: Documents,
    shared: Shared,
    relevant_totals: np.ndarray,
    priors: RolePriors,
    keys: np.ndarray,
    sweeps: int,
    sums: np.ndarray,
) -> None:
    """Run a chain for each document alone, and average its second half. No two share a slot."""
    for document in range(len(keys)):
        start, end = documents.offsets[document], documents.offsets[document + 1]
        roles = np.empty(end - start, np.uint8)
        for i in range(len(roles)):
            roles[i] = substream(keys[document], i) % unsigned(3)
        alone = Documents(documents.words[start:end], np.array([0, end - start]))
        shared.totals[RELEVANT] = relevant_totals[document]
        key = substream(keys[document], len(roles))
        run_chain(
            alone, roles, shared, priors, key, sweeps // 2, sweeps - sweeps // 2, sums[start:end]
        )
