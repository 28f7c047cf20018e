"""Topics over a vocabulary: the part of a topic model that diagnostics and reports look at."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from topicscan.text.vocabulary import Vocabulary
from topicscan_udfs.lda.coherence import TOP_WORDS, TopWords, top_words_of
from topicscan_udfs.lda.topics import TopicCounts, ranked_columns


@dataclass(frozen=True, eq=False)
class WordTopics:
    vocabulary: Vocabulary
    topics: TopicCounts
    seed: int  # a scan's default
    settings: dict[str, Any]
    provenance: dict[str, Any]
    given_names: dict[int, str] = field(default_factory=dict, kw_only=True)

    @property
    def size(self) -> int:
        return len(self.topics.alpha)

    @cached_property
    def names(self) -> list[str]:
        """A topic that was given no name goes by its first words."""
        return [
            self.given_names.get(topic) or ", ".join(words)
            for topic, words in enumerate(self.top_words(3))
        ]

    def shares(self) -> np.ndarray:
        """Each topic's share of the words that the model was made from."""
        sizes = self.topics.counts.sum(axis=0)
        return sizes / sizes.sum()

    def top_numbers(self, count: int) -> list[np.ndarray]:
        return ranked_columns(self.topics.counts.T.tocsr(), count)

    def top_words(self, count: int) -> list[list[str]]:
        return [[self.vocabulary.words[word] for word in row] for row in self.top_numbers(count)]

    def coherence_words(self) -> TopWords:
        return top_words_of(self.top_numbers(TOP_WORDS), len(self.vocabulary.words))
