"""What a scan of a corpus tells a report: shares by group, and examples. This needs no Spark."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Sequence
from itertools import accumulate, chain, zip_longest
from typing import Any, NamedTuple, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array, hstack
from scipy.sparse.csgraph import connected_components

from topicscan.output.records import DocumentCounts
from topicscan.report.columns import Column, Grouping, by_category, score_reader
from topicscan.report.periods import by_period
from topicscan.sections import ReportSettings
from topicscan.spark.driver import run_in_memory
from topicscan.spark.progress import log
from topicscan.topics.checks import Checked
from topicscan_udfs.kernels.documents import from_lists, owners
from topicscan_udfs.report.groups import SCORE_BITS, Cells, ScoreReader
from topicscan_udfs.report.job import (
    BOILERPLATE,
    COUNT,
    EXAMPLE,
    FAILURE,
    NOTES_TABLE,
    SCORE,
    SUM,
    TALLIES,
    WEIGHT_SCALE,
    WORDING,
    NotesJob,
    readability,
)
from topicscan_udfs.runtime.jobs import TEXT, Job, list_offsets, side_column
from topicscan_udfs.text.jobs import ModelJob

# Time by category has a count for each topic, period and category. This bounds their number in a
# task's sums, on the driver, and in the page.
MOST_CROSSED_COUNTS = 400_000

_SEARCHED_ROWS = 100_000  # for near copies. In a larger corpus, their number is an estimate.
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


class Counts(NamedTuple):
    """Documents, as groups x topics. A last column has all those that have some topic."""

    documents: np.ndarray
    copies: np.ndarray  # those among them that repeat an earlier one, or nearly

    def of(self, first: int, end: int) -> "Counts":
        return Counts(self.documents[first:end], self.copies[first:end])


class Breakdown(NamedTuple):
    """The topics by period, or by category."""

    grouping: Grouping
    counts: Counts
    shares: np.ndarray  # groups x topics: the mean mixture, or NaN for a group without documents
    left_out: dict[str, int]  # rows, by the reason
    over_time: dict[int, Counts]  # by a category's index: its counts by period
    without_topic: Sequence[int] = ()  # rows, by group


class Scores(NamedTuple):
    """Sums over the rows that have a score: for the whole corpus and then each period, by topic.

    A last column is of all those rows, with a topic or not.
    """

    column: str
    rows: np.ndarray
    sums: np.ndarray
    squares: np.ndarray


class Findings(NamedTuple):
    """All that a report shows of a corpus."""

    input: str
    tallies: dict[str, int]  # by the names in TALLIES
    shares: np.ndarray  # the mean mixture
    counts: np.ndarray  # documents, by their largest topic or by all that they mention
    examples: list[list[Example]]  # by topic
    periods: Breakdown | None
    categories: list[Breakdown]  # one for each column
    boilerplate: dict[int, str]  # by the passage's number in the model
    where: str | None = None  # the condition that chose the rows
    checked: Checked | None = None
    scores: Scores | None = None

    @property
    def document_counts(self) -> DocumentCounts:
        rows = self.tallies["rows"]
        return DocumentCounts(self.counts, rows - self.tallies["documents"], rows)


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

    def cells(self, topics: int) -> Cells:
        groupers = [grouping.grouper for _, grouping in self.numbered]
        return Cells(groupers, self.size, self.period_count, self.crossed(topics))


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


def _members(lists: pa.ChunkedArray, width: int) -> csr_array:
    numbers = (whole := lists.combine_chunks()).flatten().to_numpy()
    return csr_array((np.ones(len(numbers)), numbers, list_offsets(whole)), (len(lists), width))


def _copies(wordings: pa.Table, cells: Cells, topics: int) -> np.ndarray:
    """Count by cell and topic the rows that repeat a message. Rows that share a band are one."""
    if not (size := len(wordings)):
        return np.zeros((cells.size, topics + 1))
    _, bands = np.unique(pc.list_flatten(wordings["sketch"]).to_numpy(), return_inverse=True)
    rows, nodes = np.arange(size).repeat(len(bands) // size), size + bands.max() + 1
    links = csr_array((np.ones(len(rows)), (rows, size + bands)), (nodes, nodes))
    messages = connected_components(links, directed=False)[1][:size]
    places, own = _members(wordings["marks"], cells.size), _members(wordings["words"], topics)
    periods = places.sorted_indices().indices[places.indptr[:-1] + 1]
    order = np.lexsort((wordings["key"].to_numpy(), periods))
    repeats = wordings["total"].to_numpy().copy()
    repeats[order[np.unique(messages[order], return_index=True)[1]]] -= 1
    return (places.multiply(repeats[:, None]).T @ hstack([own, places[:, [0]]])).toarray()


class Notes(NamedTuple):
    """What to note while scanning."""

    name: str  # of the corpus
    snippets: bool = True
    groups: Groups = Groups()
    score: tuple[str, ScoreReader] | None = None  # with its column
    where: str | None = None
    least_examples: int = 1  # that there is room for in each topic

    @classmethod
    def plan(
        cls, name: str, column: Callable[[str], Column], options: ReportSettings, where: str | None
    ) -> "Notes":
        """Find the periods, categories and scores, in the columns that the options name."""
        periods = score = None
        if options.time_column:
            given = options.time_format, options.time_step, options.zone_offsets
            periods = by_period(column(options.time_column), *given)
        by = {each.name: each for each in map(column, options.by)}
        categories = [*map(by_category, by.values())]
        if options.score_column:
            scores = column(options.score_column)
            score = scores.name, score_reader(scores)
        return cls(name, options.snippets, Groups(periods, categories), score, where)

    @property
    def _searched(self) -> float:
        return min(_SEARCHED_ROWS / self.groups.periods.rows, 1) if self.groups.periods else 0

    def job(self, scan: Job, topics: int) -> NotesJob:
        """Return a model's job, with the notes as a side table."""
        columns = [grouping.column for _, grouping in self.groups.numbered]
        return NotesJob(
            cast(ModelJob, scan),
            topics,
            candidates_each(topics, self.least_examples),
            self.snippets,
            [*columns, self.score[0]] if self.score else columns,
            self.groups.cells(topics),
            self.score[1] if self.score else None,
            self._searched,
        )

    def _breakdowns(self, sums: np.ndarray, counts: Counts, cells: Cells) -> list[Breakdown]:
        starts = range(cells.groups, cells.size, cells.periods or 1)
        crossed = dict(zip(cells.crossed, starts, strict=True))
        breakdowns = []
        for first, grouping in self.groups.numbered:
            end = first + len(grouping.labels)
            rest = _tally(sums[end : first + grouping.size], "rows").tolist()
            left_out = {why: rows for why, rows in zip(grouping.reasons, rest, strict=True) if rows}
            over_time = {
                group - first: counts.of(start, start + cells.periods)
                for group, start in crossed.items()
                if first <= group < end
            }
            without = (_tally(sums, "rows") - _tally(sums, "documents"))[first:end].tolist()
            own = counts.of(first, end), _means(sums[first:end])
            breakdowns.append(Breakdown(grouping, *own, left_out, over_time, without))
        return breakdowns

    def _scores(self, notes: pa.Table, periods: int, topics: int) -> Scores | None:
        if not self.score:
            return None
        (column, (_, unit)), sums = self.score, _dense(notes, 4 * (1 + periods), topics + 1)
        rows, totals, high, low = sums.reshape(4, 1 + periods, topics + 1)
        return Scores(column, rows, totals * unit, (high * 2.0**SCORE_BITS + low) * unit**2)

    def findings(self, notes: pa.Table, topics: int) -> Findings:
        """Return the findings in the notes of one task, or in the merged notes of several."""

        def of_kind(kind: int) -> pa.Table:
            return notes.filter(pc.field("kind") == kind)

        if len(failures := of_kind(FAILURE)):
            raise RuntimeError(f"A task could not take its notes: {failures['passage'][0]}")
        cells, quoted = self.groups.cells(topics), of_kind(BOILERPLATE).to_pydict()
        sums = _dense(of_kind(SUM), cells.groups, topics + len(TALLIES))
        documents = _dense(of_kind(COUNT), cells.size, topics + 1)
        copies = np.rint(_copies(of_kind(WORDING), cells, topics) / (self._searched or 1))
        counts = Counts(documents, np.minimum(copies.astype(np.int64), documents))
        breakdowns = self._breakdowns(sums, counts, cells)
        if trends := breakdowns.pop(0) if self.groups.periods else None:
            message = "The trends leave out %s row(s) with %s in %r."
            for reason, rows in trends.left_out.items():
                log.warning(message, f"{rows:,}", reason, trends.grouping.column)
        candidates = _typical_first(of_kind(EXAMPLE).to_pylist(), topics)
        return Findings(
            self.name,
            dict(zip(TALLIES, sums[0, topics:].tolist(), strict=True)),
            _means(sums[:1])[0],
            documents[0, :-1],
            distinct_examples(candidates, topics, self.least_examples),
            trends,
            breakdowns,
            dict(zip(quoted["key"], quoted["passage"], strict=True)),
            self.where,
            scores=self._scores(of_kind(SCORE), cells.periods, topics),
        )

    def findings_in_memory(
        self, scan: Job, prepared: object, topics: int, rows: pa.Table
    ) -> Findings:
        """Scan rows that are on the driver. They have TEXT, ROW_ID and the columns to read."""
        job = self.job(scan, topics)
        found = run_in_memory(
            job, prepared, *(rows[n].combine_chunks() for n in (TEXT, *job.reads))
        )
        notes = found[side_column(NOTES_TABLE)].combine_chunks().flatten()
        return self.findings(pa.Table.from_struct_array(notes), topics)
