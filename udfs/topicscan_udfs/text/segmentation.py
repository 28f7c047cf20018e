"""Cut Chinese, Japanese, Thai and their like into words, by ICU's dictionaries."""

from itertools import chain

import numpy as np

from topicscan_udfs.kernels.compiler import inlined, kernel, load_eight_bytes
from topicscan_udfs.text.words import HIGH_BITS, decode

# Thai and Lao, Myanmar, Khmer, Han's iteration marks, kana, Han, half-width kana, and more Han.
_UNSPACED = np.array(
    [
        (0x0E00, 0x0F00),
        (0x1000, 0x10A0),
        (0x1780, 0x1800),
        (0x3005, 0x3008),
        (0x3040, 0x3100),
        (0x3400, 0xA000),
        (0xF900, 0xFB00),
        (0xFF66, 0xFFA0),
        (0x20000, 0x40000),
    ]
)
_LONGEST_RUN = 12_000  # bytes. ICU's time for a run grows faster than its length.


@inlined
def _is_unspaced(character: int) -> bool:
    is_inside = False
    for script in range(len(_UNSPACED)):
        is_inside |= _UNSPACED[script, 0] <= character < _UNSPACED[script, 1]
    return is_inside


@kernel
def _unspaced_runs(data: np.ndarray, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the runs' characters, with a space after each run, and their positions in `data`."""
    room = 2 * (edges[-1] // 3) + 2
    characters, positions, found = np.empty(room, np.uint32), np.empty(room, np.int32), 0
    for text in range(len(edges) - 1):
        at, end, start = edges[text], edges[text + 1], -1
        while at < end or start >= 0:
            if start < 0 and not load_eight_bytes(data, at) & HIGH_BITS:
                at += 8
                continue
            character, width = decode(data, at, end) if at < end else (0, 1)
            is_unspaced = width > 2 and _is_unspaced(character)
            if start >= 0 and (not is_unspaced or at - start > _LONGEST_RUN):
                characters[found], positions[found], found, start = 32, at, found + 1, -1
            if is_unspaced:
                characters[found], positions[found], found = character, at, found + 1
                start = at if start < 0 else start
            at += width
    return characters[:found], positions[:found]


@kernel
def _cut(spans: np.ndarray, offsets: np.ndarray, cuts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    pieces = np.empty((len(spans) + len(cuts), 2), np.int32)
    before, found, cut = np.zeros_like(offsets), 0, 0
    for text in range(len(offsets) - 1):
        for word in range(offsets[text], offsets[text + 1]):
            start, end = spans[word, 0], spans[word, 1]
            while cut < len(cuts) and cuts[cut] < end:
                if cuts[cut] > start:
                    pieces[found, 0], pieces[found, 1] = start, cuts[cut]
                    start, found = cuts[cut], found + 1
                cut += 1
            pieces[found, 0], pieces[found, 1], found = start, end, found + 1
        before[text + 1] = found
    return pieces[:found], before


def segmented(
    data: np.ndarray, edges: np.ndarray, spans: np.ndarray, offsets: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the words' spans and offsets with unspaced runs cut up. ICU sees only those runs."""
    if data.max() < 0xE0:  # No character takes three bytes or more.
        return spans, offsets
    characters, positions = _unspaced_runs(data, edges)
    if not len(characters):
        return spans, offsets
    from icu4py.breakers import WordBreaker  # Few texts need it, so start-up does without.

    segments = WordBreaker(characters.tobytes().decode("utf-32-le"), "").segments()
    units = np.fromiter(chain.from_iterable(segments), np.int64)[::2]
    widths = 1 + (characters > 0xFFFF)  # ICU counts in UTF-16.
    return _cut(spans, offsets, positions[np.searchsorted(np.cumsum(widths) - widths, units)])
