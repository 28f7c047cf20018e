import json
import os
import re
import shutil

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import topicscan
from tests.nightly.airflow_runs import airflow_in
from tests.passes.planted import ORDINARY, RARE, table, topic_of, write
from tests.planted import planted_table
from tests.processes.running import BIN, ROOT


@pytest.fixture(scope="module")
def airflow(tmp_path_factory):
    return airflow_in(tmp_path_factory.mktemp("airflow"), "local[2]")


def add_day(folder, day, texts):
    (folder / f"day={day}").mkdir(parents=True)
    rows = {"id": [f"{day}-{row}" for row in range(len(texts))], "body": texts}
    themes = planted_table(len(texts))["theme"]
    pq.write_table(pa.table(rows | {"theme": themes}), folder / f"day={day}/part.parquet")


def fake_submit(folder, script):
    """The PATH on which spark-submit is this script."""
    (folder / "spark-submit").write_text(f"#!/bin/sh\n{script}\n")
    (folder / "spark-submit").chmod(0o755)
    return f"{folder}:{BIN}:{os.environ['PATH']}"


def test_nights_with_a_repeat_a_lying_exit_code_and_drift(airflow, tmp_path):
    corpus, root = tmp_path / "in {{ 1 }}", tmp_path / "results"
    settings = ["input.text_column=body", "relevance.sweeps=20", "gtrf.rounds=1"]
    params = {
        "input": str(corpus),
        "root": str(root),
        "topics": 4,
        "settings": settings,
        "min_drift_tokens": 100,
    }

    def night(day, more=None, **variables):
        result = airflow(day, params | (more or {}), **variables)
        assert result.code == 0, result.out + result.err
        return json.loads((root / "current.json").read_text())

    def ids(folder):
        found = pd.read_parquet(folder)["id"]
        assert found.is_unique
        return len(found)

    add_day(corpus, 1, planted_table(200)["text"])
    first = night(1, {"label_column": "theme", "parser": "neighbours"})
    assert first["generation"] == 1
    for folder in (first["mixtures"], root / "relevance/classes", root / "gtrf/mixtures"):
        assert ids(folder) == 200

    add_day(corpus, 2, planted_table(100, seed=1)["text"])
    idle = airflow(2, params, PATH=fake_submit(tmp_path, "exit 0"))
    assert idle.code == 1
    assert "This run did not complete" in idle.out + idle.err
    lying = fake_submit(tmp_path, f'"{BIN}/spark-submit" "$@"; exit 1')
    assert night(2, PATH=lying) == first
    assert night(1, {"where": "day = 1"}) == first
    assert ids(first["mixtures"]) == 300

    texts = ["comet orbit", "oven flour", "referee goal", "violin"]
    model = topicscan.load(first["model"])
    sky, food, sport = model.infer(texts[:3]).argmax(axis=1)
    model.edit(merge=[[sky, food]], drop=[sport], names={sky: "Mine"}).save(
        root / "generation-2/model"
    )
    edited = night(2)
    assert edited["generation"] == 2
    statuses = pd.read_parquet(edited["mixtures"]).scan_status
    assert statuses.value_counts().to_dict() == {"ok": 225, "dropped": 75}

    music = ["violin", "cello", "piano", "sonata", "opera", "choir", "tenor", "flute"]
    add_day(corpus, 3, [*map(" ".join, np.random.default_rng(0).choice(music, (80, 30)))])
    second = night(3)
    assert second["generation"] == 3
    assert ids(second["mixtures"]) == ids(edited["mixtures"]) == 380
    old, new = (topicscan.load(pointer["model"]) for pointer in (edited, second))
    assert new.topic_names[:2] == old.topic_names
    rows = new.label(texts)
    assert rows.topic_name.fillna(rows.scan_status)[:3].tolist() == ["Mine", "Mine", "dropped"]
    assert rows.top_topic[3] == 2


NOTIFYING = """
def notify(context):
    with open({!r}, "w") as file:
        file.write(context["ti"].xcom_pull("alert"))
"""


def test_a_new_theme_that_is_too_small_to_be_drift_is_told_and_gets_a_topic(tmp_path):
    corpus, root = tmp_path / "in", tmp_path / "results"
    params = {"input": str(corpus), "root": str(root), "topics": ORDINARY}
    (dags := tmp_path / "dags").mkdir()
    shutil.copy(ROOT / "dags/topicscan_nightly.py", dags)
    (dags / "topicscan_nightly.json").write_text('{"on_alert": "notifying.notify"}')
    (dags / "notifying.py").write_text(NOTIFYING.format(str(told := tmp_path / "told")))
    variables = {"AIRFLOW__CORE__DAGS_FOLDER": dags, "TOPICSCAN_HOME": ROOT, "PYTHONPATH": dags}
    airflow = airflow_in(tmp_path / "home", "local[2]", **variables)
    for day, rows in enumerate([table(8_000), table(3_000, {RARE: 30}, seed=1)], 1):
        write(rows, corpus / f"day={day}")
        result = airflow(day, params | {"min_new_theme_documents": 20})
        assert result.code == 0, result.out + result.err
        assert told.exists() == (day == 2)
    assert re.fullmatch(
        r"New: ua.*\. 30 documents, where 0 are usual, such as 1-.*", told.read_text()
    )
    model = topicscan.load(root / "generation-2/model")
    topic, *scores = topic_of(RARE, rows, model.infer(rows["text"].to_pylist()))
    assert topic >= ORDINARY
    assert min(scores) > 0.9
