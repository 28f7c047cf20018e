"""Opinion words, which say how people feel and not what about."""

import re
from collections.abc import Iterable
from functools import cache
from importlib import resources

_ENGLISH = "en"


@cache
def _lists() -> dict[str, list[str]]:
    text = (resources.files("topicscan.text") / "opinion-words.txt").read_text("utf-8")
    _, *parts = re.split(r"^\[(\w+)\]$", re.sub("#.*", "", text), flags=re.MULTILINE)
    return {code: words.split() for code, words in zip(parts[::2], parts[1::2], strict=True)}


def opinion_words(languages: Iterable[str] | None) -> frozenset[str]:
    """Return the opinion words of these languages, and of English, which all of them borrow."""
    codes = {_ENGLISH, *(languages or ())}
    return frozenset(word for code in codes for word in _lists().get(code, ()))
