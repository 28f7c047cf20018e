"""Feed a neural parser pieces of a bounded size, and put its trees back in the texts."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from topicscan_udfs.input.conllu import Sentence, Token

MOST_PIECE_CHARACTERS = 4_000
_BATCH_CHARACTERS = 50_000

_PARAGRAPH = re.compile(r"[^\s\0](?:[^\n]+|\n(?![^\S\n]*\n))*+")
_RUN = re.compile(r"[^\s\0]+")
_LETTER_OR_DIGIT = re.compile(r"[^\W_]")

PieceParser = Callable[[list[str]], list[list[Sentence]]]


class _Piece(NamedTuple):
    number: int  # of its text
    text: str
    places: np.ndarray  # where each of its characters lies in that text


def _cut(text: str, start: int) -> int:
    """Where a piece ends: after a sentence if possible, and else after a word."""
    end = start + MOST_PIECE_CHARACTERS
    if end >= len(text):
        return len(text)
    half = end - MOST_PIECE_CHARACTERS // 2
    after_sentence = max(text.rfind(stop, half, end) + len(stop) for stop in (". ", "? ", "。"))
    return after_sentence if after_sentence > half else text.rfind(" ", half, end) + 1 or end


def _pieces(number: int, text: str) -> Iterator[_Piece]:
    """Paragraphs, with single spaces for white space, which parsers would take for words."""
    for paragraph in _PARAGRAPH.finditer(text):
        runs = [*_RUN.finditer(text, *paragraph.span())]
        plain = " ".join(run[0] for run in runs)
        starts, ends = np.array([run.span() for run in runs]).T
        widths = ends - starts + 1
        places = np.arange(widths.sum()) + np.repeat(starts - (widths.cumsum() - widths), widths)
        start = 0
        while start < len(plain):
            end = _cut(plain, start)
            start += plain[start] == " "
            if _LETTER_OR_DIGIT.search(plain, start, end):
                yield _Piece(number, plain[start:end].rstrip(), places[start:end])
            start = end


def _batches(texts: Sequence[str | None]) -> Iterator[list[_Piece]]:
    batch: list[_Piece] = []
    size = 0
    for number, text in enumerate(texts):
        for piece in _pieces(number, text or ""):
            batch.append(piece)
            if (size := size + len(piece.text)) >= _BATCH_CHARACTERS:
                yield batch
                batch, size = [], 0
    if batch:
        yield batch


def parse_in_pieces(parse: PieceParser, texts: Sequence[str | None]) -> list[list[Sentence]]:
    parsed: list[list[Sentence]] = [[] for _ in texts]
    for batch in _batches(texts):
        for piece, sentences in zip(batch, parse([piece.text for piece in batch]), strict=True):
            at = piece.places.tolist()
            parsed[piece.number] += (
                [Token(form, at[i], at[j - 1] + 1, head, name) for form, i, j, head, name in each]
                for each in sentences
            )
    return parsed
