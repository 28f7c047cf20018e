"""Find and blank the common kinds of noise: links, addresses, hashes, blobs and HTML.

Kernels read the bytes `raw`, where one text is raw[first:end], and write to its copy `data`.
Blanking moves no character, so a word's span holds in both.
"""

import html
import re
from functools import cache
from html.entities import html5

import numpy as np

from topicscan_udfs.kernels.compiler import tight_kernel, unsigned
from topicscan_udfs.text.words import LETTER, SEPARATOR, character_classes

KINDS = ("markup", "links and addresses", "hashes and blobs", "stack traces", "boilerplate")
MARKUP, LINKS, BLOBS, TRACES, BOILERPLATE = range(len(KINDS))

SPACE, LINE_FEED = b" \n"
_LEFT, _RIGHT, _OPEN, _CLOSE, _SLASH, _EQUALS = b"()<>/="
_AMPERSAND, _SEMICOLON, _HASH, _HYPHEN, _PLUS, _DOT, _X = b"&;#-+.x"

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
    """Return a table that tells whether each byte is a member."""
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
    """Return the classes of characters for splitting a cleaned text."""
    classes = character_classes().copy()
    classes[[*GLUES]] = LETTER
    classes[[*map(ord, _EMOJI_PARTS)]] = SEPARATOR
    return classes


def unglued(form: str) -> str:
    """Return the spelling that a cleaned form stands for. Some exports escape entities twice."""
    return html.unescape(html.unescape(form.translate(_UNGLUED)))


def without_blanks(cleaned: str) -> str:
    """Return a cleaned text as people would read it, without punctuation left on its own."""
    return unglued(" ".join(_STRAY_SIGNS.sub(" ", cleaned).split()))


@tight_kernel
def byte_at(raw: np.ndarray, at: int, first: int, end: int) -> int:
    """Return the byte at `at`, or a line feed if that is outside the text."""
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
    """Tell whether `word` stands at `at`, in any letter case."""
    if at < first or at + len(word) > end:
        return False
    for step in range(len(word)):
        byte = raw[unsigned(at + step)]
        if byte + 32 * UPPER[byte] != word[step]:
            return False
    return True


@tight_kernel
def blank(data: np.ndarray, start: int, end: int) -> int:
    """Blank data[start:end], and return the number of words that were there."""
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


# Links, mail addresses and @handles.

# Chinese, Japanese and Thai, whose characters take three bytes, may follow a link with no space.
_ENDS_LINK = WHITE | byte_set(b'<>"|]}`\\') | (np.arange(256) >= 0xE0)
_IN_MAILBOX, _IN_HOST = (ALPHANUMERIC | byte_set(signs) for signs in (b"._%+-", b"._-"))
_MAILTO, _RETWEET, _HARD_SPACE = ascii_of("mailto:"), ascii_of("rt "), ascii_of("\xa0")
ESCAPED_OPEN, _ESCAPED_SPACE = ascii_of("&lt;"), ascii_of("&nbsp;")
_LONGEST_SCHEME, _LONGEST_MAILBOX, _LONGEST_HOST = 10, 64, 255


@tight_kernel
def link_bounds(raw: np.ndarray, at: int, first: int, end: int) -> tuple[int, int]:
    """Return the start and end of the link whose scheme, or whose www, ends at `at`."""
    start, depth = run_start(raw, at, max(first, at - _LONGEST_SCHEME), ALPHANUMERIC), 0
    while at < end and not _ENDS_LINK[raw[at]]:
        byte = raw[at]
        depth += (byte == _LEFT) - (byte == _RIGHT)
        if depth < 0 or (byte == _HARD_SPACE[0] and has_at(raw, at, 0, end, _HARD_SPACE)):
            break
        if byte == _AMPERSAND and (
            has_at(raw, at, 0, end, ESCAPED_OPEN) or has_at(raw, at, 0, end, _ESCAPED_SPACE)
        ):
            break
        at += 1
    return start, at - (raw[at - 1] == _DOT and raw[at - 2] != _DOT and at - start > 4)


@tight_kernel
def address_bounds(raw: np.ndarray, at: int, first: int, end: int) -> tuple[int, int]:
    """Return the bounds of the address or handle whose @ is at `at`: equal if it is neither."""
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


# Words with digits or signs in them: codes stay whole, and hashes and blobs go.

IN_BLOB = ALPHANUMERIC | byte_set(b"+/=_-")
_HEX, _SHARP_LETTERS = DIGITS | byte_set(b"abcdefABCDEF"), byte_set(b"cCfFjJqQ")
_HEX_PREFIX, _NET = ascii_of("0x"), ascii_of(".net")
_UUID_PARTS = (8, 4, 4, 4, 12)
_SHORTEST_HASH, _LONGEST_ERROR_CODE, _SHORTEST_BLOB, _LONGEST_CODE_PREFIX = 7, 10, 20, 10
# In Base64, 42% of the characters start a number, end one, or are a capital after a small letter.
# In a long name in camel case, under 20% do.
_LEAST_TRANSITIONS = 0.27


@tight_kernel
def _transitions(raw: np.ndarray, start: int, end: int) -> int:
    transitions = 0
    for at in range(start + 1, end):
        before, byte = raw[at - 1], raw[at]
        transitions += (
            (LOWER[before] & UPPER[byte])
            | (LETTERS[before] & DIGITS[byte])
            | (DIGITS[before] & LETTERS[byte])
        )
    return transitions


@tight_kernel
def _is_blob(raw: np.ndarray, start: int, end: int) -> bool:
    size = end - start
    return size >= _SHORTEST_BLOB and _transitions(raw, start, end) >= _LEAST_TRANSITIONS * size


@tight_kernel
def _hash_end(raw: np.ndarray, start: int, after: int, end: int) -> int:
    """Return the end of the hash or UUID that starts with the word raw[start:after], or 0."""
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
    return at - 1 if is_uuid else after * (_transitions(raw, start, after) >= 2)


@tight_kernel
def clean_run(raw: np.ndarray, data: np.ndarray, start: int, stop: int, end: int) -> int:
    """Blank the hashes in a run of IN_BLOB and glue its codes. Return how many words went."""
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


# HTML's tags and entities. An HTML parser would not say where its text was.

_QUOTES, _DECLARING = byte_set(b"\"'"), byte_set(b"!?")
_IN_NAME = ALPHANUMERIC | byte_set(b":-_.")
_ESCAPED_CLOSE, _AMP = ascii_of("&gt;"), ascii_of("amp;")
_COMMENT, _COMMENT_END, _CDATA = ascii_of("!--"), ascii_of("-->"), ascii_of("![cdata[")
_STYLE, _STYLE_END = ascii_of("style"), ascii_of("/style")
_SCRIPT, _SCRIPT_END = ascii_of("script"), ascii_of("/script")
_LONGEST_ENTITY, _NAME_BASE, _NAME_MODULUS = 32, 131, (1 << 52) - 47
HIDING_KINDS = 3  # comments, styles and scripts


@tight_kernel
def _attributes_end(raw: np.ndarray, at: int, end: int, is_escaped: bool, is_sure: bool) -> int:
    """Return a tag's end from the end of its name, or 0 for prose such as "a <b or c> d".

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
    for position in range(at, end):
        if raw[position] == closing[0] and has_at(raw, position, 0, end, closing):
            return position + len(closing)
    return 0


@tight_kernel
def tag_end(raw: np.ndarray, start: int, end: int, unclosed: np.ndarray) -> int:
    """Return the end of the tag at `start`, with all that a comment, style or script holds, or 0.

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


def _name_hash(name: str) -> int:
    number = 0
    for byte in name.encode():
        number = (number * _NAME_BASE + byte) % _NAME_MODULUS
    return number


@cache
def entity_table() -> np.ndarray:
    """Return two rows: the sorted hashes of the entities' names, and their characters' classes."""
    entities = {_name_hash(name[:-1]): text for name, text in html5.items() if name[-1] == ";"}
    classes = character_classes()
    return np.array([[key, classes[ord(entities[key][0])]] for key in sorted(entities)]).T.copy()


@tight_kernel
def entity_end(
    raw: np.ndarray, start: int, end: int, entities: np.ndarray, classes: np.ndarray
) -> tuple[int, int]:
    """Return the end of the entity at `start`, or 0, and the class of its character."""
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
    index = min(int(np.searchsorted(entities[0], number)), entities.shape[1] - 1)
    return (
        (after + 1, entities[1, index]) if entities[0, index] == number else (otherwise, SEPARATOR)
    )
