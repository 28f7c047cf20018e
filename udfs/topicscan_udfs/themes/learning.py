"""Learn themes: lay a sample's documents out, group them, and teach the groups to a head."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from topicscan_udfs.engine.texts import first_bytes
from topicscan_udfs.errors import InputError
from topicscan_udfs.kernels.documents import Documents, renumber, take
from topicscan_udfs.kernels.products import serial_blas
from topicscan_udfs.text.grouping import FREE
from topicscan_udfs.text.placing import lay_out
from topicscan_udfs.text.reader import Reader
from topicscan_udfs.text.tokeniser import Lexicon
from topicscan_udfs.text.weighting import topical_weights, weighted_rows
from topicscan_udfs.text.wording import choose_wording
from topicscan_udfs.themes.distilling import Examples, distil
from topicscan_udfs.themes.earlier import brought_over
from topicscan_udfs.themes.finding import Topics, Wishes, find_groups
from topicscan_udfs.themes.head import Head, Scorer
from topicscan_udfs.themes.sharpening import sharpen
from topicscan_udfs.themes.steering import Start, seed_anchors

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
