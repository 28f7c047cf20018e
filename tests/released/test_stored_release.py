"""What the last commit of release 0.1.0 wrote opens whole, and gives the rows that it gave."""

import json
import os
import shutil

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

import topicscan
from tests.released.stored import FIXTURES, ROUNDING, assert_same_rows
from topicscan.ml import ThemesModel

STORED = FIXTURES / "release-0.1.0"
MODELS = sorted(folder.name for folder in (STORED / "models").iterdir())
TEXTS_FILE = STORED / "texts.jsonl"
TEXTS = [json.loads(line) for line in TEXTS_FILE.read_bytes().splitlines()]
CHANGED_AT = 1714521600  # Git keeps no file's time, and the states have this one.
INCREMENTAL = {
    "flat": ["--model", STORED / "models/themes", "--names"],
    "partitioned": ["--model", STORED / "models/lda"],
}


def recorded(name):
    return json.loads((STORED / "rows" / f"{name}.json").read_bytes())


def rows_of(folder):
    return pq.read_table(folder).to_pylist()


def assert_gives_its_weights(model, record):
    missing = [np.nan] * len(record["topic_word"])
    for method, rows in record["weights"].items():
        choice = {} if method == "default" else {"method": method}
        found = model.infer([text["text"] for text in TEXTS], **choice)
        expected = [row or missing for row in rows]
        np.testing.assert_allclose(found, expected, atol=ROUNDING, err_msg=method)


@pytest.mark.parametrize("name", MODELS)
def test_a_stored_model_opens_whole_and_infers_as_it_did(name):
    model, record = topicscan.load(STORED / "models" / name), recorded(name)
    for attribute in record.keys() & {"model_id", "vocabulary", "topic_names", "labels"}:
        assert getattr(model, attribute) == record[attribute]
    np.testing.assert_allclose(model.topic_word, record["topic_word"], atol=2e-6)
    assert_gives_its_weights(model, record)


@pytest.mark.parametrize("name", [name for name in MODELS if name != "classifier"])
def test_a_stored_model_is_the_same_after_it_is_saved_again(name, tmp_path):
    topicscan.load(STORED / "models" / name).save(tmp_path / "model")
    model, record = topicscan.load(tmp_path / "model"), recorded(name)
    assert (model.model_id, model.topic_names) == (record["model_id"], record["topic_names"])
    assert_gives_its_weights(model, record)


def test_a_stored_file_of_edits_makes_the_model_that_it_made():
    model = topicscan.load(STORED / "models/themes").edit(edits=STORED / "edits.json")
    record = recorded("edited")
    assert (model.model_id, model.topic_names) == (record["model_id"], record["topic_names"])
    assert_gives_its_weights(model, record)


def test_a_stored_edit_can_be_undone():
    model, record = topicscan.load(STORED / "models/edited").edit(undo=True), recorded("themes")
    assert (model.model_id, model.topic_names) == (record["model_id"], record["topic_names"])
    assert_gives_its_weights(model, record)


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_the_commands_write_the_rows_that_they_did(name, cli, tmp_path):
    record, out = recorded(name), tmp_path / "out"
    cli(*record["command"], TEXTS_FILE, "--model", STORED / "models" / name, "--out", out)
    assert_same_rows(rows_of(out), record["rows"])


@pytest.mark.slow
def test_a_saved_themes_model_keeps_its_params_and_its_predictions(spark):
    model = ThemesModel.load(str(STORED / "models/ml-themes"))
    assert (model.getK(), model.getMinConfidence(), model.getConfidenceCol()) == (4, 0.5, "sure")
    found = model.setMinConfidence(0).transform(spark.createDataFrame(TEXTS)).collect()
    expected = {row["id"]: row["top_topic"] for row in recorded("ml-themes")["rows"]}
    assert {row.id: row.theme for row in found} == expected


@pytest.mark.slow
@pytest.mark.parametrize("name", INCREMENTAL)
def test_a_stored_incremental_output_carries_on(name, cli, tmp_path):
    folder = shutil.copytree(STORED / "incremental", tmp_path.resolve() / "incremental")
    source, out = folder / "input" / name, folder / name
    for file in source.rglob("*.jsonl"):
        os.utime(file, (CHANGED_AT, CHANGED_AT))
    inputs = json.dumps(str(source.parent))[1:-1].encode()
    for file in out.rglob("*.json"):
        file.write_bytes(file.read_bytes().replace(b"@INPUT@", inputs))
    old_rows = rows_of(out)

    def update(*flags):
        cli("scan", source, *INCREMENTAL[name], "--incremental", *flags, "--out", out)
        counts = json.loads((out / "_run.json").read_bytes())["incremental"]
        return [counts[f"files_{what}"] for what in ("read", "skipped", "pruned")]

    assert update() == [0, 2, 0]
    assert_same_rows(rows_of(out), old_rows)

    new = source / ("c.jsonl" if name == "flat" else "day=2024-05-03/a.jsonl")
    new.parent.mkdir(exist_ok=True)
    new.write_text(json.dumps({"text": "A comet"} | ({"id": 100} if name == "flat" else {})))
    assert update() == [1, 2, 0]
    old_ids, rows = {row["id"] for row in old_rows}, rows_of(out)
    assert (len(old_rows), len(rows)) == (6, 7)
    assert_same_rows([row for row in rows if row["id"] in old_ids], old_rows)

    new.unlink()
    assert update("--prune") == [0, 2, 1]
    assert_same_rows(rows_of(out), old_rows)


def tables_of(sheet):
    if sheet.suffix == ".xlsx":
        return pd.read_excel(sheet, sheet_name=None)
    return {"documents": pd.read_csv(sheet)}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["sheet.csv", "sheet.xlsx"])
def test_a_stored_sheet_is_written_again_as_it_was(name, cli, tmp_path):
    flags = ["--model", STORED / "models/edited", "--keep", "text"]
    cli("scan", TEXTS_FILE, *flags, "--out", tmp_path / name)
    found, stored = tables_of(tmp_path / name), tables_of(STORED / name)
    pd.testing.assert_frame_equal(found["documents"], stored["documents"], atol=ROUNDING)
    if "topics" in stored:  # Its words are now ranked otherwise, and `share` is of the documents.
        expected = stored["topics"].drop(columns="top_words")
        expected = expected.rename(columns={"share": "share_of_words"})
        legend = found["topics"].dropna(subset="topic").astype({"topic": int})
        pd.testing.assert_frame_equal(legend[[*expected]], expected, atol=ROUNDING)


@pytest.mark.slow
def test_a_stored_workbook_can_be_replaced(cli, tmp_path):
    out = shutil.copy(STORED / "sheet.xlsx", tmp_path)
    cli("scan", TEXTS_FILE, "--model", STORED / "models/lda", "--out", out, "--overwrite")
    assert len(tables_of(tmp_path / "sheet.xlsx")["topics"].topic.dropna()) == 4
