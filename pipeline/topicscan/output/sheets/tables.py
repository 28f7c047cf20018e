"""Write a table that is not a row for each input row, such as a search's results, as a sheet."""

from collections.abc import Sequence

import pyarrow as pa
from pyspark.sql import DataFrame

from topicscan.engine.corpus import Corpus
from topicscan.output.claims import Draft
from topicscan.output.sheets.delimited import csv_chunks
from topicscan.output.sheets.files import is_workbook, write_csv
from topicscan.output.sheets.ordering import sort_rows, sorted_rows
from topicscan.output.sheets.saving import as_cells, check_fits_excel
from topicscan.output.sheets.workbook import Page, pages_chunks
from topicscan_udfs.engine.locations import Location


def write_table(
    rows: DataFrame, title: str, legend: tuple[str, pa.Table], file: Location, draft: Draft
) -> None:
    """The last column of `rows` is PLACE, which orders them. A CSV file has no legend."""
    spark, scratch, folder = rows.sparkSession, draft.work / "unsorted", draft.work / "sorted"
    names: Sequence[str] = rows.columns[:-1]
    cells = as_cells(Corpus(rows, names, f"the {title}")).frame
    cells.write.parquet(scratch.uri)
    if is_workbook(file.name):
        written = spark.read.schema(cells.schema).parquet(scratch.literal_uri)
        check_fits_excel(Corpus(written, names, f"the {title}"), file)
    sort_rows(spark, scratch, cells.schema, folder)
    pages = (
        Page(title, names, sorted_rows(folder)),
        Page(legend[0], legend[1].column_names, legend[1:]),
    )
    if is_workbook(file.name):
        draft.folder.write_chunks(pages_chunks(pages))
    else:
        write_csv(draft, csv_chunks(names, sorted_rows(folder)))
