"""Folders of Delta, Iceberg and Hudi tables. Their files still hold deleted rows."""

import posixpath
import re

from pyspark.sql import DataFrame, SparkSession

from topicscan.engine.faults import SPARK_ERRORS, analysed, first_sentence
from topicscan_udfs.engine.locations import Location
from topicscan_udfs.engine.trees import Tree, entries
from topicscan_udfs.errors import InputError

_LOGS = {"_delta_log": "delta", ".hoodie": "hudi"}
_ICEBERG_STATE = re.compile(r"(?:(.*)/)?metadata/(v\d+)?[^/]*\.metadata\.json(?:\.gz)?")


def _tables_in(found: Tree) -> dict[str, str]:
    """Each table's format, by its path."""
    tables = {}
    for path, entry in found.items():
        if path and entry.is_folder and entry.name in _LOGS:
            tables[posixpath.dirname(path)] = _LOGS[entry.name]
        elif ".metadata.json" in entry.name and (state := _ICEBERG_STATE.fullmatch(path)):
            tables.setdefault(state[1] or "", "iceberg")
    return tables


def _refusal(folder: Location) -> InputError:
    return InputError(
        f"{folder} is a Delta, Iceberg or Hudi table, whose files still hold deleted rows. Give "
        "just that folder, or table:NAME, and choose rows with --where. Hudi needs table:NAME."
    )


def refuse_tables_in(root: Location, found: Tree) -> None:
    for path in _tables_in(found):
        raise _refusal(root / path)


def refuse_table_above(root: Location) -> None:
    """A pattern, or one partition's folder, would get round the look at the table's own folder."""
    folder = root
    while "=" in folder.name:
        folder = folder.parent
    for table in (folder, folder.parent) if folder.name == "data" else (folder,):
        *logs, metadata = table.there(entries, [table / name for name in (*_LOGS, "metadata")])
        states = (table / "metadata").children() if metadata and metadata.is_folder else ()
        if any(logs) or any(each.name.endswith(".metadata.json") for each in states):
            raise _refusal(table)


def _check_state_is_known(folder: Location, found: Tree) -> None:
    """Refuse an Iceberg table unless its folder records which state is in use.

    Only Hadoop's catalog does, which names them v1, v2 and so on. With any other catalog, the
    newest state in the folder may be that of a commit that failed.
    """
    states = [each for each in map(_ICEBERG_STATE.fullmatch, found) if each and not each[1]]
    if "metadata/version-hint.text" not in found or not all(each[2] for each in states):
        raise InputError(
            f"Only its catalog knows which state the Iceberg table {folder} is in. Give "
            "table:NAME, or the file in its folder 'metadata' that the catalog names as current."
        )


def read_table_folder(spark: SparkSession, folder: Location, found: Tree) -> DataFrame | None:
    """Read a Delta or Iceberg table by its folder, or an Iceberg table by the file of one state.

    `found` is the visible tree of that location. Returns None if it is anything else.
    """
    is_state = "" in found and _ICEBERG_STATE.fullmatch(folder.path)
    if (kind := "iceberg" if is_state else _tables_in(found).get("")) not in ("delta", "iceberg"):
        return None
    if kind == "iceberg" and not is_state:
        _check_state_is_known(folder, found)
    try:
        return analysed(spark.read.format(kind).load(folder.uri))
    except SPARK_ERRORS as error:
        lacks_jar = "DATA_SOURCE_NOT_FOUND" in str(error)
        reason = f"Spark lacks {kind.title()}'s jars." if lacks_jar else first_sentence(error)
        raise InputError(f"Cannot read {folder}, a table in {kind.title()}. {reason}") from None
