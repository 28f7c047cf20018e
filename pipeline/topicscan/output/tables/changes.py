"""What an incremental run reads, and how one MERGE replaces a table's stale rows.

The table's own rows say what they were made from, so the state commits together with them.
"""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from topicscan.engine.corpus import UNIT, Corpus, column
from topicscan.engine.facts import Summary
from topicscan.engine.versions import from_arrow
from topicscan.input.source import MATCHES, Source
from topicscan.output.incremental.earlier_rows import HASH, ID, content_hash, rows_that_stay
from topicscan.output.incremental.planning import make_plan
from topicscan.output.incremental.state import State, Unit, signature
from topicscan.output.tables.catalog import OutputTable, quoted
from topicscan_udfs.engine.statuses import TEXT
from topicscan_udfs.errors import InputError

FILE, VERSION = "_input_file", "_input_version"


class Update(NamedTuple):
    rows: DataFrame  # to insert
    stale: DataFrame | None = None  # the ID and FILE of more rows to delete than those
    facts: Summary | None = None
    redone: Sequence[str] | None = None  # the files whose earlier rejects go; None for all


class Changes(NamedTuple):
    corpus: Corpus | None  # what is to be read
    update: Callable[[DataFrame], Update] = Update  # from its results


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


def _joined(rows: DataFrame, others: DataFrame, names: Sequence[str], how: str) -> DataFrame:
    """Join on the named columns, in which a null equals a null."""
    is_same = F.expr(" AND ".join(f"a.{name} <=> b.{name}" for name in names))
    return rows.alias("a").join(others.alias("b"), is_same, how)


def changes_in_table(source: Source, earlier: DataFrame | None, prune: bool) -> Changes:
    """Plan for an input with no files: an id's rows are replaced if any is new or changed."""
    corpus = _stamped(source, F.lit(None).cast("string"))
    if earlier is None:
        return Changes(corpus)
    old, frame = _keys_of(earlier), corpus.frame.withColumn(ID, column(corpus.copied[0]))
    present = (ids := source.ids()).select(column(ids.columns[0]).alias(ID), MATCHES)
    if source.settings.where and not source.derives_ids:
        mixed = present.groupBy(ID).agg(F.count_distinct(MATCHES).alias("sides")).where("sides > 1")
        for row in _joined(mixed, old, [ID], "semi").take(1):
            raise InputError(
                f"Rows inside and outside --where share the id {row[ID]}, so their earlier results "
                "cannot be told apart. Leave --where out."
            )

    def digests(rows: DataFrame) -> DataFrame:
        total = F.sum(F.col(HASH).cast("decimal(38, 0)"))
        return rows.groupBy(ID).agg(total.alias("total"), F.count("*").alias("size"))

    changed = _joined(digests(frame), digests(old), [ID, "total", "size"], "anti")
    return Changes(
        replace(corpus, frame=_joined(frame, changed, [ID], "semi").drop(ID)),
        lambda new: Update(new, _joined(old, present, [ID], "anti") if prune else None),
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


def changes_in_files(
    source: Source, state: State, earlier: DataFrame | None, prune: bool
) -> Changes:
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

    def update(new: DataFrame) -> Update:
        if earlier is None:
            return Update(new, facts=plan.report(source))

        def rows_of(files: Iterable[str]) -> DataFrame:
            names = from_arrow(source.spark, pa.table({FILE: pa.array([*files], pa.string())}))
            rows = _joined(earlier, F.broadcast(names), [FILE], "semi")
            return rows.withColumn(UNIT, F.md5(FILE))

        staying = rows_that_stay(source, state, plan, rows_of, new.withColumn(UNIT, F.md5(FILE)))
        if staying is not None:
            # A file that has lost rows must be read again if it comes back.
            version = F.when(~F.col(FILE).isin(plan.thinned), F.col(VERSION))
            new = new.unionByName(staying.drop(UNIT).withColumn(VERSION, version))
        stale = _keys_of(rows_of([*plan.rewritten, *plan.removed]))
        return Update(new, stale, plan.report(source), plan.redone_files(source))

    return Changes(corpus, update)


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
