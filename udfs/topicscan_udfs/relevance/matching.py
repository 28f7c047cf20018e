"""Score a classifier: compare the labels that it predicts with the true ones."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from topicscan_udfs.engine.columns import Columns
from topicscan_udfs.engine.jobs import SUMS_TABLE, Job, SideRows
from topicscan_udfs.engine.statuses import STATUS
from topicscan_udfs.relevance.jobs import ClassifyJob, Prepared

_MATCH_SUMS = pa.schema(
    {"label": pa.string(), "hits": pa.int64(), "true": pa.int64(), "predicted": pa.int64()}
)


def _summed(table: pa.Table, *keys: str) -> pa.Table:
    others = [name for name in table.column_names if name not in keys]
    sums = table.group_by([*keys], use_threads=False).aggregate([(name, "sum") for name in others])
    return sums.rename_columns([*keys, *others]).select(table.column_names)


@dataclass(frozen=True, eq=False)
class MatchJob(Job):
    """Takes each row's true labels, and counts by label how the predicted ones match them."""

    classify: ClassifyJob

    columns = pa.schema([("exact", pa.int32())])
    summed = ("exact",)

    @property
    def side_tables(self) -> Mapping[str, pa.Schema]:
        return {SUMS_TABLE: _MATCH_SUMS}

    def prepare(self) -> Prepared:
        return self.classify.prepare()

    def start(self, prepared: Prepared, threads: int) -> tuple[Prepared, list[pa.Table]]:
        return prepared, []

    def process(self, state: Any, threads: int, texts: pa.Array, *extras: pa.Array) -> Columns:
        prepared, sums = state
        found = self.classify.process(prepared, threads, texts)
        pairs = [
            pa.table(
                {
                    "row": pc.list_parent_indices(lists),
                    "label": lists.flatten().cast(pa.string()),
                    "true": pa.repeat(is_true, len(lists.flatten())),
                    "predicted": pa.repeat(1 - is_true, len(lists.flatten())),
                }
            )
            for lists, is_true in ((extras[0], 1), (found["predicted_labels"], 0))
        ]
        by_pair = _summed(pa.concat_tables(pairs), "row", "label")
        hits = pc.multiply(by_pair["true"], by_pair["predicted"])
        misses = np.bincount(by_pair["row"], 1 - hits.to_numpy(), len(texts))
        new = by_pair.append_column("hits", hits).select(_MATCH_SUMS.names)
        sums[:] = [_summed(pa.concat_tables([*sums, new]), "label")]
        return {STATUS: found[STATUS], "exact": pa.array((misses == 0).astype(np.int32))}

    def finish(self, state: tuple[Prepared, list[pa.Table]]) -> SideRows:
        return ((SUMS_TABLE, batch) for sums in state[1] for batch in sums.to_batches(1 << 16))
