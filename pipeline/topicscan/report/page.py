"""Put the content, the style and the scripts into one HTML file."""

import hashlib
import html
import json
from base64 import b64encode
from collections.abc import Mapping
from importlib.resources import files
from string import Template
from typing import Any

from topicscan.report.files import PAGE_START

_SCRIPTS = ("basics", "charts", "map", "examples", "topics", "trends", "quality", "kinds", "main")


def _asset(name: str) -> str:
    return (files("topicscan.report") / "assets" / name).read_text("utf-8")


def _digest(source: str) -> str:
    return "sha256-" + b64encode(hashlib.sha256(source.encode()).digest()).decode()


def page(content: Mapping[str, Any]) -> bytes:
    """Users' text enters only as JSON, which the scripts turn into text nodes and never markup."""
    style = _asset("report.css")
    script = "\n".join(['"use strict";', *(_asset(f"{name}.js") for name in _SCRIPTS)])
    # With no "<" in it, nothing in the JSON can end its element or open a comment.
    data = json.dumps(content, separators=(",", ":"), allow_nan=False).replace("<", r"\u003c")
    filled = Template(_asset("page.html")).substitute(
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
