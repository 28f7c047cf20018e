"""Replace an output's units in place, so that the next run can finish what a killed one began.

The new files are gathered in `_pending`. Once its journal is written the change is decided, and
every later step can be repeated.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from topicscan.engine.locations import Location
from topicscan.input.records import RUN_RECORD
from topicscan.output.files import json_bytes
from topicscan.output.folders import PENDING, REJECTS, STATE, write_record
from topicscan.output.incremental.state import State, unit_hash

_JOURNAL = "journal.json"


def _data_files(folder: Location) -> list[Location]:
    entries = sorted(folder.children()) if folder.entry() else []
    return [folder / entry.name for entry in entries if entry.name.startswith("part-")]


def unit_files(folder: Location, state: State, units: Iterable[str]) -> list[Location]:
    if state.keys:
        return [file for unit in units for file in _data_files(folder / unit)]
    hashes = set(map(unit_hash, units))
    return [file for file in _data_files(folder) if file.name.split("-")[1] in hashes]


def gather(
    units: Sequence[str], written: Sequence[Location], empty: bytes, staged: Location, run: str
) -> None:
    """Move files from folders of `written` that end in a unit's hash to one folder for each unit.

    A unit with no rows gets the `empty` file, so that readers always find the schema.
    """
    files: dict[str, list[Location]] = defaultdict(list)
    for folder in filter(lambda folder: folder.entry(), written):
        for entry in folder.children():
            if entry.is_folder:
                files[entry.name.rpartition("=")[2]] += _data_files(folder / entry.name)
    for name in map(unit_hash, units):
        (staged / name).make_folder()
        for number, file in enumerate(files[name]):
            file.rename(staged / name / f"part-{name}-{run}-{number}.parquet")
        if not files[name]:
            (staged / name / f"part-{name}-{run}-0.parquet").write(empty)


def _replace_folder(new: Location | None, folder: Location, trash: Location) -> None:
    if new and not new.entry():  # It has been moved in already.
        return
    if folder.entry():
        if trash.entry():  # An object store was stopped in the middle of this rename.
            trash.delete()
        folder.rename(trash)
    if new:
        folder.parent.make_folder()
        new.rename(folder)


def _replace_partitions(folder: Location, journal: dict[str, Any]) -> None:
    for unit in [*journal["replaced"], *journal["removed"]]:
        new = folder / PENDING / unit_hash(unit)
        is_replaced = unit not in journal["removed"]
        _replace_folder(
            new if is_replaced else None, folder / unit, folder / PENDING / f"old-{new.name}"
        )


def _replace_shards(folder: Location, journal: dict[str, Any]) -> None:
    earlier = defaultdict(list)
    for file in _data_files(folder):
        if journal["run"] not in file.name:
            earlier[file.name.split("-")[1]].append(file)
    for name in map(unit_hash, [*journal["replaced"], *journal["removed"]]):
        for file in earlier[name]:
            file.delete()
        for file in _data_files(folder / PENDING / name):
            file.rename(folder / file.name)


def finish_pending(folder: Location) -> None:
    if not (pending := folder / PENDING).entry():
        return
    try:
        journal = json.loads((pending / _JOURNAL).read()) if (pending / _JOURNAL).entry() else None
    except ValueError:  # It was being written, so nothing has changed yet.
        journal = None
    if journal:
        if (folder / RUN_RECORD).entry():
            (folder / RUN_RECORD).delete()
        (_replace_partitions if journal["state"]["keys"] else _replace_shards)(folder, journal)
        _replace_folder(pending / REJECTS, folder / REJECTS, pending / "old-rejects")
        (folder / STATE).parent.make_folder()
        (folder / STATE).write(json_bytes(journal["state"]))
        write_record(folder, journal["record"])
        (pending / _JOURNAL).delete()
    pending.delete()


def commit(staged: Location, folder: Location, journal: dict[str, Any]) -> None:
    """`journal` has the run's name, the units replaced and removed, the state and the record."""
    folder.make_folder()
    staged.rename(folder / PENDING)
    (folder / PENDING / _JOURNAL).write(json_bytes(journal))
    finish_pending(folder)
