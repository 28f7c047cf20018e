"""Judge candidate chains: a number of topics by held-out documents, and a seed by its fit."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from topicscan_udfs.kernels.documents import Documents, take
from topicscan_udfs.lda.coherence import TOP_WORDS, coherence, top_words_of
from topicscan_udfs.lda.completion import halves, log_likelihoods
from topicscan_udfs.lda.inference import expected
from topicscan_udfs.lda.learning import fit_topics
from topicscan_udfs.lda.priors import SMALL_SAMPLE_TOKENS
from topicscan_udfs.lda.sampler import Schedule
from topicscan_udfs.lda.topics import from_counts, ranked_columns

_HELD_OUT_STEP = 5
_MOST_HELD_OUT = 5_000
# Doubling K must gain this share of what the best doublings gained, or the curve has levelled off.
_LEAST_GAIN = 0.15
_NPMI_TOLERANCE = 0.1
_CHAINS, _MOST_RETRIED_TOPICS = 4, 50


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
        shape = self.vocabulary_size, topics
        counts = fit_topics(self.training, shape, self.schedule, self.seed, threads)
        dense, (seen, scored) = from_counts(counts), halves(self.held_out)
        mixtures = expected(seen, dense, 10, threads)
        mean_log = log_likelihoods(scored, dense.phi, mixtures).sum() / len(scored.words)
        top = top_words_of(ranked_columns(counts.counts.T.tocsr(), TOP_WORDS), shape[0])
        median = np.median(coherence(self.training, top))
        return Candidate(topics, float(np.exp(-mean_log)), float(median))


def hold_out(documents: Documents, most_tokens: int) -> tuple[Documents, Documents]:
    """Documents to learn from, and others to score. A sample's order is as good as random."""
    rows = np.flatnonzero(documents.lengths > 1)
    held_out = rows[_HELD_OUT_STEP - 1 :: _HELD_OUT_STEP][:_MOST_HELD_OUT]
    rest = np.setdiff1d(rows, held_out)
    lengths = documents.lengths[rest]
    return take(documents, rest[lengths.cumsum() - lengths < most_tokens]), take(
        documents, held_out
    )


def best_of(candidates: Sequence[Candidate], unigram_perplexity: float) -> Candidate:
    """Where perplexity levels off. If it never does, the last with nearly the best coherence."""
    ordered = sorted(candidates)
    topics, perplexity, npmi = np.array(ordered).T
    gains, doublings = np.log(unigram_perplexity / perplexity), np.log2(topics)
    price = _LEAST_GAIN * max((gains / np.maximum(doublings, 1)).max(), 0)
    place = int(np.argmax(gains - price * doublings))
    if place == len(ordered) - 1:
        place = np.flatnonzero(npmi >= npmi.max() - _NPMI_TOLERANCE * abs(npmi.max()))[-1]
    return ordered[place]


def best_seed(
    documents: Documents,
    shape: tuple[int, int],
    schedule: Schedule,
    seed: int,
    pins: np.ndarray | None,
) -> int:
    """One chain over a small sample often sticks, so that gets the best of several."""
    if len(documents.words) >= SMALL_SAMPLE_TOKENS or shape[1] > _MOST_RETRIED_TOPICS:
        return seed

    def likelihood(tried: int) -> float:
        topics = from_counts(fit_topics(documents, shape, schedule, tried, pins=pins))
        return log_likelihoods(documents, topics.phi, expected(documents, topics, 10)).sum()

    return max(range(_CHAINS * seed, _CHAINS * (seed + 1)), key=likelihood)
