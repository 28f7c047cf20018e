"""Fit the head to a sample: group its documents, and teach the groups by naive Bayes."""

from collections.abc import Callable
from itertools import compress, islice
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array, vstack

from topicscan.text.embeddings import (
    DIMENSIONS,
    Layout,
    centred,
    centres_of,
    first_centres,
    k_means,
    lay_out,
    smooth,
)
from topicscan.themes.groups import Found, Start, Topics, Wishes, find_groups
from topicscan_udfs.errors import InputError
from topicscan_udfs.kernels.compiler import kernel
from topicscan_udfs.kernels.documents import FREE, Documents, renumber, take
from topicscan_udfs.kernels.lanes import (
    in_blocks,
    members_of,
    parts_of,
    principal_rows,
    serial_blas,
)
from topicscan_udfs.runtime.jobs import first_bytes
from topicscan_udfs.text.privacy import may_be_in_number
from topicscan_udfs.text.tokeniser import Lexicon
from topicscan_udfs.text.wording import (
    ABSENT,
    MOST_FEATURES,
    Reader,
    Wording,
    choose_wording,
    rows_and_lengths,
    topical_weights,
    weighted_rows,
)
from topicscan_udfs.themes.head import Head, Scorer, fits, laid_out, scores_of, to_probabilities
from topicscan_udfs.themes.updates import BETA, pruned, seed_anchors

# Fit the head's table to groups of documents: naive Bayes, on themes scaled to one size.
#
# W_fk = log(1 + N_fk (T̄ / T_k) / β),    N_fk = Σ_{d in k} x_df,    T_k = Σ_f N_fk
#
# Unscaled, a large theme would draw in every document with rare words. W is 0 wherever N is, so the
# table is sparse, and a document can be taken out of it exactly.

_OWN_SHARE = 0.5
_EMBEDDING_WEIGHT = 0.5  # beside 1 for the wording, which says much of the same
# A group that a round would cut to less than this share of its first size keeps its members.
_LEAST_KEPT = 0.3
_CALIBRATING_ROWS, _CALIBRATING_CELLS = 4000, 200_000
_SCALES = (0.01, 100.0)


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
    members = members_of(groups, count)
    counts, sizes = members @ rows, np.diff(members.indptr)
    totals = counts.sum(axis=1, dtype=float)
    usual = float(totals.sum() / max(np.count_nonzero(sizes), 1) / BETA)
    gains = np.repeat(usual / np.maximum(totals, 1e-3), np.diff(counts.indptr))
    counts.data = np.log1p(counts.data * gains).astype(np.float32)
    own_scores = _left_out_scores(parts_of(rows), parts_of(members), rows.shape[1], usual)
    biases = np.log((sizes + 1e-6) / len(groups)).astype(np.float32)
    return Taught(csr_array(counts.T), biases, own_scores)


def left_out(taught: Taught, rows: csr_array, groups: np.ndarray) -> np.ndarray:
    """The scores of the first documents that taught, each by a table made without it."""
    scores, size = scores_of(rows, laid_out(taught.table)), rows.shape[0]
    scores[np.arange(size), groups[:size]] = taught.own_scores[:size]
    return scores


def fit_scale(scores: np.ndarray, biases: np.ndarray, groups: np.ndarray) -> float:
    """The scale under which the groups are likeliest, by bisection on the likelihood's slope.

    One document's worth of doubt keeps it finite where the groups are told apart without fault.
    """
    size = min(len(groups), _CALIBRATING_ROWS, max(_CALIBRATING_CELLS // len(biases), 500))
    scores, doubt = scores[:size], 1 / (size + 1)
    wanted = (1 - doubt) * scores[np.arange(size), groups[:size]] + doubt * scores.mean(axis=1)
    low, high = _SCALES
    for _ in range(10):
        scale = (low * high) ** 0.5
        expected = (to_probabilities(scores, scale, biases) * scores).sum(axis=1)
        low, high = (scale, high) if (wanted - expected).sum(dtype=float) > 0 else (low, scale)
    return scale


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
        chances = to_probabilities(scores, scale, taught.biases)
        moved = smooth(layout.graph, chances, 1, _OWN_SHARE, threads).argmax(axis=1)
        is_dwindling = np.bincount(moved, minlength=count) < least
        groups = np.where((anchors != FREE) | is_dwindling[groups], groups, moved)
    return groups


# Place documents again, by how well each one's wording suits each of many small groups.
#
# A table of small groups has seen every word and pair of a group, and so says more of a short text
# than the text's own few neighbours do.


_CELLS_PER_THEME, _LEAST_CELLS, _MOST_CELLS = 3, 48, 600
_DOCUMENTS_PER_CELL = 15
_SHARPENING_ROUNDS, _SHARPENING_OWN_SHARE = 3, 0.5


def sharpen(
    layout: Layout, rows: csr_array, topics: int, random: np.random.Generator, threads: int
) -> Layout:
    """With too few documents for groups much smaller than themes, the layout stays as it is."""
    graph, places, _ = layout
    free, wanted = np.full(len(places), FREE), max(_CELLS_PER_THEME * topics, _LEAST_CELLS)
    count = min(wanted, _MOST_CELLS, len(places) // _DOCUMENTS_PER_CELL)
    if count < 2 * topics:
        return layout
    cells = k_means(places, free, first_centres(places, free, count, random))
    cells = relabel(rows, layout, cells, free, threads, _SHARPENING_ROUNDS)
    scores = left_out(teach(rows, cells, count), rows, cells)
    vectors = centred(scores - scores.mean(axis=1, keepdims=True))
    if count > DIMENSIONS:
        vectors = principal_rows(vectors, DIMENSIONS)
    return Layout(graph, centred(smooth(graph, vectors, 1, _SHARPENING_OWN_SHARE, threads)))


# Bring an earlier head into a new one, so that a theme outlasts a sample that lacks it.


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


# From the groups of the first documents to a calibrated head that all documents have taught.

_ROUNDS = 6
_JUDGED = 4000  # documents, for the calibration
_EARLIER_DOCUMENTS = 10  # what an earlier theme's profile is worth
_EARLIER_SHARE = 0.25  # the least that such a theme is expected to have, of an even share


class Examples(NamedTuple):
    """Distinct documents with known words."""

    wording: Wording
    weights: np.ndarray
    features: Documents
    known_counts: np.ndarray
    unknown_counts: np.ndarray
    seeded: np.ndarray  # a theme, or FREE


def _best_themes(rows: csr_array, taught: Taught, scale: float, threads: int) -> np.ndarray:
    table, themes = laid_out(taught.table), np.empty(rows.shape[0], np.int64)

    def work(block: slice) -> None:
        themes[block] = (scale * scores_of(rows[block], table) + taught.biases).argmax(axis=1)

    in_blocks(threads, len(themes), 2048, work)
    return themes


def distil(
    sample: Examples, layout: Layout, found: Found, earlier: Earlier | None, threads: int
) -> Head:
    rows, lengths = rows_and_lengths(sample.features, sample.weights)
    count, size = found.topics, len(found.groups)
    groups = relabel(rows[:size], layout, found.groups, found.anchors, threads, _ROUNDS)
    judged = slice(min(size, _JUDGED))

    def calibrated(taught: Taught) -> tuple[np.ndarray, float]:
        # Against the first groups: the later ones are the table's own opinion, and flatter it.
        scores = left_out(taught, rows[judged], groups)
        return scores, fit_scale(scores, taught.biases, found.groups[judged])

    if size < rows.shape[0]:
        taught = teach(rows[:size], groups, count)
        rest = _best_themes(rows[size:], taught, calibrated(taught)[1], threads)
        groups = np.r_[groups, np.where(sample.seeded[size:] == FREE, rest, sample.seeded[size:])]
    if earlier:
        worth = _EARLIER_DOCUMENTS * rows.sum(dtype=float) / rows.shape[0]
        rows = csr_array(vstack([rows, earlier.profiles * worth]), dtype=np.float32)
        groups = np.r_[groups, : earlier.profiles.shape[0]]
    taught = teach(rows, groups, count)
    if earlier:
        np.maximum(taught.biases, np.log(_EARLIER_SHARE / count), out=taught.biases)
    scores, scale = calibrated(taught)
    fit = fits(scores, lengths[judged], sample.known_counts[judged], sample.unknown_counts[judged])
    usual = float(np.median(fit[fit > 0])) if fit.any() else 1.0
    return Head(sample.wording, sample.weights, pruned(taught.table), taught.biases, scale, usual)


# Learn themes: lay a sample's documents out, group them, and teach the groups to a head.


# Exact neighbours cost n², so only the first distinct documents are grouped.
MOST_GROUPED = 20_000
_MOST_GROUPED_TERMS = 1_500_000
_MOST_TEACHING_BYTES = 32 << 20
_BATCH_CELLS = 1 << 22
_STEPS = 6


class Learnt(NamedTuple):
    head: Head
    themes: np.ndarray  # int32, each document's top one by the head; -1 if it has no known word
    confidence: np.ndarray


def _distinct(features: Documents, is_used: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first document with each bag of features, in order, and how many have that bag."""
    marks = np.random.default_rng(0).integers(
        1 << 63, size=features.words.max(initial=0) + 1, dtype="u8"
    )
    running = np.concatenate([np.zeros(1, np.uint64), np.cumsum(marks[features.words])])
    used = np.flatnonzero(is_used)
    sums = np.diff(running[features.offsets])[used]
    _, firsts, copies = np.unique(sums, return_index=True, return_counts=True)
    return used[np.sort(firsts)], copies[np.argsort(firsts)]


def _label(
    scorer: Scorer, texts: pa.ChunkedArray, head: Head, threads: int
) -> tuple[Learnt, np.ndarray]:
    """Also the number of each theme's known tokens."""
    sizes = np.zeros(head.topics)
    themes, confidence = np.empty(len(texts), np.int32), np.empty(len(texts), np.float32)
    step = _BATCH_CELLS // max(head.topics, 128)
    for first in range(0, len(texts), step):
        batch = slice(first, first + step)
        tokenised, probabilities, confidence[batch] = scorer(texts[batch], threads)
        best, lengths = probabilities.argmax(axis=1), tokenised.documents.lengths
        themes[batch] = np.where(lengths, best, FREE)
        sizes += np.bincount(best, lengths, head.topics)
    return Learnt(head, themes, confidence), sizes


def _largest_first(learnt: Learnt, sizes: np.ndarray, fixed: int) -> Learnt:
    head, themes, confidence = learnt
    order = np.r_[:fixed, fixed + np.argsort(-sizes[fixed:], kind="stable")]
    head = head._replace(table=head.table[:, order].sorted_indices(), biases=head.biases[order])
    return Learnt(head, np.r_[np.argsort(order), FREE].astype(np.int32)[themes], confidence)


def fit_themes(
    texts: pa.ChunkedArray,
    lexicon: Lexicon,
    topics: Topics,
    seed: int,
    threads: int = 1,
    *,
    embeddings: np.ndarray | None = None,
    pins: np.ndarray | None = None,
    start: Start | None = None,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Learnt:
    """Themes of a sample in random order. Seeded and earlier ones come first, then others by size.

    `topics` is a number, or some to choose from, or None for as many as there are. `embeddings` are
    those of the first documents. `pins` has a theme, or -1, for each of the lexicon's terms.
    """
    teaching = first_bytes(texts, _MOST_TEACHING_BYTES)
    wording = choose_wording(teaching, lexicon)
    earlier = brought_over(start.model, lexicon, wording) if start and start.model else None
    wording = earlier.wording if earlier else wording
    (terms, _, unknown), features = Reader(lexicon, wording)(teaching)
    if not len(terms.words):
        raise InputError("No document of the sample has a word of the vocabulary.")
    used, copies = _distinct(features, terms.lengths > 0)
    terms, features = take(terms, used), take(features, used)
    progress(1, _STEPS)

    size = min(len(used), MOST_GROUPED, int(np.searchsorted(terms.offsets, _MOST_GROUPED_TERMS)))
    if embeddings is not None:
        size = min(MOST_GROUPED, int(np.searchsorted(used, len(embeddings))))
        embeddings = embeddings[used[:size]]
        if not size or not np.isfinite(embeddings).all():
            raise InputError("The embeddings must be finite, and of some text with a known word.")
    first = np.arange(size)
    stems = renumber(take(terms, first), wording.stems)
    asked = topics if isinstance(topics, int) else None
    layout = lay_out(stems, wording.stem_count, embeddings, asked, threads)
    grouped = take(features, first)
    weights = topical_weights(grouped, wording.size, layout.places, threads)
    weights = np.maximum(weights, earlier.weights) if earlier else weights
    progress(3, _STEPS)

    seeded = np.full(len(used), FREE) if pins is None else seed_anchors(terms, pins)
    fixed = max(0 if pins is None else int(pins.max()) + 1, start.topics if start else 0)
    start = start.of(used[first]) if start else None
    # Copies count, but for less, or one form letter would take many themes' room.
    repeats = np.rint(np.sqrt(copies[first] / copies[first].min())).astype(np.int64)
    with serial_blas():
        wishes, random = Wishes(topics, fixed, seeded[first], start), np.random.default_rng(seed)
        if asked and embeddings is None:
            layout = sharpen(layout, weighted_rows(grouped, weights), asked, random, threads)
        found = find_groups(layout, repeats, wishes, random, threads)
    progress(4, _STEPS)

    sample = Examples(wording, weights, features, terms.lengths, unknown[used], seeded)
    head = distil(sample, layout, found, earlier, threads)
    progress(5, _STEPS)
    learnt = _largest_first(*_label(Scorer(lexicon, head), texts, head, threads), fixed)
    progress(_STEPS, _STEPS)
    return learnt
