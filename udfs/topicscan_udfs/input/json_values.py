"""Cut a JSON file into its records: its lines, the items of its array, or its indented objects."""

import io
import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import TextIO

import pyarrow as pa

from topicscan_udfs.engine.statuses import file_named
from topicscan_udfs.errors import InputError
from topicscan_udfs.input.decoding import decoding, open_files, record_batches

MOST_RECORD_BYTES = 256 << 20
OPENING_CHARACTERS = 1 << 12  # enough to tell whether a file has a record on each line

_NOT_BY_LINE = re.compile(r'\s*(?:\[\s*[\]{"]|\{[ \t]*[\r\n])')
_SPACE = re.compile(r"[ \t\r\n]*")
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


def _values(cursor: _Cursor) -> Iterator[str]:
    """Several arrays may follow each other, as the pages of an API's answer do."""
    while cursor.peek():
        if not cursor.skip("["):
            yield cursor.value()
        elif not cursor.skip("]"):
            yield cursor.value()
            while cursor.skip(","):
                yield cursor.value()
            if not cursor.skip("]"):
                raise cursor.fault("this is not valid JSON (the array needs ',' or ']' here)")


def records_of(stream: TextIO, file: str) -> Iterator[str]:
    opening = stream.read(OPENING_CHARACTERS)
    if not is_by_line(opening):
        return _values(_Cursor(opening, stream, file))
    return filter(str.strip, chain(io.StringIO(opening + stream.readline(), newline=""), stream))


def json_records(
    batches: Iterable[pa.RecordBatch], encoding: str, cut_at: str
) -> Iterator[pa.RecordBatch]:
    """Each record's JSON, as `record_batches` gives it."""
    for source, stream in open_files(batches, encoding, cut_at):
        with decoding(file := file_named(source), encoding):
            yield from record_batches(source, zip(records_of(stream, file)), 1)
