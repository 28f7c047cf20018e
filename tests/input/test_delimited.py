import csv
import io

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from topicscan_udfs.engine.statuses import SOURCE
from topicscan_udfs.errors import InputError
from topicscan_udfs.input.decoding import CONTENT, ROW
from topicscan_udfs.input.delimited import Dialect, delimited_records


def parse(*files, lines_per_batch=2, **dialect):
    """Feed files as Spark does: in batches of lines, without their line breaks."""
    rows = [
        {SOURCE: f"file:///data/{number}.csv", CONTENT: line}
        for number, data in enumerate(files)
        for line in data.removesuffix(b"\n").split(b"\n")
    ]
    batches = pa.Table.from_pylist(rows).to_batches(lines_per_batch)
    records = delimited_records(batches, Dialect("text", **dialect), ["id", "text"])
    return [(row[ROW], row["c0"], row["c1"]) for batch in records for row in batch.to_pylist()]


fields = st.text(
    st.characters(exclude_categories=["Cs"]) | st.sampled_from(',;"\n\r\t \\\u0a0a'), max_size=12
)


@settings(max_examples=300)
@given(
    st.lists(st.tuples(st.from_regex("[0 ]?[0-9]", fullmatch=True), fields), max_size=5),
    st.sampled_from(",;\t|"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-be"]),
    st.integers(1, 5),
)
def test_what_the_standard_writer_wrote_comes_back(rows, separator, encoding, lines_per_batch):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([("id", "text"), *rows])
    found = parse(
        text.getvalue().encode(encoding), lines_per_batch=lines_per_batch, encoding=encoding
    )
    assert found == [(number, id, text or None) for number, (id, text) in enumerate(rows)]


@pytest.mark.parametrize(
    "data",
    [
        b'id,text\n007,"a, ""b"""\n7,c',
        b'\xef\xbb\xbf ID ; Text \r\n007;"a, ""b"""\r\n7;c\r\n',
        b'Tickets, week 7\n\n,\ntext,extra,id\n"a, ""b""",x,007\n\n,,\n  \nc,y,7\n\n',
        b'sep=|\rid|text\r007|a, "b"\r7|c\r',
        b'id, text\n007, "a, ""b"""\n7, c\n',
    ],
)
def test_files_as_people_save_them(data):
    assert parse(data) == [(0, "007", 'a, "b"'), (1, "7", "c")]


def test_each_shard_is_read_by_its_own_header():
    assert parse(b"id,text\n1,a\n", b"\n", b"text\tid\nb\t2\n") == [(0, "1", "a"), (0, "2", "b")]


def test_quoting_can_be_turned_off():
    assert parse(b'id\ttext\n1\t"Hi" he said\n', quoted=False) == [(0, "1", '"Hi" he said')]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"id,text\n1,a\n2,b,c\n", "line 3: the row has 3 field"),
        (b'Title\nid,text\n1,"a\nb"\n2\n', "line 5: the row has 1 field"),
        (b'id,text\n1,"never closed\n2,b\n', "quoted field is not closed"),
        (b'id,text\n1,"a\\"b"\n', "line 2: a quoted field"),
        (b"id,body\n1,a\n", "no header that names the column 'text'.*id,body"),
        (b"text\na\n", "has no column 'id'"),
        (b"id,text,text\n1,a,b\n", "2 columns named 'text'"),
        (b"text,id;text\n", "--separator"),
        ("id,text\n1,café\n".encode("cp1252"), "not utf-8 text.*--encoding"),
        ("id,text\n1,a\n".encode("utf-16"), "--encoding"),
        ("id,text\n1,a\n".encode("utf-16-le"), "--encoding"),
    ],
)
def test_faults_name_the_file_and_the_cause(data, message):
    with pytest.raises(InputError, match=f"^/data/1.csv.*{message}"):
        parse(b"id,text\n1,fine\n", data)
