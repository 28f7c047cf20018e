"""From documents to class probabilities, by either method."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy  # It loads each subpackage on first use, which spares `topicscan.load` the wait.
from scipy.sparse import csr_array

from topicscan_udfs.kernels.documents import Documents, count_words
from topicscan_udfs.relevance.features import FeatureMaker, Features
from topicscan_udfs.text.wording import Wording

# (documents of words, the same of features, threads) -> documents x classes
Score = Callable[[Documents, Documents, int], np.ndarray]


class Calibration(NamedTuple):
    """Turns the SVMs' margins into probabilities."""

    scale: float
    offsets: np.ndarray  # per class
    is_multi_label: bool  # each class has its own probability; otherwise they sum to 1

    def probabilities(self, margins: np.ndarray) -> np.ndarray:
        logits = np.float32(self.scale) * margins + self.offsets.astype(np.float32)
        return (
            scipy.special.expit(logits)
            if self.is_multi_label
            else scipy.special.softmax(logits, axis=1)
        )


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
    """The paper's rule: p(t | d) ∝ p(t) Π_w φ_t(w)."""

    relevant: csr_array  # C x V: n_tw
    beta: float
    class_sizes: np.ndarray  # in documents

    @property
    def wording(self) -> None:
        return None

    def prepare(self) -> Score:
        words = self.relevant.shape[1]
        per_token = np.log(self.beta / (self.relevant.sum(axis=1) + words * self.beta))
        gains = (self.relevant / self.beta).log1p().T.tocsr()

        def score(documents: Documents, _worded: Documents, _threads: int) -> np.ndarray:
            bags, counts = count_words(documents, words)
            logs = (csr_array((counts, *bags), (documents.size, words)) @ gains).toarray()
            logs += np.outer(documents.lengths, per_token) + np.log(self.class_sizes)
            return scipy.special.softmax(logs, axis=1).astype(np.float32)

        return score


Scorer = LinearScorer | BayesScorer
