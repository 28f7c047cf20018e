"""One run at a time for each target, on any file system.

On one machine, a lock refuses the second run. Between machines nothing can tell a slow run from a
dead one, so the later run takes over, and the earlier one publishes nothing.
"""

import fcntl
import hashlib
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from uuid import uuid4

from topicscan.engine.progress import log
from topicscan.engine.scratch import clear_if_killed
from topicscan_udfs.engine.locations import Location, local_location
from topicscan_udfs.errors import InputError
from topicscan_udfs.kernel_cache import private_folder
from topicscan_udfs.output.drafts import begin, decide_and_move, end, work_folder
from topicscan_udfs.output.moving import Change, moves_from, replacement

# A scan's rows are one partition of what it writes. With this name, they need no move of their own.
RESULT = "_table=result"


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
