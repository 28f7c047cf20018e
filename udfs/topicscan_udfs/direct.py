"""A direct scan: a task reads its rows and writes its results by itself, with pyarrow.

The rows never pass through the JVM, whose conversions cost more than the model does. Spark still
schedules the tasks and retries them. Each attempt writes under names of its own, and the driver
publishes the files of those attempts whose results Spark has accepted.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple
from uuid import uuid4

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from topicscan_udfs.errors import InputError
from topicscan_udfs.kernels.documents import offsets_of
from topicscan_udfs.readers.text_files import source_of
from topicscan_udfs.runtime.jobs import (
    ROW_ID,
    SOURCE,
    STATUS,
    TEXT,
    Job,
    Resources,
    run_on_worker,
    side_column,
    totals_of,
)
from topicscan_udfs.runtime.locations import Address, ArrowLocation, location_at

DERIVED = "id"  # the column of derived ids
_FOLDER = "_folder"
_READ_BYTES, _ROW_GROUP_BYTES = 8 << 20, 16 << 20
_NEAR_BORDER = 0.1  # of a piece's rows. A cut so near the border of two row groups moves there.


class Piece(NamedTuple):
    """Some rows of a Parquet file: those from `part` to `end`, of so many equal `parts`."""

    file: Address
    relative: str  # its path in the input
    size: int  # of the whole file
    batch_rows: int
    part: int = 0
    end: int = 1
    parts: int = 1
    folder: str = ""  # for its results, among those of the scan


class Selection(NamedTuple):
    """The columns that a scan takes from an input."""

    columns: pa.Schema  # all that are read, with the types that Spark would give them
    id: str | None  # None if ids are derived
    kept: Sequence[str]
    texts: Sequence[str]
    between: str  # what joins several texts

    @property
    def copied(self) -> list[str]:
        return [*dict.fromkeys([self.id or DERIVED, *self.kept])]

    def _text(self, rows: pa.RecordBatch) -> pa.Array:
        text, *others = (rows[name] for name in self.texts)
        for other in others:
            text, other = text.fill_null(""), other.fill_null("")
            has_both = pc.and_(pc.not_equal(text, ""), pc.not_equal(other, ""))
            text = pc.binary_join_element_wise(text, other, pc.if_else(has_both, self.between, ""))
        return text

    def rows(self, read: pa.RecordBatch, source: str, relative: str, first: int) -> pa.RecordBatch:
        """Return a file's rows, from number `first` on, with their id, ROW_ID, SOURCE and TEXT."""
        columns = {each.name: read[each.name].cast(each.type, False) for each in self.columns}
        if not self.id:
            numbers = pa.array(np.arange(first, first + len(read))).cast(pa.string())
            columns[DERIVED] = pc.binary_join_element_wise(relative, numbers, "#")
        ours = {ROW_ID: columns[self.copied[0]], SOURCE: pa.repeat(source, len(read))}
        return pa.record_batch(columns | ours | {TEXT: self._text(pa.record_batch(columns))})


def _cut(borders: np.ndarray, part: int, parts: int) -> int:
    """Return the first row of a part. Inside a row group, the rows before it must be read too."""
    row = int(borders[-1]) * part // parts
    nearest = int(borders[np.abs(borders - row).argmin()])
    return nearest if abs(nearest - row) <= _NEAR_BORDER * borders[-1] / parts else row


def read_piece(piece: Piece, selection: Selection) -> Iterator[pa.RecordBatch]:
    """Yield the `Selection.rows` of a piece."""
    file = location_at(*piece.file)
    try:
        with file.open() as stream:
            reader = pq.ParquetFile(
                stream, buffer_size=_READ_BYTES, pre_buffer=False, coerce_int96_timestamp_unit="us"
            )
            footer = reader.metadata
            borders = offsets_of(
                [footer.row_group(n).num_rows for n in range(footer.num_row_groups)]
            )
            first, end = (_cut(borders, part, piece.parts) for part in (piece.part, piece.end))
            groups = np.flatnonzero((borders[:-1] < end) & (borders[1:] > first)).tolist()
            row, names = int(borders[min(groups, default=0)]), selection.columns.names
            for batch in reader.iter_batches(piece.batch_rows, groups, names, False):
                start = max(first, row)
                if len(own := batch[start - row : end - row]):
                    yield selection.rows(own, source_of(file), piece.relative, start)
                if (row := row + len(batch)) >= end:
                    break
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"Cannot read {file}: {error}") from None


def _leaves(kind: pa.DataType, path: str) -> Iterator[tuple[str, pa.DataType]]:
    if pa.types.is_list(kind):
        yield from _leaves(kind.value_type, f"{path}.list.element")
    elif pa.types.is_struct(kind):
        for field in kind:
            yield from _leaves(field.type, f"{path}.{field.name}")
    else:
        yield path, kind


class _Writer:
    """Writes batches to a Parquet file, in row groups of a bounded size and in Spark's types."""

    def __init__(self, file: ArrowLocation, schema: pa.Schema, codec: str) -> None:
        leaves = [leaf for field in schema for leaf in _leaves(field.type, field.name)]
        # Weights never repeat, Snappy cannot shrink them, and nobody filters by them.
        others = [path for path, kind in leaves if not (".list." in path and kind == pa.float32())]
        self._stream = file.create()
        self._writer = pq.ParquetWriter(
            self._stream,
            schema,
            compression={
                p: codec if p in others or codec != "snappy" else "none" for p, _ in leaves
            },
            use_dictionary=others,
            write_statistics=others,
            use_deprecated_int96_timestamps=any(getattr(kind, "tz", None) for _, kind in leaves),
            store_decimal_as_integer=True,
            store_schema=False,
        )
        self._waiting: list[pa.RecordBatch] = []
        self._size = 0

    def _flush(self) -> None:
        if self._waiting:
            self._writer.write_table(pa.Table.from_batches(self._waiting))
        self._waiting, self._size = [], 0

    def add(self, rows: pa.RecordBatch) -> None:
        self._waiting.append(rows)
        self._size += rows.nbytes
        if self._size >= _ROW_GROUP_BYTES:
            self._flush()

    def close(self) -> None:
        self._flush()
        self._writer.close()
        self._stream.close()


class Attempt(NamedTuple):
    """What one run of a task has made."""

    files: dict[str, str]  # by a file's name among the attempts': the folder that it is meant for
    totals: Counter[str]


@dataclass(frozen=True, eq=False)
class DirectScan:
    """A job with the places that its tasks read from and write to."""

    job: Job
    selection: Selection
    copied: Mapping[str, str]  # by a column's name in the input: its name in the output
    attempts: Address  # a folder that the driver has made
    codec: str

    def reaches(self, pieces: Sequence[Piece], _threads: int = 1) -> bool:
        """Tell whether this machine sees the driver's folder and files, and not some of its own."""
        try:
            found = (location_at(*piece.file).entry() for piece in pieces)
            sizes = [entry and entry.size for entry in found]
            return sizes == [p.size for p in pieces] and bool(location_at(*self.attempts).entry())
        except (InputError, OSError):
            return False

    def run(self, pieces: Sequence[Piece], threads: int) -> Attempt | None:
        """Scan a task's pieces. Return None if this machine cannot reach them."""
        if not self.reaches(pieces):
            return None
        rows = ((p.folder, batch) for p in pieces for batch in read_piece(p, self.selection))
        return self.write(rows, threads)

    def write(self, rows: Iterable[tuple[str, pa.RecordBatch]], threads: int) -> Attempt:
        """Run the job over batches, each with its folder. A new folder starts a new file."""
        job, attempt = self.job, Attempt({}, Counter())
        written = [STATUS, *(name for name in job.columns.names if not name.startswith("_"))]
        names = [_FOLDER, *self.copied.values(), SOURCE, TEXT, *(f"_read_{n}" for n in job.reads)]

        def inputs() -> Iterator[pa.RecordBatch]:
            for folder, batch in rows:
                attempt.totals["rows_in"] += len(batch)
                columns = (batch[name] for name in (*self.copied, SOURCE, TEXT, *job.reads))
                yield pa.record_batch([pa.repeat(folder, len(batch)), *columns], names)

        writer, last_folder = None, None
        for found in run_on_worker(job, inputs(), Resources(threads)):
            if found[STATUS][0].is_valid:
                attempt.totals.update(totals_of(job, found))
                folder, own = found[0][0].as_py(), found.select([*self.copied.values(), *written])
            else:
                table = next(
                    name for name in job.side_tables if found[side_column(name)][0].is_valid
                )
                folder = side_column(table)
                own = pa.RecordBatch.from_struct_array(found[folder].flatten())
            if not writer or folder != last_folder:
                if writer:
                    writer.close()
                name, last_folder = f"{uuid4()}.parquet", folder
                writer = _Writer(location_at(*self.attempts) / name, own.schema, self.codec)
                attempt.files[name] = folder
            writer.add(own)
        if writer:
            writer.close()
        return attempt
