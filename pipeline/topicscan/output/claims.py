"""One run at a time for each target, on any file system.

A run's claim is its draft folder, whose name says which process made it. Having made it, the run
looks for other claims. Of two that meet, the one that holds the target wins, or else the one with
the smaller name. A claim whose run has died is cleared away by the next run.
"""

import hashlib
import os
import re
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple
from uuid import uuid4

import psutil

from topicscan.engine.locations import Location
from topicscan.engine.progress import log
from topicscan_udfs.errors import InputError

_BEAT_SECONDS = 2.0
# A run on another machine has died if it gives no sign for this long. Clocks need not agree.
_SILENT_SECONDS = 60.0


class Draft(NamedTuple):
    """A hidden folder beside the target, so on its file system."""

    target: Location
    work: Location

    @property
    def folder(self) -> Location:
        """What will become the target. It does not exist yet."""
        return self.work / "new"

    @property
    def scratch(self) -> Location:
        return self.work / "scratch"

    @property
    def previous(self) -> Location:
        return self.work / "previous"

    @property
    def held(self) -> Location:
        return self.work / "held"

    def check_held(self) -> None:
        if not self.held.entry():
            raise InputError(f"Another run has taken over {self.target}, so this one gives up.")


def _machine() -> str:
    """Containers may share a host name, but then not their process numbers."""
    numbers = os.path.realpath("/proc/self/ns/pid").rpartition("/")[2]
    return hashlib.sha256(f"{socket.gethostname()} {numbers}".encode()).hexdigest()[:8]


def _is_running(pid: int) -> bool:
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def _last_beat(draft: Draft) -> bytes | None:
    with suppress(OSError):
        return (draft.work / "beat").read()
    return None


def _is_alive(draft: Draft) -> bool:
    """A process of that number may be another's by now, so it too must give a sign."""
    machine, pid, _ = draft.work.name.rsplit("-", 3)[1:]
    first, started = _last_beat(draft), time.monotonic()
    if machine != _machine():
        log.info("Looking whether the run that made %s is still at work.", draft.work)
    while draft.work.entry() and time.monotonic() - started < _SILENT_SECONDS:
        if machine == _machine() and not _is_running(int(pid)):
            break
        if _last_beat(draft) not in (first, None):
            return True
        time.sleep(_BEAT_SECONDS / 10)
    return False


def _clear(draft: Draft) -> None:
    """A run that stopped between two renames has the earlier result, which goes back."""
    with suppress(OSError):
        if draft.held.entry():
            draft.held.delete()
        if draft.previous.entry() and not draft.target.entry():
            draft.previous.rename(draft.target)
        draft.work.delete()


def _rivals(draft: Draft) -> list[Draft]:
    named = re.compile(rf"\.{re.escape(draft.target.name)}\.topicscan-[0-9a-f]+-[0-9]+-[0-9a-f]+")
    names = {entry.name for entry in draft.work.parent.children()} - {draft.work.name}
    return [
        Draft(draft.target, draft.work.parent / name) for name in filter(named.fullmatch, names)
    ]


def _take(draft: Draft) -> None:
    for rival in _rivals(draft):
        while _is_alive(rival):
            if rival.held.entry() or rival.work.name < draft.work.name:
                raise InputError(f"Another run is writing {draft.target}. Wait for it to end.")
        _clear(rival)
    draft.held.write(b"")


@contextmanager
def claim(target: Location) -> Iterator[Draft]:
    name = f".{target.name}.topicscan-{_machine()}-{os.getpid()}-{uuid4().hex[:8]}"
    draft, ended = Draft(target, target.parent / name), threading.Event()

    def beat() -> None:
        while not ended.wait(_BEAT_SECONDS):
            with suppress(Exception):  # The run itself will meet, and report, whatever this was.
                (draft.work / "beat").write(uuid4().bytes)

    draft.work.make_folder()
    heart = threading.Thread(target=beat, daemon=True)
    heart.start()
    try:
        _take(draft)
        yield draft
    finally:
        ended.set()
        heart.join()
        _clear(draft)
