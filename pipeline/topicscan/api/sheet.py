"""A scan's rows as the columns of a sheet."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from topicscan_udfs.engine.statuses import STATUS
from topicscan_udfs.themes.jobs import CONFIDENCE

_RANKS = (
    ("top_topic", "topic_name", "top_weight"),
    ("second_topic", "second_topic_name", "second_weight"),
)


def as_sheet(rows: pa.Table, names: Sequence[str], ids: Any) -> Any:
    """A pandas DataFrame. `rows` has each text's two largest topics."""
    import pandas as pd  # type: ignore[import-untyped]

    columns = {}
    for rank, (topic, name, weight) in enumerate(_RANKS):
        ranked = pc.list_slice(rows["top_topics"], rank, rank + 1)
        has_one = pc.greater(pc.list_value_length(ranked).fill_null(0), 0).to_numpy()
        pairs = pc.list_flatten(ranked).take(pa.array(has_one.cumsum() - 1, mask=~has_one))
        columns[topic] = pc.struct_field(pairs, "topic")
        columns[name] = pa.array(names, pa.string()).take(columns[topic])
        columns[weight] = pc.struct_field(pairs, "weight")
    columns |= {name: rows[name] for name in (CONFIDENCE, STATUS) if name in rows.column_names}
    sheet = pa.table(columns).to_pandas(types_mapper={pa.int32(): pd.Int32Dtype()}.get)
    sheet.insert(0, "id", list(ids))
    return sheet.set_axis(ids)
