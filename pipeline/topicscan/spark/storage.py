"""The files that a session reaches, through Hadoop or through a Connect server's tasks."""

from __future__ import annotations

import os
import pickle
import posixpath
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from operator import methodcaller
from typing import TYPE_CHECKING, Any, Protocol, Self
from weakref import WeakKeyDictionary

from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from topicscan.spark.cluster import is_connect, property_of
from topicscan.spark.driver import scratch_folder
from topicscan.spark.session import kept_alive
from topicscan.spark.tasks import gather, numbered_tasks, prepare_executors, share
from topicscan_udfs.errors import InputError
from topicscan_udfs.runtime import connect
from topicscan_udfs.runtime.locations import (
    VOLUMES,
    Address,
    Entry,
    Location,
    Result,
    has_scheme,
    local_location,
    location_at,
    mode_for_writers,
    split_uri,
)

if TYPE_CHECKING:
    from py4j.java_gateway import JavaObject

_STATUS = re.compile(
    r"FileStatus\{path=([\w+.-]+:/.*?); isDirectory=(true|false)(?:; length=(\d+)[^{}]*?)?"
    r"; modification_time=(\d+)",
    re.DOTALL,
)
_BUFFER_BYTES = 1 << 20
_ARROWS_CODECS = ("none", "snappy", "gzip", "zstd")
_S3A = "spark.hadoop.fs.s3a"
# Arrow's names for S3A's properties. A server keeps its keys to itself, so a task uses its own.
_S3_OPTIONS = {"endpoint_override": f"{_S3A}.endpoint", "region": f"{_S3A}.endpoint.region"}
_S3_CREDENTIALS = {
    name: f"{_S3A}.{name.replace('_', '.')}"
    for name in ("access_key", "secret_key", "session_token")
}
# With these, S3A encrypts files, gives them rights or takes another role, which pyarrow would not.
_S3A_ONLY = r"^fs\.s3a\.(.*encryption[.-](algorithm|key)$|acl\.|assumed\.role\.arn|bucket\.)"
_MOST_INLINE_BYTES, _PIECE_BYTES = 16 << 20, 8 << 20

_default_origins: WeakKeyDictionary[SparkSession, str] = WeakKeyDictionary()


class Storage(Protocol):
    def locate(self, given: str) -> Location:
        """Return where Spark would look for a path: with no scheme, on its default file system."""

    def matches(self, pattern: Location) -> list[Location]: ...

    def head(self, location: Location, size: int) -> bytes:
        """Return the first `size` bytes of a file, with compression undone as Spark would."""


@contextmanager
def _as_os_error() -> Iterator[None]:
    from py4j.protocol import Py4JJavaError  # pyspark-client comes without py4j.

    try:
        yield
    except Py4JJavaError as error:
        cause = error.java_exception
        is_missing = cause.getClass().getSimpleName() == "FileNotFoundException"
        kind = FileNotFoundError if is_missing else OSError
        raise kind(cause.getMessage() or cause.toString()) from None
    except PySparkException as error:
        raise OSError(str(error)) from None


def _entry(status: JavaObject) -> Entry:
    name = status.getPath().getName()
    return Entry(name, status.isDirectory(), status.getLen(), status.getModificationTime())


class Hadoop:
    """The storage of a classic session, through its JVM."""

    def __init__(self, spark: SparkSession) -> None:
        jvm: Any = spark._jvm
        self._path = jvm.org.apache.hadoop.fs.Path
        self.permission = jvm.org.apache.hadoop.fs.permission.FsPermission
        self._codecs = jvm.org.apache.hadoop.io.compress.CompressionCodecFactory
        self._copy_bytes = jvm.org.apache.hadoop.io.IOUtils.copyBytes
        self._file_in, self._file_out = jvm.java.io.FileInputStream, jvm.java.io.FileOutputStream
        self._to_string = jvm.org.apache.commons.lang3.ArrayUtils.toString
        self._configuration = spark._jsparkSession.sessionState().newHadoopConf()

    @contextmanager
    def at(self, uri: str) -> Iterator[tuple[JavaObject, JavaObject]]:
        """Yield the Java FileSystem and Path of a URI."""
        with _as_os_error():
            path = self._path(uri)
            yield path.getFileSystem(self._configuration), path

    def _location(self, path: JavaObject) -> Location:
        uri = path.toUri()
        if uri.getScheme() == "file":  # Python lists local folders far faster than the JVM bridge.
            return local_location(uri.getPath())
        origin = f"{uri.getScheme()}://{uri.getAuthority() or ''}"
        return HadoopLocation(origin, uri.getPath(), self)

    def locate(self, given: str) -> Location:
        given = os.path.expanduser(given)
        try:
            with self.at(given) as (files, path):
                return self._location(files.makeQualified(path))
        except OSError as error:
            raise InputError(f"Cannot reach {given!r}: {error}") from None

    def matches(self, pattern: Location) -> list[Location]:
        with self.at(pattern.uri) as (files, path):
            return [self._location(status.getPath()) for status in files.globStatus(path) or []]

    def head(self, location: Location, size: int) -> bytes:
        with self.at(location.uri) as (files, path), closing(files.open(path)) as stream:
            codec = self._codecs(self._configuration).getCodec(path)
            return bytes((codec.createInputStream(stream) if codec else stream).readNBytes(size))

    def settings(self, pattern: str) -> dict[str, str]:
        """Return Hadoop's settings whose keys match."""
        return dict(self._configuration.getValByRegex(pattern))

    @cached_property
    def s3_options(self) -> tuple[tuple[str, str], ...] | None:
        """What pyarrow needs to reach S3 as S3A does, or None if it would not do the same."""
        if any(self.settings(_S3A_ONLY).values()):
            return None
        found, wanted = self.settings(r"^fs\.s3a\."), _S3_OPTIONS | _S3_CREDENTIALS
        keys = {name: key.removeprefix("spark.hadoop.") for name, key in wanted.items()}
        return tuple((name, found[key]) for name, key in keys.items() if found.get(key))

    def entries(self, statuses: JavaObject) -> list[Entry]:
        """Parse Java's statuses from one slow call, unless they print oddly, as ViewFs's do."""
        found = [
            Entry(posixpath.basename(path), is_folder == "true", int(size or 0), int(modified))
            for path, is_folder, size, modified in _STATUS.findall(self._to_string(statuses))
        ]
        return found if len(found) == len(statuses) else [*map(_entry, statuses)]

    # Bytes pass through a file, since the bridge to the JVM takes them one by one.

    def drain(self, stream: JavaObject) -> bytes:
        with tempfile.NamedTemporaryFile(dir=scratch_folder()) as file:
            self._copy_bytes(stream, self._file_out(file.name), _BUFFER_BYTES, True)
            return file.read()

    def fill(self, create: Callable[[], JavaObject], chunks: Iterable[bytes]) -> None:
        with tempfile.NamedTemporaryFile(dir=scratch_folder()) as file:
            file.writelines(chunks)
            file.flush()
            self._copy_bytes(self._file_in(file.name), create(), _BUFFER_BYTES, True)


@dataclass(frozen=True)
class HadoopLocation(Location):
    hadoop: Hadoop

    @property
    def address(self) -> Address | None:
        options = self.hadoop.s3_options if self.origin.startswith("s3a:") else None
        return None if options is None else (self.origin, self.path, options)

    def entry(self) -> Entry | None:
        with suppress(FileNotFoundError), self.hadoop.at(self.uri) as (files, path):
            return _entry(files.getFileStatus(path))
        return None

    def children(self) -> Iterator[Entry]:
        with self.hadoop.at(self.uri) as (files, path):
            return iter(self.hadoop.entries(files.listStatus(path)))

    def read(self, offset: int = 0) -> bytes:
        with self.hadoop.at(self.uri) as (files, path), closing(files.open(path)) as stream:
            stream.seek(offset)
            return self.hadoop.drain(stream)

    def head(self, size: int) -> bytes:
        with self.hadoop.at(self.uri) as (files, path), closing(files.open(path)) as stream:
            return bytes(stream.readNBytes(size))

    def write_chunks(self, chunks: Iterable[bytes]) -> None:
        with self.hadoop.at(self.uri) as (files, path):
            self.hadoop.fill(lambda: files.create(path), chunks)

    def make_folder(self) -> None:
        with self.hadoop.at(self.uri) as (files, path):
            if not files.mkdirs(path):
                raise OSError(f"cannot create {self}")

    def restrict_to_writers(self) -> None:
        with self.hadoop.at(self.uri) as (files, path):
            mode = mode_for_writers(files.getFileStatus(path).getPermission().toShort())
            files.setPermission(path, self.hadoop.permission(f"{mode:03o}"))

    def rename(self, target: Location) -> None:
        with self.hadoop.at(self.uri) as (files, path), self.hadoop.at(target.uri) as (_, new_path):
            present = target.entry()
            if present and not present.is_folder and files.exists(path):
                files.delete(new_path, False)
            # Given a folder that exists, Hadoop would move this one into it.
            if (present and present.is_folder) or not files.rename(path, new_path):
                raise OSError(f"cannot rename {self} to {target}")

    def delete(self) -> None:
        with self.hadoop.at(self.uri) as (files, path):
            files.delete(path, True)


@dataclass(frozen=True)
class ServerLocation(Location):
    """A location on a Connect server. Its API cannot list, move or delete, so a task does."""

    spark: SparkSession = field(compare=False)
    s3_options: tuple[tuple[str, str], ...] = field(repr=False)

    def __reduce__(self) -> tuple[object, ...]:
        """Arrive in a task as a location that Python opens itself."""
        return location_at, self.address

    @property
    def address(self) -> Address:
        return self.origin, self.path, self.s3_options

    @property
    def renames_at_once(self) -> bool:
        return False  # A server's disk is often a mounted object store.

    def there(self, work: Callable[..., Result], *arguments: object) -> Result:
        call = pickle.dumps((work, arguments))
        get = share(self.spark, call) if len(call) > _MOST_INLINE_BYTES else lambda: call
        task = numbered_tasks(self.spark, 1)
        [(result, error)] = gather(task, lambda rows: [connect.run_call(get()) for _ in rows])
        if error:
            raise error
        return result

    def kept_in_reach(self) -> AbstractContextManager[None]:
        return kept_alive(self.spark)

    def real(self) -> Self:
        return self

    def entry(self) -> Entry | None:
        return self.there(methodcaller("entry"), self)

    def children(self) -> Iterator[Entry]:
        return iter(self.there(connect.children, self))

    def read(self, offset: int = 0) -> bytes:
        return self.there(methodcaller("read", offset), self)

    def head(self, size: int) -> bytes:
        return self.there(methodcaller("head", size), self)

    def write_chunks(self, chunks: Iterable[bytes]) -> None:
        """Write in pieces and then join them, since a sheet may be larger than memory."""
        pieces: list[Location] = []
        rest = bytearray()
        for chunk in chunks:
            rest += chunk
            while len(rest) > _PIECE_BYTES:
                pieces.append(self.parent / f".{self.name}.{len(pieces)}")
                pieces[-1].write(bytes(rest[:_PIECE_BYTES]))
                del rest[:_PIECE_BYTES]
        self.there(connect.join_pieces, pieces, bytes(rest), self)

    def make_folder(self) -> None:
        self.there(methodcaller("make_folder"), self)

    def rename(self, target: Location) -> None:
        self.there(methodcaller("rename", target), self)

    def delete(self) -> None:
        self.there(methodcaller("delete"), self)


@dataclass(frozen=True)
class ServerFiles:
    """The storage of a Connect session."""

    spark: SparkSession

    def _default_origin(self) -> str:
        if self.spark not in _default_origins:
            _default_origins[self.spark] = ""
            with suppress(PySparkException):  # A server that will not say has a mounted disk.
                [(_, uri)] = self.spark.sql("SET fs.defaultFS").collect()
                _default_origins[self.spark] = (split_uri(uri) or ("", ""))[0]
        return _default_origins[self.spark]

    def _at(self, origin: str, path: str) -> ServerLocation:
        keys = _S3_OPTIONS if origin.startswith("s3") else {}
        values = {name: property_of(self.spark, key) for name, key in keys.items()}
        options = tuple((name, value) for name, value in values.items() if value)
        return ServerLocation(origin, path, self.spark, options)

    def _has_volumes(self) -> bool:
        """Return whether this is Databricks with Unity Catalog, which alone has the function."""
        with suppress(PySparkException):
            return bool(self.spark.sql("SELECT current_metastore()").collect())
        return False

    def locate(self, given: str) -> Location:
        if given.startswith(VOLUMES) and self._has_volumes():
            given = f"dbfs:{given}"
        if parts := split_uri(given):
            origin, path = parts
            has_no_host = origin.endswith("//") and self._default_origin().startswith(origin)
            return self._at(self._default_origin() if has_no_host else origin, path)
        if not posixpath.isabs(given):
            here = self._at(self._default_origin(), os.getcwd())
            if not here.entry():
                raise InputError(
                    f"Over Spark Connect a path is the server's, and the server has no folder "
                    f"{here}. In place of {given!r}, give a whole path or a URI."
                )
        return self._at(self._default_origin(), os.path.abspath(os.path.expanduser(given)))

    def matches(self, pattern: Location) -> list[Location]:
        paths = pattern.there(connect.matching_paths, pattern)
        return [replace(pattern, path=path) for path in paths]

    def head(self, location: Location, size: int) -> bytes:
        return location.there(connect.unpacked_head, location, size)


@dataclass(frozen=True)
class LocalFiles:
    """The storage of a command that starts Spark only if it meets a URI or a pattern."""

    session: Callable[[], SparkSession]

    def locate(self, given: str) -> Location:
        return (
            storage_of(self.session()).locate(given) if has_scheme(given) else local_location(given)
        )

    def matches(self, pattern: Location) -> list[Location]:
        return storage_of(self.session()).matches(pattern)

    def head(self, location: Location, size: int) -> bytes:
        return location.head(size)


def parquet_codec(spark: SparkSession) -> str | None:
    """Return pyarrow's name for the session's compression, or None if it cannot write alike."""
    if not is_connect(spark) and Hadoop(spark).settings(r"^parquet\.(crypto|encryption)\."):
        return None
    codec = property_of(spark, "spark.sql.parquet.compression.codec", "snappy").lower()
    return {"uncompressed": "none"}.get(codec, codec if codec in _ARROWS_CODECS else None)


def storage_of(spark: SparkSession) -> Storage:
    if not is_connect(spark):
        return Hadoop(spark)
    prepare_executors(spark)
    return ServerFiles(spark)
