"""Gibbs sampling of roles: a token is background, relevant to its document's class, or other.

    p(z = r) ∝ (n_dr + α) (n_rw + β) / (n_r + Vβ)

"Other" is the document's own topic. A document's tokens are sorted by word, so that topic's count
of the current word is one number, found when the word's tokens are reached.

Classes are fitted in rounds. In each, a class samples on its own, against the background that the
others gave in the round before. The online model's background is given, as is a batch fit's first.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from topicscan_udfs.kernels.compiler import in_threads, inlined, kernel, tight_kernel, unsigned
from topicscan_udfs.kernels.documents import Documents, document_frequencies, offsets_of, sort_words
from topicscan_udfs.kernels.randomness import substream, uniform

BACKGROUND, RELEVANT, OTHER = range(3)

# Counts leave a class as whole multiples of 1 / _COUNT_SCALE, which add up the same in any order.
_COUNT_SCALE = 1 << 16
# One chain over a small class sticks where it starts, so it gets as many as fit in these tokens.
_CHAIN_TOKENS, _MOST_CHAINS = 20_000, 64
# A class that is larger than this, and than every other, counts for less in the background.
_LEAST_DOMINANT_TOKENS = 20_000


class RolePriors(NamedTuple):
    alpha: float
    beta: float
    beta_total: float  # Vβ


def usual_alpha(mean_length: float) -> float:
    """Return the α at which the three together weigh a quarter of an average document.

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
    """Add `tokens` of a word to a role's counts. `sizes` is the document's n_dr."""
    sizes[role] += tokens
    if role != OTHER:
        shared.counts[slot, role] += tokens * shared.steps[role]
        shared.totals[role] += tokens * shared.steps[role]


@inlined
def _pick(masses: tuple[float, float, float], draw: np.float32) -> np.uint64:
    point = draw * (masses[0] + masses[1] + masses[2])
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
    """Return each role's mass for a token that follows `more` others of its word into it."""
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
    draw: np.float32,
) -> None:
    """Redraw a word's repeats as one, since with a small β they hold each other in their role."""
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
    role = _pick((background, relevant, other), draw)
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


class RelevantSet(NamedTuple):
    """A class's documents, and the state of its chains."""

    number: int
    words: np.ndarray  # slot -> word
    documents: Documents  # of slots
    token_weights: np.ndarray | None  # in the class's topic, where documents are weighted
    roles: np.ndarray  # [chain, token]
    background: np.ndarray  # per slot: what it gave to the last round's background
    sums: np.ndarray  # [slot, role], over the averaged rounds


class Round(NamedTuple):
    number: int
    background: np.ndarray  # per word, in _COUNT_SCALE units
    background_total: float  # in tokens; the words may be a part of the vocabulary
    is_latent: bool  # whether the background holds the classes' own counts, and so moves
    weights: np.ndarray  # per class: of its tokens in the background
    sweeps: int
    share: float  # of the final average
    priors: RolePriors
    seed: int


class Plan(NamedTuple):
    is_batch: bool
    sweeps: int
    priors: RolePriors
    seed: int


class RoleCounts(NamedTuple):
    relevant: csr_array  # C x V: n_tw
    whole: csr_array  # C x V: the class's tokens of the word, in any role
    documents: csr_array  # C x V: the class's documents that have the word
    background: np.ndarray  # per word: its tokens that were background, in all classes


def relevant_set(number: int, documents: Documents, seed: int) -> RelevantSet:
    """Return class `number` before its first round, with random roles."""
    words, slots = np.unique(sort_words(documents).words, return_inverse=True)
    slotted = Documents(slots.astype(np.int32), documents.offsets)
    chains = min(max(1, _CHAIN_TOKENS // max(1, len(slots))), _MOST_CHAINS)
    roles = np.random.default_rng(seed).integers(3, size=(chains, len(slots)), dtype=np.uint8)
    background, sums = np.zeros(len(words), np.int64), np.zeros((len(words), 3))
    return RelevantSet(number, words, slotted, None, roles, background, sums)


def unpack_set(row: tuple[int, Sequence[bytes]], seed: int) -> RelevantSet:
    """Return a new set from a class's number and the bytes of each document's words."""
    number, packed = row
    words = np.frombuffer(b"".join(packed), np.int32)
    offsets = offsets_of([len(each) // 4 for each in packed])
    return relevant_set(number, Documents(words, offsets), seed)


def advance(before: RelevantSet, round: Round) -> RelevantSet:
    """Return the set after one more round. Nothing is changed in place, so a retry is safe."""
    priors, slots, weight = round.priors, before.documents.words, round.weights[before.number]
    own = before.background * round.is_latent
    counts = np.full((len(before.words), 2), priors.beta)
    counts[:, BACKGROUND] += (round.background[before.words] - own) / _COUNT_SCALE
    totals = np.array([round.background_total - own.sum() / _COUNT_SCALE, 0]) + priors.beta_total
    steps = np.array([weight * round.is_latent, 1.0])

    roles, means = before.roles.copy(), np.zeros((len(slots), 3))
    keys = np.random.SeedSequence([round.seed, round.number]).generate_state(len(roles), np.uint64)
    burn_in = 0 if round.share else round.sweeps // 2
    averaged = round.sweeps - burn_in
    for chain, key in zip(roles, keys, strict=True):
        shared = Shared(counts.copy(), totals.copy(), steps)
        run_chain(before.documents, chain, shared, priors, key, burn_in, averaged, means)

    if before.token_weights is not None:
        means[:, RELEVANT] *= before.token_weights
    all_chains = np.column_stack([np.bincount(slots, role, len(counts)) for role in means.T])
    by_slot = all_chains / len(roles)
    background = np.rint(by_slot[:, BACKGROUND] * weight * _COUNT_SCALE).astype(np.int64)
    sums = before.sums + round.share * by_slot
    return before._replace(roles=roles, background=background, sums=sums)


def _background_weights(sizes: np.ndarray) -> np.ndarray:
    """Weigh down a dominant class, which would make the background a second topic of its own."""
    second_largest = np.sort(sizes)[-2] if len(sizes) > 1 else sizes.max()
    return np.minimum(1, max(second_largest, _LEAST_DOMINANT_TOKENS) / np.maximum(sizes, 1))


def round_count(plan: Plan) -> int:
    return 8 if plan.is_batch else 2


def run_rounds(
    plan: Plan,
    frequencies: np.ndarray,
    total: float,
    sizes: np.ndarray,
    run: Callable[[Round], np.ndarray],
) -> np.ndarray:
    """Run all rounds, and return the last background. `run` advances and sums every class.

    `frequencies` are the corpus's word counts, of `total` tokens; `sizes` are the classes' tokens.
    """
    rounds, weights = round_count(plan), _background_weights(sizes)
    sweeps, priors, seed = -(-plan.sweeps // rounds), plan.priors, plan.seed
    background = np.rint(frequencies * _COUNT_SCALE).astype(np.int64)
    for number in range(rounds):
        is_latent = plan.is_batch and number > 0
        share = 2 / rounds if number >= rounds // 2 else 0.0
        summed = run(
            Round(number, background, total, is_latent, weights, sweeps, share, priors, seed)
        )
        if plan.is_batch:
            background, total = summed, summed.sum() / _COUNT_SCALE
    return background / _COUNT_SCALE


def token_counts(sets: Iterable[RelevantSet]) -> Iterator[tuple[int, int]]:
    return ((each.number, len(each.documents.words)) for each in sets)


def summed_background(sets: Iterable[RelevantSet], words: int) -> np.ndarray:
    summed = np.zeros(words, np.int64)
    for each in sets:
        summed[each.words] += each.background
    return summed


_ClassCounts = tuple[int, np.ndarray, np.ndarray, np.ndarray]  # as `role_counts` gives them


def role_counts(sets: Iterable[RelevantSet]) -> Iterator[_ClassCounts]:
    """Yield each class's number and words, and those words' role sums and document frequencies."""
    for each in sets:
        frequencies = document_frequencies(each.documents, len(each.words))
        yield each.number, each.words, each.sums, frequencies


def stack_counts(parts: Iterable[_ClassCounts], shape: tuple[int, int]) -> RoleCounts:
    """Stack the classes' counts into matrices of `shape`, which is (C, V)."""
    numbers, words, sums, documents = zip(*sorted(parts, key=itemgetter(0)), strict=True)
    cells = np.repeat(numbers, [*map(len, words)]), np.concatenate(words)
    counts = np.concatenate(sums)
    return RoleCounts(
        csr_array((counts[:, RELEVANT], cells), shape),
        csr_array((counts.sum(axis=1), cells), shape),
        csr_array((np.concatenate(documents), cells), shape),
        np.bincount(cells[1], counts[:, BACKGROUND], shape[1]),
    )


def keyword_scores(
    counts: RoleCounts, corpus_frequencies: np.ndarray, corpus_size: int
) -> csr_array:
    """Return n_tw (d_tw − 0.9) log²(1 + N / df_w), scaled to sum to 1 for each class.

    By n_tw alone, as the paper ranks, words that one document repeats come first in a small class,
    and everyday words in a large one. d_tw is how many of the class's documents have the word.
    """
    scores, rarity = counts.relevant.copy(), np.log1p(corpus_size / corpus_frequencies)
    scores.data *= (counts.documents.data - 0.9) * rarity[scores.indices] ** 2
    scores.data /= np.repeat(scores.sum(axis=1), np.diff(scores.indptr))
    return scores


def fit_in_process(
    plan: Plan, sets: Sequence[RelevantSet], frequencies: np.ndarray, total: float, threads: int = 1
) -> RoleCounts:
    """Run the whole fit in this process, with no Spark."""
    states = list(sets)

    def run(round: Round) -> np.ndarray:
        def work(thread: int) -> None:
            states[thread::threads] = [advance(each, round) for each in states[thread::threads]]

        in_threads(threads, work)
        return summed_background(states, len(frequencies))

    sizes = np.array([len(each.documents.words) for each in sets])
    run_rounds(plan, frequencies, total, sizes, run)
    return stack_counts(role_counts(states), (len(sets), len(frequencies)))
