"""A column of texts, or of token lists: its sizes, and its runs of bounded size."""

from collections.abc import Iterator
from itertools import pairwise, starmap

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from topicscan_udfs.kernels.documents import offsets_of

# Texts are worked through in runs of this size, which keeps the scratch arrays in the cache.
_RUN_BYTES = 1 << 20


def holds_tokens(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind)


def list_offsets(lists: pa.Array) -> np.ndarray:
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    return offsets_of(lengths)


def byte_sizes(texts: pa.Array) -> np.ndarray:
    """The bytes of text in each row."""
    if not holds_tokens(texts.type):
        return pc.binary_length(texts).fill_null(0).to_numpy()
    before = offsets_of(byte_sizes(texts.flatten()))
    return np.diff(before[list_offsets(texts)])


def first_bytes(texts: pa.ChunkedArray, size: int) -> pa.ChunkedArray:
    """The texts that start within so many bytes."""
    ends = np.cumsum(np.concatenate([[0], *map(byte_sizes, texts.chunks)]))
    return texts[: int(np.searchsorted(ends, size))]


def runs(texts: pa.Array, size: int = _RUN_BYTES) -> Iterator[slice]:
    """Cut rows into runs of about `size` bytes of text. There is always at least one."""
    run_of_row = np.cumsum(byte_sizes(texts), dtype=np.int64) // size
    cuts = [0, *np.flatnonzero(np.diff(run_of_row)) + 1, len(texts)]
    return starmap(slice, pairwise(cuts))
