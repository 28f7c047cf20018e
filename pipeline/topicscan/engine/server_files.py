"""The files of a Connect server. Its API cannot list, move or delete them, so a task does."""

import os
import pickle
import posixpath
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field, replace
from operator import methodcaller
from typing import Any
from weakref import WeakKeyDictionary

from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from topicscan.engine.executors import prepare_executors
from topicscan.engine.properties import property_of
from topicscan.engine.session import kept_alive
from topicscan.engine.sharing import share
from topicscan.engine.tasks import gather, numbered_tasks
from topicscan_udfs.engine import errands
from topicscan_udfs.engine.locations import VOLUMES, Entry, Location, Result, location_at, split_uri
from topicscan_udfs.errors import InputError

# Arrow's names for S3A's properties. A server keeps its keys to itself, so a task uses its own.
_S3_OPTIONS = {"endpoint_override": "endpoint", "region": "endpoint.region"}
_MOST_INLINE_BYTES, _PIECE_BYTES = 16 << 20, 8 << 20

_default_origins: WeakKeyDictionary[SparkSession, str] = WeakKeyDictionary()


@dataclass(frozen=True)
class ServerLocation(Location):
    spark: SparkSession = field(compare=False)
    s3_options: tuple[tuple[str, str], ...] = field(repr=False)

    def __reduce__(self) -> tuple[Any, ...]:
        """In a task, it is a location that Python opens itself."""
        return location_at, (self.origin, self.path, self.s3_options)

    @property
    def renames_at_once(self) -> bool:
        return False  # A server's disk is often a mounted object store.

    def there(self, work: Callable[..., Result], *arguments: Any) -> Result:
        errand = pickle.dumps((work, arguments))
        get = share(self.spark, errand) if len(errand) > _MOST_INLINE_BYTES else lambda: errand
        [(result, error)] = gather(
            numbered_tasks(self.spark, 1), lambda rows: [errands.run(get()) for _ in rows]
        )
        if error:
            raise error
        return result

    def kept_in_reach(self) -> AbstractContextManager[None]:
        return kept_alive(self.spark)

    def real(self) -> "ServerLocation":
        return self

    def entry(self) -> Entry | None:
        return self.there(methodcaller("entry"), self)

    def children(self) -> Iterator[Entry]:
        return iter(self.there(errands.children, self))

    def read(self, offset: int = 0) -> bytes:
        return self.there(methodcaller("read", offset), self)

    def head(self, size: int) -> bytes:
        return self.there(methodcaller("head", size), self)

    def write_chunks(self, chunks: Iterable[bytes]) -> None:
        """A sheet may be larger than memory, so it goes in pieces, which are then joined."""
        pieces: list[Location] = []
        rest = bytearray()
        for chunk in chunks:
            rest += chunk
            while len(rest) > _PIECE_BYTES:
                pieces.append(self.parent / f".{self.name}.{len(pieces)}")
                pieces[-1].write(bytes(rest[:_PIECE_BYTES]))
                del rest[:_PIECE_BYTES]
        self.there(errands.join, pieces, bytes(rest), self)

    def make_folder(self) -> None:
        self.there(methodcaller("make_folder"), self)

    def rename(self, target: Location) -> None:
        self.there(methodcaller("rename", target), self)

    def delete(self) -> None:
        self.there(methodcaller("delete"), self)


@dataclass(frozen=True)
class ServerFiles:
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
        values = {
            name: property_of(self.spark, f"spark.hadoop.fs.s3a.{keys[name]}") for name in keys
        }
        return ServerLocation(origin, path, self.spark, (*filter(all, values.items()),))

    def _has_volumes(self) -> bool:
        """Whether the server is Databricks with a Unity Catalog, which alone has this function."""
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
        paths = pattern.there(errands.matching_paths, pattern)
        return [replace(pattern, path=path) for path in paths]

    def head(self, location: Location, size: int) -> bytes:
        return location.there(errands.unpacked_head, location, size)


def server_files(spark: SparkSession) -> ServerFiles:
    prepare_executors(spark)
    return ServerFiles(spark)
