"""Group a sample's documents into themes: as many as were asked for, or as there are."""

from collections.abc import Sequence
from math import isqrt
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from topicscan.text.embeddings import Layout, centres_of, first_centres, group_repeated, k_means
from topicscan_udfs.errors import InputError
from topicscan_udfs.kernels.documents import FREE
from topicscan_udfs.kernels.lanes import each, members_of
from topicscan_udfs.text.tokeniser import Lexicon
from topicscan_udfs.themes.head import Head

# Merge groups of documents for as long as the graph of neighbours joins them.
#
# Groups a and b, with shares d_a and d_b of all links, would by chance have a share d_a d_b between
# them. The pair with the most links for that chance merges first.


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


# Find how many themes a sample has, by merging small groups of its documents.


# Merging stops below this ratio of links to chance. At 1 it would maximise modularity.
_LEAST_RATIO = 0.7
_MOST_COUNTING_CELLS, _CELL_STEPS = 300, 8
_RUNS = 5


def natural_groups(layout: Layout, random: np.random.Generator, threads: int) -> np.ndarray:
    """Each document's group, in as many groups as the middle one of several runs finds."""
    graph, places, _ = layout
    free, cells = np.full(len(places), FREE), min(_MOST_COUNTING_CELLS, 2 * isqrt(len(places)))

    def run(stream: np.random.Generator) -> np.ndarray:
        centres = first_centres(places, free, cells, stream)
        return merge_cells(graph, k_means(places, free, centres, _CELL_STEPS), _LEAST_RATIO)

    groups = sorted(each(threads, run, random.spawn(_RUNS)), key=np.max)[_RUNS // 2]
    groups = k_means(places, free, centres_of(places, groups, max(groups.max() + 1, 1)))
    return np.unique(groups, return_inverse=True)[1]


# Tie documents to given themes: by seed words, or by what an earlier model made of them.


_SURE = 0.5
# A group is new to the earlier model if it is sure of less than this share of the group.
_KNOWN_SHARE = 0.4
_LEAST_NEW_DOCUMENTS, _LEAST_NEW_SHARE = 5, 0.005


class Start(NamedTuple):
    """What an earlier model makes of each document of the new sample."""

    topics: int  # how many it has
    themes: np.ndarray  # the top one, or FREE where it knows no word
    confidence: np.ndarray
    model: tuple[Lexicon, Head] | None = None  # to keep the themes that the sample lacks

    def of(self, rows: np.ndarray) -> "Start":
        return self._replace(themes=self.themes[rows], confidence=self.confidence[rows])


def new_groups(groups: np.ndarray, confidence: np.ndarray) -> np.ndarray:
    """The groups that are clearly new to the earlier model, the largest first."""
    sizes, sure = np.bincount(groups), np.bincount(groups, confidence >= _SURE)
    least = max(_LEAST_NEW_DOCUMENTS, _LEAST_NEW_SHARE * len(groups))
    new = np.flatnonzero((sure < _KNOWN_SHARE * sizes) & (sizes >= least))
    return new[np.argsort(-sizes[new], kind="stable")]


def surest(themes: np.ndarray, confidence: np.ndarray, share: float) -> np.ndarray:
    """Anchors: the surest `share` of each theme's sure documents. The rest are free to move."""
    sure = np.flatnonzero((themes != FREE) & (confidence >= _SURE))
    sure = sure[np.lexsort((-confidence[sure], themes[sure]))]
    ranks = np.arange(len(sure)) - np.searchsorted(themes[sure], themes[sure])
    kept = sure[ranks < share * np.bincount(themes[sure])[themes[sure]]]
    anchors = np.full(len(themes), FREE)
    anchors[kept] = themes[kept]
    return anchors


# From a layout to numbered groups: as many as were asked for, or as many as there are.


Topics = int | Sequence[int] | None  # a number, some to choose from, or any


class Found(NamedTuple):
    topics: int
    groups: np.ndarray
    anchors: np.ndarray


class Wishes(NamedTuple):
    topics: Topics
    fixed: int  # the themes whose numbers are given, by seed words or by an earlier model
    seeded: np.ndarray  # each document's theme by its seed words, or FREE
    start: Start | None


def _closest(topics: Topics, found: int, least: int) -> int:
    if topics is None:
        return max(found, least)
    return max(least, min(np.atleast_1d(topics).tolist(), key=lambda k: abs(np.log(k / found))))


def _continued(wishes: Wishes, start: Start, natural: np.ndarray) -> tuple[int, np.ndarray]:
    """The number of themes, and the anchors. A new group is tied to a theme of its own."""
    new = new_groups(natural, start.confidence)
    # A group that seed words have claimed has its theme already.
    seeded = np.unique(wishes.seeded[wishes.seeded >= start.topics])
    claimed = [np.bincount(natural[wishes.seeded == theme]).argmax() for theme in seeded]
    is_new, new = np.isin(natural, new), new[~np.isin(new, claimed)]
    needed = wishes.fixed + len(new)
    count = _closest(wishes.topics, needed, needed)
    # Themes that are asked for beyond the new groups must take documents from the earlier ones.
    share = 0.5 if count > needed else 1.0
    anchors = surest(np.where(is_new, FREE, start.themes), start.confidence, share)
    numbers = np.full(natural.max() + 1, FREE)
    numbers[new] = np.arange(wishes.fixed, needed)
    strangers = surest(numbers[natural], 1 - start.confidence, 0.5)
    return count, np.where(is_new, strangers, anchors)


def find_groups(
    layout: Layout, repeats: np.ndarray, wishes: Wishes, random: np.random.Generator, threads: int
) -> Found:
    """A document counts `repeats` times over."""
    topics, fixed, anchors, start = wishes
    if isinstance(topics, int) and start is None:
        count = max(topics, fixed)
    else:
        natural = natural_groups(layout, random, threads)
        found = int(natural.max()) + 1
        count = _closest(topics, found, fixed)
        if start is not None:
            count, tied = _continued(wishes, start, natural)
            anchors = np.where(anchors == FREE, tied, anchors)
        elif count == found and not fixed:
            return Found(count, natural, anchors)

    # A fixed theme with no document here must stay empty, and not be given another meaning.
    numbers = np.union1d(anchors[anchors != FREE], np.arange(fixed, count))
    if not len(numbers):
        raise InputError(
            "No document of the sample fits any of the given themes. Ask for more topics."
        )
    held = np.where(anchors == FREE, FREE, np.searchsorted(numbers, anchors))
    groups = group_repeated(layout.places, held, repeats, len(numbers), random, threads)
    return Found(count, numbers[groups], anchors)
