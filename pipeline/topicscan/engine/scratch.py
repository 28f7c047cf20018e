"""A process's temporary files, which may hold users' text.

They are in one folder that only its owner can read. The process holds a lock on it, which the
system lets go however the process ends. So a folder with no lock is a dead run's, and is cleared.
"""

import atexit
import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from uuid import uuid4

from topicscan_udfs.engine.locations import Location, local_location
from topicscan_udfs.kernel_cache import private_folder
from topicscan_udfs.output.drafts import end

_RUN, _DRAFT = "run-", "draft-"


@contextmanager
def _locked(folder: Path, *, wait: bool) -> Iterator[None]:
    """Raise BlockingIOError if another process has the lock, and `wait` is false."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)


def _clear_if_dead(folder: Path) -> None:
    with suppress(OSError), _locked(folder, wait=False):
        for link in folder.glob(f"{_DRAFT}*"):
            with suppress(OSError):
                end(local_location(os.readlink(link)), is_published=False)
        shutil.rmtree(folder)


@cache
def scratch_folder() -> Path:
    """Return this process's folder. The first call also clears those of dead runs."""
    parent = private_folder()
    # Between its making and its locking, a folder would look dead to a run that listed it.
    with _locked(parent, wait=True):
        others = [*parent.glob(f"{_RUN}*")]
        folder = Path(tempfile.mkdtemp(prefix=_RUN, dir=parent))
        fcntl.flock(os.open(folder, os.O_RDONLY), fcntl.LOCK_EX)
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    for other in others:
        _clear_if_dead(other)
    return folder


def clear_if_killed(work: Location) -> None:
    """Have the next run on this machine remove a draft, whatever that run's own target is."""
    folder = scratch_folder()
    if not work.origin:
        (folder / f"{_DRAFT}{uuid4().hex}").symlink_to(work.path)
