"""Steer themes by what the user has said: a codebook's descriptions, and examples.

A description claims the documents around which its words are common. Examples then correct the
themes of the documents that are like them. The rest are left to free themes.
"""

import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy.linalg import solve
from scipy.sparse import csr_array

from topicscan.text.embeddings import (
    Layout,
    centres_of,
    first_centres,
    k_means,
    members_of,
    smooth,
    topical_weights,
    unit_rows,
)
from topicscan.text.word_counts import all_terms
from topicscan.themes.head import relabel
from topicscan.topics.codebook import as_words
from topicscan_udfs.kernels.documents import FREE, Documents, document_frequencies, renumber
from topicscan_udfs.kernels.tables import laid_out, scores_of
from topicscan_udfs.text.tokeniser import Lexicon, Tokenised
from topicscan_udfs.text.wording import idf, weighted_rows
from topicscan_udfs.themes.head import Head
from topicscan_udfs.topics.rare import Scope, damped_bags

_NO_ROWS = np.zeros(0, np.int64)


class Lessons(NamedTuple):
    """What the user has said of the themes, which go by their numbers."""

    names: Mapping[int, str] = {}  # of every theme whose number is given
    descriptions: Mapping[int, str] = {}  # of those that are yet to find their documents
    examples: np.ndarray = _NO_ROWS  # the themes of the sample's first texts
    new_examples: int = 0  # So many come first. The rest taught the earlier model already.
    none_topic: int | None = None  # for documents that are to get no topic
    stem: Callable[[str], str] = str  # It lets "delays" in a description find "delayed".
    meanings: np.ndarray | None = None  # the descriptions' embeddings
    foreign: np.ndarray = _NO_ROWS  # the indices of the examples that are not the sample's rows

    def are_bare(self) -> np.ndarray:
        """Tell for each description whether it says no more than its name."""
        return np.array([text == self.names[k] for k, text in self.descriptions.items()])


# A codebook.

_STEPS, _OWN_SHARE = 3, 0.4  # of smoothing over the neighbours
_DAMPING = 0.7  # So several of a description's words count for more than much of one.
_RARE_DOCUMENTS = 10  # Fewer cannot show that a word keeps to a subject, so the user is believed.
_ALONE = 0.3  # what a document's own words count for, where its neighbours lack them
_MEANING_SHARE, _MEANING_POWER = 0.5, 1.5
_PEAK_QUANTILE, _LEAST_PEAK = 0.9, 0.25
_USUAL_PEAK, _MOST_LIFT = 0.5, 2.5  # With more lift, a subject that is absent would find rows.
_WIDE_STEPS, _BACKGROUND, _WITHIN_REACH = 8, 0.25, 0.4  # then a quantile, and a share of the peak
_RIVAL_WEIGHT = 0.7
# Shares of a class's peak: to be held in it, to start in it, and to be let in at all.
_HELD, _STARTS, _ADMITTED = 0.4, 0.2, 0.05
_RIVALS_PER_CLASS, _LEAST_RIVAL_DOCUMENTS, _ROUNDS = 2, 10, 2


def _stems_in(text: str, lexicon: Lexicon, stem: Callable[[str], str]) -> set[str]:
    parts = [part.strip(' \t"') for part in re.split("[,;]", text)]
    if lexicon.rules.ready_tokens:
        words = [[part] if part in lexicon.terms else part.split() for part in parts]
        return {*all_terms(pa.chunked_array([words], pa.list_(pa.string())), lexicon.rules)[1]}
    return {*map(stem, all_terms(pa.chunked_array([[*map(as_words, parts)]]), lexicon.rules)[1])}


def word_matches(
    lessons: Lessons, texts: pa.ChunkedArray, lexicon: Lexicon, is_vague: np.ndarray, layout: Layout
) -> np.ndarray:
    """Return documents x descriptions: Σ_w q_w (the word's weight around the document)^0.7.

    A word's q is low if it goes with every subject, or if several descriptions have it. One that
    the sample lacks still takes its share of q, since the subject may be lacking too.
    """
    numbers: dict[str, int] = {}
    stems = np.array([numbers.setdefault(lessons.stem(t), len(numbers)) for t in lexicon.terms])
    documents = renumber(lexicon._replace(phrases=()).tokeniser().documents(texts), stems)
    size, is_vague = len(numbers), np.bincount(stems, ~is_vague) == 0
    weights = topical_weights(documents, size, layout.vectors, 1, is_vague)
    weights *= idf(documents, size) ** 0.25
    frequencies = document_frequencies(documents, size)
    telling = np.quantile(weights, 0.75)

    queries, lacking = np.zeros((len(lessons.descriptions), size), np.float32), []
    for query, (theme, description) in zip(queries, lessons.descriptions.items(), strict=True):
        said, named = (
            _stems_in(text, lexicon, lessons.stem) for text in (description, lessons.names[theme])
        )
        query[[numbers[stem] for stem in said | named if stem in numbers]] = 1
        lacking.append(len(said - numbers.keys()))
    used = np.flatnonzero(queries.any(axis=0))
    rare = used[(frequencies[used] < _RARE_DOCUMENTS) & ~is_vague[used]]
    weights[rare] = np.maximum(weights[rare], telling)
    queries = queries[:, used] * weights[used] / queries[:, used].sum(axis=0) ** 0.25
    queries /= np.sqrt(np.square(queries).sum(axis=1) + telling**2 * np.array(lacking) + 1e-9)[
        :, None
    ]

    own = np.sqrt(weighted_rows(documents, weights)[:, used].toarray())
    around = smooth(layout.graph, own, _STEPS, _OWN_SHARE) if len(used) else own
    return np.maximum(around, _ALONE * own * np.isin(used, rare)) ** _DAMPING @ queries.T


def with_meanings(matches: np.ndarray, cosines: np.ndarray, layout: Layout) -> np.ndarray:
    """Add to the matches by words the cosines of the documents' and descriptions' embeddings.

    Even the best cosines are low where the classes are broad, so those matches are lifted.
    """
    around = smooth(layout.graph, cosines.astype(np.float32), _STEPS, _OWN_SHARE).clip(0)
    matches = (matches + _MEANING_SHARE * (around - matches)) ** _MEANING_POWER
    return matches * np.clip(_USUAL_PEAK / np.median(_peaks(matches)), 1, _MOST_LIFT)


def _peaks(matches: np.ndarray) -> np.ndarray:
    """Return how well each description matches its clearest documents."""
    best, top = matches.argmax(axis=1), matches.max(axis=1)
    own = (top[(best == each) & (top > 0)] for each in range(matches.shape[1]))
    return np.array([np.quantile(each, _PEAK_QUANTILE) if len(each) else 1 for each in own])


def _strengths(matches: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Return the matches as shares of each class's peak, and less for lying far from its core."""
    # Half way between comparing the matches themselves, and comparing them with their peaks.
    scales = np.sqrt(_peaks(matches).clip(_LEAST_PEAK))
    matches = matches / scales
    is_best = matches == matches.max(axis=1, keepdims=True)
    cores = unit_rows((is_best * (matches / _peaks(matches)) ** 4).T.astype(np.float32) @ vectors)
    matches *= (1 + vectors @ cores.T) / 2
    first, second = np.sort(np.c_[matches, np.zeros(len(matches))])[:, :-3:-1].T
    leads = 1 - _RIVAL_WEIGHT * second / first.clip(1e-9)
    is_best = matches == first[:, None]
    peaks = np.maximum(_peaks(matches), _LEAST_PEAK / scales)
    return matches / peaks * np.where(is_best, leads[:, None], 1 - _RIVAL_WEIGHT)


def _within_reach(matches: np.ndarray, graph: csr_array) -> np.ndarray:
    """Tell which class is found thinly all around each document, if any is.

    Few stories of sport have the word "sports", but those that do lie scattered among the rest.
    """
    wide = smooth(graph, matches.astype(np.float32), _WIDE_STEPS)
    wide = (wide - np.quantile(wide, _BACKGROUND, axis=0)).clip(0)
    wide /= _peaks(wide)
    return (wide == wide.max(axis=1, keepdims=True)) & (wide > _WITHIN_REACH)


def described(
    matches: np.ndarray,
    is_bare: np.ndarray,
    themes: np.ndarray,
    layout: Layout,
    rows: csr_array,
    random: np.random.Generator,
    threads: int,
) -> np.ndarray:
    """Return each document's description, or FREE. `themes` are those that they have so far.

    The classes start with their clear matches. They then vie for the other documents with the
    themes so far, or with groups of the documents that match nothing. A bare name sets its class
    no bounds, so that class starts as far out as its matches are scattered.
    """
    vectors, classes = layout.vectors, matches.shape[1]
    strengths = _strengths(matches, vectors)
    strengths[:, strengths.max(axis=0) <= _HELD] = 0  # Nothing clearly matches these.
    if (is_broad := is_bare & ((strengths > _STARTS).sum(axis=0) >= _RARE_DOCUMENTS)).any():
        reached = _within_reach(matches * strengths.any(axis=0), layout.graph) & is_broad
        strengths[reached & (strengths.max(axis=1, keepdims=True) <= _STARTS)] = _HELD
    best, strength = strengths.argmax(axis=1), strengths.max(axis=1)
    groups = np.where(strength > _STARTS, best, np.where(themes == FREE, FREE, classes + themes))
    if len(rest := np.flatnonzero(groups == FREE)):
        in_proportion = _RIVALS_PER_CLASS * classes * len(rest) / max(len(groups) - len(rest), 1)
        count = int(min(in_proportion, len(rest) // _LEAST_RIVAL_DOCUMENTS, 4 * classes + 20)) + 1
        free, first = np.full(len(rest), FREE), max(classes, groups.max() + 1)
        centres = first_centres(vectors[rest], free, count, random)
        groups[rest] = first + k_means(vectors[rest], free, centres)
    anchors = np.where((strength > _HELD) | ~vectors.any(axis=1), groups, FREE)
    if layout.embeddings is None:
        groups = k_means(vectors, anchors, centres_of(vectors, groups, groups.max() + 1), 1)
    groups = relabel(rows, layout, groups, anchors, threads, _ROUNDS)
    own = strengths[np.arange(len(groups)), groups.clip(max=classes - 1)]
    return np.where((groups < classes) & (own > _ADMITTED), groups, FREE)


# Examples.

_MOST_SPREAD = 2_000  # examples, since their kernel is inverted. The others still teach the table.
_SHARPNESS, _NOISE = 3, 0.5
_LONE_NOISE = 1.5  # more, where examples are few: one row that was moved may be an odd one
_MOST_DOUBT = 0.7  # of the themes so far, where examples cover the whole sample
_USUAL_AGREEMENT = 0.3  # With less, the examples are only the rows that were wrong.
_BLOCK = 2048
_MARGIN, _MOST_EPOCHS = 0.5, 30  # in log odds
_LARGEST_CELL = 31  # A scan holds cells in 16 bits.


def _doubt(themes: np.ndarray, taught: np.ndarray, coverage: float) -> float:
    """Return how far to distrust the `themes` so far, given what they were for the new examples.

    A few rows that were moved must not take their whole themes with them.
    """
    is_old = np.isin(taught, themes)
    agreeing = np.mean(themes[: len(taught)][is_old] == taught[is_old]) if is_old.any() else 1
    return float(_MOST_DOUBT * coverage**2 * min(agreeing / _USUAL_AGREEMENT, 1))


def corrected(
    themes: np.ndarray, examples: np.ndarray, new: int, vectors: np.ndarray, rows: csr_array
) -> np.ndarray:
    """Return the themes, corrected by the `examples`, which are those of the first documents.

    This is kernel regression on the errors: with P the themes so far and Y the examples', one-hot,

        F = w P + K (K_examples + σ I)⁻¹ (Y − w P),    K = exp(3 (cosine in the layout − 1)) + x·x′

    An example that was right already holds its neighbours, and a wrong one moves them.
    """
    taught, size = examples[:_MOST_SPREAD], min(len(examples), _MOST_SPREAD)
    new, (columns, indices) = min(new, size), np.unique(np.r_[taught, themes], return_inverse=True)
    truth, prior = (members_of(each, len(columns)).T for each in np.split(indices, [size]))
    prior, rows = csr_array(prior), rows[:, np.unique(rows[:size].indices)]

    def applied(block: slice, duals: np.ndarray) -> np.ndarray:
        """Return K duals for these documents. There is a row of duals for each first example."""
        nearness = np.exp(_SHARPNESS * (vectors[block] @ vectors[: len(duals)].T - 1))
        return nearness @ duals + rows[block] @ (rows[: len(duals)].T @ duals)

    kernel = np.exp(_SHARPNESS * (vectors[:size] @ vectors[:size].T - 1), dtype=float)
    kernel += (rows[:size] @ rows[:size].T).toarray() + _NOISE * np.eye(size)
    trust = coverage = 1.0
    if new:
        others = slice(size, size + _BLOCK) if size < len(themes) else slice(size)
        coverage = applied(others, solve(kernel[:new, :new], np.ones(new))).clip(0, 1).mean()
        trust -= _doubt(themes, taught[:new], coverage)
    kernel += _LONE_NOISE * (1 - coverage) * np.eye(size)
    duals = solve(kernel, (truth - trust * prior[:size]).toarray()).astype(np.float32)
    blocks = (slice(first, first + _BLOCK) for first in range(0, len(themes), _BLOCK))
    best = [(trust * prior[b].toarray() + applied(b, duals)).argmax(axis=1) for b in blocks]
    return np.r_[examples, columns[np.concatenate(best)][len(examples) :]]


def fitted_to(head: Head, features: Documents, themes: np.ndarray) -> Head:
    """Raise the table's cells until it gives these documents their themes.

    Each one's rarest features take most of the change, so that few other documents feel it.
    """
    rows = weighted_rows(features, head.weights)
    rarities = 1 / np.sqrt(head.table.astype(float).expm1().sum(axis=1) + 1)
    steps, table = csr_array(rows.multiply(rarities)), head.table
    gains = head.scale * rows.multiply(steps).sum(axis=1)
    for _ in range(_MOST_EPOCHS):
        logits = head.scale * scores_of(rows, laid_out(table)) + head.biases
        own = logits[np.arange(len(themes)), themes]
        logits[np.arange(len(themes)), themes] = -np.inf
        lacks = logits.max(axis=1) + _MARGIN - own
        if not len(short := np.flatnonzero((lacks > _MARGIN / 2) & (gains > 0))):
            break
        cells = steps[short].tocoo()
        # Examples of one theme may share a feature, which then needs only the largest rise.
        rises = cells.data * (lacks[short] / gains[short])[cells.row]
        places = cells.col.astype(np.int64) * head.topics + themes[short][cells.row]
        order = np.lexsort((-rises, places))
        order = order[np.unique(places[order], return_index=True)[1]]
        added = csr_array((rises[order], np.divmod(places[order], head.topics)), table.shape)
        table = csr_array(table + added, dtype=np.float32).sorted_indices()
        np.minimum(table.data, _LARGEST_CELL, out=table.data)
    return head._replace(table=table)


def scope_with(scope: Scope, words: Tokenised, themes: np.ndarray) -> Scope:
    """Widen a scope until it leaves none of these examples unsure."""
    bags = damped_bags(words.documents, scope.table.shape[0])
    rows = np.flatnonzero((scope.gauge()(words) < scope.limit) & (words.documents.lengths > 0))
    least_fit = 1.05 * scope.halfway * (scope.limit / (1 - scope.limit)) ** (1 / 3)
    sums = bags[rows].multiply(scope.table.T.tocsr()[themes[rows]]).sum(axis=1)
    rises = (least_fit * scope.lengths(bags, words)[rows] - sums) / bags[rows].sum(axis=1)
    cells = bags[rows].tocoo()
    added = csr_array((rises[cells.row], (cells.col, themes[rows][cells.row])), scope.table.shape)
    return scope._replace(table=csr_array(scope.table + added, dtype=np.float32).sorted_indices())


def borrowed_embeddings(
    documents: Documents, words: int, rows: np.ndarray, embeddings: np.ndarray, size: int
) -> np.ndarray:
    """Return for each of the first `size` documents the embedding of the nearest of the `rows`."""
    bags = weighted_rows(documents, idf(documents, words))
    known = csr_array(bags[rows].T)
    blocks = (bags[first : min(first + 256, size)] for first in range(0, size, 256))
    return embeddings[np.concatenate([(block @ known).toarray().argmax(1) for block in blocks])]
