"""Fit the head to a sample: group its documents, and teach the groups by naive Bayes.

    W_fk = log(1 + N_fk (T̄ / T_k) / β),    N_fk = Σ_{d in k} x_df,    T_k = Σ_f N_fk

Themes are scaled to one size, or a large one would draw in every document with rare words. W is 0
wherever N is, so the table is sparse, and a document can be taken out of it exactly.
"""

from collections.abc import Callable, Sequence
from itertools import compress, islice
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array, diags_array, vstack

from topicscan.text.embeddings import (
    DIMENSIONS,
    Layout,
    centred,
    centres_of,
    first_centres,
    k_means,
    lay_out,
    members_of,
    principal_rows,
    smooth,
    topical_weights,
)
from topicscan.text.opinions import Opinions
from topicscan.text.word_counts import choose_wording
from topicscan.themes.groups import Clustering, Constraints, Start, Topics, find_groups, theme_count
from topicscan_udfs.errors import InputError
from topicscan_udfs.kernels.compiler import kernel
from topicscan_udfs.kernels.documents import FREE, Documents, renumber, take
from topicscan_udfs.kernels.lanes import csr_arrays, in_blocks, serial_blas
from topicscan_udfs.runtime.jobs import first_bytes
from topicscan_udfs.text.privacy import may_be_in_number
from topicscan_udfs.text.tokeniser import Lexicon
from topicscan_udfs.text.wording import (
    ABSENT,
    MOST_FEATURES,
    Reader,
    Wording,
    rows_and_lengths,
    stems_of,
    weighted_rows,
)
from topicscan_udfs.themes.head import Head, Scorer, fits, laid_out, scores_of, to_probabilities
from topicscan_udfs.themes.updates import seed_anchors

BETA = 0.05
MOST_CELLS = 2_000_000  # of the table, however many features and themes there are
# Exact neighbours cost n², so only the first distinct documents are grouped.
MOST_GROUPED, _MOST_GROUPED_TERMS = 20_000, 1_500_000
_MOST_TEACHING_BYTES, _BATCH_CELLS = 32 << 20, 1 << 22  # These bound the memory.
_CALIBRATING_ROWS, _CALIBRATING_CELLS, _SCALES = 4000, 200_000, (0.01, 100.0)
_PROGRESS_STEPS = 6

_LEAST_NO_REASON, _LEAST_NO_REASON_SHARE = 3, 0.01  # documents, for a theme of their own
_RELABELLING_ROUNDS, _SHARPENINGS, _SHARPENING_ROUNDS = 8, 2, 3
_OWN_SHARE = 0.5  # that a document keeps when it is smoothed with its neighbours
_EMBEDDING_WEIGHT = 0.5  # beside 1 for the wording, which says much of the same
# A group that a round would cut to less than this share of its first size keeps its members.
_LEAST_KEPT = 0.3
# How many small groups sharpen a layout.
_GROUPS_PER_THEME, _DOCUMENTS_PER_GROUP, _LEAST_GROUPS, _MOST_GROUPS = 3, 15, 48, 600

_EARLIER_DOCUMENTS = 10  # what an earlier theme's profile is worth
_EARLIER_SHARE = 0.25  # the least that such a theme is expected to have, of an even share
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
    size = min(len(groups), _CALIBRATING_ROWS, max(_CALIBRATING_CELLS // len(biases), 500))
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


def _relabel(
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


def _sharpen(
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
    groups = _relabel(rows, layout, groups, free, threads, _SHARPENING_ROUNDS)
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


class _Earlier(NamedTuple):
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


def _brought_over(earlier: tuple[Lexicon, Head], lexicon: Lexicon, wording: Wording) -> _Earlier:
    """Put an earlier head in the new features, so that a theme outlasts a sample that lacks it."""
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
    shape = head.topics, wording.size
    profiles = csr_array((shares, (cells.col, numbers[kept][cells.row])), shape, np.float32)
    return _Earlier(wording, weights, profiles)


# From a sample's texts to a calibrated head.


class _Examples(NamedTuple):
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


def _distil(
    sample: _Examples, layout: Layout, found: Clustering, earlier: _Earlier | None, threads: int
) -> Head:
    """Return a calibrated head that all the documents have taught, from the groups of the first."""
    rows, lengths = rows_and_lengths(sample.features, sample.weights)
    count, size = found.topics, len(found.groups)
    groups = _relabel(
        rows[:size], layout, found.groups, found.anchors, threads, _RELABELLING_ROUNDS
    )
    judged = slice(min(size, _CALIBRATING_ROWS))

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


class Learnt(NamedTuple):
    head: Head
    themes: np.ndarray  # int32, each document's top one by the head; -1 if it has no known word
    confidence: np.ndarray
    no_reason: int | None  # the theme of the documents that give only an opinion


def _distinct(features: Documents, is_used: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the first document with each bag of features, in order, and how many have that bag."""
    size = features.words.max(initial=0) + 1
    hashes = np.random.default_rng(0).integers(1 << 63, size=size, dtype=np.uint64)
    running = np.concatenate([np.zeros(1, np.uint64), np.cumsum(hashes[features.words])])
    used = np.flatnonzero(is_used)
    sums = np.diff(running[features.offsets])[used]
    _, firsts, copies = np.unique(sums, return_index=True, return_counts=True)
    return used[np.sort(firsts)], copies[np.argsort(firsts)]


def _labelled(
    texts: pa.ChunkedArray,
    lexicon: Lexicon,
    head: Head,
    fixed: int,
    no_reason: int | None,
    threads: int,
) -> Learnt:
    """Label the texts, and sort the themes by their documents. The first `fixed` stay."""
    score, sizes = Scorer(lexicon, head), np.zeros(head.topics)
    themes, confidence = np.empty(len(texts), np.int32), np.empty(len(texts), np.float32)
    step = _BATCH_CELLS // max(head.topics, 128)
    for first in range(0, len(texts), step):
        batch = slice(first, first + step)
        tokenised, probabilities, confidence[batch] = score(texts[batch], threads)
        best, lengths = probabilities.argmax(axis=1), tokenised.documents.lengths
        themes[batch] = np.where(lengths, best, FREE)
        sizes += np.bincount(best, lengths > 0, head.topics)
    order = np.r_[:fixed, fixed + np.argsort(-sizes[fixed:], kind="stable")]
    head = head._replace(table=head.table[:, order].sorted_indices(), biases=head.biases[order])
    numbers = np.r_[np.argsort(order), FREE].astype(np.int32)
    no_reason = None if no_reason is None else int(numbers[no_reason])
    return Learnt(head, numbers[themes], confidence, no_reason)


def _kept_apart(
    gives_no_reason: np.ndarray, size: int, copies: np.ndarray, asked: Constraints
) -> np.ndarray:
    """Return the documents of the theme that gives no reason, if the first `size` call for one."""
    first = gives_no_reason[:size]
    if asked.start:
        has_theme = asked.start.no_reason is not None
    else:
        has_room = asked.topics is None or np.min(asked.topics) > max(asked.fixed, 1)
        least = max(_LEAST_NO_REASON, _LEAST_NO_REASON_SHARE * copies[:size].sum())
        has_theme = bool(has_room and copies[:size][first].sum() >= least)
    return gives_no_reason & (has_theme and first.any() and not first.all())


class _Grouped(NamedTuple):
    """The documents that are laid out."""

    features: Documents
    copies: np.ndarray
    is_opinion: np.ndarray  # by feature
    earlier: _Earlier | None


def _group(
    grouped: _Grouped, layout: Layout, asked: Constraints, seed: int, threads: int
) -> tuple[Layout, Clustering, np.ndarray]:
    """Count the themes, sharpen the layout and group it. Also return the features' weights."""
    (features, copies, is_opinion, earlier), random = grouped, np.random.default_rng(seed)
    with serial_blas():
        count, anchors = theme_count(layout, asked, random, threads)
        for _ in range(_SHARPENINGS):
            weights = topical_weights(
                features, len(is_opinion), layout.vectors, threads, is_opinion
            )
            weights = np.maximum(weights, earlier.weights) if earlier else weights
            layout = _sharpen(layout, weighted_rows(features, weights), count, random, threads)
        # Copies count, but for less, or one form letter would take many themes' room.
        repeats = np.rint(np.sqrt(copies / copies.min())).astype(np.int64)
        groups = find_groups(layout, repeats, anchors, range(asked.fixed, count), random, threads)
    return layout, Clustering(count, groups, anchors), weights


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
    languages: Sequence[str] | None = None,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Learnt:
    """Learn themes from a shuffled sample. Seeded and earlier ones come first, the rest by size.

    `topics` is a number, or some to choose from, or None for as many as there are. `embeddings` are
    those of the first documents. `pins` has a theme, or -1, for each of the lexicon's terms.
    Documents that give only an opinion are not laid out, and get one theme of their own.
    """
    teaching = first_bytes(texts, _MOST_TEACHING_BYTES)
    wording = choose_wording(teaching, lexicon)
    earlier = _brought_over(start.model, lexicon, wording) if start and start.model else None
    wording = earlier.wording if earlier else wording
    (terms, _, unknown), features = Reader(lexicon, wording)(teaching)
    if not len(terms.words):
        raise InputError("No document of the sample has a word of the vocabulary.")
    used, copies = _distinct(features, terms.lengths > 0)
    terms, features = take(terms, used), take(features, used)
    progress(1, _PROGRESS_STEPS)

    size = min(len(used), MOST_GROUPED, int(np.searchsorted(terms.offsets, _MOST_GROUPED_TERMS)))
    if embeddings is not None:
        size = min(MOST_GROUPED, int(np.searchsorted(used, len(embeddings))))
        embeddings = embeddings[used[:size]]
        if not size or not np.isfinite(embeddings).all():
            raise InputError("The embeddings must be finite, and of some text with a known word.")
    seeded = np.full(len(used), FREE) if pins is None else seed_anchors(terms, pins)
    fixed = max(0 if pins is None else int(pins.max()) + 1, start.topics if start else 0)
    asked = Constraints(topics, fixed, seeded, start and start.of(used))
    opinions = Opinions.find(terms, lexicon, languages)
    # One unknown word may be a slip of the finger. More are a reason in rare words.
    is_bare = opinions.give_no_reason(terms) & (unknown[used] <= 1) & (seeded == FREE)
    is_apart = _kept_apart(is_bare, size, copies, asked)
    rows = np.flatnonzero(~is_apart[:size])
    asked = asked.of(rows, spare_themes=int(is_apart.any() and not start))

    # Among reviews, the word for the thing that is reviewed is no subject either.
    is_subject = opinions.is_reason if is_apart.any() else ~opinions.is_opinion
    subjects = renumber(take(terms, rows), np.where(is_subject, wording.stems, ABSENT))
    known = asked.topics if isinstance(asked.topics, int) else None
    embeddings = None if embeddings is None else embeddings[rows]
    layout = lay_out(subjects, wording.stem_count, embeddings, known, threads)
    progress(3, _PROGRESS_STEPS)

    grouped = _Grouped(
        take(features, rows), copies[rows], opinions.among_features(wording), earlier
    )
    layout, found, weights = _group(grouped, layout, asked, seed, threads)
    no_reason = start.no_reason if start else None
    if is_apart.any():
        no_reason = found.topics if no_reason is None else no_reason
        seeded[is_apart] = no_reason
        layout, found = layout.among(rows, size), found.among(rows, seeded[:size])
    progress(4, _PROGRESS_STEPS)

    sample = _Examples(wording, weights, features, terms.lengths, unknown[used], seeded)
    head = _distil(sample, layout, found, earlier, threads)
    progress(5, _PROGRESS_STEPS)
    learnt = _labelled(texts, lexicon, head, fixed, no_reason, threads)
    progress(_PROGRESS_STEPS, _PROGRESS_STEPS)
    return learnt
