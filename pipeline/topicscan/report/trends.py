"""What grew, and what goes with a higher or a lower score. The page's scripts do the same sums.

A topic's share can rise although no kind of writer has changed: a source that always had more of
it sends more rows, or one message is sent many times. So a change counts only if it also holds at
a fixed mix of each column's categories, and with near copies counted once.
"""

from collections.abc import Sequence
from datetime import date, timedelta
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy import special

from topicscan.report.columns import Grouping
from topicscan.report.findings import Breakdown, Counts, Findings, Scores

RISING, FALLING, STEADY = "rising", "falling", "no clear change"
BY_MIX, BY_COPIES = "due to the mix", "due to copies"
_Z_95, _FALSE_DISCOVERIES, _FEW_DOCUMENTS = 1.959964, 0.05, 10
# The categories that both stretches have must hold this share of one stretch's documents. Those
# that follow time, as versions do, leave nothing to compare.
_LEAST_COVERED = 0.5


class Change(NamedTuple):
    """Each topic's change of share, by one way of counting."""

    change: np.ndarray
    low: np.ndarray
    high: np.ndarray
    chance: np.ndarray  # of one as large, if nothing had changed


def _wilson(counts: np.ndarray, size: float) -> np.ndarray:
    half = _Z_95 * np.sqrt(counts * (1 - counts / size) + _Z_95**2 / 4)
    return (counts + _Z_95**2 / 2 + np.array([-half, half])) / (size + _Z_95**2)


def _plain_change(before: np.ndarray, after: np.ndarray) -> Change:
    """Compare two rows of counts, by Newcombe's interval and Fisher's exact test."""
    from scipy.stats import hypergeom  # slow to import

    (a, n), (b, m) = ((each[:-1], each[-1]) for each in (before, after))
    (a_low, a_high), (b_low, b_high), change = _wilson(a, n), _wilson(b, m), b / m - a / n
    low = change - np.hypot(b / m - b_low, a_high - a / n)
    high = change + np.hypot(b_high - b / m, a / n - a_low)
    drawn = hypergeom(n + m, a + b, m)
    return Change(change, low, high, (2 * np.minimum(drawn.cdf(b), drawn.sf(b - 1))).clip(max=1))


def change_within(strata: np.ndarray) -> Change:
    """Compare strata x (before, after) x counts, by Mantel and Haenszel's estimate and test."""
    strata = np.minimum(strata, strata[:, :, -1:])[strata[:, :, -1].all(axis=1)]
    if len(strata) == 1:
        return _plain_change(*strata[0])
    (a, b), (n, m) = (each.swapaxes(0, 1).astype(float) for each in np.split(strata, [-1], axis=2))
    weights, pooled = n * m / (n + m), (a + b) / (n + m)
    excess, whole = (weights * (b / m - a / n)).sum(axis=0), max(weights.sum(), 1e-9)
    spread = (weights**2 * (a * (n - a) / n**3 + b * (m - b) / m**3)).sum(axis=0)
    by_chance = (weights * pooled * (1 - pooled) * (n + m) / (n + m - 1)).sum(axis=0)
    z = (np.abs(excess) - 0.5).clip(0) / np.sqrt(by_chance.clip(1e-9))
    change, half = excess / whole, _Z_95 * np.sqrt(spread) / whole
    return Change(change, change - half, change + half, 2 * special.ndtr(-z))


def _are_findings(chances: np.ndarray) -> np.ndarray:
    """Apply Benjamini and Hochberg's rule."""
    ordered, ranks = np.sort(chances), np.arange(1, len(chances) + 1)
    return chances <= ordered[ordered <= _FALSE_DISCOVERIES * ranks / len(ranks)].max(initial=-1)


def timeline_of(findings: Findings) -> Breakdown | None:
    """Return the periods, or else the first column of categories that are periods."""

    def is_timeline(each: Breakdown) -> bool:
        return bool(each.grouping.in_time) and not (
            each.grouping.overlaps or each.grouping.is_cycle
        )

    return findings.periods or next(filter(is_timeline, findings.categories), None)


def last_days(grouping: Grouping) -> list[str] | None:
    """Return how each period ends, if its label is only its first day."""
    if grouping.step != "week":
        return None
    return [str(date.fromisoformat(label) + timedelta(days=6)) for label in grouping.labels]


def _stretch_name(grouping: Grouping, periods: range) -> str:
    first, last = grouping.labels[periods[0]], (last_days(grouping) or grouping.labels)[periods[-1]]
    return first if first == last else f"{first} – {last}"


class Growth(NamedTuple):
    """How each topic's share changed from one stretch of time to a later one."""

    before: str
    after: str
    table: pa.Table


class _Summed(NamedTuple):
    stretches: Sequence[range]

    def __call__(self, counts: Counts) -> np.ndarray:
        """Return (with copies, without) x stretches x counts."""
        both = counts.documents, counts.documents - counts.copies
        return np.array([[each[own].sum(axis=0) for own in self.stretches] for each in both])


def _mixes(findings: Findings, summed: _Summed, whole: np.ndarray) -> dict[str, np.ndarray]:
    """Return the strata of each column that can be held fixed. The last has the other rows."""
    mixes = {}
    for each in findings.categories:
        if each.over_time and not each.grouping.overlaps:
            named = np.array([summed(counts) for counts in each.over_time.values()])
            strata = np.concatenate([named, [(whole - named.sum(axis=0)).clip(0)]]).swapaxes(0, 1)
            sizes = strata[0, :, :, -1]
            covered = sizes[(sizes >= _FEW_DOCUMENTS).all(axis=1)].sum(axis=0) / sizes.sum(axis=0)
            if covered.max() >= _LEAST_COVERED:
                mixes[each.grouping.column] = strata
    return mixes


def growth_of(findings: Findings) -> Growth | None:
    """Compare the later half of the documents with the earlier, if there are two periods."""
    if not (timeline := timeline_of(findings)):
        return None
    sizes = timeline.counts.documents[: timeline.grouping.in_time, -1]
    if np.count_nonzero(sizes) < 2:
        return None
    cut = 1 + int(np.abs(2 * sizes.cumsum() - sizes.sum())[:-1].argmin())
    summed = _Summed([range(cut), range(cut, len(sizes))])
    whole = summed(timeline.counts)
    mixes = _mixes(findings, summed, whole) or {"": whole[:, None]}
    plain, distinct = (change_within(each[None]) for each in whole)
    # columns x (with copies, without) x the fields of Change x topics
    views = np.array([[*map(change_within, strata)] for strata in mixes.values()])
    weakest, topics = views[:, 1, 3].argmax(axis=0), np.arange(whole.shape[-1] - 1)
    change, low, high, _ = views[weakest, 1, :, topics].T
    signs = np.sign(views[:, :, 0])
    chances = np.where((signs == signs[0, 0]).all(axis=(0, 1)), views[:, :, 3].max(axis=(0, 1)), 1)

    def is_clear(found: Change, counts: np.ndarray) -> np.ndarray:
        larger = np.where(found.change > 0, counts[1, :-1], counts[0, :-1])
        return (
            _are_findings(found.chance) & (found.low * found.high > 0) & (larger >= _FEW_DOCUMENTS)
        )

    is_real, seems = (
        is_clear(Change(change, low, high, chances), whole[1]),
        is_clear(plain, whole[0]),
    )
    by_copies, by_mix = (
        2 * each * plain.change < plain.change**2 for each in (distinct.change, change)
    )
    verdicts = np.select(
        [is_real & (change > 0), is_real, seems & by_copies, seems & by_mix],
        [RISING, FALLING, BY_COPIES, BY_MIX],
        STEADY,
    )
    (before, after), (copies_before, copies_after) = whole[0], (whole[0] - whole[1])[:, :-1]
    table = {
        "verdict": verdicts,
        "share_before": before[:-1] / before[-1],
        "share_after": after[:-1] / after[-1],
        "change": change,
        "low": low,
        "high": high,
        "documents_before": before[:-1],
        "documents_after": after[:-1],
        "copies_before": copies_before,
        "copies_after": copies_after,
        "fixed_mix_of": pa.array([[*mixes][at] or None for at in weakest], pa.string()),
    }
    earlier, later = (_stretch_name(timeline.grouping, each) for each in summed.stretches)
    return Growth(earlier, later, pa.table(table))


class Effects(NamedTuple):
    """Each topic's mean score, and how far the mean of all rows would move without its rows."""

    column: str
    mean: float
    table: pa.Table


def effects_of(scores: Scores) -> Effects:
    """Return the means, with Student's 95% intervals where there are enough rows for one."""
    rows, sums, squares = scores.rows[0], scores.sums[0], scores.squares[0]
    with np.errstate(divide="ignore", invalid="ignore"):
        means = sums / rows
        variances = (squares - sums * means).clip(0) / (rows - 1)
        half = special.stdtrit(rows - 1, 0.975) * np.sqrt(variances / rows)
        half[rows < _FEW_DOCUMENTS] = np.nan  # Two rows could give "4 to 4", or "-23 to 28".
        shifts = np.where(
            rows < rows[-1], (sums[-1] - sums) / (rows[-1] - rows) - means[-1], np.nan
        )
    table = {
        "scored_documents": rows,
        "mean_score": means,
        "score_low": means - half,
        "score_high": means + half,
        "shift_without": shifts,
    }
    columns = {name: pa.array(values[:-1], from_pandas=True) for name, values in table.items()}
    return Effects(scores.column, float(means[-1]), pa.table(columns))


class Answers(NamedTuple):
    """What the console, a workbook and Python say of growth and of scores."""

    names: Sequence[str] = ()  # of the topics
    growth: Growth | None = None
    effects: Effects | None = None

    @classmethod
    def of(cls, findings: Findings, names: Sequence[str]) -> "Answers":
        return cls(names, growth_of(findings), findings.scores and effects_of(findings.scores))

    def _ranked(self, table: pa.Table, key: str) -> pa.Table:
        table = table.add_column(0, "topic_name", [self.names])
        table = table.add_column(0, "topic", pa.array(range(len(table)), pa.int32()))
        return table.sort_by([(key, "descending")])

    def tables(self) -> dict[str, pa.Table]:
        """Return the tables by their titles. The greatest rise, or shift, comes first."""
        tables = {}
        if self.growth:
            before, after, table = self.growth
            for name, stretch in (("before", before), ("after", after)):
                table = table.append_column(name, pa.repeat(stretch, len(table)))
            tables["trends"] = self._ranked(table, "change")
        if self.effects:
            tables["scores"] = self._ranked(self.effects.table, "shift_without")
        return tables
