"""Publish a pass with --incremental: the rows of what is new or changed."""

from dataclasses import replace
from uuid import uuid4

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql.types import StructType

from topicscan.commands.workspace import Summary, Workspace
from topicscan.engine.corpus import UNIT
from topicscan.engine.jobs import Visit, account
from topicscan.engine.progress import log
from topicscan.input.source import Source
from topicscan.output.claims import Draft
from topicscan.output.folders import (
    REJECTS,
    STATE,
    empty_file,
    read_small_table,
    record,
    rows_folder,
    write_small_table,
)
from topicscan.output.incremental.earlier_rows import carried_rows
from topicscan.output.incremental.journal import commit, finish_pending, gather
from topicscan.output.incremental.planning import Plan, make_plan
from topicscan.output.incremental.state import State, partition_keys, read_state
from topicscan.output.publishing import check_all_ours, check_replaceable, swap_in
from topicscan.output.writing import Pass, record_of, run_visit
from topicscan.storage.targets import output_target
from topicscan_udfs import SAMPLER_VERSION
from topicscan_udfs.engine.jobs import STATUSES
from topicscan_udfs.engine.rejects import REJECT_COLUMNS
from topicscan_udfs.errors import InputError
from topicscan_udfs.input.names import plain_name


def _decisive(work: Workspace, job: Pass) -> Summary:
    options = work.settings.input
    return {
        "input": str(work.place(work.location).real()),
        "command": job.kind,
        "layout of partition folders": partition_keys(work.source.shards),
        **({"model": job.model.model_id} if job.model else {}),
        **job.decisive,
        "sampler version": SAMPLER_VERSION,
        "text column": plain_name(options.text_column),
        "set of columns": [
            plain_name(options.id_column or "id"),
            sorted(map(plain_name, options.keep)),
        ],
        "way to read the files": options.model_dump(include={"encoding", "quoted"}),
    }


def _unit_rows(source: Source, job: Pass, state: State) -> Visit:
    """The folders give the partition columns, so the files must not hold them too."""
    corpus, keys = source.for_one_pass(), set(map(plain_name, state.keys))
    mirrored = [name for name in corpus.carried[1:] if plain_name(name) in keys]
    kept = {*corpus.carried[1:]} - {*filter(source.is_from_folders, mirrored)}
    found = [corpus.carried[0], *sorted(kept, key=plain_name)]
    state.names = state.names or found  # A later file may spell them in another case.
    frame = corpus.frame.withColumn(UNIT, state.unit_column(source.relative_path()))
    frame = frame.withColumnsRenamed(dict(zip(found, state.names, strict=False)))
    rows = job.stage(replace(corpus, frame=frame, carried=[*state.names, UNIT]))
    if clashes := keys.intersection(map(plain_name, rows.rows.columns)):
        raise InputError(
            f"--incremental cannot mirror the folders of {source.location}: the output has a "
            f"column {clashes.pop()!r} too."
        )
    return rows


def _stage_units(
    work: Workspace, job: Pass, state: State, plan: Plan, draft: Draft, run: str
) -> tuple[Summary, pa.Table]:
    source = work.source.only(plan.shards)
    state.check_same({"kind of ids": "derived" if source.derives_ids else "given"}, draft.target)
    rows = _unit_rows(source, job, state)
    schema = StructType([field for field in rows.rows.schema if field.name != UNIT])
    state.check_same({"set of column types": schema.simpleString()}, draft.target)
    summary, rejects = run_visit(work, job, source, rows, draft, [UNIT])
    written = [rows_folder(draft.scratch), draft.work / "carried"]
    if (carried := carried_rows(source, draft.target, state, plan, schema)) is not None:
        carried.write.partitionBy(UNIT).parquet(written[1].uri)
    gather([*plan.read], written, empty_file(schema), draft.work / "staged", run)
    return summary, rejects


def _stage_rejects(
    work: Workspace, plan: Plan, new: pa.Table, earlier: pa.Table, draft: Draft
) -> None:
    root = work.source.listing.root
    redone = [str(root / name) for name in (*(each.relative for each in plan.shards), *plan.pruned)]
    kept = earlier.filter(~pc.field("file").isin(pa.array(redone, pa.string())))
    if len(earlier) or work.settings.input.max_rejects:
        write_small_table(pa.concat_tables([kept, new]), draft.work / "staged" / REJECTS)


def _update(work: Workspace, job: Pass, state: State, draft: Draft, is_fresh: bool) -> Summary:
    state.check_same(_decisive(work, job), draft.target)
    plan = make_plan(work.source, state, work.settings.input.where, work.settings.output.prune)
    if is_fresh and not plan.read:
        raise InputError(f"No partition of {work.location} matches --where.")
    for unit in (*plan.read, *plan.removed) if state.keys and not is_fresh else ():
        if (draft.target / unit).entry():
            check_all_ours(draft.target / unit, "output")

    run, rejects = uuid4().hex[:8], REJECT_COLUMNS.empty_table()
    summary = {
        "rows_in": 0,
        **account(dict.fromkeys(STATUSES, 0)),
        "rows_rejected": 0,
        "drift": None,
    }
    (draft.work / "staged").make_folder()
    if plan.read:
        summary, rejects = _stage_units(work, job, state, plan, draft, run)
    folder = draft.folder if is_fresh else draft.target
    _stage_rejects(work, plan, rejects, read_small_table(folder / REJECTS, REJECT_COLUMNS), draft)

    if vanished := [shard for shards in plan.vanished.values() for shard in shards]:
        log.warning(
            "%s input file(s), such as %s, are gone. Their rows stay until a run with --prune.",
            f"{len(vanished):,}",
            vanished[0],
        )
    plan.advance(state)
    state.last_drift = summary.get("drift") or state.last_drift
    summary["incremental"] = {
        "files_read": len(plan.shards),
        "files_skipped": len(work.source.shards) - len(plan.shards),
        "files_vanished": len(vanished),
        "files_pruned": len(plan.pruned),
        "last_drift": state.last_drift,
    }
    summary = record_of(work, job, summary)
    journal = {
        "run": run,
        "replaced": [*plan.read],
        "removed": plan.removed,
        "state": state.record(),
    }
    draft.check_held()
    commit(draft.work / "staged", folder, journal | {"record": record(job.kind, summary)})
    return summary


def publish_increment(work: Workspace, job: Pass, out: str) -> Summary:
    target, keys = output_target(work.place(out)), partition_keys(work.source.listing.shards)
    with work.claiming(target) as [draft]:
        if (draft.target / STATE).entry():
            finish_pending(draft.target)
        if state := None if work.overwrite else read_state(draft.target):
            return _update(work, job, state, draft, is_fresh=False)
        if target.own_files(draft.target) and not work.overwrite:
            raise InputError(
                f"{out} was not made with --incremental. Add --overwrite once, to start afresh."
            )
        check_replaceable(target, work.overwrite)
        summary = _update(work, job, State({}, keys), draft, is_fresh=True)
        check_replaceable(target, work.overwrite)
        swap_in([draft])
    return summary
