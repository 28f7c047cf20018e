"""Put the content, the style and the scripts into one HTML file."""

import fnmatch
import hashlib
import html
import json
from base64 import b64encode
from collections.abc import Mapping
from importlib.resources import files
from string import Template
from typing import Any

from topicscan.report.files import PAGE_START

_ASSETS = files("topicscan.report") / "assets"

# In the order in which they run. The files that match one pattern run in the order of their names.
_SCRIPTS = (
    *("basics.js", "keyboard.js", "address.js", "charts.js"),
    *("edits.js", "edits-file.js", "journal.js", "editing.js", "edits-view.js", "merging.js"),
    *("reading.js", "search.js"),
    *("words.js", "groups.js", "list.js", "map.js", "examples.js", "topics.js"),
    *("trends-*.js", "trends.js", "quality.js", "classes.js", "relations.js"),
    "main.js",
)
_STYLES = ("report.css", "*.css")


def _joined(*patterns: str) -> str:
    """The text of the assets that match, each one once."""
    names = sorted(asset.name for asset in _ASSETS.iterdir())
    matching = dict.fromkeys(name for each in patterns for name in fnmatch.filter(names, each))
    return "\n".join((_ASSETS / name).read_text("utf-8") for name in matching)


def _digest(source: str) -> str:
    return "sha256-" + b64encode(hashlib.sha256(source.encode()).digest()).decode()


def page(content: Mapping[str, Any]) -> bytes:
    """Users' text enters only as JSON, which the scripts turn into text nodes and never markup."""
    style = _joined(*_STYLES)
    script = '"use strict";\n' + _joined(*_SCRIPTS)
    # With no "<" in it, nothing in the JSON can end its element or open a comment.
    data = json.dumps(content, separators=(",", ":"), allow_nan=False).replace("<", r"\u003c")
    filled = Template(_joined("page.html")).substitute(
        style=style,
        script=script,
        style_digest=_digest(style),
        script_digest=_digest(script),
        data=data,
    )
    return filled.encode()


def apology(reason: str) -> bytes:
    """It takes the report's place, so that an earlier model's report does not stay there."""
    return PAGE_START + f'<meta charset="utf-8"><p>{html.escape(reason)}</p></html>\n'.encode()
