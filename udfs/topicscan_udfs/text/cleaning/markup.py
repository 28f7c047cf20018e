"""Find the ends of HTML's tags and entities. An HTML parser would not say where its text was."""

from functools import cache
from html.entities import html5

import numpy as np

from topicscan_udfs.kernels.compiling import tight_kernel
from topicscan_udfs.text.cleaning.blanks import (
    ALPHANUMERIC,
    DIGITS,
    LETTERS,
    WHITE,
    ascii_of,
    byte_at,
    byte_set,
    has_at,
    run_end,
)
from topicscan_udfs.text.splitting import SEPARATOR, character_classes

_OPEN, _CLOSE, _SLASH, _EQUALS, _AMPERSAND, _HASH, _SEMICOLON, _X = b"<>/=&#;x"
_QUOTES, _DECLARING = byte_set(b"\"'"), byte_set(b"!?")
_IN_NAME = ALPHANUMERIC | byte_set(b":-_.")
ESCAPED_OPEN, _ESCAPED_CLOSE, _AMP = ascii_of("&lt;"), ascii_of("&gt;"), ascii_of("amp;")
_COMMENT, _COMMENT_END, _CDATA = ascii_of("!--"), ascii_of("-->"), ascii_of("![cdata[")
_STYLE, _STYLE_END = ascii_of("style"), ascii_of("/style")
_SCRIPT, _SCRIPT_END = ascii_of("script"), ascii_of("/script")
_LONGEST_ENTITY, _NAME_BASE, _NAME_MODULUS = 32, 131, (1 << 52) - 47
HIDING_KINDS = 3  # comments, styles and scripts


@tight_kernel
def _attributes_end(raw: np.ndarray, at: int, end: int, is_escaped: bool, is_sure: bool) -> int:
    """Where a tag ends, from the end of its name; or 0 for prose such as "a <b or c> d".

    It stops at the next opening, so no byte is read for two tags.
    """
    names, quote, is_quoted = 0, 0, False
    while at < end:
        byte = raw[at]
        is_entity = is_escaped and byte == _AMPERSAND
        if byte == _OPEN or (is_entity and has_at(raw, at, 0, end, ESCAPED_OPEN)):
            break
        if quote:
            quote *= byte != quote
        elif byte == _CLOSE or (is_entity and has_at(raw, at, 0, end, _ESCAPED_CLOSE)):
            return at + (4 if is_entity else 1)
        elif byte == _EQUALS and LETTERS[raw[at - 1]]:
            is_sure = True
        elif _QUOTES[byte] and raw[at - 1] == _EQUALS:
            quote, is_quoted = byte, True
        elif not is_sure and WHITE[raw[at - 1]] and not WHITE[byte] and byte != _SLASH:
            names += 1
            if names > 2 or not LETTERS[byte]:
                return 0
        at += 1
    return at if is_quoted and quote else 0  # An export may cut a text inside a tag.


@tight_kernel
def _after(raw: np.ndarray, at: int, end: int, closing: np.ndarray) -> int:
    for place in range(at, end):
        if raw[place] == closing[0] and has_at(raw, place, 0, end, closing):
            return place + len(closing)
    return 0


@tight_kernel
def tag_end(raw: np.ndarray, start: int, end: int, unclosed: np.ndarray) -> int:
    """The end of the tag at `start`, with all that a comment, style or script holds; or 0.

    `unclosed` notes which of those three have no end in this text, so it is sought only once.
    """
    is_escaped = raw[start] == _AMPERSAND
    at = start + (4 if is_escaped else 1)
    if has_at(raw, at, 0, end, _COMMENT):
        found = 0 if unclosed[0] else _after(raw, at, end, _COMMENT_END)
        unclosed[0] = not found
        return found
    if has_at(raw, at, 0, end, _CDATA):
        return at + len(_CDATA)
    is_declared = _DECLARING[byte_at(raw, at, 0, end)]
    name = at + (is_declared or byte_at(raw, at, 0, end) == _SLASH)
    if not LETTERS[byte_at(raw, name, 0, end)]:
        return 0
    after = run_end(raw, name, end, _IN_NAME)
    following = byte_at(raw, after + (byte_at(raw, after, 0, end) == _SLASH), 0, end)
    if not (WHITE[following] or following == _CLOSE or (is_escaped and following == _AMPERSAND)):
        return 0
    closed = _attributes_end(raw, after, end, is_escaped, is_declared)
    for kind, word, closing in ((1, _STYLE, _STYLE_END), (2, _SCRIPT, _SCRIPT_END)):
        if closed and after - at == len(word) and has_at(raw, at, 0, end, word):
            found = 0 if unclosed[kind] else _after(raw, closed, end, closing)
            unclosed[kind] = not found
            return max(found, closed)
    return closed


def _name_number(name: str) -> int:
    number = 0
    for byte in name.encode():
        number = (number * _NAME_BASE + byte) % _NAME_MODULUS
    return number


@cache
def entity_table() -> np.ndarray:
    """In two rows: the names' numbers in order, and the class of what each one stands for."""
    named = {_name_number(name[:-1]): text for name, text in html5.items() if name[-1] == ";"}
    classes = character_classes()
    return np.array([[key, classes[ord(named[key][0])]] for key in sorted(named)]).T.copy()


@tight_kernel
def entity_end(
    raw: np.ndarray, start: int, end: int, named: np.ndarray, classes: np.ndarray
) -> tuple[int, int]:
    """The end of the entity at `start`, or 0; and the class of its character."""
    twice = has_at(raw, start + 1, 0, end, _AMP)
    at, otherwise = start + 1 + 4 * twice, (start + 5) * twice
    is_number = byte_at(raw, at, 0, end) == _HASH
    after = run_end(raw, at + is_number, min(end, at + _LONGEST_ENTITY), ALPHANUMERIC)
    if byte_at(raw, after, 0, end) != _SEMICOLON or after == at + is_number:
        return otherwise, SEPARATOR
    number = 0
    if is_number:
        is_hex = raw[at + 1] | 32 == _X
        for byte in raw[at + 1 + is_hex : after]:
            digit = (byte & 15) + 9 * (not DIGITS[byte])
            number = min(number * (16 if is_hex else 10) + digit, len(classes) - 1)
        return after + 1, classes[number] * (number >= 32)
    for byte in raw[at:after]:
        number = (number * _NAME_BASE + byte) % _NAME_MODULUS
    place = min(int(np.searchsorted(named[0], number)), named.shape[1] - 1)
    return (after + 1, named[1, place]) if named[0, place] == number else (otherwise, SEPARATOR)
