"""Find an input's files and their format."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import unquote

from topicscan.engine.hadoop import Hadoop
from topicscan.engine.locations import GLOB_CHARACTER, Entry, Location
from topicscan.engine.progress import log
from topicscan.input.settings import FORMATS_IN_WORDS, Format
from topicscan.input.stream_sinks import SINK_LOG, committed_above, committed_names
from topicscan_udfs.errors import InputError

_COMPRESSION = re.compile(r"\.(gz|bz2|deflate|lz4|snappy|zst)$")
_EXCEL_LOCK = re.compile(r"~\$.*\.xls[xm]", re.IGNORECASE)
_FORMAT_OF_ENDING: dict[str, Format] = {
    **dict.fromkeys(["parquet", "parq", "pq"], "parquet"),
    **dict.fromkeys(["jsonl", "ndjson", "json"], "jsonl"),
    **dict.fromkeys(["csv", "tsv"], "csv"),
    **dict.fromkeys(["xlsx", "xlsm"], "xlsx"),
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


def _is_hidden(name: str) -> bool:
    """Spark's rule, which it applies even to a file that it is given by name."""
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def _refuse_table_format(folder: Location, entries: Sequence[Entry]) -> None:
    folders = {entry.name for entry in entries if entry.is_folder}
    is_iceberg = "metadata" in folders and any(
        entry.name.endswith(".metadata.json") for entry in (folder / "metadata").children()
    )
    if is_iceberg or folders & {"_delta_log", ".hoodie"}:
        raise InputError(
            f"{folder} is a Delta, Iceberg or Hudi table, whose files still hold deleted rows. "
            "Read it through Spark's catalog, as table:NAME."
        )


def _refuse_table_above(root: Location, is_listed: bool) -> None:
    """A pattern, or one partition's folder, would get round the look at the table's own folder."""
    folder = root
    while "=" in folder.name:
        folder = folder.parent
    for table in (folder, folder.parent) if folder.name == "data" else (folder,):
        if table != root or not is_listed:
            marks = ((table / name).entry() for name in ("_delta_log", ".hoodie", "metadata"))
            _refuse_table_format(table, [*filter(None, marks)])


def _files_below(
    location: Location, entry: Entry, committed: set[str] | None
) -> Iterator[tuple[Location, Entry]]:
    """In a streaming sink, only the files that are `committed` count."""
    if not entry.is_folder:
        if committed is None or entry.name in committed:
            yield location, entry
        return
    entries = sorted(location.children())
    _refuse_table_format(location, entries)
    if committed is None and any(child.name == SINK_LOG for child in entries):
        committed = committed_names(location)
    for child in entries:
        if not (child.is_folder and _is_hidden(child.name)):
            yield from _files_below(location / child.name, child, committed)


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


def list_shards(hadoop: Hadoop, path: str, given_format: Format | None) -> Listing:
    given = hadoop.locate(path)
    try:
        entry = given.entry()
        named = [given] if entry else hadoop.matches(given)
        root = _root_of(given, entry)
        _refuse_table_above(root, is_listed=bool(entry and entry.is_folder))
        committed = None if entry and not entry.is_folder else committed_above(root)
        files = [
            Shard(
                location,
                location.path.removeprefix(root.path).lstrip("/"),
                file.size,
                file.modified,
            )
            for match in named
            if (found := match.entry())
            and (entry or not found.is_folder or not _is_hidden(found.name))
            for location, file in _files_below(match, found, committed)
        ]
    except OSError as error:
        raise InputError(f"Cannot list {path}: {error}") from None
    if not named:
        raise InputError(f"The input {path} does not exist.")

    visible = [file for file in files if not _is_hidden(file.location.name)]
    # While Excel has a workbook open, a small file of the same ending lies beside it.
    visible = [file for file in visible if not _EXCEL_LOCK.fullmatch(file.location.name)] or visible
    if not visible and committed is not None:
        raise InputError(f"{path} is in a streaming sink, which has committed none of its files.")
    if not visible:
        raise InputError(f"{path} has no files to read. Spark skips names that start with _ or .")
    chosen = given_format or _choose_format(path, [file.location.name for file in visible])
    family = _FORMAT_OF_ENDING[chosen]
    shards = [file for file in visible if _format_of(file.location.name) == family] or visible
    if len(shards) < len(visible):
        others = [file for file in visible if _format_of(file.location.name) != family]
        _warn_of_skipped(others, f"the name is not that of a {chosen} file")
    underscored = [
        file for file in files if _is_hidden(file.location.name) and file.location.name[0] == "_"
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
