"""Find the bounds of links, mail addresses and @handles."""

import numpy as np

from topicscan_udfs.kernels.compiling import tight_kernel
from topicscan_udfs.text.cleaning.blanks import (
    ALPHANUMERIC,
    WHITE,
    ascii_of,
    byte_at,
    byte_set,
    has_at,
    run_end,
    run_start,
)

_LEFT, _RIGHT, _DOT, _AMPERSAND = b"().&"
# Chinese, Japanese and Thai, whose characters take three bytes, may follow a link with no space.
_ENDS_LINK = WHITE | byte_set(b'<>"|]}`\\') | (np.arange(256) >= 0xE0)
_IN_MAILBOX, _IN_HOST = (ALPHANUMERIC | byte_set(signs) for signs in (b"._%+-", b"._-"))
_MAILTO, _RETWEET, _HARD_SPACE = ascii_of("mailto:"), ascii_of("rt "), ascii_of("\xa0")
_ESCAPED_OPEN, _ESCAPED_SPACE = ascii_of("&lt;"), ascii_of("&nbsp;")
_LONGEST_SCHEME, _LONGEST_MAILBOX, _LONGEST_HOST = 10, 64, 255


@tight_kernel
def link_bounds(raw: np.ndarray, at: int, first: int, end: int) -> tuple[int, int]:
    """Of the link whose scheme, or whose www, ends at `at`."""
    start, depth = run_start(raw, at, max(first, at - _LONGEST_SCHEME), ALPHANUMERIC), 0
    while at < end and not _ENDS_LINK[raw[at]]:
        byte = raw[at]
        depth += (byte == _LEFT) - (byte == _RIGHT)
        if depth < 0 or (byte == _HARD_SPACE[0] and has_at(raw, at, 0, end, _HARD_SPACE)):
            break
        if byte == _AMPERSAND and (
            has_at(raw, at, 0, end, _ESCAPED_OPEN) or has_at(raw, at, 0, end, _ESCAPED_SPACE)
        ):
            break
        at += 1
    return start, at - (raw[at - 1] == _DOT and raw[at - 2] != _DOT and at - start > 4)


@tight_kernel
def address_bounds(raw: np.ndarray, at: int, first: int, end: int) -> tuple[int, int]:
    """Of the address or handle whose @ is at `at`. They are equal if it is neither."""
    start = run_start(raw, at, max(first, at - _LONGEST_MAILBOX), _IN_MAILBOX)
    after = run_end(raw, at + 1, min(end, at + _LONGEST_HOST), _IN_HOST)
    while raw[after - 1] == _DOT:
        after -= 1
    if after == at + 1:
        return at, at
    if not ALPHANUMERIC[byte_at(raw, at - 1, first, end)]:
        is_retweet = has_at(raw, at - 3, first, end, _RETWEET)
        is_retweet &= not ALPHANUMERIC[byte_at(raw, at - 4, first, end)]
        return at - 3 * is_retweet, after
    for byte in raw[at:after]:
        if byte == _DOT:
            return start - 7 * has_at(raw, start - 7, first, end, _MAILTO), after
    return at, after  # as in "thanks@bob", and in Java's "Widget@1b6d3586"
