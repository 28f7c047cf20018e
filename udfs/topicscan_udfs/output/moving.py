"""Move a draft's files into its target: the data first, and the marks of a whole result last.

Only a single file is ever taken to arrive whole. No step undoes another, so after a stop at any
point the same change is simply carried out again.
"""

import hashlib
import posixpath
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from topicscan_udfs.engine.locations import ArrowLocation, Location
from topicscan_udfs.engine.trees import in_parallel, tree

_MARKS = ("_state/state.json", "_SUCCESS", "_run.json", "manifest.json")  # in the order they arrive


class Change(NamedTuple):
    moves: dict[str, str]  # by a file's path in the target: its path in the work folder
    removals: list[str]  # paths in the target, none of which gets a new file
    whole: str | None = None  # If there is one: the folder that holds all the target is to have.


def checksum(file: Location) -> str:
    """Return the SHA-256 of a file. Only Arrow can stream one that is larger than memory."""
    if isinstance(file, ArrowLocation):
        with file.stream(None) as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()
    return hashlib.sha256(file.read()).hexdigest()


def _with_folders(path: str) -> Iterator[str]:
    while path:
        yield path
        path = posixpath.dirname(path)


def change_of(moves: Mapping[str, str], stale: Iterable[str], whole: str | None = None) -> Change:
    """Of the `stale` files and folders, those are removed that the moves do not use again."""
    gone = set(stale).difference([""], *map(_with_folders, moves))
    outermost = (path for path in gone if posixpath.dirname(path) not in gone)
    return Change(dict(moves), sorted(outermost), whole)


def moves_from(work: Location, folder: str) -> dict[str, str]:
    """For all the files in a folder of `work`. The "folder" may be a file itself."""
    files = (path for path, entry in tree(work / folder).items() if not entry.is_folder)
    return {path: posixpath.join(folder, path).rstrip("/") for path in files}


def replacement(work: Location, folder: str, target: Location) -> Change:
    moves = moves_from(work, folder)
    return change_of(moves, tree(target), None if "" in moves else folder)


def swap_folders(work: Location, target: Location, whole: str) -> None:
    """A short cut where folders are renamed at once, so that no reader sees a mixture."""
    if target.entry():
        target.rename(work / "replaced")
    (work / whole).rename(target)


def carry_out(work: Location, target: Location, change: Change) -> None:
    waiting = tree(work)
    left = {path: work / source for path, source in change.moves.items() if source in waiting}
    if not left:
        return
    if len(left) < len(change.moves) and (lost := change.moves.keys() - left - tree(target).keys()):
        raise OSError(
            f"{min(lost)} is gone from {work}, which a stopped run was publishing. "
            "Delete that folder and the target, and start afresh"
        )
    marks = [path for path in _MARKS if path in left]
    for path in reversed(marks):
        (target / path).delete()
    in_parallel(lambda path: (target / path).delete(), change.removals)
    for folder in sorted({posixpath.dirname(path) for path in left if path}):
        (target / folder).make_folder()
    in_parallel(lambda path: left[path].rename(target / path), left.keys() - marks)
    for path in marks:
        left[path].rename(target / path)
