"""The head's table: teach it groups of documents by naive Bayes, and carry it over to a new model.

    W_fk = log(1 + N_fk (T̄ / T_k) / β),    N_fk = Σ_{d in k} x_df,    T_k = Σ_f N_fk

Themes are scaled to one size, or a large one would draw in every document with rare words. W is 0
wherever N is, so the table is sparse, and a document can be taken out of it exactly.
"""

from collections.abc import Sequence
from itertools import compress, islice
from typing import NamedTuple, TypeVar

import numpy as np
from scipy.sparse import csr_array, diags_array, vstack

from topicscan.text.embeddings import (
    DIMENSIONS,
    Layout,
    centred,
    centres_of,
    first_centres,
    k_means,
    members_of,
    principal_rows,
    smooth,
)
from topicscan_udfs.kernels.compiler import kernel
from topicscan_udfs.kernels.documents import FREE
from topicscan_udfs.kernels.lanes import csr_arrays, serial_blas
from topicscan_udfs.kernels.tables import laid_out, scores_of
from topicscan_udfs.text.privacy import may_be_in_number
from topicscan_udfs.text.tokeniser import Lexicon
from topicscan_udfs.text.wording import (
    ABSENT,
    MOST_FEATURES,
    Wording,
    stems_of,
)
from topicscan_udfs.themes.head import Head, Split, to_probabilities

BETA = 0.05
MOST_CELLS = 2_000_000  # of the table, however many features and themes there are
CALIBRATING_ROWS, _CALIBRATING_CELLS, _SCALES = 4000, 200_000, (0.01, 100.0)

_SHARPENING_ROUNDS = 3
_OWN_SHARE = 0.5  # that a document keeps when it is smoothed with its neighbours
_EMBEDDING_WEIGHT = 0.5  # beside 1 for the wording, which says much of the same
# A group that a round would cut to less than this share of its first size keeps its members.
_LEAST_KEPT = 0.3
# How many small groups sharpen a layout.
_GROUPS_PER_THEME, _DOCUMENTS_PER_GROUP, _LEAST_GROUPS, _MOST_GROUPS = 3, 15, 48, 600

LARGEST_COUNTED = 14  # A larger cell was raised to fit an example, and stands for no count.
_NO_SHARE = 1e-30  # of a theme that is never chosen

Name = TypeVar("Name")


class Taught(NamedTuple):
    table: csr_array  # W
    biases: np.ndarray
    own_scores: np.ndarray  # each document's s_k for its group, had it been left out


@kernel
def _left_out_scores(
    rows: tuple[np.ndarray, ...], members: tuple[np.ndarray, ...], size: int, usual_total: float
) -> np.ndarray:
    (offsets, features, values), (starts, documents, _) = rows, members
    counts, scores = np.zeros(size), np.zeros(len(offsets) - 1, np.float32)
    for group in range(len(starts) - 1):
        own, total = documents[starts[group] : starts[group + 1]], 0.0
        for row in own:
            for entry in range(offsets[row], offsets[row + 1]):
                counts[features[entry]] += values[entry]
                total += values[entry]
        for row in own:
            rest = total
            for entry in range(offsets[row], offsets[row + 1]):
                rest -= values[entry]
            gain = usual_total / max(rest, 1e-3)
            for entry in range(offsets[row], offsets[row + 1]):
                others = max(counts[features[entry]] - values[entry], 0.0)
                scores[row] += values[entry] * np.log(1 + others * gain)
        counts[:] = 0
    return scores


def teach(rows: csr_array, groups: np.ndarray, count: int) -> Taught:
    """Return the table and the biases that these groups of rows give."""
    members = members_of(groups, count)
    counts, sizes = members @ rows, np.diff(members.indptr)
    totals = counts.sum(axis=1, dtype=float)
    usual = float(totals.sum() / max(np.count_nonzero(sizes), 1) / BETA)
    gains = np.repeat(usual / np.maximum(totals, 1e-3), np.diff(counts.indptr))
    counts.data = np.log1p(counts.data * gains).astype(np.float32)
    own_scores = _left_out_scores(csr_arrays(rows), csr_arrays(members), rows.shape[1], usual)
    biases = np.log((sizes + 1e-6) / len(groups)).astype(np.float32)
    return Taught(csr_array(counts.T), biases, own_scores)


def left_out(taught: Taught, rows: csr_array, groups: np.ndarray) -> np.ndarray:
    """Return the scores of the first documents that taught, each by a table made without it."""
    scores, size = scores_of(rows, laid_out(taught.table)), rows.shape[0]
    scores[np.arange(size), groups[:size]] = taught.own_scores[:size]
    return scores


def fit_scale(scores: np.ndarray, biases: np.ndarray, groups: np.ndarray) -> float:
    """Return the scale under which the groups are likeliest, by bisection on the slope.

    One document's worth of doubt keeps it finite where the groups are told apart without fault.
    """
    size = min(len(groups), CALIBRATING_ROWS, max(_CALIBRATING_CELLS // len(biases), 500))
    scores, doubt = scores[:size], 1 / (size + 1)
    wanted = (1 - doubt) * scores[np.arange(size), groups[:size]] + doubt * scores.mean(axis=1)
    low, high = _SCALES
    for _ in range(10):
        scale = (low * high) ** 0.5
        expected = (to_probabilities(scores, scale, biases) * scores).sum(axis=1)
        low, high = (scale, high) if (wanted - expected).sum(dtype=float) > 0 else (low, scale)
    return scale


def pruned(table: csr_array) -> csr_array:
    """Keep the table's largest cells, in place."""
    if table.nnz > MOST_CELLS:
        table.data[np.argsort(-table.data, kind="stable")[MOST_CELLS:]] = 0
        table.eliminate_zeros()
    return table


def relabel(
    rows: csr_array,
    layout: Layout,
    groups: np.ndarray,
    anchors: np.ndarray,
    threads: int,
    rounds: int,
) -> np.ndarray:
    """Move each document to the group that its own wording and its neighbours' point to.

    The table knows the whole of a group, so it often judges better than the grouping did. But where
    texts share few words, as across languages, it would undo good groups, so embeddings count too.
    """
    count, scale, cosine_scale = int(groups.max()) + 1, None, None
    least = _LEAST_KEPT * np.bincount(groups)
    for _ in range(rounds):
        taught = teach(rows, groups, count)
        scores = left_out(taught, rows, groups)
        scale = scale or fit_scale(scores, taught.biases, groups)
        if layout.embeddings is not None:
            with serial_blas():
                cosines = layout.embeddings @ centres_of(layout.embeddings, groups, count).T
            cosine_scale = cosine_scale or fit_scale(cosines, taught.biases, groups)
            scores += _EMBEDDING_WEIGHT * cosine_scale / scale * cosines
        probabilities = to_probabilities(scores, scale, taught.biases)
        moved = smooth(layout.graph, probabilities, 1, _OWN_SHARE, threads).argmax(axis=1)
        is_dwindling = np.bincount(moved, minlength=count) < least
        groups = np.where((anchors != FREE) | is_dwindling[groups], groups, moved)
    return groups


def sharpen(
    layout: Layout, rows: csr_array, topics: int, random: np.random.Generator, threads: int
) -> Layout:
    """Lay the documents out again, by how well each one's wording suits many small groups.

    A group's table has seen all its words and pairs, and so says more of a short text than the
    text's few neighbours do. With too few documents for small groups, the layout stays as it is.
    """
    graph, points, _ = layout
    free, wanted = np.full(len(points), FREE), max(_GROUPS_PER_THEME * topics, _LEAST_GROUPS)
    count = min(wanted, _MOST_GROUPS, len(points) // _DOCUMENTS_PER_GROUP)
    if count < 2 * topics or layout.embeddings is not None:
        return layout
    groups = k_means(points, free, first_centres(points, free, count, random))
    groups = relabel(rows, layout, groups, free, threads, _SHARPENING_ROUNDS)
    scores = left_out(teach(rows, groups, count), rows, groups)
    vectors = centred(scores - scores.mean(axis=1, keepdims=True))
    if count > DIMENSIONS:
        vectors = principal_rows(vectors, DIMENSIONS)
    return Layout(graph, centred(smooth(graph, vectors, 1, _OWN_SHARE, threads)))


# Carry a head over to other features, or to other themes.


def in_terms(head: Head, old: Lexicon, new: Lexicon) -> Head:
    """Return the head in another lexicon's stems. A new one has no theme and a middling weight."""
    wording = head.wording._replace(stems=stems_of(new, MOST_FEATURES // 3))
    stem_of = dict(zip(old.terms, head.wording.stems.tolist(), strict=True))
    sources = np.full(wording.stem_count + 1, ABSENT)  # The last is for terms that have no stem.
    np.maximum.at(sources, wording.stems, [stem_of.get(term, ABSENT) for term in new.terms])
    sources = np.r_[sources[:-1], head.wording.stem_count : head.wording.size]
    middling = np.median(head.weights[: head.wording.stem_count])
    weights = np.where(sources == ABSENT, middling, head.weights[sources])
    table = vstack([head.table, csr_array((1, head.topics), dtype=np.float32)], format="csr")
    return head._replace(wording=wording, weights=weights, table=table[sources].sorted_indices())


def regrouped(head: Head, sums: csr_array) -> Head:
    """Merge the themes by `sums`, which is old x new. A new one with no old one is never chosen."""
    shares = np.exp(head.biases, dtype=float)
    joined = (shares @ sums).clip(_NO_SHARE)
    mixed = head.table.astype(float).expm1() @ diags_array(shares) @ sums @ diags_array(1 / joined)
    table = csr_array(mixed.log1p(), dtype=np.float32).sorted_indices()
    return head._replace(table=table, biases=np.log(joined).astype(np.float32))


class EarlierHeads(NamedTuple):
    lexicon: Lexicon
    head: Head
    splits: Sequence[Split] = ()


class Earlier(NamedTuple):
    """An earlier head, in the features of `wording`."""

    wording: Wording
    weights: np.ndarray  # 0 for a feature that it did not have
    profiles: csr_array  # themes x features: each theme's N_fk / T_k


def _numbered(own: list[Name], old: list[Name], first: int) -> dict[Name, int]:
    """Number the own names, and then old ones while there is room, so that models stay bounded."""
    names = islice(dict.fromkeys([*own, *old]), max(len(own), MOST_FEATURES // 2))
    return {name: number for number, name in enumerate(names, first)}


def _named_pairs(wording: Wording) -> list[tuple[str, str]]:
    return [(wording.words[left], wording.words[right]) for left, right in wording.pairs.tolist()]


def _widened(wording: Wording, old: Wording) -> tuple[Wording, list[int]]:
    """Return the wording with the old words and pairs added, and their new features or ABSENT."""
    first, old_pairs = wording.stem_count, _named_pairs(old)
    # A model of an earlier release may hold account, card and phone numbers.
    old_words = [*compress(old.words, ~may_be_in_number(old.words))]
    words = _numbered(wording.words, old_words, first)
    possible = [(left, right) for left, right in old_pairs if left in words and right in words]
    pairs = _numbered(_named_pairs(wording), possible, first + len(words))
    indices = np.array([words[word] - first for pair in pairs for word in pair], np.int32)
    numbers = [words.get(word, ABSENT) for word in old.words]
    numbers += [pairs.get(pair, ABSENT) for pair in old_pairs]
    return Wording(wording.stems, [*words], indices.reshape(-1, 2)), numbers


def _numbers_in(wording: Wording, lexicon: Lexicon, head: Head, old: Lexicon) -> np.ndarray:
    """Return each of the head's features as `wording` numbers it, or ABSENT."""
    stem_of = dict(zip(lexicon.terms, wording.stems.tolist(), strict=True))
    stems = [ABSENT] * head.wording.stem_count
    for term, stem in zip(old.terms, head.wording.stems.tolist(), strict=True):
        if stem != ABSENT and stems[stem] == ABSENT:
            stems[stem] = stem_of.get(term, ABSENT)
    return np.array([*stems, *_widened(wording, head.wording)[1]])


def brought_over(earlier: EarlierHeads, lexicon: Lexicon, wording: Wording) -> Earlier:
    """Put an earlier head in the new features, so that a theme outlasts a sample that lacks it."""
    old_lexicon, first, splits = earlier
    heads = [(first, [*range(first.topics)])]
    heads += [(each.head, [each.sources[0], *each.parts]) for each in splits]
    for head, _ in heads:
        wording, _ = _widened(wording, head.wording)
    weights, profiles = np.zeros(wording.size, np.float32), dict[int, csr_array]()
    for head, themes in reversed(heads):  # A part's profile takes the place of the whole's.
        numbers = _numbers_in(wording, lexicon, head, old_lexicon)
        kept = np.flatnonzero(numbers != ABSENT)
        weights[numbers[kept]] = head.weights[kept]
        cells = head.table[kept].tocoo()
        counts = np.expm1(cells.data.clip(max=LARGEST_COUNTED))
        shares = counts / np.bincount(cells.col, counts)[cells.col]
        shape = head.topics, wording.size
        own = csr_array((shares, (cells.col, numbers[kept][cells.row])), shape, np.float32)
        profiles = {theme: own[[row]] for row, theme in enumerate(themes)} | profiles
    return Earlier(wording, weights, csr_array(vstack([profiles[k] for k in sorted(profiles)])))
