"""How rows are put in groups, by period or by category, and how all the groups are numbered."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate, chain, zip_longest
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from pyspark.sql import Column

# Time by category has a count for each topic, period and category. This bounds their number in a
# task's sums, on the driver, and in the page.
MOST_CROSSED_COUNTS = 400_000


class Grouping(NamedTuple):
    column: str
    step: str | None
    labels: list[str]  # of the first groups
    reasons: list[str]  # of the rest, whose rows are only counted
    groups: Column  # each row's, as a list of numbers
    in_time: int = 0  # So many of the first labels are periods, in order.
    partial: Sequence[tuple[int, str]] = ()  # periods that the times cover in part, and how
    largest_first: Sequence[int] = ()  # the places of the categories that have their own label
    overlaps: bool = False  # A row may be in several groups.

    @property
    def size(self) -> int:
        return len(self.labels) + len(self.reasons)


class Groups(NamedTuple):
    """Group 0 is the whole corpus. The periods' groups follow, and then each column's."""

    periods: Grouping | None = None
    categories: Sequence[Grouping] = ()

    @property
    def numbered(self) -> list[tuple[int, Grouping]]:
        """Each grouping, after the number of its first group."""
        groupings = [*filter(None, [self.periods, *self.categories])]
        firsts = accumulate((each.size for each in groupings), initial=1)
        return [*zip(firsts, groupings, strict=False)]

    @property
    def size(self) -> int:
        return 1 + sum(grouping.size for _, grouping in self.numbered)

    @property
    def period_count(self) -> int:
        return len(self.periods.labels) if self.periods else 0

    def crossed(self, topics: int) -> list[int]:
        """The groups that are also counted by period: the largest of each column in turn."""
        if not self.periods:
            return []
        columns = [[first + at for at in each.largest_first] for first, each in self.numbered]
        in_turn = [*filter(None, chain.from_iterable(zip_longest(*columns)))]
        return in_turn[: MOST_CROSSED_COUNTS // (topics * self.period_count)]
