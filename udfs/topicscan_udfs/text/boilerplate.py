"""Recognise stored passages in a text, by hashes of their words.

A passage of six words or more is known by each six in a row. A shorter one counts only where it
stands by itself, between punctuation or line breaks. Letter case and numbers make no difference.
"""

from typing import NamedTuple, Self

import numpy as np

from topicscan_udfs.kernels.compiler import inlined, kernel, load_eight_bytes, unsigned
from topicscan_udfs.kernels.randomness import substream
from topicscan_udfs.text.noise import DIGITS, LINE_FEED, SPACE, WHITE
from topicscan_udfs.text.words import LOW_BYTES

SHINGLE = 6  # words
NO_PASSAGE = -1

_SMALL_LETTERS, _BASE = np.uint64(0x2020202020202020), np.uint64(0x9E3779B97F4A7C15)
_LEAVING = np.uint64(pow(int(_BASE), SHINGLE, 1 << 64))  # the weight of the word that leaves a hash
_FILTER_SHIFT = np.uint64(64 - 18)


class Passage(NamedTuple):
    hashes: tuple[int, ...]
    share: float  # of the sample's documents that have it


class PassageTable(NamedTuple):
    """Some passages' hashes, arranged for searching."""

    hashes: np.ndarray  # in order
    passages: np.ndarray  # the number of each hash's passage
    is_possible: np.ndarray  # by a hash's first bits, which spares most words the search

    @classmethod
    def of(cls, passages: tuple[Passage, ...]) -> Self:
        hashes = np.array([each for passage in passages for each in passage.hashes], np.uint64)
        numbers = np.repeat(np.arange(len(passages)), [len(each.hashes) for each in passages])
        order, is_possible = np.argsort(hashes, kind="stable"), np.zeros(1 << 18, bool)
        is_possible[hashes >> _FILTER_SHIFT] = True
        return cls(hashes[order], numbers[order].astype(np.int32), is_possible)


@kernel
def word_hashes(data: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """Hash each word's length and its first and last eight bytes. All numbers hash alike."""
    hashes = np.empty(len(spans), np.uint64)
    for word in range(len(spans)):
        start, end = spans[word, 0], spans[word, 1]
        kept = LOW_BYTES[unsigned(min(end - start, 8))]
        head = (load_eight_bytes(data, start) | _SMALL_LETTERS) & kept
        tail = (load_eight_bytes(data, max(start, end - 8)) | _SMALL_LETTERS) & kept
        is_word = np.uint64(not DIGITS[data[unsigned(start)]])
        hashes[word] = substream((head * _BASE + tail) * is_word, unsigned(end - start) * is_word)
    return hashes


@inlined
def _is_break(data: np.ndarray, start: int, end: int) -> bool:
    """Tell whether a gap has a line break, punctuation beside a space, or something blanked."""
    size, first, second = end - start, data[unsigned(start)], data[unsigned(start + 1)]
    is_mixed = (WHITE[first] | WHITE[second]) & ((first != SPACE) | (second != SPACE))
    # With `and` and `or`, the branches would be mispredicted.
    return (size > 2) | ((size == 2) & is_mixed) | ((size == 1) & (first == LINE_FEED))


@kernel
def clause_starts(data: np.ndarray, spans: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Tell whether each word starts a text or follows a break. One more is true, at the end."""
    starts = np.ones(len(spans) + 1, np.bool_)
    for word in range(1, len(spans)):
        starts[word] = _is_break(data, spans[word - 1, 1], spans[word, 0])
    for offset in offsets:
        starts[offset] = True
    return starts


@kernel
def stretch_hashes(
    words: np.ndarray, starts: np.ndarray, offsets: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return what each word ends: a shingle's hash, a short clause's hash and its size; or 0."""
    shingles, clauses = np.zeros(len(words), np.uint64), np.zeros(len(words), np.uint64)
    sizes = np.zeros(len(words), np.uint8)
    for text in range(len(offsets) - 1):
        first, rolling, size = offsets[text], np.uint64(0), 0
        for word in range(first, offsets[text + 1]):
            at = unsigned(word)
            rolling, size = rolling * _BASE + words[at], 1 if starts[at] else size + 1
            if word - first >= SHINGLE:
                rolling -= words[unsigned(word - SHINGLE)] * _LEAVING
            if word - first >= SHINGLE - 1:
                shingles[at] = rolling
            if size < SHINGLE and starts[unsigned(word + 1)]:
                clause = np.uint64(size)
                for member in range(word + 1 - size, word + 1):
                    clause = clause * _BASE + words[member]
                clauses[at], sizes[at] = clause, size
    return shingles, clauses, sizes


@kernel
def _mark(
    shingles: np.ndarray, clauses: np.ndarray, sizes: np.ndarray, table: PassageTable
) -> np.ndarray:
    hashes, numbers, is_possible = table
    passages = np.full(len(sizes), NO_PASSAGE, np.int32)
    for word in range(unsigned(len(sizes))):
        if (
            not is_possible[clauses[word] >> _FILTER_SHIFT]
            | is_possible[shingles[word] >> _FILTER_SHIFT]
        ):
            continue
        for key, size in ((clauses[word], np.int64(sizes[word])), (shingles[word], SHINGLE)):
            if is_possible[key >> _FILTER_SHIFT] and key:
                index, end = np.searchsorted(hashes, key), np.int64(word) + 1
                if index < len(hashes) and hashes[index] == key:
                    passages[end - size : end] = numbers[index]
    return passages


def passages_of(
    data: np.ndarray, spans: np.ndarray, offsets: np.ndarray, table: PassageTable
) -> np.ndarray:
    """Return the number of each word's passage, or NO_PASSAGE."""
    words, starts = word_hashes(data, spans), clause_starts(data, spans, offsets)
    return _mark(*stretch_hashes(words, starts, offsets), table)


@kernel
def without_passages(
    spans: np.ndarray, offsets: np.ndarray, passages: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the other words' spans and offsets, and the spans of the passages' words."""
    kept, gone, before = np.empty_like(spans), np.empty_like(spans), np.zeros_like(offsets)
    found = 0
    for text in range(len(offsets) - 1):
        for word in range(offsets[text], offsets[text + 1]):
            if passages[word] == NO_PASSAGE:
                kept[found, 0], kept[found, 1], found = spans[word, 0], spans[word, 1], found + 1
            else:
                gone[word - found, 0], gone[word - found, 1] = spans[word, 0], spans[word, 1]
        before[text + 1] = found
    return kept[:found], before, gone[: len(spans) - found]
