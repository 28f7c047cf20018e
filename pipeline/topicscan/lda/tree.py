"""The tree in which the nearest topics join first, for `edit --reduce` and a report."""

import numpy as np
from scipy.cluster import hierarchy
from scipy.sparse import csr_array
from scipy.spatial.distance import squareform

_MOST_DENSE_CELLS = 20_000_000


def _distances(counts: csr_array) -> np.ndarray:
    """Between the directions in which topics' √Φ depart from the corpus's.

    Without that, large topics would all be neighbours for their everyday words.
    """
    # Rare words add little to an overlap.
    common = np.argsort(-counts.sum(axis=0), kind="stable")[: _MOST_DENSE_CELLS // counts.shape[0]]
    dense = counts[:, common].astype(np.float32).toarray()
    corpus = np.sqrt(dense.sum(axis=0) / dense.sum())
    roots = np.sqrt(dense / dense.sum(axis=1, keepdims=True).clip(1e-9))
    roots -= np.outer(roots @ corpus, corpus)
    roots /= np.linalg.norm(roots, axis=1, keepdims=True).clip(1e-9)
    return squareform(np.sqrt(np.clip(1 - roots @ roots.T, 0, 2)), checks=False)


def topic_tree(counts: csr_array) -> np.ndarray:
    """SciPy's linkage matrix, from the counts of two or more topics x words."""
    return hierarchy.linkage(_distances(counts), "ward")


def nearest_groups(counts: csr_array, wanted: int) -> list[list[int]]:
    """Just so many groups of the topics, in order of their smallest numbers."""
    size = counts.shape[0]
    groups = {topic: [topic] for topic in range(size)}
    if wanted < size:
        joins = topic_tree(counts)[: size - wanted, :2].astype(int).tolist()
        for joined, (first, second) in enumerate(joins, size):
            groups[joined] = groups.pop(first) + groups.pop(second)
    return sorted(map(sorted, groups.values()))
