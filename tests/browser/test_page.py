import json
import shutil
import time
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from playwright.sync_api import expect

import topicscan
from tests.conftest import exit_code
from tests.planted import THEMES, planted_table, sentence_table
from topicscan.engine.locations import local_location
from topicscan.registry import read_model
from topicscan.report.content import content
from topicscan.report.page import page as page_of

MARKUP = "</script><!--<script>alert(1)</script><img src=x onerror=alert(2)>\u2028$data 😀"
THEME_WORDS = {word for words in THEMES.values() for word in words}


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


def visit_every_tab(page):
    for tab in page.locator("nav button").all()[::-1]:
        tab.click()
        expect(page.locator("main .card").first).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        assert not page.locator("img, main script, main i").count()
        text = page.locator("body").inner_text()
        assert not any(slip in text for slip in ("NaN", "undefined", "null", "false", "[object"))


@pytest.mark.parametrize("width", [1400, 380])
def test_text_stays_text_and_the_right_words_are_coloured(show, folder, width):
    page = show(folder / "report.html", width)
    visit_every_tab(page)
    texts = pd.read_parquet(folder / "in.parquet").set_index("id").text
    example = page.locator(".example").first
    text = texts[example.locator("bdi").text_content()]
    assert example.locator(".passage").text_content() == text
    marked = [word.lower() for word in example.locator("mark").all_text_contents()]
    assert marked == [word for word in text.lower().strip(".").split() if word in THEME_WORDS]
    assert page.locator("#categories .clip").first.text_content().startswith(MARKUP)
    expect(page.locator(".left-out")).to_have_text("Left out: 1 row with no time.")
    expect(page.locator(".chart circle")).to_have_count(10)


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
    page.click(f'.tile:not(.faded)[data-topic="{topic}"]')
    expect(page.locator("#name")).to_have_value(model.topic_names[topic])
    assert {*page.locator(".word").all_text_contents()[:8]} == {*THEMES["food"]}
    page.fill("#search", "zebra")
    expect(page.locator(".topic-row")).to_have_count(0)
    expect(page.locator(".tile.faded")).to_have_count(4)


def test_a_new_name_goes_back_into_the_model(cli, show, folder, tmp_path):
    page = show(folder / "report.html")
    page.click('.topic-row[data-topic="2"]')
    page.fill("#name", name := '</script> "Café" 😀')
    expect(page.locator('.topic-row[data-topic="2"]')).to_contain_text(name)
    shutil.copytree(folder / "model", tmp_path / "model")
    with page.expect_download() as download:
        page.click("text=Download names.json")
    download.value.save_as(tmp_path / "model" / download.value.suggested_filename)
    names = topicscan.load(folder / "model").topic_names
    assert topicscan.load(tmp_path / "model").topic_names == [*names[:2], name, names[3]]

    cli("report", "--model", tmp_path / "model", "--out", tmp_path / "alone.html")
    page = show(tmp_path / "alone.html")
    expect(page.locator('.topic-row[data-topic="2"]')).to_contain_text(name)
    visit_every_tab(page)


def test_quality_shows_the_curves_and_the_warnings(show, folder, tmp_path):
    model = read_model(local_location(str(folder / "model")))
    counts = model.topics.counts[:, [0, 0, 1, 2, 3]].multiply([[1, 1, 1, 1, 1e-4]]).tocsr()
    provenance = {
        "convergence": [{"sweep": sweep, "perplexity": 99 / sweep} for sweep in (1, 2, 3)],
        "candidates": [
            {"topics": k, "perplexity": 40 / k, "median_npmi": -0.1, "chosen": k == 5}
            for k in (2, 5)
        ],
    }
    topics = model.topics._replace(counts=counts, alpha=np.ones(5))
    made = content(replace(model, topics=topics, provenance=provenance), None, None)
    (tmp_path / "a.html").write_bytes(page_of(made))
    page = show(tmp_path / "a.html")
    page.click("nav [value=quality]")
    expect(page.locator(".problems b")).to_have_text(
        ["2 near duplicate topics. ", "1 dead topic. "]
    )
    expect(page.locator("[aria-label=Convergence] circle")).to_have_count(3)
    expect(page.locator("[aria-label=Perplexity] .chosen")).to_have_text("5 topics: 8")
    page.click("th >> text=Share")
    expect(page.locator("tbody tr").first).to_contain_text("dead")


@pytest.fixture(scope="module")
def thousand(spark, tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("thousand"), np.random.default_rng(0)
    numbers = (random.zipf(1.3, (3000, 80)) + random.integers(0, 1000, (3000, 1)) * 8) % 8000
    texts = [" ".join(f"word{number}" for number in row) for row in numbers]
    frame = pd.DataFrame({"id": range(3000), "text": texts, "year": 1970 + np.arange(3000) % 55})
    frame.to_parquet(folder / "in.parquet")
    options = ["--topics", 1000, "--sweeps", 10, "--time-column", "year", "--by", "id"]
    assert exit_code("run", folder / "in.parquet", *options, "--out", folder) == 0
    return folder


def test_a_thousand_topics_stay_small_and_quick(show, thousand):
    assert (thousand / "report.html").stat().st_size < 5e6
    started = time.monotonic()
    page = show(thousand / "report.html")
    expect(page.locator(".tile")).to_have_count(1000)
    page.click('.topic-row[data-topic="999"]')
    expect(page.locator(".heading")).to_contain_text("Topic 999")
    assert time.monotonic() - started < 10
    visit_every_tab(page)


def test_the_slider_ranks_words_by_relevance(show, thousand):
    model, page = (
        read_model(local_location(str(thousand / "model"))),
        show(thousand / "report.html"),
    )
    phi, topic = model.topic_word(), model.shares().argmax()
    page.click(f'.topic-row[data-topic="{topic}"]')
    is_used = model.topics.counts[:, [topic]].toarray().ravel() > 0
    for weight in (0, 0.3, 1):
        page.fill("[type=range]", str(weight))
        relevance = np.log(phi[topic]) - (1 - weight) * np.log(model.shares() @ phi)
        shown = [*map(model.vocabulary.words.index, page.locator(".word").all_text_contents())]
        np.testing.assert_allclose(
            relevance[shown], np.sort(relevance[is_used])[::-1][:10], atol=2e-3
        )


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
    page.click("nav [value='wrong labels']")
    cells = page.locator("tbody tr").first.locator("td").all_text_contents()
    assert cells[:2] + cells[3:] == ["00003", f"food{MARKUP}", f"sky{MARKUP}", frame.text[3]]

    private = ["--no-snippets", "--out", tmp_path / "b.html"]
    cli("report", corpus, "--model", tmp_path / "model", *private)
    assert frame.text[3][:30] not in (tmp_path / "b.html").read_text("utf-8")
    visit_every_tab(show(tmp_path / "b.html"))


def test_a_graph_model_shows_its_relations_and_coloured_documents(cli, show, tmp_path):
    pq.write_table(sentence_table(150), corpus := tmp_path / "in.parquet")
    graphs, model = tmp_path / "graphs", tmp_path / "model"
    cli("parse", corpus, "--parser", "neighbours", "--out", graphs)
    cli("gtrf", graphs, "--topics", 4, "--sweeps", 40, "--rounds", 2, "--out", model)
    relations = pd.read_parquet(model / "relations.parquet").nlargest(1, "link_count")
    rounds = json.loads((model / "manifest.json").read_text())["provenance"]["perplexities"]
    for source in (corpus, graphs):
        cli("report", source, "--model", model, "--out", tmp_path / "a.html", "--overwrite")
        page = show(tmp_path / "a.html")
        visit_every_tab(page)
        page.click("nav [value=relations]")
        expect(page.locator("#relations .number").first).to_have_text(f"{relations.rho.item():.2f}")
        words = {word.lower() for word in page.locator("mark").all_text_contents()}
        assert words - {"shared"} <= THEME_WORDS
        expect(page.locator("mark.shade-1").first).to_be_visible()
        page.click("nav [value=quality]")
        expect(page.locator("[aria-label=Convergence] circle")).to_have_count(len(rounds))
