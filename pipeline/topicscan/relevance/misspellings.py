"""Find the rare labels that are spelt almost like a common one."""

import re

import numpy as np
import pyarrow as pa

from topicscan_udfs.relevance.review import NO_CLASS
from topicscan_udfs.text.rules import fold

# How many times as common the right spelling is. A label with more than a few documents is likelier
# to be real, as "unable_to_pay" is beside "able_to_pay".
_FEW_DOCUMENTS, _TIMES_FOR_FEW, _TIMES_FOR_MANY = 20, 5, 50
# Shorter labels, such as "oil" and "oat" or "UK" and "US", are often a letter apart by design.
_LEAST_FOR_ONE_SLIP, _LEAST_FOR_TWO_SLIPS = 4, 10
_SEPARATORS, _NUMBERS = re.compile(r"[\s_.\-]+"), re.compile(r"\d+")


def _within(first: str, second: str, slips: int) -> bool:
    """A slip adds, drops or changes a letter, or swaps two neighbours."""
    if first == second:
        return True
    if not slips or abs(len(first) - len(second)) > slips:
        return False
    while first[:1] == second[:1]:
        first, second = first[1:], second[1:]
    rests = [(first[1:], second), (first, second[1:]), (first[1:], second[1:])]
    if first[:2] == second[:2][::-1]:
        rests.append((first[2:], second[2:]))
    return any(_within(*rest, slips - 1) for rest in rests)


def _is_misspelling(rare: str, common: str) -> bool:
    slips = (len(common) >= _LEAST_FOR_ONE_SLIP) + (len(common) >= _LEAST_FOR_TWO_SLIPS)
    slips = max(slips, len(common) > 2 and sorted(rare) == sorted(common))  # "dgo" is still a slip.
    # "tier 1" and "tier 2" are two labels.
    return _within(rare, common, slips) and _NUMBERS.findall(rare) == _NUMBERS.findall(common)


def meant_classes(labels: pa.Array, sizes: np.ndarray) -> np.ndarray:
    """For each class, the largest of those whose label it may misspell, or NO_CLASS."""
    meant = np.full(len(labels), NO_CLASS)
    if pa.types.is_integer(labels.type):
        return meant
    plain = [_SEPARATORS.sub("", fold(label)) for label in labels.to_pylist()]
    largest_first = np.argsort(-sizes, kind="stable")
    for rare, size in enumerate(sizes):
        times = _TIMES_FOR_FEW if size <= _FEW_DOCUMENTS else _TIMES_FOR_MANY
        larger = largest_first[: np.count_nonzero(sizes >= times * size)]
        alike = (common for common in larger if _is_misspelling(plain[rare], plain[common]))
        meant[rare] = next(alike, NO_CLASS)
    return meant
