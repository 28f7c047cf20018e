"""Themes as topics: the word counts of each theme's documents, with priors to go with them."""

import numpy as np
from scipy.sparse import csr_array

from topicscan_udfs.kernels.documents import Documents, owners
from topicscan_udfs.lda.priors import fit_beta, prior_limits
from topicscan_udfs.lda.topic_lists import counted_lists
from topicscan_udfs.lda.topics import TopicCounts
from topicscan_udfs.text.grouping import FREE

# A short text is nearly always about one theme, so its prior weighs less than a word does.
_ALPHA_TOTAL = 0.5
_FIRST_BETA = 0.05


def _damped_counts(documents: Documents, themes: np.ndarray, shape: tuple[int, int]) -> csr_array:
    """A word that a document has n times counts 1 + ln n, or one pasted log would fill a theme.

    Each theme is then scaled back to its number of tokens.
    """
    rows, (words, topics) = owners(documents), shape
    own = csr_array((np.ones(len(rows)), (rows, documents.words)), (documents.size, words)).tocoo()
    theme, weights = themes[own.row], 1 + np.log(own.data)
    tokens, damped = (np.bincount(theme, each, topics) for each in (own.data, weights))
    return csr_array((weights * (tokens / damped.clip(1))[theme], (own.col, theme)), shape)


def theme_counts(documents: Documents, themes: np.ndarray, shape: tuple[int, int]) -> TopicCounts:
    """`themes` has each document's, or FREE for one with no word. `shape` is (V, K)."""
    words, topics = shape
    by_token = np.repeat(themes, documents.lengths).astype(np.uint16)
    counts = _damped_counts(documents, themes, shape)
    sizes = np.bincount(themes[themes != FREE], minlength=topics) + 1
    frequencies = np.bincount(documents.words, minlength=words)
    lists = counted_lists(frequencies, documents.words.astype(np.uint32), by_token, topics)
    beta = fit_beta(_FIRST_BETA, lists, np.bincount(by_token, minlength=topics))
    alpha = _ALPHA_TOTAL * sizes / sizes.sum()
    return TopicCounts(counts, alpha, min(beta, prior_limits(documents.lengths)[1]))
