import io
import json
from unittest.mock import patch

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyspark.sql import functions as F

from tests.input.test_reading import write
from topicscan import InputError
from topicscan.input.json_files import with_short_strings
from topicscan_udfs.readers import text_files as json_values

strings = st.text('a{}[],"\\\né😀', max_size=50)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | strings,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(strings, inner, max_size=3),
    max_leaves=5,
)
arrays = st.lists(st.dictionaries(strings, values, max_size=3), max_size=4)


def records(text, chunk):
    with patch.multiple(json_values, _CHUNK=chunk, OPENING_CHARACTERS=8):
        return [*map(json.loads, json_values.records_of(io.StringIO(text), "a.json"))]


@settings(max_examples=100)
@given(arrays, st.sampled_from([None, 0, 2]), st.booleans(), st.integers(1, 80), st.data())
def test_an_array_gives_its_items_and_a_part_of_one_is_refused(array, indent, ascii, chunk, data):
    text = json.dumps(array, indent=indent, ensure_ascii=ascii)
    assert records(text, chunk) == array
    assert records(f"{text}\n{text}", chunk) == array * 2
    if array:
        with pytest.raises(InputError, match=r"a\.json, line \d+: this is not valid JSON"):
            records(text[: data.draw(st.integers(text.index("{") + 1, len(text) - 1))], chunk)


def test_an_array_longer_than_what_is_read_beforehand(rows, tmp_path):
    array = [{"id": number, "text": f"{{é {number} " * 200} for number in range(300)]
    write(tmp_path / "a.json", "\ufeff" + json.dumps(array, ensure_ascii=False))
    write(tmp_path / "b.json", '{"id": -1, "text": "by line"}\n')
    expected = {-1: "by line"} | {each["id"]: each["text"] for each in array}
    assert dict(rows(tmp_path)) == expected


def test_cutting_strings_leaves_valid_json_with_the_start_of_each(spark):
    texts = [pad + piece * 9 for pad in ("", "a", "ab") for piece in 'a"\\\né語😀']
    lines = [
        (text, json.dumps({"a": text, "id": "kept"}, ensure_ascii=ascii))
        for text in texts
        for ascii in (False, True)
    ]
    frame = spark.createDataFrame(lines, "text string, line string")
    for text, line in frame.select("text", with_short_strings(F.col("line"), 5)).collect():
        cut = json.loads(line)
        assert cut["id"] == "kept"
        assert len(cut["a"].encode(errors="surrogatepass")) >= 5
        assert len(cut["a"]) <= 5
        assert text.startswith(cut["a"].rstrip("\ud83d"))


@pytest.mark.slow
def test_nesting_has_a_limit_only_in_columns_that_are_used(
    cli, attempt, model_folder, rows, tmp_path
):
    def nested(levels):
        return json.loads('{"a":[' * (levels // 2) + "1" + "]}" * (levels // 2))

    record = {"id": 1, "text": "bank", "most": nested(32), "deep": nested(100)}
    file = write(tmp_path / "a.jsonl", json.dumps(record))
    scanning = ["scan", file, "--model", model_folder, "--out", tmp_path / "out"]
    assert f"'deep' of {file} is nested more than 32" in attempt(*scanning, "--keep", "deep").error
    cli(*scanning, "--keep", "most")
    assert pd.read_parquet(tmp_path / "out")["most"].notna().all()
    with pytest.raises(InputError, match="line 1 is nested too deeply"):
        rows(write(file, '{"a":' * 100_000))


@pytest.mark.slow
@pytest.mark.parametrize("form", ["{}\n{}\n", "[{},{}]"])
def test_a_document_past_the_parsers_limit_is_too_long(cli, attempt, model_folder, tmp_path, form):
    long = json.dumps({"text": 'bank "é" ' * 3_000_000, "id": 1, "kind": "a"})
    file = write(tmp_path / "a.json", form.format(long, '{"id": 2, "text": "bank", "kind": "b"}'))
    scanning = ["scan", file, "--model", model_folder, "--out", tmp_path / "out"]
    assert "over 19 MB in its id and kept" in attempt(*scanning, "--keep", "text").error
    cli(*scanning, "--keep", "kind")
    found = pd.read_parquet(tmp_path / "out").sort_values("id")[["id", "kind", "scan_status"]]
    assert found.values.tolist() == [[1, "a", "too_long"], [2, "b", "ok"]]


def write_lines(path, *records):
    write(path, "\n".join(map(json.dumps, records)))


@pytest.mark.parametrize("probed", [1, 32])
def test_a_file_with_another_key_for_a_column_is_refused(rows, tmp_path, probed):
    write_lines(tmp_path / "a.jsonl", {"id": 1, "text": "lost card", "day": 1}, {"id": 2, "day": 1})
    write_lines(tmp_path / "b.jsonl", {"id": 3, "day": 2}, {"id": 4, "deleted": True, "day": 2})
    write_lines(tmp_path / "c.jsonl", {"id": 5, "text": None, "error": "not found"})
    with patch("topicscan.input.json_files._PROBED_SHARDS", probed):
        assert rows(tmp_path) == [(1, "lost card"), (2, None), (3, None), (4, None), (5, None)]
        write_lines(tmp_path / "c.jsonl", {"id": 5, "body": "late parcel", "day": 3})
        with pytest.raises(
            InputError, match=r"c\.jsonl: a record has no key 'text', but has 'body'"
        ):
            rows(tmp_path)
        assert len(rows(tmp_path, max_rejects=1)) == 4
        write_lines(tmp_path / "c.jsonl", {"id": 5, "text": "late parcel", "when": 3})
        with pytest.raises(
            InputError, match=r"c\.jsonl: a record has no key 'day', but has 'when'"
        ):
            rows(tmp_path, where="day > 0")
