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
from topicscan.themes.head import EarlierHeads
from topicscan_udfs.errors import InputError
from topicscan_udfs.kernels.documents import FREE

# Merging stops below this ratio of links to chance. At 1 it would maximise modularity, which
# gives themes too broad to act on. A new subject must stand out more clearly than a theme need.
_THEME_RATIO, _NEW_SUBJECT_RATIO = 1.4, 0.7
# Two groups are one, however large, if their links are this share of what an even mix would have.
_MIXED_RATIO = 0.3
# With more links across its groups, a sample has no gaps to count by, as reviews of one airline
# have none. It then gets enough themes to act on: so many, times the root of its documents.
_MOST_LINKS_ACROSS, _THEMES_PER_ROOT, _USUAL_THEMES = 0.2, 0.4, 20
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
    model: EarlierHeads | None = None  # to keep the themes that the sample lacks
    no_reason: int | None = None  # its theme for the documents that give only an opinion

    def of(self, rows: np.ndarray) -> "Start":
        return self._replace(themes=self.themes[rows], confidence=self.confidence[rows])


class Constraints(NamedTuple):
    topics: Topics
    fixed: int = 0  # the themes whose numbers are given, by their names or by an earlier model
    start: Start | None = None

    def of(self, rows: np.ndarray) -> "Constraints":
        return self._replace(start=self.start and self.start.of(rows))

    def less(self, themes: int) -> "Constraints":
        """Return them with room left for so many other themes."""
        topics = None if self.topics is None else (np.array(self.topics) - themes).tolist()
        return self._replace(topics=topics)


class Clustering(NamedTuple):
    topics: int
    groups: np.ndarray  # each document's
    first_groups: np.ndarray  # the same, before the table had its say
    no_reason: int | None  # the theme of the documents that give only an opinion


def _merge_cells(graph: csr_array, cells: np.ndarray, least_ratio: float) -> np.ndarray:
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
    inside = links.diagonal().copy()
    np.fill_diagonal(links, 0)
    ratios = links / np.outer(shares, shares)
    while ratio := ratios.flat[best := int(ratios.argmax())]:
        kept, gone = divmod(best, count)
        together = inside[kept] + inside[gone] + 2 * links[kept, gone]
        if_mixed = together / (shares[kept] + shares[gone]) ** 2
        if ratio <= min(least_ratio, _MIXED_RATIO * if_mixed):
            break
        inside[kept] = together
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


def _natural_groups(
    layout: Layout, least_ratio: float, random: np.random.Generator, threads: int
) -> np.ndarray:
    """Return each document's group, in as many groups as the median of several runs finds."""
    graph, points, _ = layout
    free, cells = np.full(len(points), FREE), min(_MOST_COUNTING_CELLS, 2 * isqrt(len(points)))

    def run(stream: np.random.Generator) -> np.ndarray:
        centres = first_centres(points, free, cells, stream)
        return _merge_cells(graph, k_means(points, free, centres, _CELL_STEPS), least_ratio)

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
    is_new = np.isin(natural, new)
    needed = asked.fixed + len(new)
    count = _closest_count(asked.topics, needed, needed)
    # Themes that are asked for beyond the new groups must take documents from the earlier ones.
    share = 0.5 if count > needed else 1.0
    anchors = _surest(np.where(is_new, FREE, start.themes), start.confidence, share)
    numbers = np.full(natural.max() + 1, FREE)
    numbers[new] = np.arange(asked.fixed, needed)
    new_anchors = _surest(numbers[natural], 1 - start.confidence, 0.5)
    return count, np.where(is_new, new_anchors, anchors)


def theme_count(
    layout: Layout, asked: Constraints, random: np.random.Generator, threads: int
) -> tuple[int, np.ndarray]:
    """Return the number of themes, and the theme that each document must stay in, or FREE."""
    (topics, fixed, start), anchors = asked, np.full(len(layout.vectors), FREE)
    if start is not None:
        return _continued(
            asked, start, _natural_groups(layout, _NEW_SUBJECT_RATIO, random, threads)
        )
    if isinstance(topics, int):
        return max(topics, fixed), anchors
    natural, links = _natural_groups(layout, _THEME_RATIO, random, threads), layout.graph.tocoo()
    found, is_across = int(natural.max()) + 1, natural[links.row] != natural[links.col]
    if topics is None and links.data @ is_across > _MOST_LINKS_ACROSS * links.data.sum():
        found = max(found, min(round(_THEMES_PER_ROOT * len(natural) ** 0.5), _USUAL_THEMES))
    return _closest_count(topics, found, fixed), anchors


def find_groups(
    layout: Layout,
    repeats: np.ndarray,
    anchors: np.ndarray,
    free_themes: range,
    random: np.random.Generator,
    threads: int,
) -> np.ndarray:
    """Return each document's theme. A document counts `repeats` times over."""
    # A fixed theme with no document here must stay empty, and not be given another meaning.
    numbers = np.union1d(anchors[anchors != FREE], free_themes).astype(np.int64)
    if not len(numbers):
        raise InputError(
            "No document of the sample fits any of the given themes. Ask for more topics."
        )
    held = np.where(anchors == FREE, FREE, np.searchsorted(numbers, anchors))
    return numbers[group_repeated(layout.vectors, held, repeats, len(numbers), random, threads)]
