"""A text's wording: its stems, its small words and its pairs of words, and their weights.

Topics leave stop words out, but "has arrived" and "has not arrived" differ in nothing else.
"""

from collections.abc import Callable
from typing import NamedTuple
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from topicscan_udfs.kernels.compiler import kernel, prefetch, unsigned
from topicscan_udfs.kernels.documents import Documents, concatenate, document_frequencies
from topicscan_udfs.kernels.randomness import substream
from topicscan_udfs.text.rules import TextRules, fold
from topicscan_udfs.text.tokeniser import (
    SKIPPED,
    UNKNOWN,
    Lexicon,
    Tokenised,
    Tokeniser,
    join_phrases,
    phrase_table,
)
from topicscan_udfs.text.words import FormCache, in_runs

MOST_FEATURES = 150_000
ABSENT = -1
_AT_ONCE = 128  # pairs whose slots are prefetched together
# Terms that begin alike share a stem. It is rough, but needs to know no language.
_STEM_LETTERS = 5


class Wording(NamedTuple):
    """The features of a text, numbered in this order: stems, words, pairs."""

    stems: np.ndarray  # int32, for each of the lexicon's terms: its stem's number, or -1
    words: list[str]  # folded; stop words too
    pairs: np.ndarray  # int32, pairs x 2: indices into `words`
    stems_unknown_words: bool = False  # whether one that begins like a term has that term's stem

    @property
    def stem_count(self) -> int:
        return int(self.stems.max(initial=ABSENT)) + 1

    @property
    def size(self) -> int:
        return self.stem_count + len(self.words) + len(self.pairs)


class Coder(Tokeniser):
    """Splits texts as `rules` say, but leaves it to `codes_of` what each spelling stands for."""

    def __init__(self, rules: TextRules, codes_of: Callable[[pa.Array], np.ndarray]) -> None:
        self.rules, self._phrases, self._cache = rules, None, FormCache(codes_of)


def plain_words(forms: pa.Array, rules: TextRules) -> list[str]:
    """Return the word that each spelling stands for, stop words too, or "" if it is no word."""
    spellings = rules.spellings_of(forms).to_pylist()
    if rules.ready_tokens:
        return [normalize("NFC", form) if form.strip() else "" for form in spellings]
    return [
        word if len(word) <= rules.max_length and (rules.numbers or not word.isdecimal()) else ""
        for word in map(fold, spellings)
    ]


def _cut_terms(lexicon: Lexicon) -> list[str]:
    """Return the first letters of each plain term, unless the terms are stems or ready tokens."""
    if lexicon.rules.stemmer or lexicon.rules.ready_tokens:
        return []
    plain = lexicon.terms[: len(lexicon.terms) - len(lexicon.phrases)]
    return [term[:_STEM_LETTERS] for term in plain]


def stems_of(lexicon: Lexicon, most: int) -> np.ndarray:
    """Number each term's stem. Beyond `most` stems, those of the rarest terms are ABSENT."""
    starts = _cut_terms(lexicon)
    stems = [*starts, *lexicon.terms[len(starts) :]]
    numbers = np.asarray(pc.dictionary_encode(pa.array(stems, pa.string())).indices)
    return np.where(numbers < most, numbers, ABSENT).astype(np.int32)


class Reading(NamedTuple):
    tokenised: Tokenised  # as the lexicon's tokeniser gives it
    features: Documents  # a feature is there as often as the text has it


class _Tables(NamedTuple):
    stems: np.ndarray  # for each term from UNKNOWN on, and below those for each unknown word's stem
    first_term: int  # its index in `stems`
    pairs: np.ndarray
    first_word: int
    word_count: int


@kernel
def _pair_numbers(codes: np.ndarray, tables: _Tables) -> np.ndarray:
    """Look up the pair that each word ends, in a `phrase_table`, whose free slots hold -1 twice."""
    table, last = tables.pairs, unsigned(len(tables.pairs) - 1)
    found, keys = np.empty(len(codes), np.int32), np.empty((_AT_ONCE, 3), np.int64)
    found[:], before = ABSENT, ABSENT
    for first in range(0, len(codes), _AT_ONCE):
        sought = 0
        for token in range(first, min(first + _AT_ONCE, len(codes))):
            code = codes[unsigned(token)]
            word = tables.first_word + code if code < tables.word_count else ABSENT
            pair, key = before << 32 | word, keys[unsigned(sought)]
            key[0], key[1], key[2] = token, pair, substream(pair, 0) & last
            prefetch(table, key[2])  # The table outgrows the cache.
            before, sought = word, sought + (pair >= 0)
        for at in range(unsigned(sought)):
            pair, slot = keys[at, 1], unsigned(keys[at, 2])
            while min(unsigned(table[slot]["pair"] ^ pair), unsigned(table[slot]["pair"] + 1)):
                slot = (slot + unsigned(1)) & last
            found[unsigned(keys[at, 0])] = table[slot]["phrase"]
    return found


@kernel
def _read(
    terms: np.ndarray, codes: np.ndarray, offsets: np.ndarray, tables: _Tables
) -> tuple[Documents, np.ndarray, Documents]:
    """Return the known terms, the counts of unknown ones, and the features."""
    (stems, first_term, _, first_word, word_count), pairs = tables, _pair_numbers(codes, tables)
    features = np.empty(3 * len(terms) + 1, np.int32)
    term_ends, feature_ends = np.zeros(len(offsets), np.int64), np.zeros(len(offsets), np.int64)
    unknown_counts = np.zeros(len(offsets) - 1, np.int64)
    kept = filled = 0
    for text in range(len(offsets) - 1):
        start, unknown = unsigned(offsets[text]), 0
        for token in range(start, unsigned(offsets[text + 1])):
            term = terms[token]
            word = first_word + codes[token] if codes[token] < word_count else ABSENT
            pair = np.int64(pairs[token]).item() if token > start else ABSENT
            stem: int = np.int64(stems[unsigned(first_term + term)]).item()
            # Always written and only sometimes kept: a branch would be mispredicted.
            for feature in (stem, word, pair):
                features[unsigned(filled)] = feature
                filled += feature >= 0
            terms[unsigned(kept)] = term
            kept += term >= 0
            unknown += term <= UNKNOWN
        term_ends[text + 1], feature_ends[text + 1], unknown_counts[text] = kept, filled, unknown
    known = Documents(terms[:kept], term_ends)
    return known, unknown_counts, Documents(features[:filled], feature_ends)


class Reader:
    """Splits each text once, for both the lexicon's terms and the wording's features."""

    def __init__(self, lexicon: Lexicon, wording: Wording) -> None:
        numbers = {word: number for number, word in enumerate(wording.words)}
        terms_of = lexicon._replace(phrases=()).tokeniser().forms
        starts = _cut_terms(lexicon) if wording.stems_unknown_words else []
        stem_of = dict(zip(starts, wording.stems.tolist(), strict=False))
        # A spelling is looked up once. Its code is its word if it has one, or else tells its term.
        # An unknown word with the stem s has the term UNKNOWN - 1 - s.
        lowest = UNKNOWN - wording.stem_count
        terms = np.r_[[UNKNOWN] * len(numbers), lowest : len(lexicon.terms)].astype(np.int32)

        def codes_of(forms: pa.Array) -> np.ndarray:
            own = terms_of(pa.ListArray.from_arrays([0, len(forms)], forms)).codes
            plain, unknown = plain_words(forms, lexicon.rules), np.flatnonzero(own == UNKNOWN)
            found = (stem_of.get(plain[form][:_STEM_LETTERS], ABSENT) for form in unknown.tolist())
            own[unknown] = [UNKNOWN - 1 - stem for stem in found]
            words = np.array([numbers.get(word, ABSENT) for word in plain])
            codes = np.where(words == ABSENT, len(numbers) + own - lowest, words)
            terms[codes] = own
            return codes

        self._split, self._terms = Coder(lexicon.rules, codes_of).forms, terms
        phrases = lexicon.phrases
        self._phrases = phrase_table(phrases, len(lexicon.terms)) if phrases else None
        stems = np.r_[np.arange(wording.stem_count)[::-1], ABSENT, ABSENT, wording.stems]
        pairs = phrase_table(wording.pairs + wording.stem_count, wording.size)
        self._tables = _Tables(
            stems.astype(np.int32), -lowest, pairs, wording.stem_count, len(numbers)
        )

    def __call__(self, texts: pa.Array | pa.ChunkedArray) -> Reading:
        whole = texts if isinstance(texts, pa.ChunkedArray) else pa.chunked_array([texts])
        parts = [*map(self._run, in_runs(whole))]
        if len(parts) <= 1:
            return parts[0] if parts else self._run(pa.array([], texts.type))
        tokenised, features = zip(*parts, strict=True)
        return Reading(Tokenised.joined(tokenised), concatenate(features))

    def _run(self, texts: pa.Array) -> Reading:
        data, _, spans, codes, offsets = self._split(texts)
        terms = self._terms.take(codes)
        if self._phrases is not None:
            join_phrases(data, spans, terms, offsets, self._phrases, SKIPPED)
        known, unknown_counts, features = _read(terms, codes, offsets, self._tables)
        return Reading(Tokenised(known, np.diff(offsets), unknown_counts), features)


# How much a feature counts in a document.

_DAMPED = np.r_[0, 1 + np.log(np.arange(1, 256))].astype(np.float32)  # by count
# What a feature says of the subject is halved in doubt when it is in this many documents.
_DOUBT_DOCUMENTS = 5
_LEAST_AGREEMENT = 0.005


@kernel
def _weigh(documents: Documents, weights: np.ndarray) -> tuple[np.ndarray, ...]:
    words, offsets = documents
    features, values = np.empty(len(words) + 1, np.int32), np.empty(len(words), np.float32)
    ends, lengths = np.zeros(len(offsets), np.int32), np.zeros(len(offsets) - 1, np.float32)
    counts, filled = np.zeros(len(weights), np.uint8), 0
    for document in range(len(lengths)):
        for token in range(unsigned(offsets[document]), unsigned(offsets[document + 1])):
            feature = unsigned(words[token])
            features[unsigned(filled)] = feature
            filled += counts[feature] == 0
            counts[feature] += counts[feature] < 255
        squares = np.float32(0)
        for entry in range(unsigned(ends[document]), unsigned(filled)):
            feature = unsigned(features[entry])
            values[entry], counts[feature] = weights[feature] * _DAMPED[counts[feature]], 0
            squares += values[entry] * values[entry]
        lengths[document], ends[document + 1] = np.sqrt(squares), filled
        scale = np.float32(1) / max(lengths[document], np.float32(1e-12))
        for entry in range(unsigned(ends[document]), unsigned(filled)):
            values[entry] *= scale
    return values[:filled], features[:filled], ends, lengths


def rows_and_lengths(documents: Documents, weights: np.ndarray) -> tuple[csr_array, np.ndarray]:
    """Return the rows x_f = (1 + log count_f) weight_f at length 1, and their former lengths."""
    *parts, lengths = _weigh(documents, weights.astype(np.float32, copy=False))
    return csr_array(tuple(parts), (documents.size, len(weights))), lengths


def weighted_rows(documents: Documents, weights: np.ndarray) -> csr_array:
    """Return the documents as unit rows. With `idf` for the weights, this is sublinear tf-idf."""
    return rows_and_lengths(documents, weights)[0]


def idf_from(frequencies: np.ndarray, documents: float) -> np.ndarray:
    return 1 + np.log((1 + documents) / (1 + frequencies))


def idf(documents: Documents, size: int) -> np.ndarray:
    return idf_from(document_frequencies(documents, size), documents.size).astype(np.float32)


def agreement_weights(idfs: np.ndarray, cosines: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
    """Return √(idf × agreement), from the mean cosine of two documents with each feature."""
    agreement = np.maximum(cosines, 0) * frequencies / (frequencies + _DOUBT_DOCUMENTS)
    return np.sqrt(idfs * (agreement + _LEAST_AGREEMENT)).astype(np.float32)
