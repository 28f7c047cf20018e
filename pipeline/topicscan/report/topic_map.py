"""Order topics so that those with like words lie side by side, for the page to tile."""

from typing import Any

import numpy as np
from scipy.cluster import hierarchy
from scipy.sparse import csr_array
from scipy.spatial.distance import squareform

from topicscan.lda.tree import topic_tree
from topicscan.report.words import rounded

_MOST_TILES, _MOST_FAMILIES = 1_000, 8


def topic_map(counts: csr_array, shares: np.ndarray) -> dict[str, Any]:
    """The largest topics in order, each one's family, and how unlike each is to the next."""
    topics = np.sort(np.argsort(-shares, kind="stable")[:_MOST_TILES])
    if len(topics) == 1:
        return {"order": [0], "families": [0], "gaps": []}
    tree = topic_tree(counts[topics])
    order = hierarchy.leaves_list(tree)
    count = min(_MOST_FAMILIES, max(2, round(len(topics) / 2.5)))
    return {
        "order": topics[order].tolist(),
        "families": (hierarchy.fcluster(tree, count, "maxclust")[order] - 1).tolist(),
        "gaps": rounded(squareform(hierarchy.cophenet(tree))[order[:-1], order[1:]]),
    }
