"""Graphs as the kernels read them, and the probability ρ that a word copies its head's topic.

    ρ / (1 − ρ) = s_w ρ_r / (1 − ρ_r),    for the link's relation r and the head's word w

The factor s is the word's *pull*: the first word of a fixed phrase has a strong one. A head is
generated before its children, so the model stays normalised although ρ depends on that word.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from topicscan_udfs.kernels.compiler import inlined, kernel, unsigned
from topicscan_udfs.kernels.documents import Documents, owners
from topicscan_udfs.kernels.lanes import aligned_zeros, padded, spaced_zeros
from topicscan_udfs.readers.graphs import ROOT, Graphs
from topicscan_udfs.topics.inference import TopicCounts
from topicscan_udfs.topics.mixtures import COUNT_SCALE, Regrouping, largest_group

# Sums over documents are integers in this unit, so that their order changes no bit.
SUM_SCALE = 1 << 20


class Forest(NamedTuple):
    """Tokens tree by tree, each after its head."""

    documents: Documents
    tokens: np.ndarray  # each one's index in reading order
    heads: np.ndarray  # indices in this order, or ROOT
    links: np.ndarray  # the link's ρ: 2 × its relation, plus 1 if it passes dropped words
    edges: np.ndarray  # the paper's graph: rows of two indices, in the order of their documents
    edge_offsets: np.ndarray  # the number of edges before each document


class Findings(NamedTuple):
    """The results of inference. An array with no rows is not wanted."""

    mixtures: np.ndarray  # θ of each document
    log_likelihoods: np.ndarray  # log p(w | θ) of each document
    marginals: np.ndarray  # p(z = k | w, θ) of each token, in reading order
    top_topics: np.ndarray  # the largest of those, and its size
    top_weights: np.ndarray
    groups: Regrouping  # If it has members, that is the largest of these groups.
    counts: np.ndarray  # V x K: the marginals summed by word, in units of 1 / COUNT_SCALE
    copies: np.ndarray  # the probability that each token copied its head, in the forest's order
    log_mixtures: np.ndarray  # Σ_d E[log θ_k]


@kernel
def _heads_first(heads: np.ndarray) -> np.ndarray:
    """Return the tokens tree by tree, each tree breadth first."""
    first_child, next_sibling = np.full(len(heads), ROOT), np.full(len(heads), ROOT)
    for token in range(len(heads) - 1, -1, -1):
        if heads[token] != ROOT:
            next_sibling[token], first_child[heads[token]] = first_child[heads[token]], token
    order, placed = np.empty(len(heads), np.int32), 0
    for root in np.flatnonzero(heads == ROOT):
        order[placed], visited = root, placed
        placed += 1
        while visited < placed:
            child = first_child[order[visited]]
            while child != ROOT:
                order[placed], child = child, next_sibling[child]
                placed += 1
            visited += 1
    return order


def lay_out(graphs: Graphs) -> Forest:
    """Return the graphs as a forest, in which every token follows its head."""
    order, documents = _heads_first(graphs.heads), graphs.documents
    indices = np.full(len(order) + 1, ROOT, np.int32)
    indices[order] = np.arange(len(order))
    direct = np.flatnonzero((graphs.heads != ROOT) & ~graphs.is_indirect)
    edges = indices[np.vstack([np.column_stack([graphs.heads[direct], direct]), graphs.pairs])]
    document_of = owners(documents)[edges[:, 0]]
    return Forest(
        Documents(documents.words[order], documents.offsets),
        order,
        indices[graphs.heads[order]],
        (2 * graphs.relations + graphs.is_indirect).astype(np.int32)[order],
        edges[np.argsort(document_of, kind="stable")],
        np.searchsorted(np.sort(document_of), np.arange(documents.size + 1)),
    )


@inlined
def fixed_point(value: float) -> np.int64:
    return np.int64(np.rint(value * SUM_SCALE))


@inlined
def record_token(forest: Forest, node: int, marginal: np.ndarray, found: Findings) -> None:
    """Enter a token's marginal in each of the findings that is wanted."""
    token, word = forest.tokens[node], unsigned(forest.documents.words[node])
    if len(found.counts):
        for k in range(unsigned(found.counts.shape[1])):
            found.counts[word, k] += np.int32(marginal[k] * COUNT_SCALE + 0.5)
    if len(found.marginals):
        for k in range(unsigned(found.marginals.shape[1])):
            found.marginals[token, k] = marginal[k]
    if len(found.top_topics) and len(found.groups.members):
        found.top_topics[token], found.top_weights[token] = largest_group(marginal, found.groups)
    elif len(found.top_topics):
        best = 0
        for topic in range(found.mixtures.shape[1]):
            best = topic if marginal[topic] > marginal[best] else best
        found.top_topics[token], found.top_weights[token] = best, marginal[best]


# The coupling, and how it is learnt.

_FIRST_RHO = 0.5
_SMOOTHING_LINKS = 20  # A relation's ρ is drawn towards that of all links, by this many links more.
_SMOOTHING_CHILDREN = 3  # A word's is drawn towards that of its relations.
_MOST_RHO = 0.995  # Every link leaves room for a fresh draw.


class Coupling(NamedTuple):
    name: str  # "edge", "global" or "none"
    relations: Sequence[str]
    rho: np.ndarray  # by link number, with one more relation for any other; 0 unless "edge"
    lambda2: float  # 1 unless "global"
    pulls: np.ndarray = np.zeros(0)  # s of each word. If there are none, all are 1.


def first_coupling(name: str, relations: Sequence[str], lambda2: float) -> Coupling:
    """Return the coupling that EM starts from."""
    rho = np.full(2 * (len(relations) + 1), _FIRST_RHO if name == "edge" else 0.0)
    return Coupling(name, relations, rho, lambda2 if name == "global" else 1.0)


def copy_probabilities(forest: Forest, coupling: Coupling) -> np.ndarray:
    """Return ρ of each token's link to its head. That of a root has no meaning."""
    rho = coupling.rho[forest.links]
    if not len(coupling.pulls):
        return rho
    pulled = rho * coupling.pulls[forest.documents.words[forest.heads]]
    return np.minimum(pulled / (pulled + 1 - rho), _MOST_RHO)


def add_copies(
    forest: Forest, rho: np.ndarray, copied: np.ndarray, by_link: np.ndarray, by_head: np.ndarray
) -> None:
    """Add the expected copies to their sums by link and by the head's word.

    `by_head` has three rows: each word's children, their copies, and the sum of their ρ_r.
    """
    children = np.flatnonzero(forest.heads != ROOT)
    links, words = forest.links[children], forest.documents.words[forest.heads[children]]
    np.add.at(by_link, links, copied[children])
    usual = np.rint(rho * SUM_SCALE).astype(np.int64)[links]
    np.add.at(by_head[0], words, SUM_SCALE)
    np.add.at(by_head[1], words, copied[children])
    np.add.at(by_head[2], words, usual)


def share_of_copies(by_link: np.ndarray, links: np.ndarray) -> np.ndarray:
    """Return each link's new ρ: the smoothed share of its tokens that copied their head."""
    copies = by_link / SUM_SCALE
    pooled = (copies.sum() + _FIRST_RHO) / (links.sum() + 1)
    return ((copies + _SMOOTHING_LINKS * pooled) / (links + _SMOOTHING_LINKS)).clip(0, _MOST_RHO)


def pulls_of(by_head: np.ndarray) -> np.ndarray:
    """Return the odds that each word's children copied it, over those of their relations."""
    children, copies, usual = by_head / SUM_SCALE
    is_head = children > 0
    expected = np.divide(usual, children, np.full(len(usual), _FIRST_RHO), where=is_head)
    expected = expected.clip(1 / SUM_SCALE, _MOST_RHO)
    found = (copies + _SMOOTHING_CHILDREN * expected) / (children + _SMOOTHING_CHILDREN)
    return np.where(is_head, found * (1 - expected) / (expected * (1 - found)), 1)


# Without a limit, a text that repeats a word thousands of times would change topic every round.
_MOST_TAKEN = np.float32(30)


class LeftOut(NamedTuple):
    """Scratch for topics without one document's own counts, by which EM judges that document.

        Φ'_kw = (max(n_wk − own_wk, 0) + β) / (n_k + Vβ)

    Otherwise EM fits each rare word to the few documents that hold it, and held-out perplexity
    rises after a few rounds. No state is kept between rounds: the counts that a document gave are
    taken to be those of its own last passes.
    """

    phi: np.ndarray  # Φ', with a row for each of the document's distinct words, or none if unused
    own: np.ndarray
    units: np.ndarray  # 1 / (n_k + Vβ)
    beta: np.float32


def left_out(topics: TopicCounts | None, longest: int) -> LeftOut:
    """Return scratch for documents of up to `longest` words, or an empty one without topics."""
    if topics is None:
        return LeftOut(aligned_zeros(0, 0), aligned_zeros(0, 0), spaced_zeros(0), np.float32(0))
    (words, count), beta = topics.counts.shape, topics.beta
    units = spaced_zeros(count)
    units[:] = 1 / (topics.counts.sum(axis=0) + words * beta)
    shape = min(words, longest), padded(count)
    return LeftOut(aligned_zeros(*shape), aligned_zeros(*shape), units, np.float32(beta))


@inlined
def take_out_own(phi: np.ndarray, words: np.ndarray, out: LeftOut, after_first: bool) -> None:
    """Set Φ'. Each pass adds half its counts to half of `own`, which keeps that from swinging."""
    scale = np.float32(2 if after_first else 1)
    for row in range(unsigned(len(words))):
        word = unsigned(words[row])
        for k in range(unsigned(len(out.units))):
            own, unit = scale * out.own[row, k], out.units[k]
            out.phi[row, k] = max(phi[word, k] - min(own, _MOST_TAKEN) * unit, out.beta * unit)
            out.own[row, k] = own / np.float32(2)
