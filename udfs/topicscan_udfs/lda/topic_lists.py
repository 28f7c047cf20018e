"""Sparse counts by topic: one short list for each document, or for each word."""

from typing import NamedTuple

import numpy as np

from topicscan_udfs.kernels.compiling import inlined, kernel, prefetch, unsigned
from topicscan_udfs.kernels.documents import offsets_of

START, SIZE = 0, 1
TOPIC, COUNT = 0, 1


class TopicLists(NamedTuple):
    spans: np.ndarray  # per list: START and SIZE, in entries
    entries: np.ndarray  # TOPIC and COUNT; no count is zero


@kernel
def _fill(
    lists: TopicLists, ends: np.ndarray, rows: np.ndarray, assignments: np.ndarray, topics: int
) -> None:
    by_row = np.empty_like(assignments)
    for token, row in enumerate(rows):
        by_row[ends[row]] = assignments[token]
        ends[row] += 1
    counts, first = np.zeros(topics, np.int32), 0
    for row in range(len(lists.spans)):
        start = end = np.int64(lists.spans[row, START])
        for topic in by_row[first : ends[row]]:
            if not counts[topic]:
                lists.entries[end, TOPIC] = topic
                end += 1
            counts[topic] += 1
        for position in range(start, end):
            topic = lists.entries[position, TOPIC]
            lists.entries[position, COUNT], counts[topic] = counts[topic], 0
        lists.spans[row, SIZE], first = end - start, ends[row]


def counted_lists(
    token_counts: np.ndarray, rows: np.ndarray, assignments: np.ndarray, topics: int
) -> TopicLists:
    """`rows` has each token's list. A list has room for as many topics as its tokens could have."""
    starts = offsets_of(np.minimum(token_counts, topics))
    spans = np.zeros((len(token_counts), 2), np.uint32)
    spans[:, START] = starts[:-1]
    lists = TopicLists(spans, np.zeros((starts[-1], 2), np.int32))
    _fill(lists, offsets_of(token_counts), rows, assignments, topics)
    return lists


@inlined
def bounds(lists: TopicLists, row: int) -> tuple[np.uint64, np.uint64]:
    start = unsigned(lists.spans[row, START])
    return start, start + unsigned(lists.spans[row, SIZE])


@inlined
def prefetch_list(lists: TopicLists, row: int) -> None:
    """Two cache lines, which hold most lists."""
    first = 2 * np.int64(lists.spans[row, START])
    prefetch(lists.entries, first)
    prefetch(lists.entries, first + 16)


@inlined
def add_one(lists: TopicLists, row: int, topic: int | np.uint64) -> None:
    entries = lists.entries
    position, end = bounds(lists, row)
    while position < end and entries[position, TOPIC] != np.int32(topic):
        position += unsigned(1)
    if position == end:
        entries[position, TOPIC], entries[position, COUNT] = topic, 0
        lists.spans[row, SIZE] += 1
    entries[position, COUNT] += 1


@inlined
def remove_one(lists: TopicLists, row: int, topic: np.uint64) -> None:
    entries = lists.entries
    position, end = bounds(lists, row)
    while entries[position, TOPIC] != np.int32(topic):
        position += unsigned(1)
    entries[position, COUNT] -= 1
    if entries[position, COUNT] == 0:
        last = end - unsigned(1)
        entries[position, TOPIC] = entries[last, TOPIC]
        entries[position, COUNT] = entries[last, COUNT]
        lists.spans[row, SIZE] -= 1


@kernel
def _pack(lists: TopicLists, packed: np.ndarray) -> None:
    filled = 0
    for row in range(len(lists.spans)):
        start, end = bounds(lists, row)
        for position in range(start, end):
            packed[TOPIC, filled] = lists.entries[position, TOPIC]
            packed[COUNT, filled] = lists.entries[position, COUNT]
            filled += 1


def all_entries(lists: TopicLists) -> np.ndarray:
    """Two rows: the TOPIC and the COUNT of every entry."""
    packed = np.empty((2, lists.spans[:, SIZE].sum()), np.int32)
    _pack(lists, packed)
    return packed


@kernel
def add_to_matrix(lists: TopicLists, matrix: np.ndarray) -> None:
    for row in range(len(lists.spans)):
        start, end = bounds(lists, row)
        for position in range(start, end):
            matrix[row, lists.entries[position, TOPIC]] += lists.entries[position, COUNT]


@kernel
def fill_from_matrix(lists: TopicLists, matrix: np.ndarray) -> None:
    for row in range(len(lists.spans)):
        start = end = unsigned(lists.spans[row, START])
        for topic in range(matrix.shape[1]):
            if matrix[row, topic]:
                lists.entries[end, TOPIC], lists.entries[end, COUNT] = topic, matrix[row, topic]
                end += unsigned(1)
        lists.spans[row, SIZE] = end - start
