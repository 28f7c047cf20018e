"""Build results out of sight, and move them into place only when all are finished.

One run at a time writes a target. On one machine, a lock refuses the second. Between machines a
slow run looks like a dead one, so the later run takes over, and the earlier publishes nothing.
"""

import fcntl
import hashlib
import os
import posixpath
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import permutations
from typing import NamedTuple
from uuid import uuid4

from topicscan.spark.driver import clear_if_killed
from topicscan.spark.progress import log
from topicscan_udfs.errors import InputError, Setting
from topicscan_udfs.kernel_cache import private_folder
from topicscan_udfs.runtime.drafts import (
    Change,
    begin,
    decide_and_move,
    end,
    moves_from,
    replacement,
    was_stopped,
    work_folder,
)
from topicscan_udfs.runtime.locations import Location, files_in, local_location, tree

# A scan's rows are one partition of what it writes. With this name, they need no move of their own.
RESULT = "_table=result"

# What topicscan writes in the folders below a result. Spark saves params as one text file.
_INNER_FILE = re.compile(r"part-.*\.parquet|part-00000(-.*\.txt)?|_SUCCESS|(state|journal)\.json")
_OVERWRITE = Setting("--overwrite")  # It is no setting, so it goes by its flag.


class Target(NamedTuple):
    location: Location
    what: str  # "model", "output" or "report"
    own_files: Callable[[Location], set[str]]  # which names an earlier run left there
    is_file: bool = False  # If so, its own name is among those, or none is.


@dataclass
class Draft:
    target: Location
    work: Location  # a hidden folder beside the target, so on its file system
    was_stopped: bool = False  # The target is an unfinished run's, so it needs no --overwrite.
    is_published: bool = False
    # Writes what was learnt for the target into another folder, should the run fail from here on.
    rescue: Callable[[Location], None] | None = None

    @property
    def folder(self) -> Location:
        """What will become the target. It does not exist yet."""
        return self.work / RESULT

    def moves(self) -> dict[str, str]:
        return self.work.there(moves_from, self.work, RESULT)

    def replacement(self) -> Change:
        return self.work.there(replacement, self.work, RESULT, self.target)


def publish(changes: Sequence[tuple[Draft, Change]]) -> None:
    """Carry out each draft's change to its target."""
    if not changes:
        return
    decisions = [(draft.work, draft.target, change) for draft, change in changes]
    may_swap = all(draft.target.renames_at_once for draft, _ in changes)
    try:
        changes[0][0].work.there(decide_and_move, decisions, may_swap)
    except OSError as error:
        raise OSError(f"{error}. Run the command again, to finish publishing.") from error
    for draft, _ in changes:
        draft.is_published = True


@contextmanager
def _locked(target: Location) -> Iterator[None]:
    name = hashlib.sha256(target.uri.encode(errors="replace")).hexdigest()[:32]
    with open(private_folder() / f"{name}.lock", "w") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"Another run is writing {target}. Wait for it to end.") from None
        yield


def _rescue(draft: Draft, error: BaseException) -> None:
    """Save a model that was learnt but not published, in a place that needs no Spark."""
    if draft.is_published or not draft.rescue:
        return
    try:
        folder = tempfile.mkdtemp(prefix="model-", dir=private_folder())
        draft.rescue(local_location(folder))
    except OSError as failure:
        log.warning("The learnt model could not be saved on this machine either: %s", failure)
        return
    note = (
        f"The model was learnt, but did not reach {draft.target}. It is saved in {folder} on "
        "this machine. Move that folder to where you want the model."
    )
    log.warning("%s", note)
    error.add_note(note)  # A long traceback would bury the warning.


@contextmanager
def claim(target: Location) -> Iterator[Draft]:
    """Yield a draft for a target, which no other run writes meanwhile."""
    if not target.name:
        raise InputError(f"{target} is the root of a file system. Choose a folder in it.")
    draft = Draft(target, work_folder(target, uuid4().hex[:16]))
    clear_if_killed(draft.work)
    with _locked(target), target.kept_in_reach():
        try:
            draft.was_stopped = target.there(begin, draft.work, target)
            if draft.was_stopped:
                log.info("A run had stopped while it published %s. That is finished now.", target)
            yield draft
        except BaseException as error:
            _rescue(draft, error)
            raise
        finally:
            with suppress(OSError):  # The next run clears it away.
                target.there(end, draft.work, draft.is_published)


# What may be replaced.


def _is_litter(name: str) -> bool:
    return name == ".DS_Store" or (name.startswith(".") and name.endswith(".crc"))


def _foreign_file_error(location: Location, name: str, what: str) -> InputError:
    return InputError(
        f"{location} already exists and holds {name!r}, which is no part of a topicscan {what}. "
        "Not even --overwrite deletes other files: move it, or choose another folder."
    )


def check_all_ours(folder: Location, inner_files: Iterable[str], what: str) -> None:
    """Refuse any file below a result's folders that topicscan does not write."""
    for path in sorted(inner_files):
        if not (_is_litter(name := posixpath.basename(path)) or _INNER_FILE.fullmatch(name)):
            raise _foreign_file_error(folder, path, what)


def _check_overwrite(location: Location, overwrite: bool) -> None:
    if not overwrite:
        raise InputError(f"{location} already exists. Add ", _OVERWRITE, " to replace it.")


def check_replaceable(target: Target, overwrite: bool) -> None:
    """Refuse a target that holds anything of somebody else's, or of ours without `overwrite`."""
    location, what = target.location, target.what
    if not (entry := location.entry()):
        return
    if target.is_file:
        if entry.is_folder:
            raise InputError(f"{location} already exists, and is a folder. The {what} is a file.")
        if not target.own_files(location):
            raise InputError(
                f"{location} already exists, and is no topicscan {what}. Not even --overwrite "
                "replaces other files: move it, or choose another name."
            )
        _check_overwrite(location, overwrite)
        return
    if not entry.is_folder:
        raise InputError(f"{location} already exists, and is a file. The {what} needs a folder.")
    for path in files_in(location, skipped=target.own_files(location)):  # It may be a huge folder.
        if not _is_litter(posixpath.basename(path)):
            raise _foreign_file_error(location, path.partition("/")[0], what)
    below = location.there(tree, location).items()
    if files := [path for path, each in below if not (each.is_folder or _is_litter(each.name))]:
        _check_overwrite(location, overwrite)
    check_all_ours(location, (path for path in files if "/" in path), what)


def check_early(target: Target, overwrite: bool) -> None:
    """Check a target before it is claimed, unless a stopped run left it half published."""
    if not target.location.there(was_stopped, target.location.real()):
        check_replaceable(target, overwrite)


def _check_apart(targets: Sequence[Target], inputs: Sequence[Location]) -> None:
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


@contextmanager
def claiming(targets: Sequence[Target], inputs: Sequence[Location]) -> Iterator[list[Draft]]:
    """Claim several targets, which must lie apart from each other and from the inputs."""
    _check_apart(targets, inputs)
    try:
        with ExitStack() as claims:
            yield [claims.enter_context(claim(target.location.real())) for target in targets]
    except OSError as error:
        names = " and ".join(str(target.location) for target in targets)
        # pyarrow wraps the system's cause in words of its own, and names no file.
        cause = os.strerror(error.errno) if error.errno and not error.filename else error
        raise InputError(f"Cannot write {names}: {cause}") from error


def publish_whole(targets: Sequence[Target], drafts: Sequence[Draft], overwrite: bool) -> None:
    """Replace each target by all of its draft."""
    for target, draft in zip(targets, drafts, strict=True):
        check_replaceable(target, overwrite or draft.was_stopped)  # It may have gained a file.
    publish([(draft, draft.replacement()) for draft in drafts])


@contextmanager
def checked_drafts(
    targets: Sequence[Target], inputs: Sequence[Location], overwrite: bool
) -> Iterator[list[Draft]]:
    """Claim and check the targets, and leave it to the caller to publish the drafts."""
    with claiming(targets, inputs) as drafts:
        for target, draft in zip(targets, drafts, strict=True):
            check_replaceable(target, overwrite or draft.was_stopped)
        yield drafts


@contextmanager
def publishing(
    targets: Sequence[Target], inputs: Sequence[Location], overwrite: bool
) -> Iterator[list[Draft]]:
    """Check the targets now, and replace them with their drafts if the block succeeds."""
    with checked_drafts(targets, inputs, overwrite) as drafts:
        yield drafts
        publish_whole(targets, drafts, overwrite)
