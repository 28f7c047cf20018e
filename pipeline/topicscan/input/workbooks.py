"""Read workbooks on the driver, since one cannot be read in parts.

Calamine gives the cells. What it does not tell comes from the XML: formulas without values, and
merged cells in OpenDocument.
"""

import io
import posixpath
import re
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import accumulate, islice, repeat
from typing import NamedTuple
from xml.etree.ElementTree import Element, ParseError, fromstring, iterparse

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    SheetTypeEnum,
    SheetVisibleEnum,
)
from xlsxwriter.utility import xl_cell_to_rowcol

from topicscan.input.files import Files, SkippedRows, as_list
from topicscan.input.shards import Shard, total_size
from topicscan.spark.cluster import from_arrow, session_with
from topicscan.spark.progress import log
from topicscan_udfs.errors import InputError
from topicscan_udfs.readers.layout import (
    NO_HEADER_ADVICE,
    TOP_ROWS,
    Body,
    Header,
    Request,
    Skipped,
    header_at,
    naming_row,
    numbered_header,
    plain_name,
)
from topicscan_udfs.readers.text_files import ROW, source_of
from topicscan_udfs.runtime.jobs import SOURCE

Cell = tuple[int, int]  # its row and column, from 0

MOST_BYTES = 1 << 30  # once unpacked, since the driver holds it all
_BATCH_BYTES, _MOST_BATCH_ROWS = 4 << 20, 10_000
_SHEET = "sheet"  # the column of each row's sheet, unless the input has one of this name
_LEAST_ROUNDED = 1e15  # Excel keeps 15 digits of a number.
_EVERY_SHEET = "*"  # Excel allows it in no name.

_COMPOUND_FILE = bytes.fromhex("d0cf11e0")  # how an .xls file starts, which is not packed
_CHUNK_BYTES = 1 << 22
_END_OF_STRING = re.compile(rb"</(?:\w{1,20}:)?si>")
_USE_OF_STRING = re.compile(rb"""t=["']s["'][^<>]{0,200}>\s{0,200}<(?:\w{1,20}:)?v>(\d{1,9})<""")
_HAS_FORMULA = re.compile(rb"[<:]f[ >/]")
_HAS_FORMULA_OR_MERGE = re.compile(rb""":formula=|rows-spanned=["'](?!1["'])""")
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_VALUE_TYPE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}value-type"
_OPEN_DOCUMENT_PART, _EXCEL_PART = "content.xml", "xl/workbook.xml"


def _too_large(what: str) -> InputError:
    return InputError(
        f"{what} over {MOST_BYTES >> 20:,} MiB, which is the limit for workbooks. "
        "Save the rows as CSV, which has none."
    )


def _chunks(archive: zipfile.ZipFile, part: zipfile.ZipInfo) -> Iterator[bytes]:
    part.file_size = 2 * MOST_BYTES  # Python would stop at the size that the part claims.
    with archive.open(part) as stream:
        while chunk := stream.read(_CHUNK_BYTES):
            yield chunk


def _holds_strings(part: zipfile.ZipInfo) -> bool:
    return part.filename.lower().endswith("sharedstrings.xml")


def _sizes(archive: zipfile.ZipFile) -> Iterator[int]:
    """Yield the workbook's unpacked size in pieces. A shared string counts at each use."""
    lengths = np.zeros(1, np.int64)
    for part in sorted(archive.infolist(), key=lambda part: not _holds_strings(part)):
        ends, done = [0], 0
        for chunk in _chunks(archive, part):
            yield len(chunk)
            if _holds_strings(part):
                ends += (done + end.end() for end in _END_OF_STRING.finditer(chunk))
                done += len(chunk)
            else:
                uses = np.array([*map(int, _USE_OF_STRING.findall(chunk))], np.int64)
                yield int(lengths.take(uses, mode="clip").sum())
        if _holds_strings(part):
            lengths = np.diff([*ends, done])


def _check_size(data: bytes, file: str) -> None:
    """Refuse a workbook that is damaged, or that would fill the driver's memory."""
    if data.startswith(_COMPOUND_FILE):
        return
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            claimed = sum(part.file_size for part in archive.infolist())
            totals = accumulate(_sizes(archive))
            is_too_large = claimed > MOST_BYTES or any(total > MOST_BYTES for total in totals)
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError) as error:
        raise InputError(
            f"Cannot read {file} as a workbook ({error}). It may be damaged, or of another format "
            "than its name says. Open it in a spreadsheet program, and save it as .xlsx."
        ) from None
    if is_too_large:
        raise _too_large(f"{file} unpacks to")


class _SpecialCells(NamedTuple):
    unsaved: list[Cell]  # formulas that no program has calculated
    merged: list[tuple[Cell, Cell]]  # each range's first and last cell


def _has_part(data: bytes, name: str) -> bool:
    return data.startswith(b"PK") and name in zipfile.ZipFile(io.BytesIO(data)).namelist()


def _excel_rows(xml: bytes) -> Iterator[tuple[int, Element]]:
    number = -1
    for _, element in iterparse(io.BytesIO(xml)):
        if element.tag.endswith("}row"):
            number = int(element.get("r", number + 2)) - 1
            yield number, element
            element.clear()


def _excel_formulas(archive: zipfile.ZipFile, sheet: str) -> list[Cell]:
    """Return the cells of the sheet's formulas that have no saved value."""
    book = fromstring(archive.read(_EXCEL_PART))
    links = fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {link.get("Id"): link.get("Target", "") for link in links}
    entry = next(each for each in book.iterfind(".//{*}sheet") if each.get("name") == sheet)
    target = next(targets[value] for key, value in entry.items() if key.endswith("}id"))
    xml = archive.read(posixpath.normpath(posixpath.join("/xl", target)).lstrip("/"))
    if not _HAS_FORMULA.search(xml):
        return []
    unsaved, zeros, calculated = [], defaultdict(list), set()
    for number, row in _excel_rows(xml):
        column = -1
        for cell in row:
            column = xl_cell_to_rowcol(name)[1] if (name := cell.get("r")) else column + 1
            if cell.find("{*}f") is None or cell.get("t") == "inlineStr":
                continue
            value = cell.findtext("{*}v")
            if value is None or (value == "" and cell.get("t") != "str"):
                unsaved.append((number, column))
            elif value == "0" and cell.get("t", "n") == "n":
                zeros[column].append((number, column))
            else:
                calculated.add(column)
    # XlsxWriter, and so pandas, saves 0 for every formula, and asks for a calculation on opening.
    if any(each.get("fullCalcOnLoad") in ("1", "true") for each in book.iterfind("{*}calcPr")):
        unsaved += (cell for column in zeros.keys() - calculated for cell in zeros[column])
    return unsaved


def _open_document_cells(xml: bytes, sheet: str) -> _SpecialCells:
    found, name, row = _SpecialCells([], []), None, 0
    if not _HAS_FORMULA_OR_MERGE.search(xml):
        return found
    for event, element in iterparse(io.BytesIO(xml), ("start", "end")):
        if event == "start" and element.tag == f"{_TABLE}table":
            name, row = element.get(f"{_TABLE}name"), 0
        elif event == "end" and element.tag == f"{_TABLE}table-row":
            column = 0
            for cell in element if name == sheet else ():
                if (height := int(cell.get(f"{_TABLE}number-rows-spanned", 1))) > 1:
                    found.merged.append(((row, column), (row + height - 1, column)))
                if cell.get(f"{_TABLE}formula") and not (cell.get(_VALUE_TYPE) or len(cell)):
                    found.unsaved.append((row, column))
                column += int(cell.get(f"{_TABLE}number-columns-repeated", 1))
            row += int(element.get(f"{_TABLE}number-rows-repeated", 1))
            element.clear()
    return found


def _special_cells(data: bytes, sheet: str) -> _SpecialCells:
    """Find a sheet's special cells in the workbook's XML. The binary formats have none to give."""
    if _has_part(data, _OPEN_DOCUMENT_PART):
        xml = zipfile.ZipFile(io.BytesIO(data)).read(_OPEN_DOCUMENT_PART)
        return _open_document_cells(xml, sheet)
    if _has_part(data, _EXCEL_PART):
        return _SpecialCells(_excel_formulas(zipfile.ZipFile(io.BytesIO(data)), sheet), [])
    return _SpecialCells([], [])


class Sheet(NamedTuple):
    """The table in one sheet."""

    name: str
    place: str  # for messages
    header: Header
    rows: Iterator[list[object]]  # those under the header. A blank one has no cells.
    unsaved: list[int]  # the column of each formula under the header that has no value


def cell_text(value: object) -> str | None:
    """Return a cell as a CSV file would have it. Excel stores all numbers as floats, ids too."""
    if isinstance(value, str):
        return value or None
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float):
        return f"{Decimal(repr(value)).normalize():f}"
    if isinstance(value, timedelta):
        minutes, seconds = divmod(round(abs(value.total_seconds())), 60)
        sign = "-" if value.days < 0 else ""
        return f"{sign}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    assert isinstance(value, int | date | time)
    return str(value)


def _rows(sheet: CalamineSheet, merged: Sequence[tuple[Cell, Cell]]) -> Iterator[list[object]]:
    """Yield the rows from the sheet's first, with a merged cell's value in each of its rows."""
    if sheet.start is None:
        return
    starting = defaultdict(list)
    for (top, column), (bottom, _) in merged:
        if bottom > top and 0 <= column - sheet.start[1] < sheet.width:
            starting[top].append((column - sheet.start[1], bottom))
    spanning: dict[int, tuple[object, int]] = {}  # by column: the value, and its last row
    for number, cells in enumerate(sheet.iter_rows()):
        row: list[object] = [*cells]
        is_blank = row.count("") == len(row) or not any(str(cell).strip() for cell in row)
        for column, bottom in starting.get(number, ()):
            spanning[column] = row[column], bottom
        for column, (value, bottom) in spanning.items():
            if number <= bottom:
                row[column] = value
        yield [] if is_blank else row


def _table_in(
    book: CalamineWorkbook, data: bytes, name: str, request: Request, place: str
) -> Sheet | list[str]:
    """Return the sheet's table, or else its fullest first row, if no row names a text column."""
    has_ranges = not _has_part(data, _OPEN_DOCUMENT_PART)
    sheet = book.get_sheet_by_name(name, load_merged_cells=has_ranges)
    unsaved, merged = _special_cells(data, name)
    merged = sheet.merged_cell_ranges if has_ranges else merged
    filled = ((number, row) for number, row in enumerate(_rows(sheet, merged)) if row)
    first_rows = dict(islice(filled, TOP_ROWS))
    top = [[(cell_text(cell) or "").strip() for cell in row] for row in first_rows.values()]
    if top and request.header_rows == 0:
        header = numbered_header(len(top[0]))
    elif found := naming_row(top, request):
        header = header_at(top, found[1], request, place)
    else:
        return [*filter(None, max(top, key=lambda row: sum(map(bool, row)), default=[]))]
    below = [*first_rows][header.end - 1] + 1 if header.end else 0
    left = sheet.start[1] if sheet.start else 0
    columns = [column - left for row, column in unsaved if row >= below]
    return Sheet(name, place, header, islice(_rows(sheet, merged), below, None), columns)


def _candidates(book: CalamineWorkbook, wanted: Sequence[str], file: str) -> list[str]:
    sheets = [each for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
    names, chosen = [each.name for each in sheets], set()
    for one in wanted or [_EVERY_SHEET]:
        if one == _EVERY_SHEET:
            chosen |= {each.name for each in sheets if each.visible == SheetVisibleEnum.Visible}
        elif found := [name for name in names if plain_name(name) == plain_name(one)]:
            chosen.add(one if one in found else found[0])
        else:
            listed = ", ".join(map(repr, names))
            raise InputError(f"{file} has no sheet {one!r}. It has {listed}. Check --sheet.")
    return [name for name in names if name in chosen]


def open_sheets(files: Files, shard: Shard) -> list[Sheet]:
    """Return the sheets that --sheet names, or else the only visible one with a text column."""
    file, text, wanted = str(shard.location), files.settings.text_columns[0], files.settings.sheets
    try:
        data = shard.location.read()
        _check_size(data, file)
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        names = _candidates(book, wanted, file)
        places = {name: f"{file} (sheet {name!r})" if len(names) > 1 else file for name in names}
        found = {name: _table_in(book, data, name, files.request, places[name]) for name in names}
    except (CalamineError, OSError, ParseError, KeyError) as error:
        raise InputError(f"Cannot read {file} as a workbook: {error}.") from None
    sheets = [each for each in found.values() if isinstance(each, Sheet)]
    others = {name: row for name, row in found.items() if not isinstance(row, Sheet)}
    listed = ", ".join(repr(sheet.name) for sheet in sheets)
    if len(sheets) > 1 and not wanted:
        raise InputError(
            f"{file} has the column {text!r} in the sheets {listed}. Give --sheet for each one to "
            f"read, or --sheet '{_EVERY_SHEET}' for them all."
        )
    if not sheets or (others and wanted and _EVERY_SHEET not in wanted):
        seen = " ".join(
            f"The sheet {name!r} has {str(row)[1:-1][:300] or 'no cells'}."
            for name, row in islice(others.items(), 5)
        )
        raise InputError(
            f"{file} has no header that names the column {text!r}. {seen} {NO_HEADER_ADVICE}"
        )
    if others and shard == files.shards[0]:
        unread = ", ".join(map(repr, others))
        log.info("Reading %s of %s. No header names %r in %s.", listed, file, text, unread)
    return sheets


def all_cells(data: bytes, file: str) -> list[list[list[str]]]:
    """Return the rows of each visible sheet that has any, as text."""
    try:
        _check_size(data, file)
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        sheets = [
            book.get_sheet_by_name(name, load_merged_cells=False)
            for name in _candidates(book, [], file)
        ]
    except CalamineError as error:
        raise InputError(f"Cannot read {file} as a workbook: {error}.") from None
    tables = (
        [[cell_text(cell) or "" for cell in row] for row in _rows(each, ())] for each in sheets
    )
    return [rows for rows in tables if any(rows)]


_ARROW_TYPES = {"string": pa.string(), "date": pa.date32(), "timestamp_ntz": pa.timestamp("us")}


def _type_of(kinds: set[type]) -> str:
    """Return Spark's type for cells of these kinds. To Excel, a day is the same as its midnight."""
    if kinds == {date}:
        return "date"
    return "timestamp_ntz" if datetime in kinds and kinds <= {date, datetime} else "string"


def _check_rounded_ids(cells: list[object], name: str, file: str) -> None:
    """Warn of ids that may have lost digits, and refuse if some have become the same."""
    long = [cell for cell in cells if isinstance(cell, float) and abs(cell) >= _LEAST_ROUNDED]
    message = (
        f"The column {name!r} of {file} has numbers of over 15 digits, which a workbook does not "
        "keep exactly. Export such ids as text."
    )
    if len({*long}) < len(long):
        raise InputError(f"{message} Some are now the same. --id-column names another column.")
    if long:
        log.warning("%s", message)


def _refuse_unsaved_formulas(sheet: Sheet, wanted: Sequence[str], body: Body) -> None:
    for name, indices in zip(wanted, body.indices, strict=True):
        if count := sum(map(sheet.unsaved.count, indices)):
            raise InputError(
                f"{sheet.place} has {count:,} formula(s) with no saved value in the column "
                f"{name!r}. Open the file in a spreadsheet program, recalculate it, and save it."
            )


def _cell(row: list[object], indices: Sequence[int], between: str) -> object:
    if len(indices) == 1:
        return row[indices[0]]
    return between.join(filter(None, (cell_text(row[at]) for at in indices)))


class _Cells(NamedTuple):
    """The records of all the sheets."""

    table: pa.Table  # the needed columns as text, named c0, c1 and so on, and the rows' places
    names: list[str]  # of the first sheet's columns
    types: dict[str, str]  # in Spark's words, of each needed column
    lists: list[str]  # the names that stand over several columns


def _read_cells(files: Files) -> _Cells:
    if total_size(files.shards) > MOST_BYTES:
        raise _too_large(f"The input {files.place} is")
    names: list[str] = []
    lists: list[str] = []
    kinds: dict[str, set[type]] = {}  # of the cells of each column that is needed
    tables: list[pa.Table] = []
    skipped: list[Skipped] = []
    for shard in files.shards:
        done = 0
        for sheet in open_sheets(files, shard):
            if not tables:
                names = files.usable_names(sheet.header.names(files.is_needed))
                kinds = {name: set() for name in names if files.is_needed(name)}
                lists = files.list_columns(sheet.header, [*kinds], sheet.place)
            body = Body(sheet.header, files.request, [*kinds], lists, sheet.place)
            _refuse_unsaved_formulas(sheet, [*kinds], body)
            records = body.records(sheet.rows)
            rows = [[*map(_cell, repeat(row), body.indices, body.between)] for row in records]
            skipped += body.skipped
            values = {_SHEET: pa.repeat(sheet.name, len(rows))}
            for number, name in enumerate(kinds):
                cells = [row[number] for row in rows]
                kinds[name].update(type(cell) for cell in cells if cell != "")
                if plain_name(name) == plain_name(files.id_column):
                    _check_rounded_ids(cells, name, sheet.place)
                values[f"c{number}"] = pa.array(map(cell_text, cells), pa.string())
            values[SOURCE] = pa.repeat(source_of(shard.location), len(rows))
            values[ROW] = pa.array(range(done, done + len(rows)), pa.int64())
            tables.append(pa.table(values))
            done += len(rows)
    SkippedRows().note(skipped)

    texts = {*map(plain_name, files.settings.text_columns)}
    types = {n: "string" if plain_name(n) in texts else _type_of(kinds[n]) for n in kinds}
    return _Cells(pa.concat_tables(tables), names, types, lists)


def workbook_table(files: Files) -> pa.Table:
    """Read a small workbook on the driver. Columns that nothing uses are null."""
    table, names, types, lists = _read_cells(files)
    values = {
        name: table[f"c{number}"].cast(_ARROW_TYPES[kind])
        for number, (name, kind) in enumerate(types.items())
        if name not in lists
    }
    return pa.table({name: values.get(name, pa.nulls(len(table))) for name in names})


def read_workbooks(files: Files) -> DataFrame:
    """Read the sheets of every workbook as one frame, with the first sheet's columns."""
    table, names, types, lists = _read_cells(files)
    batch_rows = max(1, min(_MOST_BATCH_ROWS, _BATCH_BYTES * len(table) // (table.nbytes + 1)))
    properties = {
        # Spark would otherwise put the rows in the query's plan, and copy them at every step.
        "spark.sql.execution.arrow.localRelationThreshold": 0,
        "spark.sql.execution.arrow.maxRecordsPerBatch": batch_rows,
    }
    read = {name: F.col(f"c{number}").cast(types[name]) for number, name in enumerate(types)}
    read |= {name: as_list(F.col(f"c{[*types].index(name)}")) for name in lists}
    columns = {name: read.get(name, F.lit(None)) for name in names}
    taken = [*names, *files.listing.shards[0].partition]
    if files.is_needed(_SHEET) and _SHEET not in map(plain_name, taken):
        columns[_SHEET] = F.col(_SHEET)
    frame = from_arrow(session_with(files.spark, properties), table.combine_chunks())
    return files.select(frame, columns, files.position_id())
