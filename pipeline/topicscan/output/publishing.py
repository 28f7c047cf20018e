"""Build results out of sight, and rename them into place only when all of them are finished."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import permutations
from typing import NamedTuple

from topicscan.engine.locations import Entry, Place
from topicscan.output.claims import Draft, claim
from topicscan_udfs.errors import InputError

# What topicscan writes in the folders below a result. Spark saves params as one text file.
_INNER_FILE = re.compile(r"part-.*\.parquet|part-00000(-.*\.txt)?|_SUCCESS|(state|journal)\.json")


class Target(NamedTuple):
    place: Place
    what: str  # "model", "output" or "report"
    own_files: Callable[[Place], set[str]]  # which names an earlier run left there
    is_file: bool = False  # If so, its own name is among those, or none is.


def _contents(folder: Place) -> list[Entry]:
    def is_litter(name: str) -> bool:
        return name == ".DS_Store" or (name.startswith(".") and name.endswith(".crc"))

    return sorted(child for child in folder.children() if not is_litter(child.name))


def _foreign_below(folder: Place) -> Iterator[str]:
    for child in _contents(folder):
        if child.is_folder:
            yield from (f"{child.name}/{name}" for name in _foreign_below(folder / child.name))
        elif not _INNER_FILE.fullmatch(child.name):
            yield child.name


def _refuse_foreign(place: Place, name: str, what: str) -> InputError:
    return InputError(
        f"{place} already exists and holds {name!r}, which is no part of a topicscan {what}. Not "
        "even --overwrite deletes other files: move it, or choose another folder."
    )


def check_all_ours(folder: Place, what: str) -> None:
    """For a folder below a result."""
    if name := next(_foreign_below(folder), None):
        raise _refuse_foreign(folder, name, what)


def _check_file(target: Target, entry: Entry, overwrite: bool) -> None:
    place = target.place
    if entry.is_folder:
        raise InputError(f"{place} already exists, and is a folder. The {target.what} is a file.")
    if not target.own_files(place):
        raise InputError(
            f"{place} already exists, and is no topicscan {target.what}. Not even --overwrite "
            "replaces other files: move it, or choose another name."
        )
    if not overwrite:
        raise InputError(f"{place} already exists. Add --overwrite to replace it.")


def check_replaceable(target: Target, overwrite: bool) -> None:
    place = target.place
    if not (entry := place.entry()):
        return
    if target.is_file:
        _check_file(target, entry, overwrite)
        return
    if not entry.is_folder:
        raise InputError(
            f"{place} already exists, and is a file. The {target.what} needs a folder."
        )
    contents = _contents(place)
    if foreign := {child.name for child in contents} - target.own_files(place):
        raise _refuse_foreign(place, min(foreign), target.what)
    if contents and not overwrite:
        raise InputError(f"{place} already exists. Add --overwrite to replace it.")
    for child in contents:
        if child.is_folder:
            check_all_ours(place / child.name, target.what)


def _check_apart(targets: Sequence[Target], inputs: Sequence[Place]) -> None:
    for first, second in permutations(targets, 2):
        if first.place.holds(second.place):
            raise InputError(f"{first.place} and {second.place} overlap. Give each its own folder.")
    for target in targets:
        for place in inputs:
            if target.place.holds(place) or place.holds(target.place):
                raise InputError(
                    f"The {target.what} {target.place} and the input {place} overlap. "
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
def claiming(targets: Sequence[Target], inputs: Sequence[Place]) -> Iterator[list[Draft]]:
    """A draft for each target, which no other run writes meanwhile."""
    _check_apart(targets, inputs)
    try:
        with ExitStack() as claims:
            yield [claims.enter_context(claim(target.place.real())) for target in targets]
    except OSError as error:
        places = " and ".join(str(target.place) for target in targets)
        raise InputError(f"Cannot write {places}: {error}") from error


@contextmanager
def publishing(
    targets: Sequence[Target], inputs: Sequence[Place], overwrite: bool
) -> Iterator[list[Draft]]:
    """Check the targets now, and replace them with their drafts if the block succeeds."""
    with claiming(targets, inputs) as drafts:
        for target in targets:
            check_replaceable(target, overwrite)
        yield drafts
        for target in targets:  # Someone may have put a file there meanwhile.
            check_replaceable(target, overwrite)
        swap_in(drafts)
