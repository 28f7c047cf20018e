"""What the page needs to read a query as the model reads a text.

The page has no stemmer, and a model holds only the commonest word of each stem. So the endings of
the language are gathered from the model's own words, and the real stemmer is asked which of them
each stem takes.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import chain, product, takewhile
from typing import Any
from unicodedata import normalize

from topicscan.models.base import Model

# The end of a stem, and what stands in its place in a word: ("i", "y") for "studi" and "study".
Ending = tuple[str, str]

_LONGEST_STEM_END, _LONGEST_WORD_END = 3, 10
_LETTERS, _SHORT_ENDINGS, _LEADING_ENDINGS = 40, 12, 100
_MOST_TRIALS = 3_000_000  # calls of the stemmer


def _are_alike(letter: str, other: str) -> bool:
    """Some stemmers take accents off, as from "gebühren" to "gebuhr"."""
    return letter == other or letter == normalize("NFD", other)[0]


def _seen_endings(words: Sequence[str], stem_of: Callable[[str], str]) -> list[Ending]:
    """The commonest come first."""
    seen: Counter[Ending] = Counter()
    for word in words:
        stem = stem_of(word)
        if shared := sum(takewhile(bool, map(_are_alike, stem, word))):
            seen[stem[shared:], word[shared:]] += 1
    return [
        (old, new)
        for (old, new), _ in seen.most_common()
        if len(old) <= _LONGEST_STEM_END and len(new) <= _LONGEST_WORD_END
    ]


def _likely_endings(words: Sequence[str], stem_of: Callable[[str], str]) -> list[Ending]:
    """A small vocabulary may lack "es" altogether, and a large one "ations" or "ning"."""
    seen = _seen_endings(words, stem_of)
    letters = [each for each, _ in Counter(chain.from_iterable(words)).most_common(_LETTERS)]
    plain = dict.fromkeys(new for _, new in seen if 0 < len(new) <= 3)
    short = [*plain, *letters][:_SHORT_ENDINGS]
    pairs = [*map("".join, product(letters, letters))]
    leading = seen[:_LEADING_ENDINGS]
    likeliest_first = chain(
        [("", ""), *leading],
        (("", letter) for letter in letters),
        seen[_LEADING_ENDINGS:],
        # From "ation" to "ations", and from "ate" to "ating".
        ((old, new[:cut] + more) for more in short for old, new in leading for cut in (None, -1)),
        (("", letter + more) for more in short for letter in letters),
        (("", pair) for pair in pairs),
        (("", letter + pair) for letter in letters for pair in pairs),
    )
    return [*dict.fromkeys(likeliest_first)]


def _forms(
    stems: Sequence[str], words: Sequence[str], stem_of: Callable[[str], str]
) -> dict[str, Any]:
    """A stem's pattern is a number in hexadecimal, with a bit for each ending that it takes."""
    endings: list[Ending] = []
    bits = [0] * len(stems)
    for old, new in _likely_endings(words, stem_of)[: _MOST_TRIALS // len(stems)]:
        takers = [
            number
            for number, stem in enumerate(stems)
            if stem.endswith(old) and stem_of(stem.removesuffix(old) + new) == stem
        ]
        for number in takers:
            bits[number] |= 1 << len(endings)
        if takers:
            endings.append((old, new))
    patterns = {pattern: number for number, pattern in enumerate(dict.fromkeys(bits))}
    return {
        "endings": endings,
        "patterns": [f"{pattern:x}" for pattern in patterns],
        "patternOf": [patterns[pattern] for pattern in bits],
    }


def search_data(model: Model, listed: Sequence[int]) -> dict[str, Any]:
    """Terms are numbered thus: the page's words, other parts of phrases, and the common terms."""
    rules, terms, common_terms, phrases = model.vocabulary.lexicon
    words = model.vocabulary.words
    parts = dict(enumerate(phrases, len(terms) - len(phrases)))
    wanted = [*listed]
    places = {word: place for place, word in enumerate(wanted)}
    for word in wanted:  # It grows meanwhile, since a part may be a phrase itself.
        for part in parts.get(word, ()):
            if part not in places:
                places[part] = len(wanted)
                wanted.append(part)
    own_terms = [*(terms[word] for word in wanted), *common_terms]
    spelt = words[: len(terms) - len(phrases)]
    stop_words = sorted(rules.stop_words)
    return {
        "stopWords": stop_words,
        "minLength": rules.min_length,
        "maxLength": rules.max_length,
        "numbers": rules.numbers,
        "readyTokens": rules.ready_tokens,
        "clean": rules.clean,
        "moreWords": [*(words[word] for word in wanted[len(listed) :]), *common_terms],
        "firstCommon": len(wanted),
        "phrases": [
            [*(places[part] for part in parts[word]), places[word]]
            for word in wanted
            if word in parts
        ],
        "stems": own_terms if rules.stemmer else None,
        "forms": rules.stemmer and _forms(own_terms, [*spelt, *stop_words], rules.term_maker()),
    }
