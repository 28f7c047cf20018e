"""Cut from a document the short passage that shows most of a topic."""

import re

import numpy as np

from topicscan_udfs.kernels.documents import offsets_of
from topicscan_udfs.text.weighing import NO_TOPIC, Coloured

PASSAGE_CHARACTERS = 520

_LEAD_CHARACTERS = 100
_SENTENCE_START = re.compile(r".*(?:[.!?]\s|。|\n\s*\n)\W*", re.DOTALL)
# A document's opening says what it is, so it wins if it has this much of the best passage's words.
_GOOD_OPENING = 0.75


def _as_string(document: Coloured) -> tuple[str, np.ndarray]:
    if isinstance(document.text, str):
        return document.text, document.spans
    tokens = [token or "" for token in document.text]
    starts = offsets_of([len(token) + 1 for token in tokens])
    return " ".join(tokens), starts[document.spans] - [0, 1]


def _best_start(text: str, hits: np.ndarray) -> int:
    """`hits` are the places of the topic's words."""
    if len(text) <= PASSAGE_CHARACTERS or not len(hits):
        return 0
    reach = PASSAGE_CHARACTERS - _LEAD_CHARACTERS
    within = np.searchsorted(hits, hits + reach) - np.arange(len(hits))
    if (hits < reach).sum() >= _GOOD_OPENING * within.max():
        return 0
    first = int(hits[within.argmax()])
    if first <= _LEAD_CHARACTERS:
        return 0
    sentence = _SENTENCE_START.match(text, first - _LEAD_CHARACTERS, first)
    return sentence.end() if sentence else first


def passage_of(document: Coloured, topic: int) -> tuple[str, np.ndarray]:
    """The passage, and in a row the start, end and topic of each word in it that has a topic."""
    text, spans = _as_string(document)
    start = _best_start(text, np.sort(spans[document.topics == topic, 0]))
    end = start + PASSAGE_CHARACTERS
    if end < len(text):
        end = space if (space := text.rfind(" ", end - _LEAD_CHARACTERS, end)) > 0 else end
    before, after = "… " * (start > 0), " …" * (end < len(text))
    inside = (spans[:, 0] >= start) & (spans[:, 1] <= end) & (document.topics != NO_TOPIC)
    marks = np.column_stack([spans[inside] - start + len(before), document.topics[inside]])
    return before + text[start:end] + after, marks.ravel().astype(np.int32)
