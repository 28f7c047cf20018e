"""The start of a relevance model's list of likely wrong labels, read with no JVM."""

from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from topicscan.engine.locations import Location
from topicscan.models.content import WrongLabels, clipped
from topicscan_udfs.errors import InputError

WRONG_LABELS = "_wrong_labels"
_MOST_SHOWN = 100


def _row(found: dict[str, Any]) -> dict[str, Any]:
    identity = next(iter(found.values()))
    return {
        "id": clipped(identity.hex().upper() if isinstance(identity, bytes) else identity),
        "label": clipped(found["label"]),
        "suggested": clipped(found["suggested_label"]),
        "probability": found["label_probability"],
    }


def read_wrong_labels(model_folder: Location) -> WrongLabels | None:
    """None if the side table has been deleted, as it may be for the ids that it holds."""
    folder, total = model_folder / WRONG_LABELS, 0
    rows: list[dict[str, Any]] = []
    try:
        if not folder.entry():
            return None
        for name in sorted(each.name for each in folder.children() if each.name[0] not in "._"):
            file = pq.ParquetFile(pa.BufferReader((folder / name).read()))
            total += file.metadata.num_rows
            if first := next(file.iter_batches(_MOST_SHOWN), None):  # Each file is sorted.
                rows += map(_row, first.to_pylist())
    except (OSError, KeyError, pa.ArrowException) as error:
        raise InputError(f"Cannot read {folder}: {error}") from None
    rows.sort(key=lambda row: (row["probability"], row["id"]))
    return WrongLabels(total, rows[:_MOST_SHOWN])
