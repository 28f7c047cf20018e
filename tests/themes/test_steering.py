import numpy as np
import pytest

from tests.themes.planted import column, learn, lexicon_of, planted, word
from topicscan.themes.fit import fit_themes
from topicscan.themes.groups import Start
from topicscan.themes.head import EarlierHeads
from topicscan.themes.lessons import Lessons
from topicscan_udfs.themes.head import Scorer

TEXTS, LABELS = planted(4, 800, shares=[0.4, 0.3, 0.2, 0.1])


def codebook(first, *descriptions):
    """Lessons whose themes follow `first` earlier ones."""
    names = dict.fromkeys(range(first + len(descriptions)), "")
    return Lessons(names, dict(enumerate(descriptions, first)))


@pytest.fixture(scope="module")
def earlier():
    return EarlierHeads(lexicon_of(TEXTS), learn(TEXTS, 4).head)


def continued(earlier, texts, topics, lessons=None):
    """The scorer of a model that starts from `earlier`, and its number of themes."""
    _, probabilities, confidence = Scorer(*earlier)(column(texts))
    start = Start(4, probabilities.argmax(axis=1), confidence, earlier)
    lexicon = lexicon_of(TEXTS + texts)
    head = fit_themes(column(texts), lexicon, topics, 1, start=start, lessons=lessons).head
    return Scorer(lexicon, head), head.topics


def agreement(score, texts, labels):
    return np.mean(score(column(texts)).probabilities.argmax(axis=1) == labels)


@pytest.mark.parametrize("topics", [4, None])
def test_seeded_themes_come_first(topics):
    lessons = codebook(0, word(3, 5), f"{word(1, 2)} {word(1, 9)}")
    assert (
        np.mean(learn(TEXTS, topics, lessons=lessons).themes == np.array([2, 1, 3, 0])[LABELS])
        > 0.98
    )


def test_seeds_join_and_part_what_the_words_would_not():
    lessons = codebook(0, f"{word(0, 0)}, {word(3, 0)}", f"{word(1, 0)}, {word(2, 0)}")
    lessons = lessons._replace(names={0: "", 1: "", 2: "none"}, none_topic=2)
    assert np.mean(learn(TEXTS, 3, lessons=lessons).themes == np.array([0, 1, 1, 0])[LABELS]) > 0.95


@pytest.mark.parametrize("topics", [4, None])
def test_themes_keep_their_numbers_when_their_sizes_change(earlier, topics):
    score, count = continued(earlier, planted(4, 600, 1, [0.1, 0.2, 0.3, 0.4])[0], topics)
    assert count == 4
    assert agreement(score, TEXTS, LABELS) > 0.98


@pytest.mark.parametrize("topics", [5, None])
def test_a_new_theme_is_added_and_an_absent_one_is_kept(earlier, topics):
    score, count = continued(earlier, planted([0, 2, 3, 4], 600, 1)[0], topics)
    assert count == 5
    assert agreement(score, *planted(5, 500, 2)) > 0.98


def test_a_seeded_new_theme_is_not_added_twice(earlier):
    texts = planted(5, 600, 1)[0]
    score, count = continued(earlier, texts, None, codebook(4, word(4, 8)))
    assert count == 5
    assert agreement(score, *planted(5, 500, 2)) > 0.98


def test_more_themes_than_there_are_leave_the_earlier_ones_their_meaning(earlier):
    texts, labels = planted(4, 600, 1)
    score, count = continued(earlier, texts, 6)
    themes = score(column(texts)).probabilities.argmax(axis=1)
    assert (count, len(set(themes))) == (6, 6)
    assert np.mean((themes == labels)[themes < 4]) > 0.98
