"""The corpus as passes see it, and what an executor does with its part in a pass.

Every sum is an integer, so the way that the corpus is divided changes no result.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from topicscan_udfs.kernels.documents import FREE, Documents, count_words, owners, sort_words, take
from topicscan_udfs.runtime.jobs import STATUS, Columns, Job, statuses_of
from topicscan_udfs.text.tokeniser import Lexicon, Tokeniser
from topicscan_udfs.text.wording import Reader, Wording
from topicscan_udfs.themes.updates import Tally, ThemeCounts
from topicscan_udfs.topics.inference import TopicCounts, from_counts
from topicscan_udfs.topics.mixtures import ExpectedCounts
from topicscan_udfs.topics.rare import Fits, ranks_of

PARTS = 8  # The model is updated after each.
WORDS, FEATURES = "words", "features"

Counts = tuple[csr_array, tuple[np.ndarray, ...]]


class Bags(NamedTuple):
    """Distinct documents, as bags of words."""

    documents: Documents
    features: Documents  # of a head, if there is one
    draws: np.ndarray  # a hash of the words and the seed
    copies: np.ndarray

    def at(self, rows: np.ndarray) -> "Bags":
        documents, features = take(self.documents, rows), take(self.features, rows)
        return Bags(documents, features, self.draws[rows], self.copies[rows])


def _as_bytes(documents: Documents) -> pa.Array:
    """Return each document's sorted words as bytes, which Spark handles much faster than lists."""
    words, offsets = sort_words(documents)
    buffers = [None, pa.py_buffer((4 * offsets).astype(np.int32)), pa.py_buffer(words)]
    return pa.Array.from_buffers(pa.binary(), documents.size, buffers)


def _from_bytes(column: pa.Array) -> Documents:
    _, edges, data = column.cast(pa.large_binary()).buffers()
    ends = np.frombuffer(edges, np.int64, len(column) + 1, 8 * column.offset)
    words = np.frombuffer(data or b"", np.uint8)[ends[0] : ends[-1]].copy().view(np.int32)
    return Documents(words, (ends - ends[0]) // 4)


@dataclass(frozen=True, eq=False)
class BagJob(Job):
    lexicon: Lexicon
    wording: Wording | None

    columns = pa.schema({WORDS: pa.binary(), FEATURES: pa.binary()})

    def prepare(self) -> Reader | Tokeniser:
        return Reader(self.lexicon, self.wording) if self.wording else self.lexicon.tokeniser()

    def process(
        self, read: Reader | Tokeniser, threads: int, texts: pa.Array, *_: pa.Array
    ) -> Columns:
        if isinstance(read, Reader):
            tokenised, features = read(texts)
        else:
            tokenised = read(texts)
            features = Documents(np.zeros(0, np.int32), np.zeros(len(texts) + 1, np.int64))
        words = tokenised.documents
        status = statuses_of(words, tokenised.form_counts)
        return {STATUS: status, WORDS: _as_bytes(words), FEATURES: _as_bytes(features)}


def blocks_by_part(batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[int, Bags]]:
    """Yield blocks of bags, each after its part's number, from rows with the fields of `Bags`."""
    for batch in batches:
        words, features, draws, copies = batch.columns
        bags = Bags(_from_bytes(words), _from_bytes(features), np.array(draws), np.array(copies))
        for part in np.unique(parts := bags.draws % PARTS):
            yield int(part), bags.at(np.flatnonzero(parts == part))


def expect_topics(
    blocks: Iterable[Bags], given: tuple[TopicCounts, np.ndarray], threads: int
) -> Counts:
    """Return the expected counts of words by topic, given the topics and each word's pin."""
    model, pins = given
    topics, pinned = from_counts(model), np.flatnonzero(pins != FREE)
    own = topics.phi[pinned, pins[pinned]]
    topics.phi[pinned] = 0
    topics.phi[pinned, pins[pinned]] = own
    counts = ExpectedCounts(topics, 0, threads)
    for bags in blocks:
        counts.add(bags.documents, bags.copies)
    return counts.matrix(), ()


def expect_themes(blocks: Iterable[Bags], tally: Tally, _threads: int) -> Counts:
    """Return the counts of features and words by theme, as `ThemeCounts` sums them."""
    counts = ThemeCounts(tally)
    for bags in blocks:
        counts.add(bags.documents, bags.features, bags.copies)
    return counts.sums()


class Ranking(NamedTuple):
    counts: csr_array  # of the topics
    usual: list[list[float]]  # the fits at which the ranks change


def rank_words(blocks: Iterable[Bags], ranking: Ranking, _threads: int) -> Counts:
    """Return for each word its distinct documents, their ranks' sum, and all its documents."""
    fits, size = Fits(ranking.counts), ranking.counts.shape[0]
    sums = np.zeros((size, 3), np.int64)
    for bags in blocks:
        ranks = ranks_of(fits(bags.documents), ranking.usual)
        distinct, _ = count_words(bags.documents, size)
        for column, values in enumerate([np.ones(len(ranks)), ranks, bags.copies]):
            found = np.bincount(distinct.words, values[owners(distinct)], size)
            sums[:, column] += found.astype(np.int64)
    return csr_array(sums), ()


def keeping_probabilities(bags: Bags, by_word: np.ndarray) -> np.ndarray:
    """Return each document's probability of being kept: the highest that any of its words gives."""
    return np.maximum.reduceat(by_word[bags.documents.words], bags.documents.offsets[:-1])


def keep_by_words(blocks: Iterable[Bags], by_word: np.ndarray) -> Iterator[Bags]:
    """Yield the documents that are kept. Each one's own draw decides."""
    for bags in blocks:
        is_kept = bags.draws / 2.0**64 + 0.5 < keeping_probabilities(bags, by_word)
        yield bags.at(np.flatnonzero(is_kept))
