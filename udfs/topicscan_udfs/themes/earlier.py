"""Bring an earlier head into a new one, so that a theme outlasts a sample that lacks it."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from topicscan_udfs.text.tokeniser import Lexicon
from topicscan_udfs.text.wording import ABSENT, Wording
from topicscan_udfs.themes.head import Head


class Earlier(NamedTuple):
    """An earlier head, in the features of `wording`."""

    wording: Wording
    weights: np.ndarray  # 0 for a feature that it did not have
    profiles: csr_array  # themes x features: each theme's N_fk / T_k


def brought_over(earlier: tuple[Lexicon, Head], lexicon: Lexicon, wording: Wording) -> Earlier:
    """Adds the earlier words and pairs to `wording`."""
    old_lexicon, head = earlier
    old = head.wording
    words = dict.fromkeys([*wording.words, *old.words])
    places = {word: place for place, word in enumerate(words)}
    word_places = np.array([places[word] for word in old.words], np.int64)
    old_pairs = [*map(tuple, word_places[old.pairs].tolist())]
    pairs = dict.fromkeys([*map(tuple, wording.pairs.tolist()), *old_pairs])
    pair_places = {pair: place for place, pair in enumerate(pairs, len(words))}
    wording = Wording(wording.stems, [*words], np.array([*pairs], np.int32).reshape(-1, 2))

    stem_of = dict(zip(lexicon.terms, wording.stems.tolist(), strict=True))
    stems = np.full(old.stem_count, ABSENT)
    for term, stem in zip(old_lexicon.terms, old.stems.tolist(), strict=True):
        if stem != ABSENT and stems[stem] == ABSENT:
            stems[stem] = stem_of.get(term, ABSENT)
    rest = np.array([*word_places, *(pair_places[pair] for pair in old_pairs)], np.int64)
    numbers = np.r_[stems, wording.stem_count + rest]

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
