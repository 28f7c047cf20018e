import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import adjusted_rand_score

import topicscan
from tests.conftest import exit_code
from tests.planted import THEMES, short_table

FIXTURES = Path(__file__).parents[1] / "fixtures"
STRANGE = "What is the weather like on Mars today, near the bank"
GARDEN = {"garden": ["tulip", "hedge", "compost", "shovel", "seedling", "mulch", "pruning", "weed"]}


def manifest(folder):
    return json.loads((folder / "manifest.json").read_text())


def rows_of(folder):
    return pq.read_table(folder).sort_by("id").to_pandas()


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    pq.write_table(short_table(400), file := tmp_path_factory.mktemp("short") / "short.parquet")
    return file


@pytest.fixture(scope="module")
def ran(spark, corpus):
    out = corpus.with_name("ran")
    assert exit_code("run", corpus, "--topics", 4, "--keep", "theme", "--out", out) == 0
    return out


def test_run_gives_short_texts_their_themes_by_the_head(ran, corpus):
    rows, model = rows_of(ran / "mixtures"), topicscan.load(ran / "model")
    assert adjusted_rand_score(rows.theme, rows.top_topic) == 1
    assert manifest(ran / "model")["kind"] == "themes"
    record = json.loads((ran / "mixtures/_run.json").read_text())
    assert record["settings"]["scan"]["method"] == "direct"
    assert record["drift"]["perplexity"] == pytest.approx(
        record["drift"]["expected_perplexity"], 0.2
    )
    assert [*rows] == [
        *("id", "theme", "scan_status", "topics", "top_topic", "token_count"),
        "unknown_token_count",
    ]
    texts = pq.read_table(corpus)["text"].to_pylist()
    np.testing.assert_array_equal(np.stack(rows.topics), model.infer(texts))
    tops = {frozenset(np.take(model.vocabulary, row.argsort()[-8:])) for row in model.topic_word}
    assert tops == set(map(frozenset, THEMES.values()))  # and so no stop word
    assert texts[0].split()[1] in (ran / "report.html").read_text()


def test_a_row_on_another_subject_is_unsure_by_default(cli, ran, tmp_path):
    pq.write_table(pa.table({"text": ["comet orbit", STRANGE]}), tmp_path / "in.parquet")
    cli("scan", tmp_path / "in.parquet", "--model", ran / "model", "--out", tmp_path / "out")
    rows = rows_of(tmp_path / "out")
    assert [*rows.scan_status] == ["ok", "unsure"]
    assert [*rows.top_topic.isna()] == [False, True]
    assert "confidence" not in rows
    assert {*rows_of(ran / "mixtures").scan_status} == {"ok"}


def test_a_row_below_the_least_confidence_is_unsure(cli, ran, tmp_path):
    texts = ["The rocket of orbit and comet lunar", STRANGE, "zebra"]
    pq.write_table(pa.table({"id": [0, 1, 2], "text": texts}), tmp_path / "in.parquet")
    flags = "--min-confidence", 0.5, "--token-topics", "--out", tmp_path / "out"
    result = cli("scan", tmp_path / "in.parquet", "--model", ran / "model", *flags)
    assert "1 ok, 1 no_known_words, 1 unsure" in result.out
    sure, unsure, unknown = pq.read_table(tmp_path / "out").sort_by("id").to_pylist()
    assert {word["topic"] for word in sure["token_topics"]} == {sure["top_topic"]}
    assert unsure["scan_status"] == "unsure"
    assert unsure["topics"] is unsure["top_topic"] is unsure["token_topics"] is None
    assert unsure["confidence"] < 0.5 < sure["confidence"]
    assert (unsure["token_count"] > 0, unknown["confidence"]) == (True, None)


def test_the_samplers_work_on_its_word_counts(ran, corpus):
    model, texts = topicscan.load(ran / "model"), pq.read_table(corpus)["text"].to_pylist()
    direct = model.infer(texts)
    for method in ("gibbs", "expected"):
        found = model.infer(texts, method=method)
        assert (found.argmax(axis=1) == direct.argmax(axis=1)).all()
        assert not np.allclose(found, direct, atol=1e-3)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (
            ["--learner", "lda", "--encoder", "x"],
            "--encoder is for themes, but --learner asks for LDA",
        ),
        (["--sweeps", 9, "--min-confidence", 0.5], "--min-confidence is for themes, but --sweeps"),
        (["--encoder", "x", "--embedding-column", "vector"], "not both"),
        (["--embedding-column", "nosuch"], "no column 'nosuch'.*Check --embedding-column"),
        (["--embedding-column", "theme"], "no lists of numbers, for 400 sampled row"),
    ],
)
def test_what_cannot_be_followed_is_refused(attempt, corpus, tmp_path, flags, message):
    result = attempt("run", corpus, "--topics", 4, *flags, "--out", tmp_path)
    assert pd.Series([result.error]).str.contains(message).all()


def test_a_missing_extra_is_named_before_the_sample_is_drawn(
    attempt, corpus, tmp_path, monkeypatch
):
    monkeypatch.setattr("topicscan_udfs.text.encoder.find_spec", lambda _: None)
    result = attempt("learn", corpus, "--topics", 4, "--encoder", "x", "--out", tmp_path)
    assert "pip install '.[encoder]'" in result.error
    assert "Drawing" not in result.err


def test_an_lda_model_has_no_head(attempt, corpus, model_folder, tmp_path):
    for flags in (["--method", "direct"], ["--min-confidence", 0.5]):
        result = attempt("scan", corpus, "--model", model_folder, *flags, "--out", tmp_path)
        assert result.error.startswith(f"Error: {flags[0]}")
        assert "needs a model of themes" in result.error


@pytest.mark.slow
def test_everything_released_works_on_themes(cli, attempt, ran, corpus, tmp_path):
    model = "--model", ran / "model"
    scores = json.loads(cli("evaluate", corpus, *model).out)
    assert 8 <= scores["perplexity"] < 11 < 30 < scores["unigram_perplexity"]
    cli("report", corpus, *model, "--by", "theme", "--out", tmp_path / "topics.csv")
    assert pd.read_csv(tmp_path / "topics.csv")["theme: sky"].max() > 0.95
    assert "400 ok" in cli("stem", corpus, *model, "--out", tmp_path / "stems").out

    pq.write_table(short_table(800, 2), more := tmp_path / "more.parquet")
    cli("scan", more, *model, "--refined-model", tmp_path / "refined", "--out", tmp_path / "a")
    before, after = topicscan.load(ran / "model"), topicscan.load(tmp_path / "refined")
    assert before.model_id != after.model_id
    np.testing.assert_array_equal(*(each.infer(["bank loan"]) for each in (before, after)))
    np.testing.assert_allclose(after.topic_word, before.topic_word, atol=0.06)

    cli("parse", corpus, "--parser", "neighbours", "--out", tmp_path / "graphs")
    cli(
        "gtrf", tmp_path / "graphs", "--from", ran / "model", "--rounds", 2, "--out", tmp_path / "g"
    )
    graph_model = topicscan.load(tmp_path / "g")
    assert graph_model.infer(["bank loan"]).argmax() == before.infer(["bank loan"]).argmax()

    (growing := tmp_path / "growing").mkdir()
    shutil.copy(corpus, growing / "first.parquet")
    nightly = "scan", growing, *model, "--incremental", "--out", tmp_path / "nightly"
    cli(*nightly)
    pq.write_table(short_table(300, 1, THEMES | GARDEN), growing / "second.parquet")
    result = cli(*nightly)
    assert "1 read, 1 skipped" in result.out
    assert "unknown to the model" in result.err
    assert "another --min-confidence" in attempt(*nightly, "--min-confidence", 0.3).error


@pytest.mark.slow
def test_learning_again_keeps_numbers_and_names_and_adds_the_new_theme(cli, ran, tmp_path):
    earlier = Path(shutil.copytree(ran / "model", tmp_path / "earlier"))
    (earlier / "names.json").write_text('{"2": "Mine"}')
    without_sky = {name: words for name, words in THEMES.items() if name != "sky"}
    pq.write_table(short_table(400, 1, without_sky | GARDEN), tmp_path / "later.parquet")
    result = cli(
        "learn", tmp_path / "later.parquet", "--from", earlier, "--out", tmp_path / "later"
    )
    assert "The learner is themes, as for the earlier model." in result.err
    before, after = topicscan.load(earlier), topicscan.load(tmp_path / "later")
    texts = [" ".join(words[:4]) for words in without_sky.values()]
    assert (after.infer(texts).argmax(axis=1) == before.infer(texts).argmax(axis=1)).all()
    assert after.infer(["tulip hedge mulch"]).argmax() == 4 == len(after.topic_names) - 1
    assert after.topic_names[:4] == before.topic_names


@pytest.mark.slow
def test_seed_words_and_an_lda_model_give_themes_their_numbers(cli, corpus, model_folder, tmp_path):
    (tmp_path / "seeds.txt").write_text("Kitchen: oven, flour\nSpace: comet\n")
    seeded = "--seed-words", tmp_path / "seeds.txt", "--topics", 4
    cli("learn", corpus, *seeded, "--out", tmp_path / "seeded")
    labels = topicscan.load(tmp_path / "seeded").label(["garlic butter", "lunar orbit"])
    assert labels.topic_name.tolist() == ["Kitchen", "Space"]

    cli("learn", corpus, "--from", model_folder, "--learner", "themes", "--out", tmp_path / "next")
    texts = [" ".join(words) for words in THEMES.values()]
    before, after = (
        topicscan.load(each).infer(texts) for each in (model_folder, tmp_path / "next")
    )
    assert (before.argmax(axis=1) == after.argmax(axis=1)).all()


@pytest.mark.parametrize(
    ("name", "model_id", "weights"),
    [
        ("themes-v2", "cada8bbe4a184cf351470d25935c4e18", [0.07764, 0.53362, 0.22146, 0.16729]),
        ("lda-v2", "8aa3451b672433f0d7028a8bc92b392e", [0.00015, 0.33783, 0.33107, 0.33095]),
    ],
)
def test_a_stored_model_of_version_2_opens_whole(name, model_id, weights):
    model = topicscan.load(FIXTURES / name)
    assert model.model_id == model_id
    found = model.infer(["<b>The comet</b> of bank, XR-200 and https://oven.example 火箭"])
    np.testing.assert_allclose(found[0], weights, atol=1e-4)
