"""What tasks do in place of the RDDs and Hadoop that Connect lacks: carry objects, reach files."""

import io
import pickle
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, pairwise
from typing import Any, TypeVar

import pyarrow as pa

from topicscan_udfs.errors import InputError
from topicscan_udfs.runtime.locations import (
    GLOB_CHARACTER,
    ArrowLocation,
    Entry,
    Location,
    in_parallel,
)

KEY = "key"
PICKLES = f"{KEY} long, pickle binary"  # the schema of a frame with a row for each object
PIECES = "piece binary"  # the schema of a frame whose rows, end to end, are pickled objects

_PIECE_BYTES = 4 << 20  # Connect limits the size of a row.
_MOST_LOADED = 2

Value = TypeVar("Value")

_loaded: dict[str, Any] = {}  # the least recently used first


def load_shared(name: str, read: Callable[[], bytes]) -> Any:
    """Unpickle a shared value. A worker keeps the latest, so it loads and prepares a model once."""
    _loaded[name] = _loaded.pop(name) if name in _loaded else pickle.loads(read())
    for old in [*_loaded][:-_MOST_LOADED]:
        del _loaded[old]
    return _loaded[name]


def rows_in(batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[Any, ...]]:
    for batch in batches:
        yield from zip(*(column.to_pylist() for column in batch.columns), strict=True)


def as_pickles(pairs: Iterable[tuple[int, object]]) -> Iterator[pa.RecordBatch]:
    for key, value in pairs:
        yield pa.record_batch({KEY: pa.array([key], pa.int64()), "pickle": [pickle.dumps(value)]})


def from_pickles(batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[int, Any]]:
    return ((key, pickle.loads(data)) for key, data in rows_in(batches))


def as_pieces(values: Iterable[object]) -> Iterator[pa.RecordBatch]:
    for data in map(pickle.dumps, values):
        for start in range(0, len(data), _PIECE_BYTES):
            yield pa.record_batch({"piece": [data[start : start + _PIECE_BYTES]]})


def from_pieces(pieces: pa.Table) -> Iterator[Any]:
    data = b"".join(pieces["piece"].to_pylist())
    stream = io.BytesIO(data)
    while stream.tell() < len(data):
        yield pickle.load(stream)


def reduce_by_key(
    pairs: Iterable[tuple[int, Value]], add: Callable[[Value, Value], Value]
) -> dict[int, Value]:
    sums: dict[int, Value] = {}
    for key, value in pairs:
        sums[key] = add(sums[key], value) if key in sums else value
    return sums


def in_slices(count: Callable[..., Any], slices: int, *args: object) -> Iterator[tuple[int, Any]]:
    """Yield the matrix that `count` returns, in numbered slices of rows, and then its sums."""
    counts, sums = count(*args)
    cuts = [number * counts.shape[0] // slices for number in range(slices + 1)]
    yield from enumerate(counts[start:stop] for start, stop in pairwise(cuts))
    yield slices, sums


def add_slices(first: Any, second: Any) -> Any:
    if isinstance(first, tuple):
        return tuple(own + other for own, other in zip(first, second, strict=True))
    return first + second


# Files: what a task does for the client, in place of Hadoop.

_CODECS = {"gz": "gzip", "deflate": "gzip", "bz2": "bz2", "zst": "zstd"}
_HADOOP_ONLY_CODECS = ("snappy", "lz4")
_GLOB_PART = re.compile(r"\\.|\[[^\]]+\]|.", re.DOTALL)
_AS_REGEX = {"*": ".*", "?": ".", "{": "(?:", "}": ")"}


def run_call(call: bytes) -> tuple[Any, Exception | None]:
    """Return a pickled call's result or its error. If raised, Spark would retry it and wrap it."""
    try:
        work, arguments = pickle.loads(call)
        return work(*arguments), None
    except (OSError, InputError) as error:
        return None, error


def children(folder: Location) -> list[Entry]:
    return [*folder.children()]


def join_pieces(pieces: Sequence[Location], last: bytes, file: Location) -> None:
    file.write_chunks(chain((piece.read() for piece in pieces), [last]))
    for piece in pieces:
        piece.delete()


def unpacked(file: ArrowLocation) -> pa.NativeFile:
    """Open a file, undoing the compression that its name implies."""
    if (ending := file.name.rpartition(".")[2]) in _HADOOP_ONLY_CODECS:
        raise InputError(
            f"Over Spark Connect, {file} cannot be read: .{ending} is a compression of Hadoop's "
            "own. Use gzip, bzip2 or zstd, or read it as a table."
        )
    return file.stream(_CODECS.get(ending))


def unpacked_head(file: ArrowLocation, size: int) -> bytes:
    with unpacked(file) as stream:
        return stream.read(size)


def _regex_parts(glob: str) -> Iterator[str]:
    depth = 0
    for part in _GLOB_PART.findall(glob):
        depth += {"{": 1, "}": -1}.get(part, 0)
        if len(part) > 1 and part[0] == "[":
            yield re.sub(r"^\[!", "[^", part)
        else:
            yield "|" if part == "," and depth else _AS_REGEX.get(part, re.escape(part[-1]))


def _matches_in(folder: Location, glob: str) -> list[Location]:
    if not GLOB_CHARACTER.search(glob):
        return [folder / glob]
    entry, regex = folder.entry(), "".join(_regex_parts(glob))
    listing = folder.children() if entry and entry.is_folder else ()
    return [folder / child.name for child in listing if re.fullmatch(regex, child.name)]


def matching_paths(pattern: Location) -> list[str]:
    """Return the paths that match a pattern, by the rules of Hadoop's globs."""
    found = [replace(pattern, path="/")]
    try:
        for glob in pattern.path.split("/"):
            found = [*chain(*in_parallel(partial(_matches_in, glob=glob), found))]
    except re.error as error:
        raise OSError(f"it is not a valid pattern ({error})") from None
    return sorted(each.path for each in found if each.entry())
