"""A sheet as CSV or as an Excel workbook. No text is taken for a formula."""

import codecs
import csv
import io
import math
import re
import tempfile
import zipfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from xlsxwriter import Workbook
from xlsxwriter.exceptions import FileCreateError
from xlsxwriter.format import Format

from topicscan.output.records import ARCHIVE_COMMENT, DocumentCounts, Sheet
from topicscan.spark.driver import scratch_folder
from topicscan_udfs.errors import InputError


def _as_text(values: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return values as text: a float in its shortest spelling, a time with no needless digits."""
    text = values.cast(pa.string())
    if pa.types.is_timestamp(values.type):
        return pc.replace_substring_regex(text, r"(?:\.0+|(\.\d*[1-9])0*)Z?$", r"\1")
    return text


# CSV.


_SIGN = r"[=+\-@＝＋－＠]"
# Some spreadsheets start a cell at a semicolon, a tab or a line break, whatever the quotes say.
# They skip spaces and control characters too.
_BEFORE_FORMULA = re.compile(
    rf'^(?=[\s"\x00-\x1f]*+{_SIGN})'
    rf'|(?<=[;\t\r\n])(?=(?:(?![\t\r\n])[\s"\x00-\x1f])*+{_SIGN})'
)
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?")


def guarded(text: str) -> str:
    """Put a quote before whatever a spreadsheet would run as a formula."""
    return _BEFORE_FORMULA.sub("'", text)


def _cells(values: pa.ChunkedArray) -> list[str | None]:
    cells = _as_text(values).to_pylist()
    if pa.types.is_string(values.type) or pa.types.is_large_string(values.type):
        has_sign = pc.match_substring_regex(values, _SIGN).fill_null(False)
        for row in has_sign.to_numpy().nonzero()[0]:
            # The numbers of a CSV input are text here, and must stay numbers.
            if not _NEGATIVE_NUMBER.fullmatch(cells[row]):
                cells[row] = guarded(cells[row])
    return cells


def _lines(rows: Iterable[Iterable[str | None]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue().encode()


def csv_chunks(names: Sequence[str], tables: Iterable[pa.Table]) -> Iterator[bytes]:
    yield codecs.BOM_UTF8 + _lines([map(guarded, names)])  # Excel needs the mark to know UTF-8.
    for table in tables:
        yield _lines(zip(*map(_cells, table.columns), strict=True))


# Excel. XlsxWriter holds one row at a time, and the rest is on disk.


MOST_ROWS, MOST_CELL_CHARACTERS = 1_048_575, 32_767  # The header takes one more row.
CSV_ADVICE = "Give a name that ends in .csv, which has no such limit."

_EXACT_DIGITS = 15  # that a spreadsheet keeps of a number
_FIRST_RELIABLE_DAY = datetime(1900, 3, 1)  # Before it, spreadsheets disagree or have no dates.
_LEAST_WIDTH, _MOST_WIDTH = 10, 60
_WRAPPED = {"text_wrap": True, "valign": "top"}
_CHUNK_BYTES = 4 << 20

_WriteCell = Callable[
    [int, int, str], int
]  # a row, a column and the text; not 0 if it does not fit


class Page(NamedTuple):
    title: str
    names: Sequence[str]
    tables: Iterable[pa.Table]
    float_format: str = "General"
    # The page whose first column the last one here is filled in from, and how many rows that has.
    choices: tuple[str, int] | None = None


class _PageWriter:
    """Writes a worksheet. A cell's type is its column's, whatever its text looks like."""

    def __init__(self, book: Workbook, page: Page) -> None:
        self._book, self._page, self._names = book, book.add_worksheet(page.title), page.names
        self._float_format, self._choices = page.float_format, page.choices
        self._rows, self._writers = 0, list[_WriteCell]()
        bold = book.add_format({"bold": True, "bottom": 1})
        for column, name in enumerate(page.names):
            self._page.write_string(0, column, name, bold)
        self._page.freeze_panes(1, 0)

    def _write_float(self, style: Format, row: int, column: int, text: str) -> int:
        if math.isfinite(number := float(text)):
            return self._page.write_number(row, column, number, style)
        return self._page.write_string(row, column, text)

    def _write_exact(self, style: Format, row: int, column: int, text: str) -> int:
        """Write a number, or text if it would lose digits, as a long id would."""
        if len(text) > _EXACT_DIGITS:
            number = Decimal(text)
            digits = "".join(map(str, number.as_tuple().digits)).rstrip("0")
            if max(len(digits), number.adjusted() + 1) > _EXACT_DIGITS:
                return self._page.write_string(row, column, text)
        return self._page.write_number(row, column, float(text), style)

    def _write_wrapped(self, style: Format, row: int, column: int, text: str) -> int:
        return self._page.write_string(row, column, text, style)

    def _offer_choices(self, title: str, count: int) -> None:
        """Give the last column a drop-down list, which lets the reader type something else too."""
        last, source = len(self._names) - 1, f"={title}!$A$2:$A${count + 1}"
        rule = {"validate": "list", "source": source, "show_error": False}
        self._page.data_validation(1, last, self._rows, last, rule)
        self._page.set_column(last, last, _MOST_WIDTH // 2)

    def _write_time(self, style: Format, row: int, column: int, text: str) -> int:
        with suppress(ValueError):  # past the year 9999
            if (time := datetime.fromisoformat(text)) >= _FIRST_RELIABLE_DAY:
                return self._page.write_datetime(row, column, time, style)
        return self._page.write_string(row, column, text)

    def _writer(self, kind: pa.DataType) -> _WriteCell:
        for is_kind, write, number_format in (
            (pa.types.is_integer, self._write_exact, "0"),
            (pa.types.is_decimal, self._write_exact, "General"),
            (pa.types.is_floating, self._write_float, self._float_format),
            (pa.types.is_date, self._write_time, "yyyy-mm-dd"),
            (pa.types.is_timestamp, self._write_time, "yyyy-mm-dd hh:mm:ss"),
        ):
            if is_kind(kind):
                return partial(write, self._book.add_format({"num_format": number_format}))
        if pa.types.is_boolean(kind):
            return lambda row, column, text: self._page.write_boolean(row, column, text == "true")
        return self._page.write_string

    def _set_widths(self, columns: Sequence[Sequence[str | None]]) -> None:
        for column, (name, texts) in enumerate(zip(self._names, columns, strict=True)):
            # The filter's button covers the end of the header.
            longest = max(len(name) + 2, _LEAST_WIDTH, *(len(text or "") for text in texts))
            self._page.set_column(column, column, min(longest + 2, _MOST_WIDTH))
            if self._choices and longest > _MOST_WIDTH:  # Somebody must read every cell whole.
                self._writers[column] = partial(
                    self._write_wrapped, self._book.add_format(_WRAPPED)
                )

    def add(self, table: pa.Table) -> None:
        columns = [_as_text(values).to_pylist() for values in table.columns]
        if not self._writers:
            self._writers = [*map(self._writer, table.schema.types)]
            self._set_widths(columns)
        for texts in zip(*columns, strict=True):
            self._rows += 1
            for column, (write, text) in enumerate(zip(self._writers, texts, strict=True)):
                if text is not None and write(self._rows, column, text):
                    raise InputError(
                        f"Row {self._rows:,} of the column {self._names[column]!r} is past Excel's "
                        f"limits of {MOST_ROWS:,} rows, and {MOST_CELL_CHARACTERS:,} characters "
                        f"in a cell. {CSV_ADVICE}"
                    )
        if self._choices:
            self._offer_choices(*self._choices)
        self._page.autofilter(0, 0, self._rows, len(self._names) - 1)


def _mention_pages(tables: Iterable[pa.Table]) -> Iterator[Page]:
    """Yield as many sheets of mentions as they need."""
    sheets, rows = 1, 0

    def sheet_of(table: pa.Table) -> tuple[int, list[str]]:
        nonlocal sheets, rows
        if (rows := rows + len(table)) > MOST_ROWS:
            sheets, rows = sheets + 1, len(table)
        return sheets, table.column_names

    for (number, names), own in groupby(tables, sheet_of):
        yield Page("mentions" if number == 1 else f"mentions {number}", names, own)


def model_pages(
    names: Sequence[str],
    tables: Iterable[pa.Table],
    mentions: Iterable[pa.Table],
    sheet: Sheet,
    hides_text: bool,
) -> Iterator[Page]:
    """Yield a workbook's sheets: the rows, any mentions, and the legend with its counts.

    The mentions have the columns of `Sheet.mentions`, and last their documents' ids.
    """
    by_row, by_mention, key = Counter[object](), Counter[object](), sheet.names[0]

    def count(values: pa.ChunkedArray, counts: Counter[object]) -> None:
        counts.update({row["values"]: row["counts"] for row in pc.value_counts(values).to_pylist()})

    def documents() -> Iterator[pa.Table]:
        for table in tables:
            count(table[key], by_row)
            yield table

    def mentioned() -> Iterator[pa.Table]:
        for table in mentions:
            count(table.select([0, 3]).group_by(["row", key]).aggregate([])[key], by_mention)
            last = table.num_columns - 1
            yield table.select([last, *range(1, last - hides_text)])

    yield Page("documents", names, documents())
    yield from _mention_pages(mentioned())
    counts = by_mention if sheet.mentions else by_row
    by_topic = np.array([counts[each] for each in sheet.legend[0].to_pylist()])
    legend = DocumentCounts(by_topic, by_row[None], by_row.total()).added_to(
        sheet.legend, sheet.no_answer
    )
    yield Page(sheet.legend_title, legend.column_names, [legend], "0.0%")
    for title, table in sheet.more.items():
        yield Page(title, table.column_names, [table], "0.0%" if title == "trends" else "0.000")


def pages_chunks(pages: Iterable[Page]) -> Iterator[bytes]:
    """Yield the bytes of a workbook. Each page is written before the next is asked for."""
    with tempfile.TemporaryDirectory(dir=scratch_folder()) as folder:
        file = Path(folder, "book.xlsx")
        book = Workbook(file, {"constant_memory": True, "tmpdir": folder, "use_zip64": True})
        for page in pages:
            writer = _PageWriter(book, page)
            for table in page.tables:
                writer.add(table)
        try:
            book.close()
        except FileCreateError as error:
            raise OSError(str(error)) from None
        with zipfile.ZipFile(file, "a") as archive:
            archive.comment = ARCHIVE_COMMENT
        with file.open("rb") as stream:
            yield from iter(partial(stream.read, _CHUNK_BYTES), b"")
