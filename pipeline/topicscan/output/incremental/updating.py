"""Update an output folder with --incremental: the rows of what is new or changed."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, DataType, DoubleType, FloatType, StructType

from topicscan.engine.corpus import UNIT, column
from topicscan.engine.facts import Summary
from topicscan.engine.faults import write_faults
from topicscan.engine.jobs import Results, run_over
from topicscan.input.records import read_record
from topicscan.input.source import Source
from topicscan.output.claims import Draft, publish
from topicscan.output.files import json_bytes
from topicscan.output.folders import (
    REJECTS,
    STATE,
    output_target,
    read_small_table,
    record,
    write_record,
    write_small_table,
)
from topicscan.output.incremental.choices import decisive_of
from topicscan.output.incremental.earlier_journal import finish_earlier_update
from topicscan.output.incremental.earlier_rows import HASH, content_hash, rows_that_stay
from topicscan.output.incremental.planning import Plan, make_plan
from topicscan.output.incremental.state import State, partition_keys, read_state
from topicscan.output.incremental.unit_files import new_files, unit_files
from topicscan.output.outputs import Output
from topicscan.output.publishing import check_all_ours, check_replaceable, claiming
from topicscan.output.rows import empty_file, rows_folder, side_table
from topicscan.output.writing import idle_summary, write_to_scratch
from topicscan_udfs.engine.locations import Location
from topicscan_udfs.engine.rejects import REJECT_COLUMNS
from topicscan_udfs.engine.trees import Tree, tree
from topicscan_udfs.errors import InputError
from topicscan_udfs.input.names import plain_name
from topicscan_udfs.output.moving import Change, change_of

_SCANNED = "scanned"
_STEPS_PER_UNIT = 10_000  # Results are compared to four decimal places.


def _unit_rows(source: Source, output: Output, state: State) -> Results:
    """The folders give the partition columns, so the files must not hold them too."""
    corpus, keys = source.for_one_pass(), set(map(plain_name, state.keys))
    mirrored = [name for name in corpus.copied[1:] if plain_name(name) in keys]
    kept = {*corpus.copied[1:]} - {*filter(source.is_from_folders, mirrored)}
    found = [corpus.copied[0], *sorted(kept, key=plain_name)]
    state.names = state.names or found  # A later file may spell them in another case.
    frame = corpus.frame.withColumn(UNIT, state.unit_column(source.relative_path()))
    frame = frame.withColumnsRenamed(dict(zip(found, state.names, strict=False)))
    corpus = replace(corpus, frame=frame, copied=[*state.names, UNIT])
    rows = run_over(corpus, output.job(corpus.facts))
    if clashes := keys.intersection(map(plain_name, rows.rows.columns)):
        raise InputError(
            f"--incremental cannot mirror the folders of {source.path}: the output has a "
            f"column {clashes.pop()!r} too."
        )
    return rows


def _scan(
    source: Source, output: Output, state: State, draft: Draft
) -> tuple[Summary, pa.Table, StructType]:
    """Write the new rows to the work folder. Returns the summary, the rejects and their schema."""
    state.check_same({"kind of ids": "derived" if source.derives_ids else "given"}, draft.target)
    rows = _unit_rows(source, output, state)
    schema = StructType([field for field in rows.rows.schema if field.name != UNIT])
    state.check_same({"set of column types": schema.simpleString()}, draft.target)
    return *write_to_scratch(source, output, rows, draft.work / _SCANNED, [UNIT]), schema


def _rounded(value: Column, kind: DataType) -> Column:
    """Round the floats in a result, whose last bits depend on the processor."""
    if isinstance(kind, FloatType | DoubleType):
        return F.rint(value * _STEPS_PER_UNIT)
    if isinstance(kind, ArrayType):
        return F.transform(value, lambda each: _rounded(each, kind.elementType))
    if isinstance(kind, StructType):
        return F.struct(*(_rounded(value[each.name], each.dataType) for each in kind))
    return value


def _with_hash(rows: DataFrame, state: State) -> DataFrame:
    """Add HASH. A folder has no texts, but a text always gets the same result, which stands in."""
    results = [each for each in rows.schema if each.name not in (*state.names, UNIT)]
    rounded = [_rounded(column(each.name), each.dataType) for each in results]
    return rows.withColumn(HASH, content_hash(rows, state.names[1:], rounded))


def _draft_units(
    source: Source, state: State, plan: Plan, draft: Draft, present: Tree, schema: StructType | None
) -> dict[str, str]:
    """Add the earlier rows that stay to the new ones, and return the moves that publish both."""
    spark, scanned, stayed = source.spark, rows_folder(draft.work / _SCANNED), draft.work / "stayed"

    def read(files: Iterable[Location], unit: Column) -> DataFrame:
        reader = spark.read.schema(schema) if schema else spark.read
        rows = reader.parquet(*(file.literal_uri for file in files), recursiveFileLookup=True)
        return _with_hash(rows.withColumn(UNIT, unit), state)

    def earlier(units: Iterable[str]) -> DataFrame:
        files = (draft.target / file for file in unit_files(present, units))
        return read(files, F.split("_metadata.file_name", "-")[1])

    new = None
    if plan.read and plan.vanished and scanned.entry():
        new = read([scanned], F.regexp_extract("_metadata.file_path", "([0-9a-f]{32})/[^/]*$", 1))
    if (staying := rows_that_stay(source, state, plan, earlier, new)) is not None:
        staying = staying.drop(HASH)
        staying.write.partitionBy(UNIT).parquet(stayed.uri)
        schema = schema or staying.drop(UNIT).schema
    if not schema:
        return {}
    return new_files(draft.work, [scanned, stayed], state, plan.rewritten, empty_file(schema))


def _draft_rejects(
    source: Source, plan: Plan, new: pa.Table, earlier: pa.Table, draft: Draft
) -> None:
    kept = earlier.filter(~pc.field("file").isin(pa.array(plan.redone_files(source), pa.string())))
    if len(earlier) or source.settings.max_rejects:
        write_small_table(pa.concat_tables([kept, new]), draft.folder / REJECTS)


def _stale(folder: Location, present: Tree, state: State, plan: Plan) -> list[str]:
    """What the run replaces or removes."""
    units = {*plan.rewritten, *plan.removed}
    stale = unit_files(present, units)
    if state.keys:
        inside = [path for path in present if state.unit_of(path) in units]
        check_all_ours(folder, (path for path in inside if not present[path].is_folder), "output")
        stale = [*inside, *plan.removed]
    return [*stale, *(path for path in present if path.partition("/")[0] == REJECTS)]


def _update(
    source: Source, output: Output, state: State, draft: Draft, prune: bool, is_fresh: bool
) -> tuple[Summary, Change]:
    layout = {"layout of partition folders": partition_keys(source.shards)}
    state.check_same(decisive_of(source, output) | layout, draft.target)
    plan = make_plan(source, state, source.settings.where, prune)
    if is_fresh and not plan.read:
        raise InputError(f"No partition of {source.path} matches --where.")
    present = draft.target.there(tree, draft.target)
    if not is_fresh:
        _stale(
            draft.target, present, state, plan
        )  # It refuses others' files, before the long work.

    rejects = earlier_rejects = REJECT_COLUMNS.empty_table()
    summary, schema = idle_summary(), None
    if plan.read:
        summary, rejects, schema = _scan(source.only(plan.shards), output, state, draft)
    moves = _draft_units(source, state, plan, draft, present, schema)
    stale = [*present] if is_fresh else _stale(draft.target, present, state, plan)
    if review := output.review:
        before = None if is_fresh else read_record(draft.target)
        with side_table(source.spark, draft.work / _SCANNED, *review[:2]) as rows:
            summary |= review.facts(rows, summary, before or {})
    if REJECTS in present and not is_fresh:
        earlier_rejects = read_small_table(draft.target / REJECTS, REJECT_COLUMNS)
    _draft_rejects(source, plan, rejects, earlier_rejects, draft)

    plan.advance(state)
    state.last_drift = summary.get("drift") or state.last_drift
    summary["incremental"] = plan.report(source) | {"last_drift": state.last_drift}
    summary = {"input": source.path} | summary | output.record
    (draft.folder / STATE).parent.make_folder()
    (draft.folder / STATE).write(json_bytes(state.record()))
    write_record(draft.folder, record(output.kind, summary))
    return summary, change_of(moves | draft.moves(), stale)


def publish_increment(
    source: Source,
    output_for: Callable[[State | None], Output],
    out: Location,
    prune: bool,
    overwrite: bool,
) -> Summary:
    target, keys = output_target(out), partition_keys(source.listing.shards)
    with claiming([target], source.locations) as [draft], write_faults():
        finish_earlier_update(draft.target)
        if state := None if overwrite else read_state(draft.target):
            summary, change = _update(source, output_for(state), state, draft, prune, False)
        else:
            if target.own_files(draft.target) and not overwrite:
                raise InputError(
                    f"{out} was not made with --incremental. Add --overwrite once, to start afresh."
                )
            check_replaceable(target, overwrite)
            summary, change = _update(source, output_for(None), State({}, keys), draft, prune, True)
            check_replaceable(target, overwrite)
        publish([(draft, change)])
    return summary
