import csv
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import topicscan
from tests.browser.pages import data_of, drop, merge, row, visit_every_tab, with_data
from tests.browser.test_legibility import LEGIBLE, illegible
from tests.conftest import exit_code
from tests.planted import THEMES, planted_table
from tests.report.test_report import FIXTURES
from topicscan.registry import read_model
from topicscan.report.content import content
from topicscan.report.formats import page as page_of
from topicscan.topics.provenance import Provenance
from topicscan_udfs.runtime.locations import local_location

MARKUP = "</script><!--<script>alert(1)</script><img src=x onerror=alert(2)>\u2028$data 😀"


@pytest.fixture(scope="module")
def folder(spark, tmp_path_factory):
    """A run in which every text, id, label, and a column's name, holds markup."""
    folder, frame = tmp_path_factory.mktemp("run"), planted_table(400).to_pandas()
    frame["text"] = "😀</script><!--<b>\u2028 " + frame.text
    frame["id"] = MARKUP + frame.id
    frame["<i>"] = MARKUP + frame.theme
    frame["year"] = 2000 + frame.index // 40
    frame.loc[0, "year"] = None
    frame.to_parquet(folder / "in.parquet")
    options = ["--topics", 4, "--sweeps", 60, "--by", "<i>", "--time-column", "year"]
    options += ["--set", "text.max_doc_share=0.9"]
    assert exit_code("run", folder / "in.parquet", *options, "--out", folder) == 0
    return folder


@pytest.mark.parametrize("width", [1400, 320])
def test_text_stays_text_and_the_right_words_are_coloured(show, folder, width):
    page = show(folder / "report.html", width)
    visit_every_tab(page)
    texts = pd.read_parquet(folder / "in.parquet").set_index("id").text
    example = page.locator(".example").first
    text = texts[example.locator(".note bdi").text_content()]
    assert example.locator(".passage").text_content() == text
    marked = [word.lower() for word in example.locator("mark").all_text_contents()]
    [own] = [words for words in THEMES.values() if page.inner_text(".word >> nth=0") in words]
    assert marked == [word for word in text.lower().strip(".").split() if word in own]
    assert illegible(page) == LEGIBLE
    assert page.locator(".category-bars bdi").first.text_content().startswith(MARKUP)
    expect(page.locator(".left-out")).to_have_text("Left out: 1 row with no time.")
    expect(page.locator(".chart").first.locator("circle")).to_have_count(10)
    page.click("nav [value=trends]")
    assert illegible(page) == LEGIBLE


def test_trends_follow_a_merge_and_a_drop(show, folder):
    page, frame = show(folder / "report.html"), pd.read_parquet(folder / "in.parquet")
    top = topicscan.load(folder / "model").label(frame.text).top_topic.to_numpy()
    drop(page, 0)
    merge(page, 1, 3)
    expect(page.locator(".heading .figures")).to_contain_text(f"about {np.isin(top, [1, 3]).sum()}")
    bars = page.locator(".category-bars > div")
    for label, own in pd.Series(top).groupby(frame["<i>"]):
        if size := (own != 0).sum():
            shown = bars.filter(has_text=label[len(MARKUP) :])
            expect(shown).to_contain_text(f"{own.isin([1, 3]).sum()} of {size}")
    visit_every_tab(page)


def sizes_listed(page):
    """The documents and the share in each line of the list, those under it too."""
    lines = page.locator(".topic-row, .rest").all()
    return [
        (
            int(line.locator(".documents").inner_text().lstrip("≈\xa0")),
            line.locator(".share").inner_text(),
        )
        for line in lines
    ]


def test_the_list_equals_a_pivot_of_the_rows_and_accounts_for_them_all(show, six, tmp_path):
    texts = [*six.texts[:150], *["zebra"] * 30, *[None] * 20]
    six.model.report(tmp_path / "a.html", texts)
    pivot = six.model.label(texts).top_topic.value_counts().tolist()
    page = show(tmp_path / "a.html")
    assert sizes_listed(page) == [(count, f"{count / 200:.1%}") for count in [*pivot, 50]]
    expect(page.locator("#totals")).to_contain_text("with no topic50")
    drop(page, 0)
    merge(page, 1, 2)
    assert sum(count for count, _ in sizes_listed(page)) == 200


def test_a_model_alone_counts_its_sample_and_an_old_one_only_its_words(show, six, tmp_path):
    six.model.edit(merge=[[0, 1]], drop=[2]).report(tmp_path / "a.html")
    top = six.model.label(six.texts).top_topic.replace(1, 0)
    page = show(tmp_path / "a.html")
    counts = [count for count, _ in sizes_listed(page)]
    assert counts == [*top[top != 2].value_counts(), (top == 2).sum()]
    expect(page.locator("#list-note")).to_contain_text("the model's sample of 300 rows")
    topicscan.load(FIXTURES / "lda-v1").report(tmp_path / "old.html")
    page = show(tmp_path / "old.html")
    expect(page.locator("#list-note")).to_contain_text("By share of the words, not of documents")
    expect(page.locator(".documents, #no-topic")).to_have_count(0)
    visit_every_tab(page)


def test_trends_say_how_many_rows_got_no_topic(cli, show, folder, tmp_path):
    frame = pd.read_parquet(folder / "in.parquet")[1:]
    frame.loc[[45, 46, 399], "text"] = "zebra"
    frame.to_parquet(corpus := tmp_path / "in.parquet")
    options = ["--model", folder / "model", "--time-column", "year", "--out", tmp_path / "a.html"]
    cli("report", corpus, *options)
    page = show(tmp_path / "a.html", address="#tab=trends")
    expect(page.locator(".left-out")).to_have_text("Left out: 3 rows with no topic.")
    expect(page.locator("tfoot td")).to_have_text([*"0200000001"])


def test_the_policy_lets_the_page_load_nothing(show, folder):
    page = show(folder / "report.html")
    blocked = page.evaluate(
        """new Promise((done) => {
            addEventListener("securitypolicyviolation", (event) => done(event.effectiveDirective));
            fetch("data:,").then(() => done("nothing"), () => {});
        })"""
    )
    assert blocked == "connect-src"
    page.close()
    show.faults.clear()


def test_search_and_the_map_lead_to_a_topic(show, folder):
    page, model = show(folder / "report.html"), topicscan.load(folder / "model")
    topic = model.topic_word[:, model.vocabulary.index("garlic")].argmax()
    page.fill("#search", "GARL")
    expect(page.locator(".topic-row").first).to_have_attribute("data-topic", str(topic))
    page.click(f'.tile.found[data-topic="{topic}"]')
    expect(page.locator("#name")).to_have_value(model.topic_names[topic])
    assert {*page.locator(".word").all_text_contents()[:8]} == {*THEMES["food"]}
    page.fill("#search", "zebra")
    expect(page.locator(".topic-row")).to_have_count(0)
    expect(page.locator(".searching .tile:not(.found)")).to_have_count(4)


def test_quality_shows_the_curves_and_the_warnings(show, folder, tmp_path):
    model = read_model(local_location(str(folder / "model")))
    counts = model.topics.counts[:, [0, 0, 1, 2, 3]].multiply([[1, 1, 1, 1, 1e-4]]).tocsr()
    measured = [
        {"rows": 50, "direction": np.eye(4)[subject].tolist(), "all_links": 100, "links": links}
        for subject, links in [
            *[(0, [(0, 50), (1, 50)])] * 2,
            *((subject, [(subject + 1, 100)]) for subject in (1, 2, 3)),
        ]
    ]
    provenance = {
        "evidence": {"version": 2, "structure": (2, 3), "topics": measured},
        "convergence": [{"sweep": sweep, "perplexity": 99 / sweep} for sweep in (1, 2, 3)],
        "candidates": [
            {"topics": k, "perplexity": 40 / k, "median_npmi": -0.1, "chosen": k == 5}
            for k in (2, 5)
        ],
    }
    topics = model.topics._replace(counts=counts, alpha=np.ones(5))
    made = content(replace(model, topics=topics, provenance=Provenance(**provenance)), None, None)
    (tmp_path / "a.html").write_bytes(page_of(made))
    page = show(tmp_path / "a.html")
    page.click("nav [value=quality]")
    for problem in ("Near duplicate: 2 topics. ", "Dead: 1 topic. "):
        expect(page.locator(".problems b", has_text=problem)).to_have_count(1)
    expect(page.locator("[aria-label=Convergence] circle")).to_have_count(3)
    expect(page.locator("[aria-label=Perplexity] .chosen")).to_have_text("5 topics: 8")
    page.click("th >> text=Share")
    expect(page.locator("#sort-share")).to_be_focused()
    expect(page.locator("table:has(#sort-share) tbody tr").first).to_contain_text("dead")


def test_the_verdict_the_warnings_and_the_filters_are_shown_as_given(show, six, tmp_path):
    data = data_of(six.file)
    data["verdict"] = {"grade": "poor", "sentences": ["One.", MARKUP], "command": "x MODEL MODELS"}
    data["commands"]["model"] = "'my $& model'"
    data["warningKinds"]["odd"] = {"name": "odd one", "advice": "Look twice."}
    data["topics"][2] |= {"warnings": ["odd"], "reasons": ["It is upside down."]}
    data["corpus"] |= {"where": "a < 2", "dropped": 7, "rows": data["corpus"]["documents"] + 7}
    file = with_data(six.file, tmp_path, **data | {"learntWhere": MARKUP})
    page = show(file, address="#tab=quality")
    verdict = page.locator("main .card").first
    assert verdict.locator("h2, p, code").all_text_contents() == [
        "Verdict: poor",
        f"One. {MARKUP}",
        "x 'my $& model' MODELS",
    ]
    assert page.locator("header code").all_text_contents() == [MARKUP, "a < 2"]
    expect(page.locator("main")).to_contain_text("7 of 307 rows belonged mostly to topics that")
    expect(page.locator("main")).not_to_contain_text("had no known word")
    page.click(".problems li:has-text('It is upside down.') a")
    expect(page.locator(".heading .warning")).to_have_text(
        "Odd one. It is upside down. Look twice."
    )
    expect(row(page, 2).locator(".badge")).to_have_text("odd one")


def test_the_slider_ranks_words_by_relevance(show, thousand):
    model = thousand.model._model
    phi, topic = model.topic_word(), model.shares().argmax()
    page = show(thousand.file, address=f"#topic={topic}")
    is_used = model.topics.counts[:, [topic]].toarray().ravel() > 0
    for weight in (0, 0.3, 1):
        page.fill("[type=range]", str(weight))
        relevance = np.log(phi[topic]) - (1 - weight) * np.log(model.shares() @ phi)
        shown = [*map(model.vocabulary.words.index, page.locator(".word").all_text_contents())]
        np.testing.assert_allclose(
            relevance[shown], np.sort(relevance[is_used])[::-1][:10], atol=2e-3
        )


def exported(page):
    page.click("nav [value='wrong labels']")
    with page.expect_download() as download:
        page.click("#export-wrong-labels")
    with open(download.value.path(), encoding="utf-8-sig", newline="") as file:
        return [*csv.DictReader(file)]


def test_a_relevance_model_shows_keywords_and_the_wrong_label(cli, show, tmp_path):
    frame = planted_table(200).to_pandas()
    frame.loc[3, "theme"] = "food"
    frame["theme"] += MARKUP
    frame.to_parquet(corpus := tmp_path / "in.parquet")
    cli("relevance", corpus, "--label-column", "theme", "--out", tmp_path / "model")
    cli("report", corpus, "--model", tmp_path / "model", "--out", tmp_path / "a.html")
    page = show(tmp_path / "a.html")
    visit_every_tab(page)
    assert {word.lower() for word in page.locator("mark").all_text_contents()} >= {*THEMES["food"]}
    page.click("nav [value=keywords]")
    keywords = page.locator("tbody tr", has_text="sport").locator(".chips > *").all_text_contents()
    assert {*keywords[:8]} == {*THEMES["sport"]}
    phone = show(tmp_path / "a.html", 320, "#tab=keywords")
    assert phone.locator(".scroll").first.evaluate("each => each.scrollWidth <= each.clientWidth")
    page.click("nav [value='wrong labels']")
    cells = page.locator("tbody tr").first.locator("td").all_text_contents()
    assert cells[:2] + cells[3:] == ["00003", f"food{MARKUP}", f"sky{MARKUP}", frame.text[3]]

    private = ["--no-snippets", "--out", tmp_path / "b.html"]
    cli("report", corpus, "--model", tmp_path / "model", *private)
    assert frame.text[3][:30] not in (tmp_path / "b.html").read_text("utf-8")
    visit_every_tab(private := show(tmp_path / "b.html"))
    assert [*exported(private)[0]] == ["id", "label", "label_probability", "suggested_label"]

    row = {"label": '=1,"é"', "suggested": "a;@b", "probability": 1e-7, "text": "x\ny"}
    many = {"total": 250, "rows": [row | {"id": f"{-number}"} for number in range(250)]}
    rows = exported(show(with_data(tmp_path / "a.html", tmp_path, wrongLabels=many)))
    assert [[*each.values()] for each in rows] == [
        [f"{-number}", '\'=1,"é"', "1e-7", "a;'@b", "x\ny"] for number in range(250)
    ]

    unasked = show(with_data(tmp_path / "a.html", tmp_path, labelsWereGiven=False))
    expect(unasked.locator("nav button")).to_have_text(["Classes", "Keywords"])
    expect(unasked.locator("header")).not_to_contain_text("doubted")
