import csv
import json
import re
import shutil
import sys
import zipfile
from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import topicscan
from tests.planted import THEMES, planted_table
from tests.processes.running import ROOT, succeed
from topicscan.registry import read_model
from topicscan.report.notes import ColumnInSpark
from topicscan.report.periods import by_period
from topicscan.sections import JobSettings, ScanSettings
from topicscan.spark.cluster import to_arrow
from topicscan.spark.driver import CorpusFacts
from topicscan.spark.jobs import corpus_of, short_id
from topicscan.spark.tasks import write_zip
from topicscan.topics.base import clipped
from topicscan_udfs.report.job import FAILURE, NotesJob, Shortlist
from topicscan_udfs.runtime.locations import local_location

FIXTURES = ROOT / "tests/fixtures"
QUICK = ["--topics", 4, "--sweeps", 30, "--no-clean"]  # Cleaning would skip the near copies.


def content_of(file):
    return json.loads(re.search(r'id="data">(.*?)</script>', file.read_text("utf-8"))[1])


def unpacked(groups):
    """A page's counts, as groups x topics."""
    counts = np.zeros((len(groups["documents"]), len(groups["counts"])), int)
    for topic, packed in enumerate(groups["counts"]):
        own = [count for each in packed for count in ([each] if each > 0 else [0] * -each)]
        counts[: len(own), topic] = own
    return counts


@pytest.fixture(scope="module")
def dated(tmp_path_factory):
    """With 200 near copies of a text that would be its topic's best example."""
    frame, random = planted_table(600).to_pandas(), np.random.default_rng(0)
    words = [*random.choice(THEMES["sky"], 60), *np.ravel([*THEMES.values()])]
    for row in range(200):
        varied = [*words[: row % 60], random.choice(THEMES["sky"]), *words[row % 60 + 1 :]]
        frame.loc[len(frame)] = [f"copy{row}", " ".join(varied), "sky"]
    frame.loc[len(frame)] = ["blank", None, "sky"]
    days = pd.to_timedelta(random.integers(0, 500, len(frame)), "D")
    frame["day"] = (pd.Timestamp("2023-01-01") + days).strftime("%Y-%m-%d")
    frame.loc[:4, "day"], frame.loc[5:7, "day"] = None, "03/04/23"
    frame["shop"] = [f"shop {number}" for number in random.geometric(0.06, len(frame))]
    frame.loc[10:11, "shop"] = None
    folder = tmp_path_factory.mktemp("dated")
    frame.to_parquet(folder / "whole.parquet")
    (folder / "parts").mkdir()
    for part in range(5):
        frame[part::5][::-1].to_parquet(folder / f"parts/{part}.parquet")
    return folder, frame


@pytest.mark.slow
def test_run_reports_what_pandas_finds_and_what_report_does(cli, dated, tmp_path):
    (folder, frame), groups = dated, ["--time-column", "day", "--by", "shop"]
    ran = cli("run", folder / "whole.parquet", *QUICK, *groups, "--top", 2, "--out", tmp_path)
    found = content_of(tmp_path / "report.html")["corpus"]
    mixtures = pd.DataFrame(topicscan.load(tmp_path / "model").infer(frame.text)).dropna()
    largest = mixtures.idxmax(axis=1)

    months = pd.to_datetime(frame.day, format="%Y-%m-%d", errors="coerce").dt.strftime("%Y-%m")
    expected, periods = pd.crosstab(months, largest), found["periods"]
    assert periods["labels"] == [*expected.index]
    np.testing.assert_array_equal(unpacked(periods), expected)
    assert periods["leftOut"] == {"no time": 5, "a time that cannot be read": 3}
    assert "leave out 3 row(s) with a time that cannot be read" in ran.err

    [shops], sizes = found["categories"], frame.shop.value_counts()
    named = shops["labels"][:-1]
    assert [*sizes[named]] == [*sizes[:30]]
    lumped = frame.shop.where(frame.shop.isin(named) | frame.shop.isna(), "(all others)")
    expected = pd.crosstab(lumped, largest).loc[shops["labels"]]
    np.testing.assert_array_equal(unpacked(shops), expected)
    assert (shops["leftOut"], found["rows"], found["documents"]) == ({"no value": 2}, 801, 800)

    ids = [each["id"] for examples in found["examples"] for each in examples]
    assert sum(each.startswith("copy") for each in ids) <= 1
    for topic, examples in enumerate(found["examples"]):
        assert len(examples) >= 3
        for each in examples:
            [row] = frame.index[frame.id == each["id"]]
            assert each["weight"] == pytest.approx(mixtures[topic][row], abs=1e-3)
            assert frame.text[row].startswith(each["passage"].removesuffix(" …"))

    model = ["--model", tmp_path / "model"]
    cli("report", folder / "parts", *model, *groups, "--out", tmp_path / "again.html")
    assert content_of(tmp_path / "again.html")["corpus"] == found | {"name": "parts"}

    cli("scan", folder / "whole.parquet", *model, "--top", 2, "--out", tmp_path / "scanned")
    outputs = [tmp_path / "mixtures", tmp_path / "scanned"]
    assert pq.read_table(outputs[0]).equals(pq.read_table(outputs[1]))
    records = [json.loads((each / "_run.json").read_text()) for each in outputs]
    assert records[0]["drift"] == records[1]["drift"]


def test_a_fault_of_the_report_fails_the_run_but_loses_nothing(
    attempt, corpus_file, tmp_path, monkeypatch
):
    monkeypatch.setattr("topicscan.report.notes.Notes.findings", lambda *_: 1 / 0)
    result = attempt("run", corpus_file, *QUICK, "--out", tmp_path, "--export", tmp_path / "a.csv")
    assert result.code == 1
    assert "Error: The report could not be made: division by zero" in result.err
    assert len(pd.read_csv(tmp_path / "a.csv")) == 600
    assert "could not be made" in (tmp_path / "report.html").read_text()
    assert len(topicscan.load(tmp_path / "model").topic_word) == 4
    assert len(pd.read_parquet(tmp_path / "mixtures")) == 600


def test_a_fault_in_the_notes_does_not_stop_a_tasks_rows(model_folder):
    model = read_model(local_location(str(model_folder)))
    scan = model.job(CorpusFacts("texts"), JobSettings(ScanSettings()))
    job = NotesJob(scan, topics=4, candidates=5, snippets=True)
    state, not_ids = job.start(job.prepare(), 1), pa.array([{"a": 1}])
    columns = job.process(state, 1, pa.array(["comet"]), not_ids)
    [(_, notes)] = job.finish(state)
    assert (columns["scan_status"].to_pylist(), notes["kind"].to_pylist()) == (["ok"], [FAILURE])


def test_no_snippets_leaves_text_out_and_long_values_are_clipped(
    cli, spark, model_folder, tmp_path
):
    hadoop = spark.sparkContext._jsc.hadoopConfiguration()
    hadoop.set("fs.viewfs.mounttable.report.link./work", tmp_path.as_uri())
    long = "x" * 100_000
    text = "Secret plan: " + "rocket orbit the comet " * 20_000
    pq.write_table(
        pa.table({"id": [long], "text": [text], "tags": [[long, "b", "b", None]]}),
        tmp_path / "in.parquet",
    )
    command = ["report", tmp_path / "in.parquet", "--model", model_folder, "--by", "tags"]
    cli(*command, "--out", tmp_path / "open.html")
    shutil.copy(tmp_path / "open.html", tmp_path / "private.html")
    cli(*command, "--no-snippets", "--overwrite", "--out", "viewfs://report/work/private.html")
    assert "Secret plan" in (tmp_path / "open.html").read_text("utf-8")
    assert len(json.dumps(content_of(tmp_path / "open.html"))) < 30_000
    assert not re.search("Secret|orbit the", (tmp_path / "private.html").read_text("utf-8"))
    found = content_of(tmp_path / "private.html")["corpus"]
    assert found["categories"][0]["labels"] == ["b", "x" * 119 + "…"]
    assert found["categories"][0]["documents"] == [1, 1]
    assert sum(map(len, found["examples"])) == 1


UNREAD, VAGUE = "a time that cannot be read", "a time too vague for one day"
TIMES = [
    ("int", {1999: "1999", 2001: "2001", 20010101: UNREAD, None: "no time"}),
    ("double", {1850.0: "1850–1854", 2001.0: "2000–2004", 1999.5: UNREAD}),
    ("date", {date(2024, 1, 7): "2024-01-01", date(2024, 5, 6): "2024-05-06"}),
    (
        "timestamp",
        {
            datetime(1969, 12, 31, 23, 59, tzinfo=UTC): "1969-12-31 23:00",
            datetime(1970, 1, 1, 5, tzinfo=UTC): "1970-01-01 05:00",
        },
    ),
    ("timestamp_ntz", {datetime(2010, 3, 31, 23): "2010 Q1", datetime(2020, 4, 1): "2020 Q2"}),
    (
        "string",
        {
            "2024-03-01T23:30:00.5-02:00": "2024-03-02",
            "2024-03-01 23:30": "2024-03-01",
            "2024-03-05T01:00+0200": "2024-03-04",
            " 2024-03-20": "2024-03-20",
            "2024-03": VAGUE,
            "2024-02-30": UNREAD,
            "12:30": UNREAD,
            "1/3/2024": UNREAD,
            "": "no time",
        },
    ),
]


def groups_of(grouping, values):
    names = [*grouping.labels, *grouping.reasons]
    return [names[number] for number in grouping.grouper(values).indices]


def periods_of(spark, kind, values):
    frame = spark.createDataFrame([("", each) for each in values], f"text string, `a.b` {kind}")
    corpus = corpus_of(frame.coalesce(1), copied=["a.b"])
    grouping = by_period(ColumnInSpark(corpus, "a.b"))
    return groups_of(grouping, to_arrow(corpus.frame)["a.b"].combine_chunks())


@pytest.mark.parametrize(("kind", "expected"), TIMES, ids=[kind for kind, _ in TIMES])
def test_times_fall_in_their_periods_in_any_time_zone(spark, kind, expected):
    spark.conf.set("spark.sql.session.timeZone", "Asia/Kolkata")
    try:
        assert periods_of(spark, kind, expected) == [*expected.values()]
    finally:
        spark.conf.unset("spark.sql.session.timeZone")


def test_spark_shortens_ids_as_the_page_does(spark):
    ids = ["x" * length for length in (1, 119, 120, 121, 500)]
    frame = spark.createDataFrame([(each, "") for each in ids], "id string, text string")
    corpus = corpus_of(frame, "text", ["id"], "rows")
    shown = corpus.frame.select(short_id(corpus)).collect()
    assert [row[0] for row in shown] == [*map(clipped, ids)]


def test_a_placeholder_date_does_not_stretch_the_range(spark):
    days = ["2024-03-01", "2024-03-09"] * 100
    found = periods_of(spark, "string", [*days, "1970-01-01"])
    assert found == [*days, "a time far from all the others"]


def test_a_shortlist_holds_the_best_slots_in_any_order_of_arrival():
    random = np.random.default_rng(0)
    rows = pd.DataFrame(
        random.integers(0, [3, 12, 40], (500, 3)), columns=["topic", "slot", "score"]
    )
    rows["draw"] = random.permutation(500)
    ranked = rows.sort_values(["score", "draw"], ascending=[False, True])
    expected = ranked.drop_duplicates(["topic", "slot"]).groupby("topic").head(5)
    for batches in (1, 7, 100):
        shortlist = Shortlist(3, 5)
        for batch in np.array_split(random.permutation(rows.to_numpy()), batches):
            shortlist.offer(*batch.T)
        draws = {each.rank[1] for held in shortlist.by_topic for each in held.values()}
        assert draws == {*expected.draw}


def test_the_table_is_safe_in_a_spreadsheet(cli, model_folder, tmp_path):
    names = ["=1+1", " @SUM(A1)", '-2;=3,"é"', "Plain"]
    shutil.copytree(model_folder, tmp_path / "model")
    (tmp_path / "model/names.json").write_text(json.dumps(dict(enumerate(names))))
    cli("report", "--model", tmp_path / "model", "--out", tmp_path / "topics.csv")
    with open(tmp_path / "topics.csv", encoding="utf-8-sig", newline="") as file:
        rows = [*csv.DictReader(file)]
    assert [row["name"] for row in rows] == ["'=1+1", "'@SUM(A1)", "'-2;'=3,\"é\"", "Plain"]
    assert sum(float(row["share"]) for row in rows) == pytest.approx(1, abs=1e-4)
    themes = {frozenset(row["top_words"].split(", ")[:8]) for row in rows}
    assert themes == {*map(frozenset, THEMES.values())}


def test_the_arrays_are_those_of_pyldavis(cli, model_folder, tmp_path):
    cli("report", "--model", model_folder, "--out", tmp_path / "vis.npz")
    arrays, model = np.load(tmp_path / "vis.npz"), topicscan.load(model_folder)
    assert [*arrays["vocab"]] == model.vocabulary
    np.testing.assert_array_equal(arrays["topic_term_dists"], model.topic_word)
    tokens = (arrays["doc_lengths"] @ arrays["doc_topic_dists"]) @ arrays["topic_term_dists"]
    np.testing.assert_allclose(tokens, arrays["term_frequency"], rtol=0.02)


@pytest.mark.parametrize("kind", ["lda", "gtrf", "relevance"])
@pytest.mark.parametrize("name", ["a.html", "a.csv", "a.npz"])
def test_only_our_own_file_is_replaced_and_only_when_asked(cli, attempt, tmp_path, kind, name):
    command = ["report", "--model", FIXTURES / f"{kind}-v1", "--out", tmp_path / name]
    cli(*command)
    assert "Add --overwrite" in attempt(*command).error
    cli(*command, "--overwrite")
    (tmp_path / name).write_text("mine")
    assert "is no topicscan report" in attempt(*command, "--overwrite").error
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [(name, "mine")]


def test_faults_are_named(attempt, corpus_file, model_folder, tmp_path):
    def refusal(*arguments, out=tmp_path / "a.html"):
        return attempt("report", *arguments, "--model", model_folder, "--out", out).error

    (tmp_path / "in.csv").write_text("id,text\n1,comet\n")
    assert "must end in .html" in refusal(out=tmp_path / "a.pdf")
    assert "inside the model" in refusal(out=model_folder / "a.html")
    assert "need INPUT" in refusal("--by", "theme")
    assert "overlap" in refusal(tmp_path / "in.csv", "--overwrite", out=tmp_path / "in.csv")
    assert re.search("no column 'day'.*--time-column", refusal(corpus_file, "--time-column", "day"))
    assert "values like 'food'" in refusal(corpus_file, "--time-column", "theme")
    assert "text column 'text' cannot" in refusal(corpus_file, "--by", "text", "--no-snippets")
    assert [each.name for each in tmp_path.iterdir()] == ["in.csv"]


def test_a_model_alone_needs_no_spark_and_runs_from_the_shipped_zip(cli, model_folder, tmp_path):
    write_zip(tmp_path / "code.zip")
    assert "topicscan/report/assets/page.html" in zipfile.ZipFile(tmp_path / "code.zip").namelist()
    script = (
        "import sys; sys.modules['pyspark'] = None; import topicscan, topicscan.cli.app as app; "
        "assert 'code.zip' in topicscan.__file__; app.main()"
    )
    command = ["report", "--model", model_folder, "--out"]
    succeed(
        sys.executable,
        "-c",
        script,
        *command,
        tmp_path / "a.html",
        PYTHONPATH=tmp_path / "code.zip",
    )
    cli(*command, tmp_path / "b.html")
    assert (tmp_path / "a.html").read_bytes() == (tmp_path / "b.html").read_bytes()
