"""Read existing parses in CoNLL-U. A document's text is its sentences', joined by a space."""

import re
from collections.abc import Iterable, Iterator
from itertools import accumulate, groupby
from typing import NamedTuple

import numpy as np

from topicscan_udfs.input.graphs import has_cycle

_FIELDS = 10
_ID, _FORM, _HEAD, _RELATION, _MISC = 0, 1, 6, 7, 9
_TEXT = re.compile(r"#\s*text\s*=\s*(.*)")
_WORD_OR_RANGE = re.compile(r"([0-9]{1,9})(?:-([0-9]{1,9}))?")
_EMPTY_NODE = re.compile(r"[0-9]+\.[0-9]+")

Line = tuple[int, str]


class Token(NamedTuple):
    form: str
    start: int  # in the characters of the text
    end: int
    head: int  # a place in the sentence, or ROOT
    relation: str


Sentence = list[Token]


class ConlluError(ValueError):
    def __init__(self, line: int, reason: str) -> None:
        super().__init__(f"line {line} is not CoNLL-U: {reason}")


class _Surface(NamedTuple):
    """A token as the text spells it. That of a multiword token stands for several words."""

    form: str
    is_spaced: bool
    last_word: int


class _Word(NamedTuple):
    line: int
    form: str
    head: int
    relation: str


def _rows(lines: list[Line]) -> tuple[list[_Surface], list[_Word]]:
    surfaces: list[_Surface] = []
    words: list[_Word] = []
    for number, line in lines:
        fields = line.split("\t")
        if len(fields) != _FIELDS:
            raise ConlluError(number, f"it has {len(fields)} field(s) between tabs, not {_FIELDS}")
        if _EMPTY_NODE.fullmatch(fields[_ID]):  # It is not in the text, nor in the basic tree.
            continue
        ids = _WORD_OR_RANGE.fullmatch(fields[_ID])
        if not ids or int(ids[1]) != len(words) + 1:
            raise ConlluError(number, f"its id is {fields[_ID]!r} where {len(words) + 1} is due")
        if not surfaces or surfaces[-1].last_word <= len(words):
            is_spaced = "SpaceAfter=No" not in fields[_MISC]
            surfaces.append(_Surface(fields[_FORM], is_spaced, int(ids[2] or ids[1])))
        if not ids[2]:
            if not fields[_HEAD].isdecimal():
                raise ConlluError(number, f"its head is {fields[_HEAD]!r}, so it is not parsed")
            words.append(_Word(number, fields[_FORM], int(fields[_HEAD]) - 1, fields[_RELATION]))
    return surfaces, words


def _check_tree(words: list[_Word]) -> None:
    for word in words:
        if word.head >= len(words):
            raise ConlluError(word.line, f"its head {word.head + 1} is past the sentence's end")
    if has_cycle(np.array([word.head for word in words], np.int64)):
        raise ConlluError(words[0].line, "the heads of its sentence run in a circle")


def _starts(surfaces: list[_Surface], text: str) -> list[int] | None:
    starts, end = [], 0
    for surface in surfaces:
        if (start := text.find(surface.form, end)) < 0:
            return None
        starts.append(start)
        end = start + len(surface.form)
    return starts


def _sentence(lines: list[Line], shift: int) -> tuple[str, Sentence]:
    surfaces, words = _rows([line for line in lines if not line[1].startswith("#")])
    _check_tree(words)
    text = next((found[1] for _, line in lines if (found := _TEXT.match(line))), "")
    if (starts := _starts(surfaces, text)) is None:
        spelt = [surface.form + " " * surface.is_spaced for surface in surfaces]
        text, starts = "".join(spelt).rstrip(), [*accumulate(map(len, spelt), initial=0)]
    tokens: Sentence = []
    for surface, start in zip(surfaces, starts, strict=False):
        parts, start = words[len(tokens) : surface.last_word], start + shift
        is_spelt = "".join(part.form for part in parts) == surface.form
        for _, form, head, relation in parts:
            end = start + len(form if is_spelt else surface.form)
            tokens.append(Token(form, start, end, head, relation))
            start = end if is_spelt else start
    return text, tokens


def blocks(lines: Iterable[str], first: int = 1) -> Iterator[list[Line]]:
    """The numbered lines of each sentence."""
    numbered = ((number, line.rstrip("\r\n")) for number, line in enumerate(lines, first))
    for is_filled, block in groupby(numbered, lambda line: bool(line[1].strip())):
        if is_filled:
            yield [*block]


def read_document(sentence_blocks: Iterable[list[Line]]) -> tuple[str, list[Sentence]]:
    texts, sentences, shift = [], [], 0
    for block in sentence_blocks:
        text, tokens = _sentence(block, shift)
        if tokens:
            texts.append(text)
            sentences.append(tokens)
            shift += len(text) + 1
    return " ".join(texts), sentences
