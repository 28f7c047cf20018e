"""Visits that only tokenise: to count a corpus's words, and to put it in word numbers."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from topicscan_udfs.columns import in_one_row, lists_of
from topicscan_udfs.documents import document_frequencies
from topicscan_udfs.text.open_vocabulary import OpenVocabulary
from topicscan_udfs.text.rules import TextRules
from topicscan_udfs.text.tokeniser import Lexicon, Tokeniser
from topicscan_udfs.visiting import STATUS, Columns, RowJob, statuses_of

_WORD_COUNT = pa.struct([("word", pa.string()), ("tokens", pa.int64()), ("documents", pa.int64())])


@dataclass(frozen=True, eq=False)
class WordCountJob(RowJob):
    rules: TextRules

    columns = pa.schema([("counts", pa.list_(_WORD_COUNT))])

    def prepare(self) -> OpenVocabulary:
        return OpenVocabulary(self.rules)

    def visit(self, words: OpenVocabulary, threads: int, texts: pa.Array, *_: pa.Array) -> Columns:
        documents, form_counts, _unknown = words.tokeniser()(texts)
        tokens = np.bincount(documents.words)
        seen, holders = np.flatnonzero(tokens), document_frequencies(documents, len(tokens))
        fields = [words.names().take(seen), tokens[seen], holders[seen]]
        counts = in_one_row(pa.StructArray.from_arrays(fields, type=_WORD_COUNT), documents)
        return {STATUS: statuses_of(documents, form_counts), "counts": counts}


@dataclass(frozen=True, eq=False)
class NumberingJob(RowJob):
    lexicon: Lexicon

    columns = pa.schema([("words", pa.list_(pa.int32()))])

    def prepare(self) -> Tokeniser:
        return self.lexicon.tokeniser()

    def visit(self, tokenise: Tokeniser, threads: int, texts: pa.Array, *_: pa.Array) -> Columns:
        documents, form_counts, _unknown = tokenise(texts)
        words = lists_of(pa.array(documents.words), documents.lengths)
        return {STATUS: statuses_of(documents, form_counts), "words": words}
