"""Keep a task and its Python worker from waiting on each other for ever.

Unless Spark is set to use Unix sockets, the two share one TCP connection. When the worker's unread
input overruns its buffer, Linux can drop all that Spark sends, even the word that there is room for
more output. The worker then waits to write, and so never reads. Reading on is what frees it.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator

import pyarrow as pa

OnBatches = Callable[[Iterable[pa.RecordBatch]], Iterable[pa.RecordBatch]]

_PATIENCE_SECONDS = 2.0
_MOST_AHEAD_BYTES = 128 << 20  # well over what the buffers of a connection hold


class _Input(Iterator[pa.RecordBatch]):
    """A task's batches in their order, of which another thread may fetch some early."""

    def __init__(self, batches: Iterable[pa.RecordBatch]) -> None:
        self._batches = iter(batches)
        self._reading = threading.Lock()
        self._ahead: deque[pa.RecordBatch] = deque()
        self._ending: Exception | None = None  # what the other thread met in place of a batch

    def __next__(self) -> pa.RecordBatch:
        with self._reading:
            if self._ahead:
                return self._ahead.popleft()
            if self._ending:
                raise self._ending
            return next(self._batches)

    def read_ahead_unless(self, written: threading.Event) -> None:
        if written.wait(_PATIENCE_SECONDS):
            return
        with self._reading:
            size = sum(batch.nbytes for batch in self._ahead)
            while not (written.is_set() or self._ending or size > _MOST_AHEAD_BYTES):
                try:
                    self._ahead.append(next(self._batches))
                    size += self._ahead[-1].nbytes
                except Exception as ending:
                    self._ending = ending


def without_stalling(
    work: OnBatches, batches: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    """Yield what `work` gives, and go on reading `batches` whenever a result is slow to leave."""
    source = _Input(batches)
    for result in work(source):
        written = threading.Event()
        threading.Thread(target=source.read_ahead_unless, args=[written], daemon=True).start()
        try:
            yield result
        finally:
            written.set()
