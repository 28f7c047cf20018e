"""Split a stemmer's classes by the topics of their words, and give each token its subclass.

Two topic distributions are compared by their overlap, Σ_k √(p_k q_k), which lies between 0 and 1.
A token joins the subclass whose topics overlap most with its own p(z | w, θ) ∝ Φ_kw θ_k.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from topicscan_udfs.kernels.compiler import kernel
from topicscan_udfs.kernels.documents import Documents, keep_tokens, offsets_of
from topicscan_udfs.runtime.jobs import STATUS, Columns, Job, lists_of, statuses_of
from topicscan_udfs.text.jobs import TOKEN_COLUMNS
from topicscan_udfs.text.rules import TextRules
from topicscan_udfs.text.tokeniser import Lexicon, OpenVocabulary
from topicscan_udfs.topics.inference import (
    Inference,
    TopicCounts,
    Topics,
    from_counts,
    infer_mixtures,
)

# With fewer tokens, a word's topics are mostly chance: it joins the nearest subclass.
_LEAST_TOKENS = 20
# Named as every command's default text column, so that they read the output as it is.
_STEMS = "text"


class Subclasses(NamedTuple):
    heads: np.ndarray  # word -> the commonest word of its subclass, which names it
    min_overlap: float
    # The subclasses that a token may join, for each word of a class that was split.
    choice_offsets: np.ndarray
    choice_heads: np.ndarray
    choice_roots: np.ndarray  # √p(topic | subclass), leaving out the word itself


def _roots(counts: np.ndarray) -> np.ndarray:
    return np.sqrt(counts / np.maximum(counts.sum(axis=-1, keepdims=True), 1e-30))


def _split(counts: np.ndarray, min_overlap: float) -> list[list[int]]:
    """Group a class's words, which come commonest first.

    A word must overlap with every member of a subclass to join it. So a word with two senses, such
    as "race", does not tie "racing" to "racial".
    """
    roots, is_clear = _roots(counts), counts.sum(axis=1) >= _LEAST_TOKENS
    groups = [[0]]
    for word in range(1, len(counts)):
        clear = ([m for m in group if is_clear[m] or m == group[0]] for group in groups)
        overlaps = [min((roots[word] * roots[m]).sum() for m in members) for members in clear]
        if is_clear[word] and max(overlaps) < min_overlap:
            groups.append([word])
        else:
            groups[int(np.argmax(overlaps))].append(word)
    return groups


def split_classes(stems: Sequence[str], counts: csr_array, min_overlap: float) -> Subclasses:
    """Split each class, given each word's stem and its `counts` of tokens in each topic."""
    classes = defaultdict(list)
    for word in np.argsort(-counts.sum(axis=1), kind="stable"):
        classes[stems[word]].append(word)
    heads, choices = np.arange(len(stems)), []
    for words in (np.array(members) for members in classes.values() if len(members) > 1):
        rows = counts[words].toarray()
        groups = _split(rows, min_overlap)
        for group in groups:
            heads[words[group]] = words[group[0]]
        if len(groups) > 1:
            choices += [
                (word, words[group[0]], _roots(rows[[m for m in group if m != row]].sum(axis=0)))
                for row, word in enumerate(words)
                for group in groups
            ]
    choices.sort(key=lambda choice: choice[:2])
    choosers = np.array([word for word, _, _ in choices], np.int64)
    choice_heads = np.array([head for _, head, _ in choices], np.int64)
    roots = np.array([root for _, _, root in choices], np.float32).reshape(-1, counts.shape[1])
    offsets = offsets_of(np.bincount(choosers, minlength=len(stems)))
    return Subclasses(heads, min_overlap, offsets, choice_heads, roots)


@kernel
def _assign(
    documents: Documents, subclasses: Subclasses, phi: np.ndarray, mixtures: np.ndarray
) -> np.ndarray:
    """Return the word that names each token's subclass. Words that the model lacks stay."""
    names = documents.words.copy()
    for document in range(len(mixtures)):
        for token in range(documents.offsets[document], documents.offsets[document + 1]):
            word = documents.words[token]
            if word >= len(phi):
                continue
            names[token], best = subclasses.heads[word], subclasses.min_overlap
            for choice in range(
                subclasses.choice_offsets[word], subclasses.choice_offsets[word + 1]
            ):
                mass = overlap = 0.0
                for k in range(mixtures.shape[1]):
                    weight = phi[word, k] * mixtures[document, k]
                    mass += weight
                    overlap += np.sqrt(weight) * subclasses.choice_roots[choice, k]
                if overlap / np.sqrt(mass) > best:
                    names[token], best = subclasses.choice_heads[choice], overlap / np.sqrt(mass)
    return names


@dataclass(frozen=True, eq=False)
class StemJob(Job):
    lexicon: Lexicon
    counts: TopicCounts
    inference: Inference
    stemmer: str
    subclasses: Subclasses
    name_of_stem: dict[str, str]  # for words that the model lacks: their class's commonest word

    columns = pa.schema([(_STEMS, pa.list_(pa.string())), *TOKEN_COLUMNS])
    summed = TOKEN_COLUMNS.names

    def prepare(self) -> tuple[OpenVocabulary, Topics]:
        rules, terms, common_terms, _ = self.lexicon
        known, stem_of = set(terms), TextRules(stemmer=self.stemmer).term_maker()

        def name_of(word: str) -> str:
            if word in known:
                return word
            stem = stem_of(word)
            return self.name_of_stem.get(stem, stem)

        return OpenVocabulary(rules, [*terms, *common_terms], name_of), from_counts(self.counts)

    def process(
        self, prepared: tuple[OpenVocabulary, Topics], threads: int, texts: pa.Array, *_: pa.Array
    ) -> Columns:
        vocabulary, topics = prepared
        documents, form_counts, _unknown = vocabulary.tokeniser()(texts)
        known = keep_tokens(documents, documents.words < len(topics.phi))
        is_unknown = documents.words >= len(self.lexicon.terms) + len(self.lexicon.common_terms)
        mixtures = infer_mixtures(known, topics, self.inference, threads)
        stems = vocabulary.names().take(_assign(documents, self.subclasses, topics.phi, mixtures))
        return {
            STATUS: statuses_of(documents, form_counts),
            _STEMS: lists_of(stems, documents.lengths),
            "token_count": pa.array(documents.lengths, pa.int32()),
            "unknown_token_count": pa.array(keep_tokens(documents, is_unknown).lengths, pa.int32()),
        }
