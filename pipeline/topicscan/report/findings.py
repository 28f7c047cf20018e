"""What a scan of a corpus hands to the report. All of it is of bounded size."""

from typing import NamedTuple

import numpy as np


class Example(NamedTuple):
    id: str
    weight: float  # the topic's share of the document
    passage: str | None
    marks: list[int] | None  # in a row, each word's start, end and topic


class Breakdown(NamedTuple):
    """Mean mixtures, by period or by category."""

    column: str
    step: str | None  # such as "month"; None for categories
    labels: list[str]
    documents: np.ndarray  # in each group, those with a mixture
    shares: np.ndarray  # groups x topics; NaN for a group without documents
    left_out: dict[str, int]  # rows, by the reason


class Findings(NamedTuple):
    input: str
    tallies: dict[str, int]  # rows, documents, tokens and unknown_tokens
    shares: np.ndarray  # the mean mixture
    examples: list[list[Example]]  # by topic
    periods: Breakdown | None
    categories: Breakdown | None
    boilerplate: dict[int, str]  # by the passage's number in the model
