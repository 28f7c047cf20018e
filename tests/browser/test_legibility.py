"""Contrast, wrapping and tooltips, in every view of a page that has a bit of everything."""

import numpy as np
import pytest

from tests.browser.pages import data_of, drop, merge, rename, with_data

LONG_NAME = "Flights delayed or cancelled at short notice: Flugverspätungsentschädigungsverordnung"

# Each visible text, with its colour and the backgrounds behind it from the top down.
TEXTS = """() => {
    const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
    const channels = (colour) => [...colour.match(/[\\d.]+/g).map(Number), 1].slice(0, 4);
    const found = [];
    while (walker.nextNode()) {
        const { data: text, parentElement: node } = walker.currentNode;
        if (!text.trim() || !node.checkVisibility()) continue;
        const layers = [];
        let opacity = 1;
        for (let each = node; each; each = each.parentElement) {
            layers.push(channels(getComputedStyle(each).backgroundColor));
            opacity *= getComputedStyle(each).opacity;
        }
        const ink = channels(getComputedStyle(node)[node.ownerSVGElement ? "fill" : "color"]);
        found.push([text, [...ink.slice(0, 3), ink[3] * opacity], layers]);
    }
    return found;
}"""

# The texts that reach beyond a box that hides them, beyond their tile, or beyond the window.
CUT_TEXTS = """() => {
    const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
    const [cut, range] = [[], new Range()];
    while (walker.nextNode()) {
        const { data: text, parentElement: node } = walker.currentNode;
        if (!text.trim() || !node.checkVisibility()) continue;
        if (node.matches("textarea") && node.scrollHeight > node.clientHeight + 1) cut.push(text);
        range.selectNode(walker.currentNode);
        const own = range.getBoundingClientRect();
        for (let each = node; each && own.width; each = each.parentElement) {
            const [box, { overflowX }] = [each.getBoundingClientRect(), getComputedStyle(each)];
            if (each.matches(".scroll, .pinned")) break;
            const isTile = each.matches(".tile, .region");
            const bounds = isTile || overflowX !== "visible" || each === document.body;
            const isOutside = own.right > box.right + 1 || (isTile && own.bottom > box.bottom + 1);
            if (bounds && isOutside && !node.ownerSVGElement) cut.push(text);
        }
    }
    return cut;
}"""


def luminance(layers):
    """As WCAG 2 defines it, of layers of RGBA over white."""
    colour = np.full(3, 255.0)
    for *own, alpha in reversed(layers):
        colour = alpha * np.array(own) + (1 - alpha) * colour
    colour /= 255
    linear = np.where(colour <= 0.04045, colour / 12.92, ((colour + 0.055) / 1.055) ** 2.4)
    return linear @ [0.2126, 0.7152, 0.0722]


def contrast(ink, layers):
    darker, lighter = sorted([luminance([ink, *layers]), luminance(layers)])
    return (lighter + 0.05) / (darker + 0.05)


def illegible(page):
    """What is too faint for WCAG AA, is cut, or has a tooltip."""
    page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
    texts = page.evaluate(TEXTS)
    assert len(texts) > 20
    faint = [text for text, ink, layers in texts if contrast(ink, layers) < 4.5]
    tips = page.locator("[title]").evaluate_all("all => all.map((each) => each.title)")
    return {"faint": faint, "cut": page.evaluate(CUT_TEXTS), "tips": tips}


LEGIBLE = {"faint": [], "cut": [], "tips": []}


def test_the_check_sees_faint_and_cut_text(show, six):
    assert contrast([118, 118, 118, 1], []) == pytest.approx(4.54, abs=0.01)  # WCAG's darkest grey
    page = show(six.file)
    page.evaluate(
        """Object.assign(document.querySelector("h1").style,
            { color: "#888", width: "40px", overflow: "hidden", whiteSpace: "nowrap" })"""
    )
    title = [page.inner_text("h1")]
    assert illegible(page) == {"faint": title, "cut": title, "tips": []}


@pytest.mark.parametrize(("width", "grade"), [(1400, "good"), (320, "mixed"), (700, "poor")])
def test_every_view_is_legible(show, forty, tmp_path, width, grade):
    data = data_of(forty.file)
    data["topics"][3] |= {"warnings": ["junk"], "reasons": ["Its words are fragments."]}
    data["groups"][0]["name"] = LONG_NAME
    data["corpus"] |= {"where": "status = 'open'", "dropped": 3}
    data["verdict"] |= {"grade": grade, "command": "topicscan edit --model MODEL --drop 3"}
    page = show(with_data(forty.file, tmp_path, **data), width)
    for step in (
        lambda: None,
        lambda: page.click("#as-topics"),
        lambda: rename(page, 3, LONG_NAME),
        lambda: page.click("#merge"),
        lambda: page.keyboard.press("Escape"),
        lambda: page.click("nav [value=quality]"),
        lambda: page.click("nav [value=topics]"),
        lambda: drop(page, 2),
        lambda: (page.click("#as-groups"), page.click("#merge-groups")),
        lambda: merge(
            page,
            0,
            page.locator(".topic-row:not([data-topic='0'])").first.get_attribute("data-topic"),
        ),
        lambda: page.fill("#search", "word17"),
        lambda: page.click("nav [value=edits]"),
    ):
        step()
        assert illegible(page) == LEGIBLE
