"""Words with digits or signs in them: codes stay whole, and hashes and blobs go."""

import numpy as np

from topicscan_udfs.kernels.compiling import tight_kernel
from topicscan_udfs.text.cleaning.blanks import (
    ALPHANUMERIC,
    DIGITS,
    GLUED,
    LETTERS,
    LOWER,
    UPPER,
    ascii_of,
    blank,
    byte_at,
    byte_set,
    has_at,
    run_end,
)

IN_BLOB = ALPHANUMERIC | byte_set(b"+/=_-")
_HEX, _SHARP_LETTERS = DIGITS | byte_set(b"abcdefABCDEF"), byte_set(b"cCfFjJqQ")
_HYPHEN, _DOT, _PLUS, _HASH = b"-.+#"
_HEX_PREFIX, _NET = ascii_of("0x"), ascii_of(".net")
_UUID_PARTS = (8, 4, 4, 4, 12)
_SHORTEST_HASH, _LONGEST_ERROR_CODE, _SHORTEST_BLOB, _LONGEST_CODE_PREFIX = 7, 10, 20, 10
# In Base64, 42% of the characters start a number, end one, or are a capital after a small letter.
# In a long name in camel case, under 20% do.
_LEAST_CHANGES = 0.27


@tight_kernel
def _changes(raw: np.ndarray, start: int, end: int) -> int:
    changes = 0
    for at in range(start + 1, end):
        before, byte = raw[at - 1], raw[at]
        changes += (
            (LOWER[before] & UPPER[byte])
            | (LETTERS[before] & DIGITS[byte])
            | (DIGITS[before] & LETTERS[byte])
        )
    return changes


@tight_kernel
def _is_blob(raw: np.ndarray, start: int, end: int) -> bool:
    size = end - start
    return size >= _SHORTEST_BLOB and _changes(raw, start, end) >= _LEAST_CHANGES * size


@tight_kernel
def _hash_end(raw: np.ndarray, start: int, after: int, end: int) -> int:
    """The end of the hash or UUID that starts with the word from `start` to `after`; or 0."""
    if after - start < _SHORTEST_HASH:
        return 0
    if has_at(raw, start, 0, after, _HEX_PREFIX):
        return after * (after - start > _LONGEST_ERROR_CODE)
    if run_end(raw, start, after, _HEX) < after:
        return 0
    at, is_uuid = start, True
    for size in _UUID_PARTS:
        is_uuid &= run_end(raw, at, min(end, at + size + 1), _HEX) == at + size
        at += size + 1
    return at - 1 if is_uuid else after * (_changes(raw, start, after) >= 2)


@tight_kernel
def sort_out_run(raw: np.ndarray, data: np.ndarray, start: int, stop: int, end: int) -> int:
    """Blank the hashes in a run of IN_BLOB, and glue its codes. Returns the words blanked."""
    if _is_blob(raw, start, stop):
        return blank(data, start, stop)
    at, words, may_lead, is_code = start, 0, False, False
    while at < stop:
        after = run_end(raw, at, stop, ALPHANUMERIC)
        hashed = _hash_end(raw, at, after, stop)
        if hashed:
            words += blank(data, at, hashed)
            at, may_lead, is_code = hashed + 1, False, False
            continue
        # In "hadoop-2.7", the number is a version and not a part of the name.
        is_version = byte_at(raw, after, 0, end) == _DOT and DIGITS[byte_at(raw, after + 1, 0, end)]
        is_suffix = is_code and 0 < after - at <= 3 and UPPER[raw[at]] and not LOWER[raw[after - 1]]
        is_code = (may_lead or is_code) and data[at - 1] == _HYPHEN and not is_version
        is_code &= DIGITS[raw[at]] or is_suffix
        if is_code:
            data[at - 1] = GLUED[_HYPHEN]
        may_lead = LETTERS[raw[at]] and after - at <= _LONGEST_CODE_PREFIX
        at = after + 1
    return words


@tight_kernel
def glue_language(raw: np.ndarray, data: np.ndarray, at: int, first: int, end: int) -> bool:
    """Keep the sign at `at` in its word, if that is C++, C#, .NET or the like."""
    byte, before = raw[at], byte_at(raw, at - 1, first, end)
    size = 2 if byte == _PLUS else 1
    following = byte_at(raw, at + (4 if byte == _DOT else size), first, end)
    if byte == _PLUS:
        is_name = LETTERS[before] and byte_at(raw, at + 1, first, end) == _PLUS
    elif byte == _HASH:
        is_name = _SHARP_LETTERS[before] and not ALPHANUMERIC[byte_at(raw, at - 2, first, end)]
    else:  # "C#.NET" is two words, and "java.net.Socket" has a package's name.
        is_name = has_at(raw, at, first, end, _NET) and before != _HASH and before != _DOT
        is_name &= following != _DOT or not LETTERS[byte_at(raw, at + 5, first, end)]
    if not is_name or LETTERS[following]:
        return False
    data[at] = data[at + size - 1] = GLUED[byte]
    return True
