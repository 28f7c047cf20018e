"""Opinion words, which say how people feel and not what about."""

import re
from collections import defaultdict
from collections.abc import Iterable
from difflib import SequenceMatcher
from functools import cache
from importlib import resources
from itertools import compress
from typing import NamedTuple, Self

import numpy as np

from topicscan_udfs.kernels.documents import Documents, owners
from topicscan_udfs.text.tokeniser import Lexicon
from topicscan_udfs.text.wording import ABSENT, Wording

_ENGLISH = "en"
_LEAST_CONSONANTS = 3  # With fewer, "call" would pass for "cool".
_LEAST_LIKENESS = 0.8  # of the letters. With less, "stopped" would pass for "stupid".
_LEAST_BARE_SHARE = 0.5  # of a misspelt opinion's documents, which give no other reason


@cache
def _lists() -> dict[str, list[list[str]]]:
    """Return each language's opinion words, and its words for the thing that is reviewed."""
    text = (resources.files("topicscan.text") / "opinion-words.txt").read_text("utf-8")
    _, *parts = re.split(r"^\[(\w+)\]$", re.sub("#.*", "", text), flags=re.MULTILINE)
    return {
        code: [each.split() for each in words.split("|")]
        for code, words in zip(parts[::2], parts[1::2], strict=True)
    }


def _words(languages: Iterable[str] | None, which: int) -> frozenset[str]:
    codes = {_ENGLISH, *(languages or ())} & _lists().keys()
    return frozenset(word for code in codes for word in _lists()[code][which])


def opinion_words(languages: Iterable[str] | None) -> frozenset[str]:
    """Return the opinion words of these languages, and of English, which all of them borrow."""
    return _words(languages, 0)


def _consonants(word: str) -> str:
    """Return what most misspellings keep of a word: "supar" and "superr" are both "spr"."""
    return re.sub(r"(.)\1+", r"\1", word[:1] + re.sub("[aeiou]", "", word[1:]))


class Opinions(NamedTuple):
    """Which of a lexicon's terms are opinions, and which give a reason."""

    words: frozenset[str]
    is_opinion: np.ndarray
    is_reason: np.ndarray

    @classmethod
    def find(cls, documents: Documents, lexicon: Lexicon, languages: Iterable[str] | None) -> Self:
        """Take the listed words, and their rarer misspellings that mostly stand alone here."""
        terms, term_of, owner = lexicon.terms, lexicon.rules.term_maker(), owners(documents)
        listed = [{*map(term_of, _words(languages, which))} for which in range(2)]
        is_opinion, is_thing = (
            np.array([each.issuperset(term.split()) for term in terms], bool) for each in listed
        )
        is_reason = ~(is_opinion | is_thing)
        is_bare = np.bincount(owner, is_reason[documents.words], documents.size)[owner] == 1
        uses, bare = (np.bincount(documents.words, each, len(terms)) for each in (None, is_bare))
        usual = defaultdict(list)
        for term in np.flatnonzero(~is_reason).tolist():
            usual[_consonants(terms[term])].append(term)
        for term in np.flatnonzero(is_reason & (bare > _LEAST_BARE_SHARE * uses)).tolist():
            consonants = _consonants(terms[term])
            for meant in usual[consonants] if len(consonants) >= _LEAST_CONSONANTS else ():
                likeness = SequenceMatcher(None, terms[term], terms[meant]).ratio()
                if uses[meant] >= uses[term] and likeness >= _LEAST_LIKENESS:
                    is_opinion[term], is_thing[term] = is_opinion[meant], is_thing[meant]
        is_reason = ~(is_opinion | is_thing)
        if not is_reason[documents.words].any():  # Opinions are all that there is to learn.
            return cls(frozenset(), is_reason, ~is_reason)
        return cls(opinion_words(languages) | {*compress(terms, is_opinion)}, is_opinion, is_reason)

    def give_no_reason(self, documents: Documents) -> np.ndarray:
        """Tell which documents have an opinion and nothing else, as "great app" has."""
        opinions, reasons = (
            np.bincount(owners(documents), is_kind[documents.words], documents.size)
            for is_kind in (self.is_opinion, self.is_reason)
        )
        return (opinions > 0) & (reasons == 0)

    def among_features(self, wording: Wording) -> np.ndarray:
        """Tell which features are opinions, or pairs with one."""
        is_word = np.array([word in self.words for word in wording.words], bool)
        # A stem goes by its commonest term, since "excellent" shares one with "Excel".
        stems, commonest = np.unique(wording.stems, return_index=True)
        is_stem = np.zeros(wording.stem_count, bool)
        is_stem[stems[stems != ABSENT]] = self.is_opinion[commonest[stems != ABSENT]]
        return np.r_[is_stem, is_word, is_word[wording.pairs].any(axis=1)]
