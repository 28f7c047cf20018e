"""CTRF, the baseline of the GTRF paper (its Equation 3): a linear-chain random field of topics.

    p(z | θ, a) = Π_n θ_{z_n} exp(w_{a_n} [z_n = z_{n−1}]) / Z(θ, a)

The paper leaves the potentials open. Here a chain is a sentence, and the feature a_n says whether
dropped words lie between two neighbours. It cannot name the words, which are what is predicted.
The paper's CTRF approximates Z. With θ a point, the forward recursion gives it exactly, so this
perplexity is a true one, as those of its rivals are.
"""

from typing import NamedTuple

import numpy as np
from numba import njit
from scipy.sparse import csr_array
from scipy.special import logit

from topicscan_udfs.kernels.documents import owners
from topicscan_udfs.readers.graphs import Graphs, sentence_halves
from topicscan_udfs.topics.inference import TopicCounts, from_counts

_STEPS_A_ROUND, _TEST_STEPS = 2, 40
# Chosen on validation rows. The field sharpens θ, so it needs a stronger prior than LDA's.
_ROUNDS, _ALPHA_SCALE = 6, 4
_FIRST_WEIGHT = 2.0
_DOUBT = 0.2  # added to β while learning, as for `edge`


class Ctrf(NamedTuple):
    topics: TopicCounts
    weights: np.ndarray  # w, for adjacent words and for those with dropped words between


class Chains(NamedTuple):
    starts: np.ndarray  # each sentence's first token, and then the number of tokens
    homes: np.ndarray  # each sentence's document
    features: np.ndarray  # a of each token


class Expected(NamedTuple):
    logs: np.ndarray  # of each document's sum over z
    counts: np.ndarray  # of each topic in each document
    agreements: np.ndarray  # neighbours that share a topic, by feature


def chains_of(graphs: Graphs) -> Chains:
    """From graphs that link each word to the one before it."""
    homes = owners(graphs.documents)
    starts = np.flatnonzero(np.diff(homes << 32 | graphs.sentences, prepend=-1))
    return Chains(np.append(starts, len(homes)), homes[starts], graphs.is_indirect.astype(np.int8))


@njit(fastmath={"reassoc"}, error_model="numpy")
def sum_over_topics(
    chains: Chains,
    mixtures: np.ndarray,
    weights: np.ndarray,
    emissions: np.ndarray,
    marginals: np.ndarray,
) -> Expected:
    """Forward and backward. Without `emissions` it gives Z. `marginals` are filled if wanted.

    f_n(k) ∝ θ_k Φ_k,w_n (1 + (e^w − 1) f_{n−1}(k)),    Σ_k f_n(k) = 1
    """
    (starts, homes, features), size, bonuses = chains, mixtures.shape[1], np.expm1(weights)
    found = Expected(np.zeros(len(mixtures)), np.zeros(mixtures.shape), np.zeros(len(weights)))
    forward = np.zeros((np.diff(starts).max() + 1, size))  # Row 0 is before the first word.
    marginal, ones = np.zeros(size), np.ones(size, emissions.dtype)
    for chain, home in enumerate(homes):
        first, end = starts[chain], starts[chain + 1]
        for token in range(first, end):
            row, bonus, mass = token - first, bonuses[features[token]], 0.0
            emitted = emissions[token] if len(emissions) else ones
            for k in range(size):
                forward[row + 1, k] = mixtures[home, k] * emitted[k] * (1 + bonus * forward[row, k])
                mass += forward[row + 1, k]
            for k in range(size):
                forward[row + 1, k] *= 1 / mass
            found.logs[home] += np.log(mass)
        marginal[:] = forward[end - first]
        for token in range(end - 1, first - 1, -1):
            for k in range(size):
                found.counts[home, k] += marginal[k]
            if len(marginals):
                for k in range(size):
                    marginals[token, k] = marginal[k]
            row, bonus, total, same = token - first, bonuses[features[token]], 0.0, 0.0
            for k in range(size):
                marginal[k] /= 1 + bonus * forward[row, k]
                total += marginal[k]
                same += marginal[k] * forward[row, k]
            found.agreements[features[token]] += (1 + bonus) * same
            for k in range(size):
                marginal[k] = forward[row, k] * (total + bonus * marginal[k])
    return found


_NONE = np.zeros((0, 0), np.float32)


def with_and_without_words(
    chains: Chains,
    mixtures: np.ndarray,
    weights: np.ndarray,
    emissions: np.ndarray,
    marginals: np.ndarray = _NONE,
) -> tuple[Expected, Expected]:
    """The difference of their logs is log p(w | θ), and those of the rest are its gradients."""
    return (
        sum_over_topics(chains, mixtures, weights, emissions, marginals),
        sum_over_topics(chains, mixtures, weights, _NONE, _NONE),
    )


def climb(
    chains: Chains, mixtures: np.ndarray, model: Ctrf, emissions: np.ndarray, steps: int
) -> np.ndarray:
    """Raise log p(w | θ) + Σ α_k log θ_k. A document takes no step that lowers it.

    θ_k ← θ_k ((E[n_k | w] + α_k) / (E[n_k] + θ_k Σα))^η
    """
    alpha = model.topics.alpha

    def look(at: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        given, free = with_and_without_words(chains, at, model.weights, emissions)
        ratios = (given.counts + alpha) / (free.counts + at * alpha.sum())
        return given.logs - free.logs + np.log(at) @ alpha, ratios

    (heights, ratios), strides = look(mixtures), np.full((len(mixtures), 1), 0.5)
    for _ in range(steps):
        tried = mixtures * ratios**strides
        tried /= tried.sum(axis=1, keepdims=True)
        new_heights, new_ratios = look(tried)
        rose = (new_heights >= heights)[:, None]
        mixtures, ratios = np.where(rose, tried, mixtures), np.where(rose, new_ratios, ratios)
        heights = np.maximum(heights, new_heights)
        strides = np.where(rose, np.minimum(1.25 * strides, 1), strides / 3)
    return mixtures


def _emissions(topics: TopicCounts, graphs: Graphs) -> np.ndarray:
    return from_counts(topics).phi[:, : len(topics.alpha)][graphs.documents.words]


def infer_ctrf(model: Ctrf, graphs: Graphs) -> np.ndarray:
    size = len(model.topics.alpha)
    even = np.full((graphs.documents.size, size), 1 / size)
    return climb(chains_of(graphs), even, model, _emissions(model.topics, graphs), _TEST_STEPS)


def _adding(groups: np.ndarray, size: int) -> csr_array:
    """The matrix that sums tokens' rows by their groups."""
    cells = groups, np.arange(len(groups))
    return csr_array((np.ones(len(groups), np.float32), cells), (size, len(groups)))


def fit_ctrf(graphs: Graphs, start: TopicCounts, rounds: int = _ROUNDS) -> Ctrf:
    """EM. Like `edge`, it judges a document by topics without that document's own counts."""
    start = start._replace(alpha=_ALPHA_SCALE * start.alpha)
    chains, words, size = chains_of(graphs), graphs.documents.words, start.counts.shape[0]
    _, bags = np.unique(owners(graphs.documents) * size + words, return_inverse=True)
    by_word, by_bag = _adding(words, size), _adding(bags, bags.max() + 1)
    links = np.bincount(np.delete(chains.features, chains.starts[:-1]), minlength=2)
    model, emissions = Ctrf(start, np.full(2, _FIRST_WEIGHT)), _emissions(start, graphs)
    mixtures, marginals = infer_ctrf(model, graphs), np.zeros_like(emissions)
    shares, beta = None, np.float32(start.beta + _DOUBT)
    for _ in range(rounds):
        mixtures = climb(chains, mixtures, model, emissions, _STEPS_A_ROUND)
        given, free = with_and_without_words(chains, mixtures, model.weights, emissions, marginals)
        found, expected = (logit((each.agreements + 1) / (links + 2)) for each in (given, free))
        # Two documents that share a rare word would otherwise swap its topics in every round.
        shares = marginals.copy() if shares is None else 0.25 * shares + 0.75 * marginals
        counts = by_word @ shares
        model = Ctrf(start._replace(counts=csr_array(counts)), model.weights + found - expected)
        others = np.maximum(counts[words] - (by_bag @ shares)[bags], 0)
        emissions = (others + beta) / (counts.sum(axis=0) + np.float32(size) * beta)
    return model


def ctrf_perplexity(model: Ctrf, graphs: Graphs) -> float:
    """By the protocol of `topicscan evaluate`."""
    seen, scored = sentence_halves(graphs)
    given, free = with_and_without_words(
        chains_of(scored), infer_ctrf(model, seen), model.weights, _emissions(model.topics, scored)
    )
    return float(np.exp((free.logs - given.logs).sum() / len(scored.heads)))
