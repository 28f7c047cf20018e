"""Sum the weights of learnt topics into those of the topics that an edited model shows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from topicscan_udfs.kernels.compiling import inlined, kernel
from topicscan_udfs.kernels.documents import Documents, offsets_of
from topicscan_udfs.text.weighing import NO_TOPIC


class Regrouping(NamedTuple):
    """Topic g is members[offsets[g] : offsets[g + 1]]. Any members after those are dropped."""

    members: np.ndarray
    offsets: np.ndarray

    @property
    def drops(self) -> bool:
        return bool(self.offsets[-1] < len(self.members))


def regrouping_of(parts: Sequence[Sequence[int]], dropped: Sequence[int] = ()) -> Regrouping:
    members = [topic for group in (*parts, dropped) for topic in group]
    return Regrouping(np.array(members, np.int64), offsets_of([*map(len, parts)]))


def regrouped(mixtures: np.ndarray, groups: Regrouping) -> np.ndarray:
    """A row that is mostly of dropped topics gets NaN, as one with no known word has."""
    starts = groups.offsets if groups.drops else groups.offsets[:-1]
    sums = np.add.reduceat(mixtures[:, groups.members], starts, axis=1, dtype=np.float64)
    kept = sums[:, : len(groups.offsets) - 1].astype(np.float32)
    if groups.drops:
        kept[sums[:, -1] > 0.5] = np.nan
    return kept


@inlined
def largest_group(weights: np.ndarray, groups: Regrouping) -> tuple[int, float]:
    """Its number and its weight. The dropped topics count as one group, which is NO_TOPIC."""
    best, most = NO_TOPIC, 0.0
    for member in range(groups.offsets[-1], len(groups.members)):
        most += weights[groups.members[member]]
    for group in range(len(groups.offsets) - 1):
        weight = 0.0
        for member in range(groups.offsets[group], groups.offsets[group + 1]):
            weight += weights[groups.members[member]]
        if weight > most:
            best, most = group, weight
    return best, most


@kernel
def top_token_groups(
    documents: Documents, phi: np.ndarray, mixtures: np.ndarray, groups: Regrouping
) -> tuple[np.ndarray, np.ndarray]:
    """p(z ∈ g | w, θ) ∝ Σ_{k ∈ g} Φ_kw θ_k"""
    topics = np.zeros(len(documents.words), np.int32)
    weights = np.zeros(len(documents.words), np.float32)
    masses = np.zeros(mixtures.shape[1])
    for document in range(len(mixtures)):
        for token in range(documents.offsets[document], documents.offsets[document + 1]):
            for k in range(len(masses)):
                masses[k] = phi[documents.words[token], k] * mixtures[document, k]
            topics[token], most = largest_group(masses, groups)
            weights[token] = most / masses.sum()
    return topics, weights
