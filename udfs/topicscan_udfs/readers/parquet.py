"""Read the ends of Parquet files, where their columns and sizes are."""

from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from topicscan_udfs.errors import InputError
from topicscan_udfs.runtime.locations import Location, in_parallel

_USUAL_BYTES, _MOST_BYTES = 1 << 16, 1 << 28  # A damaged file may claim any size.


class Footer(NamedTuple):
    """What a reader needs to know of one file."""

    layout: bytes  # the whole footer of some file with the same columns, which they all share
    rows: int
    row_groups: int
    row_bytes: float  # the mean size of a row, in the row group where that is largest


def _fetch(file: Location, size: int) -> bytes:
    if not size:
        raise InputError(f"Cannot read {file}: it has no bytes, so it is not Parquet.")
    end = file.read(max(0, size - _USUAL_BYTES))
    needed = 8 + min(int.from_bytes(end[-8:-4], "little"), _MOST_BYTES)
    return end[-needed:] if needed <= len(end) else file.read(max(0, size - needed))


def footers_of(files: Sequence[tuple[Location, int]]) -> list[Footer]:
    """Summarise the footer of each file, which comes with its size."""
    layouts: dict[str, bytes] = {}

    def summarise(file: Location, size: int) -> Footer:
        try:
            footer = _fetch(file, size)
            metadata = pq.read_metadata(pa.BufferReader(footer))
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"Cannot read {file} as Parquet: {error}") from None
        columns = repr(metadata.schema).partition("\n")[2]  # The first line is an address.
        groups = map(metadata.row_group, range(metadata.num_row_groups))
        row_bytes = max((g.total_byte_size / max(1, g.num_rows) for g in groups), default=0)
        layout = layouts.setdefault(columns, footer)
        return Footer(layout, metadata.num_rows, metadata.num_row_groups, row_bytes)

    return in_parallel(lambda pair: summarise(*pair), files)
