"""Clean texts and split them into words."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from topicscan_udfs.engine.texts import runs
from topicscan_udfs.text.cleaning.blanks import (
    BOILERPLATE,
    KINDS,
    WIDE_BLANKS,
    blank_all,
    cleaned_classes,
)
from topicscan_udfs.text.cleaning.boilerplate import Passage, Table, passages_of, without_passages
from topicscan_udfs.text.cleaning.markup import entity_table
from topicscan_udfs.text.cleaning.patterns import blank_rare_noise
from topicscan_udfs.text.cleaning.scrubbing import scrub
from topicscan_udfs.text.cleaning.segmenting import segmented
from topicscan_udfs.text.interning import bytes_and_edges
from topicscan_udfs.text.splitting import split_words

WIDE_AS_SPACES = str.maketrans(dict.fromkeys(WIDE_BLANKS, " "))


class Cleaned(NamedTuple):
    data: np.ndarray  # as many bytes and characters as the texts had
    edges: np.ndarray  # text t is data[edges[t] : edges[t + 1]]
    spans: np.ndarray  # each word's start and end in `data`
    offsets: np.ndarray  # the number of words before each text
    removed: np.ndarray  # the number of words that went, for each of KINDS


def split_cleaned(data: np.ndarray, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return segmented(data, edges, *split_words(data, edges, cleaned_classes()))


class Cleaner:
    def __init__(self, boilerplate: tuple[Passage, ...] = ()) -> None:
        self._table = Table.of(boilerplate) if boilerplate else None

    def __call__(self, texts: pa.Array) -> Cleaned:
        (raw, edges), removed = bytes_and_edges(texts), np.zeros(len(KINDS), np.int64)
        data, hints = scrub(raw, edges, entity_table(), cleaned_classes(), removed)
        blank_rare_noise(raw, data, edges, hints, removed)
        spans, offsets = split_cleaned(data, edges)
        if self._table:
            passages = passages_of(data, spans, offsets, self._table)
            spans, offsets, gone = without_passages(spans, offsets, passages)
            removed[BOILERPLATE] = blank_all(data, gone)
        return Cleaned(data, edges, spans, offsets, removed)

    def in_runs(self, texts: pa.ChunkedArray) -> Iterator[Cleaned]:
        return (self(chunk[run]) for chunk in texts.chunks for run in runs(chunk))

    def strings(self, texts: pa.Array) -> list[str]:
        """For a neural network: with spaces for what went, and the signs within words glued."""
        data, edges, *_ = self(texts)
        cleaned = pa.LargeStringArray.from_buffers(len(texts), *map(pa.py_buffer, (edges, data)))
        return [text.translate(WIDE_AS_SPACES) for text in cleaned.to_pylist()]
