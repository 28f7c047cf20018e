"""A text's wording: its terms, and also its small words and its pairs of words.

Topics leave stop words out, but "has arrived" and "has not arrived" differ in nothing else.
"""

from collections.abc import Callable
from typing import NamedTuple
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from topicscan_udfs.kernels.documents import Documents, document_frequencies, owners
from topicscan_udfs.text.interning import FormCache
from topicscan_udfs.text.privacy import LEAST_DOCUMENTS, screened
from topicscan_udfs.text.rules import TextRules, fold
from topicscan_udfs.text.tokeniser import Lexicon, Tokeniser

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
