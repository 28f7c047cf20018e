"""The user's own categories, from Python: a codebook, examples and splits."""

import numpy as np
import pandas as pd
import pytest

import topicscan
from tests.planted import THEMES, short_table
from tests.themes.planted import planted, word
from topicscan import InputError

ROWS = short_table(600).to_pandas()
CODEBOOK = {
    "Space": "Anything about rockets, or a comet in the night sky.",
    "Cooking": ["oven", "flour"],
    "Gardening": "tulips, hedges",
}
# Six themes, of which a model of three must join some.
TEXTS, LABELS = planted(6, 900)


def names(model, texts):
    return model.label(texts).topic_name.fillna("none")


@pytest.fixture(scope="module")
def coded():
    return topicscan.fit(ROWS.text, seed_words=CODEBOOK)


@pytest.fixture(scope="module")
def three():
    return topicscan.fit(TEXTS, 3)


def test_classes_get_their_rows_and_the_rest_get_free_topics(coded):
    table = pd.crosstab(ROWS.theme, names(coded, ROWS.text))
    assert coded.topic_names[:3] == [*CODEBOOK]
    for theme, name in (("sky", "Space"), ("food", "Cooking")):
        assert table[name].sum() == table.loc[theme, name] == (ROWS.theme == theme).sum()
    assert len(coded.topic_names) == 5


def test_a_class_that_nothing_matches_stays_with_no_rows(coded, tmp_path):
    coded.save(tmp_path / "model")
    model = topicscan.load(tmp_path / "model")
    assert model.topics().set_index("topic_name").documents["Gardening"] == 0
    model.report(tmp_path / "report.html", ROWS.text)
    garden = ["tulip hedge mulch", "hedge spade tulip", "mulch hedge lawn", "lawn tulip spade"] * 9
    later = topicscan.fit([*ROWS.text, *garden], earlier=model)
    assert names(later, garden).eq("Gardening").all()


def test_with_no_free_topic_a_row_that_fits_no_class_gets_none():
    model = topicscan.fit(ROWS.text, 2, seed_words=["comet", "oven"])
    assert model.topic_names == ["comet", "oven"]
    wanted = ROWS.theme.map({"sky": "comet", "food": "oven"}).fillna("none")
    assert (names(model, ROWS.text) == wanted).mean() > 0.98


def test_a_rare_word_counts_and_does_not_take_a_whole_theme():
    texts = [*planted(4, 3200)[0], f"okapis {word(0, 3)}", f"{word(1, 2)} okapis {word(1, 30)}"]
    found = names(topicscan.fit(texts, seed_words={"Okapis": None}), texts)
    assert found[3200:].eq("Okapis").all()
    assert found.eq("Okapis").sum() < 20


def test_a_bare_name_takes_the_whole_subject_through_which_it_is_scattered():
    texts, labels = planted(4, 2000)
    texts = [
        f"{t} sports" if k == 0 and n % 25 == 0 else t
        for n, (t, k) in enumerate(zip(texts, labels, strict=True))
    ]
    found = names(topicscan.fit(texts, seed_words={"Sports": None}), texts).eq("Sports")
    assert found[labels == 0].mean() > 0.9
    assert found[labels != 0].mean() < 0.02


@pytest.mark.parametrize("kind", [object, "string"])
def test_a_series_has_its_names_in_its_index(kind):
    codebook = pd.Series(["rocket, comet", "oven"], pd.Index(["Space", "Cooking"], kind))
    assert topicscan.fit(ROWS.text, seed_words=codebook).topic_names[:2] == ["Space", "Cooking"]


def test_a_word_of_two_descriptions_is_weaker_evidence():
    codebook = {"Space": "rocket, bank", "Money": "bank, loan"}
    found = names(topicscan.fit(ROWS.text, seed_words=codebook), ["bank bond", "lunar orbit"])
    assert found.tolist() == ["Money", "Space"]


def test_an_opinion_is_a_class_if_the_user_says_so():
    texts = [*ROWS.text, *["great app", "good", "worst app", "terrible", "bad app"] * 30]
    model = topicscan.fit(texts, seed_words={"Praise": "great, good", "Space": "bad rockets"})
    assert names(model, ["great app", "good"]).eq("Praise").all()
    assert "(no reason given)" in names(model, ["bad app"])[0]


def examples_of(theme, name, count=25):
    return pd.DataFrame({"text": np.array(TEXTS)[theme == LABELS][:count], "topic_name": name})


def test_a_new_name_makes_a_topic_that_like_rows_follow_and_later_rounds_keep(three, tmp_path):
    edited = three.edit(names={1: "Mine"})
    first = topicscan.fit(TEXTS, earlier=edited, examples=examples_of(0, "Zero"))
    assert first.topic_names[:4] == [*edited.topic_names, "Zero"]
    first.save(tmp_path / "model")
    stored = b"".join(file.read_bytes() for file in (tmp_path / "model").glob("*.json"))
    assert not any(text.encode() in stored for text in TEXTS)

    fresh, labels = planted(6, 900, seed=1)
    more = pd.DataFrame({"text": np.array(fresh)[labels == 3][:25], "topic_name": "Three"})
    second = topicscan.fit(fresh, earlier=topicscan.load(tmp_path / "model"), examples=more)
    for model, theme, name in ((first, 0, "Zero"), (second, 0, "Zero"), (second, 3, "Three")):
        assert np.mean(names(model, TEXTS).eq(name) == (theme == LABELS)) > 0.98


def test_one_moved_row_does_not_take_its_topic_along(three):
    before = names(three, TEXTS)
    other = next(name for name in three.topic_names if name != before[0])
    moved = {"text": TEXTS[:1], "topic_name": [other]}
    after = names(topicscan.fit(TEXTS, earlier=three, examples=moved), TEXTS)
    assert after[0] == other
    assert (after != before).mean() < 0.02


def test_a_check_sheet_teaches_by_its_read_rows_alone(coded):
    sheet = coded.rows_to_check(ROWS.text, 120)
    themes = ROWS.theme[sheet.id].to_numpy()
    sheet["correct_topic"] = (
        pd.Series(themes).map({"sport": "NONE", "money": " money"}).fillna("Ok")
    )
    sheet.loc[100:, ["topic_name", "correct_topic"]] = "Unread", None
    model = topicscan.fit(ROWS.text, earlier=coded, examples=sheet)
    wanted = {"sky": "Space", "food": "Cooking", "sport": "none", "money": "money"}
    assert (names(model, ROWS.text) == ROWS.theme.map(wanted)).mean() > 0.98
    assert model.topic_names == [*coded.topic_names, "money"]
    assert not {*model.rows_to_check(ROWS.text, 400).text} & {*sheet.text[:100]}
    with pytest.raises(InputError, match="taught this model, so they cannot judge"):
        model.check(ROWS.text, sheet)


def test_examples_need_no_earlier_model_and_go_with_the_users_embeddings():
    examples = ROWS[ROWS.theme == "sky"][:30].assign(topic_name="Space")
    for more in ({}, {"embeddings": ROWS.vector}):
        model = topicscan.fit(ROWS.text, examples=examples, **more)
        assert (names(model, ROWS.text).eq("Space") == ROWS.theme.eq("sky")).mean() > 0.98


def test_examples_of_ready_tokens():
    tokens = ROWS.text.str.lower().str.split()
    examples = pd.DataFrame({"text": tokens, "topic_name": ROWS.theme})[:80]
    model = topicscan.fit(tokens, seed_words={"sky": "comet"}, examples=examples)
    assert (names(model, tokens) == ROWS.theme).mean() > 0.97


def test_a_split_moves_no_other_row_and_merging_takes_it_back(three, tmp_path):
    named = three.edit(merge=[[0, 2]], names={0: "Most"})
    before = named.label(TEXTS)
    inside = (before.top_topic == 0).fillna(False).to_numpy()
    count = (np.bincount(LABELS[inside]) > 50).sum()
    topicscan.fit(TEXTS, earlier=named, split={0: int(count)}).save(tmp_path / "model")
    model = topicscan.load(tmp_path / "model")
    after, parts = model.label(TEXTS), [0, *range(2, count + 1)]
    assert after.top_topic[~inside].equals(before.top_topic[~inside])
    assert after.top_topic[inside].isin(parts).all()
    assert pd.crosstab(after.top_topic[inside], LABELS[inside]).max().sum() > 0.97 * inside.sum()
    assert all(model.topic_names[part].startswith("Most: ") for part in parts)

    merged = model.edit(merge=[parts])
    assert merged.topic_names == named.topic_names
    np.testing.assert_allclose(merged.infer(TEXTS), named.infer(TEXTS), atol=1e-6)
    np.testing.assert_allclose(merged.topic_word, named.topic_word, atol=1e-9)


def test_parts_can_be_split_and_outlast_a_sample_that_lacks_them():
    model = topicscan.fit(TEXTS, 1)
    model = topicscan.fit(TEXTS, earlier=model, split={0: 2})
    model = topicscan.fit(TEXTS, earlier=model, split={0: None, 1: None})
    before = model.label(TEXTS).top_topic
    assert pd.crosstab(before, LABELS).max(axis=1).sum() > 0.95 * len(TEXTS)
    later = topicscan.fit(planted([0, 1, 2, 3], 600, seed=1)[0], earlier=model)
    known = [text for text, label in zip(TEXTS, LABELS, strict=True) if label < 4]
    assert later.topic_names == model.topic_names
    assert (later.label(known).top_topic == model.label(known).top_topic).mean() > 0.9


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"split": {7: 2}}, "topics are 0 to 2"),
        ({"split": {0: 1}}, "2 to 200 parts"),
        ({"split": {0: 190}}, "too few for 190 parts"),
        ({"split": {0: 2}, "topics": 5}, "leave out topics"),
        ({"split": {0: 2}, "earlier": None}, "split needs earlier"),
        ({"earlier": "model"}, "`load` opens"),
        ({"examples": {"text": ["a"]}}, "needs the column 'correct_topic' or 'topic_name'"),
        ({"examples": {"text": ["a"], "topic_name": ["A"]}, "learner": "lda"}, "is for themes"),
        ({"seed_words": {"": "a"}}, "takes names"),
    ],
)
def test_what_cannot_be_done_is_refused(three, arguments, message):
    with pytest.raises(InputError, match=message):
        topicscan.fit(TEXTS, **{"earlier": three} | arguments)


def test_lda_cannot_be_split():
    lda = topicscan.fit([" ".join(words) for words in THEMES.values()] * 9, 2, learner="lda")
    with pytest.raises(InputError, match="needs a model of themes"):
        topicscan.fit(TEXTS, earlier=lda, split={0: 2})


def test_parts_that_are_much_alike_all_get_rows():
    texts = planted(1, 300)[0]
    split = topicscan.fit(texts, earlier=topicscan.fit(texts, 1), split={0: 3})
    assert split.topics().documents[:3].min() > 10


def test_one_free_topic_is_not_spent_on_rows_that_give_no_reason():
    texts = [*ROWS.text, *["great app", "bad app", "very good app", "good", "worst app"] * 9]
    model = topicscan.fit(texts, 3, seed_words=["comet", "oven"])
    assert names(model, ["loan bond", "league goal"]).eq(model.topic_names[2]).all()


def test_names_that_differ_in_little_stay_apart(coded):
    labels = ROWS.theme.map(dict(zip(THEMES, ["-1", "1", "ok", "1.1"], strict=True)))
    model = topicscan.fit(ROWS.text, earlier=coded, examples=ROWS.assign(topic_name=labels)[:200])
    assert (names(model, ROWS.text) == labels).mean() > 0.98


def test_a_near_copy_among_the_examples_leaks_no_word():
    text = "The rocket of Zebulon had an orbit. Thanks, and the planet"
    model = topicscan.fit([*ROWS.text, text], examples={"text": [text[:35]], "topic_name": ["A"]})
    assert "zebulon" not in {*model.vocabulary, *model._model.head.wording.words}


def test_a_dropped_class_comes_back_with_a_new_description_and_none_may_be_shown(coded):
    again = topicscan.fit(ROWS.text, earlier=coded.edit(drop=[0]), seed_words={"Space": "lunar"})
    assert names(again, ["comet orbit"])[0] == "Space"
    shown = topicscan.fit(ROWS.text, 2, seed_words=["comet", "oven"]).edit(undo=True)
    assert topicscan.fit(ROWS.text, earlier=shown).topic_names == ["comet", "oven", "none"]
