"""The company that words keep: how often two share a passage, compared with chance.

Each word of a passage spreads a weight of one over the passage's other words. If all words were
dealt out at random, words in n_a and n_b passages would meet with a weight of n_a n_b / Σn, however
long the passages are. The *lift* is the weight that is found, divided by that.

The products are all sparse, so no BLAS makes their bits depend on the number of threads.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csc_array, csr_array
from scipy.special import rel_entr

from topicscan_udfs.kernels.compiling import kernel
from topicscan_udfs.kernels.documents import Documents, offsets_of, owners, places_in

_PASSAGE_TOKENS = 50  # In a long document, nearly any two words meet.
_COMMONEST_WORDS = 500
_LEAST_LIFT = 1.1  # Under this, a list of words is about nothing that another could be about too.
_LISTS_AT_ONCE = 256


@kernel
def _meetings(
    passages: np.ndarray, offsets: np.ndarray, weights: np.ndarray, words: np.ndarray
) -> np.ndarray:
    """Below the diagonal. Word w is in passages[offsets[w] : offsets[w + 1]]."""
    found, cells = np.zeros((len(words), len(words))), 0
    for word in words:
        cells += offsets[word + 1] - offsets[word]
    # Each passage has a chain of the words that were met in it so far.
    latest = np.full(len(weights), -1, np.int32)
    earlier, places, cell = np.empty(cells, np.int32), np.empty(cells, np.int32), 0
    for place in range(len(words)):
        for passage in passages[offsets[words[place]] : offsets[words[place] + 1]]:
            other = latest[passage]
            earlier[cell], places[cell], latest[passage] = other, place, cell
            cell += 1
            while other >= 0:
                found[place, places[other]] += weights[passage]
                other = earlier[other]
    return found


class Meetings(NamedTuple):
    """Between each two of some words. The diagonals are zero."""

    found: np.ndarray
    by_chance: np.ndarray

    def lift(self) -> float:
        return float(self.found.sum() / total) if (total := self.by_chance.sum()) else 1.0

    def among(self, is_kept: np.ndarray) -> "Meetings":
        return Meetings(*(each[is_kept][:, is_kept] for each in self))


class Company(NamedTuple):
    passages: csc_array  # passages x words, with a 1 for each word that a passage has
    weights: np.ndarray  # of one pair in each passage
    counts: np.ndarray  # of each word's passages

    @classmethod
    def of(cls, documents: Documents, vocabulary_size: int) -> Self:
        lengths, owner = documents.lengths, owners(documents)
        cuts = -(-lengths // _PASSAGE_TOKENS)
        rows = offsets_of(cuts)[owner] + places_in(documents) * cuts[owner] // lengths[owner]
        shape = int(cuts.sum()), vocabulary_size
        has = csr_array((np.ones(len(rows)), (rows, documents.words)), shape)
        has.data[:] = 1
        has = has[np.diff(has.indptr) > 1]
        return cls(has.tocsc(), 1 / (np.diff(has.indptr) - 1), has.sum(axis=0))

    @property
    def total(self) -> float:
        return max(float(self.passages.nnz), 1)

    def meetings(self, words: np.ndarray, parts: np.ndarray) -> Meetings:
        """Each word counts by its part, from 0 to 1."""
        has = self.passages
        found = _meetings(has.indices, has.indptr, self.weights, words.astype(np.int64))
        scale = np.outer(parts, parts) * ~np.eye(len(words), dtype=bool)
        by_chance = np.outer(self.counts[words], self.counts[words]) / self.total
        return Meetings((found + found.T) * scale, by_chance * scale)

    def surprise(self, meetings: Meetings) -> float:
        """How far the words' meetings are above chance, in standard deviations or so."""
        found, by_chance = (each.sum() / 2 for each in meetings)
        if found <= by_chance:
            return 0.0
        usual_weight = (len(self.weights) + self.weights.sum()) / self.total
        return float(np.sqrt(2 * (rel_entr(found, by_chance) - found + by_chance) / usual_weight))

    def structure(self) -> float:
        """How often two common words that meet in one passage meet in another, over chance.

        It is 1 for shuffled words. It owes nothing to the topics, which can always be fitted to the
        accidents of a sample.
        """
        words = np.argsort(-self.counts, kind="stable")[:_COMMONEST_WORDS]
        found, by_chance = self.meetings(words, np.ones(len(words)))
        in_one_passage = self._replace(weights=self.weights**2).meetings(words, np.ones(len(words)))
        lifts = (found**2 - in_one_passage.found) / by_chance.clip(1e-12)
        # Of a word's n passages, n − 1 are others.
        others = 1 - 1 / self.counts[words].clip(1)
        total = (by_chance * np.outer(others, others)).sum()
        return float(lifts.sum() / total) if total else 1.0

    def relatives(self, lists: csr_array, least: float, most: int) -> list[tuple[int, int, float]]:
        """For each row of words' parts, the `most` others whose relatedness is at least `least`.

        With L for the lift less one, it is L_ab / √(L_aa L_bb). That is 1 if words of the two lists
        meet as often as words of one list do, and 0 if they meet by chance alone.
        """
        scores = csr_array(self.passages @ lists.T)
        weighted, sizes = csr_array(scores.T.multiply(self.weights)), lists @ self.counts
        # A word that is in two lists does not meet itself.
        found_alone = csr_array(lists.multiply(self.passages.T @ self.weights))
        alone_by_chance = csr_array(lists.multiply(self.counts**2))

        def excess(found: np.ndarray, by_chance: np.ndarray) -> np.ndarray:
            return found * self.total / by_chance.clip(1e-6) - 1

        own = excess(
            scores.power(2).T @ self.weights - found_alone.multiply(lists).sum(axis=1),
            sizes**2 - alone_by_chance.multiply(lists).sum(axis=1),
        )
        scale, pairs = np.where(own >= _LEAST_LIFT - 1, own.clip(1e-6) ** -0.5, 0), []
        for first in range(0, len(own), _LISTS_AT_ONCE):
            rows = slice(first, first + _LISTS_AT_ONCE)
            block = np.outer(scale[rows], scale) * excess(
                (weighted[rows] @ scores - found_alone[rows] @ lists.T).toarray(),
                np.outer(sizes[rows], sizes) - (alone_by_chance[rows] @ lists.T).toarray(),
            )
            np.fill_diagonal(block[:, first:], 0)
            for row, values in enumerate(block, first):
                near = np.flatnonzero(values >= least)
                near = near[np.argsort(-values[near], kind="stable")[:most]]
                pairs += [(row, int(other), min(float(values[other]), 1.0)) for other in near]
        return pairs
