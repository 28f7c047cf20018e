"""Themes that are learnt from clauses, so that a document may mention several."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import topicscan
from tests.planted import THEMES, short_table
from tests.report.test_report import content_of
from topicscan import InputError
from topicscan_udfs.text.rules import TextRules
from topicscan_udfs.text.sentences import Splitter

CODEBOOK = {name: ", ".join(words[:3]) for name, words in THEMES.items()}
SPLIT = Splitter(TextRules(stop_words=frozenset({"the", "was", "a", "of", "to", "is"}), clean=True))


def reviews(size=400, seed=0):
    """Each has a clause on each of up to three themes."""
    random, rows = np.random.default_rng(seed), []
    for number in range(size):
        themes = random.permutation([*THEMES])[: random.integers(1, 4)]
        clauses = ["the {} {} was a {}".format(*random.choice(THEMES[t], 3, False)) for t in themes]
        text = clauses[0] + "".join(random.choice([". So ", ", but "]) + c for c in clauses[1:])
        rows.append((f"r{number}", f"É {text}.", {*themes}))
    return pd.DataFrame(rows, columns=["id", "text", "themes"]).set_index("id")


ROWS = reviews()


@pytest.fixture(scope="module")
def model():
    return topicscan.fit(ROWS.text, 4, seed_words=CODEBOOK, sentences=True)


def mentioned(model, texts=ROWS.text):
    names = model.mentions(texts).groupby("id").topic_name.agg(set)
    return [names.get(each, set()) for each in texts.index]


@pytest.mark.parametrize(
    "clauses",
    [
        ["Great crew", "awful food."],
        ["The crew was kind", "but the food was cold."],
        ["Mr. Lee paid 3.5 pounds.", "Never again!"],
        ["Bread and butter"],
        ["A long line that\nwraps here."],
        ["😀 café crème fine", "thé vert froid"],
    ],
)
def test_a_text_is_cut_where_a_reader_would_cut_it(clauses):
    text = "".join(each + (" " if each[-1] in ".!" else ", ") for each in clauses).strip(", ")
    assert SPLIT(pa.array([text])).texts.to_pylist() == [each.lstrip("😀 ") for each in clauses]


PIECES = [
    *" ,.!\n\r\0-(é😀。",
    "but ",
    "crew ",
    "food",
    "The ",
    "<b>",
    "&amp;",
    "http://a.b ",
    "食物",
]


@given(
    st.lists(st.none() | st.lists(st.sampled_from(PIECES), max_size=25).map("".join), min_size=1)
)
def test_clauses_lie_apart_in_the_text_as_given_whatever_its_neighbours(texts):
    found = SPLIT(pa.array(texts, pa.string()))
    spans = zip(found.rows, found.spans, strict=True)
    assert [texts[row][start:end] for row, (start, end) in spans] == found.texts.to_pylist()
    for row, text in enumerate(texts):
        own = found.spans[found.rows == row]
        assert (np.diff(own.ravel()) >= 0).all()
        assert own.tolist() == SPLIT(pa.array([text], pa.string())).spans.tolist()


def test_a_document_mentions_its_planted_themes_at_their_places(model):
    assert mentioned(model) == [*ROWS.themes]
    for each in model.mentions(ROWS.text).itertuples():
        words = {*ROWS.text[each.id][each.start : each.end].rstrip(".").split()}
        assert len(words & {*THEMES[each.topic_name]}) == 3
    counts = model.topics().set_index("topic_name").documents
    assert counts.to_dict() == ROWS.themes.explode().value_counts().to_dict()


def test_a_document_may_mention_nothing(model):
    texts = [None, "", "Zebras graze quietly.", "The comet left its orbit."]
    assert [*model.mentions(texts).id] == [3]
    assert [*model.label(texts).scan_status.eq("ok")] == [False, False, False, True]
    assert model.mentions([]).empty


def test_a_word_of_the_codebook_counts_beside_the_clauses_own_theme(model):
    found = model.mentions(["The stadium coach striker penalty had butter."])
    assert {*found.topic_name} == {"sport", "food"}


def test_a_stored_and_edited_model_keeps_its_mentions(model, tmp_path):
    model.edit(merge=[[0, 1]], drop=[2], names={0: "both"}).save(tmp_path / "model")
    names = {"sky": "both", "food": "both", "money": "money"}
    expected = [{names[each] for each in themes if each in names} for themes in ROWS.themes]
    assert mentioned(topicscan.load(tmp_path / "model")) == expected


def test_a_check_is_of_clauses_and_corrects_the_counts_of_documents(model):
    sheet = model.rows_to_check(ROWS.text, 150)
    wrong = (sheet.topic_name == "sky") & sheet.text.str.contains("comet")
    found = model.check(ROWS.text, sheet.assign(correct_topic=np.where(wrong, "none", "ok")))
    sky = found.set_index("topic_name").loc["sky"]
    has_sky = ROWS.themes.map(lambda themes: "sky" in themes)
    assert sky.documents == has_sky.sum()
    assert sky.low < (has_sky & ~ROWS.text.str.contains("comet")).mean() < sky.high < has_sky.mean()


def test_examples_and_splits_work_on_clauses(model):
    sheet = model.rows_to_check(ROWS.text, 200)
    is_new = (sheet.topic_name == "sky") & sheet.text.str.contains("comet")
    examples = sheet.assign(correct_topic=np.where(is_new, "comets", "ok"))
    taught = topicscan.fit(ROWS.text, earlier=model, examples=examples)
    has_comet = ROWS.text.str.contains("comet")
    assert np.mean([("comets" in names) for names in mentioned(taught)] == has_comet) > 0.95
    assert not {*taught.rows_to_check(ROWS.text).id} & {*sheet.id}

    split = topicscan.fit(ROWS.text, earlier=model, split={1: 2})
    assert len(split.topic_names) == 5
    assert mentioned(split.edit(merge=[[1, 4]], names={1: "food"})) == [*ROWS.themes]


def test_what_cannot_work_by_sentence_is_refused(model):
    with pytest.raises(InputError, match="sentences"):
        topicscan.fit([text.split() for text in ROWS.text], 4, sentences=True)
    with pytest.raises(InputError, match="sentences=True"):
        topicscan.fit(ROWS.text, 4).mentions(["comet"])


@pytest.mark.slow
def test_the_commands_give_a_row_for_each_document_and_count_mentions(cli, model, tmp_path):
    (inbox := tmp_path / "in").mkdir()
    ROWS[["text"]].reset_index().to_parquet(inbox / "a.parquet")
    (tmp_path / "book.txt").write_text("\n".join(map(": ".join, CODEBOOK.items())))
    learning = "--topics", 4, "--seed-words", tmp_path / "book.txt", "--sentences"
    cli("run", inbox, *learning, "--out", out := tmp_path / "out", "--export", out / "a.xlsx")
    learnt, sheets = topicscan.load(out / "model"), pd.read_excel(out / "a.xlsx", None)
    expected, counts = learnt.mentions(ROWS.text), ROWS.themes.explode().value_counts()
    pd.testing.assert_frame_equal(sheets["mentions"][[*expected]], expected, check_dtype=False)
    assert [*sheets["documents"].mentioned_topics.str.split("; ").map(set)] == [*ROWS.themes]
    assert [*sheets["topics"].documents[:4]] == [*counts[[*THEMES]]]
    page = content_of(out / "report.html")["corpus"]
    assert page["counts"] == [*counts[[*THEMES]]]
    assert {each["passage"] for own in page["examples"] for each in own} <= {
        *sheets["mentions"].sentence
    }

    scanning = "scan", inbox, "--model", out / "model", "--out"
    cli(*scanning, tmp_path / "nightly", "--incremental")
    cli(*scanning, tmp_path / "spark", "--where", "true")
    for folder in (out / "mixtures", tmp_path / "nightly", tmp_path / "spark"):
        rows = pd.read_parquet(folder).set_index("id").loc[ROWS.index]
        found = pd.DataFrame([each for own in rows.mentions for each in own])
        pd.testing.assert_frame_equal(found, expected[[*found]], check_dtype=False)
    assert json.loads((tmp_path / "nightly/_run.json").read_bytes())["rows_out"] == len(ROWS)

    cli("check", inbox, "--model", out / "model", "--rows", 50, "--out", tmp_path / "check.csv")
    pd.read_csv(tmp_path / "check.csv").assign(correct_topic="ok").to_csv(tmp_path / "read.csv")
    checking = "--checked", tmp_path / "read.csv", "--out", tmp_path / "counts.csv"
    cli("check", inbox, "--model", out / "model", *checking)
    assert [*pd.read_csv(tmp_path / "counts.csv").documents[:4]] == [*counts[[*THEMES]]]


def test_learn_suggests_the_flag_only_where_documents_have_several_subjects(cli, tmp_path):
    several = reviews(800).loc[lambda rows: rows.themes.map(len) > 1].text
    single = short_table(400)["text"].to_pandas()
    for name, texts in (("several", pd.concat([several[:400], single])), ("single", single)):
        pd.DataFrame({"text": [*texts]}).to_parquet(file := tmp_path / f"{name}.parquet")
        said = cli("learn", file, "--topics", 4, "--out", tmp_path / name).out
        assert ("--sentences" in said) == (name == "several")
