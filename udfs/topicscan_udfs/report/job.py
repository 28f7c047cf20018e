"""A scan that also takes notes for a report: sums, and candidates for examples."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array, hstack

from topicscan_udfs.kernels.documents import (
    Documents,
    keep_tokens,
    offsets_of,
    take,
    token_positions,
)
from topicscan_udfs.report.groups import Cells, ScoreReader
from topicscan_udfs.runtime.jobs import (
    DROPPED,
    ROW_ID,
    STATUS,
    UNSURE,
    Columns,
    SideRows,
    WrappingJob,
    holds_tokens,
    lists_of,
    runs,
    short_ids,
)
from topicscan_udfs.text.boilerplate import (
    NO_PASSAGE,
    Passage,
    PassageTable,
    passages_of,
    word_hashes,
)
from topicscan_udfs.text.cleaner import WIDE_AS_SPACES, Cleaner
from topicscan_udfs.text.jobs import NO_TOPIC, TOKEN_COLUMNS, Coloured, ModelJob, Weighed
from topicscan_udfs.text.noise import unglued, without_blanks
from topicscan_udfs.text.tokeniser import Tokeniser
from topicscan_udfs.text.words import row_hashes

NOTES_TABLE = "notes"
EXAMPLE, SUM, FAILURE, BOILERPLATE, COUNT, SCORE, WORDING = range(7)  # the kinds of note
EXAMPLE_COLUMNS = pa.schema(
    [
        ("cost", pa.float64()),  # With the draw it ranks the examples, so these two come first.
        ("draw", pa.int64()),
        ("id", pa.string()),
        ("weight", pa.float32()),
        ("passage", pa.string()),
        ("marks", pa.list_(pa.int32())),
        ("sketch", pa.list_(pa.int64())),
        ("words", pa.list_(pa.int32())),  # of its opening
    ]
)
# An EXAMPLE's key is its slot, a SUM's, COUNT's or SCORE's its cell, and BOILERPLATE's its
# passage's number. A FAILURE has its reason as the passage. WORDING is of one row, among which
# near copies are sought: its key is its draw, its `marks` its cells, and its `words` its topics.
_KEYS = pa.schema({"kind": pa.int32(), "topic": pa.int32(), "key": pa.int64()})
NOTE_COLUMNS = pa.schema([*_KEYS, ("total", pa.int64()), *EXAMPLE_COLUMNS])
# These are summed as if they were more topics.
TALLIES = ("rows", "documents", "tokens", "unknown_tokens", "dropped", "unsure")
WEIGHT_SCALE = 1 << 24  # Integers add up alike in any order.
_NOTES_PER_BATCH = 2_000

_MOST_QUOTED, _MOST_QUOTED_WORDS = 40, 60  # passages of boilerplate, and words of each
_UNSEEN = np.iinfo(np.int64).max  # in place of a draw

_PASSAGE_CHARACTERS, _LEAD_CHARACTERS = 300, 70  # of an example, and before its topic's first word
_ENTITY = re.compile(r"&(?:amp;)?#?[0-9A-Za-z]{1,31};")  # Some exports escape twice.
_SENTENCE_START = re.compile(r".*(?:[.!?]\s|。|\n\s*\n)\W*", re.DOTALL)
# A document's opening says what it is, so it wins if it has this much of the best passage's words.
_GOOD_OPENING = 0.75
# Stop words aside, a text with fewer words says little, and one with more overflows its passage.
_ENOUGH_WORDS, _READABLE_WORDS = 5, 30
_OPENING_WORDS = 200  # These show what a text is about, and bound the size of its note.
_BUCKETS, _LENGTH_RATIO = 6, 1.3  # These make the slots.
_SKETCH_SIZE = 64  # Near copies share many of their smallest shingles, and other texts hardly any.
# Two texts with three fifths of their shingles in common mostly share a band, and others seldom.
_BANDS, _BAND_SIZE = 6, 3
_LEAST_COPY_WORDS = 6  # Many people write the same shorter text, each by themselves.
_MIXERS = np.array([0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB], np.uint64)


class Quotations:
    """Quotes the first passages of boilerplate, each from its document with the smallest draw."""

    def __init__(self, boilerplate: tuple[Passage, ...], most: int = _MOST_QUOTED) -> None:
        self._table = PassageTable.of(boilerplate[:most])
        self._draws = np.full(min(len(boilerplate), most), _UNSEEN)
        self.found: dict[int, tuple[int, str]] = {}

    def add(self, texts: pa.Array, draws: np.ndarray) -> None:
        if holds_tokens(texts.type) or not len(self._draws):
            return
        rows = np.flatnonzero(draws < self._draws.max())  # Soon few rows are left.
        chosen = texts.take(rows)
        for run in runs(chosen):
            data, _, spans, offsets, _ = Cleaner()(chosen[run])
            passages = passages_of(data, spans, offsets, self._table)
            words = np.flatnonzero(passages != NO_PASSAGE)
            owners = np.searchsorted(offsets, words, "right") - 1
            own = draws[rows[run]][owners]
            order = np.argsort(own, kind="stable")
            for at in order[np.unique(passages[words[order]], return_index=True)[1]]:
                first, number = words[at], passages[words[at]]
                if own[at] < self._draws[number]:
                    after = passages[first : offsets[owners[at] + 1]] == number
                    size = int(np.argmin([*after[:_MOST_QUOTED_WORDS], False]))
                    text = data[spans[first, 0] : spans[first + size - 1, 1]].tobytes().decode()
                    text = without_blanks(text.translate(WIDE_AS_SPACES))
                    text += " …" if size == _MOST_QUOTED_WORDS else ""
                    self._draws[number], self.found[number] = own[at], (own[at], text)


def without_entities(text: str, positions: Any = 0) -> tuple[str, np.ndarray]:
    """Return a text with "&" for `&amp;` and so on, and where these positions have moved to."""
    edges, lost = [(0, 0)], 0
    for entity in _ENTITY.finditer(text):
        edges.append((entity.start(), entity.start() - lost))
        lost += len(entity[0]) - len(unglued(entity[0]))
        edges.append((entity.end(), entity.end() - lost))
    before, after = np.transpose([*edges, (len(text), len(text) - lost)])
    moved = np.interp(positions, before, after).astype(np.int64)
    return _ENTITY.sub(lambda entity: unglued(entity[0]), text), moved


def _as_string(document: Coloured) -> tuple[str, np.ndarray]:
    if isinstance(document.text, str):
        return without_entities(document.text, document.spans)
    tokens = [token or "" for token in document.text]
    starts = offsets_of([len(token) + 1 for token in tokens])
    return without_entities(" ".join(tokens), starts[document.spans] - [0, 1])


def _best_start(text: str, hits: np.ndarray) -> int:
    """Return where to start a passage. `hits` are the positions of the topic's words."""
    if len(text) <= _PASSAGE_CHARACTERS or not len(hits):
        return 0
    reach = _PASSAGE_CHARACTERS - _LEAD_CHARACTERS
    within = np.searchsorted(hits, hits + reach) - np.arange(len(hits))
    if (hits < reach).sum() >= _GOOD_OPENING * within.max():
        return 0
    first = int(hits[within.argmax()])
    if first <= _LEAD_CHARACTERS:
        return 0
    sentence = _SENTENCE_START.match(text, first - _LEAD_CHARACTERS, first)
    return sentence.end() if sentence else first


def _passage_of(document: Coloured, topic: int) -> tuple[str, np.ndarray]:
    """Return the passage that shows most of a topic, and its words' starts, ends and topics."""
    text, spans = _as_string(document)
    start = _best_start(text, np.sort(spans[document.topics == topic, 0]))
    end = start + _PASSAGE_CHARACTERS
    if end < len(text) and (space := text.rfind(" ", end - _LEAD_CHARACTERS, end)) > 0:
        end = space
    before, after = "… " if start > 0 else "", " …" if end < len(text) else ""
    inside = (spans[:, 0] >= start) & (spans[:, 1] <= end) & (document.topics != NO_TOPIC)
    inside &= spans[:, 0] < spans[:, 1]  # Without cleaning, the "amp" of an entity is a word.
    marks = np.column_stack([spans[inside] - start + len(before), document.topics[inside]])
    return before + text[start:end] + after, marks.ravel().astype(np.int32)


def readability(words: np.ndarray) -> np.ndarray:
    """Return 1 for texts whose number of words suits an example, and less for the others."""
    return np.minimum(words / _ENOUGH_WORDS, _READABLE_WORDS / np.maximum(words, 1)).clip(max=1)


def _ranks_in_topics(topics: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Return 0 for the highest score of each topic, 1 for the next, and so on."""
    order = np.lexsort((-scores, topics))
    return order.argsort() - topics[order].searchsorted(topics)


def _shingles(documents: Documents) -> Documents:
    """Replace each word by a hash of it and the two before it."""
    words = documents.words.astype(np.uint64) + np.uint64(1)
    positions = token_positions(documents)
    hashes = np.zeros(len(words), np.uint64)
    for back, mixer in enumerate(_MIXERS):
        hashes = (hashes ^ (np.roll(words, back) * (positions >= back))) * mixer
        hashes ^= hashes >> np.uint64(29)
    return Documents((hashes >> np.uint64(1)).astype(np.int64), documents.offsets)


def _slots_of(hashed: Documents) -> np.ndarray:
    """Return a slot for each document, by its rough length and its smallest shingle."""
    smallest, has_words = np.zeros(hashed.size, np.int64), hashed.lengths > 0
    smallest[has_words] = np.minimum.reduceat(hashed.words, hashed.offsets[:-1][has_words])
    length_class = (np.log1p(hashed.lengths) / np.log(_LENGTH_RATIO)).astype(np.int64)
    return length_class * _BUCKETS + smallest % _BUCKETS


class _Candidate(NamedTuple):
    rank: tuple[float, int]  # minus the score, then a hash of the row: the smaller, the better
    details: dict[str, object]


class Shortlist:
    """Each topic's best candidates for an example, whatever the order in which they arrive.

    A document competes in its largest topic, and in a slot that only the best keeps. So however
    often a text is copied or varied, it fills a few slots, and leaves the rest to other texts.
    """

    def __init__(self, topics: int, size: int) -> None:
        self.by_topic: list[dict[int, _Candidate]] = [{} for _ in range(topics)]
        self.least_scores = np.zeros(topics)  # that can still enter
        self._size = size

    def offer(
        self, topics: np.ndarray, slots: np.ndarray, scores: np.ndarray, draws: np.ndarray
    ) -> dict[int, dict[str, object]]:
        """Return the details to fill in for each document that entered, by its index."""
        order = np.lexsort((draws, -scores, slots, topics))
        is_first = (np.diff(topics[order], prepend=-1) | np.diff(slots[order], prepend=-1)) != 0
        entered = {}
        for row in order[is_first].tolist():
            held, slot = self.by_topic[topics[row]], int(slots[row])
            rank = (-float(scores[row]), int(draws[row]))
            if slot not in held or rank < held[slot].rank:
                held[slot] = entered[row] = _Candidate(rank, {})
        for topic in np.unique(topics).tolist():
            self._trim(topic)
        return {
            row: each.details
            for row, each in entered.items()
            if slots[row] in self.by_topic[topics[row]]
        }

    def _trim(self, topic: int) -> None:
        best = sorted(self.by_topic[topic].items(), key=lambda pair: pair[1].rank)[: self._size]
        self.by_topic[topic] = dict(best)
        if len(best) == self._size:
            self.least_scores[topic] = -best[-1][1].rank[0]


def _bands(texts: pa.Array, tokenise: Tokeniser) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows that are long enough to be copies, and their bands of min-hashes."""
    data, _, spans, _, offsets = tokenise.forms(texts)
    rows = np.flatnonzero(np.diff(offsets) >= _LEAST_COPY_WORDS)
    hashed = _shingles(take(Documents(word_hashes(data, spans), offsets), rows))
    hashed = keep_tokens(hashed, token_positions(hashed) >= len(_MIXERS) - 1)
    bands, shingles = np.zeros((_BANDS, len(rows)), np.uint64), hashed.words.astype(np.uint64)
    for number in range(_BANDS * _BAND_SIZE * bool(len(rows))):
        shingles = (shingles ^ (shingles >> np.uint64(29))) * _MIXERS[1]
        least = np.minimum.reduceat(shingles, hashed.offsets[:-1])
        bands[number % _BANDS] = bands[number % _BANDS] * _MIXERS[0] + least
    return rows, bands.T.astype(np.int64)


def _lists(matrix: csr_array) -> pa.Array:
    return pa.ListArray.from_arrays(matrix.indptr, pa.array(matrix.indices, pa.int32()))


class Sums:
    """One task's sums by cell. After the topics, a last column is of all the rows that count."""

    def __init__(self, topics: int, cells: Cells) -> None:
        self.weights = np.zeros((cells.groups, topics + len(TALLIES)), np.int64)
        self.counts = np.zeros((cells.size, topics + 1), np.int64)  # of documents with a topic
        self.scores = np.zeros((4, 1 + cells.periods, topics + 1), np.int64)

    def add(self, cells: csr_array, weights: np.ndarray, tallies: np.ndarray) -> None:
        """Add a batch's weights, which are 0 in a row with no topic, and its TALLIES."""
        groups, topics = cells[:, : len(self.weights)].T, weights.shape[1]
        self.weights[:, :topics] += groups @ np.rint(weights * WEIGHT_SCALE).astype(np.int64)
        self.weights[:, topics:] += groups @ tallies

    def count(self, cells: csr_array, topics: csr_array, scores: np.ndarray | None) -> None:
        """Count a batch, from its rows' cells and topics, and from what a ScoreReader gave."""
        counts = (cells.T @ hstack([topics, csr_array(topics.sum(axis=1)[:, None] > 0)])).tocoo()
        self.counts[counts.row, counts.col] += counts.data
        if scores is not None:
            groups, topics = cells[:, : self.scores.shape[1]], hstack([topics, cells[:, [0]]])
            for sums, values in zip(self.scores, scores, strict=True):
                sums += (groups.multiply(values[:, None]).T @ topics).toarray()


@dataclass(frozen=True, eq=False)
class NotesJob(WrappingJob):
    """A model's job, which also leaves notes in one side table."""

    scan: ModelJob
    topics: int
    candidates: int  # for each topic
    snippets: bool
    columns_read: Sequence[str] = ()  # one for each grouper, and then that of any scores
    cells: Cells = field(default_factory=Cells)
    score: ScoreReader | None = None
    searched: float = 0.0  # the share of the rows among which near copies are sought

    @property
    def reads(self) -> Sequence[str]:
        return [ROW_ID, *self.columns_read]

    @property
    def side_tables(self) -> Mapping[str, pa.Schema]:
        return {NOTES_TABLE: NOTE_COLUMNS}

    def start(self, prepared: object, threads: int) -> "_Notes":
        return _Notes(self, self.scan.start(prepared, threads))

    def process(self, notes: "_Notes", threads: int, texts: pa.Array, *extras: pa.Array) -> Columns:
        weighed = self.scan.weigh(notes.scan_state, threads, texts, *extras[len(self.reads) :])
        columns = weighed.columns()
        notes.add(weighed, columns, texts, *extras[: len(self.reads)])
        return columns

    def finish(self, notes: "_Notes") -> SideRows:
        for table in notes.tables():
            yield from ((NOTES_TABLE, batch) for batch in table.to_batches(_NOTES_PER_BATCH))


def _has_status(columns: Columns, status: str) -> np.ndarray:
    return pc.equal(columns[STATUS], status).to_numpy(zero_copy_only=False)


def _notes(kind: int, **columns: object) -> pa.Table:
    """Return notes of one kind. The columns that are not given are null."""
    size = len(pa.table(columns))
    given = {"kind": np.full(size, kind), **columns}
    return pa.table({n: given.get(n, pa.nulls(size)) for n in NOTE_COLUMNS.names}).cast(
        NOTE_COLUMNS
    )


def _cells(kind: int, totals: np.ndarray) -> pa.Table:
    """Return notes of the totals that are not 0, so that a task with few rows sends little."""
    cells, topics = np.nonzero(totals)
    return _notes(kind, topic=topics, key=cells, total=totals[cells, topics])


class _Notes:
    """What one task has noted so far."""

    def __init__(self, job: NotesJob, scan_state: Any) -> None:
        self._job, self.scan_state = job, scan_state
        self._sums, self._wordings = Sums(job.topics, job.cells), list[pa.Table]()
        self._shortlist = Shortlist(job.topics, job.candidates)
        self._failure: str | None = None
        self.quotations = Quotations(scan_state.tokenise.rules.boilerplate if job.snippets else ())

    def add(self, weighed: Weighed, columns: Columns, texts: pa.Array, *read: pa.Array) -> None:
        try:
            if not self._failure:
                self._add(weighed, columns, texts, short_ids(read[0]), read[1:])
        except Exception as error:  # The scan's rows, and the model behind them, matter more.
            self._failure = repr(error)

    def _add(
        self,
        weighed: Weighed,
        columns: Columns,
        texts: pa.Array,
        ids: pa.Array,
        read: Sequence[pa.Array],
    ) -> None:
        job, draws, topics = self._job, row_hashes(texts, ids), weighed.counted()
        cells = job.cells(len(texts), read[: len(job.cells.groupers)])
        tokens, unknown = (columns[name].to_numpy() for name in TOKEN_COLUMNS.names)
        has_topic = np.diff(topics.indptr) > 0
        set_aside = (_has_status(columns, status) for status in (DROPPED, UNSURE))
        tallies = np.column_stack([np.ones_like(tokens), has_topic, tokens, unknown, *set_aside])
        self._sums.add(cells, np.nan_to_num(weighed.weights), tallies)
        self._sums.count(cells, topics, job.score(read[-1]) if job.score else None)
        if len(rows := np.flatnonzero(has_topic & (draws < job.searched * 2.0**63))):
            self._add_wordings(weighed.texts(rows), draws[rows], cells[rows], topics[rows])
        self.quotations.add(texts, draws)
        if weighed.sentences:
            weighed, rows = weighed.sentences
            ids, columns = ids.take(rows), weighed.columns()
            draws = row_hashes(weighed.texts(np.arange(len(rows))), ids)
        self._add_examples(
            weighed._replace(weights=np.nan_to_num(weighed.weights)), columns, ids, draws
        )

    def _add_wordings(
        self, texts: pa.Array, draws: np.ndarray, cells: csr_array, topics: csr_array
    ) -> None:
        rows, bands = _bands(texts, self.scan_state.tokenise)
        sketches = lists_of(pa.array(bands.ravel()), np.full(len(rows), _BANDS))
        place = {"topic": draws[rows] % 64, "key": draws[rows], "total": np.ones_like(rows)}
        own = {"sketch": sketches, "marks": _lists(cells[rows]), "words": _lists(topics[rows])}
        self._wordings.append(_notes(WORDING, **place, **own))

    def _add_examples(
        self, weighed: Weighed, columns: Columns, ids: pa.Array, draws: np.ndarray
    ) -> None:
        """Draw candidates at random, as the rows with the largest weights would be extreme ones.

        This is priority sampling (Duffield and others, 2007): score = suitability / uniform.
        """
        tokens, unknown = (columns[name].to_numpy() for name in TOKEN_COLUMNS.names)
        topics, weights = weighed.weights.argmax(axis=1), weighed.weights.max(axis=1)
        suitability = weights * (1 - unknown / np.maximum(tokens, 1)) * readability(tokens)
        scores = suitability / ((draws & 0xFFFFFFFF) + 1)
        # The most promising go first. They raise the bar, and most others are then not looked at.
        is_promising = _ranks_in_topics(topics, scores) < 2 * self._job.candidates
        for is_due in (is_promising, ~is_promising):
            can_enter = scores >= self._shortlist.least_scores[topics]
            if len(rows := np.flatnonzero(is_due & can_enter & (scores > 0))):
                self._offer(weighed, rows, ids, draws[rows], scores[rows])

    def _offer(
        self,
        weighed: Weighed,
        rows: np.ndarray,
        ids: pa.Array,
        draws: np.ndarray,
        scores: np.ndarray,
    ) -> None:
        weights = weighed.weights[rows]
        topics = weights.argmax(axis=1)
        documents = self.scan_state.tokenise(weighed.texts(rows)).documents
        hashed = _shingles(documents)
        entered = self._shortlist.offer(topics, _slots_of(hashed), scores, draws)
        for index, details in entered.items():
            details["id"], details["weight"] = ids[rows[index]].as_py(), weights[index].max()
            own = slice(*documents.offsets[index : index + 2])
            details["sketch"] = np.unique(hashed.words[own])[:_SKETCH_SIZE]
            details["words"] = documents.words[own][:_OPENING_WORDS].copy()
        if self._job.snippets and entered:
            passages = weighed.colour(rows[[*entered]])
            for (index, details), document in zip(entered.items(), passages, strict=True):
                details["passage"], details["marks"] = _passage_of(document, topics[index])

    def tables(self) -> Iterator[pa.Table]:
        if self._failure:
            yield pa.Table.from_pylist([{"kind": FAILURE, "passage": self._failure}], NOTE_COLUMNS)
            return
        yield _cells(SUM, self._sums.weights)
        yield _cells(COUNT, self._sums.counts)
        yield _cells(SCORE, np.concatenate(self._sums.scores))
        yield from self._wordings
        examples = [
            {"kind": EXAMPLE, "topic": topic, "key": slot, "cost": cost, "draw": draw, **details}
            for topic, held in enumerate(self._shortlist.by_topic)
            for slot, ((cost, draw), details) in held.items()
        ]
        quoted = [
            {"kind": BOILERPLATE, "topic": 0, "key": key, "cost": 0, "draw": draw, "passage": text}
            for key, (draw, text) in self.quotations.found.items()
        ]
        yield pa.Table.from_pylist(examples + quoted, NOTE_COLUMNS)
