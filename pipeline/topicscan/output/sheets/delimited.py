"""A sheet as CSV, in which no text is taken for a formula."""

import codecs
import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from topicscan.output.sheets.cells import as_text, is_text

_SIGN = r"[=+\-@＝＋－＠]"
# Some spreadsheets start a cell at a semicolon, a tab or a line break, whatever the quotes say.
# They skip spaces and control characters too.
_BEFORE_FORMULA = re.compile(
    rf'^(?=[\s"\x00-\x1f]*+{_SIGN})'
    rf'|(?<=[;\t\r\n])(?=(?:(?![\t\r\n])[\s"\x00-\x1f])*+{_SIGN})'
)
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?")


def guarded(text: str) -> str:
    """A spreadsheet would run a text that starts like a formula."""
    return _BEFORE_FORMULA.sub("'", text)


def _cells(values: pa.ChunkedArray) -> list[str | None]:
    cells = as_text(values).to_pylist()
    if is_text(values):
        has_sign = pc.match_substring_regex(values, _SIGN).fill_null(False)
        for row in has_sign.to_numpy().nonzero()[0]:
            # The numbers of a CSV input are text here, and must stay numbers.
            if not _NEGATIVE_NUMBER.fullmatch(cells[row]):
                cells[row] = guarded(cells[row])
    return cells


def _lines(rows: Iterable[Iterable[Any]]) -> bytes:
    csv.writer(text := io.StringIO()).writerows(rows)
    return text.getvalue().encode()


def csv_chunks(names: Sequence[str], tables: Iterable[pa.Table]) -> Iterator[bytes]:
    yield codecs.BOM_UTF8 + _lines([map(guarded, names)])  # Excel needs the mark to know UTF-8.
    for table in tables:
        yield _lines(zip(*map(_cells, table.columns), strict=True))
