"""An LDA model in memory: all that is needed to apply it."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array, sparray

from topicscan.settings import ScanSettings
from topicscan_udfs.lda.baseline import COMMON_DOCUMENTS
from topicscan_udfs.lda.coherence import TOP_WORDS, TopWords, top_words_of
from topicscan_udfs.lda.gibbs import Sweeps
from topicscan_udfs.lda.inference import Inference
from topicscan_udfs.lda.topics import TopicCounts, ranked_columns
from topicscan_udfs.text.tokeniser import Lexicon


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """A sample's words, commonest first, and then its phrases."""

    lexicon: Lexicon
    words: list[str]  # as shown: for a stem, its commonest word
    token_counts: np.ndarray
    document_counts: np.ndarray
    unknown_share: float  # of the words, to be expected in new text like the sample

    @property
    def is_common(self) -> np.ndarray:
        return self.document_counts >= COMMON_DOCUMENTS

    def text_settings(self) -> dict[str, Any]:
        rules, _, common_terms, phrases = self.lexicon
        joined = {"phrases": [*map(list, phrases)]} if phrases else {}
        return rules.record() | {"common_terms": [*common_terms]} | joined


def fingerprint(
    vocabulary: Vocabulary, facts: Sequence[Any], arrays: Iterable[np.ndarray | csr_array]
) -> str:
    text = [vocabulary.text_settings(), [*vocabulary.lexicon.terms]]
    digest = hashlib.sha256(json.dumps([*text, *facts], sort_keys=True).encode())
    for array in arrays:
        for part in (
            (array,) if isinstance(array, np.ndarray) else (array.indptr, array.indices, array.data)
        ):
            digest.update(part.astype("<f8" if part.dtype.kind == "f" else "<i8").tobytes())
    return digest.hexdigest()[:32]


def smoothed_rows(counts: sparray, beta: float) -> np.ndarray:
    smoothed = counts.toarray(order="C") + beta
    return np.divide(smoothed, smoothed.sum(axis=1, keepdims=True), out=smoothed)


def ranked_words(
    vocabulary: Vocabulary, counts: csr_array, most: int
) -> list[list[tuple[str, float]]]:
    """For each row of counts by word, its words of highest count."""
    ranked = []
    for row, words in enumerate(ranked_columns(counts, most)):
        values = np.sort(counts.data[counts.indptr[row] : counts.indptr[row + 1]])[::-1].tolist()
        ranked.append([*zip((vocabulary.words[word] for word in words), values, strict=False)])
    return ranked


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
