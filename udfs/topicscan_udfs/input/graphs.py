"""Graphs as flat arrays. Tokens are numbered through the whole batch, in reading order."""

from typing import NamedTuple

import numpy as np

from topicscan_udfs.kernels.documents import Documents, keep_tokens, offsets_of

ROOT = -1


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
    """Every other sentence that has a word, to infer from; and the rest, to score."""
    documents = graphs.documents
    firsts = np.repeat(documents.offsets[:-1], documents.lengths)
    ranks = np.cumsum(np.diff(graphs.sentences, prepend=0) != 0)
    is_seen = (ranks - ranks[firsts]) % 2 == 0
    return keep_words(graphs, is_seen), keep_words(graphs, ~is_seen)


def has_cycle(heads: np.ndarray) -> bool:
    ancestors = np.append(heads, ROOT)
    for _ in range(len(heads).bit_length()):
        if ancestors.max() == ROOT:
            break
        ancestors = ancestors[ancestors]
    return bool(ancestors.max() != ROOT)
