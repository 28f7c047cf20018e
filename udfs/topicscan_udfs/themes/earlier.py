"""Bring an earlier head into a new one, so that a theme outlasts a sample that lacks it."""

from itertools import compress, islice
from typing import NamedTuple, TypeVar

import numpy as np
from scipy.sparse import csr_array

from topicscan_udfs.text.privacy import may_be_in_number
from topicscan_udfs.text.tokeniser import Lexicon
from topicscan_udfs.text.wording import ABSENT, MOST_FEATURES, Wording
from topicscan_udfs.themes.head import Head

Name = TypeVar("Name")


class Earlier(NamedTuple):
    """An earlier head, in the features of `wording`."""

    wording: Wording
    weights: np.ndarray  # 0 for a feature that it did not have
    profiles: csr_array  # themes x features: each theme's N_fk / T_k


def _numbered(own: list[Name], old: list[Name], first: int) -> dict[Name, int]:
    """The old names follow, while there is room: a chain of models must not grow without end."""
    names = islice(dict.fromkeys([*own, *old]), max(len(own), MOST_FEATURES // 2))
    return {name: number for number, name in enumerate(names, first)}


def _named_pairs(wording: Wording) -> list[tuple[str, str]]:
    return [(wording.words[left], wording.words[right]) for left, right in wording.pairs.tolist()]


def _widened(wording: Wording, old: Wording) -> tuple[Wording, list[int]]:
    """With the old words and pairs added. Also the new feature of each of those, or ABSENT."""
    first, old_pairs = wording.stem_count, _named_pairs(old)
    # A model of an earlier release may hold account, card and phone numbers.
    old_words = [*compress(old.words, ~may_be_in_number(old.words))]
    words = _numbered(wording.words, old_words, first)
    possible = [(left, right) for left, right in old_pairs if left in words and right in words]
    pairs = _numbered(_named_pairs(wording), possible, first + len(words))
    places = np.array([words[word] - first for pair in pairs for word in pair], np.int32)
    numbers = [words.get(word, ABSENT) for word in old.words]
    numbers += [pairs.get(pair, ABSENT) for pair in old_pairs]
    return Wording(wording.stems, [*words], places.reshape(-1, 2)), numbers


def brought_over(earlier: tuple[Lexicon, Head], lexicon: Lexicon, wording: Wording) -> Earlier:
    old_lexicon, head = earlier
    wording, rest = _widened(wording, head.wording)
    stem_of = dict(zip(lexicon.terms, wording.stems.tolist(), strict=True))
    stems = [ABSENT] * head.wording.stem_count
    for term, stem in zip(old_lexicon.terms, head.wording.stems.tolist(), strict=True):
        if stem != ABSENT and stems[stem] == ABSENT:
            stems[stem] = stem_of.get(term, ABSENT)
    numbers = np.array([*stems, *rest])

    kept = np.flatnonzero(numbers != ABSENT)
    weights = np.zeros(wording.size, np.float32)
    weights[numbers[kept]] = head.weights[kept]
    cells = head.table[kept].tocoo()
    counts = np.expm1(cells.data)
    shares = counts / np.bincount(cells.col, counts)[cells.col]
    profiles = csr_array(
        (shares, (cells.col, numbers[kept][cells.row])), (head.topics, wording.size), np.float32
    )
    return Earlier(wording, weights, profiles)
