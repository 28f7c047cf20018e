"""What a spelling means: the library calls that run once for each distinct form."""

from collections.abc import Callable, Sequence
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

    def words_of(self, forms: Sequence[str]) -> list[str | None]:
        """The word that each spelling stands for, or None when it is to be skipped."""
        stop_words, lengths = self.stop_words, range(self.min_length, self.max_length + 1)
        words = [*map(fold, forms)]
        if self.ready_tokens:
            return [
                normalize("NFC", form) if form.strip() and word not in stop_words else None
                for form, word in zip(forms, words, strict=True)
            ]
        words = [self._main_part(word) if "'" in word else word for word in words]
        return [
            word
            if len(word) in lengths
            and word not in stop_words
            and (self.numbers or not word.isdecimal())
            else None
            for word in words
        ]

    def _main_part(self, word: str) -> str:
        """Of "john's" it is "john", and of "l'homme" it is "homme"."""
        parts = [] if word in self.stop_words else word.split("'")
        return max((part for part in parts if part not in self.stop_words), key=len, default="")

    def term_maker(self) -> Callable[[str], str]:
        """The function from a word to its term: its stem, or else the word itself."""
        return Stemmer.Stemmer(self.stemmer, 0).stemWord if self.stemmer else str
