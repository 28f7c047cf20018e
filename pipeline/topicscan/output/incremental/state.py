"""What an incremental output remembers of its input.

A unit is what is replaced as a whole: a partition folder, or a shard where there are none. A table
knows the shard of each row, so its units are always shards.
"""

import hashlib
import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from pyspark.sql import Column
from pyspark.sql import functions as F

from topicscan.input.records import OUTPUT_VERSION
from topicscan.input.shards import Shard
from topicscan.output.files import json_bytes
from topicscan.output.folders import STATE
from topicscan.output.outputs import UNRECORDED
from topicscan_udfs.engine.locations import Location
from topicscan_udfs.errors import InputError


@dataclass
class Unit:
    # The signature of each shard that it has rows of. None once a run has seen that it is gone.
    shards: dict[str, list[int] | None]
    where: str | None = None  # the last condition on its rows; None if it has them all
    is_mixed: bool = False  # whether it may have other rows too, of an earlier condition


@dataclass
class State:
    decisive: dict[str, Any]  # what must stay the same, by the name that a message gives it
    keys: list[str]  # of the partition folders
    units: dict[str, Unit] = field(default_factory=dict)
    names: list[str] = field(default_factory=list)  # of the id and the kept columns
    last_drift: dict[str, Any] | None = None

    @property
    def derives_ids(self) -> bool:
        return self.decisive["kind of ids"] == "derived"

    def check_same(self, decisive: dict[str, Any], output: object) -> None:
        is_stored = bool(self.decisive)
        for name, value in json.loads(json_bytes(decisive)).items():
            usual = UNRECORDED.get(name, value) if is_stored else value
            if (earlier := self.decisive.setdefault(name, usual)) != value:
                change = f": {earlier}, not {value}" if len(f"{earlier}{value}") < 500 else ""
                raise InputError(
                    f"{output} was made with another {name}{change}. --incremental does not mix "
                    "results: choose a new --out, or start afresh with --overwrite."
                )

    def unit_of(self, relative: str) -> str:
        if not self.keys:
            return relative
        return "/".join(folder for folder in relative.split("/")[:-1] if "=" in folder)

    def unit_column(self, relative: Column) -> Column:
        if self.keys:
            folders = F.split(F.regexp_replace(relative, "[^/]*$", ""), "/")
            relative = F.array_join(F.filter(folders, lambda name: name.contains("=")), "/")
        return F.md5(relative)

    def by_unit(self, shards: Sequence[Shard]) -> dict[str, list[Shard]]:
        units = defaultdict(list)
        for shard in shards:
            units[self.unit_of(shard.relative)].append(shard)
        return dict(units)

    def record(self) -> dict[str, Any]:
        return {"format_version": OUTPUT_VERSION, **asdict(self)}


def signature(shard: Shard) -> list[int]:
    return [shard.size, shard.modified]


def unit_hash(unit: str) -> str:
    return hashlib.md5(unit.encode(), usedforsecurity=False).hexdigest()


def partition_keys(shards: Sequence[Shard]) -> list[str]:
    """None, unless every shard lies under the same ones."""
    layouts = {tuple(shard.partition) for shard in shards}
    return [*layouts.pop()] if len(layouts) == 1 else []


def read_state(folder: Location) -> State | None:
    if not (file := folder / STATE).entry():
        return None
    try:
        record = json.loads(file.read())
        if (version := record.pop("format_version")) <= OUTPUT_VERSION:
            units = {name: Unit(**unit) for name, unit in record.pop("units").items()}
            return State(**record, units=units)
    except (KeyError, TypeError, ValueError, AttributeError):
        raise InputError(
            f"{file} is damaged. Restore it, or start afresh with --overwrite."
        ) from None
    raise InputError(f"{folder} has the newer format version {version}. Upgrade topicscan.")
