"""A classifier's rows as the columns of a sheet."""

import pyarrow as pa
import pyarrow.compute as pc

from topicscan.output.sheets.layout import ranked
from topicscan_udfs.engine.statuses import STATUS

_RANKED = ("predicted_label", "top_score", "second_label", "second_score")
_ALL = "predicted_labels"


def sheet_names(is_multi_label: bool) -> list[str]:
    return [*_RANKED, *[_ALL] * is_multi_label, STATUS]


def sheet_columns(rows: pa.Table, is_multi_label: bool) -> list[pa.ChunkedArray]:
    """`rows` has each text's two most probable labels."""
    columns = [*ranked(rows["label_scores"], 0), *ranked(rows["label_scores"], 1)]
    if is_multi_label:
        columns.append(pc.binary_join(rows[_ALL].cast(pa.list_(pa.string())), " | "))
    return [*columns, rows[STATUS]]
