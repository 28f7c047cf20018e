from collections import Counter
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import topicscan
from tests.planted import THEMES
from topicscan.topics.names import LEAST_DOCUMENTS, NO_REASON, common_phrases, with_default_names
from topicscan_udfs.text.rules import TextRules

PHRASES = {
    "sky": "total Solar eclipse",
    "food": "pinch of salt",
    "sport": "half-time",
    "money": "top up",
}


def with_phrases(size=600, more=lambda theme, row: ""):
    random, texts = np.random.default_rng(0), []
    for row, theme in enumerate(random.choice([*THEMES], size)):
        first, *rest = random.choice(THEMES[theme], 4)
        texts.append(
            f"{first}, {PHRASES[theme]}, {', '.join(rest)}. Best wishes. {more(theme, row)}"
        )
    return texts


def names_by_theme(model):
    return model.label([*map(" ".join, THEMES.values())]).topic_name.tolist()


@pytest.mark.parametrize("learner", ["lda", "themes"])
def test_a_name_is_the_phrase_that_only_its_documents_use(learner, tmp_path):
    topicscan.fit(with_phrases(), 4, learner=learner).save(tmp_path / "model")
    assert names_by_theme(topicscan.load(tmp_path / "model")) == [*PHRASES.values()]


def saying(sentences, size=800):
    """Give each document words of its theme, and one of that theme's sentences."""
    random = np.random.default_rng(0)
    return [
        f"{', '.join(random.choice(THEMES[theme], 3))}. {random.choice(sentences[theme])}."
        for theme in random.choice([*THEMES], size)
    ]


def test_a_name_keeps_its_negation_and_is_no_opinion():
    sentences = {
        "sky": ["It is not working", "It is not working", "It isn't even working"],
        "food": ["I can't log in", "I can't log in", "Unable to log in", "I am not able to log in"],
        "sport": ["The worst app, with no response", "Worst app. No response"],
        "money": ["Very good", "Excellent"],
    }
    sky, food, sport, money = names_by_theme(topicscan.fit(saying(sentences), 4, learner="lda"))
    firsts = [name.split(", ")[0].lower() for name in (sky, food, sport)]
    assert firsts == ["not working", "can't log in", "no response"]
    assert "worst" not in sport.lower()
    assert {*money.split(", ")} <= {*THEMES["money"]}


def test_a_name_has_parts_where_no_phrase_fits_most_rows_and_a_merged_one_covers_both():
    sentences = {theme: [phrase] for theme, phrase in PHRASES.items()}
    sentences["sky"] = ["Lunar module", "Space walk"] * 6 + ["Space walk", "Hubble mirror flaw"]
    model = topicscan.fit(saying(sentences), 4, learner="lda")
    sky, food, sport, _ = names_by_theme(model)
    assert {"Lunar module", "Space walk"} <= {*sky.split(", ")}
    assert "Hubble" not in sky
    merged = model.edit(merge=[[*map(model.topic_names.index, (food, sport))]])
    assert {food, sport} <= {*names_by_theme(merged)[1].split(", ")}


def test_the_topic_of_no_reason_says_so_while_it_is_whole(four):
    stored = replace(four._model.noting(no_reason_topic=2), default_names={})
    model = type(four)(with_default_names(stored))
    assert model.topic_names[2].endswith(f" ({NO_REASON})")
    assert model.edit(merge=[[0, 1]]).topic_names[1] == model.topic_names[2]
    assert NO_REASON not in " ".join(model.edit(merge=[[0, 2]]).topic_names)


def test_the_model_holds_no_phrase_of_a_few_documents_or_of_copies():
    def secret(theme, row):
        return "rocket garlic referee" if row < LEAST_DOCUMENTS - 1 else ""

    texts = with_phrases(more=secret) + ["Comet butter loan is overdue"] * 50
    phrases = topicscan.fit(texts, 6, settings={"text.clean": False})._model.name_phrases
    assert "pinch of salt" in phrases.texts
    assert not any("garlic referee" in each or "butter loan" in each for each in phrases.texts)


def test_names_differ_even_where_topics_do_not():
    texts = ["rocket orbit", "orbit rockets", "rocket comet"] * 5 + with_phrases(40)
    for learner in ("lda", "themes"):
        assert len({*topicscan.fit(texts, 40, learner=learner).topic_names}) == 40


def test_chinese_names_have_no_spaces():
    random = np.random.default_rng(0)
    themes = {
        "行李丢失": ["机场", "航班", "托运", "赔偿"],
        "修改密码": ["账户", "登录", "邮箱", "验证"],
    }
    texts = [
        "，".join([phrase, *random.choice(words, 4)])
        for phrase, words in themes.items()
        for _ in range(100)
    ]
    model = topicscan.fit(texts, 2, settings={"text.max_doc_share": 1.0})
    assert {*model.topic_names} == {*themes}


WORDS = st.sampled_from(["ant", "aNT", "bee", "cat", "of", ","])


@given(st.lists(st.lists(WORDS, max_size=5), min_size=20, max_size=80))
def test_common_phrases_are_those_that_enumeration_finds(documents):
    wanted, seen = Counter(), set()
    for words in ([word.lower() for word in each] for each in documents):
        bag = tuple(sorted(word for word in words if word != ","))
        runs = {(*words[at : at + size],) for size in range(1, 5) for at in range(len(words))}
        wanted.update(
            " ".join(run)
            for run in runs
            if bag not in seen
            and "," not in run
            and "of" not in (run[0], run[-1])
            and len({*run}) == len(run)
        )
        seen.add(bag)
    texts = pa.chunked_array([[*map(" ".join, documents)]], pa.large_string())
    uses, _, spelt, _ = common_phrases(texts, TextRules(frozenset({"of"})))
    found = {spelt(phrase).lower(): count for phrase, count in enumerate(uses.sum(axis=0))}
    assert found == {text: count for text, count in wanted.items() if count >= LEAST_DOCUMENTS}
