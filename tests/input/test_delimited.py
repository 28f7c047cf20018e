import csv
import io
import tracemalloc
from itertools import product
from unittest.mock import patch

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from topicscan_udfs.errors import InputError
from topicscan_udfs.readers import delimited
from topicscan_udfs.readers import delimited as quoting
from topicscan_udfs.readers.delimited import Dialect, delimited_records
from topicscan_udfs.readers.layout import Request
from topicscan_udfs.readers.text_files import CONTENT, ROW
from topicscan_udfs.runtime.jobs import SOURCE


def parse(*files, lines_per_batch=2, **dialect):
    """Feed files as Spark does: in batches of lines, without their line breaks."""
    rows = [
        {SOURCE: f"file:///data/{number}.csv", CONTENT: line}
        for number, data in enumerate(files)
        for line in data.removesuffix(b"\n").split(b"\n")
    ]
    batches = pa.Table.from_pylist(rows).to_batches(lines_per_batch)
    records = delimited_records(
        batches, Dialect(Request(["text"]), **dialect), ["id", "text"], [], len
    )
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
        (b'id,text\n1,"a\\"b"\n', "line 2: a quoted field.*add --escape backslash"),
        (b'id,text\n1,"a\\",b"\n', "line 2: the row has 3.*add --escape backslash"),
        (b"id,body\n1,a\n", "no header that names the column 'text'.*id,body"),
        (b"text\na\n", "has no column 'id'"),
        (b"id,text,id\n1,a,b\n", "2 columns named 'id'"),
        (b"text,id;text\n", "--separator"),
        ("id,text\n1,café\n".encode("cp1252"), "not utf-8 text.*--encoding"),
        ("id,text\n1,a\n".encode("utf-16"), "--encoding"),
        ("id,text\n1,a\n".encode("utf-16-le"), "--encoding"),
    ],
)
def test_faults_name_the_file_and_the_cause(data, message):
    with pytest.raises(InputError, match=f"^/data/1.csv.*{message}"):
        parse(b"id,text\n1,fine\n", data)


def test_what_spark_wrote_comes_back_with_backslash_escapes(spark, tmp_path):
    pieces = ["", "a", '"', "\\", ",", "\n", "C:\\temp"]
    texts = sorted({"".join(each) for each in product(pieces, repeat=4)})
    table = pa.table({"id": texts[::-1], "text": texts})
    exact = {"ignoreLeadingWhiteSpace": False, "ignoreTrailingWhiteSpace": False}
    frame = spark.createDataFrame(table.to_pandas()).coalesce(1)
    frame.write.csv(str(tmp_path / "out"), header=True, **exact)
    [file] = (tmp_path / "out").glob("*.csv")
    found = parse(file.read_bytes(), lines_per_batch=1000, is_escaped=True)
    assert [row[1:] for row in found] == [
        (id or None, text or None) for id, text in zip(texts[::-1], texts, strict=True)
    ]


@settings(max_examples=200)
@given(st.text('a,"\\\n\r', max_size=40), st.booleans())
def test_looking_ahead_for_a_closing_quote_changes_no_row(body, is_escaped):
    data, dialect = f"id,text\n{body}".encode(), {"is_tolerant": True, "is_escaped": is_escaped}
    with patch.object(quoting, "_LONG_ROW_CHARACTERS", 0):
        looking_ahead = parse(data, **dialect)
    assert looking_ahead == parse(data, **dialect)


@settings(max_examples=400)
@given(
    st.lists(st.sampled_from(["1,a\n", '2,"b\nc"\n', *'a,"\\\n\r ']), max_size=30).map("".join),
    st.integers(1, 30),
    st.fixed_dictionaries(dict.fromkeys(("is_tolerant", "is_escaped", "quoted"), st.booleans())),
)
def test_reading_in_blocks_changes_no_row_and_no_message(body, characters, dialect):
    def outcome():
        try:
            return parse(f"id,text\n{body}".encode(), **dialect)
        except InputError as error:
            return str(error)

    with patch.object(quoting, "_BLOCK_CHARACTERS", characters):
        in_blocks = outcome()
    with patch.object(delimited, "_block", return_value=None):
        assert in_blocks == outcome()


def test_an_unclosed_quote_does_not_draw_the_file_into_memory():
    def batch(lines):
        return pa.record_batch({SOURCE: ["a.csv"] * len(lines), CONTENT: lines})

    batches = [batch([b"id,text", b'1,"open']), *[batch([b"2," + b"word " * 2000] * 100)] * 50]
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="line 2: a quoted field is not closed"):
            list(delimited_records(batches, Dialect(Request(["text"])), ["text"], [], len))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 20e6  # of 50 MB
