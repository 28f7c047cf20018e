"""Per-edge coupling: a word copies its head's topic with probability ρ, or else draws from θ.

    p(z_child = k | z_head, θ) = ρ [k = z_head] + (1 − ρ) θ_k

Given θ, one pass up and one down a tree are exact. Going up, b_n(k) is the probability of the
words under n given z_n = k, scaled so that θ·b_n = 1, and n sends its head m_n = ρ b_n + 1 − ρ.
"""

from typing import NamedTuple

import numpy as np

from topicscan_udfs.gtrf.forests import (
    Findings,
    Forest,
    LeftOut,
    fixed_point,
    record_token,
    take_out_own,
)
from topicscan_udfs.kernels.compiler import inlined, tight_kernel, unsigned
from topicscan_udfs.kernels.lanes import spaced_zeros
from topicscan_udfs.readers.graphs import ROOT
from topicscan_udfs.topics.inference import Scratch, Topics, iterate_expected, scratch_for

# Below this a running product moves into the sum of logarithms.
_LEAST_PRODUCT = 1e-200


class _Model(NamedTuple):
    phi: np.ndarray
    rows: np.ndarray  # each word's row of Φ
    rho: np.ndarray  # of each token's link to its head


class _TreeScratch(NamedTuple):
    """Scratch for one tree. Doubles, since a head with many children spans a wide range."""

    beliefs: np.ndarray  # a row for each token: b going up, and its marginal going down
    masses: np.ndarray  # θ·b of each row as it stands
    theta: np.ndarray
    fresh: np.ndarray  # the expected draws from θ, by topic
    ratios: np.ndarray


def _tree_scratch(forest: Forest, topics: Topics) -> _TreeScratch:
    roots = np.flatnonzero(forest.heads == ROOT)
    largest, count = np.diff(roots, append=len(forest.heads)).max(initial=0), len(topics.alpha)
    # The rows' spare ends keep loops over two rows on one path, and so on one rounding.
    beliefs = np.zeros((largest, count + 64))
    theta, fresh, ratios = (spaced_zeros(count, np.float64) for _ in range(3))
    return _TreeScratch(beliefs, np.zeros(largest), theta, fresh, ratios)


@tight_kernel
def _pass_up(forest: Forest, root: int, end: int, model: _Model, tree: _TreeScratch) -> float:
    """Return the log-probability of the tree's words. Row n is left as b_n times masses[n]."""
    (phi, rows, rho), (beliefs, masses, theta, _, _) = model, tree
    topics, logarithm, product = unsigned(len(theta)), 0.0, 1.0
    for node in range(root, end):
        row, word, mass = unsigned(node - root), unsigned(rows[forest.documents.words[node]]), 0.0
        for k in range(topics):
            beliefs[row, k] = phi[word, k]
            mass += theta[k] * phi[word, k]
        masses[row] = mass
    for node in range(end - 1, root - 1, -1):
        row = unsigned(node - root)
        product *= masses[row]
        if node > root:
            head, rate = unsigned(forest.heads[node] - root), rho[node]
            # The head is scaled anew at each child, or a few hundred would overflow it.
            product *= masses[head]
            copied, drawn = rate / masses[row] / masses[head], (1 - rate) / masses[head]
            mass = 0.0
            for k in range(topics):
                belief = beliefs[head, k] * (copied * beliefs[row, k] + drawn)
                beliefs[head, k] = belief
                mass += theta[k] * belief
            masses[head] = mass
        if not _LEAST_PRODUCT < product < 1 / _LEAST_PRODUCT:
            logarithm, product = logarithm + np.log(product), 1.0
    return logarithm + np.log(product)


@tight_kernel
def _pass_down(
    forest: Forest, root: int, end: int, rho: np.ndarray, tree: _TreeScratch, copies: np.ndarray
) -> None:
    """Turn the beliefs into marginals, and count the expected copies and fresh draws.

    With r = the head's marginal / m, a token copies k with probability ρ b(k) r(k).
    It draws k with probability (1 − ρ) Σr θ_k b(k).
    """
    beliefs, masses, theta, fresh, ratios = tree
    topics = unsigned(len(theta))
    for k in range(topics):
        beliefs[0, k] *= theta[k] / masses[0]
        fresh[k] += beliefs[0, k]
    for node in range(root + 1, end):
        row, head = unsigned(node - root), unsigned(forest.heads[node] - root)
        rate = rho[node]
        copied, total = rate / masses[row], 0.0
        for k in range(topics):
            ratios[k] = beliefs[head, k] / (copied * beliefs[row, k] + (1 - rate))
            total += ratios[k]
        drawn = (1 - rate) * total / masses[row]
        for k in range(topics):
            fresh[k] += drawn * theta[k] * beliefs[row, k]
            beliefs[row, k] *= copied * ratios[k] + drawn * theta[k]
        if len(copies):
            copies[node] = fixed_point(1 - (1 - rate) * total)


@tight_kernel
def _pass_document(
    forest: Forest,
    document: int,
    model: _Model,
    tree: _TreeScratch,
    own: np.ndarray,
    found: Findings,
    is_last: bool,
) -> None:
    """Pass up and down each tree. Record the last pass, or add half the marginals to `own`."""
    root, last = forest.documents.offsets[document], forest.documents.offsets[document + 1]
    copies = found.copies[: len(found.copies) * is_last]
    tree.fresh[:] = 0
    found.log_likelihoods[document] = 0
    while root < last:
        end = root + 1
        while end < last and forest.heads[end] != ROOT:
            end += 1
        found.log_likelihoods[document] += _pass_up(forest, root, end, model, tree)
        _pass_down(forest, root, end, model.rho, tree, copies)
        for node in range(root, end):
            marginal = tree.beliefs[node - root]
            if is_last:
                record_token(forest, node, marginal, found)
            elif len(own):
                row = unsigned(model.rows[forest.documents.words[node]])
                for k in range(unsigned(len(tree.theta))):
                    own[row, k] += marginal[k] / 2
        root = end


@inlined
def _set_theta(counts: np.ndarray, alpha: np.ndarray, theta: np.ndarray) -> None:
    total = 0.0
    for k in range(len(theta)):
        theta[k] = counts[k] + alpha[k]
        total += theta[k]
    for k in range(len(theta)):
        theta[k] /= total


@tight_kernel
def _infer(
    forest: Forest,
    documents: tuple[int, int],
    topics: Topics,
    full: _Model,
    passes: tuple[int, int],
    scratches: tuple[Scratch, _TreeScratch, LeftOut],
    found: Findings,
) -> None:
    scratch, tree, out = scratches
    for document in range(*documents):
        first, last = forest.documents.offsets[document], forest.documents.offsets[document + 1]
        if first == last:
            continue
        size = iterate_expected(topics, forest.documents.words[first:last], passes[0], 0, scratch)
        _set_theta(scratch.counts, topics.alpha, tree.theta)
        own = out.own[:size]
        model = _Model(out.phi, scratch.indices, full.rho) if len(own) else full
        own[:] = 0
        for done in range(passes[1]):
            if len(own):
                take_out_own(topics.phi, scratch.words[:size], out, done == 1)
            _pass_document(forest, document, model, tree, own, found, done == passes[1] - 1)
            _set_theta(tree.fresh, topics.alpha, tree.theta)
        for k in range(len(tree.theta)):
            found.mixtures[document, k] = tree.theta[k]


def _full_model(topics: Topics, rho: np.ndarray) -> _Model:
    return _Model(topics.phi, np.arange(len(topics.phi), dtype=np.uint32), rho)


def infer_edge(
    forest: Forest,
    documents: tuple[int, int],
    topics: Topics,
    rho: np.ndarray,
    passes: tuple[int, int],
    out: LeftOut,
    found: Findings,
) -> None:
    """Infer θ ∝ α + the expected fresh draws. `passes` are those without links, then with."""
    scratches = scratch_for(topics), _tree_scratch(forest, topics), out
    _infer(forest, documents, topics, _full_model(topics, rho), passes, scratches, found)


@tight_kernel
def _score(forest: Forest, model: _Model, tree: _TreeScratch, found: Findings) -> None:
    for document in range(len(found.mixtures)):
        for k in range(len(tree.theta)):
            tree.theta[k] = found.mixtures[document, k]
        _pass_document(forest, document, model, tree, model.phi[:0], found, True)


def score_edge(forest: Forest, topics: Topics, rho: np.ndarray, found: Findings) -> None:
    """Make one pass up and down, with θ frozen at `found.mixtures`."""
    _score(forest, _full_model(topics, rho), _tree_scratch(forest, topics), found)
