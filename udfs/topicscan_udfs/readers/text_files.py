"""Decode text files, and cut them into lines or JSON records.

Spark reaches every file system and undoes compression, but it replaces bad bytes without a word.
So it hands over raw lines, which are put back together and decoded strictly here.
"""

import codecs
import io
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from itertools import chain, groupby
from operator import itemgetter
from typing import NamedTuple, TextIO, cast
from urllib.parse import quote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from topicscan_udfs.errors import InputError
from topicscan_udfs.readers.layout import plain_name
from topicscan_udfs.runtime.connect import rows_in, unpacked
from topicscan_udfs.runtime.jobs import FAULT, FAULT_TYPE, SOURCE, Fault, file_named
from topicscan_udfs.runtime.locations import ArrowLocation, Location

CONTENT, ROW = "_content", "_row"  # the columns of raw text, and of a position in a file
_BATCH_CHARACTERS = 1 << 20
_CHUNK_BYTES = 1 << 20  # read at once by a task that opens a file itself

Record = Sequence[str | None] | Fault


class Block(NamedTuple):
    """Many sound records at once."""

    columns: list[pa.Array]
    size: int


Parser = Callable[[TextIO, str], Iterable[Record | Block]]  # of a file's text and its name


def source_of(file: Location) -> str:
    """Return a file's SOURCE: its escaped URI, as Spark gives it."""
    return quote(file.uri, safe="/:")


def _codec_for(encoding: str) -> str:
    """Return the codec's name; for UTF-8, that of the variant which skips a byte-order mark."""
    name = codecs.lookup(encoding).name
    return "utf-8-sig" if name == "utf-8" else name


def is_utf8(encoding: str) -> bool:
    return _codec_for(encoding) == "utf-8-sig"


@contextmanager
def _decoding(file: str, encoding: str) -> Iterator[None]:
    try:
        yield
    except UnicodeError as error:
        raise InputError(
            f"{file} is not {encoding} text ({getattr(error, 'reason', error)}). "
            "Name its encoding with --encoding, such as utf-16 or windows-1252."
        ) from None


def decode(data: bytes, file: str, encoding: str, is_whole: bool = True) -> str:
    """Decode strictly. Unless the data `is_whole`, its last character may be cut short."""
    with _decoding(file, encoding):
        text = codecs.getincrementaldecoder(_codec_for(encoding))().decode(data, is_whole)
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
    """Yield each run of one file's lines, joined by `mark`, with its SOURCE."""
    for batch in batches:
        sources = pc.run_end_encode(batch[SOURCE])
        edges = pa.array([0, *sources.run_ends.to_pylist()], pa.int32())
        lines = pa.ListArray.from_arrays(edges, batch[CONTENT].cast(pa.binary()))
        joined = pc.binary_join(lines, mark)
        yield from zip(sources.values.to_pylist(), joined.to_pylist(), strict=True)


@cache
def record_schema(width: int) -> pa.Schema:
    strings = [(name, pa.string()) for name in (*(f"c{n}" for n in range(width)), SOURCE)]
    return pa.schema([*strings, (ROW, pa.int64()), (FAULT, FAULT_TYPE)])


def _next_block(records: Iterator[Record], width: int) -> tuple[Block, pa.Array]:
    """Take a batch of records, and return them with their faults. A broken one has only nulls."""
    rows, faults, size = [], [], 0
    for record in records:
        rows.append([None] * width if isinstance(record, Fault) else record)
        faults.append(record if isinstance(record, Fault) else None)
        size += sum(map(len, filter(None, record))) + 100
        if size > _BATCH_CHARACTERS:
            break
    columns = [pa.array(each, pa.string()) for each in zip(*rows, strict=True)]
    return Block(columns, len(rows)), pa.array(faults, FAULT_TYPE)


def _blocks(records: Iterable[Record | Block], width: int) -> Iterator[tuple[Block, pa.Array]]:
    for are_blocks, run in groupby(records, lambda record: isinstance(record, Block)):
        if are_blocks:
            for block in cast(Iterator[Block], run):
                yield block, pa.nulls(block.size, FAULT_TYPE)
        else:
            while (found := _next_block(cast(Iterator[Record], run), width))[0].size:
                yield found


def record_batches(
    source: str, records: Iterable[Record | Block], width: int
) -> Iterator[pa.RecordBatch]:
    """Yield a file's records as c0, c1, ..., SOURCE, ROW and FAULT, in batches of bounded size."""
    done = 0
    for (columns, size), faults in _blocks(records, width):
        sources, rows = pa.repeat(source, size), np.arange(done, done + size)
        yield pa.record_batch([*columns, sources, rows, faults], record_schema(width))
        done += size


def parse_files(
    batches: Iterable[pa.RecordBatch], parse: Parser, width: int, encoding: str, cut_at: str = "\n"
) -> Iterator[pa.RecordBatch]:
    """Rejoin files from rows of SOURCE and CONTENT, in order, and yield their `record_batches`."""
    unit = len("\n\n".encode(encoding)) - len("\n".encode(encoding))
    mark = cut_at.encode()  # what Spark took for the end of a line
    for source, runs in groupby(_runs(batches, mark), itemgetter(0)):
        data = io.BufferedReader(_Rejoined(map(itemgetter(1), runs), unit, mark), 1 << 16)
        stream, file = io.TextIOWrapper(data, _codec_for(encoding), newline=""), file_named(source)
        with _decoding(file, encoding):
            yield from record_batches(source, parse(stream, file), width)


def in_full_batches(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Join the batches of small files, since every later step has a cost for each batch."""
    waiting, size = [], 0
    for batch in batches:
        waiting.append(batch)
        size += batch.get_total_buffer_size()
        if size >= _BATCH_CHARACTERS:
            yield from pa.Table.from_batches(waiting).combine_chunks().to_batches()
            waiting, size = [], 0
    if waiting:
        yield from pa.Table.from_batches(waiting).combine_chunks().to_batches()


def whole_texts(batches: Iterable[pa.RecordBatch], encoding: str) -> Iterator[pa.RecordBatch]:
    """Decode rows of SOURCE and CONTENT that each hold a whole file."""
    for batch in batches:
        files = map(file_named, batch[SOURCE].to_pylist())
        texts = map(partial(decode, encoding=encoding), batch[CONTENT].to_pylist(), files)
        yield pa.record_batch({CONTENT: pa.array(texts, pa.string()), SOURCE: batch[SOURCE]})


def _line_runs(file: ArrowLocation, mark: bytes) -> Iterator[bytes]:
    """Yield runs of whole lines, each without its last line's mark."""
    rest: list[bytes] = []
    try:
        with unpacked(file) as stream:
            while chunk := stream.read(_CHUNK_BYTES):
                lines, has_mark, after = chunk.rpartition(mark)
                if has_mark:
                    yield b"".join([*rest, lines])
                    rest.clear()
                rest.append(after)
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error}") from None
    if last := b"".join(rest):
        yield last


def file_lines(file: ArrowLocation, cut_at: str = "\n") -> Iterator[pa.RecordBatch]:
    """Read a file as rows of SOURCE and CONTENT, which `parse_files` takes."""
    for run in _line_runs(file, cut_at.encode()):
        yield pa.record_batch({SOURCE: [source_of(file)], CONTENT: [run]})


def lines_of(
    tasks: Iterable[pa.RecordBatch], groups: Sequence[Sequence[ArrowLocation]], cut_at: str
) -> Iterator[pa.RecordBatch]:
    """Read the groups of files that `tasks` number, as Spark would if it never split a file."""
    for (number,) in rows_in(tasks):
        for file in groups[number]:
            yield from file_lines(file, cut_at)


# JSON's records: a file's lines, the items of its array, or its indented objects.

MOST_RECORD_BYTES = 256 << 20
OPENING_CHARACTERS = 1 << 12  # enough for `is_by_line`

_NOT_BY_LINE = re.compile(r'\s*(?:\[\s*[\]{"]|\{[ \t]*[\r\n])')
_SPACE = re.compile(r"[ \t\r\n]*")
_MOST_WRAPPERS = 6  # objects around a list of records
_CHUNK = 1 << 16  # the fewest characters that are read at once
_MARGIN = 32  # A fault this near the end of what is read may be only a value that is cut short.
_DECODER = json.JSONDecoder(parse_int=str)  # Only where a value ends is wanted.


def is_by_line(opening: str) -> bool:
    """Tell from a file's opening whether it has a record on each line."""
    return not _NOT_BY_LINE.match(opening)


class _Cursor:
    """A position in a JSON file, which holds little more of it than the value there."""

    def __init__(self, opening: str, stream: TextIO, file: str) -> None:
        self._text, self._stream, self._file = opening, stream, file
        self._at, self._line = 0, 1

    def fault(self, reason: str, at: int | None = None) -> InputError:
        line = self._line + self._text.count("\n", 0, self._at if at is None else at)
        return InputError(f"{self._file}, line {line}: {reason}.")

    def _read_more(self) -> bool:
        held = len(self._text) - self._at
        if held > MOST_RECORD_BYTES:
            raise self.fault(f"a record is over {MOST_RECORD_BYTES >> 20} MiB, or never ends")
        if more := self._stream.read(max(_CHUNK, min(held, MOST_RECORD_BYTES + 1 - held))):
            self._line += self._text.count("\n", 0, self._at)
            self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)

    def peek(self) -> str:
        """Return the next character that is not a space, or "" at the end of the file."""
        while True:
            self._at = _SPACE.match(self._text, self._at).end()  # type: ignore[union-attr]
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def skip(self, mark: str) -> bool:
        if is_there := self.peek() == mark:
            self._at += 1
        return is_there

    def value(self) -> str:
        """Step over the next value, and return its text."""
        self.peek()
        while True:
            try:
                end = _DECODER.raw_decode(self._text, self._at)[1]
            except json.JSONDecodeError as error:
                is_cut = "Unterminated" in error.msg or error.pos + _MARGIN > len(self._text)
                if not (is_cut and self._read_more()):
                    cause = error.msg.removesuffix(" at").removesuffix(" starting")
                    raise self.fault(f"this is not valid JSON ({cause})", error.pos) from None
            except RecursionError:
                raise self.fault("a record is nested too deeply") from None
            else:
                if end + _MARGIN <= len(self._text) or not self._read_more():
                    start, self._at = self._at, end
                    return self._text[start:end]


class _Part(NamedTuple):
    """A value inside a top-level object."""

    path: str  # its keys, as a.b.c
    text: str | None  # None where a list starts
    is_item: bool = False  # of the list at `path`


def _steps(cursor: _Cursor, closing: str) -> Iterator[None]:
    """Stop at each member of the array or object that has just been opened."""
    if cursor.skip(closing):
        return
    yield
    while cursor.skip(","):
        yield
    if not cursor.skip(closing):
        raise cursor.fault(f"this is not valid JSON (',' or '{closing}' is needed here)")


def _top_level(cursor: _Cursor) -> Iterator[None]:
    """Stop at each value. Several arrays may follow each other, as an API's pages do."""
    while cursor.peek():
        if cursor.skip("["):
            yield from _steps(cursor, "]")
        else:
            yield


def _parts(cursor: _Cursor, keys: tuple[str, ...] = ()) -> Iterator[_Part]:
    """Take a value apart, so that only one item of a list is held at a time."""
    path = ".".join(keys)
    if len(keys) < _MOST_WRAPPERS and cursor.skip("{"):
        for _ in _steps(cursor, "}"):
            key = cursor.value()
            if not (key.startswith('"') and cursor.skip(":")):
                raise cursor.fault("this is not valid JSON (a key and ':' are needed here)")
            yield from _parts(cursor, (*keys, json.loads(key)))
    elif cursor.skip("["):
        yield _Part(path, None)
        yield from (_Part(path, cursor.value(), True) for _ in _steps(cursor, "]"))
    else:
        yield _Part(path, cursor.value())


def objects_in_parts(stream: TextIO, file: str) -> Iterator[Iterator[_Part]]:
    """Yield the parts of each top-level object. They must be used up before the next object's."""
    cursor = _Cursor("", stream, file)
    return (_parts(cursor) for _ in _top_level(cursor))


def _wrapped_records(stream: TextIO, file: str, path: str) -> Iterator[str]:
    for number, parts in enumerate(objects_in_parts(stream, file), 1):
        has_list = False
        for part in parts:
            if plain_name(part.path) == plain_name(path):
                has_list |= part.text is None
                if part.is_item and part.text:
                    yield part.text
        if not has_list:
            raise InputError(f"{file}: object {number} has no list {path!r} to hold its records.")


def records_of(stream: TextIO, file: str, path: str | None = None) -> Iterator[str]:
    """Yield each record's JSON. With a `path`, the records are the items of the lists there."""
    if path:
        return _wrapped_records(stream, file, path)
    opening = stream.read(OPENING_CHARACTERS)
    if not is_by_line(opening):
        cursor = _Cursor(opening, stream, file)
        return (cursor.value() for _ in _top_level(cursor))
    return filter(str.strip, chain(io.StringIO(opening + stream.readline(), newline=""), stream))


def json_records(stream: TextIO, file: str, path: str | None) -> Iterator[Record]:
    """Yield each record as one column, which holds its JSON."""
    return ([text] for text in records_of(stream, file, path))
