"""A relevance model's jobs: to classify a corpus, and to review its labels."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from topicscan_udfs.engine.columns import Columns, largest, lists_of
from topicscan_udfs.engine.jobs import Job
from topicscan_udfs.engine.statuses import STATUS, statuses_of
from topicscan_udfs.kernels.documents import offsets_of, owners
from topicscan_udfs.relevance.review import NO_CLASS, HeldOut, RoleModel, role_shares, verdicts_of
from topicscan_udfs.relevance.roles import RELEVANT
from topicscan_udfs.relevance.scoring import Score, Scorer
from topicscan_udfs.text.columns import TOKEN_COLUMNS, token_columns
from topicscan_udfs.text.reader import Reader
from topicscan_udfs.text.tokeniser import Lexicon, Tokenised, Tokeniser
from topicscan_udfs.text.weighing import (
    NO_TOPIC,
    Coloured,
    ModelJob,
    Weighed,
    coloured,
    known_words,
)

_LEAST_CLASS_TO_DOUBT = 5


SHARES = ("background_share", "relevant_share", "other_share")


class Prepared(NamedTuple):
    tokenise: Tokeniser
    reader: Reader | None
    score: Score

    def scored(self, texts: pa.Array, threads: int) -> tuple[Tokenised, np.ndarray]:
        """With each text's probability of each class."""
        if self.reader:
            tokenised, worded = self.reader(texts)
        else:
            worded = (tokenised := self.tokenise(texts)).documents
        return tokenised, self.score(tokenised.documents, worded, threads)


@dataclass(frozen=True, eq=False)
class WordsJob(Job):
    """Each document's word numbers, as bytes."""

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
    is_multi_label: bool
    top: int
    keywords: csr_array  # classes x words: true for the words that a report colours

    @property
    def columns(self) -> pa.Schema:
        label = self.labels.type
        scores = pa.list_(pa.struct([("label", label), ("score", pa.float32())]))
        names = ("predicted_label", "predicted_labels", "label_scores")
        return pa.schema(
            [*zip(names, (label, pa.list_(label), scores), strict=True), *TOKEN_COLUMNS]
        )

    def weigh(self, state: Prepared, threads: int, texts: pa.Array, *_: pa.Array) -> Weighed:
        tokenised, probabilities = state.scored(texts, threads)
        weights = np.where(tokenised.documents.lengths[:, None] > 0, probabilities, np.nan)

        def colour(rows: np.ndarray) -> list[Coloured]:
            documents, spans = known_words(state.tokenise, chosen := texts.take(rows))
            classes = probabilities[rows].argmax(axis=1)[owners(documents)]
            topics = np.where(self.keywords[classes, documents.words], classes, NO_TOPIC)
            return coloured(chosen, documents.offsets, spans, topics)

        return Weighed(weights, lambda: self._columns(tokenised, probabilities), texts.take, colour)

    def _columns(self, tokenised: Tokenised, probabilities: np.ndarray) -> Columns:
        ok = tokenised.documents.lengths > 0
        # Every training document had a label, so every document gets its best one at least.
        chosen = ok * np.maximum(1, (probabilities >= 0.5).sum(axis=1) * self.is_multi_label)
        top = min(self.top, len(self.labels))
        classes, scores = largest(probabilities, max(top, chosen.max()))
        is_chosen = np.arange(classes.shape[1]) < chosen[:, None]
        pairs = [self.labels.take(classes[ok, :top].ravel()), scores[ok, :top].ravel()]
        return token_columns(tokenised) | {
            "predicted_label": self.labels.take(pa.array(classes[:, 0], mask=~ok)),
            "predicted_labels": lists_of(self.labels.take(classes[is_chosen]), chosen),
            "label_scores": lists_of(
                pa.StructArray.from_arrays(pairs, ["label", "score"]), ok * top
            ),
        }


def review_columns(label: pa.DataType) -> pa.Schema:
    reals = [(name, pa.float32()) for name in (*SHARES, "label_probability")]
    return pa.schema([*reals, ("suggested_label", label), ("likely_wrong", pa.bool_())])


@dataclass(frozen=True, eq=False)
class ReviewJob(_ClassifierJob):
    """Takes a row for each (document, label).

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

    def process(
        self, prepared: Prepared, threads: int, texts: pa.Array, *extras: pa.Array
    ) -> Columns:
        tokenised, probabilities = prepared.scored(texts, threads)
        documents, (classes, hashes) = tokenised.documents, (each.to_numpy() for each in extras[:2])
        shares = role_shares(self.roles, documents, classes)
        numbers = extras[2].flatten().to_numpy()
        offsets = offsets_of(pc.list_value_length(extras[2]).to_numpy())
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
        no_words = documents.lengths == 0
        no_best = no_words | (verdicts.best_class == NO_CLASS)
        reals = zip(
            (*SHARES, "label_probability"), (*shares.T, verdicts.label_probability), strict=True
        )
        return {
            STATUS: statuses_of(tokenised.documents, tokenised.form_counts),
            **{name: pa.array(values.astype(np.float32), mask=no_words) for name, values in reals},
            "suggested_label": self.labels.take(pa.array(verdicts.best_class, mask=no_best)),
            "likely_wrong": pa.array(likely_wrong, mask=no_words),
        }
