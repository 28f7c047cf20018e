"""Rename, merge, drop and undo in the page, against what the model makes of the saved file."""

import shlex

import numpy as np
import pytest
from playwright.sync_api import expect

import topicscan
from tests.browser.pages import (
    data_of,
    drop,
    listed,
    load,
    merge,
    rename,
    row,
    save,
    visit_every_tab,
    with_data,
)
from tests.conftest import exit_code

NAME = '</script><i> "Café" $& 😀'


def shares_listed(page):
    rows = page.locator(".topic-row > .share").all_text_contents()
    return dict(zip(listed(page), [float(each[:-1]) / 100 for each in rows], strict=True))


def test_the_saved_file_gives_the_model_that_the_page_shows(show, six, tmp_path):
    page = show(six.file)
    merge(page, 4, 1, 5)
    drop(page, 2)
    rename(page, 3, NAME)
    names, shares = listed(page), shares_listed(page)
    assert save(page, tmp_path / "edits.json") == {
        "format": "topicscan-edits",
        "format_version": 2,
        "moves": {},
        "split": [],
        "model_id": six.model.model_id,
        "merge": [[1, 4, 5]],
        "drop": [2],
        "names": {"1": names[1], "3": NAME},
    }
    edited = six.model.edit(edits=tmp_path / "edits.json")
    assert edited.topic_names == [names[0], names[1], NAME]
    edited.report(tmp_path / "edited.html", six.texts)
    before = six.model.label(six.texts).top_topic
    truth = [before.isin(parts).mean() for parts in ([0], [1, 4, 5], [3])]
    np.testing.assert_allclose([shares[0], shares[1], shares[3]], truth, atol=7e-4)
    assert [*shares.values()] == sorted(shares.values(), reverse=True)
    expect(page.locator(".tile")).to_have_count(3)
    visit_every_tab(page)

    # The page can only estimate a merged topic's words, but it has the leading ones right.
    row(page, 1).click()
    page.fill("#relevance", "1")
    leading = np.argsort(-edited.topic_word[1])[:5]
    assert page.locator(".word").all_text_contents()[:5] == [edited.vocabulary[w] for w in leading]
    after = show(tmp_path / "edited.html")
    assert sorted(listed(after).values()) == sorted(names.values())
    expect(after.locator("#edit-count")).to_be_empty()


def test_every_step_can_be_undone_and_redone_even_after_a_reload(show, six):
    page = show(six.file)
    seen = [listed(page)]
    row(page, 0).click()
    page.locator("#name").select_text()
    page.keyboard.type("Letter by letter")
    for step in (lambda: None, lambda: merge(page, 0, 3), lambda: drop(page, 0)):
        step()
        seen.append(listed(page))
    assert seen[2][0] == "Letter by letter"
    assert {*seen[3]} == {1, 2, 4, 5}
    page.reload()
    for expected in seen[2::-1]:
        page.click("#undo")
        assert listed(page) == expected
    expect(page.locator("#undo")).to_be_disabled()
    for expected in seen[1:]:
        page.keyboard.press("Control+Shift+Z")
        assert listed(page) == expected


def test_an_edit_can_be_taken_back_without_the_later_ones(show, six, tmp_path):
    page = show(six.file)
    rename(page, 2, "Two")
    before = listed(page)
    merge(page, 1, 2, 4)
    rename(page, 1, "Three of them")
    drop(page, 0)
    rename(page, 5, "Five")
    row(page, 1).click()
    page.click("[aria-label='Take topic 1 out']")
    saved = save(page, tmp_path / "edits.json")
    assert (saved["merge"], saved["names"]) == ([[2, 4]], {"2": "Three of them", "5": "Five"})
    page.click("nav [value=edits]")
    page.click(".edit-list >> text=Split")
    page.click(".edit-list >> text=Restore")
    page.click("nav [value=topics]")
    assert listed(page) == before | {5: "Five"}


def test_a_dropped_merge_is_saved_as_drops_alone(show, six, tmp_path):
    page = show(six.file)
    merge(page, 1, 2)
    rename(page, 1, "Junk")
    drop(page, 1)
    saved = save(page, tmp_path / "edits.json")
    assert (saved["merge"], saved["drop"], saved["names"]) == ([], [1, 2], {})


def test_the_last_topic_cannot_be_dropped(show, six):
    page = show(six.file)
    merge(page, 0, 1, 2, 3, 4)
    drop(page, 0)
    drop(page, 5)
    expect(page.locator("#message")).to_contain_text("needs at least one")
    assert [*listed(page)] == [5]
    visit_every_tab(page)


def test_a_taken_name_gets_a_number_and_an_empty_one_is_the_models(show, six, tmp_path):
    page, names = show(six.file), six.model.topic_names
    rename(page, 0, "Mine")
    rename(page, 0, "  ")
    rename(page, 1, names[2].upper())
    assert save(page, tmp_path / "edits.json")["names"] == {"1": f"{names[2].upper()} (2)"}
    page.fill("#name", "A slip")
    page.press("#name", "Escape")
    page.click("text=Merge the two")
    assert save(page, tmp_path / "edits.json")["merge"] == [[1, 2]]


def test_examples_and_search_follow_a_merge(show, six):
    page = show(six.file)
    ids = [examples[0]["id"] for examples in data_of(six.file)["corpus"]["examples"]]
    merge(page, 1, 4)
    assert {*page.locator(".example > .note bdi").all_text_contents()[:2]} == {ids[1], ids[4]}
    page.fill("#search", six.model.vocabulary[six.model.topic_word[4].argmax()])
    assert next(iter(listed(page))) == 1
    assert 4 not in listed(page)


def test_a_saved_file_can_be_loaded_and_the_loading_undone(show, six, tmp_path):
    page = show(six.file)
    merge(page, 3, 1)
    drop(page, 0)
    rename(page, 1, NAME)
    edited, saved = listed(page), save(page, file := tmp_path / "edits.json")
    page.click("nav [value=edits]")
    page.click("text=Remove all edits")
    page.click("nav [value=topics]")
    rename(page, 5, "Since then")
    assert "in place of the earlier edits" in load(page, file)
    assert listed(page) == edited
    assert save(page, tmp_path / "again.json") == saved
    page.click("#undo")
    assert listed(page)[5] == "Since then"


@pytest.mark.parametrize("may_copy", [True, False])
def test_the_commands_are_shown_and_copied(show, six, tmp_path, may_copy):
    commands = {key: f"topicscan {key} '<b>'" for key in ("edit", "scan", "report")}
    page = show(with_data(six.file, tmp_path, commands=commands), address="#tab=edits")
    expect(page.locator("li > .command code")).to_have_text([*commands.values()])
    keeping = "async (text) => { window.copied = text }" if may_copy else "() => Promise.reject()"
    page.evaluate(f"void (navigator.clipboard.writeText = {keeping})")
    page.locator("li > .command button").first.click()
    expect(page.locator("#message")).to_contain_text("Copied" if may_copy else "is selected")
    assert page.evaluate("window.copied ?? `${getSelection()}`") == commands["edit"]


def test_many_topics_read_as_groups(show, forty):
    page, groups = show(forty.file), data_of(forty.file)["groups"]
    assert 1 < len(groups) < 10
    expect(page.locator("[role=treeitem]")).to_have_count(len(groups))
    number = max(range(len(groups)), key=lambda each: len(groups[each]["topics"]))
    page.click(f'.group-row[data-group="{number}"]')
    inner = page.locator("[aria-level='2']").evaluate_all("all => all.map((e) => +e.dataset.topic)")
    assert sorted(inner) == groups[number]["topics"]
    page.click("#merge")
    assert listed(page)[min(inner)] == groups[number]["name"]
    expect(page.locator("[role=treeitem]")).to_have_count(len(groups))
    page.click("#as-topics")
    expect(page.locator(".topic-row")).to_have_count(41 - len(inner))
    visit_every_tab(page)


def test_merging_every_group_is_what_reduce_does(show, forty, tmp_path):
    page = show(forty.file)
    page.click("#merge-groups")
    save(page, tmp_path / "edits.json")
    edited = forty.model.edit(edits=tmp_path / "edits.json")
    assert edited.model_id == forty.model.edit(reduce=len(listed(page))).model_id
    assert edited.topic_names == [name for _, name in sorted(listed(page).items())]


def largest_group(report):
    """Its number, and its topics from the smallest up."""
    data = data_of(report.file)
    number, group = max(enumerate(data["groups"]), key=lambda each: len(each[1]["topics"]))
    return number, sorted(group["topics"], key=data["corpus"]["counts"].__getitem__)


@pytest.mark.parametrize("button", ["#merge", "#merge-groups"])
def test_a_merged_group_keeps_the_name_typed_for_one_of_its_topics(show, forty, button):
    page, (group, members) = show(forty.file), largest_group(forty)
    page.click(f'.group-row[data-group="{group}"]')
    rename(page, members[0], "Mine")
    page.click(f'.group-row[data-group="{group}"]')
    page.click(button)
    assert listed(page)[min(members)] == "Mine"


def test_a_typed_name_goes_before_that_of_a_merged_group(show, forty):
    page, (group, members) = show(forty.file), largest_group(forty)
    page.click(f'.group-row[data-group="{group}"]')
    page.click("#merge")
    page.click("#as-topics")
    other = [*listed(page)][-1]
    rename(page, other, "Mine")
    page.evaluate(f"mergeTopics([topics[{other}], topics[{min(members)}]])")
    assert listed(page)[min(other, *members)] == "Mine"


def test_a_merge_keeps_a_name_that_was_given_in_an_earlier_round(show, six, tmp_path):
    *_, larger, smaller = listed(show(six.file))
    six.model.edit(names={smaller: "Mine"}).report(tmp_path / "again.html")
    page = show(tmp_path / "again.html")
    merge(page, larger, smaller)
    assert listed(page)[min(larger, smaller)] == "Mine"


def test_a_name_stays_with_the_topic_that_had_it_first(show, six, tmp_path):
    page = show(six.file)
    rename(page, 4, "Fees")
    rename(page, 1, "Fees")
    assert (listed(page)[4], listed(page)[1]) == ("Fees", "Fees (2)")
    merge(page, 4, 5)
    page.reload()
    assert save(page, tmp_path / "edits.json")["names"] == {"1": "Fees (2)", "4": "Fees"}
    drop(page, 4)
    rename(page, 3, "Fees")
    page.click("nav [value=edits]")
    page.click(".edit-list >> text=Restore")
    names = save(page, tmp_path / "edits.json")["names"]
    assert names == {"1": "Fees (2)", "3": "Fees", "4": "Fees (3)"}


def test_a_double_click_or_a_held_key_makes_one_edit(show, six):
    page = show(six.file)
    row(page, 2).click()
    page.dblclick("#drop")
    assert {*listed(page)} == {0, 1, 3, 4, 5}
    page.focus("#drop")
    for _ in range(3):
        page.keyboard.down("Enter")
    page.keyboard.up("Enter")
    assert len(listed(page)) == 4
    page.click("nav [value=edits]")
    page.locator(".edit-list >> text=Restore").first.dblclick()
    expect(page.locator(".edit-list li")).to_have_count(1)
    page.dblclick("#undo")  # It stays in its place, so both clicks are meant for it.
    expect(page.locator("#message")).to_contain_text("Undone: Dropped")


def test_a_merged_topic_is_restored_whole(show, six):
    page = show(six.file)
    merge(page, 1, 2, 4)
    rename(page, 1, "Three of them")
    before = listed(page)
    drop(page, 1)
    page.reload()
    page.click("nav [value=edits]")
    expect(page.locator(".edit-list li")).to_have_count(1)
    page.click(".edit-list >> text=Restore")
    page.click("nav [value=topics]")
    assert listed(page) == before


def test_the_commands_work_round_after_round(show, six, tmp_path, monkeypatch, capsys):
    def apply(page):
        page.click("nav [value=edits]")
        edit, _, report = map(shlex.split, page.locator("li > .command code").all_text_contents())
        report.remove("INPUT")
        return exit_code(*edit[1:]) or exit_code(*report[1:])

    def names_in(folder):
        return {*topicscan.load(folder).topic_names} - {*six.model.topic_names}

    monkeypatch.chdir(tmp_path)
    six.model.save("model")
    exit_code("report", "--model", "model", "--out", "first.html")
    first, file = show(tmp_path / "first.html"), tmp_path / "edits.json"
    for topic, name in enumerate(["One", "Two"]):
        first.click("nav [value=topics]")
        rename(first, topic, name)
        save(first, file)
        assert not apply(first)
    assert names_in("model-edited") == {"One", "Two"}

    second = show(tmp_path / "model-edited.html")
    rename(second, 2, "Three")
    drop(second, 5)
    assert apply(second) == 2  # The file is still that of the round before.
    assert "already has all of its edits" in capsys.readouterr().err
    save(second, file)
    assert not apply(second)
    assert names_in("model-edited-2") == {"One", "Two", "Three"}
    assert not [*tmp_path.glob("*-kept-*")]

    assert not apply(first)  # with a file that lacks the first names
    assert names_in("model-edited-kept-1") == {"One", "Two"}


def test_a_report_made_again_undoes_only_what_is_not_yet_applied(show, six, tmp_path):
    first = show(six.file)
    rename(first, 0, "A draft")
    rename(first, 0, "Applied")
    save(first, tmp_path / "edits.json")
    six.model.edit(edits=tmp_path / "edits.json").report(tmp_path / "again.html")
    page = show(tmp_path / "again.html")
    before = listed(page)
    expect(page.locator("#undo")).to_be_disabled()
    rename(page, 0, "Since then")
    expect(row(first, 0)).to_contain_text("Since then")
    for _ in range(3):
        page.keyboard.press("Control+Z")
    assert listed(page) == before
    expect(page.locator("#notices")).to_be_empty()
    expect(row(first, 0)).to_contain_text("Applied")
