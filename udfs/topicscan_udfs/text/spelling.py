"""The spellings that stand for one word: cases, vowel marks, letter variants and particles."""

from functools import cache
from itertools import chain, takewhile
from typing import TYPE_CHECKING, Any, NamedTuple, Self
from unicodedata import category, normalize

from topicscan_udfs.errors import InputError
from topicscan_udfs.text.splitting import APOSTROPHES, JOINERS

if TYPE_CHECKING:
    from kiwipiepy import Kiwi

KOREAN_ADVICE = "Run `pip install 'topicscan[korean]'`, on a cluster's executors too."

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
    """One spelling for all cases, and for composed, decomposed and compatibility characters."""
    if form.isascii():
        return form.lower()
    folded = normalize("NFKC", normalize("NFKC", form.translate(_PLAIN)).casefold())
    return folded.replace("i\u0307", "i")  # Case folding leaves a dot on the Turkish capital İ.


def fold_dotless(form: str) -> str:
    """Fold as in Turkish and Azerbaijani, where I is the capital of ı."""
    return fold(normalize("NFC", form).replace("I", "ı"))


def without_variants(word: str) -> str:
    """Return the word with one letter for each set of letters that are used for one another."""
    return word.translate(_ONE_LETTER)


@cache
def korean_analyser() -> "Kiwi":
    try:
        from kiwipiepy import Kiwi
    except ImportError:
        raise InputError(f"Korean words need the package kiwipiepy. {KOREAN_ADVICE}") from None
    return Kiwi(num_workers=1, load_multi_dict=False, load_typo_dict=False)


def korean_base(word: str) -> str:
    """Return a noun without its particles, a verb as a dictionary has it, or "" for grammar."""
    parts = korean_analyser().tokenize(word)
    head = [
        *takewhile(
            lambda part: (
                not part.tag.startswith(_KOREAN_ENDINGS) and (part.form, part.tag) != _KOREAN_PLURAL
            ),
            parts,
        )
    ]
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

    def record(self) -> dict[str, Any]:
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
        key = without_variants(word.translate(_WITHOUT_MARKS))
        return key.replace("ı", "i") if self.has_two_is else key
