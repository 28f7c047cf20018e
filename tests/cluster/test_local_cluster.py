import json
import sys

import pyarrow.parquet as pq

from tests.cluster.conftest import python_with
from tests.conftest import QUICK_JVM
from tests.planted import planted_table
from tests.processes.running import ROOT, process, succeed

# One application runs the scripts in turn, since starting a cluster takes longer than they do.
RUNNER = """
import json, runpy, sys
for script, *arguments in json.loads(sys.argv[1]):
    sys.argv = [script, *arguments]
    try:
        runpy.run_path(script, run_name="__main__")
    except SystemExit as stop:
        assert not stop.code, script
"""


def submit(python):
    properties = [
        f"--conf=spark.pyspark.python={python}",
        f"--conf=spark.pyspark.driver.python={sys.executable}",
        f"--conf=spark.executor.extraJavaOptions={QUICK_JVM}",
    ]
    return ["spark-submit", "--master", "local-cluster[2,1,1024]", *properties]


def commands(corpus, queries, out):
    learning = ["--topics", 4, "--sweeps", 20]
    return [
        ["run", corpus, "--topics", 4, "--learner", "themes", "--out", out],
        ["evaluate", corpus, "--model", out / "model"],
        ["report", corpus, "--model", out / "model", "--by", "theme", "--out", out / "by.csv"],
        ["check", corpus, "--model", out / "model", "--out", out / "check.csv"],
        [
            "relevance",
            corpus,
            "--label-column",
            "theme",
            *["--set", "relevance.sweeps=20"],
            "--out",
            out / "relevance",
        ],
        ["keywords", "--model", out / "relevance", "--json"],
        ["classify", corpus, "--model", out / "relevance", "--out", out / "classes"],
        ["expand", corpus, "--queries", queries, "--out", out / "expanded"],
        ["stem", corpus, "--model", out / "model", "--out", out / "stems"],
        ["parse", corpus, "--parser", "neighbours", "--out", out / "graphs"],
        ["gtrf", out / "graphs", *learning, "--rounds", 2, "--out", out / "gtrf"],
    ]


def test_every_other_job_gives_local_modes_results(cli, bare_python, node, tmp_path):
    corpus, queries, runner = tmp_path / "in", tmp_path / "queries.tsv", tmp_path / "runner.py"
    corpus.mkdir()
    for shard in range(3):
        pq.write_table(planted_table(300)[100 * shard :][:100], corpus / f"{shard}.parquet")
    queries.write_text("1\tcomet\n2\tbank loan\n")
    runner.write_text(RUNNER)
    local, cluster = tmp_path / "local", tmp_path / "cluster"
    printed = {command[0]: cli(*command).out for command in commands(corpus, queries, local)}
    assert {*printed, "learn", "scan"} == {path.stem for path in ROOT.glob("jobs/*.py")}

    # With no --py-files, the driver ships its own code.
    jobs = [[ROOT / f"jobs/{job}.py", *rest] for job, *rest in commands(corpus, queries, cluster)]
    jobs = json.dumps([[*map(str, job)] for job in jobs])
    result = succeed(*submit(bare_python), runner, jobs, cwd=tmp_path, PYTHONUNBUFFERED=1, **node)

    assert printed["evaluate"] in result.out
    assert printed["keywords"] in result.out
    for model in ("model", "relevance", "gtrf"):
        manifests = [
            json.loads((out / model / "manifest.json").read_text()) for out in (local, cluster)
        ]
        assert manifests[0]["checksums"] == manifests[1]["checksums"]
    for output in ("mixtures", "relevance/_documents", "classes", "stems", "graphs"):
        assert (
            pq.read_table(local / output)
            .sort_by("id")
            .equals(pq.read_table(cluster / output).sort_by("id"))
        )
    for name in (
        "expanded/queries.jsonl",
        "expanded/run.trec",
        "by.csv",
        "check.csv",
        "report.html",
    ):
        assert (local / name).read_bytes() == (cluster / name).read_bytes()


def test_what_an_executor_lacks_is_named_before_any_work(corpus_file, tmp_path):
    learning = [ROOT / "jobs/learn.py", corpus_file, "--topics", 2, "--out", tmp_path / "model"]
    result = process(*submit(python_with(tmp_path / "empty", [])), *learning, cwd=tmp_path)
    assert result.code == 2
    assert "No module named 'numba'" in result.out
    packages = "icu4py numba numpy pandas pyarrow scipy PyStemmer threadpoolctl xxhash"
    assert f"`pip install {packages}` there" in result.out
    assert "Drawing the sample" not in result.out
