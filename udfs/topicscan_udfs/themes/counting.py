"""Find how many themes a sample has, by merging small groups for as long as the graph joins them.

Groups a and b, with shares d_a and d_b of all links, would by chance have a share d_a d_b between
them. The pair with the most links for that chance merges first.
"""

from math import isqrt

import numpy as np
from scipy.sparse import csr_array

from topicscan_udfs.kernels.products import each, members_of
from topicscan_udfs.text.grouping import FREE, centres_of, first_centres, k_means
from topicscan_udfs.text.placing import Layout

# Merging stops below this ratio of links to chance. At 1 it would maximise modularity.
_LEAST_RATIO = 0.7
_MOST_CELLS, _CELL_STEPS = 300, 8
_RUNS = 5


def merge_cells(graph: csr_array, cells: np.ndarray) -> np.ndarray:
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
    while ratios.flat[best := int(ratios.argmax())] > _LEAST_RATIO:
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


def natural_groups(layout: Layout, random: np.random.Generator, threads: int) -> np.ndarray:
    """Each document's group, in as many groups as the middle one of several runs finds."""
    graph, places, _ = layout
    free, cells = np.full(len(places), FREE), min(_MOST_CELLS, 2 * isqrt(len(places)))

    def run(stream: np.random.Generator) -> np.ndarray:
        centres = first_centres(places, free, cells, stream)
        return merge_cells(graph, k_means(places, free, centres, _CELL_STEPS))

    groups = sorted(each(threads, run, random.spawn(_RUNS)), key=np.max)[_RUNS // 2]
    groups = k_means(places, free, centres_of(places, groups, max(groups.max() + 1, 1)))
    return np.unique(groups, return_inverse=True)[1]
