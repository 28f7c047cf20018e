"""From a layout to numbered groups: as many as were asked for, or as many as there are."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from topicscan_udfs.errors import InputError
from topicscan_udfs.text.grouping import FREE, group_repeated
from topicscan_udfs.text.placing import Layout
from topicscan_udfs.themes.counting import natural_groups
from topicscan_udfs.themes.steering import Start, new_groups, surest

Topics = int | Sequence[int] | None  # a number, some to choose from, or any


class Found(NamedTuple):
    topics: int
    groups: np.ndarray
    anchors: np.ndarray


class Wishes(NamedTuple):
    topics: Topics
    fixed: int  # the themes whose numbers are given, by seed words or by an earlier model
    seeded: np.ndarray  # each document's theme by its seed words, or FREE
    start: Start | None


def _closest(topics: Topics, found: int, least: int) -> int:
    if topics is None:
        return max(found, least)
    return max(least, min(np.atleast_1d(topics).tolist(), key=lambda k: abs(np.log(k / found))))


def _continued(wishes: Wishes, start: Start, natural: np.ndarray) -> tuple[int, np.ndarray]:
    """The number of themes, and the anchors. A new group is tied to a theme of its own."""
    new = new_groups(natural, start.confidence)
    # A group that seed words have claimed has its theme already.
    seeded = np.unique(wishes.seeded[wishes.seeded >= start.topics])
    claimed = [np.bincount(natural[wishes.seeded == theme]).argmax() for theme in seeded]
    is_new, new = np.isin(natural, new), new[~np.isin(new, claimed)]
    needed = wishes.fixed + len(new)
    count = _closest(wishes.topics, needed, needed)
    # Themes that are asked for beyond the new groups must take documents from the earlier ones.
    share = 0.5 if count > needed else 1.0
    anchors = surest(np.where(is_new, FREE, start.themes), start.confidence, share)
    numbers = np.full(natural.max() + 1, FREE)
    numbers[new] = np.arange(wishes.fixed, needed)
    strangers = surest(numbers[natural], 1 - start.confidence, 0.5)
    return count, np.where(is_new, strangers, anchors)


def find_groups(
    layout: Layout, repeats: np.ndarray, wishes: Wishes, random: np.random.Generator, threads: int
) -> Found:
    """A document counts `repeats` times over."""
    topics, fixed, anchors, start = wishes
    if isinstance(topics, int) and start is None:
        count = max(topics, fixed)
    else:
        natural = natural_groups(layout, random, threads)
        found = int(natural.max()) + 1
        count = _closest(topics, found, fixed)
        if start is not None:
            count, tied = _continued(wishes, start, natural)
            anchors = np.where(anchors == FREE, tied, anchors)
        elif count == found and not fixed:
            return Found(count, natural, anchors)

    # A fixed theme with no document here must stay empty, and not be given another meaning.
    numbers = np.union1d(anchors[anchors != FREE], np.arange(fixed, count))
    if not len(numbers):
        raise InputError(
            "No document of the sample fits any of the given themes. Ask for more topics."
        )
    held = np.where(anchors == FREE, FREE, np.searchsorted(numbers, anchors))
    groups = group_repeated(layout.places, held, repeats, len(numbers), random, threads)
    return Found(count, numbers[groups], anchors)
