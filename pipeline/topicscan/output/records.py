"""What an output is: its job, its small files, and the record that marks it complete. No Spark."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from topicscan.input.small_files import OUTPUT_FORMAT, OUTPUT_VERSION, RUN_RECORD, read_record
from topicscan.output.drafts import Target
from topicscan.spark.driver import CorpusFacts, Summary
from topicscan.version import __version__
from topicscan_udfs.runtime.jobs import Job
from topicscan_udfs.runtime.locations import Location, contents, write_files

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

ARCHIVE_COMMENT = b"made by topicscan"  # It ends a zip file of ours.
REJECTS, STATE, PENDING = "_rejects", "_state/state.json", "_pending"

_SMALL_TABLE, _PAST = "part-0.parquet", "_state"
_INCREMENTAL_NAME = re.compile(
    rf"part-[0-9a-f]{{32}}-.*\.parquet|_state|_SUCCESS|{PENDING}|{REJECTS}|{RUN_RECORD}"
)

NO_TOPIC_NAME = "(no topic)"

MENTIONS_NOTE = "A document counts for each theme that it mentions."
WITH_NAMES = "choice of --names"
# What is true of an output that was made before the choice existed, and so does not record it.
UNRECORDED = {WITH_NAMES: False, "--min-confidence": None}


class Review(NamedTuple):
    """More for the record of an incremental run, from one of the job's side tables."""

    table: str
    columns: pa.Schema
    # From that table if anything was read, the run's summary, and the record and the table that the
    # run before has left: the facts, and the table to leave for the next run.
    facts: Callable[
        ["DataFrame | None", Summary, Summary, pa.Table | None], tuple[Summary, pa.Table | None]
    ]

    def run(
        self,
        rows: "DataFrame | None",
        summary: Summary,
        last: Location | None,
        draft: Location | None,
    ) -> Summary:
        """Return the facts. `last` is the folder of the run before, and `draft` this run's."""
        before, stored = last and read_record(last), last and read_small_table(last / _PAST)
        facts, kept = self.facts(rows, summary, before or {}, stored)
        if draft and kept:
            write_small_table(kept, draft / _PAST)
        return facts


class Output(NamedTuple):
    """What is to be written: a job, and what its output records of it."""

    kind: str
    activity: str  # for the progress bar
    job: Callable[[CorpusFacts], Job]
    record: Summary
    decisive: Summary  # what one output must not mix, by the name that a message gives it
    findings: Callable[[Summary], Summary] = lambda totals: {}  # more for the record
    review: Review | None = None

    def recording(self, facts: Summary) -> "Output":
        return self._replace(record=self.record | facts)


class DocumentCounts(NamedTuple):
    """Whole documents, by their largest topic, their best class, or all that they mention."""

    by_topic: np.ndarray
    rest: int  # the rows that got none
    rows: int

    @classmethod
    def one_each(cls, by_topic: np.ndarray, rest: int) -> "DocumentCounts":
        return cls(by_topic, rest, int(by_topic.sum()) + rest)

    def shares(self) -> np.ndarray:
        """Return each topic's share of all the rows, and last that of the rest."""
        return np.append(self.by_topic, self.rest) / max(self.rows, 1)

    def added_to(self, legend: pa.Table, no_answer: str = NO_TOPIC_NAME) -> pa.Table:
        """Put `documents` and `share` before a legend's last two columns.

        Any rows without a topic get a last line, as in a pivot table.
        """
        if self.rest:
            first_text = next(each.name for each in legend.schema if each.type == pa.string())
            line = pa.Table.from_pylist([{first_text: no_answer}], legend.schema)
            legend = pa.concat_tables([legend, line])
        at, documents = len(legend.schema) - 2, np.append(self.by_topic, self.rest)
        legend = legend.add_column(at, "share", [self.shares()[: len(legend)]])
        return legend.add_column(at, "documents", [documents[: len(legend)]])


class Sheet(NamedTuple):
    """What a model puts in a sheet."""

    output: Output
    names: Sequence[str]  # of the columns that follow the id and the kept ones
    columns: Callable[[pa.Table], Sequence[pa.ChunkedArray]]  # those, from the output's rows
    legend_title: str
    legend: pa.Table  # a row for each topic or class. Its first column is that of `columns`.
    no_answer: str = NO_TOPIC_NAME  # what the legend calls the rows that got none
    # From the output's rows, a row for each mention: `row`, its document's index, and its columns.
    mentions: Callable[[pa.Table], pa.Table] | None = None
    more: Mapping[str, pa.Table] = {}  # a workbook's last sheets, by their titles


def fields_at_rank(pairs: pa.ChunkedArray, rank: int) -> list[pa.ChunkedArray]:
    """Return the fields of each list's struct at index `rank`, with nulls where there is none."""
    chosen = pc.list_slice(pairs, rank, rank + 1)
    has_one = pc.greater(pc.list_value_length(chosen).fill_null(0), 0).to_numpy()
    return pc.list_flatten(chosen).take(pa.array(has_one.cumsum() - 1, mask=~has_one)).flatten()


def json_bytes(data: object) -> bytes:
    return (json.dumps(data, indent=2, ensure_ascii=False, allow_nan=False) + "\n").encode()


def stamp() -> dict[str, str]:
    """Return the version and the time, for a record."""
    now = datetime.now(UTC).isoformat("T", "seconds")
    return {"topicscan_version": __version__, "created": now}


def parquet_file(data: bytes, **options: object) -> pq.ParquetFile:
    """Open a copy of Parquet data. Python aborts if Arrow's threads free its own bytes at exit."""
    sink = pa.BufferOutputStream()
    sink.write(data)
    return pq.ParquetFile(sink.getvalue(), **options)


def parquet_bytes(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, compression="zstd")
    return sink.getvalue().to_pybytes()


def write_small_table(table: pa.Table, folder: Location) -> None:
    folder.there(write_files, folder, {_SMALL_TABLE: parquet_bytes(table)})


def read_small_table(folder: Location) -> pa.Table | None:
    [data] = folder.there(contents, [folder / _SMALL_TABLE])
    return parquet_file(data).read() if data else None


def run_record(kind: str, facts: Summary) -> Summary:
    head = {"format": OUTPUT_FORMAT, "format_version": OUTPUT_VERSION, "kind": kind}
    return {**head, **facts, **stamp()}


def write_record(folder: Location, facts: Summary) -> None:
    """Write the record and _SUCCESS into a draft. Publishing makes these two arrive last."""
    folder.there(write_files, folder, {"_SUCCESS": b"", RUN_RECORD: json_bytes(facts)})


def mark_complete(folder: Location, kind: str, facts: Summary) -> None:
    """Write an output's record, with the names of its files."""
    names = {"_SUCCESS", *(entry.name for entry in folder.children() if entry.name[0] != ".")}
    write_record(folder, run_record(kind, facts) | {"files": sorted(names)})


def _own_files(folder: Location) -> set[str]:
    """Return the names that topicscan wrote in `folder`: none, unless it is marked as an output."""
    if (folder / STATE).entry():
        return {
            name
            for name, is_folder, *_ in folder.children()
            if _INCREMENTAL_NAME.fullmatch(name) or (is_folder and "=" in name)
        }
    found = read_record(folder)
    return {RUN_RECORD, *found.get("files", [])} if found else set()


def output_target(location: Location) -> Target:
    return Target(location, "output", _own_files)
