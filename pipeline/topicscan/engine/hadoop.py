"""Files at any URI that Spark reaches. This is the only module that calls Hadoop in the JVM."""

import os
import posixpath
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from topicscan.engine.scratch import scratch_folder
from topicscan_udfs.engine.locations import Entry, Location, local_location, mode_for_writers
from topicscan_udfs.errors import InputError

_STATUS = re.compile(
    r"FileStatus\{path=([\w+.-]+:/.*?); isDirectory=(true|false)(?:; length=(\d+)[^{}]*?)?"
    r"; modification_time=(\d+)",
    re.DOTALL,
)
_BUFFER_BYTES = 1 << 20


@contextmanager
def _as_os_error() -> Iterator[None]:
    try:
        yield
    except Py4JJavaError as error:
        cause = error.java_exception
        is_missing = cause.getClass().getSimpleName() == "FileNotFoundException"
        kind = FileNotFoundError if is_missing else OSError
        raise kind(cause.getMessage() or cause.toString()) from None
    except PySparkException as error:
        raise OSError(str(error)) from None


def _entry(status: Any) -> Entry:
    return Entry(
        status.getPath().getName(),
        status.isDirectory(),
        status.getLen(),
        status.getModificationTime(),
    )


class Hadoop:
    def __init__(self, spark: SparkSession) -> None:
        jvm: Any = spark._jvm
        self._path = jvm.org.apache.hadoop.fs.Path
        self.permission = jvm.org.apache.hadoop.fs.permission.FsPermission
        self._codecs = jvm.org.apache.hadoop.io.compress.CompressionCodecFactory
        self._copy_bytes = jvm.org.apache.hadoop.io.IOUtils.copyBytes
        self._file_in, self._file_out = jvm.java.io.FileInputStream, jvm.java.io.FileOutputStream
        self._spell = jvm.org.apache.commons.lang3.ArrayUtils.toString
        self._configuration = spark._jsparkSession.sessionState().newHadoopConf()

    @contextmanager
    def at(self, uri: str) -> Iterator[tuple[Any, Any]]:
        """The Java FileSystem and Path of a URI."""
        with _as_os_error():
            path = self._path(uri)
            yield path.getFileSystem(self._configuration), path

    def _location(self, path: Any) -> Location:
        uri = path.toUri()
        if uri.getScheme() == "file":  # Python lists local folders far faster than the JVM bridge.
            return local_location(uri.getPath())
        return HadoopLocation(
            f"{uri.getScheme()}://{uri.getAuthority() or ''}", uri.getPath(), self
        )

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

    def entries(self, statuses: Any) -> list[Entry]:
        """From one call, unless they are spelt oddly, as by ViewFs. Each call takes a while."""
        found = [
            Entry(posixpath.basename(path), is_folder == "true", int(size or 0), int(modified))
            for path, is_folder, size, modified in _STATUS.findall(self._spell(statuses))
        ]
        return found if len(found) == len(statuses) else [*map(_entry, statuses)]

    # Bytes pass through a file, since the bridge to the JVM takes them one by one.

    def drain(self, stream: Any) -> bytes:
        with tempfile.NamedTemporaryFile(dir=scratch_folder()) as file:
            self._copy_bytes(stream, self._file_out(file.name), _BUFFER_BYTES, True)
            return file.read()

    def fill(self, create: Callable[[], Any], chunks: Iterable[bytes]) -> None:
        with tempfile.NamedTemporaryFile(dir=scratch_folder()) as file:
            file.writelines(chunks)
            file.flush()
            self._copy_bytes(self._file_in(file.name), create(), _BUFFER_BYTES, True)


@dataclass(frozen=True)
class HadoopLocation(Location):
    hadoop: Hadoop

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
