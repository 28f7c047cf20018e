"""Files at any URI that Spark reaches. This is the only module that calls Hadoop in the JVM."""

import os
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from topicscan.engine.locations import Entry, Location, local_location
from topicscan_udfs.errors import InputError


@contextmanager
def _as_os_error() -> Iterator[None]:
    try:
        yield
    except Py4JJavaError as error:
        raise OSError(
            error.java_exception.getMessage() or error.java_exception.toString()
        ) from None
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
        self._codecs = jvm.org.apache.hadoop.io.compress.CompressionCodecFactory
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
        """Where Spark would look for a path: with no scheme, on its default file system."""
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
        """The first `size` bytes of a file, with compression undone as Spark would."""
        with self.at(location.uri) as (files, path), closing(files.open(path)) as stream:
            codec = self._codecs(self._configuration).getCodec(path)
            return bytes((codec.createInputStream(stream) if codec else stream).readNBytes(size))


@dataclass(frozen=True)
class HadoopLocation(Location):
    hadoop: Hadoop

    def entry(self) -> Entry | None:
        with self.hadoop.at(self.uri) as (files, path):
            return _entry(files.getFileStatus(path)) if files.exists(path) else None

    def children(self) -> Iterator[Entry]:
        with self.hadoop.at(self.uri) as (files, path):
            return iter([*map(_entry, files.listStatus(path))])

    def read(self, offset: int = 0) -> bytes:
        with self.hadoop.at(self.uri) as (files, path), closing(files.open(path)) as stream:
            stream.seek(offset)
            return bytes(stream.readAllBytes())

    def head(self, size: int) -> bytes:
        with self.hadoop.at(self.uri) as (files, path), closing(files.open(path)) as stream:
            return bytes(stream.readNBytes(size))

    def write_chunks(self, chunks: Iterable[bytes]) -> None:
        with self.hadoop.at(self.uri) as (files, path), closing(files.create(path)) as stream:
            for chunk in chunks:
                stream.write(chunk)

    def make_folder(self) -> None:
        with self.hadoop.at(self.uri) as (files, path):
            if not files.mkdirs(path):
                raise OSError(f"cannot create {self}")

    def rename(self, target: Location) -> None:
        with self.hadoop.at(self.uri) as (files, path), self.hadoop.at(target.uri) as (_, new_path):
            # Given a folder that exists, Hadoop would move this one into it.
            if files.exists(new_path) or not files.rename(path, new_path):
                raise OSError(f"cannot rename {self} to {target}")

    def delete(self) -> None:
        with self.hadoop.at(self.uri) as (files, path):
            files.delete(path, True)
