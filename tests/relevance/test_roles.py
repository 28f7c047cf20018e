from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import gammaln

from topicscan_udfs.kernels.documents import from_lists, owners
from topicscan_udfs.relevance.classifier import RoleModel, role_shares, word_roles
from topicscan_udfs.relevance.roles import (
    BACKGROUND,
    OTHER,
    RELEVANT,
    Plan,
    RolePriors,
    Shared,
    fit_in_process,
    keyword_scores,
    relevant_set,
    run_chain,
    usual_alpha,
)


def exact_roles(documents, elsewhere, is_latent, priors):
    """Each token's posterior over roles, by summing the joint over every assignment."""
    alpha, beta, _ = priors
    words, owner = documents.words, owners(documents)

    def log_topic(chosen, prior):
        counts = np.bincount(words[chosen], minlength=len(prior))
        return (gammaln(counts + prior) - gammaln(prior)).sum() - gammaln(
            counts.sum() + prior.sum()
        )

    flat, marginals = np.full(len(elsewhere), beta), np.zeros((len(words), 3))
    for z in map(np.array, product(range(3), repeat=len(words))):
        log = log_topic(z == RELEVANT, flat)
        given = (elsewhere + beta) / (elsewhere + beta).sum()
        log += (
            log_topic(z == BACKGROUND, elsewhere + beta)
            if is_latent
            else np.log(given[words[z == BACKGROUND]]).sum()
        )
        for document in range(documents.size):
            log += log_topic((z == OTHER) & (owner == document), flat)
            log += gammaln(np.bincount(z[owner == document], minlength=3) + alpha).sum()
        marginals[range(len(words)), z] += np.exp(log)
    return marginals / marginals.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("is_latent", [True, False], ids=["batch", "online"])
def test_the_chain_agrees_with_enumeration(is_latent):
    documents, priors = from_lists([[0, 0, 1, 2], [0, 2, 2]]), RolePriors(0.7, 0.2, 0.8)
    elsewhere, found = np.array([0.0, 2, 0.5, 1]), np.zeros((7, 3))
    counts = np.column_stack([elsewhere, np.zeros(4)]) + priors.beta
    shared = Shared(counts, counts.sum(axis=0), np.array([float(is_latent), 1]))
    run_chain(documents, np.zeros(7, np.uint8), shared, priors, np.uint64(0), 100, 200_000, found)
    assert found == pytest.approx(exact_roles(documents, elsewhere, is_latent, priors), abs=0.006)


def fit(classes, words, is_batch=True, seed=0, threads=1, sweeps=200):
    frequencies = np.bincount(
        [word for rows in classes for row in rows for word in row], minlength=words
    )
    sets = [relevant_set(number, from_lists(rows), seed) for number, rows in enumerate(classes)]
    lengths = [len(row) for rows in classes for row in rows]
    priors = RolePriors(usual_alpha(np.mean(lengths or 0)), 0.01, 0.01 * words)
    counts = fit_in_process(
        Plan(is_batch, sweeps, priors, seed), sets, frequencies, frequencies.sum(), threads
    )
    return RoleModel(
        counts, counts.background if is_batch else frequencies.astype(float), priors, seed
    )


@given(
    st.lists(st.lists(st.lists(st.integers(0, 5), max_size=8), max_size=3), min_size=1, max_size=3),
    st.booleans(),
)
def test_every_token_has_one_role_on_any_threads(classes, is_batch):
    one, two = (fit(classes, 6, is_batch, threads=threads, sweeps=8).counts for threads in (1, 2))
    tokens = [np.bincount([word for row in rows for word in row], minlength=6) for rows in classes]
    assert one.whole.toarray() == pytest.approx(np.array(tokens))
    assert one.relevant.data.tobytes() == two.relevant.data.tobytes()


# The paper's Table 1, as counts of stems.
TABLE_1 = [
    [
        {"artificial": 1, "intelligence": 1, "machine": 2, "learn": 2, "train": 1, "nlp": 3},
        {
            "artificial": 1,
            "intelligence": 1,
            "machine": 2,
            "learn": 2,
            "train": 1,
            "speech": 4,
            "recognition": 3,
            "wave": 3,
        },
    ],
    [
        {"intelligence": 1, "data": 2, "mine": 2, "classification": 1, "cluster": 1},
        {"artificial": 1, "intelligence": 1, "data": 2, "mine": 2, "time": 1, "series": 1},
        {
            "artificial": 1,
            "intelligence": 1,
            "data": 2,
            "mine": 2,
            "classification": 1,
            "cluster": 1,
            "biomed": 2,
        },
    ],
]
WORDS = sorted({word for rows in TABLE_1 for row in rows for word in row})
CLASSES = [
    [[WORDS.index(word) for word in row for _ in range(row[word])] for row in rows]
    for rows in TABLE_1
]


def top(weights, count):
    return {WORDS[word] for word in np.argsort(-weights)[:count]}


@pytest.mark.parametrize("seed", range(20))
def test_the_papers_table_2(seed):
    batch, online = (fit(CLASSES, len(WORDS), is_batch, seed) for is_batch in (True, False))
    documents = from_lists([row for rows in CLASSES for row in rows])
    frequencies = batch.counts.documents.sum(axis=0)
    for counts in (batch.counts, online.counts):
        for ml, dm in (counts.relevant.toarray(), keyword_scores(counts, frequencies, 5).toarray()):
            assert (top(ml, 2), top(dm, 2)) == ({"machine", "learn"}, {"data", "mine"})
    for ml, dm in (
        batch.counts.relevant.toarray(),
        keyword_scores(batch.counts, frequencies, 5).toarray(),
    ):
        assert top(ml, 3) == {"machine", "learn", "train"}
        assert top(dm, 4) == {"data", "mine", "cluster", "classification"}
    assert top(batch.counts.background, 2) == {"artificial", "intelligence"}

    bags, roles = word_roles(batch, documents, np.array([0, 0, 1, 1, 1]))
    own = np.zeros((5, len(WORDS)))
    own[owners(bags), bags.words] = roles[:, OTHER]
    assert (top(own[0], 1), top(own[1], 1), top(own[4], 1)) == ({"nlp"}, {"speech"}, {"biomed"})
    assert top(own[1], 3) == {"speech", "recognition", "wave"}


def planted_class(random, number, size):
    """Half background (words 0-49), 30% the class's own 20 words, and 20% two words of its own."""
    return [
        [
            *random.integers(0, 50, 50),
            *random.integers(0, 20, 30) + 50 + 20 * number,
            *random.choice(random.integers(200, 5000, 2), 20),
        ]
        for _ in range(size)
    ]


def test_planted_shares_are_recovered_beside_a_dominant_class():
    random = np.random.default_rng(0)
    classes = [planted_class(random, number, size) for number, size in enumerate([1500, 60, 60])]
    model = fit(classes, 5000, sweeps=80)
    for number, weights in enumerate(model.counts.relevant.toarray()):
        assert set(np.argsort(-weights)[:20]) == set(range(50 + 20 * number, 70 + 20 * number))
    documents = from_lists([*classes[1][:20], *classes[1][:20], []])
    shares = role_shares(model, documents, np.repeat([1, 2, 0], [20, 20, 1]))
    assert shares[:20].mean(axis=0) == pytest.approx([0.5, 0.3, 0.2], abs=0.07)
    assert shares[20:40, RELEVANT].max() < 0.1  # under a wrong label
    assert np.isnan(shares[40]).all()
