"""What a topic model says about its own topics. docs/topics.md explains each measure."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import rel_entr

from topicscan.lda.evidence import COHERENCE
from topicscan.lda.faults import faults_of
from topicscan.lda.nearness import nearest_by_cosine
from topicscan.lda.topics import WordTopics
from topicscan_udfs.lda.coherence import TOP_WORDS

_DIVERSITY_WORDS = 25


class Diagnosis(NamedTuple):
    topic: int
    name: str
    share: float
    npmi: float | None
    exclusivity: float
    distance_from_corpus: float
    nearest_topic: int | None
    nearest_similarity: float
    warnings: list[str]  # of WARNING_KINDS
    reasons: list[str]  # a sentence for each warning


def diversity(model: WordTopics) -> float:
    """The share of distinct words among all the topics' top words."""
    words = np.concatenate(model.top_numbers(_DIVERSITY_WORDS))
    return len(np.unique(words)) / len(words)


def _distances_from_corpus(by_topic: csr_array) -> np.ndarray:
    """KL(topic ‖ corpus), in nats."""
    cells, sizes = by_topic.tocoo(), by_topic.sum(axis=1)
    corpus = by_topic.sum(axis=0) / sizes.sum()
    terms = rel_entr(cells.data / sizes[cells.row], corpus[cells.col])
    return np.bincount(cells.row, terms, len(sizes))


def _exclusivities(model: WordTopics) -> list[float]:
    """The mean, over a topic's top words, of its part of Σ_k Φ_kw."""
    counts, _, beta = model.shown
    inverse = 1 / (counts.sum(axis=0) + counts.shape[0] * beta)
    # Nearly empty topics are all smoothing, and would otherwise seem to hold every word.
    word_sums, by_topic = counts @ inverse, counts.T.tocsr()
    return [
        float(np.mean(by_topic[[k]].toarray()[0, words] * inverse[k] / word_sums[words]))
        if len(words)
        else 0.0
        for k, words in enumerate(model.top_numbers(TOP_WORDS))
    ]


def _recorded_npmi(model: WordTopics) -> list[float | None]:
    """A merged topic has other top words than its parts, so it has none."""
    learnt = model.provenance.get(COHERENCE)
    return [learnt[parts[0]] if learnt and len(parts) == 1 else None for parts in model.layer.parts]


def diagnose(model: WordTopics, npmi: np.ndarray | None = None) -> list[Diagnosis]:
    """Of the shown topics. `npmi` is from other documents, and has no part in the warnings."""
    shares, faults = model.shares(), faults_of(model)
    shown = _recorded_npmi(model) if npmi is None else npmi.tolist()
    nearest, similarities = nearest_by_cosine(model)
    exclusivities = _exclusivities(model)
    distances = _distances_from_corpus(model.shown.counts.T.tocsr())
    return [
        Diagnosis(
            k,
            name,
            float(shares[k]),
            shown[k],
            exclusivities[k],
            float(distances[k]),
            int(nearest[k]) if len(shares) > 1 else None,
            float(similarities[k]),
            [fault.kind for fault in faults[k]],
            [fault.reason for fault in faults[k]],
        )
        for k, name in enumerate(model.names)
    ]
