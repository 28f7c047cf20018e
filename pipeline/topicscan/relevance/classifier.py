"""Fit the linear classifier on the driver, choosing its settings by cross-validation.

Its weights are those of SVMs, plus a share of naive Bayes. Where labels are few, a teacher guesses
the classes of a pool of unlabelled rows, and the classifier learns from those guesses too. A long
document says more of itself than its neighbours do, so there it also learns from its own guesses.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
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
from topicscan.text.word_counts import choose_wording, cut_offs
from topicscan.topics.base import learn_scope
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
from topicscan_udfs.text.wording import MOST_FEATURES, Reader, Wording
from topicscan_udfs.text.wording import idf as idf_of
from topicscan_udfs.topics.rare import Scope

_FEW_LABELS = 1.5  # from this many rows for each label on, they are spread
# Exact neighbours cost n², and more for long documents.
_MOST_UNLABELLED, _MOST_LABELLED = 20_000, 10_000
_MOST_TERMS, _LEAST_ROWS = 1_500_000, 2_000
_MOST_GUESSES = 10_000_000  # rows times classes


def _affordable(rows: np.ndarray, documents: Documents, most: int) -> np.ndarray:
    """Return as many of the first `rows` as a search for neighbours can afford."""
    fitting = int(np.searchsorted(np.cumsum(documents.lengths[rows]), _MOST_TERMS))
    return rows[: min(most, max(fitting, _LEAST_ROWS))]


def pool_rows(documents: Documents, labels: csr_array, most: int | None) -> np.ndarray | None:
    """Choose the rows to spread labels over, or return None if labels are not few.

    The labelled documents are first, and have one label each.
    """
    labelled, classes = labels.shape
    if documents.size < _FEW_LABELS * labelled:
        return None
    # The classes take turns, so that a cut leaves the small ones whole.
    by_class = np.argsort(labels.indices, kind="stable")
    ascending = labels.indices[by_class]
    turns = np.arange(labelled) - np.searchsorted(ascending, ascending)
    room = min(_MOST_LABELLED, _MOST_GUESSES // classes, (most or 2 * _MOST_LABELLED) // 2)
    given = _affordable(by_class[np.argsort(turns, kind="stable")], documents, room)
    room = min(_MOST_UNLABELLED, _MOST_GUESSES // classes, most - len(given) if most else np.inf)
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
    """Build the neighbour graph of `rows`. `stems` has each term's stem."""
    stemmed = renumber(take(documents, rows), stems)
    layout = lay_out(stemmed, int(stems.max()) + 1, embeddings, classes, threads)
    return Pool(rows, layout, embeddings)


# Choose the weights by cross-validation.

_COSTS = (0.03, 0.1, 0.3, 1.0, 3.0, 10.0)
_FIRST_COST = 3  # The search walks from here while it gains.
_BAYES_SHARE, _BAYES_SMOOTHING = 0.6, 0.3
_ENOUGH_TO_CHOOSE = 4_000  # held-out documents
_TAUGHT_COSTS = (0.3, 1.0)  # A few labels choose C too roughly to be followed beyond these.
_GUESS_COST = 0.5  # of a sure guess, against a label's 2
# Of the pool, in each round of self-training; and what such a row counts for, beside a label's 1.
_SELF_SHARES, _SELF_WEIGHT = (0.2, 0.4, 0.6, 0.8), 0.1


class _Recipe(NamedTuple):
    cost: float  # the SVMs' C
    bayes_share: float
    is_taught: bool = False


_Fit = Callable[[np.ndarray, _Recipe], list[np.ndarray]]  # from the labels where the mask is true


class Trained(NamedTuple):
    weights: np.ndarray  # features x classes
    calibration: Calibration
    held_out: np.ndarray  # each labelled row's margins, from a model that did not see its label
    recipe: _Recipe
    doubting_odds: float


def _deviation(margins: np.ndarray) -> float:
    return float(np.sqrt(margins.var(axis=1, dtype=float).mean()))


def _with_share(
    svms: np.ndarray, bayes: np.ndarray, share: float, features: csr_array
) -> np.ndarray:
    """Add naive Bayes to the SVMs, scaled to `share` of their deviation among a row's margins."""
    some = features[:_ENOUGH_TO_CHOOSE]
    bayes *= share * _deviation(some @ svms) / max(_deviation(some @ bayes), 1e-9)
    return np.add(svms, bayes, out=bayes)


@dataclass(eq=False)
class Trainer:
    features: csr_array  # with the labelled rows first
    words: int  # So many of its first columns are of the text.
    labels: csr_array
    is_multi_label: bool
    threads: int = 1
    has_long_texts: bool = False

    def __post_init__(self) -> None:
        self._numbers = self.labels.indices[self.labels.indptr[:-1]]
        self._folds = folds_of(self._numbers)

    def _fit(self, is_seen: np.ndarray, recipe: _Recipe) -> list[np.ndarray]:
        used = np.flatnonzero(is_seen)
        return self._fit_rows(used, self.labels[used], np.ones(len(used)), recipe)

    def _fit_rows(
        self, rows: np.ndarray, labels: csr_array, weights: np.ndarray, recipe: _Recipe
    ) -> list[np.ndarray]:
        """Return the SVMs' weights, and then those with complement naive Bayes, if it is wanted."""
        features = self.features[rows]
        svms = fit_svms(features, labels, recipe.cost * weights, self.threads)
        if not recipe.bayes_share:
            return [svms]
        # −log p(w | the other classes), less a term that is the same for every class.
        counts = (features[:, : self.words].T @ labels.astype(np.float32)).tocoo()
        word_totals = counts.sum(axis=1) + np.float32(_BAYES_SMOOTHING)
        log_rests = np.log(word_totals.sum(dtype=float) - counts.sum(axis=0))
        bayes = np.zeros_like(svms)
        bayes[: self.words] = log_rests - log_rests.mean()
        bayes[counts.row, counts.col] -= np.log1p(-counts.data / word_totals[counts.row])
        return [svms, _with_share(svms, bayes, recipe.bayes_share, features)]

    def _known(self, is_seen: np.ndarray) -> np.ndarray:
        """Return every row's class, or UNKNOWN."""
        known = np.full(self.features.shape[0], UNKNOWN)
        known[: len(is_seen)] = np.where(is_seen, self._numbers, UNKNOWN)
        return known

    def _fit_taught(
        self, is_seen: np.ndarray, recipe: _Recipe, teacher: Teacher, pool: np.ndarray
    ) -> list[np.ndarray]:
        """Fit like `_fit`, to the seen labels and to the teacher's guesses for the `pool`."""
        known = self._known(is_seen)
        shares = telling_shares(self.labels.sum(axis=0))
        probabilities = teacher.guess(known[pool], shares)
        probabilities[np.isin(pool, np.flatnonzero(~is_seen))] = 0  # They are to test the fit.
        numbers, costs = known.clip(0), np.zeros(len(known))
        numbers[pool] = probabilities.argmax(axis=1)
        costs[pool] = _GUESS_COST * probabilities.max(axis=1) ** 2
        costs[known != UNKNOWN] = 2 * recipe.cost
        labels = one_label_each(numbers, self.labels.shape[1])
        svms = fit_svms(self.features, labels, costs, self.threads)
        features, bayes = self.features[pool], np.zeros_like(svms)
        bayes[: self.words] = bayes_weights(features[:, : self.words], probabilities)
        bayes -= bayes.mean(axis=1, keepdims=True)
        return [svms, _with_share(svms, bayes, recipe.bayes_share, features)]

    def _fit_self_taught(
        self, is_seen: np.ndarray, recipe: _Recipe, pool: np.ndarray
    ) -> list[np.ndarray]:
        """Fit like `_fit`, and then again to more and more of the rows that it is surest of.

        A class takes rows by the geometric mean of its shares of the labels and of the guesses.
        """
        seen, free, classes = (
            np.flatnonzero(is_seen),
            pool[pool >= len(is_seen)],
            self.labels.shape[1],
        )
        fits, shares = self._fit(is_seen, recipe), self.labels[seen].mean(axis=0)
        for share in _SELF_SHARES:
            margins = self.features[free] @ fits[-1]
            best, (second, first) = margins.argmax(axis=1), np.partition(margins, -2)[:, -2:].T
            order = np.lexsort((second - first, best))
            ranks = np.arange(len(free)) - np.searchsorted(best[order], best[order])
            room = share * np.sqrt(np.bincount(best, minlength=classes) * shares * len(free))
            taken = order[ranks + 1 <= room[best[order]]]
            labels = one_label_each(np.r_[self._numbers[seen], best[taken]], classes)
            weights = np.r_[np.ones(len(seen)), np.full(len(taken), _SELF_WEIGHT)]
            fits = self._fit_rows(np.r_[seen, free[taken]], labels, weights, recipe)
        return fits

    def _fit_both(
        self, is_seen: np.ndarray, recipe: _Recipe, fits: Sequence[_Fit]
    ) -> list[np.ndarray]:
        """Return the mean of several fits' weights, scaled so that each has an equal say."""
        found, some = [fit(is_seen, recipe)[-1] for fit in fits], self.features[:_ENOUGH_TO_CHOOSE]
        deviations = np.array([_deviation(some @ each) for each in found]).clip(1e-9)
        scales = (deviations.mean() / deviations / len(found)).tolist()
        return [sum(map(np.multiply, found, scales), np.zeros_like(found[0]))]

    def _held_out(self, fit: _Fit, recipe: _Recipe, folds: int = FOLDS) -> np.ndarray:
        """Return the margins of the first `folds`: [without or with naive Bayes, row, class]."""
        margins = np.zeros((2 if recipe.bayes_share else 1, *self.labels.shape), np.float32)
        for fold in range(folds):
            if len(rows := np.flatnonzero(self._folds == fold)):
                fits = fit(self._folds != fold, recipe)
                margins[:, rows] = [self.features[rows] @ weights for weights in fits]
        return margins

    def _judged(self, folds: int = FOLDS) -> np.ndarray:
        """Return the rows that can test a model. A class of one document is unknown without it."""
        is_single = self.labels.sum(axis=0) < 2
        has_no_single = self.labels @ is_single == 0
        return np.flatnonzero((self._folds < folds) & has_no_single)

    def _calibrate(self, margins: np.ndarray, rows: np.ndarray) -> tuple[Calibration, float]:
        return calibrate(margins[rows], self.labels[rows].toarray(), self.is_multi_label)

    def _choose_recipe(self) -> _Recipe:
        folds = min(FOLDS, -(-FOLDS * _ENOUGH_TO_CHOOSE // len(self._folds)))
        shares = (0.0,) if self.is_multi_label else (0.0, _BAYES_SHARE)

        def try_cost(index: int) -> tuple[float, _Recipe]:
            margins = self._held_out(self._fit, _Recipe(_COSTS[index], shares[-1]), folds)
            losses = (self._calibrate(each, self._judged(folds))[1] for each in margins)
            loss, share = min(zip(losses, shares, strict=True))
            return loss, _Recipe(_COSTS[index], share)

        best = try_cost(_FIRST_COST)
        for indices in (range(_FIRST_COST - 1, -1, -1), range(_FIRST_COST + 1, len(_COSTS))):
            for index in indices:
                if (tried := try_cost(index))[0] >= best[0]:
                    break
                best = tried
            if best[1].cost != _COSTS[_FIRST_COST]:
                break
        return best[1]

    def _is_no_worse(self, new: np.ndarray, old: np.ndarray) -> bool:
        """Tell whether `new` trails `old` by at most two standard errors, on held-out rows."""
        rows = self._judged()
        true = self.labels[rows].indices
        gains = (new[rows].argmax(axis=1) == true).astype(int) - (old[rows].argmax(axis=1) == true)
        return bool(gains.sum() >= -2 * np.sqrt(np.abs(gains).sum()))

    def train(
        self, pool: Pool | None = None, report: Callable[[int, int], None] = lambda *_: None
    ) -> Trained:
        """Fit the classifier. A pool needs single labels, and is dropped if its guesses harm."""
        fit: _Fit = self._fit
        recipe, everything = self._choose_recipe(), np.ones(len(self._folds), bool)
        report(1, 3)
        held_out = self._held_out(fit, recipe)[-1]
        report(2, 3)
        if pool:
            guessing = _Recipe(float(np.clip(recipe.cost, *_TAUGHT_COSTS)), _BAYES_SHARE, True)
            known, classes = self._known(everything)[pool.rows], self.labels.shape[1]
            rows = self.features[pool.rows]
            teacher = Teacher(pool, rows, self.words, known, classes, guessing.cost, self.threads)
            ways: list[_Fit] = [partial(self._fit_taught, teacher=teacher, pool=pool.rows)]
            if self.has_long_texts:
                alone = partial(self._fit_self_taught, pool=pool.rows)
                ways = [partial(self._fit_both, fits=[*ways, alone]), alone]
            for way in ways:
                if self._is_no_worse(margins := self._held_out(way, guessing)[-1], held_out):
                    fit, recipe, held_out = way, guessing, margins
                    break
        judged = self._judged()
        calibration = self._calibrate(held_out, judged)[0]
        odds = doubting_odds(held_out[judged], self.labels[judged].toarray(), calibration)
        return Trained(fit(everything, recipe)[-1], calibration, held_out, recipe, odds)


# From the training sample to a scorer.

_MOST_TOPICS, _DOCUMENTS_PER_TOPIC, _SWEEPS = 100, 20, 200  # of the LDA behind the features
_TOPIC_WEIGHT, _LEAST_SHARE, _PASSES = 0.4, 0.002, 3  # See `Features`.
# In documents with more terms than this, small words and pairs add nothing, and slow a scan down.
_MOST_WORDED_LENGTH = 50
_MOST_WORDED_CELLS = 40_000_000  # features times classes
_MOST_WEIGHTS = 10_000_000  # With many classes, all but the largest weights are dropped.
# The features and a fold's copy; a few sets of weights; held-out margins and their probabilities.
_BYTES_PER_FEATURE, _BYTES_PER_WEIGHT, _BYTES_PER_MARGIN = 32, 20, 20
_LABELS_FOR_SCOPE = 300  # Fewer show too little of their subjects, so the whole sample stands in.
_CLEARLY_FITS = 0.9  # about the confidence of a labelled text of median fit


class Training(NamedTuple):
    texts: pa.ChunkedArray  # the labelled ones first
    documents: Documents
    labels: csr_array
    classes: Classes
    embed: Callable[[np.ndarray], np.ndarray] | None = None  # from rows to their vectors
    most_embedded: int | None = None


class Fitted(NamedTuple):
    scorer: LinearScorer
    held_out: np.ndarray  # the labelled documents' probabilities, from cross-validation
    doubting_odds: float
    embedded_documents: int
    topics: np.ndarray  # each document's largest, of those behind the features


def _check_fits(tokens: int, words: int, labels: tuple[int, int], settings: LearnSettings) -> None:
    documents, classes = labels
    needed = _BYTES_PER_FEATURE * tokens + classes * (
        _BYTES_PER_WEIGHT * words + _BYTES_PER_MARGIN * documents
    )
    shape = f"{classes:,} classes of {words:,} words from {documents:,} documents"
    check_fits(needed, shape, settings, "text.max_words", "relevance.labelled_docs")


def _learn_features(
    documents: Documents, vocabulary: Vocabulary, learn: LearnSettings, seed: int
) -> Features:
    """Learn the idf, and LDA on the words that `learn` would keep, from all the rows."""
    frequencies = vocabulary.document_counts
    min_docs, max_share = cut_offs(frequencies, documents.size, TextSettings())
    is_kept = (frequencies >= min_docs) & (frequencies <= max_share * documents.size)
    kept = np.flatnonzero(is_kept | ~is_kept.any())

    options = learn.with_defaults(sweeps=_SWEEPS)
    usual = min(max(2, documents.size // _DOCUMENTS_PER_TOPIC), _MOST_TOPICS)
    count = options.one_count("For a relevance model") or usual
    reduced = only_words(documents, kept, len(frequencies))
    topics = learn_topics(reduced, (len(kept), count), options, seed)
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
    """Return log odds that give back to a large class what the sample's budget took from it."""
    classes, drawn = training.classes, training.labels.sum(axis=0)
    offsets = np.log(classes.documents / np.maximum(drawn, 1))
    if classes.is_multi_label:
        others = classes.labelled_documents - classes.documents
        offsets -= np.log((others + 1) / (training.labels.shape[0] - drawn + 1))
    return offsets


def _wording(training: Training, vocabulary: Vocabulary) -> Wording | None:
    """Choose stems, small words and pairs as features, or return None to use the words alone."""
    room = min(MOST_FEATURES, _MOST_WORDED_CELLS // training.labels.shape[1])
    # Stems get a third of the room. With very many classes, that would lose words that they need.
    is_cramped = room < min(MOST_FEATURES, 3 * len(vocabulary.words))
    if is_cramped or training.documents.lengths.mean() > _MOST_WORDED_LENGTH:
        return None
    # The stems make up for the rarest words, which a model may not hold.
    wording = choose_wording(training.texts, vocabulary.lexicon, room)
    return wording._replace(stems_unknown_words=True)


def _pool(training: Training, stems: np.ndarray, threads: int) -> Pool | None:
    _, documents, labels, classes, embed, most = training
    is_single = not classes.is_multi_label
    rows = pool_rows(documents, labels, most) if is_single else None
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
    """Learn the features and the weights from the training sample, and calibrate them."""
    texts, documents, labels, classes, *_ = training
    threads, wording = driver_threads(learn), _wording(training, vocabulary)
    worded = Reader(vocabulary.lexicon, wording)(texts).features if wording else documents
    words = wording.size if wording else len(vocabulary.words)
    _check_fits(len(worded.words), words, labels.shape, learn)
    pool = _pool(training, wording.stems if wording else np.arange(words), threads)
    features = _learn_features(documents, vocabulary, learn, seed)
    if wording:
        features = features._replace(idf=idf_of(worded, words), wording=wording)
    with progress("Training the classifier", "steps") as report:
        rows = FeatureMaker(features)(documents, worded, threads)
        is_long = bool(documents.lengths.mean() > _MOST_WORDED_LENGTH and not training.embed)
        trainer = Trainer(rows, words, labels, classes.is_multi_label, threads, is_long)
        weights, calibration, held_out, recipe, odds = trainer.train(pool, report)
    if recipe.is_taught:
        log.info("Labels are few, so the classifier also learnt from the unlabelled rows.")
    elif pool:
        log.info("Guessing the unlabelled rows' classes did harm, so the guesses were dropped.")
    calibration = calibration._replace(offsets=calibration.offsets + _sampling_offsets(training))
    scorer = LinearScorer(features, _pruned(weights), calibration)
    embedded = len(pool.rows) if pool and training.embed else 0
    topics = np.ravel(rows[:, words:-1].argmax(axis=1))
    return Fitted(scorer, calibration.probabilities(held_out), odds, embedded, topics)


def classifier_scope(
    texts: pa.ChunkedArray, vocabulary: Vocabulary, topics: np.ndarray, labelled: int
) -> Scope:
    """Learn what the classes are about. The first `labelled` texts surely belong to them.

    The groups are topics, since a broad class says little of a text. Unlabelled texts may be on
    other subjects, so they count only where they clearly fit the labelled ones.
    """
    judged = np.arange(labelled if labelled >= _LABELS_FOR_SCOPE else len(texts))

    def taught_by(rows: np.ndarray) -> Scope:
        shape = len(texts), topics.max() + 1
        members = csr_array((np.ones(len(rows)), (rows, topics[rows])), shape)
        return learn_scope(vocabulary, texts, members, judged)

    scope = taught_by(judged)
    if len(judged) == len(texts):
        return scope
    tokenise, gauge = vocabulary.lexicon.tokeniser(), scope.gauge()
    confidence = np.concatenate([gauge(tokenise(chunk)) for chunk in texts.chunks])
    return taught_by(np.union1d(judged, np.flatnonzero(confidence >= _CLEARLY_FITS)))
