"""What a scan of a corpus hands to the report. All of it is of bounded size."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Example(NamedTuple):
    id: str
    weight: float  # the topic's share of the document
    passage: str | None
    marks: list[int] | None  # in a row, each word's start, end and topic


class Breakdown(NamedTuple):
    """The topics by period, or by category."""

    column: str
    step: str | None  # such as "month"; None for categories
    labels: list[str]
    counts: np.ndarray  # groups x topics: whole documents, by their largest topic
    shares: np.ndarray  # groups x topics: the mean mixture, or NaN for a group without documents
    left_out: dict[str, int]  # rows, by the reason
    in_time: int  # So many of the first labels are periods, in order.
    partial: Sequence[tuple[int, str]]  # periods that the times cover in part, and how
    overlaps: bool  # A document may be in several groups.
    over_time: dict[int, np.ndarray]  # by a category's place: its counts, as periods x topics


class Findings(NamedTuple):
    input: str
    tallies: dict[str, int]  # by the names in TALLIES
    shares: np.ndarray  # the mean mixture
    counts: np.ndarray  # documents, by their largest topic
    examples: list[list[Example]]  # by topic
    periods: Breakdown | None
    categories: list[Breakdown]  # one for each column
    boilerplate: dict[int, str]  # by the passage's number in the model
    where: str | None = None  # the condition that chose the rows
