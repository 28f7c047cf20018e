"""An LDA model in memory: all that is needed to apply it."""

from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

import numpy as np

from topicscan.settings import ScanSettings
from topicscan.text.vocabulary import Vocabulary, fingerprint, smoothed_rows
from topicscan_udfs.lda.coherence import TOP_WORDS, TopWords, top_words_of
from topicscan_udfs.lda.gibbs import Sweeps
from topicscan_udfs.lda.inference import Inference
from topicscan_udfs.lda.topics import TopicCounts, ranked_columns


@dataclass(frozen=True, eq=False)
class LdaModel:
    vocabulary: Vocabulary
    topics: TopicCounts
    seed: int  # a scan's default
    settings: dict[str, Any]  # those it was learnt with, for the record
    provenance: dict[str, Any]
    given_names: dict[int, str] = field(default_factory=dict, kw_only=True)

    def fields(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(LdaModel)}

    @cached_property
    def names(self) -> list[str]:
        """A topic that was given no name goes by its first words."""
        return [
            self.given_names.get(topic) or ", ".join(words)
            for topic, words in enumerate(self.top_words(3))
        ]

    @cached_property
    def model_id(self) -> str:
        """A hash of what decides the results. Stored models are checked against it."""
        counts, alpha, beta = self.topics
        return fingerprint(self.vocabulary, [self.seed, beta], [counts, alpha])

    def inference(self, settings: ScanSettings, seed: int | None) -> Inference:
        sweeps = Sweeps(*settings.schedule)
        return Inference(settings.method, sweeps, self.seed if seed is None else seed)

    def topic_word(self) -> np.ndarray:
        return smoothed_rows(self.topics.counts.T, self.topics.beta)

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
