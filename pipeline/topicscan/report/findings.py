"""What a scan of a corpus tells a report: shares by group, and examples. This needs no Spark."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Sequence
from itertools import accumulate, chain, zip_longest
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from topicscan.spark.driver import draws_of, run_in_memory
from topicscan.spark.progress import log
from topicscan.topics.base import clipped
from topicscan.topics.checks import Checked
from topicscan_udfs.kernels.documents import from_lists, owners
from topicscan_udfs.report.job import (
    BOILERPLATE,
    COUNT,
    EXAMPLE,
    FAILURE,
    NOTES_TABLE,
    SUM,
    TALLIES,
    WEIGHT_SCALE,
    NotesJob,
    readability,
)
from topicscan_udfs.runtime.jobs import side_column
from topicscan_udfs.text.jobs import ModelJob

if TYPE_CHECKING:
    from pyspark.sql import Column

# Time by category has a count for each topic, period and category. This bounds their number in a
# task's sums, on the driver, and in the page.
MOST_CROSSED_COUNTS = 400_000

_MOST_EXAMPLES, _MOST_EXAMPLES_OF_A_TOPIC = 2_000, 4
_CANDIDATES_FOR_AN_EXAMPLE = 8  # They show what is usual in the topic, and some are near copies.
_NEAR_COPY_OVERLAP = 0.25  # of the smaller set of shingles
_LEAST_SHARED_SHINGLES = 3  # Short texts that only open alike are no copies.
_PHRASE_WORDS = 5  # in a shingle of a passage


class Example(NamedTuple):
    id: str
    weight: float  # the topic's share of the document
    passage: str | None
    marks: list[int] | None  # in a row, each word's start, end and topic


class Breakdown(NamedTuple):
    """The topics by period, or by category."""

    column: str
    step: str | None  # such as "month"; None for categories
    labels: list[str]
    counts: np.ndarray  # groups x topics: whole documents, by their largest topic
    shares: np.ndarray  # groups x topics: the mean mixture, or NaN for a group without documents
    left_out: dict[str, int]  # rows, by the reason
    in_time: int  # So many of the first labels are periods, in order.
    partial: Sequence[tuple[int, str]]  # periods that the times cover in part, and how
    overlaps: bool  # A document may be in several groups.
    over_time: dict[int, np.ndarray]  # by a category's index: its counts, as periods x topics
    without_topic: Sequence[int] = ()  # rows, by group


class Findings(NamedTuple):
    """All that a report shows of a corpus."""

    input: str
    tallies: dict[str, int]  # by the names in TALLIES
    shares: np.ndarray  # the mean mixture
    counts: np.ndarray  # documents, by their largest topic
    examples: list[list[Example]]  # by topic
    periods: Breakdown | None
    categories: list[Breakdown]  # one for each column
    boilerplate: dict[int, str]  # by the passage's number in the model
    where: str | None = None  # the condition that chose the rows
    checked: Checked | None = None


class Grouping(NamedTuple):
    """How one column puts rows in groups, by period or by category."""

    column: str
    step: str | None
    labels: list[str]  # of the first groups
    reasons: list[str]  # of the rest, whose rows are only counted
    groups: Column  # each row's, as a list of numbers
    in_time: int = 0  # So many of the first labels are periods, in order.
    partial: Sequence[tuple[int, str]] = ()  # periods that the times cover in part, and how
    largest_first: Sequence[int] = ()  # the indices of the categories that have their own label
    overlaps: bool = False  # A row may be in several groups.

    @property
    def size(self) -> int:
        return len(self.labels) + len(self.reasons)


class Groups(NamedTuple):
    """All the groups, numbered: 0 is the whole corpus, then the periods, then the categories."""

    periods: Grouping | None = None
    categories: Sequence[Grouping] = ()

    @property
    def numbered(self) -> list[tuple[int, Grouping]]:
        """Return each grouping, after the number of its first group."""
        groupings = [*filter(None, [self.periods, *self.categories])]
        firsts = accumulate((each.size for each in groupings), initial=1)
        return [*zip(firsts, groupings, strict=False)]

    @property
    def size(self) -> int:
        return 1 + sum(grouping.size for _, grouping in self.numbered)

    @property
    def period_count(self) -> int:
        return len(self.periods.labels) if self.periods else 0

    def crossed(self, topics: int) -> list[int]:
        """Return the groups that are also counted by period: the largest of each column in turn."""
        if not self.periods:
            return []
        columns = [[first + at for at in each.largest_first] for first, each in self.numbered]
        in_turn = [*filter(None, chain.from_iterable(zip_longest(*columns)))]
        return in_turn[: MOST_CROSSED_COUNTS // (topics * self.period_count)]


def _examples_each(topics: int, least: int) -> int:
    return max(least, min(_MOST_EXAMPLES // topics, _MOST_EXAMPLES_OF_A_TOPIC))


def candidates_each(topics: int, least: int = 1) -> int:
    return _CANDIDATES_FOR_AN_EXAMPLE * _examples_each(topics, least)


class _Seen:
    """Sets of shingles, indexed to find quickly whether a new one is much like any of them."""

    def __init__(self, least_shared: int = 1) -> None:
        self._least_shared = least_shared
        self._sets_with: dict[Hashable, list[int]] = defaultdict(list)
        self._sizes: list[int] = []

    def has_one_like(self, shingles: Collection[Hashable]) -> bool:
        shared = Counter(other for each in shingles for other in self._sets_with.get(each, ()))
        return any(
            count > _NEAR_COPY_OVERLAP * min(len(shingles), self._sizes[other])
            and count >= min(self._least_shared, max(len(shingles), self._sizes[other]))
            for other, count in shared.items()
        )

    def add(self, shingles: Collection[Hashable]) -> None:
        for each in shingles:
            self._sets_with[each].append(len(self._sizes))
        self._sizes.append(len(shingles))


def _phrases(passage: str | None) -> set[int]:
    words = re.findall(r"\w+", (passage or "").casefold())
    ends = range(_PHRASE_WORDS, len(words) + 1)
    return {hash(tuple(words[end - _PHRASE_WORDS : end])) for end in ends}


def _typicality(candidates: list[dict[str, Any]], topics: int) -> np.ndarray:
    """Return each candidate's mean cosine with the others of its topic, by their words' IDF."""
    documents = from_lists([sorted({*each["words"]}) for each in candidates])
    own, rows = np.array([each["topic"] for each in candidates], np.int64), owners(documents)
    values = np.log((documents.size + 1) / np.bincount(documents.words)[documents.words])
    values /= np.sqrt(np.bincount(rows, values**2))[rows]
    _, cells = np.unique(documents.words * np.int64(topics) + own[rows], return_inverse=True)
    others = np.bincount(cells, values)[cells] - values
    return np.bincount(rows, values * others, documents.size) / np.bincount(own)[own]


def _typical_first(candidates: list[dict[str, Any]], topics: int) -> list[dict[str, Any]]:
    """Sort the candidates by how typical, how pure and how easy to read they are."""
    drawn = sorted(candidates, key=lambda each: (each["cost"], each["draw"]))
    worth = _typicality(drawn, topics) * [each["weight"] for each in drawn]
    worth *= readability(np.array([len(each["words"]) for each in drawn]))
    return [drawn[at] for at in np.argsort(-worth, kind="stable")]


def distinct_examples(
    candidates: list[dict[str, Any]], topics: int, least: int = 1
) -> list[list[Example]]:
    """Choose each topic's first candidates as its examples, passing over copies and near copies.

    Passages must differ too, since two replies that share little else may quote one message.
    """
    examples: list[list[Example]] = [[] for _ in range(topics)]
    documents, passages = _Seen(_LEAST_SHARED_SHINGLES), _Seen()
    best: dict[int, Example] = {}
    for each in candidates:
        example = Example(each["id"] or "", each["weight"], each["passage"], each["marks"])
        best.setdefault(each["topic"], example)
        chosen = examples[each["topic"]]
        if len(chosen) == _examples_each(topics, least) or documents.has_one_like(each["sketch"]):
            continue
        if not passages.has_one_like(phrases := _phrases(example.passage)):
            documents.add(each["sketch"])
            passages.add(phrases)
            chosen.append(example)
    for topic, example in best.items():  # One much like another topic's is better than none.
        examples[topic] = examples[topic] or [example]
    return examples


def _tally(sums: np.ndarray, name: str) -> np.ndarray:
    return sums[:, TALLIES.index(name) - len(TALLIES)]


def _means(sums: np.ndarray) -> np.ndarray:
    documents = _tally(sums, "documents")[:, None]
    return sums[:, : -len(TALLIES)] / WEIGHT_SCALE / np.where(documents, documents, np.nan)


def _dense(cells: pa.Table, groups: int, width: int) -> np.ndarray:
    totals = np.zeros((groups, width), np.int64)
    totals[cells["key"].to_numpy(), cells["topic"].to_numpy()] = cells["total"].to_numpy()
    return totals


def _breakdown(
    first: int,
    grouping: Grouping,
    sums: np.ndarray,
    counts: np.ndarray,
    over_time: dict[int, np.ndarray],
) -> Breakdown:
    """Cut one grouping, whose first group is number `first`, from the totals of all groups."""
    end = first + len(grouping.labels)
    rest = _tally(sums[end : first + grouping.size], "rows").tolist()
    return Breakdown(
        grouping.column,
        grouping.step,
        grouping.labels,
        counts[first:end],
        _means(sums[first:end]),
        {reason: rows for reason, rows in zip(grouping.reasons, rest, strict=True) if rows},
        grouping.in_time,
        grouping.partial,
        grouping.overlaps,
        {group - first: own for group, own in over_time.items() if first <= group < end},
        (_tally(sums, "rows") - _tally(sums, "documents"))[first:end].tolist(),
    )


def findings_of(
    notes: pa.Table,
    topics: int,
    name: str,
    groups: Groups,
    where: str | None = None,
    least: int = 1,
) -> Findings:
    """Return the findings in a scan's merged notes, with room for `least` examples of a topic."""
    candidates, summed, counted, failures, quoted = (
        notes.filter(pc.field("kind") == kind)
        for kind in (EXAMPLE, SUM, COUNT, FAILURE, BOILERPLATE)
    )
    if len(failures):
        raise RuntimeError(f"A task could not take its notes: {failures['passage'][0]}")
    crossed, periods = groups.crossed(topics), groups.period_count
    sums = _dense(summed, groups.size, topics + len(TALLIES))
    counts = _dense(counted, groups.size + len(crossed) * periods, topics)
    by_period = counts[groups.size :].reshape(len(crossed), periods, topics)
    over_time = dict(zip(crossed, by_period, strict=True))
    breakdowns = [_breakdown(*each, sums, counts, over_time) for each in groups.numbered]
    trends = breakdowns.pop(0) if groups.periods else None
    if trends:
        message = "The trends leave out %s row(s) with %s in %r."
        for reason, rows in trends.left_out.items():
            log.warning(message, f"{rows:,}", reason, trends.column)
    return Findings(
        name,
        dict(zip(TALLIES, sums[0, topics:].tolist(), strict=True)),
        _means(sums[:1])[0],
        counts[0],
        distinct_examples(_typical_first(candidates.to_pylist(), topics), topics, least),
        trends,
        breakdowns,
        dict(zip(quoted["key"].to_pylist(), quoted["passage"].to_pylist(), strict=True)),
        where,
    )


def findings_in_memory(
    scan: ModelJob,
    prepared: object,
    topics: int,
    texts: pa.Array,
    ids: pa.Array,
    snippets: bool,
    least: int = 1,
) -> Findings:
    """Scan texts that are on the driver. One task takes all the notes, so none are merged."""
    job, names = (
        NotesJob(scan, topics, 1, candidates_each(topics, least), snippets),
        ids.to_pylist(),
    )
    draws = pa.array(draws_of(texts.to_pylist(), names, 0))
    shown = pa.array(map(clipped, names), pa.string())
    groups = pa.array([[0]] * len(texts), pa.list_(pa.int64()))
    rows = run_in_memory(job, prepared, texts, shown, draws, groups)
    notes = pa.Table.from_struct_array(rows[side_column(NOTES_TABLE)].combine_chunks().flatten())
    return findings_of(notes, topics, "the texts", Groups(), least=least)
