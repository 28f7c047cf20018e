"""Themes as topics: the word counts of each theme's documents, with priors to go with them."""

import numpy as np
from scipy.sparse import csr_array

from topicscan_udfs.kernels.documents import Documents
from topicscan_udfs.lda.priors import fit_beta, prior_limits
from topicscan_udfs.lda.topic_lists import counted_lists
from topicscan_udfs.lda.topics import TopicCounts
from topicscan_udfs.text.grouping import FREE

# A short text is nearly always about one theme, so its prior weighs less than a word does.
_ALPHA_TOTAL = 0.5
_FIRST_BETA = 0.05


def theme_counts(documents: Documents, themes: np.ndarray, shape: tuple[int, int]) -> TopicCounts:
    """`themes` has each document's, or FREE for one with no word. `shape` is (V, K)."""
    words, topics = shape
    by_token = np.repeat(themes, documents.lengths).astype(np.uint16)
    counts = csr_array((np.ones(len(by_token)), (documents.words, by_token)), shape)
    sizes = np.bincount(themes[themes != FREE], minlength=topics) + 1
    frequencies = np.bincount(documents.words, minlength=words)
    lists = counted_lists(frequencies, documents.words.astype(np.uint32), by_token, topics)
    beta = fit_beta(_FIRST_BETA, lists, np.bincount(by_token, minlength=topics))
    alpha = _ALPHA_TOTAL * sizes / sizes.sum()
    return TopicCounts(counts, alpha, min(beta, prior_limits(documents.lengths)[1]))
