"""What a model shows in Python: its topics, their words, and quotes."""

import numpy as np
import pandas as pd
import pytest

import topicscan
from tests.planted import THEMES, short_table
from tests.released.stored import FIXTURES
from topicscan import InputError

TABLE = short_table(300)
# Four in ten have a word that would lead every list of frequent words.
TEXTS = [
    text + " flight flight" * (row % 5 < 2) for row, text in enumerate(TABLE["text"].to_pylist())
]


@pytest.fixture(scope="module")
def model():
    return topicscan.fit([*TEXTS, "zebra", "the"], 4, learner="themes")


def test_topics_is_a_pivot_of_the_samples_labels(model):
    table, sheet = model.topics(), model.label([*TEXTS, "zebra", "the"])
    assert [*table] == ["topic", "topic_name", "documents", "share", "words"]
    assert [*table.topic_name] == [*model.topic_names, "(no topic)"]
    pivot = sheet.top_topic.value_counts(dropna=False).sort_index()
    assert [*table.documents] == [*pivot]
    np.testing.assert_allclose(table.share, pivot / 302)


def test_a_merged_topic_sums_its_parts_and_a_dropped_ones_rows_have_none(model):
    a, b, c, d, rest = model.topics().documents
    assert [*model.edit(merge=[[0, 2]], drop=[1]).topics().documents] == [a + c, d, b + rest]


def test_copies_that_learning_leaves_out_are_counted():
    random = np.random.default_rng(0)
    copied = " ".join(random.choice([*THEMES["sky"], *THEMES["food"]], 150))
    texts = [*TEXTS, *[copied] * 30]
    model = topicscan.fit(texts, 4, learner="lda", settings={"learn.sweeps": 20})
    pivot = model.label(texts).top_topic.value_counts(dropna=False).sort_index()
    assert [*model.topics().documents] == [*pivot]


def test_words_are_ranked_by_relevance(model):
    phi, sizes = model.topic_word, model._model.shares()
    relevance = np.log(phi) - (1 - 0.6) * np.log(sizes @ phi)
    for topic, words in enumerate(model.topics().words[:4]):
        found = [relevance[topic, model.vocabulary.index(word)] for word in words.split(", ")[:8]]
        np.testing.assert_allclose(found, np.sort(relevance[topic])[::-1][:8], atol=1e-5)
        assert not words.startswith("flight")
    assert model._model.frequent_words(1).count(["flight"]) >= 3


def test_a_model_without_counts_says_that_its_shares_are_of_words():
    model = topicscan.load(FIXTURES / "release-0.1.0/models/themes")
    table = model.topics()
    assert table[["documents", "share"]].isna().all(axis=None)
    assert table.share_of_words.sum() == pytest.approx(1)
    assert "the shares are of its words" in model._repr_html_()


def test_a_notebook_shows_the_table_and_no_name_becomes_markup(model):
    shown = model.edit(names={0: "<img src=x> & co"})._repr_html_()
    assert "&lt;img src=x&gt; &amp; co" in shown
    assert "<img" not in shown
    assert f"<td>{model.topics().share[0]:.1%}</td>" in shown
    assert "sample, 302 documents" in shown
    classifier = topicscan.load(FIXTURES / "release-0.1.0/models/classifier")
    assert f"<td>{classifier.labels[0]}</td>" in classifier._repr_html_()


@pytest.mark.parametrize("n", [1, 3, 6])
def test_quotes_are_distinct_texts_of_their_topic_under_their_ids(model, n):
    texts = pd.Series([*TEXTS, *TEXTS[:50], None], range(1_000, 1_351))
    quotes, sheet = model.quotes(texts, n), model.label(texts)
    assert [*quotes.topic] == [*np.repeat(range(4), n)]
    assert [*quotes.quote] == [*texts[quotes.id]]
    assert [*quotes.topic_name] == [*sheet.topic_name[quotes.id]]
    assert quotes.quote.is_unique


def test_texts_without_a_topic_give_no_quotes(model):
    assert model.quotes([]).shape == model.quotes([None, "zebra"]).shape == (0, 5)
    with pytest.raises(InputError, match="n must be"):
        model.quotes(TEXTS, 0)


def test_the_default_is_auto():
    assert topicscan.fit(TEXTS).model_id == topicscan.fit(TEXTS, "auto").model_id


def test_listed_stop_words_are_those_of_a_file(tmp_path):
    (file := tmp_path / "stop.txt").write_text("FLIGHT\ncomet oven\n")
    model = topicscan.fit(TEXTS, 4, stop_words=(word for word in ["FLIGHT", "comet oven"]))
    assert not {*model.vocabulary} & {"flight", "comet", "oven", "the"}
    assert model.model_id == topicscan.fit(TEXTS, 4, settings={"text.stop_words": file}).model_id
    for wrong in ("english", [1], 7):
        with pytest.raises(InputError, match="stop_words takes a list of words"):
            topicscan.fit(TEXTS, 4, stop_words=wrong)
