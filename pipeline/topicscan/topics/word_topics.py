"""Topics over a vocabulary, and the layer of edits that decides how they are shown."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from topicscan.text.vocabulary import Vocabulary
from topicscan.topics.provenance import Provenance
from topicscan.topics.storage import NAMES, Parts, matrix_from, matrix_table
from topicscan_udfs.topics.inference import TopicCounts, ranked_columns
from topicscan_udfs.topics.mixtures import Regrouping, regrouping_of
from topicscan_udfs.topics.scores import TOP_WORDS, TopWords, top_words_of

DROPPED = -1
_RELEVANCE_WEIGHT = 0.6  # λ, at which Sievert and Shirley's readers best told topics apart

# The files that hold a topic model's names and edits. docs/formats.md describes them.
_NAMING, _EDITS = "naming.json", "edit_history.json"
_PHRASES, _PHRASE_COUNTS = "name_phrases.parquet", "name_counts.parquet"


class NamePhrases(NamedTuple):
    """The phrases from which topics' names are chosen. The empty one counts their documents."""

    texts: list[str]
    sizes: np.ndarray  # in words
    totals: np.ndarray  # n_p: the documents that have each
    counts: csr_array  # n_pk: phrases x topics, the topic's weight in those documents

    def only(self, kept: np.ndarray) -> "NamePhrases":
        texts = [self.texts[phrase] for phrase in kept]
        return NamePhrases(texts, self.sizes[kept], self.totals[kept], self.counts[kept])


@dataclass(frozen=True)
class Layer:
    """The merges and drops that edits lay over a model's learnt topics."""

    numbers: tuple[int, ...]  # for each learnt topic, the topic that it is shown in, or DROPPED

    @classmethod
    def of_groups(cls, groups: Sequence[Sequence[int]], size: int) -> Self:
        """Make the layer over `size` topics that shows each group as one, and drops the rest."""
        numbers = {topic: number for number, group in enumerate(groups) for topic in group}
        return cls(tuple(numbers.get(topic, DROPPED) for topic in range(size)))

    def then(self, later: "Layer") -> "Layer":
        """Return this layer followed by `later`, which is over the topics that this one shows."""
        return Layer(tuple(DROPPED if n == DROPPED else later.numbers[n] for n in self.numbers))

    @cached_property
    def size(self) -> int:
        return max(self.numbers, default=DROPPED) + 1

    @property
    def is_plain(self) -> bool:
        """Say whether every learnt topic is shown as itself."""
        return self.size == len(self.numbers)

    @cached_property
    def parts(self) -> list[list[int]]:
        """Return the learnt topics of each shown one."""
        parts: list[list[int]] = [[] for _ in range(self.size)]
        for learnt, shown in enumerate(self.numbers):
            if shown != DROPPED:
                parts[shown].append(learnt)
        return parts

    def covering(self, learnt: int) -> "Layer":
        """Extend it to `learnt` topics. Those learnt after the edits are shown last."""
        more = range(self.size, self.size + learnt - len(self.numbers))
        return Layer((*self.numbers, *more))

    def summed(self, by_learnt: csr_array) -> csr_array:
        """Sum a column for each learnt topic into one for each shown topic."""
        if self.is_plain:
            return by_learnt
        return csr_array(by_learnt @ self.matrix(self.size)).sorted_indices()

    def matrix(self, size: int) -> csr_array:
        """Return learnt topics x `size` shown ones, with a 1 where one is part of the other."""
        numbers = np.array(self.numbers)
        kept = np.flatnonzero(numbers != DROPPED)
        return csr_array((np.ones(len(kept)), (kept, numbers[kept])), (len(numbers), size))

    def regrouping(self) -> Regrouping | None:
        dropped = [learnt for learnt, shown in enumerate(self.numbers) if shown == DROPPED]
        return None if self.is_plain else regrouping_of(self.parts, dropped)

    def record(self) -> list[int | None]:
        return [None if number == DROPPED else number for number in self.numbers]


class Names(NamedTuple):
    """Names by topic. One that somebody gave goes before the one that the model chose."""

    default: dict[int, str]
    given: dict[int, str]

    @classmethod
    def of(cls, record: dict[str, dict[str, str]]) -> Self:
        return cls(*({int(k): name for k, name in record[key].items()} for key in cls._fields))


class Edit(NamedTuple):
    """One edit, with all that it takes to undo it."""

    edited_from: str  # the id of the model before it
    old_to_new: list[int | None]
    layer: Layer  # after it
    names_before: Names
    names_after: Names

    def record(self) -> dict[str, object]:
        return self._asdict() | {
            "layer": self.layer.record(),
            "names_before": self.names_before._asdict(),
            "names_after": self.names_after._asdict(),
        }

    @classmethod
    def of(cls, record: dict[str, Any]) -> Self:
        layer = Layer(tuple(DROPPED if number is None else number for number in record["layer"]))
        before, after = Names.of(record["names_before"]), Names.of(record["names_after"])
        return cls(record["edited_from"], record["old_to_new"], layer, before, after)


@dataclass(frozen=True, eq=False)
class WordTopics:
    """The part of a topic model that names, diagnostics and reports look at."""

    vocabulary: Vocabulary
    topics: TopicCounts  # as they were learnt, which is how a scan infers them
    seed: int  # a scan's default
    settings: dict[str, Any]
    provenance: Provenance
    # Names go by the numbers of the shown topics.
    given_names: dict[int, str] = field(default_factory=dict, kw_only=True)
    default_names: dict[int, str] = field(default_factory=dict, kw_only=True)
    name_phrases: NamePhrases | None = field(default=None, kw_only=True)
    edits: tuple[Edit, ...] = field(default=(), kw_only=True)  # the oldest first

    @property
    def learnt_size(self) -> int:
        return len(self.topics.alpha)

    @cached_property
    def layer(self) -> Layer:
        return (self.edits[-1].layer if self.edits else Layer(())).covering(self.learnt_size)

    @property
    def size(self) -> int:
        return self.layer.size

    @cached_property
    def shown(self) -> TopicCounts:
        """Return the topics as users know them: merged, and without the dropped ones."""
        counts, alpha, beta = self.topics
        summed = np.array([alpha[parts].sum() for parts in self.layer.parts])
        return TopicCounts(self.layer.summed(counts), summed, beta)

    @property
    def rare_topics(self) -> list[int]:
        """Return the shown topics that are made of rare themes alone."""
        return []

    def counts_in(self, vocabulary: Vocabulary) -> csr_array:
        """Return the learnt topics' counts, in the word numbers of another vocabulary."""
        numbers = {term: number for number, term in enumerate(vocabulary.lexicon.terms)}
        cells, terms = self.topics.counts.tocoo(), self.vocabulary.lexicon.terms
        rows = np.array([numbers.get(term, -1) for term in terms])[cells.row]
        shape = len(numbers), cells.shape[1]
        return csr_array((cells.data[rows >= 0], (rows[rows >= 0], cells.col[rows >= 0])), shape)

    def word_names(self) -> dict[int, str]:
        return dict(enumerate(map(", ".join, self.top_words(3))))

    @cached_property
    def names(self) -> list[str]:
        """Return each shown topic's name. One that has no other goes by its first words."""
        names = self.default_names | self.given_names
        names = names if len(names) == self.size else self.word_names() | names
        return [names[topic] for topic in range(self.size)]

    def learnt_names(self) -> list[str]:
        """Return the name that each learnt topic is shown under, if any."""
        return ["" if shown == DROPPED else self.names[shown] for shown in self.layer.numbers]

    def shares(self) -> np.ndarray:
        """Return each shown topic's share of all the words, those of dropped topics too."""
        return self.shown.counts.sum(axis=0) / self.topics.counts.sum(axis=0).sum()

    def top_numbers(self, count: int) -> list[np.ndarray]:
        """Return the numbers of each topic's most frequent words, which coherence is defined on."""
        return ranked_columns(self.shown.counts.T.tocsr(), count)

    def _spelt(self, rows: Sequence[np.ndarray]) -> list[list[str]]:
        return [[self.vocabulary.words[word] for word in row] for row in rows]

    def frequent_words(self, count: int) -> list[list[str]]:
        return self._spelt(self.top_numbers(count))

    def top_words(self, count: int) -> list[list[str]]:
        """Return the words that best tell each topic from the others.

        They are ranked by relevance, log p(w | k) - (1 - λ) log p(w) (Sievert and Shirley, 2014).
        """
        counts, _, beta = self.shown
        scores, sizes = counts.T.tocsr(), counts.sum(axis=0)
        weights = (sizes / (sizes + counts.shape[0] * beta)).clip(1e-9)
        overall = counts @ weights + beta * weights.sum()  # p(w), but for a constant factor
        scores.data = (scores.data + beta) / overall[scores.indices] ** (1 - _RELEVANCE_WEIGHT)
        return self._spelt(ranked_columns(scores, count))

    def coherence_words(self) -> TopWords:
        return top_words_of(self.top_numbers(TOP_WORDS), len(self.vocabulary.words))


SomeTopics = TypeVar("SomeTopics", bound=WordTopics)


def edit_parts(model: WordTopics) -> dict[str, object]:
    """Return the files that hold a model's names and edits."""
    parts: dict[str, object] = {_NAMING: Names(model.default_names, model.given_names)._asdict()}
    if phrases := model.name_phrases:
        texts = pa.array(phrases.texts, pa.string())
        columns = {"phrase": texts, "words": phrases.sizes, "document_count": phrases.totals}
        parts[_PHRASES] = pa.table(columns)
        parts[_PHRASE_COUNTS] = matrix_table(phrases.counts, "phrase", "topic", "count")
    if model.edits:
        parts[_EDITS] = [edit.record() for edit in model.edits]
    return parts


def _phrases_from(parts: Parts, topics: int) -> NamePhrases | None:
    if (table := parts.get(_PHRASES)) is None:
        return None
    counts = matrix_from(parts[_PHRASE_COUNTS], (len(table), topics))
    sizes, totals = table["words"].to_numpy(), table["document_count"].to_numpy()
    return NamePhrases(table["phrase"].to_pylist(), sizes, totals, counts)


def with_stored_edits(model: SomeTopics, parts: Parts) -> SomeTopics:
    """Give a model its stored edits and names. What the user wrote in names.json goes first."""
    edits = tuple(map(Edit.of, parts.get(_EDITS, ())))
    model = replace(model, edits=edits, name_phrases=_phrases_from(parts, model.learnt_size))
    default, given = Names.of(parts[_NAMING]) if _NAMING in parts else Names({}, {})
    if len(default) != model.size:  # The first formats named a topic by its most frequent words.
        default = dict(enumerate(map(", ".join, model.frequent_words(3)))) | default
    typed = {
        topic: name
        for topic, name in (given | parts[NAMES]).items()
        if name and (name != default[topic] or name == given.get(topic))
    }
    return replace(model, default_names=default, given_names=typed)
