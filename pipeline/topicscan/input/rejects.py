"""Broken rows, where --max-rejects tolerates some."""

from collections.abc import Sequence
from functools import reduce
from operator import or_

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, StringType

from topicscan.engine.corpus import column
from topicscan.engine.progress import log
from topicscan.engine.versions import to_arrow
from topicscan_udfs.engine.rejects import MOST_CONTENT, REJECT_COLUMNS, too_many
from topicscan_udfs.engine.statuses import file_named


def is_invalid(text: Column) -> Column:
    """Encoding a string replaces its invalid bytes, and so shows them."""
    return F.encode(text, "UTF-8") != text.cast("binary")


def fault(reason: Column, content: Column) -> Column:
    readable = F.substring(F.encode(content, "UTF-8").cast("string"), 1, MOST_CONTENT)
    return F.struct(reason.alias("reason"), readable.alias("content"))


def invalid_strings(frame: DataFrame, names: Sequence[str], row: Column) -> Column:
    """The fault of a row with a string that is not UTF-8. The first name is the text's."""
    kinds = {name: frame.schema[name].dataType for name in names}
    checks = [
        F.exists(column(name), is_invalid)
        if isinstance(kind, ArrayType)
        else is_invalid(column(name))
        for name, kind in kinds.items()
        if isinstance(getattr(kind, "elementType", kind), StringType)
    ]
    reason = F.concat(F.lit("row "), row, F.lit(": a string is not valid UTF-8."))
    return F.when(reduce(or_, checks, F.lit(False)), fault(reason, column(names[0]).cast("string")))


def collect_rejects(rejects: DataFrame, most: int) -> pa.Table:
    """From a file's URI, the reason and the content. Past the tolerance, the run fails."""
    sources, *rest = to_arrow(rejects.limit(most + 1)).columns
    files = pa.array([*map(file_named, sources.to_pylist())], pa.string())
    table = pa.table([files, *rest], schema=REJECT_COLUMNS)
    table = table.sort_by([(name, "ascending") for name in table.column_names])
    if len(table):
        file, reason = table["file"][0].as_py(), table["reason"][0].as_py()
        if len(table) > most:
            raise too_many(most, file, reason)
        log.warning("%s broken row(s) set aside, such as %s, %s", f"{len(table):,}", file, reason)
    return table
