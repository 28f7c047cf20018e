from functools import reduce
from itertools import product

import numpy as np
import pytest
from scipy.optimize import approx_fprime, minimize
from scipy.sparse import csr_array
from scipy.special import digamma, gammaln, logsumexp, polygamma

from tests.planted import from_probabilities
from topicscan_udfs.gtrf import global_factor as newton
from topicscan_udfs.gtrf import jobs as em
from topicscan_udfs.gtrf.forests import (
    SUM_SCALE,
    Coupling,
    copy_probabilities,
    first_coupling,
    lay_out,
)
from topicscan_udfs.gtrf.global_factor import polygammas, variational_posterior
from topicscan_udfs.gtrf.jobs import infer, score
from topicscan_udfs.kernels.documents import Documents
from topicscan_udfs.readers.graphs import ROOT, Graphs
from topicscan_udfs.topics.inference import TopicCounts, from_counts

K, V = 3, 4
RANDOM = np.random.default_rng(0)
PHI, THETA = RANDOM.dirichlet(np.ones(V), K), RANDOM.dirichlet(np.ones(K)).astype(np.float32)
ALPHA = np.array([0.3, 0.5, 0.2])
TOPICS = from_probabilities(PHI, ALPHA)
RHO = np.array([0.9, 0.5, 0.2, 0.7, 0, 0])
EDGE, GLOBAL = Coupling("edge", ["a", "b"], RHO, 1.0), Coupling("global", ["a", "b"], 0 * RHO, 0.2)
PULLED = EDGE._replace(pulls=np.array([3, 1, 0.2, 0.5]))


def graphs_of(words, heads, links=None, pairs=(), lengths=None):
    links = np.zeros(len(words), np.int32) if links is None else np.array(links, np.int32)
    offsets = np.cumsum([0, *(lengths or [len(words)])])
    return Graphs(
        Documents(np.array(words, np.int32), offsets),
        np.zeros((len(words), 2), np.int32),
        np.zeros(len(words), np.int32),
        np.array(heads, np.int32),
        links // 2,
        links % 2 == 1,
        np.array(pairs, np.int32).reshape(-1, 2),
    )


# Two trees, with heads after their children too, one indirect link, and a subject-object edge.
GRAPH = graphs_of([0, 1, 2, 3, 1, 0], [2, 0, ROOT, 2, 5, ROOT], [0, 2, 0, 0, 3, 0], [(0, 3)])
PAPER_EDGES = [(2, 0), (0, 1), (2, 3), (0, 3)]


def prior(z, coupling, theta=THETA):
    """p(z | θ), straight from its definition."""
    if coupling.name == "global":
        share = np.mean([z[a] == z[b] for a, b in PAPER_EDGES]) / (theta @ theta)
        return theta[[*z]].prod() * (coupling.lambda2 + (1 - coupling.lambda2) * share)
    rho = np.where(GRAPH.heads == ROOT, 0, coupling.rho[2 * GRAPH.relations + GRAPH.is_indirect])
    if len(coupling.pulls):
        odds = rho / (1 - rho) * coupling.pulls[GRAPH.documents.words[GRAPH.heads]]
        rho = odds / (1 + odds)
    return np.prod(rho * (np.array(z) == np.array(z)[GRAPH.heads]) + (1 - rho) * theta[[*z]])


def scored(graphs, coupling, topics=TOPICS, theta=THETA):
    mixtures = np.tile(theta, (graphs.documents.size, 1))
    return score(lay_out(graphs), topics, coupling, mixtures, marginals=True)


@pytest.mark.parametrize("coupling", [EDGE, PULLED, GLOBAL], ids=["edge", "pulled", "global"])
def test_likelihood_and_marginals_agree_with_enumeration(coupling):
    states = np.array([*product(range(K), repeat=6)])
    priors = np.array([prior(z, coupling) for z in states])
    assert priors.sum() == pytest.approx(1, abs=1e-6)
    joint = priors * PHI[states, GRAPH.documents.words].prod(axis=1)
    marginals = np.array([np.bincount(z, joint, K) for z in states.T]) / joint.sum()

    found = scored(GRAPH, coupling)
    assert found.log_likelihoods[0] == pytest.approx(np.log(joint.sum()), abs=1e-5)
    assert found.marginals == pytest.approx(marginals, abs=1e-5)


@pytest.mark.parametrize("coupling", [EDGE, GLOBAL], ids=["edge", "global"])
def test_the_kernels_prior_sums_to_one(coupling):
    """With one word for each topic, p(w | θ) is p(z | θ)."""
    topics = from_probabilities(np.eye(K) + 1e-12, ALPHA)
    each = [
        GRAPH._replace(documents=Documents(np.array(z, np.int32), np.array([0, 6])))
        for z in product(range(K), repeat=6)
    ]
    assert logsumexp(
        [scored(g, coupling, topics).log_likelihoods[0] for g in each]
    ) == pytest.approx(0, abs=1e-5)


def test_the_chances_of_all_texts_sum_to_one_though_words_pull():
    texts = np.array([*product(range(V), repeat=4)])
    heads = np.array([2, 0, 0, 2]) + 4 * np.arange(len(texts))[:, None]
    heads[:, 2] = ROOT
    graphs = graphs_of(texts.ravel(), heads.ravel(), lengths=[4] * len(texts))
    assert logsumexp(scored(graphs, PULLED).log_likelihoods) == pytest.approx(0, abs=1e-5)


NO_EDGES = graphs_of(GRAPH.documents.words, [ROOT] * 6)


@pytest.mark.parametrize(
    ("graphs", "coupling"),
    [
        (GRAPH, GLOBAL._replace(lambda2=1.0)),
        (GRAPH, EDGE._replace(rho=0 * RHO)),
        (NO_EDGES, GLOBAL),
        (NO_EDGES, EDGE),
    ],
)
def test_without_coupling_it_is_lda(graphs, coupling):
    rows = PHI.T[graphs.documents.words]
    found = scored(graphs, coupling)
    assert found.log_likelihoods[0] == pytest.approx(np.log(rows @ THETA).sum(), abs=1e-5)
    assert found.marginals == pytest.approx(rows * THETA / (rows @ THETA)[:, None], abs=1e-6)

    def update(weights):
        return ALPHA + weights * ((1 / (rows @ weights)) @ rows)

    gamma = infer(lay_out(graphs), TOPICS, coupling).mixtures[0] * (ALPHA.sum() + len(rows))
    if coupling.name == "global":  # a fixed point of LDA's variational update
        assert gamma == pytest.approx(update(np.exp(digamma(gamma))), abs=0.02)
    else:
        assert gamma == pytest.approx(reduce(lambda g, _: update(g), range(5), ALPHA + 2), abs=1e-5)


@pytest.mark.parametrize("coupling", [EDGE, GLOBAL], ids=["edge", "global"])
def test_a_head_with_500_children_stays_finite(coupling):
    phi = np.eye(K) + 1e-7
    star = graphs_of([0] + [1] * 500, [ROOT] + [0] * 500)
    found = scored(star, coupling, from_probabilities(phi, ALPHA))
    assert found.marginals.sum(axis=1) == pytest.approx(1, abs=1e-4)
    assert np.isfinite(found.log_likelihoods).all()
    assert infer(
        lay_out(star), from_probabilities(phi, ALPHA), coupling
    ).mixtures.sum() == pytest.approx(1)
    if coupling is EDGE:
        messages = RHO[0] * phi[:, 1] + (1 - RHO[0]) * THETA @ phi[:, 1]
        exact = logsumexp(np.log(THETA * phi[:, 0]) + 500 * np.log(messages))
        assert found.log_likelihoods[0] == pytest.approx(exact, rel=1e-5)


@pytest.mark.parametrize("x", [1e-4, 0.3, 1, 9.99, 250])
def test_polygammas_agree_with_scipy(x):
    assert polygammas(float(x)) == pytest.approx(polygamma([0, 1, 2], x), rel=1e-8)


def bound(gamma, target, weight):
    total = gamma.sum()
    square = (gamma * (gamma + 1)).sum() / (total * (total + 1))
    logs = digamma(gamma) - digamma(total)
    return (target - gamma) @ logs + gammaln(gamma).sum() - gammaln(total) - weight * square


@pytest.mark.parametrize("seed", range(10))
def test_the_gamma_gradient_and_newtons_optimum(seed):
    random = np.random.default_rng(seed)
    gamma, target = random.gamma(1, 2, (2, 6)) + 0.02
    weight = random.uniform(0, 30)
    gradient, _ = newton.gradient_and_step(gamma, target, weight)
    assert gradient == pytest.approx(
        approx_fprime(gamma, bound, 1e-7, target, weight), rel=1e-3, abs=1e-4
    )

    best = newton.best_gamma(target, target, weight)
    reference = minimize(lambda logs: -bound(np.exp(logs), target, weight), np.log(target))
    assert bound(best, target, weight) == pytest.approx(-reference.fun, abs=1e-4)


def test_the_variational_posterior_is_a_fixed_point_of_the_papers_updates():
    words, edges = GRAPH.documents.words, np.array(PAPER_EDGES, np.int64)
    gamma, lambda2, count = ALPHA + 2, 0.2, len(edges)
    for _ in range(20):
        gamma, phi = variational_posterior(words, edges, TOPICS, lambda2, gamma)
    square = (gamma * (gamma + 1)).sum() / (gamma.sum() * (gamma.sum() + 1))
    zeta2 = count * square
    zeta1 = (1 - lambda2) * sum(phi[a] @ phi[b] for a, b in edges) + lambda2 * zeta2
    near = np.zeros_like(phi)
    np.add.at(near, edges.ravel(), phi[edges[:, ::-1].ravel()])
    updated = PHI.T[words] * np.exp(digamma(gamma) + (1 - lambda2) / zeta1 * near)
    assert phi == pytest.approx(updated / updated.sum(axis=1, keepdims=True), abs=0.01)
    weight = count * (zeta1 - lambda2 * zeta2) / (zeta1 * zeta2)
    slope = approx_fprime(gamma, bound, 1e-7, ALPHA + phi.sum(axis=0), weight)
    assert slope * gamma == pytest.approx(0, abs=0.01)


def test_newton_finds_the_alpha_of_given_expectations():
    alpha = np.array([0.05, 0.4, 2.0])
    assert newton.best_alpha(np.ones(3), digamma(alpha) - digamma(alpha.sum())) == pytest.approx(
        alpha
    )


def planted_graphs(phi, rho, documents=200, length=120, pulls=None):
    random, words, heads, links = np.random.default_rng(1), [], [], []
    for _ in range(documents):
        theta, topics, first = random.dirichlet(np.ones(len(phi))), [], len(words)
        for place in range(length):
            head = ROOT if place % 10 == 0 else random.integers(place - place % 10, place)
            link = random.integers(len(rho))
            pull = 1 if pulls is None or head == ROOT else pulls[words[first + head]]
            chance = pull * rho[link] / (pull * rho[link] + 1 - rho[link])
            copies = head != ROOT and random.random() < chance
            topics.append(topics[head] if copies else random.choice(len(phi), p=theta))
            words.append(random.choice(phi.shape[1], p=phi[topics[-1]]))
            heads.append(head if head == ROOT else first + head)
            links.append(link)
    return graphs_of(words, heads, links, lengths=[length] * documents)


@pytest.fixture(scope="module")
def planted():
    phi = np.kron(np.eye(5), np.ones(8)) + 0.02
    phi /= phi.sum(axis=1, keepdims=True)
    blurred = TopicCounts(csr_array(1000 * phi.T + 10), np.ones(5), 0.01)
    return phi, blurred, lay_out(planted_graphs(phi, RHO[:4]))


def test_em_recovers_planted_rho_and_topics(planted):
    phi, blurred, forest = planted
    parameters = em.Parameters(blurred, first_coupling("edge", ["a", "b"], 1))
    for _ in range(40):
        parameters = em.maximise(parameters, *em.expect([forest], parameters))
    assert parameters.coupling.rho[:4] == pytest.approx(RHO[:4], abs=0.05)
    assert pytest.approx(phi, abs=0.02) == from_counts(parameters.topics).phi[:, :5].T


def test_em_recovers_planted_pulls(planted):
    (phi, blurred, _), pulls = planted, np.tile([4, 0.25], 20)
    forest = lay_out(planted_graphs(phi, [0.5], pulls=pulls))
    parameters = em.Parameters(blurred, first_coupling("edge", ["a"], 1))
    for _ in range(20):
        parameters = em.maximise(parameters, *em.expect([forest], parameters))
    errors = copy_probabilities(forest, parameters.coupling) - copy_probabilities(
        forest, parameters.coupling._replace(rho=np.full(4, 0.5), pulls=pulls)
    )
    assert abs(errors).mean() < 0.05


def test_without_links_em_recovers_the_topics_and_learns_no_coupling(planted):
    phi, blurred, forest = planted
    parameters = em.Parameters(blurred, first_coupling("none", ["a", "b"], 1))
    for _ in range(10):
        parameters = em.maximise(parameters, *em.expect([forest], parameters))
    assert not parameters.coupling.rho.any()
    assert not len(parameters.coupling.pulls)
    assert pytest.approx(phi, abs=0.03) == from_counts(parameters.topics).phi[:, :5].T


@pytest.mark.parametrize("name", ["edge", "global", "none"])
def test_threads_change_no_sum(planted, name):
    _, blurred, forest = planted
    parameters = em.Parameters(blurred, first_coupling(name, ["a", "b"], 0.2))
    (counts, sums), (counts_of_3, sums_of_3) = (em.expect([forest], parameters, n) for n in (1, 3))
    assert (counts != counts_of_3).nnz == 0
    assert all(map(np.array_equal, sums, sums_of_3))
    assert counts.sum() / em.COUNT_SCALE == pytest.approx(len(forest.tokens), rel=1e-3)
    assert (sums.copies <= SUM_SCALE * sums.links).all()
