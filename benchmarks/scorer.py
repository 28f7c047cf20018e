"""The same scores for every system. Perplexity is plain NumPy, and shares no kernel with ours."""

from collections.abc import Sequence

import numpy as np

from benchmarks.bench import Fit, Split, as_lists
from topicscan_udfs.kernels.documents import Documents, concatenate
from topicscan_udfs.topics.scores import TOP_WORDS, coherence, top_words_of

_ITERATIONS = 10


def halves(documents: Documents) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Of each document with two words or more: every other word to infer from, and the rest."""
    usable = [words for words in as_lists(documents) if len(words) > 1]
    return [words[::2] for words in usable], [words[1::2] for words in usable]


def score(topic_word: np.ndarray, mixtures: np.ndarray, scored: list[np.ndarray]) -> float:
    word_topic = np.ascontiguousarray(topic_word.T)
    logs = (
        np.log(word_topic[words] @ (theta / theta.sum())).sum()
        for words, theta in zip(scored, mixtures, strict=True)
    )
    return float(np.exp(-sum(logs) / sum(map(len, scored))))


def _mixture(columns: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    theta = alpha + len(columns) / len(alpha)
    for _ in range(_ITERATIONS):
        theta = alpha + theta * ((1 / (columns @ theta)) @ columns)
    return theta


def mixtures(fit: Fit, documents: Sequence[np.ndarray]) -> np.ndarray:
    """Found in the same way for everyone's topics."""
    word_topic = np.ascontiguousarray(fit.topic_word.T)
    return np.array([_mixture(word_topic[words], fit.alpha) for words in documents])


def perplexity(fit: Fit, documents: Documents) -> float:
    seen, scored = halves(documents)
    return score(fit.topic_word, mixtures(fit, seen), scored)


def npmi(fit: Fit, split: Split) -> float:
    """Over all the documents. The tests hold it equal to gensim's, which takes far longer."""
    firsts = np.argsort(-fit.topic_word, axis=1, kind="stable")[:, :TOP_WORDS]
    top = top_words_of(list(firsts), fit.topic_word.shape[1])
    return float(coherence(concatenate([split.train, split.test]), top).mean())
