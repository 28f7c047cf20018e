"""A job as a scalar function, from a struct of inputs to a struct of results."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import pyarrow as pa

from topicscan_udfs.engine.stalls import OnBatches, without_stalling
from topicscan_udfs.engine.statuses import SOURCE, STATUS, TEXT


class ScalarJob(NamedTuple):
    inputs: pa.Schema
    to_texts: OnBatches | None  # how to read the inputs, unless they are TEXT
    on_partition: OnBatches
    wanted: list[str]
    source: str  # for messages

    def _results(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        texts = (
            pa.record_batch([pa.repeat(self.source, len(batch)), batch[TEXT]], [SOURCE, TEXT])
            for batch in (self.to_texts(batches) if self.to_texts else batches)
        )
        for batch in without_stalling(self.on_partition, texts):
            if len(batch) and batch[STATUS][0].is_valid:  # A side table's row has no status.
                yield batch.select(self.wanted)

    def on_arrow(self, structs: Iterable[pa.Array]) -> Iterator[pa.Array]:
        for batch in self._results(map(pa.RecordBatch.from_struct_array, structs)):
            yield batch.to_struct_array()

    def on_pandas(self, frames: Iterable[Any]) -> Iterator[Any]:
        batches = (pa.RecordBatch.from_pandas(frame, self.inputs) for frame in frames)
        for batch in self._results(batches):
            yield batch.to_pandas()
