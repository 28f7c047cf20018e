"""Notes, warnings and progress, all on stderr."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress, TimeElapsedColumn

log = logging.getLogger("topicscan")

ShowProgress = Callable[[int, int], None]  # (done, total)

_SECONDS_BETWEEN_LINES = 10


class _Stderr(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        print(prefix + record.getMessage(), file=sys.stderr, flush=True)


def show_messages() -> None:
    """Send messages to stderr, for the command line. Other programs set up their own logging."""
    log.handlers = [_Stderr()]
    log.setLevel(logging.INFO)
    log.propagate = False


@contextmanager
def progress(activity: str, unit: str) -> Iterator[ShowProgress]:
    """Show a bar on a terminal, and otherwise a log line now and then."""
    started = last_line = time.monotonic()

    def log_line(done: int, total: int) -> None:
        nonlocal last_line
        if time.monotonic() - last_line >= _SECONDS_BETWEEN_LINES:
            last_line = time.monotonic()
            log.info("%s: %d of %d %s", activity, done, total, unit)

    if sys.stderr.isatty() and log.isEnabledFor(logging.INFO):
        columns = (*Progress.get_default_columns()[:3], TimeElapsedColumn())
        with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
            task = bar.add_task(activity, total=None)
            yield lambda done, total: bar.update(task, completed=done, total=total)
    else:
        log.info("%s ...", activity)
        yield log_line
    log.info("%s: done in %.1f s", activity, time.monotonic() - started)
