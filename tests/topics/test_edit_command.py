import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import topicscan
from tests.planted import THEMES, planted_table, sentence_table
from tests.topics.test_layer import topic_of

MUSIC = ["violin", "cello", "piano", "sonata", "opera", "choir", "tenor", "flute"]


def edit_flags(model):
    """Sky and food become "Mixed", and sport goes."""
    sky, food, sport = (topic_of(model, theme) for theme in ("sky", "food", "sport"))
    return ["--merge", f"{sky}, {food}", "--drop", sport, "--name", f"{food}=Mixed"]


def names_by_theme(folder):
    rows = topicscan.load(folder).label([*map(" ".join, THEMES.values())])
    return rows.topic_name.fillna(rows.scan_status).tolist()


def test_edit_prints_and_stores_the_map_and_a_scan_follows(
    cli, model_folder, corpus_file, tmp_path
):
    options = ["--merge", "1,3", "--drop", 0, "--name", "3=A = b", "--out", tmp_path / "m"]
    lines = cli("edit", "--model", model_folder, *options).out.splitlines()
    old = topicscan.load(model_folder)
    assert [line.split()[:4] for line in lines[1:4]] == [
        ["0", "300", "50.0%", "1,3"], ["1", "150", "25.0%", "2"], ["150", "25.0%", "(no", "topic)"],
    ]  # fmt: skip
    assert "sample, 600 documents. They are summed from before the edits" in lines[4]
    assert lines[1].endswith("A = b")
    assert lines[5] == f"Dropped: 0 {old.topic_names[0]}"
    [stored] = json.loads((tmp_path / "m/edit_history.json").read_text())
    assert (stored["edited_from"], stored["old_to_new"]) == (old.model_id, [None, 0, 1, 0])

    said = cli("scan", corpus_file, "--model", tmp_path / "m", "--out", tmp_path / "rows").out
    assert "450 ok, 150 dropped" in said
    rows = pd.read_parquet(tmp_path / "rows").sort_values("id")
    before = old.infer(pd.read_parquet(corpus_file).text)
    assert (rows.scan_status == "dropped").tolist() == (before[:, 0] > 0.5).tolist()
    wanted = np.column_stack([before[:, 1] + before[:, 3], before[:, 2]])[before[:, 0] <= 0.5]
    np.testing.assert_array_equal(np.vstack(rows.topics.dropna()), wanted)

    scores = json.loads(cli("evaluate", corpus_file, "--model", tmp_path / "m").out)
    assert [topic["name"] for topic in scores["topics"]] == ["A = b", old.topic_names[2]]
    cli("edit", "--model", tmp_path / "m", "--undo", "--out", tmp_path / "m", "--overwrite")
    assert topicscan.load(tmp_path / "m").model_id == old.model_id


def test_mistakes_in_the_flags_write_nothing(attempt, model_folder, tmp_path):
    def refusal(*flags, out=tmp_path / "m"):
        return attempt("edit", "--model", model_folder, "--out", out, *flags).error

    assert "such as 1,4,7, not '1+2'" in refusal("--merge", "1+2")
    assert "as in 1=Delays" in refusal("--name", "Delays")
    assert "topic 1 two names" in refusal("--name", "1=A", "--name", "1=B")
    assert "--drop names the topic 4" in refusal("--drop", 4)
    assert "no such file" in refusal("--edits", tmp_path / "none.json")
    assert "--name-with or --undo" in refusal()
    assert "Add --overwrite" in refusal("--drop", 0, out=model_folder)
    assert "inside the model" in refusal("--drop", 0, out=model_folder / "new")
    assert not [*tmp_path.iterdir()]


@pytest.mark.slow
def test_edit_imports_no_spark(model_folder, tmp_path):
    script = (
        "import sys; sys.modules['pyspark'] = None; from topicscan.cli.app import main; "
        "main(['edit', '--model', sys.argv[1], '--reduce', '2', '--out', sys.argv[2]])"
    )
    subprocess.run([sys.executable, "-c", script, model_folder, tmp_path / "m"], check=True)
    assert len(topicscan.load(tmp_path / "m").topic_names) == 2


@pytest.mark.parametrize("learner", ["lda", pytest.param("themes", marks=pytest.mark.slow)])
def test_edits_survive_learning_again(cli, corpus_file, tmp_path, learner):
    first, edited, later = (tmp_path / name for name in ("first", "edited", "later"))
    cli("learn", corpus_file, "--topics", 4, "--learner", learner, "--out", first)
    cli("edit", "--model", first, *edit_flags(topicscan.load(first)), "--out", edited)
    music = map(" ".join, np.random.default_rng(0).choice(MUSIC, (100, 30)))
    texts = [*planted_table(400, seed=3)["text"].to_pylist(), *music]
    pq.write_table(pa.table({"text": texts}), tmp_path / "new.parquet")
    cli("learn", tmp_path / "new.parquet", "--from", edited, "--topics", 3, "--out", later)
    model = topicscan.load(later)
    assert names_by_theme(later) == names_by_theme(edited)
    assert names_by_theme(later)[:3] == ["Mixed", "Mixed", "dropped"]
    topic = model.infer([" ".join(MUSIC)]).argmax()
    assert topic == 2 == len(model.topic_names) - 1
    assert {*model.topic_names[topic].replace(",", "").split()} <= {*MUSIC}
    wanted = [*topicscan.load(first).topic_names, model.topic_names[topic]]
    assert model.edit(undo=True).topic_names == wanted


@pytest.mark.slow
def test_edits_survive_refining_and_a_graph_model(cli, model_folder, corpus_file, tmp_path):
    edited, graphs = tmp_path / "edited", tmp_path / "graphs"
    cli("edit", "--model", model_folder, *edit_flags(topicscan.load(model_folder)), "--out", edited)
    refining = ["--refined-model", tmp_path / "refined", "--out", tmp_path / "rows"]
    cli("scan", corpus_file, "--model", edited, *refining)
    pq.write_table(sentence_table(100), tmp_path / "in.parquet")
    cli("parse", tmp_path / "in.parquet", "--parser", "neighbours", "--out", graphs)
    cli("gtrf", graphs, "--from", edited, "--rounds", 2, "--out", tmp_path / "gtrf")
    for name in ("refined", "gtrf"):
        assert names_by_theme(tmp_path / name) == names_by_theme(edited)


def test_run_again_keeps_the_names_or_the_model_that_has_them(cli, corpus_file, tmp_path):
    def run(*more):
        return cli("run", corpus_file, "--sweeps", 30, "--out", tmp_path, "--overwrite", *more)

    run("--topics", 4)
    (tmp_path / "model/names.json").write_text('{"2": "Typed by me"}')
    assert "keeps your names" in run("--topics", 4, "--names").err
    assert topicscan.load(tmp_path / "model").topic_names[2] == "Typed by me"
    assert "Typed by me" in {*pd.read_parquet(tmp_path / "mixtures").topic_name}
    assert "Typed by me" in (tmp_path / "report.html").read_text("utf-8")

    assert f"is kept as {tmp_path / 'model-kept-1'}" in run("--topics", 3).err
    assert topicscan.load(tmp_path / "model-kept-1").topic_names[2] == "Typed by me"
    assert "Typed by me" not in topicscan.load(tmp_path / "model").topic_names


def test_learning_over_a_broken_names_file_keeps_it(cli, model_folder, corpus_file, tmp_path):
    shutil.copytree(model_folder, folder := tmp_path / "model")
    (folder / "names.json").write_text(typed := '{"0": "One comma too many",}')
    learning = "learn", corpus_file, "--topics", 4, "--sweeps", 5, "--out", folder, "--overwrite"
    cli(*learning)
    assert (tmp_path / "model-kept-1/names.json").read_text() == typed
    assert "kept" not in cli(*learning).err
