"""What a user asks of one edit, in the numbers of the model that it is made on."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any, NamedTuple

from topicscan.models.content import MOST_NAME_CHARACTERS
from topicscan_udfs.errors import InputError, Setting

# These are no settings, so they go by their flags.
MERGE, DROP, NAME, REDUCE = map(Setting, ("--merge", "--drop", "--name", "--reduce"))


class Changes(NamedTuple):
    merge: Sequence[Sequence[int]] = ()
    drop: Sequence[int] = ()
    names: Mapping[int, str] = {}  # An empty one brings back the default.
    reduce: int | None = None

    def after(self, earlier: "Changes") -> "Changes":
        merge, drop = [*earlier.merge, *self.merge], [*earlier.drop, *self.drop]
        return Changes(merge, drop, {**earlier.names, **self.names}, self.reduce)


def _is_whole(number: Any) -> bool:
    return isinstance(number, Integral) and not isinstance(number, bool)


def _listed(given: Any, origin: Setting, example: str) -> list[Any]:
    if isinstance(given, str | Mapping) or not isinstance(given, Iterable):
        raise InputError(origin, f" takes a list such as {example}, not {given!r}.")
    return [*given]


def _topic(number: Any, size: int, origin: Setting) -> int:
    if not (_is_whole(number) and 0 <= number < size):
        raise InputError(
            origin, f" names the topic {number!r}, but the model's topics are 0 to {size - 1}."
        )
    return int(number)


def _name(name: Any, topic: int) -> str:
    if not isinstance(name, str | None):
        raise InputError(NAME, f" takes text, not {name!r}.")
    name = " ".join((name or "").split())
    if len(name) > MOST_NAME_CHARACTERS:
        raise InputError(f"The name of topic {topic} has over {MOST_NAME_CHARACTERS} characters.")
    if name.encode(errors="replace").decode() != name:
        raise InputError(f"The name of topic {topic} is not valid Unicode: {name!r}.")
    return name


def _merges(given: Any, size: int) -> list[list[int]]:
    example = "[[1, 4, 7], [2, 3]]"
    groups = [
        sorted({_topic(number, size, MERGE) for number in _listed(group, MERGE, example)})
        for group in _listed(given, MERGE, example)
    ]
    if lone := [group for group in groups if len(group) < 2]:
        raise InputError(MERGE, f" needs two or more different topics, and was given {lone[0]}.")
    for topic, uses in Counter(topic for group in groups for topic in group).items():
        if uses > 1:
            raise InputError(f"Topic {topic} is in {uses} merges. To join them all, give just one.")
    return groups


def checked(changes: Changes, size: int) -> Changes:
    """With plain numbers and tidy names, if they fit a model of so many topics."""
    merge = _merges(changes.merge, size)
    drop = {_topic(number, size, DROP) for number in _listed(changes.drop, DROP, "[2, 5]")}
    if not isinstance(changes.names, Mapping):
        raise InputError(NAME, f' takes a dict such as {{1: "Delays"}}, not {changes.names!r}.')
    names = {_topic(topic, size, NAME): _name(name, topic) for topic, name in changes.names.items()}
    for verb, topics in (("merged", {t for group in merge for t in group}), ("named", {*names})):
        if both := drop & topics:
            raise InputError(f"Topic {min(both)} cannot be both dropped and {verb}.")
    if not (left := size - len(drop) - sum(len(group) - 1 for group in merge)):
        raise InputError("That would drop every topic. Keep at least one.")
    if changes.reduce is not None and not (
        _is_whole(changes.reduce) and 0 < changes.reduce <= left
    ):
        raise InputError(
            REDUCE, f" takes a number of topics from 1 to {left}, not {changes.reduce!r}."
        )
    return Changes(merge, sorted(drop), names, changes.reduce)
