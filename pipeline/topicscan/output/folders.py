"""Write an output folder: all its rows, or with --incremental those that are new or changed."""

import json
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from uuid import uuid4

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, DataType, DoubleType, FloatType, StructType

from topicscan.input.small_files import read_record
from topicscan.input.source import Source
from topicscan.output.drafts import Draft, check_all_ours, check_replaceable, claiming, publish
from topicscan.output.increments import (
    HASH,
    Plan,
    State,
    content_hash,
    decisive_of,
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
    read_small_table,
    record,
    write_record,
    write_small_table,
)
from topicscan.output.rows import (
    drafting,
    empty_file,
    idle_summary,
    rows_folder,
    side_table,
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
from topicscan_udfs.runtime.jobs import REJECT_COLUMNS
from topicscan_udfs.runtime.locations import (
    Location,
    Tree,
    contents,
    entries,
    tree,
    visible_trees,
    write_files,
)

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


# Finish an update that an earlier release was stopped in. It kept its new files in `_pending`.


_JOURNAL, _MARKS = "journal.json", "marks"


def _finish(folder: Location, journal: dict) -> None:
    pending, has_keys = folder / PENDING, bool(journal["state"]["keys"])
    (pending / _MARKS / STATE).parent.make_folder()
    (pending / _MARKS / STATE).write(json_bytes(journal["state"]))
    write_record(pending / _MARKS, journal["record"])
    homes = {unit_hash(unit): unit if has_keys else "" for unit in journal["replaced"]}
    homes[REJECTS] = REJECTS
    moves = folder.there(moves_from, pending, _MARKS)
    for path in folder.there(tree, pending):
        staged, _, name = path.partition("/")
        if name and staged in homes:
            moves[posixpath.join(homes[staged], name)] = path
    files = unit_files(folder.there(tree, folder), [*journal["replaced"], *journal["removed"]])
    stale = [path for path in files if journal["run"] not in path and not path.startswith(PENDING)]
    change = change_of(moves, [*stale, *(journal["removed"] if has_keys else [])])
    folder.there(carry_out, pending, folder, change)


def finish_earlier_update(folder: Location) -> None:
    pending = folder / PENDING
    is_pending, has_state = folder.there(entries, [pending, folder / STATE])
    if not is_pending:
        return
    try:
        journal = json.loads(folder.there(contents, [pending / _JOURNAL])[0] or b"")
    except ValueError:  # It was being written, so nothing has changed yet.
        journal = None
    if isinstance(journal, dict) and {"run", "replaced", "state"} <= journal.keys():
        _finish(folder, journal)
        (pending / _JOURNAL).delete()
    elif not has_state:  # The folder is somebody else's.
        return
    pending.delete()


# Update an output folder with --incremental: the rows of what is new or changed.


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


# Publish an output: all its rows, or with --incremental those of what is new or changed.


def save_output(
    source: Source,
    output_for: Callable[[State | None], Output],
    location: Location,
    settings: OutputSettings,
    overwrite: bool,
) -> Summary:
    """`output_for` gets the state of the incremental output that is added to, if there is one."""
    if settings.incremental:
        return publish_increment(source, output_for, location, settings.prune, overwrite)
    with drafting(source, [output_target(location)], overwrite) as [draft]:
        summary = write_output(source, output := output_for(None), draft)
        mark_complete(draft.folder, output.kind, summary)
    return summary
