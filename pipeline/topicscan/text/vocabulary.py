"""A model's words, and what models of every kind do with counts of them."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array, sparray

from topicscan.engine.facts import CorpusFacts
from topicscan_udfs.lda.baseline import COMMON_DOCUMENTS
from topicscan_udfs.lda.topics import ranked_columns
from topicscan_udfs.text.tokeniser import Lexicon, check_splittable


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

    def check_applies(self, corpus: CorpusFacts) -> None:
        if not corpus.ready_tokens:
            check_splittable(self.lexicon.rules)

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
