"""The files of an incremental output. Each is named for its unit, and for the run that made it."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from uuid import uuid4

from topicscan.output.incremental.state import State, unit_hash
from topicscan_udfs.engine.locations import Location
from topicscan_udfs.engine.trees import Tree, visible_trees, write_files

_NAME = re.compile(r"part-([0-9a-f]{32})-.*")


def unit_files(output: Tree, units: Iterable[str]) -> list[str]:
    hashes = set(map(unit_hash, units))
    found = ((path, _NAME.fullmatch(entry.name)) for path, entry in output.items())
    return [path for path, name in found if name and name[1] in hashes]


def new_files(
    work: Location, written: Sequence[Location], state: State, units: Sequence[str], empty: bytes
) -> dict[str, str]:
    """The moves for the files that Spark has `written`, in folders that end in a unit's hash.

    A unit with no rows gets the `empty` file, so that readers always find the schema.
    """
    files, run, hashes = defaultdict(list), uuid4().hex[:8], [*map(unit_hash, units)]
    for folder, found in zip(written, work.there(visible_trees, written), strict=True):
        for path in (path for path, entry in found.items() if entry.name.startswith("part-")):
            source = (folder / path).path.removeprefix(work.path + "/")
            files[posixpath.dirname(path).rpartition("=")[2]].append(source)
    if bare := {name: empty for name in hashes if name not in files}:
        work.there(write_files, work / "empty", bare)
    return {
        posixpath.join(unit if state.keys else "", f"part-{name}-{run}-{number}.parquet"): source
        for unit, name in zip(units, hashes, strict=True)
        for number, source in enumerate(files[name] or [f"empty/{name}"])
    }
