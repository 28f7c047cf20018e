"""What a spelling means: the library calls that run once for each distinct form."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import cache, cached_property
from importlib.metadata import version
from typing import Any, Self
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import Stemmer

from topicscan_udfs.errors import InputError
from topicscan_udfs.text.cleaning.blanks import GLUES, unglued
from topicscan_udfs.text.cleaning.boilerplate import Passage
from topicscan_udfs.text.cleaning.cleaner import Cleaner
from topicscan_udfs.text.spelling import Spelling, fold, korean_base, without_variants

STEMMER = "PyStemmer"
HANGUL = r"\p{Hangul}"
_GLUED = f"[{GLUES.decode()}]"
_WHOLE_WORD = r"^[\p{Han}\p{Hangul}]$"  # In these scripts one character is often a word.


@cache
def installed_version(package: str) -> str:
    return version(package)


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
    spelling: Spelling | None = None  # Ready tokens have none, nor has a model before version 4.
    # It is not stored. It goes with the rules from the driver to the executors.
    stemmer_version: str = field(default_factory=lambda: installed_version(STEMMER), compare=False)

    def record(self) -> dict[str, Any]:
        """Return the stored form. It is part of a model's id, so unused rules are left out."""
        record = {each.name: getattr(self, each.name) for each in fields(self)}
        record["stop_words"] = sorted(self.stop_words)
        record["boilerplate"] = [
            {"share": share, "hashes": " ".join(f"{each:016x}" for each in hashes)}
            for hashes, share in self.boilerplate
        ]
        if not self.clean:
            del record["clean"], record["boilerplate"]
        del record["spelling"], record["stemmer_version"]
        if self.spelling:
            record["spelling"] = self.spelling.record()
        return record

    @classmethod
    def of(cls, record: dict[str, Any]) -> Self:
        boilerplate = tuple(
            Passage(tuple(int(part, 16) for part in each["hashes"].split()), each["share"])
            for each in record.get("boilerplate", ())
        )
        stop_words = frozenset(record["stop_words"])
        own: dict[str, Any] = {"stop_words": stop_words, "boilerplate": boilerplate}
        if "spelling" in record:
            own["spelling"] = Spelling.of(record["spelling"])
        return cls(**record | own)

    @cached_property
    def cleaner(self) -> Cleaner:
        return Cleaner(self.boilerplate)

    def spellings_of(self, forms: pa.Array) -> pa.Array:
        """With the signs that cleaning glued into a word, and its entities' characters."""
        if not self.clean:
            return forms
        return _changed(forms, pc.match_substring_regex(forms, _GLUED), unglued)

    def folded(self, forms: pa.Array) -> pa.Array:
        """Return each form in small letters, as the rules of spelling have it."""
        is_special = pc.invert(pc.string_is_ascii(forms))
        if self.spelling and self.spelling.has_two_is:
            is_special = pc.or_(is_special, pc.match_substring(forms, "I"))
        special = _changed(forms, is_special, self.spelling.fold if self.spelling else fold)
        return pc.ascii_lower(special)

    def words_of(self, forms: pa.Array) -> pa.Array:
        """The word that each spelling stands for, or null when it is to be skipped."""
        forms = self.spellings_of(forms)
        words = self.folded(forms)
        if self.ready_tokens:
            is_stop = self._are_stop_words(words)
            return pa.array(
                [
                    normalize("NFC", form) if form.strip() and not skip else None
                    for form, skip in zip(forms.to_pylist(), is_stop.to_pylist(), strict=True)
                ],
                forms.type,
            )
        words = _changed(words, pc.match_substring(words, "'"), self._main_part)
        if self.spelling and self.spelling.korean:
            is_korean = pc.match_substring_regex(words, HANGUL)
            words = _changed(words, pc.and_not(is_korean, self._are_stop_words(words)), korean_base)
        lengths = pc.utf8_length(words).to_numpy()
        if self.clean:
            lengths = lengths + np.asarray(pc.match_substring_regex(words, _WHOLE_WORD))
        skipped = (lengths < self.min_length) | (lengths > self.max_length)
        skipped |= np.asarray(self._are_stop_words(words))
        if not self.numbers:
            skipped |= np.asarray(pc.utf8_is_decimal(words))
        return pc.if_else(skipped, None, words)

    @cached_property
    def _stop_array(self) -> pa.Array:
        words = map(self.spelling.stop_key, self.stop_words) if self.spelling else self.stop_words
        return pa.array(words, pa.large_string())

    def _are_stop_words(self, words: pa.Array) -> pa.Array:
        if self.spelling:
            words = _changed(words, pc.invert(pc.string_is_ascii(words)), self.spelling.stop_key)
        return pc.is_in(words, self._stop_array)

    def _main_part(self, word: str) -> str:
        """Of "john's" it is "john", and of "l'homme" it is "homme"."""
        parts = [] if word in self.stop_words else word.split("'")
        return max((part for part in parts if part not in self.stop_words), key=len, default="")

    def term_maker(self) -> Callable[[str], str]:
        """The function from a word to its term: its stem, or else the word itself."""
        if self.stemmer and (here := installed_version(STEMMER)) != self.stemmer_version:
            raise InputError(
                f"The driver has {STEMMER} {self.stemmer_version} and an executor has {here}, so "
                "their stems may differ. Install the same version on both."
            )
        stem = Stemmer.Stemmer(self.stemmer, 0).stemWord if self.stemmer else str
        # Variants merge here and not in the word, so that the commonest spelling is shown.
        return (lambda word: stem(without_variants(word))) if self.spelling else stem
