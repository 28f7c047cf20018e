"""Put a file back together from the lines that Spark read, and decode it.

Spark reaches every file system and undoes compression, but its decoding replaces bad bytes without
a word. So it hands over raw bytes, and they are decoded strictly here.
"""

import codecs
import io
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import TextIO

import pyarrow as pa
import pyarrow.compute as pc

from topicscan_udfs.engine.rejects import FAULT, FAULT_TYPE, Fault
from topicscan_udfs.engine.statuses import SOURCE, file_named
from topicscan_udfs.errors import InputError

CONTENT, ROW = "_content", "_row"
_BATCH_CHARACTERS = 1 << 20

Record = Sequence[str | None] | Fault


def codec_for(encoding: str) -> str:
    """The codec's name; for UTF-8, that of the variant which skips a byte-order mark."""
    name = codecs.lookup(encoding).name
    return "utf-8-sig" if name == "utf-8" else name


def is_utf8(encoding: str) -> bool:
    return codec_for(encoding) == "utf-8-sig"


@contextmanager
def decoding(file: str, encoding: str) -> Iterator[None]:
    try:
        yield
    except UnicodeError as error:
        raise InputError(
            f"{file} is not {encoding} text ({getattr(error, 'reason', error)}). "
            "Name its encoding with --encoding, such as utf-16 or windows-1252."
        ) from None


def decode(data: bytes, file: str, encoding: str, is_whole: bool = True) -> str:
    with decoding(file, encoding):
        text = codecs.getincrementaldecoder(codec_for(encoding))().decode(data, is_whole)
        # Latin letters in UTF-16 are valid UTF-8, with a zero beside each.
        if 4 * text.count("\0") > len(text) > 1:
            raise UnicodeError("it is full of zero bytes, as utf-16-le and utf-16-be are")
        return text


class _Rejoined(io.RawIOBase):
    """A file's bytes, from runs of its lines."""

    def __init__(self, runs: Iterable[bytes], unit: int, mark: bytes) -> None:
        self._chunks = self._with_breaks(runs, unit, mark)
        self._chunk = io.BytesIO()

    @staticmethod
    def _with_breaks(runs: Iterable[bytes], unit: int, mark: bytes) -> Iterator[bytes]:
        size = -1
        for run in runs:
            yield run if size < 0 else mark + run
            size += len(run) + 1
        if size % unit:  # The file's last byte was the mark, which Spark took for a line break.
            yield mark

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        while not (count := self._chunk.readinto(buffer)):
            if (chunk := next(self._chunks, None)) is None:
                return 0
            self._chunk = io.BytesIO(chunk)
        return count


def _runs(batches: Iterable[pa.RecordBatch], mark: bytes) -> Iterator[tuple[str, bytes]]:
    for batch in batches:
        sources = pc.run_end_encode(batch[SOURCE])
        edges = pa.array([0, *sources.run_ends.to_pylist()], pa.int32())
        lines = pa.ListArray.from_arrays(edges, batch[CONTENT].cast(pa.binary()))
        joined = pc.binary_join(lines, mark)
        yield from zip(sources.values.to_pylist(), joined.to_pylist(), strict=True)


def open_files(
    batches: Iterable[pa.RecordBatch], encoding: str, cut_at: str = "\n"
) -> Iterator[tuple[str, TextIO]]:
    """Each (SOURCE, text stream) among rows of SOURCE and CONTENT, which come in file order."""
    unit = len("\n\n".encode(encoding)) - len("\n".encode(encoding))
    mark = cut_at.encode()  # what Spark took for the end of a line
    for source, runs in groupby(_runs(batches, mark), itemgetter(0)):
        data = io.BufferedReader(_Rejoined(map(itemgetter(1), runs), unit, mark), 1 << 16)
        yield source, io.TextIOWrapper(data, codec_for(encoding), newline="")


def record_schema(width: int) -> pa.Schema:
    strings = [(name, pa.string()) for name in (*(f"c{n}" for n in range(width)), SOURCE)]
    return pa.schema([*strings, (ROW, pa.int64()), (FAULT, FAULT_TYPE)])


def record_batches(source: str, records: Iterable[Record], width: int) -> Iterator[pa.RecordBatch]:
    """A file's records as c0, c1, ..., SOURCE, ROW and FAULT, in batches of bounded bytes."""
    remaining, done = iter(records), 0
    while True:
        rows, faults, size = [], [], 0
        for record in remaining:
            is_broken = isinstance(record, Fault)
            rows.append([None] * width if is_broken else record)
            faults.append(record if is_broken else None)
            if (size := size + sum(map(len, filter(None, record))) + 100) > _BATCH_CHARACTERS:
                break
        if not rows:
            return
        places = pa.repeat(source, len(rows)), range(done, done := done + len(rows))
        yield pa.record_batch([*zip(*rows, strict=True), *places, faults], record_schema(width))


def whole_texts(batches: Iterable[pa.RecordBatch], encoding: str) -> Iterator[pa.RecordBatch]:
    """Decode rows of SOURCE and CONTENT that each hold a whole file."""
    for batch in batches:
        files = map(file_named, batch[SOURCE].to_pylist())
        texts = map(partial(decode, encoding=encoding), batch[CONTENT].to_pylist(), files)
        yield pa.record_batch({CONTENT: pa.array(texts, pa.string()), SOURCE: batch[SOURCE]})
