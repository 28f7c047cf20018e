"""The commands that the page shows: apply its edits, relabel the rows, and report again."""

import posixpath
import re
import shlex
from collections.abc import Sequence
from typing import NamedTuple

from topicscan.models.content import shown_path

_MOST_WORKBOOK_ROWS = 1_048_575  # below the heading
_ACTIVE = re.compile(r'["$`\\]|!(?![= ])')  # what a shell acts on between double quotes


class Invocation(NamedTuple):
    """How a report was asked for. The paths are as the user typed them."""

    model: str | None = None
    input: str | None = None
    scan_flags: Sequence[str] = ()  # that say how to read and weigh the rows
    report_flags: Sequence[str] = ()


def _beside(model: str) -> str:
    """Return a path for the edited model: model-edited, then model-edited-2, and so on."""
    if posixpath.basename(model) in (".", ".."):  # An ending would name a place inside it.
        return posixpath.normpath(posixpath.join(model, "..", "model-edited"))
    if earlier := re.fullmatch(r"(.*-edited)(?:-([0-9]{1,3}))?", model):
        return f"{earlier[1]}-{int(earlier[2] or 1) + 1}"
    return f"{model}-edited"


def _quoted(word: str) -> str:
    """SQL has single quotes, which are far easier to read between double ones."""
    return f'"{word}"' if "'" in word and not _ACTIVE.search(word) else shlex.quote(word)


def next_commands(asked: Invocation, rows: int) -> dict[str, str]:
    """Return the commands by name, to be run from the folder where the report was made.

    They overwrite their own results, so they can be run again after more edits.
    """
    model = shown_path(asked.model, "MODEL").rstrip("/")
    edited = _beside(model)
    applying = [shown_path(asked.input, "INPUT"), "--model", edited, *asked.scan_flags]
    sheet = edited + (".xlsx" if rows <= _MOST_WORKBOOK_ROWS else ".csv")
    words = {
        "edit": ["--model", model, "--edits", "edits.json", "--out", edited],
        "scan": [*applying, "--out", sheet],
        "report": [*applying, *asked.report_flags, "--out", f"{edited}.html"],
    }
    return {"model": model} | {
        name: " ".join(["topicscan", name, *map(_quoted, rest), "--overwrite"])
        for name, rest in words.items()
    }
