"""The keyboard, the address, and how much work a key causes."""

import pytest
from playwright.sync_api import expect

from tests.browser.pages import listed, merge, row, visit_every_tab


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def heading(page):
    return page.locator("#topic-heading")


def test_the_list_of_a_thousand_is_one_stop_for_tab(show, thousand):
    assert thousand.file.stat().st_size < 5e6
    page = show(thousand.file)
    expect(page.locator(".tile")).to_have_count(1000)
    page.click("#as-topics")
    press(page, "Tab", "End")
    last = [*listed(page)][999]
    expect(row(page, last)).to_be_focused()
    expect(row(page, last)).to_be_in_viewport()
    expect(heading(page)).to_have_text(f"Topic {last}")
    press(page, "Home", "Tab")
    expect(page.locator("#name")).to_be_focused()
    visit_every_tab(page)


def test_topics_can_be_found_renamed_merged_and_dropped_by_keyboard(show, six):
    page = show(six.file)
    order = [*listed(page)]
    page.focus("#search")
    press(page, "ArrowDown", "Home", "ArrowDown", "ArrowDown", "ArrowUp", "F2")
    page.keyboard.type("Keyed in")
    press(page, "Enter")
    expect(row(page, order[1])).to_be_focused()
    expect(row(page, order[1])).to_contain_text("Keyed in")
    press(page, "Enter", "Tab", "Tab", "Tab", "Enter", "ArrowDown", "Space", "Enter")
    expect(page.locator(".parts li")).to_have_count(2)
    expect(page.locator("#merge")).to_be_focused()
    press(page, "Tab", "Tab", "Enter")
    assert len(listed(page)) == 4
    press(page, "Escape")
    expect(page.locator("[aria-selected=true]")).to_be_focused()
    press(page, "Control+Z", "Home", "ArrowUp")
    page.keyboard.type("keyed\n")
    expect(page.locator("#name")).to_have_value("Keyed in")


@pytest.mark.parametrize("width", [1400, 320])
def test_arrow_keys_keep_the_whole_row_in_the_window(show, forty, width):
    page = show(forty.file, width)
    page.set_viewport_size({"width": width, "height": 560})
    page.click("#as-topics")
    press(page, "Tab", "Home")
    for key in [*["ArrowDown"] * 12, "End", "PageUp", "Home"]:
        press(page, key)
        expect(page.locator("[aria-selected=true]")).to_be_in_viewport(ratio=0.99, timeout=500)


def test_arrow_keys_open_and_close_a_group(show, forty):
    page = show(forty.file)
    group = page.locator(".group-row").first
    group.focus()
    press(page, "ArrowRight", "ArrowRight")
    expect(page.locator("[aria-level='2']").first).to_be_focused()
    press(page, "ArrowLeft", "ArrowLeft")
    expect(group).to_be_focused()
    expect(page.locator("[aria-level='2']")).to_have_count(0)


def test_back_and_links_lead_to_the_tab_and_the_topic(show, six):
    page = show(six.file, address="#tab=topics&topic=3")
    expect(heading(page)).to_have_text("Topic 3")
    row(page, 1).click()
    press(page, "End", "Home")  # These take the place of that click.
    top = next(iter(listed(page)))
    page.click("nav [value=quality]")
    expect(
        show(six.file, address="#" + page.url.partition("#")[2]).locator(".verdict")
    ).to_be_visible()
    page.click("tbody td:first-child a[href$='topic=5']")
    expect(heading(page)).to_be_focused()
    page.go_back()
    expect(page.locator("nav [aria-current=true]")).to_have_text("Quality")
    for topic in (top, 3):
        page.go_back()
        expect(heading(page)).to_have_text(f"Topic {topic}")
    merge(page, 2, 4)
    expect(heading(show(six.file, address="#tab=topics&topic=4"))).to_have_text("Topic 2")


def test_a_link_to_a_topic_opens_its_group(show, forty):
    page = show(forty.file, address="#tab=topics&topic=39")
    expect(row(page, 39)).to_have_attribute("aria-selected", "true")


@pytest.mark.parametrize("address", ["#tab=nothing&topic=6", "#topic=-1&group=0", "#%E0%A4%A"])
def test_a_wrong_address_opens_the_first_view(show, six, address):
    expect(heading(show(six.file, address=address))).to_have_text(
        heading(show(six.file)).inner_text()
    )


COUNT_NODES = """() => {
    const sizeOf = (node) => 1 + (node.querySelectorAll?.("*").length ?? 0);
    window.made = 0;
    new MutationObserver((changes) => changes.forEach(({ addedNodes }) =>
        addedNodes.forEach((node) => window.made += sizeOf(node))
    )).observe(document.body, { subtree: true, childList: true });
}"""
NODES_MADE = """async () => {
    for (const _ of "ab") await new Promise(requestAnimationFrame);
    return [window.made, window.made = 0][0];
}"""


def test_a_key_makes_few_nodes_among_a_thousand_topics(show, thousand):
    """The whole list has about nine thousand nodes, and the map over a thousand."""
    page = show(thousand.file)
    page.click("#as-topics")
    press(page, "Tab", "End", "F2")
    page.evaluate(NODES_MADE)
    page.evaluate(COUNT_NODES)
    for key in "Name":
        press(page, key)
        assert 0 < page.evaluate(NODES_MADE) < 20
    page.focus("#search")
    for key in [*"word1", *["Backspace"] * 5]:
        press(page, key)
        assert 0 < page.evaluate(NODES_MADE) < 500
