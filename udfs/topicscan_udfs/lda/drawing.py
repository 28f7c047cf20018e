"""Draw a topic from running sums of its masses, with no branch that depends on them.

Topic k lies in lane k % 16 of line k // 16. The sums hold each lane's running sum down the lines.
A draw picks the lane from the last line, and then the line by bisection.
"""

from typing import Any

import numpy as np

from topicscan_udfs.kernels.compiling import inlined, unsigned
from topicscan_udfs.kernels.lanes import (
    LANES,
    LINE,
    aligned_line,
    count_at_most,
    padded,
    running_totals,
    store,
)


def empty_sums(topics: int) -> np.ndarray:
    """The lines; then one of zeros, and one for the sums across the lanes."""
    return aligned_line(padded(topics) + 2 * LANES)


@inlined
def sum_across(sums: np.ndarray, last_line: Any) -> Any:
    """Make the sums ready for `topic_at`. The last of them is then the whole mass."""
    across = running_totals(last_line)
    store(sums, unsigned(len(sums)) - LINE, across)
    return across


@inlined
def topic_at(sums: np.ndarray, across: Any, mass: np.float32) -> np.uint64:
    """Rounding may give a topic of no mass in the last line, so check it against K."""
    lane = min(count_at_most(across, mass), LINE - unsigned(1))
    left = max(mass - sums[unsigned(len(sums)) - LINE + lane - unsigned(1)], np.float32(0))
    topic, lines = lane, unsigned(len(sums)) // LINE - unsigned(2)
    while lines > 1:
        half = lines // unsigned(2)
        topic += half * LINE * unsigned(sums[topic + half * LINE - LINE] <= left)
        lines -= half
    return topic
