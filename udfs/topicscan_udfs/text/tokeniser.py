"""From an Arrow column of texts, or of token lists, to documents of word numbers.

A *form* is a spelling in a text. The rules turn it into a *word*, and stemming into a *term*.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from topicscan_udfs.errors import InputError
from topicscan_udfs.kernels.compiler import inlined, kernel, unsigned
from topicscan_udfs.kernels.documents import Documents, concatenate, owners
from topicscan_udfs.kernels.randomness import substream
from topicscan_udfs.runtime.jobs import holds_tokens, list_offsets, runs
from topicscan_udfs.text.cleaner import split_cleaned
from topicscan_udfs.text.rules import TextRules
from topicscan_udfs.text.words import (
    MOST_FORMS,
    FormCache,
    bytes_and_edges,
    character_classes,
    decode,
    split_words,
)

SKIPPED, UNKNOWN = -1, -2  # the codes of the words that have no number
# A longer sentence is cut: a parser's memory may grow with the square of its length.
MOST_SENTENCE_WORDS = 200

_SLOT = np.dtype([("pair", np.int64), ("phrase", np.int64)])
_NO_PAIR = -1
_SPACE, _LINE_FEED, _FULL_STOP, _HYPHEN = b" \n.-"
_BLANKS = tuple(b" \t\r")
_SPACED_STOPS = tuple(b".!?")  # These end no sentence in "3.5" or "example.org".
_OTHER_STOPS = tuple(map(ord, "。！？．؟۔।॥։።…"))


class Tokenised(NamedTuple):
    documents: Documents  # the known words alone
    form_counts: np.ndarray  # per document: all words, skipped ones too
    unknown_counts: np.ndarray

    @property
    def lengths(self) -> np.ndarray:
        """The words that were not skipped, known or not."""
        return self.documents.lengths + self.unknown_counts

    @staticmethod
    def joined(parts: Iterable["Tokenised"]) -> "Tokenised":
        documents, forms, unknown = zip(*parts, strict=True)
        return Tokenised(concatenate(documents), np.concatenate(forms), np.concatenate(unknown))


class Forms(NamedTuple):
    """Every word of some texts, skipped and unknown ones too."""

    data: np.ndarray  # the texts' bytes, cleaned if the rules say so
    edges: np.ndarray  # string s is data[edges[s] : edges[s + 1]]
    spans: np.ndarray  # each word's start and end in `data`
    codes: np.ndarray  # its number, or SKIPPED, or UNKNOWN
    offsets: np.ndarray  # the number of words before each text


@inlined
def _slot_for(table: np.ndarray, pair: int) -> np.uint64:
    last = unsigned(len(table) - 1)
    slot = substream(pair, 0) & last
    while table[slot]["pair"] != pair and table[slot]["pair"] != _NO_PAIR:
        slot = (slot + unsigned(1)) & last
    return slot


@kernel
def _fill(table: np.ndarray, phrases: np.ndarray) -> None:
    for first, second, phrase in phrases:
        entry = table[_slot_for(table, first << 32 | second)]
        entry["pair"], entry["phrase"] = first << 32 | second, phrase


def phrase_table(pairs: np.ndarray | Sequence[tuple[int, int]], end: int) -> np.ndarray:
    """Return a hash table from pairs to their own numbers, which are the last before `end`."""
    table = np.full(4 << len(pairs).bit_length(), _NO_PAIR, _SLOT)
    numbered = np.column_stack([pairs, np.arange(end - len(pairs), end)])
    _fill(table, np.array(numbered, np.int64))
    return table


@inlined
def is_plain_gap(data: np.ndarray, start: int, end: int) -> bool:
    """Tell whether a gap is a hyphen, or blanks with at most one line break."""
    line_feeds = 0
    for byte in data[start:end]:
        line_feeds += byte == _LINE_FEED
        if not (byte in _BLANKS or byte == _LINE_FEED or (byte == _HYPHEN and end - start == 1)):
            return False
    return line_feeds < 2


@kernel
def join_phrases(
    data: np.ndarray,
    spans: np.ndarray,
    codes: np.ndarray,
    offsets: np.ndarray,
    table: np.ndarray,
    skipped: int,
) -> None:
    """Give each phrase's last word its code and its whole span, and the other words `skipped`."""
    for text in range(len(offsets) - 1):
        for word in range(unsigned(offsets[text] + 1), unsigned(offsets[text + 1])):
            before = word - unsigned(1)
            if (codes[before] | codes[word]) < 0:
                continue
            entry = table[_slot_for(table, np.int64(codes[before]) << 32 | codes[word])]
            if entry["pair"] != _NO_PAIR and is_plain_gap(data, spans[before, 1], spans[word, 0]):
                codes[before], codes[word] = skipped, entry["phrase"]
                spans[word, 0] = spans[before, 0]


@kernel
def _keep_known(codes: np.ndarray, offsets: np.ndarray) -> tuple[Documents, np.ndarray]:
    kept_offsets = np.zeros(len(offsets), np.int64)
    unknown_counts = np.zeros(len(offsets) - 1, np.int64)
    kept = 0
    for document in range(len(offsets) - 1):
        unknown = 0
        for token in range(offsets[document], offsets[document + 1]):
            code = codes[unsigned(token)]
            codes[unsigned(kept)] = code
            kept += code >= 0
            unknown += code == UNKNOWN
        kept_offsets[document + 1], unknown_counts[document] = kept, unknown
    return Documents(codes[:kept].copy(), kept_offsets), unknown_counts


def check_splittable(rules: TextRules) -> None:
    if rules.ready_tokens:
        raise InputError(
            "This model was learnt from lists of tokens, so it cannot split plain text. "
            "Give it lists of tokens, made the same way."
        )


class Tokeniser:
    """Applies `rules`, then asks `number_of` for each word's number, or UNKNOWN, or SKIPPED."""

    def __init__(
        self,
        rules: TextRules,
        number_of: Callable[[str], int],
        most_forms: int = MOST_FORMS,
        phrases: np.ndarray | None = None,
    ) -> None:
        def codes_of(forms: pa.Array) -> np.ndarray:
            words, codes = rules.words_of(forms), np.full(len(forms), SKIPPED, np.int32)
            codes[np.asarray(words.is_valid())] = [*map(number_of, words.drop_null().to_pylist())]
            return codes

        self.rules, self._phrases = rules, phrases
        self._cache = FormCache(codes_of, most_forms)

    def __call__(self, texts: pa.Array) -> Tokenised:
        return Tokenised.joined(self._run(texts[run]) for run in runs(texts))

    def documents(self, texts: pa.ChunkedArray) -> Documents:
        return concatenate(self(chunk).documents for chunk in texts.chunks)

    def _run(self, texts: pa.Array) -> Tokenised:
        *_, codes, offsets = self.forms(texts)
        documents, unknown_counts = _keep_known(codes, offsets)
        return Tokenised(documents, np.diff(offsets), unknown_counts)

    def codes(self, data: np.ndarray, spans: np.ndarray) -> np.ndarray:
        return self._cache.codes(data, spans)

    def forms(self, texts: pa.Array, are_cleaned: bool = False) -> Forms:
        """Split the texts and code every word. With `are_cleaned`, they are not cleaned again."""
        if holds_tokens(texts.type):
            data, edges = bytes_and_edges(texts.flatten())
            spans = np.column_stack([edges[:-1], edges[1:]]).astype(np.int32)
            offsets = list_offsets(texts)
        elif not self.rules.clean:
            check_splittable(self.rules)
            data, edges = bytes_and_edges(texts)
            spans, offsets = split_words(data, edges, character_classes())
        elif are_cleaned:
            data, edges = bytes_and_edges(texts)
            spans, offsets = split_cleaned(data, edges)
        else:
            data, edges, spans, offsets, _ = self.rules.cleaner(texts)
        codes = self.codes(data, spans)
        if self._phrases is not None:
            join_phrases(data, spans, codes, offsets, self._phrases, SKIPPED)
        return Forms(data, edges, spans, codes, offsets)


class Lexicon(NamedTuple):
    """A fixed vocabulary and the rules that lead to it."""

    rules: TextRules
    terms: Sequence[str]  # word number -> term
    common_terms: Sequence[str] = ()  # cut for being everywhere: skipped, but not unknown
    phrases: Sequence[tuple[int, int]] = ()  # the last terms, each as the numbers of its two parts

    def tokeniser(self) -> Tokeniser:
        numbers = dict.fromkeys(self.common_terms, SKIPPED)
        numbers.update((term, number) for number, term in enumerate(self.terms))
        term_of = self.rules.term_maker()
        table = phrase_table(self.phrases, len(self.terms)) if self.phrases else None
        return Tokeniser(
            self.rules, lambda word: numbers.get(term_of(word), UNKNOWN), phrases=table
        )


class OpenVocabulary:
    """Numbers the `first` words, then others as they come. It starts afresh when it is large."""

    def __init__(
        self, rules: TextRules, first: Sequence[str] = (), name_of: Callable[[str], str] = str
    ) -> None:
        self._rules, self._first, self._name_of = rules, first, name_of
        self._reset()

    def _reset(self) -> None:
        self._numbers: dict[str, int] = {}
        self._names = pa.array([], pa.string())
        self._new_names: list[str] = []
        self._tokenise = Tokeniser(self._rules, self._number_of)
        for word in self._first:
            self._number_of(word)

    def _number_of(self, word: str) -> int:
        if word not in self._numbers:
            self._numbers[word] = len(self._numbers)
            self._new_names.append(self._name_of(word))
        return self._numbers[word]

    def tokeniser(self) -> Tokeniser:
        """Return a tokeniser whose numbers hold until the next call."""
        if len(self._numbers) > len(self._first) + MOST_FORMS:
            self._reset()
        return self._tokenise

    def names(self) -> pa.Array:
        """Return the name of each number so far."""
        self._names = pa.concat_arrays([self._names, pa.array(self._new_names, pa.string())])
        self._new_names.clear()
        return self._names


# Where words lie: their spans in the original text, and their sentences.


@kernel
def _character_spans(forms: Forms) -> np.ndarray:
    spans = np.empty_like(forms.spans)
    for text in range(len(forms.offsets) - 1):
        position, characters = forms.edges[text], 0
        for word in range(forms.offsets[text], forms.offsets[text + 1]):
            if forms.spans[word, 0] < position:  # A phrase starts where the word before it does.
                position, characters = forms.spans[word - 1, 0], spans[word - 1, 0]
            for side in range(2):
                for byte in range(unsigned(position), unsigned(forms.spans[word, side])):
                    characters += (forms.data[byte] & 0xC0) != 0x80
                position, spans[word, side] = forms.spans[word, side], characters
    return spans


def original_spans(forms: Forms, are_tokens: bool) -> np.ndarray:
    """Return each word's start and end: in its text's characters, or in its list of tokens."""
    if not are_tokens:
        return _character_spans(forms)
    firsts = forms.offsets[owners(Documents(forms.codes, forms.offsets))]
    ends = np.arange(1, len(firsts) + 1)
    # A phrase's span starts at an earlier token. Empty tokens start where the next one does.
    starts = np.minimum(np.searchsorted(forms.edges, forms.spans[:, 0], "right"), ends) - 1
    return (np.column_stack([starts, ends]) - firsts[:, None]).astype(np.int32)


@inlined
def _ends_sentence(data: np.ndarray, start: int, end: int, after_initial: bool) -> bool:
    """Tell whether the gap between two words has a stop or a blank line."""
    has_stop, line_feeds, position = False, 0, start
    while position < end:
        character, width = decode(data, position, end)
        line_feeds += character == _LINE_FEED
        if line_feeds > 1 or character in _OTHER_STOPS or (has_stop and character <= _SPACE):
            return True
        is_abbreviation = after_initial and position == start and character == _FULL_STOP
        has_stop |= character in _SPACED_STOPS and not is_abbreviation
        position += width
    return False


@inlined
def _is_stop(data: np.ndarray, start: int, end: int) -> bool:
    character = decode(data, start, end)[0] if end > start else 0
    return end - start <= 3 and (character in _SPACED_STOPS or character in _OTHER_STOPS)


@kernel
def sentence_numbers(forms: Forms, are_tokens: bool) -> np.ndarray:
    """Number each word's sentence in its text. Among ready tokens, a stop is its own token."""
    numbers = np.zeros(len(forms.codes), np.int32)
    data, spans = forms.data, forms.spans
    for text in range(len(forms.offsets) - 1):
        first = forms.offsets[text]
        for word in range(first + 1, forms.offsets[text + 1]):
            start, end, following = spans[word - 1, 0], spans[word - 1, 1], spans[word, 0]
            if are_tokens:
                is_new = _is_stop(data, start, end)
            else:
                is_initial = end - start == 1 and data[start] >= ord("A")
                is_new = following - end > 1 and _ends_sentence(data, end, following, is_initial)
            if is_new or word - first == MOST_SENTENCE_WORDS:
                numbers[word], first = numbers[word - 1] + 1, word
            else:
                numbers[word] = numbers[word - 1]
    return numbers
