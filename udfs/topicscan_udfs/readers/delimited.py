"""Read standard CSV and TSV strictly: each file by its own header, and no row guessed at."""

import csv
import re
import tempfile
from _csv import Reader
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from itertools import islice, repeat
from typing import IO, Final, NamedTuple, TextIO

import pyarrow as pa

from topicscan_udfs.errors import InputError
from topicscan_udfs.readers.layout import (
    NO_HEADER_ADVICE,
    TOP_ROWS,
    Body,
    Cells,
    Header,
    Request,
    Skipped,
    header_at,
    naming_row,
    numbered_header,
    undecided_end,
)
from topicscan_udfs.readers.text_files import Block, Record, parse_files
from topicscan_udfs.runtime.jobs import Fault, fault

# Far above the document limit, so that a long text is reported as too long and not as broken.
_MOST_FIELD_CHARACTERS = 1 << 28
_LONG_ROW_CHARACTERS = 1 << 20  # Past this, an open quote's end is looked for before reading on.
_BLOCK_CHARACTERS = 1 << 18  # parsed at once, while no row needs care
_TOP_LINES, _TOP_CHARACTERS = 500, 1 << 20  # in which the header is looked for
_SEPARATORS = ",\t;|"

_INSIDE, _INSIDE_ESCAPED = r'(?:[^"]++|"")*+', r'(?:[^"\\]++|""|\\.?)*+'
_ESCAPE = re.compile(r'\\(["\\])')


class Dialect(NamedTuple):
    """How the user has said that the files are to be read."""

    request: Request
    encoding: str = "utf-8"
    separator: str | None = None
    quoted: bool = True
    is_tolerant: bool = False  # of broken rows
    is_escaped: bool = False  # A backslash, and not only a second quote, escapes a quote.

    def reader(self, lines: Iterable[str], separator: str, strict: bool, spaced: bool) -> Reader:
        csv.field_size_limit(_MOST_FIELD_CHARACTERS)
        quoting: Final = csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE
        return csv.reader(
            lines, delimiter=separator, quoting=quoting, strict=strict, skipinitialspace=spaced
        )


class Start(NamedTuple):
    """How a file starts."""

    header: Header
    separator: str
    is_spaced: bool  # as in "id, text": only then are spaces after a separator no part of a field
    line: int  # the header's last
    below: list[str]  # the lines under the header that were read to find it


@cache
def _quoted_field(separator: str, is_spaced: bool) -> re.Pattern[str]:
    spaces = " *+" if is_spaced else ""
    return re.compile(rf'(?:^|(?<={re.escape(separator)})){spaces}"{_INSIDE_ESCAPED}"?', re.DOTALL)


def _with_doubled_quotes(line: str, separator: str, is_spaced: bool, is_inside: bool) -> str:
    """Turn backslash escapes into standard ones. The line may start inside a quoted field.

    The csv module's own `escapechar` would also eat the backslashes of C:\\temp, which Spark writes
    as they are in a field without quotes.
    """
    if "\\" not in line:
        return line

    def unescaped(field: re.Match[str]) -> str:
        return _ESCAPE.sub(lambda mark: '""' if mark[1] == '"' else "\\", field[0])

    opening = '"' if is_inside else ""
    return _quoted_field(separator, is_spaced).sub(unescaped, opening + line)[len(opening) :]


def _replayed(spool: IO[str]) -> Iterator[str]:
    with spool:
        spool.seek(0)
        yield from spool


class _Lines:
    """A file's lines. The current row's are kept, so that a broken row can give them back."""

    def __init__(self, stream: TextIO, start: Start, is_escaped: bool) -> None:
        self.taken: list[str] = []
        self._first, self._stream = start.below, stream  # Only `next_rows` gives the first.
        self._sources: list[Iterator[str]] = [stream]  # the last is read first
        self._separator, self._is_spaced = start.separator, start.is_spaced
        self._is_escaped = is_escaped
        self._closing = re.compile(rf'{_INSIDE_ESCAPED if is_escaped else _INSIDE}"(.?)', re.DOTALL)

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
                line = _with_doubled_quotes(line, self._separator, self._is_spaced, len(taken) > 1)
            yield line

    def _characters_to_closing_quote(self) -> int:
        """Look ahead by way of the disk: an open quote would draw the whole file into memory."""
        spool = tempfile.TemporaryFile("w+", encoding="utf-8", newline="")  # noqa: SIM115
        size, closing = 0, None
        while not closing and size <= _MOST_FIELD_CHARACTERS and (line := self._next()):
            size += spool.write(line)
            closing = self._closing.match(line) if '"' in line else None
        self._sources.append(_replayed(spool))
        if not closing or closing[1] not in ("", "\r", "\n", self._separator):
            raise csv.Error(f"no quote closes it in the next {size:,} characters")
        return size

    def next_rows(self) -> list[str]:
        """Return many lines that probably end with a row, or none while some are given back."""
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


class _Top(NamedTuple):
    """A file's first rows that have cells, as one separator splits them."""

    rows: list[Cells]
    lines: list[range]  # of each row

    @property
    def is_even(self) -> bool:
        """Whether the first row has several cells, and most rows have as many."""
        widths = [*map(len, self.rows)]
        return bool(widths) and widths[0] > 1 and 2 * widths.count(widths[0]) > len(widths)


class _Misfit(list[str]):
    """A row of another width than the header's. It is broken, unless it is in a footer."""

    reason: str
    content: str


def _first_lines(stream: Iterator[str]) -> list[str]:
    lines, size, count = [], 0, 0
    for line in stream:
        lines.append(line)
        size, count = size + len(line), count + (not line.isspace())
        if count >= _TOP_LINES or size >= _TOP_CHARACTERS:
            break
    return lines


def _split(lines: list[str], dialect: Dialect, separator: str) -> _Top:
    """Split a file's first lines into rows, at this separator."""

    def standard(start: int, stop: int | None) -> Iterator[str]:
        for number, line in enumerate(islice(lines, start, stop)):
            if dialect.is_escaped:
                line = _with_doubled_quotes(line, separator, True, is_inside=number > 0)
            yield line

    top, at = _Top([], []), 0
    while at < len(lines) and len(top.rows) < TOP_ROWS:
        try:
            row = next(reader := dialect.reader(standard(at, None), separator, True, True))
        except csv.Error:  # A title need not be sound CSV.
            row = next(reader := dialect.reader(standard(at, at + 1), separator, False, True))
        if any(cells := [*map(str.strip, row)]):
            top.rows.append(cells)
            top.lines.append(range(at, at + reader.line_num))
        at += reader.line_num
    return top


def _only_separator(tops: dict[str, _Top], rows: dict[str, int], file: str) -> str:
    """Return the first of the separators in `rows`, if they all split their row alike."""
    readings: dict[tuple[str, ...], str] = {}
    for separator, at in rows.items():
        readings.setdefault(tuple(tops[separator].rows[at]), separator)
    first, *others = readings.values()
    if others:
        raise InputError(
            f"{file}, line {tops[first].lines[rows[first]].start + 1} can be split at "
            f"{' or at '.join(map(repr, readings.values()))}. Choose one with --separator."
        )
    return first


def read_start(stream: Iterator[str], dialect: Dialect, file: str) -> Start | None:
    """Find the header and the separator from a file's first lines. None if the file is blank."""
    lines, request = _first_lines(stream), dialect.request
    if not (text := "".join(lines).strip()):
        return None
    own = dialect.separator or ("\t" if ".tsv" in file.rpartition("/")[2].lower() else ",")
    others = [] if dialect.separator else [each for each in _SEPARATORS if each in text]
    tops = {each: _split(lines, dialect, each) for each in dict.fromkeys([own, *others])}

    if request.header_rows == 0:
        even = {each: 0 for each, top in tops.items() if top.is_even}
        separator = _only_separator(tops, even, file) if even else own
        width = len(next(iter(tops[separator].rows), [""]))
        return Start(numbered_header(width), separator, False, 0, lines)

    ranks = {
        each: (found[0], -top.lines[found[1]].start, found[1])  # fit, earliness and row
        for each, top in tops.items()
        if (found := naming_row(top.rows, request))
    }
    if not ranks:
        raise InputError(
            f"{file} has no header that names the column {request.texts[0]!r}. It starts with "
            f"{text[:120].splitlines()[0]!r}. Check the column's name, --separator and --encoding. "
            + NO_HEADER_ADVICE
        )
    best = max(ranks.values())[:2]
    rows = {each: rank[2] for each, rank in ranks.items() if rank[:2] == best}
    separator = _only_separator(tops, rows, file)
    top, at = tops[separator], rows[separator]
    header = header_at(top.rows, at, request, file)
    end = top.lines[header.end - 1].stop
    # A name may hold a separator and a space, as "Fast, or slow?" does.
    line = "".join(lines[number] for number in top.lines[at])
    is_spaced = line.count(f"{separator} ") > "\n".join(top.rows[at]).count(f"{separator} ")
    return Start(header, separator, is_spaced, end, lines[end:])


def _value(row: list[str], indices: Sequence[int], between: str) -> str | None:
    return between.join(filter(None, map(row.__getitem__, indices))) or None


def _block(
    lines: list[str], dialect: Dialect, start: Start, body: Body
) -> list[Block | list[str]] | None:
    """Parse many lines at once, or return None if any row needs care.

    Most files have no such row, and so cost little Python. Rows that may be a footer come singly.
    """
    if dialect.is_escaped and "\\" in "".join(lines):
        return None
    try:
        with_blanks = [*dialect.reader(lines, start.separator, True, start.is_spaced)]
    except csv.Error:
        return None
    rows = [*filter(None, with_blanks)]
    if set(map(len, rows)) != {body.width} or body.may_hold_header(rows):
        return None
    if body.width > 1 and not all(map(str.strip, map("".join, rows))):
        return None
    last = with_blanks[undecided_end(with_blanks) :]
    del rows[len(rows) - sum(map(bool, last)) :]
    columns = [
        [row[at] or None for row in rows]
        if not more
        else [_value(row, [at, *more], between) for row in rows]
        for (at, *more), between in zip(body.indices, body.between, strict=True)
    ]
    block = Block([pa.array(each, pa.string()) for each in columns], len(rows))
    return [block, *last] if rows else [*last]


def _rows(
    stream: TextIO, dialect: Dialect, start: Start, body: Body, file: str
) -> Iterator[list[str] | Fault | Block]:
    """Yield the rows under the header. After a broken quote, reading goes on at the next line."""
    lines = _Lines(stream, start, dialect.is_escaped)
    taken, number = lines.taken, start.line

    def escape_advice() -> str:
        if not (dialect.quoted and any('\\"' in line for line in taken)):
            return ""
        if dialect.is_escaped:
            return ' If \\" does not stand for a quote in this file, leave out --escape.'
        return ' If \\" stands for a quote, as in files that Spark writes, add --escape backslash.'

    def misfit(row: list[str]) -> _Misfit:
        found = _Misfit(row)
        found.content = "".join(taken)
        found.reason = (
            f"line {number}: the row has {len(row)} field(s) and the header has {body.width}."
            f"{escape_advice()} A text that holds {start.separator!r} or a line break must be in "
            "quotes; if the separator is another, give --separator."
        )
        return found

    while True:
        while many := lines.next_rows():
            if block := _block(many, dialect, start, body):
                number += len(many)
                yield from block
            else:
                lines.give_back(many)
        try:
            for row in dialect.reader(lines, start.separator, True, start.is_spaced):
                number += len(taken)
                # With no other column, a written "" is a document and not a blank row.
                if len(row) == body.width == 1 or any(map(str.strip, row)):
                    yield row if len(row) == body.width else misfit(row)
                else:
                    yield []
                taken.clear()
                if lines.are_all_read_again:
                    break
            else:
                return
        except csv.Error as error:
            number += 1
            advice = escape_advice() or (
                " Quotes inside a field must be doubled. If the file uses no quoting, add "
                "--set input.quoted=false."
            )
            reason = f"line {number}: a quoted field is not closed properly ({error}).{advice}"
            yield fault(file, reason, taken[0], dialect.is_tolerant)
            lines.give_back(taken[1:])
            taken.clear()


def file_records(
    stream: TextIO,
    file: str,
    dialect: Dialect,
    wanted: Sequence[str],
    lists: Sequence[str],
    report: Callable[[list[Skipped]], None],
) -> Iterator[Record | Block]:
    """Yield the wanted columns of one file's records, and then report the rows that it skipped."""
    if not (start := read_start(stream, dialect, file)):
        return
    body = Body(start.header, dialect.request, wanted, lists, file)
    for row in body.records(_rows(stream, dialect, start, body, file)):
        if isinstance(row, _Misfit):
            yield fault(file, row.reason, row.content, dialect.is_tolerant)
        elif isinstance(row, list):
            yield [*map(_value, repeat(row), body.indices, body.between)]
        else:
            yield row
    report(body.skipped)


def delimited_records(
    batches: Iterable[pa.RecordBatch],
    dialect: Dialect,
    wanted: Sequence[str],
    lists: Sequence[str],
    report: Callable[[list[Skipped]], None],
) -> Iterator[pa.RecordBatch]:
    """Yield the wanted columns, as `record_batches` gives them. An empty field is null."""
    parse = partial(file_records, dialect=dialect, wanted=wanted, lists=lists, report=report)
    return parse_files(batches, parse, len(wanted), dialect.encoding)
