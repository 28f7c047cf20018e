"""Clean texts, and split them into words.

One pass blanks the common kinds of noise, and reads no byte more than a few times. It also marks
*triggers*: bytes at which a rare kind may be. Regular expressions are matched only around those.
"""

import re
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from topicscan_udfs.kernels.compiler import inlined, kernel, tight_kernel, unsigned
from topicscan_udfs.text.boilerplate import Passage, PassageTable, passages_of, without_passages
from topicscan_udfs.text.noise import (
    ALPHANUMERIC,
    BLOBS,
    BOILERPLATE,
    DIGITS,
    ESCAPED_OPEN,
    GLUED,
    GLUES,
    HIDING_KINDS,
    IN_BLOB,
    KINDS,
    LETTERS,
    LINE_FEED,
    LINKS,
    LOWER,
    MARKUP,
    SPACE,
    TRACES,
    UPPER,
    WHITE,
    WIDE_BLANKS,
    address_bounds,
    ascii_of,
    blank,
    blank_all,
    byte_at,
    byte_set,
    clean_run,
    cleaned_classes,
    entity_end,
    entity_table,
    glue_language,
    has_at,
    link_bounds,
    run_end,
    run_start,
    tag_end,
)
from topicscan_udfs.text.segmentation import segmented
from topicscan_udfs.text.words import APOSTROPHE, SEPARATOR, bytes_and_edges, in_runs, split_words

WIDE_AS_SPACES = str.maketrans(dict.fromkeys(WIDE_BLANKS, " "))

_OF_TRACE, _OF_MARKUP, _OF_NAME = 1, 2, 4  # the bits of a trigger
_TRIGGERS, _GLUES = DIGITS | byte_set(b".:;/\\()[]{!`#"), byte_set(GLUES)
_SPECIAL = _TRIGGERS | _GLUES | byte_set(b"<&@+")  # The pass skips all other bytes.

_DOT, _COLON, _SLASH, _BACKSLASH, _LEFT, _RIGHT, _OPEN_BRACKET, _CLOSE_BRACKET = b".:/\\()[]"
_BRACE, _BANG, _TICK, _HASH, _SEMICOLON, _ESCAPE, _H, _T = b"{!`#;\x1bhT"
_OPEN, _AMPERSAND, _AT, _PLUS = b"<&@+"
_IN_NAME, _PARTING = ALPHANUMERIC | byte_set(b"_-$<>"), byte_set(b"./\\")
_ESCAPED, _REFERRING, _AFTER_COLOUR = byte_set(b"nrtux0"), byte_set(b"~^"), byte_set(b";m")
_LINE, _EXCEL, _WROTE = ascii_of(", line "), ascii_of("_x00"), ascii_of(" wrote:")
_OMITTED, _CAUSED = ascii_of("... "), ascii_of("caused by:")
_ENDINGS = np.array([*map(ascii_of, (".com", ".org", ".edu", ".gov", ".jav"))])
_NOT_WHITE, _IN_LINE, _INDENT = ~WHITE, ~byte_set(b"\n"), ascii_of("\n    ")
_SCHEME_END, _WWW = ascii_of("://"), ascii_of("www.")
_KEYCAP, _EMOJI_STYLE = ascii_of("\u20e3"), ascii_of("\ufe0f")
_LONGEST_PART, _REACH = 80, 240  # bytes: of a dotted name's part, and of a line around a trigger


@tight_kernel
def _follows_part(raw: np.ndarray, at: int, first: int) -> bool:
    """Tell whether the name before `at` itself follows a dot or a slash."""
    start = run_start(raw, at, max(first, at - _LONGEST_PART), _IN_NAME)
    return first < start < at - 1 and _PARTING[raw[start - 1]]


@tight_kernel
def _trigger_at(raw: np.ndarray, at: int, first: int, end: int) -> int:
    """Return the bits of the rare noise that may be at a byte. A false one costs only time."""
    byte, before = raw[at], byte_at(raw, at - 1, first, end)
    following = byte_at(raw, at + 1, first, end)
    if DIGITS[byte]:
        if before == SPACE:
            is_count = has_at(raw, at - len(_OMITTED), first, end, _OMITTED)
            return _OF_TRACE * (is_count or has_at(raw, at - len(_LINE), first, end, _LINE))
        is_time = before == _T and DIGITS[byte_at(raw, at - 2, first, end)]
        is_heading = before == _H and following == _DOT
        return _OF_MARKUP * (is_time or is_heading or has_at(raw, at - 2, first, end, _EXCEL))
    if _PARTING[byte]:
        is_name = LETTERS[following] and _follows_part(raw, at, first)
        if byte == _DOT and LOWER[following]:
            for ending in range(len(_ENDINGS)):
                is_name |= has_at(raw, at, first, end, _ENDINGS[ending])
        is_name |= byte == _SLASH and DIGITS[following] and LOWER[before]
        return _OF_NAME * is_name | _OF_MARKUP * (byte == _BACKSLASH and _ESCAPED[following])
    if byte == _COLON:
        is_location = DIGITS[following] and LOWER[before] and _follows_part(raw, at, first)
        is_reply = has_at(raw, at - 6, first, end, _WROTE)
        is_cause = has_at(raw, at - 9, first, end, _CAUSED)
        return _OF_TRACE * (is_location or is_cause or before == _RIGHT) | _OF_MARKUP * is_reply
    if byte == _LEFT:
        return _OF_TRACE * (_IN_NAME[before] and _follows_part(raw, at, first))
    if byte == _HASH:
        return _OF_TRACE * (before == LINE_FEED and DIGITS[following])
    if byte == _OPEN_BRACKET:
        after_number = byte_at(raw, run_end(raw, at + 1, min(end, at + 4), DIGITS), first, end)
        is_level = run_end(raw, at + 1, min(end, at + 5), UPPER) == at + 5
        is_colour = before == _ESCAPE or _AFTER_COLOUR[after_number]
        return _OF_MARKUP * (is_level or is_colour or _REFERRING[following])
    return _OF_MARKUP * (
        (byte == _CLOSE_BRACKET and following == _LEFT)
        or (byte == _BRACE and (LOWER[following] or following < SPACE))
        or (byte == _SEMICOLON and following < SPACE)
        or (byte == _BANG and WHITE[before] and ALPHANUMERIC[following])
        or (byte == _TICK and before == _TICK and LETTERS[following])
    )


@inlined
def _next_special(raw: np.ndarray, at: int, end: int) -> int:
    while at + 8 <= end:
        is_special = False
        for step in range(8):
            is_special |= _SPECIAL[raw[unsigned(at + step)]]
        if is_special:
            break
        at += 8
    while at < end and not _SPECIAL[raw[unsigned(at)]]:
        at += 1
    return at


@tight_kernel
def _is_in_word(raw: np.ndarray, start: int, after: int, first: int, end: int, kind: int) -> bool:
    """Tell whether an entity of this class is a part of a word."""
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
    entities: np.ndarray,
    classes: np.ndarray,
    removed: np.ndarray,
    data: np.ndarray,
    triggers: np.ndarray,
    unclosed: np.ndarray,
) -> None:
    """Blank the common noise in `data`, count its words in `removed`, and fill `triggers`."""
    for text in range(len(edges) - 1):
        first, end = edges[text], edges[text + 1]
        done = run_done = first  # Nothing looks back past what is done.
        unclosed[:] = False
        at = _next_special(raw, first, end)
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
                    after, character = entity_end(raw, at, end, entities, classes)
                    if after and _is_in_word(raw, at, after, first, end, character):
                        for position in range(at, after):
                            data[position] = GLUED[raw[position]]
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
                    if at >= run_done:
                        start = run_start(raw, at, max(done, run_done), IN_BLOB)
                        run_done = run_end(raw, at, end, IN_BLOB)
                        removed[BLOBS] += clean_run(raw, data, start, run_done, end)
                elif byte in (_PLUS, _HASH, _DOT) and data[at] == byte:
                    glue_language(raw, data, at, first, end)
                if not (DIGITS[byte] and DIGITS[byte_at(raw, at - 1, first, end)]):
                    triggers[at] = _trigger_at(raw, at, first, end)
            if after > at:
                removed[kind] += blank(data, start, after)
                done = after
            at = _next_special(raw, max(at + 1, after), end)


# The rare kinds of noise. Every repeat is bounded, or possessive and able to start only where its
# run does, so the time is linear. No pattern passes an empty line, which parts the excerpts.

_METHOD = r"[\w$<>/@.`-]"
_JAR = r" {1,3}~?\[[^\]\n]{0,150}+\]"  # A logger may add it to a frame.
_TRACE_PATTERNS = (
    # Java and Scala
    rf"(?<!{_METHOD})(?:at )?{_METHOD}{{3,300}}+ ?"
    r"\((?:[\w$-]{1,100}+\.\w{1,6}+(?::\d++|(?<=java))|Native Method|Unknown Source[:\d]*+"
    rf"|<generated>)\)(?:{_JAR})?",
    # .NET, and an indented frame of Java
    rf"(?:^[^\w\n]{{0,40}}+|   )at {_METHOD}{{3,300}}+(?:\[\w{{1,40}}\])?\([^()\n]{{0,300}}+\)"
    rf"(?: in [^\n]{{1,240}}?:line \d++|{_JAR})?",
    # JavaScript
    r"\bat (?:async |new )?(?:[^\s(]{1,200}+(?: \[as \w{1,60}\])? \()?[^\s()]{1,300}:\d++:\d++"
    r"(?<![ :]\d\d:\d\d:\d\d)(?<! \d:\d\d:\d\d)",
    # Python, whose next line is the source if it is indented further.
    r'^( {0,40}+)File "[^"\n]{1,300}+", line \d[^\n]*+\n\1 [^\n]*+',
    r'File "[^"\n]{1,300}+", line \d++(?:, in [\w<>.]++)?',
    # C, PHP, Go and Ruby
    r"^#\d++ ++(?:0x|/)[^\n]*+",
    r"^[^\w\n/]{0,40}+(?:from )?[\w./@-]{1,300}\.(?:go|rb):\d++(?::in | \+0x)[^\n]*+",
    r'Traceback \(most recent call last\)|Caused by:|Exception in thread "[^"\n]{0,100}+"',
    r"\.\.\. \d++ (?:more|common frames omitted)",
)
_MARKUP_PATTERNS = (
    # JIRA
    r"\{(?:code|noformat|quote|color|panel|anchor)(?::[^{}\n]{0,200}+)?\}",
    r"^ {0,8}h[1-6]\.",
    r"\[[~^][^\[\]\n]{1,200}+\]",
    r"!(?<!\S!)[^!|\n]{1,200}\.(?i:png|jpe?g|gif|svg)(?:\|[^!\n]{0,100}+)?!",
    # Markdown: the language of a block of code, and the target of a link.
    r"```[A-Za-z][\w+#-]{0,20}+(?=[ \r]{0,4}$)",
    r"\]\([^\s()]{1,400}+(?: \"[^\"\n]{0,200}+\")?\)",
    # The keywords in a line of source code.
    r"\b(?:abstract|boolean|catch|class|const|else|extends|false|final|import|int|long|new|null"
    r"|package|private|protected|public|return|static|String|throws?|true|try|var|void)\b"
    r"(?=[^\n]{0,200}[;{] ?\r?$)",
    # Terminal colours, also where the escape is spelt out or lost.
    r"(?:\x1b|\\(?:u001[bB]|x1[bB]|033))\[[\d;?]{0,30}+[A-Za-z]",
    r"\[(?:[01]?|[349]\d|\d{1,2}(?:;\d{1,3}){1,9})m(?![\])]|in\b)(?<!\[m)",
    # Line breaks, as Excel and as programs escape them.
    r"_x00[01][0-9A-Fa-f]_",
    r"\\[nrt](?![a-z])",
    # What a logger, or a mail program, puts before a line.
    r"\[(?:INFO|WARN|WARNING|ERROR|DEBUG|TRACE|FATAL)\]",
    r"\d{4}-\d\d-\d\dT\d\d:\d\d(?::\d\d(?:[.,]\d{1,9})?)?Z?",
    r"^[> ]{0,20}+On [^\n]{0,60}\d[^\n]{0,140} wrote:",
)
_NAME_PATTERNS = (
    # A link with no scheme. Of a bare domain, or a source file, only the ending goes.
    r"(?<![\w.-])(?!(?i:asp|vb|ado)\.net)(?:[\w-]++\.)++"
    r"(?:com|org|net|edu|gov|info|io|co|ly|me|gl|be|uk|de|fr|cn|jp|ai|dev|app)/[!#-;=?-Z_a-z~]*+",
    r"\.(?<=\w\.)(?:com|org|edu|gov)\b(?:\.[a-z]{2}\b)?",
    r"\.(?<=\w\.)java\b",
    # The package before a class's name, and the folders before a file's.
    r"(?<![\w.-])(?:[a-z][a-z\d_]*+\.){2,}+(?=[A-Z])",
    r"(?<![\w.-])(?:org|com|javax?|sun|scala)\.(?:[a-z\d_]++\.)++(?=\w)",
    r"(?<![\w./\\~-])(?:[A-Za-z]:|~|\.{1,2})?[/\\](?:[\w.@$~=+-]++[/\\]){2,}+",
    r"(?<![\w./-])(?:[\w.-]++/){3,}+(?=[\w-]++\.\w)",
)
_PATTERNS = [
    (trigger, kind, re.compile("|".join(choices).encode(), re.MULTILINE))
    for trigger, kind, choices in (
        (_OF_TRACE, TRACES, _TRACE_PATTERNS),
        (_OF_MARKUP, MARKUP, _MARKUP_PATTERNS),
        (_OF_NAME, LINKS, _NAME_PATTERNS),
    )
]


@tight_kernel
def _line_end(raw: np.ndarray, at: int, end: int) -> int:
    return run_end(raw, at, min(end, at + _REACH), _IN_LINE)


@kernel
def _excerpts(
    raw: np.ndarray, edges: np.ndarray, positions: np.ndarray, whole_lines: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Pack the lines, or else the unspaced runs, around these positions, parted by empty lines.

    Also return each one's start, in the excerpts and in `raw`.
    """
    spans, found, text = np.empty((len(positions), 2), np.int64), 0, 0
    for at in positions:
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


def _blank_rare_noise(
    raw: np.ndarray, data: np.ndarray, edges: np.ndarray, triggers: np.ndarray, removed: np.ndarray
) -> None:
    marked = np.flatnonzero(triggers.view(bool))
    for trigger, kind, pattern in _PATTERNS:
        positions = marked[triggers[marked] & trigger > 0]
        positions = positions[data[positions] == raw[positions]]  # The others have gone already.
        if len(positions):
            packed, starts = _excerpts(raw, edges, positions, trigger != _OF_NAME)
            matches = map(re.Match.span, pattern.finditer(packed.data))
            spans = np.fromiter(chain.from_iterable(matches), np.int64).reshape(-1, 2)
            shifts = np.diff(starts)[np.searchsorted(starts[:, 0], spans[:, 0], "right") - 1]
            spans = spans + shifts
            for _ in range(3):  # An excerpt may start or end inside a character, and a match too.
                spans += (raw[spans] & 0xC0) == 0x80
            removed[kind] += blank_all(data, spans)


class Cleaned(NamedTuple):
    data: np.ndarray  # as many bytes and characters as the texts had
    edges: np.ndarray  # text t is data[edges[t] : edges[t + 1]]
    spans: np.ndarray  # each word's start and end in `data`
    offsets: np.ndarray  # the number of words before each text
    removed: np.ndarray  # the number of words that went, for each of KINDS


def split_cleaned(data: np.ndarray, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return segmented(data, edges, *split_words(data, edges, cleaned_classes()))


class Cleaner:
    """Blanks the noise and the given boilerplate in texts, and finds the words that are left."""

    def __init__(self, boilerplate: tuple[Passage, ...] = ()) -> None:
        self._table = PassageTable.of(boilerplate) if boilerplate else None

    def __call__(self, texts: pa.Array) -> Cleaned:
        raw, edges = bytes_and_edges(texts)
        data, triggers = raw.copy(), np.zeros(len(raw), np.uint8)
        removed, unclosed = np.zeros(len(KINDS), np.int64), np.zeros(HIDING_KINDS, np.bool_)
        _scrub(raw, edges, entity_table(), cleaned_classes(), removed, data, triggers, unclosed)
        _blank_rare_noise(raw, data, edges, triggers, removed)
        spans, offsets = split_cleaned(data, edges)
        if self._table:
            passages = passages_of(data, spans, offsets, self._table)
            spans, offsets, gone = without_passages(spans, offsets, passages)
            removed[BOILERPLATE] = blank_all(data, gone)
        return Cleaned(data, edges, spans, offsets, removed)

    def in_runs(self, texts: pa.ChunkedArray) -> Iterator[Cleaned]:
        return map(self, in_runs(texts))

    def strings(self, texts: pa.Array) -> list[str]:
        """Return the texts for a neural network, with spaces for what went and signs glued."""
        data, edges, *_ = self(texts)
        cleaned = pa.LargeStringArray.from_buffers(len(texts), *map(pa.py_buffer, (edges, data)))
        return [text.translate(WIDE_AS_SPACES) for text in cleaned.to_pylist()]
