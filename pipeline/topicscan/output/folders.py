"""Write an output folder: all its rows, or with --incremental those that are new or changed."""

import json
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from uuid import uuid4

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import to_arrow_schema
from pyspark.sql.types import ArrayType, DataType, DoubleType, FloatType, StructType

from topicscan.input.shards import Shard
from topicscan.input.source import Source
from topicscan.output.drafts import Draft, check_all_ours, check_replaceable, claiming, publish
from topicscan.output.increments import (
    HASH,
    Plan,
    State,
    content_hash,
    make_plan,
    partition_keys,
    read_state,
    rows_that_stay,
    unit_hash,
)
from topicscan.output.records import (
    PENDING,
    REJECTS,
    STATE,
    Output,
    json_bytes,
    mark_complete,
    output_target,
    parquet_bytes,
    read_small_table,
    run_record,
    write_record,
    write_small_table,
)
from topicscan.output.rows import (
    NO_REJECTS,
    drafting,
    idle_summary,
    rows_folder,
    side_table,
    updated_rejects,
    write_directly,
    write_output,
    write_to_scratch,
)
from topicscan.sections import OutputSettings
from topicscan.spark.cluster import write_faults
from topicscan.spark.driver import Summary
from topicscan.spark.jobs import UNIT, Results, column, run_over
from topicscan_udfs.errors import InputError
from topicscan_udfs.readers.layout import plain_name
from topicscan_udfs.runtime.drafts import Change, carry_out, change_of, moves_from
from topicscan_udfs.runtime.locations import (
    Location,
    Tree,
    contents,
    entries,
    tree,
    visible_trees,
    write_files,
)

_UNIT_FILE = re.compile(r"part-([0-9a-f]{32})-.*")
_SCANNED = "scanned"  # the folder for new rows, in the work folder
_STEPS_PER_UNIT = 10_000  # Results are compared to four decimal places.


def _unit_files(output: Tree, units: Iterable[str]) -> list[str]:
    """Return the paths of the output's files that hold these units' rows."""
    hashes = set(map(unit_hash, units))
    found = ((path, _UNIT_FILE.fullmatch(entry.name)) for path, entry in output.items())
    return [path for path, name in found if name and name[1] in hashes]


def _new_files(
    work: Location, written: Sequence[Location], state: State, units: Sequence[str], empty: bytes
) -> dict[str, str]:
    """Return the moves for the files that Spark has `written`, in folders named by unit hashes.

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


def _write_markers(folder: Location, state: Summary, record: Summary) -> None:
    (folder / STATE).parent.make_folder()
    (folder / STATE).write(json_bytes(state))
    write_record(folder, record)


# An update that an earlier release was stopped in. It kept its new files in `_pending`.


_JOURNAL, _MARKS = "journal.json", "marks"


def _replay(folder: Location, journal: Summary) -> None:
    pending, has_keys = folder / PENDING, bool(journal["state"]["keys"])
    _write_markers(pending / _MARKS, journal["state"], journal["record"])
    destinations = {unit_hash(unit): unit if has_keys else "" for unit in journal["replaced"]}
    destinations[REJECTS] = REJECTS
    moves = folder.there(moves_from, pending, _MARKS)
    for path in folder.there(tree, pending):
        staged, _, name = path.partition("/")
        if name and staged in destinations:
            moves[posixpath.join(destinations[staged], name)] = path
    files = _unit_files(folder.there(tree, folder), [*journal["replaced"], *journal["removed"]])
    stale = [path for path in files if journal["run"] not in path and not path.startswith(PENDING)]
    change = change_of(moves, [*stale, *(journal["removed"] if has_keys else [])])
    folder.there(carry_out, pending, folder, change)


def _finish_earlier_update(folder: Location) -> None:
    pending = folder / PENDING
    is_pending, has_state = folder.there(entries, [pending, folder / STATE])
    if not is_pending:
        return
    try:
        journal = json.loads(folder.there(contents, [pending / _JOURNAL])[0] or b"")
    except ValueError:  # It was being written, so nothing has changed yet.
        journal = None
    if isinstance(journal, dict) and {"run", "replaced", "state"} <= journal.keys():
        _replay(folder, journal)
        (pending / _JOURNAL).delete()
    elif not has_state:  # The folder is somebody else's.
        return
    pending.delete()


# An update with --incremental.


def _copied_names(source: Source, state: State) -> dict[str, str]:
    """Return the output's name for each copied column, but for those that its folders give."""
    keys, (first, *kept) = set(map(plain_name, state.keys)), source.copied
    kept = [
        name for name in kept if not (plain_name(name) in keys and source.is_from_folders(name))
    ]
    found = [first, *sorted(kept, key=plain_name)]
    state.names = state.names or found  # A later file may spell them in another case.
    return dict(zip(found, state.names, strict=False))


def _unit_rows(source: Source, output: Output, state: State, names: dict[str, str]) -> Results:
    """Return the job's results with UNIT."""
    corpus, keys = source.for_one_pass(), set(map(plain_name, state.keys))
    frame = corpus.frame.withColumn(UNIT, state.unit_column(source.relative_path()))
    frame = frame.withColumnsRenamed(names)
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
    """Write the new rows to the work folder, and return the summary, rejects and rows' schema."""
    state.check_kinds(source, source.corpus, draft.target)
    names, scratch = _copied_names(source, state), draft.work / _SCANNED
    rows = _unit_rows(source, output, state, names)
    schema = StructType([field for field in rows.rows.schema if field.name != UNIT])
    state.check_same({"set of column types": schema.simpleString()}, draft.target)

    def folder_of(shard: Shard) -> str:
        return f"{UNIT}={unit_hash(state.unit_of(shard.relative))}"

    if summary := write_directly(source, output, scratch, names, folder_of):
        return summary, NO_REJECTS, schema
    return *write_to_scratch(source, output, rows, scratch, [UNIT]), schema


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
        files = (draft.target / file for file in _unit_files(present, units))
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
    empty = parquet_bytes(to_arrow_schema(schema).empty_table())
    return _new_files(draft.work, [scanned, stayed], state, plan.rewritten, empty)


def _stale(folder: Location, present: Tree, state: State, plan: Plan) -> list[str]:
    """Return the paths that the run replaces or removes. Others' files among them are refused."""
    units = {*plan.rewritten, *plan.removed}
    stale = _unit_files(present, units)
    if state.keys:
        inside = [path for path in present if state.unit_of(path) in units]
        check_all_ours(folder, (path for path in inside if not present[path].is_folder), "output")
        stale = [*inside, *plan.removed]
    return [*stale, *(path for path in present if path.partition("/")[0] == REJECTS)]


def _update(
    source: Source, output: Output, state: State, draft: Draft, prune: bool, is_fresh: bool
) -> tuple[Summary, Change]:
    """Draft an incremental run, and return its summary and the change that publishes it."""
    layout = {"layout of partition folders": partition_keys(source.shards)}
    source = state.resume(source, output, draft.target)
    state.check_same(layout, draft.target)
    plan = make_plan(source, state, source.settings.where, prune)
    if is_fresh and not plan.read:
        raise InputError(f"No partition of {source.path} matches --where.")
    present = draft.target.there(tree, draft.target)
    if not is_fresh:  # Refuse others' files before the long work.
        _stale(draft.target, present, state, plan)

    summary, rejects, schema = idle_summary(), NO_REJECTS, None
    if plan.read:
        summary, rejects, schema = _scan(source.only(plan.shards), output, state, draft)
    moves = _draft_units(source, state, plan, draft, present, schema)
    stale = [*present] if is_fresh else _stale(draft.target, present, state, plan)
    if review := output.review:
        with side_table(source.spark, draft.work / _SCANNED, review.table, review.columns) as rows:
            summary |= review.run(rows, summary, None if is_fresh else draft.target, draft.folder)
    earlier = NO_REJECTS
    if REJECTS in present and not is_fresh:
        earlier = read_small_table(draft.target / REJECTS) or NO_REJECTS
    if len(earlier) or source.settings.max_rejects:
        rejects = updated_rejects(earlier, plan.redone_files(source), rejects)
        write_small_table(rejects, draft.folder / REJECTS)

    plan.advance(state)
    state.last_drift = summary.get("drift") or state.last_drift
    summary["incremental"] = plan.report(source) | {"last_drift": state.last_drift}
    summary = {"input": source.path} | summary | output.record
    _write_markers(draft.folder, state.record(), run_record(output.kind, summary))
    return summary, change_of(moves | draft.moves(), stale)


def _publish_increment(
    source: Source,
    output_for: Callable[[State | None], Output],
    out: Location,
    prune: bool,
    overwrite: bool,
) -> Summary:
    target, keys = output_target(out), partition_keys(source.listing.shards)
    with claiming([target], source.locations) as [draft], write_faults():
        _finish_earlier_update(draft.target)
        if not overwrite and (state := read_state(draft.target)):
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


def save_output(
    source: Source,
    output_for: Callable[[State | None], Output],
    location: Location,
    settings: OutputSettings,
    overwrite: bool,
) -> Summary:
    """Publish an output folder. `output_for` gets the state of an output that is added to."""
    if settings.incremental:
        return _publish_increment(source, output_for, location, settings.prune, overwrite)
    with drafting(source, [output_target(location)], overwrite) as [draft]:
        output = output_for(None)
        summary = write_output(source, output, draft)
        mark_complete(draft.folder, output.kind, summary)
    return summary
