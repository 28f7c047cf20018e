"""Tests that between them reach every call that differs in Spark 3.5, to be run on that."""

# ruff: noqa: F401
from tests.cli.test_commands import (
    test_infer_gives_what_scan_writes,
    test_the_refined_model_holds_the_scans_expected_counts,
)
from tests.gtrf.test_commands import folder, test_graphs_texts_and_python_give_one_result
from tests.input.conftest import read, rows
from tests.input.test_columns import (
    test_a_run_on_nested_fields_and_passages,
    test_lists_are_passages_or_tokens,
    test_nested_fields,
    test_text_columns_are_joined_in_the_order_given,
)
from tests.input.test_json import test_an_array_longer_than_what_is_read_beforehand
from tests.input.test_parquet import (
    test_spark_4_passes_over_an_unused_float16,
    test_timestamps_in_several_units,
    test_types_are_widened_and_files_of_nulls_or_no_rows_do_no_harm,
    test_types_that_spark_cannot_read_matter_only_if_used,
    test_very_old_dates_are_read_and_written,
    write,
)
from tests.input.test_reading import (
    test_every_format_gives_the_same_corpus,
    test_faults_name_the_file_and_the_cause,
    test_timestamps_as_pandas_writes_them,
)
from tests.input.test_rejects import test_broken_rows_stop_the_run_or_are_set_aside
from tests.input.test_workbooks import test_a_sheet_as_people_keep_it
from tests.lda.test_steering import test_compressing_sees_every_document_in_any_layout
from tests.ml.test_classifier import (
    classifier,
    test_the_classifier_gives_the_clis_scores_in_sparks_columns,
)
from tests.ml.test_lda import (
    counts,
    test_a_vector_model_opens_in_the_cli_with_its_words,
    test_dense_vectors_are_as_sparse_ones_and_rows_without_words_get_zeros,
    test_every_other_column_stays_as_it_is,
    test_it_stands_in_for_mllibs_lda_in_a_saved_pipeline,
    test_topics_are_in_the_vectors_own_indices,
    text_model,
    vector_model,
    vectors,
)
from tests.ml.test_themes import test_themes_is_fit_on_a_dataframe
from tests.output.test_incremental import growing, test_rows_outside_where_are_left_alone
from tests.output.test_sheets import (
    test_a_workbook_has_the_inputs_rows_and_the_topics,
    test_rows_are_in_the_inputs_order,
)
from tests.report.test_report import (
    dated,
    test_run_reports_what_pandas_finds_and_what_report_does,
    test_times_fall_in_their_periods_in_any_time_zone,
)
from tests.report.test_times import test_columns_of_numbers
from tests.topics.test_judging import test_evaluate_gives_gensims_npmi_whatever_the_layout


def test_this_is_spark_3(spark):
    assert spark.version.startswith("3.5.")
