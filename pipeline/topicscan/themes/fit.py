"""From a sample's texts to a calibrated head: lay them out, group them, and teach the groups."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array, diags_array, vstack

from topicscan.text.embeddings import (
    Layout,
    centres_of,
    k_means,
    lay_out,
    topical_weights,
    unit_rows,
)
from topicscan.text.opinions import Opinions
from topicscan.text.word_counts import choose_wording
from topicscan.themes.groups import Clustering, Constraints, Start, Topics, find_groups, theme_count
from topicscan.themes.head import (
    CALIBRATING_ROWS,
    Earlier,
    Taught,
    brought_over,
    fit_scale,
    left_out,
    pruned,
    relabel,
    sharpen,
    teach,
)
from topicscan.themes.lessons import (
    Lessons,
    corrected,
    described,
    fitted_to,
    with_meanings,
    word_matches,
)
from topicscan_udfs.errors import InputError
from topicscan_udfs.kernels.documents import FREE, Documents, renumber, take
from topicscan_udfs.kernels.lanes import in_blocks, serial_blas
from topicscan_udfs.kernels.tables import laid_out, scores_of
from topicscan_udfs.runtime.jobs import first_bytes
from topicscan_udfs.text.tokeniser import Lexicon
from topicscan_udfs.text.wording import (
    ABSENT,
    Reader,
    Wording,
    rows_and_lengths,
    weighted_rows,
)
from topicscan_udfs.themes.head import Head, Scorer, fits

# Exact neighbours cost n², so only the first distinct documents are grouped.
MOST_GROUPED, _MOST_GROUPED_TERMS = 20_000, 1_500_000
_MOST_TEACHING_BYTES, _BATCH_CELLS = 32 << 20, 1 << 22  # These bound the memory.
_PROGRESS_STEPS = 6
_LEAST_NO_REASON, _LEAST_NO_REASON_SHARE = 3, 0.01  # documents, for a theme of their own
_RELABELLING_ROUNDS, _SHARPENINGS = 8, 2
_LEAST_SCALE = 0.3  # With less, the largest of themes that are much alike would get every text.
_FEW = 20  # documents. A class with fewer would lose even its own to the large themes.
_LEAST_FREE = 10  # documents that no class claims, for each theme that is made of them

_EARLIER_DOCUMENTS = 10  # what an earlier theme's profile is worth
_EARLIER_SHARE = 0.25  # the least that such a theme is expected to have, of an even share


class _Teachers(NamedTuple):
    """Distinct documents with known words."""

    wording: Wording
    weights: np.ndarray
    features: Documents
    known_counts: np.ndarray
    unknown_counts: np.ndarray
    held: np.ndarray  # the theme that each must have, or FREE


def _best_themes(rows: csr_array, taught: Taught, scale: float, threads: int) -> np.ndarray:
    table, themes = laid_out(taught.table), np.empty(rows.shape[0], np.int64)

    def work(block: slice) -> None:
        themes[block] = (scale * scores_of(rows[block], table) + taught.biases).argmax(axis=1)

    in_blocks(threads, len(themes), 2048, work)
    return themes


def _distil(
    sample: _Teachers, found: Clustering, earlier: Earlier | None, kept: np.ndarray, threads: int
) -> Head:
    """Return a calibrated head that all the documents have taught, from the groups of the first.

    `kept` says how much of each earlier theme is left to remember.
    """
    rows, lengths = rows_and_lengths(sample.features, sample.weights)
    count, groups, size = found.topics, found.groups, len(found.groups)
    judged = slice(min(size, CALIBRATING_ROWS))

    def calibrated(taught: Taught) -> tuple[np.ndarray, float]:
        # Against the first groups: the later ones are the table's own opinion, and flatter it.
        scores = left_out(taught, rows[judged], groups)
        scale = fit_scale(scores, taught.biases, found.first_groups[judged])
        return scores, max(scale, _LEAST_SCALE)

    if size < rows.shape[0]:
        taught = teach(rows[:size], groups, count)
        rest = _best_themes(rows[size:], taught, calibrated(taught)[1], threads)
        groups = np.r_[groups, np.where(sample.held[size:] == FREE, rest, sample.held[size:])]
    if earlier:
        worth = _EARLIER_DOCUMENTS * rows.sum(dtype=float) / rows.shape[0]
        remembered = np.flatnonzero(kept * earlier.profiles.sum(axis=1))
        profiles = diags_array(worth * kept[remembered]) @ earlier.profiles[remembered]
        rows = csr_array(vstack([rows, profiles]), dtype=np.float32)
        groups = np.r_[groups, remembered]
    taught = teach(rows, groups, count)
    if earlier:
        least = np.log(kept[remembered] * _EARLIER_SHARE / count)
        taught.biases[remembered] = np.maximum(taught.biases[remembered], least)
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
    gives_no_reason: np.ndarray, size: int, copies: np.ndarray, asked: Constraints, taken: int
) -> np.ndarray:
    """Return the documents of the theme that gives no reason, if the first `size` call for one.

    So many themes are `taken` for other purposes.
    """
    first = gives_no_reason[:size]
    if asked.start:
        has_theme = asked.start.no_reason is not None
    else:
        has_room = asked.topics is None or np.min(asked.topics) > max(taken, 1)
        least = max(_LEAST_NO_REASON, _LEAST_NO_REASON_SHARE * copies[:size].sum())
        has_theme = bool(has_room and copies[:size][first].sum() >= least)
    return gives_no_reason & (has_theme and first.any() and not first.all())


class _Laid(NamedTuple):
    """The documents that are grouped. Those that give no reason lie nowhere, and have no links."""

    layout: Layout
    rows: csr_array
    repeats: np.ndarray
    placed: np.ndarray  # the indices of the others
    random: np.random.Generator
    threads: int

    def groups(self, rows: np.ndarray, anchors: np.ndarray, free_themes: range) -> np.ndarray:
        """Group some of the documents."""
        own = self.layout.of(rows), self.repeats[rows], anchors, free_themes
        return find_groups(*own, self.random, self.threads)


def _freely(laid: _Laid, asked: Constraints, count: int, anchors: np.ndarray) -> Clustering:
    """Group the documents with no lessons to follow."""
    no_reason = asked.start.no_reason if asked.start else None
    if no_reason is None and len(laid.placed) < len(laid.repeats):
        no_reason = count
    first, held = np.full((2, len(laid.repeats)), FREE if no_reason is None else no_reason)
    first[laid.placed] = laid.groups(laid.placed, anchors, range(asked.fixed, count))
    held[laid.placed] = anchors
    groups = relabel(laid.rows, laid.layout, first, held, laid.threads, _RELABELLING_ROUNDS)
    return Clustering(max(count, int(first.max()) + 1), groups, first, no_reason)


def _free_count(laid: _Laid, asked: Constraints, rest: np.ndarray, new_groups: np.ndarray) -> int:
    """Return the number of themes for the `rest`, which are the documents that no class claims."""
    if isinstance(asked.topics, int):
        return max(asked.topics - asked.fixed, 0)
    if asked.start:  # A new subject gets a theme, unless a class has claimed most of it.
        sizes, left = np.bincount(new_groups + 1), np.bincount(new_groups[rest] + 1)
        return int((2 * left[1:] > sizes[1 : len(left)]).sum())
    choices = asked.topics and [max(each - asked.fixed, 1) for each in asked.topics]
    if len(rest) < 2 * _LEAST_FREE:
        return min(choices) if choices else min(len(rest), 1)
    count, _ = theme_count(laid.layout.of(rest), Constraints(choices), laid.random, laid.threads)
    return count if choices else min(count, len(rest) // _LEAST_FREE)


def _by_lessons(
    laid: _Laid,
    asked: Constraints,
    count: int,
    anchors: np.ndarray,
    lessons: Lessons,
    matches: np.ndarray | None,
) -> Clustering:
    """Start from the earlier themes, apply descriptions and then examples, and group the rest."""
    size, start, placed = len(laid.repeats), asked.start, laid.placed
    earlier, new_groups = start.themes[:size] if start else np.full(size, FREE), np.full(size, FREE)
    if start and count > asked.fixed:
        found = laid.groups(placed, anchors, range(asked.fixed, count))
        new_groups[placed] = np.where(found >= asked.fixed, found, FREE)
    groups = np.where(new_groups == FREE, earlier, FREE)
    if matches is not None:
        own = described(
            matches, lessons.are_bare(), groups, laid.layout, laid.rows, laid.random, laid.threads
        )
        groups = np.where(own == FREE, groups, np.array([*lessons.descriptions])[own])
    if len(examples := lessons.examples[:size]):
        groups = corrected(groups, examples, lessons.new_examples, laid.layout.vectors, laid.rows)

    rest = placed[groups[placed] == FREE]
    count = asked.fixed + _free_count(laid, asked, rest, new_groups)
    if len(rest) and count > asked.fixed:
        free = np.full(len(rest), FREE)
        found = laid.groups(rest, free, range(asked.fixed, count))
        theirs = laid.rows[rest], laid.layout.of(rest), found - asked.fixed, free
        groups[rest] = asked.fixed + relabel(*theirs, laid.threads, _RELABELLING_ROUNDS)
    elif len(rest) and start:
        centres = centres_of(laid.layout.vectors, groups, count)
        groups[rest] = k_means(laid.layout.vectors[rest], earlier[rest], centres, 1)
    elif len(rest):
        groups[rest] = lessons.none_topic
    no_reason = start.no_reason if start else None
    if no_reason is None and (groups == FREE).any():
        no_reason, count = count, count + 1
    groups[groups == FREE] = no_reason or 0
    return Clustering(count, groups, groups, no_reason)


def _kept_shares(start: Start, groups: np.ndarray) -> np.ndarray:
    """Return the share of its documents that each earlier theme keeps, or 1 if it had none."""
    before = start.themes[: len(groups)]
    had, lost = (
        np.bincount(before[is_counted & (before != FREE)], minlength=start.topics)
        for is_counted in (True, before != groups)
    )
    return 1 - lost / had.clip(1)


def fit_themes(
    texts: pa.ChunkedArray,
    lexicon: Lexicon,
    topics: Topics,
    seed: int,
    threads: int = 1,
    *,
    embeddings: np.ndarray | None = None,
    lessons: Lessons | None = None,
    start: Start | None = None,
    languages: Sequence[str] | None = None,
    whole: pa.ChunkedArray | None = None,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Learnt:
    """Learn themes from a shuffled sample. Earlier and named ones come first, the rest by size.

    `topics` is a number, or some to choose from, or None for as many as there are. `embeddings` are
    those of the first documents. Documents that give only an opinion are not laid out, and get one
    theme of their own. If the texts are clauses, the `whole` documents choose the wording.
    """
    teaching = first_bytes(texts, _MOST_TEACHING_BYTES)
    # An example from elsewhere may be a near copy, which would make one document's words two's.
    foreign = lessons.foreign if lessons else ()
    own_texts = teaching.filter(~np.isin(np.arange(len(teaching)), foreign))
    if whole is not None:
        own_texts = first_bytes(whole, _MOST_TEACHING_BYTES)
    wording = choose_wording(own_texts, lexicon)
    earlier = brought_over(start.model, lexicon, wording) if start and start.model else None
    wording = earlier.wording if earlier else wording
    (terms, _, unknown), features = Reader(lexicon, wording)(teaching)
    if not len(terms.words):
        raise InputError("No document of the sample has a word of the vocabulary.")
    used, copies = _distinct(features, terms.lengths > 0)
    terms, features, held = take(terms, used), take(features, used), np.full(len(used), FREE)
    if lessons:
        examples = lessons.examples[used[used < len(lessons.examples)]]
        new = int(np.searchsorted(used, lessons.new_examples))
        lessons, held[: len(examples)] = (
            lessons._replace(examples=examples, new_examples=new),
            examples,
        )
    progress(1, _PROGRESS_STEPS)

    size = min(len(used), MOST_GROUPED, int(np.searchsorted(terms.offsets, _MOST_GROUPED_TERMS)))
    if embeddings is not None:
        size = min(MOST_GROUPED, int(np.searchsorted(used, len(embeddings))))
        embeddings = embeddings[used[:size]]
        if not size or not np.isfinite(embeddings).all():
            raise InputError("The embeddings must be finite, and of some text with a known word.")
    fixed = len(lessons.names) if lessons else start.topics if start else 0
    asked = Constraints(topics, fixed, start and start.of(used))
    opinions = Opinions.find(terms, lexicon, languages)
    # One unknown word may be a slip of the finger. More are a reason in rare words.
    is_bare = opinions.give_no_reason(terms) & (unknown[used] <= 1)
    needs_free_theme = lessons is not None and lessons.none_topic is None
    is_apart = _kept_apart(is_bare, size, copies, asked, fixed + needs_free_theme)
    placed = np.flatnonzero(~is_apart[:size])
    asked = asked.less(int(is_apart.any() and not start))

    # Among reviews, the word for the thing that is reviewed is no subject either.
    is_subject = opinions.is_reason if is_apart.any() else ~opinions.is_opinion
    subjects = renumber(take(terms, placed), np.where(is_subject, wording.stems, ABSENT))
    known = asked.topics if isinstance(asked.topics, int) else None
    vectors = None if embeddings is None else embeddings[placed]
    layout = lay_out(subjects, wording.stem_count, vectors, known, threads)
    progress(3, _PROGRESS_STEPS)

    random, is_opinion = np.random.default_rng(seed), opinions.among_features(wording)
    with serial_blas():
        count, anchors = theme_count(layout, asked.of(placed), random, threads)
        own = take(features, placed)
        for _ in range(_SHARPENINGS):
            weights = topical_weights(own, len(is_opinion), layout.vectors, threads, is_opinion)
            weights = np.maximum(weights, earlier.weights) if earlier else weights
            layout = sharpen(layout, weighted_rows(own, weights), count, random, threads)
        # Copies count, but for less, or one form letter would take many themes' room.
        repeats = np.rint(np.sqrt(copies[:size] / copies[placed].min())).astype(np.int64)
        rows = weighted_rows(take(features, np.arange(size)), weights)
        layout = layout.among(placed, size) if is_apart.any() else layout
        laid, matches = _Laid(layout, rows, repeats, placed, random, threads), None
        if lessons and lessons.descriptions:
            matches = word_matches(lessons, texts.take(used[:size]), lexicon, ~is_subject, layout)
            if embeddings is not None and lessons.meanings is not None:
                cosines = unit_rows(embeddings) @ unit_rows(lessons.meanings).T
                matches = with_meanings(matches, cosines, layout)
        if lessons:
            found = _by_lessons(laid, asked, count, anchors, lessons, matches)
        else:
            found = _freely(laid, asked, count, anchors)
            held[is_apart] = found.no_reason or 0
    progress(4, _PROGRESS_STEPS)

    kept = np.ones(start.topics if start else 0)
    if lessons and asked.start:
        kept = _kept_shares(asked.start, found.groups)
    sample = _Teachers(wording, weights, features, terms.lengths, unknown[used], held)
    head = _distil(sample, found, earlier, kept, threads)
    meant = np.isin(found.groups, [*lessons.descriptions] if lessons else [])
    meant |= found.groups == found.no_reason
    if len(few := np.flatnonzero(meant & (np.bincount(found.groups)[found.groups] < _FEW))):
        head = fitted_to(head, take(features, few), found.groups[few])
    progress(5, _PROGRESS_STEPS)
    learnt = _labelled(texts, lexicon, head, fixed, found.no_reason, threads)
    progress(_PROGRESS_STEPS, _PROGRESS_STEPS)
    return learnt
