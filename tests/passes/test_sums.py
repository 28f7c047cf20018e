"""The executors' sums, beside slow references."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

import topicscan
from tests.passes.planted import ORDINARY, RARE, table
from tests.planted import from_probabilities
from tests.topics.test_inference import WORDS, document_lists, random_model, topic_counts
from topicscan.passes.discovery import _true_to_their_counts
from topicscan_udfs.kernels.documents import from_lists
from topicscan_udfs.topics.inference import TopicCounts, expected
from topicscan_udfs.topics.mixtures import COUNT_SCALE, ExpectedCounts
from topicscan_udfs.topics.rare import RareTheme, ordinary_and_rare


def slow_counts(words, topic_word, alpha):
    distinct = [*dict.fromkeys(words)]
    own = {
        word: words.count(word) * topic_word[:, word] / topic_word[:, word].sum()
        for word in distinct
    }
    for _ in range(4):
        for word in distinct:
            others = sum(counts for other, counts in own.items() if other != word)
            weights = topic_word[:, word] * (others + alpha)
            own[word] = words.count(word) * weights / weights.sum()
    return np.array([own.get(word, alpha * 0) for word in range(WORDS)])


@given(document_lists, topic_counts, st.integers(1, 3))
def test_a_word_is_judged_by_the_other_words_of_its_document(lists, topics, threads):
    (topic_word, alpha), copies = random_model(topics), np.arange(len(lists)) + 1
    lists = [*map(sorted, lists)]
    counts = ExpectedCounts(from_probabilities(topic_word, alpha), 0, threads)
    counts.add(from_lists(lists), copies)
    plain = sum(
        n * slow_counts(words, topic_word, alpha) for n, words in zip(copies, lists, strict=True)
    )
    rounding = 2 * copies.sum() / COUNT_SCALE
    assert counts.matrix().toarray() / COUNT_SCALE == pytest.approx(plain, abs=rounding)


@given(document_lists)
def test_a_rare_themes_chance_follows_its_formula(lists):
    counts = np.c_[random_model(3)[0].T * 500, np.zeros(WORDS)]
    model = TopicCounts(csr_array(counts), np.full(4, 0.1), 0.01)
    rates, outside, terms = {2: 0.3, 7: 0.2}, {2: 0.01, 7: 0.002}, [*map(str, range(WORDS))]
    theme = RareTheme(["2", "7"], ["2", "7"], [*rates.values()], [*outside.values()], 2.0, 9, 0.01)
    topics, test = ordinary_and_rare(model, {3: theme}, terms)
    phi, sizes = topics.phi[:, :4], counts.sum(axis=0) + WORDS * 0.01
    for words, [found] in zip(lists, test.probabilities(from_lists(lists)), strict=True):
        distinct = sorted(set(words))
        if not (keys := rates.keys() & distinct):
            assert found == 0
            continue
        lifts = 0.3 + 0.7 * (phi @ expected(from_lists([distinct]), topics, 5)[0]) / (
            phi @ sizes / sizes.sum()
        )
        odds = math.prod(1 + rates[w] / (0.5 * outside[w] * lifts[w]) for w in keys)
        odds *= 0.5 ** len(distinct) * math.exp(-2)
        assert found == pytest.approx(odds / (1 + odds), abs=0.007)  # The hopeless get 0.


def test_a_rare_theme_that_would_claim_ordinary_texts_is_dropped():
    texts = table(4_000, {RARE: 4})["text"]
    model = topicscan.fit(texts, ORDINARY)._model
    sample = model.vocabulary.lexicon.tokeniser().documents(texts)
    themes = [
        RareTheme(words, words, [0.2, 0.1], [1e-5, 1e-5], 5.0, 100, 0.001)
        for words in (["uaaxo", "uabxo"], ["uaaxo", "aafxo"])
    ]
    assert _true_to_their_counts(themes, model, sample) == themes[:1]
    assert _true_to_their_counts([], model, sample) == []
