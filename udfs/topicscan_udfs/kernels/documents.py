"""Documents as two flat arrays, the form that every kernel takes."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from topicscan_udfs.kernels.compiler import kernel, unsigned

FREE = -1  # in `anchors`, which has the group that each document must stay in


class Documents(NamedTuple):
    """Document d is words[offsets[d] : offsets[d + 1]], in reading order."""

    words: np.ndarray  # int32
    offsets: np.ndarray  # int64

    @property
    def size(self) -> int:
        return len(self.offsets) - 1

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)


def offsets_of(lengths: np.ndarray | Sequence[int]) -> np.ndarray:
    """Return where each of these lengths starts when they are laid end to end, and their total."""
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def from_lists(documents: Sequence[Sequence[int]]) -> Documents:
    words = np.fromiter(chain.from_iterable(documents), np.int32)
    return Documents(words, offsets_of([len(document) for document in documents]))


def concatenate(parts: Iterable[Documents]) -> Documents:
    parts = [from_lists([]), *parts]
    lengths = np.concatenate([part.lengths for part in parts])
    return Documents(np.concatenate([part.words for part in parts]), offsets_of(lengths))


def keep_tokens(documents: Documents, kept: np.ndarray) -> Documents:
    """Return the same documents with only the tokens where `kept` is true."""
    return Documents(documents.words[kept], offsets_of(kept)[documents.offsets])


def renumber(documents: Documents, new_numbers: np.ndarray) -> Documents:
    """Give word w the number new_numbers[w], dropping the words whose new number is negative."""
    words = new_numbers.astype(np.int32)[documents.words]
    return keep_tokens(Documents(words, documents.offsets), words >= 0)


def only_words(documents: Documents, kept: np.ndarray | Sequence[int], size: int) -> Documents:
    """Number the `kept` of `size` words in that order, and drop the others."""
    numbers = np.full(size, -1)
    numbers[kept] = np.arange(len(kept))
    return renumber(documents, numbers)


@kernel
def document_frequencies(documents: Documents, vocabulary_size: int) -> np.ndarray:
    """Count the documents that each word occurs in."""
    frequencies = np.zeros(vocabulary_size, np.int64)
    last_seen_in = np.full(vocabulary_size, -1, np.int64)
    for document in range(len(documents.offsets) - 1):
        for word in documents.words[documents.offsets[document] : documents.offsets[document + 1]]:
            frequencies[word] += last_seen_in[word] != document
            last_seen_in[word] = document
    return frequencies


def take(documents: Documents, rows: np.ndarray) -> Documents:
    """Return the documents at `rows`, in that order."""
    lengths = documents.lengths[rows]
    offsets = offsets_of(lengths)
    shifts = np.repeat(documents.offsets[:-1][rows] - offsets[:-1], lengths)
    return Documents(documents.words[np.arange(offsets[-1]) + shifts], offsets)


def owners(documents: Documents) -> np.ndarray:
    """Return the index of each token's document."""
    return np.repeat(np.arange(documents.size), documents.lengths)


def token_positions(documents: Documents) -> np.ndarray:
    """Return each token's position in its document."""
    return np.arange(len(documents.words)) - np.repeat(documents.offsets[:-1], documents.lengths)


def sort_words(documents: Documents) -> Documents:
    keys = np.sort(owners(documents) << 32 | documents.words)
    return Documents(keys.astype(np.int32), documents.offsets)


@kernel
def count_words(documents: Documents, vocabulary_size: int) -> tuple[Documents, np.ndarray]:
    """Return each document's distinct words, in order of first use, and their counts."""
    words = np.empty(len(documents.words) + 1, np.int32)
    counts = np.zeros(len(documents.words) + 1, np.int32)
    offsets = np.zeros_like(documents.offsets)
    entries = np.full(vocabulary_size, -1, np.int64)
    size = 0
    for document in range(len(offsets) - 1):
        for word in documents.words[documents.offsets[document] : documents.offsets[document + 1]]:
            is_new = entries[unsigned(word)] < offsets[document]
            entry = size if is_new else entries[unsigned(word)]
            words[unsigned(size)], entries[unsigned(word)] = word, entry
            counts[unsigned(entry)] += 1
            size += is_new
        offsets[document + 1] = size
    return Documents(words[:size], offsets), counts[:size]
