"""The page reads a query as the model's own tokeniser reads a text."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from playwright.sync_api import expect

import topicscan
from tests.browser.pages import drop, listed, rename, report_on
from tests.planted import THEMES, planted_table

SUBJECTS = [
    ["exchange rate", "currency", "euro", "dollar", "café", "Straße", "İstanbul", "ΟΔΟΣ"],
    ["top-up", "wallet", "fee", "charged", "study", "running", "John's", "caring"],
    ["C++", "C#", ".NET", "ASP.NET", "XR-200", "XR-200-B", "hadoop-2.7", "mp3"],
    ["航班延误", "行李丢失", "退款", "客服电话", "水", "ｆｕｌｌ", "co\u00adoperate", "l'homme"],
]
QUERIES = [
    *(word for words in SUBJECTS for word in words),
    *("Exchange-Rate", "exchange, rate", "exchange the rate", "rates exchanged", "top up", "the"),
    *("fees", "feel", "studies", "run", "car", "cared", "currencies", "charges", "John’s", "don't"),
    *("c++17", "C#.NET", "java.net.Socket", "xr-200", "XR-999", "XR-200-big", "XR 200", "2024"),
    *("cafe\u0301", "CAFÉ", "STRASSE", "οδος", "我的行李丢失了", "航班delay", "c", "everywhere1"),
]


def texts_about(subjects):
    random = np.random.default_rng(0)
    return [
        ", the ".join(random.choice(subjects[row % len(subjects)], 12)) + f" Everywhere1 {row}."
        for row in range(240)
    ]


def tokenised(model, queries):
    """By the real tokeniser: each query's known words, as the model shows them."""
    vocabulary = model._model.vocabulary
    documents = vocabulary.lexicon.tokeniser()(pa.array(queries)).documents
    parts = np.split(documents.words, documents.offsets[1:-1])
    return [[vocabulary.words[word] for word in part] for part in parts]


def read_in_page(page, queries):
    return page.evaluate(
        """(queries) => queries.map((query) => readText(query)
            .filter(({ term }) => term != null).map(({ term }) => spellings[term]))""",
        queries,
    )


@pytest.mark.parametrize(
    "rules",
    [
        {},
        {"phrases": True},
        {"clean": False, "numbers": True, "min_length": 1},
        {"min_length": 4, "language": ["fr"]},
    ],
    ids=str,
)
def test_a_query_is_read_as_the_tokeniser_reads_it(show, tmp_path, rules):
    report = report_on(tmp_path, texts_about(SUBJECTS), 4, max_doc_share=0.9, **rules)
    truth = tokenised(report.model, QUERIES)
    assert sum(map(bool, truth)) > 30
    read = read_in_page(show(report.file), QUERIES)
    assert dict(zip(QUERIES, read, strict=True)) == dict(zip(QUERIES, truth, strict=True))


@pytest.fixture(scope="module")
def stemmed(tmp_path_factory):
    folder, rules = tmp_path_factory.mktemp("stemmed"), {"stem": True, "phrases": True}
    return report_on(folder, texts_about(SUBJECTS), 4, max_doc_share=0.9, **rules)


def main_topic(model, word):
    return model.topic_word[:, model.vocabulary.index(word)].argmax()


def test_a_query_finds_its_topic_and_the_page_says_how(show, stemmed):
    page = show(stemmed.file)
    for query, word, remark in [
        ("exchange rates", "exchange rate", "Showing “exchange rate” for “rates”"),
        ("rate", "exchange rate", "found."),
        ("top-up", "top", "skips “up”, which is a stop word"),
        ("fees", "fee", "Showing “fee” for “fees”"),
        ("studies", "study", "Showing “study”"),
        ("run", "running", "Showing “running”"),
        ("charging", "charged", "Showing “charged”"),
        ("xr-200-b", "xr-200-b", "found."),
        ("cafe", "café", "Showing “café”"),
        ("CURR", "currency", "Showing “currency”"),
        ("丢失的行李", "行李 丢失", "found."),
        ("wallet zebra", "wallet", "“zebra” is not among"),
    ]:
        page.fill("#search", query)
        expect(page.locator("#list-note")).to_contain_text(remark)
        assert next(iter(listed(page))) == main_topic(stemmed.model, word), query
    page.fill("#search", "everywhere1")
    expect(page.locator("#list-note")).to_contain_text("which is in too many documents")
    page.fill("#search", "(")
    expect(page.locator("#list-note")).to_have_text("No topic found.")


def test_an_exact_name_comes_first(show, stemmed):
    page, holder = show(stemmed.file), main_topic(stemmed.model, "top")
    partly, nearly, exactly = (topic for topic in range(4) if topic != holder)
    names = {holder: "Wallets", partly: "Top up fails", nearly: "top up", exactly: "Top-up"}
    for topic, name in names.items():
        rename(page, topic, name)
    page.fill("#search", "top-UP")
    assert [*listed(page)] == [exactly, nearly, partly, holder]


def test_after_a_drop_a_search_stays_among_its_results(show, stemmed):
    page = show(stemmed.file)
    first, *_, last = listed(page)
    for topic in (first, last):
        rename(page, topic, f"Zebra {topic}")
    page.fill("#search", "zebra")
    drop(page, first)
    assert [*listed(page)] == [last]
    expect(page.locator("#name")).to_have_value(f"Zebra {last}")


def test_a_dropped_topics_word_is_not_given_to_one_that_hardly_has_it(show, tmp_path):
    texts = planted_table(400)["text"].to_pylist()
    model = topicscan.fit(texts, 4, learner="themes", settings={"text.max_doc_share": 0.9})
    model.report(tmp_path / "whole.html")
    model.edit(drop=[int(main_topic(model, "comet"))]).report(tmp_path / "edited.html")
    whole, edited = show(tmp_path / "whole.html"), show(tmp_path / "edited.html")
    drop(whole, main_topic(model, "comet"))
    for page in (whole, edited):
        page.fill("#search", "comet")
        expect(page.locator("#list-note")).to_contain_text("“comet” are in dropped topics")
        assert sum(map(int, re.findall(r"has (\d+)%", page.inner_text("#topic-list")))) < 30


def test_ready_tokens_are_not_split(show, tmp_path):
    subjects = [["New York", "U.S.", "a-b"], THEMES["food"]]
    report = report_on(tmp_path, [subjects[row % 2] * 3 for row in range(60)], 2)
    page = show(report.file)
    for query, word in [("New York", "New York"), ("u.s.", "U.S."), ("oven flour", "oven")]:
        page.fill("#search", query)
        assert next(iter(listed(page))) == main_topic(report.model, word)


def test_real_queries_are_read_as_the_tokeniser_reads_them(show, public_data, tmp_path):
    texts = pd.read_parquet(public_data / "short" / "banking.parquet").text.tolist()
    report, queries = report_on(tmp_path, texts[:6000], 10, phrases=True), texts[-2000:]
    pairs = zip(
        read_in_page(show(report.file), queries), tokenised(report.model, queries), strict=True
    )
    assert np.mean([read == truth for read, truth in pairs]) > 0.98


def test_other_forms_of_real_words_find_the_word_that_the_model_shows(show, public_data, tmp_path):
    texts = pd.read_parquet(public_data / "short" / "banking.parquet").text.tolist()
    report = report_on(tmp_path, texts[:6000], 10, stem=True)
    words = sorted({*re.findall("[a-z]+", " ".join(texts).lower())})
    shown = zip(words, tokenised(report.model, words), strict=True)
    forms = {word: own[0] for word, own in shown if len(own) == 1 and own != [word]}
    found = show(report.file).evaluate(
        "(forms) => forms.map((form) => soughtIn(form)[0].found.map((at) => words.texts[at]))",
        [*forms],
    )
    assert len(forms) > 100
    assert np.mean([word in own for word, own in zip(forms.values(), found, strict=True)]) > 0.9
