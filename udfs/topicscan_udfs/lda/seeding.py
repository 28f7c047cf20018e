"""Seed words: their tokens stay in their topic, and their documents start there."""

import numpy as np

from topicscan_udfs.kernels.documents import Documents, owners

FREE = -1  # in `pins`, which has each word's topic

# A document with this share of seed words starts wholly in their topic, and one with fewer, partly.
_FULL_SHARE = 0.03


def start_at_seeds(
    documents: Documents, pins: np.ndarray, topics: np.ndarray, random: np.random.Generator
) -> None:
    """Change `topics`, which has each token's, in reading order."""
    pinned, owner = pins[documents.words], owners(documents)
    seeds = np.flatnonzero(pinned != FREE)
    counts = np.bincount(owner[seeds], minlength=documents.size)
    pull = counts / np.maximum(documents.lengths * _FULL_SHARE, 1)
    moved = np.flatnonzero(random.random(len(owner), np.float32) < pull[owner])
    # Each follows one of its own document's seed tokens.
    leaders = (counts.cumsum() - counts)[owner[moved]] + random.integers(counts[owner[moved]])
    topics[moved] = pinned[seeds[leaders]]
    topics[seeds] = pinned[seeds]
