"""Split a stemmer's classes by the topics of their words.

Two topic distributions are compared by their overlap, Σ_k √(p_k q_k), which lies between 0 and 1.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from topicscan_udfs.kernels.documents import offsets_of

# With fewer tokens, a word's topics are mostly chance: it joins the nearest subclass.
_LEAST_TOKENS = 20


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
        overlaps = [
            min(
                (roots[word] * roots[member]).sum()
                for member in group
                if is_clear[member] or member == group[0]
            )
            for group in groups
        ]
        if is_clear[word] and max(overlaps) < min_overlap:
            groups.append([word])
        else:
            groups[int(np.argmax(overlaps))].append(word)
    return groups


def split_classes(stems: Sequence[str], counts: csr_array, min_overlap: float) -> Subclasses:
    """`stems` gives each word's stem, and `counts` its tokens in each topic."""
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
                (word, words[group[0]], _roots(rows[[m for m in group if m != place]].sum(axis=0)))
                for place, word in enumerate(words)
                for group in groups
            ]
    choices.sort(key=lambda choice: choice[:2])
    choosers, choice_heads = (
        np.array([choice[part] for choice in choices], np.int64) for part in (0, 1)
    )
    roots = np.array([choice[2] for choice in choices], np.float32).reshape(-1, counts.shape[1])
    offsets = offsets_of(np.bincount(choosers, minlength=len(stems)))
    return Subclasses(heads, min_overlap, offsets, choice_heads, roots)
