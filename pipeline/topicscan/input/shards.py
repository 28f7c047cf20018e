"""Find an input's files and their format."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import unquote

from topicscan.engine.progress import log
from topicscan.engine.storage import Storage
from topicscan.input.settings import FORMATS_IN_WORDS, Format
from topicscan.input.stream_sinks import SINK_LOG, committed_above, committed_names, uncommitted
from topicscan.input.table_folders import refuse_table_above, refuse_tables_in
from topicscan_udfs.engine.locations import GLOB_CHARACTER, Entry, Location
from topicscan_udfs.engine.trees import Tree, is_hidden, visible_trees
from topicscan_udfs.errors import InputError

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
NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


class Shard(NamedTuple):
    location: Location
    relative: str  # to the input's root
    size: int
    modified: int = 0

    @property
    def partition(self) -> dict[str, str | None]:
        return partition_of(self.relative)


def partition_of(path: str) -> dict[str, str | None]:
    """The values that a file's key=value folders give."""
    pairs = (folder.split("=", 1) for folder in path.split("/")[:-1] if "=" in folder)
    return {key: None if value == NULL_PARTITION else unquote(value) for key, value in pairs}


def evenly_spaced(shards: Sequence[Shard], most: int) -> Sequence[Shard]:
    return shards[:: len(shards) // most + 1]


def is_compressed(name: str) -> bool:
    return bool(_COMPRESSION.search(name))


@dataclass(frozen=True)
class Listing:
    root: Location  # the folder that holds every shard
    named: Sequence[Location]  # what the user's path or pattern matched
    shards: Sequence[Shard]
    format: Format


def _format_of(name: str) -> Format | None:
    return _FORMAT_OF_ENDING.get(_COMPRESSION.sub("", name).rpartition(".")[2].lower())


def _files_in(
    root: Location, found: Tree, committed: set[str] | None
) -> Iterator[tuple[Location, Entry]]:
    """In a streaming sink, only the files that are `committed` count."""
    refuse_tables_in(root, found)
    kept: dict[str, set[str] | None] = {}  # by folder. A folder comes before what it holds.
    for path, entry in found.items():
        names = kept[posixpath.dirname(path)] if path else committed
        if entry.is_folder:
            is_sink = names is None and posixpath.join(path, SINK_LOG) in found
            kept[path] = committed_names(root / path) if is_sink else names
        elif names is None or entry.name in names:
            yield root / path, entry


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
        log.warning(
            "%d file(s) not read, such as %s: %s.", len(skipped), skipped[0].location, reason
        )


def _without_twins(shards: Sequence[Shard]) -> list[Shard]:
    """Leave out a workbook that was saved again as .xlsx, whose rows would count twice."""
    paths = {shard.relative.lower() for shard in shards}

    def is_twin(shard: Shard) -> bool:
        stem, _, ending = shard.relative.lower().rpartition(".")
        return ending in ("xls", "xlsb", "ods") and f"{stem}.xlsx" in paths

    _warn_of_skipped([*filter(is_twin, shards)], "an .xlsx file has the same name")
    return [shard for shard in shards if not is_twin(shard)]


def list_shards(
    storage: Storage, path: str, given: Location, found: Tree, given_format: Format | None
) -> Listing:
    """`found` is the visible tree of `given`, the location of `path`."""
    try:
        entry = found.get("")
        named = [given] if entry else storage.matches(given)
        trees = [found] if entry else given.there(visible_trees, named)
        root = _root_of(given, entry)
        if not (entry and entry.is_folder) or "=" in root.name or root.name == "data":
            refuse_table_above(root)
        is_in_sink = not entry or (entry.is_folder and "=" in root.name)
        committed = committed_above(root) if is_in_sink else None
        files = [
            Shard(
                location,
                location.path.removeprefix(root.path).lstrip("/"),
                file.size,
                file.modified,
            )
            for match, each in zip(named, trees, strict=True)
            if each and (entry or not each[""].is_folder or not is_hidden(match.name))
            for location, file in _files_in(match, each, committed)
        ]
        is_one_file = entry and not entry.is_folder
        left_out = set() if is_one_file else uncommitted([file.location for file in files])
    except OSError as error:
        raise InputError(f"Cannot list {path}: {error}") from None
    if not named:
        raise InputError(f"The input {path} does not exist.")

    visible = [file for file in files if not is_hidden(file.location.name)]
    visible = [file for file in visible if file.location.path not in left_out]
    if left_out and not visible:
        raise InputError(f"Databricks has committed none of the files of {path}, or removed them.")
    # While Excel has a workbook open, a small file of the same ending lies beside it.
    visible = [file for file in visible if not _EXCEL_LOCK.fullmatch(file.location.name)] or visible
    if not visible and (committed is not None or SINK_LOG in found):
        raise InputError(f"{path} is in a streaming sink, which has committed none of its files.")
    if not visible:
        raise InputError(f"{path} has no files to read. Spark skips names that start with _ or .")
    chosen = given_format or _choose_format(path, [file.location.name for file in visible])
    family = _FORMAT_OF_ENDING[chosen]
    shards = [file for file in visible if _format_of(file.location.name) == family] or visible
    if len(shards) < len(visible):
        others = [file for file in visible if _format_of(file.location.name) != family]
        _warn_of_skipped(others, f"the name is not that of a {chosen} file")
    if family == "xlsx":
        shards = _without_twins(shards)
    underscored = [
        file for file in files if is_hidden(file.location.name) and file.location.name[0] == "_"
    ]
    _warn_of_skipped(
        [
            file
            for file in underscored
            if _format_of(file.location.name) == family and file.location.name != "_run.json"
        ],
        "Spark skips names that start with _",
    )
    return Listing(root, named, sorted(shards, key=lambda shard: shard.relative), chosen)
