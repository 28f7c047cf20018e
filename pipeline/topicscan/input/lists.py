"""Tell lists of passages from lists of ready tokens, in Spark or in memory.

The patterns mean the same to Java and to Arrow.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np

from topicscan.engine.progress import log
from topicscan_udfs.errors import InputError

if TYPE_CHECKING:
    from pyspark.sql import Column

Truths = TypeVar("Truths", "Column", np.ndarray)

BETWEEN_PASSAGES = "\n\n"
PROBED_ROWS, PROBED_STRINGS, PROBED_CHARACTERS, QUOTED_CHARACTERS = 1_000, 200, 500, 80
# Of the characters. Between these shares in long strings, a guess could be wrong either way.
_MOST_IN_TOKENS, _LEAST_IN_PASSAGES = 0.2, 0.5

# Thai, kana and Han.
_UNSPACED = "[\u0e01-\u0e5b\u3005\u3041-\u30fa\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff]"
# No token is like this: ten words, or three and a full stop. "Acme Trading Ltd." is still a name.
_SENTENCE = (
    r"^\s*(?:\S+\s+){9}\S|^\s*(?:\S+\s+){2,8}\p{Ll}{2,}[.!?]+\s*$"
    rf"|{_UNSPACED}{{4}}[。！？]|{_UNSPACED}{{40}}"
)
_NAME = r"^\s*(?:\S+\s+){2,8}(?:inc|ltd|corp|co|jr|sr|al|etc)[.!?]+\s*$"
# A token is seldom like this.
_LONG = rf"^\s*(?:\S+\s+){{4}}\S|\s\p{{Ll}}{{4,}}[.!?]+\s*$|{_UNSPACED}{{20}}"


def are_sentences(match: Callable[[str], Truths]) -> Truths:
    """`match` tells which of some strings have a pattern."""
    return match(_SENTENCE) & ~match(_NAME)


def are_long(match: Callable[[str], Truths]) -> Truths:
    return are_sentences(match) | match(_LONG)


class Probe(NamedTuple):
    """What the first lists hold."""

    characters: int
    in_long_strings: int
    has_spaces: bool
    longest: str

    def has_passages(self, lists: str, option: str) -> bool:
        """Decide, or refuse. `lists` names them, and `option` is how the user would decide."""
        share = self.in_long_strings / self.characters if self.characters else 0
        if share >= _LEAST_IN_PASSAGES:
            tokens = option.format("tokens")
            log.info("%s are read as passages of text. %s takes each as one word.", lists, tokens)
        elif share > _MOST_IN_TOKENS:
            raise InputError(
                f"{lists} hold short strings, and some like {self.longest!r}. {advice(option)}"
            )
        elif self.has_spaces:
            log.info(
                "%s are read as tokens, so %r is one word. %s reads them as text.",
                *(lists, self.longest, option.format("passages")),
            )
        return share >= _LEAST_IN_PASSAGES


def advice(option: str) -> str:
    passages, tokens = map(option.format, ("passages", "tokens"))
    return f"Give {passages} to read them as text, or {tokens} to take each as one word."
