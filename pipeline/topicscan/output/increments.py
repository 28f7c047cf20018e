"""Plan an incremental run, in a folder or in a table: what it reads, leaves alone and removes.

A unit is what is replaced as a whole: a partition folder, or a shard where there are none. A table
knows the shard of each row, so its units are always shards.
"""

import hashlib
import json
import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace

import pyarrow as pa
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from topicscan.input.files import is_table
from topicscan.input.shards import Shard
from topicscan.input.small_files import OUTPUT_VERSION
from topicscan.input.source import MATCHES, Source
from topicscan.output.records import STATE, UNRECORDED, Output, json_bytes
from topicscan.spark.cluster import from_arrow, refuse, spark_progress
from topicscan.spark.driver import Summary
from topicscan.spark.jobs import UNIT, Corpus, column
from topicscan.spark.progress import log
from topicscan_udfs import SAMPLER_VERSION
from topicscan_udfs.errors import InputError
from topicscan_udfs.readers.layout import plain_name
from topicscan_udfs.runtime.locations import Location

_LISTS = "choice of --lists"


@dataclass
class Unit:
    # The signature of each shard that it has rows of. None once a run has seen that it is gone.
    shards: dict[str, list[int] | None]
    where: str | None = None  # the last condition on its rows; None if it has them all
    is_mixed: bool = False  # whether it may have other rows too, of an earlier condition


@dataclass
class State:
    """What an incremental output remembers of its input."""

    decisive: Summary  # what must stay the same, by the name that a message gives it
    keys: list[str]  # of the partition folders
    units: dict[str, Unit] = field(default_factory=dict)
    names: list[str] = field(default_factory=list)  # of the id and the kept columns
    last_drift: Summary | None = None

    @property
    def derives_ids(self) -> bool:
        return self.decisive["kind of ids"] == "derived"

    def check_same(self, decisive: Summary, output: object) -> None:
        """Refuse choices that differ from those of earlier runs, and record new ones."""
        is_stored = bool(self.decisive)
        for name, value in json.loads(json_bytes(decisive)).items():
            usual = UNRECORDED.get(name, value) if is_stored else value
            if (earlier := self.decisive.setdefault(name, usual)) != value:
                change = f": {earlier}, not {value}" if len(f"{earlier}{value}") < 500 else ""
                raise InputError(
                    f"{output} was made with another {name}{change}. --incremental does not mix "
                    "results: choose a new --out, or start afresh with --overwrite."
                )

    def resume(self, source: Source, output: Output, target: object) -> Source:
        """Check a run's choices, and return its source, set to read lists as earlier runs did."""
        # These are detected until a file needs them given. From then on they must stay.
        given = source.settings.model_dump(
            include={"format", "separator", "header_rows", "records"}
        )
        reading = {f"input.{key}": value for key, value in given.items()}
        fixed = {key: to for key, to in reading.items() if to is not None or key in self.decisive}
        self.check_same(decisive_of(source, output) | fixed, target)
        # Tokens are judged anew, so that sentences among them are refused.
        if self.decisive.get(_LISTS) == "passages" and not source.settings.lists:
            return replace(source, settings=source.settings.but(lists="passages"))
        return source

    def check_kinds(self, source: Source, corpus: Corpus, target: object) -> None:
        """Refuse ids or lists that have turned out to be of another kind than in earlier runs."""
        ids = "derived" if source.derives_ids else "given"
        lists = "tokens" if corpus.ready_tokens else "passages"
        self.check_same({"kind of ids": ids, _LISTS: lists}, target)

    def unit_of(self, relative: str) -> str:
        if not self.keys:
            return relative
        return "/".join(folder for folder in relative.split("/")[:-1] if "=" in folder)

    def unit_column(self, relative: Column) -> Column:
        """Return the hash of each path's unit, as `unit_hash` gives it."""
        if self.keys:
            folders = F.split(F.regexp_replace(relative, "[^/]*$", ""), "/")
            relative = F.array_join(F.filter(folders, lambda name: name.contains("=")), "/")
        return F.md5(relative)

    def by_unit(self, shards: Sequence[Shard]) -> dict[str, list[Shard]]:
        units = defaultdict(list)
        for shard in shards:
            units[self.unit_of(shard.relative)].append(shard)
        return dict(units)

    def record(self) -> Summary:
        return {"format_version": OUTPUT_VERSION, **asdict(self)}


def signature(shard: Shard) -> list[int]:
    return [shard.size, shard.modified]


def unit_hash(unit: str) -> str:
    return hashlib.md5(unit.encode(), usedforsecurity=False).hexdigest()


def partition_keys(shards: Sequence[Shard]) -> list[str]:
    """Return the keys of the partition folders: none, unless all shards have the same."""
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


def decisive_of(source: Source, output: Output) -> Summary:
    """Return the choices that all the runs of one incremental output must share."""
    path, options = source.path, source.settings
    texts, kept = [*map(plain_name, options.text_columns)], sorted(map(plain_name, options.keep))
    reading = {"encoding", "quoted", "escape", "sheet"}
    return {
        "input": path.casefold() if is_table(path) else str(source.locate(path).real()),
        "command": output.kind,
        **output.decisive,
        "sampler version": SAMPLER_VERSION,
        "text column": texts if len(texts) > 1 else texts[0],
        "set of columns": [plain_name(options.id_column or "id"), kept],
        "way to read the files": options.model_dump(include=reading, exclude_none=True),
    }


# The plan: which units a run reads, leaves alone or removes.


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
        """Return whether the unit may have rows outside the condition."""
        return bool(self.where) and (old.is_mixed or old.where != self.where)

    def redone_files(self, source: Source) -> list[str]:
        """Return the paths of the files whose earlier rejects go."""
        names = [*(shard.relative for shard in self.shards), *self.pruned, *self.moved]
        return [str(source.listing.root / name) for name in names]

    def report(self, source: Source) -> Summary:
        """Say what became of the files that are gone, and return the counts for the record."""
        if self.moved:
            message = "The rows of %s input file(s), such as %s, have moved to other files."
            log.info(message, f"{len(self.moved):,}", self.moved[0])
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


def _has_changed(old: Unit, shards: list[Shard]) -> bool:
    return any(old.shards.get(shard.relative) != signature(shard) for shard in shards)


def _is_stale(old: Unit | None, shards: list[Shard], where: str | None) -> bool:
    if not old or old.where not in (None, where):
        return True
    lost = old.shards.keys() - {shard.relative for shard in shards}
    return _has_changed(old, shards) or any(old.shards[name] for name in lost)


def _with_matching_rows(source: Source, state: State, units: dict[str, list[Shard]]) -> set[str]:
    part = source.only([shard for shards in units.values() for shard in shards])
    found = part.corpus.frame.select(state.unit_column(part.relative_path()).alias(UNIT)).distinct()
    hashes = {row[UNIT] for row in found.collect()}
    return {name for name in units if unit_hash(name) in hashes}


def make_plan(source: Source, state: State, where: str | None, prune: bool) -> Plan:
    """Compare the input's shards with the state, and return what this run has to do."""
    present, on_disk = state.by_unit(source.shards), {shard.relative for shard in source.shards}
    gone = {
        name: missing
        for name, unit in state.units.items()
        if (missing := sorted(unit.shards.keys() - on_disk))
    }
    due = {name for name in present if _is_stale(state.units.get(name), present[name], where)}
    if prune:
        due |= gone.keys()

    if where and due:
        probed = source.only([shard for name in due for shard in present.get(name, [])])
        paths = {n: present[n][0].relative if n in present else gone[n][0] for n in due}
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


# The earlier rows that stay.


HASH = "_input_hash"  # of a row's content
ID = "_topicscan_id"  # a copy of the id, under a name that no input has
_Earlier = Callable[[Iterable[str]], DataFrame]  # the rows of some units, with UNIT and HASH

_ITS_UNIT = "_topicscan_unit"
_LEAST_SHARED = 3  # Two files can share fewer distinct rows by chance.
_KEY = ["origin", "name", "content"]  # Rows that agree in these cannot be told apart.
_ORIGINS = pa.schema(
    [(name, pa.string()) for name in ("unit", "shard", "partition")]
    + [(name, pa.bool_()) for name in ("is_gone", "is_recent", "is_read")]
)


def content_hash(rows: DataFrame, names: Sequence[str], more: Sequence[Column] = ()) -> Column:
    """Hash the named columns, and `more`. Tables store the result, so it must never change."""
    parts = []
    for name in names:
        kind = rows.schema[name].dataType.simpleString()
        is_hashable = not ("map<" in kind or "variant" in kind)
        value = column(name) if is_hashable else F.to_json(F.array(column(name)))
        parts += [column(name).isNull(), value]  # Spark's hash passes over a null.
    return F.xxhash64(*parts, *more)


def join_null_safe(rows: DataFrame, others: DataFrame, names: Sequence[str], how: str) -> DataFrame:
    """Join on the named columns, in which a null equals a null."""
    is_same = F.expr(" AND ".join(f"a.{name} <=> b.{name}" for name in names))
    return rows.alias("a").join(others.alias("b"), is_same, how)


def _partition(shard: str) -> str:
    return "/".join(name for name in posixpath.dirname(shard).split("/") if "=" in name)


def _origins(source: Source, state: State, plan: Plan, units: Iterable[str]) -> DataFrame:
    """Describe what a row can be traced to: its shard by a derived id, and otherwise its unit."""
    known = {shard: was for unit in state.units.values() for shard, was in unit.shards.items()}
    arrived = {tuple(signature(s)): s.relative for s in plan.shards if s.relative not in known}
    rows = []
    for unit in units:
        gone, read = plan.vanished.get(unit, []), plan.read.get(unit, [])
        shards = {*(state.units[unit].shards if unit in state.units else ())}
        shards |= {shard.relative for shard in read}
        key, is_read = unit_hash(unit), bool(read)
        is_gone = bool(gone) and (is_read or len(gone) == len(shards))
        rows.append([key, None, _partition(min(shards)), is_gone, False, is_read])
        for shard in shards if is_gone or read else ():
            # A file that is moved to another partition keeps its size and its time.
            current = arrived.get(tuple(known.get(shard) or ()), shard) if shard in gone else shard
            is_recent = bool(known.get(shard))
            rows.append([key, shard, _partition(current), shard in gone, is_recent, is_read])
    return from_arrow(source.spark, pa.table([*zip(*rows, strict=True)], schema=_ORIGINS))


def _traced(rows: DataFrame, origins: DataFrame) -> DataFrame:
    """Return each row as the struct `row`, with its origin and the columns of _KEY."""
    own_id = column(rows.columns[0]).cast("string")
    rows = rows.select(
        F.struct(*map(column, rows.columns)).alias("row"),
        own_id.alias("id"),
        F.col(UNIT).alias("unit"),
        F.regexp_replace(own_id, r"#\d+$", "").alias("named_shard"),
        F.col(HASH).alias("content"),
    )
    shards = origins.select("unit", F.col("shard").alias("named_shard"), F.lit(True).alias("known"))
    rows = rows.join(F.broadcast(shards), ["unit", "named_shard"], "left")
    origin = F.coalesce("shard", "unit")
    described = origins.withColumn("origin", origin).drop("unit")
    is_derived = F.col("known").isNotNull()
    return (
        rows.withColumn("origin", F.when(is_derived, F.col("named_shard")).otherwise(F.col("unit")))
        .join(F.broadcast(described), "origin")
        .withColumn("is_derived", is_derived)
        # With no id of its own, a row in another partition is another row.
        .withColumn("name", F.when(is_derived, F.col("partition")).otherwise(F.col("id")))
    )


def _moves(old: DataFrame, new: DataFrame | None) -> DataFrame:
    """Count the rows of vanished shards that are `gone`, and that have `moved`, by _KEY.

    A row has moved if a new row has its id and its content. A derived id names the row's position,
    and changes with it. Content alone proves nothing, since two people may both write "Thanks", so
    such rows have moved only if the rest of their file agrees. In doubt, a row stays.
    """
    role = F.when(F.col("is_gone"), "gone").when(F.col("is_read"), "replaced").otherwise("held")
    rows = old.withColumn("role", role)
    if new is not None:
        rows = rows.unionByName(new.withColumn("role", F.lit("new")))
    roles = ("gone", "replaced", "held", "new")
    counts = rows.groupBy(*_KEY, "partition", "is_derived", "is_recent").agg(
        *(F.count_if(F.col("role") == each).alias(each) for each in roles)
    )
    alike = Window.partitionBy("is_derived", "name", "content")
    namesakes = Window.partitionBy("is_derived", "name", "partition", "derived_content")
    origin, is_derived = Window.partitionBy("origin"), F.col("is_derived")
    gone, replaced, held, new_rows = (F.col(each) for each in roles)
    all_gone, gained = F.sum(gone).over(alike), F.sum(new_rows - replaced).over(alike)
    is_present = F.sum(new_rows + held).over(alike) > 0
    is_shared = (all_gone > 0) & F.when(is_derived, all_gone == gained).otherwise(is_present)
    is_new = F.sum(new_rows).over(alike) > 0
    content = F.when(is_derived, F.col("content"))  # to keep windows small
    counts = counts.withColumns(
        {"gained": gained, "is_new": is_new, "is_shared": is_shared, "derived_content": content}
    )
    shared, distinct = F.count_if("is_shared").over(origin), F.count("*").over(origin)
    # Most of a copy's rows are on both sides: in vanished shards, and in present ones.
    is_mostly_shared = (shared >= _LEAST_SHARED) & (2 * shared > distinct)
    is_whole = F.col("is_recent") & F.bool_and(gone <= F.col("gained")).over(origin)
    has_namesake = (gone > 0) & (F.sum(new_rows).over(namesakes) > 0)
    counts = counts.withColumns(
        {"is_copy": is_mostly_shared, "is_whole": is_whole, "has_namesake": has_namesake}
    )
    is_copy, is_new = F.col("is_copy"), F.col("is_new") & (gone > 0)
    # Where ids start again in each file, a few rows have the same id and result by chance.
    clashes = F.count_if(F.col("has_namesake") & ~is_new).over(origin)
    is_partitioned = F.col("partition") != ""
    is_found = is_new & (is_partitioned | (F.count_if(is_new).over(origin) > clashes))
    # Ids may start again in each file, so an id alone needs a partition or a copy to vouch for it.
    is_edited = (
        (F.sum(gone + replaced + held).over(namesakes) == 1)
        & (F.sum(new_rows).over(namesakes) == 1)
        & (is_partitioned | F.bool_or(is_copy).over(namesakes))
    )
    is_in_copy = F.col("is_shared") & F.bool_or(is_copy & (new_rows > 0)).over(alike)
    has_moved = F.when(is_derived, F.col("is_whole") | is_copy | is_in_copy).otherwise(
        is_found | (F.col("is_shared") & is_copy) | is_edited
    )
    counts = counts.withColumn("claimed", F.when(has_moved, gone).otherwise(0)).where(gone > 0)
    # Each new row with a derived id stands for just one earlier row.
    in_turn = alike.orderBy(F.desc("is_whole"), F.desc("is_copy"), "origin")
    claimed = F.col("claimed")
    room = F.greatest(F.col("gained") - (F.sum(claimed).over(in_turn) - claimed), F.lit(0))
    moved = F.when(is_derived, F.least(claimed, room)).otherwise(claimed)
    return counts.select(*_KEY, gone, moved.alias("moved"))


def _note_moves(plan: Plan, moves: DataFrame) -> None:
    """Put in the plan which shards have no rows left, and which units have lost some."""
    sums = moves.groupBy("origin").sum("gone", "moved").collect()
    left = {origin: gone - moved for origin, gone, moved in sums}
    touched = {origin for origin, _, moved in sums if moved}
    for unit, shards in [*plan.vanished.items()]:
        if touched.isdisjoint([unit_hash(unit), *shards]):
            continue
        staying = [shard for shard in shards if left.get(shard) or left.get(unit_hash(unit))]
        plan.moved += sorted({*shards} - {*staying})
        if staying:
            plan.vanished[unit] = staying
        else:
            del plan.vanished[unit]
        if unit not in plan.read:
            (plan.thinned if staying else plan.removed).append(unit)


def _rows_not_moved(
    source: Source, state: State, plan: Plan, earlier: _Earlier, new: DataFrame | None
) -> DataFrame | None:
    """Return the rows of vanished shards that stay in the units that are written anew."""
    is_recent = any(state.units[u].shards[s] for u, gone in plan.vanished.items() for s in gone)
    if not (plan.vanished and (plan.read or is_recent)):
        return None
    # The copy of a file may have been read in an earlier run, before the file itself went.
    others = state.units if is_recent and not state.derives_ids else ()
    units = {*plan.vanished, *others, *(plan.read.keys() & state.units.keys())}
    origins = _origins(source, state, plan, {*units, *plan.read})
    moves = _moves(_traced(earlier(units), origins), None if new is None else _traced(new, origins))
    with spark_progress(source.spark, "Looking for the rows of files that are gone"):
        _note_moves(plan, moves)
    if not (kept := plan.vanished.keys() & plan.rewritten):
        return None
    number = F.row_number().over(Window.partitionBy(*_KEY).orderBy("id"))
    rows = _traced(earlier(kept), origins).where("is_gone").withColumn("number", number)
    return join_null_safe(rows, moves, _KEY, "inner").where("number > moved").select("row.*")


def _rows_outside_where(
    source: Source, state: State, plan: Plan, earlier: _Earlier
) -> DataFrame | None:
    """Return the earlier rows of the units read whose ids are there still, but do not match."""
    known = [name for name in plan.read if name in state.units and plan.where]
    mixed = [name for name in known if plan.is_mixed(state.units[name])]
    for name in mixed if state.derives_ids else ():
        if _has_changed(state.units[name], plan.read[name]):
            raise InputError(
                f"{name} has changed, and its derived ids with it, so its earlier rows outside "
                "--where cannot be found. Leave --where out."
            )
    if not (units := mixed if state.derives_ids else known):
        return None
    part = source.only(plan.shards)
    rows, ids = earlier(units), part.ids()
    own_id = column(rows.columns[0])
    unit = state.unit_column(part.relative_path()).alias(_ITS_UNIT)
    by_id = ids.groupBy(column(ids.columns[0]).alias(ID), unit)
    now = by_id.agg(F.count("*").alias("_now"), F.count_if(MATCHES).alias("_inside"))
    joined = rows.join(now, own_id.eqNullSafe(F.col(ID)) & (F.col(UNIT) == F.col(_ITS_UNIT)))
    ambiguity = refuse(
        "Rows inside and outside --where share the id ",
        F.coalesce(own_id.cast("string"), F.lit("null")),
        ", so their earlier results cannot be told apart. Leave --where out.",
    )
    inside, is_mixed = F.col("_inside"), F.col(UNIT).isin([*map(unit_hash, mixed)])
    stays = F.when(is_mixed & inside.between(1, F.col("_now") - 1), ambiguity)
    return joined.where(stays.otherwise(inside == 0)).select(*map(column, rows.columns))


def rows_that_stay(
    source: Source, state: State, plan: Plan, earlier: _Earlier, new: DataFrame | None
) -> DataFrame | None:
    """Return the earlier rows that stay in `plan.rewritten`, and complete the plan.

    Those are the rows outside --where, and the rows of vanished shards that have not moved to
    others, as when files are compacted or renamed. `new`, this run's rows, is needed only for that.
    """
    not_moved = _rows_not_moved(source, state, plan, earlier, new)
    outside = _rows_outside_where(source, state, plan, earlier)
    if not_moved is None or outside is None:
        return outside if not_moved is None else not_moved
    # A partition's rows are not traced to shards by their own ids, so a row may be in both.
    keys = [outside.columns[0], UNIT]
    ids = outside.select(*map(column, keys)).toDF(ID, _ITS_UNIT)
    is_same = column(keys[0]).eqNullSafe(F.col(ID)) & (F.col(UNIT) == F.col(_ITS_UNIT))
    return outside.unionByName(not_moved.join(ids, is_same, "anti"))
