"""The jobs of a search that also compares a model's topics.

score = the words' score + weight × likeness
likeness = Σ_k √(the query's share of topic k × the document's share of it)
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from topicscan_udfs.engine.columns import Columns, largest, lists_of, null_where
from topicscan_udfs.engine.jobs import Job, Probe, SideRows
from topicscan_udfs.engine.statuses import OK, STATUS
from topicscan_udfs.search.jobs import Hits, SearchJob
from topicscan_udfs.text.weighing import ModelJob

MOST_TOPICS = 64  # of a query, and of a feedback document. The rest weigh next to nothing.
# Every document has a little of every topic. One with no word of the query needs this likeness.
_LEAST_LIKENESS = 0.4
_MOST_CELLS = 1 << 21


@dataclass(frozen=True, eq=False)
class MixtureJob(Job):
    """Each document's largest topics."""

    model: ModelJob
    reads_parses: bool  # The model reads the column that follows the texts, in their place.

    columns = pa.schema({"topics": pa.list_(pa.int32()), "shares": pa.list_(pa.float32())})

    @property
    def network_probe(self) -> Probe | None:
        return self.model.network_probe

    def prepare(self) -> Any:
        return self.model.prepare()

    def start(self, prepared: Any, threads: int) -> Any:
        return self.model.start(prepared, threads)

    def mixtures(self, state: Any, threads: int, texts: pa.Array, *extras: pa.Array) -> np.ndarray:
        """All zeros for a document that has none, as when its topics have been dropped."""
        if self.reads_parses:
            texts, extras = null_where(np.asarray(texts.is_null()), extras[0]), extras[1:]
        return np.nan_to_num(self.model.weigh(state, threads, texts, *extras).weights)

    def process(self, state: Any, threads: int, texts: pa.Array, *extras: pa.Array) -> Columns:
        mixtures = self.mixtures(state, threads, texts, *extras)
        topics, shares = largest(mixtures, size := min(MOST_TOPICS, mixtures.shape[1]))
        sizes = np.full(len(texts), size)
        return {
            STATUS: pa.repeat(OK, len(texts)),
            "topics": lists_of(pa.array(topics.ravel(), pa.int32()), sizes),
            "shares": lists_of(pa.array(shares.ravel(), pa.float32()), sizes),
        }


@dataclass(frozen=True, eq=False)
class TopicSearchJob(Job):
    """Takes each document's name beside its text, and then whatever the model takes."""

    words: SearchJob
    topics: MixtureJob
    roots: csr_array  # queries x topics: the roots of the shares
    weights: np.ndarray  # per query: of the likeness

    columns = SearchJob.columns

    @property
    def side_tables(self) -> Any:
        return self.words.side_tables

    @property
    def network_probe(self) -> Probe | None:
        return self.topics.network_probe

    def prepare(self) -> tuple[Any, Any]:
        return self.words.prepare(), self.topics.prepare()

    def start(self, prepared: tuple[Any, Any], threads: int) -> tuple[Hits, Any]:
        return self.words.start(prepared[0], threads), self.topics.start(prepared[1], threads)

    def process(
        self, state: tuple[Hits, Any], threads: int, texts: pa.Array, *extras: pa.Array
    ) -> Columns:
        (hits, scanning), names = state, extras[0]
        tokenised = hits.tokenise(texts)
        by_words = self.words.scorer.scores(tokenised.documents, tokenised.lengths)
        mixtures = self.topics.mixtures(scanning, threads, texts, *extras[1:])
        step = _MOST_CELLS // len(self.weights)
        for rows in (slice(first, first + step) for first in range(0, len(texts), step)):
            # Sparse times dense sums each cell alone; BLAS would vary with the batch.
            likeness = (self.roots @ np.sqrt(mixtures[rows].T, dtype=float, order="C")).T
            scores = by_words[rows].toarray()
            is_found = (scores > 0) | ((likeness >= _LEAST_LIKENESS) & (self.weights > 0))
            scores += self.weights * likeness
            found, queries = np.nonzero(is_found & (scores >= hits.least_scores))
            hits.add(queries.astype(np.int32), scores[found, queries], names[rows].take(found))
        return {STATUS: pa.repeat(OK, len(texts))}

    def finish(self, state: tuple[Hits, Any]) -> SideRows:
        return self.words.finish(state[0])
