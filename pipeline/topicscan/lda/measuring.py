"""Measure the evidence for a verdict, on a bounded part of a sample."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array
from scipy.special import rel_entr

from topicscan.engine.settings import DriverSettings
from topicscan.lda.evidence import COHERENCE, EVIDENCE, Evidence, TopicEvidence
from topicscan.lda.topics import WordTopics
from topicscan_udfs.engine.texts import holds_tokens
from topicscan_udfs.kernels.documents import Documents, keep_tokens, offsets_of
from topicscan_udfs.lda.coherence import TOP_WORDS, coherence, top_words_of
from topicscan_udfs.lda.company import Company
from topicscan_udfs.lda.subjects import subjects_of
from topicscan_udfs.lda.topics import ranked_columns
from topicscan_udfs.lda.word_habits import Neighbours, copied_shares, removed_shares

# For a model that was not made from a sample, and so needs one of its own.
OWN_SAMPLE = DriverSettings(sample_docs=50_000, sample_megabytes=24)

_CHARACTERS_PER_TOPIC, _LEAST_CHARACTERS, _MOST_CHARACTERS = 20_000, 2_000_000, 12_000_000
# Of a long document the two ends are read, since boilerplate gathers there.
_DOCUMENT_CHARACTERS, _CHARACTERS_PER_TOKEN = 6_000, 8
_ROWS_AT_ONCE = 256

_TELLING_WORDS, _SHOWN_WORDS = 40, 3
_LEAST_PART = 0.02  # so that no word tells of more than 50 topics
# A topic's circle is its first words, and the words that it has nearly to itself.
_CIRCLE_WORDS, _CIRCLE_PART, _CIRCLE_USES = 50, 0.8, 10
_LEAST_RELATEDNESS, _MOST_RELATIVES = 0.5, 5


class _Words(NamedTuple):
    """Some of a topic's words."""

    numbers: np.ndarray
    counts: np.ndarray
    parts: np.ndarray  # the topic's, of each word's count in all the topics

    def at(self, places: np.ndarray | slice) -> "_Words":
        return _Words(*(each[places] for each in self))

    def mean(self, values: np.ndarray) -> float:
        return round(float((values * self.counts).sum() / max(self.counts.sum(), 1e-9)), 3)


def _excerpts(texts: pa.ChunkedArray, topics: int) -> pa.Array:
    """The first texts, which are as good as random."""
    unit = _CHARACTERS_PER_TOKEN if holds_tokens(texts.type) else 1
    room = min(max(_CHARACTERS_PER_TOPIC * topics, _LEAST_CHARACTERS), _MOST_CHARACTERS) // unit
    # A few very long texts may share all the room.
    most = max(_DOCUMENT_CHARACTERS // unit, room // max(len(texts), 1))
    head, tail, kept = most - most // 3, most // 3, []
    for first in range(0, len(texts), _ROWS_AT_ONCE):
        for text in filter(None, texts[first : first + _ROWS_AT_ONCE].to_pylist()):
            kept.append(text[:head] + text[max(head, len(text) - tail) :])
            if (room := room - len(kept[-1])) <= 0:
                return pa.array(kept, texts.type)
    return pa.array(kept, texts.type)


def _ranked(counts: csr_array) -> Iterator[_Words]:
    """Each topic's words, from the highest count down."""
    by_topic, totals = counts.T.tocsr(), counts.sum(axis=1).clip(1e-9)
    for topic in range(by_topic.shape[0]):
        cells = slice(*by_topic.indptr[topic : topic + 2])
        numbers, own = by_topic.indices[cells], by_topic.data[cells]
        order = np.argsort(-own, kind="stable")
        yield _Words(numbers, own, own / totals[numbers]).at(order[: np.count_nonzero(own)])


def _telling(words: _Words, tokens: float) -> _Words:
    """Those that add most to the topic's distance from the corpus. A lone topic has none."""
    share = words.counts.sum() / tokens
    if share > 1 - 1e-9:
        return words.at(slice(_TELLING_WORDS))
    terms = rel_entr(words.counts, share * words.counts / words.parts) * (words.parts > _LEAST_PART)
    return words.at(np.argsort(-terms, kind="stable")[: min(_TELLING_WORDS, (terms > 0).sum())])


def _relatives(company: Company, telling: list[_Words]) -> list[list[tuple[int, float]]]:
    numbers, _, parts = map(np.concatenate, zip(*telling, strict=True))
    offsets = offsets_of([len(each.numbers) for each in telling])
    lists = csr_array((parts, numbers, offsets), (len(telling), len(company.counts)))
    found: list[list[tuple[int, float]]] = [[] for _ in telling]
    for topic, other, value in company.relatives(lists, _LEAST_RELATEDNESS, _MOST_RELATIVES):
        found[topic].append((other, round(value, 3)))
    return found


def evidence_of(model: WordTopics, texts: pa.ChunkedArray) -> Evidence:
    """Of the learnt topics. `texts` are in random order."""
    counts, lexicon = model.topics.counts, model.vocabulary.lexicon
    size, tokens = counts.shape[0], counts.sum()
    excerpts, tokenise = _excerpts(texts, model.learnt_size), lexicon.tokeniser()
    forms = tokenise.forms(excerpts)
    documents = keep_tokens(Documents(forms.codes, forms.offsets), forms.codes >= 0)
    company, neighbours = Company.of(documents, size), Neighbours.of(forms, size)
    copied, removed = copied_shares(documents, size), np.zeros(size)
    if len(documents.words) and not (lexicon.rules.clean or holds_tokens(texts.type)):
        removed = removed_shares(excerpts, forms, tokenise, size)
    uses, topics, telling = np.bincount(documents.words, minlength=size), [], []
    for words in _ranked(counts):
        top = words.at(slice(TOP_WORDS))
        meetings = company.meetings(top.numbers, top.parts)
        is_inside = (words.parts >= _CIRCLE_PART) & (uses[words.numbers] >= _CIRCLE_USES)
        is_inside[:_CIRCLE_WORDS] = True
        telling.append(_telling(words, tokens))
        numbers, _, parts = telling[-1]
        subjects = subjects_of(company, numbers, parts, words.counts.sum() / tokens)
        topics.append(
            TopicEvidence(
                round(float((company.counts[top.numbers] * top.parts).sum())),
                round(meetings.lift(), 2),
                round(company.surprise(meetings), 1),
                round(company.meetings(numbers, parts).lift(), 2),
                top.mean(removed[top.numbers]),
                top.mean(copied[top.numbers]),
                top.mean(neighbours.shares_within(top.numbers, words.numbers[is_inside])),
                [each[:_SHOWN_WORDS].tolist() for each in subjects if len(subjects) > 1],
                [],
            )
        )
    related = zip(topics, _relatives(company, telling), strict=True)
    topics = [each._replace(relatives=relatives) for each, relatives in related]
    structure = round(company.structure(), 3)
    return Evidence(documents.size, len(documents.words), structure, topics)


def measured_anew(model: WordTopics, texts: pa.ChunkedArray) -> dict[str, Any]:
    """For the provenance of a model whose topics have changed since they were learnt."""
    counts, tokenise = model.topics.counts, model.vocabulary.lexicon.tokeniser()
    top = top_words_of(ranked_columns(counts.T.tocsr(), TOP_WORDS), counts.shape[0])
    return {
        COHERENCE: np.round(coherence(tokenise.documents(texts), top), 4).tolist(),
        EVIDENCE: evidence_of(model, texts).record(),
    }
