"""Publish an output with --incremental: the rows of what is new or changed."""

from dataclasses import replace
from uuid import uuid4

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql.types import StructType

from topicscan.engine.corpus import UNIT
from topicscan.engine.facts import Summary
from topicscan.engine.faults import write_faults
from topicscan.engine.jobs import Results, run_over
from topicscan.engine.locations import Location
from topicscan.engine.progress import log
from topicscan.engine.totals import account
from topicscan.input.source import Source
from topicscan.output.claims import Draft
from topicscan.output.folders import (
    REJECTS,
    STATE,
    output_target,
    read_small_table,
    record,
    write_small_table,
)
from topicscan.output.incremental.earlier_rows import rows_that_stay
from topicscan.output.incremental.journal import commit, finish_pending, gather
from topicscan.output.incremental.planning import Plan, make_plan
from topicscan.output.incremental.state import State, partition_keys, read_state
from topicscan.output.outputs import Output
from topicscan.output.publishing import check_all_ours, check_replaceable, claiming, swap_in
from topicscan.output.rows import empty_file, rows_folder
from topicscan.output.writing import write_to_scratch
from topicscan_udfs import SAMPLER_VERSION
from topicscan_udfs.engine.rejects import REJECT_COLUMNS
from topicscan_udfs.engine.statuses import STATUSES
from topicscan_udfs.errors import InputError
from topicscan_udfs.input.names import plain_name


def _decisive(source: Source, output: Output) -> Summary:
    options = source.settings
    texts = [*map(plain_name, options.text_columns)]
    reading = {"encoding", "quoted", "escape", "sheet"}
    return {
        "input": str(source.locate(source.path).real()),
        "command": output.kind,
        "layout of partition folders": partition_keys(source.shards),
        **output.decisive,
        "sampler version": SAMPLER_VERSION,
        "text column": texts if len(texts) > 1 else texts[0],
        "set of columns": [
            plain_name(options.id_column or "id"),
            sorted(map(plain_name, options.keep)),
        ],
        "way to read the files": options.model_dump(include=reading, exclude_none=True),
    }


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


def _draft_units(
    source: Source, output: Output, state: State, plan: Plan, draft: Draft, run: str
) -> tuple[Summary, pa.Table]:
    state.check_same({"kind of ids": "derived" if source.derives_ids else "given"}, draft.target)
    rows = _unit_rows(source, output, state)
    schema = StructType([field for field in rows.rows.schema if field.name != UNIT])
    state.check_same({"set of column types": schema.simpleString()}, draft.target)
    summary, rejects = write_to_scratch(source, output, rows, draft, [UNIT])
    written = [rows_folder(draft.scratch), draft.work / "staying"]
    if (staying := rows_that_stay(source, draft.target, state, plan, schema)) is not None:
        staying.write.partitionBy(UNIT).parquet(written[1].uri)
    gather([*plan.read], written, empty_file(schema), draft.work / "staged", run)
    return summary, rejects


def _draft_rejects(
    source: Source, plan: Plan, new: pa.Table, earlier: pa.Table, draft: Draft
) -> None:
    root = source.listing.root
    redone = [str(root / name) for name in (*(each.relative for each in plan.shards), *plan.pruned)]
    kept = earlier.filter(~pc.field("file").isin(pa.array(redone, pa.string())))
    if len(earlier) or source.settings.max_rejects:
        write_small_table(pa.concat_tables([kept, new]), draft.work / "staged" / REJECTS)


def _update(
    source: Source, output: Output, state: State, draft: Draft, prune: bool, is_fresh: bool
) -> Summary:
    state.check_same(_decisive(source, output), draft.target)
    plan = make_plan(source, state, source.settings.where, prune)
    if is_fresh and not plan.read:
        raise InputError(f"No partition of {source.path} matches --where.")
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
        summary, rejects = _draft_units(source.only(plan.shards), output, state, plan, draft, run)
    folder = draft.folder if is_fresh else draft.target
    _draft_rejects(source, plan, rejects, read_small_table(folder / REJECTS, REJECT_COLUMNS), draft)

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
        "files_skipped": len(source.shards) - len(plan.shards),
        "files_vanished": len(vanished),
        "files_pruned": len(plan.pruned),
        "last_drift": state.last_drift,
    }
    summary = {"input": source.path} | summary | output.record
    journal = {
        "run": run,
        "replaced": [*plan.read],
        "removed": plan.removed,
        "state": state.record(),
    }
    draft.check_held()
    commit(draft.work / "staged", folder, journal | {"record": record(output.kind, summary)})
    return summary


def publish_increment(
    source: Source, output: Output, out: Location, prune: bool, overwrite: bool
) -> Summary:
    target, keys = output_target(out), partition_keys(source.listing.shards)
    with claiming([target], source.locations) as [draft], write_faults():
        if (draft.target / STATE).entry():
            finish_pending(draft.target)
        if state := None if overwrite else read_state(draft.target):
            return _update(source, output, state, draft, prune, is_fresh=False)
        if target.own_files(draft.target) and not overwrite:
            raise InputError(
                f"{out} was not made with --incremental. Add --overwrite once, to start afresh."
            )
        check_replaceable(target, overwrite)
        summary = _update(source, output, State({}, keys), draft, prune, is_fresh=True)
        check_replaceable(target, overwrite)
        swap_in([draft])
    return summary
