"""Write a model's sheet for an INPUT into a draft."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column
from pyspark.sql import functions as F
from pyspark.sql import types as T

from topicscan.engine.corpus import PLACE, Corpus, column
from topicscan.engine.facts import Summary
from topicscan.engine.jobs import check_no_collision, run_over
from topicscan.engine.progress import progress
from topicscan.engine.tracking import spark_progress
from topicscan.engine.versions import to_arrow
from topicscan.input.source import Source
from topicscan.output.claims import Draft
from topicscan.output.rows import rows_folder
from topicscan.output.sheets.delimited import csv_chunks
from topicscan.output.sheets.files import is_workbook, rejects_target, sheet_target, write_csv
from topicscan.output.sheets.layout import Sheet
from topicscan.output.sheets.ordering import sort_rows, sorted_rows
from topicscan.output.sheets.workbook import (
    CSV_ADVICE,
    MOST_CELL_CHARACTERS,
    MOST_ROWS,
    workbook_chunks,
)
from topicscan.output.writing import drafting, write_to_scratch
from topicscan_udfs.engine.locations import Location
from topicscan_udfs.errors import InputError

_FIT_FOR_A_CELL = T.NumericType, T.BooleanType, T.DateType, T.TimestampType, T.TimestampNTZType


def _cell(name: str, kind: T.DataType) -> Column:
    if isinstance(kind, T.ArrayType | T.MapType | T.StructType):
        return F.to_json(column(name))
    if isinstance(kind, T.BinaryType):
        return F.hex(column(name))
    return column(name) if isinstance(kind, _FIT_FOR_A_CELL) else column(name).cast("string")


def as_cells(corpus: Corpus) -> Corpus:
    cells = (
        _cell(name, kind).alias(name) if name in corpus.copied else column(name)
        for name, kind in ((field.name, field.dataType) for field in corpus.frame.schema)
    )
    return replace(corpus, frame=corpus.frame.select(*cells))


def check_fits_excel(corpus: Corpus, file: Location) -> None:
    """It reads no more rows than a workbook can hold."""

    def or_too_long(found: Column, place: int) -> Column:
        # Excel counts an emoji as two characters.
        size = F.length(F.encode(column(corpus.copied[place]).cast("string"), "UTF-16LE")) / 2
        return F.coalesce(found, F.when(size > MOST_CELL_CHARACTERS, place))

    places = reduce(or_too_long, range(len(corpus.copied)), F.lit(None).cast("int"))
    with spark_progress(corpus.spark, "Checking that the rows fit in a workbook"):
        [too_long] = to_arrow(corpus.frame.select(places).limit(MOST_ROWS + 1)).columns
    if len(too_long) > MOST_ROWS:
        raise InputError(
            f"{file} cannot hold all of {corpus.name}: Excel takes at most {MOST_ROWS:,} rows "
            f"below the header. {CSV_ADVICE}"
        )
    if count := len(too_long) - too_long.null_count:
        raise InputError(
            f"{file} cannot hold all of {corpus.name}: Excel takes at most "
            f"{MOST_CELL_CHARACTERS:,} characters in a cell, and {count:,} row(s) have more, such "
            f"as in the column {corpus.copied[pc.min(too_long).as_py()]!r}. {CSV_ADVICE}"
        )


def check_sheet(corpus: Corpus, names: Sequence[str], file: Location) -> None:
    """All that can be known before the long work. `names` are the model's columns."""
    check_no_collision(corpus, [*names, PLACE])
    if is_workbook(file.name):
        check_fits_excel(as_cells(corpus), file)


def write_sheet(
    source: Source, sheet: Sheet, file: Location, draft: Draft
) -> tuple[Summary, pa.Table]:
    """Returns the summary and the rejects. The draft's own name may be that of a link's target."""
    corpus = as_cells(source.for_one_pass(with_places=True))
    scratch, folder = draft.work / "unsorted", draft.work / "sorted"
    copied = [*corpus.copied]
    results = run_over(replace(corpus, copied=[*copied, PLACE]), sheet.output.job(corpus.facts))
    summary, rejects = write_to_scratch(source, sheet.output, results, scratch)
    if summary["rows_out"]:
        sort_rows(source.spark, rows_folder(scratch), results.rows.schema, folder)
    names = [*copied, *sheet.names]

    def tables() -> Iterator[pa.Table]:
        done = 0
        for rows in sorted_rows(folder) if summary["rows_out"] else ():
            yield pa.table([*rows.columns[: len(copied)], *sheet.columns(rows)], names)
            report(done := done + len(rows), summary["rows_out"])

    with progress(f"Writing {file.name}", "rows") as report:
        if is_workbook(file.name):
            draft.folder.write_chunks(workbook_chunks(names, tables(), sheet))
        else:
            write_csv(draft, csv_chunks(names, tables()))
    return summary, rejects


def save_sheet(source: Source, sheet: Sheet, file: Location, overwrite: bool) -> Summary:
    beside = [rejects_target(file)] if source.settings.max_rejects else []
    with drafting(source, [sheet_target(file), *beside], overwrite) as [draft, *rejects_drafts]:
        check_sheet(source.corpus, sheet.names, file)
        summary, rejects = write_sheet(source, sheet, file, draft)
        for each in rejects_drafts:
            write_csv(each, csv_chunks(rejects.column_names, [rejects]))
    return summary | {"rejects_file": str(rejects_target(file).location)}
