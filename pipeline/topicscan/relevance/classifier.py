"""Fit the linear classifier on the driver, choosing its settings by cross-validation."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from topicscan.lda.model import learn_topics
from topicscan.relevance.labels import Classes
from topicscan.relevance.linear_models import (
    UNKNOWN,
    Pool,
    Teacher,
    bayes_weights,
    fit_svms,
    one_label_each,
    telling_shares,
)
from topicscan.sections import LearnSettings, TextSettings
from topicscan.spark.driver import check_fits, driver_threads
from topicscan.spark.progress import log, progress
from topicscan.text.embeddings import lay_out
from topicscan.text.vocabulary import Vocabulary
from topicscan.text.word_counts import cut_offs
from topicscan_udfs.kernels.documents import Documents, only_words, renumber, take
from topicscan_udfs.relevance.classifier import (
    FOLDS,
    Calibration,
    FeatureMaker,
    Features,
    LinearScorer,
    calibrate,
    doubting_odds,
    folds_of,
)
from topicscan_udfs.text.wording import MOST_FEATURES, Reader, Wording, choose_wording
from topicscan_udfs.text.wording import idf as idf_of

_FEW_LABELS = 1.5  # from this many rows for each label on, they are spread
# Exact neighbours cost n², and more for long documents.
MOST_UNLABELLED, _MOST_LABELLED = 20_000, 10_000
_MOST_TERMS, _LEAST_ROWS = 1_500_000, 2_000
_MOST_GUESSES = 10_000_000  # rows times classes

Embed = Callable[[np.ndarray], np.ndarray]  # from rows of the training sample to their vectors


def _affordable(rows: np.ndarray, documents: Documents, most: int) -> np.ndarray:
    fitting = int(np.searchsorted(np.cumsum(documents.lengths[rows]), _MOST_TERMS))
    return rows[: min(most, max(fitting, _LEAST_ROWS))]


def pool_rows(
    documents: Documents, labels: csr_array, trusted: int, most: int | None
) -> np.ndarray | None:
    """None if labels are not few. The labelled documents are first, and have one label each."""
    labelled, classes = labels.shape
    if documents.size < _FEW_LABELS * trusted:
        return None
    # The classes take turns, so that a cut leaves the small ones whole.
    by_class = np.argsort(labels.indices, kind="stable")
    turns = np.arange(labelled) - np.searchsorted(*[labels.indices[by_class]] * 2)
    room = min(_MOST_LABELLED, _MOST_GUESSES // classes, (most or 2 * _MOST_LABELLED) // 2)
    given = _affordable(by_class[np.argsort(turns, kind="stable")], documents, room)
    room = min(MOST_UNLABELLED, _MOST_GUESSES // classes, most - len(given) if most else np.inf)
    free = _affordable(np.arange(labelled, documents.size), documents, int(room))
    return np.r_[np.sort(given), free]


def pool_of(
    rows: np.ndarray,
    documents: Documents,
    stems: np.ndarray,
    embeddings: np.ndarray | None,
    classes: int,
    threads: int,
) -> Pool:
    """`stems` has each term's stem."""
    stemmed = renumber(take(documents, rows), stems)
    layout = lay_out(stemmed, int(stems.max()) + 1, embeddings, classes, threads)
    return Pool(rows, layout, embeddings)


# Train the linear classifier, choosing its own settings by cross-validation.
#
# Its weights are those of SVMs, plus a share of naive Bayes. Where labels are few, a teacher
# guesses
# the unlabelled rows' classes, and it learns from those guesses too.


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


# Fit the linear classifier on the driver, from the training sample.


_MOST_TOPICS, _DOCUMENTS_PER_TOPIC, _SWEEPS = 100, 20, 200
_TOPIC_WEIGHT, _LEAST_SHARE, _PASSES = 0.4, 0.002, 3
# In documents with more terms than this, small words and pairs add nothing, and slow a scan down.
_MOST_WORDED_LENGTH = 50
_MOST_WORDED_CELLS = 40_000_000  # features times classes
# With many classes, all but the largest weights are dropped.
_MOST_WEIGHTS = 10_000_000
# The features and a fold's copy; a few sets of weights; held-out margins and their probabilities.
_BYTES_PER_FEATURE, _BYTES_PER_WEIGHT, _BYTES_PER_MARGIN = 32, 20, 20


def _check_fits(tokens: int, words: int, labels: tuple[int, int], settings: LearnSettings) -> None:
    documents, classes = labels
    needed = _BYTES_PER_FEATURE * tokens + classes * (
        _BYTES_PER_WEIGHT * words + _BYTES_PER_MARGIN * documents
    )
    shape = f"{classes:,} classes of {words:,} words from {documents:,} documents"
    check_fits(needed, shape, settings, "text.max_words", "relevance.labelled_docs")


class Training(NamedTuple):
    texts: pa.ChunkedArray  # the labelled ones first
    documents: Documents
    labels: csr_array
    is_trusted: np.ndarray  # per labelled document
    classes: Classes
    embed: Embed | None = None
    most_embedded: int | None = None


class Fitted(NamedTuple):
    scorer: LinearScorer
    held_out: np.ndarray  # the labelled documents' probabilities, from cross-validation
    doubting_odds: float
    embedded_documents: int


def learn_features(
    documents: Documents, vocabulary: Vocabulary, learn: LearnSettings, seed: int
) -> Features:
    """The idf, and LDA on the words that `learn` would keep, from all rows, labelled or not."""
    frequencies = vocabulary.document_counts
    min_docs, max_share = cut_offs(frequencies, documents.size, TextSettings())
    is_kept = (frequencies >= min_docs) & (frequencies <= max_share * documents.size)
    kept = np.flatnonzero(is_kept | ~is_kept.any())

    options = learn.with_defaults(sweeps=_SWEEPS)
    count = options.one_count("For a relevance model") or min(
        max(2, documents.size // _DOCUMENTS_PER_TOPIC), _MOST_TOPICS
    )
    topics = learn_topics(
        only_words(documents, kept, len(frequencies)),
        (len(kept), count),
        options,
        seed,
    )
    cells = topics.counts.tocoo()
    counts = csr_array((cells.data, (kept[cells.row], cells.col)), (len(frequencies), count))
    idf = (np.log((1 + documents.size) / (1 + frequencies)) + 1).astype(np.float32)
    return Features(idf, topics._replace(counts=counts), _TOPIC_WEIGHT, _LEAST_SHARE, _PASSES)


def _pruned(weights: np.ndarray) -> csr_array:
    if weights.size > _MOST_WEIGHTS:
        least = np.partition(np.abs(weights), -_MOST_WEIGHTS, axis=None)[-_MOST_WEIGHTS]
        weights[np.abs(weights) < least] = 0
    return csr_array(weights)


def _sampling_offsets(training: Training) -> np.ndarray:
    """Log odds that give back to a large class what the sample's budget took from it."""
    classes, drawn = training.classes, training.labels.sum(axis=0)
    offsets = np.log(classes.documents / np.maximum(drawn, 1))
    if classes.is_multi_label:
        others = classes.labelled_documents - classes.documents, training.labels.shape[0] - drawn
        offsets -= np.log((others[0] + 1) / (others[1] + 1))
    return offsets


def _wording(training: Training, vocabulary: Vocabulary) -> Wording | None:
    room = min(MOST_FEATURES, _MOST_WORDED_CELLS // training.labels.shape[1])
    # Stems get a third of the room. With very many classes, that would lose words that they need.
    is_cramped = room < min(MOST_FEATURES, 3 * len(vocabulary.words))
    if is_cramped or training.documents.lengths.mean() > _MOST_WORDED_LENGTH:
        return None
    # The stems make up for the rarest words, which a model may not hold.
    wording = choose_wording(training.texts, vocabulary.lexicon, room)
    return wording._replace(stems_unknown_words=True)


def _pool(training: Training, stems: np.ndarray, threads: int) -> Pool | None:
    _, documents, labels, is_trusted, classes, embed, most = training
    is_single = not classes.is_multi_label
    rows = pool_rows(documents, labels, int(is_trusted.sum()), most) if is_single else None
    if rows is None:
        if embed:
            log.warning(
                "The embeddings are not used. They serve to label unlabelled rows, which needs one "
                "label for each document, and an unlabelled row for every two labelled ones."
            )
        return None
    embeddings = embed(rows) if embed else None
    return pool_of(rows, documents, stems, embeddings, labels.shape[1], threads)


def fit_classifier(
    training: Training, vocabulary: Vocabulary, learn: LearnSettings, seed: int
) -> Fitted:
    texts, documents, labels, is_trusted, classes, *_ = training
    threads, wording = driver_threads(learn), _wording(training, vocabulary)
    worded = Reader(vocabulary.lexicon, wording)(texts).features if wording else documents
    words = wording.size if wording else len(vocabulary.words)
    _check_fits(len(worded.words), words, labels.shape, learn)
    pool = _pool(training, wording.stems if wording else np.arange(words), threads)
    features = learn_features(documents, vocabulary, learn, seed)
    if wording:
        features = features._replace(idf=idf_of(worded, words), wording=wording)
    with progress("Training the classifier", "steps") as report:
        rows = FeatureMaker(features)(documents, worded, threads)
        trainer = Trainer(rows, words, labels, is_trusted, classes.is_multi_label, threads)
        weights, calibration, held_out, recipe, doubting_odds = trainer.train(pool, report)
    if recipe.is_taught:
        log.info("Labels are few, so the classifier also learnt from the unlabelled rows.")
    elif pool:
        log.info("Guessing the unlabelled rows' classes did harm, so the guesses were dropped.")
    calibration = calibration._replace(offsets=calibration.offsets + _sampling_offsets(training))
    return Fitted(
        LinearScorer(features, _pruned(weights), calibration),
        calibration.probabilities(held_out),
        doubting_odds,
        len(pool.rows) if pool and training.embed else 0,
    )
