"""A table that topicscan writes: its name, its format, and the properties that mark it as ours."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self
from uuid import uuid4

from pyspark.sql import DataFrame, DataFrameWriterV2, SparkSession
from pyspark.sql.types import ArrayType, DataType, MapType, StructType

from topicscan.engine.faults import SPARK_ERRORS
from topicscan.engine.properties import default_format, property_of
from topicscan.input.records import OUTPUT_FORMAT, OUTPUT_VERSION
from topicscan.input.tables import TABLE_PREFIX
from topicscan_udfs.errors import InputError

_PART = r"`((?:[^`]|``)+)`|([^.`]+)"
_WITH_TRANSACTIONS = ("delta", "iceberg")
_FORMAT, _VERSION, _OURS = "topicscan.format", "topicscan.format_version", "topicscan."
_NEEDS_MAPPING = re.compile(r"[ ,;{}()\n\t=]")  # in the name of a Delta table's column or field
_SET_ASIDE = "topicscan_earlier"  # the suffix of a plain table while another takes its name


def quoted(*parts: str) -> str:
    return ".".join("`" + part.replace("`", "``") + "`" for part in parts)


def _field_names(kind: DataType) -> Iterator[str]:
    """Yield the names of the fields at every depth."""
    if isinstance(kind, StructType):
        for field in kind:
            yield field.name
            yield from _field_names(field.dataType)
    elif isinstance(kind, ArrayType):
        yield from _field_names(kind.elementType)
    elif isinstance(kind, MapType):
        yield from _field_names(kind.keyType)
        yield from _field_names(kind.valueType)


@dataclass(frozen=True)
class OutputTable:
    spark: SparkSession
    parts: Sequence[str]

    @classmethod
    def named(cls, spark: SparkSession, out: str) -> Self:
        name = out.removeprefix(TABLE_PREFIX)
        if not re.fullmatch(rf"(?:{_PART})(?:\.(?:{_PART}))*", name):
            raise InputError(f"{out!r} is no table's name, such as table:catalog.schema.topics.")
        return cls(
            spark, [bare or ticked.replace("``", "`") for ticked, bare in re.findall(_PART, name)]
        )

    def __str__(self) -> str:
        return TABLE_PREFIX + ".".join(self.parts)

    @property
    def sql_name(self) -> str:
        return quoted(*self.parts)

    def beside(self, suffix: str) -> Self:
        return replace(self, parts=[*self.parts[:-1], f"{self.parts[-1]}_{suffix}"])

    def read(self) -> DataFrame:
        return self.spark.table(self.sql_name)

    def exists(self) -> bool:
        return self.spark.catalog.tableExists(self.sql_name)

    @cached_property
    def format(self) -> str | None:
        """That of its catalog. None leaves the choice to a catalog that we do not know."""
        first = self.parts[0]
        is_catalog = len(self.parts) > 1 and property_of(self.spark, f"spark.sql.catalog.{first}")
        catalog = first if is_catalog else self.spark.catalog.currentCatalog()
        plugin = property_of(self.spark, f"spark.sql.catalog.{catalog}").lower()
        known = next((name for name in _WITH_TRANSACTIONS if name in plugin), None)
        default = None if plugin else default_format(self.spark)
        return known or (default and default.lower())

    @property
    def has_transactions(self) -> bool:
        return self.format in (None, *_WITH_TRANSACTIONS)

    def _properties(self) -> dict[str, str]:
        return dict(self.spark.sql(f"SHOW TBLPROPERTIES {self.sql_name}").collect())

    def is_ours(self) -> bool:
        return self.exists() and self._properties().get(_FORMAT) == OUTPUT_FORMAT

    def own_properties(self) -> dict[str, str] | None:
        """None if there is no such table. Somebody else's is refused."""
        if not self.exists():
            return None
        if (found := self._properties()).get(_FORMAT) != OUTPUT_FORMAT:
            raise InputError(
                f"{self} already exists, and topicscan did not make it. Not even --overwrite "
                "replaces other tables: drop it, or choose another name."
            )
        if int(found[_VERSION]) > OUTPUT_VERSION:
            raise InputError(
                f"{self} has the newer format version {found[_VERSION]}. Upgrade topicscan."
            )
        return {key.removeprefix(_OURS): found[key] for key in found if key.startswith(_OURS)}

    def _writer(self, rows: DataFrame, facts: Mapping[str, str]) -> DataFrameWriterV2:
        properties = {_FORMAT: OUTPUT_FORMAT, _VERSION: str(OUTPUT_VERSION)}
        properties |= {_OURS + key: value for key, value in facts.items()}
        if self.format == "delta" and any(map(_NEEDS_MAPPING.search, _field_names(rows.schema))):
            properties["delta.columnMapping.mode"] = "name"
        writer = rows.writeTo(self.sql_name)
        writer = writer.using(self.format) if self.format else writer
        for key, value in properties.items():
            writer = writer.tableProperty(key, value)
        return writer

    def replace_with(self, rows: DataFrame, facts: Mapping[str, str]) -> None:
        """Make or replace the table. If that fails, the earlier one stays."""
        if self.has_transactions:
            # `create` would trip over the files of a killed run.
            self._writer(rows, facts).createOrReplace()
        elif not self.exists():
            self._writer(rows, facts).create()
        else:
            with self.draft() as draft:
                draft._writer(rows, facts).create()
                try:
                    self._rename(self.beside(_SET_ASIDE))
                    draft._rename(self)
                finally:
                    self.recover()

    def _rename(self, target: Self) -> None:
        self.spark.sql(f"ALTER TABLE {self.sql_name} RENAME TO {quoted(target.parts[-1])}")

    def recover(self) -> None:
        """Put back a table that was set aside, or drop it if another has taken its name."""
        if self.has_transactions or not (earlier := self.beside(_SET_ASIDE)).is_ours():
            return
        if self.exists():
            earlier.drop()
        else:
            earlier._rename(self)

    def drop(self) -> None:
        # Iceberg leaves the files behind without PURGE. It refuses PURGE where gc.enabled is
        # false, as in Nessie, whose own collector deletes them.
        purges = (
            self.format == "iceberg"
            and self.exists()
            and self._properties().get("gc.enabled", "true").lower() == "true"
        )
        self.spark.sql(f"DROP TABLE IF EXISTS {self.sql_name} {'PURGE' if purges else ''}")

    def drop_left_drafts(self) -> None:
        """Drop the drafts that killed runs left, of this table and of its rejects."""
        namespace = f" IN {quoted(*self.parts[:-1])}" if len(self.parts) > 1 else ""
        suffix = "_((?:rejects_)?topicscan_[0-9a-f]{12})"
        named = re.compile(re.escape(self.parts[-1]) + suffix, re.IGNORECASE)
        with suppress(*SPARK_ERRORS):  # Some catalogs make a namespace with its first table.
            for row in self.spark.sql(f"SHOW TABLES{namespace}").collect():
                if found := named.fullmatch(row["tableName"]):
                    self.beside(found[1]).drop()

    @contextmanager
    def draft(self) -> Iterator[Self]:
        """A table beside this one, so that a run needs no folder of its own."""
        draft = self.beside(f"topicscan_{uuid4().hex[:12]}")
        try:
            yield draft
        finally:
            with suppress(*SPARK_ERRORS):  # The next run drops it.
                draft.drop()
