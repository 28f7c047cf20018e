"""Counter-based random numbers: draw number n of a stream depends on the stream's key and n alone.

So no state is shared between documents, blocks or threads.
"""

import numpy as np

from topicscan_udfs.kernels.compiling import inlined

_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)


@inlined
def substream(key: int | np.uint64, number: int | np.integer) -> np.uint64:
    """Output `number` of the SplitMix64 generator seeded with `key`; it serves as a key in turn."""
    bits = np.uint64(key) + (np.uint64(number) + np.uint64(1)) * _GOLDEN_RATIO
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@inlined
def uniform(key: int | np.uint64, number: int | np.integer) -> np.float32:
    """Draw `number` of the stream, in [0, 1)."""
    return np.float32(np.int32(substream(key, number) >> np.uint64(40))) * np.float32(2.0**-24)


@inlined
def stream_of(seed: int, words: np.ndarray) -> np.uint64:
    """A document's own stream, which does not depend on where the document is stored."""
    key = np.uint64(seed)
    for word in words:
        key = (key ^ (key >> np.uint64(29)) ^ np.uint64(word)) * _GOLDEN_RATIO + np.uint64(1)
    return substream(key, len(words))
