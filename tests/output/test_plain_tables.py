"""A catalog of plain Parquet tables. Delta and Iceberg are among the platforms' tests."""

import pytest
from pyspark.sql import functions as F

from topicscan.output.tables import OutputTable
from topicscan.spark.cluster import SPARK_ERRORS


def test_a_table_with_no_transactions_is_replaced_whole(
    spark, attempt, corpus_file, model_folder, tmp_path
):
    spark.sql(f"CREATE DATABASE plain LOCATION '{tmp_path}'")
    scan = ["scan", corpus_file, "--model", model_folder, "--out"]
    assert attempt(*scan, "table:plain.topics").code == 0
    assert spark.table("plain.topics").count() == 600
    assert attempt(*scan, "table:plain.topics", "--overwrite", "--where", "id < '00010'").code == 0
    assert spark.table("plain.topics").count() == 10
    assert [table.name for table in spark.catalog.listTables("plain") if table.namespace] == [
        "topics"
    ]
    assert "--incremental" in attempt(*scan, "table:plain.more", "--incremental").error
    assert "cannot be found" in attempt(*scan, "table:absent.topics").error


@pytest.fixture
def table(spark, tmp_path):
    """It has three rows."""
    spark.sql(f"CREATE DATABASE {tmp_path.name} LOCATION '{tmp_path}'")
    table = OutputTable.named(spark, f"table:spark_catalog.{tmp_path.name}.topics")
    table.replace_with(spark.range(3), {"kind": "earlier"})
    return table


def assert_is_as_it_was(table, folder):
    assert (table.read().count(), table.own_properties()["kind"]) == (3, "earlier")
    assert [each.name for each in folder.iterdir()] == ["topics"]


def test_a_write_that_fails_leaves_the_earlier_table(spark, table, tmp_path):
    failing = spark.range(5).select(F.raise_error("The disk is full.").cast("int").alias("id"))
    with pytest.raises(SPARK_ERRORS, match="The disk is full"):
        table.replace_with(failing, {"kind": "later"})
    assert (table.read().count(), table.own_properties()["kind"]) == (3, "earlier")


def test_a_rename_that_fails_leaves_the_earlier_table(spark, table, tmp_path, monkeypatch):
    rename = OutputTable._rename

    def refuse_drafts(self, target):
        if not self.parts[-1].endswith(("topics", "earlier")):
            raise OSError("refused")
        rename(self, target)

    monkeypatch.setattr(OutputTable, "_rename", refuse_drafts)
    with pytest.raises(OSError, match="refused"):
        table.replace_with(spark.range(5), {"kind": "later"})
    assert_is_as_it_was(table, tmp_path)


def test_the_next_run_puts_back_what_a_killed_one_set_aside(
    spark, attempt, table, corpus_file, model_folder, tmp_path
):
    spark.sql(f"ALTER TABLE {table.sql_name} RENAME TO topics_topicscan_earlier")
    result = attempt("scan", corpus_file, "--model", model_folder, "--out", table)
    assert "Add --overwrite" in result.error
    assert_is_as_it_was(table, tmp_path)
