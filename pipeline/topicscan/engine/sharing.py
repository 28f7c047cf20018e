"""Give the executors a value, such as a model, once for each worker and not for each task."""

import hashlib
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from pyspark import cloudpickle
from pyspark.sql import SparkSession

from topicscan.engine.properties import is_connect
from topicscan.engine.scratch import scratch_folder
from topicscan_udfs.engine.parcels import opened

Shared = Callable[[], Any]  # for a task to call

_MOST_INLINE_BYTES = 1 << 16  # A value this small may travel with every task.

_uploading = threading.Lock()
_uploaded: WeakKeyDictionary[SparkSession, set[str]] = WeakKeyDictionary()


def _upload(spark: SparkSession, name: str, data: bytes) -> None:
    with _uploading, tempfile.TemporaryDirectory(dir=scratch_folder()) as folder:
        if name not in _uploaded.setdefault(spark, set()):
            Path(folder, name).write_bytes(data)
            spark.addArtifact(Path(folder, name).as_uri(), file=True)
            _uploaded[spark].add(name)


def _as_artifact(spark: SparkSession, value: Any) -> Shared:
    """Connect has no broadcast. Each executor fetches a session's files once."""
    data = cloudpickle.dumps(value)
    name = f"topicscan-{hashlib.sha256(data).hexdigest()[:32]}"
    if len(data) <= _MOST_INLINE_BYTES:
        return lambda: opened(name, lambda: data)
    _upload(spark, name, data)

    def read() -> bytes:
        from pyspark import SparkFiles

        return Path(SparkFiles.get(name)).read_bytes()

    return lambda: opened(name, read)


def share(spark: SparkSession, value: Any) -> Shared:
    """For as long as a frame uses it."""
    if is_connect(spark):
        return _as_artifact(spark, value)
    broadcast = spark.sparkContext.broadcast(value)
    return lambda: broadcast.value


@contextmanager
def sharing(spark: SparkSession, value: Any) -> Iterator[Shared]:
    """For the time of the block."""
    if is_connect(spark):
        yield _as_artifact(spark, value)
    else:
        broadcast = spark.sparkContext.broadcast(value)
        yield lambda: broadcast.value
        broadcast.destroy()
