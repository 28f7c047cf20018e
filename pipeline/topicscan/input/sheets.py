"""Find the table in a workbook: its sheet, its header and its rows."""

import io
from collections.abc import Iterator, Sequence
from datetime import date, time, timedelta
from decimal import Decimal
from itertools import islice
from typing import Any, NamedTuple

from python_calamine import (
    CalamineError,
    CalamineWorkbook,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from topicscan.engine.progress import log
from topicscan.input.files import Files
from topicscan.input.shards import Shard
from topicscan.input.workbook_size import check_size
from topicscan_udfs.errors import InputError
from topicscan_udfs.input.delimited import MOST_TITLE_LINES
from topicscan_udfs.input.names import plain_name


class Sheet(NamedTuple):
    header: list[str]
    rows: Iterator[list[Any]]  # those under the header that are not blank


def cell_text(value: Any) -> str | None:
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


def _filled(rows: Iterator[list[Any]]) -> Iterator[list[Any]]:
    for row in rows:
        if row.count("") < len(row) and any(str(cell).strip() for cell in row):
            yield row


def _under_header(book: CalamineWorkbook, name: str, files: Files) -> Sheet | list[str]:
    """Or else the fullest of the first rows, if no row names a text column."""
    rows = _filled(book.get_sheet_by_name(name).iter_rows())
    top = [*islice(rows, MOST_TITLE_LINES)]
    lines = [[(cell_text(cell) or "").strip() for cell in row] for row in top]
    texts, wanted = (
        {*map(plain_name, each)} for each in (files.settings.text_columns, files.asked_for)
    )

    def fit(number: int) -> tuple[int, bool]:
        """A title may be the very name of a column, but it stands alone in its row."""
        names = {*map(plain_name, filter(None, lines[number]))}
        return len(names & wanted), len(names) > 1

    headers = [number for number, line in enumerate(lines) if texts & {*map(plain_name, line)}]
    if not headers:
        return [*filter(None, max(lines, key=lambda line: sum(map(bool, line)), default=[]))]
    best = max(headers, key=fit)
    return Sheet(lines[best], (row for part in (top[best + 1 :], rows) for row in part))


def _candidates(book: CalamineWorkbook, wanted: str | None, file: str) -> Sequence[str]:
    sheets = [each for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
    if wanted is None:
        return [each.name for each in sheets if each.visible == SheetVisibleEnum.Visible]
    names = [each.name for each in sheets]
    if not (found := [name for name in names if plain_name(name) == plain_name(wanted)]):
        listed = ", ".join(map(repr, names))
        raise InputError(f"{file} has no sheet {wanted!r}. It has {listed}. Check --sheet.")
    return [wanted] if wanted in found else found


def open_sheet(files: Files, shard: Shard) -> Sheet:
    """The one that --sheet names, or else the only visible one that has a text column."""
    file, text = str(shard.location), files.settings.text_columns[0]
    try:
        check_size(data := shard.location.read(), file)
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        names = _candidates(book, files.settings.sheet, file)
        found = {name: _under_header(book, name, files) for name in names}
    except (CalamineError, OSError) as error:
        raise InputError(f"Cannot read {file} as a workbook: {error}.") from None
    sheets = {name: each for name, each in found.items() if isinstance(each, Sheet)}
    if len(sheets) > 1:
        raise InputError(
            f"{file} has the column {text!r} in the sheets {', '.join(map(repr, sheets))}. "
            "Choose one with --sheet."
        )
    if not sheets:
        seen = " ".join(
            f"The sheet {name!r} has {str(row)[1:-1][:300] or 'no cells'}."
            for name, row in islice(found.items(), 5)
        )
        raise InputError(f"{file} has no header that names the column {text!r}. {seen}")
    [(name, sheet)] = sheets.items()
    if len(found) > 1 and shard == files.shards[0]:
        log.info("Reading the sheet %r of %s. --sheet names another.", name, file)
    return sheet
