from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize, minimize_scalar
from scipy.special import gammaln, xlogy

from tests.planted import match_topics, planted_documents
from topicscan_udfs.kernels.documents import from_lists
from topicscan_udfs.lda import sampler as sampling
from topicscan_udfs.lda.chain import add_to_matrix
from topicscan_udfs.lda.sampler import Sampler, Schedule, merge_costs
from topicscan_udfs.lda.schedule import fit_topics


def token_words(sampler):
    return np.repeat(sampler.grid.run_words, np.diff(sampler.grid.run_tokens))


def tally(rows, topics, shape):
    counts = np.zeros(shape, np.int64)
    np.add.at(counts, (rows, topics), 1)
    return counts


def dense(lists, topics):
    counts = np.zeros((len(lists.spans), topics), np.int64)
    add_to_matrix(lists, counts)
    return counts


@pytest.fixture(params=["table", "lists"])
def either_kernel(request, monkeypatch):
    monkeypatch.setattr(sampling, "suits_table", lambda *_: request.param == "table")


def log_polya(counts, prior):
    """Of rows of counts, each drawn from a multinomial that was drawn from Dirichlet(prior)."""
    rows = gammaln(prior.sum()) - gammaln(counts.sum(axis=1) + prior.sum())
    return rows.sum() + (gammaln(counts + prior) - gammaln(prior)).sum()


def exact_posterior(documents, words, alpha, beta):
    shapes = (documents.max() + 1, len(alpha)), (words.max() + 1, len(alpha))
    logs = [
        log_polya(tally(documents, z, shapes[0]), alpha)
        + log_polya(tally(words, z, shapes[1]).T, np.full(shapes[1][0], beta))
        for z in product(range(len(alpha)), repeat=len(words))
    ]
    return np.exp(logs) / np.exp(logs).sum()


@pytest.mark.parametrize(
    ("lists", "alpha", "beta"),
    [
        ([[0, 0, 1], [1, 2]], [0.3, 0.9], 0.4),
        ([[0, 1], [0], [1]], [0.2, 0.5, 1.5], 0.15),
        ([[0], [0]], [2 if k in (1, 15, 16, 17, 34) else 1e-3 for k in range(35)], 0.3),
    ],
)
@pytest.mark.usefixtures("either_kernel")
def test_the_chain_visits_states_as_the_exact_posterior_does(lists, alpha, beta):
    documents, alpha, sweeps = from_lists(lists), np.array(alpha), 60_000
    sampler = Sampler(documents, documents.words.max() + 1, alpha, beta, seed=1)
    exact = exact_posterior(sampler.grid.token_documents, token_words(sampler), alpha, beta)
    place_values = len(alpha) ** np.arange(len(documents.words))[::-1]
    visits = np.zeros(len(exact))
    for _ in range(sweeps):
        sampler.sweep()
        visits[sampler.chain.assignments @ place_values] += 1
    assert np.abs(visits / sweeps - exact).sum() / 2 < 0.02


@given(
    st.lists(st.lists(st.integers(0, 7), max_size=20), min_size=1, max_size=8).filter(any),
    st.integers(1, 20),
    st.sampled_from([1, 2, 4]),
    st.lists(st.booleans(), min_size=4, max_size=4),
)
def test_counts_stay_those_of_the_assignments(lists, topics, groups, uses_table):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sampling, "group_count", lambda tokens: groups)
        patch.setattr(sampling, "suits_table", lambda *_: uses_table.pop())
        sampler = Sampler(from_lists(lists), 8, np.full(topics, 0.3), 0.1, seed=0, threads=2)
        for _ in range(3):
            sampler.sweep()
            sampler.fit_priors(Schedule(1))
    chain, documents, words = sampler.chain, sampler.grid.token_documents, token_words(sampler)
    tokens = sorted((number, word) for number, row in enumerate(lists) for word in row)
    assert sorted(zip(documents, words, strict=True)) == tokens
    assert (
        dense(chain.documents, topics) == tally(documents, chain.assignments, (len(lists), topics))
    ).all()
    assert (dense(chain.words, topics) == tally(words, chain.assignments, (8, topics))).all()
    assert (chain.totals == np.bincount(chain.assignments, minlength=topics)).all()


ALPHA = np.array([0.5, 0.3, 0.2, 0.1, 0.1, 0.05])
TOPIC_WORD = np.random.default_rng(3).dirichlet(np.full(300, 0.05), len(ALPHA))


@pytest.fixture(scope="module")
def sample():
    """Large enough for a grid of 4 x 4 blocks."""
    return planted_documents(3000, 90, TOPIC_WORD, ALPHA)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.usefixtures("either_kernel")
def test_planted_topics_and_priors_are_recovered(sample, seed):
    counts, alpha, beta = fit_topics(sample, (300, 6), Schedule(200), seed=seed, threads=2)
    learnt = counts.toarray().T + beta
    matches, distances = match_topics(TOPIC_WORD, learnt / learnt.sum(axis=1, keepdims=True))
    assert distances.max() < 0.04
    assert alpha[matches] == pytest.approx(ALPHA, rel=0.15)
    assert beta == pytest.approx(0.05, rel=0.3)
    assert counts.sum() == pytest.approx(len(sample.words))
    assert (np.diff(counts.sum(axis=0)) <= 0).all()


@pytest.mark.usefixtures("either_kernel")
def test_threads_change_no_bit_and_the_seed_does(sample):
    def fit(seed, threads):
        counts, alpha, beta = fit_topics(sample, (300, 6), Schedule(12), seed, threads)
        return counts.toarray().tobytes(), alpha.tobytes(), beta

    assert Sampler(sample, 300, ALPHA, 0.01, 0).grid.groups == 4
    assert fit(0, 1) == fit(0, 2) == fit(0, 3) == fit(0, 9) != fit(1, 2)


def test_learnt_priors_maximise_the_evidence(sample):
    sampler = Sampler(sample, 300, np.full(6, 0.5), 0.01, seed=0)
    for _ in range(30):
        sampler.sweep()
    for _ in range(10):
        sampler.fit_priors(Schedule(1))
    by_document, by_topic = dense(sampler.chain.documents, 6), dense(sampler.chain.words, 6).T
    best_alpha = minimize(
        lambda log: -log_polya(by_document, np.exp(log)), np.zeros(6), method="Powell", tol=1e-10
    )
    best_beta = minimize_scalar(
        lambda beta: -log_polya(by_topic, np.full(300, beta)), bounds=(1e-3, 1)
    )
    assert sampler.alpha == pytest.approx(np.exp(best_alpha.x), rel=0.01)
    assert sampler.beta == pytest.approx(best_beta.x, rel=0.01)


def test_a_merge_costs_the_likelihood_that_it_loses(sample):
    sampler = Sampler(sample, 300, np.full(3, 0.5), 0.01, seed=0)
    for _ in range(10):
        sampler.sweep()

    def log_likelihood(z):
        by_document = tally(sampler.grid.token_documents, z, (sample.size, 3))
        by_topic = tally(token_words(sampler), z, (300, 3)).T
        return sum(
            xlogy(n, n / n.sum(axis=1, keepdims=True).clip(1)).sum()
            for n in (by_document, by_topic)
        )

    z = sampler.chain.assignments
    lost = log_likelihood(z) - log_likelihood(np.where(z == 2, 0, z))
    assert merge_costs(sampler.chain)[2, 0] == pytest.approx(lost)


@pytest.mark.parametrize(("topics", "sweeps"), [(1, 1), (2, 1), (3, 2), (7, 9), (40, 3)])
def test_any_schedule_ends_with_the_topics_that_were_asked_for(topics, sweeps):
    counts, alpha, _ = fit_topics(
        from_lists([[0, 1, 1], []]), (2, topics), Schedule(sweeps), seed=0
    )
    assert (counts.shape, len(alpha), counts.sum()) == ((2, topics), topics, pytest.approx(3))


def test_a_count_too_large_for_the_table_is_kept():
    sampler = Sampler(from_lists([[0] * 70_000]), 1, np.ones(1), 0.1, seed=0)
    sampler.sweep()
    assert dense(sampler.chain.documents, 1) == 70_000


def test_given_priors_stay_fixed(sample):
    _, alpha, beta = fit_topics(sample, (300, 6), Schedule(10, alpha=0.25, beta=0.02), seed=0)
    assert (alpha.tolist(), beta) == ([0.25] * 6, 0.02)
