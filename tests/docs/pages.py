"""The fenced blocks of the README and of docs/."""

import re
import textwrap
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
PAGES = [
    page.relative_to(ROOT).as_posix()
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")))
]

_FENCE = re.compile(r"\s*(`{3,}|~{3,})\s*(.*)")
_COMMAND = re.compile(r"\S.*<< ?'?(\w+)'?\n(?:.*\n)*?\1$|\S.*", re.MULTILINE)


class Block(NamedTuple):
    page: str
    line: int  # of its first line of code
    language: str
    text: str

    def __str__(self):
        return f"{self.page}:{self.line}"

    def commands(self):
        """Its lines, with continued ones joined. A here-document stays with its command."""
        found = _COMMAND.finditer(re.sub(r"\\\n\s*", "", self.text))
        return [each[0] for each in found if not each[0].startswith("#")]


def blocks_in(page, text):
    opened, body = None, []
    for number, line in enumerate(text.splitlines(), 1):
        fence = _FENCE.fullmatch(line)
        if not opened:
            opened, first, body = fence, number + 1, []
        elif fence and fence[1].startswith(opened[1]) and not fence[2]:
            yield Block(page, first, opened[2], textwrap.dedent("\n".join(body)))
            opened = None
        else:
            body.append(line)
    assert not opened, f"{page}:{first - 1} opens a block that is never closed"


def blocks_of(page):
    return [*blocks_in(page, (ROOT / page).read_text("utf-8"))]
