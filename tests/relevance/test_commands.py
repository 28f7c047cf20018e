import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from chispa import assert_df_equality
from sklearn.metrics import accuracy_score, f1_score, recall_score
from sklearn.preprocessing import MultiLabelBinarizer

import topicscan
from tests.conftest import exit_code
from tests.planted import THEMES, planted_table
from topicscan.input.columns import label_lists
from topicscan.ml import RelevanceClassifierModel
from topicscan.relevance.model import RelevanceModel
from topicscan.sections import ClassifySettings, JobSettings
from topicscan.spark.jobs import corpus_of, run_over
from topicscan_udfs.runtime.locations import local_location

QUICK = ["--set", "relevance.sweeps=40", "--set", "learn.sweeps=30"]
WRONG = ["00003", "00150", "00399"]


def tickets(size, seed=0):
    rows = planted_table(size, seed).to_pandas()
    return rows.assign(text=rows["text"] + " Ticket regards, ticket regards.")


def saved(rows, path):
    rows.to_parquet(path, index=False)
    return path


@pytest.fixture(scope="module")
def fitted(spark, tmp_path_factory):
    """Three labels are wrong, and every fifth row has none."""
    folder, rows = tmp_path_factory.mktemp("relevance"), tickets(400)
    rows["theme"] = (
        rows["theme"].mask(rows["id"].isin(WRONG), "sport").mask(rows.index % 5 == 1, None)
    )
    arguments = ["--label-column", "theme", *QUICK, "--set", "relevance.class_docs=50"]
    arguments.append("--no-clean")  # The closing words would be boilerplate, not background.
    assert (
        exit_code(
            "relevance",
            saved(rows, folder / "train.parquet"),
            *arguments,
            "--out",
            folder / "model",
        )
        == 0
    )
    return folder / "model", rows, arguments


def test_keywords_and_a_stop_list_that_learn_takes(cli, fitted, tmp_path):
    model = fitted[0]
    found = json.loads(cli("keywords", "--model", model, "--json", "--top", 8).out)
    assert {
        label: sorted(each["word"] for each in words) for label, words in found["keywords"].items()
    } == {theme: sorted(words) for theme, words in THEMES.items()}
    stop_list = cli("keywords", "--model", model, "--background").out
    assert sorted(stop_list.split()) == ["regards", "ticket"]
    (tmp_path / "stop.txt").write_text(stop_list)
    cli(
        "learn",
        model.parent / "train.parquet",
        "--topics",
        2,
        "--sweeps",
        2,
        "--stop-words",
        tmp_path / "stop.txt",
        "--out",
        tmp_path / "lda",
    )
    assert len(topicscan.load(tmp_path / "lda").vocabulary) == 32


def test_every_labelled_document_is_reviewed(fitted):
    model, rows, _ = fitted
    review = pd.read_parquet(model / "_documents")
    assert sorted(review["id"]) == sorted(rows.dropna()["id"])
    assert review.filter(like="_share").sum(axis=1).to_numpy() == pytest.approx(1, abs=1e-5)
    wrong = pd.read_parquet(model / "_wrong_labels").sort_values("id")
    assert wrong[["id", "label", "suggested_label"]].values.tolist() == [
        [key, "sport", theme] for key, theme in zip(WRONG, ["sky", "food", "money"], strict=True)
    ]


@pytest.mark.slow
def test_layout_and_a_labels_file_change_no_bit(cli, fitted, tmp_path):
    model, rows, arguments = fitted
    (tmp_path / "in").mkdir()
    for shard in range(7):
        saved(rows[shard::7][::-1][["id", "text"]], tmp_path / f"in/{shard}.parquet")
    labels = pd.concat([rows, pd.DataFrame({"id": ["3"], "theme": ["sky"]})])
    labels[["theme", "id"]].to_csv(tmp_path / "labels.csv", index=False, sep=";")
    options = [
        "--labels",
        tmp_path / "labels.csv",
        "--set",
        "learn.threads=1",
        "--out",
        tmp_path / "model",
    ]
    assert "1 id(s) of" in cli("relevance", tmp_path / "in", *arguments, *options).err
    assert topicscan.load(tmp_path / "model").model_id == topicscan.load(model).model_id
    first, second = (
        pq.read_table(folder / "_documents").sort_by("id") for folder in (model, tmp_path / "model")
    )
    assert first.equals(second)


@pytest.mark.parametrize("method", ["linear", "bayes"])
def test_classify_keeps_every_row_and_agrees_with_infer(spark, fitted, method):
    texts = ["comet orbit lunar rocket", "bank loan bond credit flour", None, "zebra"]
    frame = spark.createDataFrame([*enumerate(texts)], "id int, text string")
    corpus, settings = corpus_of(frame), JobSettings(ClassifySettings(method=method, top=2))
    job = RelevanceModel.read(local_location(str(fitted[0]))).job(corpus.facts, settings)
    found = run_over(corpus, job).rows
    model = topicscan.load(fitted[0])
    scores = model.infer(texts, method=method)
    pairs = [
        sorted(zip(model.labels, row.tolist(), strict=True), key=lambda pair: -pair[1])[:2]
        for row in scores
    ]
    expected = spark.createDataFrame(
        [
            (0, "ok", "sky", ["sky"], pairs[0], 4, 0),
            (1, "ok", "money", ["money"], pairs[1], 5, 0),
            (2, "empty", None, None, None, 0, 0),
            (3, "no_known_words", None, None, None, 1, 1),
        ],
        "id int, scan_status string, predicted_label string, predicted_labels array<string>, "
        "label_scores array<struct<label: string, score: float>>, "
        "token_count int, unknown_token_count int",
    )
    assert_df_equality(found, expected)
    assert scores[:2].sum(axis=1) == pytest.approx(1, abs=1e-5)
    assert np.isnan(scores[2:]).all()


@pytest.mark.slow
def test_several_integer_labels_with_the_online_model(cli, tmp_path):
    def rows_of(seed):
        one, other = (
            tickets(300, seed + n).sample(frac=1, random_state=n).reset_index() for n in (0, 1)
        )
        numbers = [rows["theme"].map(list(THEMES).index) + 8 for rows in (one, other)]
        return pd.DataFrame(
            {
                "id": range(300),
                "text": one["text"] + other["text"],
                "tags": [*map(list, zip(*numbers, strict=True))],
            }
        )

    model, test = tmp_path / "model", rows_of(5)
    test.loc[:9, "text"] = "zebra"
    test.at[10, "tags"] = [99]
    cli(
        "relevance",
        saved(rows_of(0), tmp_path / "train.parquet"),
        "--label-column",
        "tags",
        "--mode",
        "online",
        *QUICK,
        "--out",
        model,
    )
    cli(
        "classify",
        saved(test, tmp_path / "test.parquet"),
        "--model",
        model,
        "--out",
        tmp_path / "out",
    )
    predicted = [
        [] if row is None else row
        for row in pd.read_parquet(tmp_path / "out").sort_values("id")["predicted_labels"]
    ]
    result = json.loads(cli("evaluate", tmp_path / "test.parquet", "--model", model).out)

    true, predicted = map(
        MultiLabelBinarizer().fit(test["tags"]).transform, (test["tags"], predicted)
    )
    assert result["accuracy"] == pytest.approx(accuracy_score(true, predicted))
    assert result["micro_f1"] == pytest.approx(f1_score(true, predicted, average="micro"))
    assert result["macro_f1"] == pytest.approx(f1_score(true, predicted, average="macro"))
    assert result["per_class"]["8"]["recall"] == pytest.approx(
        recall_score(true[:, 0], predicted[:, 0])
    )
    assert result["accuracy"] > 0.9


@pytest.mark.slow
def test_class_words_in_place_of_labels(cli, attempt, tmp_path):
    corpus, words, model = (
        saved(tickets(400), tmp_path / "in.parquet"),
        tmp_path / "words.txt",
        tmp_path / "model",
    )
    words.write_text("sky: Rockets, comets, ufo\nfood: oven\nsport: referee\nmoney: banks\n")
    cli("relevance", corpus, "--class-words", words, *QUICK, "--out", model)
    assert (
        json.loads(cli("evaluate", corpus, "--model", model, "--label-column", "theme").out)[
            "accuracy"
        ]
        > 0.98
    )
    assert "--label-column" in attempt("evaluate", corpus, "--model", model).error
    words.write_text("zebra\nufo\n")
    assert (
        "matches any class"
        in attempt("relevance", corpus, "--class-words", words, "--out", model, "--overwrite").error
    )


@pytest.mark.slow
def test_a_thousand_classes_from_one_document_to_most_of_the_corpus(cli, tmp_path):
    random, labels = np.random.default_rng(0), [0] * 6000 + [1] + [*range(2, 1000)] * 4

    def text(label):
        return " ".join(
            [
                *(f"own{label}x{n}" for n in random.integers(0, 3, 5)),
                *(f"any{n}" for n in random.integers(0, 50, 8)),
            ]
        )

    pq.write_table(
        pa.table({"text": [*map(text, labels)], "label": labels}), tmp_path / "in.parquet"
    )
    budgets = [
        "--set",
        "relevance.labelled_docs=4500",
        "--set",
        "relevance.class_docs=500",
        "--set",
        "relevance.sweeps=16",
        "--set",
        "learn.sweeps=20",
    ]
    result = cli(
        "relevance",
        tmp_path / "in.parquet",
        "--label-column",
        "label",
        *budgets,
        "--out",
        tmp_path / "model",
    )
    assert "has 4," in result.err
    model = topicscan.load(tmp_path / "model")
    assert (
        model.infer([text(label) for label in range(1000)]).argmax(axis=1) == range(1000)
    ).mean() > 0.98
    assert model.infer(["any1 any2 any3"]).argmax() == 0
    assert not any(word.startswith("own1x") for word in model.vocabulary)  # one document's
    assert all(
        model.vocabulary[model.topic_word[label].argmax()].startswith(f"own{label}x")
        for label in (0, 2, 999)
    )
    assert len(pd.read_parquet(tmp_path / "model/_documents")) == len(labels)


@pytest.mark.parametrize(
    ("kind", "values", "expected"),
    [
        ("string", [" a ", "", None], [["a"], [], []]),
        ("double", [3.0, float("nan"), None], [[3], [], []]),
        ("boolean", [True], [["true"]]),
        ("array<int>", [[2, None, 1, 2], [], None], [[1, 2], [], []]),
    ],
)
def test_labels_of_each_type(spark, kind, values, expected):
    frame = spark.createDataFrame([(value,) for value in values], f"label {kind}")
    assert [
        row[0] for row in frame.select(label_lists(frame, "label", "here")).collect()
    ] == expected


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (pa.array([None, None], pa.string()), "has no labelled rows"),
        (["a", None], "one class only, 'a'"),
        ([1.0, 2.5], "holds 2.5, which is no whole number"),
        ([{"a": 1}, {"a": 2}], "A label is a string, an integer or a list"),
        (range(2001), "more than 2,000 classes"),
    ],
)
def test_bad_labels(attempt, tmp_path, labels, message):
    pq.write_table(
        pa.table({"label": labels, "text": ["comet"] * len(labels)}), tmp_path / "in.parquet"
    )
    assert (
        message
        in attempt(
            "relevance",
            tmp_path / "in.parquet",
            "--label-column",
            "label",
            "--out",
            tmp_path / "model",
        ).error
    )


def test_a_model_of_the_wrong_kind(attempt, fitted, corpus_file, model_folder, tmp_path):
    out = ["--out", tmp_path / "out"]
    assert (
        "topicscan relevance"
        in attempt("classify", corpus_file, "--model", model_folder, *out).error
    )
    assert "topicscan relevance" in attempt("keywords", "--model", model_folder).error
    for command in ("scan", "stem"):
        assert "topicscan learn" in attempt(command, corpus_file, "--model", fitted[0], *out).error
    assert (
        "'linear' or 'bayes'"
        in attempt("evaluate", corpus_file, "--model", fitted[0], "--method", "gibbs").error
    )
    assert "--label-column" in attempt("relevance", corpus_file, *out).error
    assert (
        "no column 'kind'"
        in attempt("relevance", corpus_file, "--label-column", "kind", *out).error
    )


def test_a_row_on_another_subject_gets_no_class_but_is_still_scored(cli, spark, fitted, tmp_path):
    texts = ["comet orbit", "What is the weather like on Mars today, near the bank"]
    file = saved(pd.DataFrame({"text": texts, "theme": ["sky", "money"]}), tmp_path / "in.parquet")
    given, nightly = (file, "--model", fitted[0]), ("--incremental", "--out", tmp_path / "out")
    cli("classify", *given, *nightly)
    rows = pq.read_table(tmp_path / "out").sort_by("id").to_pandas()
    assert [*rows.scan_status] == ["ok", "unsure"]
    assert rows.loc[1, ["predicted_label", "predicted_labels", "label_scores"]].isna().all()
    assert "confidence" not in rows
    assert exit_code("classify", *given, *nightly, "--min-confidence", 0) == 2

    for flags in ([], ["--overwrite"]):  # The second run must know the sheet for its own.
        cli("classify", *given, "--min-confidence", 0, "--out", tmp_path / "all.csv", *flags)
    sheet = pd.read_csv(tmp_path / "all.csv")
    assert [*sheet.predicted_label] == ["sky", "money"]
    assert sheet.confidence[0] > 0.5 > sheet.confidence[1]
    assert json.loads(cli("evaluate", *given).out)["accuracy"] == 1

    model = RelevanceClassifierModel.load(fitted[0])
    frame = spark.createDataFrame(zip(texts), "text string").coalesce(1)
    assert model.transform(frame).collect()[1].prediction == -1
    assert model.setMinConfidence(0).transform(frame).collect()[1].predictedLabel == "money"
