"""Tests that between them reach every call that differs in Spark 3.5, to be run on that."""

# ruff: noqa: F401
from tests.pipeline.test_commands import (
    test_infer_gives_what_scan_writes,
    test_the_refined_model_holds_the_scans_expected_counts,
)
from tests.pipeline.test_graphs import folder, test_graphs_texts_and_python_give_one_result
from tests.pipeline.test_increments import growing, test_rows_outside_where_are_left_alone
from tests.pipeline.test_reading import (
    read,
    rows,
    test_every_format_gives_the_same_corpus,
    test_faults_name_the_file_and_the_cause,
    test_timestamps_as_pandas_writes_them,
)
from tests.pipeline.test_rejects import test_broken_rows_stop_the_run_or_are_set_aside


def test_this_is_spark_3(spark):
    assert spark.version.startswith("3.5.")
