"""Turn Spark's vectors of word counts into lists of tokens."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from topicscan_udfs.errors import InputError
from topicscan_udfs.kernels.documents import offsets_of
from topicscan_udfs.runtime.jobs import TEXT, lists_of

VECTOR_FIELDS = ("size", "indices", "values")  # A dense vector has only the last.
_MOST_TOKENS = 1_000_000  # in one vector
# A small batch of counts can stand for very many tokens, so they are spelt out in runs.
_RUN_TOKENS = 1 << 20


def _positions_within(lengths: np.ndarray) -> np.ndarray:
    return np.arange(lengths.sum()) - np.repeat(offsets_of(lengths)[:-1], lengths)


def _mixed(indices: np.ndarray, counts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Return an order of the tokens that looks random in each row, and depends on it alone."""
    words, sizes = np.repeat(indices, counts), np.repeat(lengths, lengths)
    keys = (words << 32 ^ _positions_within(counts) << 12 ^ sizes).astype(np.uint64)
    for _ in range(2):
        keys = (keys ^ keys >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15)
    rows = np.repeat(np.arange(len(lengths), dtype=np.uint64), lengths)
    return np.argsort(rows << np.uint64(32) | keys >> np.uint64(32), kind="stable")


class CountVectors(NamedTuple):
    """A function from batches with VECTOR_FIELDS to batches with TEXT."""

    column: str  # for messages
    size: int
    words: pa.Array | None  # Without them, a token is its index in decimal.
    # Completion scores every other token. In index order, a repeated word would always be in both
    # halves, which flatters a model.
    mix: bool = False

    def __call__(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            others = batch.drop_columns([*VECTOR_FIELDS])
            rows, indices, counts = self._entries(batch)
            lengths = np.bincount(rows, counts, len(batch))
            if lengths.max(initial=0) > _MOST_TOKENS:
                raise InputError(
                    f"A vector of the column {self.column!r} counts {lengths.max():,.0f} words. "
                    f"A document may have up to {_MOST_TOKENS:,}."
                )
            lengths, counts = lengths.astype(np.int64), counts.astype(np.int64)
            cuts = np.flatnonzero(np.diff(lengths.cumsum() // _RUN_TOKENS)) + 1
            for first, end in pairwise([0, *cuts, len(batch)]):
                entries = slice(*np.searchsorted(rows, [first, end]))
                tokens = self._tokens(indices[entries], counts[entries], lengths[first:end])
                columns = [values[first:end] for values in others.columns]
                yield pa.record_batch([*columns, tokens], [*others.schema.names, TEXT])

    def _entries(self, batch: pa.RecordBatch) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the row, the index and the value of each entry that is not zero."""
        sizes, sparse_indices, values = (batch[name] for name in VECTOR_FIELDS)
        lengths = pc.list_value_length(values)
        sizes = pc.coalesce(sizes, lengths).drop_null().to_numpy()
        if len(other := sizes[sizes != self.size]):
            raise InputError(
                f"The column {self.column!r} has a vector of size {other[0]:,}, where "
                f"{self.size:,} is expected. Make all vectors with one fitted CountVectorizer."
            )
        lengths = lengths.fill_null(0).to_numpy()
        counts = values.flatten().to_numpy(zero_copy_only=False)
        if len(bad := counts[~np.isfinite(counts) | (counts < 0) | (counts != np.rint(counts))]):
            raise InputError(
                f"The column {self.column!r} holds {bad[0]:g}, which is no count of words. Give "
                "the vectors of CountVectorizer or HashingTF, before any IDF or scaling."
            )
        indices = _positions_within(lengths)
        is_sparse = sparse_indices.is_valid().to_numpy(zero_copy_only=False)
        indices[np.repeat(is_sparse, lengths)] = sparse_indices.flatten().to_numpy()
        kept = counts > 0
        return np.repeat(np.arange(len(batch)), lengths)[kept], indices[kept], counts[kept]

    def _tokens(self, indices: np.ndarray, counts: np.ndarray, lengths: np.ndarray) -> pa.Array:
        numbers = pa.array(indices)
        words = numbers.cast(pa.string()) if self.words is None else self.words.take(numbers)
        entries = np.repeat(np.arange(len(counts)), counts)
        if self.mix:
            entries = entries[_mixed(indices, counts, lengths)]
        return lists_of(words.take(entries), lengths)
