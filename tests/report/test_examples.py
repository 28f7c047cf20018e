import numpy as np
import pytest

import topicscan
from tests.planted import THEMES
from tests.report.test_report import content_of
from topicscan.report.findings import distinct_examples


def candidate(name, topic, cost, sketch):
    details = {"id": name, "weight": 1.0, "passage": None, "marks": None, "sketch": sketch}
    return {"topic": topic, "cost": cost, "draw": 0, **details}


def chosen(*candidates):
    return [[each.id for each in own] for own in distinct_examples([*candidates], 3)]


def test_a_near_copy_is_shown_only_if_its_topic_has_nothing_else():
    assert chosen(
        candidate("first", 0, -9, range(20)),
        candidate("copy", 1, -8, range(1, 21)),
        candidate("worse copy", 1, -7, range(2, 22)),
        candidate("spare copy", 2, -6, range(3, 23)),
        candidate("other", 2, -5, range(50, 70)),
    ) == [["first"], ["copy"], ["other"]]


def test_short_texts_that_open_alike_are_no_copies_but_equal_ones_are():
    assert chosen(
        candidate("card lost", 0, -3, [1, 2]),
        candidate("card stolen", 0, -2, [1, 3]),
        candidate("card lost again", 0, -1, [1, 2]),
    ) == [["card lost", "card stolen"], [], []]


def examples_of(texts, folder, **settings):
    model = topicscan.fit(texts, 4, learner="lda", settings={"learn.sweeps": 60} | settings)
    model.report(folder / "a.html", texts)
    return content_of(folder / "a.html")["corpus"]["examples"]


def marked(example):
    return [
        example["passage"][start:end] for start, end, _ in np.reshape(example["marks"], (-1, 3))
    ]


def test_examples_are_usual_rows_and_not_the_longest_or_the_barest(tmp_path):
    random, themes = np.random.default_rng(0), [*THEMES.values()]
    lengths = random.choice([1, 10, 150], 800, p=[0.3, 0.6, 0.1])
    texts = [" ".join(random.choice(themes[row % 4], size)) for row, size in enumerate(lengths)]
    for examples in examples_of(texts, tmp_path):
        assert [len(each["passage"].split()) for each in examples] == [10] * 4
        assert len({each["passage"] for each in examples}) == 4


@pytest.mark.parametrize("clean", [True, False])
def test_only_telling_words_are_marked_and_entities_are_read(tmp_path, clean):
    random, themes = np.random.default_rng(0), [*THEMES.values()]
    joints = [" &amp; ", " &amp;amp; ", " &lt;3 ", " flight ", " &#x1F600; ", " &; "]
    texts = [
        "".join(word + random.choice(joints) for word in random.choice(themes[row % 4], 8))
        for row in range(400)
    ]
    found = examples_of(texts, tmp_path, **{"text.clean": clean, "text.max_doc_share": 1.0})
    for example in (each for examples in found for each in examples):
        text = texts[int(example["id"])].replace("&amp;amp;", "&").replace("&amp;", "&")
        assert example["passage"] == text.replace("&lt;", "<").replace("&#x1F600;", "😀")
        assert marked(example) == [word for word in text.split() if word in np.ravel(themes)]


def test_every_largest_topic_of_short_texts_has_an_example(tmp_path):
    random = np.random.default_rng(0)
    words = random.integers(0, [30, 4, 200], (1_500, 3))
    texts = [f"open{a} then{b} open{(a + b) % 30} last{c}" for a, b, c in words]
    model = topicscan.fit(texts, topics=150, learner="lda", settings={"learn.sweeps": 20})
    model.report(tmp_path / "a.html", texts)
    examples = content_of(tmp_path / "a.html")["corpus"]["examples"]
    largest = {*model.label(texts).top_topic.dropna()}
    assert {topic for topic, own in enumerate(examples) if own} == largest
