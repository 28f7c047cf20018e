"""Blank a stretch of UTF-8, or glue its signs into a word. No character moves."""

import html
import re
from functools import cache

import numpy as np

from topicscan_udfs.kernels.compiling import tight_kernel, unsigned
from topicscan_udfs.text.splitting import LETTER, SEPARATOR, character_classes

KINDS = ("markup", "links and addresses", "hashes and blobs", "stack traces", "boilerplate")
MARKUP, LINKS, BLOBS, TRACES, BOILERPLATE = range(len(KINDS))

SPACE, LINE_FEED = b" \n"
# A sign that belongs to a word, as in C++ or caf&eacute;, is swapped for a control character.
_SIGNS, GLUES = b"&;#-+.", bytes(range(0x0E, 0x14))
GLUED = np.frombuffer(bytes.maketrans(_SIGNS, GLUES), np.uint8)
_UNGLUED = str.maketrans(GLUES.decode(), _SIGNS.decode())

# A character of two, three or four bytes becomes a separator of the same width.
_BLANKED = np.array([SPACE, 0x80, 0xC2, 0xE2, 0xF3], np.uint8).repeat([128, 64, 32, 16, 16])
_BLANKED[LINE_FEED] = LINE_FEED
WIDE_BLANKS = "\x80\u2000\U000c0000"
_STRAY_SIGNS = re.compile(r"(?<=\s\s)[^\w\s\x0e-\x13]++(?=\s|$)")
# The parts of emoji that Unicode counts as letters or marks.
_EMOJI_PARTS = "\u2139\u20e3\ufe0e\ufe0f"


def byte_set(members: bytes) -> np.ndarray:
    return np.isin(np.arange(256), [*members])


LOWER, UPPER = byte_set(bytes(range(97, 123))), byte_set(bytes(range(65, 91)))
DIGITS, WHITE = byte_set(b"0123456789"), byte_set(bytes(range(33)))
LETTERS = LOWER | UPPER
ALPHANUMERIC = LETTERS | DIGITS
_IN_WORD = ALPHANUMERIC | (np.arange(256) >= 0x80) | byte_set(GLUES)


def ascii_of(text: str) -> np.ndarray:
    return np.frombuffer(text.encode(), np.uint8)


@cache
def cleaned_classes() -> np.ndarray:
    """The classes of characters, for splitting a cleaned text."""
    classes = character_classes().copy()
    classes[[*GLUES]] = LETTER
    classes[[*map(ord, _EMOJI_PARTS)]] = SEPARATOR
    return classes


def unglued(form: str) -> str:
    """The spelling that a cleaned form stands for. Some exports escape their entities twice."""
    return html.unescape(html.unescape(form.translate(_UNGLUED)))


def without_blanks(cleaned: str) -> str:
    """A cleaned text as people would read it. Punctuation that was left on its own goes too."""
    return unglued(" ".join(_STRAY_SIGNS.sub(" ", cleaned).split()))


@tight_kernel
def byte_at(raw: np.ndarray, at: int, first: int, end: int) -> int:
    """Outside its text, a byte is a line feed."""
    return int(raw[unsigned(at)]) if first <= at < end else LINE_FEED


@tight_kernel
def run_end(raw: np.ndarray, at: int, end: int, members: np.ndarray) -> int:
    while at < end and members[raw[unsigned(at)]]:
        at += 1
    return at


@tight_kernel
def run_start(raw: np.ndarray, at: int, first: int, members: np.ndarray) -> int:
    while at > first and members[raw[unsigned(at - 1)]]:
        at -= 1
    return at


@tight_kernel
def has_at(raw: np.ndarray, at: int, first: int, end: int, word: np.ndarray) -> bool:
    """Whether `word` stands there, in any letter case."""
    if at < first or at + len(word) > end:
        return False
    for step in range(len(word)):
        byte = raw[unsigned(at + step)]
        if byte + 32 * UPPER[byte] != word[step]:
            return False
    return True


@tight_kernel
def blank(data: np.ndarray, start: int, end: int) -> int:
    """Returns the number of words that were there."""
    words, was_inside = 0, False
    for at in range(unsigned(start), unsigned(end)):
        byte = data[at]
        words += _IN_WORD[byte] > was_inside
        data[at], was_inside = _BLANKED[byte], _IN_WORD[byte]
    return words


@tight_kernel
def blank_all(data: np.ndarray, spans: np.ndarray) -> int:
    words = 0
    for span in range(len(spans)):
        words += blank(data, spans[span, 0], spans[span, 1])
    return words
