"""Place documents again, by how well each one's wording suits each of many small groups.

A table of small groups has seen every word and pair of a group, and so says more of a short text
than the text's own few neighbours do.
"""

import numpy as np
from scipy.sparse import csr_array

from topicscan_udfs.kernels.products import principal_rows
from topicscan_udfs.text.grouping import FREE, first_centres, k_means
from topicscan_udfs.text.neighbours import centred, smooth
from topicscan_udfs.text.placing import DIMENSIONS, Layout
from topicscan_udfs.themes.teaching import left_out, relabel, teach

_CELLS_PER_THEME, _LEAST_CELLS, _MOST_CELLS = 3, 48, 600
_DOCUMENTS_PER_CELL = 15
_ROUNDS, _OWN_SHARE = 3, 0.5


def sharpen(
    layout: Layout, rows: csr_array, topics: int, random: np.random.Generator, threads: int
) -> Layout:
    """With too few documents for groups much smaller than themes, the layout stays as it is."""
    graph, places, _ = layout
    free, wanted = np.full(len(places), FREE), max(_CELLS_PER_THEME * topics, _LEAST_CELLS)
    count = min(wanted, _MOST_CELLS, len(places) // _DOCUMENTS_PER_CELL)
    if count < 2 * topics:
        return layout
    cells = k_means(places, free, first_centres(places, free, count, random))
    cells = relabel(rows, layout, cells, free, threads, _ROUNDS)
    scores = left_out(teach(rows, cells, count), rows, cells)
    vectors = centred(scores - scores.mean(axis=1, keepdims=True))
    if count > DIMENSIONS:
        vectors = principal_rows(vectors, DIMENSIONS)
    return Layout(graph, centred(smooth(graph, vectors, 1, _OWN_SHARE, threads)))
