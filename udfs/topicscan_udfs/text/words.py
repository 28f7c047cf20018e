"""Find the words in a buffer of UTF-8, and give each spelling, or form, a code.

A word starts with a letter or a digit, and goes on through letters, digits, combining marks and
joiners. An apostrophe between such a character and a letter is part of it.
"""

import threading
import unicodedata
from collections.abc import Callable, Iterator
from functools import cache

import numpy as np
import pyarrow as pa

from topicscan_udfs.kernels.compiler import inlined, kernel, load_eight_bytes, prefetch, unsigned
from topicscan_udfs.kernels.randomness import substream
from topicscan_udfs.runtime.jobs import holds_tokens, list_offsets, runs

SEPARATOR, LETTER, DIGIT, MARK, APOSTROPHE = range(5)

JOINERS = "\u00ad\u200c\u200d\u2060"  # soft hyphen, zero-width non-joiner and joiner, word joiner
APOSTROPHES = "'\u2019"

_EIGHT_ONES, _EIGHT_APOSTROPHES, HIGH_BITS = (
    np.uint64(0x0101010101010101 * byte) for byte in (1, ord("'"), 0x80)
)

_CLASS_OF_CATEGORY = {
    **dict.fromkeys(["Lu", "Ll", "Lt", "Lm", "Lo", "Nl"], LETTER),
    **dict.fromkeys(["Mn", "Mc", "Me"], MARK),
    "Nd": DIGIT,
}


@cache
def character_classes() -> np.ndarray:
    """Return the class of every code point that four bytes of UTF-8 can spell."""
    classes = np.zeros(1 << 21, np.uint8)
    assigned = np.r_[:0x34000, 0xE0000:0xE0200]
    names = "".join(map(unicodedata.category, map(chr, assigned.tolist())))
    categories = np.frombuffer(names.encode(), np.uint16)
    for category, kind in _CLASS_OF_CATEGORY.items():
        classes[assigned[categories == np.frombuffer(category.encode(), np.uint16)]] = kind
    classes[[ord(joiner) for joiner in JOINERS]] = MARK
    classes[[ord(apostrophe) for apostrophe in APOSTROPHES]] = APOSTROPHE
    return classes


@inlined
def decode(data: np.ndarray, position: int, end: int) -> tuple[int, int]:
    """Return the character at `position`, and its width in bytes. It never reads past `end`."""
    lead: int = np.int64(data[position]).item()
    if lead < 0x80:
        return lead, 1
    width = min(2 + (lead >= 0xE0) + (lead >= 0xF0), end - position)
    character = lead & (0x7F >> width)
    for following in range(1, width):
        character = (character << 6) | (data[position + following] & 0x3F)
    return character, width


@inlined
def _are_plain(eight: np.uint64) -> bool:
    """Tell whether eight bytes are all ASCII, with no apostrophe. Only a zero byte borrows."""
    return not (eight | ((eight ^ _EIGHT_APOSTROPHES) - _EIGHT_ONES)) & HIGH_BITS


@kernel
def split_words(
    data: np.ndarray, text_offsets: np.ndarray, classes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each word's (start, end) in `data`, and the number of words before each text."""
    edges = np.empty(text_offsets[-1] - text_offsets[0] + len(text_offsets) + 1, np.int32)
    word_offsets = np.zeros(len(text_offsets), np.int64)
    found = 0
    for text in range(len(text_offsets) - 1):
        position, end = text_offsets[text], text_offsets[text + 1]
        was_inside = False
        while position < end:
            if position + 8 <= end and _are_plain(load_eight_bytes(data, position)):
                for step in range(8):
                    inside = classes[data[unsigned(position + step)]] != SEPARATOR
                    # Always written and only sometimes kept: a branch would be mispredicted.
                    edges[unsigned(found)] = position + step
                    found, was_inside = found + (inside != was_inside), inside
                position += 8
                continue
            character, width = decode(data, position, end)
            kind = classes[unsigned(character)]
            if kind == APOSTROPHE and was_inside and position + width < end:
                inside = classes[decode(data, position + width, end)[0]] == LETTER
            else:
                inside = (kind == LETTER) | (kind == DIGIT) | ((kind == MARK) & was_inside)
            edges[unsigned(found)] = position
            found, was_inside = found + (inside != was_inside), inside
            position += width
        edges[found] = end
        found += was_inside
        word_offsets[text + 1] = found // 2
    return edges[:found].reshape(-1, 2), word_offsets


# The cache of forms: a hash table with linear probing.

MOST_FORMS = 1 << 20
_FIRST_CAPACITY = 1 << 15
_AT_ONCE = 64  # keys whose slots are prefetched together
_PADDING = 16  # spare bytes at the end of a buffer, since keys are read eight bytes at a time
_SLOT = np.dtype([("head", np.uint64), ("tail", np.uint64), ("form", np.int64)])
LOW_BYTES = np.array([(1 << 8 * count) - 1 for count in range(9)], np.uint64)  # masks, by width


@inlined
def _bytes_at(data: np.ndarray, start: int, end: int) -> np.uint64:
    return load_eight_bytes(data, start) & LOW_BYTES[unsigned(max(0, min(end - start, 8)))]


@inlined
def _key(data: np.ndarray, start: int, end: int) -> tuple[np.uint64, np.uint64]:
    """Return a form's key in two halves. The second is never zero, which marks a free slot.

    Up to 15 bytes are their own key. Of more, the first 8 are, with a 63-bit hash of the rest.
    """
    head, tail = _bytes_at(data, start, end), _bytes_at(data, start + 8, end)
    if end - start < 16:
        return head, tail | (np.uint64(end - start + 1) << np.uint64(56))
    tail = substream(tail, end - start)
    for position in range(start + 16, end, 8):
        tail = substream(tail ^ _bytes_at(data, position, end), 0)
    return head, tail | (np.uint64(1) << np.uint64(63))


@inlined
def _home(table: np.ndarray, head: np.uint64, tail: np.uint64) -> np.uint64:
    return substream(head, tail) & unsigned(len(table) - 1)


@inlined
def _slot_for(table: np.ndarray, slot: np.uint64, head: np.uint64, tail: np.uint64) -> np.uint64:
    """Return the first slot from `slot` on that holds the key, or is free."""
    while (table[slot]["head"] ^ head) | (table[slot]["tail"] ^ tail) and table[slot]["tail"]:
        slot = (slot + unsigned(1)) & unsigned(len(table) - 1)
    return slot


@kernel
def _intern(
    data: np.ndarray, spans: np.ndarray, table: np.ndarray, known: int, forms: np.ndarray
) -> tuple[int, np.ndarray]:
    """Number the spans' forms until the table is half full.

    Return how many spans were done, and which of them brought a new form.
    """
    firsts = np.empty(min(len(spans), len(table) // 2 - known), np.int64)
    keys, added = np.empty((_AT_ONCE, 3), np.uint64), 0
    for first in range(0, len(spans), _AT_ONCE):
        block = spans[first : first + _AT_ONCE]
        for i in range(len(block)):  # The table outgrows the cache, so slots are prefetched.
            head, tail = _key(data, block[i, 0], block[i, 1])
            keys[i, 0], keys[i, 1], keys[i, 2] = _home(table, head, tail), head, tail
            prefetch(table, np.int64(keys[i, 0]))
        for i in range(len(block)):
            entry = table[_slot_for(table, keys[i, 0], keys[i, 1], keys[i, 2])]
            if entry["tail"] == 0:
                if added == len(firsts):
                    return first + i, firsts
                entry["head"], entry["tail"], entry["form"] = keys[i, 1], keys[i, 2], known + added
                firsts[added] = first + i
                added += 1
            forms[unsigned(first + i)] = entry["form"]
    return len(spans), firsts[:added]


@kernel
def _move_entries(old: np.ndarray, new: np.ndarray) -> None:
    for entry in old:
        head, tail = entry["head"], entry["tail"]
        if tail != 0:
            new[_slot_for(new, _home(new, head, tail), head, tail)] = entry


@kernel
def _gather(data: np.ndarray, spans: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    offsets = np.zeros(len(spans) + 1, np.int64)
    for span in range(len(spans)):
        offsets[span + 1] = offsets[span] + spans[span, 1] - spans[span, 0]
    packed = np.empty(offsets[-1], np.uint8)
    for span in range(len(spans)):
        for step in range(spans[span, 1] - spans[span, 0]):
            packed[offsets[span] + step] = data[spans[span, 0] + step]
    return offsets, packed


def strings_at(data: np.ndarray, spans: np.ndarray) -> pa.Array:
    buffers = map(pa.py_buffer, _gather(data, spans))
    return pa.LargeStringArray.from_buffers(len(spans), *buffers)


def strings_between(
    texts: pa.Array, rows: np.ndarray, starts: np.ndarray, ends: np.ndarray
) -> pa.Array:
    """Return texts[row][start:end] for each of these, where the places count characters."""
    data, edges = bytes_and_edges(texts)
    characters = np.flatnonzero((data & 0xC0) != 0x80)
    firsts = np.searchsorted(characters, edges)[rows]
    return strings_at(data, characters[np.column_stack([firsts + starts, firsts + ends])])


def in_runs(texts: pa.ChunkedArray) -> Iterator[pa.Array]:
    """Yield the texts in runs that are small enough to split at once."""
    return (chunk[run] for chunk in texts.chunks for run in runs(chunk))


def bytes_and_edges(strings: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Return a padded copy of the strings' bytes, and where each string starts."""
    strings = strings.cast(pa.large_string()).fill_null("")
    _, offset_buffer, data_buffer = strings.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64, len(strings) + 1, 8 * strings.offset)
    data = np.zeros(offsets[-1] - offsets[0] + _PADDING, np.uint8)
    data[:-_PADDING] = np.frombuffer(data_buffer, np.uint8, len(data) - _PADDING, offsets[0])
    return data, offsets - offsets[0]


@kernel
def _hash_strings(data: np.ndarray, edges: np.ndarray, hashes: np.ndarray) -> None:
    for row in range(len(hashes)):
        end = edges[row + 1]
        mixed = substream(hashes[row], end - edges[row])
        for position in range(edges[row], end, 8):
            mixed = substream(mixed ^ _bytes_at(data, position, end), 0)
        hashes[row] = mixed


def row_hashes(*columns: pa.Array) -> np.ndarray:
    """Return a hash of each row's strings, or lists of strings, as an integer of 63 bits."""
    hashes = np.zeros(len(columns[0]), np.uint64)
    for values in columns:
        has_lists = holds_tokens(values.type)
        data, edges = bytes_and_edges(values.flatten() if has_lists else values)
        _hash_strings(data, edges[list_offsets(values)] if has_lists else edges, hashes)
    return (hashes >> np.uint64(1)).astype(np.int64)


class FormCache:
    """Asks `codes_of` only about new spellings. At `most_forms`, a power of two, it starts over."""

    def __init__(
        self, codes_of: Callable[[pa.Array], np.ndarray], most_forms: int = MOST_FORMS
    ) -> None:
        self._codes_of = codes_of
        self._most_forms = most_forms
        self._table = np.zeros(2 * min(_FIRST_CAPACITY, most_forms), _SLOT)
        self._codes = np.empty(most_forms, np.int32)
        self._known = 0
        self._in_use = threading.Lock()  # Threads may share a loaded model.

    def codes(self, data: np.ndarray, spans: np.ndarray) -> np.ndarray:
        """Return the code of each (start, end) span of `data`, which must be padded."""
        left = codes = np.empty(len(spans), np.int32)
        with self._in_use:
            while True:
                done, firsts = _intern(data, spans, self._table, self._known, left)
                if len(firsts):
                    new_codes = self._codes_of(strings_at(data, spans[firsts]))
                    self._codes[self._known : self._known + len(firsts)] = new_codes
                    self._known += len(firsts)
                left[:done] = self._codes.take(left[:done])
                if done == len(spans):
                    return codes
                spans, left = spans[done:], left[done:]
                self._make_room()

    def _make_room(self) -> None:
        if self._known == self._most_forms:
            self._table.fill(0)
            self._known = 0
        else:
            larger = np.zeros(2 * len(self._table), _SLOT)
            _move_entries(self._table, larger)
            self._table = larger
