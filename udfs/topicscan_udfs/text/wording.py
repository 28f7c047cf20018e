"""A text's wording: its stems, its small words and its pairs of words, and their weights."""

from collections.abc import Callable
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from topicscan_udfs.kernels.compiler import inlined, kernel, unsigned
from topicscan_udfs.kernels.documents import Documents, concatenate, document_frequencies, owners
from topicscan_udfs.kernels.lanes import times
from topicscan_udfs.kernels.randomness import substream
from topicscan_udfs.runtime.jobs import runs
from topicscan_udfs.text.privacy import LEAST_DOCUMENTS, screened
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
from topicscan_udfs.text.words import FormCache

# A text's wording: its terms, and also its small words and its pairs of words.
#
# Topics leave stop words out, but "has arrived" and "has not arrived" differ in nothing else.


MOST_FEATURES = 150_000
# At each of these sample sizes a pair must be in one document more. Rarer ones only slow a scan.
_PAIR_STEPS = (1_000, 3_000, 5_000, 20_000, 40_000, 60_000, 80_000, 100_000)
# Terms that begin alike share a stem. It is rough, but needs to know no language.
_STEM_LETTERS = 5
ABSENT = -1


class Wording(NamedTuple):
    """The features of a text, numbered in this order: stems, words, pairs."""

    stems: np.ndarray  # int32, for each of the lexicon's terms: its stem's number, or -1
    words: list[str]  # folded; stop words too
    pairs: np.ndarray  # int32, pairs x 2: places in `words`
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
    """The word that each spelling stands for, or "" if it is no word."""
    spellings = rules.spellings_of(forms).to_pylist()
    if rules.ready_tokens:
        return [normalize("NFC", form) if form.strip() else "" for form in spellings]
    return [
        word if len(word) <= rules.max_length and (rules.numbers or not word.isdecimal()) else ""
        for word in map(fold, spellings)
    ]


def _all_words(texts: pa.ChunkedArray, lexicon: Lexicon) -> tuple[Documents, list[str]]:
    """Documents of words, numbered as they first appear. 0 is for no word, or a private one."""
    numbers = {"": 0}

    def codes_of(forms: pa.Array) -> np.ndarray:
        words = plain_words(forms, lexicon.rules)
        return np.array([numbers.setdefault(word, len(numbers)) for word in words], np.int32)

    (words, offsets), is_public = screened(texts, Coder(lexicon.rules, codes_of))
    words[~is_public] = 0
    return Documents(words, offsets), [*numbers]


def _commonest(frequencies: np.ndarray, least: int, most: int) -> np.ndarray:
    order = np.argsort(-frequencies, kind="stable")[:most]
    return order[frequencies[order] >= least]


def _cut_terms(lexicon: Lexicon) -> list[str]:
    """Return the first letters of each plain term, unless the terms are stems or ready tokens."""
    if lexicon.rules.stemmer or lexicon.rules.ready_tokens:
        return []
    plain = lexicon.terms[: len(lexicon.terms) - len(lexicon.phrases)]
    return [term[:_STEM_LETTERS] for term in plain]


def stem_finder(lexicon: Lexicon, wording: Wording) -> Callable[[str], int]:
    """Return the function from an unknown word to its stem's number, or ABSENT."""
    starts = _cut_terms(lexicon) if wording.stems_unknown_words else []
    numbers = dict(zip(starts, wording.stems.tolist(), strict=False))
    return lambda word: numbers.get(word[:_STEM_LETTERS], ABSENT)


def stems_of(lexicon: Lexicon, most: int) -> np.ndarray:
    """The lexicon's commonest terms come first, so it is the rarest that may be left out."""
    starts = _cut_terms(lexicon)
    stems = [*starts, *lexicon.terms[len(starts) :]]
    numbers = np.asarray(pc.dictionary_encode(pa.array(stems, pa.string())).indices)
    return np.where(numbers < most, numbers, ABSENT).astype(np.int32)


def choose_wording(
    texts: pa.ChunkedArray, lexicon: Lexicon, most_features: int = MOST_FEATURES
) -> Wording:
    """The sample's commonest stems, words and pairs: a third of the room each, or what is left."""
    stems = stems_of(lexicon, most_features // 3)
    room = most_features - int(stems.max(initial=ABSENT)) - 1
    documents, words = _all_words(texts, lexicon)
    frequencies = document_frequencies(documents, len(words))
    frequencies[0] = 0
    kept = _commonest(frequencies, LEAST_DOCUMENTS, room // 2)
    numbers = np.full(len(words), ABSENT, np.int64)
    numbers[kept] = np.arange(len(kept))

    codes, owner = numbers[documents.words], owners(documents)
    starts = np.flatnonzero((owner[1:] == owner[:-1]) & (codes[1:] >= 0) & (codes[:-1] >= 0))
    found = pc.dictionary_encode(pa.array(codes[starts] << 32 | codes[starts + 1]))
    uses = Documents(np.array(found.indices), np.searchsorted(starts, documents.offsets))
    keys = np.asarray(found.dictionary)
    least = LEAST_DOCUMENTS + sum(len(texts) >= step for step in _PAIR_STEPS)
    keys = keys[_commonest(document_frequencies(uses, len(keys)), least, room - len(kept))]
    pairs = np.column_stack([keys >> 32, keys & 0xFFFFFFFF]).astype(np.int32)
    return Wording(stems, [words[word] for word in kept], pairs)


# From an Arrow column to both the lexicon's terms and a wording's features.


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


# How much a feature counts in a document.


_DAMPED = np.r_[0, 1 + np.log(np.arange(1, 256))].astype(np.float32)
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
    """x_f = (1 + log count_f) weight_f, scaled to length 1, and the length that it had."""
    *parts, lengths = _weigh(documents, weights.astype(np.float32, copy=False))
    return csr_array(tuple(parts), (documents.size, len(weights))), lengths


def weighted_rows(documents: Documents, weights: np.ndarray) -> csr_array:
    """With `idf` for the weights, this is sublinear tf-idf."""
    return rows_and_lengths(documents, weights)[0]


def idf_from(holders: np.ndarray, documents: float) -> np.ndarray:
    return 1 + np.log((1 + documents) / (1 + holders))


def idf(documents: Documents, size: int) -> np.ndarray:
    return idf_from(document_frequencies(documents, size), documents.size).astype(np.float32)


def topical_weights(
    documents: Documents, size: int, places: np.ndarray, threads: int = 1
) -> np.ndarray:
    """√(idf × agreement), where agreement is the mean cosine of two documents with the feature.

    `places` are the documents' centred unit vectors. Idf alone favours what is rare, and in a short
    text that is mostly noise. This favours what keeps to one subject.
    """
    holders = csr_array(weighted_rows(documents, np.ones(size, np.float32)).T)
    holders.data[:] = 1
    counts, sums = np.diff(holders.indptr).astype(float), times(holders, places, threads)
    cosines = (np.einsum("ij,ij->i", sums, sums) - counts) / np.maximum(counts * (counts - 1), 1)
    return weights_from(idf(documents, size), cosines, counts)


def weights_from(rarities: np.ndarray, cosines: np.ndarray, counts: np.ndarray) -> np.ndarray:
    agreement = np.maximum(cosines, 0) * counts / (counts + _DOUBT_DOCUMENTS) + _LEAST_AGREEMENT
    return np.sqrt(rarities * agreement).astype(np.float32)
