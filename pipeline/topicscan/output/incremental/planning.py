"""Decide which units a run reads, leaves alone or removes, in a folder or in a table."""

from dataclasses import dataclass, field

from topicscan.engine.corpus import UNIT
from topicscan.engine.facts import Summary
from topicscan.engine.progress import log
from topicscan.input.shards import Shard
from topicscan.input.source import Source
from topicscan.output.incremental.state import State, Unit, signature, unit_hash
from topicscan_udfs.errors import InputError


@dataclass
class Plan:
    where: str | None = None  # --where, unless it picks whole partitions
    read: dict[str, list[Shard]] = field(default_factory=dict)
    removed: list[str] = field(default_factory=list)
    vanished: dict[str, list[str]] = field(default_factory=dict)  # shards whose rows stay, by unit
    pruned: list[str] = field(default_factory=list)  # shards whose rows go
    # These two are known only when the new rows have been compared with the earlier ones.
    moved: list[str] = field(default_factory=list)  # shards whose rows are all in others now
    thinned: list[str] = field(default_factory=list)  # units that lose rows without being read

    @property
    def shards(self) -> list[Shard]:
        return [shard for shards in self.read.values() for shard in shards]

    @property
    def rewritten(self) -> list[str]:
        """The units whose rows are written anew."""
        return [*self.read, *self.thinned]

    def is_mixed(self, old: Unit) -> bool:
        """Whether the unit may have rows outside the condition."""
        return bool(self.where) and (old.is_mixed or old.where != self.where)

    def redone_files(self, source: Source) -> list[str]:
        """Return the paths of the files whose earlier rejects go."""
        names = [*(shard.relative for shard in self.shards), *self.pruned, *self.moved]
        return [str(source.listing.root / name) for name in names]

    def report(self, source: Source) -> Summary:
        """Say what became of the files that are gone, and return the counts for the record."""
        if self.moved:
            log.info(
                "The rows of %s input file(s), such as %s, have moved to other files.",
                f"{len(self.moved):,}",
                self.moved[0],
            )
        if vanished := [shard for shards in self.vanished.values() for shard in shards]:
            log.warning(
                "%s input file(s), such as %s, are gone. Their rows stay until a run with --prune.",
                f"{len(vanished):,}",
                vanished[0],
            )
        return {
            "files_read": len(self.shards),
            "files_skipped": len(source.shards) - len(self.shards),
            "files_vanished": len(vanished),
            "files_pruned": len(self.pruned),
        }

    def advance(self, state: State) -> None:
        """Make the state that of the finished run."""
        for name in self.removed:
            del state.units[name]
        for name, shards in self.read.items():
            old = state.units.get(name, Unit({}, self.where))
            present = {shard.relative: signature(shard) for shard in shards}
            state.units[name] = Unit({**present}, self.where, self.is_mixed(old))
        for name, gone in self.vanished.items():
            state.units[name].shards |= dict.fromkeys(gone)


def _is_stale(old: Unit | None, shards: list[Shard], where: str | None) -> bool:
    if not old or old.where not in (None, where):
        return True
    lost = old.shards.keys() - {shard.relative for shard in shards}
    return has_changed(old, shards) or any(old.shards[name] for name in lost)


def has_changed(old: Unit, shards: list[Shard]) -> bool:
    return any(old.shards.get(shard.relative) != signature(shard) for shard in shards)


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
        matching = probed.matching_folders([*paths.values()])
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
