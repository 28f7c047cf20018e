import numpy as np

import topicscan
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


def test_every_largest_topic_of_short_texts_has_an_example(tmp_path):
    random = np.random.default_rng(0)
    words = random.integers(0, [30, 4, 200], (1_500, 3))
    texts = [f"open{a} then{b} open{(a + b) % 30} last{c}" for a, b, c in words]
    model = topicscan.fit(texts, topics=150, learner="lda", settings={"learn.sweeps": 20})
    model.report(tmp_path / "a.html", texts)
    examples = content_of(tmp_path / "a.html")["corpus"]["examples"]
    largest = {*model.label(texts).top_topic.dropna()}
    assert {topic for topic, own in enumerate(examples) if own} == largest
