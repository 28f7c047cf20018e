"""Folders that also hold the files of failed writes: a streaming sink's, and Databricks'."""

import json
import posixpath
import re
from collections.abc import Sequence
from urllib.parse import unquote

from topicscan_udfs.engine.locations import Location
from topicscan_udfs.engine.trees import contents, visible_trees
from topicscan_udfs.errors import InputError

SINK_LOG = "_spark_metadata"

_BATCH = re.compile(r"(\d+)(\.compact)?")
# Databricks marks each write in every folder that it touches, and names its files after it.
_STARTED, _COMMITTED = "_started_", "_committed_"
_WRITE_ID = re.compile(r"-tid-(\d+)-")


def _entries(file: Location) -> list[tuple[str, str]]:
    """Each file's name, which is unique, and what was done with it. The folder may have moved."""
    try:
        version, *lines = file.read().decode().splitlines()
        if version != "v1":
            raise ValueError(f"its version is {version[:20]!r}")
        records = map(json.loads, lines)
        return [(unquote(posixpath.basename(each["path"])), each["action"]) for each in records]
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"Cannot read {file}, the log of a streaming sink: {error}.") from None


def committed_names(sink: Location) -> set[str]:
    """A compacted batch lists the files of all the batches before it too."""
    found = (_BATCH.fullmatch(entry.name) for entry in (sink / SINK_LOG).children())
    batches = sorted((int(each[1]), bool(each[2]), each[0]) for each in found if each)
    first = max((at for at, (_, is_compact, _) in enumerate(batches) if is_compact), default=0)
    actions = dict(
        entry for *_, name in batches[first:] for entry in _entries(sink / SINK_LOG / name)
    )
    return {name for name, action in actions.items() if action == "add"}


def committed_above(root: Location) -> set[str] | None:
    """For a pattern, or one partition's folder. None if it is in no sink."""
    while "=" in root.name:
        root = root.parent
    return committed_names(root) if (root / SINK_LOG).entry() else None


def _commit(marker: Location, content: bytes | None) -> tuple[set[str], set[str]]:
    """Return the names of the files that one write of Databricks added, and of those it removed."""
    try:
        record = json.loads(content or b"")
        return {*record["added"]}, {*record["removed"]}
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"Cannot read {marker}, a commit of Databricks: {error}.") from None


def uncommitted(files: Sequence[Location]) -> set[str]:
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
            if file.name not in added[end] if end in added else start in started:
                left_out.add(file.path)
    return left_out
