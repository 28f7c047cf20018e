import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import topicscan
from tests.planted import THEMES, planted_table
from topicscan.cli.flags import flag_of
from topicscan.lda.model import LdaModel
from topicscan.topics.commands import FLAG_OF
from topicscan_udfs.runtime.locations import local_location


def run_record(folder):
    return json.loads((folder / "_run.json").read_text())


def test_run_prints_topics_and_writes_a_model_and_mixtures(cli, spark, corpus_file, tmp_path):
    result = cli(
        "run", corpus_file, "--topics", 4, "--keep", "theme", "--seed", 5, "--out", tmp_path
    )
    header, *topics = result.out.splitlines()[:5]
    words = {int(line[:5]): line[header.index("words") :].split()[:8] for line in topics}
    assert sorted(map(sorted, words.values())) == sorted(map(sorted, THEMES.values()))
    shares = [float(line.split()[2].rstrip("%")) for line in topics]
    assert sum(shares) == pytest.approx(100, abs=0.3)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["mixtures", "model", "report.html"]

    mixtures = pd.read_parquet(tmp_path / "mixtures").sort_values("id")
    assert spark.read.parquet(str(tmp_path / "mixtures")).columns == list(mixtures.columns)
    for theme, top_topic in zip(mixtures["theme"], mixtures["top_topic"], strict=True):
        assert words[top_topic][0] in THEMES[theme]

    model, record = topicscan.load(tmp_path / "model"), run_record(tmp_path / "mixtures")
    assert (record["rows_in"], record["rows_by_status"]["ok"], record["tokens"]) == (
        600,
        600,
        600 * 30,
    )
    assert record["model_id"] == model.model_id
    inferred = model.infer(pd.read_parquet(corpus_file)["text"])
    assert inferred.tobytes() == np.stack(mixtures["topics"]).tobytes()


@pytest.mark.parametrize(("method", "seed"), [("gibbs", 3), ("expected", None)])
def test_infer_gives_what_scan_writes(cli, model_folder, tmp_path, method, seed):
    texts = [*planted_table(20, seed=9)["text"].to_pylist(), None, "", "the", "zebra"]
    pq.write_table(pa.table({"id": range(24), "text": texts}), tmp_path / "new.parquet")
    options = ["--method", method, *(["--seed", seed] if seed else [])]
    cli(
        "scan",
        tmp_path / "new.parquet",
        "--model",
        model_folder,
        "--out",
        tmp_path / "out",
        *options,
    )
    written = pd.read_parquet(tmp_path / "out").sort_values("id")["topics"]
    expected = [np.full(4, np.nan) if row is None else row for row in written]
    np.testing.assert_array_equal(
        topicscan.load(model_folder).infer(texts, method=method, seed=seed), expected
    )
    by_status = run_record(tmp_path / "out")["rows_by_status"]
    assert by_status == {"ok": 20, "empty": 2, "no_known_words": 2, "too_long": 0}


def test_the_refined_model_holds_the_scans_expected_counts(
    cli, corpus_file, model_folder, tmp_path
):
    out, refined = tmp_path / "out", tmp_path / "refined"
    cli(
        "scan",
        corpus_file,
        "--model",
        model_folder,
        "--out",
        out,
        "--refined-model",
        refined,
        "--keep",
        "text",
    )
    model, rows = topicscan.load(model_folder), pd.read_parquet(out)
    expected = np.zeros(model.topic_word.T.shape)
    alpha = LdaModel.read(local_location(str(model_folder))).topics.alpha
    for text in rows["text"]:
        tokens = [word for word in text.lower().strip(".").split() if word not in ("the", "of")]
        words, repeats = np.unique([*map(model.vocabulary.index, tokens)], return_counts=True)
        counts = np.zeros((len(words), len(alpha)))
        for step in range(30):  # Each word is judged by the document's other words.
            others = counts.sum(axis=0) - counts + alpha if step else 1
            weights = (model.topic_word.T[words] + 0.001) * others
            counts = repeats[:, None] * weights / weights.sum(axis=1, keepdims=True)
        expected[words] += counts
    assert len(rows) == run_record(out)["rows_out"] == 600
    assert LdaModel.read(local_location(str(refined))).topics.counts.toarray() == pytest.approx(
        expected, abs=0.3
    )


def test_scan_reads_its_input_once_and_shuffles_no_row(
    cli, spark, corpus_file, model_folder, tmp_path
):
    context = spark.sparkContext
    context.setJobGroup("one scan", "")
    in_spark = "--where", "id != ''"
    cli("scan", corpus_file, "--model", model_folder, *in_spark, "--out", tmp_path / "out")
    context.setJobGroup("other tests", "")

    tracker, jvm_context = context.statusTracker(), context._jsc.sc()
    jvm_context.listenerBus().waitUntilEmpty()
    jobs = map(tracker.getJobInfo, tracker.getJobIdsForGroup("one scan"))
    stages = [
        jvm_context.statusStore().lastStageAttempt(stage) for job in jobs for stage in job.stageIds
    ]
    assert sum(stage.inputRecords() for stage in stages) == 600
    assert sum(stage.outputRecords() for stage in stages) == 600
    assert sum(stage.shuffleWriteRecords() for stage in stages) == 0


def test_evaluate_prints_one_json_object(cli, model_folder, tmp_path):
    pq.write_table(planted_table(100, seed=1), tmp_path / "held-out.parquet")
    result = json.loads(cli("evaluate", tmp_path / "held-out.parquet", "--model", model_folder).out)
    assert result["unigram_perplexity"] == pytest.approx(32, rel=0.02)
    assert 8 < result["perplexity"] < 14


def test_unknown_words_and_derived_ids_are_announced(cli, corpus_file, model_folder, tmp_path):
    (tmp_path / "new.csv").write_text("text\nRakete Umlaufbahn Planet Komet\n")
    foreign = cli("scan", tmp_path / "new.csv", "--model", model_folder, "--out", tmp_path / "a")
    assert "Warning: 75% of the words are unknown" in foreign.err
    assert "ids are derived" in foreign.err
    usual = cli("scan", corpus_file, "--model", model_folder, "--out", tmp_path / "b")
    assert "Warning" not in usual.err
    assert "derived" not in usual.err


@pytest.mark.parametrize("where", ["id = 'none'", "false"])
def test_no_matching_row_gives_an_empty_output(
    cli, attempt, corpus_file, model_folder, tmp_path, where
):
    result = cli(
        "scan", corpus_file, "--model", model_folder, "--out", tmp_path / "out", "--where", where
    )
    assert "no rows that match --where" in result.err
    assert pd.read_parquet(tmp_path / "out").shape == (0, 6)
    refusal = attempt(
        "learn", corpus_file, "--topics", 2, "--out", tmp_path / "model", "--where", where
    )
    assert "no text to learn from" in refusal.error


def test_a_model_of_ready_tokens(cli, attempt, corpus_file, tmp_path):
    tokens = [["北京", "New York", "上海"] * 5, ["C++", "a"] * 5] * 10
    pq.write_table(pa.table({"id": range(20), "words": tokens}), tmp_path / "tokens.parquet")
    cli(
        "run",
        tmp_path / "tokens.parquet",
        "--text-column",
        "words",
        "--topics",
        2,
        "--out",
        tmp_path / "out",
    )
    model = topicscan.load(tmp_path / "out/model")
    assert sorted(model.vocabulary) == ["C++", "New York", "a", "上海", "北京"]
    assert sorted(model.infer(tokens[:2]).argmax(axis=1)) == [0, 1]
    refusal = attempt(
        "scan", corpus_file, "--model", tmp_path / "out/model", "--out", tmp_path / "text"
    )
    assert "learnt from lists of tokens" in refusal.error


@pytest.mark.parametrize("command", ["learn", "scan"])
def test_invalid_utf8_in_parquet_names_the_file(attempt, model_folder, tmp_path, command):
    (tmp_path / "in").mkdir()
    for name, text in [("good", b"comet"), ("bad", b"caf\xe9 comet")]:
        table = pa.table({"id": [1, 2], "text": pa.array([b"orbit", text]).view(pa.string())})
        pq.write_table(table, tmp_path / f"in/{name}.parquet", write_statistics=False)
    options = ["--topics", 2] if command == "learn" else ["--model", model_folder]
    result = attempt(command, tmp_path / "in", "--out", tmp_path / "out", *options)
    assert "in/bad.parquet: a string is not valid UTF-8." in result.error


@pytest.mark.slow
def test_an_earlier_output_outlives_a_refusal_and_a_failure(
    cli, attempt, corpus_file, model_folder, tmp_path
):
    out, options = tmp_path / "out", ["--model", model_folder, "--out", tmp_path / "out"]
    cli("scan", corpus_file, *options)
    earlier = {path.name: path.read_bytes() for path in out.iterdir()}
    (tmp_path / "broken.csv").write_text("id,text\n" + "1,comet\n" * 5000 + '2,"cut')

    assert "Add --overwrite" in attempt("scan", corpus_file, *options).error
    assert "broken.csv" in attempt("scan", tmp_path / "broken.csv", *options, "--overwrite").error
    assert {path.name: path.read_bytes() for path in out.iterdir()} == earlier
    assert sorted(path.name for path in tmp_path.iterdir()) == ["broken.csv", "out"]

    cli("scan", corpus_file, *options, "--overwrite", "--where", "theme = 'sky'")
    assert len(pd.read_parquet(out)) == 150


def test_missing_things_are_named(attempt, corpus_file, model_folder, tmp_path):
    out = ["--out", tmp_path / "out"]
    assert (
        "nowhere does not exist"
        in attempt("scan", tmp_path / "nowhere", "--model", model_folder, *out).error
    )
    assert "model" in attempt("scan", corpus_file, "--model", tmp_path / "nowhere", *out).error
    assert (
        "no column 'body'"
        in attempt("run", corpus_file, "--topics", 2, "--text-column", "body", *out).error
    )
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_twenty_newsgroups(cli, public_data, tmp_path):
    news = public_data / "20news.parquet"
    cli("run", news, "--topics", 50, "--sweeps", 100, "--keep", "labels", "--out", tmp_path)
    rows = pd.read_parquet(tmp_path / "mixtures")
    assert len(rows) == 18_846

    model = topicscan.load(tmp_path / "model")
    rows["group"] = rows["labels"].str[0]
    for group, word in [("sci.space", "space"), ("sci.crypt", "key"), ("rec.motorcycles", "bike")]:
        topic = int(rows[rows["group"] == group]["top_topic"].mode()[0])
        assert word in [model.vocabulary[n] for n in np.argsort(-model.topic_word[topic])[:10]]


def test_rows_must_match_every_where(cli, corpus_file, model_folder, tmp_path):
    conditions = "--where", "id < 10 or id >= 590", "--where", "id % 2 = 0"
    cli("scan", corpus_file, "--model", model_folder, *conditions, "--out", tmp_path / "rows")
    ids = pq.read_table(tmp_path / "rows")["id"].to_pylist()
    assert sorted(map(int, ids)) == [0, 2, 4, 6, 8, 590, 592, 594, 596, 598]


def test_proposed_commands_spell_the_flags_that_exist():
    assert {key: flag_of(key) for key in FLAG_OF} == FLAG_OF
