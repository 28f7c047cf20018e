"""Measure the evidence for a verdict: how words co-occur, and how each is used.

Each word of a passage spreads a weight of one over the passage's other words. If all words were
dealt out at random, words in n_a and n_b passages would co-occur with a weight of n_a n_b / Σn,
however long the passages are. The *lift* is the weight that is found, divided by that. The products
are all sparse, so no BLAS makes their bits depend on the number of threads.

Junk is often more coherent than any real topic, so it is known by how its words are used: in copied
passages, in what cleaning removes, and beside which other words.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
from scipy.sparse import csc_array, csr_array
from scipy.special import rel_entr

from topicscan.sections import DriverSettings
from topicscan.text.boilerplate import judge_passages, run_hashes, words_of
from topicscan.topics.provenance import Evidence, TopicEvidence
from topicscan.topics.word_topics import SomeTopics, WordTopics
from topicscan_udfs.kernels.compiler import kernel
from topicscan_udfs.kernels.documents import (
    Documents,
    document_frequencies,
    keep_tokens,
    offsets_of,
    owners,
    token_positions,
)
from topicscan_udfs.runtime.jobs import holds_tokens
from topicscan_udfs.text.cleaner import Cleaner
from topicscan_udfs.text.tokeniser import UNKNOWN, Forms, Tokeniser
from topicscan_udfs.topics.inference import ranked_columns
from topicscan_udfs.topics.scores import TOP_WORDS, coherence, top_words_of

_PASSAGE_TOKENS = 50  # In a long document, nearly any two words co-occur.
_COMMONEST_WORDS = 500
_LEAST_LIFT = 1.1  # Under this, a list of words is about nothing that another could be about too.
_LISTS_AT_ONCE = 256

# Between subjects: a little under chance, so that a near thing splits nothing. The subjects of a
# very large topic are broad, and share more of their words.
_MOST_LIFT, _MOST_LIFT_IF_LARGE, _LARGE_SHARE = 0.85, 1.1, 0.3
_LEAST_WORDS, _LEAST_SHARE = 3, 0.15
_LEAST_SUBJECT_LIFT, _LEAST_SURPRISE = 1.5, 6.0

_RUN = 4  # known words, which in prose span about twice as many
_LEAST_COPIES = 5
# Of the documents that have the word. In a large sample, many a turn of phrase recurs by chance.
_LEAST_SHARE_OF_COPIES = 0.05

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


@kernel
def _count_cooccurrences(
    passages: np.ndarray, offsets: np.ndarray, weights: np.ndarray, words: np.ndarray
) -> np.ndarray:
    """Return the weighted number of passages that each pair of `words` shares.

    Only the lower triangle is filled. Word w occurs in passages[offsets[w] : offsets[w + 1]].
    """
    found, cells = np.zeros((len(words), len(words))), 0
    for word in words:
        cells += offsets[word + 1] - offsets[word]
    # Each passage has a chain of the words that were found in it so far.
    latest = np.full(len(weights), -1, np.int32)
    earlier, indices, cell = np.empty(cells, np.int32), np.empty(cells, np.int32), 0
    for index in range(len(words)):
        for passage in passages[offsets[words[index]] : offsets[words[index] + 1]]:
            other = latest[passage]
            earlier[cell], indices[cell], latest[passage] = other, index, cell
            cell += 1
            while other >= 0:
                found[index, indices[other]] += weights[passage]
                other = earlier[other]
    return found


class PairWeights(NamedTuple):
    """How much each two of some words co-occur. The diagonals are zero."""

    found: np.ndarray
    by_chance: np.ndarray

    def lift(self) -> float:
        return float(self.found.sum() / total) if (total := self.by_chance.sum()) else 1.0

    def among(self, is_kept: np.ndarray) -> "PairWeights":
        return PairWeights(self.found[is_kept][:, is_kept], self.by_chance[is_kept][:, is_kept])


class Cooccurrences(NamedTuple):
    """A sample cut into short passages, to count the words that share one."""

    passages: csc_array  # passages x words, with a 1 for each word that a passage has
    weights: np.ndarray  # of one pair in each passage
    counts: np.ndarray  # of each word's passages

    @classmethod
    def of(cls, documents: Documents, vocabulary_size: int) -> Self:
        lengths, owner = documents.lengths, owners(documents)
        cuts = -(-lengths // _PASSAGE_TOKENS)
        rows = offsets_of(cuts)[owner] + token_positions(documents) * cuts[owner] // lengths[owner]
        shape = int(cuts.sum()), vocabulary_size
        has = csr_array((np.ones(len(rows)), (rows, documents.words)), shape)
        has.data[:] = 1
        has = has[np.diff(has.indptr) > 1]
        return cls(has.tocsc(), 1 / (np.diff(has.indptr) - 1), has.sum(axis=0))

    @property
    def total(self) -> float:
        return max(float(self.passages.nnz), 1)

    def pair_weights(self, words: np.ndarray, parts: np.ndarray) -> PairWeights:
        """Return how much each two of `words` co-occur. Each counts by its part, from 0 to 1."""
        has = self.passages
        found = _count_cooccurrences(has.indices, has.indptr, self.weights, words.astype(np.int64))
        scale = np.outer(parts, parts) * ~np.eye(len(words), dtype=bool)
        by_chance = np.outer(self.counts[words], self.counts[words]) / self.total
        return PairWeights((found + found.T) * scale, by_chance * scale)

    def surprise(self, pairs: PairWeights) -> float:
        """Return how far the pairs are above chance, in standard deviations or so."""
        found, by_chance = (each.sum() / 2 for each in pairs)
        if found <= by_chance:
            return 0.0
        usual_weight = (len(self.weights) + self.weights.sum()) / self.total
        return float(np.sqrt(2 * (rel_entr(found, by_chance) - found + by_chance) / usual_weight))

    def structure(self) -> float:
        """Return how often two common words that share a passage share another, over chance.

        It is 1 for shuffled words. It owes nothing to the topics, which can always be fitted to the
        accidents of a sample.
        """
        words = np.argsort(-self.counts, kind="stable")[:_COMMONEST_WORDS]
        whole = np.ones(len(words))
        found, by_chance = self.pair_weights(words, whole)
        in_one_passage = self._replace(weights=self.weights**2).pair_weights(words, whole)
        lifts = (found**2 - in_one_passage.found) / by_chance.clip(1e-12)
        # Of a word's n passages, n − 1 are others.
        others = 1 - 1 / self.counts[words].clip(1)
        total = (by_chance * np.outer(others, others)).sum()
        return float(lifts.sum() / total) if total else 1.0

    def relatives(self, lists: csr_array, least: float, most: int) -> list[tuple[int, int, float]]:
        """Return each list's `most` relatives, as (list, other, relatedness), from `least` up.

        A row of `lists` has its words' parts. With L for the lift less one, relatedness is
        L_ab / √(L_aa L_bb): 1 if words co-occur as much across the lists as within, 0 if by chance.
        """
        scores = csr_array(self.passages @ lists.T)
        weighted, sizes = csr_array(scores.T.multiply(self.weights)), lists @ self.counts
        # A word that is in two lists does not co-occur with itself.
        found_alone = csr_array(lists.multiply(self.passages.T @ self.weights))
        alone_by_chance = csr_array(lists.multiply(self.counts**2))

        def excess(found: np.ndarray, by_chance: np.ndarray) -> np.ndarray:
            return found * self.total / by_chance.clip(1e-6) - 1

        own = excess(
            scores.power(2).T @ self.weights - found_alone.multiply(lists).sum(axis=1),
            sizes**2 - alone_by_chance.multiply(lists).sum(axis=1),
        )
        scale, pairs = np.where(own >= _LEAST_LIFT - 1, own.clip(1e-6) ** -0.5, 0), []
        for first in range(0, len(own), _LISTS_AT_ONCE):
            rows = slice(first, first + _LISTS_AT_ONCE)
            block = np.outer(scale[rows], scale) * excess(
                (weighted[rows] @ scores - found_alone[rows] @ lists.T).toarray(),
                np.outer(sizes[rows], sizes) - (alone_by_chance[rows] @ lists.T).toarray(),
            )
            np.fill_diagonal(block[:, first:], 0)
            for row, values in enumerate(block, first):
                near = np.flatnonzero(values >= least)
                near = near[np.argsort(-values[near], kind="stable")[:most]]
                pairs += [(row, int(other), min(float(values[other]), 1.0)) for other in near]
        return pairs


@kernel
def _agglomerate(found: np.ndarray, by_chance: np.ndarray, most_lift: float) -> np.ndarray:
    """Return each word's group, after merging those of high lift. This overwrites the arrays."""
    size = len(found)
    groups = np.arange(size)
    while True:
        best, kept, gone = most_lift, -1, -1
        for a in range(size):
            for b in range(a + 1, size):
                if groups[a] == a and groups[b] == b and found[a, b] > best * by_chance[a, b]:
                    best, kept, gone = found[a, b] / by_chance[a, b], a, b
        if kept < 0:
            return groups
        for other in range(size):
            found[kept, other] = found[other, kept] = found[kept, other] + found[gone, other]
            together = by_chance[kept, other] + by_chance[gone, other]
            by_chance[kept, other] = by_chance[other, kept] = together
            if groups[other] == gone:
                groups[other] = kept


def subjects_of(
    cooccurrences: Cooccurrences, words: np.ndarray, parts: np.ndarray, share: float
) -> list[np.ndarray]:
    """Return the large groups of a topic's words that co-occur, and avoid its other words."""
    pairs = cooccurrences.pair_weights(words, parts)
    sizes = cooccurrences.counts[words] * parts
    most_lift = _MOST_LIFT_IF_LARGE if share >= _LARGE_SHARE else _MOST_LIFT
    groups, subjects = _agglomerate(pairs.found.copy(), pairs.by_chance.copy(), most_lift), []
    for group in np.flatnonzero(np.bincount(groups) >= _LEAST_WORDS):
        is_member = groups == group
        own = pairs.among(is_member)
        if (
            sizes[is_member].sum() >= _LEAST_SHARE * sizes.sum()
            and own.lift() >= _LEAST_SUBJECT_LIFT
            and cooccurrences.surprise(own) >= _LEAST_SURPRISE
        ):
            subjects.append(words[is_member])
    return subjects


def _shares_by_word(words: np.ndarray, is_counted: np.ndarray, size: int) -> np.ndarray:
    return np.bincount(words, is_counted, size) / np.bincount(words, minlength=size).clip(1)


def copied_shares(documents: Documents, size: int) -> np.ndarray:
    """Return the share of each word's uses that are in a run of words which many documents have."""
    words, (starts, hashes) = documents.words, run_hashes(documents, _RUN)
    distinct, runs = np.unique(hashes, return_inverse=True)
    by_document = Documents(runs.astype(np.int32), np.searchsorted(starts, documents.offsets))
    copies, most = document_frequencies(by_document, len(distinct))[runs], np.zeros(len(words))
    for step in range(_RUN):
        most[starts + step] = np.maximum(most[starts + step], copies)
    least = (_LEAST_SHARE_OF_COPIES * document_frequencies(documents, size)).clip(_LEAST_COPIES)
    return _shares_by_word(words, most >= least[words], size)


def removed_shares(texts: pa.Array, forms: Forms, tokenise: Tokeniser, size: int) -> np.ndarray:
    """Return the share of each word's uses that cleaning would remove. `forms` are not cleaned."""
    numbers: dict[str, int] = {}
    numbering = Tokeniser(tokenise.rules, lambda word: numbers.setdefault(word, len(numbers)))
    cleaned = Cleaner().in_runs(pa.chunked_array([texts]))
    boilerplate = judge_passages(words_of(cleaned, numbering.codes)).boilerplate
    is_known = forms.codes >= 0
    # Cleaning moves no character, so a word has gone if its first bytes are not what they were.
    left, starts = Cleaner(boilerplate)(texts).data, forms.spans[is_known, 0]
    is_gone = (left[starts] != forms.data[starts]) | (left[starts + 1] != forms.data[starts + 1])
    return _shares_by_word(forms.codes[is_known], is_gone, size)


class Neighbours(NamedTuple):
    """The words right before and after each word. Unknown words tell nothing, and do not count."""

    known: csr_array  # words x words
    totals: np.ndarray  # with the stop words and numbers

    @classmethod
    def of(cls, forms: Forms, size: int) -> Self:
        codes, owner = forms.codes, owners(Documents(forms.codes, forms.offsets))
        is_pair = (owner[:-1] == owner[1:]) & (codes[:-1] != UNKNOWN) & (codes[1:] != UNKNOWN)
        first, second = codes[:-1][is_pair], codes[1:][is_pair]
        words, others = np.r_[first, second], np.r_[second, first]
        are_known = (words >= 0) & (others >= 0)
        cells = words[are_known], others[are_known]
        known = csr_array((np.ones(len(cells[0])), cells), (size, size))
        return cls(known, np.bincount(words[words >= 0], minlength=size))

    def shares_within(self, words: np.ndarray, circle: np.ndarray) -> np.ndarray:
        """Return, for each of `words`, the share of its neighbours that are in `circle`."""
        is_inside = np.zeros(len(self.totals), bool)
        is_inside[circle] = True
        others, counts, offsets = self.known.indices, self.known.data, self.known.indptr
        rows = (slice(offsets[word], offsets[word + 1]) for word in words)
        inside = np.array([counts[row][is_inside[others[row]]].sum() for row in rows])
        return inside / self.totals[words].clip(1)


class _Words(NamedTuple):
    """Some of a topic's words."""

    numbers: np.ndarray
    counts: np.ndarray
    parts: np.ndarray  # the topic's, of each word's count in all the topics

    def at(self, indices: np.ndarray | slice) -> "_Words":
        return _Words(*(each[indices] for each in self))

    def mean(self, values: np.ndarray) -> float:
        return round(float((values * self.counts).sum() / max(self.counts.sum(), 1e-9)), 3)


def _excerpts(texts: pa.ChunkedArray, topics: int) -> pa.Array:
    """Return a bounded amount of text from the first texts, which are as good as random."""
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
    """Yield each topic's words, from the highest count down."""
    by_topic, totals = counts.T.tocsr(), counts.sum(axis=1).clip(1e-9)
    for topic in range(by_topic.shape[0]):
        cells = slice(*by_topic.indptr[topic : topic + 2])
        numbers, own = by_topic.indices[cells], by_topic.data[cells]
        order = np.argsort(-own, kind="stable")
        yield _Words(numbers, own, own / totals[numbers]).at(order[: np.count_nonzero(own)])


def _telling(words: _Words, tokens: float) -> _Words:
    """Return the words that add most to a topic's distance from the corpus."""
    share = words.counts.sum() / tokens
    if share > 1 - 1e-9:  # A lone topic is the corpus.
        return words.at(slice(_TELLING_WORDS))
    terms = rel_entr(words.counts, share * words.counts / words.parts) * (words.parts > _LEAST_PART)
    return words.at(np.argsort(-terms, kind="stable")[: min(_TELLING_WORDS, (terms > 0).sum())])


def _as_matrix(lists: list[_Words], size: int) -> csr_array:
    numbers, _, parts = map(np.concatenate, zip(*lists, strict=True))
    offsets = offsets_of([len(each.numbers) for each in lists])
    return csr_array((parts, numbers, offsets), (len(lists), size))


def evidence_of(model: WordTopics, texts: pa.ChunkedArray) -> Evidence:
    """Measure the model's learnt topics in `texts`, which are in random order."""
    counts, lexicon = model.topics.counts, model.vocabulary.lexicon
    size, tokens = counts.shape[0], counts.sum()
    excerpts, tokenise = _excerpts(texts, model.learnt_size), lexicon.tokeniser()
    forms = tokenise.forms(excerpts)
    documents = keep_tokens(Documents(forms.codes, forms.offsets), forms.codes >= 0)
    cooccurrences, neighbours = Cooccurrences.of(documents, size), Neighbours.of(forms, size)
    copied, removed = copied_shares(documents, size), np.zeros(size)
    if len(documents.words) and not (lexicon.rules.clean or holds_tokens(texts.type)):
        removed = removed_shares(excerpts, forms, tokenise, size)
    uses, topics, telling = np.bincount(documents.words, minlength=size), [], []
    for words in _ranked(counts):
        top, own = words.at(slice(TOP_WORDS)), _telling(words, tokens)
        pairs = cooccurrences.pair_weights(top.numbers, top.parts)
        is_inside = (words.parts >= _CIRCLE_PART) & (uses[words.numbers] >= _CIRCLE_USES)
        is_inside[:_CIRCLE_WORDS] = True
        subjects = subjects_of(cooccurrences, own.numbers, own.parts, words.counts.sum() / tokens)
        measures = TopicEvidence(
            uses=round(float((cooccurrences.counts[top.numbers] * top.parts).sum())),
            lift=round(pairs.lift(), 2),
            surprise=round(cooccurrences.surprise(pairs), 1),
            telling_lift=round(cooccurrences.pair_weights(own.numbers, own.parts).lift(), 2),
            removed=top.mean(removed[top.numbers]),
            copied=top.mean(copied[top.numbers]),
            closed=top.mean(neighbours.shares_within(top.numbers, words.numbers[is_inside])),
            subjects=[each[:_SHOWN_WORDS].tolist() for each in subjects if len(subjects) > 1],
            relatives=[],
        )
        topics.append(measures)
        telling.append(own)
    lists = _as_matrix(telling, size)
    for topic, other, value in cooccurrences.relatives(lists, _LEAST_RELATEDNESS, _MOST_RELATIVES):
        topics[topic].relatives.append((other, round(value, 3)))
    structure = round(cooccurrences.structure(), 3)
    return Evidence(documents.size, len(documents.words), structure, topics)


def measured_anew(model: SomeTopics, texts: pa.ChunkedArray) -> SomeTopics:
    """Note the coherence and the evidence of the model's learnt topics, in these texts."""
    counts, tokenise = model.topics.counts, model.vocabulary.lexicon.tokeniser()
    top = top_words_of(ranked_columns(counts.T.tocsr(), TOP_WORDS), counts.shape[0])
    npmi = np.round(coherence(tokenise.documents(texts), top), 4).tolist()
    facts = model.provenance.noting(npmi=npmi, evidence=evidence_of(model, texts))
    return replace(model, provenance=facts)
