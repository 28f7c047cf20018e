"""The lines of a CSV file, for a reader that must get past quotes which are not standard."""

import csv
import re
import tempfile
from collections.abc import Iterator
from functools import cache
from typing import IO, TextIO

# Far above the document limit, so that a long text is reported as too long and not as broken.
MOST_FIELD_CHARACTERS = 1 << 28
_LONG_ROW_CHARACTERS, _BLOCK_CHARACTERS = 1 << 20, 1 << 18

_INSIDE, _INSIDE_ESCAPED = r'(?:[^"]++|"")*+', r'(?:[^"\\]++|""|\\.?)*+'
_ESCAPE = re.compile(r'\\(["\\])')


@cache
def _quoted_field(separator: str, is_spaced: bool) -> re.Pattern[str]:
    spaces = " *+" * is_spaced
    return re.compile(rf'(?:^|(?<={re.escape(separator)})){spaces}"{_INSIDE_ESCAPED}"?', re.DOTALL)


def with_doubled_quotes(line: str, separator: str, is_spaced: bool, is_inside: bool = False) -> str:
    """From backslash escapes to the standard.

    The csv module's own `escapechar` would also eat the backslashes of C:\\temp, which Spark writes
    as they are in a field without quotes.
    """
    if "\\" not in line:
        return line

    def unescaped(field: re.Match[str]) -> str:
        return _ESCAPE.sub(lambda mark: '""' if mark[1] == '"' else "\\", field[0])

    return _quoted_field(separator, is_spaced).sub(unescaped, '"' * is_inside + line)[is_inside:]


def _replayed(spool: IO[str]) -> Iterator[str]:
    with spool:
        spool.seek(0)
        yield from spool


class Lines:
    """It keeps the lines of the row being read, so that a broken row can give them back."""

    def __init__(
        self, first: list[str], stream: TextIO, separator: str, is_spaced: bool, is_escaped: bool
    ) -> None:
        """`first` has the lines that were taken from `stream` already. `next_rows` gives them."""
        self.taken: list[str] = []
        self._first, self._stream = first, stream
        self._sources: list[Iterator[str]] = [stream]  # the last is read first
        self._separator, self._is_spaced, self._is_escaped = separator, is_spaced, is_escaped
        self._closing = re.compile(
            rf'{_INSIDE_ESCAPED if is_escaped else _INSIDE}"(.?)', re.DOTALL
        ).match

    def _next(self) -> str:
        while not (line := next(self._sources[-1], "")) and len(self._sources) > 1:
            self._sources.pop()
        return line

    def __iter__(self) -> Iterator[str]:
        taken, room = self.taken, 0
        while True:
            # The reader asks for a second line only while a quote is open.
            if not taken:
                room = _LONG_ROW_CHARACTERS
            elif room <= 0:
                room = self._characters_to_closing_quote()
            if not (line := self._next()):
                return
            room -= len(line)
            taken.append(line)
            if self._is_escaped:
                line = with_doubled_quotes(line, self._separator, self._is_spaced, len(taken) > 1)
            yield line

    def _characters_to_closing_quote(self) -> int:
        """Look ahead by way of the disk: an open quote would draw the whole file into memory."""
        spool = tempfile.TemporaryFile("w+", encoding="utf-8", newline="")  # noqa: SIM115
        size, closing = 0, None
        while not closing and size <= MOST_FIELD_CHARACTERS and (line := self._next()):
            size += spool.write(line)
            closing = self._closing(line) if '"' in line else None
        self._sources.append(_replayed(spool))
        if not closing or closing[1] not in ("", "\r", "\n", self._separator):
            raise csv.Error(f"no quote closes it in the next {size:,} characters")
        return size

    def next_rows(self) -> list[str]:
        """Between rows: many lines that probably end with a row, unless some were given back."""
        if len(self._sources) > 1:
            return []
        lines, self._first = self._first or self._stream.readlines(_BLOCK_CHARACTERS), []
        quotes, room = "".join(lines).count('"'), _BLOCK_CHARACTERS
        while quotes % 2 and room > 0 and (line := self._stream.readline()):
            lines.append(line)
            quotes, room = quotes + line.count('"'), room - len(line)
        return lines

    def give_back(self, lines: list[str]) -> None:
        self._sources.append(iter(lines))

    @property
    def are_all_read_again(self) -> bool:
        return len(self._sources) == 1

    def give_back_all_but_first(self) -> None:
        self.give_back(self.taken[1:])
        self.taken.clear()
