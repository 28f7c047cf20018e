"""How each kind of model weighs a batch of documents, and gives their words a topic."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from topicscan_udfs.engine.jobs import Columns
from topicscan_udfs.engine.texts import holds_tokens
from topicscan_udfs.gtrf.jobs import GraphScanJob
from topicscan_udfs.input.conllu import blocks, read_document
from topicscan_udfs.kernels.documents import Documents, offsets_of, owners
from topicscan_udfs.lda.jobs import Prepared, ScanJob
from topicscan_udfs.lda.mixtures import top_token_topics
from topicscan_udfs.relevance.scoring import Score, Scorer
from topicscan_udfs.report.passages import NO_TOPIC, Coloured
from topicscan_udfs.text.columns import TOKEN_COLUMNS, token_columns
from topicscan_udfs.text.locating import places
from topicscan_udfs.text.tokeniser import Lexicon, Tokeniser


class Reading(NamedTuple):
    """A batch as a model sees it."""

    columns: Columns  # STATUS, TOKEN_COLUMNS, and whatever else a scan gives
    weights: np.ndarray  # documents x topics; zeros for a document that has none
    texts: Callable[[np.ndarray], pa.Array]  # of these rows, as people read them
    colour: Callable[[np.ndarray], list[Coloured]]


class Lens(Protocol):
    @property
    def columns(self) -> pa.Schema: ...

    def prepare(self) -> tuple[Tokeniser, Any]: ...

    def read(self, prepared: Any, threads: int, texts: pa.Array, *stored: pa.Array) -> Reading: ...


def _dense(mixtures: pa.Array, topics: int) -> np.ndarray:
    weights = np.zeros((len(mixtures), topics), np.float32)
    has_one = mixtures.is_valid().to_numpy(zero_copy_only=False)
    weights[has_one] = mixtures.flatten().to_numpy().reshape(-1, topics)
    return weights


def _known_words(tokenise: Tokeniser, texts: pa.Array) -> tuple[Documents, np.ndarray]:
    """And their spans."""
    forms = tokenise.forms(texts)
    spans = places(forms, holds_tokens(texts.type))[forms.codes >= 0]
    return tokenise(texts).documents, spans


def _each(
    texts: pa.Array, offsets: np.ndarray, spans: np.ndarray, topics: np.ndarray
) -> list[Coloured]:
    return [
        Coloured(text, spans[first:end], topics[first:end])
        for text, (first, end) in zip(texts.to_pylist(), pairwise(offsets), strict=True)
    ]


@dataclass(frozen=True, eq=False)
class LdaLens:
    job: ScanJob  # with whole mixtures

    @property
    def columns(self) -> pa.Schema:
        return self.job.columns

    def prepare(self) -> Prepared:
        return self.job.prepare()

    def read(self, prepared: Prepared, threads: int, texts: pa.Array, *stored: pa.Array) -> Reading:
        columns = self.job.start(prepared, threads).visit(texts, *stored)
        weights = _dense(columns["topics"], len(prepared.topics.alpha))

        def colour(rows: np.ndarray) -> list[Coloured]:
            documents, spans = _known_words(prepared.tokenise, chosen := texts.take(rows))
            topics, _ = top_token_topics(documents, prepared.topics.phi, weights[rows])
            return _each(chosen, documents.offsets, spans, topics)

        return Reading(columns, weights, texts.take, colour)


@dataclass(frozen=True, eq=False)
class GraphLens:
    job: GraphScanJob  # with whole mixtures, and each token's topic

    @property
    def columns(self) -> pa.Schema:
        return self.job.columns

    def prepare(self) -> tuple[Tokeniser, Any]:
        return self.job.prepare()

    def read(self, prepared: Any, threads: int, texts: pa.Array, *stored: pa.Array) -> Reading:
        columns = self.job.visit(prepared, threads, texts, *stored)

        def readable(rows: np.ndarray) -> pa.Array:
            if stored or self.job.reader.parser.name != "conllu":
                return texts.take(rows)
            parses = texts.take(rows).to_pylist()
            return pa.array([read_document(blocks(each.split("\n")))[0] for each in parses])

        def colour(rows: np.ndarray) -> list[Coloured]:
            lists, chosen = columns["token_topics"].take(rows), readable(rows)
            starts, ends, topics, _ = (part.to_numpy() for part in lists.flatten().flatten())
            # A stored graph's own spans point into a text that is not stored with it.
            spans = (
                _known_words(prepared[0], chosen)[1] if stored else np.column_stack([starts, ends])
            )
            return _each(chosen, offsets_of(lists.value_lengths().to_numpy()), spans, topics)

        weights = _dense(columns["topics"], len(self.job.counts.alpha))
        return Reading(columns, weights, readable, colour)


@dataclass(frozen=True, eq=False)
class ClassLens:
    """Classes stand in for topics, and their probabilities for mixtures."""

    lexicon: Lexicon
    scorer: Scorer
    keywords: csr_array  # classes x words: true for the words to colour

    columns = TOKEN_COLUMNS

    def prepare(self) -> tuple[Tokeniser, Score]:
        return self.lexicon.tokeniser(), self.scorer.prepare()

    def read(self, prepared: Any, threads: int, texts: pa.Array, *_: pa.Array) -> Reading:
        tokenise, score = prepared
        tokenised = tokenise(texts)
        weights = score(tokenised.documents, threads)
        weights[tokenised.documents.lengths == 0] = 0

        def colour(rows: np.ndarray) -> list[Coloured]:
            documents, spans = _known_words(tokenise, chosen := texts.take(rows))
            classes = weights[rows].argmax(axis=1)[owners(documents)]
            topics = np.where(self.keywords[classes, documents.words], classes, NO_TOPIC)
            return _each(chosen, documents.offsets, spans, topics)

        return Reading(token_columns(tokenised), weights, texts.take, colour)
