"""No reload, second tab, refusal or wrong file loses an edit."""

import json

import pytest
from playwright.sync_api import expect

from tests.browser.pages import drop, listed, load, merge, rename, row, save

BLOCKED = """Object.defineProperty(window, "localStorage", {
    get() { throw new DOMException("Access is denied", "SecurityError") }
})"""
FULL = """Storage.prototype.setItem = () => { throw new DOMException("", "QuotaExceededError") }"""
ASKS_BEFORE_LEAVING = "!dispatchEvent(new Event('beforeunload', { cancelable: true }))"


def test_names_from_an_earlier_visit_are_saved_with_the_later_ones(show, six, tmp_path):
    page = show(six.file)
    for topic in range(3):
        rename(page, topic, f"Name {topic}")
    save(page, tmp_path / "first.json")
    page.close()
    page = show(six.file)
    rename(page, 3, "Name 3")
    assert save(page, tmp_path / "second.json")["names"] == {f"{n}": f"Name {n}" for n in range(4)}


def test_a_name_that_is_still_being_typed_survives_a_reload(show, six):
    page = show(six.file)
    row(page, 2).click()
    page.fill("#name", "Half a na")
    page.reload()
    expect(page.locator("#name")).to_have_value("Half a na")


def test_another_models_edits_stay_out(show, six, forty, tmp_path):
    page = show(six.file)
    rename(page, 0, "Of the six")
    save(page, tmp_path / "edits.json")
    other = show(forty.file)
    assert "for another model" in load(other, tmp_path / "edits.json")
    other.click("#as-topics")
    assert listed(other) == dict(enumerate(forty.model.topic_names))


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (b'{"format": "topicscan-edits", "merge": [[1, ', "damaged"),
        (b"\xff\xfe\x00", "damaged"),
        (b"null", "not a file of topicscan's edits"),
        (b'{"0": "An old names.json"}', "not a file of topicscan's edits"),
        ({"format_version": 3}, "version"),
        ({"merges": [[1, 2]]}, "unknown key"),
        ({"merge": [1, 2]}, "list of lists"),
        ({"merge": [[1]]}, "two topics or more"),
        ({"merge": [[1, 6]]}, "no topic 6"),
        ({"merge": [[1, 2]], "drop": [2]}, "topic 2 is merged or dropped twice"),
        ({"drop": ["1"]}, 'no topic "1"'),
        ({"drop": [*range(6)]}, "drops every topic"),
        ({"names": ["A"]}, "must be an object"),
        ({"names": {"__proto__": "A"}}, "no topic __proto__"),
        ({"names": {"0": "Fine", "1": 5}}, "name of topic 1 is not text"),
    ],
)
def test_a_bad_file_is_refused_and_changes_nothing(show, six, tmp_path, change, reason):
    start = {"format": "topicscan-edits", "format_version": 1, "model_id": six.model.model_id}
    file = tmp_path / "bad.json"
    file.write_bytes(change if isinstance(change, bytes) else json.dumps(start | change).encode())
    page = show(six.file)
    rename(page, 4, "Mine")
    before = listed(page)
    assert reason in load(page, file)
    assert listed(page) == before


@pytest.mark.parametrize("storage", ["", BLOCKED, FULL], ids=["kept", "blocked", "full"])
def test_a_refused_download_does_not_count_as_saved(browser, six, tmp_path, storage):
    with browser.new_context(offline=True, accept_downloads=False) as context:
        page = context.new_page()
        page.add_init_script(storage)
        page.goto(six.file.as_uri())
        assert not page.evaluate(ASKS_BEFORE_LEAVING)
        rename(page, 1, "Precious")
        with page.expect_download() as download:
            page.click("#save")
        assert download.value.failure()
        expect(page.locator("#message")).to_contain_text("Check that it arrived")
        assert page.evaluate(ASKS_BEFORE_LEAVING) == bool(storage)
        if storage:
            expect(page.locator("#notices")).to_contain_text("does not let the page keep")
        else:
            page.reload()
        page.click("text=If the download is refused")
        (file := tmp_path / "copied.json").write_text(page.inner_text("details code"))
        assert six.model.edit(edits=file).topic_names[1] == "Precious"
        load(page, file)  # Now the page has seen that a file holds them.
        assert not page.evaluate(ASKS_BEFORE_LEAVING)


def test_two_tabs_share_their_edits(show, six, tmp_path):
    first, second = show(six.file), show(six.file)
    rename(first, 0, "From the first")
    expect(row(second, 0)).to_contain_text("From the first")
    merge(second, 1, 2)
    expect(row(first, 2)).to_have_count(0)
    drop(first, 5)
    expect(row(second, 5)).to_have_count(0)
    saved = save(second, tmp_path / "edits.json")
    assert (saved["merge"], saved["drop"], saved["names"]["0"]) == ([[1, 2]], [5], "From the first")


def test_a_tab_that_missed_the_news_does_not_write_over_it(show, six, tmp_path):
    first = show(six.file)
    show.context.add_init_script(
        """for (const kind of ["storage", "focus"])
            addEventListener(kind, (event) => event.stopImmediatePropagation())"""
    )
    frozen = show(six.file)
    merge(first, 1, 2)
    frozen.wait_for_function("() => localStorage.length > 0")
    drop(frozen, 2)
    expect(frozen.locator("#message")).to_contain_text("Another tab has changed")
    saved = save(frozen, tmp_path / "edits.json")
    assert (saved["merge"], saved["drop"]) == ([[1, 2]], [])


@pytest.mark.parametrize("spoil", ["text.slice(0, 30)", "text.replace('[5]', '[99]')"])
def test_damaged_storage_is_reported_and_the_page_still_works(show, six, spoil):
    page = show(six.file)
    drop(page, 5)
    page.evaluate(
        f"""() => {{
            const [[key, text]] = Object.entries(localStorage);
            localStorage.setItem(key, {spoil});
        }}"""
    )
    page.reload()
    expect(page.locator("#notices")).to_contain_text("damaged")
    drop(page, 4)
    expect(page.locator("#notices")).to_be_empty()
    assert {*listed(page)} == {0, 1, 2, 3, 5}


@pytest.mark.parametrize("choice", ["Use my names", "Keep the model's"])
def test_a_later_report_shows_the_models_newer_names(show, six, tmp_path, choice):
    page = show(six.file)
    for topic, name in enumerate(["Applied", "Overtaken", "Pending"]):
        rename(page, topic, name)
    drop(page, 5)
    page.close()
    later = six.model.edit(names={0: "Applied", 1: "Newer"})
    assert later.model_id == six.model.model_id
    later.report(tmp_path / "later.html")

    page = show(tmp_path / "later.html")
    assert [listed(page).get(n) for n in (0, 1, 2, 5)] == ["Applied", "Newer", "Pending", None]
    expect(page.locator("#notices")).to_contain_text("“Overtaken” is now “Newer”.")
    page.click(f"text={choice}")
    page.reload()
    expect(page.locator("#notices")).to_be_empty()
    mine = {"1": "Overtaken"} if choice == "Use my names" else {}
    assert save(page, tmp_path / "edits.json")["names"] == {"2": "Pending"} | mine
    assert listed(show(six.file))[1] == "Overtaken"


def test_edits_that_a_released_page_stored_still_hold(show, six, tmp_path):
    models = six.model.topic_names
    names = [{"of": [n], "was": models[n], "name": "Fees"} for n in (3, 0)]
    names.append({"of": [1, 2], "was": "", "name": "Both"})
    earlier = {"merge": [[1, 2]], "drop": [], "names": names}
    step = {"label": "Dropped one", "edits": earlier}
    stored = json.dumps({"edits": earlier | {"drop": [5]}, "undo": [step], "redo": []})
    page = show(six.file)
    key = f"topicscan-edits:{six.model.model_id}"
    page.evaluate("([key, text]) => localStorage.setItem(key, text)", [key, stored])
    page.reload()
    assert listed(page) == {0: "Fees", 1: "Both", 3: "Fees (2)", 4: models[4]}
    page.click("#undo")
    drop(page, 1)
    saved = save(page, tmp_path / "edits.json")
    assert (saved["drop"], saved["names"]) == ([1, 2], {"0": "Fees", "3": "Fees (2)"})
