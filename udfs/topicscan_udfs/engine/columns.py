"""Build result columns from flat arrays."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from topicscan_udfs.kernels.documents import offsets_of

Columns = dict[str, pa.Array]


def lists_of(values: pa.Array, lengths: np.ndarray, is_null: np.ndarray | None = None) -> pa.Array:
    """Cut `values` into lists. By default, a list of length 0 is null."""
    offsets = pa.array(offsets_of(lengths), pa.int32())
    mask = pa.array(lengths == 0 if is_null is None else is_null)
    return pa.ListArray.from_arrays(offsets, values, mask=mask)


def joined(parts: Sequence[Columns]) -> Columns:
    return {name: pa.concat_arrays([part[name] for part in parts]) for name in parts[0]}


def largest(weights: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The places and values of each row's `count` largest float32 weights, none negative."""
    # The bits of such a float sort as it does; with the place below them, no two keys tie.
    keys = (-weights.view(np.int32).astype(np.int64) << 32) | np.arange(weights.shape[1])
    places = np.sort(np.partition(keys, count - 1)[:, :count]).astype(np.int32)
    return places, np.take_along_axis(weights, places, axis=1)


def null_where(mask: np.ndarray, column: pa.Array) -> pa.Array:
    return column.take(pa.array(np.arange(len(column)), mask=mask))
