"""How each word is used: in copied passages, in what cleaning removes, and beside which words.

Junk is often more coherent than any real topic, so it has to be known by habits like these.
"""

from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from topicscan_udfs.kernels.documents import Documents, document_frequencies, owners, run_hashes
from topicscan_udfs.text.cleaning.cleaner import Cleaner
from topicscan_udfs.text.cleaning.judging import judge_passages
from topicscan_udfs.text.cleaning.recurring import words_of
from topicscan_udfs.text.tokeniser import UNKNOWN, Forms, Tokeniser

_RUN = 4  # known words, which in prose span about twice as many
_LEAST_COPIES = 5
# Of the documents that have the word. In a large sample, many a turn of phrase recurs by chance.
_LEAST_SHARE_OF_COPIES = 0.05


def _shares_by_word(words: np.ndarray, is_counted: np.ndarray, size: int) -> np.ndarray:
    return np.bincount(words, is_counted, size) / np.bincount(words, minlength=size).clip(1)


def copied_shares(documents: Documents, size: int) -> np.ndarray:
    """For each word, the share of its uses that are in a run of words which many documents have."""
    words, (starts, hashes) = documents.words, run_hashes(documents, _RUN)
    distinct, runs = np.unique(hashes, return_inverse=True)
    by_document = Documents(runs.astype(np.int32), np.searchsorted(starts, documents.offsets))
    copies, most = document_frequencies(by_document, len(distinct))[runs], np.zeros(len(words))
    for step in range(_RUN):
        most[starts + step] = np.maximum(most[starts + step], copies)
    least = (_LEAST_SHARE_OF_COPIES * document_frequencies(documents, size)).clip(_LEAST_COPIES)
    return _shares_by_word(words, most >= least[words], size)


def removed_shares(texts: pa.Array, forms: Forms, tokenise: Tokeniser, size: int) -> np.ndarray:
    """For each word, the share of its uses that cleaning would remove. `forms` are not cleaned."""
    numbers: dict[str, int] = {}
    numbering = Tokeniser(tokenise.rules, lambda word: numbers.setdefault(word, len(numbers)))
    cleaned = Cleaner().in_runs(pa.chunked_array([texts]))
    boilerplate = judge_passages(words_of(cleaned, numbering.codes)).boilerplate
    is_known = forms.codes >= 0
    # Cleaning moves no character, so a word has gone if its first bytes are not what they were.
    left, starts = Cleaner(boilerplate)(texts).data, forms.spans[is_known, 0]
    is_gone = (left[starts] != forms.data[starts]) | (left[starts + 1] != forms.data[starts + 1])
    return _shares_by_word(forms.codes[is_known], is_gone, size)


class Neighbours(NamedTuple):
    """The words right before and after each word. Unknown words tell nothing, and do not count."""

    known: csr_array  # words x words
    totals: np.ndarray  # with the stop words and numbers

    @classmethod
    def of(cls, forms: Forms, size: int) -> Self:
        codes, owner = forms.codes, owners(Documents(forms.codes, forms.offsets))
        is_pair = (owner[:-1] == owner[1:]) & (codes[:-1] != UNKNOWN) & (codes[1:] != UNKNOWN)
        first, second = codes[:-1][is_pair], codes[1:][is_pair]
        words, others = np.r_[first, second], np.r_[second, first]
        are_known = (words >= 0) & (others >= 0)
        cells = words[are_known], others[are_known]
        known = csr_array((np.ones(len(cells[0])), cells), (size, size))
        return cls(known, np.bincount(words[words >= 0], minlength=size))

    def shares_within(self, words: np.ndarray, circle: np.ndarray) -> np.ndarray:
        """For each of `words`, the share of its neighbours that are in `circle`."""
        is_inside = np.zeros(len(self.totals), bool)
        is_inside[circle] = True
        others, counts, offsets = self.known.indices, self.known.data, self.known.indptr
        rows = (slice(offsets[word], offsets[word + 1]) for word in words)
        inside = np.array([counts[row][is_inside[others[row]]].sum() for row in rows])
        return inside / self.totals[words].clip(1)
