"""Graphs of words: as flat arrays, as stored columns, and in CoNLL-U."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, groupby
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from topicscan_udfs.errors import InputError
from topicscan_udfs.kernels.documents import Documents, keep_tokens, offsets_of, owners
from topicscan_udfs.readers.text_files import Record
from topicscan_udfs.runtime.jobs import OK, STATUS, Columns, fault, lists_of, null_where

ROOT = -1  # the head of a token that has none


class Graphs(NamedTuple):
    """A forest of links from tokens to their heads, and the subject-object pairs beside it.

    The paper's graph is the direct links and the pairs. `edge` coupling uses all the links.
    """

    documents: Documents
    spans: np.ndarray  # each token's start and end in its text
    sentences: np.ndarray  # counted from 0 in each document
    heads: np.ndarray  # the nearest kept ancestor, or ROOT
    relations: np.ndarray  # the token's own relation, as a number
    is_indirect: np.ndarray  # whether dropped words lay between the token and its head
    pairs: np.ndarray  # rows of subject and object, in the order of their documents


def keep_words(graphs: Graphs, kept: np.ndarray) -> Graphs:
    """Drop the other tokens and their pairs, and link their children to a kept ancestor."""
    heads, is_indirect = graphs.heads.copy(), graphs.is_indirect.copy()
    # Each step doubles how far a link reaches. ROOT indexes the True at the end.
    ends_climb = np.append(kept, True)
    climbing = np.flatnonzero(~ends_climb[heads])
    is_indirect[climbing] = True
    while len(climbing):
        heads[climbing] = heads[heads[climbing]]
        climbing = climbing[~ends_climb[heads[climbing]]]
    numbers = np.append(offsets_of(kept)[:-1], ROOT).astype(np.int32)
    tokens = np.flatnonzero(kept)
    return Graphs(
        keep_tokens(graphs.documents, kept),
        graphs.spans.take(tokens, axis=0),
        graphs.sentences[tokens],
        numbers[heads[tokens]],
        graphs.relations[tokens],
        is_indirect[tokens],
        numbers[graphs.pairs[kept[graphs.pairs].all(axis=1)]],
    )


def sentence_halves(graphs: Graphs) -> tuple[Graphs, Graphs]:
    """Return every other sentence that has a word, to infer from; and the rest, to score."""
    documents = graphs.documents
    firsts = np.repeat(documents.offsets[:-1], documents.lengths)
    ranks = np.cumsum(np.diff(graphs.sentences, prepend=0) != 0)
    is_seen = (ranks - ranks[firsts]) % 2 == 0
    return keep_words(graphs, is_seen), keep_words(graphs, ~is_seen)


def _has_cycle(heads: np.ndarray) -> bool:
    ancestors = np.append(heads, ROOT)
    for _ in range(len(heads).bit_length()):
        if ancestors.max() == ROOT:
            break
        ancestors = ancestors[ancestors]
    return bool(ancestors.max() != ROOT)


# Graphs as they are stored. docs/formats.md describes the columns.

WORDS, EDGES = "words", "edges"
KINDS = DIRECT, INDIRECT, SUBJECT_OBJECT = "direct", "indirect", "subject-object"

_EDGE = pa.struct(
    [("head", pa.int32()), ("child", pa.int32()), ("relation", pa.string()), ("kind", pa.string())]
)
GRAPH_COLUMNS = pa.schema(
    [
        (WORDS, pa.list_(pa.string())),
        *((name, pa.list_(pa.int32())) for name in ("starts", "ends", "sentences")),
        (EDGES, pa.list_(_EDGE)),
    ]
)


def graph_columns(graphs: Graphs, words: pa.Array, relations: Sequence[str]) -> Columns:
    """Return the graphs as GRAPH_COLUMNS. `words` and `relations` name the numbers in them."""
    documents, lengths = graphs.documents, graphs.documents.lengths
    linked, pairs = np.flatnonzero(graphs.heads != ROOT), len(graphs.pairs)
    heads = np.append(graphs.heads[linked], graphs.pairs[:, 0])
    children = np.append(linked, graphs.pairs[:, 1])
    order = np.argsort(children, kind="stable")
    rows = owners(documents)[children[order]]
    ends = [(side[order] - documents.offsets[rows]).astype(np.int32) for side in (heads, children)]
    names = np.append(graphs.relations[linked], np.full(pairs, len(relations)))[order]
    kinds = np.append(graphs.is_indirect[linked], np.full(pairs, 2, np.int8))[order]
    labels = pa.array([*relations, SUBJECT_OBJECT]).take(names), pa.array(KINDS).take(kinds)
    edges = pa.StructArray.from_arrays([*ends, *labels], fields=[*_EDGE])
    by_token = words.take(documents.words), *map(pa.array, (*graphs.spans.T, graphs.sentences))
    columns = [lists_of(values, lengths) for values in by_token]
    columns.append(lists_of(edges, np.bincount(rows, minlength=documents.size), lengths == 0))
    return dict(zip(GRAPH_COLUMNS.names, columns, strict=True))


def _lengths(lists: pa.Array) -> np.ndarray:
    return pc.list_value_length(lists).fill_null(0).to_numpy()


def _integers(values: pa.Array) -> np.ndarray:
    return values.fill_null(-1).to_numpy().astype(np.int32)


def _check(is_sound: bool | np.bool_, fault: str) -> None:
    if not is_sound:
        raise InputError(f"A graph is not as `topicscan parse` wrote it: {fault}.")


def _beside(words: pa.Array, stored: pa.Array, name: str) -> pa.Array:
    """Return a stored column, made null where the words were, for being past the size limit."""
    return null_where(words.is_null().to_numpy(zero_copy_only=False), stored.field(name))


def _by_token(words: pa.Array, stored: pa.Array, name: str) -> np.ndarray:
    lists = _beside(words, stored, name)
    _check((_lengths(lists) == _lengths(words)).all(), f"its {name} do not match its words")
    return _integers(lists.flatten())


def stored_spans(words: pa.Array, stored: pa.Array) -> np.ndarray:
    """Return each word's start and end in its text."""
    return np.column_stack([_by_token(words, stored, name) for name in ("starts", "ends")])


def read_graphs(
    codes: np.ndarray, words: pa.Array, stored: pa.Array, relations: Sequence[str]
) -> Graphs:
    """Rebuild graphs from a struct of their columns. Unknown relations follow `relations`."""
    documents, lists = Documents(codes, offsets_of(_lengths(words))), _beside(words, stored, EDGES)
    edges, rows = lists.flatten(), np.repeat(np.arange(documents.size), _lengths(lists))
    links = np.column_stack([_integers(edges.field(side)) for side in ("head", "child")])
    _check(((links >= 0) & (links < documents.lengths[rows, None])).all(), "an edge has no word")
    links += documents.offsets[rows, None].astype(np.int32)
    kinds = _integers(pc.index_in(edges.field("kind"), pa.array(KINDS)))
    names = pc.index_in(edges.field("relation"), pa.array(relations, pa.string()))

    is_pair, tokens = kinds == KINDS.index(SUBJECT_OBJECT), len(documents.words)
    linked = links[~is_pair, 1]
    heads, numbers = np.full(tokens, ROOT, np.int32), np.zeros(tokens, np.int32)
    is_indirect = np.zeros(tokens, bool)
    heads[linked] = links[~is_pair, 0]
    numbers[linked] = _integers(names.fill_null(len(relations)))[~is_pair]
    is_indirect[linked] = kinds[~is_pair] == KINDS.index(INDIRECT)
    _check(not _has_cycle(heads), "its edges run in a circle")
    spans, sentences = stored_spans(words, stored), _by_token(words, stored, "sentences")
    return Graphs(documents, spans, sentences, heads, numbers, is_indirect, links[is_pair])


def with_stored_statuses(columns: Columns, stored: pa.Array | None = None) -> Columns:
    """Return the columns, in which a text that gave no graph keeps its stored reason."""
    if stored is None:
        return columns
    earlier = stored.field(STATUS)
    return columns | {STATUS: pc.if_else(pc.equal(earlier, OK), columns[STATUS], earlier)}


# Existing parses, in CoNLL-U.

_FIELDS = 10
_ID, _FORM, _HEAD, _RELATION, _MISC = 0, 1, 6, 7, 9
_TEXT = re.compile(r"#\s*text\s*=\s*(.*)")
_NEW_DOCUMENT = re.compile(r"#\s*newdoc\b(?:\s*id\s*=\s*(.*\S))?")
_WORD_OR_RANGE = re.compile(r"([0-9]{1,9})(?:-([0-9]{1,9}))?")
_EMPTY_NODE = re.compile(r"[0-9]+\.[0-9]+")

_Line = tuple[int, str]


class Token(NamedTuple):
    form: str
    start: int  # in the characters of the text
    end: int
    head: int  # an index in the sentence, or ROOT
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


def _rows(lines: list[_Line]) -> tuple[list[_Surface], list[_Word]]:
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
    if _has_cycle(np.array([word.head for word in words], np.int64)):
        raise ConlluError(words[0].line, "the heads of its sentence run in a circle")


def _starts(surfaces: list[_Surface], text: str) -> list[int] | None:
    """Return where each token starts, or None if the text lacks one."""
    starts, end = [], 0
    for surface in surfaces:
        if (start := text.find(surface.form, end)) < 0:
            return None
        starts.append(start)
        end = start + len(surface.form)
    return starts


def _sentence(lines: list[_Line], shift: int) -> tuple[str, Sentence]:
    """Return a sentence's text, and its tokens with their spans moved on by `shift`."""
    surfaces, words = _rows([line for line in lines if not line[1].startswith("#")])
    _check_tree(words)
    text = next((found[1] for _, line in lines if (found := _TEXT.match(line))), "")
    if (starts := _starts(surfaces, text)) is None:
        spelt = [f"{each.form} " if each.is_spaced else each.form for each in surfaces]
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


def blocks(lines: Iterable[str], first: int = 1) -> Iterator[list[_Line]]:
    """Yield the numbered lines of each sentence."""
    numbered = ((number, line.rstrip("\r\n")) for number, line in enumerate(lines, first))
    for is_filled, block in groupby(numbered, lambda line: bool(line[1].strip())):
        if is_filled:
            yield [*block]


def read_document(sentence_blocks: Iterable[list[_Line]]) -> tuple[str, list[Sentence]]:
    """Return a document's text, which is its sentences' joined by spaces, and their tokens."""
    texts, sentences, shift = [], [], 0
    for block in sentence_blocks:
        text, tokens = _sentence(block, shift)
        if tokens:
            texts.append(text)
            sentences.append(tokens)
            shift += len(text) + 1
    return " ".join(texts), sentences


def _documents(lines: Iterable[str]) -> Iterator[tuple[str | None, list[list[_Line]]]]:
    """Cut a file at its `# newdoc` comments, and yield each document's id and sentences."""
    name: str | None = None
    sentences: list[list[_Line]] = []
    for block in blocks(lines):
        if start := next(filter(None, (_NEW_DOCUMENT.match(line) for _, line in block)), None):
            if any(not line.startswith("#") for each in sentences for _, line in each) or name:
                yield name, sentences
            name, sentences = start[1], []
        sentences.append(block)
    if sentences:
        yield name, sentences


def conllu_records(lines: Iterable[str], file: str, is_tolerant: bool) -> Iterator[Record]:
    """Yield each document's id if it has one, its text and its lines."""
    for name, sentences in _documents(lines):
        conllu = "\n\n".join("\n".join(line for _, line in each) for each in sentences)
        try:
            yield name, read_document(sentences)[0], conllu
        except ConlluError as error:
            yield fault(file, f"{error}.", conllu, is_tolerant)
