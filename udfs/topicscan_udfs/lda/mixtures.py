"""The columns of a scan's output."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from topicscan_udfs.engine.columns import Columns, largest, lists_of
from topicscan_udfs.engine.statuses import DROPPED, STATUS, STATUSES
from topicscan_udfs.kernels.compiling import kernel
from topicscan_udfs.kernels.documents import Documents
from topicscan_udfs.lda.regrouping import Regrouping, regrouped, top_token_groups
from topicscan_udfs.text.columns import TOKEN_COLUMNS, token_columns
from topicscan_udfs.text.tokeniser import Tokenised
from topicscan_udfs.text.weighing import NO_TOPIC

_WEIGHTED_TOPIC = pa.struct([("topic", pa.int32()), ("weight", pa.float32())])
_TOKEN_TOPIC = pa.struct([("start", pa.int32()), ("end", pa.int32()), *_WEIGHTED_TOPIC])


class TokenTopics(NamedTuple):
    spans: np.ndarray
    topics: np.ndarray  # each token's most probable
    weights: np.ndarray  # its probability

    def as_structs(self, is_wanted: np.ndarray) -> pa.Array:
        spans, topics, weights = (part[is_wanted] for part in self)
        answers = (pa.array(part, mask=topics == NO_TOPIC) for part in (topics, weights))
        return pa.StructArray.from_arrays([*spans.T, *answers], type=_TOKEN_TOPIC)


@kernel
def top_token_topics(
    documents: Documents, phi: np.ndarray, mixtures: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Under LDA, p(z = k | w, θ) ∝ Φ_kw θ_k."""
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
    top: int | None = None
    tokens: bool = False
    names: Sequence[str] | None = None  # of the topics, if the largest one's is wanted
    groups: Regrouping | None = None  # if topics were merged or dropped

    @property
    def columns(self) -> pa.Schema:
        dense, sparse = (
            ("topics", pa.list_(pa.float32())),
            ("top_topics", pa.list_(_WEIGHTED_TOPIC)),
        )
        by_token = [("token_topics", pa.list_(_TOKEN_TOPIC))] * self.tokens
        named = [("topic_name", pa.string()), ("top_weight", pa.float32())]
        first = [("top_topic", pa.int32()), *named * (self.names is not None)]
        return pa.schema([sparse if self.top else dense, *first, *by_token, *TOKEN_COLUMNS])

    @property
    def statuses(self) -> Sequence[str]:
        return (*STATUSES, DROPPED) if self.groups and self.groups.drops else STATUSES

    def shown(self, mixtures: np.ndarray) -> np.ndarray:
        """From the mixtures of the learnt topics."""
        return regrouped(mixtures, self.groups) if self.groups else mixtures

    def token_topics(
        self, documents: Documents, phi: np.ndarray, mixtures: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each token's most probable shown topic, from the mixtures of the learnt ones."""
        if self.groups:
            return top_token_groups(documents, phi, mixtures, self.groups)
        return top_token_topics(documents, phi, mixtures)

    def fill(self, words: Tokenised, mixtures: np.ndarray, tokens: TokenTopics | None) -> Columns:
        """STATUS and the columns, from the mixtures as they are shown."""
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
            columns["top_topics"] = lists_of(
                pa.StructArray.from_arrays(pairs, type=_WEIGHTED_TOPIC), ok * top
            )
        else:
            columns["topics"] = lists_of(pa.array(mixtures[ok].ravel()), ok * mixtures.shape[1])
        if self.tokens and tokens:
            columns["token_topics"] = lists_of(
                tokens.as_structs(np.repeat(ok, lengths)), ok * lengths
            )
        return columns
