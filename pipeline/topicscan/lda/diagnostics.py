"""What a topic model says about its own topics. docs/judging.md explains each measure."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import rel_entr

from topicscan.lda.topics import WordTopics
from topicscan_udfs.lda.coherence import TOP_WORDS

COHERENCE = "npmi"  # in a model's provenance: each topic's NPMI in the sample

_DIVERSITY_WORDS = 25
_DEAD_SHARE = 0.05  # of an average topic's
_DUPLICATE_SIMILARITY = 0.85
_JUNK_NPMI = -0.05
_JUNK_FRAGMENTS = 0.7  # of the top words
_TOPICS_AT_ONCE = 256


class Diagnosis(NamedTuple):
    topic: int
    name: str
    share: float
    npmi: float | None
    exclusivity: float
    distance_from_corpus: float
    nearest_topic: int | None
    nearest_similarity: float
    warnings: list[str]  # of "junk", "near_duplicate" and "dead"


def diversity(model: WordTopics) -> float:
    """The share of distinct words among all the topics' top words."""
    words = np.concatenate(model.top_numbers(_DIVERSITY_WORDS))
    return len(np.unique(words)) / len(words)


def _nearest(by_topic: csr_array) -> tuple[np.ndarray, np.ndarray]:
    """By the cosine of their word counts."""
    lengths = np.sqrt(by_topic.power(2).sum(axis=1)).clip(1e-9)
    units = csr_array(by_topic.multiply(1 / lengths[:, None]))
    by_word, places, cosines = units.T.tocsr(), [], []
    for first in range(0, len(lengths), _TOPICS_AT_ONCE):
        block = (units[first : first + _TOPICS_AT_ONCE] @ by_word).toarray()
        np.fill_diagonal(block[:, first:], -1)
        places.append(block.argmax(axis=1))
        cosines.append(block.max(axis=1).clip(0, 1))
    return np.concatenate(places), np.concatenate(cosines)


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


def _is_fragment(word: str) -> bool:
    return word.isascii() and (len(word) <= 3 or any(map(str.isdigit, word)))


def _is_junk(model: WordTopics, npmi: np.ndarray) -> np.ndarray:
    """Where most topics have a fault, it is the corpus's nature and tells no topic apart."""
    fragments = [
        sum(map(_is_fragment, words)) / max(len(words), 1) for words in model.top_words(TOP_WORDS)
    ]
    faults = np.array(fragments) >= _JUNK_FRAGMENTS, npmi < _JUNK_NPMI
    return np.any([fault & (fault.mean() < 0.5) for fault in faults], axis=0)


def diagnose(model: WordTopics, npmi: np.ndarray | None = None) -> list[Diagnosis]:
    """`npmi` is from other documents. Warnings prefer the sample's, as a rule the larger."""
    by_topic, shares = model.shown.counts.T.tocsr(), model.shares()
    own = model.provenance.get(COHERENCE)
    shown = npmi.tolist() if npmi is not None else own or [None] * len(shares)
    nearest, similarities = _nearest(by_topic)
    is_dead = shares < _DEAD_SHARE / len(shares)
    faults = {
        "junk": _is_junk(model, np.array(own or shown, float)) & ~is_dead,
        "near_duplicate": (similarities >= _DUPLICATE_SIMILARITY) & ~is_dead & ~is_dead[nearest],
        "dead": is_dead,
    }
    exclusivities, distances = _exclusivities(model), _distances_from_corpus(by_topic)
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
            [fault for fault, topics in faults.items() if topics[k]],
        )
        for k, name in enumerate(model.names)
    ]
