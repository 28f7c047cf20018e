"""What the page needs to read a query as the model reads a text."""

from collections.abc import Sequence
from typing import Any

from topicscan.models.base import Model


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
    return {
        "stopWords": sorted(rules.stop_words),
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
    }
