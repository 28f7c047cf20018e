"""An incremental scan that also keeps a random sample of its rows, in which alerts are sought."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from topicscan_udfs.runtime.jobs import (
    ROW_ID,
    Columns,
    SideRows,
    WrappingJob,
    holds_tokens,
    oversized,
    short_ids,
)
from topicscan_udfs.text.jobs import ModelJob
from topicscan_udfs.text.words import row_hashes

SAMPLE_TABLE, MOST_SAMPLED = "sample", 50_000
SAMPLE_COLUMNS = pa.schema(
    {"draw": pa.int64(), "id": pa.string(), "text": pa.string(), "topics": pa.list_(pa.int32())}
)
BETWEEN_TOKENS = "\x1f"  # in the text that stands for a list of ready tokens
_MOST_CHARACTERS, _ROWS_AT_ONCE = 2_000, 1_000


class _Sample:
    """The rows with the smallest draws, which are the same ones however the corpus is divided."""

    def __init__(self, scan_state: Any) -> None:
        self.scan_state, self._highest = scan_state, np.iinfo(np.int64).max
        self._parts = [SAMPLE_COLUMNS.empty_table()]

    def add(self, ids: pa.Array, texts: pa.Array, topics: pa.Array) -> None:
        draws = row_hashes(texts, ids)
        rows = np.flatnonzero((draws <= self._highest) & ~oversized(texts))
        texts = texts.take(rows)
        if holds_tokens(texts.type):
            texts = pc.binary_join(texts.cast(pa.list_(pa.string())), BETWEEN_TOKENS)
        texts = pc.utf8_slice_codeunits(texts, 0, _MOST_CHARACTERS).cast(pa.string()).fill_null("")
        self._parts.append(
            pa.table([draws[rows], ids.take(rows), texts, topics.take(rows)], schema=SAMPLE_COLUMNS)
        )
        if sum(map(len, self._parts)) > 2 * MOST_SAMPLED:
            self._highest = self.rows()["draw"][-1].as_py()

    def rows(self) -> pa.Table:
        whole = pa.concat_tables(self._parts)
        self._parts = [whole.take(pc.sort_indices(whole["draw"])[:MOST_SAMPLED])]
        return self._parts[0]


@dataclass(frozen=True, eq=False)
class SamplingJob(WrappingJob):
    """A model's job, which leaves the sample as a side table."""

    scan: ModelJob

    @property
    def reads(self) -> Sequence[str]:
        return [ROW_ID]

    @property
    def side_tables(self) -> Mapping[str, pa.Schema]:
        return {SAMPLE_TABLE: SAMPLE_COLUMNS}

    def start(self, prepared: object, threads: int) -> _Sample:
        return _Sample(self.scan.start(prepared, threads))

    def process(self, sample: _Sample, threads: int, texts: pa.Array, *extras: pa.Array) -> Columns:
        weighed = self.scan.weigh(sample.scan_state, threads, texts, *extras[1:])
        topics = weighed.counted()
        lists = pa.ListArray.from_arrays(topics.indptr, pa.array(topics.indices, pa.int32()))
        sample.add(short_ids(extras[0]), texts, lists)
        return weighed.columns()

    def finish(self, sample: _Sample) -> SideRows:
        return ((SAMPLE_TABLE, batch) for batch in sample.rows().to_batches(_ROWS_AT_ONCE))
