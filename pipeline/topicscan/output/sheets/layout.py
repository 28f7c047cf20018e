"""What a model puts in a sheet. This needs no Spark."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from topicscan.output.outputs import Output


class Sheet(NamedTuple):
    output: Output
    names: Sequence[str]  # of the columns that follow the id and the kept ones
    columns: Callable[[pa.Table], Sequence[pa.ChunkedArray]]  # those, from the output's rows
    legend_title: str
    legend: pa.Table  # a row for each topic or class. Its first column is that of `columns`.


def ranked(pairs: pa.ChunkedArray, rank: int) -> list[pa.ChunkedArray]:
    """The fields of the struct at that place in each list, with nulls where there is none."""
    chosen = pc.list_slice(pairs, rank, rank + 1)
    has_one = pc.greater(pc.list_value_length(chosen).fill_null(0), 0).to_numpy()
    return pc.list_flatten(chosen).take(pa.array(has_one.cumsum() - 1, mask=~has_one)).flatten()
