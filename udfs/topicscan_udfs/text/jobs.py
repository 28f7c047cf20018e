"""Jobs over words: the base of every model's job, and the jobs that only tokenise."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array
from xxhash import xxh64_intdigest

from topicscan_udfs.kernels.documents import (
    Documents,
    document_frequencies,
    keep_tokens,
    offsets_of,
    only_words,
    renumber,
)
from topicscan_udfs.runtime.jobs import STATUS, Columns, Job, holds_tokens, lists_of, statuses_of
from topicscan_udfs.text.privacy import NumberFinder, bag_hashes, outside_numbers
from topicscan_udfs.text.rules import TextRules
from topicscan_udfs.text.tokeniser import (
    Lexicon,
    OpenVocabulary,
    Tokenised,
    Tokeniser,
    original_spans,
)
from topicscan_udfs.text.words import MOST_FORMS

TOKEN_COLUMNS = pa.schema([("token_count", pa.int32()), ("unknown_token_count", pa.int32())])
NO_TOPIC = -1

_WORD_COUNT = pa.struct(
    {"word": pa.string(), "term": pa.string()}
    | dict.fromkeys(["tokens", "documents", "least_hash", "most_hash"], pa.int64())
)
_Counting = tuple[OpenVocabulary, Callable[[str], str], NumberFinder]


def token_columns(tokenised: Tokenised) -> Columns:
    """Return the columns STATUS and TOKEN_COLUMNS."""
    return {
        STATUS: statuses_of(tokenised.documents, tokenised.form_counts),
        "token_count": pa.array(tokenised.lengths, pa.int32()),
        "unknown_token_count": pa.array(tokenised.unknown_counts, pa.int32()),
    }


class Coloured(NamedTuple):
    """A text with the topic of each of its known words."""

    text: str | list[str | None]
    spans: np.ndarray  # of its known words: in characters, or in ready tokens
    topics: np.ndarray  # of those words


class Weighed(NamedTuple):
    """A batch as a model sees it. All but the weights is worked out on demand."""

    weights: np.ndarray  # documents x topics, with NaN for a document that has none
    columns: Callable[[], Columns]
    texts: Callable[[np.ndarray], pa.Array]  # of these rows, as people read them
    colour: Callable[[np.ndarray], list[Coloured]]
    words: Documents | None = None  # the known ones, if it is by a topic model
    sentences: "tuple[Weighed, np.ndarray] | None" = None  # if it is by those: each with its row

    def counted(self) -> csr_array:
        """Return documents x topics, with a 1 for a document's largest, or for all it mentions."""
        if self.sentences:
            return csr_array(self.weights > 0, dtype=np.int64)
        has_topic = self.weights[:, 0] >= 0
        topics = self.weights.argmax(axis=1)[has_topic]
        return csr_array((np.ones_like(topics), topics, offsets_of(has_topic)), self.weights.shape)


class ModelJob(Job):
    """The job that applies a model. Its state has the model's tokeniser as `tokenise`."""

    @property
    def summed(self) -> Sequence[str]:
        return TOKEN_COLUMNS.names

    @abstractmethod
    def weigh(self, state: Any, threads: int, texts: pa.Array, *stored: pa.Array) -> Weighed:
        """Weigh each text by topic or class. `stored` is the rows' stored graphs, if any."""

    def process(self, state: Any, threads: int, texts: pa.Array, *stored: pa.Array) -> Columns:
        return self.weigh(state, threads, texts, *stored).columns()


def known_words(tokenise: Tokeniser, texts: pa.Array) -> tuple[Documents, np.ndarray]:
    """Return the known words of the texts, and their spans."""
    forms = tokenise.forms(texts)
    spans = original_spans(forms, holds_tokens(texts.type))[forms.codes >= 0]
    return tokenise(texts).documents, spans


def coloured(
    texts: pa.Array, offsets: np.ndarray, spans: np.ndarray, topics: np.ndarray
) -> list[Coloured]:
    """Give each text its own part of `spans` and `topics`."""
    return [
        Coloured(text, spans[first:end], topics[first:end])
        for text, (first, end) in zip(texts.to_pylist(), pairwise(offsets), strict=True)
    ]


def _hash_ranges(public: Documents, words: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Return the least and the greatest hash of each word's documents."""
    word_hashes = np.array([xxh64_intdigest(word.encode()) for word in words], np.uint64)
    hashes = np.repeat(bag_hashes(public, word_hashes).view(np.int64), public.lengths)
    limits = np.iinfo(np.int64)
    least, most = np.full(len(words), limits.max), np.full(len(words), limits.min)
    np.minimum.at(least, public.words, hashes)
    np.maximum.at(most, public.words, hashes)
    return least, most


@dataclass(frozen=True, eq=False)
class WordCountJob(Job):
    """Counts each word. A term's documents go to one of its words, so sums count each once.

    Two different documents use a word in public if its least hash is below its greatest.
    """

    rules: TextRules

    columns = pa.schema([("counts", pa.list_(_WORD_COUNT))])

    def prepare(self) -> _Counting:
        term_of = lru_cache(MOST_FORMS)(self.rules.term_maker())
        return OpenVocabulary(self.rules), term_of, NumberFinder(self.rules)

    def process(self, prepared: _Counting, threads: int, texts: pa.Array, *_: pa.Array) -> Columns:
        vocabulary, term_of, find_numbers = prepared
        found = outside_numbers(pa.chunked_array([texts]), vocabulary.tokeniser(), find_numbers)
        tokens = np.bincount(found.documents.words)
        seen = np.flatnonzero(tokens)
        words = vocabulary.names().take(seen).to_pylist()
        documents = only_words(found.documents, seen, len(tokens))
        terms = pa.array(map(term_of, words), pa.string())
        by_term = renumber(documents, np.asarray(pc.index_in(terms, terms)))
        least, most = _hash_ranges(keep_tokens(documents, found.is_public), words)
        frequencies = document_frequencies(by_term, len(seen))
        fields = [pa.array(words, pa.string()), terms, tokens[seen], frequencies, least, most]
        # The batch's totals go in the row of its longest document, which no status will null.
        lengths = np.zeros(documents.size, np.int64)
        lengths[documents.lengths.argmax()] = len(words)
        counts = lists_of(pa.StructArray.from_arrays(fields, type=_WORD_COUNT), lengths)
        return {STATUS: statuses_of(documents, documents.lengths), "counts": counts}


@dataclass(frozen=True, eq=False)
class NumberingJob(Job):
    """Puts each text in a lexicon's word numbers."""

    lexicon: Lexicon

    columns = pa.schema([("words", pa.list_(pa.int32()))])

    def prepare(self) -> Tokeniser:
        return self.lexicon.tokeniser()

    def process(self, tokenise: Tokeniser, threads: int, texts: pa.Array, *_: pa.Array) -> Columns:
        documents, form_counts, _unknown = tokenise(texts)
        words = lists_of(pa.array(documents.words), documents.lengths)
        return {STATUS: statuses_of(documents, form_counts), "words": words}
