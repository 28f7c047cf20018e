"""A file or folder on some file system: the few operations that models and outputs need."""

from __future__ import annotations

import os
import posixpath
import re
import stat
from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple, Self, TypeVar

import pyarrow as pa
from pyarrow import fs

from topicscan_udfs.errors import InputError

GLOB_CHARACTER = re.compile(r"[*?\[\]{}\\]")
_URI = re.compile(r"([a-zA-Z][\w+.-]+):(?://([^/]*))?(/.*)?", re.DOTALL)
_S3 = re.compile("^s3[an]:")
# A small file then goes up whole. Some stores cannot copy one that came in parts, as S3A asks.
_ONE_REQUEST = {"allow_delayed_open": True} if pa.cpp_version_info.major >= 21 else {}
_DBFS, VOLUMES = "dbfs://", "/Volumes/"  # Databricks' file system, and its volumes in that

Item = TypeVar("Item")
Result = TypeVar("Result")
Address = tuple[str, str, tuple[tuple[str, str], ...]]  # the arguments of `location_at`


class Entry(NamedTuple):
    name: str
    is_folder: bool
    size: int
    modified: int  # in the file system's own unit


@dataclass(frozen=True)
class Location(ABC):
    """A path on some file system. Operations raise OSError when the file system refuses them."""

    origin: str  # scheme and authority, such as "hdfs://host:8020"; empty for the local disk
    path: str  # absolute and not escaped

    def __str__(self) -> str:
        return self.origin + self.path

    def __truediv__(self, name: str) -> Self:
        return replace(self, path=posixpath.join(self.path, name)) if name else self

    @property
    def uri(self) -> str:
        """The location as Hadoop spells it."""
        return (self.origin or "file://") + self.path

    @property
    def literal_uri(self) -> str:
        """The URI, escaped for Spark's readers, which take some characters for a pattern."""
        return (self.origin or "file://") + GLOB_CHARACTER.sub(r"\\\g<0>", self.path)

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def parent(self) -> Self:
        return replace(self, path=posixpath.dirname(self.path))

    def real(self) -> Self:
        """Return the same location, past any symbolic link."""
        return self if self.origin else replace(self, path=os.path.realpath(self.path))

    def holds(self, other: Location) -> bool:
        """Return whether `other` is this location or lies below it."""
        return f"{other.real()}/".startswith(str(self.real()).rstrip("/") + "/")

    @property
    def renames_at_once(self) -> bool:
        """Whether a folder can be renamed in one step. An object store copies it, file by file."""
        return not self.origin or self.origin.startswith("hdfs:")

    @property
    def address(self) -> Address | None:
        """How a task would open it with pyarrow, or None if only Hadoop may."""
        return None if self.origin else ("", self.path, ())

    def there(self, work: Callable[..., Result], *arguments: object) -> Result:
        """Call a function of this package where the files are, which may be a trip to a server.

        Locations may be among its arguments, but not in its result.
        """
        return work(*arguments)

    def kept_in_reach(self) -> AbstractContextManager[None]:
        """Keep the connection to the files from expiring while the block does other work."""
        return nullcontext()

    def restrict_to_writers(self) -> None:
        """Let nobody read this folder who may not write in it. An object store has no such rule."""
        if not self.origin:
            os.chmod(self.path, mode_for_writers(stat.S_IMODE(os.stat(self.path).st_mode)))

    @abstractmethod
    def entry(self) -> Entry | None:
        """Return what is there, or None."""

    @abstractmethod
    def children(self) -> Iterator[Entry]: ...

    @abstractmethod
    def read(self, offset: int = 0) -> bytes: ...

    @abstractmethod
    def head(self, size: int) -> bytes:
        """Return the first bytes, as they are stored."""

    @abstractmethod
    def write_chunks(self, chunks: Iterable[bytes]) -> None: ...

    def write(self, data: bytes) -> None:
        self.write_chunks([data])

    @abstractmethod
    def make_folder(self) -> None: ...

    @abstractmethod
    def rename(self, target: Location) -> None:
        """Move to `target`, whose folder exists. A file replaces a file that is there."""

    @abstractmethod
    def delete(self) -> None:
        """Delete the file, or the folder with all that is in it, if there is one."""


def mode_for_writers(mode: int) -> int:
    """Return a folder's mode without the rights of those who may only read.

    That usually leaves the owner alone. Executors that run as another user keep their way in.
    """
    for write, everything in (stat.S_IWGRP, stat.S_IRWXG), (stat.S_IWOTH, stat.S_IRWXO):
        if not mode & write:
            mode &= ~everything
    return mode


def _entry(info: fs.FileInfo) -> Entry:
    is_folder = info.type == fs.FileType.Directory
    return Entry(info.base_name, is_folder, info.size or 0, info.mtime_ns or 0)


@dataclass(frozen=True)
class ArrowLocation(Location):
    """A location that pyarrow reaches, with no JVM."""

    files: fs.FileSystem
    bucket: str = ""  # what Arrow has in front of the path

    @property
    def _inner(self) -> str:
        return self.bucket + self.path

    def entry(self) -> Entry | None:
        info = self.files.get_file_info(self._inner)
        return None if info.type == fs.FileType.NotFound else _entry(info)

    def children(self) -> Iterator[Entry]:
        return map(_entry, self.files.get_file_info(fs.FileSelector(self._inner)))

    def read(self, offset: int = 0) -> bytes:
        with self.open() as stream:
            stream.seek(offset)
            return stream.read()

    def head(self, size: int) -> bytes:
        with self.open() as stream:
            return stream.read(size)

    def open(self) -> pa.NativeFile:
        return self.files.open_input_file(self._inner)

    def create(self) -> pa.NativeFile:
        return self.files.open_output_stream(self._inner, compression=None)

    def stream(self, compression: str | None) -> pa.NativeFile:
        return self.files.open_input_stream(self._inner, compression=compression)

    def write_chunks(self, chunks: Iterable[bytes]) -> None:
        with self.create() as stream:
            for chunk in chunks:
                stream.write(chunk)

    def make_folder(self) -> None:
        self.files.create_dir(self._inner)

    def rename(self, target: Location) -> None:
        try:
            self.files.move(self._inner, self.bucket + target.path)
        except NotImplementedError:  # Azure, unless the account has a hierarchical namespace
            self.files.copy_file(self._inner, self.bucket + target.path)
            self.files.delete_file(self._inner)

    def delete(self) -> None:
        with suppress(FileNotFoundError):
            if entry := self.entry():
                (self.files.delete_dir if entry.is_folder else self.files.delete_file)(self._inner)


def local_location(path: str) -> ArrowLocation:
    return ArrowLocation("", os.path.abspath(os.path.expanduser(path)), fs.LocalFileSystem())


def has_scheme(path: str) -> bool:
    """Return whether a path is a URI. Hadoop allows a single slash, as in dbfs:/tickets."""
    return bool(re.match(r"[a-zA-Z][\w+.-]+:/", path))


def _absolute_path(path: str) -> str:
    return posixpath.normpath("/" + path.lstrip("/"))


def split_uri(given: str) -> tuple[str, str] | None:
    """Return a URI's origin and path, as Hadoop reads them, or None if it has no scheme."""
    if not (found := _URI.fullmatch(given)):
        return None
    path = _absolute_path(found[3] or "")
    return "" if found[1] == "file" else f"{found[1]}://{found[2] or ''}", path


@cache
def _store(origin: str, s3_options: tuple[tuple[str, str], ...]) -> tuple[fs.FileSystem, str]:
    uri = _S3.sub("s3:", origin)
    try:
        if s3_options and uri.startswith("s3:"):
            return fs.S3FileSystem(**dict(s3_options), **_ONE_REQUEST), uri.removeprefix("s3://")
        files, root = fs.FileSystem.from_uri(uri + "/")
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"Cannot reach {origin} from Python: {error}") from None
    return files, root.rstrip("/")


def location_at(origin: str, path: str, s3_options: tuple[tuple[str, str], ...]) -> ArrowLocation:
    if not origin:
        return local_location(path)
    if origin == _DBFS:  # Python has it as a mounted disk, which Spark does not reach by `file:`.
        mount = "" if path.startswith(VOLUMES) else "/dbfs"
        return ArrowLocation(origin, path, fs.LocalFileSystem(), mount)
    return ArrowLocation(origin, path, *_store(origin, s3_options))


def arrow_location(path: str | os.PathLike[str]) -> ArrowLocation:
    """Return the location of a user's path or URI, with no Spark to ask."""
    path = os.fspath(path)
    if "DATABRICKS_RUNTIME_VERSION" in os.environ and path.startswith(("dbfs:/", VOLUMES)):
        return location_at(_DBFS, _absolute_path(path.removeprefix("dbfs:")), ())
    if not has_scheme(path):
        return local_location(path)
    if _S3.match(path) and (parts := split_uri(path)):
        return location_at(*parts, ())
    try:
        files, inner = fs.FileSystem.from_uri(path)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"Cannot open {path} without Spark: {error}") from None
    if isinstance(files, fs.LocalFileSystem):
        return local_location(inner)
    return ArrowLocation(path.rstrip("/").removesuffix(inner), inner, files)


# Many files at once. Each call to an object store waits long, and does little.


Tree = dict[str, Entry]  # by the path from its root, which itself is ""

_THREADS = 16


def in_parallel(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    with ThreadPoolExecutor(_THREADS) as pool:
        return [*pool.map(work, items)]


def is_hidden(name: str) -> bool:
    """Return whether Spark skips this name, as it does even for a file that it is given."""
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def _children(folder: Location) -> list[Entry]:
    with suppress(FileNotFoundError):  # Some stores go on listing a folder that has been emptied.
        return sorted(folder.children())
    return []


def files_in(folder: Location, skipped: Container[str] = ()) -> Iterator[str]:
    """Yield the paths of a folder's files lazily, in order, but for its `skipped` children."""
    for name, is_folder, *_ in _children(folder):
        if name not in skipped:
            if is_folder:
                yield from (f"{name}/{path}" for path in files_in(folder / name))
            else:
                yield name


def tree(root: Location, enters_hidden: bool = True) -> Tree:
    """Return the entries at and below `root`. There are none if it is missing."""
    found = {"": entry} if (entry := root.entry()) else {}
    level = [path for path in found if found[path].is_folder]
    while level:
        listings = in_parallel(lambda path: _children(root / path), level)
        below = {
            posixpath.join(path, child.name): child
            for path, children in zip(level, listings, strict=True)
            for child in children
        }
        found |= below
        folders = (path for path in below if below[path].is_folder)
        level = [path for path in folders if enters_hidden or not is_hidden(below[path].name)]
    return found


def visible_trees(roots: Sequence[Location]) -> list[Tree]:
    """Return the tree of each root, without entering hidden folders."""
    return in_parallel(lambda root: tree(root, enters_hidden=False), roots)


def entries(locations: Sequence[Location]) -> list[Entry | None]:
    return in_parallel(lambda location: location.entry(), locations)


def contents(files: Sequence[Location]) -> list[bytes | None]:
    """Return the bytes of each file, or None for one that is missing."""

    def content(file: Location) -> bytes | None:
        with suppress(FileNotFoundError, NotADirectoryError):
            return file.read()
        return None

    return in_parallel(content, files)


def move_files(moves: Sequence[tuple[Location, Location]]) -> None:
    """Move each file to its target, whose folder is made if need be."""
    for folder in {target.parent.path: target.parent for _, target in moves}.values():
        folder.make_folder()
    in_parallel(lambda move: move[0].rename(move[1]), moves)


def write_files(folder: Location, files: dict[str, bytes]) -> None:
    folder.make_folder()
    in_parallel(lambda name: (folder / name).write(files[name]), files)
