"""Build results out of sight, and rename them into place only when all of them are finished."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import permutations
from typing import NamedTuple

from topicscan.engine.locations import Entry, Location
from topicscan.output.claims import Draft, claim
from topicscan_udfs.errors import InputError, Setting

# What topicscan writes in the folders below a result. Spark saves params as one text file.
_INNER_FILE = re.compile(r"part-.*\.parquet|part-00000(-.*\.txt)?|_SUCCESS|(state|journal)\.json")
_OVERWRITE = Setting("--overwrite")  # It is no setting, so it goes by its flag.


class Target(NamedTuple):
    location: Location
    what: str  # "model", "output" or "report"
    own_files: Callable[[Location], set[str]]  # which names an earlier run left there
    is_file: bool = False  # If so, its own name is among those, or none is.


def _contents(folder: Location) -> list[Entry]:
    def is_litter(name: str) -> bool:
        return name == ".DS_Store" or (name.startswith(".") and name.endswith(".crc"))

    return sorted(child for child in folder.children() if not is_litter(child.name))


def _foreign_below(folder: Location) -> Iterator[str]:
    for child in _contents(folder):
        if child.is_folder:
            yield from (f"{child.name}/{name}" for name in _foreign_below(folder / child.name))
        elif not _INNER_FILE.fullmatch(child.name):
            yield child.name


def _refuse_foreign(location: Location, name: str, what: str) -> InputError:
    return InputError(
        f"{location} already exists and holds {name!r}, which is no part of a topicscan {what}. "
        "Not even --overwrite deletes other files: move it, or choose another folder."
    )


def check_all_ours(folder: Location, what: str) -> None:
    """For a folder below a result."""
    if name := next(_foreign_below(folder), None):
        raise _refuse_foreign(folder, name, what)


def _check_file(target: Target, entry: Entry, overwrite: bool) -> None:
    location = target.location
    if entry.is_folder:
        raise InputError(
            f"{location} already exists, and is a folder. The {target.what} is a file."
        )
    if not target.own_files(location):
        raise InputError(
            f"{location} already exists, and is no topicscan {target.what}. Not even --overwrite "
            "replaces other files: move it, or choose another name."
        )
    if not overwrite:
        raise InputError(f"{location} already exists. Add ", _OVERWRITE, " to replace it.")


def check_replaceable(target: Target, overwrite: bool) -> None:
    location = target.location
    if not (entry := location.entry()):
        return
    if target.is_file:
        _check_file(target, entry, overwrite)
        return
    if not entry.is_folder:
        raise InputError(
            f"{location} already exists, and is a file. The {target.what} needs a folder."
        )
    contents = _contents(location)
    if foreign := {child.name for child in contents} - target.own_files(location):
        raise _refuse_foreign(location, min(foreign), target.what)
    if contents and not overwrite:
        raise InputError(f"{location} already exists. Add ", _OVERWRITE, " to replace it.")
    for child in contents:
        if child.is_folder:
            check_all_ours(location / child.name, target.what)


def check_apart(targets: Sequence[Target], inputs: Sequence[Location]) -> None:
    for first, second in permutations(targets, 2):
        if first.location.holds(second.location):
            raise InputError(
                f"{first.location} and {second.location} overlap. Give each its own folder."
            )
    for target in targets:
        for location in inputs:
            if target.location.holds(location) or location.holds(target.location):
                raise InputError(
                    f"The {target.what} {target.location} and the input {location} overlap. "
                    "Choose a place apart from the input."
                )


def swap_in(drafts: Sequence[Draft]) -> None:
    for draft in drafts:
        draft.check_held()
    with ExitStack() as undo:
        for draft in drafts:
            if draft.target.entry():
                draft.target.rename(draft.previous)
                undo.callback(draft.previous.rename, draft.target)
            draft.folder.rename(draft.target)
            undo.callback(draft.target.rename, draft.folder)
        undo.pop_all()


@contextmanager
def claiming(targets: Sequence[Target], inputs: Sequence[Location]) -> Iterator[list[Draft]]:
    """A draft for each target, which no other run writes meanwhile."""
    check_apart(targets, inputs)
    try:
        with ExitStack() as claims:
            yield [claims.enter_context(claim(target.location.real())) for target in targets]
    except OSError as error:
        names = " and ".join(str(target.location) for target in targets)
        raise InputError(f"Cannot write {names}: {error}") from error


@contextmanager
def publishing(
    targets: Sequence[Target], inputs: Sequence[Location], overwrite: bool
) -> Iterator[list[Draft]]:
    """Check the targets now, and replace them with their drafts if the block succeeds."""
    with claiming(targets, inputs) as drafts:
        for target in targets:
            check_replaceable(target, overwrite)
        yield drafts
        for target in targets:  # Someone may have put a file there meanwhile.
            check_replaceable(target, overwrite)
        swap_in(drafts)
