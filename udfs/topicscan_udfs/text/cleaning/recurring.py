"""Find the passages that recur in a sample, and where each stands."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import scipy  # It loads each subpackage on first use.

from topicscan_udfs.kernels.documents import Documents, concatenate, owners
from topicscan_udfs.text.cleaning.boilerplate import (
    SHINGLE,
    clause_starts,
    stretch_hashes,
    word_hashes,
)
from topicscan_udfs.text.cleaning.cleaner import Cleaned

# Two shingles are of one passage if each nearly always has the other beside it.
_LEAST_TOGETHER = 0.8
_MOST_CANDIDATES = 1_000


class Words(NamedTuple):
    """Every word of a sample, stop words too."""

    documents: Documents  # a number for each word, or a negative one for a stop word
    owners: np.ndarray
    hashes: np.ndarray
    starts_clause: np.ndarray


class Candidate(NamedTuple):
    hashes: np.ndarray
    words: np.ndarray  # the places of its words in the sample, in order
    size: float  # in words


def words_of(parts: Iterable[Cleaned], codes_of: Callable[..., np.ndarray]) -> Words:
    documents, hashes, starts = [], [], []
    for data, _, spans, offsets, _ in parts:
        documents.append(Documents(codes_of(data, spans), offsets))
        hashes.append(word_hashes(data, spans))
        starts.append(clause_starts(data, spans, offsets)[:-1])
    whole = concatenate(documents)
    return Words(whole, owners(whole), np.concatenate(hashes), np.concatenate([*starts, [True]]))


def _frequent(
    hashes: np.ndarray, owners: np.ndarray, least: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The hashes that are in `least` documents, their places, and which is at each place."""
    places = np.flatnonzero(hashes)
    ordered = np.sort(hashes[places])
    repeated = np.unique(ordered[least - 1 :][ordered[least - 1 :] == ordered[: 1 - least]])
    if not len(repeated):
        return repeated, places[:0], places[:0]
    numbers = np.searchsorted(repeated, hashes[places]).clip(max=len(repeated) - 1)
    is_repeated = repeated[numbers] == hashes[places]
    places, numbers = places[is_repeated], numbers[is_repeated]
    is_kept = np.bincount(np.unique(numbers << 32 | owners[places]) >> 32) >= least
    is_left = is_kept[numbers]
    return repeated[is_kept], places[is_left], (np.cumsum(is_kept) - 1)[numbers[is_left]]


def _chains(places: np.ndarray, numbers: np.ndarray, count: int) -> np.ndarray:
    """Each shingle's passage."""
    firsts = np.flatnonzero(np.diff(places) == 1)
    pairs, together = np.unique(numbers[firsts] << 32 | numbers[firsts + 1], return_counts=True)
    ends, uses = np.array([pairs >> 32, pairs & 0xFFFFFFFF]), np.bincount(numbers, minlength=count)
    linked = ends[:, together >= _LEAST_TOGETHER * uses[ends].max(axis=0)]
    links = scipy.sparse.coo_array((np.ones(linked.shape[1]), (*linked,)), (count, count))
    return scipy.sparse.csgraph.connected_components(links, directed=False)[1]


def _candidates(
    hashes: np.ndarray, places: np.ndarray, sizes: np.ndarray, passages: np.ndarray
) -> Iterable[Candidate]:
    """Each argument has an entry for each time that a frequent shingle or clause occurs."""
    order = np.argsort(passages, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(passages[order])) + 1) if len(order) else []
    for group in sorted(groups, key=len, reverse=True)[:_MOST_CANDIDATES]:
        ends, size = places[group], int(sizes[group[0]])
        own = np.unique(hashes[group])
        yield Candidate(own, np.unique(ends[:, None] - np.arange(size)), len(own) + size - 1)


def recurring(words: Words, least: int) -> list[Candidate]:
    """The passages that `least` documents have, with those that cover most words first."""
    shingles, clauses, sizes = stretch_hashes(
        words.hashes, words.starts_clause, words.documents.offsets
    )
    hashes, places, numbers = _frequent(shingles, words.owners, least)
    chains = _chains(places, numbers, len(hashes))[numbers] if len(hashes) else numbers
    found = [*_candidates(shingles[places], places, np.full(len(places), SHINGLE), chains)]
    _, places, numbers = _frequent(clauses, words.owners, least)
    found += _candidates(clauses[places], places, sizes[places], numbers)
    return sorted(found, key=lambda each: -len(each.words))[:_MOST_CANDIDATES]
