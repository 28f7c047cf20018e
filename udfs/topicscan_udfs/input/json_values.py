"""Cut a JSON file into its records: its lines, the items of its array, or its indented objects."""

import io
import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple, TextIO

import pyarrow as pa

from topicscan_udfs.engine.statuses import file_named
from topicscan_udfs.errors import InputError
from topicscan_udfs.input.decoding import decoding, open_files, record_batches
from topicscan_udfs.input.names import plain_name

MOST_RECORD_BYTES = 256 << 20
OPENING_CHARACTERS = 1 << 12  # enough to tell whether a file has a record on each line

_NOT_BY_LINE = re.compile(r'\s*(?:\[\s*[\]{"]|\{[ \t]*[\r\n])')
_SPACE = re.compile(r"[ \t\r\n]*")
_MOST_WRAPPERS = 6  # objects around a list of records
_CHUNK = 1 << 16
_MARGIN = 32  # A fault this near the end of what is read may be only a value that is cut short.
_DECODER = json.JSONDecoder(parse_int=str)  # Only where a value ends is wanted.


def is_by_line(opening: str) -> bool:
    return not _NOT_BY_LINE.match(opening)


class _Cursor:
    """It holds little more of the file than the value that it is at."""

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
        """The next character that is not a space. It is empty at the end of the file."""
        while True:
            self._at = _SPACE.match(self._text, self._at).end()  # type: ignore[union-attr]
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def skip(self, mark: str) -> bool:
        is_there = self.peek() == mark
        self._at += is_there
        return is_there

    def value(self) -> str:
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


class Part(NamedTuple):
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


def _parts(cursor: _Cursor, keys: tuple[str, ...] = ()) -> Iterator[Part]:
    """Take a value apart, so that only one item of a list is held at a time."""
    path = ".".join(keys)
    if len(keys) < _MOST_WRAPPERS and cursor.skip("{"):
        for _ in _steps(cursor, "}"):
            if not ((key := cursor.value()).startswith('"') and cursor.skip(":")):
                raise cursor.fault("this is not valid JSON (a key and ':' are needed here)")
            yield from _parts(cursor, (*keys, json.loads(key)))
    elif cursor.skip("["):
        yield Part(path, None)
        yield from (Part(path, cursor.value(), True) for _ in _steps(cursor, "]"))
    else:
        yield Part(path, cursor.value())


def objects_in_parts(stream: TextIO, file: str) -> Iterator[Iterator[Part]]:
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
    """With a `path`, the records are the items of the list that each object has there."""
    if path:
        return _wrapped_records(stream, file, path)
    opening = stream.read(OPENING_CHARACTERS)
    if not is_by_line(opening):
        cursor = _Cursor(opening, stream, file)
        return (cursor.value() for _ in _top_level(cursor))
    return filter(str.strip, chain(io.StringIO(opening + stream.readline(), newline=""), stream))


def json_records(
    batches: Iterable[pa.RecordBatch], encoding: str, cut_at: str, path: str | None
) -> Iterator[pa.RecordBatch]:
    """Each record's JSON, as `record_batches` gives it."""
    for source, stream in open_files(batches, encoding, cut_at):
        with decoding(file := file_named(source), encoding):
            yield from record_batches(source, zip(records_of(stream, file, path)), 1)
