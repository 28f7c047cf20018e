"""A model knows the texts that are on none of its sample's subjects."""

from collections import Counter
from dataclasses import replace
from math import log
from string import ascii_lowercase

import numpy as np
import pytest
from scipy.sparse import csr_array

import topicscan
from tests.planted import THEMES, planted_table, short_table
from tests.released.stored import FIXTURES
from tests.themes.planted import column, planted, word
from topicscan.relevance.classifier import classifier_scope
from topicscan.sections import TextSettings
from topicscan.text.rules import text_rules
from topicscan.text.word_counts import build_vocabulary
from topicscan.topics.base import learn_scope

STRANGE = "What is the weather like on Mars today, near the bank"


def vocabulary_of(texts):
    return build_vocabulary(column(texts), text_rules(TextSettings(), False), TextSettings())[0]


def scope_of(texts, groups):
    vocabulary, members = vocabulary_of(texts), csr_array(np.eye(max(groups) + 1)[groups])
    return vocabulary, learn_scope(vocabulary, column(texts), members, np.arange(len(texts)))


def confidence(vocabulary, scope, texts):
    return scope.gauge()(vocabulary.lexicon.tokeniser()(column(texts).chunk(0)))


@pytest.fixture(scope="module")
def model():
    return topicscan.fit(short_table(400)["text"].to_pylist(), 4)


def test_the_confidence_follows_its_equation():
    texts, groups = planted(3, 200)
    vocabulary, scope = scope_of(texts, groups)
    counts = [Counter(), Counter(), Counter()]
    for text, group in zip(texts, groups, strict=True):
        uses = Counter(each for each in text.split() if each in vocabulary.words)
        counts[group].update({each: 1 + log(times) for each, times in uses.items()})
    damped = {word(0, 0): 1 + log(2), word(0, 3): 1, word(1, 0): 1}
    sums = [
        sum(x * log(1 + own[each] / (own.total() + 50) / 1e-4) for each, x in damped.items())
        for own in counts
    ]
    fit = max(sums) / (sum(damped.values()) + 1 + 1) ** 0.75
    [found] = confidence(vocabulary, scope, [" ".join([*damped, word(0, 0), "zebra"])])
    assert found == pytest.approx(fit**3 / (fit**3 + scope.halfway**3), 1e-3)


def test_the_limit_holds_for_new_texts_of_uneven_fit():
    random, (texts, groups) = np.random.default_rng(0), planted(5, 5000)
    unknown = (random.choice([*ascii_lowercase], (random.geometric(0.03), 7)) for _ in texts)
    texts = [
        " ".join([text, *map("".join, more)]) for text, more in zip(texts, unknown, strict=True)
    ]
    vocabulary, scope = scope_of(texts[:2000], groups[:2000])
    assert 0.01 < np.mean(confidence(vocabulary, scope, texts[2000:]) < scope.limit) < 0.05


def test_an_everyday_word_says_less_than_a_special_one():
    vocabulary, scope = scope_of(["people comet", "comet people orbit"] * 60, [0] * 120)
    everyday, special = confidence(vocabulary, scope, ["people", "comet"])
    assert everyday < special


@pytest.mark.parametrize("size", [8, 24, 400])
def test_no_good_row_is_unsure_just_to_fill_a_share(size):
    texts = short_table(size + 200)["text"].to_pylist()
    fitted = topicscan.fit(texts[:size], 4)
    assert "unsure" not in {*fitted.label(texts if size > 8 else texts[:size]).scan_status}


def test_two_leading_words_are_enough_for_a_model_of_long_texts():
    fitted = topicscan.fit(planted_table(200)["text"].to_pylist(), 4, learner="themes")
    rows = fitted.label([*(" ".join(words[:2]) for words in THEMES.values()), STRANGE])
    assert [*rows.scan_status] == ["ok"] * 4 + ["unsure"]


@pytest.mark.parametrize("method", ["direct", "gibbs"])
def test_a_limit_of_0_gives_every_row_its_topic(model, method):
    usual, every = (model.label([STRANGE], method=method, min_confidence=p) for p in (None, 0))
    assert (usual.scan_status[0], every.scan_status[0]) == ("unsure", "ok")
    assert ("confidence" in usual, "confidence" in every) == (False, True)
    assert np.isnan(model.infer([STRANGE], method=method)).all()
    assert model.infer([STRANGE], method=method, min_confidence=0).sum() == pytest.approx(1)


def test_the_limit_is_in_the_id_and_outlasts_saving_and_editing(model, tmp_path):
    stored = model._model
    assert replace(stored, scope=stored.scope._replace(limit=0.1)).model_id != model.model_id
    model.edit(merge=[[0, 1]]).save(tmp_path / "model")
    rows = topicscan.load(tmp_path / "model").label(["comet orbit", STRANGE])
    assert [*rows.scan_status] == ["ok", "unsure"]


@pytest.mark.parametrize("name", ["themes-v2", "lda-v3"])
def test_a_model_with_no_limit_answers_every_row_and_takes_0(name):
    stored = topicscan.load(FIXTURES / name)
    assert stored.label([STRANGE]).scan_status[0] == "ok"
    assert np.array_equal(stored.infer([STRANGE]), stored.infer([STRANGE], min_confidence=0))


@pytest.mark.parametrize(("labelled", "are_known"), [(300, False), (6, True)])
def test_enough_labels_keep_unlabelled_subjects_out_of_a_classifiers_scope(labelled, are_known):
    own, topics = planted(3, 600)
    others, other_topics = planted(6, 600, 1, [0, 0, 0, 1 / 3, 1 / 3, 1 / 3])
    texts = own + [text.replace("z", "y") for text in others]  # with vague words of their own
    vocabulary = vocabulary_of(texts)
    scope = classifier_scope(column(texts), vocabulary, np.r_[topics, other_topics], labelled)
    assert (confidence(vocabulary, scope, planted(3, 300, 2)[0]) >= scope.limit).all()
    assert ((confidence(vocabulary, scope, texts[600:]) >= scope.limit) == are_known).all()
