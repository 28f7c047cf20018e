"""The words that each query's feedback documents add to it."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from topicscan_udfs.kernels.documents import Documents, count_words
from topicscan_udfs.relevance.fitting import Plan, RelevantSet, fit_here, relevant_set
from topicscan_udfs.relevance.roles import RolePriors, usual_alpha
from topicscan_udfs.search.jobs import TermFrequencies
from topicscan_udfs.text.rules import TextRules

# A search never lists the corpus's words, so Vβ is that of a vocabulary of 10,000.
_BETA, _BETA_TOTAL = 0.01, 100.0
_SWEEPS = 40


class FeedbackSet(NamedTuple):
    documents: Documents
    weights: np.ndarray  # per document


def ranking_weights(scores: Sequence[float]) -> np.ndarray:
    """The squares of the scores, or where those are no amounts (log-likelihoods, say), by rank."""
    return (
        np.square(np.divide(scores, max(scores)))
        if scores and min(scores) > 0
        else 1 / np.sqrt(np.arange(len(scores)) + 1)
    )


def _weighted_set(number: int, feedback: FeedbackSet, seed: int) -> RelevantSet:
    """A word counts by the root of its repeats in a document, and a long document counts less."""
    fitted = relevant_set(number, feedback.documents, seed)
    _, repeats = count_words(fitted.documents, len(fitted.words))
    lengths = feedback.documents.lengths
    weights = np.repeat(feedback.weights / np.maximum(lengths, 1) ** 0.75, lengths)
    return fitted._replace(token_weights=weights / np.sqrt(np.repeat(repeats, repeats)))


def query_topics(
    sets: Sequence[FeedbackSet], counts: TermFrequencies, is_batch: bool, seed: int, threads: int
) -> csr_array:
    """Queries x terms: a term's idf times its weighted count in the query's topic."""
    relevant_sets = [_weighted_set(number, feedback, seed) for number, feedback in enumerate(sets)]
    priors = RolePriors(usual_alpha(counts.all_tokens / counts.all_documents), _BETA, _BETA_TOTAL)
    plan = Plan(is_batch, _SWEEPS, priors, seed)
    topics = fit_here(plan, relevant_sets, counts.tokens, counts.all_tokens, threads).relevant
    topics.data *= counts.idf[topics.indices]
    return topics


def addable(terms: Sequence[str], rules: TextRules) -> np.ndarray:
    """Numbers and single letters may stand in a query, but make poor additions to one."""
    return np.array(
        [rules.ready_tokens or (len(term) > 1 and not term.isdecimal()) for term in terms], bool
    )


def mixed(
    own: Mapping[str, float], added: Mapping[str, float], own_share: float
) -> dict[str, float]:
    """Heaviest first."""
    weights: dict[str, float] = {}
    for part, share in ((own, own_share if added else 1), (added, 1 - own_share)):
        for term, weight in part.items():
            weights[term] = weights.get(term, 0) + share * weight / sum(part.values())
    return dict(sorted(weights.items(), key=lambda item: (-item[1], item[0])))


def best_terms(
    topics: csr_array, terms: Sequence[str], usable: np.ndarray, size: int
) -> Iterator[dict[str, float]]:
    for start, end in pairwise(topics.indptr):
        numbers, weights = topics.indices[start:end], topics.data[start:end]
        best = np.argsort(-weights, kind="stable")
        best = best[usable[numbers[best]] & (weights[best] > 0)][:size]
        yield {terms[numbers[at]]: float(weights[at]) for at in best}
