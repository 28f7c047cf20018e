"""What a spelling means: the library calls that run once for each distinct form."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Self
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import Stemmer

from topicscan_udfs.text.cleaning.blanks import GLUES, unglued
from topicscan_udfs.text.cleaning.boilerplate import Passage
from topicscan_udfs.text.cleaning.cleaner import Cleaner
from topicscan_udfs.text.splitting import APOSTROPHES, JOINERS

_PLAIN = str.maketrans(dict.fromkeys(JOINERS) | dict.fromkeys(APOSTROPHES, "'"))
_GLUED = f"[{GLUES.decode()}]"
_WHOLE_WORD = r"^[\p{Han}\p{Hangul}]$"  # In these scripts one character is often a word.


def fold(form: str) -> str:
    """One spelling for all cases, and for composed, decomposed and compatibility characters."""
    if form.isascii():
        return form.lower()
    folded = normalize("NFKC", normalize("NFKC", form.translate(_PLAIN)).casefold())
    return folded.replace("i\u0307", "i")  # Case folding leaves a dot on the Turkish capital İ.


def _changed(words: pa.Array, is_chosen: pa.Array, change: Callable[[str], str]) -> pa.Array:
    """Python is slow, so it sees only the few words that Arrow's functions cannot do."""
    changed = pa.array(map(change, words.filter(is_chosen).to_pylist()), words.type)
    return pc.replace_with_mask(words, is_chosen, changed)


@dataclass(frozen=True)
class TextRules:
    """Every choice that decides a text's words. A model stores them all."""

    stop_words: frozenset[str] = frozenset()  # folded
    stemmer: str | None = None  # a Snowball algorithm
    min_length: int = 2
    max_length: int = 60
    numbers: bool = False
    ready_tokens: bool = False  # the user split the text, so case, digits and length are theirs
    clean: bool = False
    boilerplate: tuple[Passage, ...] = ()

    def record(self) -> dict[str, Any]:
        """Rules that do not clean are stored as they were in format version 1."""
        record = {each.name: getattr(self, each.name) for each in fields(self)}
        record["stop_words"] = sorted(self.stop_words)
        record["boilerplate"] = [
            {"share": share, "hashes": " ".join(f"{each:016x}" for each in hashes)}
            for hashes, share in self.boilerplate
        ]
        if not self.clean:
            del record["clean"], record["boilerplate"]
        return record

    @classmethod
    def of(cls, record: dict[str, Any]) -> Self:
        boilerplate = tuple(
            Passage(tuple(int(part, 16) for part in each["hashes"].split()), each["share"])
            for each in record.get("boilerplate", ())
        )
        stop_words = frozenset(record["stop_words"])
        own: dict[str, Any] = {"stop_words": stop_words, "boilerplate": boilerplate}
        return cls(**record | own)

    @cached_property
    def cleaner(self) -> Cleaner:
        return Cleaner(self.boilerplate)

    def spellings_of(self, forms: pa.Array) -> pa.Array:
        """With the signs that cleaning glued into a word, and its entities' characters."""
        if not self.clean:
            return forms
        return _changed(forms, pc.match_substring_regex(forms, _GLUED), unglued)

    def words_of(self, forms: pa.Array) -> pa.Array:
        """The word that each spelling stands for, or null when it is to be skipped."""
        forms = self.spellings_of(forms)
        is_ascii, stop_words = pc.string_is_ascii(forms), self._stop_array
        words = _changed(pc.ascii_lower(forms), pc.invert(is_ascii), fold)
        if self.ready_tokens:
            is_stop = pc.is_in(words, stop_words)
            return pa.array(
                [
                    normalize("NFC", form) if form.strip() and not skip else None
                    for form, skip in zip(forms.to_pylist(), is_stop.to_pylist(), strict=True)
                ],
                forms.type,
            )
        words = _changed(words, pc.match_substring(words, "'"), self._main_part)
        lengths = pc.utf8_length(words).to_numpy()
        if self.clean:
            lengths = lengths + np.asarray(pc.match_substring_regex(words, _WHOLE_WORD))
        skipped = (lengths < self.min_length) | (lengths > self.max_length)
        skipped |= np.asarray(pc.is_in(words, stop_words))
        if not self.numbers:
            skipped |= np.asarray(pc.utf8_is_decimal(words))
        return pc.if_else(skipped, None, words)

    @cached_property
    def _stop_array(self) -> pa.Array:
        return pa.array(self.stop_words, pa.large_string())

    def _main_part(self, word: str) -> str:
        """Of "john's" it is "john", and of "l'homme" it is "homme"."""
        parts = [] if word in self.stop_words else word.split("'")
        return max((part for part in parts if part not in self.stop_words), key=len, default="")

    def term_maker(self) -> Callable[[str], str]:
        """The function from a word to its term: its stem, or else the word itself."""
        return Stemmer.Stemmer(self.stemmer, 0).stemWord if self.stemmer else str
