"""Delta and Iceberg. They need a Spark of their own version, so this file has its own process."""

import json
import re
import shutil
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pyspark
import pytest
from chispa import assert_df_equality

from tests.nightly.airflow_runs import airflow_in
from tests.output.test_incremental import check_that_moved_rows_are_there_once
from tests.planted import planted_table
from tests.platforms.catalogs import catalog_properties
from tests.platforms.connect_server import connect_server
from tests.processes.running import succeed
from topicscan.output import tables as saving
from topicscan.output.tables import OutputTable
from topicscan.spark.session import start_spark

TABLE = planted_table(60, seed=5)


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    own = {"spark.master": "local[2]", "spark.sql.shuffle.partitions": "1"}
    session = start_spark(own | catalog_properties(tmp_path_factory.mktemp("catalogs")))
    yield session
    session.stop()


class Lake:
    def __init__(self, spark, attempt, model, kind, schema):
        self.spark, self.attempt, self.model, self.kind = spark, attempt, model, kind
        self.schema = f"ice.{schema}" if kind == "iceberg" else schema
        spark.sql(f"CREATE NAMESPACE {self.schema}")
        self.input, self.out = f"{self.schema}.tickets", f"{self.schema}.topics"

    def make_input(self, rows):
        self.spark.createDataFrame(rows).writeTo(self.input).using(self.kind).create()

    def try_scan(self, source, *flags):
        return self.attempt(
            "scan", source, "--model", self.model, "--out", f"table:{self.out}", *flags
        )

    def scan(self, source, *flags):
        result = self.try_scan(source, *flags)
        assert result.code == 0, result.err
        return result.out

    def ids(self):
        return sorted(int(row[0]) for row in self.spark.table(self.out).collect())

    def commits(self):
        query = "DESCRIBE HISTORY {}" if self.kind == "delta" else "SELECT * FROM {}.snapshots"
        return len(self.spark.sql(query.format(self.out)).collect())

    def tables(self):
        return {row.tableName for row in self.spark.sql(f"SHOW TABLES IN {self.schema}").collect()}

    def assert_equals_a_full_scan(self, source, folder, *flags):
        assert (
            self.attempt("scan", source, "--model", self.model, "--out", folder, *flags).code == 0
        )
        full = self.spark.read.parquet(str(folder))
        rows = self.spark.table(self.out).select(*full.columns)
        assert_df_equality(rows, full, ignore_row_order=True, ignore_nullable=True)


@pytest.fixture(params=["delta", "iceberg"])
def lake(request, spark, attempt, model_folder, tmp_path):
    return Lake(spark, attempt, model_folder, request.param, tmp_path.name)


def test_a_full_scan_is_one_commit_in_the_catalogs_format(lake, tmp_path):
    export = tmp_path / "export.csv"
    rows = TABLE.to_pandas().rename(columns={"id": "Issue id"}).to_csv(index=False)
    export.write_text(rows + "too,many,fields,here\n")
    flags = ["--id-column", "Issue id", "--keep", "theme", "--max-rejects", 1]
    assert "topics_rejects" in lake.scan(export, *flags, "--record", tmp_path / "record")
    described = dict(row[:2] for row in lake.spark.sql(f"DESCRIBE EXTENDED {lake.out}").collect())
    assert (described["Provider"], lake.commits()) == (lake.kind, 1)
    lake.assert_equals_a_full_scan(export, tmp_path / "full", *flags)
    records = [
        json.loads((tmp_path / each / "_run.json").read_text()) for each in ("record", "full")
    ]
    for key in ("rows_in", "rows_out", "rows_by_status", "rows_rejected", "tokens", "drift"):
        assert records[0][key] == records[1][key]
    assert lake.spark.table(f"{lake.out}_rejects").first().content == "too,many,fields,here"

    assert "Add --overwrite" in lake.try_scan(export, *flags).error
    assert "not made with --incremental" in lake.try_scan(export, *flags, "--incremental").error
    assert "--max-rejects" in lake.try_scan(export, *flags[:-2], "--overwrite").error
    assert (lake.commits(), lake.tables()) == (1, {"topics", "topics_rejects"})
    lake.scan(export, *flags, "--overwrite", "--where", "theme = 'sky'")
    assert (lake.commits(), lake.ids()) == (2, [*range(15)])

    lake.spark.range(1).writeTo(lake.input).using(lake.kind).create()
    lake.out = lake.input
    assert "did not make it" in lake.try_scan(export, *flags, "--overwrite").error


def test_from_a_table_just_the_new_and_changed_rows_are_replaced(lake, monkeypatch, tmp_path):
    lake.make_input(TABLE[:40])
    source, flags = f"table:{lake.input}", ["--incremental", "--keep", "theme"]
    assert "Wrote 40 rows" in lake.scan(source, *flags)
    assert "Wrote 0 rows" in lake.scan(source, *flags)
    assert lake.commits() == 1

    lake.spark.sql(f"UPDATE {lake.input} SET text = 'bank loan' WHERE id = '00001'")
    lake.spark.sql(f"UPDATE {lake.input} SET theme = NULL WHERE id = '00002'")
    lake.spark.sql(f"DELETE FROM {lake.input} WHERE id = '00003'")
    lake.spark.createDataFrame(TABLE.take([4, 50])).writeTo(lake.input).append()
    with monkeypatch.context() as patch:  # As if it were killed just before it commits.
        patch.setattr(saving, "merge", lambda *_: exit(1))
        patch.setattr(OutputTable, "drop", lambda _: None)
        assert lake.try_scan(source, *flags).code == 1
    assert (lake.commits(), len(lake.tables())) == (1, 3)

    merge = saving.merge
    with monkeypatch.context() as patch:  # As if two runs had seen the same changes.
        patch.setattr(saving, "merge", lambda *each: [merge(*each), merge(*each)])
        assert "Wrote 5 rows" in lake.scan(source, *flags)
    assert lake.ids() == sorted([*range(40), 4, 50])
    assert lake.tables() == {"tickets", "topics"}
    assert "Wrote 0 rows" in lake.scan(source, *flags, "--prune")
    assert lake.commits() == 4
    lake.assert_equals_a_full_scan(source, tmp_path / "full", "--keep", "theme")
    assert "another seed" in lake.try_scan(source, *flags, "--seed", 1).error


def test_from_files_just_the_new_and_changed_ones_are_read(lake, tmp_path):
    folder = tmp_path / "in"

    def add(name, rows):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(TABLE.take([*rows]), folder / name)

    add("day=1/a.parquet", range(5))
    add("day=2/a.parquet", range(5, 10))
    add("day=3/a.parquet", [10, 20])
    lake.scan(folder, "--incremental")
    assert "Files: 0 read, 3 skipped" in lake.scan(folder, "--incremental")

    (folder / "day=1/a.parquet").unlink()
    add("day=1/compacted.parquet", range(2, 5))
    add("day=2/a.parquet", range(7, 9))
    assert "Files: 2 read, 1 skipped, 1 vanished" in lake.scan(folder, "--incremental")
    assert (lake.commits(), lake.ids()) == (2, [*range(5), 7, 8, 10, 20])

    add("day=3/a.parquet", [10, 11, 21])
    lake.scan(folder, "--incremental", "--where", "theme = 'food'")
    assert lake.ids() == [*range(5), 7, 8, 10, 21]
    lake.scan(folder, "--incremental", "--prune")
    lake.assert_equals_a_full_scan(folder, tmp_path / "full")


def test_compacted_and_renamed_files_double_no_row(lake, tmp_path):
    def scan(*flags):
        printed = lake.scan(tmp_path / "in", "--incremental", "--keep", "number", *flags)
        numbers = sorted(row.number for row in lake.spark.table(lake.out).collect())
        return numbers, int(re.search(r"(\d+) vanished", printed)[1])

    check_that_moved_rows_are_there_once(tmp_path / "in", scan, "", lake.kind == "iceberg")


def test_a_tables_folder_is_read_as_the_table_is_now(lake, attempt, tmp_path):
    lake.make_input(TABLE)
    lake.spark.sql(f"DELETE FROM {lake.input} WHERE id >= '00010'")
    described = dict(row[:2] for row in lake.spark.sql(f"DESCRIBE EXTENDED {lake.input}").collect())
    scan = ["scan", folder := described["Location"], "--model", lake.model, "--out"]
    assert attempt(*scan, tmp_path / "out").code == 0
    assert sorted(pd.read_parquet(tmp_path / "out").id) == TABLE["id"][:10].to_pylist()
    assert "overlap" in attempt(*scan, f"{folder}/out").error
    assert "needs --out table:NAME" in attempt(*scan, tmp_path / "more", "--incremental").error


def test_an_iceberg_table_is_read_by_the_state_that_is_named(
    spark, attempt, model_folder, tmp_path
):
    lake = Lake(spark, attempt, model_folder, "iceberg", tmp_path.name)
    lake.make_input(TABLE[:10])
    spark.createDataFrame(TABLE[10:]).writeTo(lake.input).append()
    folder = Path(spark.conf.get("spark.sql.catalog.ice.warehouse"), tmp_path.name, "tickets")
    (folder / "metadata/version-hint.text").unlink()
    assert "Only its catalog knows" in lake.try_scan(folder).error
    lake.scan(folder / "metadata/v1.metadata.json")
    assert lake.ids() == [*range(10)]


def test_no_draft_stays_where_iceberg_may_not_delete_files(spark, attempt, model_folder, tmp_path):
    spark.conf.set(catalog := "spark.sql.catalog.kept", "org.apache.iceberg.spark.SparkCatalog")
    properties = {"type": "hadoop", "warehouse": tmp_path, "table-override.gc.enabled": "false"}
    for key, value in properties.items():
        spark.conf.set(f"{catalog}.{key}", str(value))
    pq.write_table(TABLE, file := tmp_path / "in.parquet")
    assert attempt("scan", file, "--model", model_folder, "--out", "table:kept.a.topics").code == 0
    assert [row.tableName for row in spark.sql("SHOW TABLES IN kept.a").collect()] == ["topics"]


def test_a_nested_field_may_have_a_space_in_its_name(lake, tmp_path):
    rows = TABLE[:2].append_column("fields", [[[{"Due date": "soon"}]] * 2])
    pq.write_table(rows, file := tmp_path / "in.parquet")
    lake.scan(file, "--keep", "fields")
    assert lake.spark.table(lake.out).first().fields[0].asDict() == {"Due date": "soon"}
    lake.scan(file, "--overwrite")
    assert lake.ids() == [0, 1]


def test_the_dag_keeps_a_table_labelled(spark, model_folder, tmp_path):
    spark.sql("CREATE NAMESPACE ice.nightly")
    spark.createDataFrame(TABLE).writeTo("ice.nightly.tickets").create()
    shutil.copytree(model_folder, tmp_path / "root/generation-1/model")
    ice = {key: spark.conf.get(key) for key in catalog_properties(tmp_path) if ".ice" in key}
    params = {
        "input": "table:ice.nightly.tickets",
        "root": str(tmp_path / "root"),
        "tables": "ice.nightly.topics",
        "spark_conf": ice | {"spark.sql.catalogImplementation": "in-memory"},
    }
    night = airflow_in(tmp_path, "local[2]")
    result = night(1, params, SPARK_HOME=pyspark.__path__[0])
    assert result.code == 0, result.out + result.err
    pointer = json.loads((tmp_path / "root/current.json").read_text())
    assert pointer["mixtures"] == "table:ice.nightly.topics_mixtures_1"
    assert pointer["first_drift"]["tokens"] == 60 * 30
    assert spark.table("ice.nightly.topics_mixtures_1").count() == 60


def test_tables_are_written_over_connect_too(model_folder, tmp_path):
    (folder := tmp_path / "in").mkdir()
    with connect_server(tmp_path, catalog_properties(tmp_path)) as url:
        for name, rows, said in [("a", 20, "0 skipped"), ("b", 5, "1 skipped")]:
            pq.write_table(TABLE[:rows], folder / f"{name}.parquet")
            scan = [
                "scan",
                folder,
                "--model",
                model_folder,
                "--out",
                "table:topics",
                "--incremental",
            ]
            assert said in succeed("topicscan", *scan, "--remote", url).out
        scan = ["scan", "table:topics", "--text-column", "_input_file", "--model", model_folder]
        assert (
            "Wrote 25 rows"
            in succeed("topicscan", *scan, "--out", "table:ice.more.topics", "--remote", url).out
        )
