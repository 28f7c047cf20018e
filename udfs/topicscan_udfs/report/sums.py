"""One task's sums for a report: weights and whole documents, by group and topic."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from topicscan_udfs.kernels.documents import offsets_of

# These are summed as if they were more topics.
TALLIES = ("rows", "documents", "tokens", "unknown_tokens", "dropped", "unsure")
WEIGHT_SCALE = 1 << 24  # Integers add up alike in any order.


class Sums:
    """Groups 1 to `periods` are the periods. Each `crossed` group is also counted by period."""

    def __init__(self, topics: int, groups: int, periods: int, crossed: Sequence[int]) -> None:
        self.weights = np.zeros((groups, topics + len(TALLIES)), np.int64)
        # Documents by their largest topic. The crossed groups' periods follow the groups.
        self.counts = np.zeros((groups + len(crossed) * periods, topics), np.int64)
        self._periods = periods
        self._crossed_starts = np.zeros(groups, np.int64)  # 0 for a group that is not crossed
        self._crossed_starts[[*crossed]] = groups + periods * np.arange(len(crossed))

    def add(self, weights: np.ndarray, groups: pa.Array, tallies: np.ndarray) -> None:
        """A row with no topic has weights of 0. `tallies` has a column for each of TALLIES."""
        numbers, lengths = groups.flatten().to_numpy(), groups.value_lengths().to_numpy()
        ones, shape = np.ones(len(numbers), np.int64), (len(groups), len(self.weights))
        members = csr_array((ones, numbers, offsets_of(lengths)), shape).T
        topics = weights.shape[1]
        self.weights[:, :topics] += members @ np.rint(weights * WEIGHT_SCALE).astype(np.int64)
        self.weights[:, topics:] += members @ tallies

        rows = np.repeat(np.arange(len(groups)), lengths)
        has_topic = weights.max(axis=1)[rows] > 0
        self._count(weights.argmax(axis=1), rows[has_topic], numbers[has_topic])

    def _count(self, largest: np.ndarray, rows: np.ndarray, groups: np.ndarray) -> None:
        """Each of `rows` is in the group at the same place of `groups`."""
        np.add.at(self.counts, (groups, largest[rows]), 1)
        periods = np.full(len(largest), -1)
        is_period = (groups >= 1) & (groups <= self._periods)
        periods[rows[is_period]] = groups[is_period] - 1
        starts = self._crossed_starts[groups]
        is_crossed = (starts > 0) & (periods[rows] >= 0)
        crossed = rows[is_crossed]
        np.add.at(self.counts, (starts[is_crossed] + periods[crossed], largest[crossed]), 1)
