import io
import struct
import zipfile
from datetime import date, datetime, time, timedelta

import openpyxl
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from tests.input.test_reading import write
from topicscan import InputError
from topicscan.input import workbooks as workbook_size
from topicscan.input.source import Source, with_labels
from topicscan.input.workbooks import cell_text
from topicscan.sections import InputSettings


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    path.parent.mkdir(exist_ok=True)
    book.save(path)
    return path


def test_a_sheet_as_people_keep_it(rows, tmp_path):
    tickets = [
        [None, "Summary"],
        [],
        [None, "ID", " Summary ", "at", "day", None, "mixed"],
        [None, 13404344, "two\nlines", datetime(2024, 5, 1, 12, 30), date(2024, 5, 1), 1, 0.1],
        [None, " "],
        [None, "007", 404, datetime(2024, 5, 2), None, None, date(2024, 1, 2)],
        [None, 10**14 + 1, None, None, None, None, True],
    ]
    file = workbook(tmp_path / "a.xlsx", About=[["An export"]], Empty=[], Tickets=tickets)
    assert rows(file, text_column="summary", keep=["at", "day", "mixed"]) == [
        ("007", datetime(2024, 5, 2), None, "2024-01-02", "404"),
        ("100000000000001", None, None, "TRUE", None),
        ("13404344", datetime(2024, 5, 1, 12, 30), date(2024, 5, 1), "0.1", "two\nlines"),
    ]


@given(st.integers(-(2**53), 2**53), st.floats(allow_nan=False, allow_infinity=False))
def test_numbers_keep_their_digits(whole, fraction):
    assert cell_text(float(whole)) == str(whole)
    assert float(cell_text(fraction)) == fraction


def test_times_of_day_and_durations():
    assert [*map(cell_text, [time(9, 5), timedelta(hours=36, seconds=1)])] == [
        "09:05:00",
        "36:00:01",
    ]


def test_the_sheet_is_chosen_and_never_guessed(rows, tmp_path):
    file = workbook(
        tmp_path / "a.xlsx", May=[["text"], ["a"]], June=[["text"], ["b"]], No=[["text"]]
    )
    assert rows(file, sheet="june") == [("a.xlsx#0", "b")]
    assert rows(file, sheet="No") == []
    for settings, message in [
        ({}, "in the sheets 'May', 'June', 'No'. Give --sheet for each"),
        ({"sheet": "July"}, "no sheet 'July'. It has 'May', 'June'"),
        ({"text_column": "body"}, "no header that names the column 'body'.*'May' has 'text'"),
        ({"sheet": "May", "keep": ["day"]}, "no column 'day'"),
    ]:
        with pytest.raises(InputError, match=f"a.xlsx has .*{message}"):
            rows(file, **settings)


def test_a_folder_of_workbooks(rows, tmp_path):
    workbook(tmp_path / "day=1" / "a +%.xlsx", S=[["text", "n"], ["a", 1]])
    workbook(tmp_path / "day=2" / "b.xlsx", S=[["N", "Text"], [2, "b"], [30, "c"]])
    write(tmp_path / "day=2" / "~$b.xlsx", "Excel's lock")
    assert rows(tmp_path, keep=["day"], where="n < 10") == [
        ("day=1/a +%.xlsx#0", "1", "a"),
        ("day=2/b.xlsx#0", "2", "b"),
    ]
    write(tmp_path / "c.csv", "id,text\n1,only")
    assert rows(tmp_path) == [("1", "only")]


def test_labels_from_a_workbook(spark, tmp_path):
    texts = write(tmp_path / "a.jsonl", '{"id": 1, "text": "a"}\n{"id": 2, "text": "b"}')
    labels = workbook(tmp_path / "labels.xlsx", S=[["id", "label"], [2, "bug"]])
    _, corpus = with_labels(Source.open(spark, str(texts), InputSettings()), "label", str(labels))
    assert dict(corpus.frame.select("id", "_labels").collect()) == {1: [], 2: ["bug"]}


@pytest.mark.parametrize("spelt", [7, "7.0"])
def test_labels_whose_ids_were_made_numbers_are_refused(spark, tmp_path, spelt):
    texts = write(tmp_path / "a.csv", "id,text\n007,a\n100,b\n")
    labels = workbook(tmp_path / "labels.xlsx", S=[["id", "label"], [spelt, "bug"], [100, "idea"]])
    with pytest.raises(InputError, match=f"has the id '{spelt}' where .* has '007'"):
        with_labels(Source.open(spark, str(texts), InputSettings()), "label", str(labels))


def test_ids_that_rounding_made_the_same_are_refused(rows, tmp_path):
    table = [["id", "text"], [1234567890123456001, "a"], [1234567890123456002, "b"]]
    with pytest.raises(InputError, match=r"over 15 digits.*now the same"):
        rows(workbook(tmp_path / "a.xlsx", S=table))
    assert len(rows(workbook(tmp_path / "b.xlsx", S=table[:2]))) == 1


def zeros(claimed=None):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/sheet1.xml", bytes(2 << 20))
    true_size = struct.pack("<I", 2 << 20)
    return data.getvalue().replace(true_size, struct.pack("<I", claimed or 2 << 20))


def one_string_in_every_cell():
    with xlsxwriter.Workbook(data := io.BytesIO()) as book:
        book.add_worksheet().write_column(0, 0, ["text", *["word " * 6000] * 100])
    return data.getvalue()


@pytest.mark.parametrize(
    "data", [zeros(), zeros(10), one_string_in_every_cell()], ids=["large", "lying", "shared"]
)
def test_a_workbook_that_unpacks_past_the_limit(rows, tmp_path, monkeypatch, data):
    monkeypatch.setattr(workbook_size, "MOST_BYTES", 1 << 20)
    with pytest.raises(InputError, match=r"a\.xlsx unpacks to over 1 MiB.*CSV"):
        rows(write(tmp_path / "a.xlsx", data))


def test_a_stray_cell_far_from_the_table(rows, tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "text")
        sheet.write("XFD1048576", "stray")
    with pytest.raises(InputError, match=r"a\.xlsx as a workbook: Cell limit"):
        rows(tmp_path / "a.xlsx")
