"""What a scan makes of mixtures: its columns, and the expected counts that refine a model."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from topicscan_udfs.kernels.compiler import (
    add_atomically,
    even_cuts,
    in_threads,
    inlined,
    kernel,
    unsigned,
    vector_kernel,
)
from topicscan_udfs.kernels.documents import Documents, count_words, offsets_of
from topicscan_udfs.runtime.jobs import DROPPED, STATUS, STATUSES, Columns, largest, lists_of
from topicscan_udfs.text.jobs import NO_TOPIC, TOKEN_COLUMNS, token_columns
from topicscan_udfs.text.tokeniser import Tokenised
from topicscan_udfs.topics.inference import TopicCounts, Topics

_WEIGHTS = pa.list_(pa.float32())
_WEIGHTED_TOPIC = pa.struct([("topic", pa.int32()), ("weight", pa.float32())])
_TOKEN_TOPIC = pa.struct([("start", pa.int32()), ("end", pa.int32()), *_WEIGHTED_TOPIC])

# Counts are whole multiples of 1 / COUNT_SCALE. So they add up the same in any order, and the many
# tiny probabilities round to zero, which keeps the counts sparse.
COUNT_SCALE = 1024
COUNT_COLUMNS = pa.schema([("cell", pa.int64()), ("count", pa.int64())])  # cell = w * K + k

_STEPS = 4
_CELLS_AT_ONCE = 1 << 16
_SMOOTHING_TOKENS = 30
_MOST_SMOOTHING = 1e-3  # In a tiny sample, every word would count as rare.


class Regrouping(NamedTuple):
    """Merged topics: g is members[offsets[g] : offsets[g + 1]], and any after those are dropped."""

    members: np.ndarray
    offsets: np.ndarray

    @property
    def drops(self) -> bool:
        return bool(self.offsets[-1] < len(self.members))


def regrouping_of(parts: Sequence[Sequence[int]], dropped: Sequence[int] = ()) -> Regrouping:
    members = [topic for group in (*parts, dropped) for topic in group]
    return Regrouping(np.array(members, np.int64), offsets_of([*map(len, parts)]))


def _regrouped(mixtures: np.ndarray, groups: Regrouping) -> np.ndarray:
    """Sum mixtures by group. A row that is mostly of dropped topics gets NaN, like an empty one."""
    starts = groups.offsets if groups.drops else groups.offsets[:-1]
    sums = np.add.reduceat(mixtures[:, groups.members], starts, axis=1, dtype=np.float64)
    kept = sums[:, : len(groups.offsets) - 1].astype(np.float32)
    if groups.drops:
        kept[sums[:, -1] > 0.5] = np.nan
    return kept


@inlined
def largest_group(weights: np.ndarray, groups: Regrouping) -> tuple[int, float]:
    """Return the heaviest group and its weight. The dropped topics count as one, NO_TOPIC."""
    best, most = NO_TOPIC, 0.0
    for member in range(groups.offsets[-1], len(groups.members)):
        most += weights[groups.members[member]]
    for group in range(len(groups.offsets) - 1):
        weight = 0.0
        for member in range(groups.offsets[group], groups.offsets[group + 1]):
            weight += weights[groups.members[member]]
        if weight > most:
            best, most = group, weight
    return best, most


@kernel
def _top_token_groups(
    documents: Documents, phi: np.ndarray, mixtures: np.ndarray, groups: Regrouping
) -> tuple[np.ndarray, np.ndarray]:
    """Return each token's best group and its probability: p(g | w, θ) ∝ Σ_{k ∈ g} Φ_kw θ_k."""
    topics = np.zeros(len(documents.words), np.int32)
    weights = np.zeros(len(documents.words), np.float32)
    masses = np.zeros(mixtures.shape[1])
    for document in range(len(mixtures)):
        for token in range(documents.offsets[document], documents.offsets[document + 1]):
            for k in range(len(masses)):
                masses[k] = phi[documents.words[token], k] * mixtures[document, k]
            topics[token], most = largest_group(masses, groups)
            weights[token] = most / masses.sum()
    return topics, weights


class TokenTopics(NamedTuple):
    spans: np.ndarray
    topics: np.ndarray  # each token's most probable
    weights: np.ndarray  # its probability

    def as_structs(self, is_wanted: np.ndarray) -> pa.Array:
        spans, topics, weights = (part[is_wanted] for part in self)
        answers = (pa.array(part, mask=topics == NO_TOPIC) for part in (topics, weights))
        return pa.StructArray.from_arrays([*spans.T, *answers], type=_TOKEN_TOPIC)


@kernel
def _top_token_topics(
    documents: Documents, phi: np.ndarray, mixtures: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each token's best topic and its probability: p(k | w, θ) ∝ Φ_kw θ_k."""
    topics, weights = (
        np.zeros(len(documents.words), np.int32),
        np.zeros(len(documents.words), np.float32),
    )
    for document in range(len(mixtures)):
        for token in range(documents.offsets[document], documents.offsets[document + 1]):
            mass = 0.0
            for k in range(mixtures.shape[1]):
                weight = phi[documents.words[token], k] * mixtures[document, k]
                mass += weight
                if weight > weights[token]:
                    topics[token], weights[token] = k, weight
            weights[token] /= mass
    return topics, weights


class MixtureLayout(NamedTuple):
    """Which columns a scan writes, and how it fills them."""

    top: int | None = None
    tokens: bool = False
    names: Sequence[str] | None = None  # of the topics, if the largest one's is wanted
    groups: Regrouping | None = None  # if topics were merged or dropped

    @property
    def columns(self) -> pa.Schema:
        fields = {"top_topics": pa.list_(_WEIGHTED_TOPIC)} if self.top else {"topics": _WEIGHTS}
        fields["top_topic"] = pa.int32()
        if self.names is not None:
            fields |= {"topic_name": pa.string(), "top_weight": pa.float32()}
        if self.tokens:
            fields["token_topics"] = pa.list_(_TOKEN_TOPIC)
        return pa.schema([*fields.items(), *TOKEN_COLUMNS])

    @property
    def statuses(self) -> Sequence[str]:
        return (*STATUSES, DROPPED) if self.groups and self.groups.drops else STATUSES

    def shown(self, mixtures: np.ndarray) -> np.ndarray:
        """Return the mixtures of the shown topics, from those of the learnt ones."""
        return _regrouped(mixtures, self.groups) if self.groups else mixtures

    def token_topics(
        self, documents: Documents, phi: np.ndarray, mixtures: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each token's most probable shown topic, from mixtures of the learnt ones."""
        if self.groups:
            return _top_token_groups(documents, phi, mixtures, self.groups)
        return _top_token_topics(documents, phi, mixtures)

    def fill(self, words: Tokenised, mixtures: np.ndarray, tokens: TokenTopics | None) -> Columns:
        """Return STATUS and the columns, from the mixtures as they are shown."""
        columns, lengths = token_columns(words), words.documents.lengths
        ok = lengths > 0
        if DROPPED in self.statuses:
            is_dropped = ok & np.isnan(mixtures[:, 0])
            columns[STATUS], ok = pc.if_else(is_dropped, DROPPED, columns[STATUS]), ok & ~is_dropped
        columns["top_topic"] = pa.array(mixtures.argmax(axis=1), pa.int32(), mask=~ok)
        if self.names is not None:
            columns["topic_name"] = pa.array(self.names, pa.string()).take(columns["top_topic"])
            columns["top_weight"] = pa.array(mixtures.max(axis=1), pa.float32(), mask=~ok)
        if self.top:
            top = min(self.top, mixtures.shape[1])
            pairs = [part.ravel() for part in largest(mixtures[ok], top)]
            structs = pa.StructArray.from_arrays(pairs, type=_WEIGHTED_TOPIC)
            columns["top_topics"] = lists_of(structs, ok * top)
        else:
            columns["topics"] = lists_of(pa.array(mixtures[ok].ravel()), ok * mixtures.shape[1])
        if self.tokens and tokens:
            structs = tokens.as_structs(np.repeat(ok, lengths))
            columns["token_topics"] = lists_of(structs, ok * lengths)
        return columns


def smoothing_for(model: TopicCounts) -> float:
    """Return the ε of ExpectedCounts, for a single update."""
    return min(_SMOOTHING_TOKENS / model.counts.sum(), _MOST_SMOOTHING)


class _Batch(NamedTuple):
    bags: Documents  # each document's distinct words
    repeats: np.ndarray  # c_w
    copies: np.ndarray  # of each document
    mixtures: np.ndarray  # If it has rows, they stand in for n + α.
    log_likelihoods: np.ndarray


@vector_kernel
def _expect(
    batch: _Batch, first: int, end: int, topics: Topics, smoothing: np.float32, counts: np.ndarray
) -> None:
    """Add the expected counts of the documents from `first` to `end` to `counts`."""
    (words, offsets), (phi, alpha), is_given = batch.bags, topics, len(batch.mixtures) > 0
    size = unsigned(len(alpha))
    longest = np.diff(offsets[first : end + 1]).max() if end > first else 0
    own, weights = np.empty((longest, len(alpha)), np.float32), np.empty(len(alpha), np.float32)
    sums = np.empty(len(alpha), np.float32)
    for document in range(first, end):
        start, stop = offsets[document], offsets[document + 1]
        own[: stop - start], sums[:] = 0, 0
        for step in range(1 if is_given else 1 + _STEPS):
            likelihood = 0.0
            for entry in range(start, stop):
                word, row = unsigned(words[entry]), unsigned(entry - start)
                for k in range(size):
                    sums[k] = max(sums[k] - own[row, k], np.float32(0))
                    weights[k] = sums[k] + alpha[k] if step else np.float32(1)
                if is_given:
                    weights[:] = batch.mixtures[document]
                total = mass = np.float32(0)
                for k in range(size):
                    total += weights[k]
                    weights[k] *= phi[word, k] + smoothing
                    mass += weights[k]
                scale = np.float32(batch.repeats[entry]) / mass
                for k in range(size):
                    own[row, k] = weights[k] * scale
                    sums[k] += own[row, k]
                if step == _STEPS:
                    likelihood += batch.repeats[entry] * np.log(mass / total)
            batch.log_likelihoods[document] = likelihood
        for entry in range(start, stop):
            cell = words[entry] * len(alpha)
            for topic in range(len(alpha)):
                count = int(own[entry - start, topic] * COUNT_SCALE + 0.5)
                if count > 0:
                    add_atomically(counts, cell + topic, count * batch.copies[document])


class ExpectedCounts:
    """The E-step: the word-topic counts that documents are expected to have under some topics.

    Passes, `--refined-model` and `gtrf --coupling none` all sum these. A word's share in a topic is

        γ_wk ∝ (Φ_kw + ε) (n_k − c_w γ_wk + α_k),    n_k = Σ_w c_w γ_wk

    so it is judged by the document's other words. Its own would only confirm the topic that it has.
    The smoothing ε stands for a few more tokens of every word, in no topic. It lets a rare word
    follow its documents.
    """

    def __init__(self, topics: Topics, smoothing: float, threads: int) -> None:
        self._topics, self._smoothing, self._threads = topics, np.float32(smoothing), threads
        self._counts = np.zeros((len(topics.phi), len(topics.alpha)), np.int64)

    def add(
        self,
        documents: Documents,
        copies: np.ndarray | None = None,
        mixtures: np.ndarray | None = None,
    ) -> np.ndarray:
        """Add documents. Without `mixtures`, return Σ log p(word | the others) for each."""
        batch = _Batch(
            *count_words(documents, len(self._counts)),
            np.ones(documents.size, np.int64) if copies is None else copies,
            np.zeros((0, 0), np.float32) if mixtures is None else np.ascontiguousarray(mixtures),
            np.zeros(documents.size),
        )
        cuts, counts = even_cuts(documents.offsets, self._threads), self._counts.ravel()
        in_threads(
            self._threads,
            lambda n: _expect(batch, cuts[n], cuts[n + 1], self._topics, self._smoothing, counts),
        )
        return batch.log_likelihoods

    def matrix(self) -> csr_array:
        return csr_array(self._counts)

    def batches(self) -> Iterator[pa.RecordBatch]:
        counts = self._counts.ravel()
        for first in range(0, len(counts), _CELLS_AT_ONCE):
            cells = first + np.flatnonzero(counts[first : first + _CELLS_AT_ONCE])
            if len(cells):
                yield pa.record_batch([cells, counts[cells]], schema=COUNT_COLUMNS)
