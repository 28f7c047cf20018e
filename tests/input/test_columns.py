"""Several text columns, nested fields, and lists."""

import json

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import topicscan
from tests.input.test_reading import GOOD_LINES, write
from topicscan import InputError

ISSUES = [
    {
        "fields": {"key": "A-1", "Body": "oven", "who": {"name": "Ann"}},
        "fields.who.name": "real",
        "notes": [{"body": "The oven is too hot."}, {"body": None}, {"body": "So it was burnt."}],
    },
    {"fields": None, "fields.who.name": None, "notes": []},
]


def json_lines(path, records):
    return write(path, "\n".join(map(json.dumps, records)))


def parquet(path, records):
    pq.write_table(pa.Table.from_pylist(records), path)
    return path


def test_text_columns_are_joined_in_the_order_given(rows, tmp_path):
    file = write(tmp_path / "a.csv", "id,body,Title\n1,b,t\n2,,t\n3,b,\n4,,\n")
    assert rows(file, text_column=["title", "body"]) == [
        ("1", "t\n\nb"),
        ("2", "t"),
        ("3", "b"),
        ("4", ""),
    ]
    with pytest.raises(InputError, match="no column 'nosuch'"):
        rows(file, text_column=["title", "nosuch"])


@pytest.mark.parametrize(("name", "save"), [("a.jsonl", json_lines), ("a.parquet", parquet)])
def test_nested_fields(read, rows, tmp_path, name, save):
    file = save(tmp_path / name, ISSUES)
    frame = read(
        file,
        id_column="FIELDS.key",
        text_column=["fields.body", "notes.body"],
        keep=["fields.who.name"],
    )
    assert frame.columns == ["fields.key", "fields.who.name", "_text"]
    assert [*map(tuple, frame.collect())] == [
        ("A-1", "real", "oven\n\nThe oven is too hot.\n\nSo it was burnt."),
        (None, None, ""),
    ]
    with pytest.raises(InputError, match=r"no column 'fields\.text'\. It has 'fields\.\w+', "):
        rows(file, text_column="fields.text")
    with pytest.raises(InputError, match=r"Name a field inside it as notes\.FIELD"):
        rows(file, text_column="notes")


def test_a_late_field_is_found_and_its_neighbours_may_change_type(rows, tmp_path):
    early = b'{"id": 1, "_source": {"text": "a", "other": 1, "tag": null}}\n' * 6_000
    late = b'{"id": 2, "_source": {"text": "b", "other": {}, "tag": {"name": "x"}}}'
    file = write(tmp_path / "a.jsonl", early + late)
    found = rows(file, text_column="_source.text", keep=["_source.tag.name"], where="id = 2")
    assert found == [(2, "x", "b")]


def test_a_text_column_that_the_first_lines_leave_out(rows, tmp_path):
    file = write(tmp_path / "a.jsonl", GOOD_LINES + b'{"id": 2, "text": "", "more": "late"}')
    assert rows(file, text_column=["text", "more"], where="id = 2") == [(2, "late")]


def test_a_parquet_file_that_lacks_the_field_is_refused(rows, tmp_path):
    parquet(tmp_path / "a.parquet", [{"fields": {"body": "a"}}])
    parquet(tmp_path / "b.parquet", [{"fields": {"text": "b"}}])
    with pytest.raises(InputError, match=r"b\.parquet has no column 'fields\.body'"):
        rows(tmp_path, text_column="fields.body")


TOKENS = ["new york", "St. Louis", "Acme Trading Ltd.", "rate", ".", "bank", "東京"]


@pytest.mark.parametrize(
    ("strings", "settings", "expected"),
    [
        ([*TOKENS * 4, "bank of the united states"], {}, None),
        (["It is hot.", "", "Thanks"], {}, "It is hot.\n\nThanks"),
        (["the oven is too hot", "ok"], {}, "the oven is too hot\n\nok"),
        (["烤箱太热了。", "谢谢"], {}, "烤箱太热了。\n\n谢谢"),
        (["hot oven", "burnt"], {"lists": "passages"}, "hot oven\n\nburnt"),
        (["It is hot."], {"lists": "tokens"}, None),
    ],
)
def test_lists_are_passages_or_tokens(rows, tmp_path, strings, settings, expected):
    file = parquet(tmp_path / "a.parquet", [{"id": 1, "text": strings}])
    assert rows(file, **settings) == [(1, expected or strings)]


@pytest.mark.parametrize(
    "lists",
    [[[*TOKENS, "the oven is far too hot"]], [*[TOKENS] * 1500, ["The oven is too hot."]]],
    ids=["unclear", "late"],
)
def test_no_sentence_becomes_a_word_unasked(rows, tmp_path, lists):
    file = parquet(tmp_path / "a.parquet", [{"text": each} for each in lists])
    with pytest.raises(InputError, match=r"a\.parquet.*oven is.*--lists passages.*--lists tokens"):
        rows(file)


def test_columns_of_tokens_are_joined_as_tokens(rows, tmp_path):
    records = [{"id": 1, "a": ["new york"], "b": ["x"]}, {"id": 2, "a": None, "b": ["y"]}]
    file = parquet(tmp_path / "a.parquet", records)
    assert rows(file, text_column=["a", "b"]) == [(1, ["new york", "x"]), (2, ["y"])]


@pytest.mark.slow
def test_a_run_on_nested_fields_and_passages(cli, tmp_path):
    notes = [["The oven is too hot.", "The butter has burnt."], ["The rocket reached orbit."]]
    records = [
        {
            "f": {
                "key": n,
                "at": f"2024-0{n % 3 + 1}-01",
                "team": f"team{n % 2}",
                "notes": notes[n % 2],
            }
        }
        for n in range(20)
    ]
    file, out = write(tmp_path / "a.json", json.dumps(records)), tmp_path / "out"
    columns = ["--text-column", "f.notes", "--id-column", "f.key", "--keep", "f.team"]
    shown = ["--time-column", "f.at", "--by", "f.team", "--no-snippets"]
    assert "as passages" in cli("run", file, *columns, *shown, "--topics", 2, "--out", out).err
    assert {"oven", "rocket"} <= {*topicscan.load(out / "model").vocabulary}
    assert pd.read_parquet(out / "mixtures")["f.key"].sort_values().tolist() == [*range(20)]
    page = (out / "report.html").read_text()
    assert "team1" in page
    assert "The oven is too hot" not in page
