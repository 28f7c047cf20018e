"""An expanded query, in memory."""

from typing import NamedTuple


class WeightedWord(NamedTuple):
    word: str
    term: str  # the word as it is matched: its stem, if any
    weight: float


class Expansion(NamedTuple):
    id: str
    query: str
    words: list[WeightedWord]  # heaviest first; the weights sum to 1
    unknown_words: list[str]  # the query's words that the corpus lacks
    feedback_documents: list[str]
    ranking: dict[str, float]
