"""Read the tables that people fill in themselves: codebooks, check sheets and examples."""

import codecs
import csv
import io
import json
import re
from collections.abc import Sequence
from itertools import chain
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from topicscan.input.small_files import (
    Line,
    Pair,
    check_distinct,
    read_bytes,
    read_lines,
)
from topicscan_udfs.errors import InputError
from topicscan_udfs.readers.delimited import Dialect, read_start
from topicscan_udfs.readers.layout import Request, find_column, plain_name
from topicscan_udfs.readers.text_files import decode
from topicscan_udfs.runtime.locations import Location

Columns = dict[str, list[Any]]
_Row = tuple[int, list[str]]  # its line, and its cells
_Table = tuple[Sequence[str], list[list[Any]]]  # the header, and the rows

_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
# The words of which a codebook's headings are made.
_OF_NAMES = r"(label|class|name|topic|categor(y|ie)|theme|code|reason|issue|id)s?"
_SURELY_OF_WORDS = r"(word|keyword|seed|description|definition)s?"
_OF_WORDS = rf"{_SURELY_OF_WORDS}|(text|query|note|example|meaning|detail|explanation)s?"
_MOST_TITLE_ROWS = 50


def _worksheets(file: Location, what: str) -> list[list[list[str]]]:
    from topicscan.input.workbooks import all_cells  # It brings in Spark's modules.

    return all_cells(read_bytes(file, what), str(file))


def _as_text(rows: Sequence[Sequence[str]], separator: str) -> str:
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(rows)
    return text.getvalue()


def _delimited(text: str, file: Location, keys: Sequence[str]) -> _Table | None:
    """Return the table whose header has one of the `keys`, or None if no header does."""
    stream, dialect = io.StringIO(text, newline=""), Dialect(Request(keys, keys, header_rows=1))
    try:
        start = read_start(stream, dialect, str(file))
    except InputError:
        return None
    if not start:
        return None
    header = start.header.rows[0]
    reader = dialect.reader(chain(start.below, stream), start.separator, True, start.is_spaced)
    rows = []
    try:
        for row in reader:
            if any(map(str.strip, row[len(header) :])):
                raise csv.Error(f"the row has {len(row)} fields, and the header has {len(header)}")
            # Excel leaves out the empty cells that end a row.
            rows.append([*row, *[""] * len(header)][: len(header)])
    except csv.Error as error:
        raise InputError(f"{file}, line {start.line + reader.line_num}: {error}.") from None
    return header, rows


def _of_records(records: Sequence[dict[str, Any]]) -> _Table:
    header = [*dict.fromkeys(chain.from_iterable(records))]
    return header, [[*map(record.get, header)] for record in records]


def _table_in(
    file: Location, what: str, encoding: str, keys: Sequence[str], others: Sequence[str]
) -> _Table | None:
    name = file.name.lower().removesuffix(".gz")
    if name.endswith(_WORKBOOKS):
        found = (_delimited(_as_text(rows, ","), file, keys) for rows in _worksheets(file, what))
        tables = [*filter(None, found)]
        tables = [each for each in tables if {*map(plain_name, each[0])} & {*others}] or tables[:1]
        if len(tables) > 1:
            raise InputError(f"{file} has rows in {len(tables)} sheets. Put them all in one.")
        return tables[0] if tables else None
    data = read_bytes(file, what)
    # Our own sheets are marked as UTF-8, whatever the encoding of INPUT is.
    encoding = "utf-8" if data.startswith(codecs.BOM_UTF8) else encoding
    try:
        if name.endswith(".parquet"):
            return _of_records(pq.read_table(pa.BufferReader(data), use_threads=False).to_pylist())
        text = decode(data, str(file), encoding)
        if name.endswith((".jsonl", ".ndjson")):
            return _of_records(
                [dict(json.loads(line)) for line in text.split("\n") if line.strip()]
            )
    except InputError:
        raise
    except (ValueError, TypeError, OSError) as error:
        raise InputError(f"Cannot read the {what} {file}: {error}.") from None
    return _delimited(text, file, keys)


def read_columns(
    file: Location, what: str, encoding: str, texts: Sequence[str], others: Sequence[str]
) -> Columns:
    """Return those of the named columns that a table has. It must have one of the `texts`."""
    header, rows = _table_in(file, what, encoding, texts, others) or ([], [])
    found = {name: find_column(name, header, str(file)) for name in (*texts, *others)}
    if all(found[name] is None for name in texts):
        named = " or ".join(map(repr, dict.fromkeys(texts)))
        raise InputError(f"The {what} {file} has no header that names the column {named}.")
    return {name: [row[at] for row in rows] for name, at in found.items() if at is not None}


def _heads(cell: str, pattern: str) -> bool:
    """Tell whether a cell is a heading that ends in such a word, as "Category name" does."""
    words = re.split(r"[\s_]+", plain_name(cell))
    are_known = all(re.fullmatch(f"{_OF_NAMES}|{_OF_WORDS}", word) for word in words)
    return are_known and bool(re.fullmatch(pattern, words[-1]))


def _is_header(cells: Sequence[str]) -> bool:
    names, words, sure = (
        any(_heads(cell, kind) for cell in cells)
        for kind in (_OF_NAMES, _OF_WORDS, _SURELY_OF_WORDS)
    )
    return sum(map(bool, cells)) > 1 and (sure or (names and words))


def _header_at(rows: Sequence[_Row]) -> int | None:
    return next(
        (at for at, (_, row) in enumerate(rows[:_MOST_TITLE_ROWS]) if _is_header(row)), None
    )


def _split(
    lines: Sequence[Line], separator: str, file: Location, strict: bool = True
) -> list[_Row]:
    texts = (f"{text}\n" for _, text in lines)
    reader = csv.reader(texts, delimiter=separator, skipinitialspace=True, strict=strict)
    try:
        return [(lines[reader.line_num - 1][0], [*map(str.strip, row)]) for row in reader]
    except csv.Error as error:
        raise InputError(f"{file} has a quote that is not closed properly ({error}).") from None


def _rows_of_json(lines: Sequence[Line], file: Location) -> list[_Row]:
    try:
        header, records = _of_records([dict(json.loads(text)) for _, text in lines])
    except (ValueError, TypeError) as error:
        raise InputError(f"{file} does not have a JSON object on each line: {error}.") from None

    def cell(value: object) -> str:
        parts = value if isinstance(value, list) else [value]
        return " ".join(str(part) for part in parts if part is not None)

    rows = ([*map(cell, record)] for record in records)
    return [(0, [*header]), *zip((number for number, _ in lines), rows, strict=True)]


def _rows_of_text(file: Location, encoding: str) -> list[_Row]:
    """Cut lines at the header's separator, or else at a tab, a CSV file's comma, or a colon."""
    lines = read_lines(file, "codebook", encoding)
    if lines and lines[0][1].lstrip().startswith("{"):
        return _rows_of_json(lines, file)
    for at, line in enumerate(lines[:_MOST_TITLE_ROWS]):
        # A line such as "coding: python, class, query" is data.
        for separator in "" if ":" in line[1] else "\t,;|":
            if _header_at(_split([line], separator, file, strict=False)) is not None:
                return _split(lines[at:], separator, file)
    if any("\t" in text for _, text in lines):
        return [(number, [cell.strip(' "') for cell in text.split("\t")]) for number, text in lines]
    if not file.name.lower().endswith((".csv", ".csv.gz")):
        return [(n, [cell.strip(' "') for cell in text.split(":", 1)]) for n, text in lines]
    first = re.search("[,;]", re.sub('"[^"]*"', "", "".join(text for _, text in lines)))
    rows = _split(lines, first[0] if first else ",", file)
    return [(number, [name, ", ".join(filter(None, rest))]) for number, (name, *rest) in rows]


def _rows_of_workbook(file: Location) -> list[_Row]:
    """Return the rows of the one sheet, or of the one with a header."""
    sheets = [
        [(n, [*map(str.strip, row)]) for n, row in enumerate(rows, 1) if any(map(str.strip, row))]
        for rows in _worksheets(file, "codebook")
    ]
    if len(chosen := [rows for rows in sheets if _header_at(rows) is not None] or sheets) > 1:
        raise InputError(
            f"{file} has {len(chosen)} sheets. Head the codebook's columns, and no others, with "
            "'name' and 'description'."
        )
    rows = chosen[0] if chosen else []
    has_title = len(rows) > 2 and not any(rows[0][1][1:]) and rows[1][0] > rows[0][0] + 1
    return rows[1:] if has_title else rows


def _under_header(header: Sequence[str], rows: Sequence[_Row], file: Location) -> list[Pair]:
    """Take the names from the column that has them, and join all that describe them."""
    for number, row in rows:
        if any(row[len(header) :]):
            raise InputError(
                f"{file}, line {number} has {len(row)} field(s), and the header has {len(header)}. "
                "Put quotes around a text that holds the separator."
            )
    table = [[*row, *[""] * len(header)] for _, row in rows]
    words = [at for at, cell in enumerate(header) if _heads(cell, _OF_WORDS)]
    others = [at for at, cell in enumerate(header) if cell and at not in words]
    headed = [at for at in others if _heads(header[at], _OF_NAMES)] or others
    # Beside the names there may be ids or codes.
    spelt = [at for at in headed if not re.fullmatch("(?i)id|codes?", header[at])] or headed
    if len(spelt) != 1:
        raise InputError(f"{file} has the columns {header}. Head just one of them 'name'.")
    return [
        Pair(number, row[spelt[0]], ", ".join(filter(None, map(row.__getitem__, words))))
        for (number, _), row in zip(rows, table, strict=True)
    ]


def _without_header(rows: Sequence[_Row], file: Location) -> list[Pair]:
    if any(any(row[2:]) for _, row in rows):
        raise InputError(
            f"{file} has more than two columns. Head two of them 'name' and 'description'."
        )
    if rows and not any(any(row[1:]) for _, row in rows):  # Its one column may have a heading.
        if _heads(first := rows[0][1][0], _SURELY_OF_WORDS):
            raise InputError(f"{file} has only the column {first!r}. Add 'name'.")
        rows = rows[1:] if _heads(first, _OF_NAMES) else rows
    return [Pair(number, name, "".join(rest)) for number, (name, *rest) in rows]


def read_codebook(file: Location, encoding: str) -> dict[str, str]:
    """Return each name's description. A name with none stands for itself."""
    is_workbook = file.name.lower().endswith(_WORKBOOKS)
    rows = _rows_of_workbook(file) if is_workbook else _rows_of_text(file, encoding)
    if (at := _header_at(rows if is_workbook else rows[:1])) is None:
        pairs = _without_header(rows, file)
    else:
        pairs = _under_header(rows[at][1], rows[at + 1 :], file)
    if not pairs:
        raise InputError(f"The codebook {file} has no names.")
    for line, name, _ in pairs:
        if not name:
            raise InputError(f"{file}, line {line}: the description has no name.")
    check_distinct(pairs, "name", file)
    return {" ".join(name.split()): " ".join((words or name).split()) for _, name, words in pairs}
