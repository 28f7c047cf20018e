"""What a spelling means: its case, variants, stop list and stem.

These rules run once for each distinct form, and never for each token.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import cache, cached_property
from importlib.metadata import version
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple, Self
from unicodedata import category, normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import Stemmer

from topicscan_udfs.errors import InputError
from topicscan_udfs.text.boilerplate import Passage
from topicscan_udfs.text.cleaner import Cleaner
from topicscan_udfs.text.noise import GLUES, unglued
from topicscan_udfs.text.words import APOSTROPHES, JOINERS

if TYPE_CHECKING:
    from kiwipiepy import Kiwi

STEMMER = "PyStemmer"
KOREAN_ADVICE = "Run `pip install 'topicscan[korean]'`, on a cluster's executors too."

HANGUL = r"\p{Hangul}"
_GLUED = f"[{GLUES.decode()}]"
_WHOLE_WORD = r"^[\p{Han}\p{Hangul}]$"  # In these scripts one character is often a word.
_PLAIN = str.maketrans(dict.fromkeys(JOINERS) | dict.fromkeys(APOSTROPHES, "'"))

# Hebrew, Arabic and Syriac are mostly written without their marks. A tatweel only stretches a word.
_TATWEEL = 0x0640
_WITHOUT_MARKS = dict.fromkeys(
    code
    for code in chain(range(0x0590, 0x0780), range(0x0870, 0x0900))
    if category(chr(code)) == "Mn" or code == _TATWEEL
)

# Letters that writers and keyboards use for one another. Greek capitals have no accents.
_VARIANTS = {
    "ا": "أإآٱ",
    "ي": "ىی",
    "ه": "ةۀہۂۃ",
    "ك": "ک",
    "е": "ё",
    "α": "ά",
    "ε": "έ",
    "η": "ή",
    "ι": "ίϊΐ",
    "ο": "ό",
    "υ": "ύϋΰ",
    "ω": "ώ",
}
_ONE_LETTER = str.maketrans({each: one for one, others in _VARIANTS.items() for each in others})

# The starts of Kiwi's tags. Particles, endings, the copula and the suffixes that make verbs:
_KOREAN_ENDINGS = ("J", "E", "VC", "XSV", "XSA")
# Pronouns, bound nouns, auxiliaries, determiners, conjunctions and interjections:
_KOREAN_GRAMMAR = ("NP", "NNB", "VX", "MM", "MAJ", "IC")
_KOREAN_VERBS = ("VV", "VA")
_KOREAN_PLURAL = ("들", "XSN")
# Do, be, become, lack and the negations, which the Korean stop list has only in a few forms.
_KOREAN_STOP_WORDS = frozenset(["하다", "있다", "되다", "없다", "않다", "안", "못"])


def fold(form: str) -> str:
    """Return one spelling for all cases, and for composed, decomposed and compatibility forms."""
    if form.isascii():
        return form.lower()
    folded = normalize("NFKC", normalize("NFKC", form.translate(_PLAIN)).casefold())
    return folded.replace("i\u0307", "i")  # Case folding leaves a dot on the Turkish capital İ.


def fold_dotless(form: str) -> str:
    """Fold as in Turkish and Azerbaijani, where I is the capital of ı."""
    return fold(normalize("NFC", form).replace("I", "ı"))


def _without_variants(word: str) -> str:
    """Return the word with one letter for each set of letters that are used for one another."""
    return word if word.isascii() else word.translate(_ONE_LETTER)


@cache
def korean_analyser() -> "Kiwi":
    try:
        from kiwipiepy import Kiwi
    except ImportError:
        raise InputError(f"Korean words need the package kiwipiepy. {KOREAN_ADVICE}") from None
    return Kiwi(num_workers=1, load_multi_dict=False, load_typo_dict=False)


def _korean_base(word: str) -> str:
    """Return a noun without its particles, a verb as a dictionary has it, or "" for grammar."""
    head = []
    for part in korean_analyser().tokenize(word):
        if part.tag.startswith(_KOREAN_ENDINGS) or (part.form, part.tag) == _KOREAN_PLURAL:
            break
        head.append(part)
    if all(part.tag.startswith(_KOREAN_GRAMMAR) for part in head):
        return ""
    # An ending can share the last syllable of what it follows, so the word cannot just be cut.
    last = head[-1]
    base = word[: last.start] + (last.lemma if last.tag.startswith(_KOREAN_VERBS) else last.form)
    return "" if base in _KOREAN_STOP_WORDS else base


class Spelling(NamedTuple):
    """The rules of spelling that a model was learnt with."""

    dotless_i: bool = False  # whether I is as a rule the capital of ı
    exceptions: frozenset[str] = frozenset()  # the words in which it is the other letter's
    korean: bool = False

    def record(self) -> dict[str, object]:
        return self._asdict() | {"exceptions": sorted(self.exceptions)}

    @classmethod
    def of(cls, record: dict[str, Any]) -> Self:
        return cls(record["dotless_i"], frozenset(record["exceptions"]), record["korean"])

    @property
    def has_two_is(self) -> bool:
        return self.dotless_i or bool(self.exceptions)

    def fold(self, form: str) -> str:
        """Return the form in small letters, and without vowel marks."""
        word = fold(form)
        if self.has_two_is and "I" in form:
            usual, other = word, fold_dotless(form)
            if self.dotless_i:
                usual, other = other, usual
            word = other if other in self.exceptions else usual
        return word.translate(_WITHOUT_MARKS)

    def stop_key(self, word: str) -> str:
        """Return what a folded word shares with its other spellings on a stop list."""
        key = _without_variants(word.translate(_WITHOUT_MARKS))
        return key.replace("ı", "i") if self.has_two_is else key


@cache
def installed_version(package: str) -> str:
    return version(package)


def _changed(words: pa.Array, is_chosen: pa.Array, change: Callable[[str], str]) -> pa.Array:
    """Apply `change` to the chosen words. Python is slow, so Arrow's functions do the others."""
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
    masks: frozenset[str] = frozenset()  # as they are spelt: "EMAIL" may be one, and "email" a word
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
        del record["masks"], record["spelling"], record["stemmer_version"]
        if self.clean and self.masks:
            record["masks"] = sorted(self.masks)
        if self.spelling:
            record["spelling"] = self.spelling.record()
        return record

    @classmethod
    def of(cls, record: dict[str, Any]) -> Self:
        boilerplate = tuple(
            Passage(tuple(int(part, 16) for part in each["hashes"].split()), each["share"])
            for each in record.get("boilerplate", ())
        )
        given: dict[str, Any] = record | {"masks": frozenset(record.get("masks", ()))}
        given.update(stop_words=frozenset(record["stop_words"]), boilerplate=boilerplate)
        if "spelling" in record:
            given["spelling"] = Spelling.of(record["spelling"])
        return cls(**given)

    @cached_property
    def cleaner(self) -> Cleaner:
        return Cleaner(self.boilerplate)

    def spellings_of(self, forms: pa.Array) -> pa.Array:
        """Give back to each form the signs that cleaning glued, and its entities' characters.

        A mask is spelt as nothing, so it is no word of any kind.
        """
        if not self.clean:
            return forms
        if self.masks:
            forms = pc.if_else(pc.is_in(forms, pa.array(self.masks, forms.type)), "", forms)
        return _changed(forms, pc.match_substring_regex(forms, _GLUED), unglued)

    def folded(self, forms: pa.Array) -> pa.Array:
        """Return each form in small letters, as the rules of spelling have it."""
        is_special = pc.invert(pc.string_is_ascii(forms))
        if self.spelling and self.spelling.has_two_is:
            is_special = pc.or_(is_special, pc.match_substring(forms, "I"))
        special = _changed(forms, is_special, self.spelling.fold if self.spelling else fold)
        return pc.ascii_lower(special)

    def words_of(self, forms: pa.Array) -> pa.Array:
        """Return the word that each form stands for, or null if it is to be skipped."""
        forms = self.spellings_of(forms)
        words = self.folded(forms)
        if self.ready_tokens:
            kept = [normalize("NFC", form) if form.strip() else None for form in forms.to_pylist()]
            return pc.if_else(self._are_stop_words(words), None, pa.array(kept, forms.type))
        words = _changed(words, pc.match_substring(words, "'"), self._main_part)
        if self.spelling and self.spelling.korean:
            is_korean = pc.match_substring_regex(words, HANGUL)
            is_inflected = pc.and_not(is_korean, self._are_stop_words(words))
            words = _changed(words, is_inflected, _korean_base)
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
        """Return "john" of "john's", and "homme" of "l'homme"."""
        parts = [] if word in self.stop_words else word.split("'")
        return max((part for part in parts if part not in self.stop_words), key=len, default="")

    def term_maker(self) -> Callable[[str], str]:
        """Return the function from a word to its term: its stem, or else the word itself."""
        if self.stemmer and (here := installed_version(STEMMER)) != self.stemmer_version:
            raise InputError(
                f"The driver has {STEMMER} {self.stemmer_version} and an executor has {here}, so "
                "their stems may differ. Install the same version on both."
            )
        stem = Stemmer.Stemmer(self.stemmer, 0).stemWord if self.stemmer else str
        # Variants merge here and not in the word, so that the commonest spelling is shown.
        if not self.spelling:
            return stem
        return (lambda word: stem(_without_variants(word))) if self.stemmer else _without_variants
