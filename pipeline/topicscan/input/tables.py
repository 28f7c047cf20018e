"""The reader of tables in Spark's catalog."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self
from urllib.parse import unquote

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from topicscan.engine.corpus import column
from topicscan.engine.faults import first_sentence
from topicscan.engine.hadoop import Hadoop
from topicscan.input.files import DERIVED_ID
from topicscan.input.shards import Shard
from topicscan_udfs.engine.statuses import SOURCE
from topicscan_udfs.errors import InputError

TABLE_PREFIX = "table:"


@dataclass(frozen=True)
class Table:
    path: str
    frame: DataFrame

    @classmethod
    def open(cls, spark: SparkSession, path: str) -> Self:
        try:
            frame = spark.table(path.removeprefix(TABLE_PREFIX))
            frame.schema  # noqa: B018
        except AnalysisException as error:
            reason = first_sentence(error).partition(" Verify")[0]
            raise InputError(f"Cannot read {path}. {reason}") from None
        return cls(path, frame)

    @cached_property
    def shards(self) -> list[Shard]:
        """The table's files, named by their URIs; none if rows cannot be picked by file."""
        with suppress(AnalysisException):
            self.frame.select("_metadata.file_path")
            hadoop = Hadoop(self.frame.sparkSession)
            found = {uri: hadoop.locate(unquote(uri)) for uri in self.frame.inputFiles()}
            return [
                Shard(location, uri, entry.size)
                for uri, location in sorted(found.items())
                if (entry := location.entry())
            ]
        return []

    def only(self, shards: Sequence[Shard]) -> Self:
        # Spark spells a local file with one slash here and with three there.
        path = F.regexp_replace("_metadata.file_path", ":///", ":/")
        paths = [shard.relative.replace(":///", ":/") for shard in shards]
        return replace(self, frame=self.frame.where(path.isin(paths)))

    def read(self) -> DataFrame:
        # A table's rows have no position, so only their content can name them.
        content = F.md5(F.to_json(F.struct(*map(column, self.frame.columns))))
        return self.frame.withColumns({SOURCE: F.lit(self.path), DERIVED_ID: content})
