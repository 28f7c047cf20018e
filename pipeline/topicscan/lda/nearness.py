"""How alike the shown topics' word counts are."""

from weakref import WeakKeyDictionary

import numpy as np
from scipy.sparse import csr_array

from topicscan.lda.topics import WordTopics

_TOPICS_AT_ONCE = 256
# A report asks three times, and with many topics the answer takes seconds.
_found: WeakKeyDictionary[WordTopics, tuple[np.ndarray, np.ndarray]] = WeakKeyDictionary()


def nearest_by_cosine(model: WordTopics) -> tuple[np.ndarray, np.ndarray]:
    """Each topic's nearest other, and their cosine."""
    if model in _found:
        return _found[model]
    by_topic = model.shown.counts.T.tocsr()
    lengths = np.sqrt(by_topic.power(2).sum(axis=1)).clip(1e-9)
    units = csr_array(by_topic.multiply(1 / lengths[:, None]))
    by_word, places, cosines = units.T.tocsr(), [], []
    for first in range(0, len(lengths), _TOPICS_AT_ONCE):
        block = (units[first : first + _TOPICS_AT_ONCE] @ by_word).toarray()
        np.fill_diagonal(block[:, first:], -1)
        places.append(block.argmax(axis=1))
        cosines.append(block.max(axis=1).clip(0, 1))
    return _found.setdefault(model, (np.concatenate(places), np.concatenate(cosines)))


def overlaps(model: WordTopics, pairs: list[tuple[int, int]]) -> list[float]:
    """Σ_w √(Φ_aw Φ_bw) for each pair. Unlike a cosine, it is not ruled by the commonest word."""
    by_topic = model.shown.counts.T.tocsr()
    roots = csr_array(by_topic.multiply(1 / by_topic.sum(axis=1).clip(1e-9)[:, None])).sqrt()
    return [float(roots[[first]].multiply(roots[[second]]).sum()) for first, second in pairs]
