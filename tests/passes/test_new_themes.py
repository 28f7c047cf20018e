"""An incremental scan tells of new themes, and `learn --from` takes them up."""

import json
import shlex

import pyarrow as pa
import pytest

import topicscan
from tests.passes.planted import ORDINARY, OTHER_RARE, RARE, table, topic_of, write

pytestmark = pytest.mark.slow

NIGHTS = [
    table(12_000),
    table(3_000, {RARE: 30}, seed=1),
    table(3_000, {RARE: 5, OTHER_RARE: 35}, seed=2),
    table(3_000, seed=3),
]


@pytest.mark.parametrize("learner", ["lda", "themes"])
def test_a_night_tells_of_its_new_themes_and_the_next_model_has_them(cli, tmp_path, learner):
    inbox, model, out = (tmp_path / name for name in ("inbox", "model", "mixtures"))
    said = []
    for night, rows in enumerate(NIGHTS):
        write(rows, inbox / f"night={night}")
        if not night:
            cli("learn", inbox, "--topics", ORDINARY, "--learner", learner, "--out", model)
        said.append(cli("scan", inbox, "--model", model, "--incremental", "--out", out).out)
    assert [each.count("A new theme") for each in said] == [0, 1, 1, 0]
    assert "A new theme: 30 documents, where 0 are usual, with the words ua" in said[1]
    assert "earlier run: 35 documents (5 in this run), with the words ua" in said[2]
    listed = json.loads((out / "_run.json").read_bytes())["new_themes"]
    assert {each["words"][0][0]: each["documents"] for each in listed} == {"u": 35, "v": 35}

    cli(*shlex.split(said[2].splitlines()[-1])[1:], "--sample-docs", 1_000)
    rows = pa.concat_tables(NIGHTS)
    mixtures = topicscan.load(f"{model}-2").infer(rows["text"].to_pylist())
    for theme in (RARE, OTHER_RARE):
        topic, precision, recall = topic_of(theme, rows, mixtures)
        assert topic >= ORDINARY
        assert min(precision, recall) > 0.9
    assert (
        "A new theme"
        not in cli(
            "scan", inbox, "--model", f"{model}-2", "--incremental", "--out", tmp_path / "next"
        ).out
    )


def test_new_themes_must_name_an_output(attempt, corpus_file, model_folder, tmp_path):
    flags = "--from", model_folder, "--new-themes", tmp_path, "--out", tmp_path / "model"
    assert "is no scan's output" in attempt("learn", corpus_file, *flags).error
