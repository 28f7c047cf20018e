"""From an Arrow column to both the lexicon's terms and a wording's features."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from topicscan_udfs.engine.texts import runs
from topicscan_udfs.kernels.compiling import inlined, kernel, unsigned
from topicscan_udfs.kernels.documents import Documents, concatenate
from topicscan_udfs.kernels.randomness import substream
from topicscan_udfs.text.interning import FormCache
from topicscan_udfs.text.phrases import join_phrases, phrase_table
from topicscan_udfs.text.tokeniser import SKIPPED, UNKNOWN, Lexicon, Tokenised
from topicscan_udfs.text.wording import ABSENT, Wording, plain_words


class Reading(NamedTuple):
    tokenised: Tokenised  # as the lexicon's tokeniser gives it
    features: Documents  # a feature is there as often as the text has it


@inlined
def _pair_number(table: np.ndarray, pair: int) -> int:
    """Look a pair up in a `phrase_table`, whose free slots hold -1."""
    last = unsigned(len(table) - 1)
    slot = substream(pair, 0) & last
    while table[slot]["pair"] != pair and table[slot]["pair"] != ABSENT:
        slot = (slot + unsigned(1)) & last
    return table[slot]["phrase"]


@kernel
def _read(
    terms: np.ndarray,
    words: np.ndarray,
    offsets: np.ndarray,
    stems: np.ndarray,
    pairs: np.ndarray,
) -> tuple[Documents, np.ndarray, Documents]:
    """The known terms, the counts of unknown ones, and the features."""
    features = np.empty(3 * len(terms) + 1, np.int32)
    term_ends, feature_ends = np.zeros(len(offsets), np.int64), np.zeros(len(offsets), np.int64)
    unknown_counts = np.zeros(len(offsets) - 1, np.int64)
    kept = filled = 0
    for text in range(len(offsets) - 1):
        before = ABSENT
        for token in range(unsigned(offsets[text]), unsigned(offsets[text + 1])):
            term, word = terms[token], words[token]
            pair = _pair_number(pairs, before << 32 | word) if (before | word) >= 0 else ABSENT
            stem = stems[unsigned(term)] if term >= 0 else ABSENT
            # Always written and only sometimes kept: a branch would be mispredicted.
            for feature in (np.int32(stem), word, np.int32(pair)):
                features[unsigned(filled)] = feature
                filled += feature >= 0
            terms[unsigned(kept)], before = term, word
            kept += term >= 0
            unknown_counts[text] += term == UNKNOWN
        term_ends[text + 1], feature_ends[text + 1] = kept, filled
    known = Documents(terms[:kept], term_ends)
    return known, unknown_counts, Documents(features[:filled], feature_ends)


def _table(pairs: Any, end: int) -> np.ndarray:
    """A table of pairs that have the last numbers before `end`."""
    numbered: Any = np.column_stack([pairs, np.arange(end - len(pairs), end)])
    return phrase_table(numbered)


class Reader:
    """Splits each text once, for both the lexicon's terms and the wording's features."""

    def __init__(self, lexicon: Lexicon, wording: Wording) -> None:
        first_word = wording.stem_count
        numbers = {word: number for number, word in enumerate(wording.words, first_word)}

        def codes_of(forms: pa.Array) -> np.ndarray:
            words = plain_words(forms, lexicon.rules)
            return np.array([numbers.get(word, ABSENT) for word in words], np.int32)

        # Joining phrases moves the words' spans, so it waits until the words have been read.
        self._split = lexicon._replace(phrases=()).tokeniser().forms
        self._phrases = _table(lexicon.phrases, len(lexicon.terms)) if lexicon.phrases else None
        self._words = FormCache(codes_of)
        self._stems = np.array(wording.stems, np.int32)
        self._pairs = _table(wording.pairs + first_word, wording.size)

    def __call__(self, texts: pa.Array | pa.ChunkedArray) -> Reading:
        chunks = texts.chunks if isinstance(texts, pa.ChunkedArray) else [texts]
        parts = (self._run(chunk[run]) for chunk in chunks for run in runs(chunk))
        tokenised, features = zip(*parts, strict=True)
        known, forms, unknown = zip(*tokenised, strict=True)
        whole = Tokenised(concatenate(known), np.concatenate(forms), np.concatenate(unknown))
        return Reading(whole, concatenate(features))

    def _run(self, texts: pa.Array) -> Reading:
        data, _, spans, terms, offsets = self._split(texts)
        words = self._words.codes(data, spans)
        if self._phrases is not None:
            join_phrases(data, spans, terms, offsets, self._phrases, SKIPPED)
        known, unknown_counts, features = _read(terms, words, offsets, self._stems, self._pairs)
        return Reading(Tokenised(known, np.diff(offsets), unknown_counts), features)
