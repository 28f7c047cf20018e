"""Databricks' volumes, which Spark knows as dbfs:/Volumes and Python as a mounted /Volumes."""

import pickle
from unittest.mock import Mock

import pytest
from pyspark.errors import PySparkException

from topicscan.spark.storage import ServerFiles
from topicscan_udfs.errors import InputError
from topicscan_udfs.runtime.locations import arrow_location

PATH = "/Volumes/main/support/files/out"


def server(is_databricks):
    """Like a serverless one, it does not tell its default file system."""

    def sql(query):
        if not is_databricks or query.startswith("SET"):
            raise PySparkException("not available")
        return Mock(collect=lambda: [("metastore",)])

    return ServerFiles(Mock(sql=sql))


@pytest.mark.parametrize("given", [PATH, f"dbfs:{PATH}"])
def test_a_volume_is_not_the_drivers_own_disk(given, monkeypatch):
    monkeypatch.setenv("DATABRICKS_RUNTIME_VERSION", "17.3")
    in_a_task = pickle.loads(pickle.dumps(on_the_client := server(True).locate(given)))
    for location in (on_the_client, in_a_task, arrow_location(given)):
        assert location.uri == f"dbfs://{PATH}"
        assert not location.renames_at_once
    assert in_a_task._inner == arrow_location(given)._inner == PATH


def test_elsewhere_it_is_a_folder_like_any_other():
    assert server(False).locate(PATH).uri == arrow_location(PATH).uri == f"file://{PATH}"


def test_a_uri_with_one_slash_is_not_taken_for_a_local_folder():
    with pytest.raises(InputError, match="Cannot open dbfs:/Volumes"):
        arrow_location(f"dbfs:{PATH}")
