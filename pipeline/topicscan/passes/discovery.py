"""Find rare and new themes among the documents that a model explains badly."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from scipy.sparse import csr_array, diags_array

from topicscan.output.records import Output, Review
from topicscan.passes.rare_topics import RARE_SHARE, are_alike
from topicscan.sections import JobSettings
from topicscan.spark.cluster import to_arrow
from topicscan.spark.driver import Summary
from topicscan.spark.resident import Resident
from topicscan.text.vocabulary import widened
from topicscan.text.word_counts import count_terms
from topicscan.topics.model import TopicModel
from topicscan.topics.plan import NEW_THEMES
from topicscan_udfs.kernels.documents import Documents, concatenate, take
from topicscan_udfs.passes import Bags, Ranking, chances_of, keep_by_words, rank_words
from topicscan_udfs.topics.inference import from_counts
from topicscan_udfs.topics.jobs import Asked
from topicscan_udfs.topics.rare import (
    BETWEEN_TOKENS,
    MOST_WORST,
    RANKS,
    WORST_COLUMNS,
    WORST_TABLE,
    Fits,
    Lifts,
    RareTest,
    RareTheme,
    bags_of,
    ranks_of,
    usual_fits,
)

# Find rare themes among documents that a model explains badly.
#
# A group starts as the documents of one suspect word. Its key words are those that it has far more
# often than its documents' topics would give. These choose its documents anew, each by the counts
# of
# the others, until it settles.


LEAST_HOLDERS = 8  # distinct documents, of a word that starts a group

_BAD_RANK = 0.3  # as a share of RANKS
_ROUNDS, _LENIENT_ROUNDS, _LENIENCE = 8, 4, 0.7
_LEAST_FOUNDERS, _LEAST_SIZE, _MOST_JUDGED = 5, 12, 400
_COPY, _NEAR_COPY, _COPIED_WORDS = 0.85, 0.3, 2  # two cosines, and the words in common
_JOINING_SHARE = 0.1
_LEAST_PART, _MOST_OVERLAP, _PARTING_ROUNDS = 25, 0.25, 2
_KEY_RATIO, _LEAST_KEY_USES, _DISCOUNT, _MOST_KEYS = 3, 1.5, 0.5, 500
_MOST_KEY_SHARE = 0.8
# The test counts each word as new evidence, which is timid for few words and rash for many.
_BELOW_PRIOR, _OF_MEDIAN = 2.5, 0.5
_LEAST_STRENGTH = 1.0
# These keep noise out. A theme's documents each have a few of its leading words. Or they have one,
# and are then about as predictable as other documents.
_LEADING_SHARE, _LEADING_USES, _LEADING_WORDS, _MOST_SURPRISE = 0.15, 4, 2.5, 0.8


class Pool(NamedTuple):
    """Distinct documents, in an order that is as good as random."""

    bags: csr_array
    ranks: np.ndarray
    copies: np.ndarray
    chances: np.ndarray  # that each had of being kept


class Background(NamedTuple):
    holders: np.ndarray  # each word's documents, in the corpus
    documents: float
    terms: Sequence[str]
    words: Sequence[str]


def suspect_words(holders: np.ndarray, rank_sums: np.ndarray, is_rare: np.ndarray) -> np.ndarray:
    """Those whose distinct documents are explained badly on the whole, the worst first."""
    means = (rank_sums / RANKS + 1.5) / (holders + 3)
    found = np.flatnonzero((holders >= LEAST_HOLDERS) & is_rare & (means < _BAD_RANK))
    return found[np.argsort(means[found], kind="stable")]


def is_tight(uses: np.ndarray) -> bool:
    """Given each key word's uses in a document, whether documents have several leading words."""
    return bool(uses[uses >= _LEADING_SHARE].sum() >= _LEADING_WORDS)


class _Group(NamedTuple):
    members: np.ndarray
    weights: np.ndarray  # of the first members. Near copies share the weight of one.
    keys: np.ndarray
    excess: np.ndarray  # uses of the key words, beyond those expected
    outside: np.ndarray
    tokens: float
    surprise: float  # per word, beyond that of the corpus


def _are_within(cosine: float, rows: csr_array) -> np.ndarray:
    products = (rows @ rows.T).toarray()
    norms = np.sqrt(products.diagonal())
    return products >= cosine * np.outer(norms, norms)


class _Grower:
    def __init__(self, pool: Pool, background: Background, lifts: Lifts) -> None:
        self.pool, self.background, self._lifts = pool, background, lifts
        self._mixtures = lifts.mixtures(pool.bags)
        self.by_word = lifts.of(pool.bags, self._mixtures).tocsc()
        self._lengths, holders = np.diff(pool.bags.indptr), background.holders.clip(1)
        self._usual = holders / holders.sum()
        self._entropy = -(self._usual * np.log(self._usual)).sum()
        self._rarities = np.log(background.documents / holders).clip(0.1)

    def _weights(self, bags: csr_array, words: np.ndarray) -> np.ndarray:
        """Near copies have the same words, or are alike even without those that join the group."""
        rarities, holders = self._rarities[words], bags.sum(axis=0)
        is_first = np.arange(len(words)) == (holders * rarities).argmax()
        is_joining = is_first | (holders >= max(_JOINING_SHARE * bags.shape[0], LEAST_HOLDERS))
        whole, most, rest = (
            bags @ diags_array(rarities * kept) for kept in (1, ~is_first, ~is_joining)
        )
        are_near = _are_within(_NEAR_COPY, most) & _are_within(_NEAR_COPY, rest)
        are_near &= (rest.sign() @ bags.T).toarray() >= _COPIED_WORDS
        return 1 / (are_near | _are_within(_COPY, whole)).sum(axis=1).clip(1)

    def described(self, members: np.ndarray) -> _Group:
        first, pool = members[:_MOST_JUDGED], self.pool
        words = np.unique(pool.bags[first].indices)
        bags, holders = pool.bags[first][:, words], self.background.holders[words]
        weights = self._weights(bags, words)
        uses, lengths = bags.T @ weights, self._lengths[first] * weights
        held = (pool.copies / pool.chances)[members] @ pool.bags[members][:, words]
        outside = self._usual[words] * ((holders - held).clip(0) + 1) / (holders + 1)
        mixture = (self._mixtures[first] * lengths[:, None]).sum(axis=0) / (tokens := lengths.sum())
        every = csr_array((np.ones(len(words)), words, [0, len(words)]), (1, len(self._usual)))
        due = tokens * outside * self._lifts.of(every, mixture[None].astype(np.float32)).data
        keys = np.flatnonzero((uses > _LEAST_KEY_USES) & (uses > _KEY_RATIO * due))
        keys = keys[np.argsort((due - uses)[keys], kind="stable")[:_MOST_KEYS]]
        excess, own = (uses - due)[keys] - _DISCOUNT, np.zeros(len(words))
        own[keys] = (excess - 1) * (excess >= _LEADING_USES) / tokens  # Others may be accidents.
        logs = np.log(own + (1 - own.sum()) * self._usual[words])
        surprise = -(uses * logs).sum() / uses.sum() - self._entropy
        return _Group(members, weights, words[keys], excess, outside[keys], tokens, surprise)

    def rates(self, group: _Group) -> np.ndarray:
        return group.excess / max(group.tokens, group.excess.sum() / _MOST_KEY_SHARE)

    def _scores(self, group: _Group) -> np.ndarray:
        """As `log_odds` has them, but with each member's own words taken out of the group's."""
        cells, rates, own = (
            self.by_word[:, group.keys].tocoo(),
            self.rates(group),
            self._lengths * 0.0,
        )
        own[group.members[:_MOST_JUDGED]], rest = group.weights, 1 - rates.sum()
        others = rates[cells.col] * (1 - own[cells.row] / group.excess[cells.col]).clip(0)
        gains = np.log1p(others / (rest * group.outside[cells.col] * cells.data))
        sums = np.bincount(cells.row, gains, len(own))
        return np.where(sums > 0, sums + self._lengths * np.log(rest), -np.inf)

    def _threshold(self, group: _Group, scores: np.ndarray) -> float:
        size = (1 / self.pool.chances[group.members]).sum()
        prior = np.log(max(self.background.documents / size, 1))
        return float(max(prior - _BELOW_PRIOR, _OF_MEDIAN * np.median(scores[group.members]), 1))

    def grown(self, members: np.ndarray) -> _Group | None:
        for done in range(_ROUNDS):
            if (group := self.described(members)).weights.sum() < _LEAST_FOUNDERS:
                return None
            threshold = self._threshold(group, scores := self._scores(group))
            chosen = np.flatnonzero(scores > threshold * _LENIENCE ** (done < _LENIENT_ROUNDS))
            if len(chosen) < _LEAST_FOUNDERS:
                return None
            if done >= _LENIENT_ROUNDS and np.array_equal(chosen, members):
                break
            members = chosen
        return self.described(members)

    def _cores(self, group: _Group, seeds: np.ndarray) -> Iterator[np.ndarray]:
        """The documents of each of its suspect words that seldom meets a commoner one."""
        bags = self.pool.bags[group.members][:, np.intersect1d(group.keys, seeds)].toarray() > 0
        is_covered = np.zeros(len(bags), bool)
        for holds in bags.T[np.argsort(-bags.sum(axis=0), kind="stable")]:
            if holds.sum() >= _LEAST_PART and is_covered[holds].mean() <= _MOST_OVERLAP:
                is_covered |= holds
                yield group.members[holds]

    def parts(self, group: _Group, seeds: np.ndarray) -> list[_Group]:
        """Neighbouring themes grow into one group, and are parted again."""
        parts, members = [*self._cores(group, seeds)], group.members
        for _ in range(_PARTING_ROUNDS):
            if len(parts) < 2:
                break
            best = np.argmax(
                [self._scores(self.described(part))[members] for part in parts], axis=0
            )
            parts = [members[best == k] for k in np.flatnonzero(np.bincount(best) >= _LEAST_PART)]
        return [*map(self.described, parts)] if len(parts) > 1 else [group]

    def strength(self, group: _Group) -> float:
        """0 if it is no theme."""
        size, ranks = group.weights.sum(), self.pool.ranks[group.members[:_MOST_JUDGED]] / RANKS
        shared = group.excess[group.excess >= max(_LEADING_SHARE * size, _LEADING_USES)].sum()
        is_ordinary = shared > 0 and group.surprise <= _MOST_SURPRISE
        if size < _LEAST_SIZE or not (is_ordinary or shared >= _LEADING_WORDS * size):
            return 0
        return float(np.sqrt(size) * (_BAD_RANK - (ranks * group.weights).sum() / size))

    def theme(self, group: _Group) -> RareTheme:
        threshold = self._threshold(group, self._scores(group))
        _, documents, terms, words = self.background
        count = (self.pool.copies / self.pool.chances)[group.members].sum()
        spelt = ([each[key] for key in group.keys] for each in (terms, words))
        numbers = ([float(f"{x:.4g}") for x in each] for each in (self.rates(group), group.outside))
        facts = round(threshold, 3), round(count), float(f"{count / documents:.4g}")
        return RareTheme(next(spelt), next(spelt), next(numbers), next(numbers), *facts)


def _found(
    grower: _Grower, seeds: np.ndarray, is_taken: np.ndarray
) -> Iterator[tuple[float, RareTheme]]:
    is_bad, is_tried = grower.pool.ranks < _BAD_RANK * RANKS, is_taken.copy()
    for seed in seeds:
        holders = grower.by_word.indices[slice(*grower.by_word.indptr[seed : seed + 2])]
        founders = holders[is_bad[holders]]
        if len(founders) < _LEAST_FOUNDERS or is_tried[founders].mean() > 0.5:
            continue
        if not (grown := grower.grown(founders)):
            continue
        for group in grower.parts(grown, seeds):
            members, strength = group.members, grower.strength(group)
            if strength >= _LEAST_STRENGTH and is_taken[members].mean() <= 0.5:
                is_taken[members] = True
                yield strength, grower.theme(group)
        is_tried[grown.members] = True


def find_themes(
    pool: Pool, seeds: np.ndarray, background: Background, lifts: Lifts, is_taken: np.ndarray
) -> list[RareTheme]:
    """The clearest first. `is_taken` marks the documents that have a rare theme already."""
    found = _found(_Grower(pool, background, lifts), seeds, is_taken.copy())
    return [theme for _, theme in sorted(found, key=lambda pair: -pair[0])]


# Look through the whole corpus for rare themes, and bring back a bounded set of its documents.


_DOCUMENTS_PER_WORD, _MOST_WORDS, _MOST_TOKENS = 100, 1_500, 10_000_000


def _lifts(model: TopicModel) -> Lifts:
    return Lifts(model.topics, from_counts(model.topics))


def rare_test(model: TopicModel, themes: list[RareTheme]) -> RareTest:
    return RareTest(themes, model.vocabulary.lexicon.terms, _lifts(model))


def themes_in(
    documents: Documents,
    facts: tuple[np.ndarray, np.ndarray, np.ndarray],
    seeds: np.ndarray,
    model: TopicModel,
    holders: np.ndarray,
    size: float,
    known: list[RareTheme],
) -> list[RareTheme]:
    """`facts` are the rest of a `Pool`. Of `size` documents in all, `holders` have each word."""
    terms, lifts = model.vocabulary.lexicon.terms, _lifts(model)
    is_taken = RareTest(known, terms, lifts).chances(documents).sum(axis=1) > 0.5
    pool = Pool(bags_of(documents, len(terms)), *facts)
    background = Background(holders, size, terms, model.vocabulary.words)
    return find_themes(pool, seeds, background, lifts, is_taken)


def search(
    bags: Resident[Bags], model: TopicModel, sample: Documents, known: list[RareTheme]
) -> list[RareTheme]:
    """First for the words whose documents are explained worst, and then for those documents."""
    fits, size = Fits(model.topics.counts), model.provenance.documents_read
    usual = usual_fits(fits(sample))
    sums, _ = bags.sum_counts(rank_words, Ranking(model.topics.counts, usual))
    distinct, rank_sums, holders = sums.toarray().T
    seeds = suspect_words(distinct, rank_sums, holders <= RARE_SHARE * size / model.learnt_size)
    tokens = np.minimum(distinct[seeds], _DOCUMENTS_PER_WORD).cumsum() * sample.lengths.mean()
    if not len(seeds := seeds[tokens <= _MOST_TOKENS][:_MOST_WORDS]):
        return []
    by_word = np.zeros(len(holders))
    by_word[seeds] = np.minimum(1, _DOCUMENTS_PER_WORD / distinct[seeds])
    blocks = bags.collect(partial(keep_by_words, by_word=by_word))
    words, features, draws, copies = zip(*blocks, strict=True)
    kept = Bags(concatenate(words), concatenate(features), *map(np.concatenate, (draws, copies)))
    kept = kept.at(np.argsort(kept.draws))
    facts = ranks_of(fits(kept.documents), usual), kept.copies, chances_of(kept, by_word)
    return themes_in(kept.documents, facts, seeds, model, holders, size, known)


# Find new themes among the texts that an incremental scan explained worst.


_LEAST_HOLDERS = 3  # A rarer word is of no use.
_MOST_SEEDS, _MOST_LISTED = 1_500, 50
_RANK_OF_OTHERS = 0.6 * RANKS
_RAREST = 0.1  # a quantile, since the words of rare topics can have any count


def _worst_texts(rows: DataFrame) -> pa.Table:
    summed = rows.groupBy("rank", "draw", "text").agg(F.sum("copies").alias("copies"))
    return to_arrow(summed.sort("rank", "draw").limit(MOST_WORST)).sort_by("draw")


def _knowing_words_of(texts: pa.ChunkedArray, model: TopicModel) -> TopicModel:
    counts, _ = count_terms(texts, model.vocabulary.lexicon.rules)
    common = (counts.terms[each] for each in np.flatnonzero(counts.documents >= _LEAST_HOLDERS))
    more = [(term, counts.shareable[term], 0, 0) for term in common if term in counts.shareable]
    return model.in_words(widened(model.vocabulary, more))


def _is_new(theme: RareTheme, excess: Mapping[str, float], length: float) -> bool:
    """An ordinary topic's worst documents form a group too, but a loose one of expected words."""
    is_unexpected = np.log([excess[term] for term in theme.terms]) @ theme.rates > 0
    return bool(is_unexpected) or is_tight(length * np.array(theme.rates))


def _counted(
    model: TopicModel, worst: pa.Table, scanned: int, tokens: int, listed: list[RareTheme]
) -> list[tuple[RareTheme, int]]:
    """The listed themes and then new ones, each with its documents in this run.

    `worst` are among `scanned` documents, which have so many `tokens`.
    """
    texts, rarest = worst["text"], np.quantile(model.topics.counts.sum(axis=1), _RAREST)
    if model.vocabulary.lexicon.rules.ready_tokens:
        texts = pc.split_pattern(texts, BETWEEN_TOKENS)
    model = _knowing_words_of(texts, model)
    documents = model.vocabulary.lexicon.tokeniser().documents(texts)
    rows, totals = np.flatnonzero(documents.lengths), model.topics.counts.sum(axis=1)
    documents, worst = take(documents, rows), worst.take(rows)
    ranks, copies = (worst[name].to_numpy() for name in ("rank", "copies"))
    bags = bags_of(documents, len(totals))
    # The documents that were not kept are taken to have each word as often as the model expects.
    usual = (totals + 1) / totals.sum() * tokens / scanned
    kept, size = bags.sum(axis=0), max(scanned, model.provenance.documents_read)
    others = (usual * scanned - bags.T @ copies).clip(0) * len(rows) / max(copies.sum(), 1)
    seeds = suspect_words(kept + others, bags.T @ ranks + others * _RANK_OF_OTHERS, kept > others)
    holders = np.minimum(bags.T @ copies + usual * size, size)
    facts = ranks, copies, np.ones(len(rows))
    known = [*model.rare.values(), *listed]
    found = themes_in(documents, facts, seeds[:_MOST_SEEDS], model, holders, size, known)
    # A word that the model lacks may have been nearly as common in its sample as the rarest it has.
    allowed = usual * (np.maximum(totals, rarest) + 1) / (totals + 1) * scanned
    excess = dict(zip(model.vocabulary.lexicon.terms, bags.T @ copies / allowed, strict=True))
    found = [
        theme
        for theme in found
        if _is_new(theme, excess, tokens / scanned)
        and not any(are_alike(theme, each) for each in listed)
    ]
    more = copies @ (rare_test(model, listed).chances(documents) > 0.5)
    return [
        *(
            (_grown(theme, int(count)), int(count))
            for theme, count in zip(listed, more, strict=True)
        ),
        *((theme, theme.documents) for theme in found),
    ]


def _grown(theme: RareTheme, more: int) -> RareTheme:
    count = theme.documents + more
    return theme._replace(documents=count, share=theme.share * count / theme.documents)


def _review(
    model: TopicModel, rows: DataFrame | None, summary: Summary, before: Summary
) -> Summary:
    """Themes of earlier runs stay listed, since `learn --from` has yet to take them up."""
    listed = [*map(RareTheme.of, before.get(NEW_THEMES, []))]
    counted = [(theme, 0) for theme in listed]
    if rows is not None and summary.get("tokens") and len(worst := _worst_texts(rows)):
        counted = _counted(model, worst, summary["rows_out"], summary["tokens"], listed)
    largest = sorted(counted, key=lambda pair: -pair[0].documents)[:_MOST_LISTED]
    return {NEW_THEMES: [theme._asdict() | {"documents_in_this_run": n} for theme, n in largest]}


def watching(output: Output, model: TopicModel, settings: JobSettings) -> Output:
    """A model of graphs, or one from a release that kept no fits, cannot tell what is new."""
    if model.READS_GRAPHS or not (usual := model.provenance.usual_fits):
        return output
    job = partial(model.job, settings=settings, asked=Asked(worst_by=usual))
    return output._replace(
        job=job, review=Review(WORST_TABLE, WORST_COLUMNS, partial(_review, model))
    )
