"""Fit a head anew to documents that it has labelled itself, each by the others' counts."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, diags_array, vstack

from topicscan_udfs.kernels.documents import FREE, Documents, count_words, owners
from topicscan_udfs.text.tokeniser import Lexicon
from topicscan_udfs.text.wording import (
    ABSENT,
    MOST_FEATURES,
    Reading,
    idf_from,
    rows_and_lengths,
    stems_of,
    weighted_rows,
    weights_from,
)
from topicscan_udfs.themes.head import Head, fits, laid_out, scores_of
from topicscan_udfs.topics.mixtures import COUNT_SCALE


def seed_anchors(documents: Documents, pins: np.ndarray) -> np.ndarray:
    """The theme of which a document has the most seed words; of equals, the rarer."""
    pinned = pins[documents.words]
    is_seed = pinned != FREE
    if not is_seed.any():
        return np.full(documents.size, FREE)
    themes, holders = pinned[is_seed], owners(documents)[is_seed]
    votes = 1 + 1e-3 / np.bincount(themes)[themes]
    tally = csr_array((votes, (holders, themes)), (documents.size, themes.max() + 1))
    return np.where(np.diff(tally.indptr) > 0, np.ravel(tally.argmax(axis=1)), FREE)


BETA = 0.05

MOST_CELLS = 2_000_000  # of the table, however many features and themes there are


def pruned(table: csr_array) -> csr_array:
    if table.nnz > MOST_CELLS:
        table.data[np.argsort(-table.data, kind="stable")[MOST_CELLS:]] = 0
        table.eliminate_zeros()
    return table


_MOST_TEACHERS = 200_000  # More documents are scaled down to so many, or β would vanish beside N.
_NO_SHARE = 1e-30


class Tally(NamedTuple):
    """What an executor needs to label documents."""

    head: Head
    gains: np.ndarray  # W_fk = log(1 + gain_k N_fk)
    own_share: float  # how much of each of these documents is in N
    pins: np.ndarray  # per word


def taught_by(head: Head, counts: csr_array, sizes: np.ndarray) -> tuple[Head, np.ndarray]:
    """From N and each theme's documents. Also the gains."""
    totals = counts.sum(axis=0)
    usual = totals.sum() / max(np.count_nonzero(totals), 1) * min(1, _MOST_TEACHERS / sizes.sum())
    gains = usual / BETA / totals.clip(1e-3)
    table = csr_array((counts @ diags_array(gains)).log1p(), dtype=np.float32).sorted_indices()
    biases = np.log((sizes + 1e-6) / sizes.sum()).astype(np.float32)
    return head._replace(table=table, biases=biases), gains


def counts_behind(head: Head, documents: float, mass: float) -> tuple[csr_array, np.ndarray]:
    """N and each theme's documents, if so many taught it, each with this much of Σ_f x_f."""
    sizes, cells = documents * np.exp(head.biases, dtype=float), head.table.astype(float).expm1()
    return csr_array(cells @ diags_array(mass * sizes / cells.sum(axis=0).clip(1e-9))), sizes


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


def summed_by(rows: csr_array, themes: np.ndarray, copies: np.ndarray, count: int) -> csr_array:
    """Columns x themes, as integers."""
    cells = rows.tocoo()
    whole = np.rint(cells.data * COUNT_SCALE).astype(np.int64) * copies[cells.row]
    return csr_array((whole, (cells.col, themes[cells.row])), (rows.shape[1], count))


class ThemeCounts:
    """Features and then words, by theme. As in learning, a head is taught each text once."""

    def __init__(self, tally: Tally) -> None:
        self._tally, self._table, head = tally, laid_out(tally.head.table), tally.head
        self._counts = csr_array((len(head.weights) + len(tally.pins), head.topics), dtype=np.int64)
        self._sizes, self._holders = np.zeros(head.topics, int), np.zeros(len(head.weights), int)

    def add(self, documents: Documents, features: Documents, copies: np.ndarray) -> None:
        head, pins = self._tally.head, self._tally.pins
        rows, once = weighted_rows(features, head.weights), np.ones_like(copies)
        scores = scores_of(rows, self._table)
        scores_without_own(rows, scores, self._tally)
        seeded = seed_anchors(documents, pins)
        # With the biases, large themes would grow at each update until they had all.
        themes = np.where(seeded == FREE, scores.argmax(axis=1), seeded)

        bags, repeats = count_words(documents, len(pins))
        damped = 1 + np.log(repeats)
        damped *= (documents.lengths / np.bincount(owners(bags), damped))[owners(bags)]
        words = csr_array((damped, *bags), (documents.size, len(pins)))
        parts = (
            summed_by(rows, themes, once, head.topics),
            summed_by(words, themes, copies, head.topics),
        )
        self._counts += vstack(parts, format="csr")
        self._sizes += np.bincount(themes, minlength=head.topics)
        self._holders += np.bincount(rows.indices, minlength=len(self._holders))

    def sums(self) -> tuple[csr_array, tuple[np.ndarray, np.ndarray]]:
        return self._counts, (self._sizes, self._holders)


def reweighted(
    weights: np.ndarray, counts: csr_array, sizes: np.ndarray, holders: np.ndarray
) -> tuple[np.ndarray, csr_array]:
    """The features' weights by how far their documents share a theme, and N under those."""
    by_chance = np.square(sizes / sizes.sum()).sum()
    squares = counts.power(2).sum(axis=1) * np.square(holders / counts.sum(axis=1).clip(1e-9))
    alike = (squares - holders) / np.maximum(holders * (holders - 1), 1)
    cosines = (alike - by_chance) / max(1 - by_chance, 1e-9)
    new = weights_from(idf_from(holders, sizes.sum()), cosines, holders)
    return new, csr_array(diags_array(new / weights.clip(1e-9)) @ counts)


def finished_head(tally: Tally, sample: Reading) -> Head:
    """Its scale stays the sample's, since labels that it gave itself would flatter it."""
    head, ((known, _, unknown), features) = tally.head, sample
    rows, lengths = rows_and_lengths(features, head.weights)
    scores = scores_of(rows, laid_out(head.table))
    scores_without_own(rows, scores, tally)
    fit = fits(scores, lengths, known.lengths, unknown)
    usual = float(np.median(fit[fit > 0])) if fit.any() else 1.0
    return head._replace(table=pruned(head.table), usual_fit=usual)


def in_terms(head: Head, old: Lexicon, new: Lexicon) -> Head:
    """With the stems of another lexicon. A new one has no theme yet, and a middling weight."""
    wording = head.wording._replace(stems=stems_of(new, MOST_FEATURES // 3))
    stem_of = dict(zip(old.terms, head.wording.stems.tolist(), strict=True))
    sources = np.full(wording.stem_count + 1, ABSENT)  # The last is for terms that have no stem.
    np.maximum.at(sources, wording.stems, [stem_of.get(term, ABSENT) for term in new.terms])
    sources = np.r_[sources[:-1], head.wording.stem_count : head.wording.size]
    middling = np.median(head.weights[: head.wording.stem_count])
    weights = np.where(sources == ABSENT, middling, head.weights[sources])
    table = vstack([head.table, csr_array((1, head.topics), dtype=np.float32)], format="csr")
    return head._replace(wording=wording, weights=weights, table=table[sources].sorted_indices())


def regrouped(head: Head, sums: csr_array) -> Head:
    """`sums` is old themes x new ones. A new theme that has no old one is never chosen."""
    shares = np.exp(head.biases, dtype=float)
    joined = (shares @ sums).clip(_NO_SHARE)
    mixed = head.table.astype(float).expm1() @ diags_array(shares) @ sums @ diags_array(1 / joined)
    table = csr_array(mixed.log1p(), dtype=np.float32).sorted_indices()
    return head._replace(table=table, biases=np.log(joined).astype(np.float32))
