"""Join neighbouring words into phrases, from left to right. A phrase may go on to a longer one."""

from collections.abc import Sequence

import numpy as np

from topicscan_udfs.kernels.compiling import inlined, kernel, unsigned
from topicscan_udfs.kernels.randomness import substream

_SLOT = np.dtype([("pair", np.int64), ("phrase", np.int64)])
_NO_PAIR = -1
_BLANKS, _LINE_FEED, _HYPHEN = tuple(b" \t\r"), ord("\n"), ord("-")


@inlined
def _slot_for(table: np.ndarray, pair: int) -> np.uint64:
    last = unsigned(len(table) - 1)
    slot = substream(pair, 0) & last
    while table[slot]["pair"] != pair and table[slot]["pair"] != _NO_PAIR:
        slot = (slot + unsigned(1)) & last
    return slot


@kernel
def _fill(table: np.ndarray, phrases: np.ndarray) -> None:
    for first, second, phrase in phrases:
        entry = table[_slot_for(table, first << 32 | second)]
        entry["pair"], entry["phrase"] = first << 32 | second, phrase


def phrase_table(phrases: Sequence[tuple[int, int, int]]) -> np.ndarray:
    """From the numbers of each phrase's two parts, and its own."""
    table = np.full(4 << len(phrases).bit_length(), _NO_PAIR, _SLOT)
    _fill(table, np.array(phrases, np.int64))
    return table


@inlined
def _is_plain_gap(data: np.ndarray, start: int, end: int) -> bool:
    """A hyphen, or blanks with at most one line break."""
    line_feeds = 0
    for byte in data[start:end]:
        line_feeds += byte == _LINE_FEED
        if not (byte in _BLANKS or byte == _LINE_FEED or (byte == _HYPHEN and end - start == 1)):
            return False
    return line_feeds < 2


@kernel
def join_phrases(
    data: np.ndarray,
    spans: np.ndarray,
    codes: np.ndarray,
    offsets: np.ndarray,
    table: np.ndarray,
    skipped: int,
) -> None:
    """A phrase's last word gets its code and its whole span, and the others are `skipped`."""
    for text in range(len(offsets) - 1):
        for word in range(unsigned(offsets[text] + 1), unsigned(offsets[text + 1])):
            before = word - unsigned(1)
            if (codes[before] | codes[word]) < 0:
                continue
            entry = table[_slot_for(table, np.int64(codes[before]) << 32 | codes[word])]
            if entry["pair"] != _NO_PAIR and _is_plain_gap(data, spans[before, 1], spans[word, 0]):
                codes[before], codes[word] = skipped, entry["phrase"]
                spans[word, 0] = spans[before, 0]


@kernel
def neighbours(
    data: np.ndarray, spans: np.ndarray, codes: np.ndarray, offsets: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Every pair that could be joined, as first << 32 | second, and its text."""
    pairs, texts, found = np.empty(len(codes), np.int64), np.empty(len(codes), np.int32), 0
    for text in range(len(offsets) - 1):
        for word in range(offsets[text] + 1, offsets[text + 1]):
            first, second = np.int64(codes[word - 1]), codes[word]
            if min(first, second) >= 0 and _is_plain_gap(data, spans[word - 1, 1], spans[word, 0]):
                pairs[found], texts[found] = first << 32 | second, text
                found += 1
    return pairs[:found].copy(), texts[:found].copy()
