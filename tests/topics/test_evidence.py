"""The measures behind a verdict, against plain versions and against chance."""

from collections import Counter
from itertools import permutations, product

import numpy as np
import pyarrow as pa
import pytest

from tests.planted import planted_documents
from topicscan.text.embeddings import unit_rows
from topicscan.topics.evidence import are_copied, enclosure, halves, likeness, structure
from topicscan_udfs.kernels.documents import FREE, Documents, from_lists
from topicscan_udfs.text.rules import TextRules
from topicscan_udfs.text.tokeniser import Lexicon
from topicscan_udfs.text.wording import weighted_rows

WORDS = 120


def around(axis, size, seed=0):
    """Unit vectors that are scattered about one axis."""
    return unit_rows(np.random.default_rng(seed).normal(np.eye(16)[axis], 0.3, (size, 16)))


def test_likeness_is_that_of_pairs_of_different_rows():
    one, other = around(0, 7), np.r_[around(0, 5, 1), around(1, 4, 2)]
    across = np.mean([a @ b for a, b in product(one, other)])
    within = [np.mean([a @ b for a, b in permutations(each, 2)]) for each in (one, other)]
    found = likeness(np.array([one.sum(axis=0), other.sum(axis=0)]), np.array([7, 9]))
    assert found[0, 1] == pytest.approx(across / np.sqrt(np.prod(within)))


@pytest.mark.parametrize("length", [4, 8, 40])
def test_shuffled_words_have_no_structure_whatever_the_length(length):
    topic_word = np.kron(np.eye(4), np.full(WORDS // 4, 4 / WORDS))
    real = planted_documents(1000, length, topic_word, np.full(4, 0.02))
    shuffled = Documents(np.random.default_rng(0).permutation(real.words), real.offsets)
    (low, _), by_chance = (structure(weighted_rows(e, np.ones(WORDS))) for e in (real, shuffled))
    assert low > 2
    assert by_chance[0] < 1.02 < by_chance[1] + 0.05 < 1.4


def test_documents_of_one_word_tell_nothing_of_structure():
    documents = from_lists([[row % 9] for row in range(500)])
    assert structure(weighted_rows(documents, np.ones(9))) is None


def test_the_halves_are_the_planted_ones():
    vectors = np.r_[around(0, 60), around(1, 30, 1)].astype(np.float32)
    alike, sides = halves(vectors, vectors)
    assert alike < 0.15
    assert abs(np.corrcoef(sides, np.arange(90) < 60)[0, 1]) > 0.9


@pytest.mark.parametrize("size", [20, 50, 400])
def test_a_cut_of_one_subject_does_not_come_back(size):
    vectors = around(0, size).astype(np.float32)
    assert halves(vectors, vectors)[0] > 0.7


def test_copied_tokens_are_those_of_a_plain_count():
    random, passage = np.random.default_rng(0), [1, 2, 3, 4, 5]
    lists = [random.integers(12, size=random.integers(9)).tolist() for _ in range(60)]
    lists = [each + passage * (row % 7 == 0) for row, each in enumerate(lists)]
    lists += [[6, 7, 8, 9] * 9, [1, 2], [3, 4]]  # Neither one document nor two halves make copies.
    runs = [{(at, tuple(each[at : at + 4])) for at in range(len(each) - 3)} for each in lists]
    copies, expected = Counter(run for own in runs for run in {run for _, run in own}), []
    for each, own in zip(lists, runs, strict=True):
        places = {at + step for at, run in own if copies[run] >= 5 for step in range(4)}
        expected += [place in places for place in range(len(each))]
    assert are_copied(from_lists(lists), 12).tolist() == expected
    assert sum(expected) == 9 * len(passage)


def test_a_word_is_enclosed_by_its_topics_words_by_numbers_and_by_the_ends_of_its_text():
    lexicon = Lexicon(TextRules(frozenset({"the"})), ["cat", "dog", "tax"])
    texts = pa.array(["the cat dog", "cat zebra", "tax cat 12", "dog 7 dog", "tax tax"])
    found = enclosure(lexicon.tokeniser().forms(texts), np.array([0, 0, FREE]))
    assert found.tolist() == [0.5, 1, 0.5, 0.5, 0.5, 1, 1, 0.5, 0.5]
