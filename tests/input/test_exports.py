"""Files as survey tools, trackers and spreadsheets export them."""

import csv
import io
import json
import logging
import zipfile
from unittest.mock import patch

import openpyxl
import pytest
import xlsxwriter

from tests.input.test_reading import write
from tests.input.test_workbooks import workbook
from topicscan import InputError
from topicscan.input.files import Files
from topicscan.input.shards import Listing, Shard
from topicscan.input.workbooks import cell_text, open_sheets
from topicscan.sections import InputSettings
from topicscan.spark.progress import log
from topicscan_udfs.readers import delimited as quoting
from topicscan_udfs.readers.delimited import Dialect, file_records
from topicscan_udfs.readers.layout import Body, Request
from topicscan_udfs.readers.text_files import record_batches
from topicscan_udfs.runtime.locations import local_location

TEXTS = [f"The {thing} is broken" for thing in ["lift", "door", "tap", "lamp", "desk", "fan"]]
RECORDS = [[f"K-{n}", f"2024-03-0{n}", text] for n, text in enumerate(TEXTS, 1)]
ANSWERS = [(key, text) for key, _, text in RECORDS]
HEADER = ["Key", "Opened", "Summary"]
NAMES = ["ResponseId", "StartDate", "Q1"]
LABELS = ["Response ID", "Start Date", "What is wrong,\nand where?"]
IMPORT_IDS = [json.dumps({"ImportId": name}) for name in ["_recordId", "startDate", "QID1_TEXT"]]
NOTICES = [
    ["Open cases"],
    ["Copyright (c) 2000-2024 Example Ltd. All rights reserved."],
    ["Confidential Information - Do Not Distribute"],
    ["Example Ltd"],
]


def as_csv(table):
    csv.writer(text := io.StringIO()).writerows(table)
    return text.getvalue()


def padded(table):
    width = max(map(len, table))
    return [[*row, *[""] * (width - len(row))] for row in table]


@pytest.fixture(params=["csv", "csv in small blocks", "padded csv", "xlsx"])
def parse(request, tmp_path):
    """Read a table without Spark. Returns its id and text columns, and the skipped rows by kind."""

    def from_csv(table, asked):
        skipped, dialect = [], Dialect(asked)
        text = as_csv(padded(table) if "padded" in request.param else table)
        stream = io.StringIO(text, newline="")
        size = 30 if "small" in request.param else 1 << 18
        with (
            patch.object(quoting, "_BLOCK_CHARACTERS", size),
            patch("topicscan_udfs.readers.delimited._TOP_LINES", 8 if size == 30 else 500),
        ):
            records = file_records(stream, "a", dialect, asked.columns, [], skipped.extend)
            batches = [*record_batches("a", records, 2)]
        return [(row["c0"], row["c1"]) for each in batches for row in each.to_pylist()], skipped

    def from_sheet(table, asked):
        shard = Shard(local_location(workbook(tmp_path / "a.xlsx", S=table)), "a.xlsx", 1)
        key, text = asked.columns
        settings = InputSettings(id_column=key, text_column=text, header_rows=asked.header_rows)
        listing = Listing(shard.location.parent, [shard.location], [shard], "xlsx")
        [sheet] = open_sheets(Files(None, None, listing, settings, [shard]), shard)
        body = Body(sheet.header, asked, asked.columns, [], "a")
        found = [
            tuple(cell_text(row[at]) for [at] in body.indices) for row in body.records(sheet.rows)
        ]
        return found, body.skipped

    def read(table, key="Key", text="Summary", header_rows=None):
        asked = Request([text], [key, text], header_rows)
        found, skipped = (from_sheet if request.param == "xlsx" else from_csv)(table, asked)
        return found, {kind: count for _, kind, count in skipped}

    return read


@pytest.fixture
def notes():
    found, handler, level = [], logging.Handler(), log.level
    handler.emit = lambda record: found.append(record.getMessage())
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    yield found
    log.removeHandler(handler)
    log.setLevel(level)


@pytest.mark.parametrize(
    "header",
    [[NAMES, LABELS, IMPORT_IDS], [NAMES, LABELS, ["own", *IMPORT_IDS[1:]]], [NAMES, LABELS]],
)
@pytest.mark.parametrize(("key", "text"), [("ResponseId", "Q1"), ("ResponseId", LABELS[2])])
def test_qualtrics_header_rows(parse, header, key, text):
    assert parse([*header, *RECORDS], key, text) == (ANSWERS, {"extra header": len(header) - 1})


@pytest.mark.parametrize(
    ("second", "text"),
    [
        (["", "", "Open-Ended Response", "", "", ""], "Why?"),
        (["", "", "Réponse ouverte", "Lundi", "Mardi", "Jeudi"], "Why?"),
        (["", "", "Other (please specify)", "Monday", "Friday", "No"], "Other (please specify)"),
    ],
)
def test_surveymonkey_header_rows(parse, second, text):
    table = padded([["Respondent ID", "Start Date", "Why?", "Which days?"], second, *RECORDS])
    assert parse(table, "Respondent ID", text) == (ANSWERS, {"extra header": 1})


def test_a_row_that_may_be_labels_is_asked_about(parse):
    table = [["V1", "V2", "V3"], ["Respondent", "Began", "Complaint"], *RECORDS]
    with pytest.raises(InputError, match="--header-rows 2 to skip it, or --header-rows 1 to read"):
        parse(table, "V1", "V3")
    assert parse(table, "V1", "V3", 2) == (ANSWERS, {"extra header": 1})
    assert parse(table, "V1", "V3", 1) == ([("Respondent", "Complaint"), *ANSWERS], {})


@pytest.mark.parametrize(
    "odd",
    [
        ["", "", "No key and no date"],
        ["", "2024-03-09", "Open-Ended Response"],
        ["K-9", "unknown", "Summary"],
        ["K-9", "", ""],
        ["Total", "2024-03-09", "A key like a total"],
        ["", "", "Total"],
        ["", "", "Copyright 2019 is still on the page"],
    ],
)
def test_an_odd_record_is_kept_wherever_it_is(parse, odd):
    row = (odd[0] or None, odd[2] or None)
    table = [HEADER, odd, *RECORDS, odd, *RECORDS, [], odd]
    assert parse(table) == ([row, *ANSWERS, row, *ANSWERS, row], {})


def test_records_that_sound_like_a_header_or_a_footer(parse):
    table = [["a", "summary"], *([key, f"Summary {n}"] for n, key in enumerate("bcd"))]
    table += [[], ["Confidential", "information was left out"], ["Exported on", "2 May, twice"]]
    assert parse([["Key", "Summary"], *table]) == ([tuple(row) for row in table if row], {})


@pytest.mark.parametrize("last", [["Total", "", "6"], ["Exported on:", "2024-03-09"]])
def test_a_footer_of_one_row(parse, last):
    assert parse([HEADER, *RECORDS, last]) == (ANSWERS, {"footer": 1})


def test_ticked_boxes_that_repeat_their_headers_are_a_record(parse):
    table = [["Key", "Lift", "Door", "Summary"], ["a", "Lift", "Door", "Both"], ["b", "", "", "No"]]
    assert parse(table) == ([("a", "Both"), ("b", "No")], {})


def test_exports_that_were_joined(parse):
    header = [NAMES, LABELS, IMPORT_IDS]
    marked = [["\ufeff" + NAMES[0], *NAMES[1:]], *header[1:]]
    turned = [row[::-1] for row in [NAMES, *RECORDS]]
    found = parse([*header, *RECORDS, *marked, *RECORDS, *turned], "ResponseId", "Q1")
    assert found == (ANSWERS * 3, {"extra header": 2, "repeated header": 4})


@pytest.mark.parametrize("order", [1, -1], ids=["text last", "text first"])
@pytest.mark.parametrize(
    "footer",
    [
        [["Grand Totals (6 records)"], [], [], *NOTICES],
        [[], *NOTICES, *[[]] * 60],
        [["Total", "Count", "6"], [], *NOTICES[1:3]],
    ],
)
def test_a_report_with_a_title_and_a_footer(parse, footer, order):
    table = [["Summary"], ["As of today"], [], *(row[::order] for row in [HEADER, *RECORDS])]
    assert parse(table + footer) == (ANSWERS, {"title": 2, "footer": sum(map(bool, footer))})


@pytest.mark.parametrize("above", [1, 4, 6])
def test_records_above_the_header_are_not_taken_for_titles(parse, above):
    with pytest.raises(InputError, match=r"above its header that looks like a record: 'K-1"):
        parse([*RECORDS[:above], HEADER, *RECORDS[above:]])


def test_a_row_of_units_is_part_of_the_header(parse):
    assert parse([HEADER, ["", "(UTC)", ""], *RECORDS]) == (ANSWERS, {"extra header": 1})
    assert len(parse([HEADER, ["", "2024/03", ""], *RECORDS])[0]) == len(RECORDS) + 1


def test_a_title_may_have_a_date_or_be_like_a_record(parse):
    assert parse([["Exported", "2024-03-09", "by Jo"], HEADER, *RECORDS]) == (ANSWERS, {"title": 1})
    assert parse([RECORDS[0], HEADER, *RECORDS], header_rows=1) == (ANSWERS, {"title": 1})


def test_a_table_without_a_header(parse):
    with pytest.raises(InputError, match=r"no header that names.*--header-rows 0"):
        parse(RECORDS)
    with pytest.raises(InputError, match=r"looks like a record.*--header-rows 0"):
        parse(RECORDS, "K-1", TEXTS[0])
    assert parse(RECORDS, "1", "3", 0) == (ANSWERS, {})


def test_tasks_count_what_they_skip_far_into_a_file(rows, notes, tmp_path):
    page = [HEADER, *RECORDS * 6_000]
    file = write(tmp_path / "a.csv", as_csv([*page, *page, *page, [], *NOTICES]))
    assert len(rows(file, id_column="Key", text_column="Summary")) == 3 * 36_000
    assert notes == [
        f"Skipped 2 repeated header row(s) of {file}.",
        f"Skipped 4 footer row(s) of {file}.",
    ]


@pytest.mark.parametrize("ending", ["csv", "xlsx"])
def test_columns_that_share_a_name(rows, tmp_path, ending):
    files = {
        "a": [["id", "Tag", "Tag", "Comment", "Comment"], ["1", "x", "y", "one", "two"]],
        "b": [["id", "Tag", *["Comment"] * 3], ["2", "z", "one", "", "three"], ["3", *[""] * 4]],
    }
    for name, table in files.items():
        path = tmp_path / f"{name}.{ending}"
        write(path, as_csv(table)) if ending == "csv" else workbook(path, S=table)
    assert rows(tmp_path, text_column="comment", keep=["tag"]) == [
        ("1", ["x", "y"], "one\n\ntwo"),
        ("2", ["z"], "one\n\nthree"),
        ("3", None, None),
    ]


def test_merged_cells_in_the_header_and_the_records(rows, tmp_path):
    book = openpyxl.Workbook()
    table = [[], [None, "id", "Visit"], [None, None, "site", "text"]]
    for row in [*table, [None, 1, "North", "a"], [None, 2, None, "b"], [None, 3, None, "c"]]:
        book.active.append(row)
    for cells in ["B2:B3", "C2:D2", "C4:C5"]:
        book.active.merge_cells(cells)
    book.save(file := tmp_path / "a.xlsx")
    assert rows(file, keep=["site"]) == [("1", "North", "a"), ("2", "North", "b"), ("3", None, "c")]


def test_several_sheets(rows, tmp_path):
    sheets = {"May": [["text"], ["a"]], "About": [["Notes"]], "June": [["n", "Text"], [1, "b"]]}
    file = workbook(tmp_path / "a.xlsx", **sheets)
    both = [("a.xlsx#0", "May", "a"), ("a.xlsx#1", "June", "b")]
    assert rows(file, sheet=["june", "May"], keep=["sheet"]) == both
    assert rows(file, sheet="*", keep=["sheet"]) == both
    with pytest.raises(InputError, match="The sheet 'About' has 'Notes'"):
        rows(file, sheet=["May", "About"])


def test_formulas_without_saved_values(rows, tmp_path):
    table = [[None, "raw", "text"], [None, "a", "a"], [None, "b", "=B3"], [None, "c", "=B4"]]
    file = workbook(tmp_path / "a.xlsx", S=table)
    with pytest.raises(
        InputError, match=r"2 formula\(s\) with no saved value in the column 'text'"
    ):
        rows(file)
    assert len(rows(file, text_column="raw")) == 3

    with xlsxwriter.Workbook(file) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["text", "saved"])
        sheet.write_formula("A2", "=B2")
        sheet.write_formula("B2", '="b"', None, "b")
    with pytest.raises(InputError, match=r"1 formula\(s\)"):
        rows(file)
    assert rows(file, text_column="saved") == [("a.xlsx#0", "b")]


def open_document(path, table):
    """Each cell is its text, or else the XML of an element."""

    def cell(text):
        plain = f'<table:table-cell office:value-type="string"><text:p>{text}</text:p>'
        return text if text.startswith("<") else f"{plain}</table:table-cell>"

    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ["office", "table", "text"]
    )
    body = "".join(f"<table:table-row>{''.join(map(cell, row))}</table:table-row>" for row in table)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {spaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="S">{body}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    return path


def test_an_open_document(rows, tmp_path):
    north = (
        '<table:table-cell table:number-rows-spanned="2" office:value-type="string">'
        "<text:p>North</text:p></table:table-cell>"
    )
    formula = '<table:table-cell table:formula="of:=1"/>'
    table = [["site", "text", "n"], [north, "a", formula], ["<table:covered-table-cell/>", "b"]]
    file = open_document(tmp_path / "a.ods", table)
    assert rows(file, keep=["site"]) == [("a.ods#0", "North", "a"), ("a.ods#1", "North", "b")]
    with pytest.raises(InputError, match=r"1 formula\(s\)"):
        rows(file, keep=["n"])
    workbook(tmp_path / "a.xlsx", S=[["text"], ["saved again"]])
    assert rows(tmp_path) == [("a.xlsx#0", "saved again")]


def test_a_web_page_that_is_named_as_a_workbook(rows, tmp_path):
    with pytest.raises(InputError, match=r"a\.xls as a workbook.*save it as \.xlsx"):
        rows(write(tmp_path / "a.xls", "<html><table><tr><td>text</td></tr></table></html>"))


ISSUES = [{"key": key, "fields": {"summary": text}} for key, text in ANSWERS]


def test_pages_of_records_that_an_object_wraps(rows, notes, tmp_path):
    def page(issues):
        return {"users": [{"key": "u"}], "data": {"issues": issues}, "total": 6}

    write(tmp_path / "a.json", json.dumps(page([])))
    write(tmp_path / "b.json", json.dumps(page(ISSUES * 1_000), indent=1))
    write(tmp_path / "c.json", f"{json.dumps(page(ISSUES[:2]))}\n{json.dumps(page(ISSUES[2:]))}")
    found = rows(tmp_path, id_column="key", text_column="fields.summary")
    assert found == sorted(ANSWERS * 1_001)
    assert notes == [f"The rows of {tmp_path} are the items of its list 'data.issues'."]
    write(tmp_path / "d.json", '{"error": "Too many requests"}')
    with pytest.raises(InputError, match=r"d\.json: object 1 has no list 'data\.issues'"):
        rows(tmp_path, text_column="fields.summary")


def test_a_page_is_one_document_only_on_request(rows, tmp_path):
    file = write(tmp_path / "a.json", json.dumps({"total": 6, "issues": ISSUES}))
    with pytest.raises(InputError, match=r"one document.*--text-column fields\.summary"):
        rows(file, text_column="issues.fields.summary")
    joined = rows(file, text_column="issues.fields.summary", lists="passages")
    assert joined == [("a.json#0", "\n\n".join(TEXTS))]


def test_the_list_of_records_is_never_guessed(rows, tmp_path):
    lists = {"open": [{"id": 1, "text": "a"}], "closed": [{"id": 2, "text": "b"}]}
    file = write(tmp_path / "a.json", json.dumps(lists))
    with pytest.raises(InputError, match=r"lists 'open', 'closed'.*input\.records=open"):
        rows(file)
    assert rows(file, records="closed") == [(2, "b")]
