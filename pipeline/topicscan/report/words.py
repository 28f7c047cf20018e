"""The words that the page needs for its relevance slider and its search."""

from itertools import pairwise
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from topicscan.models.base import Model
from topicscan.models.content import clipped

SLIDER_STOPS = np.linspace(0, 1, 11)

_MOST_WORD_CHARACTERS = 60
_MOST_SHOWN, _LEAST_SHOWN, _SHOWN_IN_ALL = 15, 5, 10_000
_COMMON_WORDS = 10_000  # These can be searched for even if no topic shows them.
_MOST_TOPICS_OF_A_WORD, _LEAST_SHARE_OF_A_WORD = 5, 0.05


def rounded(values: np.ndarray) -> list[Any]:
    """To four digits, which halves the page. NaN becomes None."""
    return [float(f"{value:.4g}") if value == value else None for value in values.tolist()]


def _most_relevant(in_topic: np.ndarray, overall: np.ndarray, shown: int) -> np.ndarray:
    """Relevance is log p(w | topic) - (1 - λ) log p(w), after Sievert and Shirley (2014)."""
    if len(in_topic) <= shown:
        return np.arange(len(in_topic))
    relevance = np.log(in_topic) - np.outer(1 - SLIDER_STOPS, np.log(overall))
    return np.unique(np.argpartition(-relevance, shown, axis=1)[:, :shown])


def _main_topics(by_word: csr_array, word: int) -> list[int]:
    """In a row, topics and the percentage of the word's uses that each has."""
    uses = slice(*by_word.indptr[word : word + 2])
    pairs = sorted(zip(by_word.data[uses].tolist(), by_word.indices[uses].tolist(), strict=True))
    total, largest = sum(count for count, _ in pairs), pairs[::-1][:_MOST_TOPICS_OF_A_WORD]
    return [
        number
        for count, topic in largest
        if count >= min(_LEAST_SHARE_OF_A_WORD * total, largest[0][0]) > 0
        for number in (topic, round(100 * count / total))
    ]


def word_data(model: Model) -> tuple[dict[str, Any], list[int]]:
    """With the model's numbers of the words that the page holds, in the page's order."""
    counts, beta = model.word_counts()
    topics, words = counts.shape
    sizes = counts.sum(axis=1)
    smoothed_sizes = sizes + words * beta
    weights = sizes / sizes.sum() / smoothed_sizes
    overall = counts.T @ weights + beta * weights.sum()
    shown = max(_LEAST_SHOWN, min(_SHOWN_IN_ALL // topics, _MOST_SHOWN))

    chosen = []
    for topic, (start, end) in enumerate(pairwise(counts.indptr)):
        own, in_topic = (
            counts.indices[start:end],
            (counts.data[start:end] + beta) / smoothed_sizes[topic],
        )
        best = _most_relevant(in_topic, overall[own], shown)
        chosen.append((own[best], in_topic[best]))
    common = np.argsort(-overall, kind="stable")[:_COMMON_WORDS]
    listed = np.unique(np.concatenate([common, *(own for own, _ in chosen)]))
    by_word = counts.T.tocsr()
    return {
        "shown": shown,
        "sizes": rounded(sizes / sizes.sum()),
        "texts": [clipped(model.vocabulary.words[word], _MOST_WORD_CHARACTERS) for word in listed],
        "overall": rounded(overall[listed]),
        "mainTopics": [_main_topics(by_word, word) for word in listed],
        "byTopic": [[listed.searchsorted(own).tolist(), rounded(shares)] for own, shares in chosen],
    }, listed.tolist()
