"""Train the linear classifier, choosing its own settings by cross-validation.

Its weights are those of SVMs, plus a share of naive Bayes. Where labels are few, a teacher guesses
the unlabelled rows' classes, and it learns from those guesses too.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from topicscan_udfs.relevance.calibrating import FOLDS, calibrate, doubting_odds, folds_of
from topicscan_udfs.relevance.scoring import Calibration
from topicscan_udfs.relevance.soft_models import bayes_weights
from topicscan_udfs.relevance.svm import fit_svms, one_label_each
from topicscan_udfs.relevance.teaching import UNKNOWN, Pool, Teacher, telling_shares

_COSTS = (0.03, 0.1, 0.3, 1.0, 3.0, 10.0)
_FIRST_COST = 3  # The search walks from here while it gains.
_BAYES_SHARE, _BAYES_SMOOTHING = 0.6, 0.3
_ENOUGH_TO_CHOOSE = 4_000  # held-out documents
_TAUGHT_COSTS = (0.3, 1.0)  # A few labels choose C too roughly to be followed beyond these.
_GUESS_COST = 0.5  # of a sure guess, against a label's 2


class Recipe(NamedTuple):
    cost: float  # the SVMs' C
    bayes_share: float
    is_taught: bool


Fit = Callable[[np.ndarray, Recipe], list[np.ndarray]]  # from the labels where the mask is true


class Trained(NamedTuple):
    weights: np.ndarray  # features x classes
    calibration: Calibration
    held_out: np.ndarray  # each labelled row's margins, from a model that did not see its label
    recipe: Recipe
    doubting_odds: float


def _spread(margins: np.ndarray) -> float:
    return float(np.sqrt(margins.var(axis=1, dtype=float).mean()))


def _with_share(
    svms: np.ndarray, bayes: np.ndarray, share: float, features: csr_array
) -> np.ndarray:
    """The share is of how far each kind of weights spreads a row's margins."""
    some = features[:_ENOUGH_TO_CHOOSE]
    bayes *= share * _spread(some @ svms) / max(_spread(some @ bayes), 1e-9)
    return np.add(svms, bayes, out=bayes)


class Trainer:
    """`features` has the labelled rows first, and its first `words` columns are of the text."""

    def __init__(
        self,
        features: csr_array,
        words: int,
        labels: csr_array,
        is_trusted: np.ndarray,
        is_multi_label: bool,
        threads: int = 1,
    ) -> None:
        self._features, self._words = features, words
        self._labels, self._is_trusted = labels, is_trusted
        self._is_multi_label, self._threads = is_multi_label, threads
        self._numbers = labels.indices[labels.indptr[:-1]]
        self._folds = folds_of(self._numbers + labels.shape[1] * ~is_trusted)

    def _fit(self, is_seen: np.ndarray, recipe: Recipe) -> list[np.ndarray]:
        """The SVMs' weights, and with the recipe's share of complement naive Bayes, if any."""
        used = np.flatnonzero(is_seen & self._is_trusted)
        features, labels = self._features[used], self._labels[used]
        svms = fit_svms(features, labels, np.full(len(used), recipe.cost), self._threads)
        if not recipe.bayes_share:
            return [svms]
        # −log p(w | the other classes), less a term that is the same for every class.
        counts = (features[:, : self._words].T @ labels.astype(np.float32)).tocoo()
        word_totals = counts.sum(axis=1) + np.float32(_BAYES_SMOOTHING)
        log_rests = np.log(word_totals.sum(dtype=float) - counts.sum(axis=0))
        bayes = np.zeros_like(svms)
        bayes[: self._words] = log_rests - log_rests.mean()
        bayes[counts.row, counts.col] -= np.log1p(-counts.data / word_totals[counts.row])
        return [svms, _with_share(svms, bayes, recipe.bayes_share, features)]

    def _known(self, is_seen: np.ndarray) -> np.ndarray:
        """Every row's class, or UNKNOWN. The untrusted count as unlabelled."""
        known = np.full(self._features.shape[0], UNKNOWN)
        known[: len(is_seen)] = np.where(is_seen & self._is_trusted, self._numbers, UNKNOWN)
        return known

    def _fit_taught(
        self, is_seen: np.ndarray, recipe: Recipe, teacher: Teacher, pool: np.ndarray
    ) -> list[np.ndarray]:
        known = self._known(is_seen)
        # How many labels a search found for a class says little of its size.
        shares = telling_shares(self._labels.sum(axis=0)) if self._is_trusted.all() else None
        chances = teacher.guess(known[pool], shares)
        chances[np.isin(pool, np.flatnonzero(~is_seen))] = 0  # They are to test the fit.
        numbers, costs = known.clip(0), np.zeros(len(known))
        numbers[pool], costs[pool] = chances.argmax(axis=1), _GUESS_COST * chances.max(axis=1) ** 2
        costs[known != UNKNOWN] = 2 * recipe.cost
        labels = one_label_each(numbers, self._labels.shape[1])
        svms = fit_svms(self._features, labels, costs, self._threads)
        features, bayes = self._features[pool], np.zeros_like(svms)
        bayes[: self._words] = bayes_weights(features[:, : self._words], chances)
        bayes -= bayes.mean(axis=1, keepdims=True)
        return [svms, _with_share(svms, bayes, recipe.bayes_share, features)]

    def _held_out(self, fit: Fit, recipe: Recipe, folds: int = FOLDS) -> np.ndarray:
        """[without or with naive Bayes, labelled row, class]; zero outside the first `folds`."""
        margins = np.zeros((1 + bool(recipe.bayes_share), *self._labels.shape), np.float32)
        for fold in range(folds):
            if len(rows := np.flatnonzero(self._folds == fold)):
                fits = fit(self._folds != fold, recipe)
                margins[:, rows] = [self._features[rows] @ weights for weights in fits]
        return margins

    def _judged(self, folds: int = FOLDS) -> np.ndarray:
        """The rows that can test a model: a class of one document is unknown without it."""
        is_single = self._labels[self._is_trusted].sum(axis=0) < 2
        return np.flatnonzero(
            self._is_trusted & (self._folds < folds) & (self._labels @ is_single == 0)
        )

    def _calibrate(self, margins: np.ndarray, rows: np.ndarray) -> tuple[Calibration, float]:
        return calibrate(margins[rows], self._labels[rows].toarray(), self._is_multi_label)

    def _choose_recipe(self) -> Recipe:
        folds = min(FOLDS, -(-FOLDS * _ENOUGH_TO_CHOOSE // len(self._folds)))
        shares = (0.0,) if self._is_multi_label else (0.0, _BAYES_SHARE)

        def try_cost(place: int) -> tuple[float, Recipe]:
            margins = self._held_out(self._fit, Recipe(_COSTS[place], shares[-1], False), folds)
            losses = (self._calibrate(each, self._judged(folds))[1] for each in margins)
            return min(
                (loss, Recipe(_COSTS[place], share, False))
                for loss, share in zip(losses, shares, strict=True)
            )

        best = try_cost(_FIRST_COST)
        for places in (range(_FIRST_COST - 1, -1, -1), range(_FIRST_COST + 1, len(_COSTS))):
            for place in places:
                if (tried := try_cost(place))[0] >= best[0]:
                    break
                best = tried
            if best[1].cost != _COSTS[_FIRST_COST]:
                break
        return best[1]

    def _is_no_worse(self, new: np.ndarray, old: np.ndarray) -> bool:
        """Unless it loses more held-out rows than it wins, by over twice the standard error."""
        rows = self._judged()
        true = self._labels[rows].indices
        gains = (new[rows].argmax(axis=1) == true).astype(int) - (old[rows].argmax(axis=1) == true)
        return bool(gains.sum() >= -2 * np.sqrt(np.abs(gains).sum()))

    def train(
        self, pool: Pool | None = None, report: Callable[[int, int], None] = lambda *_: None
    ) -> Trained:
        """A pool is for rows with one label at most. Its guesses are dropped if they do harm."""
        fit: Fit = self._fit
        recipe, everything = self._choose_recipe(), np.ones_like(self._is_trusted)
        report(1, 3)
        held_out = self._held_out(fit, recipe)[-1]
        report(2, 3)
        if pool:
            guessing = Recipe(float(np.clip(recipe.cost, *_TAUGHT_COSTS)), _BAYES_SHARE, True)
            known, classes = self._known(everything)[pool.rows], self._labels.shape[1]
            material = self._features[pool.rows], self._words, known, classes
            teacher = Teacher(pool, *material, guessing.cost, self._threads)
            taught = partial(self._fit_taught, teacher=teacher, pool=pool.rows)
            if self._is_no_worse(margins := self._held_out(taught, guessing)[-1], held_out):
                fit, recipe, held_out = taught, guessing, margins
        judged = self._judged()
        calibration = self._calibrate(held_out, judged)[0]
        odds = doubting_odds(held_out[judged], self._labels[judged].toarray(), calibration)
        return Trained(fit(everything, recipe)[-1], calibration, held_out, recipe, odds)
