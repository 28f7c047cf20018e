"""Where words lie: their places in the text, and their sentences."""

import numpy as np

from topicscan_udfs.kernels.compiling import inlined, kernel, unsigned
from topicscan_udfs.kernels.documents import Documents, owners
from topicscan_udfs.text.splitting import decode
from topicscan_udfs.text.tokeniser import Forms

# A longer sentence is cut: a parser's memory may grow with the square of its length.
MOST_SENTENCE_WORDS = 200

_SPACE, _LINE_FEED, _FULL_STOP = b" \n."
_SPACED_STOPS = tuple(b".!?")  # These end no sentence in "3.5" or "example.org".
_OTHER_STOPS = tuple(map(ord, "。！？．؟۔।॥։።…"))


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


def places(forms: Forms, are_tokens: bool) -> np.ndarray:
    """Each word's start and end: in its text's characters, or in its list of ready tokens."""
    if not are_tokens:
        return _character_spans(forms)
    firsts = forms.offsets[owners(Documents(forms.codes, forms.offsets))]
    ends = np.arange(1, len(firsts) + 1)
    # A phrase's span starts at an earlier token. Empty tokens start where the next one does.
    starts = np.minimum(np.searchsorted(forms.edges, forms.spans[:, 0], "right"), ends) - 1
    return (np.column_stack([starts, ends]) - firsts[:, None]).astype(np.int32)


@inlined
def _ends_sentence(data: np.ndarray, start: int, end: int, after_initial: bool) -> bool:
    """Whether the gap between two words has a stop or a blank line."""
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
    """Each word's sentence in its text. Among ready tokens, a stop is a token of its own."""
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
