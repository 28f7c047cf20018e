"""What a spelling means: the library calls that run once for each distinct form."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import Any, Self
from unicodedata import normalize

import Stemmer

from topicscan_udfs.text.splitting import APOSTROPHES, JOINERS

_PLAIN = str.maketrans(dict.fromkeys(JOINERS) | dict.fromkeys(APOSTROPHES, "'"))


def fold(form: str) -> str:
    """One spelling for all cases, and for composed, decomposed and compatibility characters."""
    if form.isascii():
        return form.lower()
    folded = normalize("NFKC", normalize("NFKC", form.translate(_PLAIN)).casefold())
    return folded.replace("i\u0307", "i")  # Case folding leaves a dot on the Turkish capital İ.


@dataclass(frozen=True)
class TextRules:
    """Every choice that decides a text's words. A model stores them all."""

    stop_words: frozenset[str] = frozenset()  # folded
    stemmer: str | None = None  # a Snowball algorithm
    min_length: int = 2
    max_length: int = 60
    numbers: bool = False
    ready_tokens: bool = False  # the user split the text, so case, digits and length are theirs

    def record(self) -> dict[str, Any]:
        return asdict(self) | {"stop_words": sorted(self.stop_words)}

    @classmethod
    def of(cls, record: dict[str, Any]) -> Self:
        return replace(cls(**record), stop_words=frozenset(record["stop_words"]))

    def word_of(self, form: str) -> str | None:
        """The word that a spelling stands for, or None when it is to be skipped."""
        word = fold(form)
        if word in self.stop_words:
            return None
        if self.ready_tokens:
            return normalize("NFC", form) if form.strip() else None
        if "'" in word:  # "john's" is "john", and "l'homme" is "homme".
            parts = (part for part in word.split("'") if part not in self.stop_words)
            word = max(parts, key=len, default="")
        if word.isdecimal() and not self.numbers:
            return None
        return word if self.min_length <= len(word) <= self.max_length else None

    def term_maker(self) -> Callable[[str], str]:
        """The function from a word to its term: its stem, or else the word itself."""
        return Stemmer.Stemmer(self.stemmer, 0).stemWord if self.stemmer else str
