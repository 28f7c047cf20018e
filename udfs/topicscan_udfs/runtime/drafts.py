"""A run's hidden work folder, beside its target, and the moves that publish it.

Data moves first, and the markers of a whole result last. Only a single file is taken to arrive
whole. No step undoes another, so after a stop the same change is simply carried out again.

A run that holds its folder may write a plan there. From then on the change is decided, and if the
run stops, the next carries it out. A run writes its plan and then looks for its hold, while a later
run takes that hold and then looks for a plan. So a draft is never half published and deleted.
"""

import hashlib
import json
import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from topicscan_udfs.errors import InputError
from topicscan_udfs.runtime.locations import ArrowLocation, Location, contents, in_parallel, tree

_MARKERS = ("_state/state.json", "_SUCCESS", "_run.json", "manifest.json")  # in order of arrival
_HELD, _PLAN = "held", "plan.json"  # files in a work folder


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


def _with_ancestors(path: str) -> Iterator[str]:
    while path:
        yield path
        path = posixpath.dirname(path)


def change_of(moves: Mapping[str, str], stale: Iterable[str], whole: str | None = None) -> Change:
    """Return the change that makes `moves`, and removes the `stale` paths that they do not use."""
    gone = set(stale).difference([""], *map(_with_ancestors, moves))
    outermost = (path for path in gone if posixpath.dirname(path) not in gone)
    return Change(dict(moves), sorted(outermost), whole)


def moves_from(work: Location, folder: str) -> dict[str, str]:
    """Return the moves for all the files in a folder of `work`, which may be a file itself."""
    files = (path for path, entry in tree(work / folder).items() if not entry.is_folder)
    return {path: posixpath.join(folder, path).rstrip("/") for path in files}


def replacement(work: Location, folder: str, target: Location) -> Change:
    """Return the change that replaces all of `target` by a folder of `work`."""
    moves = moves_from(work, folder)
    return change_of(moves, tree(target), None if "" in moves else folder)


def carry_out(work: Location, target: Location, change: Change) -> None:
    """Make what remains of a change, file by file."""
    waiting = tree(work)
    left = {path: work / source for path, source in change.moves.items() if source in waiting}
    if not left:
        return
    if len(left) < len(change.moves) and (lost := change.moves.keys() - left - tree(target).keys()):
        raise OSError(
            f"{min(lost)} is gone from {work}, which a stopped run was publishing. "
            "Delete that folder and the target, and start afresh"
        )
    markers = [path for path in _MARKERS if path in left]
    for path in reversed(markers):
        (target / path).delete()
    in_parallel(lambda path: (target / path).delete(), change.removals)
    for folder in sorted({posixpath.dirname(path) for path in left if path}):
        (target / folder).make_folder()
    in_parallel(lambda path: left[path].rename(target / path), left.keys() - markers)
    for path in markers:
        left[path].rename(target / path)


def work_folder(target: Location, run: str) -> Location:
    return target.parent / f".{target.name}.topicscan-{run}"


def _work_folders(target: Location) -> list[Location]:
    named = re.compile(re.escape(work_folder(target, "").name) + "[0-9a-f-]+")
    names = (each.name for each in target.parent.children()) if target.parent.entry() else ()
    return [target.parent / name for name in sorted(names) if named.fullmatch(name)]


def _plan_in(work: Location) -> Change | None:
    with suppress(ValueError):  # It was being written, so nothing has changed yet.
        return Change(**json.loads(contents([work / _PLAN])[0] or b""))
    return None


def was_stopped(target: Location) -> bool:
    """Return whether a run was stopped while it published `target`."""
    return any(map(_plan_in, _work_folders(target)))


def _remove(work: Location) -> None:
    (work / _PLAN).delete()
    with suppress(OSError):  # A killed run's JVM may still write there. A later run tries again.
        work.delete()


def begin(work: Location, target: Location) -> bool:
    """Take the target over from all other runs, and return whether one of them was publishing."""
    work.make_folder()
    with suppress(OSError):  # A mounted store has no modes to change.
        work.restrict_to_writers()
    (work / _HELD).write(b"")
    has_finished_one = False
    for other in _work_folders(target):
        if other.name != work.name:
            (other / _HELD).delete()
            if plan := _plan_in(other):
                carry_out(other, target, plan)
                has_finished_one = True
            elif (other / "previous").entry() and not target.entry():
                (other / "previous").rename(target)  # An earlier release stopped in its swap.
            _remove(other)
    return has_finished_one


def _check_held(work: Location, target: Location) -> None:
    if not (work / _HELD).entry():
        (work / _PLAN).delete()
        raise InputError(f"Another run has taken over {target}, so this one gives up.")


def decide_and_move(decisions: Sequence[tuple[Location, Location, Change]], may_swap: bool) -> None:
    """Write the plan for each (work folder, target, change), and then carry them all out."""
    for work, target, _ in decisions:
        _check_held(work, target)
    for work, target, change in decisions:
        (work / _PLAN).write(json.dumps(change._asdict()).encode())
        _check_held(work, target)
    for work, target, change in decisions:
        if may_swap and change.whole:  # Whole folders are renamed, so no reader sees a mixture.
            if target.entry():
                target.rename(work / "replaced")
            (work / change.whole).rename(target)
        else:
            carry_out(work, target, change)


def end(work: Location, is_published: bool) -> None:
    """Remove a work folder, unless it has a plan that the next run must finish."""
    if is_published or not _plan_in(work):
        _remove(work)
