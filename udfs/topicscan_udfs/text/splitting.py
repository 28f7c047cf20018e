"""Find the words in a buffer of UTF-8.

A word starts with a letter or a digit, and goes on through letters, digits, combining marks and
joiners. An apostrophe between such a character and a letter is part of it.
"""

import unicodedata
from functools import cache

import numpy as np

from topicscan_udfs.kernels.compiling import inlined, kernel, load_eight_bytes, unsigned

SEPARATOR, LETTER, DIGIT, MARK, APOSTROPHE = range(5)

# Soft hyphen, zero-width non-joiner and joiner, word joiner.
JOINERS = "\u00ad\u200c\u200d\u2060"
APOSTROPHES = "'\u2019"

_EIGHT_ONES, _EIGHT_APOSTROPHES, _EIGHT_HIGH_BITS = (
    np.uint64(0x0101010101010101 * byte) for byte in (1, ord("'"), 0x80)
)

_CLASS_OF_CATEGORY = {
    **dict.fromkeys(["Lu", "Ll", "Lt", "Lm", "Lo", "Nl"], LETTER),
    **dict.fromkeys(["Mn", "Mc", "Me"], MARK),
    "Nd": DIGIT,
}


@cache
def character_classes() -> np.ndarray:
    """The class of every number that four bytes of UTF-8 can spell."""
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
    """The character at `position`, and its width in bytes. It never reads past `end`."""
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
    """Whether eight bytes are all ASCII, with no apostrophe. Only a zero byte borrows."""
    return not (eight | ((eight ^ _EIGHT_APOSTROPHES) - _EIGHT_ONES)) & _EIGHT_HIGH_BITS


@kernel
def split_words(
    data: np.ndarray, text_offsets: np.ndarray, classes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Give each word's (start, end) in `data`, and the number of words before each text."""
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
