"""What a model hands to a report."""

import re
from typing import Any, NamedTuple

MOST_LABEL_CHARACTERS = 120
MOST_NAME_CHARACTERS = 500  # Names come back in edits.json, so a page clips none that `edit` takes.

_ABSOLUTE = re.compile(r"[/\\~]|[A-Za-z][\w+.-]*:[/\\]")  # a path, or a URI


def clipped(value: object, most: int = MOST_LABEL_CHARACTERS) -> str:
    text = "" if value is None else str(value)
    return text if len(text) <= most else text[: most - 1] + "…"


def shown_path(path: str | None, stand_in: str) -> str:
    """A report is passed around, and the folders on its maker's disk are nobody's business."""
    if not path or _ABSOLUTE.match(path):
        return stand_in
    return f"./{path}" if path.startswith("-") else path


class WrongLabels(NamedTuple):
    total: int
    rows: list[dict[str, Any]]  # the least probable first
