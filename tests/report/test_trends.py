import csv

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array

import topicscan
from tests.planted import planted_table
from tests.report.test_report import content_of, groups_of, unpacked
from topicscan.report.columns import ColumnInMemory, Grouping, by_category
from topicscan.report.findings import MOST_CROSSED_COUNTS, Groups
from topicscan.report.periods import by_period
from topicscan.report.times import in_time_order
from topicscan.settings import resolve_settings
from topicscan_udfs.errors import InputError
from topicscan_udfs.report.job import Sums


@pytest.fixture(scope="module")
def tickets(tmp_path_factory):
    frame, random = planted_table(500).to_pandas(), np.random.default_rng(1)
    days = pd.Timestamp("2023-02-15") + pd.to_timedelta(random.integers(0, 400, 500), "D")
    frame["day"], frame["month"] = days.strftime("%Y-%m-%d"), days.strftime("%b %Y")
    frame["tags"] = [[*random.choice(["red", "green", "blue"], n % 3)] for n in range(500)]
    frame["kept"] = frame.index % 10 > 0
    frame.loc[1:3, "day"], frame.loc[4:5, "text"] = None, None
    frame.to_parquet(file := tmp_path_factory.mktemp("tickets") / "in.parquet")
    return file, frame[frame.kept]


def flags_for(tickets, model_folder):
    trends = ["--time-column", "day", "--time-step", "quarter", "--by", "tags", "--by", "month"]
    return [tickets[0], "--model", model_folder, "--where", "kept", *trends, "--by", "TAGS"]


def labelled(frame, model_folder):
    frame = frame.assign(topic=topicscan.load(model_folder).label(frame.text).top_topic)
    quarters = pd.to_datetime(frame.day).dt.to_period("Q").dt.strftime("%Y Q%q")
    return frame.assign(quarter=quarters).dropna(subset="topic")


def pivot(rows, column, labels):
    counts = pd.crosstab(rows[column].to_numpy(), rows.topic.to_numpy(int))
    return counts.reindex(index=labels, columns=range(4), fill_value=0)


def test_counts_are_a_pivot_of_the_labelled_rows(cli, tickets, model_folder, tmp_path):
    cli("report", *flags_for(tickets, model_folder), "--out", tmp_path / "a.html")
    found, rows = content_of(tmp_path / "a.html")["corpus"], labelled(tickets[1], model_folder)
    periods, (tags, months) = found["periods"], found["categories"]
    assert (found["where"], found["rows"], found["dropped"]) == ("kept", 450, 0)
    assert found["counts"] == [*rows.topic.value_counts().sort_index()]

    quarters = ["2023 Q1", "2023 Q2", "2023 Q3", "2023 Q4", "2024 Q1"]
    assert periods["labels"] == quarters
    np.testing.assert_array_equal(unpacked(periods), pivot(rows, "quarter", quarters))
    first, last = rows.day.dropna().agg(["min", "max"])
    assert periods["partial"] == [[0, f"start on {first}"], [4, f"end on {last}"]]

    assert months["labels"] == [*pd.period_range("2023-02", "2024-03", freq="M").strftime("%b %Y")]
    assert (months["inTime"], tags["inTime"], tags["overlaps"]) == (14, 0, True)
    tagged = rows.explode("tags").drop_duplicates(["id", "tags"])
    for shown, own in ((tags, tagged), (months, rows)):
        column, labels = shown["column"], shown["labels"]
        np.testing.assert_array_equal(unpacked(shown), pivot(own, column, labels))
        assert len(shown["overTime"]) == len(labels)
        for each in shown["overTime"]:
            expected = pivot(own[own[column] == labels[each["at"]]], "quarter", quarters)
            np.testing.assert_array_equal(unpacked(each), expected)


def test_the_table_keeps_its_mean_weights_and_gains_counts(cli, tickets, model_folder, tmp_path):
    cli("report", *flags_for(tickets, model_folder), "--out", tmp_path / "a.csv")
    table, rows = pd.read_csv(tmp_path / "a.csv"), labelled(tickets[1], model_folder)
    weights = pd.DataFrame(topicscan.load(model_folder).infer(rows.text), rows.index)
    for column, own in (("day", rows.quarter), ("month", rows.month)):
        for label, means in weights.groupby(own).mean().iterrows():
            np.testing.assert_allclose(table[f"{column}: {label}"], means, atol=1e-5)
            counts = np.bincount(rows.topic[own == label].astype(int), minlength=4)
            assert [*table[f"documents with {column}: {label}"]] == [*counts]
    assert (table.input_documents.sum(), {*table.input_where}) == (len(rows), {"kept"})
    assert [*table][:6] == ["topic", "name", "documents", "document_share", "share", "top_words"]
    assert ([*table.documents], {*table.counted_in}) == ([*table.input_documents], {"input"})
    [rest], kept = {*table.documents_without_topic}, tickets[1].kept.sum()
    assert rest == kept - len(rows)
    np.testing.assert_allclose(table.document_share, table.documents / kept, atol=1e-5)

    said = cli("report", "--model", model_folder, "--out", tmp_path / "a.csv", "--overwrite").err
    assert "a.csv had shares of INPUT and trends" in said
    with open(tmp_path / "a.csv", encoding="utf-8-sig") as file:
        assert "input_documents" not in next(csv.reader(file))


def column_of(values):
    return ColumnInMemory("value", "the input", pa.array(values))


def dates(first, last, every):
    return [*pd.date_range(first, last, freq=every).strftime("%Y-%m-%d")]


@pytest.mark.parametrize(
    ("values", "step", "partial"),
    [
        (dates("2024-01", "2024-09", "MS") * 20, "month", []),
        (dates("2024-01", "2024-09", "BME") * 20 + ["2024-03-04"], "month", []),
        (["2024-01", "2024-02", "2024-03"] * 20 + ["2024-02-11", "2024-02-12"], "month", []),
        (dates("2021-01", "2024-01", "QS"), "quarter", []),
        (dates("2024-01-03", "2024-02-14", "W-WED") * 20, "week", []),
        (dates("2024-01-01", "2024-06-30", "D"), "week", []),
        (dates("2022-01-20", "2024-06-30", "D"), "month", [(0, "start on 2022-01-20")]),
    ],
)
def test_the_usual_step_suits_the_dates(values, step, partial):
    found = by_period(column_of(values))
    assert (found.step, found.partial) == (step, partial)


WEEKS, YEARS = dates("2024-01-08", "2024-06-26", "5D"), dates("2020-01-01", "2024-11-10", "D")


@pytest.mark.parametrize(
    ("values", "slips"),
    [
        (WEEKS, ["2204-04-02"]),
        (WEEKS, ["2025-01-15", "2014-03-01"]),
        (YEARS, ["2025-03-01", "2042-05-05"]),
    ],
)
def test_a_mistyped_year_is_left_out_and_changes_no_period(values, slips):
    column = column_of(values + slips)
    found, right = by_period(column), by_period(column_of(values))
    assert (found.step, found.labels, found.partial) == (right.step, right.labels, right.partial)
    placed = groups_of(found, column.values)
    far = [value for value, name in zip(values + slips, placed, strict=True) if "far" in name]
    assert far == slips


@pytest.mark.parametrize(
    "earlier",
    [["2019-12-12", "2019-11-01", "2019-08-01", "2019-02-01"], ["2018-06-01"] * 10],
    ids=["a slow start", "an earlier wave"],
)
def test_true_dates_at_an_end_are_charted(earlier):
    found = by_period(column_of(earlier + YEARS), None, "month")
    assert found.labels[0] == min(earlier)[:7]


def test_an_ambiguous_zone_is_refused_only_if_a_period_depends_on_it():
    column = column_of(["2024-03-31 20:00 CST", "2024-05-15 12:00 CST"])
    with pytest.raises(InputError, match=r"month of 1 row.*20:00 CST.*CST=-6 for North America"):
        by_period(column, None, "month")
    assert by_period(column, None, "year").labels == ["2024"]
    for hours, first in ((-6, "2024-04"), (8, "2024-03")):
        assert by_period(column, None, "month", {"CST": hours}).labels[0] == first


def test_a_quarter_of_monthly_rows_is_whole_with_its_third_month():
    column = column_of(dates("2023-02", "2023-12", "MS") * 50)
    assert by_period(column, None, "quarter").partial == [(0, "start on 2023-02-01")]


@pytest.mark.parametrize(
    ("values", "step", "message"),
    [
        (["2015-01-01", "2024-12-31"], "day", "3,653 days.*Use report.time_step month"),
        (["1500", "2000"], "year", "501 years.*Leave out report.time_step"),
        (["2024-01", "2024-02"], "week", "only the month.*by week"),
    ],
)
def test_a_step_that_cannot_be_charted_is_refused(values, step, message):
    with pytest.raises(InputError, match=f"the column 'value'.*{message}"):
        by_period(column_of(values), None, step)


def test_faults_of_the_flags_are_named_before_any_learning(attempt, tickets, tmp_path):
    def refusal(*flags):
        refused = attempt("run", tickets[0], "--topics", 2, *flags, "--out", tmp_path / "out")
        assert "sample" not in refused.err
        return refused.error

    assert "--time-step needs --time-column" in refusal("--time-step", "year")
    assert "(from --time-step)" in refusal("--time-column", "day", "--time-step", "decade")
    assert "Use --time-step month." in refusal("--time-column", "month", "--time-step", "day")
    assert refusal("--by", "tags", "--by", "shop").endswith("Check --by.")
    assert "at most 10 columns" in refusal(*["--by", "tags"] * 11)


def test_the_setting_takes_one_column_or_several():
    for value, columns in (("x", ["x"]), ('["x", "y"]', ["x", "y"]), ("", [])):
        assert resolve_settings(None, [f"report.by={value}"], flags={}).report.by == columns


@pytest.mark.parametrize(
    "labels",
    [
        "January|February|March|April|May|September|unknown",
        "Nov|Dec|Jan|Feb",
        "mon|Tues|wed|THU|fri",
        "Q3 2023|Q4 2023|Q1 2024|Q2-2024",
        "FY23 Q4|FY24 Q1|FY24 Q2",
        "4Q99|1Q00|2Q00",
        "2023-W52|2024-W1|2024-W02|2024-W10",
        "Week 2|Week 9|Week 10",
        "Nov-23|Dec-23|Jan-24|Feb-24",
        "11/2023|12/2023|01/2024",
        "2023-11|2023-12|2024-01",
        "30/11/2023|01/12/2023|02/01/2024",
        "1999|2000|2001",
        "2019/20|2020/21|2021/22",
    ],
)
def test_values_that_are_periods_are_put_in_order(labels):
    expected = [each for each in labels.split("|") if each != "unknown"]
    for mixed in (sorted(labels.split("|")), labels.split("|")[::-1]):
        assert [mixed[at] for at in in_time_order(mixed)] == expected


@pytest.mark.parametrize(
    "labels",
    [
        "Blocker|Major|Minor",
        "May|June|Anna|Bob",
        "10|11|12",
        "2.9.2|3.3.0",
        "1709313600|1609313600",
        "01/02/24|03/01/24",
    ],
)
def test_other_values_are_not_taken_for_periods(labels):
    assert in_time_order(labels.split("|")) == []


PIECES = st.sampled_from(
    [*" /-:.%\n\0qQ²٣é", "0", "12", "31", "2024", "9999", "May", "fy", "1" * 10]
)


@settings(max_examples=25)
@given(st.lists(st.lists(PIECES, min_size=1, max_size=5).map("".join), max_size=4, unique=True))
def test_odd_values_are_ordered_once_each_or_left_alone(labels):
    order = in_time_order(labels)
    assert len({*order}) == len(order) in (0, len(labels) - 1, len(labels))


def test_the_rarer_of_many_months_are_not_combined():
    months = [*pd.period_range("2020-01", "2023-12", freq="M").strftime("%B %Y")]
    column = column_of(values := [*months, months[30], "n/a"])
    found = by_category(column)
    assert (found.labels, found.in_time, found.largest_first[0]) == ([*months, "n/a"], 48, 30)
    assert groups_of(found, column.values) == values


def test_time_by_category_is_bounded_and_shared_among_the_columns():
    def grouping(size, **more):
        return Grouping("", None, [""] * size, ["none"], None, **more)

    columns = [grouping(30, largest_first=range(30)), grouping(3, largest_first=[2, 0, 1])]
    groups = Groups(grouping(60), columns)
    assert len(groups.crossed(20)) == 33
    assert groups.crossed(1_000) == [62, 95, 63, 93, 64, 94]
    assert groups.crossed(10_000) == []
    sums = Sums(1_000, groups.cells(1_000))
    assert sums.counts[groups.size :].size <= MOST_CROSSED_COUNTS


def test_a_row_with_no_topic_or_no_period_is_counted_only_where_it_belongs():
    days = pa.array(["2024-01-02", "2024-01-02", None, "2024-01-01"])
    shops = pa.array([["a", "b"], ["b"], ["b"], ["a"]])
    groups = Groups(by_period(column_of(days)), [by_category(column_of(shops))])
    sums, topics = Sums(2, cells := groups.cells(2)), csr_array([[0, 1], [0, 0], [1, 0], [1, 0]])
    sums.count(cells(4, [days, shops]), topics, None)
    whole, by_day, by_shop, crossed = np.split(sums.counts[:, :2], [1, 7, 10])
    assert whole.tolist() == [[2, 1]]
    assert by_day[:3].tolist() == [[1, 0], [0, 1], [1, 0]]  # The third is of those with no time.
    assert by_shop.tolist() == [[1, 1], [1, 1], [0, 0]]
    assert sorted(crossed.reshape(2, 4).tolist()) == [[0, 0, 0, 1], [1, 0, 0, 1]]
