"""Cut texts into sentences, by ICU's rules, and cut those into clauses.

The cuts are found in the cleaned text, so a link or a footer makes no clause. They depend on the
rules of the text alone, and not on a vocabulary, so every round of learning sees the same clauses.
"""

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from topicscan_udfs.kernels.compiler import inlined, kernel, unsigned
from topicscan_udfs.runtime.jobs import runs
from topicscan_udfs.text.noise import LINE_FEED, LOWER, SPACE, byte_set
from topicscan_udfs.text.rules import TextRules
from topicscan_udfs.text.tokeniser import Forms
from topicscan_udfs.text.wording import Coder
from topicscan_udfs.text.words import bytes_and_edges, strings_at

_STOP_WORD, _CONTENT, _CONJUNCTION = range(3)
# A clause may start at one of these. In other languages, it starts only at punctuation.
_CONJUNCTIONS = (
    "^(and|but|however|although|though|whereas|while|yet|plus|also"
    "|und|aber|jedoch|obwohl|et|mais|cependant|pero|aunque|mas|porém|maar|lekin)$"
)
_PARTING, _CLOSING = byte_set(b",;:.!?("), byte_set(b".!?)\"'%")
_HYPHEN = ord("-")
_LEAST_WORDS = 2  # of a clause, besides stop words, as in "great crew, awful food"


class Clauses(NamedTuple):
    """The clauses of some texts, in order."""

    texts: pa.Array  # as they were written
    rows: np.ndarray  # the text that each is from
    spans: np.ndarray  # its start and end there, in characters
    sentences: np.ndarray  # a number that the clauses of one sentence share
    first_words: np.ndarray  # the number of words that its text has before it
    form_counts: np.ndarray  # by text: all its words


@kernel
def _as_paragraphs(data: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Put a line break after each text, and take out those that only wrap a line."""
    joined = np.empty(edges[-1] + len(edges) - 1, np.uint8)
    for text in range(len(edges) - 1):
        end = edges[text + 1]
        for at in range(unsigned(edges[text]), unsigned(end)):
            byte = data[at]
            if byte < SPACE and (byte != LINE_FEED or (at + 1 < end and LOWER[data[at + 1]])):
                byte = SPACE
            joined[at + unsigned(text)] = byte
        joined[end + text] = LINE_FEED
    return joined


@kernel
def _byte_positions(data: np.ndarray, units: np.ndarray) -> np.ndarray:
    """Return where these places in the UTF-16 form of `data`, which are in order, lie in `data`."""
    positions, at, passed = np.empty_like(units), 0, 0
    for place in range(len(units)):
        while passed < units[place] or (at < len(data) and (data[unsigned(at)] & 0xC0) == 0x80):
            byte = data[unsigned(at)]
            passed += ((byte & 0xC0) != 0x80) + (byte >= 0xF0)
            at += 1
        positions[place] = at
    return positions


def _sentence_numbers(forms: Forms) -> np.ndarray:
    """Number each word's sentence."""
    from icu4py.breakers import SentenceBreaker  # Few models need it, so start-up does without.

    joined = _as_paragraphs(forms.data, forms.edges)
    segments = SentenceBreaker(joined.tobytes().decode(), "en@ss=standard").segments()
    starts = _byte_positions(
        joined, np.fromiter(chain.from_iterable(segments), np.int64)[::2].copy()
    )
    texts = np.repeat(np.arange(len(forms.edges) - 1), np.diff(forms.offsets))
    firsts = np.searchsorted(forms.spans[:, 0] + texts, starts)
    return np.bincount(firsts, minlength=len(texts) + 1).cumsum()[:-1] + texts


@inlined
def _parts_clauses(data: np.ndarray, start: int, end: int) -> bool:
    """Tell whether the gap between two words has a comma, a stop, a dash or the like."""
    if end - start == 1:  # as in 3.5, unless a word follows
        return _PARTING[data[start]] and data[end] > ord("9") and data[start - 1] > ord("9")
    is_parting = False
    for byte in data[start:end]:
        is_parting |= _PARTING[byte] | (byte == _HYPHEN) | (byte > 0xE2)
    return is_parting


@kernel
def _cut(forms: Forms, sentences: np.ndarray) -> np.ndarray:
    """Return each clause's first and last word. One with too few words joins its neighbour."""
    data, _, spans, codes, _ = forms
    clauses, found, first, words = np.empty((len(codes), 2), np.int64), 0, 0, 0
    for word in range(len(codes)):
        words += codes[word] == _CONTENT
        ends_sentence = word + 1 == len(codes) or sentences[word + 1] != sentences[word]
        if not ends_sentence and (
            words < _LEAST_WORDS
            or not (
                codes[word + 1] == _CONJUNCTION
                or _parts_clauses(data, spans[word, 1], spans[word + 1, 0])
            )
        ):
            continue
        if words < _LEAST_WORDS and found and sentences[clauses[found - 1, 0]] == sentences[word]:
            clauses[found - 1, 1] = word
        elif words:
            clauses[found, 0], clauses[found, 1], found = first, word, found + 1
        first, words = word + 1, 0
    return clauses[:found]


@kernel
def _extents(forms: Forms, clauses: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each clause's span with its closing marks: in all the bytes, and in its text."""
    data, edges = forms.data, forms.edges
    in_bytes, in_text = np.empty((len(rows), 2), np.int64), np.empty((len(rows), 2), np.int32)
    at, characters = np.int64(0), 0
    for clause in range(len(rows)):
        if not clause or rows[clause] != rows[clause - 1]:
            at, characters = edges[rows[clause]], 0
        start = np.int64(forms.spans[clauses[clause, 0], 0])
        end = np.int64(forms.spans[clauses[clause, 1], 1])
        while end < edges[rows[clause] + 1] and _CLOSING[data[end]]:
            end += 1
        for side, edge in enumerate((start, end)):
            for byte in range(unsigned(at), unsigned(edge)):
                characters += (data[byte] & 0xC0) != 0x80
            in_bytes[clause, side], in_text[clause, side], at = edge, characters, edge
    return in_bytes, in_text


class Splitter:
    """Cuts texts into clauses. Make it once, since it remembers the words that it has seen."""

    def __init__(self, rules: TextRules) -> None:
        def codes_of(forms: pa.Array) -> np.ndarray:
            joins = pc.match_substring_regex(forms, _CONJUNCTIONS, ignore_case=True)
            codes = np.where(rules.words_of(forms).is_valid(), _CONTENT, _STOP_WORD)
            return np.where(joins, _CONJUNCTION, codes)

        self._forms = Coder(rules, codes_of).forms

    def _runs(self, texts: pa.Array) -> Iterator[Clauses]:
        for run in runs(texts):
            forms = self._forms(texts[run])
            sentences = _sentence_numbers(forms)
            clauses = _cut(forms, sentences)
            rows = np.searchsorted(forms.offsets, clauses[:, 0], "right") - 1
            in_bytes, spans = _extents(forms, clauses, rows)
            written = strings_at(bytes_and_edges(texts[run])[0], in_bytes)
            firsts = clauses[:, 0] - forms.offsets[rows]
            numbers = (run.start << 32) + sentences[clauses[:, 0]]
            yield Clauses(written, run.start + rows, spans, numbers, firsts, np.diff(forms.offsets))

    def __call__(self, texts: pa.Array) -> Clauses:
        written, *numbers = zip(*self._runs(texts), strict=True)
        return Clauses(pa.concat_arrays(written), *map(np.concatenate, numbers))
