"""Moves and splits, which the page notes for `learn`, and the corrected counts."""

import pytest
from playwright.sync_api import expect

import topicscan
from tests.browser.pages import data_of, drop, load, row, save, visit_every_tab, with_data
from tests.planted import short_table

ROWS = short_table(400).to_pandas()


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    folder, model = tmp_path_factory.mktemp("taught"), topicscan.fit(ROWS.text, 4)
    sheet = model.rows_to_check(ROWS.text, 100).assign(correct_topic="ok")
    sheet.loc[:9, "correct_topic"] = "<i>Weather</i>"
    model.report(folder / "report.html", ROWS.text, checked=sheet)
    return with_data(folder / "report.html", folder, idsAreOfInput=True)


def test_a_move_and_a_mark_are_saved_loaded_and_undone(show, file, tmp_path):
    page, moved = show(file), data_of(file)["corpus"]["examples"][0][0]["id"]
    row(page, 0).click()
    page.locator(".move").first.click()
    page.click('dialog [value="2"]')
    expect(page.locator(".example").first).to_contain_text("Moved to 2")
    for topic in (1, 3):
        row(page, topic).click()
        page.click("#mark")
    drop(page, 3)
    saved = save(page, tmp_path / "edits.json")
    assert (saved["moves"], saved["split"], saved["drop"]) == ({moved: 2}, [1], [3])

    page.click("nav [value=edits]")
    expect(page.locator(".steps")).to_contain_text("topicscan learn INPUT --from MODEL --edits")
    page.click("text=Remove all edits")
    expect(page.locator(".steps")).to_contain_text("topicscan edit --model")
    load(page, tmp_path / "edits.json")
    assert save(show(file), tmp_path / "again.json") == saved
    page.click("#undo")
    assert save(page, tmp_path / "none.json")["moves"] == {}


@pytest.mark.parametrize("width", [1400, 375])
def test_the_corrected_counts(show, file, width):
    page = show(file, width)
    visit_every_tab(page)
    page.click("nav [value=counts]")
    expect(page.locator("main")).to_contain_text("right in 90.0% of 100 checked rows")
    expect(page.locator("tr", has_text="<i>Weather</i>").first).to_contain_text(" to ")
