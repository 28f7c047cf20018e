"""A file or folder on some file system: the few operations that models and outputs need."""

from __future__ import annotations

import os
import posixpath
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import pyarrow as pa
from pyarrow import fs

from topicscan_udfs.errors import InputError

GLOB_CHARACTER = re.compile(r"[*?\[\]{}\\]")


class Entry(NamedTuple):
    name: str
    is_folder: bool
    size: int
    modified: int  # in the file system's own unit


@dataclass(frozen=True)
class Location(ABC):
    """Operations raise OSError when the file system refuses them."""

    origin: str  # scheme and authority, such as "hdfs://host:8020"; empty for the local disk
    path: str  # absolute and not escaped

    def __str__(self) -> str:
        return self.origin + self.path

    def __truediv__(self, name: str) -> Self:
        return replace(self, path=posixpath.join(self.path, name))

    @property
    def uri(self) -> str:
        """The location as Hadoop spells it."""
        return (self.origin or "file://") + self.path

    @property
    def literal_uri(self) -> str:
        """For Spark's readers, which would take some characters for a pattern."""
        return (self.origin or "file://") + GLOB_CHARACTER.sub(r"\\\g<0>", self.path)

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def parent(self) -> Self:
        return replace(self, path=posixpath.dirname(self.path))

    def real(self) -> Self:
        """The same location, past any symbolic link."""
        return self if self.origin else replace(self, path=os.path.realpath(self.path))

    def holds(self, other: Location) -> bool:
        """Whether `other` is this location or lies below it."""
        return f"{other.real()}/".startswith(str(self.real()).rstrip("/") + "/")

    @abstractmethod
    def entry(self) -> Entry | None:
        """None if nothing is there."""

    @abstractmethod
    def children(self) -> Iterator[Entry]: ...

    @abstractmethod
    def read(self, offset: int = 0) -> bytes: ...

    @abstractmethod
    def head(self, size: int) -> bytes:
        """The first bytes, as they are stored."""

    @abstractmethod
    def write_chunks(self, chunks: Iterable[bytes]) -> None: ...

    def write(self, data: bytes) -> None:
        self.write_chunks([data])

    @abstractmethod
    def make_folder(self) -> None: ...

    @abstractmethod
    def rename(self, target: Location) -> None:
        """Move to `target`, where nothing is yet."""

    @abstractmethod
    def delete(self) -> None:
        """A file, or a folder with all that is in it."""


def _entry(info: fs.FileInfo) -> Entry:
    return Entry(
        info.base_name, info.type == fs.FileType.Directory, info.size or 0, info.mtime_ns or 0
    )


@dataclass(frozen=True)
class ArrowLocation(Location):
    """Reached without a JVM."""

    files: fs.FileSystem

    def entry(self) -> Entry | None:
        info = self.files.get_file_info(self.path)
        return None if info.type == fs.FileType.NotFound else _entry(info)

    def children(self) -> Iterator[Entry]:
        return map(_entry, self.files.get_file_info(fs.FileSelector(self.path)))

    def read(self, offset: int = 0) -> bytes:
        with self.files.open_input_file(self.path) as stream:
            stream.seek(offset)
            return stream.read()

    def head(self, size: int) -> bytes:
        with self.files.open_input_file(self.path) as stream:
            return stream.read(size)

    def write_chunks(self, chunks: Iterable[bytes]) -> None:
        with self.files.open_output_stream(self.path, compression=None) as stream:
            for chunk in chunks:
                stream.write(chunk)

    def make_folder(self) -> None:
        self.files.create_dir(self.path)

    def rename(self, target: Location) -> None:
        self.files.move(self.path, target.path)

    def delete(self) -> None:
        is_folder = (entry := self.entry()) and entry.is_folder
        (self.files.delete_dir if is_folder else self.files.delete_file)(self.path)


def local_location(path: str) -> ArrowLocation:
    return ArrowLocation("", os.path.abspath(os.path.expanduser(path)), fs.LocalFileSystem())


def arrow_location(path: str | os.PathLike[str]) -> ArrowLocation:
    path = os.fspath(path)
    if "://" not in path and not path.startswith("file:/"):
        return local_location(path)
    try:
        files, inner = fs.FileSystem.from_uri(path)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"Cannot open {path} without Spark: {error}") from None
    if isinstance(files, fs.LocalFileSystem):
        return local_location(inner)
    return ArrowLocation(path.rstrip("/").removesuffix(inner), inner, files)
