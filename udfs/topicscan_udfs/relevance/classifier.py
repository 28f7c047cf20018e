"""The classifier on executors: features, class probabilities, and the review of given labels."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy
from scipy.sparse import csr_array

from topicscan_udfs.kernels.compiler import kernel, unsigned
from topicscan_udfs.kernels.documents import Documents, count_words, offsets_of, owners, renumber
from topicscan_udfs.kernels.randomness import stream_of
from topicscan_udfs.relevance.roles import RoleCounts, RolePriors, Shared, run_apart
from topicscan_udfs.text.wording import Wording
from topicscan_udfs.topics.inference import (
    Inference,
    Sweeps,
    TopicCounts,
    from_counts,
    infer_mixtures,
)

FOLDS = 4  # of cross-validation
NO_CLASS = -1

# (documents of words, the same documents of features, threads) -> documents x classes
Score = Callable[[Documents, Documents, int], np.ndarray]


class Features(NamedTuple):
    """What makes a document's row: its tf-idf, the roots of its topics' shares, and a 1."""

    idf: np.ndarray  # per feature of the wording, or without one, per word
    topics: TopicCounts  # over the words; those that LDA left out have no counts
    topic_weight: float  # the length of the mixture's part; that of the words' part is 1
    least_share: float  # a topic below it counts as absent, which keeps the rows sparse
    passes: int
    wording: Wording | None = None

    @property
    def size(self) -> int:
        return len(self.idf) + len(self.topics.alpha) + 1


@kernel
def _feature_rows(
    bags: Documents,
    counts: np.ndarray,
    mixtures: np.ndarray,
    idf: np.ndarray,
    topic_weight: float,
    least_share: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the values, indices and offsets of the documents' rows, for a CSR matrix."""
    capacity = len(counts) + mixtures.size + len(mixtures)
    features, values = np.empty(capacity, np.int32), np.empty(capacity, np.float32)
    offsets = np.zeros(len(mixtures) + 1, np.int32)
    damped = np.float32(1) + np.log(np.arange(256).astype(np.float32))
    filled = 0
    for document in range(len(mixtures)):
        squares = np.float32(0)
        for entry in range(bags.offsets[document], bags.offsets[document + 1]):
            word, count = bags.words[unsigned(entry)], counts[unsigned(entry)]
            value = idf[unsigned(word)] * damped[unsigned(min(count, 255))]
            features[unsigned(filled)], values[unsigned(filled)] = word, value
            squares += value * value
            filled += 1
        values[offsets[document] : filled] *= np.float32(1) / np.sqrt(squares)
        for k in range(mixtures.shape[1]):
            if mixtures[document, k] >= least_share:
                features[filled] = len(idf) + k
                values[filled] = topic_weight * np.sqrt(mixtures[document, k])
                filled += 1
        features[filled], values[filled] = len(idf) + mixtures.shape[1], 1
        filled += 1
        offsets[document + 1] = filled
    return values[:filled], features[:filled], offsets


class FeatureMaker:
    def __init__(self, features: Features) -> None:
        counts = features.topics.counts
        has_topics = np.diff(counts.indptr) > 0
        self._features = features
        self._topic_rows = np.where(has_topics, np.cumsum(has_topics) - 1, -1)
        self._topics = from_counts(features.topics._replace(counts=counts[has_topics]))

    def __call__(self, documents: Documents, worded: Documents, threads: int = 1) -> csr_array:
        """Return documents x features. Without a wording, `worded` is `documents` again."""
        features = self._features
        inference = Inference("expected", Sweeps(features.passes, 0, 1), 0)
        mixtures = infer_mixtures(
            renumber(documents, self._topic_rows), self._topics, inference, threads
        )
        bags, counts = count_words(worded, len(features.idf))
        rows = _feature_rows(
            bags, counts, mixtures, features.idf, features.topic_weight, features.least_share
        )
        return csr_array(rows, (documents.size, features.size))


class Calibration(NamedTuple):
    """Turns the SVMs' margins into probabilities."""

    scale: float
    offsets: np.ndarray  # per class
    is_multi_label: bool  # each class has its own probability; otherwise they sum to 1

    def probabilities(self, margins: np.ndarray) -> np.ndarray:
        logits = np.float32(self.scale) * margins + self.offsets.astype(np.float32)
        if self.is_multi_label:
            return scipy.special.expit(logits)
        return scipy.special.softmax(logits, axis=1)


class LinearScorer(NamedTuple):
    features: Features
    weights: csr_array  # features x classes, float32
    calibration: Calibration

    @property
    def wording(self) -> Wording | None:
        return self.features.wording

    def prepare(self) -> Score:
        # A sparse matrix times a dense one sums each row alone; BLAS would vary with the batch.
        make, weights = FeatureMaker(self.features), self.weights.toarray()
        return lambda documents, worded, threads: self.calibration.probabilities(
            make(documents, worded, threads) @ weights
        )


class BayesScorer(NamedTuple):
    """Classifies by the paper's rule: p(t | d) ∝ p(t) Π_w φ_t(w)."""

    relevant: csr_array  # C x V: n_tw
    beta: float
    class_sizes: np.ndarray  # in documents

    @property
    def wording(self) -> None:
        return None

    def prepare(self) -> Score:
        words = self.relevant.shape[1]
        per_token = np.log(self.beta / (self.relevant.sum(axis=1) + words * self.beta))
        priors = np.where(self.class_sizes, np.log(self.class_sizes.clip(1)), -np.inf)
        gains = (self.relevant / self.beta).log1p().T.tocsr()

        def score(documents: Documents, _worded: Documents, _threads: int) -> np.ndarray:
            bags, counts = count_words(documents, words)
            logs = (csr_array((counts, *bags), (documents.size, words)) @ gains).toarray()
            logs += np.outer(documents.lengths, per_token) + priors
            return scipy.special.softmax(logs, axis=1).astype(np.float32)

        return score


Scorer = LinearScorer | BayesScorer


# Calibration, on documents that the classifier has not seen.

_USUAL_SCALE = 5.0  # a prior worth about one document, for when there are hardly any
_MOST_CELLS = 1 << 21  # More margins than this are thinned out.
_LEAST_ODDS = 5.0  # A label is never doubted unless another is this many times as probable.
# About 2% of labels are taken to be wrong at least, or a lone blunder would never be doubted.
_WRONG_LOG_ODDS = (-4, 3)


def folds_of(numbers: np.ndarray) -> np.ndarray:
    """Return each row's fold. Classes are dealt out in turn, so a small one is spread evenly."""
    return np.argsort(np.argsort(numbers, kind="stable")) % FOLDS


def calibrate(
    margins: np.ndarray, labels: np.ndarray, is_multi_label: bool
) -> tuple[Calibration, float]:
    """Return the best calibration and its log loss. `labels` is true where a label applies."""
    step = margins.size // _MOST_CELLS + 1
    margins, labels = margins[::step].astype(float), labels[::step]

    def loss(point: np.ndarray) -> float:
        logits = _USUAL_SCALE * np.exp(point[0]) * margins + point[1]
        if is_multi_label:
            likelihood = scipy.special.log_expit(np.where(labels, logits, -logits)).sum()
        else:
            likelihood = scipy.special.log_softmax(logits, axis=1)[labels].sum()
        return (np.square(point).sum() / 2 - likelihood) / (len(margins) + 1)

    best = scipy.optimize.minimize(
        loss, np.zeros(2), method="L-BFGS-B", bounds=[(-5, 5), (-20, 20)], tol=1e-6
    )
    scale, offsets = float(_USUAL_SCALE * np.exp(best.x[0])), np.full(margins.shape[1], best.x[1])
    return Calibration(scale, offsets, is_multi_label), float(best.fun)


def doubting_odds(margins: np.ndarray, labels: np.ndarray, calibration: Calibration) -> float:
    """Return the odds against a label from which it is likelier to be wrong than the classifier.

    Fit p(label) = (1 − ε) softmax(scale × margins) + ε / C, where a share ε of the labels are
    random. A weak classifier's mistakes are near misses, which the first term explains.
    """
    if calibration.is_multi_label or not len(margins):
        return _LEAST_ODDS
    step, classes = margins.size // _MOST_CELLS + 1, margins.shape[1]
    logits, labels = calibration.scale * margins[::step].astype(float), labels[::step]

    def loss(point: np.ndarray) -> float:
        right, wrong = scipy.special.log_expit([-point[1], point[1]])
        predicted = scipy.special.log_softmax(np.exp(point[0]) * logits, axis=1)[labels]
        likelihood = np.logaddexp(right + predicted, wrong - np.log(classes)).sum()
        return (point[0] ** 2 / 2 - right - wrong / 2 - likelihood) / (len(logits) + 1)

    sharper, log_odds = scipy.optimize.minimize(
        loss, [0.3, -2.0], method="L-BFGS-B", bounds=[(0, 3), _WRONG_LOG_ODDS], tol=1e-6
    ).x
    return max(_LEAST_ODDS, float(np.exp((np.log(classes) - log_odds) / np.exp(sharper))))


# The review of a labelled document: its words' roles, and how far its label holds.

_SWEEPS = 40  # of one document's chain
# A classifier often misses a document's lesser labels. So where it finds another of the document's
# labels the most probable, a label is doubted only if a rival is plausible, or it is next to
# impossible itself.
_PLAUSIBLE, _NEXT_TO_IMPOSSIBLE = 0.3, 0.01


class RoleModel(NamedTuple):
    counts: RoleCounts
    background: np.ndarray  # per word: the counts that φ_b is made of
    priors: RolePriors
    seed: int


@kernel
def _streams(documents: Documents, seed: int) -> np.ndarray:
    keys = np.empty(len(documents.offsets) - 1, np.uint64)
    for document in range(len(keys)):
        keys[document] = stream_of(
            seed, documents.words[documents.offsets[document] : documents.offsets[document + 1]]
        )
    return keys


def word_roles(
    model: RoleModel, documents: Documents, classes: np.ndarray
) -> tuple[Documents, np.ndarray]:
    """Return each document's distinct words, and their expected tokens in each role.

    The class's topic is taken without the document's part in it, or a document would vouch for its
    own rare words.
    """
    (relevant, whole, *_), priors = model.counts, model.priors
    bags, repeats = count_words(documents, len(model.background))
    if not len(repeats):
        return bags, np.zeros((0, 3))
    cells = classes[owners(bags)], bags.words
    from_others = relevant[cells] * (1 - repeats / np.maximum(whole[cells], repeats))
    shared = Shared(
        np.column_stack([model.background[bags.words], from_others]) + priors.beta,
        np.array([model.background.sum() + priors.beta_total, 0]),
        np.array([0.0, 1.0]),
    )
    slots = np.repeat(np.arange(len(repeats), dtype=np.int32), repeats)
    sums, totals = np.zeros((len(slots), 3)), relevant.sum(axis=1)[classes] + priors.beta_total
    keys = _streams(documents, model.seed)
    run_apart(Documents(slots, documents.offsets), shared, totals, priors, keys, _SWEEPS, sums)
    return bags, np.add.reduceat(sums, offsets_of(repeats)[:-1])


def role_shares(model: RoleModel, documents: Documents, classes: np.ndarray) -> np.ndarray:
    """Return each document's background, relevant and other shares: NaN if it has no words."""
    bags, counts = word_roles(model, documents, classes)
    sums = np.column_stack([np.bincount(owners(bags), role, bags.size) for role in counts.T])
    return sums / np.where(documents.lengths, documents.lengths, np.nan)[:, None]


class Verdicts(NamedTuple):
    """The classifier's view of (document, label) pairs."""

    label_probability: np.ndarray
    best_class: np.ndarray  # never another of the document's labels; NO_CLASS to drop the label
    best_probability: np.ndarray
    is_misspelt: np.ndarray  # Then the best class is the one that was meant.


def verdicts_of(
    probabilities: np.ndarray,
    given: csr_array,
    rows: np.ndarray,
    classes: np.ndarray,
    meant: np.ndarray,
) -> Verdicts:
    """Judge each pair of a document in `rows` and its label in `classes`.

    `given` is true for each document's labels. `meant` has the class that each may misspell.
    """
    others = probabilities.copy()
    others[given.nonzero()] = -1
    own, rivals = probabilities[rows, classes], others.argmax(axis=1)[rows]
    rival, top = others[rows, rivals], probabilities.max(axis=1)[rows]
    has_rival = (rival > own) & (rival >= np.minimum(top, _PLAUSIBLE))
    is_needless = (own < _NEXT_TO_IMPOSSIBLE) & (top > own)
    # A likeness of spelling may be chance, so the text must suit that class too.
    alike = np.where(meant[classes] == NO_CLASS, -1, others[rows, meant[classes]])
    is_misspelt = (alike > own) & (_LEAST_ODDS * alike > rival)
    cases = [is_misspelt, has_rival, is_needless]
    best = np.select(cases, [meant[classes], rivals, NO_CLASS], classes)
    return Verdicts(own, best, np.select(cases, [alike, rival, top], own), is_misspelt)


class HeldOut(NamedTuple):
    """Verdicts on the classifier's own training documents, from folds that left them out."""

    keys: np.ndarray  # sorted; a key is the document's hash plus the class
    verdicts: Verdicts

    def replace_in(self, verdicts: Verdicts, keys: np.ndarray) -> Verdicts:
        """Return `verdicts`, with the held-out one wherever its key has one."""
        at = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        is_held = self.keys[at] == keys
        pairs = zip(self.verdicts, verdicts, strict=True)
        return Verdicts(*(np.where(is_held, held[at], direct) for held, direct in pairs))
