"""What grew, at a fixed mix and without copies, and what each topic does to a score."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import topicscan
from tests.planted import THEMES, short_table
from topicscan import InputError
from topicscan.report.trends import change_within

USUAL, WITH_SKY = [0.1, 0.3, 0.3, 0.3], [0.7, 0.1, 0.1, 0.1]


def named_model():
    model = topicscan.fit(short_table(400)["text"].to_pylist(), 4)
    topics = model.infer([" ".join(words) for words in THEMES.values()]).argmax(axis=1)
    return model.edit(names=dict(zip(topics.tolist(), THEMES, strict=True)))


@pytest.fixture(scope="module")
def model():
    return named_model()


def tickets(*parts, seed=0):
    """Each part is a month, a source, a number of rows, and the themes' shares."""
    random, rows = np.random.default_rng(seed), []
    for month, source, size, shares in parts:
        for theme in random.choice([*THEMES], size, p=shares):
            text = " ".join(random.choice(THEMES[theme], 5))
            rows.append((text, theme, f"2024-{month:02}-15", source))
    return pd.DataFrame(rows, columns=["text", "theme", "day", "source"])


def changed_mix(seed=0, later=USUAL):
    earlier = (1, "mail", 900, USUAL), (1, "chat", 100, WITH_SKY)
    return tickets(*earlier, (2, "mail", 500, later), (2, "chat", 500, WITH_SKY), seed=seed)


def with_copies(copies=40):
    rows = tickets((1, "mail", 400, USUAL), (2, "mail", 400, USUAL))
    message = "my rocket left its orbit near the lunar comet and the telescope saw a planet"
    pasted = [(f"{message} {number}", "sky", "2024-02-15", "mail") for number in range(copies)]
    return pd.concat([rows, pd.DataFrame(pasted, columns=rows.columns)], ignore_index=True)


def verdicts(model, rows, by=None):
    return model.trends(rows.text, rows.day, by).set_index("topic_name")


def test_a_change_of_the_mix_is_never_named_as_growth(model):
    for seed in range(10):
        rows = changed_mix(seed)
        assert verdicts(model, rows).verdict["sky"] == "rising"
        sky = verdicts(model, rows, rows.source).loc["sky"]
        assert (sky.verdict, sky.fixed_mix_of) == ("due to the mix", "source")


def test_real_growth_is_named_beside_a_change_of_the_mix(model):
    rows = changed_mix(later=[0.1, 0.5, 0.2, 0.2])
    found = verdicts(model, rows, rows.source)
    assert (found.verdict["food"], found.verdict["sky"]) == ("rising", "due to the mix")
    pivot = pd.crosstab(rows.theme, rows.day).loc[found.index]
    np.testing.assert_array_equal(found[["documents_before", "documents_after"]], pivot)


def test_near_copies_count_once_for_the_test_and_are_told(model):
    sky = verdicts(model, with_copies(60)).loc["sky"]
    assert (sky.verdict, sky.copies_before, sky.copies_after) == ("due to copies", 0, 59)


def test_a_column_that_follows_time_is_not_held_fixed(model):
    rows = tickets((1, "version 1", 500, USUAL), (2, "version 2", 500, WITH_SKY))
    assert verdicts(model, rows, rows.source).verdict["sky"] == "rising"


def test_weekdays_are_no_timeline(model, tmp_path):
    rows = tickets((1, "Mon", 300, USUAL), (1, "Tue", 300, USUAL), (1, "Fri", 600, WITH_SKY))
    model.report(tmp_path / "a.csv", rows.text, by=rows.source)
    assert not pd.read_csv(tmp_path / "a.csv").filter(like="trend").size


def test_the_stratified_test_holds_its_level_and_its_interval_covers():
    random, sizes = np.random.default_rng(0), np.array([[400, 100], [100, 500], [60, 60]])
    for change in (0, 0.05):
        shares = np.array([[0.1], [0.4], [0.25]]) + np.array([0, change])
        counts = random.binomial(sizes[..., None], shares[..., None], (3, 2, 4000))
        found = change_within(np.concatenate([counts, sizes[..., None]], axis=2))
        assert np.mean((found.low < change) & (change < found.high)) == pytest.approx(
            0.95, abs=0.02
        )
        assert change or 0.02 < np.mean(found.chance < 0.05) <= 0.055


def rated(seed=0):
    rows, random = changed_mix(seed), np.random.default_rng(seed)
    means = rows.theme.map({"sky": 2, "food": 4.5, "sport": 4, "money": 3})
    rows["stars"] = random.normal(means, 1).round().clip(1, 5)
    rows.loc[:30, "stars"], rows.loc[31:60, "text"] = None, None
    return rows


def test_scores_are_those_of_pandas_and_scipy(model):
    rows = rated()
    found, scored = model.trends(rows.text, None, scores=rows.stars), rows.dropna(subset="stars")
    assert found.topic_name[0] == "sky"
    for each in found.itertuples():
        is_own = (scored.theme == each.topic_name) & scored.text.notna()
        own, interval = scored.stars[is_own], stats.ttest_1samp(scored.stars[is_own], 0)
        shift = scored.stars[~is_own].mean() - scored.stars.mean()
        assert each[3:] == pytest.approx(
            (len(own), own.mean(), *interval.confidence_interval(), shift)
        )


def test_a_mean_of_a_few_scores_has_no_interval(model):
    rows = rated().dropna()
    rows = rows[(rows.theme != "sky") | (rows.groupby("theme").cumcount() < 9)]
    found = model.trends(rows.text, None, scores=rows.stars).set_index("topic_name")
    assert found.mean_score["sky"] == pytest.approx(rows.stars[rows.theme == "sky"].mean())
    assert [*found.index[found.score_low.isna() | found.score_high.isna()]] == ["sky"]


@pytest.mark.parametrize("form", ["{}/5", "{} stars", "{} out of 5", " {},0", "{} - Fair", "★"])
def test_a_score_may_be_written_as_people_write_it(model, form):
    rows = rated().dropna()
    written = [form * n if form == "★" else form.format(n) for n in rows.stars.astype(int)]
    expected = model.trends(rows.text, None, scores=rows.stars)
    pd.testing.assert_frame_equal(model.trends(rows.text, None, scores=written), expected)


@pytest.mark.parametrize(
    ("scores", "cause"),
    [
        (["4/5", "8/10"], "more than one scale"),
        (["4 hours", "2 days"], "more than one unit"),
        (["1,250", "2,500"], "decimal mark or may part the thousands"),
        (["good", "bad"], "few scores, or none"),
    ],
)
def test_scores_that_could_be_misread_are_refused(model, scores, cause):
    with pytest.raises(InputError, match=cause):
        model.trends(["comet", "oven"], None, scores=scores)


def test_the_console_and_the_workbook_say_what_python_does(cli, tmp_path):
    (rows := rated()).to_parquet(file := tmp_path / "in.parquet")
    columns = "--time-column", "day", "--by", "source", "--score-column", "stars"
    outputs = "--out", tmp_path / "out", "--export", tmp_path / "a.xlsx"
    said = cli("run", file, "--topics", 4, *columns, *outputs).out
    model, sheets = topicscan.load(tmp_path / "out/model"), pd.read_excel(outputs[3], None)
    expected = model.trends(rows.text, rows.day, rows.source, rows.stars)
    found = sheets["trends"].merge(sheets["scores"])
    pd.testing.assert_frame_equal(found, expected, check_dtype=False)
    sky = model.topic_names[model.infer(["comet orbit"]).argmax()]
    assert f"{sky} (due to the mix of source)" in said
    assert said.partition("without it  name\n")[2].splitlines()[0].endswith(sky)
    assert "This is an association" in said
