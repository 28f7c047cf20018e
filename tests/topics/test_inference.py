from itertools import combinations_with_replacement, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.planted import from_probabilities
from topicscan_udfs.kernels.documents import from_lists
from topicscan_udfs.topics.inference import Inference, Sweeps, infer_mixtures
from topicscan_udfs.topics.mixtures import COUNT_SCALE, ExpectedCounts
from topicscan_udfs.topics.scores import halves, log_likelihoods

WORDS = 12
document_lists = st.lists(st.lists(st.integers(0, WORDS - 1), max_size=40), min_size=1, max_size=6)
topic_counts = st.sampled_from([1, 3, 16, 17, 50])


def random_model(topics):
    random = np.random.default_rng(topics)
    return random.dirichlet(np.full(WORDS, 0.4), topics) + 1e-6, random.uniform(
        0.2, 2, topics
    ) / topics


def figure_2_chain(topic_word, alpha, words):
    """Every state's θ, the distribution of the random start, and the transition matrix."""
    topics = range(len(alpha))
    states = {state: n for n, state in enumerate(combinations_with_replacement(topics, len(words)))}
    thetas = np.array([np.bincount(state, minlength=len(alpha)) + alpha for state in states])
    thetas /= thetas.sum(axis=1, keepdims=True)
    draws = topic_word[:, words].T[None] * thetas[:, None]
    draws /= draws.sum(axis=2, keepdims=True)
    start, transitions = np.zeros(len(states)), np.zeros((len(states), len(states)))
    for z in product(topics, repeat=len(words)):
        state = states[tuple(sorted(z))]
        start[state] += len(alpha) ** -len(words)
        transitions[:, state] += draws[:, range(len(words)), z].prod(axis=1)
    return thetas, start, transitions


@pytest.mark.parametrize(("topics", "words"), [(3, [0, 5, 5, 9, 2]), (18, [1, 4]), (35, [7, 7])])
@pytest.mark.parametrize(("burn_in", "averaged"), [(0, 1), (2, 3)])
def test_each_sweep_follows_the_enumerated_chain(topics, words, burn_in, averaged):
    topic_word, alpha = random_model(topics)
    thetas, start, transitions = figure_2_chain(topic_word, alpha, words)
    steps = range(burn_in + 1, burn_in + averaged + 1)
    exact = np.mean(
        [start @ np.linalg.matrix_power(transitions, n) @ thetas for n in steps], axis=0
    )

    # A document's stream depends on its words, so each copy gets its own copy of the vocabulary.
    copies = 40_000
    model = from_probabilities(np.tile(topic_word, copies), alpha)
    documents = from_lists([np.add(words, copy * WORDS) for copy in range(copies)])
    mixtures = infer_mixtures(documents, model, Inference("gibbs", Sweeps(0, burn_in, averaged), 0))
    standard_errors = mixtures.std(axis=0) / copies**0.5
    assert (np.abs(mixtures.mean(axis=0, dtype=float) - exact) < 4 * standard_errors).all()


def test_the_default_start_leads_to_the_same_stationary_mean():
    topic_word, alpha = random_model(3)
    words = [0, 5, 5, 9, 2]
    thetas, start, transitions = figure_2_chain(topic_word, alpha, words)
    stationary = start @ np.linalg.matrix_power(transitions, 2000) @ thetas
    model, inference = (
        from_probabilities(topic_word, alpha),
        Inference("gibbs", Sweeps(5, 0, 100_000), 0),
    )
    assert infer_mixtures(from_lists([words]), model, inference)[0] == pytest.approx(
        stationary, abs=0.01
    )


def responsibilities(topic_word, theta, words):
    weights = topic_word[:, words].T * theta
    return weights / weights.sum(axis=1, keepdims=True)


def plain_expected(topic_word, alpha, words, passes):
    theta = alpha + len(words) / len(alpha)
    for _ in range(passes):
        theta = alpha + responsibilities(topic_word, theta, words).sum(axis=0)
    return theta / theta.sum() if words else theta * np.nan


@given(document_lists, topic_counts, st.integers(1, 6))
def test_expected_agrees_with_a_plain_version(lists, topics, passes):
    topic_word, alpha = random_model(topics)
    inference = Inference("expected", Sweeps(passes, 0, 1), 0)
    mixtures = infer_mixtures(from_lists(lists), from_probabilities(topic_word, alpha), inference)
    plain = [plain_expected(topic_word, alpha, words, passes) for words in lists]
    np.testing.assert_allclose(mixtures, plain, atol=1e-5)


@given(document_lists, topic_counts, st.sampled_from(["gibbs", "expected"]), st.integers(1, 3))
def test_a_mixture_depends_on_its_own_document_alone(lists, topics, method, threads):
    model, inference = (
        from_probabilities(*random_model(topics)),
        Inference(method, Sweeps(2, 1, 3), 7),
    )
    together = infer_mixtures(from_lists(lists), model, inference, threads)
    alone = np.concatenate(
        [infer_mixtures(from_lists([words]), model, inference) for words in lists]
    )
    assert together.tobytes() == alone.tobytes()
    assert together[[bool(words) for words in lists]].sum(axis=1) == pytest.approx(1, abs=1e-5)


def test_every_token_of_a_repeated_word_is_drawn():
    model = from_probabilities(np.eye(1000) + 1e-9, np.full(1000, 0.001))
    documents = from_lists([[3] * 5000 + [500] * 4000 + [999] * 1000])
    [mixture] = infer_mixtures(documents, model, Inference("gibbs", Sweeps(0, 3, 3), 0))
    assert mixture[[3, 500, 999]] == pytest.approx([0.5, 0.4, 0.1], abs=0.001)


@given(document_lists, topic_counts, st.integers(1, 3))
def test_refined_counts_are_the_summed_responsibilities(lists, topics, threads):
    topic_word, alpha = random_model(topics)
    mixtures = np.random.default_rng(0).dirichlet(np.ones(topics), len(lists)).astype(np.float32)
    counts = ExpectedCounts(from_probabilities(topic_word, alpha), 0.01, threads)
    counts.add(from_lists(lists), mixtures=mixtures)
    found, plain = np.zeros(WORDS * topics), np.zeros((WORDS, topics))
    for batch in counts.batches():
        found[batch["cell"].to_numpy()] = batch["count"].to_numpy() / COUNT_SCALE
    for words, theta in zip(lists, mixtures, strict=True):
        np.add.at(plain, words, responsibilities(topic_word + 0.01, theta, words))
    rounding = plain.sum(axis=1, keepdims=True) * 0.51 / COUNT_SCALE
    assert (np.abs(found.reshape(plain.shape) - plain) <= rounding).all()


@given(document_lists)
def test_completion_scores_the_words_that_were_not_seen(lists):
    topic_word, alpha = random_model(3)
    seen, scored = halves(from_lists(lists))
    assert seen.words.tolist() == [word for words in lists for word in words[::2]]
    mixtures = np.tile(np.float32([0.5, 0.3, 0.2]), (len(lists), 1))
    plain = [np.log(mixtures[0] @ topic_word[:, words[1::2]]).sum() for words in lists]
    found = log_likelihoods(scored, from_probabilities(topic_word, alpha).phi, mixtures)
    assert found == pytest.approx(plain, abs=1e-4)
