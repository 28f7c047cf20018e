import json
import shutil

import pandas as pd
import pytest

from topicscan import InputError


@pytest.fixture(scope="module")
def sink(spark, tmp_path_factory):
    """Three batches, the first two of them compacted, and the file of one that never committed."""
    folder = tmp_path_factory.mktemp("stream")
    (folder / "in").mkdir()
    for batch in range(3):
        rows = {"id": [2 * batch, 2 * batch + 1], "text": "some text", "day": ["a b", "c"]}
        pd.DataFrame(rows).to_parquet(folder / f"in/{batch}.parquet")
    session = spark.newSession()
    session.conf.set("spark.sql.streaming.fileSink.log.compactInterval", 2)
    reader = session.readStream.schema("id long, text string, day string")
    stream = reader.option("maxFilesPerTrigger", 1).parquet(str(folder / "in")).writeStream
    stream = stream.option("checkpointLocation", str(folder / "state")).partitionBy("day")
    stream.trigger(availableNow=True).start(str(folder / "out"), "parquet").awaitTermination()
    pd.DataFrame({"id": [99], "text": "lost"}).to_parquet(folder / "out/day=c/part-9.parquet")
    assert (folder / "out/_spark_metadata/1.compact").exists()
    return folder / "out"


@pytest.mark.slow
def test_only_the_committed_files_are_read(spark, rows, sink, tmp_path):
    wanted = sorted(map(tuple, spark.read.parquet(str(sink)).select("id", "text").collect()))
    assert rows(sink) == wanted == [(number, "some text") for number in range(6)]
    assert rows(sink / "day=c") == rows(f"{sink}/day=c/*.parquet") == wanted[1::2]
    shutil.copytree(sink, moved := tmp_path / "moved")
    assert rows(tmp_path) == wanted
    (moved / "_spark_metadata/2").write_text("v1\n{")
    with pytest.raises(InputError, match="2, the log of a streaming sink"):
        rows(moved)


def test_only_what_databricks_has_committed_is_read(rows, tmp_path):
    (folder := tmp_path / "day=1").mkdir()
    writes = {"vacuumed": 1, "overwritten": 2, "current": 3, "retried": 3, "failed": 4}
    names = {text: f"part-00000-tid-{write}-{text}-c000.csv" for text, write in writes.items()}
    for text, name in names.items():
        (folder / name).write_text(f"id,text\n1,{text}\n")
    for write in (2, 3, 4):
        (folder / f"_started_{write}").touch()
    for write, added, removed in [(2, "overwritten", []), (3, "current", [names["overwritten"]])]:
        record = {"added": [names[added]], "removed": removed}
        (folder / f"_committed_{write}").write_text(json.dumps(record))
    assert rows(tmp_path) == rows(folder / "*.csv") == [("1", "current"), ("1", "vacuumed")]
    with pytest.raises(InputError, match="Databricks has committed none"):
        rows(folder / "*failed*")
    (folder / "_committed_4").write_text("{")
    with pytest.raises(InputError, match="_committed_4, a commit of Databricks"):
        rows(tmp_path)
