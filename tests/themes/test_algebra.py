from itertools import combinations

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.special import softmax
from sklearn.feature_extraction.text import TfidfTransformer

from topicscan.text.embeddings import (
    _ward_merges,
    nearest,
    neighbour_graph,
    principal_rows,
    smooth,
    topical_weights,
    unit_rows,
)
from topicscan.themes.head import BETA, fit_scale, left_out, teach
from topicscan_udfs.kernels.documents import from_lists
from topicscan_udfs.kernels.lanes import times
from topicscan_udfs.kernels.tables import laid_out, scores_of
from topicscan_udfs.text.wording import idf, weighted_rows
from topicscan_udfs.themes.head import to_probabilities

WORDS = 90
LISTS = [np.random.default_rng(n).zipf(1.3, n % 14) % WORDS for n in range(301)]
DOCUMENTS = from_lists(LISTS)


@pytest.fixture(scope="module")
def rows():
    return weighted_rows(DOCUMENTS, idf(DOCUMENTS, WORDS))


def test_rows_are_scikit_learns_tf_idf(rows):
    counts = [np.bincount(words, minlength=WORDS) for words in LISTS]
    expected = TfidfTransformer(sublinear_tf=True).fit_transform(counts)
    np.testing.assert_allclose(rows.toarray(), expected.toarray(), atol=1e-6)


def test_a_word_that_keeps_to_one_subject_weighs_more():
    documents = from_lists([[0], [0, 1], [1], []] * 10)
    places = np.float32([[1], [1], [-1], [-1]] * 10)
    kept, scattered = topical_weights(documents, 2, places)
    assert kept > 5 * scattered


@pytest.mark.parametrize("width", [1, 16, 21])
def test_products(rows, width):
    dense = np.random.default_rng(0).random((WORDS, width), np.float32)
    np.testing.assert_allclose(times(rows, dense, 2), rows @ dense, atol=1e-5)


def test_principal_rows_keep_the_cosines_when_there_is_room(rows):
    vectors = principal_rows(rows[:40], 64)
    np.testing.assert_allclose(vectors @ vectors.T, (rows @ rows.T)[:40, :40].toarray(), atol=0.02)


@pytest.mark.parametrize("is_embedded", [False, True])
def test_neighbours_are_those_of_brute_force(rows, is_embedded):
    embeddings = unit_rows(np.random.default_rng(0).standard_normal((301, 8), np.float32))
    nearness = (rows @ rows.T).toarray()
    if is_embedded:
        nearness = np.maximum(0.3 * nearness + 0.7 * embeddings @ embeddings.T, 0)
    np.fill_diagonal(nearness, 0)
    found = nearest(rows, 7, embeddings if is_embedded else None, 2).toarray()
    np.testing.assert_allclose(np.sort(found)[:, -7:], np.sort(nearness)[:, -7:], atol=1e-5)
    np.testing.assert_allclose(found[found > 0], nearness[found > 0], atol=1e-5)


def test_smoothing_takes_the_neighbours_mean(rows):
    graph, vectors = neighbour_graph(rows, 5), np.random.default_rng(0).random((301, 3), np.float32)
    links = graph.toarray()
    np.testing.assert_array_equal(links, links.T)
    links += np.diag(~links.any(axis=1))
    walk = 0.3 * np.eye(301) + 0.7 * links / links.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(smooth(graph, vectors, 2, 0.3), walk @ walk @ vectors, atol=1e-5)


def test_scores_are_those_of_a_table_taught_without_the_document(rows):
    groups, dense = np.arange(301) % 20, rows.toarray()
    scores = left_out(teach(rows, groups, 20), rows, groups)
    for row in range(1, 14):
        others = np.arange(301) != row
        counts = dense[others].T @ np.eye(20)[groups[others]]
        table = np.log1p(counts * (dense.sum() / 20 / counts.sum(axis=0)) / BETA)
        np.testing.assert_allclose(scores[row], dense[row] @ table, atol=1e-3)


def test_a_table_of_full_and_sparse_rows_sums_as_a_product(rows):
    random = np.random.default_rng(0)
    table = random.random((WORDS, 50)) * (random.random((WORDS, 50)) < random.random((WORDS, 1)))
    scores = scores_of(rows, laid_out(csr_array(table, dtype=np.float32), 2000))
    np.testing.assert_allclose(scores, rows @ table, atol=1e-3)


def test_calibration_recovers_the_scale():
    random = np.random.default_rng(0)
    scores, biases = random.random((4000, 5), np.float32), np.float32([0, -1, 0, 1, 0])
    chances = softmax(4 * scores.astype(float) + biases, axis=1)
    np.testing.assert_allclose(to_probabilities(scores, 4, biases), chances, atol=1e-6)
    groups = random.multinomial(1, chances).argmax(axis=1)
    assert fit_scale(scores, biases, groups) == pytest.approx(4, rel=0.1)


@pytest.mark.parametrize("held", [[], [0, 2]])
def test_merges_are_the_greedy_ones_and_held_groups_keep_their_numbers(held):
    sums = np.random.default_rng(0).normal(size=(12, 5))
    groups = [[number] for number in range(12)]

    def loss(pair):
        first, second = (sums[each].sum(axis=0) for each in pair)
        return np.linalg.norm(first) + np.linalg.norm(second) - np.linalg.norm(first + second)

    while len(groups) > 4:
        pairs = [
            pair for pair in combinations(groups, 2) if len({*pair[0], *pair[1]} & {*held}) < 2
        ]
        best = min(pairs, key=loss)
        groups = [each for each in groups if each not in best] + [sorted(best[0] + best[1])]
    numbers = _ward_merges(sums, 4, np.array(held, int))
    assert sorted(np.flatnonzero(numbers == n).tolist() for n in range(4)) == sorted(groups)
    assert numbers[held].tolist() == held
