"""Run tasks on the executors: share values with them, send them our code, and check them."""

import hashlib
import re
import shutil
import socket
import sys
import tempfile
import threading
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from importlib import import_module, metadata, util
from pathlib import Path
from typing import Any, Generic, Self
from weakref import WeakKeyDictionary, WeakSet

import pyarrow as pa
from pyspark import cloudpickle
from pyspark.accumulators import AddingAccumulatorParam
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StructType

import topicscan_udfs
from topicscan.spark.cluster import (
    IS_SPARK_3,
    SPARK_ERRORS,
    is_connect,
    is_local,
    present_cores,
    resource_finder,
    spark_progress,
    to_arrow,
)
from topicscan.spark.driver import scratch_folder
from topicscan_udfs.errors import InputError
from topicscan_udfs.runtime.connect import PIECES, as_pieces, from_pieces, load_shared, rows_in
from topicscan_udfs.runtime.jobs import OnBatches, Probe, run_task, without_stalling
from topicscan_udfs.runtime.locations import Item, Result

# By module: its package, and the oldest version that pyproject.toml allows. A test derives the
# same from the executors' imports. A zip of the code has no metadata to read it from.
EXECUTORS_NEED = {
    "icu4py": ("icu4py", (1, 2)),
    "numba": ("numba", (0, 61)),
    "numpy": ("numpy", (1, 26)),
    "pandas": ("pandas", (2, 2)),
    "pyarrow": ("pyarrow", (18,)),
    "scipy": ("scipy", (1, 13, 1)),
    "Stemmer": ("PyStemmer", (3,)),
    "threadpoolctl": ("threadpoolctl", (3, 1)),
    "xxhash": ("xxhash", (3,)),
}


# Sharing: a value, such as a model, reaches each worker once, and not with each task.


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


def _as_artifact(spark: SparkSession, value: object) -> Shared:
    """Share a value over Connect, which has no broadcast, as a file that executors fetch once."""
    data = cloudpickle.dumps(value)
    name = f"topicscan-{hashlib.sha256(data).hexdigest()[:32]}"
    if len(data) <= _MOST_INLINE_BYTES:
        return lambda: load_shared(name, lambda: data)
    _upload(spark, name, data)

    def read() -> bytes:
        from pyspark import SparkFiles  # pyspark-client lacks it, but a server has it.

        return Path(SparkFiles.get(name)).read_bytes()

    return lambda: load_shared(name, read)


def share(spark: SparkSession, value: object) -> Shared:
    """Share a value with the executors, for as long as a frame uses it."""
    if is_connect(spark):
        return _as_artifact(spark, value)
    broadcast = spark.sparkContext.broadcast(value)
    return lambda: broadcast.value


@contextmanager
def sharing(spark: SparkSession, value: object) -> Iterator[Shared]:
    """Share a value with the executors, until the block ends."""
    if is_connect(spark):
        yield _as_artifact(spark, value)
    else:
        broadcast = spark.sparkContext.broadcast(value)
        yield lambda: broadcast.value
        broadcast.destroy()


# Running tasks, and hearing from them.


class _Listener(Generic[Item]):
    """An accumulator's value on the driver, to which Spark adds each finished task's list."""

    def __init__(self, receive: Callable[[list[Item]], None]) -> None:
        self._receive = receive

    def __iadd__(self, items: list[Item]) -> Self:
        self._receive(items)
        return self


def reporter(
    spark: SparkSession, receive: Callable[[list[Item]], None]
) -> Callable[[list[Item]], None]:
    """Return a function for tasks, whose items `receive` gets each time that a task ends.

    Connect has no accumulators, so there the items go to the executor's log.
    """
    if is_connect(spark):
        return lambda items: sys.stderr.writelines(f"topicscan: {item}\n" for item in items)
    total = spark.sparkContext.accumulator(_Listener(receive), AddingAccumulatorParam([]))  # type: ignore
    return lambda items: total.add(items)


def numbered_tasks(spark: SparkSession, count: int) -> DataFrame:
    return spark.range(0, count, 1, count)


def map_batches(frame: DataFrame, work: OnBatches, schema: StructType | str) -> DataFrame:
    """Apply Spark's mapInArrow, made safe on a session whose workers talk over TCP."""
    return frame.mapInArrow(partial(without_stalling, work), schema)


def gather(
    frame: DataFrame, find: Callable[[Iterable[pa.RecordBatch]], Iterable[Item]]
) -> list[Item]:
    """Return the objects that `find` gives for each partition, in one list."""
    pieces = map_batches(frame, lambda rows: as_pieces(find(rows)), PIECES)
    return [*from_pieces(to_arrow(pieces))]


def run_tasks(
    spark: SparkSession, activity: str, work: Callable[[Item, int], Result], items: Sequence[Item]
) -> list[Result]:
    """Run a task for each item. `work` reaches each worker once, so it may hold much."""
    if not items:
        return []
    resources = resource_finder(spark)

    def run(rows: Iterable[pa.RecordBatch]) -> Iterator[Result]:
        for (number,) in rows_in(rows):
            its_work, its_items = shared()
            yield run_task(its_work, its_items[number], resources())

    with sharing(spark, (work, items)) as shared, spark_progress(spark, activity):
        return gather(numbered_tasks(spark, len(items)), run)


# Preparing the executors: send our code, and find what is lacking before the long work starts.


_NO_PYTHON = re.compile(r"Python in worker has different version.*?versions\.|Cannot run program.*")
_LONG_SOCKET = re.compile(r"Unix domain path too long|AF_UNIX path too long")

_preparing = threading.Lock()  # A CrossValidator fits in several threads.
_prepared: WeakSet[object] = WeakSet()  # contexts, and Connect sessions


def java_mismatch(spark_version: str, java_version: str) -> str | None:
    """Say why a Java, such as "1.8" or "17", will not do for this Spark, or return None."""
    java = int(java_version.removeprefix("1."))
    if java < 11:
        return f"Spark runs on Java {java}, and topicscan needs Java 11 or later. Use Java 17."
    if spark_version.startswith("3.") and java >= 21:
        return (
            f"Spark {spark_version} cannot pass Arrow data on Java {java}. Use Java 17, or Spark 4."
        )
    return None


def python_probe(spark_version: str) -> Probe:
    """Return a probe for the libraries. Being nested, it is sent by value, and needs no zip."""

    def lacking() -> str | None:
        faults = {}
        for module, (package, least) in EXECUTORS_NEED.items():
            try:
                import_module(module)
            except ImportError as error:
                faults[package] = str(error)
                continue
            with suppress(metadata.PackageNotFoundError):
                found, wanted = metadata.version(package), ".".join(map(str, least))
                if tuple(map(int, re.findall(r"\d+", found))) < least:
                    faults[f"'{package}>={wanted}'"] = f"{package} {found} is older than {wanted}"
        if spark_version.startswith("3.") and not util.find_spec("distutils"):
            python = ".".join(map(str, sys.version_info[:2]))
            faults["setuptools"] = (
                f"Spark {spark_version} needs distutils, which Python {python} lacks"
            )
        if faults:
            return f"{'; '.join(faults.values())}. Run `pip install {' '.join(faults)}` there."
        try:
            import_module("topicscan_udfs")
        except ImportError:
            return "topicscan is missing. Give spark-submit `--py-files topicscan.zip`."
        return None

    return lacking


def _are_like_the_driver(spark: SparkSession) -> bool:
    return is_local(spark) and shutil.which(spark.sparkContext.pythonExec) == sys.executable


def check_executors(spark: SparkSession, probe: Probe) -> None:
    """Run a probe on the executors, and raise InputError with what it finds lacking."""
    if _are_like_the_driver(spark):
        if fault := probe():
            raise InputError(fault)
        return

    def ask(_: int) -> str | None:
        if fault := probe():
            return f"On the executor at {socket.gethostname()}, with {sys.executable}: {fault}"
        return None

    asked = F.udf(ask, "string", useArrow=False)  # Arrow may be what is lacking.
    try:
        faults = numbered_tasks(spark, present_cores(spark)).select(asked("id")).collect()
    except SPARK_ERRORS as error:
        if _LONG_SOCKET.search(str(error)):
            raise InputError(
                "An executor's temporary folder has too long a path for a Unix socket. Set "
                "spark.python.unix.domain.socket.dir to a short one, such as /tmp."
            ) from None
        if not (found := _NO_PYTHON.search(str(error))):
            raise
        cure = "Use the server's version" if is_connect(spark) else "Set spark.pyspark.python"
        raise InputError(
            f"An executor lacks the driver's kind of Python. {cure}. {found[0]}"
        ) from None
    if fault := next((fault for (fault,) in faults if fault), None):
        raise InputError(fault)


def _own_zip() -> str | None:
    """Return the zip file that this code was imported from, if any."""
    return getattr(topicscan_udfs.__spec__.loader, "archive", None)


def write_zip(path: Path) -> None:
    """Zip our code. The same code gives the same bytes, so executors find compiled kernels."""
    with zipfile.ZipFile(path, "w") as archive:
        for root in (Path(__file__).parents[1], Path(topicscan_udfs.__path__[0])):
            data = [*root.glob("text/*.txt"), *root.glob("report/assets/*")]
            for file in sorted([*root.rglob("*.py"), *data]):
                name = file.relative_to(root.parent).as_posix()
                archive.writestr(zipfile.ZipInfo(name), file.read_bytes(), zipfile.ZIP_DEFLATED)


def _code_zip() -> Path:
    if archive := _own_zip():
        return Path(archive).absolute()
    if not (file := scratch_folder() / "topicscan-code.zip").exists():
        write_zip(file)
    return file


def _send_code(spark: SparkSession) -> None:
    if is_connect(spark):
        spark.addArtifact(_code_zip().as_uri(), pyfile=True)
    elif not (_are_like_the_driver(spark) or _own_zip()):  # A zip has come by --py-files.
        spark.sparkContext.addPyFile(str(_code_zip()))


def _check_versions(spark: SparkSession) -> None:
    if not is_connect(spark):
        jvm: Any = spark._jvm
        java = jvm.java.lang.System.getProperty("java.specification.version")
        if fault := java_mismatch(spark.version, java):
            raise InputError(fault)
    # pip has checked the driver's own libraries, and importing them all would slow each start.
    if IS_SPARK_3 or not _are_like_the_driver(spark):
        check_executors(spark, python_probe(spark.version))


def prepare_executors(spark: SparkSession) -> None:
    """Send our code and check the versions, once for each context or Connect session."""
    if is_connect(spark) and (IS_SPARK_3 or (spark not in _prepared and spark.version < "4")):
        raise InputError(
            "Over Spark Connect, topicscan needs Spark 4 on the client and the server."
        )
    owner = spark if is_connect(spark) else spark.sparkContext
    with _preparing:
        if owner not in _prepared:
            _send_code(spark)
            _check_versions(spark)
            _prepared.add(owner)
