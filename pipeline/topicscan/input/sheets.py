"""Find the tables in a workbook: their sheets, headers and rows."""

import io
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import date, time, timedelta
from decimal import Decimal
from itertools import islice
from typing import NamedTuple
from xml.etree.ElementTree import ParseError

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from topicscan.engine.progress import log
from topicscan.input.files import Files
from topicscan.input.layout import request_of
from topicscan.input.shards import Shard
from topicscan.input.workbook_cells import Cell, is_open_document, special_cells
from topicscan.input.workbook_size import check_size
from topicscan_udfs.errors import InputError
from topicscan_udfs.input.layout import (
    NO_HEADER_ADVICE,
    TOP_ROWS,
    Header,
    Request,
    header_at,
    naming_row,
    numbered_header,
)
from topicscan_udfs.input.names import plain_name

_EVERY_SHEET = "*"  # Excel allows it in no name.


class Sheet(NamedTuple):
    name: str
    place: str  # for messages
    header: Header
    rows: Iterator[list[object]]  # those under the header. A blank one has no cells.
    unsaved: list[int]  # the column of each formula under the header that has no value


def cell_text(value: object) -> str | None:
    """As a CSV file would have it. Excel stores every number as a float, ids too."""
    if isinstance(value, str):
        return value or None
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float):
        return f"{Decimal(repr(value)).normalize():f}"
    if isinstance(value, timedelta):
        minutes, seconds = divmod(round(abs(value.total_seconds())), 60)
        return f"{'-' * (value.days < 0)}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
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
    has_ranges = not is_open_document(data)
    sheet = book.get_sheet_by_name(name, load_merged_cells=has_ranges)
    unsaved, merged = special_cells(data, name)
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
    """Return those that --sheet names, or else the only visible one that has a text column."""
    file, text, wanted = str(shard.location), files.settings.text_columns[0], files.settings.sheets
    try:
        check_size(data := shard.location.read(), file)
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        names = _candidates(book, wanted, file)
        places = {name: f"{file} (sheet {name!r})" if len(names) > 1 else file for name in names}
        found = {
            name: _table_in(book, data, name, request_of(files), places[name]) for name in names
        }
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
        log.info(
            "Reading %s of %s. No header names %r in %s.",
            *(listed, file, text, ", ".join(map(repr, others))),
        )
    return sheets
