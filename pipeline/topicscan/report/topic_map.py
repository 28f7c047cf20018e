"""Order topics so that those with like words lie side by side, for the page to tile."""

from typing import Any

import numpy as np
from scipy.cluster import hierarchy
from scipy.sparse import csr_array
from scipy.spatial.distance import squareform

from topicscan.report.words import rounded

_MOST_TILES, _MOST_FAMILIES = 1_000, 8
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


def topic_map(counts: csr_array, shares: np.ndarray) -> dict[str, Any]:
    """The largest topics in order, each one's family, and how unlike each is to the next."""
    topics = np.sort(np.argsort(-shares, kind="stable")[:_MOST_TILES])
    if len(topics) == 1:
        return {"order": [0], "families": [0], "gaps": []}
    tree = hierarchy.linkage(_distances(counts[topics]), "ward")
    order = hierarchy.leaves_list(tree)
    count = min(_MOST_FAMILIES, max(2, round(len(topics) / 2.5)))
    return {
        "order": topics[order].tolist(),
        "families": (hierarchy.fcluster(tree, count, "maxclust")[order] - 1).tolist(),
        "gaps": rounded(squareform(hierarchy.cophenet(tree))[order[:-1], order[1:]]),
    }
