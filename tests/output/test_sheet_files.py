import csv
import io
import re
import time
from datetime import date, datetime
from decimal import Decimal

import openpyxl
import pyarrow as pa
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from topicscan.output.records import Sheet
from topicscan.output.sheet_formats import csv_chunks, guarded, model_pages, pages_chunks
from topicscan_udfs.errors import InputError

PIECES = [*"=+-@＝;,\"' \t\r\n\0\x1ba1é😀\uffff", "_x000D_", "<r>", "</r>", "http://a.b", "{=1}"]
TEXTS = st.lists(st.lists(st.sampled_from(PIECES), min_size=1).map("".join), min_size=1)
LEGEND = pa.table({"topic": [0], "top_words": ["a"], "share_of_words": [1.0]})


def cells_of(values):
    table = pa.table({"value": values, "topic": [0] * len(values)})
    sheet = Sheet(None, ["topic"], None, "topics", LEGEND)
    data = b"".join(pages_chunks(model_pages(table.column_names, [table], [], sheet, False)))
    return openpyxl.load_workbook(io.BytesIO(data))["documents"]["A"][1:]


def csv_of(values):
    return b"".join(csv_chunks(["value"], [pa.table({"value": values})])).decode("utf-8-sig")


def fields_of(text, separator=","):
    rows = csv.reader(io.StringIO(text, newline=""), delimiter=separator)
    return [field for row in rows for field in row][1:]


@settings(max_examples=30)
@given(TEXTS)
@example(["=1+1", "<r>a</r>", "007", "1e5", "TRUE", "#N/A", " a ", "_x000D_\r"])
def test_text_stays_text_in_a_workbook(texts):
    cells = cells_of(texts)
    assert {(cell.data_type, cell.hyperlink) for cell in cells} == {("s", None)}
    # openpyxl leaves the format's own escapes in place.
    found = [re.sub("_x([0-9A-F]{4})_", lambda m: chr(int(m[1], 16)), c.value) for c in cells]
    assert found == texts


@given(TEXTS)
def test_no_reading_of_a_csv_file_finds_a_formula_and_only_apostrophes_are_added(texts):
    written = csv_of(texts)
    assert [each.replace("'", "") for each in fields_of(written)] == [
        each.replace("'", "") for each in texts
    ]
    for separator in ",;\t":
        for field in fields_of(written, separator):
            start = field.lstrip(" \t\r\n\0\x1b")
            assert not start.startswith((*"=+-@＝",)) or re.fullmatch(r"-\d+", start)


def test_guarding_takes_linear_time():
    started = time.monotonic()
    assert guarded("\n" * 200_000 + "a=") == "\n" * 200_000 + "a="
    assert time.monotonic() - started < 5


VALUES = [
    (pa.int64(), 1234567890123456789, "1234567890123456789", "1234567890123456789"),
    (pa.int64(), 10**18, "1000000000000000000", "1000000000000000000"),
    (pa.int64(), -999999999999999, -999999999999999, "-999999999999999"),
    (pa.decimal128(38, 18), Decimal("-1.5"), -1.5, "-1.500000000000000000"),
    (pa.float32(), 0.1, 0.1, "0.1"),
    (pa.float64(), float("-inf"), "-inf", "-inf"),
    (pa.bool_(), True, True, "true"),
    (pa.string(), "-5", "-5", "-5"),
    (pa.date32(), date(2024, 3, 1), datetime(2024, 3, 1), "2024-03-01"),
    (pa.date32(), date(1850, 3, 1), "1850-03-01", "1850-03-01"),
    (pa.timestamp("us", "UTC"), *[datetime(2024, 3, 1, 9, 30)] * 2, "2024-03-01 09:30:00"),
    (pa.timestamp("us"), *[datetime(9999, 12, 31, 0, 0, 0, 500_000)] * 2, "9999-12-31 00:00:00.5"),
]


@pytest.mark.parametrize(("kind", "value", "cell", "field"), VALUES)
def test_a_value_keeps_its_type_where_nothing_is_lost(kind, value, cell, field):
    values = pa.array([value, None], kind)
    found = [each.value for each in cells_of(values)]
    assert (found, type(found[0])) == ([cell, None], type(cell))
    assert fields_of(csv_of(values)) == [field, ""]


def test_a_cell_is_never_cut_short():
    assert len(cells_of(["a" * 32_767])[0].value) == 32_767
    with pytest.raises(InputError, match=r"Row 2 of the column 'value'.*\.csv"):
        cells_of(["a", "😀" * 16_384])
