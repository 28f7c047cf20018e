"""Learn from a new sample, starting at an earlier model's topics, which keep their numbers.

A word is novel if it is far commoner than the earlier model expects. Documents that are full of
such words start in topics of their own, so that a new theme need not take over an old one's number.
"""

from typing import NamedTuple

import numpy as np

from topicscan_udfs.kernels.compiler import kernel
from topicscan_udfs.kernels.documents import FREE, Documents, keep_tokens, owners, take
from topicscan_udfs.lda.chain import add_to_matrix
from topicscan_udfs.lda.sampler import (
    LEAST_ALPHA,
    LEAST_SAMPLING_BETA,
    Sampler,
    Schedule,
    disjoint_costs,
    merge_costs,
    start_at_seeds,
)
from topicscan_udfs.lda.schedule import Watch, run_chain
from topicscan_udfs.topics.inference import TopicCounts, expected, from_counts

# A novel word has this many times the tokens expected, and a few more to allow for chance.
_NOVEL_RATIO, _CHANCE_TOKENS = 3, 5
_UNSEEN_TOKENS = 2  # added to each word's earlier count
_NOVEL_SHARE = 0.12  # of its tokens, from which a document or a topic is novel
_LEAST_NOVEL_TOKENS = 0.005  # the share of the sample that novel documents need for a topic
# Two topics are one if merging them costs under this share of what two distinct ones would.
_LEAST_DISTINCTNESS = 0.25
_EMPTIED = 0.02  # of an average topic's size
_DOCUMENTS_AT_ONCE = 4096


class Start(NamedTuple):
    topics: TopicCounts  # the earlier ones, in the new word numbers
    is_novel: np.ndarray  # per word
    pins: np.ndarray  # per word; a number past the earlier topics makes a new one


def novel_words(documents: Documents, earlier: TopicCounts, earlier_tokens: float) -> np.ndarray:
    """Return, for each word, whether it is far commoner than in the earlier topics."""
    usual = (earlier.counts.sum(axis=1) + _UNSEEN_TOKENS) * len(documents.words) / earlier_tokens
    found = np.bincount(documents.words, minlength=len(usual))
    return found > _NOVEL_RATIO * usual + _CHANCE_TOKENS


@kernel
def _draw_topics(
    documents: Documents, phi: np.ndarray, theta: np.ndarray, uniforms: np.ndarray
) -> np.ndarray:
    topics = np.zeros(len(uniforms), np.uint16)
    for document in range(len(theta)):
        for token in range(documents.offsets[document], documents.offsets[document + 1]):
            masses = np.cumsum(phi[documents.words[token], : theta.shape[1]] * theta[document])
            topics[token] = np.searchsorted(masses[:-1], uniforms[token] * masses[-1])
    return topics


def _earlier_topics(
    documents: Documents, earlier: TopicCounts, random: np.random.Generator, threads: int
) -> np.ndarray:
    """Draw each token's topic from the earlier model's p(z | w, θ)."""
    topics, drawn = from_counts(earlier), []
    is_known = earlier.counts.sum(axis=1) > 0
    for first in range(0, documents.size, _DOCUMENTS_AT_ONCE):
        part = take(documents, np.arange(first, min(first + _DOCUMENTS_AT_ONCE, documents.size)))
        theta = expected(keep_tokens(part, is_known[part.words]), topics, 10, threads)
        theta = np.nan_to_num(theta, nan=1.0)
        drawn.append(_draw_topics(part, topics.phi, theta, random.random(len(part.words))))
    return np.concatenate(drawn)


def _start_new_topics(
    documents: Documents,
    is_novel: np.ndarray,
    topics: np.ndarray,
    old: int,
    least: int,
    random: np.random.Generator,
) -> int:
    """Move tokens of the most novel documents to new topics, and return the number of those."""
    lengths, is_novel = documents.lengths, is_novel[documents.words]
    novelty = keep_tokens(documents, is_novel).lengths / np.maximum(lengths, 1)
    founders = np.flatnonzero(novelty > _NOVEL_SHARE)
    share, asked = lengths[founders].sum() / lengths.sum(), least - old
    new = max(asked, int(np.ceil(old * share)) if share >= _LEAST_NOVEL_TOKENS else 0)
    if len(founders) < (needed := documents.size * asked // least):
        founders = np.argsort(-novelty, kind="stable")[:needed]
        novelty[:] = 1
    if new:
        new_topics, owner = np.full(documents.size, -1), owners(documents)
        new_topics[founders] = old + random.permutation(len(founders)) % new
        # A document with a few novel words keeps most of its old topics.
        is_moving = is_novel | (random.random(len(owner)) < novelty[owner])
        is_moving &= new_topics[owner] >= 0
        topics[is_moving] = new_topics[owner[is_moving]]
    return new


def _needless_merge(sampler: Sampler, old: int, is_novel: np.ndarray) -> np.ndarray | None:
    """Return each topic's number after a merge, if a new topic is like another or is not novel."""
    chain, count = sampler.chain, len(sampler.alpha)
    by_word = np.zeros((len(is_novel), count), np.int32)
    add_to_matrix(chain.words, by_word)
    sizes = chain.totals + 1.0
    distinctness = merge_costs(chain) / disjoint_costs(sizes)
    is_stale = by_word[is_novel].sum(axis=0) / sizes < _NOVEL_SHARE
    for topic in range(count - 1, old - 1, -1):
        # An old topic that has emptied is like any other, but must not get a new theme.
        scores = np.where(sizes > sizes[topic] / 10, distinctness[topic], np.inf)
        partner = int(scores.argmin())
        if is_stale[topic] or scores[partner] < _LEAST_DISTINCTNESS:
            numbers = np.arange(count) - (np.arange(count) > topic)
            numbers[topic] = partner
            return numbers
    return None


def continue_topics(
    documents: Documents,
    start: Start,
    wanted: int | None,
    schedule: Schedule,
    seed: int,
    threads: int,
    watch: Watch,
) -> TopicCounts:
    """Learn at least `wanted` topics. New subjects add topics, whatever that number is."""
    (earlier, is_novel, pins), random = start, np.random.default_rng(seed)
    old = max(len(earlier.alpha), int(pins.max()) + 1)
    least = max(old, wanted or 0)
    topics = _earlier_topics(documents, earlier, random, threads)
    new = _start_new_topics(documents, is_novel, topics, old, least, random)
    start_at_seeds(documents, np.where(pins < len(earlier.alpha), FREE, pins), topics, random)
    pinned = pins[documents.words]
    topics = np.where(pinned == FREE, topics, pinned).astype(np.uint16)
    # A topic that has lost its documents loses its prior too, or it would take over others' words.
    shares = np.bincount(topics, minlength=old + new) / len(topics)
    shares[shares <= _EMPTIED / len(shares)] = 0
    alpha = np.maximum(earlier.alpha.sum() * shares, LEAST_ALPHA)
    if schedule.alpha:
        alpha[:] = schedule.alpha
    beta = schedule.beta or max(earlier.beta, LEAST_SAMPLING_BETA)
    sampler = Sampler(documents, len(is_novel), alpha, beta, seed, threads)
    sampler.start_at(documents, topics, pins)

    def merge_needless(_rounds_left: int) -> None:
        while len(sampler.alpha) > least:
            if (numbers := _needless_merge(sampler, old, is_novel)) is None:
                break
            sampler.renumber_topics(numbers, schedule)

    return run_chain(sampler, schedule, merge_needless, watch)
