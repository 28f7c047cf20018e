"""A graph model's tab, on a real treebank and on chains of neighbours."""

import json

import pandas as pd
import pyarrow.parquet as pq
import pytest
from playwright.sync_api import expect

from tests.browser.pages import visit_every_tab
from tests.browser.test_legibility import LEGIBLE, illegible
from tests.conftest import exit_code
from tests.planted import THEMES, sentence_table

THEME_WORDS = {word for words in THEMES.values() for word in words}


@pytest.fixture(scope="module")
def chains(spark, tmp_path_factory):
    folder = tmp_path_factory.mktemp("chains")
    pq.write_table(sentence_table(150), corpus := folder / "in.parquet")
    assert exit_code("parse", corpus, "--parser", "neighbours", "--out", folder / "graphs") == 0
    return folder


def provenance(model):
    return json.loads((model / "manifest.json").read_text())["provenance"]


def test_a_graph_model_shows_its_relations_and_coloured_documents(cli, show, chains, tmp_path):
    graphs, model = chains / "graphs", tmp_path / "model"
    options = ["--topics", 4, "--sweeps", 40, "--rounds", 2, "--set", "gtrf.tolerance=0"]
    cli("gtrf", graphs, *options, "--out", model)
    relations = pd.read_parquet(model / "relations.parquet").nlargest(1, "link_count")
    for source in (chains / "in.parquet", graphs):
        cli("report", source, "--model", model, "--out", tmp_path / "a.html", "--overwrite")
        page = show(tmp_path / "a.html")
        visit_every_tab(page)
        page.click("nav [value=relations]")
        expect(page.locator("#relations .number").first).to_have_text(f"{relations.rho.item():.2f}")
        words = {word.lower() for word in page.locator("mark").all_text_contents()}
        assert words - {"shared"} <= THEME_WORDS
        expect(page.locator("mark.shade-1").first).to_be_visible()
        expect(page.locator("main")).to_contain_text("colours come in runs")
        page.click("nav [value=quality]")
        rounds = provenance(model)["perplexities"]
        expect(page.locator("[aria-label=Convergence] circle")).to_have_count(len(rounds))
        expect(page.locator("main")).to_contain_text("had not converged, so raise --rounds")


def test_the_captions_are_true_of_a_converged_model_with_no_coupling(cli, show, chains, tmp_path):
    graphs, model = chains / "graphs", tmp_path / "model"
    options = ["--topics", 4, "--sweeps", 40, "--coupling", "none", "--set", "gtrf.tolerance=0.5"]
    cli("gtrf", graphs, *options, "--out", model)
    cli("report", graphs, "--model", model, "--out", tmp_path / "a.html")
    page = show(tmp_path / "a.html", address="#tab=relations")
    expect(page.locator("main")).to_contain_text("The links play no part")
    expect(page.locator("main")).not_to_contain_text("runs")
    page.click("nav [value=quality]")
    rounds = len(provenance(model)["perplexities"])
    expect(page.locator("main")).to_contain_text(f"It converged after {rounds} rounds")
    expect(page.locator("main")).not_to_contain_text("--rounds")


def test_every_relation_of_a_treebank_is_explained(cli, show, public_data, tmp_path):
    graphs, model = tmp_path / "graphs", tmp_path / "model"
    treebank = public_data / "ud-ewt" / "en_ewt-ud-dev.conllu"
    cli("parse", treebank, "--parser", "conllu", "--keep", "text", "--out", graphs)
    cli("gtrf", graphs, "--topics", 6, "--sweeps", 40, "--rounds", 2, "--out", model)
    cli("report", graphs, "--model", model, "--out", tmp_path / "a.html")
    page = show(tmp_path / "a.html", 320)
    visit_every_tab(page)
    page.click("nav [value=relations]")
    while (more := page.locator("#relations + .action")).is_visible():
        more.click()
    stored = pd.read_parquet(model / "relations.parquet").set_index(["relation", "indirect"])
    rows = [each.splitlines() for each in page.locator("#relations li").all_inner_texts()]
    assert len(rows) == 40
    meanings = {}
    for title, meaning, rho in ([line for line in lines if line] for lines in rows):
        name, _, links = title.partition(" · ")
        own = stored.loc[name.removesuffix(", indirect"), name.endswith(", indirect")]
        assert (links.split()[0], rho) == (f"{own.link_count:,.0f}", f"{own.rho:.2f}")
        meanings[name] = meaning
    assert meanings["amod"] == "An adjective of a noun: crude oil"
    marked = {word.lower() for word in page.locator("mark").all_text_contents()}
    known = {word for words in pd.read_parquet(graphs).words.dropna() for word in words}
    assert len(marked) > 20
    assert marked <= known
    assert illegible(page) == LEGIBLE
