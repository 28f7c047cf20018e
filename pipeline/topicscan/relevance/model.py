"""A relevance model in memory: the classes' topics, the background, and the classifier."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from topicscan.settings import ClassifyMethod
from topicscan.text.vocabulary import Vocabulary, fingerprint, ranked_words, smoothed_rows
from topicscan_udfs.relevance.scoring import BayesScorer, LinearScorer, Scorer


@dataclass(frozen=True, eq=False)
class RelevanceModel:
    vocabulary: Vocabulary
    labels: pa.Array  # sorted strings or longs; a class's number is its place here
    class_sizes: np.ndarray  # in labelled documents
    relevant: csr_array  # C x V: the tokens that were relevant to each class
    keyword_scores: csr_array  # C x V
    background: np.ndarray  # per word: the tokens that were background
    beta: float
    linear: LinearScorer
    settings: dict[str, Any]
    provenance: dict[str, Any]

    @property
    def is_multi_label(self) -> bool:
        return self.linear.calibration.is_multi_label

    @cached_property
    def model_id(self) -> str:
        """A hash of what decides the results. Stored models are checked against it."""
        (idf, topics, *options), weights, (scale, offsets, is_multi_label) = self.linear
        numbers = [self.labels.to_pylist(), self.beta, topics.beta, *options, scale, is_multi_label]
        arrays = (
            self.class_sizes,
            self.relevant,
            self.keyword_scores,
            self.background,
            idf,
            *topics[:2],
            weights,
            offsets,
        )
        return fingerprint(self.vocabulary, numbers, arrays)

    def scorer(self, method: ClassifyMethod) -> Scorer:
        return (
            self.linear
            if method == "linear"
            else BayesScorer(self.relevant, self.beta, self.class_sizes)
        )

    def topic_word(self) -> np.ndarray:
        return smoothed_rows(self.relevant, self.beta)

    def keywords(self, count: int) -> list[list[tuple[str, float]]]:
        return ranked_words(self.vocabulary, self.keyword_scores, count)

    def background_words(self, count: int) -> list[tuple[str, float]]:
        """The background's commonest words, less those that also serve a class."""
        serves_a_class = self.relevant.max(axis=0).toarray().ravel() > self.background / 2
        [words] = ranked_words(
            self.vocabulary, csr_array([self.background * ~serves_a_class]), count
        )
        return [(word, float(tokens / self.background.sum())) for word, tokens in words]
