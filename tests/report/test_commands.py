import json
import shutil
import subprocess

import pandas as pd
import pytest

import topicscan
from tests.planted import planted_table
from tests.processes.running import succeed
from tests.report.test_report import FIXTURES, content_of, unpacked
from topicscan.topics.commands import Invocation, next_commands


@pytest.mark.parametrize(
    ("model", "corpus", "expected"),
    [
        ("out/model/", "data/*.csv", "'data/*.csv' --model out/model-edited"),
        ("/home/ann/model", "s3a://key:secret@bucket/a", "INPUT --model MODEL-edited"),
        ("file:/model", "table:shop.reviews", "table:shop.reviews --model MODEL-edited"),
        (".", "-a.csv", "./-a.csv --model ../model-edited"),
        ("model-edited", "a.csv", "a.csv --model model-edited-2"),
        ("model-edited-9", "a.csv", "a.csv --model model-edited-10"),
        (None, None, "INPUT --model MODEL-edited"),
    ],
)
def test_only_relative_paths_are_shown(model, corpus, expected):
    commands = next_commands(Invocation(model, corpus), 10)
    assert commands["scan"].startswith(f"topicscan scan {expected} --out ")
    assert not any(word in json.dumps(commands) for word in ("ann", "secret"))


def test_more_rows_than_a_workbook_holds_go_to_csv():
    assert next_commands(Invocation(), 1_048_575)["scan"].endswith(".xlsx --overwrite")
    assert next_commands(Invocation(), 1_048_576)["scan"].endswith(".csv --overwrite")


def test_a_shell_gives_back_each_word_as_it_was():
    words = ["a != 'b c'", "'$HOME'", "'`echo`'", 'it\'s "x"', "'\\'", "'!!'", "a;b\nc", "", "é *"]
    command = next_commands(Invocation(scanning={"input.keep": words}), 0)["scan"]
    assert "\"a != 'b c'\"" in command
    script = f'topicscan() {{ printf "%s\\0" "$@"; }}; {command}'
    given = subprocess.run(["sh", "-c", script], capture_output=True, text=True, check=True).stdout
    assert given.split("\0")[5:-4:2] == words


def test_python_has_no_paths_and_a_classifier_no_commands(cli, model_folder, tmp_path):
    topicscan.load(model_folder).report(tmp_path / "a.html")
    edit = content_of(tmp_path / "a.html")["commands"]["edit"]
    assert edit == "topicscan edit --model MODEL --edits edits.json --out MODEL-edited --overwrite"
    cli("report", "--model", FIXTURES / "relevance-v1", "--out", tmp_path / "b.html")
    assert content_of(tmp_path / "b.html")["commands"] is None


@pytest.mark.slow
def test_the_commands_of_a_run_relabel_and_report_as_shown(tmp_path):
    frame = planted_table(400).to_pandas().rename(columns={"text": "The text"})
    frame["year"], frame["shop"] = 2020 + frame.index % 3, ["Ann's", "B", "C", "D", "E"] * 80
    frame.to_csv(tmp_path / "my rows.txt", sep="\t", index=False)
    (tmp_path / "a.toml").write_text('[input]\nformat = "csv"\nseparator = "\\t"\nquoted = true')
    reading = ["--config", "a.toml", "--text-column", "The text", "--keep", "year"]
    reading += ["--where", (where := "shop != 'B'")]
    trends = ["--time-column", "year", "--by", "shop", "--no-snippets"]
    run = ["run", "my rows.txt", *reading, *trends, "--topics", 4, "--out", "first try"]
    succeed("topicscan", *run, cwd=tmp_path)
    first = content_of(tmp_path / "first try/report.html")
    assert (first["learntWhere"], first["corpus"]["where"]) == (where, where)

    (tmp_path / "a.toml").unlink()
    edits = {"format": "topicscan-edits", "format_version": 1, "model_id": first["modelId"]}
    edits |= {"merge": [[0, 1]], "drop": [2], "names": {}}
    (tmp_path / "edits.json").write_text(json.dumps(edits))
    for name in ("edit", "scan", "report"):
        succeed("sh", "-c", first["commands"][name], cwd=tmp_path)
    sheet = pd.read_excel(tmp_path / "first try/model-edited.xlsx", engine="calamine")
    found = content_of(tmp_path / "first try/model-edited.html")["corpus"]
    assert found["dropped"] == (sheet.scan_status == "dropped").sum() > 0
    assert found["rows"] == found["documents"] + found["dropped"] == 320
    assert (unpacked(found["periods"]) == pd.crosstab(sheet.year, sheet.top_topic)).all(axis=None)
    assert found["examples"][0][0]["passage"] is None
    assert "The text" not in sheet


def test_a_report_that_shows_less_than_the_one_it_replaces_says_so(
    cli, attempt, corpus_file, model_folder, tmp_path
):
    full, page = tmp_path / "full.html", tmp_path / "a.html"
    cli("report", corpus_file, "--model", model_folder, "--by", "theme", "--out", full)
    command = ["report", "--model", model_folder, "--out", page, "--overwrite"]
    shutil.copy(full, page)
    assert " had " not in attempt(*command[:-1]).err
    assert "a.html had examples and trends, and the report that" in cli(*command).err
    assert " had " not in cli(*command).err
    shutil.copy(full, page)
    assert "a.html had trends, and" in cli(*command, corpus_file).err
    assert "a.html had examples, and" in cli(*command).err
