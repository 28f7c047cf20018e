"""An input that pyarrow can read as Spark would: Parquet with plain columns, or a small file.

Whatever is not plain, or not right, is left to Spark's readers, which also have the messages.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa

from topicscan.input.files import RESERVED, Files, delimited_table
from topicscan.input.lists import BETWEEN_PASSAGES
from topicscan.input.parquet import batch_rows, footers, shared_columns
from topicscan.input.shards import Shard, total_size
from topicscan.input.workbooks import workbook_table
from topicscan_udfs.direct import Piece, Selection, read_piece
from topicscan_udfs.readers.layout import find_column, plain_name
from topicscan_udfs.readers.text_files import source_of
from topicscan_udfs.runtime.jobs import SOURCE, check_utf8

_SMALL_READERS = {"csv": delimited_table, "tsv": delimited_table, "xlsx": workbook_table}
# A task has a fixed cost, and so has each file that it opens.
_LEAST_TASK_BYTES, _MOST_TASK_BYTES, _OPENING_BYTES = 256 << 10, 64 << 20, 32 << 10
_ID_TYPES = pa.types.is_string, pa.types.is_integer
_PLAIN_TYPES = (
    *(*_ID_TYPES, pa.types.is_floating, pa.types.is_boolean),
    *(pa.types.is_date, pa.types.is_timestamp),
)


@dataclass(frozen=True)
class DirectInput:
    """Files whose rows need not pass through the JVM."""

    files: Files
    names: Sequence[str]  # of all their columns
    selection: Selection
    parsed: pa.Table | None = None  # the columns of a small file that is not Parquet

    def _pieces(self, shard: Shard, parts: int, folder: str = "") -> list[Piece]:
        [footer], address = footers(self.files, [shard]), shard.location.address
        assert address
        whole = Piece(address, shard.relative, shard.size, batch_rows(footer), folder=folder)
        parts = min(parts, footer.rows)
        return [whole._replace(part=part, end=part + 1, parts=parts) for part in range(parts)]

    def tasks(self, cores: int, folder_of: Callable[[Shard], str]) -> list[list[Piece]]:
        """Share the files out in order, with large ones cut and small ones packed together."""
        shards = self.files.shards
        whole = total_size(shards) + _OPENING_BYTES * len(shards)
        count = cores * math.ceil(whole / cores / _MOST_TASK_BYTES)  # so that no core ends idle
        share, done = max(whole / count, _LEAST_TASK_BYTES), 0.0
        tasks: list[list[Piece]] = [[] for _ in range(count)]
        for shard in shards:
            # A file is cut finely enough to fill the tasks evenly.
            parts = math.ceil(4 * shard.size / share) if shard.size > share / 2 else 1
            for piece in (pieces := self._pieces(shard, parts, folder_of(shard))):
                size = (shard.size + _OPENING_BYTES) / len(pieces)
                own, done = tasks[min(int((done + size / 2) / share), count - 1)], done + size
                if own and own[-1].relative == piece.relative:
                    piece = piece._replace(part=own.pop().part)
                own.append(piece)
        return [*filter(None, tasks)]

    @cached_property
    def rows(self) -> pa.Table:
        """All the `Selection.rows` of a small file."""
        [shard] = self.files.shards
        if self.parsed is None:
            batches = [*read_piece(self._pieces(shard, 1)[0], self.selection)]
            for batch in batches:
                for values in batch.columns:
                    check_utf8(values, batch[SOURCE])
            return pa.Table.from_batches(batches)
        [batch], source = self.parsed.combine_chunks().to_batches(), source_of(shard.location)
        return pa.table(self.selection.rows(batch, source, shard.relative, 0))


def _selection(files: Files, columns: pa.Schema, kept: Sequence[str]) -> Selection | None:
    """Find the columns that the settings name, unless one is missing or is not plain."""
    settings, names = files.settings, columns.names
    found = {name: find_column(name, names, files.place) for name in files.asked_for}
    fields = {name: columns.field(at) for name, at in found.items() if at is not None}
    ids = fields.get(files.id_column)
    needed = [*settings.text_columns, *settings.keep, *filter(None, [settings.id_column])]
    if not fields.keys() >= {*needed} or any(each.name.startswith("_") for each in fields.values()):
        return None
    zones = {fields[n].type.tz for n in kept if pa.types.is_timestamp(fields[n].type)}
    if (
        not all(any(is_kind(each.type) for is_kind in _PLAIN_TYPES) for each in fields.values())
        or not all(pa.types.is_string(fields[name].type) for name in settings.text_columns)
        or (ids and not any(is_kind(ids.type) for is_kind in _ID_TYPES))
        or any(getattr(fields[name].type, "unit", None) == "ns" for name in kept)
        or len(zones) > 1  # pyarrow stores all the timestamps of a file in one way.
    ):
        return None
    types = {
        each.name: pa.timestamp("us", each.type.tz)
        if pa.types.is_timestamp(each.type)
        else each.type
        for each in fields.values()
    }
    kept, texts = ([fields[name].name for name in each] for each in (kept, settings.text_columns))
    return Selection(
        pa.schema(types), ids and ids.name, kept, [*dict.fromkeys(texts)], BETWEEN_PASSAGES
    )


def direct_input(files: Files, kept: Sequence[str], is_small: bool) -> DirectInput | None:
    """Open files for pyarrow, if it can read them. Their settings keep more than the `kept`."""
    kind, parsed = files.listing.format, None
    keys = {plain_name(key) for shard in files.listing.shards for key in shard.partition}
    if keys.intersection(map(plain_name, files.asked_for)):
        return None
    if kind == "parquet" and all(shard.location.address for shard in files.shards):
        columns = shared_columns(files)
    elif is_small and kind in _SMALL_READERS:
        parsed = _SMALL_READERS[kind](files)
        columns = parsed.schema if len(parsed) else None
    else:
        return None
    if not (columns and (selection := _selection(files, columns, kept))):
        return None
    return DirectInput(files, [n for n in columns.names if n not in RESERVED], selection, parsed)
