"""Counter-based random numbers, and draws of a topic from its masses.

Draw n of a stream depends on the stream's key and on n alone, so no state is shared between
documents, blocks or threads.

A topic is drawn with no branch that depends on the masses. Topic k lies in lane k % 16 of line
k // 16, and `sums` holds each lane's running sum down the lines. A draw picks the lane from the
last line, and then the line by bisection.
"""

from typing import Any

import numpy as np

from topicscan_udfs.kernels.compiler import inlined, unsigned
from topicscan_udfs.kernels.lanes import (
    LANES,
    LINE,
    aligned_line,
    count_at_most,
    padded,
    running_totals,
    store,
)

_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)


@inlined
def substream(key: int | np.uint64, number: int | np.integer) -> np.uint64:
    """Return output `number` of SplitMix64 seeded with `key`. It can serve as a key in turn."""
    bits = np.uint64(key) + (np.uint64(number) + np.uint64(1)) * _GOLDEN_RATIO
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@inlined
def uniform(key: int | np.uint64, number: int | np.integer) -> np.float32:
    """Return draw `number` of the stream, in [0, 1)."""
    return np.float32(np.int32(substream(key, number) >> np.uint64(40))) * np.float32(2.0**-24)


@inlined
def stream_of(seed: int, words: np.ndarray) -> np.uint64:
    """Return the key of a document's own stream, which does not depend on where it is stored."""
    key = np.uint64(seed)
    for word in words:
        key = (key ^ (key >> np.uint64(29)) ^ np.uint64(word)) * _GOLDEN_RATIO + np.uint64(1)
    return substream(key, len(words))


def empty_sums(topics: int) -> np.ndarray:
    """Return room for the topics' lines, a line of zeros, and one for the sums across the lanes."""
    return aligned_line(padded(topics) + 2 * LANES)


@inlined
def sum_across(sums: np.ndarray, last_line: Any) -> Any:
    """Store and return the running sums across the lanes. The last is the whole mass."""
    across = running_totals(last_line)
    store(sums, unsigned(len(sums)) - LINE, across)
    return across


@inlined
def topic_at(sums: np.ndarray, across: Any, mass: np.float32) -> np.uint64:
    """Return the topic at which the sums pass `mass`. By rounding it may be K or more: check it."""
    lane = min(count_at_most(across, mass), LINE - unsigned(1))
    left = max(mass - sums[unsigned(len(sums)) - LINE + lane - unsigned(1)], np.float32(0))
    topic, lines = lane, unsigned(len(sums)) // LINE - unsigned(2)
    while lines > 1:
        half = lines // unsigned(2)
        topic += half * LINE * unsigned(sums[topic + half * LINE - LINE] <= left)
        lines -= half
    return topic
