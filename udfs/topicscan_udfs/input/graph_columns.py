"""Graphs as they are stored. docs/formats.md describes the columns."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from topicscan_udfs.engine.columns import Columns, lists_of, null_where
from topicscan_udfs.engine.statuses import OK, STATUS
from topicscan_udfs.errors import InputError
from topicscan_udfs.input.graphs import ROOT, Graphs, has_cycle
from topicscan_udfs.kernels.documents import Documents, offsets_of, owners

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
    """`words` and `relations` name the numbers in `graphs`."""
    documents, lengths = graphs.documents, graphs.documents.lengths
    linked, pairs = np.flatnonzero(graphs.heads != ROOT), len(graphs.pairs)
    children = np.append(linked, graphs.pairs[:, 1])
    order = np.argsort(children, kind="stable")
    homes = owners(documents)[children[order]]
    heads, children = (
        (tokens[order] - documents.offsets[homes]).astype(np.int32)
        for tokens in (np.append(graphs.heads[linked], graphs.pairs[:, 0]), children)
    )
    names = np.append(graphs.relations[linked], np.full(pairs, len(relations)))[order]
    kinds = np.append(graphs.is_indirect[linked], np.full(pairs, 2, np.int8))[order]
    edges = pa.StructArray.from_arrays(
        [
            heads,
            children,
            pa.array([*relations, SUBJECT_OBJECT]).take(names),
            pa.array(KINDS).take(kinds),
        ],
        fields=[*_EDGE],
    )
    by_token = words.take(documents.words), *map(pa.array, (*graphs.spans.T, graphs.sentences))
    columns = [
        *(lists_of(values, lengths) for values in by_token),
        lists_of(edges, np.bincount(homes, minlength=documents.size), lengths == 0),
    ]
    return dict(zip(GRAPH_COLUMNS.names, columns, strict=True))


def _lengths(lists: pa.Array) -> np.ndarray:
    return pc.list_value_length(lists).fill_null(0).to_numpy()


def _integers(values: pa.Array) -> np.ndarray:
    return values.fill_null(-1).to_numpy().astype(np.int32)


def _check(is_sound: bool | np.bool_, fault: str) -> None:
    if not is_sound:
        raise InputError(f"A graph is not as `topicscan parse` wrote it: {fault}.")


def _beside(words: pa.Array, stored: pa.Array, name: str) -> pa.Array:
    """A list of words that is past the size limit has been made null, and takes the rest along."""
    return null_where(words.is_null().to_numpy(zero_copy_only=False), stored.field(name))


def _by_token(words: pa.Array, stored: pa.Array, name: str) -> np.ndarray:
    lists = _beside(words, stored, name)
    _check((_lengths(lists) == _lengths(words)).all(), f"its {name} do not match its words")
    return _integers(lists.flatten())


def stored_spans(words: pa.Array, stored: pa.Array) -> np.ndarray:
    return np.column_stack([_by_token(words, stored, name) for name in ("starts", "ends")])


def read_graphs(
    codes: np.ndarray, words: pa.Array, stored: pa.Array, relations: Sequence[str]
) -> Graphs:
    """`stored` is a struct of the other columns. A relation not among these comes after them."""
    documents, lists = Documents(codes, offsets_of(_lengths(words))), _beside(words, stored, EDGES)
    edges, homes = lists.flatten(), np.repeat(np.arange(documents.size), _lengths(lists))
    links = np.column_stack([_integers(edges.field(side)) for side in ("head", "child")])
    _check(((links >= 0) & (links < documents.lengths[homes, None])).all(), "an edge has no word")
    links += documents.offsets[homes, None].astype(np.int32)
    kinds = _integers(pc.index_in(edges.field("kind"), pa.array(KINDS)))
    names = pc.index_in(edges.field("relation"), pa.array(relations, pa.string()))

    is_pair, tokens = kinds == KINDS.index(SUBJECT_OBJECT), len(documents.words)
    linked = links[~is_pair, 1]
    heads, numbers = np.full(tokens, ROOT, np.int32), np.zeros(tokens, np.int32)
    is_indirect = np.zeros(tokens, bool)
    heads[linked] = links[~is_pair, 0]
    numbers[linked] = _integers(names.fill_null(len(relations)))[~is_pair]
    is_indirect[linked] = kinds[~is_pair] == KINDS.index(INDIRECT)
    _check(not has_cycle(heads), "its edges run in a circle")
    spans, sentences = stored_spans(words, stored), _by_token(words, stored, "sentences")
    return Graphs(documents, spans, sentences, heads, numbers, is_indirect, links[is_pair])


def with_stored_statuses(columns: Columns, stored: pa.Array | None = None) -> Columns:
    """A text that gave no graph keeps the reason."""
    if stored is None:
        return columns
    earlier = stored.field(STATUS)
    return columns | {STATUS: pc.if_else(pc.equal(earlier, OK), columns[STATUS], earlier)}
