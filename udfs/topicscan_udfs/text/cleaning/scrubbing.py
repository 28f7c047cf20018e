"""One pass over raw text. It blanks the common kinds of noise, and marks where rare kinds may be.

No byte is read more than a few times, whatever the text.
"""

import numpy as np

from topicscan_udfs.kernels.compiling import inlined, tight_kernel, unsigned
from topicscan_udfs.text.cleaning.blanks import (
    ALPHANUMERIC,
    BLOBS,
    DIGITS,
    GLUED,
    GLUES,
    LETTERS,
    LINKS,
    MARKUP,
    SPACE,
    ascii_of,
    blank,
    byte_at,
    byte_set,
    has_at,
    run_end,
    run_start,
)
from topicscan_udfs.text.cleaning.codes import IN_BLOB, glue_language, sort_out_run
from topicscan_udfs.text.cleaning.hints import HINTING, hint_at
from topicscan_udfs.text.cleaning.links import address_bounds, link_bounds
from topicscan_udfs.text.cleaning.markup import ESCAPED_OPEN, HIDING_KINDS, entity_end, tag_end
from topicscan_udfs.text.splitting import APOSTROPHE, SEPARATOR

_OPEN, _AMPERSAND, _AT, _COLON, _DOT, _PLUS, _HASH = b"<&@:.+#"
_GLUES = byte_set(GLUES)
_TELLING = HINTING | DIGITS | _GLUES | byte_set(b"<&@:.+#")
_SCHEME_END, _WWW = ascii_of("://"), ascii_of("www.")
_KEYCAP, _EMOJI_STYLE = ascii_of("\u20e3"), ascii_of("\ufe0f")


@inlined
def _next_telling(raw: np.ndarray, at: int, end: int) -> int:
    while at + 8 <= end:
        is_telling = False
        for step in range(8):
            is_telling |= _TELLING[raw[unsigned(at + step)]]
        if is_telling:
            break
        at += 8
    while at < end and not _TELLING[raw[unsigned(at)]]:
        at += 1
    return at


@tight_kernel
def _is_in_word(raw: np.ndarray, start: int, after: int, first: int, end: int, kind: int) -> bool:
    """Whether an entity of this class is a part of a word."""
    if kind != APOSTROPHE:
        return kind != SEPARATOR
    before, following = byte_at(raw, start - 1, first, end), byte_at(raw, after, first, end)
    return ALPHANUMERIC[before] and LETTERS[following]


@tight_kernel
def _is_keycap(raw: np.ndarray, at: int, end: int) -> bool:
    return has_at(raw, at + 1, 0, end, _EMOJI_STYLE) or has_at(raw, at + 1, 0, end, _KEYCAP)


@tight_kernel
def _scrub(
    raw: np.ndarray,
    edges: np.ndarray,
    named: np.ndarray,
    classes: np.ndarray,
    removed: np.ndarray,
    data: np.ndarray,
    hints: np.ndarray,
    unclosed: np.ndarray,
) -> None:
    for text in range(len(edges) - 1):
        first, end = edges[text], edges[text + 1]
        done = sorted_out = first  # Nothing looks back past what is done.
        unclosed[:] = False
        at = _next_telling(raw, first, end)
        while at < end:
            byte, start, after, kind = raw[at], at, 0, MARKUP
            following = byte_at(raw, at + 1, first, end)
            if byte == _DOT and following <= SPACE:
                pass
            elif byte == _OPEN:
                after = tag_end(raw, at, end, unclosed)
            elif byte == _AMPERSAND:
                if has_at(raw, at, first, end, ESCAPED_OPEN):
                    after = tag_end(raw, at, end, unclosed)
                if not after:
                    after, character = entity_end(raw, at, end, named, classes)
                    if after and _is_in_word(raw, at, after, first, end, character):
                        for place in range(at, after):
                            data[place] = GLUED[raw[place]]
                        start = after
            elif byte == _AT:
                (start, after), kind = address_bounds(raw, at, done, end), LINKS
            elif (byte == _COLON and has_at(raw, at, first, end, _SCHEME_END)) or (
                byte == _DOT and has_at(raw, at - 3, done, end, _WWW)
            ):
                (start, after), kind = link_bounds(raw, at, done, end), LINKS
            elif _GLUES[byte] or (DIGITS[byte] and following >= 0x80 and _is_keycap(raw, at, end)):
                after = at + 1
            else:
                if DIGITS[byte]:
                    if at >= sorted_out:
                        start = run_start(raw, at, max(done, sorted_out), IN_BLOB)
                        sorted_out = run_end(raw, at, end, IN_BLOB)
                        removed[BLOBS] += sort_out_run(raw, data, start, sorted_out, end)
                elif byte in (_PLUS, _HASH, _DOT) and data[at] == byte:
                    glue_language(raw, data, at, first, end)
                if not (DIGITS[byte] and DIGITS[byte_at(raw, at - 1, first, end)]):
                    hints[at] = hint_at(raw, at, first, end)
            if after > at:
                removed[kind] += blank(data, start, after)
                done = after
            at = _next_telling(raw, max(at + 1, after), end)


def scrub(
    raw: np.ndarray, edges: np.ndarray, named: np.ndarray, classes: np.ndarray, removed: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The cleaned bytes, and a hint for each. `removed` counts the words that go, by kind."""
    data, hints = raw.copy(), np.zeros(len(raw), np.uint8)
    _scrub(raw, edges, named, classes, removed, data, hints, np.zeros(HIDING_KINDS, np.bool_))
    return data, hints
