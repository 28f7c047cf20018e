import numpy as np
import pytest
from gensim.corpora import Dictionary
from gensim.models import CoherenceModel
from hypothesis import given, settings
from hypothesis import strategies as st

from topicscan_udfs.kernels.documents import from_lists
from topicscan_udfs.topics.scores import coherence, count_windows, top_words_of

TEXTS = st.lists(st.lists(st.integers(0, 14), min_size=1, max_size=30), max_size=6)
TOPICS = st.lists(st.permutations(range(15)).map(lambda all: all[:10]), min_size=1, max_size=3)


def gensim_npmi(topics, texts):
    topics, texts = ([[*map(str, row)] for row in rows] for rows in (topics, texts))
    peer = CoherenceModel(
        topics=topics, texts=texts, dictionary=Dictionary(texts), coherence="c_npmi", processes=1
    )
    return peer.get_coherence_per_topic()


@settings(max_examples=30)
@given(TEXTS, TOPICS)
def test_npmi_is_gensims(texts, topics):
    texts = [*texts, [*range(15)], [0]]  # gensim cannot score a word that never comes
    ours = coherence(from_lists(texts), top_words_of(np.array(topics), 15))
    assert ours == pytest.approx(gensim_npmi(topics, texts))


@given(TEXTS, TEXTS, TOPICS)
def test_counts_add_up_and_empty_documents_change_none(first, second, topics):
    top = top_words_of(np.array(topics), 15)
    parts = [count_windows(from_lists(part), top) for part in (first, second)]
    assert (count_windows(from_lists([*first, [], *second]), top) == sum(parts)).all()


@pytest.mark.parametrize("texts", [[], [[]], [[0]], [[0, 1]], [[3, 3], [2]]])
def test_npmi_is_never_nan(texts):
    ranked = [np.array(words, int) for words in ([0, 1, 2], [0], [], [0, 1])]
    scores = coherence(from_lists(texts), top_words_of(ranked, 4))
    assert (np.abs(scores) <= 1).all()


def test_words_that_are_always_together_score_one():
    for texts in ([[0, 1]], [[0, 1], [2]]):
        assert coherence(from_lists(texts), top_words_of([np.arange(2)], 3)) == pytest.approx([1])
