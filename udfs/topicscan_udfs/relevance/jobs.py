"""A relevance model's jobs: to classify a corpus, to review its labels, and to score it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from topicscan_udfs.kernels.documents import owners
from topicscan_udfs.relevance.classifier import (
    NO_CLASS,
    HeldOut,
    RoleModel,
    Score,
    Scorer,
    role_shares,
    verdicts_of,
)
from topicscan_udfs.relevance.roles import RELEVANT
from topicscan_udfs.runtime.jobs import (
    STATUS,
    STATUSES,
    SUMS_TABLE,
    Columns,
    Job,
    SideRows,
    largest,
    list_offsets,
    lists_of,
    statuses_of,
)
from topicscan_udfs.text.jobs import (
    NO_TOPIC,
    TOKEN_COLUMNS,
    Coloured,
    ModelJob,
    Weighed,
    coloured,
    known_words,
    token_columns,
)
from topicscan_udfs.text.tokeniser import Lexicon, Tokenised, Tokeniser
from topicscan_udfs.text.wording import Reader
from topicscan_udfs.topics.jobs import Doubt

_LEAST_CLASS_TO_DOUBT = 5  # documents; a smaller class is learnt too poorly to judge its labels
_REVIEW_REALS = ("background_share", "relevant_share", "other_share", "label_probability")
_MATCH_SUMS = pa.schema(
    {"label": pa.string(), "hits": pa.int64(), "true": pa.int64(), "predicted": pa.int64()}
)


class Prepared(NamedTuple):
    tokenise: Tokeniser
    reader: Reader | None
    score: Score
    gauge: Callable[[Tokenised], np.ndarray] | None = (
        None  # of the confidence, by the model's Scope
    )

    def scored(self, texts: pa.Array, threads: int) -> tuple[Tokenised, np.ndarray]:
        """Return the texts' words, and each text's probability of each class."""
        if self.reader:
            tokenised, worded = self.reader(texts)
        else:
            tokenised = self.tokenise(texts)
            worded = tokenised.documents
        return tokenised, self.score(tokenised.documents, worded, threads)


@dataclass(frozen=True, eq=False)
class WordsJob(Job):
    """Packs each document's word numbers into bytes."""

    lexicon: Lexicon
    columns = pa.schema([("words", pa.binary())])

    def prepare(self) -> Tokeniser:
        return self.lexicon.tokeniser()

    def process(self, tokenise: Tokeniser, _threads: int, texts: pa.Array, *_: pa.Array) -> Columns:
        tokenised = tokenise(texts)
        words, offsets = tokenised.documents
        buffers = [None, pa.py_buffer((4 * offsets).astype(np.int32)), pa.py_buffer(words)]
        packed = pa.Array.from_buffers(pa.binary(), len(texts), buffers)
        return {STATUS: statuses_of(tokenised.documents, tokenised.form_counts), "words": packed}


@dataclass(frozen=True, eq=False)
class _ClassifierJob(Job):
    lexicon: Lexicon
    scorer: Scorer
    labels: pa.Array  # class number -> label

    def prepare(self) -> Prepared:
        reader = Reader(self.lexicon, self.scorer.wording) if self.scorer.wording else None
        return Prepared(self.lexicon.tokeniser(), reader, self.scorer.prepare())


@dataclass(frozen=True, eq=False)
class ClassifyJob(_ClassifierJob, ModelJob):
    """Gives each document its predicted labels, and the scores of its `top` classes."""

    is_multi_label: bool
    top: int
    keywords: csr_array  # classes x words: true for the words that a report colours
    doubt: Doubt

    @property
    def columns(self) -> pa.Schema:
        label = self.labels.type
        scores = pa.list_(pa.struct([("label", label), ("score", pa.float32())]))
        predicted = [("predicted_label", label), ("predicted_labels", pa.list_(label))]
        return pa.schema(
            [*predicted, ("label_scores", scores), *TOKEN_COLUMNS, *self.doubt.columns]
        )

    @property
    def statuses(self) -> Sequence[str]:
        return [*STATUSES, *self.doubt.statuses]

    def prepare(self) -> Prepared:
        scope = self.doubt.scope
        return super().prepare()._replace(gauge=scope.gauge() if scope else None)

    def weigh(self, state: Prepared, threads: int, texts: pa.Array, *_: pa.Array) -> Weighed:
        tokenised, probabilities = state.scored(texts, threads)
        # After a codebook, one more column stands for the rows that fit none of its classes.
        is_outside = probabilities.argmax(axis=1) == len(self.labels)
        if probabilities.shape[1] > len(self.labels):
            probabilities = probabilities[:, :-1] + np.finfo(np.float32).tiny
            probabilities /= probabilities.sum(axis=1, keepdims=True)
        weights = np.where(tokenised.documents.lengths[:, None] > 0, probabilities, np.nan)

        def colour(rows: np.ndarray) -> list[Coloured]:
            chosen = texts.take(rows)
            documents, spans = known_words(state.tokenise, chosen)
            classes = probabilities[rows].argmax(axis=1)[owners(documents)]
            topics = np.where(self.keywords[classes, documents.words], classes, NO_TOPIC)
            return coloured(chosen, documents.offsets, spans, topics)

        found = Weighed(
            weights, lambda: self._columns(tokenised, probabilities), texts.take, colour
        )
        if self.doubt.limit is None:
            return found
        # Without a Scope, the best class's probability stands in.
        confidence = state.gauge(tokenised) if state.gauge else probabilities.max(axis=1)
        return self.doubt.applied(found, confidence * ~is_outside, tokenised)

    def _columns(self, tokenised: Tokenised, probabilities: np.ndarray) -> Columns:
        ok = tokenised.documents.lengths > 0
        # Every training document had a label, so every document gets its best one at least.
        chosen = ok * np.maximum(1, (probabilities >= 0.5).sum(axis=1) * self.is_multi_label)
        top = min(self.top, len(self.labels))
        classes, scores = largest(probabilities, max(top, chosen.max()))
        is_chosen = np.arange(classes.shape[1]) < chosen[:, None]
        fields = [self.labels.take(classes[ok, :top].ravel()), scores[ok, :top].ravel()]
        pairs = pa.StructArray.from_arrays(fields, ["label", "score"])
        return token_columns(tokenised) | {
            "predicted_label": self.labels.take(pa.array(classes[:, 0], mask=~ok)),
            "predicted_labels": lists_of(self.labels.take(classes[is_chosen]), chosen),
            "label_scores": lists_of(pairs, ok * top),
        }


def review_columns(label: pa.DataType) -> pa.Schema:
    reals = [(name, pa.float32()) for name in _REVIEW_REALS]
    return pa.schema([*reals, ("suggested_label", label), ("likely_wrong", pa.bool_())])


@dataclass(frozen=True, eq=False)
class ReviewJob(_ClassifierJob):
    """Judges whether labels are likely to be wrong. It takes a row for each (document, label).

    Beside the text come the label's class, the document's hash, and all the document's classes.
    """

    roles: RoleModel
    held_out: HeldOut
    class_sizes: np.ndarray
    doubting_odds: float  # A label is doubted when another is this many times as probable.
    meant: np.ndarray  # per class: the one whose label it may misspell
    doubts: bool  # not if nobody gave the labels

    @property
    def columns(self) -> pa.Schema:
        return review_columns(self.labels.type)

    def process(self, state: Prepared, threads: int, texts: pa.Array, *extras: pa.Array) -> Columns:
        tokenised, probabilities = state.scored(texts, threads)
        classes, hashes, all_classes = extras[0].to_numpy(), extras[1].to_numpy(), extras[2]
        shares = role_shares(self.roles, tokenised.documents, classes)
        numbers, offsets = all_classes.flatten().to_numpy(), list_offsets(all_classes)
        given = csr_array((np.ones(len(numbers), bool), numbers, offsets), probabilities.shape)
        verdicts = verdicts_of(probabilities, given, np.arange(len(texts)), classes, self.meant)
        verdicts = self.held_out.replace_in(verdicts, hashes + classes)

        relevant, whole, *_ = self.roles.counts
        usual_share = relevant.sum(axis=1) / np.maximum(whole.sum(axis=1), 1)
        is_outdone = (
            (verdicts.best_probability > self.doubting_odds * verdicts.label_probability)
            & (shares[:, RELEVANT] < usual_share[classes])
            & (self.class_sizes[classes] >= _LEAST_CLASS_TO_DOUBT)
        )
        likely_wrong = (is_outdone | verdicts.is_misspelt) & self.doubts
        no_words = tokenised.documents.lengths == 0
        no_best = no_words | (verdicts.best_class == NO_CLASS)
        reals = zip(_REVIEW_REALS, (*shares.T, verdicts.label_probability), strict=True)
        return {
            STATUS: statuses_of(tokenised.documents, tokenised.form_counts),
            **{name: pa.array(values.astype(np.float32), mask=no_words) for name, values in reals},
            "suggested_label": self.labels.take(pa.array(verdicts.best_class, mask=no_best)),
            "likely_wrong": pa.array(likely_wrong, mask=no_words),
        }


_Matches = tuple[Prepared, list[pa.Table]]  # The list holds the sums so far, if any.


def _label_pairs(lists: pa.Array, true: int, predicted: int) -> pa.Table:
    """Return a row for each label in each list, with these two counts."""
    labels = lists.flatten().cast(pa.string())
    counts = {"true": pa.repeat(true, len(labels)), "predicted": pa.repeat(predicted, len(labels))}
    return pa.table({"row": pc.list_parent_indices(lists), "label": labels, **counts})


def _summed(table: pa.Table, *keys: str) -> pa.Table:
    others = [name for name in table.column_names if name not in keys]
    sums = table.group_by([*keys], use_threads=False).aggregate([(name, "sum") for name in others])
    return sums.rename_columns([*keys, *others]).select(table.column_names)


@dataclass(frozen=True, eq=False)
class MatchJob(Job):
    """Takes each row's true labels, and counts by label how the predicted ones match them."""

    classify: ClassifyJob

    columns = pa.schema([("exact", pa.int32())])
    summed = ("exact",)

    @property
    def side_tables(self) -> Mapping[str, pa.Schema]:
        return {SUMS_TABLE: _MATCH_SUMS}

    def prepare(self) -> Prepared:
        return self.classify.prepare()

    def start(self, prepared: Prepared, threads: int) -> _Matches:
        return prepared, []

    def process(self, state: _Matches, threads: int, texts: pa.Array, *extras: pa.Array) -> Columns:
        prepared, sums = state
        found = self.classify.process(prepared, threads, texts)
        true = _label_pairs(extras[0], true=1, predicted=0)
        predicted = _label_pairs(found["predicted_labels"], true=0, predicted=1)
        by_pair = _summed(pa.concat_tables([true, predicted]), "row", "label")
        hits = pc.multiply(by_pair["true"], by_pair["predicted"])
        misses = np.bincount(by_pair["row"], 1 - hits.to_numpy(), len(texts))
        new = by_pair.append_column("hits", hits).select(_MATCH_SUMS.names)
        sums[:] = [_summed(pa.concat_tables([*sums, new]), "label")]
        return {STATUS: found[STATUS], "exact": pa.array((misses == 0).astype(np.int32))}

    def finish(self, state: _Matches) -> SideRows:
        return ((SUMS_TABLE, batch) for sums in state[1] for batch in sums.to_batches(1 << 16))
