"""Check sheets as people fill them in, and the counts that they correct."""

import json

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

import topicscan
from tests.planted import short_table
from tests.report.test_report import content_of
from topicscan import InputError
from topicscan.input.small_tables import read_codebook
from topicscan.output.sheet_formats import guarded
from topicscan.topics.checks import corrected_shares
from topicscan.topics.codebook import text_keys
from topicscan_udfs.runtime.locations import local_location

ROWS = short_table(800).to_pandas()[["id", "text", "theme"]]
CODEBOOK = {"sky": "comet", "food": "oven", "sport": "referee", "money": "loan"}
# A reader who takes half of the rows about sport to be about money.
TRUTH = ROWS.theme.mask((ROWS.theme == "sport") & (ROWS.index % 2 == 0), "money")


@pytest.fixture(scope="module")
def model():
    return topicscan.fit(ROWS.text, seed_words=CODEBOOK)


@pytest.fixture
def sheet(model):
    rows = model.rows_to_check(ROWS.text)
    true = TRUTH[rows.id].to_numpy()
    return rows.assign(correct_topic=np.where(true == rows.topic_name, "ok", true))


@pytest.mark.parametrize("accuracy", [0, 0.5, 0.9])
def test_intervals_cover_the_truth_and_a_good_model_helps(accuracy):
    random, shares = np.random.default_rng(0), np.array([0.4, 0.3, 0.2, 0.08, 0.015, 0.005])
    true = random.choice(6, 50_000, p=shares)
    said = np.where(random.random(50_000) < accuracy, true, random.integers(6, size=50_000))
    truth, counted = np.bincount(true) / 50_000, np.bincount(said) / 50_000
    draws = random.integers(50_000, size=(500, 200))
    found = np.array([corrected_shares(counted, said[rows], true[rows]) for rows in draws])
    alone = np.array([np.bincount(true[rows], minlength=6) / 200 for rows in draws])
    np.testing.assert_allclose(found[:, 0].sum(axis=1), 1, atol=1e-5)
    assert ((found[:, 1] <= truth) & (truth <= found[:, 2])).mean(axis=0).min() >= 0.93
    most = {0: 1.03, 0.5: 0.95, 0.9: 0.6}[accuracy]
    assert abs(found[:, 0] - truth).mean() < most * abs(alone - truth).mean()


def test_a_class_that_the_model_lacks_gets_the_exact_binomial_interval():
    found = corrected_shares(np.array([1.0, 0]), np.zeros(200, int), (np.arange(200) < 7) * 1)
    np.testing.assert_allclose(found[1:, 1], binomtest(7, 200).proportion_ci(), atol=1e-9)


def test_counts_are_corrected(model, sheet):
    table = model.check(ROWS.text, sheet)
    assert [*table] == ["topic_name", "documents", "corrected_share", "low", "high"]
    assert table.documents.sum() == 800
    found, true = table.set_index("topic_name"), TRUTH.value_counts(normalize=True)
    assert ((found.low[true.index] <= true) & (true <= found.high[true.index])).all()
    assert found.high["sport"] < found.documents["sport"] / 800
    assert table.attrs["accuracy"] == sheet.correct_topic.eq("ok").mean()
    assert table.attrs["confusions"][0][:2] == ("sport", "money")
    assert table.attrs["recall"]["sport"] == table.attrs["precision"]["money"] == 1


def as_excel_saves_csv(frame, file):
    lines = frame.to_csv(sep=";", index=False).replace(";\n", "\n")
    file.write_text(f"Checked in May\n\n{lines}\n;;;\n", "utf-8-sig")


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("a.csv", as_excel_saves_csv),
        ("a.xlsx", lambda frame, file: frame.to_excel(file, startrow=2, startcol=1, index=False)),
        ("a.parquet", pd.DataFrame.to_parquet),
        ("a.jsonl", lambda frame, file: frame.to_json(file, orient="records", lines=True)),
    ],
)
def test_a_half_filled_sheet_in_any_form_and_case(model, sheet, tmp_path, name, save):
    wanted = model.check(ROWS.text, sheet[:100])
    sheet["correct_topic"] = sheet.correct_topic[:100].str.upper()
    save(sheet.rename(columns=str.title), tmp_path / name)
    pd.testing.assert_frame_equal(model.check(ROWS.text, tmp_path / name), wanted)


def test_another_name_is_a_new_class_and_an_old_one_is_still_known(model, sheet):
    sheet.loc[:9, "correct_topic"] = "Weather"
    renamed = model.edit(names={0: "Space"}, merge=[[2, 3]])
    found = renamed.check(ROWS.text, sheet).set_index("topic_name")
    assert [*found.index[-2:]] == ["Weather", "(no topic)"]
    assert found.documents["Weather"] == 0 < found.low["Weather"]
    assert found.attrs["accuracy"] == 0.95


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda s: s.correct_topic.replace("money", "monay"), "'monay'. Did you mean 'money'"),
        (lambda s: s.correct_topic.replace("ok", ""), "only wrong rows. Write 'ok'"),
        (lambda s: s.correct_topic.replace("ok", "yes"), "'yes' in correct_topic"),
        (lambda s: s.correct_topic.replace("money", "3"), "'3' in correct_topic"),
        (lambda s: s.correct_topic.where(s.topic_name < "sky"), "no random sample"),
        (lambda s: None, "Fill it in"),
    ],
)
def test_a_sheet_that_would_be_misread_is_refused(model, sheet, change, message):
    with pytest.raises(InputError, match=message):
        model.check(ROWS.text, sheet.assign(correct_topic=change))


@given(st.text())
def test_a_text_keeps_its_key_in_a_spreadsheet(text):
    saved = guarded(text).replace("\r\n", "\n").strip(" ")
    assert len({*text_keys(pa.array([text, saved]))}) == 1


@pytest.mark.parametrize("header", [[], [("Our codes",), (), ("Name", "Description")]])
def test_a_codebook_in_a_workbook(tmp_path, header):
    book = openpyxl.Workbook()
    for row in (*header, ("Delays", "Late: by an hour,\nor more"), (), ("Food, drink",)):
        book.active.append(row)
    book.save(tmp_path / "codes.xlsx")
    assert read_codebook(local_location(str(tmp_path / "codes.xlsx")), "utf-8") == {
        "Delays": "Late: by an hour, or more",
        "Food, drink": "Food, drink",
    }


@pytest.fixture
def export(model, tmp_path):
    """A CSV file with texts that a spreadsheet would change, and the model's folder."""
    texts = ROWS.text.mask(ROWS.index % 7 == 0, "=1+1 é😀\r\n" + ROWS.text + "; -it's ")
    ROWS.assign(body=texts)[["id", "body"]].to_csv(tmp_path / "in.csv", index=False)
    model.save(tmp_path / "model")
    return tmp_path / "in.csv", "--text-column", "body"


@pytest.mark.slow
def test_the_loop_by_the_commands(cli, attempt, model, export, tmp_path):
    first, file = ("--model", tmp_path / "model"), tmp_path / "check.xlsx"
    cli("check", *export, *first, "--out", file)
    book = openpyxl.load_workbook(file)
    [rule] = book["check"].data_validations.dataValidation
    assert (str(rule.sqref), rule.formula1) == ("D2:D201", "choices!$A$2:$A$7")
    assert [cell.value for cell in book["choices"]["A"]] == ["choice", "ok", "none", *CODEBOOK]
    true = TRUTH.set_axis(ROWS.id)
    for key, _, name, correct in book["check"].iter_rows(min_row=2):
        correct.value = "ok" if true[key.value] == name.value else true[key.value]
    book.save(file)
    assert (
        "Not even --overwrite"
        in attempt("check", *export, *first, "--out", file, "--overwrite").error
    )

    judged = cli("check", *export, *first, "--checked", file, "--out", tmp_path / "counts.csv")
    assert "of 200 checked rows" in judged.out
    assert "sport, which should be money" in judged.out
    texts = pd.read_csv(export[0], dtype=str).set_index("id").body
    wanted = model.check(texts, file)
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "counts.csv").iloc[:, :5], wanted)
    assert [*model.rows_to_check(texts).id] == [*pd.read_excel(file, dtype=str).id]
    cli("report", *export, *first, "--checked", file, "--out", tmp_path / "report.html")
    shown = content_of(tmp_path / "report.html")["corpus"]["checked"]["table"]
    assert [row["low"] for row in shown] == pytest.approx([*wanted.low])

    cli("learn", *export, "--from", first[1], "--examples", file, "--out", tmp_path / "second")
    second = "--model", tmp_path / "second"
    assert "cannot judge it" in attempt("check", *export, *second, "--checked", file).error
    cli("check", *export, *second, "--rows", 700, "--out", tmp_path / "fresh.csv")
    fresh = pd.read_csv(tmp_path / "fresh.csv", dtype=str)
    assert 500 < len(fresh) <= 600
    assert not {*fresh.id} & {*pd.read_excel(file, dtype=str).id}
    fresh.assign(correct_topic="ok").to_csv(tmp_path / "fresh.csv", index=False)
    judged = cli("check", *export, *second, "--checked", tmp_path / "fresh.csv")
    assert f"100% of {len(fresh)} checked rows" in judged.out


@pytest.mark.slow
def test_one_file_from_the_page_renames_drops_moves_and_splits(
    cli, attempt, model, export, tmp_path
):
    row = ROWS[ROWS.theme == "sky"].iloc[1]
    edits = {"format": "topicscan-edits", "format_version": 2, "model_id": model.model_id}
    edits |= {"drop": [1], "names": {"2": "Games"}, "moves": {row.id: 2}, "split": [3]}
    (file := tmp_path / "edits.json").write_text(json.dumps(edits))
    own = tmp_path / "model", "--edits", file, "--out", tmp_path / "edited"
    assert "topicscan learn INPUT --from MODEL --edits" in attempt("edit", "--model", *own).error
    cli("learn", *export, "--from", *own)
    edited = topicscan.load(tmp_path / "edited")
    assert edited.topic_names[:2] == ["sky", "Games"]
    assert len(edited.topic_names) > 3
    assert all(name.startswith("money: ") for name in edited.topic_names[2:])
    assert edited.label([row.text]).topic_name[0] == "Games"


@pytest.mark.slow
def test_a_codebook_gives_a_classifier_real_shares_and_it_can_be_checked(cli, export, tmp_path):
    (tmp_path / "codes.txt").write_text("sky: comets, rockets\nfood: oven\ngarden: tulips\n")
    out = tmp_path / "classifier"
    ran = cli("relevance", *export, "--class-words", tmp_path / "codes.txt", "--out", out)
    assert "No document of the sample matches 'garden'" in ran.err
    cli("classify", *export, "--model", out, "--out", tmp_path / "rows.xlsx")
    legend = pd.read_excel(tmp_path / "rows.xlsx", "classes").set_index("label").documents
    sizes = ROWS.theme.value_counts()
    assert legend.to_dict() == {
        "food": sizes["food"],
        "garden": 0,
        "sky": sizes["sky"],
        "(no label)": sizes["sport"] + sizes["money"],
    }
    assert not np.isnan(topicscan.load(out).infer(ROWS.text, min_confidence=0)).any()

    cli("check", *export, "--model", out, "--out", tmp_path / "check.csv")
    rows = pd.read_csv(tmp_path / "check.csv", dtype=str)
    themes = ROWS.theme.set_axis(ROWS.id)[rows.id].replace({"sport": "none", "money": "none"})
    rows.assign(correct_topic=[*themes]).to_csv(tmp_path / "check.csv", index=False)
    checked = "--model", out, "--checked", tmp_path / "check.csv"
    assert "right in 100% of 200" in cli("check", *export, *checked).out
    cli("report", *export, *checked, "--out", tmp_path / "report.html")


@pytest.mark.slow
def test_a_classifiers_labelled_rows_do_not_judge_it(cli, tmp_path):
    ROWS.assign(theme=ROWS.theme[:300]).to_parquet(corpus := tmp_path / "in.parquet")
    cli("relevance", corpus, "--label-column", "theme", "--out", tmp_path / "model")
    cli("check", corpus, "--model", tmp_path / "model", "--out", tmp_path / "check.csv")
    drawn = pd.read_csv(tmp_path / "check.csv").text
    assert len(drawn) == 200
    assert not {*drawn} & {*ROWS.text[:300]}


def test_blank_texts_are_counted_and_never_drawn(model, tmp_path):
    texts = [*ROWS.text, *[" "] * 200]
    model.rows_to_check(texts).assign(correct_topic="ok").to_csv(tmp_path / "a.csv", index=False)
    assert model.check(texts, tmp_path / "a.csv").corrected_share.iloc[-1] == pytest.approx(0.2)


def test_a_few_rows_may_be_skipped_but_not_most_of_the_right_ones(model, sheet):
    lone = sheet.assign(topic_name=["Odd", *sheet.topic_name[1:]])
    lone.loc[0, "correct_topic"] = None
    assert model.check(ROWS.text, lone).attrs["rows"] == 199
    sheet["correct_topic"] = sheet.correct_topic.mask(
        (sheet.correct_topic == "ok") & (sheet.index > 1)
    )
    with pytest.raises(InputError, match="only wrong rows"):
        model.check(ROWS.text, sheet)


def test_a_sheet_is_understood_after_a_name_was_typed_into_the_model(tmp_path):
    free = topicscan.fit(ROWS.text, 4)
    free.save(tmp_path / "model")
    (tmp_path / "model/names.json").write_text('{"0": "Mine"}')
    sheet = free.rows_to_check(ROWS.text).assign(correct_topic="ok")
    assert topicscan.load(tmp_path / "model").check(ROWS.text, sheet).attrs["accuracy"] == 1
