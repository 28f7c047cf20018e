"""A scan's rows as a pandas DataFrame, with the columns of a sheet."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from topicscan.lda.sheet import sheet_columns, sheet_names
from topicscan_udfs.themes.jobs import CONFIDENCE


def as_sheet(rows: pa.Table, names: Sequence[str], ids: Any) -> Any:
    """`rows` has each text's two largest topics."""
    import pandas as pd  # type: ignore[import-untyped]

    table = pa.table(sheet_columns(rows, names), sheet_names(CONFIDENCE in rows.column_names))
    sheet = table.to_pandas(types_mapper={pa.int32(): pd.Int32Dtype()}.get)
    sheet.insert(0, "id", list(ids))
    return sheet.set_axis(ids)
