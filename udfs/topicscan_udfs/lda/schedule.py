"""Run a chain from its start to its average, and choose among numbers of topics and seeds."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from topicscan_udfs.kernels.documents import FREE, Documents, take
from topicscan_udfs.lda.sampler import (
    LEAST_SAMPLING_BETA,
    SMALL_SAMPLE_TOKENS,
    Sampler,
    Schedule,
    cheapest_merges,
    prior_limits,
    spare_topics,
    start_at_seeds,
)
from topicscan_udfs.topics.inference import TopicCounts, expected, from_counts, ranked_columns
from topicscan_udfs.topics.scores import TOP_WORDS, coherence, halves, log_likelihoods, top_words_of

_PRIOR_INTERVAL = 10  # the sweeps between two fits of the priors
_MERGE_ROUNDS, _AVERAGED_FROM = (0.15, 0.2, 0.25, 0.3, 0.35), 0.5  # as shares of the sweeps
# A small α keeps the topic lists short from the first sweeps on.
_FIRST_ALPHA_TOTAL = 5.0

_HELD_OUT_STEP, _MOST_HELD_OUT = 5, 5_000
# Doubling K must gain this share of what the best doublings gained, or the curve has levelled off.
_LEAST_GAIN = 0.15
_NPMI_TOLERANCE = 0.1  # of the best coherence
_CHAINS, _MOST_RETRIED_TOPICS = 4, 50  # for a small sample

Watch = Callable[[int, Sampler], None]  # called after each sweep, with the number done
# Changes the tokens' first topics: (documents, words, topics, allowed topics, seed, threads).
PlaceTokens = Callable[[Documents, int, np.ndarray, range, int, int], None]


def run_chain(
    sampler: Sampler, schedule: Schedule, merge: Callable[[int], None], watch: Watch
) -> TopicCounts:
    """Run all the sweeps, and return the average counts of the later ones.

    `merge` is called in a few early sweeps, with the number of its calls still to come.
    """
    sweeps = schedule.sweeps
    merge_rounds = [int(share * sweeps) for share in _MERGE_ROUNDS]
    first_averaged = int(_AVERAGED_FROM * sweeps)
    for sweep in range(sweeps):
        sampler.sweep()
        if (sweep + 1) % _PRIOR_INTERVAL == 0:
            sampler.fit_priors(schedule)
        while merge_rounds[:1] == [sweep]:
            merge(len(merge_rounds))
            del merge_rounds[0]
        if sweep == first_averaged:
            sums = np.zeros((len(sampler.is_pinned), len(sampler.alpha)), np.int64)
        if sweep >= first_averaged:
            sampler.add_word_counts(sums)
        watch(sweep + 1, sampler)
    counts = csr_array(sums) / (sweeps - first_averaged)
    return TopicCounts(counts, sampler.alpha, schedule.beta or sampler.fitted_beta())


def fit_topics(
    documents: Documents,
    shape: tuple[int, int],
    schedule: Schedule,
    seed: int,
    threads: int = 1,
    watch: Watch = lambda done, sampler: None,
    pins: np.ndarray | None = None,
    place_tokens: PlaceTokens | None = None,
) -> TopicCounts:
    """Fit LDA of `shape` (V, K). Pinned topics come first, and then the others by size."""
    vocabulary_size, topics = shape
    pinned = 0 if pins is None else int(pins.max()) + 1
    at_first = topics + spare_topics(topics - pinned)
    alpha_total = min(_FIRST_ALPHA_TOTAL, prior_limits(documents.lengths)[0])
    alpha = np.full(at_first, schedule.alpha or alpha_total / at_first)
    beta = schedule.beta or LEAST_SAMPLING_BETA
    sampler = Sampler(documents, vocabulary_size, alpha, beta, seed, threads)
    if pinned or place_tokens:
        pins = np.full(vocabulary_size, FREE) if pins is None else pins
        random = np.random.default_rng(seed)
        first_free = pinned if pinned < topics else 0
        start = random.integers(first_free, at_first, len(documents.words), np.uint16)
        if place_tokens:
            choices = range(first_free, at_first)
            place_tokens(documents, vocabulary_size, start, choices, seed, threads)
        start_at_seeds(documents, pins, start, random)
        sampler.start_at(documents, start, pins)

    def merge(rounds_left: int) -> None:
        if merges := (len(sampler.alpha) - topics) // rounds_left:
            numbers = cheapest_merges(sampler.chain, merges, pinned, threads)
            sampler.renumber_topics(numbers, schedule)

    return largest_first(run_chain(sampler, schedule, merge, watch), pinned)


def largest_first(model: TopicCounts, fixed: int) -> TopicCounts:
    """Sort the topics by size. The first `fixed` stay where they are."""
    counts, alpha, beta = model
    order = np.r_[:fixed, fixed + np.argsort(-counts.sum(axis=0)[fixed:], kind="stable")]
    return TopicCounts(counts[:, order].sorted_indices(), alpha[order], beta)


class Candidate(NamedTuple):
    topics: int
    perplexity: float  # of the held-out documents
    median_npmi: float  # which a few topics of boilerplate do not sway


class Trial(NamedTuple):
    training: Documents
    held_out: Documents
    vocabulary_size: int
    schedule: Schedule
    seed: int

    def judge(self, topics: int, threads: int = 1) -> Candidate:
        """Fit so many topics, and score them on the held-out documents."""
        shape = self.vocabulary_size, topics
        counts = fit_topics(self.training, shape, self.schedule, self.seed, threads)
        dense, (seen, scored) = from_counts(counts), halves(self.held_out)
        mixtures = expected(seen, dense, 10, threads)
        mean_log = log_likelihoods(scored, dense.phi, mixtures).sum() / len(scored.words)
        top = top_words_of(ranked_columns(counts.counts.T.tocsr(), TOP_WORDS), shape[0])
        median = np.median(coherence(self.training, top))
        return Candidate(topics, float(np.exp(-mean_log)), float(median))


def hold_out(documents: Documents, most_tokens: int) -> tuple[Documents, Documents]:
    """Return documents to learn from, and others to score. A sample is in random order."""
    rows = np.flatnonzero(documents.lengths > 1)
    held_out = rows[_HELD_OUT_STEP - 1 :: _HELD_OUT_STEP][:_MOST_HELD_OUT]
    rest = np.setdiff1d(rows, held_out)
    lengths = documents.lengths[rest]
    training = rest[lengths.cumsum() - lengths < most_tokens]
    return take(documents, training), take(documents, held_out)


def best_of(candidates: Sequence[Candidate], unigram_perplexity: float) -> Candidate:
    """Return where perplexity levels off, or else the last with nearly the best coherence."""
    ordered = sorted(candidates)
    topics, perplexity, npmi = np.array(ordered).T
    gains, doublings = np.log(unigram_perplexity / perplexity), np.log2(topics)
    price = _LEAST_GAIN * max((gains / np.maximum(doublings, 1)).max(), 0)
    index = int(np.argmax(gains - price * doublings))
    if index == len(ordered) - 1:
        index = np.flatnonzero(npmi >= npmi.max() - _NPMI_TOLERANCE * abs(npmi.max()))[-1]
    return ordered[index]


def best_seed(
    documents: Documents,
    shape: tuple[int, int],
    schedule: Schedule,
    seed: int,
    pins: np.ndarray | None,
) -> int:
    """Return the seed to use. A small sample's chain often sticks, so it gets the best of a few."""
    if len(documents.words) >= SMALL_SAMPLE_TOKENS or shape[1] > _MOST_RETRIED_TOPICS:
        return seed

    def likelihood(tried: int) -> float:
        topics = from_counts(fit_topics(documents, shape, schedule, tried, pins=pins))
        return log_likelihoods(documents, topics.phi, expected(documents, topics, 10)).sum()

    return max(range(_CHAINS * seed, _CHAINS * (seed + 1)), key=likelihood)
