"""Read the tables that people fill in themselves: codebooks, check sheets and examples."""

import codecs
import csv
import io
import json
from collections.abc import Sequence
from itertools import chain
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from topicscan.input.small_files import (
    Line,
    PairNames,
    check_distinct,
    pairs_in,
    read_bytes,
    read_lines,
)
from topicscan_udfs.errors import InputError
from topicscan_udfs.readers.delimited import Dialect, read_start
from topicscan_udfs.readers.layout import Request, find_column, plain_name
from topicscan_udfs.readers.text_files import decode
from topicscan_udfs.runtime.locations import Location

Columns = dict[str, list[Any]]
_Table = tuple[Sequence[str], list[list[Any]]]  # the header, and the rows

_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_CODEBOOK = PairNames(
    ("label", "class", "name", "topic", "topic_name", "category", "theme", "code"),
    ("words", "keywords", "seeds", "description", "definition", "text", "query"),
)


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


def _table_in(file: Location, what: str, encoding: str, keys: Sequence[str]) -> _Table | None:
    name = file.name.lower().removesuffix(".gz")
    if name.endswith(_WORKBOOKS):
        found = (_delimited(_as_text(rows, ","), file, keys) for rows in _worksheets(file, what))
        tables = [*filter(None, found)]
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
    header, rows = _table_in(file, what, encoding, texts) or ([], [])
    found = {name: find_column(name, header, str(file)) for name in (*texts, *others)}
    if all(found[name] is None for name in texts):
        named = " or ".join(map(repr, dict.fromkeys(texts)))
        raise InputError(f"The {what} {file} has no header that names the column {named}.")
    return {name: [row[at] for row in rows] for name, at in found.items() if at is not None}


def _codebook_lines(file: Location) -> list[Line]:
    """Return a workbook's codebook as lines with tabs: its one sheet, or the one with a header."""
    sheets = _worksheets(file, "codebook")
    headed = [rows for rows in sheets if any(map(_CODEBOOK.indices, rows))]
    if len(chosen := headed or sheets) > 1:
        raise InputError(
            f"{file} has {len(chosen)} sheets. Head the codebook's columns, and no others, with "
            "'name' and 'description'."
        )
    lines = [
        (number, "\t".join(" ".join(cell.replace('"', " ").split()) for cell in row))
        for number, row in enumerate(chosen[0] if chosen else (), 1)
        if any(map(str.strip, row))
    ]
    return lines[1:] if lines and plain_name(lines[0][1]) in _CODEBOOK.keys else lines


def read_codebook(file: Location, encoding: str) -> dict[str, str]:
    """Return each name's description. A name with none stands for itself."""
    is_workbook = file.name.lower().endswith(_WORKBOOKS)
    lines = _codebook_lines(file) if is_workbook else read_lines(file, "codebook", encoding)
    pairs = pairs_in(lines, file, "codebook", _CODEBOOK)
    if not pairs:
        raise InputError(f"The codebook {file} has no names.")
    for line, name, _ in pairs:
        if not name:
            raise InputError(f"{file}, line {line}: the description has no name.")
    check_distinct(pairs, "name", file)
    return {name: words or name for _, name, words in pairs}
