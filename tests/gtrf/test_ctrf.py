"""The benchmarks' CTRF baseline, on documents that are small enough to enumerate."""

from itertools import product

import numpy as np
import pytest
from scipy.sparse import csr_array

from benchmarks.ctrf import Ctrf, chains_of, climb, fit_ctrf, with_and_without_words
from tests.gtrf.test_kernels import ALPHA, PHI, K, graphs_of
from topicscan_udfs.readers.graphs import ROOT
from topicscan_udfs.topics.inference import TopicCounts

WORDS, SENTENCES = np.array([0, 1, 2, 3, 1, 0, 2, 2]), np.array([0, 0, 0, 1, 1, 0, 0, 1])
FEATURES, WEIGHTS = np.array([0, 0, 1, 0, 1, 1, 0, 0]), np.array([1.7, -0.4])
PLACES = np.arange(5), np.arange(5, 8)
CHAINS = chains_of(
    graphs_of(WORDS, [ROOT] * 8, FEATURES, lengths=[5, 0, 3])._replace(sentences=SENTENCES)
)
MIXTURES = np.random.default_rng(0).dirichlet(np.ones(K), 3)
EMISSIONS = PHI.T[WORDS].astype(np.float32)


def enumerated(places, theta):
    """Every z of a document, its agreements by feature, and p(z | θ) by the paper's Equation 3."""
    states = np.array([*product(range(K), repeat=len(places))])
    agree = (np.diff(states) == 0) & (np.diff(SENTENCES[places]) == 0)
    agreements = agree @ np.eye(2)[FEATURES[places][1:]]
    potentials = theta[states].prod(axis=1) * np.exp(agreements @ WEIGHTS)
    return states, agreements, potentials / potentials.sum()


def test_the_likelihood_and_its_expectations_agree_with_enumeration():
    marginals, agreements = np.zeros_like(EMISSIONS), np.zeros((2, 2))
    given, free = with_and_without_words(CHAINS, MIXTURES, WEIGHTS, EMISSIONS, marginals)
    for document, places in zip((0, 2), PLACES, strict=True):
        states, agreeing, priors = enumerated(places, MIXTURES[document])
        joint = priors * PHI[states, WORDS[places]].prod(axis=1)
        posterior, is_topic = joint / joint.sum(), states[:, :, None] == np.arange(K)
        assert (given.logs - free.logs)[document] == pytest.approx(np.log(joint.sum()), abs=1e-5)
        assert marginals[places] == pytest.approx(np.tensordot(posterior, is_topic, 1), abs=1e-5)
        for found, chances in ((given, posterior), (free, priors)):
            assert found.counts[document] == pytest.approx(chances @ is_topic.sum(1), abs=1e-5)
        agreements += [posterior @ agreeing, priors @ agreeing]
    assert np.array([given.agreements, free.agreements]) == pytest.approx(agreements, abs=1e-5)


def test_no_mixture_is_better_than_the_one_that_is_found():
    def height(theta):
        states, _, priors = enumerated(PLACES[0], theta)
        return np.log(priors @ PHI[states, WORDS[:5]].prod(axis=1)) + ALPHA @ np.log(theta)

    model = Ctrf(TopicCounts(csr_array(PHI.T), ALPHA, 0.01), WEIGHTS)
    found = climb(CHAINS, np.full((3, K), 1 / K), model, EMISSIONS, 40)[0]
    others = np.random.default_rng(0).dirichlet(np.ones(K), 300)
    assert height(found) > max(map(height, others)) - 1e-4


def test_planted_weights_are_recovered():
    random, phi = np.random.default_rng(0), np.kron(np.eye(K), np.ones(4)) / 4
    states, _, priors = enumerated(PLACES[0], np.ones(K) / K)
    topics = random.choice(states, 4000, p=priors).ravel()
    words, numbers = 4 * topics + random.integers(4, size=len(topics)), np.arange(len(topics))
    graphs = graphs_of(words, [ROOT] * len(words), FEATURES[numbers % 5], lengths=[500] * 40)
    graphs = graphs._replace(sentences=numbers // 5 * 2 + SENTENCES[numbers % 5])
    start = TopicCounts(csr_array(1000 * phi.T), np.ones(K), 0.01)
    assert fit_ctrf(graphs, start, rounds=30).weights == pytest.approx(WEIGHTS, abs=0.15)
