"""What the linear classifier sees: tf-idf of the text, the root of the topic mixture, and a 1."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from topicscan_udfs.kernels.compiling import kernel, unsigned
from topicscan_udfs.kernels.documents import Documents, count_words, renumber
from topicscan_udfs.lda.gibbs import Sweeps
from topicscan_udfs.lda.inference import Inference, infer_mixtures
from topicscan_udfs.lda.topics import TopicCounts, from_counts
from topicscan_udfs.text.wording import Wording


class Features(NamedTuple):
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
def _rows(
    bags: Documents,
    counts: np.ndarray,
    mixtures: np.ndarray,
    idf: np.ndarray,
    topic_weight: float,
    least_share: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    room = len(counts) + mixtures.size + len(mixtures)
    features, values = np.empty(room, np.int32), np.empty(room, np.float32)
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
        """`worded` has the same documents as the wording's features, or as they are."""
        features = self._features
        inference = Inference("expected", Sweeps(features.passes, 0, 1), 0)
        mixtures = infer_mixtures(
            renumber(documents, self._topic_rows), self._topics, inference, threads
        )
        bags, counts = count_words(worded, len(features.idf))
        rows = _rows(
            bags, counts, mixtures, features.idf, features.topic_weight, features.least_share
        )
        return csr_array(rows, (documents.size, features.size))
