"""The measures behind a verdict, against plain versions and against chance."""

from collections import Counter
from itertools import permutations

import numpy as np
import pyarrow as pa
import pytest
from scipy.sparse import csr_array

from tests.planted import planted_documents
from topicscan.topics.evidence import (
    Cooccurrences,
    Neighbours,
    copied_shares,
    removed_shares,
    subjects_of,
)
from topicscan_udfs.kernels.documents import Documents, from_lists
from topicscan_udfs.text.rules import TextRules
from topicscan_udfs.text.tokeniser import Lexicon

WORDS = 120


def blocks(subjects, size=1500, length=8):
    """Each subject has a block of the words to itself, and nearly every document has one."""
    topic_word = np.kron(np.eye(subjects), np.full(WORDS // subjects, subjects / WORDS))
    return planted_documents(size, length, topic_word, np.full(subjects, 0.02))


def shuffled(documents):
    return Documents(np.random.default_rng(0).permutation(documents.words), documents.offsets)


def test_meetings_are_those_of_a_plain_count():
    random = np.random.default_rng(0)
    lists = [random.integers(30, size=size).tolist() for size in (0, 1, 2, 7, 7, 20, 50)]
    sets = [set(each) for each in lists if len(set(each)) > 1]
    words, parts = np.array([3, 9, 0, 21, 14]), random.random(5)
    found, by_chance = Cooccurrences.of(from_lists(lists), 30).pair_weights(words, parts)
    for (i, a), (j, b) in permutations(enumerate(words), 2):
        met = sum(1 / (len(each) - 1) for each in sets if {a, b} <= each)
        alone = sum(a in each for each in sets) * sum(b in each for each in sets)
        assert found[i, j] == pytest.approx(met * parts[i] * parts[j])
        assert by_chance[i, j] == pytest.approx(alone / sum(map(len, sets)) * parts[i] * parts[j])
    assert found.any()
    assert found.trace() == by_chance.trace() == 0


def test_the_two_ends_of_a_long_document_do_not_meet():
    found, _ = Cooccurrences.of(from_lists([range(120)]), 120).pair_weights(
        np.array([0, 1, 119]), np.ones(3)
    )
    assert (found[0] > 0).tolist() == [False, True, False]


@pytest.mark.parametrize("length", [3, 8, 40])
def test_chance_gives_one_whatever_the_length(length):
    documents, first = blocks(4, 40_000 // length, length), np.arange(10)
    real, null = (Cooccurrences.of(each, WORDS) for each in (documents, shuffled(documents)))
    assert null.pair_weights(first, np.ones(10)).lift() == pytest.approx(1, abs=0.1)
    assert null.structure() == pytest.approx(1, abs=0.05)
    # A quarter of the documents have these words, so they meet nearly four times as often.
    assert 3 < real.pair_weights(first, np.ones(10)).lift() < 4.4
    assert real.structure() > 2
    assert null.surprise(null.pair_weights(first, np.ones(10))) < 3


def test_subjects_are_the_planted_blocks():
    company = Cooccurrences.of(blocks(4), WORDS)
    three, one = np.r_[0:12, 30:42, 90:102], np.arange(30)
    found = subjects_of(company, three, np.ones(36), 0.75)
    assert [each.tolist() for each in found] == three.reshape(3, 12).tolist()
    assert len(subjects_of(company, one, np.ones(30), 0.25)) == 1
    assert not subjects_of(Cooccurrences.of(shuffled(blocks(4)), WORDS), three, np.ones(36), 0.75)


def test_only_lists_from_one_subject_are_relatives():
    lists = np.zeros((4, WORDS))
    lists[0, :15], lists[1, 15:30], lists[2, 30:60], lists[3, 60:90] = 1, 1, 1, 0.5
    found = Cooccurrences.of(blocks(4), WORDS).relatives(csr_array(lists), 0.2, 5)
    assert [pair[:2] for pair in found] == [(0, 1), (1, 0)]
    assert found[0][2] == pytest.approx(1, abs=0.1)


def test_copied_shares_are_those_of_a_plain_count():
    random, passage = np.random.default_rng(0), [1, 2, 3, 4, 5]
    lists = [random.integers(12, size=random.integers(9)).tolist() for _ in range(60)]
    lists = [each + passage * (row % 7 == 0) for row, each in enumerate(lists)]
    lists += [[6, 7, 8, 9] * 9, [1, 2], [3, 4]]  # Neither one document nor two halves make copies.
    runs = [{(at, tuple(each[at : at + 4])) for at in range(len(each) - 3)} for each in lists]
    copies, copied = Counter(run for own in runs for run in {run for _, run in own}), Counter()
    for each, own in zip(lists, runs, strict=True):
        places = {at + step for at, run in own if copies[run] >= 5 for step in range(4)}
        copied.update(each[place] for place in places)
    uses = Counter(word for each in lists for word in each)
    expected = [copied[word] / uses[word] for word in range(12)]
    assert copied_shares(from_lists(lists), 12) == pytest.approx(expected)
    assert [word for word, share in enumerate(expected) if share] == passage


def test_neighbours_count_stop_words_but_not_unknown_words_or_other_texts():
    lexicon = Lexicon(TextRules(frozenset({"the"})), ["cat", "dog", "tax"])
    forms = lexicon.tokeniser().forms(pa.array(["the cat dog", "cat zebra", "tax cat 12"]))
    shares = Neighbours.of(forms, 3).shares_within(np.array([0, 1, 2]), np.array([0, 1]))
    assert shares.tolist() == [1 / 4, 1, 1]


def test_a_word_is_removed_only_where_it_is_markup():
    tokenise = Lexicon(TextRules(), ["table", "span", "café"]).tokeniser()
    texts = pa.array(["<table><span>café</span></table>", "a table", "https://x.org/café table"])
    shares = removed_shares(texts, tokenise.forms(texts), tokenise, 3)
    assert shares.tolist() == [0.5, 1, 0.5]


def test_no_pair_is_counted_in_documents_of_one_word():
    company = Cooccurrences.of(from_lists([[0], [1, 1], []]), 2)
    assert (company.pair_weights(np.arange(2), np.ones(2)).lift(), company.structure()) == (1, 1)
    assert not any(company.relatives(csr_array(np.eye(2)), 0.1, 1))
