"""Group a sample's documents into themes: as many as were asked for, or as there are."""

from collections.abc import Sequence
from math import isqrt
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from topicscan.text.embeddings import (
    Layout,
    centres_of,
    first_centres,
    group_repeated,
    k_means,
    map_in_threads,
    members_of,
)
from topicscan_udfs.errors import InputError
from topicscan_udfs.kernels.documents import FREE
from topicscan_udfs.text.tokeniser import Lexicon
from topicscan_udfs.themes.head import Head

# Merging stops below this ratio of links to chance. At 1 it would maximise modularity.
_LEAST_RATIO = 0.7
_RUNS, _MOST_COUNTING_CELLS, _CELL_STEPS = 5, 300, 8  # of the k-means that gives cells to merge
_SURE = 0.5  # an earlier model's confidence
# A group is new to the earlier model if it is sure of less than this share of the group.
_KNOWN_SHARE = 0.4
_LEAST_NEW_DOCUMENTS, _LEAST_NEW_SHARE = 5, 0.005

Topics = int | Sequence[int] | None  # a number, some to choose from, or any


class Start(NamedTuple):
    """What an earlier model makes of each document of the new sample."""

    topics: int  # how many it has
    themes: np.ndarray  # the top one, or FREE where it knows no word
    confidence: np.ndarray
    model: tuple[Lexicon, Head] | None = None  # to keep the themes that the sample lacks

    def of(self, rows: np.ndarray) -> "Start":
        return self._replace(themes=self.themes[rows], confidence=self.confidence[rows])


class Constraints(NamedTuple):
    topics: Topics
    fixed: int  # the themes whose numbers are given, by seed words or by an earlier model
    seeded: np.ndarray  # each document's theme by its seed words, or FREE
    start: Start | None


class Clustering(NamedTuple):
    topics: int
    groups: np.ndarray  # each document's
    anchors: np.ndarray  # the group that each document must stay in, or FREE


def _merge_cells(graph: csr_array, cells: np.ndarray) -> np.ndarray:
    """Merge small groups while the graph of neighbours joins them, and return each document's.

    Groups a and b, with shares d_a and d_b of all links, would by chance have a share d_a d_b
    between them. The pair with the most links for that merges first. A cell with none gets FREE.
    """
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


def _natural_groups(layout: Layout, random: np.random.Generator, threads: int) -> np.ndarray:
    """Return each document's group, in as many groups as the median of several runs finds."""
    graph, points, _ = layout
    free, cells = np.full(len(points), FREE), min(_MOST_COUNTING_CELLS, 2 * isqrt(len(points)))

    def run(stream: np.random.Generator) -> np.ndarray:
        centres = first_centres(points, free, cells, stream)
        return _merge_cells(graph, k_means(points, free, centres, _CELL_STEPS))

    groups = sorted(map_in_threads(threads, run, random.spawn(_RUNS)), key=np.max)[_RUNS // 2]
    groups = k_means(points, free, centres_of(points, groups, max(groups.max() + 1, 1)))
    return np.unique(groups, return_inverse=True)[1]


def _new_groups(groups: np.ndarray, confidence: np.ndarray) -> np.ndarray:
    """Return the groups that are clearly new to the earlier model, the largest first."""
    sizes, sure = np.bincount(groups), np.bincount(groups, confidence >= _SURE)
    least = max(_LEAST_NEW_DOCUMENTS, _LEAST_NEW_SHARE * len(groups))
    new = np.flatnonzero((sure < _KNOWN_SHARE * sizes) & (sizes >= least))
    return new[np.argsort(-sizes[new], kind="stable")]


def _surest(themes: np.ndarray, confidence: np.ndarray, share: float) -> np.ndarray:
    """Return anchors for the surest `share` of each theme's sure documents. The rest are FREE."""
    sure = np.flatnonzero((themes != FREE) & (confidence >= _SURE))
    sure = sure[np.lexsort((-confidence[sure], themes[sure]))]
    ranks = np.arange(len(sure)) - np.searchsorted(themes[sure], themes[sure])
    kept = sure[ranks < share * np.bincount(themes[sure])[themes[sure]]]
    anchors = np.full(len(themes), FREE)
    anchors[kept] = themes[kept]
    return anchors


def _closest_count(topics: Topics, found: int, least: int) -> int:
    if topics is None:
        return max(found, least)
    return max(least, min(np.atleast_1d(topics).tolist(), key=lambda k: abs(np.log(k / found))))


def _continued(asked: Constraints, start: Start, natural: np.ndarray) -> tuple[int, np.ndarray]:
    """Return the number of themes, and the anchors. A new group is tied to a theme of its own."""
    new = _new_groups(natural, start.confidence)
    # A group that seed words have claimed has its theme already.
    seeded = np.unique(asked.seeded[asked.seeded >= start.topics])
    claimed = [np.bincount(natural[asked.seeded == theme]).argmax() for theme in seeded]
    is_new, new = np.isin(natural, new), new[~np.isin(new, claimed)]
    needed = asked.fixed + len(new)
    count = _closest_count(asked.topics, needed, needed)
    # Themes that are asked for beyond the new groups must take documents from the earlier ones.
    share = 0.5 if count > needed else 1.0
    anchors = _surest(np.where(is_new, FREE, start.themes), start.confidence, share)
    numbers = np.full(natural.max() + 1, FREE)
    numbers[new] = np.arange(asked.fixed, needed)
    new_anchors = _surest(numbers[natural], 1 - start.confidence, 0.5)
    return count, np.where(is_new, new_anchors, anchors)


def find_groups(
    layout: Layout,
    repeats: np.ndarray,
    asked: Constraints,
    random: np.random.Generator,
    threads: int,
) -> Clustering:
    """Group the documents, each of which counts `repeats` times over."""
    topics, fixed, anchors, start = asked
    if isinstance(topics, int) and start is None:
        count = max(topics, fixed)
    else:
        natural = _natural_groups(layout, random, threads)
        found = int(natural.max()) + 1
        count = _closest_count(topics, found, fixed)
        if start is not None:
            count, tied = _continued(asked, start, natural)
            anchors = np.where(anchors == FREE, tied, anchors)
        elif count == found and not fixed:
            return Clustering(count, natural, anchors)

    # A fixed theme with no document here must stay empty, and not be given another meaning.
    numbers = np.union1d(anchors[anchors != FREE], np.arange(fixed, count))
    if not len(numbers):
        raise InputError(
            "No document of the sample fits any of the given themes. Ask for more topics."
        )
    held = np.where(anchors == FREE, FREE, np.searchsorted(numbers, anchors))
    groups = group_repeated(layout.vectors, held, repeats, len(numbers), random, threads)
    return Clustering(count, numbers[groups], anchors)
