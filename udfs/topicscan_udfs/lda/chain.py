"""The state of the collapsed Gibbs chain: its sparse counts, its grid of tokens, and one word.

    p(z = k) ∝ (n_dk + α_k) q_k,    q_k = (n_wk + β) / (n_k + Vβ)

Tokens are visited word by word, so q is a dense array in the cache. Functions that change it return
by how much Σ α_k q_k grows.
"""

from typing import NamedTuple

import numpy as np

from topicscan_udfs.kernels.compiler import even_cuts, inlined, kernel, prefetch, unsigned
from topicscan_udfs.kernels.documents import Documents, offsets_of
from topicscan_udfs.kernels.lanes import aligned_line
from topicscan_udfs.kernels.randomness import empty_sums

START, SIZE = 0, 1  # the columns of TopicLists.spans
TOPIC, COUNT = 0, 1  # the columns of TopicLists.entries

# Smaller blocks spend their time on loading words and waiting for other threads.
_MOST_GROUPS, _LEAST_BLOCK_TOKENS = 32, 16_000
_ZERO, _ONE = np.float32(0), np.float32(1)


class TopicLists(NamedTuple):
    """Sparse counts: for each document, or for each word, a list of its topics."""

    spans: np.ndarray  # per list: START and SIZE, in entries
    entries: np.ndarray  # TOPIC and COUNT; no count is zero


@kernel
def _fill(
    lists: TopicLists, ends: np.ndarray, rows: np.ndarray, assignments: np.ndarray, topics: int
) -> None:
    by_row = np.empty_like(assignments)
    for token, row in enumerate(rows):
        by_row[ends[row]] = assignments[token]
        ends[row] += 1
    counts, first = np.zeros(topics, np.int32), 0
    for row in range(len(lists.spans)):
        start = end = np.int64(lists.spans[row, START])
        for topic in by_row[first : ends[row]]:
            if not counts[topic]:
                lists.entries[end, TOPIC] = topic
                end += 1
            counts[topic] += 1
        for position in range(start, end):
            topic = lists.entries[position, TOPIC]
            lists.entries[position, COUNT], counts[topic] = counts[topic], 0
        lists.spans[row, SIZE], first = end - start, ends[row]


def counted_lists(
    token_counts: np.ndarray, rows: np.ndarray, assignments: np.ndarray, topics: int
) -> TopicLists:
    """Count each token in the list `rows` gives. A list has room for all topics it could have."""
    starts = offsets_of(np.minimum(token_counts, topics))
    spans = np.zeros((len(token_counts), 2), np.uint32)
    spans[:, START] = starts[:-1]
    lists = TopicLists(spans, np.zeros((starts[-1], 2), np.int32))
    _fill(lists, offsets_of(token_counts), rows, assignments, topics)
    return lists


@inlined
def bounds(lists: TopicLists, row: int) -> tuple[np.uint64, np.uint64]:
    start = unsigned(lists.spans[row, START])
    return start, start + unsigned(lists.spans[row, SIZE])


@inlined
def prefetch_list(lists: TopicLists, row: int) -> None:
    """Send for a list's first two cache lines, which hold most lists."""
    first = 2 * np.int64(lists.spans[row, START])
    prefetch(lists.entries, first)
    prefetch(lists.entries, first + 16)


@inlined
def add_one(lists: TopicLists, row: int, topic: int | np.uint64) -> None:
    entries = lists.entries
    position, end = bounds(lists, row)
    while position < end and entries[position, TOPIC] != np.int32(topic):
        position += unsigned(1)
    if position == end:
        entries[position, TOPIC], entries[position, COUNT] = topic, 0
        lists.spans[row, SIZE] += 1
    entries[position, COUNT] += 1


@inlined
def remove_one(lists: TopicLists, row: int, topic: np.uint64) -> None:
    entries = lists.entries
    position, end = bounds(lists, row)
    while entries[position, TOPIC] != np.int32(topic):
        position += unsigned(1)
    entries[position, COUNT] -= 1
    if entries[position, COUNT] == 0:
        last = end - unsigned(1)
        entries[position, TOPIC] = entries[last, TOPIC]
        entries[position, COUNT] = entries[last, COUNT]
        lists.spans[row, SIZE] -= 1


@kernel
def _pack(lists: TopicLists, packed: np.ndarray) -> None:
    filled = 0
    for row in range(len(lists.spans)):
        start, end = bounds(lists, row)
        for position in range(start, end):
            packed[TOPIC, filled] = lists.entries[position, TOPIC]
            packed[COUNT, filled] = lists.entries[position, COUNT]
            filled += 1


def all_entries(lists: TopicLists) -> np.ndarray:
    """Return two rows: the TOPIC and the COUNT of every entry."""
    packed = np.empty((2, lists.spans[:, SIZE].sum()), np.int32)
    _pack(lists, packed)
    return packed


@kernel
def add_to_matrix(lists: TopicLists, matrix: np.ndarray) -> None:
    for row in range(len(lists.spans)):
        start, end = bounds(lists, row)
        for position in range(start, end):
            matrix[row, lists.entries[position, TOPIC]] += lists.entries[position, COUNT]


@kernel
def fill_from_matrix(lists: TopicLists, matrix: np.ndarray) -> None:
    for row in range(len(lists.spans)):
        start = end = unsigned(lists.spans[row, START])
        for topic in range(matrix.shape[1]):
            if matrix[row, topic]:
                lists.entries[end, TOPIC], lists.entries[end, COUNT] = topic, matrix[row, topic]
                end += unsigned(1)
        lists.spans[row, SIZE] = end - start


class Grid(NamedTuple):
    """The tokens in P x P blocks, by groups of documents and of words, and by word within a block.

    Blocks on one diagonal share no document and no word, so threads can sample them at once. A run
    is one word in one block.
    """

    groups: int  # P; the block of document group i and word group j is number i * P + j
    block_runs: np.ndarray  # block b is runs block_runs[b] to block_runs[b + 1]
    run_words: np.ndarray
    run_tokens: np.ndarray  # run r is tokens run_tokens[r] to run_tokens[r + 1]
    token_documents: np.ndarray

    def token_words(self) -> np.ndarray:
        return np.repeat(self.run_words, np.diff(self.run_tokens))


def group_count(tokens: int) -> int:
    """Return P. It depends on the sample alone, so the number of threads changes no result."""
    groups = 1
    while groups < _MOST_GROUPS and (2 * groups) ** 2 * _LEAST_BLOCK_TOKENS <= tokens:
        groups *= 2
    return groups


@kernel
def _deal_words(frequencies: np.ndarray, commonest_first: np.ndarray, groups: int) -> np.ndarray:
    """Give each word to the group with the fewest tokens so far."""
    group_of_word = np.empty(len(frequencies), np.int64)
    loads = np.zeros(groups, np.int64)
    for word in commonest_first:
        group_of_word[word] = np.argmin(loads)
        loads[group_of_word[word]] += frequencies[word]
    return group_of_word


def lay_out(documents: Documents, vocabulary_size: int, groups: int) -> Grid:
    """Sort the tokens into `groups` x `groups` blocks of about equal size."""
    frequencies = np.bincount(documents.words, minlength=vocabulary_size)
    group_of_word = _deal_words(frequencies, np.argsort(-frequencies, kind="stable"), groups)
    token_cuts = documents.offsets[even_cuts(documents.offsets, groups)]

    # One integer per token, (block, word, document), so that a plain sort gives the order.
    keys = np.repeat(np.arange(groups) * groups, np.diff(token_cuts))
    keys += group_of_word[documents.words]
    keys *= vocabulary_size
    keys += documents.words
    keys *= documents.size
    keys += np.repeat(np.arange(documents.size, dtype=np.int32), documents.lengths)
    keys.sort()

    token_documents = (keys % documents.size).astype(np.uint32)
    keys //= documents.size
    run_starts = np.concatenate([[0], np.flatnonzero(keys[1:] != keys[:-1]) + 1])
    run_blocks, run_words = np.divmod(keys[run_starts], vocabulary_size)
    return Grid(
        groups,
        offsets_of(np.bincount(run_blocks, minlength=groups * groups)),
        run_words.astype(np.uint32),
        np.append(run_starts, len(keys)),
        token_documents,
    )


class Chain(NamedTuple):
    assignments: np.ndarray  # z, in the grid's token order
    documents: TopicLists  # n_dk
    words: TopicLists  # n_wk
    totals: np.ndarray  # n_k
    table: np.ndarray  # n_dk again, dense and padded to whole lanes; or no rows


class Priors(NamedTuple):
    alpha: np.ndarray  # with zeros behind it, to the end of its last line
    beta: np.float32
    beta_total: np.float32  # Vβ
    is_pinned: np.ndarray  # per word: its tokens keep their topics


class Word(NamedTuple):
    """The word being sampled, dense over topics. Between words, its counts are all zero."""

    counts: np.ndarray  # n_wk
    q: np.ndarray  # with zeros behind it, to the end of its last line
    totals: np.ndarray  # this block's own n_k
    inverse: np.ndarray  # 1 / (n_k + Vβ)
    topics: np.ndarray  # those that the word has had since it was loaded
    is_listed: np.ndarray
    sums: np.ndarray  # room for a draw's running sums


@inlined
def _set_count(word: Word, priors: Priors, k: np.uint64, count: int) -> float:
    before = word.q[k]
    word.counts[k] = count
    word.q[k] = (np.float32(count) + priors.beta) * word.inverse[k]
    return np.float64(priors.alpha[k]) * (np.float64(word.q[k]) - np.float64(before))


@inlined
def _change_count(word: Word, priors: Priors, k: np.uint64, change: int) -> float:
    word.totals[k] += change
    word.inverse[k] = _ONE / (np.float32(word.totals[k]) + priors.beta_total)
    return _set_count(word, priors, k, word.counts[k] + change)


@inlined
def start_block(word: Word, priors: Priors, totals: np.ndarray) -> float:
    growth = 0.0
    for k in range(unsigned(len(word.q))):
        word.totals[k], word.q[k] = totals[k], _ZERO
        growth += _change_count(word, priors, unsigned(k), 0)
    return growth


@inlined
def stay_mass(word: Word, priors: Priors, k: np.uint64, document_count: np.integer) -> np.float32:
    """Return the mass of the topic that the token has, without the token's own count."""
    return (
        (np.float32(document_count - 1) + priors.alpha[k])
        * (np.float32(word.counts[k] - 1) + priors.beta)
        / (np.float32(word.totals[k] - 1) + priors.beta_total)
    )


@inlined
def move_token(
    word: Word, priors: Priors, listed: np.uint64, old: np.uint64, new: np.uint64
) -> tuple[np.uint64, float]:
    """Move a token to the topic `new`. Return the number of listed topics, and the growth."""
    word.topics[listed] = new
    listed += unsigned(not word.is_listed[new])
    word.is_listed[new] = True
    return listed, _change_count(word, priors, old, -1) + _change_count(word, priors, new, 1)


@inlined
def load_word(
    word: Word, priors: Priors, lists: TopicLists, grid: Grid, run: int
) -> tuple[np.uint64, float]:
    """Fill `word` from the list of a run's word. Return its number of topics, and the growth."""
    words, last = grid.run_words, len(grid.run_words) - 1
    prefetch(lists.spans, 2 * np.int64(words[min(run + 5, last)]))
    prefetch_list(lists, words[min(run + 2, last)])
    start, end = bounds(lists, words[run])
    growth = 0.0
    for position in range(start, end):
        k = unsigned(lists.entries[position, TOPIC])
        word.topics[position - start] = k
        word.is_listed[k] = True
        growth += _set_count(word, priors, k, lists.entries[position, COUNT])
    return end - start, growth


@inlined
def store_word(word: Word, priors: Priors, listed: np.uint64, lists: TopicLists, row: int) -> float:
    """Write `word` back to its list, and clear its counts."""
    start = position = bounds(lists, row)[0]
    growth = 0.0
    for j in range(listed):
        k = unsigned(word.topics[j])
        if word.counts[k] > 0:
            lists.entries[position, TOPIC], lists.entries[position, COUNT] = k, word.counts[k]
            position += unsigned(1)
        word.is_listed[k] = False
        growth += _set_count(word, priors, k, 0)
    lists.spans[row, SIZE] = position - start
    return growth


def empty_word(topics: int) -> Word:
    def array(kind: type) -> np.ndarray:
        # The spare end keeps threads off each other's cache lines.
        return np.zeros(topics + 128, kind)[:topics]

    counts, totals, inverse = array(np.int32), array(np.int64), array(np.float32)
    room, sums = np.zeros(topics + 128, np.uint32), empty_sums(topics)
    return Word(counts, aligned_line(topics), totals, inverse, room, array(np.bool_), sums)
