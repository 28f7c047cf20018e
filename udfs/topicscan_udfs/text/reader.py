"""From an Arrow column to both the lexicon's terms and a wording's features."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from topicscan_udfs.engine.texts import runs
from topicscan_udfs.kernels.compiling import inlined, kernel, unsigned
from topicscan_udfs.kernels.documents import Documents, concatenate
from topicscan_udfs.kernels.randomness import substream
from topicscan_udfs.text.phrases import join_phrases, phrase_table
from topicscan_udfs.text.tokeniser import SKIPPED, UNKNOWN, Lexicon, Tokenised
from topicscan_udfs.text.wording import ABSENT, Coder, Wording, plain_words, stem_finder


class Reading(NamedTuple):
    tokenised: Tokenised  # as the lexicon's tokeniser gives it
    features: Documents  # a feature is there as often as the text has it


class _Tables(NamedTuple):
    stems: np.ndarray  # for each term from UNKNOWN on, and below those for each unknown word's stem
    first_term: int  # its place in `stems`
    pairs: np.ndarray
    first_word: int
    word_count: int


@inlined
def _pair_number(table: np.ndarray, pair: int) -> int:
    """Look a pair up in a `phrase_table`, whose free slots hold -1 twice."""
    last = unsigned(len(table) - 1)
    slot = substream(pair, 0) & last
    while min(unsigned(table[slot]["pair"] ^ pair), unsigned(table[slot]["pair"] + 1)):
        slot = (slot + unsigned(1)) & last
    return table[slot]["phrase"]


@kernel
def _read(
    terms: np.ndarray, codes: np.ndarray, offsets: np.ndarray, tables: _Tables
) -> tuple[Documents, np.ndarray, Documents]:
    """The known terms, the counts of unknown ones, and the features."""
    stems, first_term, pairs, first_word, word_count = tables
    features = np.empty(3 * len(terms) + 1, np.int32)
    term_ends, feature_ends = np.zeros(len(offsets), np.int64), np.zeros(len(offsets), np.int64)
    unknown_counts = np.zeros(len(offsets) - 1, np.int64)
    kept = filled = 0
    for text in range(len(offsets) - 1):
        before, unknown = ABSENT, 0
        for token in range(unsigned(offsets[text]), unsigned(offsets[text + 1])):
            term = terms[token]
            word = first_word + codes[token] if codes[token] < word_count else ABSENT
            pair = _pair_number(pairs, before << 32 | word)
            stem: int = np.int64(stems[unsigned(first_term + term)]).item()
            # Always written and only sometimes kept: a branch would be mispredicted.
            for feature in (stem, word, pair):
                features[unsigned(filled)] = feature
                filled += feature >= 0
            terms[unsigned(kept)], before = term, word
            kept += term >= 0
            unknown += term <= UNKNOWN
        term_ends[text + 1], feature_ends[text + 1], unknown_counts[text] = kept, filled, unknown
    known = Documents(terms[:kept], term_ends)
    return known, unknown_counts, Documents(features[:filled], feature_ends)


def _table(pairs: Any, end: int) -> np.ndarray:
    """A table of pairs that have the last numbers before `end`."""
    numbered: Any = np.column_stack([pairs, np.arange(end - len(pairs), end)])
    return phrase_table(numbered)


class Reader:
    """Splits each text once, for both the lexicon's terms and the wording's features."""

    def __init__(self, lexicon: Lexicon, wording: Wording) -> None:
        numbers = {word: number for number, word in enumerate(wording.words)}
        terms_of = lexicon._replace(phrases=()).tokeniser().forms
        # A spelling is looked up once. Its code is its word if it has one, or else tells its term.
        # An unknown word with the stem s has the term UNKNOWN - 1 - s.
        lowest, stem_of = UNKNOWN - wording.stem_count, stem_finder(lexicon, wording)
        terms = np.r_[[UNKNOWN] * len(numbers), lowest : len(lexicon.terms)].astype(np.int32)

        def codes_of(forms: pa.Array) -> np.ndarray:
            own = terms_of(pa.ListArray.from_arrays([0, len(forms)], forms)).codes
            plain, unknown = plain_words(forms, lexicon.rules), np.flatnonzero(own == UNKNOWN)
            own[unknown] = [UNKNOWN - 1 - stem_of(plain[form]) for form in unknown.tolist()]
            words = np.array([numbers.get(word, ABSENT) for word in plain])
            codes = np.where(words == ABSENT, len(numbers) + own - lowest, words)
            terms[codes] = own
            return codes

        self._split, self._terms = Coder(lexicon.rules, codes_of).forms, terms
        self._phrases = _table(lexicon.phrases, len(lexicon.terms)) if lexicon.phrases else None
        stems = np.r_[np.arange(wording.stem_count)[::-1], ABSENT, ABSENT, wording.stems]
        pairs = _table(wording.pairs + wording.stem_count, wording.size)
        self._tables = _Tables(
            stems.astype(np.int32), -lowest, pairs, wording.stem_count, len(numbers)
        )

    def __call__(self, texts: pa.Array | pa.ChunkedArray) -> Reading:
        chunks = texts.chunks if isinstance(texts, pa.ChunkedArray) else [texts]
        parts = [self._run(chunk[run]) for chunk in chunks for run in runs(chunk)]
        if len(parts) <= 1:
            return parts[0] if parts else self._run(pa.array([], texts.type))
        tokenised, features = zip(*parts, strict=True)
        known, forms, unknown = zip(*tokenised, strict=True)
        whole = Tokenised(concatenate(known), np.concatenate(forms), np.concatenate(unknown))
        return Reading(whole, concatenate(features))

    def _run(self, texts: pa.Array) -> Reading:
        data, _, spans, codes, offsets = self._split(texts)
        terms = self._terms.take(codes)
        if self._phrases is not None:
            join_phrases(data, spans, terms, offsets, self._phrases, SKIPPED)
        known, unknown_counts, features = _read(terms, codes, offsets, self._tables)
        return Reading(Tokenised(known, np.diff(offsets), unknown_counts), features)
