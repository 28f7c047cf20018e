"""What tasks do for a Spark Connect client: carry Python objects, and work on files."""

import io
import pickle
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import pyarrow as pa

from topicscan_udfs.errors import InputError
from topicscan_udfs.runtime.locations import (
    GLOB_CHARACTER,
    ArrowLocation,
    Entry,
    Location,
    in_parallel,
)

KEY, PARCEL = "key", "parcel"
PARCELS = f"{KEY} long, {PARCEL} binary"  # a frame with a row for each object
PIECES = "piece binary"  # a frame whose rows, end to end, are some objects

_PIECE_BYTES = 4 << 20  # Connect limits the size of a row.
_MOST_KEPT = 2

_kept: dict[str, Any] = {}


def opened(name: str, read: Callable[[], bytes]) -> Any:
    """A worker keeps the values that it used last, so it loads and prepares a model once."""
    _kept[name] = _kept.pop(name) if name in _kept else pickle.loads(read())
    for old in [*_kept][:-_MOST_KEPT]:
        del _kept[old]
    return _kept[name]


def rows_in(batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[Any, ...]]:
    for batch in batches:
        yield from zip(*(column.to_pylist() for column in batch.columns), strict=True)


def as_parcels(pairs: Iterable[tuple[int, Any]]) -> Iterator[pa.RecordBatch]:
    for key, value in pairs:
        yield pa.record_batch({KEY: pa.array([key], pa.int64()), PARCEL: [pickle.dumps(value)]})


def from_parcels(batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[int, Any]]:
    return ((key, pickle.loads(parcel)) for key, parcel in rows_in(batches))


def as_pieces(values: Iterable[Any]) -> Iterator[pa.RecordBatch]:
    for data in map(pickle.dumps, values):
        for start in range(0, len(data), _PIECE_BYTES):
            yield pa.record_batch({"piece": [data[start : start + _PIECE_BYTES]]})


def from_pieces(pieces: pa.Table) -> list[Any]:
    data = b"".join(pieces["piece"].to_pylist())
    stream, values = io.BytesIO(data), []
    while stream.tell() < len(data):
        values.append(pickle.load(stream))
    return values


def combined(pairs: Iterable[tuple[int, Any]], add: Callable[[Any, Any], Any]) -> dict[int, Any]:
    sums: dict[int, Any] = {}
    for key, value in pairs:
        sums[key] = add(sums[key], value) if key in sums else value
    return sums


def in_slices(count: Callable[..., Any], slices: int, *arguments: Any) -> Iterator[tuple[int, Any]]:
    """The matrix that `count` gives, by slice of its rows, and then its other sums."""
    counts, sums = count(*arguments)
    cuts = [number * counts.shape[0] // slices for number in range(slices + 1)]
    yield from ((number, counts[cuts[number] : cuts[number + 1]]) for number in range(slices))
    yield slices, sums


def add_slices(first: Any, second: Any) -> Any:
    if isinstance(first, tuple):
        return tuple(own + other for own, other in zip(first, second, strict=True))
    return first + second


# What a task does with files for a Connect client, in place of Hadoop.


_CODECS = {"gz": "gzip", "deflate": "gzip", "bz2": "bz2", "zst": "zstd"}
_ONLY_HADOOPS = ("snappy", "lz4")
_GLOB_PART = re.compile(r"\\.|\[[^\]]+\]|.", re.DOTALL)
_AS_REGEX = {"*": ".*", "?": ".", "{": "(?:", "}": ")"}


def run(errand: bytes) -> tuple[Any, Exception | None]:
    """The result, or else the fault, which as a task's own would be tried again and wrapped up."""
    try:
        work, arguments = pickle.loads(errand)
        return work(*arguments), None
    except (OSError, InputError) as error:
        return None, error


def children(folder: Location) -> list[Entry]:
    return [*folder.children()]


def join(pieces: Sequence[Location], last: bytes, file: Location) -> None:
    file.write_chunks(chain((piece.read() for piece in pieces), [last]))
    for piece in pieces:
        piece.delete()


def unpacked(file: ArrowLocation) -> pa.NativeFile:
    if (ending := file.name.rpartition(".")[2]) in _ONLY_HADOOPS:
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
        depth += (part == "{") - (part == "}")
        if len(part) > 1 and part[0] == "[":
            yield re.sub(r"^\[!", "[^", part)
        else:
            yield "|" if part == "," and depth else _AS_REGEX.get(part, re.escape(part[-1]))


def matching_paths(pattern: Location) -> list[str]:
    """By the rules of Hadoop's patterns."""

    def below(folder: Location, glob: str) -> list[Location]:
        if not GLOB_CHARACTER.search(glob):
            return [folder / glob]
        names = (
            (e.name for e in folder.children()) if (it := folder.entry()) and it.is_folder else ()
        )
        return [folder / name for name in names if re.fullmatch("".join(_regex_parts(glob)), name)]

    found = [replace(pattern, path="/")]
    try:
        for glob in pattern.path.split("/"):
            levels = in_parallel(lambda pair: below(*pair), [(each, glob) for each in found])
            found = [*chain(*levels)]
    except re.error as error:
        raise OSError(f"it is not a valid pattern ({error})") from None
    return sorted(each.path for each in found if each.entry())
