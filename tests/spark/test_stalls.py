"""A worker whose peer takes no output until its own input has been read."""

import socket
import threading

import pyarrow as pa
import pytest

from topicscan_udfs.runtime import jobs as stalls
from topicscan_udfs.runtime.jobs import without_stalling

BATCHES = [pa.record_batch({"text": [str(number) * 1_000_000]}) for number in range(8)]


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(stalls, "_PATIENCE_SECONDS", 0.01)


def send(batches, connection):
    with connection.makefile("wb") as file, pa.ipc.new_stream(file, BATCHES[0].schema) as writer:
        for batch in batches:
            writer.write(batch)


def received(connection):
    return pa.ipc.open_stream(connection.makefile("rb"))


def test_a_worker_that_cannot_write_reads_on_and_keeps_the_order():
    task, worker = socket.socketpair()
    with task, worker:
        task.settimeout(30)
        threading.Thread(
            target=lambda: send(without_stalling(iter, received(worker)), worker), daemon=True
        ).start()
        send(BATCHES, task)  # It is far more than the buffers hold, both ways together.
        assert [*received(task)] == BATCHES


def test_a_fault_that_is_met_early_is_raised_in_its_turn():
    met = threading.Event()

    def faulty():
        yield from BATCHES[:3]
        met.set()
        raise OSError("broken")

    results = without_stalling(iter, faulty())
    first = next(results)
    assert met.wait(30)
    assert [first, next(results), next(results)] == BATCHES[:3]
    with pytest.raises(OSError, match="broken"):
        next(results)


def test_reading_ahead_is_bounded(monkeypatch):
    monkeypatch.setattr(stalls, "_MOST_AHEAD_BYTES", 1_500_000)
    before, unread = set(threading.enumerate()), iter(BATCHES)
    results = without_stalling(iter, unread)
    next(results)
    for thread in set(threading.enumerate()) - before:
        thread.join()
    assert [*unread] == BATCHES[3:]
