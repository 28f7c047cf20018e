"""What the page needs to read a query as the model reads a text.

The page has no stemmer, and a model holds only the commonest word of each stem. So the endings of
the language are gathered from the model's own words, and the real stemmer is asked which of them
each stem takes.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import chain, product, takewhile
from typing import Any

from topicscan.models.base import Model
from topicscan.report.words import listed_words

# The end of a stem, and what stands in its place in a word: ("i", "y") for "studi" and "study".
Ending = tuple[str, str]

_LONGEST_STEM_END, _LONGEST_WORD_END = 3, 10
_MOST_ENDINGS, _MOST_TRIALS = 400, 2_000_000
_LETTERS_TRIED, _ENDINGS_EXTENDED, _EXTENSIONS = 40, 30, 3


def _endings(words: Sequence[str], stem_of: Callable[[str], str]) -> list[Ending]:
    """The likeliest come first."""
    seen: Counter[Ending] = Counter()
    for word in words:
        stem = stem_of(word)
        shared = sum(takewhile(bool, map(str.__eq__, stem, word)))
        if shared and word != stem:
            seen[stem[shared:], word[shared:]] += 1
    found = [
        (old, new)
        for (old, new), _ in seen.most_common()
        if len(old) <= _LONGEST_STEM_END and len(new) <= _LONGEST_WORD_END
    ]
    # A small vocabulary may lack "s" altogether, and a large one has "ation" without "ations".
    letters = Counter(chain.from_iterable(words)).most_common(_LETTERS_TRIED)
    single = [("", letter) for letter, _ in letters]
    short = [new for old, new in [*found, *single] if not old and len(new) == 1][:_EXTENSIONS]
    longer = [(old, new + more) for (old, new), more in product(found[:_ENDINGS_EXTENDED], short)]
    first = 2 * _ENDINGS_EXTENDED
    return [*dict.fromkeys([*found[:first], *single, *longer, *found[first:]])]


def _forms(stems: Sequence[str], words: Sequence[str], stem_of: Callable[[str], str]) -> Any:
    """A stem's pattern is a number in hexadecimal, with a bit for each ending that it takes."""
    endings = _endings(words, stem_of)[: min(_MOST_ENDINGS, _MOST_TRIALS // len(stems))]
    patterns: dict[str, int] = {}

    def pattern_of(stem: str) -> int:
        taken = sum(
            1 << bit
            for bit, (old, new) in enumerate(endings)
            if stem.endswith(old) and stem_of(stem.removesuffix(old) + new) == stem
        )
        return patterns.setdefault(f"{taken:x}", len(patterns))

    numbers = [pattern_of(stem) for stem in stems]
    return {"endings": endings, "patterns": [*patterns], "patternOf": numbers}


def search_data(model: Model) -> dict[str, Any]:
    """Terms are numbered thus: the page's words, other parts of phrases, and the common terms."""
    rules, terms, common_terms, phrases = model.vocabulary.lexicon
    words, listed = model.vocabulary.words, listed_words(model)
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
