"""Write rows as a sheet, in the input's order, and know a sheet of ours again.

A workbook is ours while it ends with our comment, which no program keeps when it saves. A CSV file
has no room for a mark, so its checksum lies in a hidden file beside it.
"""

import codecs
import hashlib
import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from topicscan.input.files import is_table
from topicscan.input.lists import BETWEEN_PASSAGES
from topicscan.input.source import Source
from topicscan.output.drafts import Draft, Target
from topicscan.output.records import ARCHIVE_COMMENT, Sheet, parquet_file
from topicscan.output.rows import NO_REJECTS, drafting, rows_folder, summary_of, write_to_scratch
from topicscan.output.sheet_formats import (
    CSV_ADVICE,
    MOST_CELL_CHARACTERS,
    MOST_ROWS,
    Page,
    csv_chunks,
    model_pages,
    pages_chunks,
)
from topicscan.spark.cluster import spark_progress, to_arrow
from topicscan.spark.driver import Summary, run_in_memory
from topicscan.spark.jobs import POSITION, Corpus, check_no_collision, column, run_over, text_in
from topicscan.spark.progress import progress
from topicscan_udfs.errors import InputError
from topicscan_udfs.runtime.drafts import checksum
from topicscan_udfs.runtime.jobs import TEXT, totals_of
from topicscan_udfs.runtime.locations import Location, contents

_HEADER_BYTES = 1 << 16
_OWN_HEADER = re.compile(
    codecs.BOM_UTF8 + rb"(?:file,reason,content|"
    rb'(?:[^\r\n"]|"[^"]*")*,(?:topic_name,correct_topic|recall,checked_rows)|'
    rb'query_id,query,rank,(?:[^\r\n"]|"[^"]*")*,score|'
    rb'(?:[^\r\n"]|"[^"]*")*,second_(?:weight(?:,mentioned_topics)?|score(?:,predicted_labels)?)(?:,confidence)?,'
    rb"scan_status)\r\n"
)
_PART = re.compile(r"part-(\d+)-.*c(\d+)\..*parquet")
_FILE_ROWS, _BATCH_ROWS = 20_000, 2_000  # The driver holds one file at a time, texts and all.
# A text that is cut stops short of a cell's limit, which leaves room for the mark.
_CUT_CHARACTERS, _CUT_MARK = 32_000, " … [cut]"
_FIT_FOR_A_CELL = T.NumericType, T.BooleanType, T.DateType, T.TimestampType, T.TimestampNTZType


def is_workbook(name: str) -> bool:
    return name.lower().endswith(".xlsx")


def is_sheet(name: str) -> bool:
    return not is_table(name) and (is_workbook(name) or name.lower().endswith(".csv"))


def _checksum_file(file: Location) -> Location:
    return file.parent / f".{file.name}.topicscan"


def _checksums(file: Location) -> list[str]:
    """Return the checksums that topicscan has recorded for a CSV file."""
    [record] = file.there(contents, [_checksum_file(file)])
    return (record or b"").decode(errors="replace").split()


def _own_name(file: Location) -> set[str]:
    size = entry.size if (entry := file.entry()) else 0
    if file.read(max(0, size - len(ARCHIVE_COMMENT))) == ARCHIVE_COMMENT:
        return {file.name}
    if not _OWN_HEADER.match(file.head(_HEADER_BYTES)):
        return set()
    if (recorded := _checksums(file.real())) and file.there(checksum, file) not in recorded:
        raise InputError(
            f"{file} has been changed since topicscan wrote it. Not even --overwrite discards "
            "those changes: move it, or choose another name."
        )
    return {file.name}


def write_csv(draft: Draft, chunks: Iterable[bytes]) -> None:
    """Write a CSV file into its draft, and record its checksum."""
    file, digest = draft.target, hashlib.sha256()

    def hashed() -> Iterator[bytes]:
        for chunk in chunks:
            digest.update(chunk)
            yield chunk

    draft.folder.write_chunks(hashed())
    checksums = {digest.hexdigest()}
    if file.entry():
        if (present := file.there(checksum, file)) not in {*checksums, *_checksums(file)}:
            raise InputError(
                f"{file} differs from the new sheet, and has no checksum to show that nobody has "
                "changed it. Not even --overwrite discards changes: move it, or choose another "
                "name."
            )
        checksums.add(present)  # The run may stop before it publishes.
    _checksum_file(file).write("".join(f"{each}\n" for each in sorted(checksums)).encode())


def write_pages(pages: Sequence[Page], name: str, draft: Draft) -> None:
    """Write a workbook into its draft, or if `name` is a CSV file's, the first page alone."""
    if is_workbook(name):
        draft.folder.write_chunks(pages_chunks(pages))
    else:
        write_csv(draft, csv_chunks(pages[0].names, pages[0].tables))


def sheet_target(file: Location) -> Target:
    return Target(file, "sheet", _own_name, is_file=True)


def rejects_target(sheet: Location) -> Target:
    """Return the target for a sheet's broken rows. It has no folder, so they go beside it."""
    return sheet_target(sheet.parent / f"{sheet.name}.rejects.csv")


# Rows, as cells and in order.


def _sort_rows(spark: SparkSession, rows: Location, schema: T.StructType, folder: Location) -> None:
    """Sort rows into `folder`. They come from disk, since a sort reads what it is given twice."""
    frame = spark.read.schema(schema).parquet(rows.literal_uri).sort(POSITION).drop(POSITION)
    with spark_progress(spark, "Putting the rows in order"):
        frame.write.option("maxRecordsPerFile", _FILE_ROWS).parquet(folder.uri)


def _sorted_rows(folder: Location) -> Iterator[pa.Table]:
    parts = filter(None, (_PART.fullmatch(entry.name) for entry in folder.children()))
    for part in sorted(parts, key=lambda part: (int(part[1]), int(part[2]))):
        data = (folder / part[0]).read()
        # In nanoseconds, the usual placeholder 9999-12-31 would overflow.
        for batch in parquet_file(data, coerce_int96_timestamp_unit="us").iter_batches(_BATCH_ROWS):
            yield pa.Table.from_batches([batch])


def _cell(field: T.StructField) -> Column:
    value, kind = column(field.name), field.dataType
    if isinstance(kind, T.ArrayType | T.MapType | T.StructType):
        return F.to_json(value)
    if isinstance(kind, T.BinaryType):
        return F.hex(value)
    return value if isinstance(kind, _FIT_FOR_A_CELL) else value.cast("string")


def as_cells(corpus: Corpus) -> Corpus:
    cells = (
        _cell(field).alias(field.name) if field.name in corpus.copied else column(field.name)
        for field in corpus.frame.schema
    )
    return replace(corpus, frame=corpus.frame.select(*cells))


def _cell_size(text: Column) -> Column:
    """Return a text's length as Excel counts it, where an emoji is two characters."""
    return (F.length(F.encode(text, "UTF-16LE")) / 2).cast("int")


def cut_to_fit(text: Column) -> Column:
    """Return a text whole if a cell can hold it, and otherwise its start with a mark."""
    start = F.substring(text, 1, _CUT_CHARACTERS)
    emoji = _cell_size(start) - F.length(start)
    length = F.greatest(_CUT_CHARACTERS - emoji, F.lit(_CUT_CHARACTERS // 2))
    cut = F.concat(start.substr(F.lit(1), length), F.lit(_CUT_MARK))
    fits = (F.octet_length(text) <= MOST_CELL_CHARACTERS) | (
        _cell_size(text) <= MOST_CELL_CHARACTERS
    )
    return F.when(fits, text).otherwise(cut)


def cut_cells(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return what `cut_to_fit` would, for texts that are on the driver."""

    def size(text: str) -> int:
        return len(text.encode("utf-16-le")) // 2

    def cut(text: str | None) -> str | None:
        if text is None or size(text) <= MOST_CELL_CHARACTERS:
            return text
        emoji = size(start := text[:_CUT_CHARACTERS]) - len(start)
        return start[: max(_CUT_CHARACTERS - emoji, _CUT_CHARACTERS // 2)] + _CUT_MARK

    return pa.chunked_array([map(cut, texts.to_pylist())], pa.string())


def _sheet_corpus(source: Source, file: Location, added: Sequence[str]) -> Corpus:
    """Return INPUT as cells. The `added` columns of text are copied last."""
    texts, kept = source.text_names, source.copied
    is_joined = len(texts) > 1 or source.reading.text_column == "conllu"
    if is_joined:  # TEXT is not such a column.
        source = replace(source, more_columns={f"input.text_column[{n}]": n for n in added})
    corpus = as_cells(source.for_one_pass(with_positions=True))
    between, cells = " " if corpus.ready_tokens else BETWEEN_PASSAGES, {}
    for number, name in enumerate(added):  # Under other names, since a result may have theirs.
        parts = text_in(corpus.frame, name if is_joined else TEXT, corpus.name)
        cells[f"{TEXT}{number}"] = cut_to_fit(F.nullif(F.concat_ws(between, parts), F.lit("")))
    # A CSV file can hold a kept text whole.
    cut = {n: cut_to_fit(column(n)) for n in texts if n in kept and is_workbook(file.name)}
    return replace(corpus, frame=corpus.frame.withColumns(cells | cut), copied=[*kept, *cells])


def _check_fits_excel(corpus: Corpus, file: Location) -> None:
    """Refuse too many rows, or too long a cell. It reads no more rows than a workbook can hold."""

    def or_too_long(found: Column, index: int) -> Column:
        size = _cell_size(column(corpus.copied[index]).cast("string"))
        return F.coalesce(found, F.when(size > MOST_CELL_CHARACTERS, index))

    first_too_long = reduce(or_too_long, range(len(corpus.copied)), F.lit(None).cast("int"))
    with spark_progress(corpus.spark, "Checking that the rows fit in a workbook"):
        [too_long] = to_arrow(corpus.frame.select(first_too_long).limit(MOST_ROWS + 1)).columns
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


def _fits_plainly(source: Source) -> bool:
    """Tell whether the rows are on the driver, and none of their cells comes near a limit."""
    if not (table := source.table) or len(table) > MOST_ROWS:
        return False
    never_cut = (table[name] for name in source.copied if name not in source.text_names)
    sizes = (pc.max(pc.binary_length(cells.cast(pa.string()))).as_py() for cells in never_cut)
    return all((size or 0) <= MOST_CELL_CHARACTERS for size in sizes)


def check_sheet(source: Source, names: Sequence[str], file: Location) -> None:
    """Check all that can be known before the long work. `names` are the model's columns."""
    check_no_collision(source, [*names, POSITION])
    if is_workbook(file.name) and not _fits_plainly(source):
        corpus = source.corpus
        never_cut = [name for name in corpus.copied if name not in source.text_names]
        _check_fits_excel(as_cells(replace(corpus, copied=never_cut)), file)


_Scanned = tuple[Summary, pa.Table, Callable[[], Iterable[pa.Table]]]  # with rejects, and the rows


def _scanned_in_spark(
    source: Source, sheet: Sheet, file: Location, added: Sequence[str], work: Location
) -> _Scanned:
    corpus, scratch, folder = _sheet_corpus(source, file, added), work / "unsorted", work / "sorted"
    corpus = replace(corpus, copied=[*corpus.copied, POSITION])
    results = run_over(corpus, sheet.output.job(corpus.facts))
    summary, rejects = write_to_scratch(source, sheet.output, results, scratch)
    if not summary["rows_out"]:
        return summary, rejects, list
    _sort_rows(source.spark, rows_folder(scratch), results.rows.schema, folder)
    return summary, rejects, lambda: _sorted_rows(folder)


def _scanned_here(
    source: Source, table: pa.Table, sheet: Sheet, file: Location, added: Sequence[str]
) -> _Scanned:
    started, job = time.monotonic(), sheet.output.job(source.facts)
    found = run_in_memory(job, job.prepare(), table[TEXT].combine_chunks())
    summary = summary_of(source, sheet.output, totals_of(job, found), 0, started, "driver")
    cut = {*added, *(source.text_names if is_workbook(file.name) else ())}
    for number, name in enumerate([*source.copied, *added]):
        cells = (
            pc.if_else(pc.equal(table[name], ""), None, table[name])
            if name in added
            else table[name]
        )
        found = found.add_column(
            number, f"{TEXT}{number}", cut_cells(cells) if name in cut else cells
        )
    return (
        summary,
        NO_REJECTS,
        lambda: map(pa.table, found.combine_chunks().to_batches(_BATCH_ROWS)),
    )


def write_sheet(
    source: Source, sheet: Sheet, file: Location, snippets: bool, draft: Draft
) -> tuple[Summary, pa.Table]:
    """Write a model's sheet into a draft, and return the summary and the rejects.

    The name of `file` gives the format, since the draft's may be that of a link's target.
    """
    added = [name for name in source.text_names if snippets and name not in source.copied]
    if table := source.table:
        summary, rejects, rows = _scanned_here(source, table, sheet, file, added)
    else:
        summary, rejects, rows = _scanned_in_spark(source, sheet, file, added, draft.work)
    headings = (f"{name} (text)" if name.casefold() in sheet.names else name for name in added)
    copied = [*source.copied, *headings]
    names = [*copied, *sheet.names]

    def tables() -> Iterator[pa.Table]:
        done = 0
        for some in rows():
            yield pa.table([*some.columns[: len(copied)], *sheet.columns(some)], names)
            done += len(some)
            report(done, summary["rows_out"])

    def mentions() -> Iterator[pa.Table]:
        for some in rows() if sheet.mentions else ():
            if sheet.mentions and len(found := sheet.mentions(some)):
                found = found.set_column(found.num_columns - 1, "sentence", cut_cells(found[-1]))
                yield found.append_column(copied[0], some[0].take(found["row"]))

    with progress(f"Writing {file.name}", "rows") as report:
        if is_workbook(file.name):
            pages = model_pages(names, tables(), mentions(), sheet, not snippets)
            draft.folder.write_chunks(pages_chunks(pages))
        else:
            write_csv(draft, csv_chunks(names, tables()))
    return summary, rejects


def save_sheet(
    source: Source, sheet: Sheet, file: Location, snippets: bool, overwrite: bool
) -> Summary:
    """Publish a model's sheet for an INPUT, and return its summary."""
    beside = [rejects_target(file)] if source.settings.max_rejects else []
    with drafting(source, [sheet_target(file), *beside], overwrite) as [draft, *rejects_drafts]:
        check_sheet(source, sheet.names, file)
        summary, rejects = write_sheet(source, sheet, file, snippets, draft)
        for each in rejects_drafts:
            write_csv(each, csv_chunks(rejects.column_names, [rejects]))
    return summary | {"rejects_file": str(rejects_target(file).location)}


def write_table(
    rows: DataFrame, title: str, legend: tuple[str, pa.Table], file: Location, draft: Draft
) -> None:
    """Write any rows as a sheet, in the order of their last column, PLACE. CSV has no legend."""
    spark, scratch, folder = rows.sparkSession, draft.work / "unsorted", draft.work / "sorted"
    names: Sequence[str] = rows.columns[:-1]
    cells = as_cells(Corpus(rows, names, f"the {title}")).frame
    cells.write.parquet(scratch.uri)
    if is_workbook(file.name):
        written = spark.read.schema(cells.schema).parquet(scratch.literal_uri)
        _check_fits_excel(Corpus(written, names, f"the {title}"), file)
    _sort_rows(spark, scratch, cells.schema, folder)
    legend_title, legend_rows = legend
    last_page = Page(legend_title, legend_rows.column_names, [legend_rows])
    write_pages([Page(title, names, _sorted_rows(folder)), last_page], file.name, draft)
