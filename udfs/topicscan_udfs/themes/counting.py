"""Find how many themes a sample has, by merging small groups of its documents."""

from math import isqrt

import numpy as np

from topicscan_udfs.kernels.products import each
from topicscan_udfs.text.communities import merge_cells
from topicscan_udfs.text.grouping import FREE, centres_of, first_centres, k_means
from topicscan_udfs.text.placing import Layout

# Merging stops below this ratio of links to chance. At 1 it would maximise modularity.
_LEAST_RATIO = 0.7
_MOST_CELLS, _CELL_STEPS = 300, 8
_RUNS = 5


def natural_groups(layout: Layout, random: np.random.Generator, threads: int) -> np.ndarray:
    """Each document's group, in as many groups as the middle one of several runs finds."""
    graph, places, _ = layout
    free, cells = np.full(len(places), FREE), min(_MOST_CELLS, 2 * isqrt(len(places)))

    def run(stream: np.random.Generator) -> np.ndarray:
        centres = first_centres(places, free, cells, stream)
        return merge_cells(graph, k_means(places, free, centres, _CELL_STEPS), _LEAST_RATIO)

    groups = sorted(each(threads, run, random.spawn(_RUNS)), key=np.max)[_RUNS // 2]
    groups = k_means(places, free, centres_of(places, groups, max(groups.max() + 1, 1)))
    return np.unique(groups, return_inverse=True)[1]
