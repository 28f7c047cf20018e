"""Scan into a draft table, check what came out, and commit it in one transaction."""

import hashlib
import json
import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self
from uuid import uuid4

import pyarrow as pa
from pyspark.errors import AnalysisException
from pyspark.sql import Column, DataFrame, DataFrameWriterV2, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, DataType, MapType, StructType

from topicscan.input.files import TABLE_PREFIX, collect_rejects
from topicscan.input.small_files import OUTPUT_FORMAT, OUTPUT_VERSION, read_record
from topicscan.input.source import MATCHES, Source
from topicscan.output.drafts import Draft, publishing
from topicscan.output.increments import (
    HASH,
    ID,
    State,
    Unit,
    content_hash,
    join_null_safe,
    make_plan,
    rows_that_stay,
    signature,
)
from topicscan.output.records import Output, json_bytes, mark_complete, output_target
from topicscan.output.rows import (
    NO_REJECTS,
    idle_summary,
    summary_of,
    updated_rejects,
    warn_of_no_rows,
)
from topicscan.sections import OutputSettings
from topicscan.spark.cluster import (
    SPARK_ERRORS,
    default_format,
    first_sentence,
    from_arrow,
    property_of,
    spark_progress,
    to_arrow,
    write_faults,
)
from topicscan.spark.driver import Summary
from topicscan.spark.jobs import UNIT, Corpus, Results, column, quoted, run_over
from topicscan_udfs.errors import InputError
from topicscan_udfs.runtime.jobs import REJECT_COLUMNS, REJECTS_TABLE, TEXT

_PART = r"`((?:[^`]|``)+)`|([^.`]+)"
_WITH_TRANSACTIONS = ("delta", "iceberg")
_FORMAT, _VERSION, _OURS = "topicscan.format", "topicscan.format_version", "topicscan."
_CHOICES = "choices"  # JSON in hexadecimal, since Spark hides a property that says "token"
_NEEDS_MAPPING = re.compile(r"[ ,;{}()\n\t=]")  # in the name of a Delta table's column or field
_CONFLICT = re.compile(r"Concurrent\w+Exception|CommitFailedException|conflicting")
_SET_ASIDE = "topicscan_earlier"  # the suffix of a plain table while another takes its name
FILE, VERSION = "_input_file", "_input_version"  # columns of an incremental table


def _field_names(kind: DataType) -> Iterator[str]:
    """Yield the names of the fields at every depth."""
    if isinstance(kind, StructType):
        for field in kind:
            yield field.name
            yield from _field_names(field.dataType)
    elif isinstance(kind, ArrayType):
        yield from _field_names(kind.elementType)
    elif isinstance(kind, MapType):
        yield from _field_names(kind.keyType)
        yield from _field_names(kind.valueType)


@dataclass(frozen=True)
class OutputTable:
    """A table in a catalog, by the parts of its name. It may not exist yet."""

    spark: SparkSession
    parts: Sequence[str]

    @classmethod
    def named(cls, spark: SparkSession, out: str) -> Self:
        name = out.removeprefix(TABLE_PREFIX)
        if not re.fullmatch(rf"(?:{_PART})(?:\.(?:{_PART}))*", name):
            raise InputError(f"{out!r} is no table's name, such as table:catalog.schema.topics.")
        parts = [bare or ticked.replace("``", "`") for ticked, bare in re.findall(_PART, name)]
        return cls(spark, parts)

    def __str__(self) -> str:
        return TABLE_PREFIX + ".".join(self.parts)

    @property
    def sql_name(self) -> str:
        return quoted(*self.parts)

    def beside(self, suffix: str) -> Self:
        return replace(self, parts=[*self.parts[:-1], f"{self.parts[-1]}_{suffix}"])

    def read(self) -> DataFrame:
        return self.spark.table(self.sql_name)

    def exists(self) -> bool:
        return self.spark.catalog.tableExists(self.sql_name)

    @cached_property
    def format(self) -> str | None:
        """The format of its catalog's tables. None leaves the choice to an unknown catalog."""
        first = self.parts[0]
        is_catalog = len(self.parts) > 1 and property_of(self.spark, f"spark.sql.catalog.{first}")
        catalog = first if is_catalog else self.spark.catalog.currentCatalog()
        plugin = property_of(self.spark, f"spark.sql.catalog.{catalog}").lower()
        known = next((name for name in _WITH_TRANSACTIONS if name in plugin), None)
        default = None if plugin else default_format(self.spark)
        return known or (default and default.lower())

    @property
    def has_transactions(self) -> bool:
        return self.format in (None, *_WITH_TRANSACTIONS)

    def _properties(self) -> dict[str, str]:
        return dict(self.spark.sql(f"SHOW TBLPROPERTIES {self.sql_name}").collect())

    def is_ours(self) -> bool:
        return self.exists() and self._properties().get(_FORMAT) == OUTPUT_FORMAT

    def own_properties(self) -> dict[str, str] | None:
        """Return our properties, or None if there is no table. Somebody else's is refused."""
        if not self.exists():
            return None
        if (found := self._properties()).get(_FORMAT) != OUTPUT_FORMAT:
            raise InputError(
                f"{self} already exists, and topicscan did not make it. Not even --overwrite "
                "replaces other tables: drop it, or choose another name."
            )
        if int(version := found[_VERSION]) > OUTPUT_VERSION:
            raise InputError(f"{self} has the newer format version {version}. Upgrade topicscan.")
        return {key.removeprefix(_OURS): found[key] for key in found if key.startswith(_OURS)}

    def _writer(self, rows: DataFrame, facts: Mapping[str, str]) -> DataFrameWriterV2:
        properties = {_FORMAT: OUTPUT_FORMAT, _VERSION: str(OUTPUT_VERSION)}
        properties |= {_OURS + key: value for key, value in facts.items()}
        if self.format == "delta" and any(map(_NEEDS_MAPPING.search, _field_names(rows.schema))):
            properties["delta.columnMapping.mode"] = "name"
        writer = rows.writeTo(self.sql_name)
        if self.format:
            writer = writer.using(self.format)
        for key, value in properties.items():
            writer = writer.tableProperty(key, value)
        return writer

    def replace_with(self, rows: DataFrame, facts: Mapping[str, str]) -> None:
        """Make or replace the table. If that fails, the earlier one stays."""
        if self.has_transactions:
            # `create` would trip over the files of a killed run.
            self._writer(rows, facts).createOrReplace()
        elif not self.exists():
            self._writer(rows, facts).create()
        else:
            with self.draft() as draft:
                draft._writer(rows, facts).create()
                try:
                    self._rename(self.beside(_SET_ASIDE))
                    draft._rename(self)
                finally:
                    self.recover()

    def _rename(self, target: Self) -> None:
        self.spark.sql(f"ALTER TABLE {self.sql_name} RENAME TO {quoted(target.parts[-1])}")

    def recover(self) -> None:
        """Put back a table that was set aside, or drop it if another has taken its name."""
        if self.has_transactions or not (earlier := self.beside(_SET_ASIDE)).is_ours():
            return
        if self.exists():
            earlier.drop()
        else:
            earlier._rename(self)

    def drop(self) -> None:
        # Iceberg leaves the files behind without PURGE. It refuses PURGE where gc.enabled is
        # false, as in Nessie, whose own collector deletes them.
        is_iceberg = self.format == "iceberg" and self.exists()
        purges = is_iceberg and self._properties().get("gc.enabled", "true").lower() == "true"
        self.spark.sql(f"DROP TABLE IF EXISTS {self.sql_name} {'PURGE' if purges else ''}")

    def drop_left_drafts(self) -> None:
        """Drop the drafts that killed runs left, of this table and of its rejects."""
        namespace = f" IN {quoted(*self.parts[:-1])}" if len(self.parts) > 1 else ""
        suffix = "_((?:rejects_)?topicscan_[0-9a-f]{12})"
        named = re.compile(re.escape(self.parts[-1]) + suffix, re.IGNORECASE)
        with suppress(*SPARK_ERRORS):  # Some catalogs make a namespace with its first table.
            for row in self.spark.sql(f"SHOW TABLES{namespace}").collect():
                if found := named.fullmatch(row["tableName"]):
                    self.beside(found[1]).drop()

    @contextmanager
    def draft(self) -> Iterator[Self]:
        """Yield a temporary table beside this one, so that a run needs no folder of its own."""
        draft = self.beside(f"topicscan_{uuid4().hex[:12]}")
        try:
            yield draft
        finally:
            with suppress(*SPARK_ERRORS):  # The next run drops it.
                draft.drop()


# Incremental runs. A table's rows say what they were made from, so the state commits with them.


class _Update(NamedTuple):
    rows: DataFrame  # to insert
    stale: DataFrame | None = None  # the ID and FILE of more rows to delete than those
    facts: Summary | None = None
    redone: Sequence[str] | None = None  # the files whose earlier rejects go; None for all


class _Changes(NamedTuple):
    corpus: Corpus | None  # what is to be read
    update: Callable[[DataFrame], _Update] = _Update  # from its results


def _keys_of(rows: DataFrame) -> DataFrame:
    return rows.select(column(rows.columns[0]).alias(ID), FILE, HASH)


def _stamped(source: Source, file: Column) -> Corpus:
    """Return the corpus with FILE, HASH and an empty VERSION among its copied columns."""
    corpus = source.for_one_pass()
    content = content_hash(corpus.frame, [TEXT, *sorted(corpus.copied[1:], key=str.casefold)])
    stamps = {FILE: file, VERSION: F.lit(None).cast("string"), HASH: content}
    if clashes := stamps.keys() & {name.casefold() for name in corpus.copied}:
        raise InputError(f"The column name {clashes.pop()!r} is reserved. Leave it out of --keep.")
    return replace(corpus, frame=corpus.frame.withColumns(stamps), copied=[*corpus.copied, *stamps])


def _changes_in_table(source: Source, earlier: DataFrame | None, prune: bool) -> _Changes:
    """Plan for an input with no files: an id's rows are replaced if any is new or changed."""
    corpus = _stamped(source, F.lit(None).cast("string"))
    if earlier is None:
        return _Changes(corpus)
    old, frame = _keys_of(earlier), corpus.frame.withColumn(ID, column(corpus.copied[0]))
    ids = source.ids()
    present = ids.select(column(ids.columns[0]).alias(ID), MATCHES)
    if source.settings.where and not source.derives_ids:
        mixed = present.groupBy(ID).agg(F.count_distinct(MATCHES).alias("sides")).where("sides > 1")
        for row in join_null_safe(mixed, old, [ID], "semi").take(1):
            raise InputError(
                f"Rows inside and outside --where share the id {row[ID]}, so their earlier results "
                "cannot be told apart. Leave --where out."
            )

    def digests(rows: DataFrame) -> DataFrame:
        total = F.sum(F.col(HASH).cast("decimal(38, 0)"))
        return rows.groupBy(ID).agg(total.alias("total"), F.count("*").alias("size"))

    changed = join_null_safe(digests(frame), digests(old), [ID, "total", "size"], "anti")
    return _Changes(
        replace(corpus, frame=join_null_safe(frame, changed, [ID], "semi").drop(ID)),
        lambda new: _Update(new, join_null_safe(old, present, [ID], "anti") if prune else None),
    )


def _digest(where: str | None) -> str:
    return hashlib.sha256(where.encode()).hexdigest()[:8] if where else ""


def _version(size: int, modified: int, where: str | None) -> str:
    return f"{size}-{modified} {_digest(where)}".rstrip()


def _units_in(earlier: DataFrame, source: Source) -> dict[str, Unit]:
    """Read the state of each file from the VERSION of its rows."""
    where, now = source.settings.where, {s.relative: signature(s) for s in source.shards}
    conditions, found = {"": None, _digest(where): where}, defaultdict(list)
    for file, version in earlier.select(FILE, VERSION).distinct().collect():
        numbers, _, digest = (version or "").partition(" ")
        was = [*map(int, numbers.split("-", 1))] if numbers else None
        found[file].append((was, conditions.get(digest, digest)))
    units = {}
    for file, versions in found.items():
        # Rows outside a condition keep their version, so the one nearest to this run's counts.
        was, condition = max(
            versions, key=lambda v: (v[0] == now.get(file), not v[1], v[1] == where)
        )
        units[file] = Unit({file: was}, condition, len(versions) > 1)
    return units


def _changes_in_files(
    source: Source, state: State, earlier: DataFrame | None, prune: bool
) -> _Changes:
    """Plan as for a folder, with each file as a unit."""
    state.units = {} if earlier is None else _units_in(earlier, source)
    plan, corpus = make_plan(source, state, source.settings.where, prune), None
    if plan.read:
        part = source.only(plan.shards)
        corpus = _stamped(part, part.relative_path())
        files = [shard.relative for shard in plan.shards]
        versions = [_version(shard.size, shard.modified, plan.where) for shard in plan.shards]
        stamps = from_arrow(source.spark, pa.table({FILE: files, VERSION: versions}))
        corpus = replace(corpus, frame=corpus.frame.drop(VERSION).join(F.broadcast(stamps), FILE))

    def update(new: DataFrame) -> _Update:
        if earlier is None:
            return _Update(new, facts=plan.report(source))

        def rows_of(files: Iterable[str]) -> DataFrame:
            names = from_arrow(source.spark, pa.table({FILE: pa.array([*files], pa.string())}))
            rows = join_null_safe(earlier, F.broadcast(names), [FILE], "semi")
            return rows.withColumn(UNIT, F.md5(FILE))

        staying = rows_that_stay(source, state, plan, rows_of, new.withColumn(UNIT, F.md5(FILE)))
        if staying is not None:
            # A file that has lost rows must be read again if it comes back.
            version = F.when(~F.col(FILE).isin(plan.thinned), F.col(VERSION))
            new = new.unionByName(staying.drop(UNIT).withColumn(VERSION, version))
        stale = _keys_of(rows_of([*plan.rewritten, *plan.removed]))
        return _Update(new, stale, plan.report(source), plan.redone_files(source))

    return _Changes(corpus, update)


def merge(table: OutputTable, new: DataFrame, stale: DataFrame | None) -> None:
    """Delete the stale rows and insert the new ones, in one transaction.

    The new rows' own keys are deleted too, so a run that does the same again adds nothing.
    """
    keys = _keys_of(new).select(ID, FILE)
    keys = keys if stale is None else keys.union(stale.select(ID, FILE))
    deletions = keys.distinct().toDF("id", "file").withColumn("deletes", F.lit(True))
    numbered = [f"c{number}" for number in range(len(new.columns))]
    insertions = new.toDF(*numbered).withColumn("deletes", F.lit(False))
    changes = insertions.unionByName(deletions, allowMissingColumns=True)
    if changes.isEmpty():
        return
    with table.draft() as draft:  # Spark 4.1 cannot merge from a view of an Iceberg table.
        draft.replace_with(changes, {})
        table.spark.sql(
            f"MERGE INTO {table.sql_name} t USING {draft.sql_name} s "
            f"ON s.deletes AND t.{quoted(new.columns[0])} <=> s.id AND t.{FILE} <=> s.file "
            "WHEN MATCHED THEN DELETE "
            "WHEN NOT MATCHED AND NOT s.deletes "
            f"THEN INSERT ({', '.join(map(quoted, new.columns))}) "
            f"VALUES ({', '.join(f's.{name}' for name in numbered)})"
        )


# A whole run.


def _scan(
    source: Source,
    corpus: Corpus,
    output: Output,
    state: State,
    table: OutputTable,
    draft: OutputTable,
) -> tuple[Results, Summary, pa.Table]:
    """Scan into `draft`, and return the results as it has them, the summary and the rejects."""
    results, started = run_over(corpus, output.job(corpus.facts)), time.monotonic()
    fields = results.rows.schema
    kinds = sorted(f"{each.name.casefold()}:{each.dataType.simpleString()}" for each in fields)
    state.check_kinds(source, corpus, table)
    state.check_same({"set of column types": ", ".join(kinds)}, table)
    frame = results.frame
    names = frame.columns
    with spark_progress(source.spark, output.activity):
        draft.replace_with(frame.toDF(*(f"c{number}" for number in range(len(names)))), {})
    drafted = replace(results, apply=lambda _: draft.read().toDF(*names))
    [totals], rejects = drafted.frame.agg(*drafted.totals()).collect(), NO_REJECTS
    if REJECTS_TABLE in results.side_tables:
        rejects = collect_rejects(drafted.side_table(REJECTS_TABLE), source.settings.max_rejects)
    return drafted, summary_of(source, output, totals.asDict(), len(rejects), started), rejects


def _save_rejects(source: Source, table: OutputTable, new: pa.Table, update: _Update) -> None:
    """Replace the table of rejects, keeping those of files that were not read again."""
    has_earlier = table.is_ours()
    if not (has_earlier or source.settings.max_rejects):
        return
    earlier = NO_REJECTS
    if has_earlier and update.redone is not None:
        earlier = to_arrow(table.read()).cast(REJECT_COLUMNS)
    rejects = updated_rejects(earlier, update.redone or [], new)
    table.replace_with(from_arrow(source.spark, rejects), {"kind": "rejects"})


def _earlier_state(table: OutputTable, settings: OutputSettings, overwrite: bool) -> State | None:
    if settings.incremental and not table.has_transactions:
        raise InputError(
            f"--incremental needs a table with transactions, and the catalog of {table} makes "
            f"{table.format} tables. Use Delta or Iceberg, or give --out a folder."
        )
    if (facts := table.own_properties()) is None or overwrite:
        return None
    if not settings.incremental:
        raise InputError(f"{table} already exists. Add --overwrite to replace it.")
    if _CHOICES not in facts:
        raise InputError(
            f"{table} was not made with --incremental. Add --overwrite once, to start afresh."
        )
    return State(json.loads(bytes.fromhex(facts[_CHOICES])), [])


def _commit(
    source: Source,
    output: Output,
    table: OutputTable,
    settings: OutputSettings,
    overwrite: bool,
    record: Draft | None,
) -> Summary:
    """Plan the run, scan into a draft, commit that to the table, and return the summary."""
    rejects_table = table.beside("rejects")
    table.recover()
    rejects_table.recover()
    earlier = _earlier_state(table, settings, overwrite)
    state = earlier or State({}, [])
    if source.settings.max_rejects:
        rejects_table.own_properties()
    if settings.incremental:
        source = state.resume(source, output, table)
        stored = table.read() if earlier else None
        if source.has_files:
            changes = _changes_in_files(source, state, stored, settings.prune)
        else:
            changes = _changes_in_table(source, stored, settings.prune)
    else:
        changes = _Changes(source.for_one_pass())
    if not (changes.corpus or earlier):
        raise InputError(f"No partition of {source.path} matches --where.")

    table.drop_left_drafts()
    with table.draft() as draft:
        if changes.corpus:
            drafted, summary, rejects = _scan(source, changes.corpus, output, state, table, draft)
            rows, side = drafted.rows, output.review and drafted.side_table(output.review.table)
        else:
            rows, side, summary, rejects = table.read().limit(0), None, idle_summary(), NO_REJECTS
        if output.review:
            last = record.target if record and earlier else None
            summary |= output.review.run(side, summary, last, record.folder if record else None)
        if not (summary["rows_in"] or earlier):
            warn_of_no_rows(source)
        update = changes.update(rows)
        if settings.incremental:  # No later run reads a committed file, to find them again.
            _save_rejects(source, rejects_table, rejects, update)
        with spark_progress(source.spark, f"Committing to {table}"):
            if earlier:
                merge(table, update.rows, update.stale)
            else:
                table.own_properties()  # Somebody may have made it meanwhile.
                facts = {"kind": output.kind, "model_id": output.record["model_id"]}
                if settings.incremental:
                    facts[_CHOICES] = json_bytes(state.decisive).hex()
                table.replace_with(rows, facts)
        if not settings.incremental:  # A failed write leaves the earlier rows their own rejects.
            _save_rejects(source, rejects_table, rejects, update)
    if settings.incremental:
        summary["incremental"] = update.facts or {}
    return {"input": source.path, "table": str(table)} | summary | output.record


@contextmanager
def _table_faults(table: OutputTable) -> Iterator[None]:
    try:
        with write_faults():
            yield
    except OSError as error:
        raise InputError(f"Cannot write {table}: {error}") from None
    except SPARK_ERRORS as error:
        if _CONFLICT.search(repr(error) + str(error)):
            message = f"Another run changed {table} meanwhile. Run this one again."
            raise InputError(message) from None
        if isinstance(error, AnalysisException):
            raise InputError(f"Cannot write {table}. {first_sentence(error)}") from None
        raise


def save_table(
    source: Source, output: Output, out: str, settings: OutputSettings, overwrite: bool
) -> Summary:
    """Publish an output as the table `out`, and its record as a folder if one is asked for."""
    table = OutputTable.named(source.spark, out)
    if source.path.casefold() == out.casefold():
        raise InputError(f"{out} is the input. Choose another table for the output.")
    targets = [output_target(source.locate(settings.record))] if settings.record else []
    before = (read_record(targets[0].location) if targets else None) or {}
    with (
        publishing(targets, source.locations, overwrite or "table" in before) as drafts,
        _table_faults(table),
    ):
        summary = _commit(source, output, table, settings, overwrite, next(iter(drafts), None))
        if settings.incremental:
            last = None if overwrite else before.get("incremental", {}).get("last_drift")
            summary["incremental"]["last_drift"] = summary.get("drift") or last
        for draft in drafts:
            draft.folder.make_folder()
            mark_complete(draft.folder, output.kind, summary)
    return summary | {"rejects_file": str(table.beside("rejects"))}
