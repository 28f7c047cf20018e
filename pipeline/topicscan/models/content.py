"""What a model hands to a report."""

from typing import Any, NamedTuple

MOST_LABEL_CHARACTERS = 120


def clipped(value: object, most: int = MOST_LABEL_CHARACTERS) -> str:
    text = "" if value is None else str(value)
    return text if len(text) <= most else text[: most - 1] + "…"


class WrongLabels(NamedTuple):
    total: int
    rows: list[dict[str, Any]]  # the least probable first
