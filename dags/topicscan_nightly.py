"""Keep a growing corpus labelled with its topics, and learn again when the text drifts.

docs/growing.md lists the parameters. `topicscan_nightly.json`, beside this file, sets defaults.
Each task looks at the stored results to see what it has to do, so any of them can be repeated.
"""

import json
import os
import re
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple
from uuid import uuid4

from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator
from airflow.sdk import DAG, ObjectStoragePath, Param, task
from airflow.sdk.exceptions import AirflowException, AirflowSkipException
from upath import UPath

# The folder that `make dist` builds.
HOME = Path(os.environ.get("TOPICSCAN_HOME") or Path(__file__).resolve().parents[1])
DEFAULTS = Path(__file__).with_suffix(".json")
POINTER = "current.json"

_TABLE_NAMES = {"relevance/classes": "classes", "gtrf/mixtures": "graph_mixtures"}
_TEXT = ["null", "string"]
PARAMS = {
    "input": Param(None, type=_TEXT, description="The corpus: a folder, a glob or table:NAME."),
    "root": Param(None, type=_TEXT, description="The folder for models and outputs."),
    "tables": Param(None, type=_TEXT, description="Write rows to tables whose names start so."),
    "topics": Param(50, type="integer", minimum=1),
    "settings": Param([], type="array", description="section.key=value, for every job."),
    "where": Param(None, type=_TEXT, description="Scan only these rows, as in a backfill."),
    "prune": Param(False, type="boolean", description="Remove the rows of files that are gone."),
    "max_unknown_rise": Param(0.05, type="number", minimum=0),
    "max_perplexity_rise": Param(0.25, type="number", minimum=0),
    "min_drift_tokens": Param(20_000, type="integer", minimum=0),
    "min_new_theme_documents": Param(None, type=["null", "integer"], minimum=1),
    "label_column": Param(None, type=_TEXT, description="Switches on relevance and classify."),
    "parser": Param(None, type=_TEXT, description="Switches on parse and gtrf."),
    "spark_conf": Param({}, type="object", description="For spark-submit's --conf."),
    "root_in_airflow": Param(None, type=_TEXT, description="If it is not Spark's URI of root."),
    "storage_conn_id": Param(None, type=_TEXT, description="Airflow's connection to root."),
}
GIVEN = json.loads(DEFAULTS.read_bytes()) if DEFAULTS.exists() else {}
# It names code, so it is no parameter, which anybody who may start a run could change.
ON_ALERT = GIVEN.pop("on_alert", None)
for name, value in GIVEN.items():
    PARAMS[name].value = value


class Job(NamedTuple):
    script: str
    location: str
    out: str  # below the root
    arguments: list[str]


class Results:
    """The root folder. Each learning has a generation of its own, and the pointer names one."""

    def __init__(self, params: dict[str, Any]) -> None:
        if not (params["input"] and params["root"]):
            raise ValueError(f"Give the parameters input and root, such as in {DEFAULTS}.")
        if params["input"].startswith("table:") and not params["tables"]:
            raise ValueError("The input is a table, so give the parameter tables too.")
        self.params, connection = params, params["storage_conn_id"]
        root = params["root_in_airflow"] or params["root"]
        self._root = ObjectStoragePath(root, conn_id=connection) if connection else UPath(root)
        self.pointer = self.read(POINTER)
        number = self.pointer.get("generation", 1)
        self.current, self.next = f"generation-{number}", f"generation-{number + 1}"

    def uri(self, name: str) -> str:
        return f"{self.params['root'].rstrip('/')}/{name}"

    def for_spark(self, name: str) -> str:
        """With no scheme, Spark would use its default file system, and Airflow its own disk."""
        uri = self.uri(name)
        is_clear = re.match(r"[\w+.-]+:/", uri) or self.params["root_in_airflow"]
        return uri if is_clear else f"file://{os.path.abspath(os.path.expanduser(uri))}"

    def table(self, out: str) -> str | None:
        """The one that holds an output's rows, if any. Its folder then has the record alone."""
        generation = re.fullmatch(r"generation-(\d+)/mixtures", out)
        name = f"mixtures_{generation[1]}" if generation else _TABLE_NAMES.get(out)
        return f"table:{self.params['tables']}_{name}" if self.params["tables"] and name else None

    def destination(self, out: str) -> list[str]:
        table, folder = self.table(out), self.for_spark(out)
        return [f"--out={table}", f"--record={folder}"] if table else [f"--out={folder}"]

    def read(self, name: str) -> dict[str, Any]:
        file = self._root / name
        file.fs.invalidate_cache()  # Spark has written behind its back.
        return json.loads(file.read_bytes()) if file.exists() else {}

    def run_id(self, folder: str) -> str | None:
        """That of the run which completed a model or an output."""
        model = self.read(f"{folder}/manifest.json").get("provenance")
        return (model or self.read(f"{folder}/_run.json")).get("run_id")

    def has(self, model: str) -> bool:
        return bool(self.read(f"{model}/manifest.json"))

    def last_drift(self, generation: str) -> dict[str, Any] | None:
        return self.read(f"{generation}/mixtures/_run.json")["incremental"]["last_drift"]

    def new_theme_documents(self, generation: str) -> int:
        themes = self.read(f"{generation}/mixtures/_run.json").get("new_themes", [])
        return sum(theme["documents"] for theme in themes)

    def alerts(self) -> list[str]:
        """Return a line for each alert that the last scan has raised."""
        record = self.read(f"{self.current}/mixtures/_run.json")
        new = (theme for theme in record.get("new_themes", []) if theme.get("is_new"))
        named = [("New: " + ", ".join(theme["words"][:5]), theme) for theme in new]
        named += [(f"Spike: {spike['topic_name']}", spike) for spike in record.get("spikes", [])]
        return [
            f"{name}. {alert['documents']:,} documents, where {alert['usual_documents']:,.0f} are "
            f"usual, such as {', '.join(map(str, alert['ids']))}."
            for name, alert in named
        ]

    def point_at(self, generation: str) -> None:
        pointer = {
            "generation": int(generation.rpartition("-")[2]),
            "model": self.uri(f"{generation}/model"),
            "mixtures": self.table(out := f"{generation}/mixtures") or self.uri(out),
            "first_drift": self.last_drift(generation),
            "first_new_theme_documents": self.new_theme_documents(generation),
        }
        file, data = self._root / POINTER, json.dumps(pointer, indent=2).encode()
        if file.protocol in ("", "file", "local"):
            (draft := self._root / f".{POINTER}.new").write_bytes(data)
            os.replace(draft.path, file.path)
        else:  # HDFS renames over no file, and an object arrives whole.
            file.write_bytes(data)

    def model_job(self, script: str, out: str, *arguments: str) -> Job | None:
        return None if self.has(out) else Job(script, self.params["input"], out, [*arguments])

    def nightly_job(self, script: str, out: str, *arguments: str) -> Job:
        where = [f"--where={self.params['where']}"] if self.params["where"] else []
        prune = ["--prune"] if self.params["prune"] else []
        flags = ["--incremental", *prune, *where]
        return Job(script, self.params["input"], out, [*arguments, *flags])


class TopicscanOperator(SparkSubmitOperator):
    """Succeeds if this very attempt completed its result, whatever spark-submit's exit code.

    In cluster mode that code can be 0 for a job that failed, and 1 for one that went on.
    """

    def __init__(self, *, choose: Callable[[Results], Job | None], **options: Any) -> None:
        # A durable retry would wait for the earlier attempt's job, which has another run id.
        name = choose.__name__
        super().__init__(task_id=name, name=f"topicscan {name}", durable=False, **options)
        self.choose = choose

    def execute(self, context: Any) -> None:
        results = Results(context["params"])
        if not (job := self.choose(results)):
            raise AirflowSkipException("There is nothing to do.")
        attempt = f"{context['run_id']} {uuid4().hex[:8]}"
        self.application = str(HOME / "jobs" / f"{job.script}.py")
        self.py_files = str(code) if (code := HOME / "topicscan.zip").exists() else None
        self.conf = dict(results.params["spark_conf"])
        self.application_args = [
            *(f"--set={setting}" for setting in results.params["settings"]),
            *job.arguments,
            *results.destination(job.out),
            f"--run-id={attempt}",
            job.location,
        ]
        failure = None
        try:
            super().execute(context)
        except AirflowException as error:
            failure = error
        if results.run_id(job.out) != attempt:
            raise AirflowException(
                f"This run did not complete {results.uri(job.out)}."
            ) from failure


def has_drifted(results: Results) -> bool:
    drift, params = results.last_drift(results.current), results.params
    # A generation's first scan is of the text that it learnt from.
    if not drift or drift == results.pointer.get("first_drift", drift):
        return False
    rise = drift["unknown_word_share"] - drift["expected_unknown_word_share"]
    found, expected = drift["perplexity"], drift["expected_perplexity"]
    fits_worse = found and expected and found / expected - 1 > params["max_perplexity_rise"]
    is_enough = drift["tokens"] >= params["min_drift_tokens"]
    return is_enough and bool(rise > params["max_unknown_rise"] or fits_worse)


def has_new_themes(results: Results) -> bool:
    # Those of a generation's first scan do not count, or each generation could call for the next.
    first = results.pointer.get("first_new_theme_documents", 0)
    least = results.pointer and results.params["min_new_theme_documents"]
    return bool(least) and results.new_theme_documents(results.current) - first >= least


def learn(results: Results) -> Job | None:
    topics = f"--topics={results.params['topics']}"
    return results.model_job("learn", f"{results.current}/model", topics)


def scan(results: Results) -> Job:
    model = f"--model={results.for_spark(results.current)}/model"
    return results.nightly_job("scan", f"{results.current}/mixtures", model)


def learn_again(results: Results) -> Job | None:
    if not (has_drifted(results) or has_new_themes(results)):
        return None
    current = results.for_spark(results.current)
    arguments = f"--from={current}/model", f"--new-themes={current}/mixtures"
    return results.model_job("learn", f"{results.next}/model", *arguments)


def scan_again(results: Results) -> Job | None:
    arguments = [f"--model={results.for_spark(results.next)}/model", "--incremental"]
    job = Job("scan", results.params["input"], f"{results.next}/mixtures", arguments)
    return job if results.has(f"{results.next}/model") else None


def relevance(results: Results) -> Job | None:
    labels = results.params["label_column"]
    return labels and results.model_job("relevance", "relevance/model", f"--label-column={labels}")


def classify(results: Results) -> Job | None:
    model = f"--model={results.for_spark('relevance/model')}"
    return results.params["label_column"] and results.nightly_job(
        "classify", "relevance/classes", model
    )


def parse(results: Results) -> Job | None:
    parser = results.params["parser"]
    if parser and results.params["input"].startswith("table:"):  # It has no files to compare.
        return Job(
            "parse", results.params["input"], "gtrf/graphs", [f"--parser={parser}", "--overwrite"]
        )
    return parser and results.nightly_job("parse", "gtrf/graphs", f"--parser={parser}")


# The graphs are Parquet, and hold only the rows that were wanted.
_OF_GRAPHS = ["--set=input.format=parquet", "--set=input.where="]


def gtrf(results: Results) -> Job | None:
    arguments = [f"--topics={results.params['topics']}", *_OF_GRAPHS]
    job = Job("gtrf", results.for_spark("gtrf/graphs"), "gtrf/model", arguments)
    return job if results.params["parser"] and not results.has(job.out) else None


def scan_graphs(results: Results) -> Job | None:
    # The graphs keep the history. Their files are renamed whenever they are replaced.
    arguments = [
        f"--model={results.for_spark('gtrf/model')}",
        "--incremental",
        "--prune",
        *_OF_GRAPHS,
    ]
    return results.params["parser"] and Job(
        "scan", results.for_spark("gtrf/graphs"), "gtrf/mixtures", arguments
    )


with DAG(
    "topicscan_nightly",
    schedule="@daily",
    start_date=datetime(2025, 1, 1, tzinfo=UTC),
    catchup=False,
    max_active_runs=1,
    params=PARAMS,
    default_args={"trigger_rule": "none_failed"},
    doc_md=__doc__,
) as dag:

    @task
    def move_pointer(params: dict[str, Any] | None = None) -> None:
        results = Results(params or {})
        if results.run_id(f"{results.next}/mixtures"):
            results.point_at(results.next)
        elif not results.pointer:
            results.point_at(results.current)

    @task(on_success_callback=resolve_name(ON_ALERT) if ON_ALERT else None)
    def alert(params: dict[str, Any] | None = None) -> str:
        """Succeed with the scan's alerts as the result, or skip if there are none."""
        if not (lines := Results(params or {}).alerts()):
            raise AirflowSkipException("The scan has raised no alert.")
        return "\n".join(lines)

    def in_turn(*steps: Callable[[Results], Job | None]) -> TopicscanOperator:
        last = TopicscanOperator(choose=steps[0])
        for step in steps[1:]:
            last = last >> TopicscanOperator(choose=step)
        return last

    scanned, moved = in_turn(learn, scan), move_pointer()
    (
        scanned
        >> TopicscanOperator(choose=learn_again)
        >> TopicscanOperator(choose=scan_again)
        >> moved
    )
    scanned >> alert() >> moved
    in_turn(relevance, classify)
    in_turn(parse, gtrf, scan_graphs)
