"""Cheap signs that one of the rare kinds of noise may be near, and the excerpts around them."""

import numpy as np

from topicscan_udfs.kernels.compiling import kernel, tight_kernel
from topicscan_udfs.text.cleaning.blanks import (
    ALPHANUMERIC,
    DIGITS,
    LETTERS,
    LINE_FEED,
    LOWER,
    SPACE,
    UPPER,
    WHITE,
    ascii_of,
    byte_at,
    byte_set,
    has_at,
    run_end,
    run_start,
)

OF_TRACE, OF_MARKUP, OF_NAME = 1, 2, 4
HINTING = DIGITS | byte_set(b".:;/\\()[]{!`#")

_DOT, _COLON, _SLASH, _BACKSLASH, _LEFT, _RIGHT, _OPEN, _CLOSE = b".:/\\()[]"
_BRACE, _BANG, _TICK, _HASH, _SEMICOLON, _ESCAPE, _H, _T = b"{!`#;\x1bhT"
_IN_NAME, _PARTING = ALPHANUMERIC | byte_set(b"_-$<>"), byte_set(b"./\\")
_ESCAPED, _REFERRING, _AFTER_COLOUR = byte_set(b"nrtux0"), byte_set(b"~^"), byte_set(b";m")
_LINE, _EXCEL, _WROTE = ascii_of(", line "), ascii_of("_x00"), ascii_of(" wrote:")
_OMITTED, _CAUSED = ascii_of("... "), ascii_of("caused by:")
_ENDINGS = np.array([*map(ascii_of, (".com", ".org", ".edu", ".gov", ".jav"))])
_NOT_WHITE, _IN_LINE, _INDENT = ~WHITE, ~byte_set(b"\n"), ascii_of("\n    ")
_LONGEST_PART, _REACH = 80, 240


@tight_kernel
def _follows_part(raw: np.ndarray, at: int, first: int) -> bool:
    """Whether the name before `at` itself follows a dot or a slash."""
    start = run_start(raw, at, max(first, at - _LONGEST_PART), _IN_NAME)
    return first < start < at - 1 and _PARTING[raw[start - 1]]


@tight_kernel
def hint_at(raw: np.ndarray, at: int, first: int, end: int) -> int:
    """For a byte of HINTING. A false hint costs only time."""
    byte, before = raw[at], byte_at(raw, at - 1, first, end)
    following = byte_at(raw, at + 1, first, end)
    if DIGITS[byte]:
        if before == SPACE:
            is_count = has_at(raw, at - len(_OMITTED), first, end, _OMITTED)
            return OF_TRACE * (is_count or has_at(raw, at - len(_LINE), first, end, _LINE))
        is_time = before == _T and DIGITS[byte_at(raw, at - 2, first, end)]
        is_heading = before == _H and following == _DOT
        return OF_MARKUP * (is_time or is_heading or has_at(raw, at - 2, first, end, _EXCEL))
    if _PARTING[byte]:
        is_name = LETTERS[following] and _follows_part(raw, at, first)
        if byte == _DOT and LOWER[following]:
            for ending in range(len(_ENDINGS)):
                is_name |= has_at(raw, at, first, end, _ENDINGS[ending])
        is_name |= byte == _SLASH and DIGITS[following] and LOWER[before]
        return OF_NAME * is_name | OF_MARKUP * (byte == _BACKSLASH and _ESCAPED[following])
    if byte == _COLON:
        is_place = DIGITS[following] and LOWER[before] and _follows_part(raw, at, first)
        is_reply = has_at(raw, at - 6, first, end, _WROTE)
        is_cause = has_at(raw, at - 9, first, end, _CAUSED)
        return OF_TRACE * (is_place or is_cause or before == _RIGHT) | OF_MARKUP * is_reply
    if byte == _LEFT:
        return OF_TRACE * (_IN_NAME[before] and _follows_part(raw, at, first))
    if byte == _HASH:
        return OF_TRACE * (before == LINE_FEED and DIGITS[following])
    if byte == _OPEN:
        after_number = byte_at(raw, run_end(raw, at + 1, min(end, at + 4), DIGITS), first, end)
        is_level = run_end(raw, at + 1, min(end, at + 5), UPPER) == at + 5
        is_colour = before == _ESCAPE or _AFTER_COLOUR[after_number]
        return OF_MARKUP * (is_level or is_colour or _REFERRING[following])
    return OF_MARKUP * (
        (byte == _CLOSE and following == _LEFT)
        or (byte == _BRACE and (LOWER[following] or following < SPACE))
        or (byte == _SEMICOLON and following < SPACE)
        or (byte == _BANG and WHITE[before] and ALPHANUMERIC[following])
        or (byte == _TICK and before == _TICK and LETTERS[following])
    )


@tight_kernel
def _line_end(raw: np.ndarray, at: int, end: int) -> int:
    return run_end(raw, at, min(end, at + _REACH), _IN_LINE)


@kernel
def excerpts(
    raw: np.ndarray, edges: np.ndarray, places: np.ndarray, whole_lines: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The lines, or else the unspaced runs, around these places, with an empty line after each.

    Also gives each one's start, in the excerpts and in `raw`.
    """
    spans, found, text = np.empty((len(places), 2), np.int64), 0, 0
    for at in places:
        while edges[text + 1] <= at:
            text += 1
        first, end = edges[text], edges[text + 1]
        earlier = spans[found - 1, 1] if found and spans[found - 1, 0] >= first else first - 1
        if whole_lines:
            start = run_start(raw, at, max(first, at - _REACH, earlier), _IN_LINE)
            after = _line_end(raw, max(at, min(earlier, at + _REACH) - 1), end)
            if has_at(raw, after, first, end, _INDENT):  # Python's frames take two lines.
                after = _line_end(raw, after + 1, end)
            after = min(after, at + 2 * _REACH)
        elif at < earlier:
            continue
        else:
            start, after = run_start(raw, at, first, _NOT_WHITE), run_end(raw, at, end, _NOT_WHITE)
        if earlier < first or start > earlier + 1:
            spans[found, 0], spans[found, 1], found = start, after, found + 1
        spans[found - 1, 1] = max(after, spans[found - 1, 1])
    starts, size = np.empty((found, 2), np.int64), 0
    for span in range(found):
        starts[span, 0], starts[span, 1] = size, spans[span, 0]
        size += spans[span, 1] - spans[span, 0] + 2
    packed = np.full(size, LINE_FEED, np.uint8)
    for span in range(found):
        for step in range(spans[span, 1] - spans[span, 0]):
            packed[starts[span, 0] + step] = raw[spans[span, 0] + step]
    return packed, starts
