"""Summarise a chunk of documents as fewer, weighted pseudo-documents.

Spherical k-means on tf-idf groups the documents. Each group's words are pooled, and thinned to a
length that grows as the root of their number. So small groups, and rare themes with them, count for
more in the sampler than in the corpus. A weight says how many tokens each kept one stands for.
"""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from topicscan_udfs.kernels.documents import Documents, count_words, offsets_of, owners, take
from topicscan_udfs.runtime.jobs import lists_of
from topicscan_udfs.topics.inference import TopicCounts, expected, from_counts

CHUNK = "chunk"
SUMMARY_COLUMNS = pa.schema(
    {"draw": pa.int64(), "weight": pa.float64(), "words": pa.list_(pa.int32())}
)

_ROUNDS, _MOST_FEATURES = 5, 20_000  # of k-means
_DOCUMENTS_AT_ONCE = 4096
# Thinning favours words that recur in a group. The others are mostly its documents' side themes.
_MOST_REPEATS, _FAVOUR = 6, 0.7


class CorpusSummary(NamedTuple):
    documents: Documents
    weights: np.ndarray  # per document: how many tokens each of its own stands for


def summary_of(rows: pa.Table) -> CorpusSummary:
    """Return the summary in rows that have SUMMARY_COLUMNS."""
    words = rows["words"].cast(pa.large_list(pa.int32())).combine_chunks()
    offsets = offsets_of(pc.list_value_length(words).to_numpy())
    documents = Documents(words.flatten().to_numpy(zero_copy_only=False, writable=True), offsets)
    return CorpusSummary(documents, rows["weight"].to_numpy())


def _unit_rows(rows: csr_array) -> csr_array:
    return csr_array(rows.multiply(1 / np.sqrt(rows.power(2).sum(axis=1)).clip(1e-9)[:, None]))


def _tf_idf(counts: csr_array) -> csr_array:
    frequencies = np.bincount(counts.indices, minlength=counts.shape[1])
    shared = np.argsort(-frequencies, kind="stable")[: min((frequencies > 1).sum(), _MOST_FEATURES)]
    idf = np.log(counts.shape[0] / frequencies[shared])
    return _unit_rows(counts[:, shared].log1p().multiply(idf).tocsr()).astype(np.float32)


def _members(groups: np.ndarray, count: int, weights: np.ndarray) -> csr_array:
    return csr_array((weights, (groups, np.arange(len(groups)))), (count, len(groups)))


def _cluster(features: csr_array, count: int, random: np.random.Generator) -> np.ndarray:
    """Return each row's group, by spherical k-means."""
    centres = features[random.permutation(features.shape[0])[:count]]
    ones = np.ones(features.shape[0], np.float32)
    for _ in range(_ROUNDS):
        groups = (features @ centres.T.toarray()).argmax(axis=1)
        centres = _unit_rows(_members(groups, count, ones) @ features)
    return groups


def _thin(pooled: csr_array, lengths: np.ndarray, random: np.random.Generator) -> Documents:
    """Thin each row to its length, systematically: a word gets its expected count, up or down."""
    rows = np.repeat(np.arange(len(lengths)), np.diff(pooled.indptr))
    order = np.lexsort((random.random(len(rows)), rows))
    due = pooled.data[order] * (lengths / pooled.sum(axis=1))[rows]
    repeats = np.diff(np.floor(due.cumsum() + 0.5).astype(np.int64), prepend=0)
    words = np.repeat(pooled.indices[order].astype(np.int32), repeats)
    return Documents(words, offsets_of(repeats)[pooled.indptr])


def compress(chunk: CorpusSummary, share: float, random: np.random.Generator) -> CorpusSummary:
    """Return a summary with about `share` of the chunk's documents, and of its tokens."""
    documents, weights = chunk
    size = int(documents.words.max()) + 1
    distinct, times = count_words(documents, size)
    counts = csr_array((times.astype(float), *distinct), (documents.size, size))
    groups = _cluster(_tf_idf(counts), max(1, round(share * documents.size)), random)
    used, groups = np.unique(groups, return_inverse=True)
    pooled = _members(groups, len(used), weights) @ counts
    masses = pooled.sum(axis=1)
    due = share * len(documents.words) * np.sqrt(masses) / np.sqrt(masses).sum()
    tokens = np.bincount(groups[owners(documents)], minlength=len(used))
    lengths = np.rint(due).clip(1, tokens)
    repeats = _members(groups, len(used), np.ones(documents.size)) @ counts
    favoured = pooled.multiply(repeats.minimum(_MOST_REPEATS).power(_FAVOUR)).tocsr()
    return CorpusSummary(_thin(favoured.sorted_indices(), lengths, random), masses / lengths)


def _chunks(batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[int, pa.Table]]:
    def pieces() -> Iterator[tuple[int, pa.RecordBatch]]:
        for batch in batches:
            numbers, starts, sizes = np.unique(batch[CHUNK], return_index=True, return_counts=True)
            for number, start, size in zip(numbers.tolist(), starts, sizes, strict=True):
                yield number, batch.slice(start, size)

    for number, run in groupby(pieces(), lambda piece: piece[0]):
        yield number, pa.Table.from_batches([batch for _, batch in run])


def compress_chunks(
    share: float, seed: int, batches: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    """Compress each chunk of rows that have CHUNK and SUMMARY_COLUMNS, and are sorted by CHUNK."""
    for number, rows in _chunks(batches):
        random = np.random.default_rng([seed, number, len(rows)])
        documents, weights = compress(summary_of(rows), share, random)
        words = lists_of(pa.array(documents.words), documents.lengths)
        draws = random.integers(2**63, size=documents.size)
        yield pa.record_batch([draws, weights, words], schema=SUMMARY_COLUMNS)


def at_corpus_sizes(model: TopicCounts, summary: CorpusSummary) -> TopicCounts:
    """Scale each topic to the size that it has in the corpus, and not in the summary."""
    documents, topics, sizes = summary.documents, from_counts(model), np.zeros(len(model.alpha))
    for rows in np.array_split(np.arange(documents.size), documents.size // _DOCUMENTS_AT_ONCE + 1):
        part = take(documents, rows)
        sizes += (part.lengths * summary.weights[rows]) @ expected(part, topics, 10)
    held = model.counts.sum(axis=0)
    scales = sizes / sizes.sum() * held.sum() / held.clip(1)
    return model._replace(counts=model.counts.multiply(scales).tocsr())
