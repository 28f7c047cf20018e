"""Find rare themes among the documents that a model explains badly.

A group starts as the documents of one suspect word. Its key words are those that it has far more
often than its documents' topics would give. These choose its documents anew, each by the counts of
the others, until it settles.
"""

from collections.abc import Iterator
from functools import partial
from itertools import compress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array, diags_array
from scipy.special import gammainc

from topicscan.passes.rare_topics import RARE_SHARE, four_digits
from topicscan.spark.resident import Resident
from topicscan.text.vocabulary import Vocabulary
from topicscan.topics.model import TopicModel
from topicscan_udfs.kernels.documents import Documents, concatenate, take
from topicscan_udfs.passes import Bags, Ranking, keep_by_words, keeping_probabilities, rank_words
from topicscan_udfs.topics.inference import from_counts
from topicscan_udfs.topics.rare import (
    RANKS,
    Fits,
    Lifts,
    RareTest,
    RareTheme,
    bags_of,
    ranks_of,
    usual_fits,
)

_BAD_RANK = 0.3  # as a share of RANKS
_LEAST_SEED_DOCUMENTS = 8  # distinct ones, of a word that starts a group
_LEAST_FOUNDERS, _LEAST_SIZE = 5, 12  # documents, to grow a group and to make it a theme
_MOST_JUDGED = 400  # of a group's documents, which give its key words
_ROUNDS, _LENIENT_ROUNDS, _LENIENCE = 8, 4, 0.7  # The first rounds have a lower threshold.
_COPY, _NEAR_COPY, _COPIED_WORDS = 0.85, 0.3, 2  # two cosines, and the words in common
_JOINING_SHARE = 0.1  # A word that this share of a group has is what joins it.
_LEAST_PART, _MOST_OVERLAP, _PARTING_ROUNDS = 25, 0.25, 2  # to split a group
_KEY_RATIO, _LEAST_KEY_USES, _DISCOUNT, _MOST_KEYS = 3, 1.5, 0.5, 500
_MOST_KEY_SHARE = 0.8  # of a group's tokens
# The test counts each word as new evidence, which is timid for few words and rash for many.
_BELOW_PRIOR, _OF_MEDIAN = 2.5, 0.5
_MARGIN = 1.5  # A group must not grow by its doubtful documents, but a scan should count them.
_LEAST_STRENGTH = 1.0
# These keep noise out. A theme's documents each have a few of its leading words. Or they have one,
# and are then about as predictable as other documents.
_LEADING_SHARE, _LEADING_USES, _LEADING_WORDS, _MOST_SURPRISE = 0.15, 4, 2.5, 0.8

_MOST_CLAIMED, _CLAIM_CHANCE = 1.5, 0.01  # times its share; and the chance of so many by accident
# These bound what a search brings to the driver.
_MOST_SEEDS, _DOCUMENTS_PER_SEED, _MOST_TOKENS = 1_500, 100, 10_000_000


class _Pool(NamedTuple):
    """Distinct documents that were kept from a corpus, in an order that is as good as random."""

    documents: Documents
    ranks: np.ndarray
    copies: np.ndarray
    probabilities: np.ndarray  # that each had of being kept
    frequencies: np.ndarray  # each word's documents, in the corpus
    corpus_size: float


class _Group(NamedTuple):
    members: np.ndarray
    weights: np.ndarray  # of the first members. Near copies share the weight of one.
    keys: np.ndarray  # its key words
    excess: np.ndarray  # uses of the key words, beyond those expected
    outside: np.ndarray  # their probabilities in other documents
    tokens: float
    surprise: float  # per word, beyond that of the corpus

    @property
    def rates(self) -> np.ndarray:
        return self.excess / max(self.tokens, self.excess.sum() / _MOST_KEY_SHARE)


def _suspect_words(
    frequencies: np.ndarray, rank_sums: np.ndarray, is_rare: np.ndarray
) -> np.ndarray:
    """Return the rare words whose distinct documents are explained badly, the worst first."""
    means = (rank_sums / RANKS + 1.5) / (frequencies + 3)
    found = np.flatnonzero((frequencies >= _LEAST_SEED_DOCUMENTS) & is_rare & (means < _BAD_RANK))
    return found[np.argsort(means[found], kind="stable")]


def _are_within(cosine: float, rows: csr_array) -> np.ndarray:
    """Return, for each pair of rows, whether their cosine is at least this."""
    products = (rows @ rows.T).toarray()
    norms = np.sqrt(products.diagonal())
    return products >= cosine * np.outer(norms, norms)


class _Grower:
    """Grows groups of a pool's documents, and judges them as themes."""

    def __init__(self, pool: _Pool, lifts: Lifts) -> None:
        self._pool, self._lifts = pool, lifts
        self._bags = bags_of(pool.documents, len(pool.frequencies))
        self._mixtures = lifts.mixtures(self._bags)
        self.by_word = lifts.of(self._bags, self._mixtures).tocsc()
        self._stands_for = pool.copies / pool.probabilities  # so many documents of the corpus
        self._lengths, frequencies = np.diff(self._bags.indptr), pool.frequencies.clip(1)
        self._usual = frequencies / frequencies.sum()
        self._entropy = -(self._usual * np.log(self._usual)).sum()
        self._idf = np.log(pool.corpus_size / frequencies).clip(0.1)

    def _weights(self, bags: csr_array, words: np.ndarray) -> np.ndarray:
        """Return 1 over each document's near copies: those alike even without the joining words."""
        idf, uses = self._idf[words], bags.sum(axis=0)
        is_first = np.arange(len(words)) == (uses * idf).argmax()
        is_joining = is_first | (uses >= max(_JOINING_SHARE * bags.shape[0], _LEAST_SEED_DOCUMENTS))
        whole, most, rest = (bags @ diags_array(idf * kept) for kept in (1, ~is_first, ~is_joining))
        are_near = _are_within(_NEAR_COPY, most) & _are_within(_NEAR_COPY, rest)
        are_near &= (rest.sign() @ bags.T).toarray() >= _COPIED_WORDS
        return 1 / (are_near | _are_within(_COPY, whole)).sum(axis=1).clip(1)

    def _group_of(self, members: np.ndarray) -> _Group:
        first = members[:_MOST_JUDGED]
        words = np.unique(self._bags[first].indices)
        bags, frequencies = self._bags[first][:, words], self._pool.frequencies[words]
        weights = self._weights(bags, words)
        uses, lengths = bags.T @ weights, self._lengths[first] * weights
        inside = self._stands_for[members] @ self._bags[members][:, words]
        outside = self._usual[words] * ((frequencies - inside).clip(0) + 1) / (frequencies + 1)
        tokens = lengths.sum()
        mixture = (self._mixtures[first] * lengths[:, None]).sum(axis=0) / tokens
        every = csr_array((np.ones(len(words)), words, [0, len(words)]), (1, len(self._usual)))
        due = tokens * outside * self._lifts.of(every, mixture[None].astype(np.float32)).data
        keys = np.flatnonzero((uses > _LEAST_KEY_USES) & (uses > _KEY_RATIO * due))
        keys = keys[np.argsort((due - uses)[keys], kind="stable")[:_MOST_KEYS]]
        excess, own = (uses - due)[keys] - _DISCOUNT, np.zeros(len(words))
        own[keys] = (excess - 1) * (excess >= _LEADING_USES) / tokens  # Others may be accidents.
        logs = np.log(own + (1 - own.sum()) * self._usual[words])
        surprise = -(uses * logs).sum() / uses.sum() - self._entropy
        return _Group(members, weights, words[keys], excess, outside[keys], tokens, surprise)

    def _scores(self, group: _Group) -> np.ndarray:
        """Return each document's `log_odds`, with a member's own words taken out of the group's."""
        cells, rates = self.by_word[:, group.keys].tocoo(), group.rates
        own, rest = np.zeros(len(self._lengths)), 1 - rates.sum()
        own[group.members[:_MOST_JUDGED]] = group.weights
        others = rates[cells.col] * (1 - own[cells.row] / group.excess[cells.col]).clip(0)
        gains = np.log1p(others / (rest * group.outside[cells.col] * cells.data))
        sums = np.bincount(cells.row, gains, len(own))
        return np.where(sums > 0, sums + self._lengths * np.log(rest), -np.inf)

    def _threshold(self, group: _Group, scores: np.ndarray) -> float:
        size = (1 / self._pool.probabilities[group.members]).sum()
        prior = np.log(max(self._pool.corpus_size / size, 1))
        return float(max(prior - _BELOW_PRIOR, _OF_MEDIAN * np.median(scores[group.members]), 1))

    def grown(self, members: np.ndarray) -> _Group | None:
        """Return the group that these documents settle into, unless it dwindles."""
        for done in range(_ROUNDS):
            if (group := self._group_of(members)).weights.sum() < _LEAST_FOUNDERS:
                return None
            scores, factor = self._scores(group), _LENIENCE if done < _LENIENT_ROUNDS else 1
            chosen = np.flatnonzero(scores > self._threshold(group, scores) * factor)
            if len(chosen) < _LEAST_FOUNDERS:
                return None
            if done >= _LENIENT_ROUNDS and np.array_equal(chosen, members):
                break
            members = chosen
        return self._group_of(members)

    def _cores(self, group: _Group, seeds: np.ndarray) -> Iterator[np.ndarray]:
        """Yield the documents of each suspect key word that seldom occurs with a commoner one."""
        bags = self._bags[group.members][:, np.intersect1d(group.keys, seeds)].toarray() > 0
        is_covered = np.zeros(len(bags), bool)
        for has_word in bags.T[np.argsort(-bags.sum(axis=0), kind="stable")]:
            if has_word.sum() >= _LEAST_PART and is_covered[has_word].mean() <= _MOST_OVERLAP:
                is_covered |= has_word
                yield group.members[has_word]

    def parts(self, group: _Group, seeds: np.ndarray) -> list[_Group]:
        """Split a group that neighbouring themes have grown into together."""
        parts, members = [*self._cores(group, seeds)], group.members
        for _ in range(_PARTING_ROUNDS):
            if len(parts) < 2:
                break
            scores = [self._scores(self._group_of(part))[members] for part in parts]
            best = np.argmax(scores, axis=0)
            parts = [members[best == k] for k in np.flatnonzero(np.bincount(best) >= _LEAST_PART)]
        return [*map(self._group_of, parts)] if len(parts) > 1 else [group]

    def strength(self, group: _Group) -> float:
        """Return how clearly the group is a theme that the model lacks, or 0 if it is no theme."""
        size, ranks = group.weights.sum(), self._pool.ranks[group.members[:_MOST_JUDGED]] / RANKS
        shared = group.excess[group.excess >= max(_LEADING_SHARE * size, _LEADING_USES)].sum()
        is_ordinary = shared > 0 and group.surprise <= _MOST_SURPRISE
        if size < _LEAST_SIZE or not (is_ordinary or shared >= _LEADING_WORDS * size):
            return 0
        return float(np.sqrt(size) * (_BAD_RANK - (ranks * group.weights).sum() / size))

    def theme(self, group: _Group, vocabulary: Vocabulary) -> RareTheme:
        count = self._stands_for[group.members].sum()
        return RareTheme(
            terms=[vocabulary.lexicon.terms[key] for key in group.keys],
            words=[vocabulary.words[key] for key in group.keys],
            rates=four_digits(group.rates),
            outside=four_digits(group.outside),
            threshold=round(max(self._threshold(group, self._scores(group)) - _MARGIN, 1), 3),
            documents=round(count),
            share=float(f"{count / self._pool.corpus_size:.4g}"),
        )


def _lifts(model: TopicModel) -> Lifts:
    return Lifts(model.topics, from_counts(model.topics))


def _themes_in(
    pool: _Pool, seeds: np.ndarray, model: TopicModel, known: list[RareTheme]
) -> list[RareTheme]:
    """Return the themes that grow from the seed words, the clearest first, and none of `known`."""
    lifts = _lifts(model)
    test = RareTest(known, model.vocabulary.lexicon.terms, lifts)
    is_taken = test.probabilities(pool.documents).sum(axis=1) > 0.5
    is_bad, is_tried = pool.ranks < _BAD_RANK * RANKS, is_taken.copy()
    grower, found = _Grower(pool, lifts), []
    starts, rows = grower.by_word.indptr, grower.by_word.indices
    for seed in seeds:
        with_word = rows[starts[seed] : starts[seed + 1]]
        founders = with_word[is_bad[with_word]]
        if len(founders) < _LEAST_FOUNDERS or is_tried[founders].mean() > 0.5:
            continue
        if not (grown := grower.grown(founders)):
            continue
        for group in grower.parts(grown, seeds):
            strength = grower.strength(group)
            if strength >= _LEAST_STRENGTH and is_taken[group.members].mean() <= 0.5:
                is_taken[group.members] = True
                found.append((strength, grower.theme(group, model.vocabulary)))
        is_tried[grown.members] = True
    return [theme for _, theme in sorted(found, key=lambda pair: -pair[0])]


def _true_to_their_counts(
    themes: list[RareTheme], model: TopicModel, sample: Documents
) -> list[RareTheme]:
    """Drop the themes whose tests would claim far more of a random sample than their share.

    A group grows among the documents of suspect words, so it has not met those that have only its
    commoner words.
    """
    test = RareTest(themes, model.vocabulary.lexicon.terms, _lifts(model))
    claimed = (test.probabilities(sample) > 0.5).sum(axis=0)
    due = _MOST_CLAIMED * sample.size * np.array([theme.share for theme in themes])
    return [*compress(themes, (claimed == 0) | (gammainc(claimed, due) > _CLAIM_CHANCE))]


def search_corpus(
    bags: Resident[Bags], model: TopicModel, texts: pa.ChunkedArray, known: list[RareTheme]
) -> list[RareTheme]:
    """Find the corpus's suspect words, fetch some documents of each, and return their themes.

    `texts` are a sample, which shows how well the model explains an ordinary document.
    """
    sample = model.vocabulary.lexicon.tokeniser().documents(texts)
    sample = take(sample, np.flatnonzero(sample.lengths))
    fits, size = Fits(model.topics.counts), model.provenance.documents_read
    usual = usual_fits(fits(sample))
    sums, _ = bags.sum_counts(rank_words, Ranking(model.topics.counts, usual))
    distinct, rank_sums, frequencies = sums.toarray().T
    is_rare = frequencies <= RARE_SHARE * size / model.learnt_size
    seeds = _suspect_words(distinct, rank_sums, is_rare)
    tokens = np.minimum(distinct[seeds], _DOCUMENTS_PER_SEED).cumsum() * sample.lengths.mean()
    if not len(seeds := seeds[tokens <= _MOST_TOKENS][:_MOST_SEEDS]):
        return []
    by_word = np.zeros(len(frequencies))
    by_word[seeds] = np.minimum(1, _DOCUMENTS_PER_SEED / distinct[seeds])
    blocks = bags.collect(partial(keep_by_words, by_word=by_word))
    words, features, draws, copies = zip(*blocks, strict=True)
    kept = Bags(concatenate(words), concatenate(features), *map(np.concatenate, (draws, copies)))
    kept = kept.at(np.argsort(kept.draws))
    ranks = ranks_of(fits(kept.documents), usual)
    probabilities = keeping_probabilities(kept, by_word)
    pool = _Pool(kept.documents, ranks, kept.copies, probabilities, frequencies, size)
    return _true_to_their_counts(_themes_in(pool, seeds, model, known), model, sample)
