"""The reader of workbooks. The driver reads them, since one cannot be read in parts."""

from collections.abc import Sequence
from datetime import date, datetime
from itertools import repeat
from urllib.parse import quote

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from topicscan.engine.progress import log
from topicscan.engine.properties import session_with
from topicscan.engine.versions import from_arrow
from topicscan.input.files import Files
from topicscan.input.layout import SkippedRows, as_list, list_columns, request_of
from topicscan.input.sheets import Sheet, cell_text, open_sheets
from topicscan.input.workbook_size import MOST_BYTES, too_large
from topicscan_udfs.engine.statuses import SOURCE
from topicscan_udfs.errors import InputError
from topicscan_udfs.input.decoding import ROW
from topicscan_udfs.input.layout import Body, Skipped
from topicscan_udfs.input.names import plain_name

_BATCH_BYTES, _MOST_BATCH_ROWS = 4 << 20, 10_000
_SHEET = "sheet"  # the column of each row's sheet, unless the input has one of this name
_LEAST_ROUNDED = 1e15  # Excel keeps 15 digits of a number.


def _type_of(kinds: set[type]) -> str:
    """Excel makes no difference between a day and its midnight."""
    if kinds == {date}:
        return "date"
    return "timestamp_ntz" if datetime in kinds and kinds <= {date, datetime} else "string"


def _warn_of_rounded_ids(cells: list[object], name: str, file: str) -> None:
    if any(isinstance(cell, float) and abs(cell) >= _LEAST_ROUNDED for cell in cells):
        log.warning(
            "The column %r of %s has numbers of over 15 digits, which a workbook does not keep "
            "exactly. Export such ids as text.",
            *(name, file),
        )


def _refuse_unsaved_formulas(sheet: Sheet, wanted: Sequence[str], body: Body) -> None:
    for name, places in zip(wanted, body.places, strict=True):
        if count := sum(map(sheet.unsaved.count, places)):
            raise InputError(
                f"{sheet.place} has {count:,} formula(s) with no saved value in the column "
                f"{name!r}. Open the file in a spreadsheet program, recalculate it, and save it."
            )


def _cell(row: list[object], places: Sequence[int], between: str) -> object:
    if len(places) == 1:
        return row[places[0]]
    return between.join(filter(None, (cell_text(row[at]) for at in places)))


def read_workbooks(files: Files) -> DataFrame:
    if sum(shard.size for shard in files.shards) > MOST_BYTES:
        raise too_large(f"The input {files.listing.named[0]} is")
    names: list[str] = []
    lists: list[str] = []
    kinds: dict[str, set[type]] = {}  # of the cells of each column that is needed
    tables: list[pa.Table] = []
    skipped: list[Skipped] = []
    for shard in files.shards:
        done = 0
        for sheet in open_sheets(files, shard):
            if not tables:
                names = files.usable_names(sheet.header.names(files.is_needed))
                kinds = {name: set() for name in names if files.is_needed(name)}
                lists = list_columns(files, sheet.header, [*kinds], sheet.place)
            body = Body(sheet.header, request_of(files), [*kinds], lists, sheet.place)
            _refuse_unsaved_formulas(sheet, [*kinds], body)
            rows = [
                [*map(_cell, repeat(row), body.places, body.between)]
                for row in body.records(sheet.rows)
            ]
            skipped += body.skipped
            values = {_SHEET: pa.repeat(sheet.name, len(rows))}
            for number, name in enumerate(kinds):
                cells = [row[number] for row in rows]
                kinds[name].update(type(cell) for cell in cells if cell != "")
                if plain_name(name) == plain_name(files.settings.id_column or "id"):
                    _warn_of_rounded_ids(cells, name, sheet.place)
                values[f"c{number}"] = pa.array(map(cell_text, cells), pa.string())
            source = pa.repeat(quote(shard.location.uri, safe="/:"), len(rows))
            numbers = pa.array(range(done, done := done + len(rows)), pa.int64())
            tables.append(pa.table({**values, SOURCE: source, ROW: numbers}))
    SkippedRows().note(skipped)

    table = pa.concat_tables(tables)
    batch_rows = max(1, min(_MOST_BATCH_ROWS, _BATCH_BYTES * len(table) // (table.nbytes + 1)))
    own = {
        # Spark would otherwise put the rows in the query's plan, and copy them at every step.
        "spark.sql.execution.arrow.localRelationThreshold": 0,
        "spark.sql.execution.arrow.maxRecordsPerBatch": batch_rows,
    }
    texts = {*map(plain_name, files.settings.text_columns)}
    read = {
        name: F.col(f"c{number}").cast("string" if plain_name(name) in texts else _type_of(found))
        for number, (name, found) in enumerate(kinds.items())
    }
    read |= {name: as_list(F.col(f"c{[*kinds].index(name)}")) for name in lists}
    taken = [*names, *files.listing.shards[0].partition]
    if files.is_needed(_SHEET) and _SHEET not in map(plain_name, taken):
        names, read = [*names, _SHEET], read | {_SHEET: F.col(_SHEET)}
    return from_arrow(session_with(files.spark, own), table.combine_chunks()).select(
        *(read.get(name, F.lit(None)).alias(name) for name in names),
        *files.partition_columns(names),
        SOURCE,
        files.position_id(),
    )
