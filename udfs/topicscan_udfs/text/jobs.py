"""Jobs that only tokenise: to count a corpus's words, and to put it in word numbers."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from topicscan_udfs.engine.columns import Columns, lists_of
from topicscan_udfs.engine.jobs import Job
from topicscan_udfs.engine.statuses import STATUS, statuses_of
from topicscan_udfs.kernels.documents import Documents, document_frequencies, renumber
from topicscan_udfs.text.interning import MOST_FORMS
from topicscan_udfs.text.open_vocabulary import OpenVocabulary
from topicscan_udfs.text.rules import TextRules
from topicscan_udfs.text.tokeniser import Lexicon, Tokeniser

_WORD_COUNT = pa.struct(
    {"word": pa.string(), "term": pa.string(), "tokens": pa.int64(), "documents": pa.int64()}
)
_Counting = tuple[OpenVocabulary, Callable[[str], str]]


@dataclass(frozen=True, eq=False)
class WordCountJob(Job):
    """A term's documents go to one of its words, so that sums by term count each once."""

    rules: TextRules

    columns = pa.schema([("counts", pa.list_(_WORD_COUNT))])

    def prepare(self) -> _Counting:
        return OpenVocabulary(self.rules), lru_cache(MOST_FORMS)(self.rules.term_maker())

    def process(self, prepared: _Counting, threads: int, texts: pa.Array, *_: pa.Array) -> Columns:
        vocabulary, term_of = prepared
        documents, form_counts, _unknown = vocabulary.tokeniser()(texts)
        tokens = np.bincount(documents.words)
        words = vocabulary.names().take(seen := np.flatnonzero(tokens))
        terms = pa.array(map(term_of, words.to_pylist()), pa.string())
        first_of_term = np.zeros(len(tokens), np.int64)
        first_of_term[seen] = pc.index_in(terms, terms)
        holders = document_frequencies(renumber(documents, first_of_term), len(seen))
        fields = [words, terms, tokens[seen], holders]
        counts = _in_one_row(pa.StructArray.from_arrays(fields, type=_WORD_COUNT), documents)
        return {STATUS: statuses_of(documents, form_counts), "counts": counts}


@dataclass(frozen=True, eq=False)
class NumberingJob(Job):
    lexicon: Lexicon

    columns = pa.schema([("words", pa.list_(pa.int32()))])

    def prepare(self) -> Tokeniser:
        return self.lexicon.tokeniser()

    def process(self, tokenise: Tokeniser, threads: int, texts: pa.Array, *_: pa.Array) -> Columns:
        documents, form_counts, _unknown = tokenise(texts)
        words = lists_of(pa.array(documents.words), documents.lengths)
        return {STATUS: statuses_of(documents, form_counts), "words": words}


def _in_one_row(values: pa.Array, documents: Documents) -> pa.Array:
    """Totals of a batch, as the list of its longest document, which no status will null."""
    lengths = np.zeros(documents.size, np.int64)
    lengths[documents.lengths.argmax()] = len(values)
    return lists_of(values, lengths)
