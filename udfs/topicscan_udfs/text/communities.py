"""Merge groups of documents for as long as the graph of neighbours joins them.

Groups a and b, with shares d_a and d_b of all links, would by chance have a share d_a d_b between
them. The pair with the most links for that chance merges first.
"""

import numpy as np
from scipy.sparse import csr_array

from topicscan_udfs.kernels.products import members_of
from topicscan_udfs.text.grouping import FREE


def merge_cells(graph: csr_array, cells: np.ndarray, least_ratio: float) -> np.ndarray:
    """Each document's group. A document is in none (FREE) if its cell has no link at all."""
    count = int(cells.max()) + 1
    members = members_of(cells, count)
    links = (members @ graph @ members.T).toarray().astype(float)
    links /= max(links.sum(), 1e-30)
    shares, merged = links.sum(axis=1), np.arange(count)
    is_linked = shares[cells] > 0
    shares += 1e-30
    np.fill_diagonal(links, 0)
    ratios = links / np.outer(shares, shares)
    while ratios.flat[best := int(ratios.argmax())] > least_ratio:
        kept, gone = divmod(best, count)
        links[kept] += links[gone]
        links[kept, [kept, gone]] = links[gone] = 0
        shares[kept] += shares[gone]
        merged[merged == gone] = kept
        for cell in (kept, gone):
            links[:, cell] = links[cell]
            ratios[cell] = ratios[:, cell] = links[cell] / (shares[cell] * shares)
    groups = np.full(len(cells), FREE)
    groups[is_linked] = np.unique(merged[cells[is_linked]], return_inverse=True)[1]
    return groups
