"""The engine is the one seam to Spark: the rest uses only what Spark Connect has too."""

import ast
import sys
from pathlib import Path

import pyarrow as pa

import topicscan
from topicscan.spark.cluster import from_arrow, session_with

CLASSIC_ONLY = {
    *("sparkContext", "sc", "rdd", "persist", "unpersist", "cache", "newSession"),
    *("_jvm", "_jsparkSession", "_jdf"),
}


def classic_uses(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Attribute) and node.attr in CLASSIC_ONLY:
            yield node.attr
        if isinstance(node, ast.ImportFrom) and node.module == "pyspark":  # RDD, TaskContext, ...
            yield from (each.name for each in node.names)


def test_only_the_engine_uses_what_spark_connect_lacks():
    root = Path(topicscan.__file__).parent
    users = {file.relative_to(root) for file in root.rglob("*.py") if any(classic_uses(file))}
    assert {file.parts[0] for file in users} == {"spark"}, users


def test_only_one_function_can_change_the_active_session():
    files = Path(topicscan.__file__).parent.rglob("*.py")
    assert [file.name for file in files if "createDataFrame" in file.read_text()] == ["cluster.py"]


def test_executors_need_none_of_the_drivers_libraries(
    cli, spark, corpus_file, model_folder, tmp_path
):
    cli("scan", corpus_file, "--model", model_folder, "--out", tmp_path)

    def loaded(_item):
        return {"pydantic", "rich", "typer"}.intersection(sys.modules)

    assert spark.sparkContext.parallelize(range(8), 8).map(loaded).collect() == [set()] * 8


def test_a_frame_in_a_session_of_ours_leaves_the_users_active(spark):
    ours = session_with(spark, {"spark.sql.files.maxPartitionBytes": 1})
    assert from_arrow(ours, pa.table({"id": [7]})).sparkSession is ours
    assert spark.getActiveSession() is spark
    assert spark._jvm.org.apache.spark.sql.SparkSession.active().equals(spark._jsparkSession)
