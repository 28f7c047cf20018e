"""Find an input's files and their format, and leave out those that are not committed."""

from __future__ import annotations

import json
import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import unquote

from pyspark.sql import DataFrame, SparkSession

from topicscan.input.small_files import RUN_RECORD
from topicscan.sections import FORMATS_IN_WORDS, Format
from topicscan.spark.cluster import SPARK_ERRORS, analysed, first_sentence
from topicscan.spark.progress import log
from topicscan.spark.storage import Storage
from topicscan_udfs.errors import InputError
from topicscan_udfs.runtime.locations import (
    GLOB_CHARACTER,
    Entry,
    Location,
    Tree,
    contents,
    entries,
    is_hidden,
    visible_trees,
)

NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"

_COMPRESSION = re.compile(r"\.(gz|bz2|deflate|lz4|snappy|zst)$")
_EXCEL_LOCK = re.compile(r"~\$.*\.xls[xmb]?", re.IGNORECASE)
_FORMAT_OF_ENDING: dict[str, Format] = {
    **dict.fromkeys(["parquet", "parq", "pq"], "parquet"),
    **dict.fromkeys(["jsonl", "ndjson", "json"], "jsonl"),
    **dict.fromkeys(["csv", "tsv"], "csv"),
    **dict.fromkeys(["xlsx", "xlsm", "xlsb", "xls", "ods"], "xlsx"),
    "txt": "txt",
    "conllu": "conllu",
}

_SINK_LOG = "_spark_metadata"  # where a streaming sink lists the files of each batch
_BATCH = re.compile(r"(\d+)(\.compact)?")
# Databricks marks each write in every folder that it touches, and names its files after it.
_STARTED, _COMMITTED = "_started_", "_committed_"
_WRITE_ID = re.compile(r"-tid-(\d+)-")
# The signs of a table's folder, whose files still hold deleted rows.
_LOGS = {"_delta_log": "delta", ".hoodie": "hudi"}
_ICEBERG_STATE = re.compile(r"(?:(.*)/)?metadata/(v\d+)?[^/]*\.metadata\.json(?:\.gz)?")


class Shard(NamedTuple):
    """One file of an input."""

    location: Location
    relative: str  # to the input's root
    size: int
    modified: int = 0

    @property
    def name(self) -> str:
        return self.location.name

    @property
    def partition(self) -> dict[str, str | None]:
        return partition_of(self.relative)


def partition_of(path: str) -> dict[str, str | None]:
    """Return the values that a file's key=value folders give."""
    pairs = (folder.split("=", 1) for folder in path.split("/")[:-1] if "=" in folder)
    return {key: None if value == NULL_PARTITION else unquote(value) for key, value in pairs}


def total_size(shards: Sequence[Shard]) -> int:
    return sum(shard.size for shard in shards)


def evenly_spaced(shards: Sequence[Shard], most: int) -> Sequence[Shard]:
    return shards[:: len(shards) // most + 1]


def is_compressed(name: str) -> bool:
    return bool(_COMPRESSION.search(name))


@dataclass(frozen=True)
class Listing:
    """The files of an input, in the order of their paths."""

    root: Location  # the folder that holds every shard
    named: Sequence[Location]  # what the user's path or pattern matched
    shards: Sequence[Shard]
    format: Format


def _above_partitions(folder: Location) -> Location:
    while "=" in folder.name:
        folder = folder.parent
    return folder


def _sink_actions(file: Location) -> dict[str, str]:
    """Return what a batch did with each file, by its unique name: the folder may have moved."""
    try:
        version, *lines = file.read().decode().splitlines()
        if version != "v1":
            raise ValueError(f"its version is {version[:20]!r}")
        records = map(json.loads, lines)
        return {unquote(posixpath.basename(each["path"])): each["action"] for each in records}
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"Cannot read {file}, the log of a streaming sink: {error}.") from None


def _committed_names(sink: Location) -> set[str]:
    """Return the names of the files that a streaming sink has committed."""
    found = (_BATCH.fullmatch(entry.name) for entry in (sink / _SINK_LOG).children())
    batches = sorted((int(each[1]), bool(each[2]), each[0]) for each in found if each)
    first = max((at for at, (_, is_compact, _) in enumerate(batches) if is_compact), default=0)
    actions: dict[str, str] = {}
    for *_, name in batches[first:]:  # A compacted batch lists the files of those before it too.
        actions |= _sink_actions(sink / _SINK_LOG / name)
    return {name for name, action in actions.items() if action == "add"}


def _commit(marker: Location, content: bytes | None) -> tuple[set[str], set[str]]:
    """Return the names of the files that one write of Databricks added, and of those it removed."""
    try:
        record = json.loads(content or b"")
        return {*record["added"]}, {*record["removed"]}
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"Cannot read {marker}, a commit of Databricks: {error}.") from None


def _uncommitted(files: Sequence[Location]) -> set[str]:
    """Return the paths of the files that Databricks has not committed, or has since removed.

    A file counts if its write has no marker at all, since VACUUM deletes old markers.
    """
    marked = (f for f in files if f.name.startswith(_COMMITTED) or _WRITE_ID.search(f.name))
    if not (folders := [*{file.parent.path: file.parent for file in marked}.values()]):
        return set()
    # A pattern matches no markers, so they are looked for beside the files.
    trees = folders[0].there(visible_trees, folders)
    beside = [folder / name for folder, tree in zip(folders, trees, strict=True) for name in tree]
    started = {file.path for file in beside if file.name.startswith(_STARTED)}
    markers = [file for file in beside if file.name.startswith(_COMMITTED)]
    added, left_out = {}, set[str]()
    for marker, content in zip(markers, folders[0].there(contents, markers), strict=True):
        added[marker.path], removed = _commit(marker, content)
        left_out.update((marker.parent / name).path for name in removed)
    for file in files:
        if write := _WRITE_ID.search(file.name):
            start, end = ((file.parent / (mark + write[1])).path for mark in (_STARTED, _COMMITTED))
            is_pending = file.name not in added[end] if end in added else start in started
            if is_pending:
                left_out.add(file.path)
    return left_out


def _tables_in(found: Tree) -> dict[str, str]:
    """Return each table's format, by its path."""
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


def _refuse_table_above(root: Location) -> None:
    """Refuse a part of a table's folder, such as a pattern or one partition."""
    folder = _above_partitions(root)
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


def _format_of(name: str) -> Format | None:
    return _FORMAT_OF_ENDING.get(_COMPRESSION.sub("", name).rpartition(".")[2].lower())


def _files_in(
    match: Location, found: Tree, committed: set[str] | None, root: Location
) -> Iterator[Shard]:
    """Yield the files of a match's tree. In a streaming sink, only the `committed` ones count."""
    if tables := [*_tables_in(found)]:
        raise _refusal(match / tables[0])
    kept: dict[str, set[str] | None] = {}  # by folder. A folder comes before what it holds.
    for path, entry in found.items():
        names = kept[posixpath.dirname(path)] if path else committed
        if entry.is_folder:
            is_sink = names is None and posixpath.join(path, _SINK_LOG) in found
            kept[path] = _committed_names(match / path) if is_sink else names
        elif names is None or entry.name in names:
            file = match / path
            relative = file.path.removeprefix(root.path).lstrip("/")
            yield Shard(file, relative, entry.size, entry.modified)


def _root_of(given: Location, entry: Entry | None) -> Location:
    if entry:
        return given if entry.is_folder else given.parent
    while GLOB_CHARACTER.search(given.path):
        given = given.parent
    return given


def _choose_format(path: str, names: Sequence[str]) -> Format:
    formats = sorted({found for name in names if (found := _format_of(name))})
    if len(formats) > 1 and "xlsx" in formats:  # People save a workbook beside the data.
        formats.remove("xlsx")
    if formats == ["conllu", "txt"]:  # A treebank comes with its licence.
        return "conllu"
    if len(formats) > 1:
        raise InputError(f"{path} holds {' and '.join(formats)} files. Choose with --format.")
    if not formats:
        raise InputError(
            f"The format of {path} is not clear from a name like {names[0]!r}. "
            f"Give --format {FORMATS_IN_WORDS}."
        )
    return formats[0]


def _warn_of_skipped(skipped: Sequence[Shard], reason: str) -> None:
    if skipped:
        example = skipped[0].location
        log.warning("%d file(s) not read, such as %s: %s.", len(skipped), example, reason)


def _without_twins(shards: Sequence[Shard]) -> list[Shard]:
    """Leave out a workbook that was saved again as .xlsx, whose rows would count twice."""
    paths = {shard.relative.lower() for shard in shards}

    def is_twin(shard: Shard) -> bool:
        stem, _, ending = shard.relative.lower().rpartition(".")
        return ending in ("xls", "xlsb", "ods") and f"{stem}.xlsx" in paths

    _warn_of_skipped([*filter(is_twin, shards)], "an .xlsx file has the same name")
    return [shard for shard in shards if not is_twin(shard)]


def _is_of(file: Shard, chosen: Format) -> bool:
    return _format_of(file.name) == _FORMAT_OF_ENDING[chosen]


def _of_format(files: list[Shard], chosen: Format) -> list[Shard]:
    """Return the files whose names are of the chosen format, or all of them if none is."""
    shards = [file for file in files if _is_of(file, chosen)] or files
    if len(shards) < len(files):
        others = [file for file in files if not _is_of(file, chosen)]
        _warn_of_skipped(others, f"the name is not that of a {chosen} file")
    return _without_twins(shards) if chosen == "xlsx" else shards


def list_shards(
    storage: Storage, path: str, given: Location, found: Tree, given_format: Format | None
) -> Listing:
    """List the files to read. `found` is the visible tree of `given`, the location of `path`."""
    try:
        entry = found.get("")
        named = [given] if entry else storage.matches(given)
        trees = [found] if entry else given.there(visible_trees, named)
        root = _root_of(given, entry)
        if not (entry and entry.is_folder) or "=" in root.name or root.name == "data":
            _refuse_table_above(root)
        is_part = not entry or (entry.is_folder and "=" in root.name)  # a pattern, or a partition
        sink = _above_partitions(root)
        committed = _committed_names(sink) if is_part and (sink / _SINK_LOG).entry() else None
        files: list[Shard] = []
        for match, tree in zip(named, trees, strict=True):
            if tree and (entry or not tree[""].is_folder or not is_hidden(match.name)):
                files += _files_in(match, tree, committed, root)
        is_one_file = entry and not entry.is_folder
        left_out = set() if is_one_file else _uncommitted([file.location for file in files])
    except OSError as error:
        raise InputError(f"Cannot list {path}: {error}") from None
    if not named:
        raise InputError(f"The input {path} does not exist.")

    visible = [file for file in files if not is_hidden(file.name)]
    visible = [file for file in visible if file.location.path not in left_out]
    if left_out and not visible:
        raise InputError(f"Databricks has committed none of the files of {path}, or removed them.")
    # While Excel has a workbook open, a small file of the same ending lies beside it.
    visible = [file for file in visible if not _EXCEL_LOCK.fullmatch(file.name)] or visible
    if not visible and (committed is not None or _SINK_LOG in found):
        raise InputError(f"{path} is in a streaming sink, which has committed none of its files.")
    if not visible:
        raise InputError(f"{path} has no files to read. Spark skips names that start with _ or .")
    chosen = given_format or _choose_format(path, [file.name for file in visible])
    shards = _of_format(visible, chosen)
    hidden = [file for file in files if file.name.startswith("_") and is_hidden(file.name)]
    lost = [file for file in hidden if _is_of(file, chosen) and file.name != RUN_RECORD]
    _warn_of_skipped(lost, "Spark skips names that start with _")
    return Listing(root, named, sorted(shards, key=lambda shard: shard.relative), chosen)
