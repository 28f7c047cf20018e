"""Locate files for work that needs no Spark, which starts only if Python cannot reach them."""

import os
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress

from topicscan.engine.settings import REMOTE, remote_url
from topicscan_udfs.engine.locations import Location, arrow_location, has_scheme
from topicscan_udfs.errors import InputError

Locate = Callable[[str], Location]

_ARROWS_OWN = ("file:", "s3:", "gs:", "gcs:", "abfs:", "abfss:")


def _is_hadoops(path: str) -> bool:
    return has_scheme(path) and not path.startswith(_ARROWS_OWN)


def through_spark(path: str, properties: Mapping[str, str]) -> Location:
    from topicscan.engine.session import start_spark
    from topicscan.engine.storage import storage_of

    try:
        return storage_of(start_spark(properties)).locate(path)
    except InputError:
        if path.startswith("s3a:") and not remote_url(properties):  # No Java, or no S3A jars.
            return arrow_location(path)
        raise


def command_locator(model: str, properties: Mapping[str, str]) -> Locate:
    """A command's paths are all the Connect server's, unless only SPARK_REMOTE suggests that."""
    is_remote = REMOTE in properties or (remote_url(properties) and not os.path.isdir(model))

    def locate(path: str) -> Location:
        if is_remote or _is_hadoops(path):
            return through_spark(path, properties)
        return arrow_location(path)

    return locate


def program_location(path: str | os.PathLike[str]) -> Location:
    """A program's Spark session, if it has one, has the settings for Hadoop's schemes."""
    if _is_hadoops(given := os.fspath(path)) and "pyspark.sql" in sys.modules:
        from pyspark.sql import SparkSession

        from topicscan.engine.storage import storage_of

        if spark := SparkSession.getActiveSession():
            with suppress(InputError):
                return storage_of(spark).locate(given)
    return arrow_location(given)
