import json
import shutil

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.sparse import csr_array

from tests.conftest import exit_code
from tests.planted import THEMES, planted_table
from tests.relevance.test_commands import QUICK
from topicscan.input.source import Source
from topicscan.registry import read_model
from topicscan.relevance.estimation import meant_classes
from topicscan.report.notes import with_texts
from topicscan.sections import InputSettings
from topicscan_udfs.relevance.classifier import NO_CLASS, verdicts_of
from topicscan_udfs.runtime.locations import local_location

# By row: the label that it is given, and its true one.
PLANTED = {3: ("money", "sky"), 130: ("sprot", "sport"), 131: ("sprot", "sport")}


@pytest.fixture(scope="module")
def learnt(spark, tmp_path_factory):
    """The file has no ids. Row 70 has a rare label of its own, which is no misspelling."""
    folder = tmp_path_factory.mktemp("wrong")
    rows = planted_table(240).to_pandas().drop(columns="id")
    rows.loc[[*PLANTED, 70], "theme"] = [*(given for given, _ in PLANTED.values()), "baking"]
    rows.to_csv(folder / "in.csv", index=False)
    flags = [
        "--label-column",
        "theme",
        "--keep",
        "Text",
        "--keep",
        "theme",
        *QUICK,
        "--out",
        folder / "model",
    ]
    assert exit_code("relevance", folder / "in.csv", *flags) == 0
    return folder / "model", rows


def page_rows(spark, folder, file, **reading):
    model = read_model(location := local_location(str(folder)))
    source = Source.open(spark, str(file), InputSettings(**reading))
    wrong = with_texts(source.corpus, model.wrong_labels(location), source.derives_ids)
    return json.loads(json.dumps(model.report_content(wrong)))["wrongLabels"]["rows"]


def test_a_misspelt_rare_label_is_listed_with_the_one_that_was_meant(learnt):
    wrong = pd.read_parquet(learnt[0] / "_wrong_labels")
    assert sorted(wrong[["id", "label", "suggested_label"]].values.tolist()) == sorted(
        [f"in.csv#{row}", *labels] for row, labels in PLANTED.items()
    )
    for table in ("_wrong_labels", "_documents"):  # The released columns, and no more.
        assert not [name for name in pd.read_parquet(learnt[0] / table) if "hash" in name]


def test_the_review_has_the_kept_columns_but_not_the_text(learnt):
    for table in ("_wrong_labels", "_documents"):
        assert [*pd.read_parquet(learnt[0] / table)][:3] == ["id", "theme", "label"]


def test_a_text_is_its_own_documents_after_the_file_has_lost_rows(spark, learnt, tmp_path):
    model, rows = learnt
    rows.drop([0, 130]).to_csv(tmp_path / "in.csv", index=False)
    shown = {row["id"]: row for row in page_rows(spark, model, tmp_path / "in.csv")}
    assert shown["in.csv#3"].keys() == {"id", "label", "suggested", "probability", "text"}
    assert shown["in.csv#130"]["text"] is None
    for row in (3, 131):
        assert shown[f"in.csv#{row}"]["text"][:200] == rows["text"][row][:200]


def test_a_page_has_more_wrong_labels_than_an_older_model_kept_hashes_for(
    spark, learnt, tmp_path, monkeypatch
):
    model = shutil.copytree(learnt[0], tmp_path / "model")
    few, shown = (pd.read_parquet(model / "_wrong_labels" / name) for name in ("", "_shown"))
    more = few.iloc[[-1] * 200].assign(id=[f"more{number}" for number in range(200)])
    shutil.rmtree(model / "_wrong_labels")
    (model / "_wrong_labels/_shown").mkdir(parents=True)
    for name, table in (("a", few), ("b", more), ("_shown/a", shown)):
        table.to_parquet(model / f"_wrong_labels/{name}.parquet", index=False)
    rows = page_rows(spark, model, learnt[0].parent / "in.csv")
    assert (len(rows), sum(row["text"] is not None for row in rows)) == (203, 3)
    monkeypatch.setattr("topicscan.relevance.model.MOST_SHOWN", 150)
    assert len(page_rows(spark, model, learnt[0].parent / "in.csv")) == 150


def test_a_model_without_hashes_quotes_only_by_the_inputs_own_ids(spark, learnt, tmp_path):
    model, rows = shutil.copytree(learnt[0], tmp_path / "model"), learnt[1]
    shutil.rmtree(model / "_wrong_labels/_shown")
    named = rows.assign(id=[f"in.csv#{row}" for row in rows.index])

    def texts(table, name, **reading):
        table.to_csv(tmp_path / name, index=False)
        return {row["text"] for row in page_rows(spark, model, tmp_path / name, **reading)}

    assert texts(rows[1:], "in.csv") == {None}
    assert texts(named, "other.csv") == {None}
    assert texts(named.rename(columns={"id": "key"}), "in.csv", id_column="key") == {None}
    assert {text[:99] for text in texts(named[1:], "in.csv")} == {
        rows["text"][row][:99] for row in PLANTED
    }


@pytest.mark.parametrize(
    ("rare", "common", "is_meant"),
    [
        *(("sprot", "sport", True), ("spor", "sport", True), ("sporrt", "sport", True)),
        *(("SPORT", "sport", True), ("top-up", "Top up", True), ("dgo", "dog", True)),
        *(("dlivery_dely", "delivery_delay", True), ("spurs", "sport", False)),
        *(("oat", "oak", False), ("tier 2", "tier 1", False), (1001, 1002, False)),
    ],
)
def test_which_spellings_are_slips(rare, common, is_meant):
    labels = pa.array([rare, common])
    assert meant_classes(labels, np.array([2, 50])).tolist() == [1 if is_meant else -1, -1]
    for sizes in ([20, 50], [100, 1000]):
        assert meant_classes(labels, np.array(sizes)).tolist() == [-1, -1]


@pytest.mark.parametrize(
    ("probabilities", "meant", "suggested"),
    [
        ([0.9, 0.05, 0.8, 0.1], NO_CLASS, 2),  # a plausible rival, though not the most probable
        ([0.9, 0.05, 0.1, 0.1], NO_CLASS, 1),  # a lesser label, which stays
        ([0.9, 0.001, 0.1, 0.1], NO_CLASS, NO_CLASS),
        ([0.9, 0.001, 0.8, 0.4], 3, 3),
        ([0.9, 0.001, 0.8, 0.01], 3, 2),  # spelt alike, but the text does not suit
        ([0.9, 0.001, 0.1, 0.1], 0, NO_CLASS),  # The document has the right spelling as well.
    ],
)
def test_the_suggestion_for_the_second_of_two_labels(probabilities, meant, suggested):
    given, meant = csr_array([[True, True, False, False]]), np.array([-1, meant, -1, -1])
    verdicts = verdicts_of(np.array([probabilities]), given, np.array([0]), np.array([1]), meant)
    assert verdicts.best_class.tolist() == [suggested]


@pytest.mark.slow
@pytest.mark.parametrize("sampled", [1000, 120])
def test_no_suggestion_is_a_label_that_the_document_has(cli, tmp_path, sampled):
    one, other = (planted_table(300, n).to_pandas().sample(frac=1, random_state=n) for n in (0, 1))
    tags = [sorted({*pair}) for pair in zip(one["theme"], other["theme"], strict=True)]
    added = {row: min(THEMES.keys() - tags[row]) for row in range(0, 300, 60)}
    tags = [[*own, added[row]] if row in added else own for row, own in enumerate(tags)]
    texts = one["text"].to_numpy() + other["text"].to_numpy()
    pd.DataFrame({"id": range(300), "text": texts, "tags": tags}).to_parquet(tmp_path / "in.pq")
    flags = ["--label-column", "tags", *QUICK, "--set", f"relevance.labelled_docs={sampled}"]
    cli("relevance", tmp_path / "in.pq", "--format", "parquet", *flags, "--out", tmp_path / "m")
    for row in pd.read_parquet(tmp_path / "m/_documents").itertuples():
        assert row.suggested_label not in {*tags[row.id]} - {row.label}
    wrong = pd.read_parquet(tmp_path / "m/_wrong_labels")
    assert {*zip(wrong["id"], wrong["label"], strict=True)} & added.items()


@pytest.mark.slow
def test_a_searchs_guesses_are_not_called_wrong_labels(cli, learnt, tmp_path):
    rows = planted_table(400).to_pandas()
    rows.loc[[150, 350], "text"] += " comet" * 30
    rows.to_parquet(tmp_path / "in.parquet")
    (tmp_path / "words.txt").write_text("sky: comet\nfood: oven\nsport: referee\nmoney: bank\n")
    flags = ["--class-words", tmp_path / "words.txt", *QUICK, "--out", tmp_path / "model"]
    assert "wrong" not in cli("relevance", tmp_path / "in.parquet", *flags).out.split("\n")[-2]
    assert pd.read_parquet(tmp_path / "model/_wrong_labels").empty
    # An earlier release left a list there.
    shutil.copytree(
        learnt[0] / "_wrong_labels", tmp_path / "model/_wrong_labels", dirs_exist_ok=True
    )
    for folder, were_given, total in ((tmp_path / "model", False, 0), (learnt[0], True, 3)):
        model = read_model(location := local_location(str(folder)))
        content = model.report_content(model.wrong_labels(location))
        assert (content["labelsWereGiven"], content["wrongLabels"]["total"]) == (were_given, total)
