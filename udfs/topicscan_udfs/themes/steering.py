"""Tie documents to given themes: by seed words, or by what an earlier model made of them."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from topicscan_udfs.kernels.documents import Documents, owners
from topicscan_udfs.text.grouping import FREE
from topicscan_udfs.text.tokeniser import Lexicon
from topicscan_udfs.themes.head import Head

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


def seed_anchors(documents: Documents, pins: np.ndarray) -> np.ndarray:
    """The theme of which a document has the most seed words; of equals, the rarer."""
    pinned = pins[documents.words]
    is_seed = pinned != FREE
    if not is_seed.any():
        return np.full(documents.size, FREE)
    themes, holders = pinned[is_seed], owners(documents)[is_seed]
    votes = 1 + 1e-3 / np.bincount(themes)[themes]
    tally = csr_array((votes, (holders, themes)), (documents.size, themes.max() + 1))
    return np.where(np.diff(tally.indptr) > 0, np.ravel(tally.argmax(axis=1)), FREE)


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
