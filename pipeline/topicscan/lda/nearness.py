"""Each shown topic's nearest other, by the cosine of their word counts."""

from weakref import WeakKeyDictionary

import numpy as np
from scipy.sparse import csr_array

from topicscan.lda.topics import WordTopics

_TOPICS_AT_ONCE = 256
# A report asks three times, and with many topics the answer takes seconds.
_found: WeakKeyDictionary[WordTopics, tuple[np.ndarray, np.ndarray]] = WeakKeyDictionary()


def nearest_by_cosine(model: WordTopics) -> tuple[np.ndarray, np.ndarray]:
    """The topics, and the cosines."""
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
