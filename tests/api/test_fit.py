import logging
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyspark.sql import functions as F
from sklearn.metrics import adjusted_rand_score

import topicscan
from tests.planted import short_table
from tests.processes.running import succeed
from topicscan import InputError
from topicscan.spark.driver import draws_of

TABLE = short_table(300)
TEXTS = TABLE["text"].to_pylist()
TICKETS = {
    "printer": "toner low in printer|printer jams paper|paper tray broken|printer toner spilt|"
    "no paper in printer|printer tray stuck|order toner and paper",
    "login": "lost my password|password reset fails|account locked|login rejects password|"
    "reset my account|login to account fails|locked out of login",
    "wifi": "wifi drops|slow wifi signal|router is down|no signal upstairs|restart wifi router|"
    "weak router signal|guest wifi slow",
}


@pytest.fixture(scope="module")
def model():
    return topicscan.fit(TEXTS, topics=4)


@settings(max_examples=3)
@given(
    st.lists(st.tuples(st.text(max_size=70), st.text(max_size=3)), min_size=20, max_size=30),
    st.integers(0, 2**63 - 1),
)
def test_rows_are_hashed_as_spark_hashes_them(spark, rows, seed):
    texts, ids = map(list, zip(*rows, strict=True))
    tokens = [[*text.split(), None] for text in texts]
    lists = pa.array(tokens, pa.list_(pa.string()))
    frame = spark.createDataFrame(pa.table({"text": texts, "tokens": lists, "id": ids}))
    hashes = (F.xxhash64(F.lit(seed).cast("long"), name, "id") for name in ("text", "tokens"))
    expected = np.array(frame.select(*hashes).collect()).T
    np.testing.assert_array_equal([draws_of(each, ids, seed) for each in (texts, tokens)], expected)


@pytest.mark.parametrize(
    ("flags", "arguments"),
    [
        ([], {}),
        (["--learner", "lda", "--sweeps", 20], {"settings": {"learn.sweeps": 20}}),
        (
            ["--embedding-column", "vector", "--set", "embedding.docs=100"],
            {
                "embeddings": np.array(TABLE["vector"].to_pylist()),
                "settings": {"embedding.docs": 100},
            },
        ),
    ],
    ids=["themes", "lda", "embeddings"],
)
def test_fit_is_learn_bit_for_bit_also_on_a_part(cli, tmp_path, flags, arguments):
    pq.write_table(TABLE.take([*range(300)][::-1]), tmp_path / "in.parquet", row_group_size=50)
    own = "--topics", 5, "--seed", 3, "--sample-docs", 200, "--out", tmp_path / "learnt"
    cli("learn", tmp_path / "in.parquet", *flags, *own)
    limit = {"settings": {"learn.sample_docs": 200} | arguments.get("settings", {})}
    texts = pd.Series(TEXTS, TABLE["id"].to_pylist())
    topicscan.fit(texts, 5, seed=3, **arguments | limit).save(tmp_path / "fitted")
    for file in (tmp_path / "learnt").iterdir():
        if file.name != "manifest.json":
            assert file.read_bytes() == (tmp_path / "fitted" / file.name).read_bytes(), file.name


@pytest.mark.parametrize("beside_sky", ["food", "money"])
def test_embeddings_decide_where_words_cannot(beside_sky):
    """No word says which two of the four themes belong together."""
    sides = np.isin(TABLE["theme"].to_pylist(), ["sky", beside_sky]).astype(int)
    vectors = np.eye(8)[sides] + np.random.default_rng(0).normal(0, 0.3, (len(sides), 8))
    found = topicscan.fit(TEXTS, 2, embeddings=vectors).infer(TEXTS).argmax(axis=1)
    assert adjusted_rand_score(sides, found) == 1


def test_label_gives_a_sheet_in_the_texts_order(model):
    texts = pd.Series(["oven flour", None, "bank loan comet", "zebra"], index=[7, 5, 3, 1])
    sheet, weights = model.label(texts), model.infer(texts)
    assert [*sheet] == [
        *("id", "top_topic", "topic_name", "top_weight"),
        *("second_topic", "second_topic_name", "second_weight", "scan_status"),
    ]
    assert sheet.index.tolist() == sheet.id.tolist() == [7, 5, 3, 1]
    assert sheet.scan_status.tolist() == ["ok", "empty", "ok", "no_known_words"]
    assert sheet.iloc[[1, 3], 1:-1].isna().all(axis=None)
    second, first = weights[2].argsort()[-2:]
    names = model.topic_names
    assert sheet.loc[3].tolist()[1:-1] == [
        *(first, names[first], weights[2, first]),
        *(second, names[second], weights[2, second]),
    ]
    assert model.label([]).shape == (0, 8)
    assert topicscan.fit(TEXTS, 1).label(["oven"]).second_topic.isna().all()


def test_the_head_tells_arrived_from_not_arrived():
    random = np.random.default_rng(0)
    after = [["thanks", "great", "happy", "lovely"], ["where", "waiting", "late", "missing"]]
    texts = [
        f"parcel has {'not ' * late}arrived {' '.join(random.choice(after[late], 3))}"
        for late in random.integers(2, size=200)
    ]
    model = topicscan.fit(texts, 2)
    found = model.infer(["parcel has arrived", "happy", "parcel has not arrived", "late"]).argmax(1)
    assert found[0] == found[1] != found[2] == found[3]
    assert "not" not in model.vocabulary


@pytest.mark.slow
def test_the_report_is_the_commands(cli, model, tmp_path):
    pq.write_table(TABLE, tmp_path / "the texts.parquet")
    model.save(tmp_path / "model")
    model.report(tmp_path / "here.html", pd.Series(TEXTS, TABLE["id"].to_pylist()))
    flags = "--model", tmp_path / "model", "--out", tmp_path / "there.html"
    cli("report", tmp_path / "the texts.parquet", *flags)
    there = (tmp_path / "there.html").read_text().replace("the texts.parquet", "the texts")
    there = there.replace('"idsAreOfInput":true', '"idsAreOfInput":false')
    assert (tmp_path / "here.html").read_text() == there
    for write in (
        lambda: model.save(tmp_path / "model"),
        lambda: model.report(tmp_path / "here.html"),
    ):
        with pytest.raises(InputError, match="Add overwrite=True"):
            write()


@pytest.mark.parametrize(
    ("words", "arguments", "line"),
    [
        (800, {}, "themes, since the documents are short: the median has 800 words"),
        (801, {}, "lda, since the documents are long: the median has 801 words"),
        (9, {"settings": {"learn.alpha": 0.1}}, "lda, since learn.alpha is set"),
        (900, {"embeddings": np.eye(30)}, "themes, since embedding.column is set"),
    ],
)
def test_auto_says_which_learner_it_takes_and_why(monkeypatch, words, arguments, line):
    said, log = [], logging.getLogger("topicscan")
    monkeypatch.setattr(log, "info", lambda message, *values: said.append(message % values))
    texts = [" ".join((text.split() * 300)[:words]) for text in TEXTS[:30]]
    topicscan.fit(texts, 2, **arguments)
    assert f"The learner is {line}." in said


@pytest.mark.parametrize("learner", ["lda", "themes"])
def test_twenty_one_tickets_give_their_three_themes(learner):
    texts = [text for line in TICKETS.values() for text in line.split("|")]
    for seed in range(3):
        found = topicscan.fit(texts, 3, learner=learner, seed=seed).infer(texts).argmax(axis=1)
        assert adjusted_rand_score(np.repeat([0, 1, 2], 7), found) == 1


def test_a_new_lda_model_gives_one_answer_whatever_the_seed(model_folder):
    model = topicscan.load(model_folder)
    first, second = (model.infer(TEXTS, seed=seed) for seed in (1, 2))
    np.testing.assert_array_equal(first, second)
    np.testing.assert_array_equal(first, model.infer(TEXTS, method="expected"))


@pytest.mark.parametrize(
    ("texts", "arguments", "message"),
    [
        (TABLE.to_pandas(), {"topics": 2}, "give one column"),
        ([None, ""], {"topics": 2}, "no text to learn from. Check texts.$"),
        (TEXTS, {"topics": 2, "embeddings": np.eye(3)}, "300 texts, but embeddings has 3 rows"),
        (["cat", "a cat dog"], {"topics": 2, "embeddings": [[1.0], [1.0, 2.0]]}, "differ in size"),
        (
            ["cat", "a cat dog"],
            {"topics": 2, "embeddings": [[1.0], [np.nan]]},
            "NaN.*Check embeddings",
        ),
        (TEXTS, {"topics": 2, "settings": {"input.where": "a"}}, "for the command line"),
    ],
)
def test_faults_name_the_argument(texts, arguments, message):
    with pytest.raises(InputError, match=message):
        topicscan.fit(texts, **arguments)


def test_none_of_it_needs_spark(tmp_path):
    script = (
        "import sys; sys.modules['pyspark'] = None; import topicscan; "
        f"texts = {TEXTS[:60]!r}; model = topicscan.fit(texts, 'auto'); "
        f"model.report({str(tmp_path / 'a.html')!r}, texts); print(model.label(texts).shape)"
    )
    assert succeed(sys.executable, "-c", script).out == "(60, 8)\n"
