import json
from collections import Counter
from math import log, sqrt
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

import topicscan
from tests.planted import THEMES, planted_table
from topicscan.relevance import estimation as resemblance
from topicscan.relevance.estimation import contrast_scores
from topicscan_udfs.kernels.documents import from_lists

FIXTURES = Path(__file__).parents[1] / "fixtures"
OWN, COMMON = 12, 10  # words of each theme, and words that all themes use


def scores_of(rows, labels, words):
    return contrast_scores(from_lists(rows), csr_array(np.array(labels, bool)), words).toarray()


def short_texts(themes, labelled_themes, size=300):
    """Three words of a theme, two common ones and a typo. Ten texts of a theme have its label."""
    random, first_typo = np.random.default_rng(0), themes * OWN + COMMON
    rows = [
        [
            *(row % themes * OWN + random.choice(OWN, 3, replace=False)),
            *(themes * OWN + random.choice(COMMON, 2)),
            first_typo + row,
        ]
        for row in range(themes * size)
    ]
    labels = np.zeros((len(rows), themes), bool)
    labels[: 10 * themes] = np.tile(np.eye(themes), (10, 1))
    return rows, labels[:, :labelled_themes], first_typo + len(rows)


def test_scores_agree_with_the_formula_written_out():
    random = np.random.default_rng(1)
    rows = [random.integers(row % 3 * 3, row % 3 * 3 + 9, 8).tolist() for row in range(30)]
    labels = [[row % 3 == 0, row % 3 == 1, row % 3 == 2 or row < 4] for row in range(30)]
    having = Counter(word for row in rows for word in set(row))
    vectors = []
    for row in rows:
        raw = {word: (1 + log(n)) * log(1 + 30 / having[word]) for word, n in Counter(row).items()}
        vectors.append({word: raw[word] / sqrt(sum(x * x for x in raw.values())) for word in raw})
    expected = np.zeros((3, 15))
    for number, word in np.ndindex(expected.shape):
        members = [vector for vector, own in zip(vectors, labels, strict=True) if own[number]]
        found = [vector[word] for vector in members if word in vector]
        excess = len(found) / having[word] - len(members) / 30
        expected[number, word] = sum(found) * (len(found) - 0.9) * max(excess, 0)
    assert scores_of(rows, labels, 15) == pytest.approx(expected / expected.sum(1, keepdims=True))


@pytest.mark.parametrize("themes", [3, 6], ids=["all labelled", "half of them unlabelled"])
def test_ten_short_texts_find_their_themes_words_even_those_that_they_lack(themes):
    rows, labels, words = short_texts(themes, 3)
    rows[: 10 * themes] = [[word for word in row if word % OWN] for row in rows[: 10 * themes]]
    for number, scores in enumerate(scores_of(rows, labels, words)):
        assert {*np.argsort(-scores)[:OWN]} == {*range(number * OWN, (number + 1) * OWN)}
        assert not scores[themes * OWN + COMMON :].any()


def test_typos_are_left_out_without_unlabelled_rows_too():
    rows, labels, words = short_texts(3, 3, size=10)
    scores = scores_of(rows, labels, words)
    assert (scores.argmax(axis=1) // OWN).tolist() == [0, 1, 2]
    assert not scores[:, 3 * OWN + COMMON :].any()


def test_a_class_of_one_document_has_keywords():
    scores = scores_of([[0, 1, 1], [0, 2]], np.eye(2), 3)
    assert scores.tolist() == [[0, pytest.approx(1), 0], [0, 0, pytest.approx(1)]]


def test_a_label_that_every_document_has_gets_keywords():
    assert scores_of([[0, 1], [0, 2]], [[1, 1], [1, 0]], 3)[0].argmax() == 0


def test_the_size_of_a_block_changes_nothing(monkeypatch):
    whole = scores_of(*short_texts(3, 3, size=40))
    monkeypatch.setattr(resemblance, "_BLOCK_CELLS", 21)
    assert np.array_equal(scores_of(*short_texts(3, 3, size=40)), whole)


@given(
    st.lists(
        st.tuples(st.lists(st.integers(0, 5), max_size=6), st.tuples(*[st.booleans()] * 3)),
        min_size=1,
        max_size=8,
    )
)
def test_a_classs_weights_sum_to_one_or_it_has_none(documents):
    with np.errstate(all="raise"):
        scores = scores_of(*zip(*documents, strict=True), 6)
    assert (scores >= 0).all()
    assert {*scores.sum(axis=1).round(9)} <= {0, 1}


def printed(cli, model, *flags):
    return json.loads(cli("keywords", "--model", model, "--json", *flags).out)["keywords"]


@pytest.mark.parametrize("name", ["relevance-v1", "relevance-v2"])
@pytest.mark.parametrize("flags", [[], ["--paper"]], ids=["model", "paper"])
def test_a_stored_model_gives_its_stored_scores_or_the_papers(cli, name, flags):
    folder = FIXTURES / name
    words = pd.read_parquet(folder / "vocabulary.parquet")["word"].tolist()
    stored = pd.read_parquet(folder / "keywords.parquet")
    weights = csr_array((stored["score"], (stored["class"], stored["word"]))).toarray()
    if flags:
        weights = topicscan.load(folder).topic_word
    lines = cli("keywords", "--model", folder, "--top", 3, *flags).out.splitlines()
    listed = printed(cli, folder, "--top", 3, *flags).values()
    for found, row, line in zip(listed, weights, lines[:-1], strict=True):
        assert [each["weight"] for each in found] == pytest.approx(np.sort(row)[::-1][:3])
        assert [row[words.index(each["word"])] for each in found] == pytest.approx(
            [each["weight"] for each in found]
        )
        assert line.split()[1:] == [each["word"] for each in found]


@pytest.mark.parametrize("flags", [[], ["--set", "relevance.keywords=roles"]])
def test_only_the_default_learns_a_keyword_from_unlabelled_rows(spark, cli, tmp_path, flags):
    rows = planted_table(200, 0).to_pandas()
    is_unlabelled = rows.groupby("theme").cumcount() >= 10
    rows.loc[is_unlabelled & (rows["theme"] == "sport"), "text"] += " offside"
    rows.assign(theme=rows["theme"].mask(is_unlabelled)).to_parquet(tmp_path / "rows.parquet")
    quick = ["--set", "relevance.sweeps=16", "--set", "learn.sweeps=10", "--no-clean"]
    arguments = [tmp_path / "rows.parquet", "--label-column", "theme", *quick, *flags]
    cli("relevance", *arguments, "--out", tmp_path / "model")
    found = {each["word"] for each in printed(cli, tmp_path / "model", "--top", 9)["sport"]}
    assert found >= {*THEMES["sport"]}
    assert ("offside" in found) == (not flags)
