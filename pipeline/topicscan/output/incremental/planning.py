"""Decide which units a run reads, which it leaves alone, and which it removes."""

from dataclasses import dataclass, field

from topicscan.engine.corpus import UNIT
from topicscan.input.shards import Shard
from topicscan.input.source import Source
from topicscan.output.incremental.state import State, Unit, unit_hash
from topicscan_udfs.errors import InputError


@dataclass
class Plan:
    where: str | None = None  # --where, unless it picks whole partitions
    read: dict[str, list[Shard]] = field(default_factory=dict)
    removed: list[str] = field(default_factory=list)
    vanished: dict[str, list[str]] = field(default_factory=dict)  # shards whose rows stay, by unit
    pruned: list[str] = field(default_factory=list)  # shards whose rows go

    @property
    def shards(self) -> list[Shard]:
        return [shard for shards in self.read.values() for shard in shards]

    def is_mixed(self, old: Unit) -> bool:
        """Whether the unit may have rows outside the condition."""
        return bool(self.where) and (old.is_mixed or old.where != self.where)

    def advance(self, state: State) -> None:
        """Make the state that of the finished run."""
        for name in self.removed:
            del state.units[name]
        for name, shards in self.read.items():
            old = state.units.get(name, Unit({}, self.where))
            kept = {relative: old.shards[relative] for relative in self.vanished.get(name, [])}
            state.units[name] = Unit(kept | _signatures(shards), self.where, self.is_mixed(old))


def _signatures(shards: list[Shard]) -> dict[str, list[int]]:
    return {shard.relative: [shard.size, shard.modified] for shard in shards}


def _is_stale(old: Unit | None, shards: list[Shard], where: str | None) -> bool:
    if not old or old.where not in (None, where):
        return True
    return has_changed(old, shards)


def has_changed(old: Unit, shards: list[Shard]) -> bool:
    return any(old.shards.get(name) != now for name, now in _signatures(shards).items())


def _with_matching_rows(source: Source, state: State, units: dict[str, list[Shard]]) -> set[str]:
    part = source.only([shard for shards in units.values() for shard in shards])
    found = part.corpus.frame.select(state.unit_column(part.relative_path()).alias(UNIT)).distinct()
    hashes = {row[UNIT] for row in found.collect()}
    return {name for name in units if unit_hash(name) in hashes}


def make_plan(source: Source, state: State, where: str | None, prune: bool) -> Plan:
    present, on_disk = state.by_unit(source.shards), {shard.relative for shard in source.shards}
    gone = {
        name: missing
        for name, unit in state.units.items()
        if (missing := sorted(unit.shards.keys() - on_disk))
    }
    due = {name for name in present if _is_stale(state.units.get(name), present[name], where)}
    due |= gone.keys() if prune else set()

    if where and due:
        probed = source.only([shard for name in due for shard in present.get(name, [])])
        paths = {
            name: (present[name][0].relative if name in present else gone[name][0]) for name in due
        }
        matching = probed.matching_folders([*paths.values()]) if state.keys else None
        if matching is not None:
            where, due = None, {name for name in due if paths[name] in matching}
    if where:
        old = {name: state.units[name] for name in due & state.units.keys()}
        others = {name for name, unit in old.items() if unit.where != where}
        if prune and any(name in others or old[name].is_mixed for name in old.keys() & gone):
            raise InputError(
                "--prune cannot tell which rows of a vanished file match --where. Leave --where "
                "out, or let it name partition folders alone."
            )
        if others:
            due -= others - _with_matching_rows(source, state, {n: present[n] for n in others})

    pruned = due & gone.keys() if prune else set()
    return Plan(
        where,
        {name: present[name] for name in sorted(due & present.keys())},
        sorted(due - present.keys()),
        {name: shards for name, shards in gone.items() if name not in pruned},
        [shard for name in sorted(pruned) for shard in gone[name]],
    )
