"""Fit relevance models, class by class.

In a round, every class samples on its own, against the background that the other classes gave in
the round before. The online model's background is given, and so is the batch model's first one.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from topicscan_udfs.kernels.documents import Documents, document_frequencies, offsets_of, sort_words
from topicscan_udfs.kernels.threads import in_threads
from topicscan_udfs.relevance.roles import BACKGROUND, RELEVANT, RolePriors, Shared, run_chain

# Counts leave a class as whole multiples of 1 / COUNT_SCALE, which add up the same in any order.
COUNT_SCALE = 1 << 16

# One chain over a small class sticks where it starts, so it gets as many as fit in these tokens.
_CHAIN_TOKENS, _MOST_CHAINS = 20_000, 64
# A class that is larger than this, and than every other, counts for less in the background.
_LEAST_DOMINANT_TOKENS = 20_000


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
    background: np.ndarray  # per word, in COUNT_SCALE units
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
    words, slots = np.unique(sort_words(documents).words, return_inverse=True)
    chains = min(max(1, _CHAIN_TOKENS // max(1, len(slots))), _MOST_CHAINS)
    return RelevantSet(
        number,
        words,
        Documents(slots.astype(np.int32), documents.offsets),
        None,
        np.random.default_rng(seed).integers(3, size=(chains, len(slots)), dtype=np.uint8),
        np.zeros(len(words), np.int64),
        np.zeros((len(words), 3)),
    )


def unpack_set(row: tuple[int, Sequence[bytes]], seed: int) -> RelevantSet:
    """From a class's number and the bytes of each document's words."""
    number, packed = row
    words = np.frombuffer(b"".join(packed), np.int32)
    return relevant_set(
        number, Documents(words, offsets_of([len(each) // 4 for each in packed])), seed
    )


def advance(before: RelevantSet, round: Round) -> RelevantSet:
    """The set after one more round. Nothing is changed in place, so a retried task is safe."""
    priors, slots, weight = round.priors, before.documents.words, round.weights[before.number]
    own = before.background * round.is_latent
    counts = np.full((len(before.words), 2), priors.beta)
    counts[:, BACKGROUND] += (round.background[before.words] - own) / COUNT_SCALE
    totals = np.array([round.background_total - own.sum() / COUNT_SCALE, 0]) + priors.beta_total
    steps = np.array([weight * round.is_latent, 1.0])

    roles, means = before.roles.copy(), np.zeros((len(slots), 3))
    keys = np.random.SeedSequence([round.seed, round.number]).generate_state(len(roles), np.uint64)
    burn_in = round.sweeps // 2 if not round.share else 0
    for chain, key in zip(roles, keys, strict=True):
        shared = Shared(counts.copy(), totals.copy(), steps)
        run_chain(
            before.documents, chain, shared, priors, key, burn_in, round.sweeps - burn_in, means
        )

    if before.token_weights is not None:
        means[:, RELEVANT] *= before.token_weights
    by_slot = np.column_stack([np.bincount(slots, role, len(counts)) for role in means.T]) / len(
        roles
    )
    background = np.rint(by_slot[:, BACKGROUND] * weight * COUNT_SCALE).astype(np.int64)
    return before._replace(
        roles=roles, background=background, sums=before.sums + round.share * by_slot
    )


def background_weights(sizes: np.ndarray) -> np.ndarray:
    """A class with most of the tokens would make the background a second topic of its own."""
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
    """Returns the last background. `run` advances every class, and sums their backgrounds.

    `frequencies` are the corpus's word counts, of `total` tokens; `sizes` are the classes' tokens.
    """
    rounds, weights = round_count(plan), background_weights(sizes)
    background = np.rint(frequencies * COUNT_SCALE).astype(np.int64)
    for number in range(rounds):
        is_latent, share = plan.is_batch and number > 0, 2 / rounds * (number >= rounds // 2)
        sweeps = -(-plan.sweeps // rounds)
        summed = run(
            Round(
                number, background, total, is_latent, weights, sweeps, share, plan.priors, plan.seed
            )
        )
        if plan.is_batch:
            background, total = summed, summed.sum() / COUNT_SCALE
    return background / COUNT_SCALE


def token_counts(sets: Iterable[RelevantSet]) -> Iterator[tuple[int, int]]:
    return ((each.number, len(each.documents.words)) for each in sets)


def summed_background(sets: Iterable[RelevantSet], words: int) -> np.ndarray:
    summed = np.zeros(words, np.int64)
    for each in sets:
        summed[each.words] += each.background
    return summed


ClassCounts = tuple[int, np.ndarray, np.ndarray, np.ndarray]  # number; words, their sums, documents


def role_counts(sets: Iterable[RelevantSet]) -> Iterator[ClassCounts]:
    for each in sets:
        yield (
            each.number,
            each.words,
            each.sums,
            document_frequencies(each.documents, len(each.words)),
        )


def stack_counts(parts: Iterable[ClassCounts], shape: tuple[int, int]) -> RoleCounts:
    """`shape` is (C, V)."""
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
    """n_tw (d_tw − 0.9) log²(1 + N / df_w), scaled to sum to 1 for each class.

    By n_tw alone, as the paper ranks, words that one document repeats come first in a small class,
    and everyday words in a large one. d_tw is how many of the class's documents have the word.
    """
    scores, rarity = counts.relevant.copy(), np.log1p(corpus_size / corpus_frequencies)
    scores.data *= (counts.documents.data - 0.9) * rarity[scores.indices] ** 2
    scores.data /= np.repeat(scores.sum(axis=1), np.diff(scores.indptr))
    return scores


def fit_here(
    plan: Plan, sets: Sequence[RelevantSet], frequencies: np.ndarray, total: float, threads: int = 1
) -> RoleCounts:
    """The whole fit in this process, for sets that are here already."""
    states = list(sets)

    def run(round: Round) -> np.ndarray:
        def work(thread: int) -> None:
            states[thread::threads] = [advance(each, round) for each in states[thread::threads]]

        in_threads(threads, work)
        return summed_background(states, len(frequencies))

    run_rounds(
        plan, frequencies, total, np.array([len(each.documents.words) for each in sets]), run
    )
    return stack_counts(role_counts(states), (len(sets), len(frequencies)))
