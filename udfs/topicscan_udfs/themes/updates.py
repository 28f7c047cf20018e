"""Count a corpus by the themes that a head gives it, judging each document by the others."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, vstack

from topicscan_udfs.kernels.documents import Documents, count_words, owners
from topicscan_udfs.kernels.tables import laid_out, scores_of
from topicscan_udfs.text.wording import weighted_rows
from topicscan_udfs.themes.head import Head
from topicscan_udfs.topics.mixtures import COUNT_SCALE


class Tally(NamedTuple):
    """What an executor needs to label documents."""

    head: Head
    gains: np.ndarray  # W_fk = log(1 + gain_k N_fk)
    own_share: float  # how much of each of these documents is in N
    words: int  # in the vocabulary


def scores_without_own(rows: csr_array, scores: np.ndarray, tally: Tally) -> None:
    """Lower each document's score for its best theme to what the others would give it."""
    head, cells = tally.head, rows.tocoo()
    best = scores.argmax(axis=1)
    if cells.nnz:
        themes = best[cells.row]
        own = cells.data * tally.own_share * tally.gains[themes]
        others = (np.expm1(head.table[cells.col, themes]) - own).clip(0)
        lowered = np.bincount(cells.row, cells.data * np.log1p(others), len(best))
        scores[np.arange(len(best)), best] = lowered


def _summed_by(rows: csr_array, themes: np.ndarray, copies: np.ndarray, count: int) -> csr_array:
    """Sum the rows of each theme, into columns x themes, as integers."""
    cells = rows.tocoo()
    whole = np.rint(cells.data * COUNT_SCALE).astype(np.int64) * copies[cells.row]
    return csr_array((whole, (cells.col, themes[cells.row])), (rows.shape[1], count))


class ThemeCounts:
    """The counts of features and of words, by theme. As in learning, a head sees a text once."""

    def __init__(self, tally: Tally) -> None:
        self._tally, self._table, head = tally, laid_out(tally.head.table), tally.head
        self._counts = csr_array((len(head.weights) + tally.words, head.topics), dtype=np.int64)
        self._sizes = np.zeros(head.topics, int)
        self._frequencies = np.zeros(len(head.weights), int)

    def add(self, documents: Documents, features: Documents, copies: np.ndarray) -> None:
        head, size = self._tally.head, self._tally.words
        rows = weighted_rows(features, head.weights)
        scores = scores_of(rows, self._table)
        scores_without_own(rows, scores, self._tally)
        # With the biases, large themes would grow at each update until they had all.
        themes = scores.argmax(axis=1)

        bags, repeats = count_words(documents, size)
        damped = 1 + np.log(repeats)
        damped *= (documents.lengths / np.bincount(owners(bags), damped))[owners(bags)]
        words = csr_array((damped, *bags), (documents.size, size))
        by_feature = _summed_by(rows, themes, np.ones_like(copies), head.topics)
        by_word = _summed_by(words, themes, copies, head.topics)
        self._counts += vstack([by_feature, by_word], format="csr")
        self._sizes += np.bincount(themes, minlength=head.topics)
        self._frequencies += np.bincount(rows.indices, minlength=len(self._frequencies))

    def sums(self) -> tuple[csr_array, tuple[np.ndarray, np.ndarray]]:
        """Return the features' counts above the words', and the documents by theme and feature."""
        return self._counts, (self._sizes, self._frequencies)
