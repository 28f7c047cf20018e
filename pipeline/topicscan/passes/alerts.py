"""Say what is new in an incremental scan: subjects that have just appeared, and themes that spike.

Every word, every pair of nearby words and every theme is tested against its own past. If its rate
has not changed, its uses fall into the two stretches as all uses do, which is a binomial test.
The limit is set so that chance alone seldom lets any pass. The same test is made of the last week
or two of runs, which finds a slow riser. The words that pass are then grown into groups of rows.

The past is kept as counts in a fixed number of buckets, each shared by countless words or pairs.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from scipy.sparse import hstack
from scipy.special import betainc

from topicscan.output.records import Output, Review
from topicscan.passes.rare_topics import four_digits
from topicscan.sections import TextSettings
from topicscan.spark.cluster import to_arrow
from topicscan.spark.driver import Summary
from topicscan.text.vocabulary import word_stemmer
from topicscan.text.word_counts import count_terms
from topicscan.topics.model import TopicModel
from topicscan.topics.plan import NEW_THEMES
from topicscan_udfs.alerts import (
    BETWEEN_TOKENS,
    MOST_SAMPLED,
    SAMPLE_COLUMNS,
    SAMPLE_TABLE,
    SamplingJob,
)
from topicscan_udfs.kernels.documents import keep_tokens, owners, token_positions
from topicscan_udfs.report.groups import memberships
from topicscan_udfs.runtime.jobs import list_offsets
from topicscan_udfs.text.jobs import ModelJob
from topicscan_udfs.text.words import row_hashes
from topicscan_udfs.topics.rare import RareTheme, bags_of, log_odds

SPIKES = "spikes"  # in the record of an incremental scan
_WORD_BUCKETS, _PAIR_BUCKETS = 1 << 17, 1 << 19
_MOST_WORDS, _REACH = 100, 3  # that are read of a text; and between the words of a pair
_RUNS_IN_A_BLOCK, _MOST_PAST_ROWS = 7, 2_000_000  # Beyond those rows, the past fades.
# The chances of a false alert in one run, by the test of that run and by that of the last runs.
_FALSE_ALERTS = 0.02, 0.004
_FOR_WORDS, _FOR_PAIRS, _FOR_TOPICS = 0.45, 0.45, 0.1  # the parts of those
_LIMITS = np.geomspace(1e-12, 1e-3, 55)  # that a feature's chance may have to be below
_NEW_RATIO, _SPIKE_RATIO = 3, 2  # of a count to the usual one, at least
_LEAST_USES, _LEAST_NEW, _LEAST_SPIKE = 3, 5, 10  # rows: to be tested, and for each kind of alert
_JOINING_CHANCE, _OVERLAP = 1e-3, 0.4  # A word with so many of its rows in a group is one of its.
_KEY_SHARE, _MOST_KEYS, _MOST_RATE = 0.1, 50, 0.8  # of a group's rows; and of its words
# A theme's threshold is a little below its prior odds, but within these shares of its rows' median.
_BELOW_PRIOR, _OF_MEDIAN = 2.5, (0.5, 0.7)
_LEADING = 4  # of a theme's words
_MOST_LISTED, _IDS_SHOWN = 50, 5


class Past(NamedTuple):
    """The rows that had each feature: long ago, in the block of runs before this one, and in this.

    The features are the buckets of words, those of pairs, the topics, and last the rows themselves.
    """

    counts: np.ndarray  # 3 x features
    runs: int = 0  # in this block

    @classmethod
    def of(cls, table: pa.Table, size: int) -> "Past":
        feature, *columns = (each.to_numpy() for each in table.columns)
        counts = np.zeros((3, size + 1))
        counts[:, feature] = columns
        return cls(counts[:, :-1], int(counts[0, -1]))

    def table(self) -> pa.Table:
        counts = np.column_stack([self.counts, [self.runs, 0, 0]]).astype(np.float32)
        used = np.flatnonzero(counts.any(axis=0)).astype(np.int32)
        return pa.table([used, *counts[:, used]], ["feature", "past", "earlier", "recent"])

    def after(self, counts: np.ndarray) -> "Past":
        """Return the past of the next run."""
        past, earlier, recent = self.counts
        if self.runs + 1 < _RUNS_IN_A_BLOCK:
            return Past(np.array([past, earlier, recent + counts]), self.runs + 1)
        past = (past + earlier) * min(_MOST_PAST_ROWS / max(past[-1] + earlier[-1], 1), 1)
        return Past(np.array([past, recent + counts, 0 * counts]))


class _Night:
    """A run's rows, with the features that each has."""

    def __init__(self, model: TopicModel, rows: pa.Table) -> None:
        lexicon, texts = model.vocabulary.lexicon, rows["text"]
        if lexicon.rules.ready_tokens:
            texts = pc.split_pattern(texts, BETWEEN_TOKENS)
        counts, documents = count_terms(texts, lexicon.rules)
        self.ids, self.terms, self.shareable = (
            rows["id"].to_pylist(),
            counts.terms,
            counts.shareable,
        )
        self.bags = bags_of(documents, len(self.terms))
        self._stem = word_stemmer(TextSettings(language=_language(model)), lexicon.rules)
        hashes = self._hashes(self.terms)
        self.buckets = hashes % _WORD_BUCKETS
        # The model has no count of the words that it skips for being everywhere.
        self.is_common = np.isin(self.buckets, self._hashes(lexicon.common_terms) % _WORD_BUCKETS)
        documents = keep_tokens(documents, token_positions(documents) < _MOST_WORDS)
        own, owner, size = hashes[documents.words], owners(documents), len(rows)
        is_rare = ~self.is_common[documents.words]
        words = memberships(owner[is_rare], own[is_rare] % _WORD_BUCKETS, (size, _WORD_BUCKETS))
        firsts = np.tile(np.arange(len(own)), _REACH)
        seconds = (firsts + np.repeat(1 + np.arange(_REACH), len(own))).clip(max=len(own) - 1)
        is_pair = (owner[firsts] == owner[seconds]) & (own[firsts] != own[seconds])
        keys = (own[firsts] >> 20) + (own[seconds] >> 20)  # in either order
        pairs = memberships(
            owner[firsts[is_pair]], keys[is_pair] % _PAIR_BUCKETS, (size, _PAIR_BUCKETS)
        )
        lists = rows["topics"].combine_chunks()
        members = (
            np.repeat(np.arange(size), np.diff(list_offsets(lists))),
            lists.flatten().to_numpy(),
        )
        self.topics = memberships(*members, (size, model.size))
        self.features = hstack([words, pairs, self.topics, np.ones((size, 1), np.int64)]).tocsc()
        self.counts = self.features.sum(axis=0).astype(float)

    def _hashes(self, terms: Sequence[str]) -> np.ndarray:
        return row_hashes(pa.array(map(self._stem, terms), pa.string()))

    def rows_with(self, feature: int) -> np.ndarray:
        return self.features.indices[slice(*self.features.indptr[feature : feature + 2])]

    def counts_of_sample(self, model: TopicModel) -> np.ndarray:
        """Return what the model knows of its sample's features, which is nothing of their pairs."""
        vocabulary, counts = model.vocabulary, np.zeros(len(self.counts))
        terms, phrases = vocabulary.lexicon.terms, vocabulary.lexicon.phrases
        documents, plain = vocabulary.document_counts.astype(float), len(terms) - len(phrases)
        for phrase, parts in reversed([*enumerate(phrases, plain)]):
            documents[[*parts]] += documents[phrase]
        buckets = self._hashes(terms[:plain]) % _WORD_BUCKETS
        counts[:_WORD_BUCKETS] = np.bincount(buckets, documents[:plain], _WORD_BUCKETS)
        if sample := model.sample_counts():
            counts[-1 - model.size :] = *sample.by_topic, sample.rows
        return counts


def _language(model: TopicModel) -> list[str] | None:
    return model.settings.get("text", {}).get("language")


_WORDS, _PAIRS = slice(0, _WORD_BUCKETS), slice(_WORD_BUCKETS, _WORD_BUCKETS + _PAIR_BUCKETS)
_WORDING, _TOPICS = slice(0, _PAIRS.stop), slice(_PAIRS.stop, -1)


class _Tested(NamedTuple):
    """Each feature's count in one stretch of runs, against those before."""

    counts: np.ndarray
    usual: np.ndarray
    chances: np.ndarray  # of so high a count. It is 1 for a feature that is not tested.
    wording: np.ndarray  # the words and pairs that pass, the clearest first
    topics: np.ndarray  # likewise


def _false_alerts(totals: np.ndarray, share: float, least_ratio: float) -> np.ndarray:
    """Return for each of _LIMITS how many features would pass by chance, given their total uses.

    Most features are too rare to pass at all, so this is far below Bonferroni's bound.
    """
    from scipy.stats import binom  # slow to import

    uses, features = np.unique(np.rint(totals[totals >= _LEAST_USES]), return_counts=True)
    by_ratio = np.ceil(uses * least_ratio * share / (1 - share + least_ratio * share))
    needed = np.maximum(binom.isf(_LIMITS[:, None], uses, share) + 1, by_ratio.clip(_LEAST_USES))
    return binom.sf(needed - 1, uses, share) @ features


def _tested(counts: np.ndarray, before: np.ndarray, unseen: float, allowed: float) -> _Tested:
    """Test counts against earlier ones, with `allowed` as the chance of a false alert.

    A word may have had `unseen` more uses among the earlier ones.
    """
    usual, chances = np.zeros(len(counts)), np.ones(len(counts))

    def passing(family: slice, whole: slice, least_ratio: float, part: float) -> np.ndarray:
        if not (earlier := before[whole].sum()):
            return np.zeros(0, int)
        ratio, own = counts[whole].sum() / earlier, counts[family]
        past, share = before[family] + unseen * (family == _WORDS), ratio / (1 + ratio)
        usual[family] = ratio * past
        risen = np.flatnonzero(own >= (least_ratio * ratio * past).clip(_LEAST_USES))
        chances[family.start + risen] = found = betainc(own[risen], past[risen] + 1, share)
        by_chance = _false_alerts((own + past)[own + before[family] > 0], share, least_ratio)
        limit = _LIMITS[by_chance <= part * allowed].max(initial=_LIMITS[0])
        return family.start + risen[found <= limit]

    words = passing(_WORDS, _WORDS, _NEW_RATIO, _FOR_WORDS)
    wording = np.r_[words, passing(_PAIRS, _PAIRS, _NEW_RATIO, _FOR_PAIRS)]
    topics = passing(_TOPICS, slice(-1, None), _SPIKE_RATIO, _FOR_TOPICS)
    wording, topics = (each[np.argsort(chances[each], kind="stable")] for each in (wording, topics))
    return _Tested(counts, usual, chances, wording, topics)


def _members(night: _Night, theme: RareTheme) -> np.ndarray:
    """Tell which rows are of a theme."""
    numbers = {term: number for number, term in enumerate(night.terms)}
    keys = np.array([numbers.get(term, -1) for term in theme.terms], np.int64)
    rates, outside = np.array([theme.rates, theme.outside])[:, keys >= 0]
    own = night.bags[:, keys[keys >= 0]]
    odds = log_odds(own, np.diff(night.bags.indptr), rates, outside)
    return (odds > theme.threshold) & (np.diff(own.indptr) > 0)


def _theme_of(night: _Night, rows: np.ndarray, before: np.ndarray, size: float) -> RareTheme | None:
    """Return the theme of a group of rows, in a corpus of `size`. Its words must be public."""
    own, words = night.bags[rows], before[_WORDS] + night.counts[_WORDS]
    uses, lengths = own.sum(axis=0), np.diff(own.indptr)
    outside = ((words[night.buckets] - uses).clip(0) + 1) / words.sum()
    excess = (uses - lengths.sum() * outside) * ~night.is_common
    is_key = (uses >= max(2, _KEY_SHARE * len(rows))) & (excess >= (1 - 1 / _NEW_RATIO) * uses)
    ranked = np.flatnonzero(is_key)[np.lexsort((outside[is_key], -uses[is_key]))]
    if not (keys := [key for key in ranked if night.terms[key] in night.shareable][:_MOST_KEYS]):
        return None
    rates = excess[keys] / max(lengths.sum(), excess[keys].sum() / _MOST_RATE)
    median = np.median(log_odds(own[:, keys], lengths, rates, outside[keys]))
    threshold = np.clip(np.log(size / len(rows)) - _BELOW_PRIOR, *median * np.array(_OF_MEDIAN))
    return RareTheme(
        terms=[night.terms[key] for key in keys],
        words=[night.shareable[night.terms[key]] for key in keys],
        rates=four_digits(rates),
        outside=four_digits(outside[keys]),
        threshold=round(max(float(threshold), 1), 3),
        documents=0,
        share=0.0,
    )


def _groups(night: _Night, tested: _Tested, taken: np.ndarray) -> Iterator[tuple[np.ndarray, int]]:
    """Yield each group of rows with wording that is new, and its clearest feature."""
    hits, spiking, is_risen = tested.wording, tested.topics, tested.chances <= _JOINING_CHANCE
    risen = night.features[:, np.flatnonzero(is_risen[_WORDING])]
    growth = np.ones(night.topics.shape[1])  # A theme that spikes brings its usual words along.
    growth[spiking - _TOPICS.start] = tested.counts[spiking] / tested.usual[spiking].clip(1)
    for hit in hits[night.counts[hits] >= _LEAST_USES]:
        rows = night.rows_with(hit)
        expected = tested.usual[hit] * (night.topics[rows] @ growth).clip(1).mean()
        if taken[rows].mean() >= _OVERLAP or tested.counts[hit] < _NEW_RATIO * expected:
            continue
        is_member = np.isin(np.arange(len(taken)), rows)
        joining = risen.T @ is_member >= _OVERLAP * risen.sum(axis=0).clip(1)
        yield np.flatnonzero(((risen @ joining > 0) | is_member) & ~taken), hit


def _ids(night: _Night, rows: np.ndarray) -> list[str]:
    """Return the ids of the rows that have most of the words which set their group apart."""
    own = night.bags[rows]
    excess = (own.sum(axis=0) - 1) / max(len(rows), 1) - night.bags.mean(axis=0)
    typicality = own @ excess.clip(0) / np.sqrt(np.diff(own.indptr) + 1)
    return [night.ids[row] for row in rows[np.argsort(-typicality, kind="stable")[:_IDS_SHOWN]]]


def _with_rows(entry: Summary, night: _Night, rows: np.ndarray, scale: float) -> Summary:
    """Return a listed theme with more of this run's rows counted."""
    documents = entry["documents"] + (count := round(scale * len(rows)))
    return entry | {
        "documents": documents,
        "share": entry["share"] * documents / entry["documents"],
        "documents_in_this_run": entry["documents_in_this_run"] + count,
        "ids": [*entry["ids"], *_ids(night, rows)][:_IDS_SHOWN],
    }


def _is_part_of(entry: Summary, night: _Night, rows: np.ndarray) -> bool:
    """Tell whether most of a group has a leading word of a theme, whose test only missed it."""
    leading = np.flatnonzero(np.isin(night.terms, entry["terms"][:_LEADING]))
    return 2 * len(np.flatnonzero(night.bags[rows][:, leading].sum(axis=1))) > len(rows)


def _new_themes(
    night: _Night, tests: Sequence[_Tested], past: Past, listed: list[Summary], scale: float
) -> list[Summary]:
    """Return the listed themes with this run's rows counted, and then the new ones."""
    before, taken = past.counts.sum(axis=0), np.zeros(len(night.ids), bool)
    size, themes = before[-1] + night.counts[-1], list[Summary]()
    for entry in listed:
        rows = np.flatnonzero(_members(night, RareTheme.of(entry)) & ~taken)
        taken[rows] = True
        themes.append(_with_rows(entry, night, rows, scale))
    for tested in tests:
        for grown, hit in _groups(night, tested, taken):
            if not (theme := _theme_of(night, grown, before, size)):
                continue
            rows = np.flatnonzero(_members(night, theme) & ~taken)
            taken[rows] = True
            known = (n for n, each in enumerate(themes) if _is_part_of(each, night, rows))
            if (same := next(known, None)) is not None:
                themes[same] = _with_rows(themes[same], night, rows, scale)
                continue
            # The clearest feature tells how the rows are spread over the runs.
            per_use = scale * len(rows) / night.counts[hit]
            if (documents := round(per_use * tested.counts[hit])) >= _LEAST_NEW:
                share, usual = documents / scale / size, per_use * tested.usual[hit]
                entry = theme._replace(documents=documents, share=float(f"{share:.4g}"))._asdict()
                entry |= {"documents_in_this_run": round(scale * len(rows)), "is_new": True}
                themes.append(
                    entry | {"usual_documents": round(usual, 1), "ids": _ids(night, rows)}
                )
    return sorted(themes, key=lambda each: (not each["is_new"], -each["documents"]))[:_MOST_LISTED]


def _spikes(
    night: _Night, tests: Sequence[_Tested], names: list[str], scale: float
) -> list[Summary]:
    """Return the themes that have far more rows in this run than they usually do."""
    spikes, share = {}, night.counts[-1] / tests[-1].counts[-1]
    for tested, part in zip(tests, (1, share), strict=True):
        for feature in tested.topics.tolist():
            count, usual = night.counts[feature], part * tested.usual[feature]
            topic = feature - _TOPICS.start
            if count >= max(_LEAST_SPIKE, _SPIKE_RATIO * usual) and topic not in spikes:
                counts = {
                    "documents": round(scale * count),
                    "usual_documents": round(scale * usual, 1),
                }
                ids = _ids(night, night.rows_with(feature))
                spikes[topic] = {"topic": topic, "topic_name": names[topic], **counts, "ids": ids}
    return [*spikes.values()]


def alerts(
    model: TopicModel, rows: pa.Table, scanned: int, before: Summary, stored: pa.Table | None
) -> tuple[Summary, pa.Table | None]:
    """Return a run's alerts, from a sample of its `scanned` rows, and the past for the next run.

    The themes of the record `before` stay listed, until `learn --from` takes them up.
    """
    quiet = {"documents_in_this_run": 0, "is_new": False, "ids": []}
    listed = [entry | quiet for entry in before.get(NEW_THEMES, [])]
    if not len(rows):
        return {NEW_THEMES: listed, SPIKES: []}, stored
    night, unseen = _Night(model, rows), 0.0
    if stored:
        past = Past.of(stored, len(night.counts))
    else:
        past = Past(np.outer([1, 0, 0], night.counts_of_sample(model)))
    if not past.counts[0, _PAIRS].any():  # The model's sample had words that were too rare to keep.
        unseen = float(np.quantile(model.vocabulary.document_counts, 0.1))
    latest, scale = night.counts + past.counts[1:].sum(axis=0), scanned / len(rows)
    tests = (
        _tested(night.counts, past.counts.sum(axis=0), unseen, _FALSE_ALERTS[0]),
        _tested(latest, past.counts[0], unseen, _FALSE_ALERTS[1]),
    )
    found = {
        NEW_THEMES: _new_themes(night, tests, past, listed, scale),
        SPIKES: _spikes(night, tests, model.names, scale),
    }
    if not stored and 2 * len(rows) >= min(model.provenance.documents_read, MOST_SAMPLED):
        return found, Past(np.outer([1, 0, 0], night.counts)).table()  # It was the history itself.
    return found, past.after(night.counts).table()


def _review(
    model: TopicModel,
    rows: DataFrame | None,
    summary: Summary,
    before: Summary,
    stored: pa.Table | None,
) -> tuple[Summary, pa.Table | None]:
    sample = SAMPLE_COLUMNS.empty_table()
    if rows is not None and summary.get("tokens"):
        sample = to_arrow(rows.sort("draw").limit(MOST_SAMPLED)).sort_by("draw")
    return alerts(model, sample, summary["rows_out"], before, stored)


def with_alerts(output: Output, model: TopicModel) -> Output:
    """Return the output, set to sample its rows and to look there for alerts."""
    if model.READS_GRAPHS:
        return output
    review = Review(SAMPLE_TABLE, SAMPLE_COLUMNS, partial(_review, model))
    return output._replace(
        job=lambda corpus: SamplingJob(cast(ModelJob, output.job(corpus))), review=review
    )
