"""Scan into a draft table, check what came out, and commit it to the output in one transaction."""

import json
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.errors import AnalysisException

from topicscan.engine.corpus import Corpus
from topicscan.engine.facts import Summary
from topicscan.engine.faults import SPARK_ERRORS, first_sentence, write_faults
from topicscan.engine.jobs import Results, run_over
from topicscan.engine.tracking import spark_progress
from topicscan.engine.versions import from_arrow, to_arrow
from topicscan.input.records import read_record
from topicscan.input.rejects import collect_rejects
from topicscan.input.source import Source
from topicscan.output.files import json_bytes
from topicscan.output.folders import mark_complete, output_target
from topicscan.output.incremental.choices import decisive_of
from topicscan.output.incremental.state import State
from topicscan.output.outputs import Output
from topicscan.output.publishing import publishing
from topicscan.output.settings import OutputSettings
from topicscan.output.tables.catalog import OutputTable
from topicscan.output.tables.changes import (
    Changes,
    Update,
    changes_in_files,
    changes_in_table,
    merge,
)
from topicscan.output.writing import idle_summary, summary_of, warn_of_no_rows
from topicscan_udfs.engine.rejects import REJECT_COLUMNS, REJECTS_TABLE
from topicscan_udfs.errors import InputError

_CHOICES = "choices"  # JSON in hexadecimal, since Spark hides a property that says "token"


def _scan(
    source: Source,
    corpus: Corpus,
    output: Output,
    state: State,
    table: OutputTable,
    draft: OutputTable,
) -> tuple[Results, Summary, pa.Table]:
    """Returns the results as the draft has them, the summary and the rejects."""
    results, started = run_over(corpus, output.job(corpus.facts)), time.monotonic()
    kinds = sorted(
        f"{each.name.casefold()}:{each.dataType.simpleString()}" for each in results.rows.schema
    )
    ids = "derived" if source.derives_ids else "given"
    state.check_same({"kind of ids": ids, "set of column types": ", ".join(kinds)}, table)
    names = (frame := results.frame).columns
    with spark_progress(source.spark, output.activity):
        draft.replace_with(frame.toDF(*(f"c{number}" for number in range(len(names)))), {})
    drafted = replace(results, apply=lambda _: draft.read().toDF(*names))
    [totals], rejects = drafted.frame.agg(*drafted.totals()).collect(), REJECT_COLUMNS.empty_table()
    if REJECTS_TABLE in results.side_tables:
        rejects = collect_rejects(drafted.side_table(REJECTS_TABLE), source.settings.max_rejects)
    return drafted, summary_of(source, output, totals.asDict(), len(rejects), started), rejects


def _save_rejects(source: Source, table: OutputTable, new: pa.Table, update: Update) -> None:
    """Replace the table of rejects, keeping those of files that were not read again."""
    has_earlier = table.is_ours()
    if not (has_earlier or source.settings.max_rejects):
        return
    kept = REJECT_COLUMNS.empty_table()
    if has_earlier and update.redone is not None:
        redone = pc.field("file").isin(pa.array(update.redone, pa.string()))
        kept = to_arrow(table.read()).cast(REJECT_COLUMNS).filter(~redone)
    table.replace_with(from_arrow(source.spark, pa.concat_tables([kept, new])), {"kind": "rejects"})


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
    before: Summary,
) -> Summary:
    rejects_table = table.beside("rejects")
    table.recover()
    rejects_table.recover()
    earlier = _earlier_state(table, settings, overwrite)
    state = earlier or State({}, [])
    if source.settings.max_rejects:
        rejects_table.own_properties()
    if settings.incremental:
        state.check_same(decisive_of(source, output), table)
        stored = table.read() if earlier else None
        changes = (
            changes_in_files(source, state, stored, settings.prune)
            if source.has_files
            else changes_in_table(source, stored, settings.prune)
        )
    else:
        changes = Changes(source.for_one_pass())
    if not (changes.corpus or earlier):
        raise InputError(f"No partition of {source.path} matches --where.")

    table.drop_left_drafts()
    with table.draft() as draft:
        if changes.corpus:
            drafted, summary, rejects = _scan(source, changes.corpus, output, state, table, draft)
            rows, side = drafted.rows, output.review and drafted.side_table(output.review.table)
        else:
            side = None
            rows, summary, rejects = (
                table.read().limit(0),
                idle_summary(),
                REJECT_COLUMNS.empty_table(),
            )
        if output.review:
            summary |= output.review.facts(side, summary, before if earlier else {})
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
                choices = (
                    {_CHOICES: json_bytes(state.decisive).hex()} if settings.incremental else {}
                )
                table.replace_with(rows, facts | choices)
        if not settings.incremental:  # A failed write leaves the earlier rows their own rejects.
            _save_rejects(source, rejects_table, rejects, update)
    summary |= {"incremental": update.facts or {}} if settings.incremental else {}
    return {"input": source.path, "table": str(table)} | summary | output.record


@contextmanager
def _table_faults(table: OutputTable) -> Iterator[None]:
    try:
        with write_faults():
            yield
    except OSError as error:
        raise InputError(f"Cannot write {table}: {error}") from None
    except SPARK_ERRORS as error:
        if re.search(
            r"Concurrent\w+Exception|CommitFailedException|conflicting", repr(error) + str(error)
        ):
            raise InputError(
                f"Another run changed {table} meanwhile. Run this one again."
            ) from None
        if isinstance(error, AnalysisException):
            raise InputError(f"Cannot write {table}. {first_sentence(error)}") from None
        raise


def save_table(
    source: Source, output: Output, out: str, settings: OutputSettings, overwrite: bool
) -> Summary:
    table = OutputTable.named(source.spark, out)
    if source.path.casefold() == out.casefold():
        raise InputError(f"{out} is the input. Choose another table for the output.")
    targets = [output_target(source.locate(settings.record))] if settings.record else []
    before = (read_record(targets[0].location) if targets else None) or {}
    with (
        publishing(targets, source.locations, overwrite or "table" in before) as drafts,
        _table_faults(table),
    ):
        summary = _commit(source, output, table, settings, overwrite, before)
        if settings.incremental:
            last = None if overwrite else before.get("incremental", {}).get("last_drift")
            summary["incremental"]["last_drift"] = summary.get("drift") or last
        for draft in drafts:
            draft.folder.make_folder()
            mark_complete(draft.folder, output.kind, summary)
    return summary | {"rejects_file": str(table.beside("rejects"))}
