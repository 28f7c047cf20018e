"""Reports made with no JVM, and what a user does in them."""

import json
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
from playwright.sync_api import expect

import topicscan
from topicscan.api import TopicModel
from topicscan.report.formats import page as page_of


class Report(NamedTuple):
    model: TopicModel
    texts: list[str]
    file: Path


def report_on(folder, texts, topics, **settings):
    keyed = {f"text.{key}": value for key, value in settings.items()}
    model = topicscan.fit(texts, topics, learner="lda", settings={"learn.sweeps": 30} | keyed)
    model.report(folder / "report.html", texts)
    return Report(model, texts, folder / "report.html")


def planted_report(folder, topics):
    """Each text draws its words from one stretch of a long ring of them."""
    random, size = np.random.default_rng(0), max(300, 3 * topics)
    starts = 8 * random.integers(0, topics, (size, 1))
    numbers = (random.zipf(1.3, (size, 60)) + starts) % (8 * topics)
    return report_on(folder, [" ".join(f"word{n}" for n in row) for row in numbers], topics)


def data_of(file):
    return json.loads(re.search(r'id="data">(.*?)</script>', file.read_text("utf-8"))[1])


def with_data(file, folder, **changes):
    """A copy of a report in which some of the data is different."""
    (folder / "changed.html").write_bytes(page_of(data_of(file) | changes))
    return folder / "changed.html"


def row(page, topic):
    return page.locator(f'.topic-row[data-topic="{topic}"]')


def listed(page):
    """The name of each topic in the list, by its number, from the top down."""
    pairs = page.locator(".topic-row").evaluate_all(
        "rows => rows.map((row) => [+row.dataset.topic, row.querySelector('bdi').textContent])"
    )
    return dict(map(tuple, pairs))


def rename(page, topic, name):
    row(page, topic).click()
    page.fill("#name", name)
    page.press("#name", "Enter")


def merge(page, topic, *others):
    row(page, topic).click()
    page.click("#merge")
    for other in others:
        page.check(f'dialog [value="{other}"]')
    page.click("#confirm-merge")


def drop(page, topic):
    row(page, topic).click()
    page.click("#drop")


def save(page, file):
    with page.expect_download() as download:
        page.click("#save")
    assert download.value.suggested_filename == "edits.json"
    download.value.save_as(file)
    page.click("nav [value=topics]")
    return json.loads(file.read_text("utf-8"))


def load(page, file):
    """Returns what the page says about it."""
    page.click("nav [value=edits]")
    with page.expect_file_chooser() as chooser:
        page.click("#load")
    chooser.value.set_files(file)
    expect(page.locator("#message")).to_contain_text(file.name)
    message = page.locator("#message p").text_content()
    page.click("nav [value=topics]")
    return message


def visit_every_tab(page):
    for tab in page.locator("nav button").all()[::-1]:
        tab.click()
        expect(page.locator("main .card").first).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        assert not page.locator("img, main script, main i").count()
        text = page.locator("body").inner_text()
        assert not any(slip in text for slip in ("NaN", "undefined", "null", "false", "[object"))
