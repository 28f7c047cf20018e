"""A scan by sentence: each clause gets its theme, so a document mentions several themes or none.

A clause also mentions a class of the codebook if it has one of that class's *cues*: the user's own
words, where the sample bore them out. So "the waiter forgot the dessert" counts for staff and food.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from topicscan_udfs.kernels.documents import Documents, offsets_of, owners
from topicscan_udfs.runtime.jobs import (
    DROPPED,
    STATUS,
    UNSURE,
    Columns,
    SideRows,
    lists_of,
    null_where,
)
from topicscan_udfs.text.jobs import NO_TOPIC, TOKEN_COLUMNS, ModelJob, Weighed
from topicscan_udfs.text.rules import TextRules
from topicscan_udfs.text.sentences import Clauses, Splitter
from topicscan_udfs.text.tokeniser import Tokenised, Tokeniser
from topicscan_udfs.text.words import strings_between
from topicscan_udfs.topics.jobs import CONFIDENCE, FIT_COLUMNS
from topicscan_udfs.topics.mixtures import MixtureLayout

MENTIONS = "mentions"
_SPAN = [("start", pa.int32()), ("end", pa.int32()), ("top_topic", pa.int32())]


class Cues(NamedTuple):
    classes: np.ndarray  # by word: the index of its class, or -1
    topics: Sequence[np.ndarray]  # by class: its topic, and any that were split from it


class Labelled(NamedTuple):
    """Clauses with their themes. A clause has an entry for each, and its own theme comes last."""

    clauses: Clauses
    weighed: Weighed  # of the clauses
    which: np.ndarray  # the clause of each entry
    topics: np.ndarray


class _State(NamedTuple):
    scan: Any
    split: Splitter

    @property
    def tokenise(self) -> Tokeniser:
        return self.scan.tokenise


def give_reasons(rows: np.ndarray, topics: np.ndarray, no_reason: int) -> np.ndarray:
    """Tell which mentions count. "Great!" is one only in a document that gives no reason."""
    has_reason = np.bincount(rows, topics != no_reason) > 0
    return (topics != no_reason) | ~has_reason[rows]


@dataclass(frozen=True, eq=False)
class MentionsJob(ModelJob):
    """The job that gives each text its mentions, and as its mixture their shares of its words."""

    scan: ModelJob  # of clauses
    rules: TextRules
    layout: MixtureLayout
    cues: Cues
    no_reason: int  # that theme's number, or NO_TOPIC
    quotes: bool = False  # whether a mention has its text too

    @property
    def _mention(self) -> pa.DataType:
        names = [] if self.layout.names is None else [("topic_name", pa.string())]
        quote = [("sentence", pa.large_string())] if self.quotes else []
        return pa.struct([*_SPAN, *names, ("top_weight", pa.float32()), *quote])

    @property
    def columns(self) -> pa.Schema:
        others = (f for f in self.scan.columns if f.name in (*FIT_COLUMNS.names, CONFIDENCE))
        return pa.schema([*self.layout.columns, *others, (MENTIONS, pa.list_(self._mention))])

    @property
    def statuses(self) -> Sequence[str]:
        return [*dict.fromkeys([*self.scan.statuses, UNSURE])]

    @property
    def summed(self) -> Sequence[str]:
        return self.scan.summed

    @property
    def side_tables(self) -> Mapping[str, pa.Schema]:
        return self.scan.side_tables

    def prepare(self) -> _State:
        return _State(self.scan.prepare(), Splitter(self.rules))

    def start(self, prepared: _State, threads: int) -> _State:
        return prepared._replace(scan=self.scan.start(prepared.scan, threads))

    def finish(self, state: _State) -> SideRows:
        return self.scan.finish(state.scan)

    def labelled(self, state: _State, threads: int, texts: pa.Array) -> Labelled:
        clauses = state.split(texts)
        weighed = self.scan.weigh(state.scan, threads, clauses.texts)
        weights, size = weighed.weights, weighed.weights.shape[1]
        own = np.where(np.isnan(weights[:, 0]), NO_TOPIC, weights.argmax(axis=1))
        entries = [np.flatnonzero(own >= 0) * (size + 1) + size]
        if self.cues.topics and weighed.words:
            classes, cued = self.cues.classes[weighed.words.words], owners(weighed.words)
            classes, cued = classes[classes >= 0], cued[classes >= 0]
            for number in np.unique(classes).tolist():
                family, which = self.cues.topics[number], cued[classes == number]
                which = which[~np.isin(own[which], family)]
                best = np.nan_to_num(weights[np.ix_(which, family)]).argmax(axis=1)
                entries.append(which * (size + 1) + family[best])
        keys = np.sort(np.concatenate(entries), kind="stable")
        which, topics = np.divmod(keys[np.diff(keys, prepend=-1) > 0], size + 1)
        return Labelled(clauses, weighed, which, np.where(topics == size, own[which], topics))

    def _mentions(self, found: Labelled, texts: pa.Array) -> pa.Array:
        """Return each text's mentions. Clauses of one sentence and one theme in a row are one."""
        clauses, order = found.clauses, np.lexsort((found.which, found.topics))
        which, topics = found.which[order], found.topics[order]
        goes_on = (np.diff(which, prepend=-2) == 1) & (np.diff(topics, prepend=-1) == 0)
        goes_on &= np.diff(clauses.sentences[which], prepend=-1) == 0
        firsts = np.flatnonzero(~goes_on)
        weights = np.nan_to_num(found.weighed.weights[which, topics])
        weights = np.maximum.reduceat(weights, firsts) if len(firsts) else weights
        lasts = np.r_[firsts[1:], len(which)][: len(firsts)] - 1
        order = np.argsort(which[firsts], kind="stable")
        first, last, topics = which[firsts][order], which[lasts][order], topics[firsts][order]
        rows, spans = clauses.rows[first], (clauses.spans[first, 0], clauses.spans[last, 1])
        fields = [*spans, topics.astype(np.int32), weights[order]]
        if self.layout.names is not None:
            fields.insert(3, pa.array(self.layout.names, pa.string()).take(topics))
        if self.quotes:
            fields.append(strings_between(texts, rows, *spans))
        structs = pa.StructArray.from_arrays(fields, type=self._mention)
        return lists_of(structs, np.bincount(rows, minlength=len(texts)))

    def _columns(self, found: Labelled, weights: np.ndarray, texts: pa.Array) -> Columns:
        """Return a row for each text, from the columns of its clauses."""
        rows, size, of_clauses = found.clauses.rows, len(texts), found.weighed.columns()

        def summed(values: pa.Array) -> np.ndarray:
            return np.diff(
                offsets_of(np.asarray(values))[np.searchsorted(rows, np.arange(size + 1))]
            )

        tokens, unknown = (summed(of_clauses[name]) for name in TOKEN_COLUMNS.names)
        known = Documents(np.zeros(0, np.int32), offsets_of(tokens - unknown))
        words = Tokenised(known, found.clauses.form_counts, unknown)
        columns = self.layout._replace(groups=None).fill(words, np.nan_to_num(weights), None)
        if self.layout.top:  # A theme that is not mentioned is not among the largest.
            pairs, lists = columns["top_topics"].flatten(), columns["top_topics"]
            is_kept = np.asarray(pairs.field("weight")) > 0
            lengths = np.diff(offsets_of(is_kept)[lists.offsets])
            columns["top_topics"] = lists_of(pairs.filter(is_kept), lengths)
        lacks = np.isnan(weights[:, 0]) & (known.lengths > 0)
        for name in columns.keys() - {STATUS, *TOKEN_COLUMNS.names}:
            columns[name] = null_where(lacks, columns[name])
        reasons = pc.if_else(summed(pc.equal(of_clauses[STATUS], DROPPED)) > 0, DROPPED, UNSURE)
        columns[STATUS] = pc.if_else(lacks, reasons, columns[STATUS])
        if CONFIDENCE in of_clauses:
            np.maximum.at(best := np.zeros(size, "f4"), rows, of_clauses[CONFIDENCE].fill_null(0))
            columns[CONFIDENCE] = pa.array(best, mask=known.lengths == 0)
        fits = {name: pa.array(summed(of_clauses[name])) for name in FIT_COLUMNS.names}
        return columns | fits | {MENTIONS: self._mentions(found, texts)}

    def weigh(self, state: _State, threads: int, texts: pa.Array, *stored: pa.Array) -> Weighed:
        clauses, weighed, which, topics = self.labelled(state, threads, texts)
        weighed = weighed._replace(columns=cache(weighed.columns))
        counts = give_reasons(clauses.rows[which], topics, self.no_reason)
        found = Labelled(clauses, weighed, which[counts], topics[counts])
        assert weighed.words
        words, shape = weighed.words.lengths[found.which], (len(texts), weighed.weights.shape[1])
        weights = csr_array(
            (words, (clauses.rows[found.which], found.topics)), shape, "f4"
        ).toarray()
        with np.errstate(invalid="ignore"):
            weights /= weights.sum(axis=1, keepdims=True)
        return Weighed(
            weights,
            lambda: self._columns(found, weights, texts),
            texts.take,
            lambda rows: [],  # A report quotes the clauses.
            sentences=(weighed, clauses.rows),
        )
