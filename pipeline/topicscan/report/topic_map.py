"""Order topics so that those with like words lie side by side. The page tiles them in that order."""

from typing import Any

import numpy as np
from scipy.cluster import hierarchy
from scipy.sparse import csr_array, diags_array
from scipy.spatial.distance import squareform

from topicscan.report.words import rounded

_MOST_TILES, _MOST_FAMILIES = 1_000, 8
_MOST_DENSE_CELLS = 30_000_000


def _hellinger_distances(counts: csr_array) -> np.ndarray:
    roots = (diags_array(1 / np.maximum(counts.sum(axis=1), 1e-9)) @ counts).sqrt()
    # Words come commonest first, and the rare ones add little to an overlap.
    dense = roots[:, : _MOST_DENSE_CELLS // counts.shape[0]].astype(np.float32).toarray()
    return squareform(np.sqrt(np.clip(1 - dense @ dense.T, 0, 1)), checks=False)


def topic_map(counts: csr_array, shares: np.ndarray) -> dict[str, Any]:
    """The largest topics in order, each one's family, and how unlike each is to the next."""
    topics = np.sort(np.argsort(-shares, kind="stable")[:_MOST_TILES])
    if len(topics) == 1:
        return {"order": [0], "families": [0], "gaps": []}
    tree = hierarchy.linkage(_hellinger_distances(counts[topics]), "ward")
    order = hierarchy.leaves_list(tree)
    count = min(_MOST_FAMILIES, max(2, round(len(topics) / 2.5)))
    return {
        "order": topics[order].tolist(),
        "families": (hierarchy.fcluster(tree, count, "maxclust")[order] - 1).tolist(),
        "gaps": rounded(squareform(hierarchy.cophenet(tree))[order[:-1], order[1:]]),
    }
