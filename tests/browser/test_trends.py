"""Most of these pages are made from counts that the tests choose, so they need no scan."""

import re

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect
from scipy import stats

import topicscan
from tests.browser.pages import visit_every_tab
from tests.planted import planted_table
from tests.report.test_answers import named_model, rated, with_copies
from tests.themes.test_mentions import CODEBOOK, reviews
from topicscan.report.columns import Grouping
from topicscan.report.content import _corpus, content
from topicscan.report.findings import MOST_CROSSED_COUNTS, Breakdown, Counts, Findings
from topicscan.report.formats import page as page_of

LONG = "<i>Überlang</i>" + "x" * 60
QUARTERS = [f"{year} Q{quarter}" for year in (2022, 2023, 2024) for quarter in (1, 2, 3, 4)]
# Topic 0 grows, 1 falls, 2 holds steady, and 3 has a few documents at the very end.
COUNTS = np.array([[10, 60, 130, 0]] * 6 + [[40, 30, 130, 0]] * 5 + [[0, 0, 1, 3]])


@pytest.fixture(scope="module")
def model():
    return topicscan.fit(planted_table(200)["text"].to_pylist(), topics=4)._model


def counted(by_topic):
    documents = np.column_stack([by_topic, by_topic.sum(axis=1)])
    return Counts(documents, 0 * documents)


def breakdown(column, labels, counts, step=None, over_time=None, **more):
    usual = {"in_time": len(labels) if step else 0}
    grouping = Grouping(column, step, labels, [], None, **(usual | more))
    by_period = {at: counted(own) for at, own in (over_time or {}).items()}
    return Breakdown(grouping, counted(counts), counts * 0.0, {}, by_period)


def findings(periods, *categories, where=None):
    counts = (periods or categories[0]).counts.documents[:, :-1].sum(axis=0)
    tallies = dict.fromkeys(["rows", "documents", "tokens"], int(counts.sum()))
    tallies |= dict.fromkeys(["unknown_tokens", "dropped", "unsure"], 0)
    shares, examples = counts / counts.sum(), [[] for _ in counts]
    return Findings("in.csv", tallies, shares, counts, examples, periods, [*categories], {}, where)


def usual_findings():
    steady = np.array([[10, 20, 60, 0]] * 11 + [[0, 0, 0, 0]])
    parts = {0: COUNTS - steady, 1: steady}
    sums = np.array([each.sum(axis=0) for each in parts.values()])
    return findings(
        breakdown("day", QUARTERS, COUNTS, "quarter", partial=[(11, "end on 2024-10-02")]),
        breakdown(LONG, [LONG, "steady"], sums, over_time=parts),
        where="shop != '<b>'",
    )


@pytest.fixture
def trends(show, model, tmp_path):
    def open_trends(found, width=1400, name=None):
        made = content(model, found, None)
        if name:
            made["topics"][0]["name"] = name
        (tmp_path / "a.html").write_bytes(page_of(made))
        page = show(tmp_path / "a.html", width)
        page.click("nav [value=trends]")
        return page

    return open_trends


def listed(page, kind):
    return page.locator(f".{kind} li").evaluate_all("all => all.map((each) => +each.dataset.topic)")


def table_of(page, title):
    """The counts in each row, by its topic."""
    rows = page.get_by_role("region", name=title, exact=True).locator("tbody tr").all()
    return {
        int(row.locator("th").text_content().split()[0]): [
            *map(int, (each.replace(",", "") for each in row.locator("td b").all_text_contents()))
        ]
        for row in rows
    }


def test_what_grew_is_named_with_its_counts_and_three_documents_are_no_rise(trends):
    page = trends(usual_findings())
    assert (listed(page, "rising"), listed(page, "falling")) == ([0], [1])
    rise = page.locator(".rising li")
    expect(rise).to_contain_text("From 5.0% (60 of 1,200) to 19.9% (200 of 1,004). With a fixed")
    expect(rise).to_contain_text("+14.9 points. The 95% interval is +12.2 to +17.6")
    expect(page.locator(".growth-summary")).to_contain_text("2023 Q3 – 2024 Q4 (1,004 documents)")
    expect(page.locator(".counting")).to_contain_text("Only the rows where shop != '<b>' are")
    assert table_of(page, "By quarter of day") == dict(enumerate(COUNTS.T.tolist()))

    chart = page.locator(".trend-multiples [aria-label^='3 · ']")
    expect(chart.locator(".withheld")).to_have_count(1)
    assert (
        len({*chart.locator("circle").evaluate_all("a => a.map((c) => c.cy.baseVal.value)")}) == 1
    )


def test_a_partial_period_is_marked_and_is_not_the_last_whole_one(trends):
    page = trends(usual_findings())
    expect(page.locator(".partial")).to_contain_text("2024 Q4 is partial, since the times end on")
    expect(page.locator("thead th", has_text="(partial)")).to_have_text("2024 Q4 (partial)4 in all")
    for option, later, earlier in [
        ("The last whole quarter with the one before", "2024 Q3", "2024 Q2"),
        ("The last whole quarter with a year before", "2024 Q3", "2023 Q3"),
        ("The last 4 whole quarters with the 4 before", "2023 Q4 – 2024 Q3", "2022 Q4 – 2023 Q3"),
    ]:
        page.get_by_label("Compare").select_option(option)
        summary = re.compile(rf"compares {later} \(.*\) with {earlier} \(")
        expect(page.locator(".growth-summary")).to_have_text(summary)


def test_time_by_category(trends):
    page = trends(usual_findings())
    page.locator("#trend-among").select_option(f"{LONG}: steady")
    expect(page.locator(".growth-summary")).to_contain_text("No topic's share changed")
    assert table_of(page, f"By quarter of day ({LONG}: steady)")[1] == [20] * 11
    page.locator(".trend-multiples a", has_text=re.compile("^0 · ")).click()
    card = page.locator(".whole-row")
    card.locator("summary").click()
    expect(card.locator("tbody tr").first.locator("td").nth(6)).to_have_text("30 of 11027.3%")


def test_trends_follow_merges_and_drops(trends):
    page = trends(usual_findings())
    page.evaluate("mergeTopics([topics[0], topics[1]]); go({ tab: 'trends' })")
    assert table_of(page, "By quarter of day")[0] == [70] * 11 + [0]
    assert listed(page, "rising") == listed(page, "falling") == []
    page.click("#undo")
    page.evaluate("dropTopic(topics[2]); go({ tab: 'trends' })")
    assert table_of(page, "By quarter of day").keys() == {0, 1, 3}
    expect(page.locator(".rising li")).to_contain_text(
        "(about 60 of 420) to 56.7% (about 200 of 353)"
    )
    expect(page.locator(".left-out").first).to_contain_text("1,431 documents of dropped topics")


@pytest.mark.parametrize("change", ["mergeTopics([topics[2], topics[3]])", "dropTopic(topics[3])"])
def test_after_a_merge_or_a_drop_no_count_looks_exact(trends, change):
    page = trends(usual_findings())

    def counts_shown():
        page.evaluate("go({ tab: 'topics', topic: 0 })")
        figure = page.locator(".heading .figures div", has_text="documents").locator("dd")
        shown = [figure.text_content(), *page.locator(".topic-row .documents").all_text_contents()]
        page.click("nav [value=trends]")
        cells = page.locator("td.count:has(b), .group-size").all_text_contents()
        return shown + cells + re.findall(r"\((.*?) of", page.inner_text(".rising li"))

    page.evaluate("rename(0, 'A name moves no document')")
    assert all(each[0].isdigit() for each in counts_shown())
    page.evaluate(change)
    assert {each.split()[0] for each in counts_shown()} == {"about", "≈"}
    expect(page.locator(".estimates")).to_contain_text("For the exact counts")


def test_a_column_of_periods_keeps_its_order_and_says_what_grew(trends):
    months = ["Nov", "Dec", "Jan", "Feb", "unknown"]
    by_month = breakdown("month", months, COUNTS[[0, 1, 6, 7, 0]], in_time=4)
    page = trends(findings(None, by_month, breakdown("stars", ["10", "-1", "9.5"], COUNTS[:3])))
    expect(page.locator("thead bdi")).to_have_text([*months, "-1", "9.5", "10"])
    expect(page.locator(".growth-summary")).to_contain_text("Jan – Feb (400 documents) with Nov")
    assert listed(page, "rising") == [0]


def test_a_rise_that_is_one_burst_says_so(trends):
    counts = np.array([[2, 50, 50, 50]] * 12)
    counts[8, 0] = 60
    page = trends(findings(breakdown("day", QUARTERS, counts, "quarter")))
    expect(page.locator(".rising li")).to_contain_text("later documents are in 2024 Q1 alone")


@pytest.mark.parametrize("counts", [[[5, 0, 1, 0]], [[1, 0, 0, 0], [0, 0, 0, 0], [0, 1, 0, 0]]])
def test_next_to_no_documents_give_no_slip(trends, counts):
    counts = np.array(counts)
    empty = breakdown("shop", ["a"], counts[:1] * 0, over_time={0: counts * 0})
    page = trends(findings(breakdown("day", QUARTERS[: len(counts)], counts, "quarter"), empty))
    for step in ("#trend-among", "nav [value=topics]"):
        page.select_option(step, index=1) if step[0] == "#" else page.click(step)
        for summary in page.locator(".on-demand summary").all():
            summary.click()
        assert not re.search("NaN|undefined|null|false|Infinity", page.inner_text("main"))


def test_the_statistics_are_those_of_scipy(trends):
    page = trends(usual_findings())
    cases = [(0, 9, 3, 4), (7, 50, 7, 50), (60, 1200, 30, 1004), (5, 5, 0, 8), (0, 9, 0, 9)]
    for low, low_size, high, high_size in [*cases, (2_000_000, 10**8, 2_004_000, 10**8)]:
        table = [[low, low_size - low], [high, high_size - high]]
        tails = [stats.fisher_exact(table, side).pvalue for side in ("less", "greater")]
        found = page.evaluate(f"chanceOfChange([{low}, {low_size}], [{high}, {high_size}])")
        assert found == pytest.approx(min(1, 2 * min(tails)), rel=1e-4)
        wilson = stats.binomtest(low, low_size).proportion_ci(method="wilson")
        assert page.evaluate(f"shareInterval({low}, {low_size})") == pytest.approx(wilson, abs=1e-6)

    chances = np.random.default_rng(0).random(200) ** 3
    limit = page.evaluate("largestFinding", chances.tolist())
    assert [*(chances <= limit)] == [*(stats.false_discovery_control(chances) <= 0.05)]


def test_chance_among_a_thousand_topics_is_seldom_named_and_real_growth_is(trends):
    page, random = trends(usual_findings()), np.random.default_rng(0)

    def named(shares):
        counts = [random.multinomial(50_000, each / each.sum()) for each in (np.ones(1000), shares)]
        pairs = [[[count, 50_000] for count in both] for both in np.transpose(counts).tolist()]
        script = """(pairs) =>
            clearDirections(pairs.map((samples) => ({ ...changeWithin([samples]), samples })))"""
        judged = page.evaluate(script, pairs)
        return np.flatnonzero(judged)

    assert sum(len(named(np.ones(1000))) > 0 for _ in range(20)) <= 2
    grown = named(np.where(np.arange(1000) < 20, 3.0, 1))
    assert {*range(20)} <= {*grown}
    assert len(grown) <= 24


def test_the_interval_of_a_change_covers_it_95_times_in_100(trends):
    page, random = trends(usual_findings()), np.random.default_rng(0)
    samples = random.binomial([200, 80], [0.03, 0.12], (2000, 2)).tolist()
    script = "(all) => all.map(([a, b]) => changeInterval([a, 200], [b, 80]))"
    low, high = np.transpose(page.evaluate(script, samples))
    assert np.mean((low <= 0.09) & (high >= 0.09)) == pytest.approx(0.95, abs=0.015)


def luminance(colour):
    levels = np.array(re.findall(r"[\d.]+", colour), float) / 255
    levels = np.ones(3) if len(levels) == 4 else levels  # A clear cell lies on white.
    linear = np.where(levels <= 0.04045, levels / 12.92, ((levels + 0.055) / 1.055) ** 2.4)
    return linear @ [0.2126, 0.7152, 0.0722]


def test_every_shade_of_a_cell_has_the_contrast_of_wcag_aa(trends):
    counts = np.array([[round(1.8**at), 300, 300, 0] for at in range(12)])
    page = trends(findings(breakdown("day", QUARTERS, counts * 10, "quarter")))
    colours = page.locator("td.count > *").evaluate_all(
        """(all) => all.map((each) =>
            [getComputedStyle(each).color, getComputedStyle(each.parentNode).backgroundColor])"""
    )
    assert len({ground for _, ground in colours}) > 6
    for ink, ground in colours:
        assert (luminance(ground) + 0.05) / (luminance(ink) + 0.05) >= 4.5


def test_at_320_px_names_wrap_and_headings_stay_in_view(trends):
    page = trends(usual_findings(), 320, name=LONG)
    for tab in ("topics", "trends"):
        page.click(f"nav [value={tab}]")
        for summary in page.locator(".on-demand summary").all():
            summary.click()
        assert page.evaluate("document.documentElement.scrollWidth") == 320
        assert not page.locator("main i").count()
        holders = page.locator(".changes a, .trend-multiples a, .pinned th, .category-bars bdi")
        assert holders.evaluate_all("(all) => all.every((a) => a.scrollWidth <= a.clientWidth + 1)")

    page.set_viewport_size({"width": 320, "height": 300})
    region = page.get_by_role("region", name="By quarter of day")
    region.scroll_into_view_if_needed()
    assert all(region.evaluate("(e) => (e.scrollTo(999, 999), [e.scrollLeft, e.scrollTop])"))
    frame, heading, name = (
        each.bounding_box()
        for each in (region, region.locator("thead th").last, region.locator("tbody th").last)
    )
    assert (heading["y"], name["x"]) == pytest.approx((frame["y"], frame["x"]), abs=2)
    assert name["width"] < frame["width"] / 2


def test_the_most_counts_of_a_huge_corpus_keep_the_page_small():
    random, months = np.random.default_rng(0), [*map(str, range(60))]
    crossed = random.poisson(500, (MOST_CROSSED_COUNTS // 60_000, 60, 1000))
    by_shop = breakdown("shop", months[:6], crossed.sum(axis=1), over_time=dict(enumerate(crossed)))
    found = findings(breakdown("day", months, crossed.sum(axis=0), "month"), by_shop)
    assert len(page_of({"corpus": _corpus(found)})) < 2.2e6


def test_the_page_and_python_agree_on_the_mix_copies_and_scores(show, tmp_path):
    named = named_model()
    rows = pd.concat([rated(), with_copies(200)[800:]], ignore_index=True)
    rows.loc[len(rows) - 60 :, "text"] = "the bank gave my loan no interest and no audit of credit"
    for by in (None, rows.source):
        named.report(file := tmp_path / f"{by is None}.html", rows.text, rows.day, by, rows.stars)
        expected, page = named.trends(rows.text, rows.day, by, rows.stars), show(file)
        changes = page.evaluate(
            """changesOf(trendSubsets[0], chosenComparison()).map((each) =>
                ({ ...each, ...effectOf(each.topic), verdict: changeVerdict(each) }))"""
        )
        assert [each["topic"] for each in changes] == [*expected.topic]
        for found, row in zip(changes, expected.itertuples(), strict=True):
            assert found["verdict"].lower().startswith(row.verdict)
            assert found["copies"] == [row.copies_before, row.copies_after]
            assert [found["change"], *found["interval"], *found["range"], found["shift"]] == (
                pytest.approx(
                    [
                        row.change,
                        row.low,
                        row.high,
                        row.score_low,
                        row.score_high,
                        row.shift_without,
                    ],
                    abs=1e-5,
                )
            )
    page.click("nav [value=trends]")
    expect(page.locator(".seeming")).to_contain_text("Near copies of other documents are 0 of the")
    page.click("nav [value=scores]")
    expect(page.locator(".scores-summary")).to_contain_text("It would be higher without sky")
    page.set_viewport_size({"width": 320, "height": 700})
    visit_every_tab(page)


def test_chosen_stretches_are_in_the_link_and_on_a_topics_own_page(trends, show, tmp_path):
    page = trends(usual_findings())
    for chooser, quarter in (("before-0", 6), ("before-1", 7), ("after-0", 8), ("after-1", 10)):
        page.select_option(f"#trend-{chooser}", QUARTERS[quarter])
    page.select_option("#trend-among", index=1)
    page = show(tmp_path / "a.html", address="#" + page.url.partition("#")[2])
    summary = re.compile("compares 2024 Q1 – 2024 Q3 .330 documents. with 2023 Q3 – 2023 Q4 .220")
    expect(page.locator(".growth-summary")).to_have_text(summary)
    assert listed(page, "rising") == []
    page.locator(".trend-multiples a", has_text=re.compile("^0 · ")).click()
    expect(page.locator(".topic-change")).to_contain_text(
        "No clear change in 2024 Q1 – 2024 Q3, against 2023 Q3 – 2023 Q4, among"
    )


def test_a_stretch_of_weeks_ends_on_its_last_day(trends):
    weeks = ["2024-01-01", "2024-01-08", "2024-01-15", "2024-01-22"]
    page = trends(findings(breakdown("day", weeks, COUNTS[4:8], "week")))
    expect(page.locator(".growth-summary")).to_contain_text(
        "2024-01-15 – 2024-01-28 (400 documents) with 2024-01-01 – 2024-01-14"
    )


def test_a_page_of_mentions_counts_documents_and_quotes_sentences(show, tmp_path):
    rows = reviews()
    model = topicscan.fit(rows.text, 4, seed_words=CODEBOOK, sentences=True)
    days = np.resize(["2024-01-01", "2024-02-01"], len(rows))
    model.report(tmp_path / "a.html", rows.text, days, scores=rows.themes.map(len))
    visit_every_tab(page := show(tmp_path / "a.html"))
    counts = page.locator(".topic-row .documents").all_text_contents()
    assert [int(each.split()[0]) for each in counts] == [*rows.themes.explode().value_counts()]
